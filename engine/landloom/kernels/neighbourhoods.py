"""Statistics of neighbouring pixels, and the decibel scale on which means must not be taken."""

from functools import reduce

import numpy as np

STRIP_PIXELS = 2**16  # their sums stay in the cache
CELL_METHODS = ("average", "min", "max")


def to_power(decibels: np.ndarray) -> np.ndarray:
    return np.exp(decibels * np.float32(np.log(10) / 10))


def to_decibels(power: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return 10 * np.log10(power)


def reduce_cells(values: np.ndarray, shape: tuple[int, int], method: str) -> np.ndarray:
    """One of `CELL_METHODS` of the valid pixels in each of `shape` equal blocks of float32 [..., h, w]."""
    down, across = values.shape[-2] // shape[0], values.shape[-1] // shape[1]

    def fold(operation: np.ufunc, strip: np.ndarray) -> np.ndarray:
        rows = operation.reduce(strip.reshape(*strip.shape[:-2], -1, down, strip.shape[-1]), axis=-2, dtype=np.float32)
        return reduce(operation, (rows[..., n::across] for n in range(across)))

    result = np.empty((*values.shape[:-2], *shape), np.float32)
    count = max(1, STRIP_PIXELS // (down * values.shape[-1]))
    for top in range(0, shape[0], count):
        strip, target = values[..., top * down : (top + count) * down, :], result[..., top : top + count, :]
        if method != "average":
            target[...] = fold(np.fmin if method == "min" else np.fmax, strip)
        elif (valid := ~np.isnan(strip)).all():
            target[...] = fold(np.add, strip) / (down * across)
        else:
            with np.errstate(invalid="ignore"):
                target[...] = fold(np.add, np.where(valid, strip, 0)) / fold(np.add, valid)
    return result


def box_mean(padded: np.ndarray, size: int) -> np.ndarray:
    """The mean of the valid pixels in the `size` × `size` box around each valid pixel.

    `padded` is float32 [..., h + size - 1, w + size - 1] with NaN where missing, and the result is [..., h, w].
    """
    margin = size // 2
    height, width = padded.shape[-2] - 2 * margin, padded.shape[-1] - 2 * margin
    means = np.empty((*padded.shape[:-2], height, width), np.float32)
    rows = max(4 * size, STRIP_PIXELS // width)
    for top in range(0, height, rows):
        strip, target = padded[..., top : top + rows + 2 * margin, :], means[..., top : top + rows, :]
        valid = np.isfinite(strip)
        if valid.all():
            np.divide(_box_sum(strip, size), np.float32(size * size), out=target)
            continue
        with np.errstate(invalid="ignore"):
            np.divide(_box_sum(np.where(valid, strip, 0), size), _box_sum(valid.astype(np.uint16), size), out=target)
        target[~valid[..., margin:-margin, margin:-margin]] = np.nan
    return means


def _box_sum(values: np.ndarray, size: int) -> np.ndarray:
    return _run_sum(_run_sum(values.swapaxes(-1, -2), size).swapaxes(-1, -2), size)


def _run_sum(values: np.ndarray, size: int) -> np.ndarray:
    """Sums of `size` neighbours along the last axis, by doubling.

    A running total would be as quick, but its rounding would depend on where the tile starts.
    """
    if size == 1:
        return values
    if size % 2:
        return _run_sum(values[..., :-1], size - 1) + values[..., size - 1 :]
    halves = _run_sum(values, size // 2)
    return halves[..., : -(size // 2)] + halves[..., size // 2 :]
