extends: [providers/planetary-computer]
title: MODIS vegetation indices, 16 days, 250 m
collection: modis-13Q1-061
platform_from_id: 3  # MOD is Terra and MYD is Aqua; the platform field can be empty
bands:
  ndvi: &index {assets: [250m_16_days_NDVI], scale: 0.0001, nodata: -3000}
  evi: {<<: *index, assets: [250m_16_days_EVI]}
  red: &reflectance {assets: [250m_16_days_red_reflectance], scale: 0.0001, nodata: -1000, reflectance: true}
  nir: {<<: *reflectance, assets: [250m_16_days_NIR_reflectance]}
  blue: {<<: *reflectance, assets: [250m_16_days_blue_reflectance]}
  swir22: {<<: *reflectance, assets: [250m_16_days_MIR_reflectance]}
  quality: {assets: [250m_16_days_VI_Quality], nodata: 65535, bits: {}}
  reliability:
    assets: [250m_16_days_pixel_reliability]
    valid: [0, 3]  # the fill is -1, or 255 where the file is unsigned
    classes: {0: good, 1: marginal, 2: snow, 3: cloud}
mask: {band: reliability, hide: [cloud]}
