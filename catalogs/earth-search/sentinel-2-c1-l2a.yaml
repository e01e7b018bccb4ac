extends: [sensors/sentinel-2, providers/earth-search]
title: Sentinel-2 L2A, Collection 1
collection: sentinel-2-c1-l2a
trust_items: true
