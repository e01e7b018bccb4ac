"""The climate study's maps."""

from collections.abc import Mapping
from typing import Any

import xarray as xr
from matplotlib.figure import Figure

from landloom.report import plot
from landloom.report.frames import stretch_of


def covers(cube: xr.Dataset, titles: Mapping[str, str]) -> Figure:
    """Maps of dominant cover, one above the other, with one legend."""
    figure, axes = _panels(cube, len(titles))
    for number, (ax, (name, title)) in enumerate(zip(axes, titles.items(), strict=True)):
        plot.classes(cube, name, ax=ax, title=title, legend=not number)
    return figure


def types(cube: xr.Dataset) -> Figure:
    figure, (above, below) = _panels(cube, 2)
    plot.classes(cube, "climate_type", ax=above, title="Learned types")
    plot.classes(cube, "koppen", ax=below, title="Köppen-Geiger")
    return figure


def _panels(cube: xr.Dataset, count: int) -> tuple[Any, Any]:
    grid = cube.odc.geobox
    height = min(6.5 * stretch_of(grid) * grid.height / grid.width, 4.2) + 0.5
    figure, axes = plot.figure(count, 1, (8.8, count * height), squeeze=False)
    return figure, axes[:, 0]
