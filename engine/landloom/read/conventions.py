"""What CF, GDAL, GeoZarr and xarray's neighbours mean by their names and attributes. Nothing here needs xarray."""

import calendar
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

import numpy as np
import pyproj
from affine import Affine
from odc.geo.geobox import GeoBox

from landloom.errors import InputError
from landloom.grid import ROUNDING_PX
from landloom.plan import Variable

Attrs = Mapping[str, Any]

STEP_DIMS = ("time", "month", "year")
MAPPING_NAMES = ("spatial_ref", "crs")
NODATA_KEYS = ("_FillValue", "missing_value", "nodata")
# These say how a file stores or places its pixels, and stop being true once the pixels are read.
STORAGE_KEYS = frozenset({
    *NODATA_KEYS, "scale_factor", "add_offset", "valid_range", "valid_min", "valid_max", "_Unsigned", "grid_mapping",
    "coordinates", "_ARRAY_DIMENSIONS", "_CRS", "crs", "epsg", "transform", "spec", "resolution", "resolution_xy",
    "bounds", "zarr_conventions", "AREA_OR_POINT",
})  # fmt: skip

_DEGREES = {"x": ("lon", "longitude", "long"), "y": ("lat", "latitude")}
_NAMES = {"x": ("x", "easting", *_DEGREES["x"]), "y": ("y", "northing", *_DEGREES["y"])}
_MONTHS = {name.lower(): n for names in (calendar.month_name, calendar.month_abbr) for n, name in enumerate(names) if n}
_DATE = re.compile(r"X?((?:18|19|20|21)\d\d)[-._/]?(\d\d)(?:[-._/]?(\d\d)(?:[T ](\d\d):?(\d\d):?(\d\d)?\S*)?)?")


def find_axis(axis: str, dims: Mapping[str, Attrs]) -> str | None:
    """Which of the dimensions, given with their coordinates' attributes, is `axis` ("x" or "y")."""
    named = (dim for name in _NAMES[axis] for dim in dims if dim.lower() == name)
    standard = (f"projection_{axis}_coordinate", _DEGREES[axis][1])
    marked = (d for d, a in dims.items() if a.get("axis") == axis.upper() or a.get("standard_name") in standard)
    return next(named, None) or next(marked, None)


def in_degrees(x_name: str, attrs: Attrs) -> bool:
    """Whether an x axis is longitude."""
    east = re.fullmatch(r"degrees?_?e(ast)?", str(attrs.get("units")).lower())
    return x_name.lower() in _DEGREES["x"] or attrs.get("standard_name") == "longitude" or bool(east)


def find_crs(mapping: Attrs | None, others: Iterable[Attrs], *, degrees: bool = False) -> pyproj.CRS | None:
    """The CRS of a CF grid mapping, or else the first that variables or their group state, or else that of degrees."""
    keys = ("crs_wkt", "spatial_ref", "proj:wkt2", "proj:code", "proj:projjson", "_CRS", "crs", "epsg", "proj:epsg")
    try:
        if mapping and "grid_mapping_name" in mapping and not {"crs_wkt", "spatial_ref"} & set(mapping):
            return pyproj.CRS.from_cf(dict(mapping))
        stated = (attrs[key] for attrs in (mapping or {}, *others) for key in keys if attrs.get(key) is not None)
        crs = next(stated, "EPSG:4326" if degrees else None)
        if isinstance(crs, Mapping):  # GDAL's form, or PROJJSON itself
            crs = crs.get("wkt") or crs.get("url") or json.dumps(crs.get("projjson", crs))
        return None if crs is None else pyproj.CRS(str(crs).removeprefix("+init="))
    except (pyproj.exceptions.CRSError, KeyError) as error:
        raise InputError(f"The cube's CRS cannot be read ({error}). Give it one with .odc.assign_crs().") from None


def find_transform(mapping: Attrs | None, others: Iterable[Attrs]) -> Affine | None:
    """The transform that a cube states. Slicing leaves it stale, so coordinates outrank it."""
    if mapping and isinstance(mapping.get("GeoTransform"), str):
        return Affine.from_gdal(*map(float, mapping["GeoTransform"].split()))
    for attrs in others:
        if "spatial:transform" in attrs:
            shift = -0.5 if attrs.get("spatial:registration") == "node" else 0
            return Affine(*attrs["spatial:transform"][:6]) @ Affine.translation(shift, shift)
    return None


def regular_grid(y: np.ndarray, x: np.ndarray, crs: Any, stated: Affine | None = None) -> GeoBox | None:
    """The grid with these pixel centres, or None if they are not evenly spaced."""
    across = _spacing(x, (stated.c, stated.a) if stated else None)
    down = _spacing(y, (stated.f, -abs(stated.e)) if stated else None)
    if across is None or down is None:
        return None
    return GeoBox((len(y), len(x)), Affine(across[1], 0, across[0], 0, down[1], down[0]), crs)


def _spacing(centres: np.ndarray, stated: tuple[float, float] | None) -> tuple[float, float] | None:
    """An axis's outer edge and step. The stated ones are exact, so they are preferred where they fit."""
    if centres.dtype.kind not in "iuf" or not len(centres):
        return None
    first, last = float(centres[0]), float(centres[-1])
    candidates = []
    if stated:
        edge, step = stated
        candidates.append((edge + step * round((first - edge) / step - 0.5), step))
    if len(centres) > 1 and first != last:
        step = (last - first) / (len(centres) - 1)
        candidates.append((first - step / 2, step))
    elif stated:
        candidates.append((first - stated[1] / 2, stated[1]))
    rounding = float(np.spacing(np.abs(centres).max())) if centres.dtype.kind == "f" else 0
    for edge, step in candidates:
        error = np.abs(edge + step * (np.arange(len(centres)) + 0.5) - centres).max()
        if error <= abs(step) * ROUNDING_PX / 2 + 2 * rounding:
            return edge, step
    return None


def wrapped_longitudes(x: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Longitudes of 0-360 as -180 to 180, and the columns that they come from.

    None where nothing should change, as for a region that spans the antimeridian and would be torn in two.
    """
    if x.max() <= 180:
        return None
    wrapped, columns = np.unique(np.where(x >= 180, x - 360, x), return_index=True)
    steps = np.diff(wrapped)
    return (wrapped, columns) if not len(steps) or steps.max() < 1.5 * np.median(steps) else None


def band_axis(labels: Sequence[str | None]) -> tuple[str, np.ndarray] | None:
    """The dimension and its values, where the bands of a file are named after dates, months or years."""
    texts = [(label or "").strip() for label in labels]
    if len(texts) < 2 or len(set(texts)) < len(texts):
        return None
    if all(text.lower() in _MONTHS for text in texts):
        return "month", np.array([_MONTHS[text.lower()] for text in texts])
    if all(re.fullmatch(r"X?(19|20)\d\d", text) for text in texts):
        return "year", np.array([int(text[-4:]) for text in texts])
    matches = [match for text in texts if (match := _DATE.fullmatch(text))]
    try:
        parts = [[int(part or (n == 2)) for n, part in enumerate(match.groups())] for match in matches]
        dates = [datetime(*numbers) for numbers in parts]  # type: ignore[arg-type]
    except ValueError:
        return None
    return ("time", np.array(dates, "datetime64[ns]")) if len(dates) == len(texts) else None


def band_names(labels: Sequence[str | None], stem: str) -> list[str]:
    """Bands are named by their descriptions, or else after their file."""
    numbered = [stem] if len(labels) == 1 else [f"{stem}_b{n:02}" for n in range(1, len(labels) + 1)]
    names = [(label or "").strip() or fallback for label, fallback in zip(labels, numbered, strict=True)]
    return names if len(set(names)) == len(names) else numbered


def described(attrs: Attrs) -> dict[str, Any]:
    """The attributes that say what values mean, without those on storage and placement."""
    hidden = ("proj:", "spatial:", "STATISTICS_")
    return {key: value for key, value in attrs.items() if key not in STORAGE_KEYS and not str(key).startswith(hidden)}


@dataclass(frozen=True)
class Packing:
    """How stored numbers stand for physical values."""

    scale: float = 1.0
    offset: float = 0.0
    nodata: tuple[float, ...] = ()
    unsigned: bool = False  # NetCDF 3 has only signed integers, and marks those that are not
    valid: tuple[int, int] | None = None  # the range of stored integers, outside which they are flags

    @classmethod
    def declared(cls, attrs: Attrs) -> Self:
        values = [v for key in NODATA_KEYS if attrs.get(key) is not None for v in np.ravel(attrs[key]).tolist()]
        numbers = (float(value) if isinstance(value, str) else value for value in values)
        nodata = tuple(dict.fromkeys(number for number in numbers if not np.isnan(number)))
        scale, offset = np.ravel(attrs.get("scale_factor", 1))[0], np.ravel(attrs.get("add_offset", 0))[0]
        # A float32 0.0001 is not quite 0.0001, but prints as that.
        return cls(float(str(scale)), float(str(offset)), nodata, attrs.get("_Unsigned") == "true", _valid(attrs))

    @property
    def scaled(self) -> bool:
        return (self.scale, self.offset) != (1, 0)

    def unpack(self, stored: Any, dtype: Any = "float32") -> Any:
        """Physical values, with NaN where missing. Values that already are so are not copied. Takes dask arrays too."""
        values = stored.astype(f"u{stored.dtype.itemsize}") if self.unsigned and stored.dtype.kind == "i" else stored
        if self.valid and stored.dtype.kind in "iu":
            low, high = self.valid
            high = high % 2 ** (8 * stored.dtype.itemsize) if self.unsigned and high < 0 else high
            values = np.where((values < low) | (values > high), np.float32("nan"), values)
        if self.scaled:
            values = values * np.float64(self.scale) + self.offset
        for nodata in self.nodata:
            values = np.where(stored == nodata, np.float32("nan"), values)
        return values if values.dtype == dtype else values.astype(dtype)

    def variable(self, dims: tuple[str, ...], dtype: Any, attrs: Attrs, *, measured: bool) -> Variable:
        """What the stored array is presented as.

        With `measured`, all but classes and integers too wide for it become float32. Otherwise types are kept.
        """
        dtype, kept = np.dtype(dtype), described(attrs)
        if dtype.kind == "b":  # xarray leaves a map's legend on `cover == 10`
            kept = {key: value for key, value in kept.items() if not key.startswith(("flag_", "class_names"))}
        if dtype.kind == "f" or self.scaled or self.unsigned:
            return Variable(dims, "float32" if measured or dtype.kind != "f" else dtype.name, np.nan, kept)
        if measured and dtype.kind in "iu" and dtype.itemsize <= 2 and "flag_values" not in attrs:
            return Variable(dims, "float32", np.nan, kept | {"source_dtype": dtype.name})
        fitting = [
            int(n) for n in self.nodata if dtype.kind in "iu" and np.iinfo(dtype).min <= n <= np.iinfo(dtype).max
        ]
        return Variable(dims, dtype.name, next(iter(fitting), None), kept)

    def present(self, stored: Any, variable: Variable) -> Any:
        """Stored values as `variable` describes them."""
        return self.unpack(stored, variable.dtype) if np.dtype(variable.dtype).kind == "f" else stored


def _valid(attrs: Attrs) -> tuple[int, int] | None:
    """CF's range of stored values. One given as floats is often of the physical ones, so it is not trusted."""
    if not {"valid_range", "valid_min", "valid_max"} & set(attrs):
        return None
    stated = attrs.get("valid_range", (attrs.get("valid_min", -(2**62)), attrs.get("valid_max", 2**62)))
    ends = np.ravel(stated)
    return (int(ends[0]), int(ends[1])) if ends.dtype.kind in "iu" and len(ends) == 2 else None


def end_labelled(labels: np.ndarray, bounds: np.ndarray) -> bool:
    """Whether periods are labelled by their ends, so that January's mean is dated 1 February."""
    return bounds.shape == (len(labels), 2) and bool(np.all((labels == bounds[:, 1]) & (labels > bounds[:, 0])))


def as_float(pixels: np.ndarray, variable: Variable) -> np.ndarray:
    """A variable's pixels as float32 with NaN where missing. Those that already are so are not copied."""
    return Packing.declared({"nodata": variable.missing}).unpack(pixels)


def as_stored(values: np.ndarray, variable: Variable) -> np.ndarray:
    """The reverse of `as_float`."""
    if np.dtype(variable.dtype).kind == "f":
        return values
    return np.where(np.isnan(values), variable.fill, values.astype(np.float64)).astype(variable.dtype)
