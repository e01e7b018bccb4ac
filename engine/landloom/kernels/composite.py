"""The fused kernel: stored numbers in, and every index, masked and reduced over time, out."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from landloom.kernels import reductions
from landloom.kernels.formulas import Formula, evaluate
from landloom.kernels.recipes import NETWORK_DEPTHS, REFLECTANCE_FLOOR, Recipe
from landloom.kernels.runtime import aligned_empty, jit

CALL_PX = 65536  # pixels in one call, so that neither its shape nor its compilation depends on the tile's
STRIP_PX = 2048  # and in one pass of its inner loop, so that a stack stays in the CPU's cache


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
    deep = depth > NETWORK_DEPTHS[-1]
    size = max(CALL_PX // 8 if deep or height * width <= CALL_PX // 8 else CALL_PX, -(-width // STRIP_PX) * STRIP_PX)
    dtypes = [np.result_type(*({plane.dtype for plane in band if plane is not None} or {np.uint8})) for band in stored]
    *stacks, usable = (
        aligned_empty((depth, size), dtype if dtype.itemsize <= 4 else "f4") for dtype in [*dtypes, np.dtype(bool)]
    )
    usable[len(clear) :] = False
    numbers = np.pad(calibration, [(0, 0), (0, 0), (0, depth - len(clear))])[..., None]
    run = partial(_deep, recipe) if deep else _compiled(recipe)
    for top in range(0, height, size // width):
        rows = slice(top, min(top + size // width, height))
        shape = (rows.stop - top, width)
        pixels = shape[0] * width
        for stack, planes in zip([*stacks, usable], [*stored, clear], strict=True):
            for target, plane in zip(stack[:, :pixels], planes, strict=False):
                if plane is not None:
                    target.reshape(shape)[:] = plane[rows]
        values = np.asarray(run(stacks, usable, numbers))
        for result, value in zip(results, values, strict=True):
            result[rows] = value[:pixels].reshape(shape)


@lru_cache(maxsize=64)
def _compiled(recipe: Recipe) -> Callable[..., Array]:
    def kernel(stacks: list[Array], usable: Array, numbers: Array) -> Array:
        size = usable.shape[1]
        strip = STRIP_PX if jax.default_backend() == "cpu" else size

        def fill(number: Array, results: Array) -> Array:
            *parts, clear = (lax.dynamic_slice_in_dim(stack, number * strip, strip, 1) for stack in [*stacks, usable])
            return lax.dynamic_update_slice_in_dim(results, _reduce(recipe, parts, clear, numbers), number * strip, 1)

        return lax.fori_loop(0, size // strip, fill, jnp.zeros((len(recipe.outputs) + 1, size), jnp.float32))

    return jit(kernel)


def _reduce(recipe: Recipe, stacks: list[Array], clear: Array, numbers: Array) -> Array:
    """Outputs that share a reduction go through one loop, so that it is compiled once and not once for each."""
    observe, count = _observations(recipe, stacks, clear, numbers)
    results: dict[int, Array] = {}
    for reduction in dict.fromkeys(reduction for _, reduction in recipe.outputs):
        members = [number for number, output in enumerate(recipe.outputs) if output[1] == reduction]
        branches = [partial(observe, recipe.outputs[number][0]) for number in members]
        scores = reduction.score and observe(reduction.score)

        def one(branch: Array, branches: Any = branches, reduction: Any = reduction, scores: Any = scores) -> Array:
            return reductions.reduce(lax.optimization_barrier(lax.switch(branch, branches)), reduction, scores)

        results |= dict(zip(members, lax.map(one, jnp.arange(len(members))), strict=True))
    return jnp.stack([*(results[number] for number in range(len(results))), count])


def _observations(
    recipe: Recipe, stacks: list[Array], clear: Array, numbers: Array
) -> tuple[Callable[..., Array], Array]:
    """A function from a formula to its stack, with +inf where it is missing, and the count of whole observations."""
    bands = {}
    for name, stack, (shift, scale, fill, low, high) in zip(recipe.bands, stacks, numbers, strict=True):
        value = stack.astype(jnp.float32)
        valid = clear & (value != fill) & (value >= low) & (value <= high)
        bands[name] = jnp.where(valid, (value + shift) * scale, np.nan)
    bands = lax.optimization_barrier(bands)  # once for all formulas, and rounded before any difference is taken
    whole = jnp.stack([~jnp.isnan(band) for band in bands.values()]).all(0)

    def observe(formula: Formula) -> Array:
        floors = zip(recipe.bands, recipe.floored, strict=True)
        seen = {name: _floor(bands[name]) if floor and formula[0] != "band" else bands[name] for name, floor in floors}
        value = evaluate(formula, seen, jnp)
        return jnp.where(jnp.abs(value) < np.inf, value, np.inf)

    return observe, sum(plane.astype(jnp.float32) for plane in whole) if len(whole) <= NETWORK_DEPTHS[
        -1
    ] else whole.sum(0)


def _floor(reflectance: Array) -> Array:
    return jnp.where(reflectance < REFLECTANCE_FLOOR, REFLECTANCE_FLOOR, reflectance)


def _deep(recipe: Recipe, stacks: list[np.ndarray], usable: np.ndarray, numbers: np.ndarray) -> list[np.ndarray]:
    *values, count = map(np.asarray, _compiled_deep(recipe)(stacks, usable, numbers))
    pairs = zip(values, recipe.outputs, strict=True)
    return [
        *(reductions.deep_quantile(v, how.quantile) if how.kind == "quantile" else v for v, (_, how) in pairs),
        count,
    ]


@lru_cache(maxsize=64)
def _compiled_deep(recipe: Recipe) -> Callable[..., list[Array]]:
    """The kernel for deep stacks, which leaves quantiles to `deep_quantile`."""

    def kernel(stacks: list[Array], usable: Array, numbers: Array) -> list[Array]:
        observe, count = _observations(recipe, stacks, usable, numbers)
        results = [
            observe(formula)
            if how.kind == "quantile"
            else reductions.reduce(observe(formula), how, how.score and observe(how.score))
            for formula, how in recipe.outputs
        ]
        return [*results, count]

    return jit(kernel)
