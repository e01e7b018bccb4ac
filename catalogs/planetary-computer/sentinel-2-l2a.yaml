extends: [sensors/sentinel-2, providers/planetary-computer]
title: Sentinel-2 L2A
collection: sentinel-2-l2a
recognise:
  - {collection: sentinel-2-l2a, assets: [SCL, "B0?", "B1?", B8A]}
  - {properties: ["s2:processing_baseline"], assets: [SCL]}
trust_items: true  # the provider's state no scale or offset, so any that do are somebody's corrected copies
