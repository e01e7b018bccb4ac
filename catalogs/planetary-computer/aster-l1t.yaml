extends: [providers/planetary-computer]
title: ASTER L1T, as stored counts
collection: aster-l1t
pass_minutes: 30
uncalibrated: true
drift_m: 100  # the items' pixel sizes are slightly off
bands:
  green: {assets: [VNIR], band: 1, nodata: 0}
  red: {assets: [VNIR], band: 2, nodata: 0}
  nir: {assets: [VNIR], band: 3, nodata: 0}
  swir16: {assets: [SWIR], band: 1, nodata: 0}
  swir22: {assets: [SWIR], band: 3, nodata: 0}
  vnir1: {assets: [VNIR], band: 1, nodata: 0}
  vnir2: {assets: [VNIR], band: 2, nodata: 0}
  vnir3: {assets: [VNIR], band: 3, nodata: 0}
  swir1: {assets: [SWIR], band: 1, nodata: 0}
  swir2: {assets: [SWIR], band: 2, nodata: 0}
  swir3: {assets: [SWIR], band: 3, nodata: 0}
  swir4: {assets: [SWIR], band: 4, nodata: 0}
  swir5: {assets: [SWIR], band: 5, nodata: 0}
  swir6: {assets: [SWIR], band: 6, nodata: 0}
  tir1: {assets: [TIR], band: 1, nodata: 0}
  tir2: {assets: [TIR], band: 2, nodata: 0}
  tir3: {assets: [TIR], band: 3, nodata: 0}
  tir4: {assets: [TIR], band: 4, nodata: 0}
  tir5: {assets: [TIR], band: 5, nodata: 0}
