"""Autoencoders that learn by filling in hidden months, without labels or with them.

A plain autoencoder spends much of its code on what a stray cloud did to one month, since that is much of the variance.
What one month says about the others is the season's true course.
"""

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from landloom.kernels.networks import affine, initial_layer, perceptron
from landloom.models.autoencoder import Autoencoder
from landloom.models.base import Arrays
from landloom.models.months import monthly_series

if TYPE_CHECKING:
    from landloom.models.examples import Examples


@dataclass(eq=False)
class MaskedAutoencoder(Autoencoder):
    """A dense autoencoder that sees some months of each row and must give the others.

    hide: The share of the months hidden at each step. A feature that has no month is hidden on its own.

    The other settings are those of `Autoencoder`.
    """

    kind = "masked-autoencoder"

    _: KW_ONLY
    hide: float = 0.5
    holdout: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_share("hide")
        self._check_positive("hide")

    def _learn(self, examples: "Examples", rng: np.random.Generator) -> Arrays:
        from landloom.models.adam import steps_for, train

        held, weights, labels = examples.held_out(self.holdout, rng), self._initial(rng), examples.x[:, :0]
        if self.tasks:
            weights |= initial_layer("guide", self.components, examples.schema.outputs, rng)
            labels = examples.matrix
        weights, summary = train(
            _loss, (self.activation, self._groups(), self.hide), weights, examples.x, labels, held, rng,
            steps=steps_for(int((~held).sum()), self.batch, self.epochs, 80, 1000, 10_000),
            batch=self.batch,
            rate=self.rate,
            patience=20,
        )  # fmt: skip
        self.summary |= summary
        return {name: array for name, array in weights.items() if not name.startswith("guide.")}

    def _groups(self) -> tuple[int, ...]:
        """A number for each feature, shared by those that are hidden together."""
        months = {name: month for series in monthly_series(self.features).values() for month, name in series.items()}
        keys = [months.get(name, -index) for index, name in enumerate(self.features)]
        return tuple(np.unique(keys, return_inverse=True)[1].tolist())


@dataclass(eq=False)
class GuidedAutoencoder(MaskedAutoencoder):
    """A masked autoencoder that also learns from labels: a linear classifier of its code is trained along with it.

    Its components separate the classes, so a score is honest only on rows that the encoder itself never saw.
    `Chain([GuidedAutoencoder(), Forest()])` sees to that in `ll.evaluate`.
    """

    kind = "guided-autoencoder"
    tasks = ("classes",)  # type: ignore[assignment]
    needs_target = True

    _: KW_ONLY
    hide: float = 0.25


def _loss(weights: Arrays, x: Any, y: Any, key: Any, activation: str, groups: tuple[int, ...], hide: float) -> Any:
    key = jax.random.key(0) if key is None else key
    hidden = jax.random.bernoulli(key, hide, (max(groups) + 1, x.shape[1]))[np.array(groups)]
    # Scaled up, the months that are left give the code the size that it will have from a whole year.
    code = perceptron(weights, "encoder", x * ~hidden / (1 - hide), activation)
    loss = (hidden * (perceptron(weights, "decoder", code, activation) - x) ** 2).mean() / hide
    if len(y):
        loss -= (y * jax.nn.log_softmax(affine(weights, "guide", code), axis=0)).sum(axis=0).mean()
    return loss
