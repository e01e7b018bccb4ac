extends: [providers/planetary-computer]
title: ESA WorldCover, 10 m
collection: esa-worldcover
bands:
  landcover:
    assets: [map]
    nodata: 0
    classes:
      {10: trees, 20: shrubs, 30: grass, 40: crops, 50: built, 60: bare, 70: snow_and_ice, 80: water, 90: wetland,
       95: mangroves, 100: moss_and_lichen}
