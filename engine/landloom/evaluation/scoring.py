"""Cross-validation of a model, beside a naive baseline."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from landloom.errors import InputError
from landloom.evaluation.metrics import NAMES, Scores, records, score, score_groups
from landloom.models.base import Model
from landloom.models.crossing import cross_predict
from landloom.models.examples import Examples, as_table, features_beside_groups
from landloom.models.kinds import create
from landloom.splits import Folds, Split
from landloom.views import table_html

MOST_GROUPS = 1000  # with more, scores are listed for each fold


@dataclass(frozen=True, repr=False)
class Evaluation:
    """How a model did on rows that it never saw. Print it, or take a score by name, as in `result["r2"]`."""

    model: str
    target: str | list[str]
    task: str
    features: list[str]
    split: str
    scores: Scores  # of all held-out rows together
    baseline: Scores  # of the training rows' mean, or the whole table's commonest class
    by_group: pd.DataFrame  # scores for each block, group or year; for a random split, each fold
    predictions: pd.DataFrame  # observed, predicted, baseline, fold and group, with the table's index
    importance: pd.Series | None  # the rise in RMSE, or in the share of wrong classes, when a feature is shuffled

    def __getitem__(self, name: str) -> float:
        return self.scores[name]

    def __repr__(self) -> str:
        parts = [f"{self._headline()}\n{self.split}; 95% intervals in brackets", self._comparison().to_string()]
        if self.scores.by_class is not None and self.scores.confusion is not None:
            parts.append(self.scores.by_class.to_string(float_format="{:.3f}".format, na_rep="-"))
            parts += [self.scores.confusion.to_string()] * (len(self.scores.confusion) <= 12)
        if self.importance is not None:
            top = self.importance.nlargest(15).rename_axis(None).to_string(float_format="{:.4g}".format)
            parts.append(f"Rise in error when a feature is shuffled\n{top}")
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        frames = [self._comparison(), self.scores.by_class]
        if self.scores.confusion is not None and len(self.scores.confusion) <= 20:
            frames.append(self.scores.confusion)
        if self.importance is not None:
            frames.append(self.importance.nlargest(15).to_frame("rise in error when shuffled"))
        facts = {"Held out": self.split, "In brackets": "95% intervals"}
        return table_html(self._headline(), facts, *(frame for frame in frames if frame is not None))

    def _headline(self) -> str:
        target = self.target if isinstance(self.target, str) else f"{len(self.target)} fractions"
        return (
            f"{self.model} predicting {target} from {len(self.features)} features; {self.scores.rows:,} held-out rows"
        )

    def _comparison(self) -> pd.DataFrame:
        naive = "commonest class" if self.task == "classes" else "training mean"
        sides = {self.model: self.scores, f"baseline: {naive}": self.baseline}
        return pd.DataFrame({side: {NAMES.get(n, n): scores.text(n) for n in scores} for side, scores in sides.items()})

    def to_dict(self) -> dict[str, Any]:
        """All but the predictions, as JSON values."""
        found = {name: getattr(self, name) for name in ("model", "target", "task", "features", "split")}
        found |= self.scores.to_dict() | {"baseline": self.baseline.to_dict(), "by_group": records(self.by_group)}
        return found if self.importance is None else found | {"importance": self.importance.to_dict()}


def evaluate(
    model: Model | str,
    table: Any,
    target: str | Sequence[str],
    features: Sequence[str] | None = None,
    *,
    split: str | Split | None = None,
    group: str | None = None,
    folds: int | None = None,
    block_size: float | None = None,
    buffer: float | None = None,
    task: str | None = None,
    positive: Any = None,
    importance: bool = False,
    seed: int = 0,
) -> Evaluation:
    """Fit a model afresh for each fold of a table, and score it on the rows held out. The model itself is not changed.

    model: A model, or the name of a kind.
    table, target, features, task: As in `Model.fit`.
    split: "blocks", "group", "year" or "random", or a column of groups. By default spatial blocks where the table has
        coordinates. A polygon's pixels stay in one fold.
    group, folds, block_size, buffer: See `Split`.
    positive: The class that precision, recall, F1 and IoU are about. By default they are means over the classes.
    importance: Also measure each feature's permutation importance, on the held-out rows.
    seed: Fixes the folds and the bootstrap.
    """
    if not isinstance(model, Model | str):
        raise InputError('The first argument must be a model, such as MLP() or "mlp", and the second a table.')
    model, table = create(model) if isinstance(model, str) else model, as_table(table)
    options: dict[str, Any] = {"group": group, "folds": folds, "block_size": block_size, "buffer": buffer}
    split = split if isinstance(split, Split) else Split(split, seed=seed)
    split = replace(split, **{name: value for name, value in options.items() if value is not None})
    examples = model.examples(table, target, features_beside_groups(table, features, target, split), task=task)
    schema = examples.schema
    if schema.task is None or schema.target is None:
        raise InputError(
            f"This {model.kind} model predicts no target, so it cannot be scored against {target!r}. Choose a kind "
            "that does, such as forest, and a target with at least two classes or values."
        )
    if positive is not None and schema.task == "values":
        raise InputError(
            f"{target!r} holds values, so {positive!r} is no class. Leave it out, or set the task to classes."
        )
    positive = None if positive is None else schema.find_class(positive)
    dealt = split(examples.table)
    held = cross_predict(model, examples, dealt, importance)
    observed, predicted, baseline = (_labelled(examples, y) for y in (examples.y, held.predicted, held.baseline))
    common: dict[str, Any] = {"task": schema.task, "positive": positive}
    pooled: dict[str, Any] = common | {"groups": dealt.groups, "classes": schema.classes or None, "seed": seed}
    by_fold = dealt.random or len(pd.unique(dealt.groups)) > MOST_GROUPS
    rises = None if held.importance is None else np.average(held.importance, axis=0, weights=np.bincount(dealt.fold))
    return Evaluation(
        model=model.kind,
        target=schema.target,
        task=schema.task,
        features=schema.features,
        split=dealt.about,
        scores=score(observed, predicted, **pooled),
        baseline=score(observed, baseline, **pooled),
        by_group=score_groups(observed, predicted, dealt.fold if by_fold else dealt.groups, **common),
        predictions=_predictions(examples, dealt, observed=observed, predicted=predicted, baseline=baseline),
        importance=None
        if rises is None
        else pd.Series(rises, pd.Index(schema.features, name="feature"), name="importance"),
    )


def _labelled(examples: Examples, y: np.ndarray) -> Any:
    """Class indices as labels, and fractions under their names."""
    classes = pd.Index(examples.schema.classes)
    if examples.schema.task == "fractions":
        return pd.DataFrame(y, columns=classes)
    return classes.to_numpy()[y] if examples.schema.task == "classes" else y


def _predictions(examples: Examples, folds: Folds, **sides: Any) -> pd.DataFrame:
    """Fractions are given as the largest one's class, and then as `predicted_NAME` for each."""
    columns = dict(sides)
    if examples.schema.task == "fractions":
        columns = {side: shares.idxmax(axis=1).to_numpy() for side, shares in sides.items()}
        columns |= {f"predicted_{name}": share.to_numpy() for name, share in sides["predicted"].items()}
    return pd.DataFrame(columns | {"fold": folds.fold, "group": folds.groups}, examples.table.index)
