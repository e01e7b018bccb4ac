"""Autoencoders, which compress a pixel's features to a few components."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from landloom.errors import InputError
from landloom.kernels.networks import ACTIVATIONS, affine, convolutions, initial_layer, initial_layers, perceptron
from landloom.models.base import Arrays, Model
from landloom.models.months import monthly_series
from landloom.models.schema import Layer, components

if TYPE_CHECKING:
    from landloom.models.examples import Examples


@dataclass(eq=False)
class Autoencoder(Model):
    """A dense encoder with a linear code, trained with its mirror image to rebuild the scaled features.

    components: The size of the code.
    hidden: The encoder's hidden layers.
    activation: "relu", "tanh", "logistic" or "linear".
    holdout: The share of rows that stop training early.
    epochs: The most passes over the table. By default 80, or fewer for a large one.
    rate, batch: Adam's first learning rate, and its rows in a step.

    Scaling is robust and clipped by default, because ratios of bands have far outliers.
    """

    kind = "autoencoder"
    tasks = ()
    needs_target = False

    components: int = 3
    _: KW_ONLY
    hidden: Sequence[int] | int = (128, 64)
    activation: str = "relu"
    holdout: float = 0.05
    epochs: int | None = None
    rate: float = 0.003
    batch: int = 64
    scaling: str = "robust"
    clip: float | None = 5.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.hidden = self._sizes("hidden")
        self._check_choice("activation", ACTIVATIONS)
        self._check_positive("components", "epochs", "batch", whole=True)
        self._check_positive("rate")
        self._check_share("holdout")

    @property
    def layers(self) -> dict[str, Layer]:
        error = Layer("mean squared error of the rebuilt, scaled features", optional=True)
        return {"latent": components("autoencoder component", self.components), "error": error}

    @property
    def _channels(self) -> int | None:
        """How many series a convolution sees, or None for a dense network."""
        return None

    def _initial(self, rng: np.random.Generator) -> Arrays:
        sizes = (len(self.features), *self._sizes("hidden"), self.components)
        return initial_layers("encoder", sizes, rng) | initial_layers("decoder", sizes[::-1], rng)

    def _learn(self, examples: "Examples", rng: np.random.Generator) -> Arrays:
        from landloom.models.adam import steps_for, train

        held = examples.held_out(self.holdout, rng)
        weights, summary = train(
            _loss, (self.activation, self._channels), self._initial(rng), examples.x, examples.x[:, :0], held, rng,
            steps=steps_for(int(np.sum(~held)), self.batch, self.epochs, 80, 1000, 10_000),
            batch=self.batch,
            rate=self.rate,
            patience=20,
        )  # fmt: skip
        self.summary |= summary
        return weights

    def _forward(self, weights: Arrays, x: Any) -> Arrays:
        latent, error = _round_trip(weights, x, self.activation, self._channels)
        return {"latent": latent, "error": error}


@dataclass(eq=False)
class ConvAutoencoder(Autoencoder):
    """An autoencoder that convolves over the months of features such as `NDVI_m01`, with each series as a channel.

    Features of which none is monthly, such as the bands of a spectrum, are one series in the order given.

    hidden: The channels of each convolution, which spans three months. One dense layer then gives the code.

    The other settings are those of `Autoencoder`.
    """

    kind = "conv-autoencoder"

    _: KW_ONLY
    hidden: Sequence[int] | int = (32, 16, 16)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.hidden:
            raise InputError("A conv-autoencoder needs at least one convolution, such as hidden=(32, 16, 16).")

    @property
    def width(self) -> int:
        channels = self._channels
        return 3 * max(channels, *self._sizes("hidden")) * len(self.features) // channels

    @property
    def _channels(self) -> int:
        return len(monthly_series(self.features)) or 1

    def _arrange(self, features: list[str]) -> list[str]:
        if not (series := monthly_series(features)):
            return features
        others = [name for name in features if not any(name in months.values() for months in series.values())]
        if others:
            raise InputError(
                f"A conv-autoencoder reads monthly features such as NDVI_m01, and {others[0]!r} is not one. "
                "Choose the features, as with '*_m??', or use an autoencoder."
            )
        every = sorted({month for months in series.values() for month in months})
        if lacking := [
            f"{name}_m{month:02}" for name, months in series.items() for month in every if month not in months
        ]:
            raise InputError(f"Every series needs the same months, but {lacking[0]!r} is not among the features.")
        return [months[month] for months in series.values() for month in every]

    def _initial(self, rng: np.random.Generator) -> Arrays:
        channels = (self._channels, *self._sizes("hidden"))
        flat = channels[-1] * len(self.features) // channels[0]
        encoder = initial_layers("encoder", channels, rng, span=3) | initial_layer("code", flat, self.components, rng)
        return (
            encoder
            | initial_layer("seed", self.components, flat, rng)
            | initial_layers("decoder", channels[::-1], rng, 3)
        )


def _round_trip(weights: Arrays, x: Any, activation: str, channels: int | None) -> tuple[Any, Any]:
    """The code of `[feature, pixel]`, and the mean squared error of what it decodes to."""
    if channels is None:
        latent = perceptron(weights, "encoder", x, activation)
        rebuilt = perceptron(weights, "decoder", latent, activation)
    else:
        activate, shape = ACTIVATIONS[activation], (-1, len(x) // channels, x.shape[1])
        encoded = activate(convolutions(weights, "encoder", x.reshape(shape), activation))
        latent = affine(weights, "code", encoded.reshape(-1, x.shape[1]))
        seed = activate(affine(weights, "seed", latent)).reshape(shape)
        rebuilt = convolutions(weights, "decoder", seed, activation).reshape(x.shape)
    return latent, ((rebuilt - x) ** 2).mean(axis=0)


def _loss(weights: Arrays, x: Any, y: Any, key: Any, activation: str, channels: int | None) -> Any:
    return _round_trip(weights, x, activation, channels)[1].mean()
