"""Which pixels a quality band hides."""

import math

import numpy as np

from landloom.kernels import buffers


def flagged(codes: np.ndarray, classes: tuple[int, ...], bits: int) -> np.ndarray:
    """Where a code is one of `classes` or has one of `bits` set. NaN is neither."""
    if codes.dtype.kind == "f":
        codes = np.nan_to_num(codes, nan=-(2.0**30)).astype(np.int32)
    found = buffers.empty(codes.shape, bool)
    found[:] = (codes & bits) != 0 if bits else False
    equal = buffers.empty(codes.shape, bool)
    for code in classes:  # a few comparisons are much faster than a look-up table
        found |= np.equal(codes, code, out=equal)
    return found


def dilate(mask: np.ndarray, radius: float) -> np.ndarray:
    """Every pixel whose centre is within `radius` pixels of that of one in the mask."""
    grown, wide, reach = np.zeros_like(mask), mask.copy(), 0
    for down in range(min(int(radius), len(mask) - 1), -1, -1):
        while reach < int(math.sqrt(radius**2 - down**2) + 1e-9):
            reach += 1
            wide[:, reach:] |= mask[:, :-reach]
            wide[:, :-reach] |= mask[:, reach:]
        grown[down:] |= wide[: len(mask) - down]
        grown[: len(mask) - down] |= wide[down:]
    return grown
