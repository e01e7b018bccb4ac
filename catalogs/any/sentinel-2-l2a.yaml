extends: [sensors/sentinel-2]
title: Sentinel-2 L2A from any other source
collection: sentinel-2-l2a
trust_items: true
