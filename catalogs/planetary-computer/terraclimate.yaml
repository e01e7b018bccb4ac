extends: [providers/planetary-computer]
title: TerraClimate, monthly, 4 km (one Zarr store, for ll.open)
collection: terraclimate
dataset: zarr-https
