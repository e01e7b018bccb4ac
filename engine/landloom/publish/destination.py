"""Where an export goes. A list in the folder says which files are an export's, and no others are ever replaced."""

import json
import os
import re
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from landloom.errors import InputError, redact
from landloom.grid import grid_record, tile_window
from landloom.plan import Plan, digest
from landloom.read.locations import filesystem, is_local, is_web
from landloom.read.retries import retrying
from landloom.store.folder import Folder
from landloom.store.metadata import plain

LIST = ".landloom-export.json"
FORMAT = 1
ZARR_MARKS = {"zarr.json", ".zgroup"}
WAY_OUT = "Choose another place, or replace it with --overwrite (overwrite=True)."


class Entry(NamedTuple):
    """A file in the list."""

    export: str  # a digest of the format and the raster's identity
    size: int | None  # None until the export has finished


def identity(plan: Plan) -> str | None:
    """What makes two exports the same one, or None for a cube that xarray operations made."""
    if plan.fingerprint(0, tile_window(plan.grid, plan.tile, 0, 0)) is None:
        return None
    first = [str(c.values.flat[0]) for name, c in plan.coords.items() if name == plan.step_dim or not c.dims]
    return digest(plain(plan.settings), list(plan.variables), grid_record(plan.grid), first)


def file_stems(names: Iterable[str]) -> list[str]:
    """Names that are safe in any file system and URL, and that differ even where letter case is ignored."""
    stems: dict[str, str] = {}
    for name in names:
        stem = re.sub(r"[^\w-]+", "_", name).strip("_-")[:100] or "layer"
        while stem.casefold() in stems:
            stem += "_"
        stems[stem.casefold()] = stem
    return list(stems.values())


def check_folder(url: str, options: Mapping[str, Any] | None = None) -> None:
    """Refuse a folder for results that is a file or lies below one, or that lies inside a Zarr store."""
    files, path = filesystem(url, options)
    parents = [str(parent) for parent in Path(path).parents] if is_local(url) else []
    if file := next((place for place in [path, *parents] if files.isfile(place)), None):
        raise InputError(f"{file} is a file, and the results need a folder. Choose another path.")
    if store := next((place for place in parents for mark in ZARR_MARKS if files.isfile(f"{place}/{mark}")), None):
        raise InputError(f"{url} lies inside the store {store}, and would be lost with it. Choose another path.")


class Destination:
    """A folder, or one named file in it."""

    def __init__(self, url: str, options: Mapping[str, Any] | None, overwrite: bool) -> None:
        if is_web(url):
            raise InputError(f"{url} is a web address, which cannot be written to. Give a path or an s3:// URL.")
        single = url.lower().endswith((".tif", ".tiff", ".png"))
        url, _, self.only = url.rpartition("/") if single else (url, "", "")
        self.folder, self.overwrite = Folder(url or "/", options), overwrite
        self._fs, self._path = filesystem(self.folder.url, options)
        self._sizes: dict[str, int] = {}
        check_folder(self.folder.url, options)

    @contextmanager
    def claim(self, kind: str, plan: Plan, names: Sequence[str]) -> Iterator[None]:
        """Take these names for an export, and afterwards remove the rest of any export that it replaced."""
        present, mark = self._present(), digest(kind, self.only, identity(plan) or uuid.uuid4().hex)
        if ZARR_MARKS & present.keys():
            raise InputError(f"{self.folder.url} is a Zarr store. Choose another folder for the export.")
        listed = {name: entry for name, entry in self._listed().items() if name in present}
        taken = [name for name in names if name in present]
        replaced = set() if self.only else {listed[name].export for name in taken if name in listed}
        stale = {name for name, entry in listed.items() if entry.export in replaced} - set(names)
        stale = {name for name in stale if not _changed(name, listed[name], present[name])}
        self._spare_source(plan, [*taken, *stale])
        for name in taken:
            self._check_replaceable(name, listed.get(name), mark, present[name])
        if stale and not self.overwrite:
            raise InputError(f"{self.url(max(stale))} is no part of this export, which would remove it. {WAY_OUT}")
        self._fs.makedirs(self._path, exist_ok=True)
        self._save(listed | dict.fromkeys([*names, *stale], Entry(mark, None)))
        # Neither an old catalog nor old statistics may stand beside new pixels.
        self.folder.delete([name for name in taken if name.endswith((".json", ".xml"))])
        yield
        self.folder.delete(sorted(stale))
        kept = {name: entry for name, entry in self._listed().items() if name not in stale}
        self._save(kept | {name: Entry(mark, size) for name, size in self._sizes.items()})

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A local folder for files under way. It is on the destination's disk if possible, since /tmp may be memory."""
        with tempfile.TemporaryDirectory(prefix=".landloom-", dir=self._path if self.local else None) as folder:
            yield Path(folder)

    @property
    def local(self) -> bool:
        return is_local(self.folder.url)

    def url(self, name: str) -> str:
        return f"{self.folder.url}/{name}".rstrip("/")

    def put(self, name: str, content: bytes) -> None:
        retrying(lambda: self._fs.pipe_file(f"{self._path}/{name}", content))
        self._sizes[name] = len(content)

    def move(self, file: Path, name: str) -> None:
        """Put a file from `scratch` in its place."""
        size = file.stat().st_size
        if self.local:
            os.replace(file, f"{self._path}/{name}")
        else:
            retrying(lambda: self._fs.put_file(str(file), f"{self._path}/{name}"))
            file.unlink()
        self._sizes[name] = size

    def _present(self) -> dict[str, int]:
        self._fs.invalidate_cache()
        entries = self._fs.ls(self._path, detail=True) if self._fs.exists(self._path) else []
        return {entry["name"].rstrip("/").rpartition("/")[2]: entry["size"] for entry in entries}

    def _spare_source(self, plan: Plan, names: Iterable[str]) -> None:
        source, resolve = plan.settings.get("open"), os.path.realpath if self.local else redact
        if source and any(resolve(self.url(name)) == resolve(source) for name in names):
            raise InputError(f"{source} is the input of this export, and would be lost. Choose another place.")

    def _check_replaceable(self, name: str, entry: Entry | None, mark: str, size: int) -> None:
        if entry is None:
            raise InputError(f"{self.url(name)} exists, and no export made it. Move it, or choose another place.")
        if not self.overwrite and entry.export != mark:
            raise InputError(f"{self.url(name)} is from an earlier export, maybe of another raster. {WAY_OUT}")
        if not self.overwrite and _changed(name, entry, size):
            raise InputError(f"{self.url(name)} has changed since it was exported. {WAY_OUT}")

    def _listed(self) -> dict[str, Entry]:
        try:
            files = json.loads(self.folder.get(LIST) or '{"files": {}}')["files"]
            return {name: Entry(**entry) for name, entry in files.items()}
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError(f"{self.url(LIST)} is damaged. Choose another folder.") from None

    def _save(self, files: Mapping[str, Entry]) -> None:
        document = {"format": FORMAT, "files": {name: entry._asdict() for name, entry in files.items()}}
        retrying(lambda: self._fs.pipe_file(f"{self._path}/{LIST}", json.dumps(document).encode()))


def _changed(name: str, entry: Entry, size: int) -> bool:
    """GIS software keeps statistics in a sidecar, so those change whenever a file is merely looked at."""
    return entry.size not in (None, size) and not name.endswith(".aux.xml")
