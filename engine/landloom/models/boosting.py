"""Gradient-boosted trees, fitted and applied by XGBoost."""

from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from landloom.errors import InputError
from landloom.models.base import Arrays, Model
from landloom.models.scaling import magnification
from landloom.models.threads import cores

if TYPE_CHECKING:
    import pandas as pd

    from landloom.models.examples import Examples

SMALL_TABLE = 1000


@dataclass(eq=False)
class XGBoost(Model):
    """Boosted trees for values, classes or fractions. With validation rows, `fit` stops when they no longer gain.

    trees: Rounds of boosting.
    depth: Of each tree.
    rate: The learning rate. By default 0.03 for up to 1,000 rows, and 0.1 for more.
    params: Any of XGBoost's own parameters, which outrank these.
    """

    kind = "xgboost"
    jitted = False

    trees: int = 200
    _: KW_ONLY
    depth: int = 6
    rate: float | None = None
    params: dict[str, Any] = field(default_factory=dict)
    scaling: str = "none"

    _loaded: tuple[Any, Any] = field(default=(None, None), init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_positive("trees", "depth", whole=True)
        self._check_positive("rate")
        if not isinstance(self.params, dict):
            raise InputError(f'params={self.params!r} must name XGBoost\'s parameters, as {{"gamma": 1}} does.')

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_loaded": (None, None)}  # `weights` holds the same trees

    @property
    def booster(self) -> Any:
        """The `xgboost.Booster`. It predicts a target of tiny values times `weights["target.gain"]`."""
        return self._booster(self.weights["booster"])

    @property
    def importance(self) -> "pd.Series":
        """Each feature's share of the total gain."""
        gains = self.booster.get_score(importance_type="total_gain")
        shares = np.array([gains.get(f"f{index}", 0) for index in range(len(self.features))], float)
        return self._by_feature(shares / (shares.sum() or 1), "importance")

    def _learn(self, examples: "Examples", rng: np.random.Generator) -> Arrays:
        import xgboost

        held = examples.held_out(0, rng)
        gain = magnification(np.std(examples.y - examples.y[0]), 0.01) if self.schema.task == "values" else 1
        rows, checked = (xgboost.DMatrix(examples.x[part], examples.y[part] * gain) for part in (~held, held))
        stopping: dict[str, Any] = (
            {"evals": [(checked, "validation")], "early_stopping_rounds": 20} if held.any() else {}
        )
        try:
            booster = xgboost.train(self._parameters(examples), rows, self.trees, verbose_eval=False, **stopping)
        except xgboost.core.XGBoostError as error:
            raise InputError(f"XGBoost refused params={self.params}: {str(error).splitlines()[0]}") from None
        booster = booster[: booster.best_iteration + 1] if stopping else booster
        self.summary["trees"] = booster.num_boosted_rounds()
        magnified = {} if gain == 1 else {"target.gain": np.array([gain], np.float32)}
        return magnified | {"booster": np.frombuffer(booster.save_raw("ubj"), np.uint8)}

    def _parameters(self, examples: "Examples") -> dict[str, Any]:
        small = len(examples) <= SMALL_TABLE
        chosen: dict[str, Any] = {
            "max_depth": self.depth,
            "eta": self.rate or (0.03 if small else 0.1),
            "subsample": 0.7,
            "colsample_bynode": 1 / 3 if len(self.features) >= 6 else 1,
            "seed": self.seed,
            "nthread": cores() if examples.x.size > 100_000 else 1,
        }
        if self.schema.task != "classes":
            chosen["min_child_weight"] = min(3, len(examples) // 10)
        elif self.schema.outputs == 2:
            chosen["objective"] = "binary:logistic"
        else:
            chosen |= {"objective": "multi:softprob", "num_class": self.schema.outputs}
        if "objective" in chosen and self.params.get("objective", chosen["objective"]) != chosen["objective"]:
            raise InputError(
                f"The objective {self.params['objective']!r} does not give these classes' probabilities. "
                "Leave it out, or set the task to values."
            )
        return chosen | self.params

    def _forward(self, weights: Arrays, x: Any) -> Arrays:
        rows = np.ascontiguousarray(x.T)
        outputs = self._booster(weights["booster"]).inplace_predict(rows).reshape(len(rows), -1).T
        if "target.gain" in weights:
            outputs = outputs / weights["target.gain"]
        elif self.schema.task == "fractions":
            outputs = np.maximum(outputs, 1e-9)
            outputs = outputs / outputs.sum(axis=0)
        elif len(outputs) < self.schema.outputs:
            outputs = np.concatenate([1 - outputs, outputs])
        return self._head(weights, np.ascontiguousarray(outputs))

    def _booster(self, saved: np.ndarray) -> Any:
        import xgboost

        if self._loaded[0] is not saved:
            booster = xgboost.Booster(model_file=bytearray(saved))
            booster.set_param({"nthread": 1})  # tasks already use every core
            self._loaded = saved, booster
        return self._loaded[1]
