extends: [sensors/landsat, providers/earth-search]
title: Landsat Collection 2 Level 2 (requester pays)
collection: landsat-c2-l2
recognise: [{collection: landsat-c2-l2, properties: ["earthsearch:*"]}]
