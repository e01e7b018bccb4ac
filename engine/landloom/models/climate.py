"""The climate network, which learns land cover from monthly normals through thresholds that start at Köppen's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from landloom.errors import InputError
from landloom.kernels.climate import (
    KOPPEN_THRESHOLDS,
    ROWS,
    biome_features,
    climate_features,
    normalised_climate_features,
)
from landloom.kernels.networks import affine, initial_layer
from landloom.kernels.runtime import jit
from landloom.models.base import Arrays, Model
from landloom.models.months import monthly_series
from landloom.models.schema import Layer

if TYPE_CHECKING:
    import pandas as pd

    from landloom.models.examples import Examples

_USUAL_NAMES = {
    "temperature": ("temperature", "t", "tas", "t2m", "tavg", "tmean", "tmp", "temp"),
    "precipitation": ("precipitation", "p", "pr", "ppt", "pre", "prec", "precip", "tp", "rain"),
    "evapotranspiration": ("evapotranspiration", "pet", "eto", "et0"),
}
_PACE = {"temperature": 30, "water": 200}  # thresholds are in °C and mm, so they must move faster than weights
_NORMALISED = ("convolution", "biome")
_EPSILON = 1e-5


@dataclass(eq=False, kw_only=True)
class ClimateNet(Model):
    """Classes or their fractions, from twelve months each of temperature, precipitation and evapotranspiration.

    The units are °C and mm a month. The optional layers `climate` and `biome` hold the network's own features.

    variables: The three series, in that order, such as ("tas", "pr", "pet") for `tas_m01` and so on. By default they
        are recognised by their usual names.
    kernels: The 3 × 3 kernels of the convolution. Each gives 16 climate features.
    hidden: The number of biome features.
    dropout: The share of biome features that each training step ignores.
    holdout: The share of rows on which the best weights are chosen.
    epochs: Passes over the table, of which the second half are at a tenth of the rate. By default 20, or more for a
        small table.
    rate, batch: Adam's first learning rate, and its rows in a step.
    """

    kind = "climate-net"
    tasks = ("classes", "fractions")

    variables: Sequence[str] | None = None
    kernels: int = 32
    hidden: Any = 256
    dropout: float = 0.5
    holdout: float = 0.0
    epochs: int | None = None
    rate: float = 0.001
    batch: int = 256
    scaling: str = "none"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_choice("scaling", ("none",))
        if len(self._sizes("hidden")) != 1:
            raise InputError(f"A climate-net has one hidden layer, so hidden={self.hidden} must be one number.")
        self.hidden = self._sizes("hidden")[0]
        self._check_positive("kernels", "epochs", "batch", whole=True)
        self._check_positive("rate")
        self._check_share("dropout")
        self._check_share("holdout")
        if self.variables is not None and np.shape(self.variables) != (3,):
            raise InputError(f"variables={self.variables!r} must name three series, such as tas, pr and pet.")

    @property
    def thresholds(self) -> "pd.DataFrame":
        """The centres and widths of the soft thresholds, at the `start` and as `learned`."""
        import pandas as pd

        rows = [
            (*name.split("."), level, start, float(learned))
            for name, starts in KOPPEN_THRESHOLDS.items()
            for level, (start, learned) in enumerate(zip(starts, self.weights[name], strict=True), start=1)
        ]
        return pd.DataFrame(rows, columns=["variable", "parameter", "level", "start", "learned"])

    @property
    def biases(self) -> "pd.Series":
        """The last layer's bias for each class: how common it is, whatever the climate."""
        import pandas as pd

        return pd.Series(self.weights["cover.bias"], pd.Index(self.classes, name="class"), float, "bias")

    def without_biases(self) -> Self:
        """The network with those biases at zero, which maps the cover that the climate alone suggests."""
        return self.with_weights({"cover.bias": np.zeros_like(self.weights["cover.bias"])})

    @property
    def layers(self) -> dict[str, Layer]:
        climate = Layer("climate feature", "climate_feature", range(1, 2 * ROWS * self.kernels + 1), optional=True)
        biome = Layer("biome feature", "biome_feature", range(1, self.hidden + 1), optional=True)
        return super().layers | {"climate": climate, "biome": biome}

    @property
    def width(self) -> int:
        return max(2 * self.kernels * ROWS, self.hidden)

    def _arrange(self, features: list[str]) -> list[str]:
        series = {name.lower(): months for name, months in monthly_series(features).items() if len(months) == 12}
        wanted = [(str(name).lower(),) for name in self.variables] if self.variables else list(_USUAL_NAMES.values())
        found = [next((series[name] for name in names if name in series), {}) for names in wanted]
        if not all(found):
            raise InputError(
                "A climate-net needs twelve months each of temperature, precipitation and evapotranspiration, such as "
                f"tas_m01 to pet_m12. The complete series here are: {', '.join(series) or 'none'}. "
                "Set `variables` to the names of the three, in that order."
            )
        return [months[month] for months in found for month in range(1, 13)]

    def _learn(self, examples: "Examples", rng: np.random.Generator) -> Arrays:
        from landloom.models.adam import steps_for, train

        if (warmth := np.median(examples.x[:, :12])) > 60:
            raise InputError(f"The median temperature is {warmth:.0f}, but a climate-net needs °C. Convert it first.")
        held = examples.held_out(self.holdout, rng)
        trained, summary = train(
            _loss, (self.dropout,), self._initial(rng), examples.x, examples.matrix, held, rng,
            steps=steps_for(int(np.sum(~held)), self.batch, self.epochs, 20, 1000, 20_000),
            batch=self.batch,
            rate=self.rate,
            patience=20,
            schedule=lambda progress: np.where(progress < 0.5, 1, 0.1),
        )  # fmt: skip
        self.summary |= summary
        return jax.device_get(_fold(trained, examples.x[np.resize(rng.permutation(len(examples)), 4096)].T))

    def _initial(self, rng: np.random.Generator) -> Arrays:
        weights = {name: np.zeros(len(starts), np.float32) for name, starts in KOPPEN_THRESHOLDS.items()}
        weights |= initial_layer("convolution", 9, self.kernels, rng)
        weights |= initial_layer("biome", 2 * ROWS * self.kernels, self.hidden, rng)
        weights |= initial_layer("cover", self.hidden, self.schema.outputs, rng)
        return weights | {f"{name}.gain": np.ones_like(weights[f"{name}.bias"]) for name in _NORMALISED}

    def _forward(self, weights: Arrays, x: Any) -> Arrays:
        climate = climate_features(weights, x)
        biome = biome_features(weights, climate)
        cover = jax.nn.softmax(affine(weights, "cover", biome), axis=0)
        return self._head(weights, cover) | {"climate": climate, "biome": biome}


def _in_training(trained: Arrays, x: Any) -> tuple[Any, Arrays]:
    """Biome features under batch normalisation, and the weights that give the same without it.

    While training, thresholds are held as shifts from Köppen's. A bias before normalisation would cancel, so each
    layer's serves as the offset after it.
    """
    weights = {name: array for name, array in trained.items() if not name.endswith(".gain")}
    for name, starts in KOPPEN_THRESHOLDS.items():
        moved = np.array(starts, np.float32) + _PACE[name.split(".")[0]] * trained[name]
        weights[name] = jnp.maximum(moved, 0.1) if name.endswith(".width") else moved
    weights |= {f"{name}.bias": jnp.zeros_like(trained[f"{name}.bias"]) for name in _NORMALISED}
    folded = dict(weights)

    def normalise(name: str, sums: Any) -> Any:
        gain = trained[f"{name}.gain"] * jax.lax.rsqrt(sums.var(axis=1) + _EPSILON)
        offset = trained[f"{name}.bias"] - gain * sums.mean(axis=1)
        folded.update({f"{name}.weight": gain[:, None] * trained[f"{name}.weight"], f"{name}.bias": offset})
        return gain[:, None] * sums + offset[:, None]

    return biome_features(weights, normalised_climate_features(weights, x, normalise), normalise), folded


_fold = jit(lambda trained, x: _in_training(trained, x)[1])


def _loss(trained: Arrays, x: Any, y: Any, key: Any, dropout: float) -> Any:
    """Binary cross-entropy between each predicted fraction and the observed one."""
    biome, _ = _in_training(trained, x)
    if key is not None:
        biome = biome * jax.random.bernoulli(key, 1 - dropout, biome.shape) / (1 - dropout)
    cover = jax.nn.softmax(affine(trained, "cover", biome), axis=0).clip(1e-7, 1 - 1e-6)
    return -(y * jnp.log(cover) + (1 - y) * jnp.log1p(-cover)).mean()
