"""Exact derivatives of small perceptrons, in NumPy.

A full-batch solver fits such a network in less time than XLA takes to compile it, and every new shape would be
compiled again. Weights are one flat vector here, and arrays are `[feature, row]`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

Array = np.ndarray


def _softmax(z: Array) -> Array:
    powers = np.exp(z - z.max(axis=0))
    return powers / powers.sum(axis=0)


_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "linear": lambda z: z,
    "logistic": lambda z: 0.5 + 0.5 * np.tanh(0.5 * z),
    "relu": lambda z: np.maximum(z, 0),
    "tanh": np.tanh,
    "softmax": _softmax,
}
_SLOPES: dict[str, Callable[[Array], Array]] = {  # in terms of the activation's own output
    "linear": np.ones_like,
    "logistic": lambda a: a * (1 - a),
    "relu": lambda a: (a > 0).astype(a.dtype),
    "tanh": lambda a: 1 - a * a,
}


@dataclass(frozen=True)
class Network:
    """Layer sizes from input to output. The loss is half the squared error, or after a softmax cross-entropy."""

    sizes: tuple[int, ...]
    activation: str
    output: str

    def layers(self, flat: Array) -> list[tuple[Array, Array]]:
        """Each layer's weight `[output, input]` and bias, as views of the first axis of `flat`."""
        found, start = [], 0
        for inputs, outputs in pairwise(self.sizes):
            middle, end = start + inputs * outputs, start + (inputs + 1) * outputs
            found.append((flat[start:middle].reshape(outputs, inputs, *flat.shape[1:]), flat[middle:end]))
            start = end
        return found

    @property
    def size(self) -> int:
        return sum((inputs + 1) * outputs for inputs, outputs in pairwise(self.sizes))

    def decay(self, penalty: float) -> Array:
        """`penalty` for every weight, and none for the biases."""
        decay = np.zeros(self.size)
        for weight, _ in self.layers(decay):
            weight[:] = penalty
        return decay

    def activations(self, flat: Array, x: Array) -> list[Array]:
        """The input, then every layer's output."""
        values = [x]
        for index, (weight, bias) in enumerate(self.layers(flat.astype(x.dtype)), start=2):
            name = self.output if index == len(self.sizes) else self.activation
            values.append(_ACTIVATIONS[name](weight @ values[-1] + bias[:, None]))
        return values

    def loss(self, flat: Array, x: Array, y: Array) -> float:
        """The sum over all rows."""
        return self._loss(self.activations(flat, x)[-1], y)

    def loss_and_gradient(self, flat: Array, x: Array, y: Array) -> tuple[float, Array]:
        values = self.activations(flat, x)
        gradient = np.empty_like(flat)
        deltas = self._backwards(flat, values, self._output_delta(values[-1], y))
        for (weight, bias), delta, below in zip(self.layers(gradient), deltas, values, strict=False):
            weight[:], bias[:] = delta @ below.T, delta.sum(axis=1)
        return self._loss(values[-1], y), gradient

    def linearised(self, flat: Array, x: Array, y: Array) -> tuple[Array, Array]:
        """`J`, shaped `[weight, output × row]`, and `r`: the gradient is `J r`, the Gauss-Newton curvature `J Jᵀ`."""
        values = self.activations(flat, x)
        result = values[-1]
        jacobian = np.empty((self.size, *result.shape), x.dtype)
        root = np.sqrt(np.maximum(result, 1e-12)) if self.output == "softmax" else None
        for k, unit in enumerate(np.eye(len(result), dtype=x.dtype)[:, :, None]):
            # The softmax's curvature, diag(p) − p pᵀ, is the sum over k of the squares of √pₖ (eₖ − p).
            seed = unit * _SLOPES[self.output](result) if root is None else root[k] * (unit - result)
            deltas = self._backwards(flat, values, seed)
            for (weight, bias), delta, below in zip(self.layers(jacobian), deltas, values, strict=False):
                np.multiply(delta[:, None], below[None], out=weight[:, :, k])
                bias[:, k] = delta
        residuals = result - y if root is None else (result - y) / root
        return jacobian.reshape(self.size, -1), residuals.ravel()

    def curvature(self, flat: Array, x: Array, y: Array) -> tuple[Array, Array]:
        """`J Jᵀ` and the gradient, summed over batches of rows so that memory does not grow with the table."""
        total, gradient = np.zeros((self.size, self.size)), np.zeros(self.size)
        batch = max(512, 2**19 // (self.size * len(y)))
        for start in range(0, x.shape[1], batch):
            jacobian, residuals = self.linearised(flat, x[:, start : start + batch], y[:, start : start + batch])
            total += jacobian @ jacobian.T
            gradient += jacobian @ residuals
        return total, gradient

    def _loss(self, result: Array, y: Array) -> float:
        if self.output == "softmax":
            return -float(np.sum(y * np.log(np.maximum(result, 1e-30)), dtype=float))
        return 0.5 * float(np.sum(np.square(result - y), dtype=float))

    def _output_delta(self, result: Array, y: Array) -> Array:
        return result - y if self.output == "softmax" else (result - y) * _SLOPES[self.output](result)

    def _backwards(self, flat: Array, values: list[Array], delta: Array) -> list[Array]:
        """Derivatives by each layer's sums, first layer first, given those by the last layer's."""
        deltas = [delta]
        for (weight, _), below in zip(self.layers(flat.astype(delta.dtype))[:0:-1], values[-2:0:-1], strict=True):
            deltas.insert(0, (weight.T @ deltas[0]) * _SLOPES[self.activation](below))
        return deltas
