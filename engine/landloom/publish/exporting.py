"""`export`: a raster as Cloud-Optimised GeoTIFFs with a STAC catalog, as GeoZarr, or as pictures."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from landloom.cube.opening import plan_any
from landloom.cube.subsets import keep_variables, subset
from landloom.errors import InputError, LandloomError, redact, unknown
from landloom.plan import Plan
from landloom.publish.destination import Destination
from landloom.read.locations import Location, absolute
from landloom.report.reduced import choose_variable

FORMATS = {"cog": "cogs", "geozarr": "geozarr", "png": "previews"}  # and the module that writes each
OTHER_FILES = (  # names that ask for a file, and must not become a folder of GeoTIFFs
    "nc", "nc4", "h5", "hdf", "jp2", "img", "vrt", "asc", "jpg", "jpeg", "gif", "webp", "pdf", "svg", "html", "zip",
    "csv", "xlsx", "parquet", "json", "geojson", "gpkg", "shp", "kml", "kmz",
)  # fmt: skip


@dataclass(frozen=True)
class Exported:
    """What a call of `export` wrote. `files` are relative to `location`."""

    location: str
    about: str
    files: list[str]

    def __str__(self) -> str:
        return f"Wrote {self.about} to {self.location}."

    def _ipython_display_(self) -> None:
        """Show nothing in a notebook, where `export` has just printed this."""


def export(
    raster: Any,
    location: Location,
    format: str | None = None,
    *,
    variables: Sequence[str] | None = None,
    bbox: Sequence[float] | None = None,
    time: str | None = None,
    overwrite: bool = False,
    storage_options: Mapping[str, Any] | None = None,
    progress: bool = True,
) -> Exported:
    """Write a raster in a format that other software opens. It goes tile by tile, so it may be of any size.

    Exporting the same store again brings its export up to date. Files that no export wrote are never replaced.

    Args:
        raster: A path or URL that `open` takes, a cube or a DataArray.
        location: A folder, as a path or any fsspec URL. One layer may also go to a name that ends in .tif or .png.
        format: "cog" for a GeoTIFF of each layer and date with a STAC catalog, "geozarr" for Zarr with overviews, or
            "png" for a picture of each layer. Default: "cog", unless `location` ends in .zarr or .png.
        variables: The layers to export. Default: all.
        bbox: West, south, east and north in degrees, to keep only the pixels that touch that box.
        time: The dates to keep, such as "2023-05/2023-07".
        overwrite: Replace the export of another raster.
        storage_options: fsspec's options for `location`.
        progress: Show a progress bar and a closing line.
    """
    url = absolute(location).rstrip("/")
    kind = choose_format(format, url)
    plan = plan_export(raster, variables, bbox, time)
    if plan.grid.crs is None and kind != "png":
        raise InputError("The raster has no CRS, so no GIS could place it. Give one, as in ll.open(path, crs=...).")
    destination = Destination(url, storage_options, overwrite)
    try:
        about, files = import_module(f"landloom.publish.{FORMATS[kind]}").write(plan, destination, progress)
    except OSError as error:
        raise LandloomError(f"Exporting to {location} stopped: {error}") from error
    exported = Exported(redact(str(location)), about, files)
    if progress:
        print(exported)
    return exported


def choose_format(format: str | None, url: str) -> str:
    suffix = url.lower().rpartition(".")[2]
    if suffix in OTHER_FILES:
        raise InputError(f"An export cannot be a .{suffix} file. Give a folder, or a name in .tif, .png or .zarr.")
    implied = {"tif": "cog", "tiff": "cog", "png": "png", "zarr": "geozarr"}.get(suffix)
    kind = str(format or implied or "cog").lower()
    if kind not in FORMATS:
        raise unknown("format", format, FORMATS)
    if implied not in (None, kind):
        raise InputError(f"{url} is no name for the format {kind}. Give a folder, or the format {implied}.")
    return kind


def plan_export(raster: Any, variables: Sequence[str] | None, bbox: Sequence[float] | None, time: str | None) -> Plan:
    plan = copy.copy(plan_any(raster))
    if variables:
        asked = [variables] if isinstance(variables, str) else variables
        keep_variables(plan, [choose_variable(plan, name) for name in asked])
    if not plan.variables or not plan.steps:
        raise InputError("There is nothing to export. Give a raster with at least one layer and date.")
    for name, variable in plan.variables.items():
        if np.dtype(variable.dtype).kind not in "biuf":
            raise InputError(f"{name!r} holds {variable.dtype} values, and an export needs numbers. Leave it out.")
    return plan if bbox is None and time is None else subset(plan, bbox, time)
