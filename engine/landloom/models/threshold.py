"""A threshold on one feature, given or found in its histogram."""

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from landloom.errors import InputError
from landloom.models.base import Arrays, Model
from landloom.models.schema import Layer

if TYPE_CHECKING:
    from landloom.models.examples import Examples


def valley_emphasis(values: Any, bins: int = 256) -> float:
    """The value that divides a histogram in two, by Otsu's method with a preference for valleys (Ng 2006).

    It maximises (1 − p)(w₁m₁² + w₂m₂²), where p is the share of the values in the threshold's bin, and w and m are
    the share and the mean bin number of each side. It always finds a threshold, even where there is only one class.

    Args:
        values: Numbers of any shape. Those that are not finite are left out.
        bins: Equal bins from the lowest value to the highest.
    """
    values = np.asarray(values, float)
    values = values[np.isfinite(values)]
    if not values.size or values.min() == values.max():
        raise InputError("A threshold needs at least two different values, and there are not.")
    if not isinstance(bins, int | np.integer) or bins < 2:
        raise InputError(f"bins={bins!r} must be a whole number from 2, such as 256.")
    counts, edges = np.histogram(values, bins)
    below, moment = np.cumsum(counts), np.cumsum(counts * np.arange(bins), dtype=float)
    sides = moment[:-1] ** 2 / below[:-1] + (moment[-1] - moment[:-1]) ** 2 / (values.size - below[:-1])
    merit = (1 - counts[:-1] / values.size) * sides
    best = np.flatnonzero(merit == merit.max())  # every bin of an empty valley is as good, so take its middle
    return float(edges[best[len(best) // 2] + 1])


@dataclass(eq=False)
class Threshold(Model):
    """1 where a feature is below a level, and 0 elsewhere. It learns without labels.

    level: In the feature's own units. By default `valley_emphasis` finds it.
    """

    kind = "threshold"
    tasks = ()
    needs_target = False

    level: float | None = None
    _: KW_ONLY
    scaling: str = "none"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_choice("scaling", ("none",))
        if self.level is not None and not (isinstance(self.level, int | float | np.number) and np.isfinite(self.level)):
            raise InputError(f"level={self.level!r} must be a number, such as -22.")

    @property
    def layers(self) -> dict[str, Layer]:
        return {"prediction": Layer("side of the threshold", classes=(0, 1), names=("above", "below"))}

    def _arrange(self, features: list[str]) -> list[str]:
        if len(features) > 1:
            raise InputError(f"A threshold divides one feature, not {len(features)}. Name one, such as {features[0]}.")
        return features

    def _learn(self, examples: "Examples", rng: np.random.Generator) -> Arrays:
        self.summary["level"] = valley_emphasis(examples.x) if self.level is None else float(self.level)
        return {"level": np.array([self.summary["level"]], np.float32)}

    def _forward(self, weights: Arrays, x: Any) -> Arrays:
        return {"prediction": (x[0] < weights["level"]).astype(np.int32)}
