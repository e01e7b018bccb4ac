"""The protocol that every model follows.

A model is a dataclass of settings. A kind supplies `_learn`, which turns scaled examples into named arrays, and
`_forward`, which applies those to scaled pixels. Tables, scaling, heads, saving and mapping are shared.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from types import NoneType
from typing import TYPE_CHECKING, Any, ClassVar, Self, get_args

import numpy as np

from landloom.errors import InputError, unknown
from landloom.models.scaling import SCALINGS, fit_scaling
from landloom.models.schema import TASKS, Layer, Schema
from landloom.views import some, table_html

if TYPE_CHECKING:
    import pandas as pd

    from landloom.models.examples import Examples
    from landloom.read.locations import Location

Arrays = dict[str, Any]  # of NumPy, or of jax while a model is being compiled


@dataclass(eq=False)
class Model(ABC):
    """Settings that every kind has.

    scaling: "standard" (mean and deviation), "robust" (median and interquartile range), "range" (−1 to 1) or "none".
    clip: Limit scaled features to ± this.
    nonnegative: Floor predicted values at zero. By default they are if no training value is negative.
    seed: Fixes every random choice.
    """

    kind: ClassVar[str]
    tasks: ClassVar[tuple[str, ...]] = TASKS  # empty for a model that learns without labels
    needs_target: ClassVar[bool] = True
    jitted: ClassVar[bool] = True

    scaling: str = field(default="standard", kw_only=True, repr=False)
    clip: float | None = field(default=None, kw_only=True, repr=False)
    nonnegative: bool | None = field(default=None, kw_only=True, repr=False)
    seed: int = field(default=0, kw_only=True, repr=False)

    _schema: Schema | None = field(default=None, init=False, repr=False)
    weights: Arrays = field(default_factory=dict, init=False, repr=False)
    summary: dict[str, Any] = field(default_factory=dict, init=False, repr=False)  # JSON: what training found

    def __post_init__(self) -> None:
        self._check_switches()
        self._check_choice("scaling", SCALINGS)
        self._check_positive("clip")
        if not isinstance(self.seed, int | np.integer) or not 0 <= self.seed < 2**32:
            raise InputError(f"The seed {self.seed!r} must be a whole number from 0 to {2**32 - 1:,}.")

    def __str__(self) -> str:
        if (schema := self._schema) is None:
            return repr(self)
        learned = f"{len(schema.classes)} {schema.task}" if schema.classes else "values"
        of = f" of {schema.target}" if isinstance(schema.target, str) else ""
        aim = f", predicting {learned}{of}" if schema.task else ""
        return f"{self.kind} fitted to {self.summary['rows']:,} rows of {len(schema.features)} features{aim}"

    def _repr_html_(self) -> str:
        facts = {"Settings": repr(self)}
        if self._schema is not None:
            facts |= {
                "Features": some(self.features),
                "Classes": some(self.classes, 20),
                "Layers": some([*self.layers]),
            }
        title = f"{self.kind}, not fitted yet" if self._schema is None else str(self)
        return table_html(title, {name: text for name, text in facts.items() if text})

    @abstractmethod
    def _learn(self, examples: "Examples", rng: np.random.Generator) -> Arrays:
        """The weights for examples whose features are scaled. It may add findings to `summary`."""

    @abstractmethod
    def _forward(self, weights: Arrays, x: Any) -> Arrays:
        """Each layer for scaled `[feature, pixel]`. Classes are indices."""

    def fit(
        self,
        table: Any,
        target: str | Sequence[str] | None = None,
        features: Sequence[str] | None = None,
        *,
        task: str | None = None,
        validation: Any = None,
        colors: Mapping[Any, str] | None = None,
        uncertainty: Any = False,
    ) -> Self:
        """Learn from the complete rows of a table. Returns the fitted model, which a later `fit` leaves alone.

        table: A data frame, such as `ll.sample` returns, or a file.
        target: The column to predict, or several that hold the fractions of classes.
        features: Columns, or patterns such as "NDVI_*". By default those that `sample` made, or else the numeric
            columns other than coordinates, dates, ids and `count`.
        task: "values", "classes" or "fractions". By default text, and whole numbers with few values, are classes.
        validation: A column or array that is True for the rows on which networks stop training.
        colors: "#rrggbb" for each class, for the map's legend.
        uncertainty: Also cross-validate, so that maps can have prediction intervals and an area of applicability.
            True uses `ll.evaluate`'s default folds; a `Split`, or the name of one, chooses others.
        """
        from landloom.models.examples import as_table, features_beside_groups
        from landloom.splits import Split

        table = as_table(table)
        if uncertainty:
            by = None if uncertainty is True else uncertainty
            split = by if isinstance(by, Split) else Split(by, seed=self.seed)
            features = features_beside_groups(table, features, target, split)
        examples = self.examples(table, target, features, task=task, validation=validation, colors=colors)
        fitted = self.fitted_to(examples)
        if uncertainty:
            from landloom.models.uncertainty import calibrate

            fitted.weights |= calibrate(fitted, examples, split)
        self._schema, self.weights, self.summary = fitted.schema, fitted.weights, fitted.summary
        return fitted

    def examples(
        self,
        table: Any,
        target: str | Sequence[str] | None = None,
        features: Sequence[str] | None = None,
        *,
        task: str | None = None,
        validation: Any = None,
        colors: Mapping[Any, str] | None = None,
    ) -> "Examples":
        """A table as this model would learn from it. The arguments are those of `fit`."""
        from landloom.models import examples as tables

        table = tables.as_table(table)
        columns = tables.choose_target(table, target)
        if columns is None and self.needs_target:
            raise InputError(f"A {self.kind} model needs a target: name the column to predict.")
        marks = [validation] if isinstance(validation, str) else []
        names = self._arrange(tables.choose_features(table, features, columns, marks))
        columns = columns if self.tasks else None
        only = self.tasks[0] if len(self.tasks) == 1 else None
        task = tables.choose_task(table, columns, task or only)
        if task is not None and task not in self.tasks:
            raise InputError(f"{target!r} holds {task}, but a {self.kind} model learns {' or '.join(self.tasks)}.")
        found = tables.read_examples(table, columns, names, task, validation)
        if task == "classes" and found.schema.outputs < 2 and self.needs_target:
            raise InputError(f"{target!r} has only one class, {found.schema.classes[0]!r}. Add another, or use oc-svm.")
        return found if colors is None else replace(found, schema=found.schema.coloured(colors))

    def fitted_to(self, examples: "Examples") -> Self:
        """A new model with these settings, fitted to examples."""
        model = replace(self)
        model._schema, model.summary = examples.schema, {"rows": len(examples)}
        scaling = fit_scaling(examples.x, self.scaling)
        scaled = replace(examples, x=np.ascontiguousarray(model._scaled(scaling, examples.x.T).T))
        weights = scaling | model._learn(scaled, np.random.default_rng(self.seed))
        if examples.schema.task == "values":
            floored = examples.y.min() >= 0 if self.nonnegative is None else self.nonnegative
            weights["target.floor"] = np.array([0 if floored else -np.inf], np.float32)
        model.weights = {name: np.ascontiguousarray(array) for name, array in weights.items()}
        return model

    def predict(self, table: Any) -> np.ndarray:
        """The main layer for each row of a table: a value, a label, or a row of fractions or components.

        A row that lacks a feature gets NaN, or None for a label. `ll.predict` gives every layer, and makes maps.
        """
        from landloom.models.running import predict_rows

        main = next(iter(self.layers))
        return predict_rows(self, table, [main])[main]

    def save(self, folder: "Location", storage_options: Mapping[str, Any] | None = None) -> None:
        """Write the model to a folder or URL, for `ll.models.load`. Only another model is ever replaced."""
        from landloom.models.saving import save

        save(self, folder, storage_options)

    @property
    def schema(self) -> Schema:
        if self._schema is None:
            raise InputError(f"This {self.kind} model is not fitted yet. Call `fit` first.")
        return self._schema

    @property
    def features(self) -> list[str]:
        return self.schema.features

    @property
    def classes(self) -> list[Any]:
        return self.schema.classes

    @property
    def settings(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self) if item.init}

    @property
    def description(self) -> dict[str, Any]:
        """All but the weights and the summary."""
        return {"kind": self.kind, "settings": self.settings, **asdict(self.schema)}

    @property
    def layers(self) -> dict[str, Layer]:
        """What the model can put on a map. The first is the main one."""
        schema = self.schema
        if schema.task == "values":
            return {"prediction": Layer(f"predicted {schema.target}")}
        if schema.task == "fractions":
            return {"prediction": Layer("predicted fraction", "class", schema.classes)}
        return {
            "prediction": Layer(f"predicted {schema.target}", classes=schema.classes, colors=schema.colors),
            "confidence": Layer("probability of the predicted class"),
            "probability": Layer("probability of each class", "class", schema.classes, optional=True),
        }

    @property
    def width(self) -> int:
        """The most numbers that one pixel becomes on its way through the model."""
        return max(len(array) for name, array in self.weights.items() if not name.startswith("uncertainty."))

    def apply(self, weights: Arrays, pixels: Any) -> Arrays:
        """Each layer for `[feature, pixel]` in physical units."""
        return self._forward(weights, self._scaled(weights, pixels))

    def with_weights(self, changed: Arrays) -> Self:
        """A copy in which some arrays are replaced."""
        model = copy.copy(self)
        model.weights = self.weights | changed
        return model

    def _arrange(self, features: list[str]) -> list[str]:
        """The features in the order that the model needs."""
        return features

    def _scaled(self, weights: Arrays, pixels: Any) -> Any:
        if self.scaling != "none":
            pixels = (pixels - weights["scaling.centre"][:, None]) * (1 / weights["scaling.scale"][:, None])
        return pixels if self.clip is None else pixels.clip(-self.clip, self.clip)

    def _head(self, weights: Arrays, outputs: Any) -> Arrays:
        """A supervised model's layers, from `[output, pixel]` of values or probabilities."""
        xp = outputs.__array_namespace__()
        if self.schema.task == "values":
            return {"prediction": xp.maximum(outputs[0], weights["target.floor"])}
        if self.schema.task == "fractions":
            return {"prediction": outputs}
        best = outputs.max(axis=0)
        # XLA does not vectorise `argmax`.
        ranks = xp.arange(len(outputs), dtype=xp.int32)[:, None]
        winner = xp.where(outputs == best, ranks, len(outputs) - 1).min(axis=0)
        return {"prediction": winner, "confidence": best, "probability": outputs}

    def _by_feature(self, values: Any, name: str) -> "pd.Series":
        import pandas as pd

        return pd.Series(values, pd.Index(self.features, name="feature"), float, name)

    def _check_switches(self) -> None:
        """Only settings that are annotated so may be None, True or False, and a switch may be nothing else."""
        for item in (item for item in fields(self) if item.init):
            value, kinds = getattr(self, item.name), {*get_args(item.type)} or {item.type}
            if kinds <= {bool, NoneType} and value not in (True, False, None):
                raise InputError(f"{item.name}={value!r} must be true or false.")
            if isinstance(value, bool | NoneType) and type(value) not in kinds:
                raise InputError(f"{item.name} cannot be {value}. Give it another value, or leave it out.")

    def _check_choice(self, name: str, choices: Collection[Any]) -> None:
        if getattr(self, name) not in list(choices):
            raise unknown(name, getattr(self, name), choices)

    def _check_positive(self, *names: str, whole: bool = False) -> None:
        kinds = (int, np.integer) if whole else (int, float, np.number)
        for name in names:
            value = getattr(self, name)
            if value is not None and not (isinstance(value, kinds) and 0 < value < np.inf):
                raise InputError(f"{name}={value!r} must be a {'whole ' * whole}number above 0.")

    def _check_share(self, name: str) -> None:
        value = getattr(self, name)
        if value is not None and not (isinstance(value, int | float) and 0 <= value < 1):
            raise InputError(f"{name}={value!r} must be a share from 0 up to 1, such as 0.1.")

    def _sizes(self, name: str, most: int = 8192) -> tuple[int, ...]:
        """A setting that is one size or several, as a tuple."""
        value = getattr(self, name)
        sizes = tuple(np.array(value, object).ravel().tolist())
        if not all(isinstance(size, int | np.integer) and 0 < size <= most for size in sizes):
            raise InputError(f"{name}={value!r} must be whole numbers from 1 to {most}, such as (64, 64).")
        return tuple(map(int, sizes))
