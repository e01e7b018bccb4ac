"""stackstac's own array, read by landloom."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import stackstac
import xarray as xr
from odc.geo.geobox import GeoBox

from landloom.catalog.areas import parse_bbox
from landloom.catalog.bands import Finder
from landloom.catalog.grids import choose_grid
from landloom.catalog.indices import entries
from landloom.catalog.items import Scene
from landloom.catalog.scenes import Scenes
from landloom.catalog.sources import Source, consult_headers, make_source
from landloom.errors import InputError, unknown
from landloom.grid import Window
from landloom.read.pixels import read_values
from landloom.read.resampling import check_method


def to_stackstac(scenes: Scenes, asked: Any, options: dict[str, Any]) -> xr.DataArray:
    bands = scenes.bands if asked is None else entries(asked)
    if np.dtype(options.get("dtype", "float32")).kind != "f" or options.pop("rescale", True) is False:
        raise InputError("The values are in physical units, so they must be floats. Leave out dtype= and rescale=.")
    resampling = check_method(options.pop("resampling", "nearest"))
    area = parse_bbox(options.pop("bounds_latlon")) if options.get("bounds_latlon") is not None else scenes.area
    area = area if options.get("bounds") is None else None  # they may reach beyond the area that was searched
    finder, names = Finder(scenes.permissions), [band.lower() for band in bands]
    sources = [make_source(scene, names, False, finder) for scene in scenes]
    sources = consult_headers(sources, trusting=False, bounded=area is not None)
    for number, band in enumerate(bands):
        if not any(source.assets[number] for source in sources):
            raise unknown("band", band, scenes.bands)
    grids = [grid for source in sources for grid in source.grids if grid]
    grid = choose_grid(grids, area, options.pop("epsg", None), np.ravel(options.get("resolution", [None]))[0])
    if grid.crs is None or grid.crs.epsg is None:
        raise InputError("stackstac needs a CRS with an EPSG code, and these scenes' has none. Give one with epsg=.")
    place = {"epsg": grid.crs.epsg, "resolution": (grid.affine.a, -grid.affine.e), "snap_bounds": False}
    place["bounds"] = tuple(grid.boundingbox)
    items = [_item(scene, sources[number], number, bands, grid) for number, scene in enumerate(scenes)]
    defaults = {"dtype": np.dtype("float32"), "fill_value": np.float32("nan"), "rescale": False, "xy_coords": "center"}
    reader = partial(_Reader, sources, resampling)
    return stackstac.stack(items, bands, reader=reader, **{**defaults, **place, **options})


def _item(scene: Scene, source: Source, number: int, bands: Sequence[str], grid: GeoBox) -> dict[str, Any]:
    """An item whose hrefs say which source and band to read, and whose box says which chunks it can reach."""
    top, left, bottom, right = source.reach(grid)
    box = [*(grid.affine @ (left, bottom)), *(grid.affine @ (right, top))]
    properties = {key: value for key, value in scene.properties.items() if not key.startswith("proj:")}
    properties |= {
        "datetime": f"{scene.time.isoformat(timespec='microseconds')}Z",
        "proj:epsg": grid.crs and grid.crs.epsg,
    }
    present = {band: index for index, band in enumerate(bands) if source.assets[index]}
    assets = {band: {"href": f"{number}/{index}", "proj:bbox": box} for band, index in present.items()}
    return {"id": scene.id, "properties": properties, "assets": assets}


class _Reader:
    """stackstac's `Reader` protocol. Values are always in physical units."""

    def __init__(self, sources: Sequence[Source], method: str, *, url: str, spec: Any, **settings: Any) -> None:
        number, self.band = map(int, url.split("/"))
        self.source, self.resampling = sources[number], method
        self.grid = GeoBox(spec.shape, spec.transform, spec.epsg)
        self.dtype, self.fill_value = settings["dtype"], settings["fill_value"]

    def read(self, window: Any, **_: Any) -> np.ndarray:
        place = Window(int(window.row_off), int(window.col_off), int(window.height), int(window.width))
        [values] = read_values([*filter(None, [self.source.settled()[self.band]])], self.grid, place, self.resampling)
        return np.where(np.isnan(values), self.fill_value, values).astype(self.dtype)

    def close(self) -> None:
        """Nothing is held open."""
