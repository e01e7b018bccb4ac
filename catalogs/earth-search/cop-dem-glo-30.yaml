extends: [sensors/copernicus-dem, providers/earth-search]
recognise: [{collection: cop-dem-glo-30, properties: ["earthsearch:*"]}]
