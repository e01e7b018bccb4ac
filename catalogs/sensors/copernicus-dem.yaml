title: Copernicus DEM, 30 m
collection: cop-dem-glo-30
timeless: true
bands:
  elevation: {assets: [data], units: m}
