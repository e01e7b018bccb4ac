# The rest of Planetary Computer, whose items are told by the previews that it adds to them all.
extends: [providers/planetary-computer]
title: Any other collection on Planetary Computer
recognise: [{assets: [rendered_preview, tilejson]}, {properties: ["msft:*"]}]
trust_items: true
