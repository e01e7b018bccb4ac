"""Fetching and decoding blocks, each once however many neighbouring tiles and threads need it."""

import itertools
import threading
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache

from landloom import limits
from landloom.errors import ReadError
from landloom.grid import Window
from landloom.kernels import buffers
from landloom.read.fetch import Span, failure, fetch
from landloom.read.files import Image
from landloom.read.locations import is_local

_GAP = 16 * 1024  # unneeded bytes that cost less than another request
_LARGEST_REQUEST = 16 * limits.MEGABYTE
_lock = threading.Lock()


class Region(NamedTuple):
    """A window of one band, counted from 1."""

    image: Image
    band: int
    window: Window


class Block:
    """Whichever thread reaches a block first decodes it, once the thread that asked for its bytes has them."""

    __slots__ = ("arrived", "content", "extent", "image", "index", "lock", "pixels", "span")

    def __init__(self, image: Image, index: tuple[int, int, int], extent: Window) -> None:
        self.image, self.index, self.extent, self.span = image, index, extent, image.span(*index)
        self.content: Any = None
        self.pixels: np.ndarray | ReadError | None = None
        self.arrived = None if self.span is None or is_local(image.href) else threading.Event()
        self.lock = threading.Lock()

    @property
    def nbytes(self) -> int:
        return self.extent.size * self.image.dtype.itemsize * (self.image.count if self.image.interleaved else 1)

    def decode(self, *, wait: bool) -> None:
        if self.pixels is None and self.lock.acquire(blocking=wait):
            try:
                if self.pixels is None:
                    self.pixels = self.image.decode(self._bytes(), *self.index)
            except Exception as error:
                damaged = not isinstance(error, OSError | EOFError | ReadError)
                self.pixels = failure(self.image.href, f"it is damaged ({error})" if damaged else error)
            finally:
                self.content = None
                self.lock.release()

    def _bytes(self) -> Any:
        if self.span is None:
            return None
        if self.arrived is not None:
            self.arrived.wait()
            if isinstance(self.content, ReadError):
                raise self.content
            return self.content
        with open(self.image.href, "rb", buffering=0) as file:
            file.seek(self.span[0])
            content = file.read(self.span[1] - self.span[0])
        if len(content) < self.span[1] - self.span[0]:
            raise EOFError("it is cut off")
        return content


def request(regions: Sequence[Region]) -> list[list[Block]]:
    """The blocks of each region, with their bytes fetched."""
    known: dict[Any, Block] = {}
    created: list[Block] = []
    try:
        with _lock:
            found = [[_block(r, place, known, created) for place in r.window.blocks(*r.image.block)] for r in regions]
        _download([block for block in created if block.arrived])
    finally:
        for block in created:  # after an interrupt too, or other threads would wait for ever
            if block.arrived and block.content is None and block.pixels is None:
                block.content = failure(block.image.href, "the read was interrupted")
            if block.arrived:
                block.arrived.set()
    return found


def assemble(region: Region, blocks: Sequence[Block]) -> np.ndarray:
    """A region's pixels, which may be a view of a cached block and must not be changed."""
    for wait in (False, True):  # first those that no other thread is busy with
        for block in blocks:
            block.decode(wait=wait)
    window, sample = region.window, region.band - 1 if region.image.interleaved else 0
    pixels = buffers.empty(window.shape if len(blocks) > 1 else (0,), region.image.dtype)
    for block in blocks:
        if not isinstance(block.pixels, np.ndarray):
            raise block.pixels or AssertionError
        part = block.extent.overlap(window) or window
        piece = block.pixels[(*part.within(block.extent), sample)]
        if len(blocks) == 1:
            return piece
        pixels[part.within(window)] = piece
    return pixels


def release() -> None:
    """Forget the cached blocks."""
    with _lock:
        _kept.cache_clear()


@cache
def _kept() -> LRUCache[Any, Block]:
    return LRUCache(limits.cache_memory(), getsizeof=lambda block: block.nbytes + 1024)


def _block(
    region: Region, place: tuple[tuple[int, int], Window], known: dict[Any, Block], created: list[Block]
) -> Block:
    image, (position, extent) = region.image, place
    key = image, (0 if image.interleaved else region.band - 1, *position)
    block = known.get(key) or _kept().get(key)
    if block is None or isinstance(block.pixels, ReadError) or isinstance(block.content, ReadError):
        block = Block(*key, extent)
        created.append(block)
        used_up = extent.overlap(region.window) == extent.overlap(Window.whole(image.grid))
        if (not used_up or (image.interleaved and image.count > 1)) and block.nbytes < _kept().maxsize // 4:
            _kept()[key] = block
    known[key] = block
    return block


def _download(blocks: Sequence[Block]) -> None:
    groups = list(_neighbours(blocks))
    for (span, members), content in zip(groups, fetch([span for span, _ in groups]), strict=True):
        for block in members:
            start, end = (offset - span.start for offset in block.span or ())
            block.content = content if isinstance(content, ReadError) else memoryview(content)[start:end]


def _neighbours(blocks: Sequence[Block]) -> Iterable[tuple[Span, list[Block]]]:
    """Blocks that lie together in a file, each run with the one request that covers it."""
    ordered = sorted(blocks, key=lambda block: (block.image.href, block.span))
    for href, siblings in itertools.groupby(ordered, lambda block: block.image.href):
        runs: list[tuple[Span, list[Block]]] = []
        for block in siblings:
            start, end = block.span or (0, 0)
            if runs and start - runs[-1][0].end <= _GAP and end - runs[-1][0].start <= _LARGEST_REQUEST:
                runs[-1][1].append(block)
                runs[-1] = runs[-1][0]._replace(end=max(end, runs[-1][0].end)), runs[-1][1]
            else:
                runs.append((Span(href, block.image.access, start, end), [block]))
        yield from runs
