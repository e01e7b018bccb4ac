"""Dense and convolutional layers. Arrays are `[feature, pixel]`: with pixels last, each step runs on full vectors."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from landloom.kernels.runtime import PRECISION

Array = Any  # of jax or NumPy
Weights = Mapping[str, Array]
"""Layer `NAME` has `NAME.weight`, shaped `[output, input]`, and `NAME.bias`."""

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "linear": lambda x: x,
    "logistic": lambda x: 0.5 + 0.5 * jnp.tanh(0.5 * x),  # XLA's tanh is faster than its exponential
    "relu": jax.nn.relu,
    "tanh": jnp.tanh,
}


def product(left: Array, right: Array) -> Array:
    return jnp.matmul(left, right, precision=PRECISION)


def affine(weights: Weights, name: str, x: Array) -> Array:
    return product(weights[f"{name}.weight"], x) + weights[f"{name}.bias"][:, None]


def depth(weights: Weights, name: str) -> int:
    """How many layers are called `NAME.0`, `NAME.1` and so on."""
    return sum(key.startswith(f"{name}.") and key.endswith(".weight") for key in weights)


def perceptron(weights: Weights, name: str, x: Array, activation: str) -> Array:
    """The layers `NAME.0`, `NAME.1`…, with `activation` after each but the last."""
    for index in range(depth(weights, name)):
        x = affine(weights, f"{name}.{index}", ACTIVATIONS[activation](x) if index else x)
    return x


def convolutions(weights: Weights, name: str, x: Array, activation: str) -> Array:
    """Like `perceptron` for `[channel, month, pixel]`: each layer sees three months, with zeros beyond the ends."""
    _, months, pixels = x.shape
    for index in range(depth(weights, name)):
        padded = jnp.pad(ACTIVATIONS[activation](x) if index else x, ((0, 0), (1, 1), (0, 0)))
        windows = jnp.concatenate([padded[:, shift : shift + months] for shift in range(3)])
        x = affine(weights, f"{name}.{index}", windows.reshape(-1, months * pixels)).reshape(-1, months, pixels)
    return x


def initial_layer(name: str, inputs: int, outputs: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Uniform weights after Glorot and Bengio (2010), and biases of zero."""
    bound = np.sqrt(6 / (inputs + outputs))
    weight = rng.uniform(-bound, bound, (outputs, inputs)).astype(np.float32)
    return {f"{name}.weight": weight, f"{name}.bias": np.zeros(outputs, np.float32)}


def initial_layers(name: str, sizes: Sequence[int], rng: np.random.Generator, span: int = 1) -> dict[str, np.ndarray]:
    """Weights for `perceptron`, or with a span of 3 for `convolutions`."""
    weights: dict[str, np.ndarray] = {}
    for index, (inputs, outputs) in enumerate(pairwise(sizes)):
        weights |= initial_layer(f"{name}.{index}", span * inputs, outputs, rng)
    return weights
