api: https://stac.dataspace.copernicus.eu/v1
hosts:
  s3://eodata/:
    connections: 4  # the free quota
    options:
      endpoint_url: https://eodata.dataspace.copernicus.eu
      client_kwargs: {region_name: default}
      config_kwargs: {s3: {addressing_style: path}}
