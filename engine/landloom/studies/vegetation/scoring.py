"""How well a forest tells the classes from each compressor's features, on rows that neither has seen."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from landloom.evaluation.metrics import Scores, score
from landloom.models.threads import in_threads
from landloom.progress import progress_bar
from landloom.splits import Split
from landloom.studies.vegetation import compressors
from landloom.studies.vegetation.compressors import COMPRESSORS, EVERYTHING, IMPORTANCE, Lesson, encode, most_important
from landloom.studies.vegetation.plots import Plots

COMMONEST = "Commonest class"
FOLDS, PAPER_SPLITS, DRAWS = 4, 20, 1000

Key = tuple[str, int]  # a compressor, and how many features it gives
Fold = tuple[np.ndarray, np.ndarray]


class Outcome(NamedTuple):
    """Of one fold, for its test rows."""

    predicted: dict[Key, np.ndarray]
    codes: dict[str, pd.DataFrame]  # each compressor's three features
    importance: pd.Series


@dataclass(frozen=True)
class Comparison:
    protocol: str
    accuracy: pd.DataFrame  # its `mean`, `low` and `high`, by compressor and size
    draws: dict[Key, np.ndarray]  # of the accuracy, by resampling
    scores: dict[Key, Scores]
    codes: dict[str, pd.DataFrame]  # of the first fold
    importance: pd.Series


def compare(plots: Plots, paper: bool) -> Comparison:
    table: pd.DataFrame = plots.labelled
    if paper:
        folds, groups = _stratified(table[plots.target]), np.arange(len(table))
        protocol = f"{PAPER_SPLITS} stratified random splits into {len(folds[0][0]):,} and {len(folds[0][1]):,} rows"
    else:
        dealt = Split(folds=FOLDS)(table)
        folds, groups, protocol = list(dealt), dealt.groups, dealt.about
    with progress_bar("Comparing", len(folds)) as advance:
        outcomes = in_threads(lambda fold: (_one_fold(plots, fold), advance())[0], folds)
    tested = np.concatenate([test for _, test in folds])
    observed = table[plots.target].to_numpy()[tested]
    predicted = {key: np.concatenate([outcome.predicted[key] for outcome in outcomes]) for key in outcomes[0].predicted}
    right = {key: guess == observed for key, guess in predicted.items()}
    resample = _within_splits if paper else partial(_of_groups, groups[tested])
    draws = {key: resample(hits) for key, hits in right.items()}
    spread = {key: hits.reshape(len(folds), -1).mean(axis=1) for key, hits in right.items()} if paper else draws
    rows = {key: (right[key].mean(), *np.quantile(spread[key], [0.025, 0.975])) for key in right}
    accuracy = pd.DataFrame(rows, ["mean", "low", "high"]).T.rename_axis(["compressor", "features"])
    scores = {key: score(observed, guess, task="classes", draws=0) for key, guess in predicted.items()}
    importance = pd.concat([outcome.importance for outcome in outcomes], axis=1).mean(axis=1)
    return Comparison(protocol, accuracy, draws, scores, outcomes[0].codes, importance)


def _one_fold(plots: Plots, fold: Fold) -> Outcome:
    table: pd.DataFrame = plots.labelled
    train, test = (pd.DataFrame(table.iloc[rows]) for rows in fold)
    lesson = Lesson(plots.features, plots.target, train, _unlabelled(plots, fold))
    whole = lesson.forest(plots.features)
    predicted = {}
    codes: dict[str, pd.DataFrame] = {}
    for name in COMPRESSORS:
        for size in [size for size in compressors.SIZES if size < len(plots.features)]:
            if name == IMPORTANCE:
                known, unseen = (rows[most_important(whole.importance, size)] for rows in (train, test))
            else:
                encoder = lesson.encoder(name, size)
                known, unseen = encode(encoder, train), encode(encoder, test)
            forest = lesson.forest(list(known), known.assign(**{plots.target: train[plots.target]}))
            predicted[name, size] = forest.predict(unseen)
            codes.setdefault(name, unseen)
    predicted[EVERYTHING, len(plots.features)] = whole.predict(test)
    predicted[COMMONEST, 0] = np.array([train[plots.target].mode()[0]] * len(test), object)
    return Outcome(predicted, codes, whole.importance)


def _unlabelled(plots: Plots, fold: Fold) -> pd.DataFrame:
    """The pixels that lie nearest to a training row, so that encoders never see the held-out land either."""
    from scipy.spatial import KDTree

    table: pd.DataFrame = plots.labelled
    rows = pd.DataFrame(table[plots.features].iloc[fold[0]])
    if plots.unlabelled is None:
        return rows
    nearest = KDTree(table.get_coordinates()).query(plots.unlabelled.get_coordinates())[1]
    return pd.concat([rows, plots.unlabelled[plots.features][np.isin(nearest, fold[0])]], ignore_index=True)


def _stratified(labels: pd.Series) -> list[Fold]:
    from sklearn.model_selection import train_test_split

    rows, codes = np.arange(len(labels)), labels.cat.codes
    return [tuple(train_test_split(rows, test_size=0.25, stratify=codes, random_state=n)) for n in range(PAPER_SPLITS)]


def _of_groups(groups: np.ndarray, right: np.ndarray) -> np.ndarray:
    units = pd.factorize(groups)[0]
    count = units.max() + 1
    times = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), DRAWS)
    return times @ np.bincount(units, right) / (times @ np.bincount(units))


def _within_splits(right: np.ndarray) -> np.ndarray:
    """Resampling a split's test rows draws the number that are right from a binomial."""
    splits = right.reshape(PAPER_SPLITS, -1)
    shares = np.repeat(splits.mean(axis=1), DRAWS // PAPER_SPLITS)
    return np.random.default_rng(0).binomial(splits.shape[1], shares) / splits.shape[1]
