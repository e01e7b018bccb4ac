"""One-class models, which learn what one class looks like and flag whatever is unlike it."""

import logging
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from landloom.errors import InputError
from landloom.kernels import lattices
from landloom.kernels.distances import gaussian_sum
from landloom.models.base import Arrays, Model
from landloom.models.schema import Label, Layer
from landloom.models.som import SOM

if TYPE_CHECKING:
    from landloom.models.examples import Examples


@dataclass(eq=False, kw_only=True)
class OneClass(Model):
    """Without a target, every row is an inlier and the map has 0 for "inlier" and 1 for "outlier".

    With a target of two classes, only the rows of one are learned, and outliers get the other's label.
    The layer `score` is positive for outliers.

    inlier: The class to learn. By default the commoner.
    outliers: The share of that class to leave outside the boundary.
    """

    tasks = ("classes",)
    needs_target = False

    inlier: Label | None = None
    outliers: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_share("outliers")
        self._check_positive("outliers")

    def examples(self, *arguments: Any, **options: Any) -> "Examples":
        """A table with its inlier class first, so that every fold learns the same one."""
        found = super().examples(*arguments, **options)
        schema = found.schema
        if len(schema.classes) < 2:
            return replace(found, schema=replace(schema, target=None, task=None, classes=[], colors=[]))
        if len(schema.classes) > 2:
            raise InputError(
                f"{schema.target!r} has {schema.outputs} classes, but {self.kind} tells only two apart. Merge them."
            )
        if self.inlier is None:
            first = int(found.y.mean() > 0.5)
            logging.getLogger("landloom").warning("Learning %r, the commoner class.", schema.classes[first])
        else:
            first = schema.classes.index(schema.find_class(self.inlier))
        swapped = replace(schema, classes=schema.classes[::-1], colors=schema.colors[::-1])
        return replace(found, schema=swapped, y=1 - found.y) if first else found

    def fitted_to(self, examples: "Examples") -> Self:
        inliers = np.flatnonzero(examples.y == 0)
        if len(inliers) < 2:
            raise InputError(f"Too few rows: {len(inliers)} of the inlier class cannot show its spread. Add labels.")
        return super().fitted_to(examples.take(inliers))

    @property
    def layers(self) -> dict[str, Layer]:
        schema = self.schema
        verdict = Layer(f"predicted {schema.target}", classes=schema.classes, colors=schema.colors)
        unlabelled = Layer("unlike the training rows", classes=(0, 1), names=("inlier", "outlier"))
        return {"prediction": verdict if schema.classes else unlabelled, "score": Layer("above 0 for an outlier")}

    def _verdict(self, score: Any) -> Arrays:
        return {"prediction": (score > 0).astype(np.int32), "score": score}


@dataclass(eq=False)
class OneClassSOM(OneClass, SOM):
    """A `SOM` of one class. An outlier is further from its nearest unit than all but `outliers` of that class.

    See `OneClass` and `SOM` for the settings.
    """

    kind = "oc-som"
    tasks = ("classes",)

    shape: Sequence[int] | int = (6, 6)

    def _learn(self, examples: "Examples", rng: np.random.Generator) -> Arrays:
        codebook = super()._learn(examples, rng)["codebook"]
        distances = np.linalg.norm(examples.x - codebook[lattices.two_nearest(examples.x, codebook)[0]], axis=1)
        return {"codebook": codebook, "limit": np.quantile(distances, [1 - self.outliers]).astype(np.float32)}

    def _forward(self, weights: Arrays, x: Any) -> Arrays:
        return self._verdict(super()._forward(weights, x)["distance"] - weights["limit"])


@dataclass(eq=False)
class OneClassSVM(OneClass):
    """Schölkopf's one-class support vector machine with a Gaussian kernel, fitted by scikit-learn.

    spread: The kernel's σ among the scaled features. By default √(features / 2), which is 1 for two features.
    rows: The most rows to learn from, drawn at random, because the time grows with their square.

    See `OneClass` for the other settings.
    """

    kind = "oc-svm"

    _: KW_ONLY
    spread: float | None = None
    rows: int = 20_000

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_positive("spread")
        self._check_positive("rows", whole=True)

    def _learn(self, examples: "Examples", rng: np.random.Generator) -> Arrays:
        from sklearn import svm

        x = examples.x if len(examples) <= self.rows else rng.choice(examples.x, self.rows, replace=False)
        gamma = 1 / len(self.features) if self.spread is None else 0.5 / self.spread**2
        machine = svm.OneClassSVM(nu=self.outliers, gamma=gamma).fit(x)
        self.summary["vectors"] = count = len(machine.support_)
        spare = -count % 64  # vectors of no weight, so that folds share one compiled shape
        arrays = {
            "vectors": np.pad(machine.support_vectors_, ((0, spare), (0, 0)), "edge"),
            "coefficients": np.pad(machine.dual_coef_[0], (0, spare)),
            "gamma": [gamma],
            "limit": -machine.intercept_,
        }
        return {name: np.asarray(array, np.float32) for name, array in arrays.items()}

    def _forward(self, weights: Arrays, x: Any) -> Arrays:
        return self._verdict(
            weights["limit"] - gaussian_sum(weights["vectors"], weights["coefficients"], weights["gamma"], x)
        )
