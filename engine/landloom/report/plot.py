"""Pictures in one call: `ll.plot`. Each returns a matplotlib Figure, and most draw into `ax=` if given.

Rasters may be paths, cubes or DataArrays of any size: only a reduced copy is held.
"""

from landloom.report.canvas import figure, plain, save
from landloom.report.charts import confusion, footprints, series, u_matrix
from landloom.report.exploring import explore
from landloom.report.maps import classes, map, months, rgb

__all__ = [
    "classes", "confusion", "explore", "figure", "footprints", "map", "months", "plain", "rgb", "save",
    "series", "u_matrix",
]  # fmt: skip
