"""The folder of a store, on any file system."""

import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import fsspec.config

from landloom.errors import redact
from landloom.read.locations import filesystem, is_local
from landloom.read.retries import retrying

RECORD = "_landloom"
SCRATCH = f"{RECORD}/scratch"

# For S3's answer. s3fs would give up after 15 and try again, and a stalled server may still carry out the abandoned
# request later, on top of a newer version of the object.
PATIENCE_SECONDS = 120

_CLOUD_LIBRARIES = ("aiobotocore", "aiohttp", "azure", "botocore", "gcsfs", "google")


@contextmanager
def as_os_errors() -> Iterator[None]:
    """fsspec lets many of the cloud libraries' own errors through, as for missing keys or a server that is down."""
    try:
        yield
    except Exception as error:
        if type(error).__module__.partition(".")[0] not in _CLOUD_LIBRARIES:
            raise
        kind = PermissionError if "Credentials" in type(error).__name__ else OSError
        raise kind(redact(str(error) or type(error).__name__)) from None


@dataclass(frozen=True)
class Folder:
    """Whole objects, by key. Readers never see part of one."""

    url: str
    options: Mapping[str, Any] | None = field(default=None, repr=False)

    def resolve(self) -> tuple[Any, str]:
        options = dict(self.options or {})
        if self.url.startswith("s3://"):
            chosen = options.get("config_kwargs") or fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
            options["config_kwargs"] = {"read_timeout": PATIENCE_SECONDS, **chosen}
        fs, path = filesystem(self.url, options)
        return fs, path.rstrip("/")

    def get(self, key: str) -> bytes | None:
        fs, path = self.resolve()
        try:
            with as_os_errors():
                return retrying(lambda: fs.cat_file(f"{path}/{key}"))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def put(self, objects: Mapping[str, bytes]) -> None:
        if is_local(self.url):
            for key, content in objects.items():
                self._put_file(key, content)
        elif objects:
            fs, path = self.resolve()
            retrying(lambda: fs.pipe({f"{path}/{key}": bytes(content) for key, content in objects.items()}))

    def delete(self, keys: Sequence[str]) -> None:
        """Remove the objects that exist among `keys`."""
        fs, path = self.resolve()
        for key in keys:
            with suppress(FileNotFoundError):
                retrying(lambda: fs.rm_file(f"{path}/{key}"))  # noqa: B023

    def entries(self, key: str = "") -> dict[str, bool]:
        """The names directly under `key`, and whether each is a folder."""
        fs, path = self.resolve()
        parent = f"{path}/{key}".rstrip("/")
        fs.invalidate_cache()
        try:
            listed = retrying(lambda: fs.ls(parent, detail=True))
        except FileNotFoundError:
            return {}
        names = {entry["name"].rstrip("/"): entry["type"] == "directory" for entry in listed}
        return {name.rpartition("/")[2]: folder for name, folder in names.items() if name != parent}

    def remove(self, key: str) -> None:
        """Remove an object, or a folder with all that it holds."""
        fs, path = self.resolve()
        if is_local(self.url):
            with suppress(FileNotFoundError):
                fs.rm(f"{path}/{key}", recursive=True)
        else:  # `rm` would take brackets and stars in a name for a pattern
            self.delete([name.removeprefix(f"{path}/") for name in fs.find(f"{path}/{key}")])

    def _put_file(self, key: str, content: bytes) -> None:
        target, scratch = Path(self.url, key), Path(self.url, SCRATCH, uuid.uuid4().hex)
        for folder in (scratch.parent, target.parent):
            folder.mkdir(parents=True, exist_ok=True)
        try:
            scratch.write_bytes(content)
            os.replace(scratch, target)
        except OSError:
            scratch.unlink(missing_ok=True)  # on a full disk, the record needs the room
            raise
