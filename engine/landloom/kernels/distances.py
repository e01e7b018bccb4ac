"""Distances from `[feature, pixel]` to a set of `[vector, feature]`. Both are scaled alike and free of NaN."""

import jax.numpy as jnp

from landloom.kernels.networks import Array, product


def nearest(vectors: Array, pixels: Array) -> tuple[Array, Array]:
    """The index of each pixel's closest vector, the first if several tie, and the distance to it."""
    scores = _squared_distances_less_own(vectors, pixels)
    best = scores.min(axis=0)
    # XLA does not vectorise `argmin`, which takes several times as long as a second `min`.
    ranks = jnp.arange(len(vectors), dtype=jnp.float32)[:, None]
    index = jnp.where(scores == best, ranks, len(vectors) - 1).min(axis=0).astype(jnp.int32)
    return index, jnp.sqrt(jnp.maximum(best + jnp.square(pixels).sum(axis=0), 0))


def gaussian_sum(vectors: Array, coefficients: Array, gamma: Array, pixels: Array) -> Array:
    """Σ coefficient × exp(−gamma × distance²) over the vectors: a support vector machine without its intercept."""
    # With the squared lengths as two more features, one product gives the whole exponent.
    lengths = jnp.square(vectors).sum(axis=1, keepdims=True)
    left = -gamma * jnp.concatenate([-2 * vectors, lengths, jnp.ones_like(lengths)], axis=1)
    own = jnp.square(pixels).sum(axis=0, keepdims=True)
    right = jnp.concatenate([pixels, jnp.ones_like(own), own])
    return (coefficients[:, None] * jnp.exp(product(left, right))).sum(axis=0)


def _squared_distances_less_own(vectors: Array, pixels: Array) -> Array:
    return jnp.square(vectors).sum(axis=1, keepdims=True) + product(-2 * vectors, pixels)
