"""Each method's score on labelled pixels that it never saw."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from landloom.errors import InputError
from landloom.evaluation.metrics import Scores, score
from landloom.models.threads import in_threads
from landloom.splits import EARTH_RADIUS_M, Split
from landloom.studies.water.methods import TARGET, Method
from landloom.studies.water.scenes import Scene

ALL_DRY = "Everything is dry"
REGION_M = 500_000  # scenes this close may show one flood, in one weather
SCENE_ROWS, FEWEST_TRAINING_ROWS, MOST_TRAINING_ROWS = 5000, 12_000, 60_000
PAPER_ROWS, PAPER_DRAWS, PAPER_TEST_SHARE = 16_866, 5, 0.3
FEWEST_IN_CLASS = 20

Fold = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Comparison:
    protocol: str
    scores: dict[str, Scores]
    by_scene: pd.DataFrame  # the share of the tested pixels that the labels, and each method, call water


def can_learn(table: pd.DataFrame | None) -> bool:
    return table is not None and np.bincount(table[TARGET], minlength=2).min() >= FEWEST_IN_CLASS


def training_rows(table: pd.DataFrame, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As many random rows from each scene, so that no large scene rules."""
    scenes, count = table.scene.to_numpy()[rows], table.scene.nunique()
    each = int(np.clip(SCENE_ROWS * count, FEWEST_TRAINING_ROWS, MOST_TRAINING_ROWS)) // count
    return np.concatenate([rng.permutation(rows[scenes == scene])[:each] for scene in np.unique(scenes)])


def compare(
    methods: Sequence[Method], scenes: Sequence[Scene], table: pd.DataFrame, paper: bool, seed: int
) -> Comparison:
    rng = np.random.default_rng(seed)
    folds, groups, protocol = _paper_folds(table, rng) if paper else _honest_folds(table, rng, seed)
    tested = np.concatenate([test for _, test in folds])
    learnable = all(can_learn(table.iloc[train]) for train, _ in folds)
    predicted = {
        method.name: _learned(method, table, folds) if method.needs_labels else _given(method, scenes, table)[tested]
        for method in methods
        if learnable or not method.needs_labels
    }
    observed = table[TARGET].to_numpy()[tested]
    common = {"groups": groups[tested], "classes": [0, 1], "positive": 1, "seed": seed}
    everything = predicted | {ALL_DRY: np.zeros_like(observed)}
    scores = {name: score(observed, guess, **common) for name, guess in everything.items()}  # type: ignore[arg-type]
    shares = pd.DataFrame({"Labels": observed} | predicted).groupby(table.scene.to_numpy()[tested]).mean()
    return Comparison(protocol, scores, shares.rename(lambda number: scenes[number].name).rename_axis("Scene"))


def _learned(method: Method, table: pd.DataFrame, folds: Sequence[Fold]) -> np.ndarray:
    def held_out(fold: Fold) -> np.ndarray:
        return method.learn(table.iloc[fold[0]]).predict(table[method.features].iloc[fold[1]]).astype(np.int8)

    return np.concatenate(in_threads(held_out, folds))


def _given(method: Method, scenes: Sequence[Scene], table: pd.DataFrame) -> np.ndarray:
    predicted = np.empty(len(table), np.int8)
    for number, rows in table[method.features].groupby(table.scene):
        predicted[rows.index] = method.calibrate(scenes[number]).predict(rows)
    return predicted


def _paper_folds(table: pd.DataFrame, rng: np.random.Generator) -> tuple[list[Fold], np.ndarray, str]:
    draws = [rng.permutation(len(table))[:PAPER_ROWS] for _ in range(PAPER_DRAWS)]
    tests = int(np.ceil(PAPER_TEST_SHARE * len(draws[0])))
    protocol = f"{len(draws[0]):,} random labelled pixels split 70/30, {PAPER_DRAWS} times"
    return [(rows[tests:], rows[:tests]) for rows in draws], np.arange(len(table)), protocol


def _honest_folds(table: pd.DataFrame, rng: np.random.Generator, seed: int) -> tuple[list[Fold], np.ndarray, str]:
    """Whole regions where there are three or more, and else blocks of land, with all their dates."""
    regions = _regions(table)
    if regions.max() >= 2:
        dealt = Split("region", folds=10, seed=seed)(pd.DataFrame({"region": regions}))
        protocol = f"{regions.max() + 1} regions held out " + ("in turn" if regions.max() < 10 else "in 10 folds")
    else:
        try:
            dealt = Split("blocks", folds=5, buffer=0, seed=seed)(table)
        except InputError:
            raise InputError("The labels are one small patch, so none can be held out. Add more, apart.") from None
        protocol = dealt.about
    return [(training_rows(table, train, rng), test) for train, test in dealt], dealt.groups, protocol


def _regions(table: pd.DataFrame) -> np.ndarray:
    from scipy.sparse.csgraph import connected_components

    if "lon" not in table:
        return np.zeros(len(table), int)
    lon, lat = np.radians(table.groupby("scene")[["lon", "lat"]].first().to_numpy()).T
    places = EARTH_RADIUS_M * np.c_[np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
    near = np.linalg.norm(places[:, None] - places, axis=-1) < REGION_M
    return connected_components(near)[1][np.unique(table.scene, return_inverse=True)[1]]
