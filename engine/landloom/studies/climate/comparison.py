"""Every method, chosen on one fifth of the blocks and then scored on another."""

from dataclasses import dataclass, field
from itertools import product

import numpy as np
import pandas as pd

import landloom as ll
from landloom.errors import InputError
from landloom.evaluation.metrics import Scores
from landloom.models.threads import in_threads
from landloom.studies.climate.cover import Cover
from landloom.studies.climate.methods import KOPPEN, LOCAL, NEAREST, NETWORK, Method, fit

FOLDS, TEST, VALIDATION = 5, 0, 1
FEWEST_CELLS = 200


@dataclass
class Comparison:
    """Scores by method. The paper's protocol has only those in the sample."""

    fitted: dict[str, Method]  # to all cells
    in_sample: dict[str, Scores]
    chosen: str = NETWORK
    validation: dict[str, Scores] = field(default_factory=dict)
    test: dict[str, Scores] = field(default_factory=dict)


def with_blocks(table: pd.DataFrame, side: int) -> pd.DataFrame:
    """The table with each cell's `block` and `fold`. No two blocks of a fold touch."""
    down, across = table.row // side, table.col // side
    table = table.assign(block=down * (across.max() + 1) + across, fold=(down + 2 * across) % FOLDS)
    if len(table) < FEWEST_CELLS or table.fold.nunique() < FOLDS:
        raise InputError(
            f"Only {len(table):,} cells, in {table.block.nunique()} blocks, have both a climate and land cover. The "
            f"study needs {FEWEST_CELLS} that are spread out. Check that the layers overlap, or give a larger area."
        )
    return table


def compare(table: pd.DataFrame, cover: Cover, local_features: list[str], paper: bool) -> Comparison:
    everything = np.ones(len(table), bool)
    stages = {"in_sample": (everything, everything)}  # the cells to fit to, and those to score
    if not paper:
        stages["test"] = table.fold != TEST, table.fold == TEST
        stages["validation"] = ~table.fold.isin([TEST, VALIDATION]), table.fold == VALIDATION
    names = [KOPPEN, NETWORK] if paper else [KOPPEN, NEAREST, NETWORK, LOCAL]

    def attempt(job: tuple[str, str]) -> tuple[Method, Scores]:
        stage, name = job
        method, held = fit(name, table[stages[stage][0]], cover, local_features), table[stages[stage][1]]
        return method, ll.evaluation.score(held[list(cover.classes)], method(held).T, groups=held.block)

    jobs = list(product(stages, names))
    results = dict(zip(jobs, in_threads(attempt, jobs), strict=True))
    scores = {stage: {name: results[stage, name][1] for name in names} for stage in stages}
    found = Comparison({name: results["in_sample", name][0] for name in names}, **scores)  # type: ignore[arg-type]
    if found.validation:
        found.chosen = max(names, key=lambda name: found.validation[name]["accuracy"])
    return found
