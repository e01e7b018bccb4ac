"""The fused kernel: stored numbers in, and every index, masked and reduced over time, out."""

import operator
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial, reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from landloom import _importing
from landloom.kernels import buffers, reductions
from landloom.kernels.formulas import Formula, bands_in, evaluate
from landloom.kernels.recipes import CALL_PX, REFLECTANCE_FLOOR, Recipe, Reduction, is_deep
from landloom.kernels.runtime import jit

STRIP_PX = 512  # pixels in one pass of the kernel's inner loop, so that a stack stays in the CPU's cache
DEEP_STRIP_PX = 128

_called: set[tuple] = set()
_compiling = threading.Lock()


def composite(
    recipe: Recipe,
    stored: Sequence[Sequence[np.ndarray | None]],
    clear: Sequence[np.ndarray],
    calibration: np.ndarray,
    depth: int,
    results: Sequence[np.ndarray],
) -> None:
    """Reduce observations over time.

    Args:
        stored: For each band and observation, a (row, column) plane as its file stores it, or None.
        clear: For each observation, where it counts.
        calibration: Float32 (band, 5, observation): shift, scale, fill, and the least and greatest valid value.
        depth: The number of observations to pad to.
        results: Planes to fill: one for each output, and last the count of clear observations with every band.
    """
    height, width = clear[0].shape
    small = is_deep(depth) or height * width <= CALL_PX // 8
    size = max(CALL_PX // (8 if small else 2 if len(results) > 4 else 1), -(-width // STRIP_PX) * STRIP_PX)
    dtypes = [
        np.result_type(*({plane.dtype for plane in band if plane is not None} or {np.dtype(np.uint8)}))
        for band in stored
    ]
    *stacks, usable = (
        buffers.empty((depth, size), dtype if dtype.itemsize <= 4 else "f4") for dtype in [*dtypes, np.dtype(bool)]
    )
    usable[len(clear) :] = False
    numbers = np.pad(calibration, [(0, 0), (0, 0), (0, depth - len(clear))])[..., None]
    for top in range(0, height, size // width):
        rows = slice(top, min(top + size // width, height))
        shape = (rows.stop - top, width)
        pixels = shape[0] * width
        for stack, planes in zip([*stacks, usable], [*stored, clear], strict=True):
            for target, plane in zip(stack[:, :pixels], planes, strict=False):
                if plane is not None:
                    target.reshape(shape)[:] = plane[rows]
        with _first_call((recipe, depth, size, *dtypes)):
            values = _run(recipe, stacks, usable, numbers)
        for result, value in zip(results, values, strict=True):
            result[rows] = value[:pixels].reshape(shape)


@contextmanager
def _first_call(signature: tuple) -> Iterator[None]:
    """Let one thread trace and compile a kernel. The others would only do the same, taking turns at the GIL."""
    if signature in _called:
        yield
        return
    with _compiling, _importing():
        yield
        _called.add(signature)


def _run(recipe: Recipe, stacks: list[np.ndarray], usable: np.ndarray, numbers: np.ndarray) -> list[np.ndarray]:
    *groups, count = map(np.asarray, _compiled(recipe)(stacks, usable, numbers))
    rows = dict(zip(_groups(recipe), map(iter, groups), strict=True))
    return [*(next(rows[reduction]) for _, reduction in recipe.outputs), count]


def _groups(recipe: Recipe) -> dict[Reduction, list[Formula]]:
    """Outputs that share a reduction go through one loop, so that it is compiled once and not once for each."""
    groups: dict[Reduction, list[Formula]] = {}
    for formula, reduction in recipe.outputs:
        groups.setdefault(reduction, []).append(formula)
    return groups


@lru_cache(maxsize=64)
def _compiled(recipe: Recipe) -> Callable[..., list[Array]]:
    """The kernel, which gives an array for each group and the count. Joining those would stop XLA's vectorising."""

    def kernel(stacks: list[Array], usable: Array, numbers: Array) -> list[Array]:
        size = usable.shape[1]
        strip = (DEEP_STRIP_PX if is_deep(len(usable)) else STRIP_PX) if jax.default_backend() == "cpu" else size

        def fill(number: Array, results: list[Array]) -> list[Array]:
            *parts, clear = (lax.dynamic_slice_in_dim(stack, number * strip, strip, 1) for stack in [*stacks, usable])
            observe = _observer(recipe, parts, clear, numbers)
            values = [_reduce(observe, formulas, how) for how, formulas in _groups(recipe).items()]
            pairs = zip(results, values, strict=True)
            return [lax.dynamic_update_slice_in_dim(whole, part, number * strip, -1) for whole, part in pairs]

        empty = [lax.empty((len(formulas), size), jnp.float32) for formulas in _groups(recipe).values()]
        return [*lax.fori_loop(0, size // strip, fill, empty), _count(stacks, usable, numbers)]

    return jit(kernel)


def _reduce(observe: Callable[..., Array], formulas: list[Formula], reduction: Reduction) -> Array:
    branches = [partial(observe, formula) for formula in formulas]
    scores = observe(reduction.score) if reduction.score else None

    def one(branch: Array) -> Array:
        return reductions.reduce(lax.switch(branch, branches), reduction, scores)

    return lax.map(one, jnp.arange(len(formulas)))


def _valid(stacks: list[Array], clear: Array, numbers: Array) -> Iterator[Array]:
    for stack, (_, _, fill, low, high) in zip(stacks, numbers, strict=True):
        value = stack.astype(jnp.float32)
        yield clear & (value != fill) & (value >= low) & (value <= high)


def _count(stacks: list[Array], clear: Array, numbers: Array) -> Array:
    return reductions.count(reduce(operator.and_, _valid(stacks, clear, numbers)), lambda whole: whole).astype(
        jnp.uint16
    )


def _observer(recipe: Recipe, stacks: list[Array], clear: Array, numbers: Array) -> Callable[[Formula], Array]:
    """A function from a formula to its stack of observations, with +inf where one is missing."""
    inputs = zip(recipe.bands, stacks, numbers, _valid(stacks, clear, numbers), strict=True)
    bands = {
        name: jnp.where(valid, (stack.astype(jnp.float32) + shift) * scale, np.nan)
        for name, stack, (shift, scale, *_), valid in inputs
    }

    def observe(formula: Formula) -> Array:
        seen = {name: bands[name] for name in bands_in(formula)}
        if formula[0] != "band":
            seen |= {name: _floor(band) for name, band in seen.items() if recipe.floored[recipe.bands.index(name)]}
        value = evaluate(formula, seen, jnp)
        return jnp.where(jnp.abs(value) < np.inf, value, np.inf)

    return observe


def _floor(reflectance: Array) -> Array:
    return jnp.where(reflectance < REFLECTANCE_FLOOR, REFLECTANCE_FLOOR, reflectance)
