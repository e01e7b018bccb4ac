"""The study's map: every model in one pass over each tile."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from landloom.clusters.sharing import Shared
from landloom.cube.applying import plan_applied
from landloom.cube.climate import type_variable
from landloom.kernels.koppen import GEIGER
from landloom.models.base import Model
from landloom.models.schema import Layer
from landloom.plan import Coordinate, Pixels, Plan, Variable, digest
from landloom.studies.climate.methods import Learned, Method


@dataclass
class _Mappers:
    best: Method | None  # where that is not the network
    network: Learned
    potential: Learned
    types: Learned
    observed: list[str]


def plan_map(features: Plan, network: Any, types: Model, best: Method | None = None, name: str = "") -> Plan:
    """`prediction` and `fraction` come from the `best` method, of that `name`, or else from the network."""
    observed = [layer for layer in features.variables if layer.startswith("cover_")]
    unit = types.layers["unit"]
    numbers = range(1, len(unit.classes) + 1)

    def dominant(about: str) -> Variable:
        layer = Layer(about, classes=network.classes, colors=network.schema.colors)
        return Variable((), "uint16", 0, {"long_name": about} | layer.flags)

    variables = {
        "prediction": dominant(f"dominant cover by the {name or 'climate network'}"),
        "fraction": Variable(("class",), attrs={"long_name": "predicted fraction"}),
        "network": dominant("dominant cover by the climate network"),
        "potential": dominant("potential natural vegetation"),
        "climate_type": Variable((), "uint8", 0, Layer("", classes=numbers, colors=unit.colors).flags),
        "koppen": type_variable("Köppen-Geiger type", GEIGER),
    } | ({"observed": dominant("observed dominant cover")} if observed else {})
    mappers = _Mappers(best, Learned(network), Learned(network.without_biases()), Learned(types, "unit"), observed)
    weights = [types.weights, best.model.weights if isinstance(best, Learned) else name]
    plan = plan_applied(features, partial(_map_tile, Shared(mappers)), variables, {"climate": digest(weights)})
    plan.coords = {"class": Coordinate(("class",), np.array(network.classes))}
    return plan


def _map_tile(shared: Shared[_Mappers], pixels: Pixels) -> Pixels:
    mappers, land = shared.get(), np.isfinite(pixels["koppen"])
    columns = {name: plane[land] for name, plane in pixels.items()}
    by_network = mappers.network(columns)
    fraction = mappers.best(columns) if mappers.best else by_network
    shares = {"prediction": fraction, "network": by_network, "potential": mappers.potential(columns)}
    if mappers.observed:
        shares["observed"] = np.array([columns[name] for name in mappers.observed])
    found = {name: _dominant(values) for name, values in shares.items()}
    found |= {
        "climate_type": (mappers.types(columns) + 1).astype(np.uint8),
        "koppen": columns["koppen"].astype(np.uint8),
    }
    return {name: _spread(values, land) for name, values in (found | {"fraction": fraction}).items()}


def _dominant(shares: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(shares[0]), shares.argmax(axis=0) + 1, 0).astype(np.uint16)


def _spread(values: np.ndarray, land: np.ndarray) -> np.ndarray:
    whole = np.full((*values.shape[:-1], *land.shape), np.nan if values.dtype.kind == "f" else 0, values.dtype)
    whole[..., land] = values
    return whole
