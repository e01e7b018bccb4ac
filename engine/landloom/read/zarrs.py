"""Zarr stores that are already in landloom's layout, as plans, with neither xarray nor zarr-python imported."""

import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from landloom.errors import InputError
from landloom.grid import Window
from landloom.plan import TILE, Coordinate, Cost, Pixels, Variable, digest
from landloom.read import conventions
from landloom.read.chunks import ChunkReader, Index, ZarrArray, stated_number
from landloom.read.conventions import MAPPING_NAMES, STEP_DIMS, Packing
from landloom.read.locations import filesystem, is_local
from landloom.read.series import SeriesPlan, SeriesTask
from landloom.read.stamps import folder_stamps

_TICKS = {"days": "D", "hours": "h", "minutes": "m", "seconds": "s", "milliseconds": "ms", "microseconds": "us"}
_SINCE = re.compile(rf"({'|'.join(_TICKS)}) since ((?:19|20)\d\d-\d\d-\d\d(?:[ T]\d\d:\d\d:\d\d(?:\.\d+)?)?)")


class Member(NamedTuple):
    array: ZarrArray
    dims: tuple[str, ...]
    attrs: dict[str, Any]


class Listing(NamedTuple):
    """A store's attributes and the arrays at its root."""

    attrs: dict[str, Any]
    members: dict[str, Member]


def list_store(reader: ChunkReader) -> Listing | None:
    """What a Zarr store holds, or None if there is none."""
    try:
        [root] = _documents(reader, ["zarr.json"])
        return _list_version_2(reader) if root is None else _list_version_3(reader, root)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"The Zarr metadata of {reader.url} cannot be read ({error}). Write it again.") from None


def _documents(reader: ChunkReader, keys: list[str]) -> list[Any]:
    return [None if content is None else json.loads(bytes(content)) for content in reader.fetch(keys)]


def _children(reader: ChunkReader) -> list[str]:
    fs, path = filesystem(reader.url, reader.options)
    fs.invalidate_cache()
    with suppress(FileNotFoundError):
        folders = (entry["name"] for entry in fs.ls(path, detail=True) if entry["type"] == "directory")
        return sorted(name.rstrip("/").rpartition("/")[2] for name in folders)
    return []


def _list_version_3(reader: ChunkReader, root: dict[str, Any]) -> Listing:
    if root["node_type"] == "array":
        raise InputError(f"{reader.url} is one array of a Zarr store, with no coordinates. Open the folder above it.")
    documents = (root.get("consolidated_metadata") or {}).get("metadata")
    if documents is None:
        names = _children(reader)
        documents = dict(zip(names, _documents(reader, [f"{name}/zarr.json" for name in names]), strict=True))
    members = {}
    for name, document in documents.items():
        if document and document["node_type"] == "array" and "/" not in name:
            array, attrs = ZarrArray.from_document(name, document), dict(document.get("attributes", {}))
            if "_FillValue" in attrs and array.fill is not None:
                attrs["_FillValue"] = stated_number(attrs["_FillValue"], np.dtype(array.dtype))
            members[name] = Member(array, tuple(document.get("dimension_names") or ()), attrs)
    return Listing(root.get("attributes", {}), members)


def _list_version_2(reader: ChunkReader) -> Listing | None:
    consolidated, group = _documents(reader, [".zmetadata", ".zgroup"])
    if consolidated is not None:
        documents = consolidated["metadata"]
    elif group is not None:
        keys = [".zattrs", *(f"{name}/{key}" for name in _children(reader) for key in (".zarray", ".zattrs"))]
        documents = dict(zip(keys, _documents(reader, keys), strict=True))
    else:
        return None
    members = {}
    for key, document in documents.items():
        name, _, kind = key.partition("/")
        if kind == ".zarray" and document:
            array, attrs = ZarrArray.from_document(name, document), dict(documents.get(f"{name}/.zattrs") or {})
            # Zarr 2's fill value is xarray's nodata, but other writers leave it at 0 and state nodata themselves.
            if array.fill is not None and not set(conventions.NODATA_KEYS) & set(attrs):
                attrs["_FillValue"] = array.fill
            members[name] = Member(array, tuple(attrs.get("_ARRAY_DIMENSIONS", ())), attrs)
    return Listing(documents.get(".zattrs") or {}, members)


class _Layer(NamedTuple):
    array: ZarrArray
    packing: Packing
    variable: Variable


@dataclass(eq=False, kw_only=True)
class ZarrPlan(SeriesPlan):
    """The arrays of a Zarr store. `recorded` gives the fingerprints of one that landloom wrote."""

    reader: ChunkReader
    layers: dict[str, _Layer]
    recorded: Callable[[int, Window], str] | None = None
    _stamps: dict[str, dict[str, str | None] | None] = field(default_factory=dict)

    def series_task(self, steps: Sequence[int], window: Window, names: Sequence[str]) -> SeriesTask:
        reads = [(name, run, self._index(name, run, window)) for name in names for run in self._runs(name, steps)]
        return partial(_read, self.reader, {name: self.layers[name] for name in names}, reads, list(steps))

    def fingerprint(self, step: int, window: Window) -> str | None:
        if self.recorded is not None:
            return self.recorded(step, window)
        stamps = []
        for name in self.variables:
            array, packing, _ = self.layers[name]
            keys = [key for key, _, _ in array.pieces(self._index(name, range(step, step + 1), window))]
            stamps += [repr(packing), step, *(self._stamp(name, key) for key in keys)]
        return None if None in stamps else digest(stamps)

    def cost(self, step: int, window: Window) -> Cost:
        return Cost(self.pixel_bytes * window.size, self.pixel_bytes * window.size)

    def _runs(self, name: str, steps: Sequence[int]) -> list[range | None]:
        """The steps as one range for each chunk along the step dimension."""
        if not self.stepped(name):
            return [None]
        by_chunk: dict[int, list[int]] = {}
        for step in steps:
            by_chunk.setdefault(step // self.layers[name].array.chunks[0], []).append(step)
        return [range(min(held), max(held) + 1) for held in by_chunk.values()]

    def _index(self, name: str, run: range | None, window: Window) -> Index:
        whole = self.layers[name].array.whole[:-2]
        lead = (slice(run.start, run.stop), *whole[1:]) if run and self.stepped(name) else whole
        return (*lead, *window.slices)

    def _stamp(self, name: str, key: str) -> str | None:
        url = self.reader.url
        if is_local(url):
            with suppress(FileNotFoundError):
                status = os.stat(f"{url}/{key}")
                return f"{status.st_size} {status.st_mtime_ns} {status.st_ino}"
            return "absent"
        if name not in self._stamps:
            self._stamps[name] = folder_stamps(f"{url}/{name}", self.reader.options)
        listed = self._stamps[name]
        return None if listed is None else listed.get(key.removeprefix(f"{name}/"), "absent")


def _read(
    reader: ChunkReader, layers: dict[str, _Layer], reads: list[tuple[str, range | None, Index]], steps: list[int]
) -> list[Pixels]:
    results: dict[int, Pixels] = {step: {} for step in steps}
    blocks = reader.read([(layers[name].array, index) for name, _, index in reads])
    while blocks:  # each stored block is let go as soon as it is unpacked
        stored, (name, run, _) = blocks.pop(), reads[len(blocks)]
        _, packing, variable = layers[name]
        if any(stored.strides):
            values = packing.present(stored, variable)
        else:
            values = np.broadcast_to(packing.present(stored.flat[:1], variable), stored.shape)
        for step in steps if run is None else results.keys() & run:
            results[step][name] = values if run is None else values[step - run.start]
    return [results[step] for step in steps]


def plan_zarr(reader: ChunkReader, listing: Listing, *, measured: bool) -> ZarrPlan | None:
    """The plan of a store, or None if it needs rearranging first. `measured` is as in `Packing.variable`."""
    members = listing.members
    axes = {name: member.attrs for name, member in members.items() if member.dims == (name,)}
    y, x = conventions.find_axis("y", axes), conventions.find_axis("x", axes)
    rasters = {name: member for name, member in members.items() if {y, x} <= set(member.dims)}
    used = {dim for member in rasters.values() for dim in member.dims[:-2]}
    step_dim = next((dim for dim in STEP_DIMS if dim in used), None)
    if y is None or x is None or not rasters or not _ordinary(listing, rasters, (y, x), step_dim):
        return None
    named = (member.attrs.get("grid_mapping") for member in rasters.values())
    mapping_name = next((name for name in (*named, *MAPPING_NAMES) if name in members), None)
    labels = {name: member for name, member in members.items() if name not in rasters and name != mapping_name}
    values = reader.read([(member.array, member.array.whole) for member in labels.values()])
    stored = dict(zip(labels, values, strict=True))
    if any(
        a.get("bounds") in stored and conventions.end_labelled(stored[n], stored[a["bounds"]]) for n, a in axes.items()
    ):
        return None
    decoded = {name: _coordinate(member, stored[name]) for name, member in labels.items()}
    coords = {name: coordinate for name, coordinate in decoded.items() if coordinate is not None}
    if len(coords) < len(labels) or any(coords[dim].values.dtype.kind == "M" for dim in used & set(coords) - {"time"}):
        return None
    mapping = members[mapping_name].attrs if mapping_name else None
    stated = [*(member.attrs for member in rasters.values()), listing.attrs]
    crs = conventions.find_crs(mapping, stated, degrees=conventions.in_degrees(x, axes[x]))
    rows, columns = coords.pop(y).values, coords.pop(x).values
    grid = conventions.regular_grid(rows, columns, crs, conventions.find_transform(mapping, stated))
    if grid is None or grid.affine.e > 0 or grid.affine.a < 0 or (crs and crs.is_geographic and columns[-1] > 180):
        return None
    layers = {}
    for name, (array, dims, attrs) in rasters.items():
        packing = Packing.declared(attrs)
        layers[name] = _Layer(array, packing, packing.variable(dims[:-2], array.dtype, attrs, measured=measured))
        sizes = zip(dims[:-2], array.shape, strict=False)
        coords = {dim: Coordinate((dim,), np.arange(size)) for dim, size in sizes} | coords
    renamed = {y: "y", x: "x"}
    return ZarrPlan(
        grid=grid,
        variables={name: layer.variable for name, layer in layers.items()},
        coords={name: c._replace(dims=tuple(renamed.get(dim, dim) for dim in c.dims)) for name, c in coords.items()},
        step_dim=step_dim,
        tile=_tile(next(iter(layers.values())).array),
        attrs=conventions.described(listing.attrs),
        remote=not is_local(reader.url),
        separable=True,
        chunk=next(iter(layers.values())).array.chunks[-2:],  # type: ignore[arg-type]
        reader=reader,
        layers=layers,
    )


def _ordinary(listing: Listing, rasters: Mapping[str, Member], axes: tuple[str, str], step_dim: str | None) -> bool:
    """Whether `layout.arrange` would leave the arrays as they are."""
    foreign = "epsg" in listing.members or listing.members[axes[1]].attrs.get("units") == "km"
    return not foreign and all(
        dims[-2:] == axes and step_dim not in dims[1:] and "band" not in dims and "dtype" not in attrs
        and np.dtype(array.dtype).kind in "biuf" and " since " not in str(attrs.get("units"))
        for array, dims, attrs in rasters.values()
    )  # fmt: skip


def _coordinate(member: Member, stored: np.ndarray) -> Coordinate | None:
    """Decoded labels, or None if that takes xarray."""
    attrs = conventions.described(member.attrs)
    if Packing.declared(member.attrs).scaled or len(member.dims) != stored.ndim or "dtype" in attrs:
        return None
    if " since " not in str(attrs.get("units")):
        return Coordinate(member.dims, np.array(stored.tolist()) if stored.dtype.kind in "OT" else stored.copy(), attrs)
    since = _SINCE.fullmatch(attrs.pop("units"))
    gregorian = attrs.pop("calendar", "standard") in ("standard", "gregorian", "proleptic_gregorian")
    if not (since and gregorian and stored.dtype.kind == "i"):
        return None
    elapsed = stored.astype(f"m8[{_TICKS[since[1]]}]")
    if (np.abs(elapsed) > np.timedelta64(160 * 365, "D")).any():  # which may lie beyond the reach of nanoseconds
        return None
    dates = np.datetime64(since[2], "ns") + elapsed
    return Coordinate(member.dims, np.asarray(dates), attrs)


def _tile(array: ZarrArray) -> int:
    """Tiles follow square chunks, so that each chunk is decoded once."""
    height, width = array.chunks[-2:]
    if height == width and height < max(array.shape[-2:]) and height <= 2 * TILE:
        return height * max(1, TILE // height)
    return TILE
