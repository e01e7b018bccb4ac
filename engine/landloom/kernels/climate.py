"""The climate network: soft thresholds on monthly normals, a convolution around the year, and two dense layers.

Inputs are `[36, pixel]`: twelve months of temperature (°C), precipitation and potential evapotranspiration (mm).
"""

from collections.abc import Callable
from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np

from landloom.kernels.networks import Array, Weights, affine

KOPPEN_THRESHOLDS = {
    "temperature.centre": (-18.0, 0.0, 10.0, 22.0),
    "temperature.width": (4.0,),
    "water.centre": (10.0, 40.0, 100.0),  # precipitation and evapotranspiration share theirs
    "water.width": (10.0, 20.0, 30.0),
}
ROWS = 8  # the places of a 3 × 3 kernel along the ten thresholded rows

Normalise = Callable[[str, Array], Array]
"""Batch normalisation of the named layer's output. After training it is folded into the layer's own weights."""


def soft_thresholds(weights: Weights, normals: Array) -> Array:
    """`[10, month, pixel]`, in the order T1, P1, PET1, T2, P2, PET2, T3, P3, PET3, T4."""
    variable, level = np.arange(10) % 3, np.arange(10) // 3
    position = np.where(variable == 0, level, 4 + level)
    centres = jnp.concatenate([weights["temperature.centre"], weights["water.centre"]])[position]
    widths = jnp.concatenate([jnp.repeat(weights["temperature.width"], 4), weights["water.width"]])[position]
    rows = jnp.tile(normals.reshape(3, 12, -1), (4, 1, 1))[:10]
    return jnp.tanh((rows - centres[:, None, None]) / widths[:, None, None])


def climate_features(weights: Weights, normals: Array) -> Array:
    """`[2 × kernels × 8, pixel]`: the maximum, then the mean, over the months of each kernel at each row.

    The convolution is spelled out so that XLA fuses it with the pooling, and never stores the monthly responses.
    """
    rows = jax.lax.optimization_barrier(soft_thresholds(weights, normals))  # or each kernel would take the tanh again
    taps, responses = weights["convolution.weight"].T[:, :, None, None], []
    for month in range(12):
        terms = (taps[3 * i + j] * rows[i : i + ROWS, (month + j - 1) % 12] for i in range(3) for j in range(3))
        responses.append(sum(terms, weights["convolution.bias"][:, None, None]))
    pooled = _larger(reduce(_larger, responses), 0), reduce(jnp.add, [_larger(month, 0) for month in responses]) / 12
    return jnp.concatenate([values.reshape(-1, normals.shape[1]) for values in pooled])


def _larger(a: Array, b: Array) -> Array:
    """One instruction, where `jnp.maximum` takes more so as to pass NaN on."""
    return jnp.where(a > b, a, b)


def normalised_climate_features(weights: Weights, normals: Array, normalise: Normalise) -> Array:
    """The same for training, where batch normalisation needs all the responses at once."""
    rows = soft_thresholds(weights, normals)
    wrapped = jnp.concatenate([rows[:, -1:], rows, rows[:, :1]], axis=1)
    windows = jnp.stack([wrapped[i : i + ROWS, j : j + 12] for i in range(3) for j in range(3)])
    responses = jax.nn.relu(normalise("convolution", affine(weights, "convolution", windows.reshape(9, -1))))
    by_month = responses.reshape(-1, 12, normals.shape[1])
    return jnp.concatenate([by_month.max(axis=1), by_month.mean(axis=1)])


def biome_features(weights: Weights, climate: Array, normalise: Normalise = lambda _, x: x) -> Array:
    return jax.nn.relu(normalise("biome", affine(weights, "biome", climate)))
