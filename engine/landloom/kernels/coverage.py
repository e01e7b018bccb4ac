"""The exact share of each pixel that polygons cover, for many polygons at once.

Each edge is cut where it crosses the lattice. A piece that descends by `dy` adds `dy` to every pixel on its right
and the part of that beyond itself to its own pixel, and the pieces of a closed ring cancel outside it. This is the
signed-area method of font rasterisers.
"""

from typing import NamedTuple

import numpy as np

_NOTHING = 1e-9  # a share that is only rounding


class Runs(NamedTuple):
    """Stretches of pixels in a row that a polygon covers by the same share, ordered by polygon."""

    polygon: np.ndarray
    start: np.ndarray  # row * width + column
    length: np.ndarray
    share: np.ndarray

    def pixels(self) -> np.ndarray:
        """Every pixel of every run, as `start` counts them."""
        return counted_from(self.start, self.length)


def counted_from(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Many ranges, joined."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())


def cover(points: np.ndarray, ring: np.ndarray, polygon: np.ndarray, hole: np.ndarray, shape: tuple[int, int]) -> Runs:
    """The runs of polygons that lie within a window of this shape.

    `points` is [vertex, (column, row)] and `ring` numbers each vertex's closed ring, in order. `polygon` and `hole`
    say for each ring whose it is and whether it is cut out.
    """
    height, width = shape
    edge = np.flatnonzero((ring[1:] == ring[:-1]) & (points[1:, 1] != points[:-1, 1]))
    (x0, y0), (x1, y1), ring = points[edge].T, points[edge + 1].T, ring[edge]
    turn = np.sign(np.bincount(ring, (x0 + x1) * (y1 - y0), len(polygon))) * np.where(hole, 1, -1)
    sign = turn[ring] * np.sign(y1 - y0)

    piece, row, top, bottom = _cut(np.minimum(y0, y1), np.maximum(y0, y1), height)
    slope = ((x1 - x0) / (y1 - y0))[piece]
    ends = [np.clip(x0[piece] + (y - y0[piece]) * slope, 0, width) for y in (top, bottom)]
    left, right = np.minimum(*ends), np.maximum(*ends)
    part, col, start, stop = _cut(left, right, width)
    whole = (right - left)[part]
    drop = ((bottom - top) * sign[piece])[part] * np.divide(stop - start, whole, np.ones(len(part)), where=whole > 0)
    own = drop * (col + 1 - (start + stop) / 2)

    cells = ((polygon[ring][piece] * height + row) * width)[part] + col
    order = np.argsort(cells, kind="stable")
    first = np.flatnonzero(np.diff(cells[order], prepend=-1))
    if not len(first):
        return Runs(first, first, first, np.empty(0))
    cells, drop, own = cells[order[first]], np.add.reduceat(drop[order], first), np.add.reduceat(own[order], first)
    return _runs(cells, drop, own, height, width)


def _cut(low: np.ndarray, high: np.ndarray, size: int) -> tuple[np.ndarray, ...]:
    """Intervals cut at whole numbers: each piece's interval, its cell, and its two ends."""
    first = np.clip(np.floor(low), 0, size - 1).astype(np.int64)
    counts = np.clip(np.ceil(high).astype(np.int64), first + 1, size) - first
    interval, cell = np.repeat(np.arange(len(low)), counts), counted_from(first, counts)
    return interval, cell, np.maximum(low[interval], cell), np.minimum(high[interval], cell + 1)


def _runs(cells: np.ndarray, drop: np.ndarray, own: np.ndarray, height: int, width: int) -> Runs:
    """A run for each pixel that an edge touches, and one for the stretch up to the next such pixel."""
    row_ends = np.diff(cells // width, append=-1) != 0
    beyond = np.cumsum(drop)
    # Each row sums to zero but for rounding, which must not build up over the rows.
    beyond -= np.append(0, beyond[row_ends])[np.cumsum(row_ends) - row_ends]
    between = np.where(row_ends, 0, np.diff(cells, append=0) - 1)
    start = np.stack([cells, cells + 1], 1).ravel()
    length = np.stack([np.ones_like(between), between], 1).ravel()
    share = np.stack([beyond - drop + own, beyond], 1).ravel()
    kept = np.flatnonzero((length > 0) & (share > _NOTHING))
    polygon, start = np.divmod(start[kept], height * width)
    return Runs(polygon, start, length[kept], np.where(share[kept] > 1 - _NOTHING, 1, share[kept]))
