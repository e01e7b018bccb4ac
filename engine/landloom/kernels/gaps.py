"""Filling gaps in time series, pixel by pixel."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jax import Array, lax
from jax import numpy as jnp  # after jax itself, which another thread may be importing

from landloom.kernels import buffers
from landloom.kernels.runtime import jit

STRIP = 8192  # pixels whose whole series stay in the cache

Seen = tuple[np.ndarray, np.ndarray]
"""Each pixel's nearest observation on one side: its float32 value, NaN if there is none, and its int32 time."""


def fill_gaps(
    planes: Sequence[np.ndarray], times: Sequence[int], before: Seen, after: Seen, method: str, reach: int
) -> list[np.ndarray]:
    """The planes, with each NaN replaced from the observations at most `reach` earlier or later.

    `method` is linear, nearest (the earlier one in a tie) or previous. The first two hold the one observation at hand
    where the other side has none. `before` and `after` continue the series beyond the planes.
    """
    shape, size = planes[0].shape, planes[0].size
    rows = [plane.reshape(-1) for plane in (*planes, before[0], after[0])]
    edges = [before[1].reshape(-1), after[1].reshape(-1)]
    # Each new shape would cost another compilation, so series are padded to a multiple of four steps.
    padding = -len(planes) % 4
    values, seen = buffers.empty((len(rows) + padding, STRIP), np.float32), buffers.empty((2, STRIP), np.int32)
    values[:], seen[:] = np.nan, 0
    moments = np.pad(np.array(times, np.int32), (padding, 0), "edge")
    filled = [buffers.empty((size,), np.float32) for _ in planes]
    for start in range(0, size, STRIP):
        part, count = slice(start, start + STRIP), min(STRIP, size - start)
        for target, row in zip((*values[padding:], *seen), (*rows, *edges), strict=True):
            target[:count] = row[part]
        strip = np.asarray(_fill_strip(values, seen, moments, reach, method))
        for target, row in zip(filled, strip[padding:], strict=True):
            target[part] = row[:count]
    return [plane.reshape(shape) for plane in filled]


def _strip(values: Array, seen: Array, times: Array, reach: Array, method: str) -> Array:
    """`values` is [step + 2, pixel]: the series, then the observations before and after it, whose times are `seen`."""

    def latest(held: Any, step: Any) -> tuple[Any, Any]:
        gap = jnp.isnan(step[0])
        held = jnp.where(gap, held[0], step[0]), jnp.where(gap, held[1], step[1])
        return held, held

    series = values[:-2], times
    _, (earlier, then) = lax.scan(latest, (values[-2], seen[0]), series)
    since = times[:, None] - then
    earlier = jnp.where(since > reach, jnp.nan, earlier)
    if method == "previous":
        return earlier
    _, (later, coming) = lax.scan(latest, (values[-1], seen[1]), series, reverse=True)
    until = coming - times[:, None]
    later = jnp.where(until > reach, jnp.nan, later)
    if method == "nearest":
        between = jnp.where(since <= until, earlier, later)
    else:
        between = jnp.where(since == 0, earlier, earlier + (later - earlier) * (since / (since + until)))
    return jnp.where(jnp.isnan(earlier), later, jnp.where(jnp.isnan(later), earlier, between))


_fill_strip = jit(_strip, static_argnums=4)
