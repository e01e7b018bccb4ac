"""Principal component analysis."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from landloom.errors import InputError
from landloom.kernels.networks import product
from landloom.models.base import Arrays, Model
from landloom.models.schema import Layer, components

if TYPE_CHECKING:
    from landloom.models.examples import Examples


@dataclass(eq=False)
class PCA(Model):
    """Principal components of the scaled features. With `scaling="none"` they are only centred.

    components: How many. A share such as 0.9 keeps the fewest that explain so much of the variance. By default 3, or
        all if there are fewer.
    """

    kind = "pca"
    tasks = ()
    needs_target = False

    components: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_positive("components")
        self._check_positive("components", whole=(self.components or 1) >= 1)

    @property
    def explained(self) -> np.ndarray:
        """Each component's share of the variance."""
        return np.array(self.summary["explained"])

    @property
    def layers(self) -> dict[str, Layer]:
        error = Layer("mean squared error of the rebuilt, scaled features", optional=True)
        return {"latent": components("principal component", self.schema.components or 0), "error": error}

    def _learn(self, examples: "Examples", rng: np.random.Generator) -> Arrays:
        wanted = self.components or min(3, len(self.features))
        if wanted > len(self.features):
            raise InputError(f"{len(self.features)} features cannot give {wanted} components. Ask for fewer.")
        mean = examples.x.mean(axis=0, dtype=float)
        batches = (examples.x[start : start + 8192] - mean for start in range(0, len(examples), 8192))
        variances, axes = np.linalg.eigh(sum(batch.T @ batch for batch in batches) / (len(examples) - 1))
        variances, axes = np.maximum(variances[::-1], 0), axes.T[::-1]
        shares = variances / (variances.sum() or 1)
        enough = min(int(np.searchsorted(shares.cumsum(), wanted)) + 1, len(shares))
        count = enough if wanted < 1 else int(wanted)
        # An axis's sign is arbitrary. Its largest loading is made positive, so that maps are repeatable.
        axes = axes[:count] * np.sign(axes[np.arange(count), np.abs(axes[:count]).argmax(axis=1)])[:, None]
        self._schema = replace(self.schema, components=count)
        self.summary |= {"explained": shares[:count].tolist(), "deviation": np.sqrt(variances[:count]).tolist()}
        return {"axes": axes.astype(np.float32), "mean": mean.astype(np.float32)}

    def _forward(self, weights: Arrays, x: Any) -> Arrays:
        centred = x - weights["mean"][:, None]
        latent = product(weights["axes"], centred)
        return {"latent": latent, "error": ((product(weights["axes"].T, latent) - centred) ** 2).mean(axis=0)}
