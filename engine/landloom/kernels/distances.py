"""Distances from `[feature, pixel]` to a set of `[vector, feature]`. Both are scaled alike and free of NaN."""

import jax.numpy as jnp

from landloom.kernels.networks import Array, product


def nearest(vectors: Array, pixels: Array) -> tuple[Array, Array]:
    """The index of each pixel's closest vector, the first if several tie, and the distance to it."""
    # Squared distances, less the pixel's own squared length, which does not change their order.
    scores = product(_extended(vectors), jnp.concatenate([pixels, jnp.ones_like(pixels[:1])]))
    best = scores.min(axis=0)
    # XLA does not vectorise `argmin`, which takes several times as long as a second `min`.
    ranks = jnp.arange(len(vectors), dtype=jnp.float32)[:, None]
    index = jnp.where(scores == best, ranks, len(vectors) - 1).min(axis=0).astype(jnp.int32)
    return index, jnp.sqrt(jnp.maximum(best + jnp.square(pixels).sum(axis=0), 0))


def gaussian_sum(vectors: Array, coefficients: Array, gamma: Array, pixels: Array) -> Array:
    """Σ coefficient × exp(−gamma × distance²) over the vectors: a support vector machine without its intercept."""
    own = jnp.square(pixels).sum(axis=0, keepdims=True)
    left = -gamma * jnp.concatenate([_extended(vectors), jnp.ones_like(vectors[:, :1])], axis=1)
    exponents = product(left, jnp.concatenate([pixels, jnp.ones_like(own), own]))
    return (coefficients[:, None] * jnp.exp(exponents)).sum(axis=0)


def _extended(vectors: Array) -> Array:
    """−2 v beside |v|². As one more feature the squared length rides in the product, and needs no pass of its own."""
    return jnp.concatenate([-2 * vectors, jnp.square(vectors).sum(axis=1, keepdims=True)], axis=1)
