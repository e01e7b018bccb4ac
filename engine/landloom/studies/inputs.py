"""What a study is given, sorted by kind."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from os import PathLike
from pathlib import PurePosixPath
from typing import Any

from landloom.errors import InputError
from landloom.read.locations import absolute, filesystem, is_local, is_web

SUFFIXES = {
    "rasters": (".tif", ".tiff", ".jp2", ".vrt", ".img", ".nc", ".nc4", ".cdf", ".netcdf", ".zarr"),
    "tables": (".csv", ".tsv", ".xlsx", ".xls", ".parquet", ".geoparquet"),
    "vectors": (".gpkg", ".geojson", ".shp", ".kml", ".fgb", ".zip"),
    "catalogs": (".json",),
}
_KINDS = {suffix: kind for kind, suffixes in SUFFIXES.items() for suffix in suffixes}
_ZARR_MARKS = {"zarr.json", ".zgroup"}
_CATALOGS = ("items.json", "catalog.json")  # looked for one folder down
_CLUTTER = (".", "~$")  # hidden files, and Excel's locks


@dataclass
class Inputs:
    """Paths and URLs in the order given, with each folder replaced by its files in the order of their names."""

    rasters: list[str] = field(default_factory=list)
    tables: list[str] = field(default_factory=list)
    vectors: list[str] = field(default_factory=list)
    catalogs: list[str] = field(default_factory=list)  # sources for `search`: STAC files, APIs, provider/collection

    def __bool__(self) -> bool:
        return bool(self.rasters or self.tables or self.vectors or self.catalogs)


def name_of(location: str) -> PurePosixPath:
    """The last part of a path or URL, for its `stem` and `suffix`."""
    path = location if is_local(location) else location.partition("?")[0]
    return PurePosixPath(PurePosixPath(path).name)


def as_list(inputs: Any) -> list[str]:
    """One path or several, as text."""
    several = list(inputs) if isinstance(inputs, list | tuple | set) or hasattr(inputs, "__next__") else [inputs]
    if strange := [type(entry).__name__ for entry in several if not isinstance(entry, str | PathLike)]:
        raise InputError(f"A study takes paths and URLs, not a {strange[0]}. Save it to a file, and give that.")
    return [str(entry) for entry in several]


def sort_inputs(locations: Iterable[str], ignored: Iterable[str] = ()) -> Inputs:
    """Sort paths and URLs by kind. Files in `ignored`, and those in a folder that are no data, are passed over."""
    inputs, seen = Inputs(), set(ignored)
    for location in locations:
        for kind, found in _expand(location):
            if absolute(found) not in seen:
                seen.add(absolute(found))
                getattr(inputs, kind).append(found)
    return inputs


def _expand(location: str) -> list[tuple[str, str]]:
    url, kind = absolute(location), _kind(location)
    if is_web(url):
        return [(kind or "catalogs", location)]
    files, path = filesystem(url)
    if not files.exists(path):
        from landloom.catalog.searching import provider_collection

        if provider_collection(location):
            return [("catalogs", location)]
        raise InputError(f"{location} does not exist. Check the path.")
    if not files.isdir(path):
        if kind is None:
            raise InputError(f"A study cannot tell what {location} holds. Give files that end in {', '.join(_KINDS)}.")
        return [(_json_kind(location) or kind if kind == "catalogs" else kind, location)]
    names = sorted(PurePosixPath(entry).name for entry in files.ls(path, detail=False))
    if _ZARR_MARKS & set(names):
        return [("rasters", location)]
    inside = [f"{location.rstrip('/')}/{name}" for name in names if not name.startswith(_CLUTTER)]
    inside += [f"{entry}/{name}" for entry in inside for name in _CATALOGS if files.isfile(_path(f"{entry}/{name}"))]
    kinds = [_json_kind(entry) if _kind(entry) == "catalogs" else _kind(entry) for entry in inside]
    found = [(kind, entry) for kind, entry in zip(kinds, inside, strict=True) if kind]
    if not found:
        raise InputError(f"The folder {location} holds no raster, table or catalog. Name the folder that does.")
    return found


def _kind(location: str) -> str | None:
    return _KINDS.get(name_of(location).suffix.lower())


def _path(location: str) -> str:
    return filesystem(location)[1]


def _json_kind(location: str) -> str | None:
    """STAC and GeoJSON both end in .json, and so do files that are neither."""
    files, path = filesystem(location)
    start = files.cat_file(path, end=min(files.size(path), 2**20))
    if b'"stac_version"' in start or b'"assets"' in start:
        return "catalogs"
    return "vectors" if b'"geometry"' in start else None
