"""The record of how a store was made and which of its tiles are finished. Only the client writes it."""

import json
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Self

import imagecodecs
import numpy as np

from landloom.errors import InputError
from landloom.grid import Window
from landloom.plan import digest
from landloom.read.locations import Location, absolute
from landloom.store import metadata
from landloom.store.chunks import compress
from landloom.store.folder import RECORD, Folder

FORMAT = 1
PAGE = 65536  # entries in each chunk of the stored array

Index = tuple[int, int, int]
"""A tile's step, row and column."""


def entry(fingerprint: str) -> int:
    """A fingerprint as an entry of the record, which is never 0."""
    return int(digest(fingerprint)[:16], 16) or 1


@dataclass
class Record:
    """`about` describes the store, and `done[step, row, col]` is a finished tile's entry, or 0."""

    folder: Folder
    about: dict[str, Any]
    done: np.ndarray
    _changed: set[int] = field(default_factory=set)

    @classmethod
    def open(cls, location: Location, storage_options: Mapping[str, Any] | None = None) -> Self | None:
        """The record at a location, or None if landloom did not write there."""
        folder = Folder(absolute(location), storage_options)
        if (document := folder.get(f"{RECORD}/zarr.json")) is None:
            return None
        try:
            about = json.loads(document)["attributes"]
            if about["format"] <= FORMAT:
                return cls(folder, about, _read_entries(folder, about["tiles"]))
        except (ValueError, KeyError, TypeError, RuntimeError):
            raise InputError(f"The record of {location} is damaged. Delete the store and write it again.") from None
        raise InputError(f"{location} has store format {about['format']}, which is newer than this landloom. Upgrade.")

    @property
    def complete(self) -> bool:
        return bool(self.done.all())

    @property
    def share(self) -> float:
        """The share of tiles that are finished, from 0 to 1."""
        return float(np.count_nonzero(self.done) / self.done.size) if self.done.size else 1.0

    def fingerprint(self, step: int, window: Window) -> str:
        """A digest of the entries of the tiles under a window."""
        tile = self.about["tile"]
        return digest([int(self.done[step, row, col]) for (row, col), _ in window.blocks(tile, tile)])

    def set(self, index: Index, value: int) -> None:
        self.done[index] = value
        self._changed.add(int(np.ravel_multi_index(index, self.done.shape)) // PAGE)

    def save_about(self) -> None:
        array = metadata.array(["tile"], [self.done.size], [PAGE], self.done.dtype, 0)
        self.folder.put({f"{RECORD}/zarr.json": metadata.encode(metadata.group(self.about))})
        self.folder.put({f"{RECORD}/done/zarr.json": metadata.encode(array)})

    def save_entries(self) -> None:
        while self._changed:
            number = self._changed.pop()
            page, entries = np.zeros(PAGE, "<u8"), self.done.ravel()[number * PAGE : (number + 1) * PAGE]
            page[: entries.size] = entries
            try:
                self.folder.put({f"{RECORD}/done/c/{number}": compress(page)})
            except BaseException:
                self._changed.add(number)
                raise

    @contextmanager
    def saving(self, check: Callable[[], None]) -> Iterator[None]:
        """Keep saving new entries in the background, for as long as `check` does not raise."""
        stop = threading.Event()

        def keep_saving() -> None:
            wait_s = 0.0
            while not stop.wait(max(wait_s, 0.05)):
                start = time.monotonic()
                try:
                    check()
                    self.save_entries()
                except Exception:  # the last save, below, raises it if it lasts
                    wait_s = 1.0
                else:
                    wait_s = min(5 * (time.monotonic() - start), 5.0)

        saver = threading.Thread(target=keep_saving, name="landloom-record", daemon=True)
        saver.start()
        try:
            yield
        finally:
            stop.set()
            saver.join()
            check()
            self.save_entries()


def _read_entries(folder: Folder, shape: list[int]) -> np.ndarray:
    size = int(np.prod(shape))
    entries = np.zeros(-(-size // PAGE) * PAGE, "<u8")
    for number, page in enumerate(entries.reshape(-1, PAGE)):
        if (content := folder.get(f"{RECORD}/done/c/{number}")) is not None:
            page[:] = np.frombuffer(imagecodecs.blosc_decode(content), "<u8")
    return entries[:size].reshape(shape)
