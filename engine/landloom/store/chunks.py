"""Pixels to Zarr chunks. This runs on the workers, and each stored object has exactly one writer."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import imagecodecs
import numpy as np

from landloom.errors import InputError
from landloom.grid import Window
from landloom.kernels import buffers
from landloom.plan import Pixels, Variable
from landloom.read.locations import is_local
from landloom.spreading import spread
from landloom.store.folder import RECORD, Folder

Pieces = dict[str, dict[tuple[int, int], bytes]]
"""The encoded chunks of each stored object, by their places in it."""

# On float32 imagery this is several times faster than Zarr's default zstd, and smaller too.
_BLOSC: dict[str, Any] = {"cname": "lz4", "clevel": 5, "shuffle": "bitshuffle", "blocksize": 0}
_BLOSC_HEADER = 16


def codecs(dtype: np.dtype) -> list[dict[str, Any]]:
    """The Zarr codecs that undo `compress`."""
    return [
        {"name": "bytes", "configuration": {"endian": "little"}},
        {"name": "blosc", "configuration": {**_BLOSC, "typesize": dtype.itemsize}},
    ]


def compress(values: np.ndarray) -> Any:
    """The bytes of a chunk, as a memoryview."""
    content: Any = np.ascontiguousarray(values)
    room: Any = buffers.empty((values.nbytes + _BLOSC_HEADER,), np.uint8).data
    settings: dict[str, Any] = {
        "compressor": "lz4",
        "shuffle": "bitshuffle",
        "typesize": values.itemsize,
        "numthreads": 1,
    }
    return imagecodecs.blosc_encode(content, _BLOSC["clevel"], out=room, **settings)


def stored_dtype(dtype: Any) -> np.dtype:
    """Dates and durations are stored as whole nanoseconds."""
    return np.dtype("<i8") if np.dtype(dtype).kind in "Mm" else np.dtype(dtype).newbyteorder("<")


def _nanoseconds(times: np.ndarray) -> np.ndarray:
    ticks = times.astype(f"{times.dtype.kind}8[ns]")
    if not np.array_equal(ticks.astype(times.dtype), times, equal_nan=True):
        raise InputError("A layer of dates is stored in nanoseconds, from 1678 to 2261. Turn these into numbers.")
    return ticks.view(np.int64)


@dataclass(frozen=True)
class ChunkWriter:
    """Writes the chunks of one tile, or the shards of a square of tiles."""

    folder: Folder
    variables: Mapping[str, Variable]
    step_dim: str | None
    chunk: tuple[int, int]
    per_shard: int | None  # chunks along a shard's side
    fresh: bool  # the store was empty, so there are no old chunks to remove

    def write(self, step: int, names: Iterable[str], tiles: Iterable[tuple[Window, Pixels]]) -> int:
        """Store these tiles at the store's `step`, and return the bytes written."""
        self._check_visible()
        pieces: Pieces = defaultdict(dict)
        written = 0
        for window, pixels in tiles:
            planes = [(name, i, pixels[name][i]) for name in names for i in np.ndindex(pixels[name].shape[:-2])]
            written += sum(spread(partial(self._add, pieces, step, window, planes), len(planes)))
        return written + self._store(pieces)

    def _add(self, pieces: Pieces, step: int, window: Window, planes: list[tuple[str, Any, Any]], part: slice) -> int:
        """Encode some of a tile's planes. On a disk each is stored while it is in the cache; uploads go together."""
        side, written = self.per_shard or 1, 0
        row, col = window.row // self.chunk[0], window.col // self.chunk[1]
        for name, index, plane in planes[part]:
            lead = [step] if self.step_dim in self.variables[name].dims else []
            piece = pieces[key := "/".join(map(str, [name, "c", *lead, *index, row // side, col // side]))]
            if content := self._encode(self.variables[name], plane):
                piece[row % side, col % side] = content
            if piece and side == 1 and is_local(self.folder.url):
                written += self._store({key: pieces.pop(key)})
        return written

    def _store(self, pieces: Pieces) -> int:
        objects = {key: self._join(piece) for key, piece in pieces.items() if piece}
        self.folder.put(objects)
        if not self.fresh:
            self.folder.delete([key for key in pieces if key not in objects])
        return sum(map(len, objects.values()))

    def _check_visible(self) -> None:
        """A worker on another machine would fill its own disk with chunks that the record then calls finished."""
        if is_local(self.folder.url) or self.folder.url.startswith("memory://"):
            fs, path = self.folder.resolve()
            if not fs.exists(f"{path}/{RECORD}/zarr.json"):
                raise InputError(f"The workers cannot see {self.folder.url}. Use a shared disk or a URL such as s3://.")

    def _encode(self, variable: Variable, plane: np.ndarray) -> bytes | None:
        """A chunk's bytes, or None if it holds only what an absent chunk reads as."""
        dtype, fill = stored_dtype(variable.dtype), variable.fill
        if plane.dtype.kind in "Mm":
            plane, fill = _nanoseconds(plane), np.iinfo(np.int64).min
        elif dtype.kind == "f" and variable.missing is not None and not np.isnan(fill):
            plane = np.where(plane == fill, np.nan, plane)
        fill = np.nan if dtype.kind == "f" else fill
        blank = np.isnan if dtype.kind == "f" else lambda values: values == fill
        if blank(plane[::31, ::31]).all() and blank(plane).all():
            return None
        if plane.shape != self.chunk:
            whole = buffers.empty(self.chunk, dtype)
            whole[plane.shape[0] :], whole[:, plane.shape[1] :] = fill, fill
            whole[: plane.shape[0], : plane.shape[1]] = plane
            plane = whole
        return compress(plane.astype(dtype, copy=False))

    def _join(self, chunks: dict[tuple[int, int], bytes]) -> bytes:
        """A chunk as it is, or a shard: its chunks, their offsets and sizes, and a checksum of those."""
        if self.per_shard is None:
            return chunks[0, 0]
        import google_crc32c

        index, offset = np.full((self.per_shard, self.per_shard, 2), np.iinfo(np.uint64).max, "<u8"), 0
        for place, content in chunks.items():
            index[place] = offset, len(content)
            offset += len(content)
        checksum = google_crc32c.value(index.tobytes()).to_bytes(4, "little")
        return b"".join([*chunks.values(), index.tobytes(), checksum])
