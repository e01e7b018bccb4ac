extends: [sensors/sentinel-2, providers/earth-search]
title: Sentinel-2 L2A
collection: sentinel-2-l2a
recognise:
  - {properties: ["earthsearch:boa_offset_applied"]}
  - {collection: sentinel-2-l2a, properties: ["earthsearch:*"]}
# The items state an offset of -0.1 even where the provider has already taken it out of the pixels. A flag of true is
# reliable; false is found on both kinds of file, so then the pixels decide.
offset: {value: -0.1, from_baseline: 4.0, removed_if: "earthsearch:boa_offset_applied"}
