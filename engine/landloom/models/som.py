"""The self-organising map."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from landloom.errors import InputError
from landloom.kernels import lattices
from landloom.kernels.distances import nearest
from landloom.models.base import Arrays, Model
from landloom.models.schema import Layer

if TYPE_CHECKING:
    import pandas as pd

    from landloom.models.examples import Examples

MOST_UNITS = 4096


@dataclass(eq=False)
class SOM(Model):
    """Kohonen's batch map. Each pixel gets its nearest `unit`, numbered from 0 in C order, and the `distance` to it.

    shape: Units along each axis of the lattice, in any number of dimensions.
    lattice: "hexagonal" or "rectangular".
    epochs: Batch updates.
    radius: The final width, in units, of the Gaussian neighbourhood. Less fits the data closer, and more keeps the
        map smoother.
    """

    kind = "som"
    tasks: ClassVar[tuple[str, ...]] = ()
    needs_target = False

    shape: Sequence[int] | int = (6, 6)
    _: KW_ONLY
    lattice: str = "hexagonal"
    epochs: int = 30
    radius: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self.shape = self._sizes("shape")
        self._check_choice("lattice", ("hexagonal", "rectangular"))
        self._check_positive("epochs", whole=True)
        self._check_positive("radius")
        if not 2 <= math.prod(self.shape) <= MOST_UNITS:
            raise InputError(f"shape={self.shape} must give from 2 to {MOST_UNITS:,} units, as (6, 6) does.")

    @property
    def positions(self) -> np.ndarray:
        """`[unit, axis]`: places on the lattice, where neighbours are 1 apart."""
        return lattices.positions(self._sizes("shape"), self.lattice == "hexagonal")

    @property
    def adjacent(self) -> np.ndarray:
        """`[unit, unit]`: which units touch."""
        return lattices.adjacent(self._sizes("shape"), self.lattice == "hexagonal")

    @property
    def codebook(self) -> "pd.DataFrame":
        """Each unit's features, in physical units."""
        import pandas as pd

        values = self.weights["codebook"] * self.weights["scaling.scale"] + self.weights["scaling.centre"]
        return pd.DataFrame(values, columns=self.features).rename_axis("unit")

    @property
    def u_matrix(self) -> np.ndarray:
        """Each unit's mean distance to its neighbours among the scaled features, in the lattice's shape."""
        units, touching = self.weights["codebook"].astype(float), self.adjacent
        apart = np.sqrt(lattices.squared_distances(units, units))
        return ((apart * touching).sum(axis=1) / touching.sum(axis=1)).reshape(self.shape)

    @property
    def quantisation_error(self) -> float:
        """The training rows' mean distance to their units."""
        return self.summary["quantisation_error"]

    @property
    def topographic_error(self) -> float:
        """The share of training rows whose two nearest units do not touch."""
        return self.summary["topographic_error"]

    @property
    def layers(self) -> dict[str, Layer]:
        places = self.positions
        # The lattice's axes become red, green and blue, so that similar units look alike.
        shades = np.full((len(places), 3), 0.55)
        shades[:, : places.shape[1]] = (places / np.maximum(places.max(axis=0), 1e-9))[:, :3]
        colors = ["#" + bytes(row).hex() for row in (30 + 200 * shades).astype(np.uint8)]
        return {
            "unit": Layer("nearest unit of the self-organising map", classes=range(len(places)), colors=colors),
            "distance": Layer("distance to the nearest unit, among the scaled features"),
        }

    def _learn(self, examples: "Examples", rng: np.random.Generator) -> Arrays:
        mean = examples.x.mean(axis=0, dtype=float).astype(np.float32)
        rows = examples.x - mean
        codebook = lattices.fit_codebook(rows, self.positions, self.epochs, self.radius, rng)
        first, second = lattices.two_nearest(rows, codebook)
        self.summary |= {
            "quantisation_error": float(np.linalg.norm(rows - codebook[first], axis=1).mean()),
            "topographic_error": float(1 - self.adjacent[first, second].mean()),
            "hits": np.bincount(first, minlength=len(codebook)).tolist(),
        }
        return {"codebook": codebook + mean}

    def _forward(self, weights: Arrays, x: Any) -> Arrays:
        unit, distance = nearest(weights["codebook"], x)
        return {"unit": unit, "distance": distance}
