"""The ways to tell a cell's cover. Each is fitted to a table, and then turns columns into `[class, cell]` fractions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

import landloom as ll
from landloom.kernels.koppen import GEIGER
from landloom.models import ClimateNet
from landloom.models.base import Model
from landloom.models.running import Runner
from landloom.studies.climate import local
from landloom.studies.climate.cover import Cover
from landloom.studies.climate.layers import NORMALS

KOPPEN, NEAREST, NETWORK, LOCAL = "Köppen-Geiger majority", "nearest training cell", "climate network", "local model"
GLOBE = ["globe_x", "globe_y", "globe_z"]
LATTICE = (3, 2, 2)

Columns = Mapping[str, Any]
Method = Callable[[Columns], np.ndarray]


@dataclass
class Learned:
    model: Model
    layer: str = "prediction"
    _runner: Runner = field(init=False)

    def __post_init__(self) -> None:
        self._runner = Runner(self.model, {self.layer: self.model.layers[self.layer]})

    def __call__(self, columns: Columns) -> np.ndarray:
        return self._runner([np.asarray(columns[name]) for name in self.model.features])[0][self.layer]


@dataclass
class Majority:
    """The commonest dominant class of each Köppen-Geiger type."""

    by_type: np.ndarray  # [class, type]

    def __call__(self, columns: Columns) -> np.ndarray:
        return self.by_type[:, np.asarray(columns["koppen"], int)]


@dataclass
class Nearest:
    """The cover of the nearest training cell, whatever its climate."""

    tree: KDTree
    cover: np.ndarray

    def __call__(self, columns: Columns) -> np.ndarray:
        return self.cover[self.tree.query(np.column_stack([columns[name] for name in GLOBE]))[1]].T


def fit(name: str, table: pd.DataFrame, cover: Cover, local_features: list[str]) -> Method:
    classes = list(cover.classes)
    if name == NEAREST:
        return Nearest(KDTree(table[GLOBE]), table[classes].to_numpy())
    if name == KOPPEN:
        counts = np.zeros((len(classes), len(GEIGER) + 1))
        np.add.at(counts, (table[classes].to_numpy().argmax(axis=1), table.koppen.to_numpy(int)), 1)
        counts += counts.sum(axis=1, keepdims=True) / (len(table) + 1)  # decides ties, and types that were not seen
        return Majority(np.eye(len(classes), dtype=np.float32)[:, counts.argmax(axis=0)])
    if name == NETWORK:
        return Learned(ClimateNet().fit(table, classes, NORMALS, colors=cover.colors))
    return Learned(local.unfitted().fit(table, classes, local_features))


def fit_types(network: Model, table: pd.DataFrame) -> Model:
    """The network's climate features, their principal components to 90% of the variance, and a SOM of those."""
    steps = [network, ll.models.PCA(0.9, scaling="none"), ll.models.SOM(LATTICE, scaling="none", radius=0.3)]
    return ll.models.Chain(steps).fit(table)
