extends: [sensors/landsat, providers/planetary-computer]
title: Landsat Collection 2 Level 2
collection: landsat-c2-l2
