"""What tells one version of a file from the next without reading it."""

from collections.abc import Mapping
from typing import Any

from landloom.errors import InputError, ReadError
from landloom.read.locations import filesystem, is_web
from landloom.read.retries import retrying, status_of

# As the local, S3, Google, Azure, HTTP and memory file systems call them.
_VERSION_KEYS = (
    "mtime",
    "ino",
    "ETag",
    "etag",
    "generation",
    "LastModified",
    "last_modified",
    "Last-Modified",
    "created",
)


def stamp(info: Mapping[str, Any]) -> str | None:
    """The version that fsspec's description of a file shows, or None if it shows none."""
    marks = [str(info[key]) for key in _VERSION_KEYS if info.get(key)]
    return " ".join([str(info.get("size")), *marks[:2]]) if marks else None


def file_stamp(url: str, options: Mapping[str, Any] | None) -> str | None:
    return stamp(file_info(url, options))


def file_info(url: str, options: Mapping[str, Any] | None) -> Mapping[str, Any]:
    fs, path = filesystem(url, options)
    fs.invalidate_cache()
    try:
        return retrying(lambda: _info(fs, path))
    except FileNotFoundError:
        raise InputError(f"There is nothing at {url}. Check the spelling, and the keys if it is private.") from None
    except Exception as error:
        raise ReadError(f"Cannot read {url}: {error}") from None


def _info(fs: Any, path: str) -> Mapping[str, Any]:
    try:
        return fs.info(path)
    except FileNotFoundError as error:  # over HTTP, fsspec reports every failure as this
        cause = error.__cause__
        raise (cause if path.startswith("http") and cause and status_of(cause) != 404 else error) from None


def folder_stamps(url: str, options: Mapping[str, Any] | None) -> dict[str, str | None] | None:
    """The version of every file under a folder, by its key there. None where the folder cannot be listed."""
    if is_web(url):
        return None
    fs, path = filesystem(url, options)
    fs.invalidate_cache()
    try:
        found = retrying(lambda: fs.find(path, detail=True))
    except PermissionError:
        return None
    return {name.removeprefix(path.rstrip("/") + "/"): stamp(info) for name, info in found.items()}
