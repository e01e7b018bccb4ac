"""Every model, chosen on validation years and then scored on the test years."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

import landloom as ll
from landloom.evaluation.metrics import Scores
from landloom.models.base import Model
from landloom.studies.ndvi.networks import INFORMED, PLAIN, SEPARATE, Design, Trial, designs, try_all
from landloom.studies.ndvi.ridge import fit_ridge, linear
from landloom.studies.ndvi.rows import Rows, Task, divide, rows_for

CLIMATOLOGY, PERSISTENCE, RIDGE = "climatology", "persistence", "anomaly ridge"


@dataclass
class Round:
    """All models, fitted to some years and scored on later ones."""

    rows: Rows
    scored: list[int]
    trials: dict[Design, Trial]
    simple: dict[str, Model]
    penalty: float | None = None

    def models(self, best: list[Design]) -> dict[str, Model]:
        """Those that cover every cell on their own."""
        return self.simple | {design.stage: self.trials[design].model for design in best if design.landscape is None}

    def predict(self, best: list[Design], table: pd.DataFrame) -> pd.DataFrame:
        """A column for each model. A landscape with no network of its own takes the one that all share."""
        found = pd.DataFrame({name: model.predict(table) for name, model in self.models(best).items()}, table.index)
        found[SEPARATE] = found[INFORMED]
        for design in best:
            if design.landscape is not None and len(own := design.within(table)):
                found.loc[own.index, SEPARATE] = self.trials[design].model.predict(own)
        return found


@dataclass
class Comparison:
    final: Round
    validation_years: list[int]  # none in the paper's protocol
    best: list[Design]  # of each stage and landscape
    chosen: str
    validation: pd.Series | None  # each model's RMSE
    networks: pd.DataFrame  # a row for each design
    predictions: pd.DataFrame  # for every row of every year
    scores: dict[str, Scores]  # on the test years
    by_year: pd.DataFrame  # RMSE of each model in each test year
    gains: dict[str, tuple[float, float]]  # the 95% interval of each model's RMSE less climatology's


def compare(task: Task, paper: bool) -> Comparison:
    fitting, validation, test = divide(task.observed_years)
    training = fitting + validation
    rows = rows_for(task, training, training)
    every = list(designs(rows))
    earlier = None if paper else _round(task, rows_for(task, fitting, training), validation, every, paper)
    final = _round(task, rows, test, every, paper)

    judge = earlier or final
    best = _best(judge.trials)
    errors = _ranking(judge, paper)

    networks = pd.DataFrame([design._asdict() | final.trials[design].scores for design in every])
    networks["best"] = [design in best for design in every]
    if earlier:
        networks["validation_rmse"] = [earlier.trials[design].scores["rmse"] for design in every]
    predictions, held = final.predict(best, rows.table), rows.of(test)
    tested = predictions.loc[held.index]
    scores = {name: ll.evaluation.score(held.ndvi, values, groups=held.year) for name, values in tested.items()}
    squares = tested.sub(held.ndvi, axis=0).pow(2).groupby(held.year)
    return Comparison(
        final, [] if paper else validation, best, str(errors.idxmin()), errors if earlier else None, networks,
        predictions, scores, squares.mean().pow(0.5), _gains(squares.sum(), squares.size()),
    )  # fmt: skip


def _round(task: Task, rows: Rows, scored: list[int], every: list[Design], paper: bool) -> Round:
    simple = {name: linear(rows.of(rows.training), {name: 1}) for name in (CLIMATOLOGY, PERSISTENCE)}
    found = Round(rows, scored, try_all(every, rows, scored, paper), simple)
    if not paper:
        simple[RIDGE], found.penalty = fit_ridge(task, rows)
    return found


def _ranking(judge: Round, paper: bool) -> pd.Series:
    """The RMSE of each model that could make the map. The paper takes the best of its networks.

    The best of twenty on a few years is mostly the luckiest, so against single models we enter their median.
    """
    held = judge.rows.of(judge.scored)
    errors = pd.Series({design: trial.scores["rmse"] for design, trial in judge.trials.items()}).groupby(level=0)
    networks = errors.agg("min" if paper else "median")[[PLAIN, INFORMED]]
    simple = {name: np.sqrt(np.mean((model.predict(held) - held.ndvi) ** 2)) for name, model in judge.simple.items()}
    return networks if paper else pd.concat([pd.Series(simple), networks])


def _best(trials: dict[Design, Trial]) -> list[Design]:
    best: dict[tuple[str, str | None], Design] = {}
    for design in sorted(trials, key=lambda design: np.nan_to_num(trials[design].scores["rmse"], nan=np.inf)):
        best.setdefault((design.stage, design.landscape), design)
    return [design for design in trials if design in best.values()]


def _gains(squares: pd.DataFrame, rows: pd.Series) -> dict[str, tuple[float, float]]:
    """Both models meet the same resampled years, so a year that is hard for all does not widen the interval."""
    times = np.random.default_rng(0).multinomial(len(rows), np.full(len(rows), 1 / len(rows)), 2000)
    errors = pd.DataFrame(
        np.sqrt(times @ squares.to_numpy() / (times @ rows.to_numpy())[:, None]), columns=squares.columns
    )
    ends = errors.sub(errors[CLIMATOLOGY], axis=0).quantile([0.025, 0.975])
    return {str(name): (low, high) for name, (low, high) in ends.items()}
