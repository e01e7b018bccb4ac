extends: [sensors/copernicus-dem, providers/planetary-computer]
