"""The machine's limit for a job: the seconds that all cores take to decode its input and encode its result, alone."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, islice
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from harness import time_call
from peers.composite import CLEAR

from landloom import limits
from landloom.kernels import buffers
from landloom.store.chunks import compress

MOST_HELD = 256  # pieces of work that are held in memory and timed together


def floor(*work):
    """Seconds for iterables of functions without arguments. Their data are in memory, so no file is read or written."""
    seconds, pieces = 0.0, chain(*work)
    with ThreadPoolExecutor(limits.threads()) as pool:
        while held := list(islice(pieces, MOST_HELD)):
            shares = [held[n :: limits.threads()] for n in range(limits.threads())]
            seconds += time_call(lambda shares=shares: list(pool.map(_do, shares)), repeats=3)[0].seconds
    return seconds


def _do(pieces):
    for piece in pieces:
        piece()


def _chunks(store, names="*"):
    """The content and decoded values of a Zarr store's raster chunks."""
    for name in [names] if isinstance(names, str) else names:
        for path in Path(store).glob(f"{name}/c/*/**/*"):
            if path.is_file():
                content = path.read_bytes()
                yield content, np.frombuffer(imagecodecs.blosc_decode(content), f"u{content[3]}")  # Blosc's type size


def decoding_zarr(store, names="*"):
    def decode(content, size):
        imagecodecs.blosc_decode(content, out=buffers.empty((size,), "u1"), numthreads=1)

    return (partial(decode, content, values.nbytes) for content, values in _chunks(store, names))


def encoding_zarr(store):
    return (partial(compress, values) for _, values in _chunks(store))


def encoding_tiffs(folder, level):
    """Deflating every block of every resolution again, without its predictor's pass."""
    for path in Path(folder).glob("*.tif"):
        with tifffile.TiffFile(path) as tiff:
            for content in (content for page in tiff.pages for content, _ in _segments(page) if content):
                yield partial(imagecodecs.deflate_encode, imagecodecs.deflate_decode(content), level)


def decoding_scenes(items, bands):
    def decode(content, shape, dtype, differenced):
        pixels = buffers.empty(shape, dtype)
        imagecodecs.deflate_decode(content, out=pixels.data.cast("B"))
        if differenced:
            imagecodecs.delta_decode(pixels, axis=1, out=pixels)

    return (partial(decode, *block) for block in needed_blocks(items, bands))


def needed_blocks(items, bands):
    """The content and layout of each quality block, and of each band's blocks that are not all hidden."""
    for item in json.loads(Path(items).read_text())["features"]:
        paths = {name: Path(items).parent / asset["href"] for name, asset in item["assets"].items()}
        clear = np.isin(tifffile.imread(paths["scl"]), CLEAR)
        for name in ["scl", *bands]:
            with tifffile.TiffFile(paths[name]) as tiff:
                page = tiff.pages.first
                side = page.chunks[0] * len(clear) // page.imagelength
                for content, (row, col) in _segments(page):
                    if name == "scl" or clear[row * side :, col * side :][:side, :side].any():
                        yield content, page.chunks, page.dtype, page.predictor == 2


def _segments(page):
    for content, number in page.parent.filehandle.read_segments(page.dataoffsets, page.databytecounts):
        yield content, divmod(number, page.chunked[1])
