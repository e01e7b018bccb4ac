"""What may be written over, and what may not."""

import os
import pickle
from typing import Any

import numpy as np

from landloom.errors import InputError
from landloom.plan import Plan
from landloom.read.locations import is_local, is_web
from landloom.store.folder import RECORD, Folder
from landloom.store.record import Record

_MARKS = ("zarr.json", ".zgroup", ".zarray")
_HARMLESS = (*_MARKS, RECORD, ".zattrs", ".zmetadata", ".DS_Store", ".ipynb_checkpoints")


def check_destination(folder: Folder, plan: Plan, overwrite: bool) -> None:
    """Refuse a destination that holds anything that this job must not touch. Nothing is changed."""
    fs, path = folder.resolve()
    if is_web(folder.url):
        raise InputError(f"{folder.url} is a web address, which cannot be written to. Give a path or an s3:// URL.")
    if path.lower().endswith((".tif", ".tiff", ".nc", ".png")):
        raise InputError(f"{folder.url} would be a Zarr store. End its name in .zarr; export then makes GeoTIFFs.")
    parents = [path[:end] for end, letter in enumerate(path) if letter == "/" and end] if is_local(folder.url) else []
    if file := next((name for name in [*parents, path] if fs.isfile(name)), None):
        raise InputError(f"{file} is a file, and a Zarr store is a folder. Choose another output path.")
    entries = folder.entries()
    if all(_hollow(folder, name, entries[name]) for name in entries.keys() - {RECORD, ".DS_Store"}):
        return
    record = Record.open(folder.url, folder.options)
    if record is None and not entries.keys() & set(_MARKS):
        raise InputError(f"{folder.url} holds other files and is not a Zarr store. Choose a new or empty folder.")
    if not overwrite:
        if record is None:
            raise InputError(f"{folder.url} is a Zarr store that landloom did not write. {WAY_OUT}")
        return
    if strangers := _strangers(folder, entries, record):
        raise InputError(f"{folder.url} also holds {strangers[0]!r}, which is not Zarr. Move that out first.")
    if _mentions(plan, path):
        raise InputError(f"{folder.url} is an input of this job, so it cannot be overwritten. Choose another path.")


WAY_OUT = "Choose another path, or replace it with --overwrite (overwrite=True)."


def clear(folder: Folder) -> None:
    """Delete a store. Its entries go first, so that what an interruption leaves never passes as finished."""
    folder.remove(f"{RECORD}/done")
    for name in sorted(folder.entries().keys() - {RECORD}, key=lambda name: name in _MARKS):
        folder.remove(name)


def _hollow(folder: Folder, key: str, is_folder: bool) -> bool:
    """Whether an entry is a folder with no file below it. Some object stores go on listing those after a deletion."""
    if not is_folder or is_local(folder.url):
        return False
    below = folder.entries(key)
    return all(below.values()) and all(_hollow(folder, f"{key}/{name}", True) for name in below)


def _strangers(folder: Folder, entries: dict[str, bool], record: Record | None) -> list[str]:
    """Entries that are no part of the Zarr store."""
    known = {*_HARMLESS, *(record.about["arrays"] if record else ())}
    chunks = {name for name in entries if name == "c" or name.replace(".", "").isdigit()}
    is_array = ".zarray" in entries or b'"chunk_grid"' in (folder.get("zarr.json") or b"")
    others = sorted(entries.keys() - known - (chunks if is_array else set()))
    others = [name for name in others if not _hollow(folder, name, entries[name])]
    return [name for name in others if not (entries[name] and folder.entries(name).keys() & set(_MARKS))]


def _mentions(plan: Plan, path: str) -> bool:
    """Whether anything in the plan names the path. Pickling walks through any library's lazy arrays."""
    import cloudpickle

    names = {path, os.path.realpath(path)}
    found: list[str] = []

    class Walker(cloudpickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            if isinstance(value, str | os.PathLike) and "/" in (text := str(value)):
                place = text.split("://")[-1].rstrip("/")
                place = os.path.realpath(place) if place.startswith("/") and "\0" not in place else place
                found.extend(name for name in names if f"{place}/".startswith(f"{name}/"))
            return 0 if isinstance(value, np.ndarray) else None

    cube = getattr(plan, "cube", None)
    with open(os.devnull, "wb") as nowhere:
        try:
            Walker(nowhere).dump(plan if cube is None else cube.drop_encoding())
        except (pickle.PicklingError, TypeError):
            return bool(found)
    return bool(found)
