"""Decision trees as flat arrays, walked by a whole strip of pixels at once."""

import jax
import jax.numpy as jnp

from landloom.kernels.networks import Array, Weights


def forest_mean(trees: Weights, pixels: Array) -> Array:
    """The mean, as `[output, pixel]`, of the leaves that `[feature, pixel]` reach.

    Each tree has a `root` and a `depth`. A node sends a pixel to the node `child`, or to the one after that if the
    pixel's `feature` exceeds `threshold`. A leaf is its own child, under an infinite threshold, and has a `value`.
    """
    count = pixels.shape[1]
    flat, columns = pixels.ravel(), jnp.arange(count, dtype=jnp.uint32)

    def descend(_: Array, node: Array) -> Array:
        seen = _take(flat, _take(trees["feature"], node) * count + columns)
        return _take(trees["child"], node) + (seen > _take(trees["threshold"], node))

    def add_tree(total: Array, tree: tuple[Array, Array]) -> tuple[Array, None]:
        root, depth = tree
        leaves = jax.lax.fori_loop(0, depth, descend, jnp.full(count, root))
        return total + _take(trees["value"], leaves), None

    total, _ = jax.lax.scan(add_tree, jnp.zeros((count, trees["value"].shape[1])), (trees["root"], trees["depth"]))
    return total.T / len(trees["root"])


def _take(values: Array, index: Array) -> Array:
    return values.at[index].get(mode="promise_in_bounds")
