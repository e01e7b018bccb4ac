"""The models, and their scores on samples that they never saw."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from landloom.errors import InputError
from landloom.evaluation.metrics import Scores, score
from landloom.models.base import Model
from landloom.models.blend import Blend
from landloom.models.crossing import cross_predict
from landloom.models.forest import Forest
from landloom.models.linear import Linear
from landloom.models.mlp import MLP
from landloom.models.threads import in_threads
from landloom.splits import BLOCKS, Folds, Split
from landloom.studies.salinity.samples import Samples

MEAN, DISTANCE = "Training mean", "Inverse distance, no imagery"
LINEAR, NETWORK, BLEND = "Stepwise linear regression", "The paper's network", "Trees and network, blended"
PAPER_SPLITS = 50
LEFT_OUT_IN_TURN = 500  # the most samples for which each block is a fold of its own
NEIGHBOURS = 1000  # the nearest samples that inverse distance weighs


class Candidate(NamedTuple):
    model: Model
    features: list[str]


@dataclass(frozen=True)
class Comparison:
    protocol: str
    scores: dict[str, Scores]
    predictions: pd.DataFrame  # `observed` and each model's, for the held-out samples
    best: str
    spread: pd.DataFrame = field(default_factory=pd.DataFrame)  # R² in each of the paper's splits


def candidates(samples: Samples, paper: bool) -> dict[str, Candidate]:
    trees, smooth = Forest(leaf=2, extra=True), MLP(37, activation="tanh", solver="scg")
    every = {
        MEAN: Candidate(Linear(stepwise=True, enter=0), samples.spectra.paper),  # no feature ever enters
        LINEAR: Candidate(Linear(stepwise=True), samples.spectra.paper),
        NETWORK: Candidate(MLP(37, activation="tanh", solver="lm", penalty=0, holdout=0.25), samples.spectra.paper),
    }
    return every if paper else every | {BLEND: Candidate(Blend([trees, smooth]), samples.context)}


def fit(candidate: Candidate, table: pd.DataFrame, target: str, **options: Any) -> Model:
    return replace(candidate.model).fit(table, target, candidate.features, task="values", **options)


def on_blocks(samples: Samples) -> Comparison:
    table, folds = samples.table, _folds(samples.table)
    predictions = pd.DataFrame({"observed": table[samples.target]})
    for name, (model, features) in candidates(samples, paper=False).items():
        examples = model.examples(table, samples.target, features, task="values")
        predictions[name] = cross_predict(model, examples, folds).predicted
    best = min(predictions.columns[1:], key=lambda name: ((predictions[name] - predictions.observed) ** 2).sum())
    if folds.places is not None:
        predictions.insert(2, DISTANCE, _inverse_distance(predictions.observed.to_numpy(), folds))
    return Comparison(folds.about, _scores(predictions, folds.groups), predictions, best)


def as_in_paper(samples: Samples) -> Comparison:
    """One random 60/20/20 split, and how the score varies over many more."""
    table, target, models = samples.table, samples.target, candidates(samples, paper=True)
    fifth = round(len(table) / 5)

    def one_split(seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        test, known = np.split(np.random.default_rng(seed).permutation(len(table)), [fifth])
        stopping, predictions = np.arange(len(known)) < fifth, pd.DataFrame({"observed": table[target]})
        for name, (model, features) in models.items():
            rows, options = (known, {"validation": stopping}) if name == NETWORK else (known[~stopping], {})
            predictions[name] = fit(Candidate(model, features), table.iloc[rows], target, **options).predict(table)
        return predictions.iloc[test], predictions.iloc[known[stopping]]

    splits = in_threads(one_split, range(PAPER_SPLITS))
    spread = pd.DataFrame([{n: score(test.observed, test[n], draws=0)["r2"] for n in models} for test, _ in splits])
    test, validation = splits[0]
    best = min(models, key=lambda name: ((validation[name] - validation.observed) ** 2).sum())
    protocol = f"one random split into {len(table) - 2 * fifth} to train, {fifth} to validate and {fifth} to test"
    return Comparison(protocol, _scores(test, None), test, best, spread)


def _scores(predictions: pd.DataFrame, groups: np.ndarray | None) -> dict[str, Scores]:
    observed = predictions.observed
    return {name: score(observed, predictions[name], groups=groups, draws=2000) for name in predictions.columns[1:]}


def _folds(table: pd.DataFrame) -> Folds:
    """Blocks of a round size, about 40 of them. Samples with no coordinates are split at random."""
    wanted, count = min(BLOCKS, len(table) / 4), len(table) if len(table) <= LEFT_OUT_IN_TURN else 10
    options = []
    for size in (step * 10**power for power in range(1, 7) for step in (1, 2, 5)):
        try:
            options.append(Split("blocks", block_size=size, buffer=0, folds=count)(table))
        except InputError:
            break
    if not options:
        return Split("random")(table)
    return min(reversed(options), key=lambda folds: abs(np.log(len(np.unique(folds.groups)) / wanted)))


def _inverse_distance(values: np.ndarray, folds: Folds) -> np.ndarray:
    from scipy.spatial import KDTree

    predicted, places = np.empty_like(values), np.asarray(folds.places)
    for train, test in folds:
        distances, nearest = KDTree(places[train]).query(places[test], min(NEIGHBOURS, len(train)))
        predicted[test] = np.average(values[train][nearest], axis=1, weights=1 / (distances**2 + 1e-9))
    return predicted
