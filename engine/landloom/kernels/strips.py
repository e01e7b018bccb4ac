"""Running a function of `[feature, pixel]` over many pixels, in strips that stay in a core's cache."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from landloom.kernels import buffers
from landloom.kernels.runtime import jax, jit

STRIP_NUMBERS = 2**17  # in a strip's widest intermediate result
BLOCK_NUMBERS = 2**20  # inputs to one call, which must outweigh the cost of calling

Arrays = Mapping[str, Any]
OverBlock = Callable[[Arrays, np.ndarray, int], Arrays]
"""From weights, `[strip, feature, pixel]` and the number of strips in use to layers shaped `[..., pixel]`."""


def over_strips(function: Callable[[Arrays, Any], Arrays]) -> OverBlock:
    """Compile a function from weights and `[feature, pixel]` to layers."""
    of_strip = jax.jit(function)

    def of_block(weights: Arrays, block: Any, used: Any) -> Arrays:
        strips, _, strip = block.shape

        def add_strip(index: Any, results: Arrays) -> Arrays:
            place = partial(jax.lax.dynamic_update_slice_in_dim, start_index=index * strip, axis=-1)
            return jax.tree.map(place, results, of_strip(weights, block[index]))

        shapes = jax.eval_shape(of_strip, weights, block[0])
        blank = {name: jax.numpy.zeros((*s.shape[:-1], strips * strip), s.dtype) for name, s in shapes.items()}
        return jax.lax.fori_loop(0, used, add_strip, blank)

    return jit(of_block)


class Block:
    """One thread's calls. They all have one shape, so they share a compilation and a pixel's result never varies."""

    def __init__(self, compiled: OverBlock, weights: Arrays, features: int, width: int) -> None:
        """`width` is the function's widest intermediate result, in numbers for each pixel."""
        strip = int(np.clip(2 ** int(np.log2(max(1, STRIP_NUMBERS / width))), 128, 2048))
        strips = int(np.clip(BLOCK_NUMBERS // (features * strip), 1, 32))
        self.length, self._run = strips * strip, partial(compiled, weights)
        shape = (strips, features, strip) if jax.default_backend() == "cpu" else (1, features, self.length)
        self._inputs = buffers.empty(shape, np.float32)

    def __call__(self, planes: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        """The layers of one flat array for each feature, of at most `length` pixels."""
        size, strip = len(planes[0]), self._inputs.shape[2]
        whole, rest = divmod(size, strip)
        for index, plane in enumerate(planes):
            self._inputs[:whole, index] = plane[: size - rest].reshape(whole, strip)
            if rest:
                self._inputs[whole, index, :rest], self._inputs[whole, index, rest:] = plane[size - rest :], 0
        results = self._run(self._inputs, whole + bool(rest))
        return {name: np.asarray(values)[..., :size] for name, values in results.items()}
