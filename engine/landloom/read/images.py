"""GeoTIFF, JPEG 2000 and GDAL's other formats as plans."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from affine import Affine
from odc.geo.geobox import GeoBox

from landloom.assets import Access, Asset
from landloom.errors import InputError
from landloom.grid import Window, centres
from landloom.plan import Coordinate, Cost, Pixels, Variable, digest
from landloom.read import conventions
from landloom.read.conventions import Packing
from landloom.read.gdal import open_dataset
from landloom.read.locations import is_local
from landloom.read.pixels import read_values
from landloom.read.series import SeriesPlan, SeriesTask


@dataclass(eq=False, kw_only=True)
class ImagePlan(SeriesPlan):
    """The bands of one file: a variable each, or the steps of one variable."""

    bands: dict[str, list[Asset]]
    stamp: str | None
    placement: GeoBox | None  # the grid, unless the file is left to GDAL

    def series_task(self, steps: Sequence[int], window: Window, names: Sequence[str]) -> SeriesTask:
        assets = [self.bands[name][step] for step in steps for name in names]
        return partial(_read, assets, {name: self.variables[name] for name in names}, self.placement, window)

    def fingerprint(self, step: int, window: Window) -> str | None:
        assets = [self.bands[name][step] for name in self.variables]
        return self.stamp and digest(self.stamp, [(a.band, a.scale, a.offset, a.nodata) for a in assets])

    def cost(self, step: int, window: Window) -> Cost:
        return Cost(self.pixel_bytes * window.size, self.pixel_bytes * window.size)


def _read(assets: list[Asset], variables: dict[str, Variable], grid: GeoBox | None, window: Window) -> list[Pixels]:
    values = _read_by_gdal(assets, window) if grid is None else read_values(assets, grid, window)
    steps = values.reshape(-1, len(variables), *window.shape)
    return [dict(zip(variables, map(conventions.as_stored, step, variables.values()), strict=True)) for step in steps]


def _read_by_gdal(assets: list[Asset], window: Window) -> np.ndarray:
    """The pixels, as they lie, of a file with no CRS or with a mask or alpha band in place of a nodata value."""
    with open_dataset(assets[0].href, assets[0].access) as file:
        extent = tuple((part.start, part.stop) for part in window.slices)
        planes = file.read([asset.band for asset in assets], window=extent, masked=True, out_dtype="float32")
    return np.stack([p * a.scale + a.offset for p, a in zip(planes.filled(np.nan), assets, strict=True)])


def plan_image(url: str, stem: str, stamp: str | None, access: Access) -> ImagePlan:
    with open_dataset(url, access) as file:
        grid = _grid(file, url)
        masked = any(flag.name == "per_dataset" for flag in file.mask_flag_enums[0]) and grid.affine == file.transform
        labels = [file.descriptions[n - 1] or file.tags(n).get("DESCRIPTION") for n in file.indexes]
        axis = conventions.band_axis(labels)
        described = [_band(file, n, Asset(url, n, access=access)) for n in file.indexes]
        chunk = file.block_shapes[0] if file.block_shapes[0][1] < file.width else None
        if file.driver == "VRT":  # it does not change when the files behind it do
            stamp = None
    if axis is None:
        names = conventions.band_names(labels, stem)
        bands = {name: [asset] for name, (asset, _) in zip(names, described, strict=True)}
        variables = {name: variable for name, (_, variable) in zip(names, described, strict=True)}
        coords, step_dim = {}, None
    else:
        step_dim, order = axis[0], np.argsort(axis[1])
        bands = {stem: [described[n][0] for n in order]}
        variables = {stem: replace(described[0][1], dims=(step_dim,))}
        coords = {step_dim: Coordinate((step_dim,), axis[1][order])}
    return ImagePlan(
        grid=grid, variables=variables, coords=coords, step_dim=step_dim, remote=not is_local(url), chunk=chunk,
        separable=len(bands) == 1, bands=bands, stamp=stamp, placement=grid if grid.crs and not masked else None,
    )  # fmt: skip


def _grid(file: Any, url: str) -> GeoBox:
    """The file's grid, turned north up and with longitudes from -180."""
    if not file.count:
        raise InputError(f"{url} holds no raster band. Give a GeoTIFF, NetCDF or Zarr raster.")
    if file.dtypes[0].startswith("complex"):
        raise InputError(f"{url} holds complex numbers. Give their amplitude or power, as terrain-corrected radar has.")
    if file.transform.is_identity and (file.gcps[0] or file.rpcs):
        raise InputError(f"{url} is placed by control points, not on a grid. Warp it first, for example with gdalwarp.")
    grid = GeoBox(file.shape, file.transform, file.crs.to_wkt() if file.crs else None)
    t, box = grid.affine, grid.boundingbox
    if grid.crs is None:
        return grid
    if t.b or t.d:
        grid = GeoBox.from_bbox(box, resolution=abs(t.determinant) ** 0.5, tight=True)
    elif t.a < 0 or t.e > 0:
        grid = GeoBox(grid.shape, Affine(abs(t.a), 0, box.left, 0, -abs(t.e), box.top), grid.crs)
    if grid.crs and grid.crs.geographic and (wrapped := conventions.wrapped_longitudes(centres(grid)["x"])):
        t = grid.affine
        grid = GeoBox((grid.height, len(wrapped[0])), Affine(t.a, 0, wrapped[0][0] - t.a / 2, 0, t.e, t.f), grid.crs)
    return grid


def _band(file: Any, number: int, asset: Asset) -> tuple[Asset, Variable]:
    tags = file.tags(number)
    scale, offset = file.scales[number - 1], file.offsets[number - 1]
    packing = Packing.declared({"scale_factor": scale, "add_offset": offset, "nodata": file.nodatavals[number - 1]})
    attrs = {key: tags[key] for key in ("long_name", "standard_name", "units") if key in tags}
    attrs |= {"units": file.units[number - 1]} if file.units[number - 1] else {}
    attrs |= _legend(tags)
    variable = packing.variable((), file.dtypes[number - 1], attrs, measured=True)
    if variable.dtype != "float32" and "flag_values" not in attrs:  # wide integers, which are read as float32 too
        variable = Variable(attrs=attrs | {"source_dtype": variable.dtype})
    if variable.missing is None:  # a mask, or the corners of a turned grid, may still leave pixels out
        limits = np.iinfo(variable.dtype)
        variable = replace(variable, missing=limits.min or limits.max)
    return replace(asset, scale=scale, offset=offset, classes="flag_values" in attrs), variable


def _legend(tags: Mapping[str, str]) -> dict[str, Any]:
    """The classes that a band declares, as CF's attributes."""
    if "flag_values" not in tags:
        return {}
    codes = [int(float(code)) for code in tags["flag_values"].strip("[]{}()").replace(",", " ").split()]
    names = {"class_names": json.loads(tags["class_names"])} if "class_names" in tags else {}
    return {
        "flag_values": codes,
        **names,
        **{key: tags[key] for key in ("flag_meanings", "flag_colors") if key in tags},
    }
