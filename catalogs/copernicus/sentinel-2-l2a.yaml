extends: [sensors/sentinel-2, providers/copernicus]
title: Sentinel-2 L2A (JPEG 2000; needs your S3 keys)
collection: sentinel-2-l2a
recognise:
  - {collection: sentinel-2-l2a, assets: ["B??_?0m", "SCL_?0m"]}
  - {properties: ["eopf:*"], assets: ["SCL_?0m"]}
