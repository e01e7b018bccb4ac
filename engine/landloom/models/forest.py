"""The random forest. scikit-learn grows the trees, which are then kept and applied as plain arrays."""

import threading
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from landloom import limits
from landloom.errors import InputError
from landloom.kernels.trees import forest_mean
from landloom.models.base import Arrays, Model
from landloom.models.scaling import magnification

if TYPE_CHECKING:
    import pandas as pd

    from landloom.models.examples import Examples

# scikit-learn swaps the process's warning filters around each tree, so two fits at once trip over each other.
# Forests take turns, each on all cores.
_growing = threading.Lock()


@dataclass(eq=False)
class Forest(Model):
    """A random forest for values, classes or fractions.

    trees: How many.
    leaf: The fewest rows in a leaf. By default 1, or 3 for values or fractions in more than 1,000 rows.
    depth: The most splits from root to leaf. By default there is no limit.
    tried: The share of the features that each split tries. By default their square root for classes, else a third.
    extra: Grow extremely randomised trees (Geurts et al. 2006): each on all rows, with cuts drawn at random. Their
        mean is smoother, which suits values from few rows.
    """

    kind = "forest"

    trees: int = 200
    _: KW_ONLY
    leaf: int | None = None
    depth: int | None = None
    tried: float | None = None
    extra: bool = False
    scaling: str = "none"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_positive("trees", "leaf", "depth", whole=True)
        self._check_positive("tried")
        if (self.tried or 0) > 1:
            raise InputError(f"tried={self.tried} must be a share of the features, up to 1.")

    @property
    def importance(self) -> "pd.Series":
        """Each feature's share of the decrease in impurity."""
        return self._by_feature(self.summary["importance"], "importance")

    @property
    def width(self) -> int:
        return len(self.features) + self.schema.outputs

    def _learn(self, examples: "Examples", rng: np.random.Generator) -> Arrays:
        from sklearn import ensemble

        classes = self.schema.task == "classes"
        kind = ("ExtraTrees" if self.extra else "RandomForest") + ("Classifier" if classes else "Regressor")
        forest = getattr(ensemble, kind)(
            self.trees,
            min_samples_leaf=self.leaf or (1 if classes or len(examples) <= 1000 else 3),
            max_depth=self.depth,
            max_features=float(self.tried) if self.tried else "sqrt" if classes else 1 / 3,
            random_state=self.seed,
            n_jobs=limits.threads() if examples.x.size > 20_000 else 1,
        )
        x = np.asfortranarray(examples.x)  # a split reads one feature of many rows
        zoom, gain = magnification(np.abs(x).max(axis=0), 1e-3), magnification(np.abs(examples.y).max(), 1e-3)
        with _growing:
            forest.fit(x * zoom, examples.y if classes else examples.y * gain)
        trees = [estimator.tree_ for estimator in forest.estimators_]
        shares = np.mean([tree.compute_feature_importances() for tree in trees], axis=0)
        self.summary["importance"] = (shares / (shares.sum() or 1)).tolist()
        arrays = _flatten(trees)
        arrays["threshold"] /= zoom[arrays["feature"]]
        arrays["value"] /= gain
        if classes:  # a fold's training rows may lack a class
            values = np.zeros((len(arrays["value"]), self.schema.outputs), np.float32)
            values[:, forest.classes_] = arrays["value"]
            arrays["value"] = values
        return arrays

    def _forward(self, weights: Arrays, x: Any) -> Arrays:
        return self._head(weights, forest_mean(weights, x))


def _flatten(trees: list[Any]) -> Arrays:
    """scikit-learn's trees in the layout of `forest_mean`."""
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    parts = [_renumbered(tree, root) for tree, root in zip(trees, roots, strict=True)]
    # Nodes that nothing leads to round the count up, so that the forests of different folds share a compiled shape.
    nodes = sum(tree.node_count for tree in trees)
    spare = np.zeros(-nodes % 2 ** max(0, nodes.bit_length() - 3), int)
    arrays = {name: np.concatenate([*(part[name] for part in parts), parts[0][name][spare]]) for name in parts[0]}
    return arrays | {"root": roots.astype(np.uint32), "depth": np.array([tree.max_depth for tree in trees], np.int32)}


def _renumbered(tree: Any, root: int) -> Arrays:
    """One tree's nodes, numbered from `root` with every pair of children side by side."""
    left, threshold = tree.children_left.copy(), tree.threshold.copy()  # gathered once from their wide records
    splits = left >= 0
    order = np.concatenate([[0], np.column_stack([left, tree.children_right])[splits].ravel()])
    first = np.empty(len(order), np.uint32)  # each split's left child, or a leaf's own place
    first[order] = np.arange(root, root + len(order))
    first[splits] = first[left[splits]]
    # The largest float32 at or below a threshold divides float32 features exactly as the threshold does.
    rounded = threshold.astype(np.float32)
    np.nextafter(rounded, np.float32(-np.inf), out=rounded, where=rounded > threshold)
    return {
        "child": first[order],
        "feature": np.where(splits, tree.feature, 0)[order].astype(np.uint32),
        "threshold": np.where(splits, rounded, np.float32(np.inf))[order],
        "value": tree.value.reshape(len(order), -1).astype(np.float32).take(order, axis=0),
    }
