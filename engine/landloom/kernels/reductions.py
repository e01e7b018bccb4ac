"""Reductions over time of float32 stacks (observation, pixel), in which +inf marks a missing value.

Each gives NaN where nothing is left, and the same bits however many missing observations pad the stack.
"""

from collections.abc import Callable, Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from landloom.kernels.recipes import NETWORK_DEPTHS, Reduction, is_deep


def reduce(stack: Array, reduction: Reduction, scores: Array | None = None) -> Array:
    match reduction.kind:
        case "quantile":
            result = quantile(stack, reduction.quantile)
        case "mean":
            result = _mean(stack)
        case "std":
            result = jnp.sqrt(_mean(jnp.where(stack < np.inf, (stack - _mean(stack)) ** 2, np.inf)))
        case "min":
            result = _fold(jnp.minimum, stack)
        case "max":
            result = _fold(jnp.maximum, jnp.where(stack < np.inf, stack, -np.inf))
        case "first":
            result = _fold(lambda kept, plane: jnp.where(kept < np.inf, kept, plane), stack)
        case "last":
            result = _fold(lambda kept, plane: jnp.where(plane < np.inf, plane, kept), stack)
        case "mode":
            votes = lax.map(lambda plane: (stack == plane).sum(0, dtype=jnp.float32), stack)
            result = _best(stack, jnp.where(stack < np.inf, votes, np.inf))
        case _:
            result = _best(stack, scores)
    return jnp.where(jnp.abs(result) < np.inf, result, np.nan)


def quantile(stack: Array, q: float) -> Array:
    """NumPy's default quantile."""
    below, above, share = _ranks(count(stack, lambda values: values < np.inf), q)
    low, high = _by_bisection(stack, below, above) if is_deep(len(stack)) else _by_network(stack, below, above, q)
    return (low + high) * np.float32(0.5) if q == 0.5 else low + (high - low) * share


def count(stack: Array, test: Callable[[Array], Array], most_unrolled: int = NETWORK_DEPTHS[-1]) -> Array:
    """How many observations pass a test. A chain of additions runs twice as fast as a sum, and compiles slower."""
    if len(stack) > most_unrolled:
        return test(stack).sum(0, dtype=jnp.int32)
    return lax.scan(lambda n, plane: (n + test(plane), None), jnp.zeros(stack.shape[1], jnp.int32), stack, unroll=True)[
        0
    ]


def _by_network(stack: Array, below: Array, above: Array, q: float) -> tuple[Array, Array]:
    """The values of two ranks. A sorting network of elementwise steps compiles to one vectorised loop."""
    planes = [lax.index_in_dim(stack, number, keepdims=False) for number in range(len(stack))]
    for i, j in sorting_network(len(planes)):
        a, b = planes[i], planes[j]
        planes[i], planes[j] = lax.select(lax.lt(a, b), a, b), lax.select(lax.gt(a, b), a, b)
    low = high = planes[0]
    for rank in range(1, min(len(planes), int(q * (len(planes) - 1)) + 2)):  # the others are never computed
        low, high = lax.select(below == rank, planes[rank], low), lax.select(above == rank, planes[rank], high)
    return low, high


def _by_bisection(stack: Array, below: Array, above: Array) -> tuple[Array, Array]:
    """The same where a network would take too long to compile: each of a value's 32 bits is found by counting."""
    keys, extremes = _in_order(lax.bitcast_convert_type(stack, jnp.int32)), np.iinfo(np.int32)

    def try_bit(number: Array, low: Array) -> Array:
        trial = low + (np.int32(1) << (31 - number))
        return jnp.where(count(keys, lambda key: key < trial, 256) <= below, trial, low)

    low = lax.fori_loop(0, 32, try_bit, jnp.full_like(below, extremes.min))
    high = jnp.where(count(keys, lambda key: key <= low) > above, low, jnp.where(keys > low, keys, extremes.max).min(0))
    low, high = (lax.bitcast_convert_type(_in_order(key), jnp.float32) for key in (low, high))
    return low, high


def _in_order(bits: Array) -> Array:
    """From a float's bits to an integer that sorts as the float does, and back."""
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


def sorting_network(size: int) -> Iterator[tuple[int, int]]:
    """The pairs that Batcher's odd-even merge sort compares, for any size."""
    run = 1
    while run < size:
        gap = run
        while gap:
            for start in range(gap % run, size - gap, 2 * gap):
                for i in range(start, start + min(gap, size - start - gap)):
                    if i // (2 * run) == (i + gap) // (2 * run):
                        yield i, i + gap
            gap //= 2
        run *= 2


def _ranks(count: Array, q: float) -> tuple[Array, Array, Any]:
    """The two ranks around a quantile, and how far it lies from the lower, in steps that float32 holds exactly."""
    if q == 0.5:
        return (count - 1) >> 1, count >> 1, None
    position = jnp.maximum(count - 1, 0).astype(np.float32) * np.float32(q)
    below = jnp.floor(position)
    return below.astype(np.int32), jnp.ceil(position).astype(np.int32), jnp.round((position - below) * 2**20) / 2**20


def _fold(step: Callable[[Any, Any], Any], stack: Any) -> Any:
    """Combine the observations in order. A tree of sums would round differently at each depth."""
    first = stack[0] if isinstance(stack, Array) else tuple(part[0] for part in stack)
    rest = stack[1:] if isinstance(stack, Array) else tuple(part[1:] for part in stack)
    return lax.scan(lambda kept, plane: (step(kept, plane), None), first, rest, unroll=16)[0]


def _mean(stack: Array) -> Array:
    present = stack < np.inf
    return _fold(jnp.add, jnp.where(present, stack, 0)) / present.sum(0, dtype=jnp.float32)


def _best(stack: Array, scores: Any) -> Array:
    """The value of the observation with the highest score, the earliest of equals."""

    def better(kept: Any, plane: Any) -> Any:
        return tuple(jnp.where(plane[1] > kept[1], new, old) for old, new in zip(kept, plane, strict=True))

    scored = scores < np.inf
    return _fold(better, (jnp.where(scored, stack, np.inf), jnp.where(scored, scores, -np.inf)))[0]
