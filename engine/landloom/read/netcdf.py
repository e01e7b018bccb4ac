"""NetCDF files, and Zarr stores that need rearranging, as plans. xarray reads them."""

import os
import threading
import uuid
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import xarray as xr

from landloom.errors import InputError, LandloomError, ReadError
from landloom.grid import Window
from landloom.plan import Cost, Pixels, Variable, digest
from landloom.read.arrays import describe
from landloom.read.conventions import NODATA_KEYS, Packing
from landloom.read.downloads import download
from landloom.read.layout import arrange
from landloom.read.locations import is_local
from landloom.read.retries import retrying
from landloom.read.series import SeriesPlan, SeriesTask

_NETCDF_LOCK = threading.RLock()  # the library is not safe for threads
_UNWRITTEN = 9.969209968386869e36  # what NetCDF holds in floats that were never written, unless it says otherwise


@dataclass(frozen=True)
class Source:
    """One version of a file, which each process opens for itself."""

    url: str
    engine: str
    stem: str
    version: str
    options: Mapping[str, Any] | None = field(default=None, compare=False, repr=False)

    @contextmanager
    def opened(self) -> Iterator[xr.Dataset]:
        with _NETCDF_LOCK if self.engine == "netcdf4" else nullcontext():
            file, arranged = _open(self)
            try:
                yield arranged
            finally:
                if file is not None:  # while open it could not be replaced, and the next read opens it again
                    file.close()


@lru_cache(maxsize=32)
def _open(source: Source) -> tuple[Any, xr.Dataset]:
    url, options, file = source.url, dict(source.options or {}), None
    raw: dict[str, Any] = {"chunks": None, "cache": False, "decode_cf": False}
    with warnings.catch_warnings(action="ignore"):
        if source.engine == "zarr":
            stored = xr.open_dataset(url, engine="zarr", storage_options=None if is_local(url) else options, **raw)
        else:
            file = xr.backends.NetCDF4DataStore.open(url if is_local(url) else _download(url, options))
            stored = xr.open_dataset(file, **raw)
            for layer in stored.values():
                if layer.dtype.kind == "f" and not set(NODATA_KEYS) & set(layer.attrs):
                    layer.attrs["_FillValue"] = layer.dtype.type(_UNWRITTEN)
        # All but the axes are unpacked by landloom, as in every other format.
        unpacked: Any = {name: name in stored.dims for name in stored.variables}
        cube = xr.decode_cf(_count_months(stored), mask_and_scale=unpacked, decode_timedelta=False)
        return file, arrange(cube, source.stem)


def _download(url: str, options: Mapping[str, Any]) -> str:
    """A copy that lasts as long as this process, since the NetCDF library reads only local files."""
    download(url, options, copy := os.path.join(_downloads().name, uuid.uuid4().hex))
    return copy


_downloads = cache(partial(TemporaryDirectory, prefix="landloom-"))


def _count_months(cube: xr.Dataset) -> xr.Dataset:
    """Climate files often count "months since", which CF allows only in a calendar of 360 days."""
    for name, labels in cube.coords.items():
        unit, _, origin = str(labels.attrs.get("units")).partition(" since ")
        if unit in ("months", "years") and labels.ndim == 1:
            year, month, *_ = origin.split()[0].split("-") + ["1"]  # noqa: RUF005
            months = np.floor(labels.values * (12 if unit == "years" else 1)).astype("m8[M]")
            dates = np.datetime64(f"{int(year):04}-{int(month):02}") + months
            cube = cube.assign_coords({name: (labels.dims, dates.astype("M8[s]"))})
    return cube


@dataclass(eq=False, kw_only=True)
class FilePlan(SeriesPlan):
    """A file that xarray opens. `stamp` changes with it, where that can be known."""

    source: Source
    stamp: str | None

    def series_task(self, steps: Sequence[int], window: Window, names: Sequence[str]) -> SeriesTask:
        return partial(_read, self.source, {name: self.variables[name] for name in names}, self.step_dim, steps, window)

    def fingerprint(self, step: int, window: Window) -> str | None:
        return self.stamp and digest(self.stamp, step)

    def cost(self, step: int, window: Window) -> Cost:
        return Cost(self.pixel_bytes * window.size, self.pixel_bytes * window.size)


def plan_file(
    url: str, engine: str, stem: str, stamp: str | None, options: Mapping[str, Any] | None, *, measured: bool = True
) -> FilePlan:
    source = Source(url, engine, stem, stamp or uuid.uuid4().hex, options)
    try:
        with source.opened() as cube:
            fields = describe(cube, measured=measured)
    except LandloomError:
        raise
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"{url} cannot be read as a cube ({error}). Check that it is whole.") from None
    return FilePlan(source=source, stamp=stamp, remote=not is_local(url), separable=True, **fields)


def _read(
    source: Source, variables: dict[str, Variable], step_dim: str | None, steps: Sequence[int], window: Window
) -> list[Pixels]:
    index: dict[Any, Any] = dict(zip("yx", window.slices, strict=True)) | {step_dim: list(steps)}
    results: list[Pixels] = [{} for _ in steps]
    for name, variable in variables.items():
        try:
            with source.opened() as cube:
                layer = cube.variables[name].isel(index, missing_dims="ignore")
                stored = retrying(layer.to_numpy) if source.engine == "zarr" else layer.to_numpy()
        except Exception as error:
            raise ReadError(f"Cannot read {name} of {source.url}: {error}") from None
        values = Packing.declared(layer.attrs).present(stored, variable)
        for n, pixels in enumerate(results):
            pixels[name] = values[n] if step_dim in variable.dims else values
    return results
