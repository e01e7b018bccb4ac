"""Models in a row, each learning from the one before."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from landloom.errors import InputError
from landloom.models.base import Arrays, Model
from landloom.models.schema import Layer, Schema

if TYPE_CHECKING:
    from landloom.models.examples import Examples

_COMPRESSORS = ("autoencoder", "conv-autoencoder", "masked-autoencoder", "guided-autoencoder", "pca")
_PASSED_ON = dict.fromkeys(_COMPRESSORS, "latent") | {"climate-net": "climate"}


@dataclass(eq=False)
class Chain(Model):
    """Encoders, then any model but XGBoost, as one model: `Chain([Autoencoder(5), Forest()])`.

    Autoencoders and PCA pass on their components, and the climate network its climate features. These never leave the
    processor's cache on their way to the map, which has the last step's layers.

    steps: The models. An encoder that is already fitted stays as it is; the others are fitted in turn, and afresh in
        every fold of `ll.evaluate`.
    """

    kind = "chain"

    steps: Sequence[Model]
    _: KW_ONLY
    scaling: str = "none"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_steps()
        encoders = self.steps[:-1]
        if not encoders or any(step.kind not in _PASSED_ON for step in encoders) or not self.steps[-1].jitted:
            raise InputError(f"A chain is one or more of {', '.join(_PASSED_ON)}, then any model but xgboost.")

    @property
    def parts(self) -> list[Model]:
        """The fitted steps."""
        parts = [replace(step) for step in self.steps]
        for index, part in enumerate(parts):
            part._schema, part.weights = Schema(**self.schema.parts[index]), _own(self.weights, index)
            part.summary = self.summary["steps"][index] if self.summary else {}
        return parts

    @property
    def layers(self) -> dict[str, Layer]:
        return self.parts[-1].layers

    @property
    def width(self) -> int:
        return max(part.width for part in self.parts)

    def examples(self, table: Any, target: Any = None, features: Any = None, **options: Any) -> "Examples":
        first, last = self.steps[0], self.steps[-1]
        learner = next((step for step in self.steps[:-1] if step.needs_target and not step.weights), last)
        if first.weights and features is None:
            features = first.features
        found = learner.examples(table, target, features, **options)
        names = first.features if first.weights else first._arrange(found.schema.features)
        return found if names == found.schema.features else learner.examples(table, target, names, **options)

    def fitted_to(self, examples: "Examples") -> Self:
        model = super().fitted_to(examples)
        if self.steps[-1].tasks == ():
            model._schema = replace(model.schema, target=None, task=None, classes=[], colors=[])
        return model

    def _check_steps(self) -> None:
        if not isinstance(self.steps, Sequence) or not all(isinstance(step, Model) for step in self.steps):
            raise InputError(f"{self.steps!r} is not a list of models. Give one such as [PCA(), Forest()].")

    def _fit_predictor(self, step: Model, examples: "Examples") -> Model:
        return (step if self.nonnegative is None else replace(step, nonnegative=self.nonnegative)).fitted_to(examples)

    def _joined(self, parts: list[Model]) -> Arrays:
        """The fitted steps' weights as one model's. Their schemas and summaries are kept too."""
        self._schema = replace(self.schema, parts=[vars(part.schema) for part in parts])
        self.summary["steps"] = [part.summary for part in parts]
        return {f"{index}/{name}": array for index, part in enumerate(parts) for name, array in part.weights.items()}

    def _learn(self, examples: "Examples", rng: np.random.Generator) -> Arrays:
        from landloom.models.running import Runner

        parts = []
        for step in self.steps[:-1]:
            parts.append(step if step.weights else step.fitted_to(examples))
            name = _PASSED_ON[step.kind]
            x = Runner(parts[-1], {name: parts[-1].layers[name]})(list(examples.x.T))[0][name].T
            names = [f"{name}_{number}" for number in range(1, x.shape[1] + 1)]
            examples = replace(examples, x=x, schema=replace(examples.schema, features=names, feature_settings={}))
        return self._joined([*parts, self._fit_predictor(self.steps[-1], examples)])

    def _forward(self, weights: Arrays, x: Any) -> Arrays:
        *encoders, last = self.parts
        for index, encoder in enumerate(encoders):
            x = encoder.apply(_own(weights, index), x)[_PASSED_ON[encoder.kind]]
        return last.apply(_own(weights, len(encoders)), x)


def _own(weights: Arrays, index: int) -> Arrays:
    return {name.partition("/")[2]: array for name, array in weights.items() if name.startswith(f"{index}/")}
