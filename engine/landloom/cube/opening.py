"""`open`: a landloom store, any other Zarr, a NetCDF file or a GeoTIFF as a lazy cube."""

import logging
import os
import re
import uuid
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

from odc.geo.crs import CRSError
from odc.geo.geobox import GeoBox

from landloom.assets import Access
from landloom.cube.subsets import keep_variables, subset
from landloom.errors import InputError, ReadError, redact
from landloom.grid import Window, same_crs
from landloom.plan import Plan, digest
from landloom.read.arrays import as_plan
from landloom.read.chunks import ChunkReader
from landloom.read.locations import Location, absolute, is_local
from landloom.read.stamps import file_stamp, folder_stamps
from landloom.read.zarrs import Listing, list_store, plan_zarr
from landloom.store.record import Record

if TYPE_CHECKING:
    import xarray as xr

NETCDF_SUFFIXES = (".nc", ".nc4", ".cdf", ".netcdf")
IMAGE_SUFFIXES = (".tif", ".tiff", ".jp2", ".vrt", ".img")

Options = Mapping[str, Any] | None

log = logging.getLogger("landloom")


def open(
    location: Location,
    *,
    variables: Sequence[str] | None = None,
    bbox: Sequence[float] | None = None,
    time: str | None = None,
    crs: Any = None,
    unfinished: bool = False,
    storage_options: Options = None,
) -> "xr.Dataset":
    """A raster as a lazy cube: float32 in physical units, NaN where missing, north up, with its CRS.

    Args:
        location: A Zarr store, NetCDF file, GeoTIFF or JPEG 2000 file, as a path or any fsspec URL, or a collection
            that is one Zarr store, such as "planetary-computer/terraclimate". A layer is named after its variable,
            its band description or else the file. Bands named after dates, months or years become one layer with a
            `time`, `month` or `year` dimension.
        variables: The layers to keep. Default: all.
        bbox: West, south, east and north in degrees, to keep only the pixels that touch that box.
        time: The dates to keep, such as "2023" or "1991-01/2020-12", the end included.
        crs: The CRS of a file that states none.
        unfinished: Open a store whose job has not finished. The tiles still to come read as missing.
        storage_options: Settings for the file system, such as keys or `{"anon": True}`.
    """
    from landloom.lazy import lazy_cube

    chosen = {"variables": variables, "bbox": bbox, "time": time, "crs": crs}
    return lazy_cube(plan_raster(location, unfinished=unfinished, storage_options=storage_options, **chosen))


def plan_raster(
    location: Location,
    *,
    variables: Sequence[str] | None = None,
    bbox: Sequence[float] | None = None,
    time: str | None = None,
    crs: Any = None,
    unfinished: bool = False,
    storage_options: Options = None,
) -> Plan:
    """The plan behind `open`."""
    if not isinstance(location, str | os.PathLike):
        raise InputError(f"Expected one path or URL, not a {type(location).__name__}. `ll.features` joins rasters.")
    url = absolute(location).rstrip("/")
    if url.endswith(".json") or (re.fullmatch(r"[\w-]+/[\w-]+", os.fspath(location)) and not os.path.exists(url)):
        from landloom.catalog.datasets import collection_store

        if found := collection_store(location):
            url, storage_options = found[0], {**found[1], **(storage_options or {})}
    plan = _plan(url, storage_options, unfinished)
    if not plan.variables:
        raise InputError(f"{url} holds no raster. Its arrays need dimensions such as y and x, or lat and lon.")
    plan.settings = {"open": redact(url)}
    if variables is not None:
        keep_variables(plan, [variables] if isinstance(variables, str) else variables)
    if crs is not None:
        plan.grid = _placed(plan.grid, crs, url)
    return plan if bbox is None and time is None else subset(plan, bbox, time)


def _placed(grid: GeoBox, crs: Any, url: str) -> GeoBox:
    try:
        placed = GeoBox(grid.shape, grid.affine, crs)
    except CRSError:
        raise InputError(f"crs={crs!r} is not a CRS. Give one such as 'EPSG:32633'.") from None
    if grid.crs is not None:
        if not same_crs(grid, placed):
            log.warning(f"The file states its own CRS, {grid.crs.proj.name}, so crs= is not used. like= reprojects.")
        return grid
    if grid.affine.b or grid.affine.d or grid.affine.e > 0:
        raise InputError(f"The pixels of {url} are not placed north up, so crs= is not enough. Georeference the file.")
    return placed


def plan_any(raster: Any) -> Plan:
    """The plan of a location, a cube or a plan."""
    return plan_raster(raster) if isinstance(raster, str | os.PathLike) else as_plan(raster)


def stem_of(location: Location) -> str:
    return _path(os.fspath(location)).stem


def _path(url: str) -> PurePosixPath:
    return PurePosixPath(url if is_local(url) else url.partition("?")[0])


def _plan(url: str, options: Options, unfinished: bool) -> Plan:
    path = _path(url)
    suffix = path.suffix.lower()
    if os.path.isdir(url) if is_local(url) else suffix not in (*NETCDF_SUFFIXES, *IMAGE_SUFFIXES):
        reader = ChunkReader(url, options)
        listing = list_store(reader)
        if listing and not listing.members and (finest := _finest_level(listing)):
            return _plan(f"{url}/{finest}", options, unfinished)
        if listing:
            return _plan_store(reader, listing, _record(url, options, unfinished))
        if is_local(url) or suffix == ".zarr":
            raise InputError(f"There is no Zarr store at {url}. Give a store, or a raster file such as a GeoTIFF.")
    stamp = file_stamp(url, options)
    if suffix in NETCDF_SUFFIXES:
        from landloom.read.netcdf import plan_file

        return plan_file(url, "netcdf4", path.stem, stamp, options)
    from landloom.read.images import plan_image

    try:
        return plan_image(url, path.stem, stamp, Access(options=options or {}, visit=stamp or uuid.uuid4().hex))
    except ReadError as error:
        if not is_local(url):
            raise
        raise InputError(f"{error} Give a GeoTIFF, NetCDF or Zarr raster.") from None


def _finest_level(listing: Listing) -> str | None:
    """The group that holds the full resolution of a GeoZarr pyramid."""
    match listing.attrs.get("multiscales"):
        case {"layout": [{"asset": str(name)}, *_]} if re.fullmatch(r"\w+(/\w+)*", name):
            return name
    return None


def _record(url: str, options: Options, unfinished: bool) -> Record | None:
    record = Record.open(url, options)
    if record is not None and not record.complete and not unfinished:
        raise InputError(
            f"{url} is unfinished: {int(100 * record.share)}% of its tiles are written. Run the job that made it again "
            "to finish it, or open it with unfinished=True."
        )
    return record


def _fingerprint_of_all_steps(record: Record, step: int, window: Window) -> str:
    """For a store whose months, say, were written together and are now read as steps."""
    return digest(step, [record.fingerprint(written, window) for written in range(len(record.done))])


def _plan_store(reader: ChunkReader, listing: Listing, record: Record | None) -> Plan:
    if plan := plan_zarr(reader, listing, measured=record is None):
        if record is not None:
            same_steps = record.about["step_dim"] == plan.step_dim
            plan.recorded = record.fingerprint if same_steps else partial(_fingerprint_of_all_steps, record)
            plan.tile = record.about["tile"]
        return plan
    from landloom.read.netcdf import plan_file

    stamp: str | None
    if record is not None:
        stamp = digest(record.done, record.about)
    else:
        stamps = folder_stamps(reader.url, reader.options)
        stamp = None if stamps is None or None in stamps.values() else digest(stamps)
    return plan_file(reader.url, "zarr", stem_of(reader.url), stamp, reader.options, measured=record is None)
