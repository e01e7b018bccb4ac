collection: sentinel-1-grd
refuse: >-
  Sentinel-1 GRD is uncalibrated amplitude in radar geometry, and the transform in its items is invented.
  Use the calibrated, terrain-corrected planetary-computer/sentinel-1-rtc.
