"""Runs a model over any number of pixels. Tables and rasters both come through here, so their numbers are the same."""

import json
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from landloom.errors import InputError, unknown
from landloom.kernels import buffers
from landloom.models.base import Arrays, Model
from landloom.models.kinds import rebuild, to_json
from landloom.models.schema import Layer
from landloom.models.uncertainty import extra_layers, interval_weights, uncertain
from landloom.spreading import spread

LEAST_SPREAD = 2**15  # pixels that are worth another thread
PACKED_BELOW = 0.9  # with a smaller share of complete pixels, it pays to pick them out


def choose_layers(
    model: Model, extra: Sequence[str] = (), interval: float | None = None, applicability: bool = False
) -> dict[str, Layer]:
    """The model's usual layers, and the optional ones that were asked for."""
    extra = [extra] if isinstance(extra, str) else extra
    for name in extra:
        if name not in model.layers:
            raise unknown("layer", name, model.layers)
    usual = {name: layer for name, layer in model.layers.items() if name in extra or not layer.optional}
    return usual | extra_layers(model, interval, applicability)


class Runner:
    """A model's layers as a function of its features' values."""

    def __init__(self, model: Model, layers: dict[str, Layer], interval: float | None = None) -> None:
        self.model = model if interval is None else model.with_weights(interval_weights(model, interval))
        self.layers = layers
        self._weights: Arrays = {}  # on the device, once a block has run

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_weights": {}}

    def __call__(self, planes: Sequence[np.ndarray]) -> tuple[Arrays, int]:
        """Layers as `[..., pixel]` for one flat array a feature, and the number of pixels that lack a feature.

        Those are NaN, or −1 among the indices of classes.
        """
        size, complete = len(planes[0]), _complete(planes)
        count = int(np.count_nonzero(complete))
        packed = count < size * (PACKED_BELOW if self.model.jitted else 1)
        chosen = np.flatnonzero(complete) if packed else None
        results = {
            name: buffers.empty(
                (*np.shape(layer.labels)[: bool(layer.dim)], size), np.int32 if layer.classes else np.float32
            )
            for name, layer in self.layers.items()
        }
        if count:
            spread(partial(self._fill, results, planes, chosen), count if packed else size, LEAST_SPREAD)
        if count < size:
            for name, layer in self.layers.items():
                np.copyto(results[name], -1 if layer.classes else np.nan, where=~complete)
        return results, size - count

    def _fill(self, results: Arrays, planes: Sequence[np.ndarray], chosen: np.ndarray | None, part: slice) -> None:
        length, run = self._compiled(len(planes)) if self.model.jitted else (2**16, self._direct)
        for start in range(part.start, part.stop, length):
            block = slice(start, min(start + length, part.stop))
            where = block if chosen is None else chosen[block]
            for name, values in run([plane[where] for plane in planes]).items():
                results[name][..., where] = values

    def _direct(self, planes: list[np.ndarray]) -> Arrays:
        return _layers(self.model, self.model.weights, np.stack(planes, dtype=np.float32), tuple(self.layers))

    def _compiled(self, features: int) -> tuple[int, Callable[[list[np.ndarray]], Arrays]]:
        from landloom.kernels.runtime import jax
        from landloom.kernels.strips import Block

        if not self._weights:
            self._weights = jax.device_put(self.model.weights)
        vectors = len(self.model.weights["uncertainty.rows"]) if "applicable" in self.layers else 0
        compiled = _compile(to_json(self.model.description), tuple(self.layers))
        block = Block(compiled, self._weights, features, max(self.model.width, vectors))
        return block.length, block


def predict_rows(model: Model, table: Any, layers: Any, interval: float | None = None) -> Arrays:
    """Layers as `[row, ...]` for a table, with labels for classes."""
    from landloom.models.examples import as_table, numbers

    table = as_table(table)
    check_features(model, table.columns, "table")
    layers = layers if isinstance(layers, dict) else {name: model.layers[name] for name in layers}
    results, _ = Runner(model, layers, interval)(list(numbers(table, model.features).T))
    for name, layer in layers.items():
        if layer.classes:
            plain = (results[name] >= 0).all() and not any(isinstance(label, str) for label in layer.classes)
            results[name] = (np.array(layer.classes) if plain else np.array([*layer.classes, None], object))[
                results[name]
            ]
    return {name: values.T for name, values in results.items()}


def check_features(model: Model, present: Any, holder: str) -> None:
    known = {name.casefold() for name in present}
    if lacking := [name for name in model.features if name.casefold() not in known]:
        raise InputError(
            f"The model needs the feature{'s' * (len(lacking) > 1)} {_listed(lacking)}, missing from the {holder}. "
            f"Features are matched by name, and the names here are {_listed(list(present))}."
        )


def _listed(names: list[str]) -> str:
    return ", ".join(names[:12]) + f" and {len(names) - 12} more" * (len(names) > 12)


def _complete(planes: Sequence[np.ndarray]) -> np.ndarray:
    complete = np.isfinite(planes[0])
    if complete.any():
        finite = np.empty_like(complete)
        for plane in planes[1:]:
            complete &= np.isfinite(plane, out=finite)
    return complete


def _layers(model: Model, weights: Any, pixels: Any, names: tuple[str, ...]) -> Arrays:
    found = model.apply(weights, pixels)
    found |= uncertain(weights, pixels, found, names)
    return {name: found[name] for name in names}


@lru_cache(maxsize=128)
def _compile(description: str, names: tuple[str, ...]) -> Any:
    """Holding no weights, one compilation serves every fold."""
    from landloom.kernels.strips import over_strips

    model = rebuild(json.loads(description))
    return over_strips(lambda weights, pixels: _layers(model, weights, pixels, names))
