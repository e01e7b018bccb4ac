# Collection 2, Level 2.
pass_minutes: 30
bands:
  coastal: &reflectance {scale: 0.0000275, offset: -0.2, nodata: 0, reflectance: true}
  blue: *reflectance
  green: *reflectance
  red: *reflectance
  nir08: *reflectance
  swir16: *reflectance
  swir22: *reflectance
  lwir11: {assets: [lwir11, lwir], scale: 0.00341802, offset: 149, nodata: 0, units: K}
  qa_pixel:
    nodata: 1
    bits: {0: fill, 1: dilated_cloud, 2: cirrus, 3: cloud, 4: shadow, 5: snow, 6: clear, 7: water}
mask: {band: qa_pixel, hide: [fill, dilated_cloud, cirrus, cloud, shadow]}
