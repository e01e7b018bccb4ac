"""Windows of Zarr arrays, decoded straight into their results. Unusual codecs and shards are left to zarr-python."""

import base64
import math
import os
import struct
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple, Self

import imagecodecs
import numpy as np

from landloom.errors import ReadError
from landloom.kernels import buffers
from landloom.read.locations import filesystem, is_local
from landloom.read.retries import retrying

Index = tuple[slice, ...]

FETCH_BYTES = 128 * 2**20  # of decoded chunks, whose stored bytes are fetched from a server at once
_DECODERS = {
    "blosc": lambda content, out: imagecodecs.blosc_decode(content, out=out, numthreads=1),
    "zstd": lambda content, out: imagecodecs.zstd_decode(content, out=out),
}
_buffers = threading.local()


@dataclass(frozen=True)
class ZarrArray:
    """One array of a Zarr 2 or 3 store. `codec` is None where only zarr-python can read it."""

    name: str
    shape: tuple[int, ...]
    chunks: tuple[int, ...]  # of the stored objects, which may be shards
    dtype: str
    fill: Any
    codec: str | None
    prefix: tuple[str, ...]  # a chunk's key is these and its position, joined by `separator`
    separator: str

    @classmethod
    def from_document(cls, name: str, document: Mapping[str, Any]) -> Self:
        prefix: tuple[str, ...]
        if document["zarr_format"] == 2:
            chunks, stated, prefix = document["chunks"], document["dtype"], ()
            separator = document.get("dimension_separator") or "."
            plain = document["order"] == "C" and not document.get("filters")
            codecs = [document["compressor"]["id"]] if document["compressor"] else []
        else:
            chunks, stated = document["chunk_grid"]["configuration"]["chunk_shape"], document["data_type"]
            keys, (first, *others) = document["chunk_key_encoding"], document["codecs"]
            prefix = ("c",) if keys["name"] == "default" else ()
            separator = keys.get("configuration", {}).get("separator", "/" if prefix else ".")
            plain = first["name"] == "bytes" and first.get("configuration", {}).get("endian") != "big"
            codecs = [codec["name"] for codec in others]
        dtype = np.dtype(stated if isinstance(stated, str) and stated not in ("string", "bytes") else object)
        direct = plain and dtype.kind in "biuf" and dtype.isnative and codecs in ([], ["blosc"], ["zstd"])
        fill = stated_number(document["fill_value"], dtype) if dtype.kind in "biuf" else None
        codec = "".join(codecs) if direct else None
        return cls(name, tuple(document["shape"]), tuple(chunks), dtype.name, fill, codec, prefix, separator)

    @property
    def whole(self) -> Index:
        return tuple(slice(0, size) for size in self.shape)

    def pieces(self, index: Index) -> Iterator[tuple[str, Index, Index]]:
        """For each chunk under `index`: its key, the part of it that is wanted, and that part's place in the result."""
        for axes in product(*map(_cuts, index, self.chunks)):
            position = [str(axis[0]) for axis in axes]
            key = self.separator.join([*self.prefix, *position]) or "0"
            yield f"{self.name}/{key}".lstrip("/"), tuple(axis[1] for axis in axes), tuple(axis[2] for axis in axes)


def stated_number(value: Any, dtype: np.dtype) -> Any:
    """A fill value as JSON holds it: a number, "NaN", hexadecimal bits, or xarray's float64 in base 64."""
    if not isinstance(value, str):
        return value
    if value.startswith("0x"):
        return np.frombuffer(bytes.fromhex(value[2:]), dtype.newbyteorder(">"))[0].item()
    return struct.unpack("<d", base64.b64decode(value))[0] if value.endswith("=") else float(value)


def _cuts(wanted: slice, size: int) -> list[tuple[int, slice, slice]]:
    cuts = []
    for n in range(wanted.start // size, -(-wanted.stop // size)):
        start, stop = max(wanted.start, n * size), min(wanted.stop, (n + 1) * size)
        cuts.append((n, slice(start - n * size, stop - n * size), slice(start - wanted.start, stop - wanted.start)))
    return cuts


class _Piece(NamedTuple):
    request: int
    key: str
    part: Index
    place: Index


@dataclass(frozen=True)
class ChunkReader:
    """Reads the arrays of the store at `url`."""

    url: str
    options: Mapping[str, Any] | None = field(default=None, repr=False)

    def read(self, requests: Sequence[tuple[ZarrArray, Index]]) -> list[np.ndarray]:
        """The stored values under each index. Where no chunk exists, the result is its fill value, broadcast."""
        direct = [(n, array, index) for n, (array, index) in enumerate(requests) if array.codec is not None]
        pieces = [_Piece(n, *piece) for n, array, index in direct for piece in array.pieces(index)]
        largest = max((math.prod(a.chunks) * np.dtype(a.dtype).itemsize for _, a, _ in direct), default=1)
        results: dict[int, np.ndarray] = {}
        absent = []
        for piece, content in zip(pieces, self.fetch([p.key for p in pieces], FETCH_BYTES // largest), strict=True):
            array, index = requests[piece.request]
            if content is None:
                absent.append(piece)
                continue
            if piece.request not in results:
                results[piece.request] = buffers.empty(_shape(index), array.dtype)
            place: Any = (*piece.place, ...)  # which gives a view even of a scalar
            try:
                _decode(array, content, piece.part, results[piece.request][place])
            except (RuntimeError, ValueError) as error:
                raise ReadError(f"The chunk {self.url}/{piece.key} is damaged ({error}). Write it again.") from None
        for piece in absent:
            if piece.request in results:
                results[piece.request][piece.place] = _fill(requests[piece.request][0])
        for n, array, index in direct:
            results.setdefault(n, np.broadcast_to(_fill(array), _shape(index)))
        return [results[n] if n in results else self._through_zarr(*request) for n, request in enumerate(requests)]

    def fetch(self, keys: list[str], at_once: int = 64) -> Iterator[Any]:
        """Each key's bytes, valid until the next is drawn, or None where it is absent."""
        if is_local(self.url):
            yield from (_read_file(f"{self.url}/{key}") for key in keys)
            return
        fs, root = filesystem(self.url, self.options)
        root, mark, query = root.partition("?")
        paths, at_once = [f"{root.rstrip('/')}/{key}{mark}{query}" for key in keys], min(max(at_once, 1), 64)
        for start in range(0, len(paths), at_once):
            batch = paths[start : start + at_once]
            contents = fs.cat_ranges(batch, [None] * len(batch), [None] * len(batch), on_error="return")
            for path, content in zip(batch, contents, strict=True):
                yield self._settled(fs, path, content)

    def _settled(self, fs: Any, path: str, content: bytes | Exception) -> bytes | None:
        """Only "not found" means that a chunk is absent. Other failures are tried again, and then stop the job."""
        try:
            if isinstance(content, FileNotFoundError):
                return None
            return retrying(lambda: fs.cat_file(path)) if isinstance(content, Exception) else content
        except FileNotFoundError:
            return None
        except Exception as error:
            raise ReadError(f"Cannot read {fs.unstrip_protocol(path)}: {error}") from None

    def _through_zarr(self, array: ZarrArray, index: Index) -> np.ndarray:
        import zarr

        options = None if is_local(self.url) else dict(self.options or {})
        try:
            stored = retrying(
                lambda: zarr.open_array(self.url, path=array.name, mode="r", storage_options=options)[index]
            )
        except Exception as error:
            raise ReadError(f"Cannot read {self.url}/{array.name}: {error}") from None
        return np.asarray(stored)


def _shape(index: Index) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in index)


def _fill(array: ZarrArray) -> np.ndarray:
    unstated = np.nan if np.dtype(array.dtype).kind == "f" else 0
    return np.array(unstated if array.fill is None else array.fill, array.dtype)


def _scratch(purpose: str, size: int) -> np.ndarray:
    """Bytes that this thread reuses. Fresh memory costs more in page faults than the decoding itself."""
    if len(getattr(_buffers, purpose, ())) < size or not size:
        setattr(_buffers, purpose, np.empty(size + size // 8, np.uint8))
    return getattr(_buffers, purpose)[:size]


def _read_file(path: str) -> np.ndarray | None:
    try:
        with open(path, "rb") as file:
            content = _scratch("stored", os.fstat(file.fileno()).st_size)
            return content[: file.readinto(content.data)]
    except FileNotFoundError:
        return None


def _decode(array: ZarrArray, content: Any, part: Index, target: np.ndarray) -> None:
    """Put `part` of a stored chunk into `target`."""
    if not array.codec:
        target[...] = np.frombuffer(content, array.dtype).reshape(array.chunks)[part]
        return
    if array.codec == "blosc" and (len(content) < 16 or struct.unpack_from("<I", content, 12)[0] > len(content)):
        raise ValueError("it is cut short")  # Blosc trusts its header, and would read past the end
    in_place = target.shape == array.chunks and target.flags.c_contiguous
    size = math.prod(array.chunks) * target.itemsize
    chunk = target.reshape(-1).view(np.uint8) if in_place else _scratch("decoded", size)
    if len(_DECODERS[array.codec](content, chunk)) != size:
        raise ValueError("it has the wrong size")
    if not in_place:
        target[...] = chunk.view(array.dtype).reshape(array.chunks)[part]
