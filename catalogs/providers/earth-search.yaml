api: https://earth-search.aws.element84.com/v1
hosts:
  s3://copernicus-dem-30m/: {options: {anon: true, client_kwargs: {region_name: eu-central-1}}}
  s3://sentinel-cogs/: {options: {anon: true, client_kwargs: {region_name: us-west-2}}}
  s3://sentinel-s2-l2a/: {requester_pays: true}
  s3://usgs-landsat/: {requester_pays: true}
