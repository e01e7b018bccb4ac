"""Models side by side, whose predictions are averaged."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from landloom.errors import InputError
from landloom.models.base import Arrays, Model
from landloom.models.chain import Chain, _own

if TYPE_CHECKING:
    from landloom.models.examples import Examples


@dataclass(eq=False)
class Blend(Chain):
    """The mean of several models of values or fractions, as one model: `Blend([Forest(), MLP()])`.

    Models of unlike kinds make unlike errors, some of which cancel.

    steps: The models, of any kind but XGBoost. Each is fitted to the same rows and features.
    """

    kind = "blend"
    tasks = ("values", "fractions")

    def __post_init__(self) -> None:
        Model.__post_init__(self)
        self._check_steps()
        if len(self.steps) < 2 or not all(step.jitted and "values" in step.tasks for step in self.steps):
            raise InputError("A blend is two or more models that predict values, of any kind but xgboost.")

    def examples(self, table: Any, target: Any = None, features: Any = None, **options: Any) -> "Examples":
        return Model.examples(self, table, target, features, **options)

    def _learn(self, examples: "Examples", rng: np.random.Generator) -> Arrays:
        return self._joined([self._fit_predictor(step, examples) for step in self.steps])

    def _forward(self, weights: Arrays, x: Any) -> Arrays:
        each = [part.apply(_own(weights, index), x)["prediction"] for index, part in enumerate(self.parts)]
        return self._head(weights, (sum(each[1:], each[0]) / len(each)).reshape(self.schema.outputs, -1))
