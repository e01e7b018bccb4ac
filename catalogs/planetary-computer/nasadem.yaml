extends: [providers/planetary-computer]
title: NASADEM, 30 m
collection: nasadem
timeless: true
bands:
  elevation: {nodata: -32768, units: m}
