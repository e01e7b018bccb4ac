extends: [providers/planetary-computer]
title: Sentinel-1 backscatter, terrain corrected
collection: sentinel-1-rtc
pass_minutes: 30
drift_m: 1000  # some files were replaced without their items
bands:
  # Scene borders hold zeros that are not marked as missing. They would read as water, and overviews average them in.
  vv: &power {nodata: -32768, valid: [1.0e-30, 1.0e+30], overviews: false}
  vh: *power
  hh: *power
  hv: *power
