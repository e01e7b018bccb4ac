# Level 2A, under the asset keys of all three providers.
pass_minutes: 30
offset: {value: -0.1, from_baseline: 4.0}
bands:
  coastal: &reflectance
    assets: [coastal, B01, B01_60m]
    scale: 0.0001
    nodata: 0
    valid: [1, 65534]  # 65535 marks saturation
    reflectance: true
  blue: {<<: *reflectance, assets: [blue, B02, B02_10m]}
  green: {<<: *reflectance, assets: [green, B03, B03_10m]}
  red: {<<: *reflectance, assets: [red, B04, B04_10m]}
  rededge1: {<<: *reflectance, assets: [rededge1, B05, B05_20m]}
  rededge2: {<<: *reflectance, assets: [rededge2, B06, B06_20m]}
  rededge3: {<<: *reflectance, assets: [rededge3, B07, B07_20m]}
  nir: {<<: *reflectance, assets: [nir, B08, B08_10m]}
  nir08: {<<: *reflectance, assets: [nir08, B8A, B8A_20m]}
  nir09: {<<: *reflectance, assets: [nir09, B09, B09_60m]}
  swir16: {<<: *reflectance, assets: [swir16, B11, B11_20m]}
  swir22: {<<: *reflectance, assets: [swir22, B12, B12_20m]}
  # Copernicus Data Space labels these two with the reflectance scale and offset, which ESA's own metadata contradicts.
  aot: {assets: [aot, AOT, AOT_10m, AOT_20m, AOT_60m], scale: 0.001, offset: 0, nodata: 0}
  wvp: {assets: [wvp, WVP, WVP_10m, WVP_20m, WVP_60m], scale: 0.001, offset: 0, nodata: 0, units: cm}
  scl:
    assets: [scl, SCL, SCL_20m, SCL_60m]
    nodata: 0
    classes:
      {1: saturated, 2: dark, 3: shadow, 4: vegetation, 5: bare, 6: water, 7: unclassified, 8: cloud_medium,
       9: cloud_high, 10: cirrus, 11: snow}
mask: {band: scl, hide: [saturated, shadow, cloud_medium, cloud_high, cirrus]}
