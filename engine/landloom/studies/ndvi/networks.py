"""The paper's three sets of perceptrons."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import landloom as ll
from landloom.models.base import Model
from landloom.models.threads import in_threads
from landloom.studies.ndvi.rows import Rows

NODES = (4, 8, 12, 16, 20)
ACTIVATIONS = list(product(("logistic", "tanh"), ("linear", "tanh")))
LEFT_OUT = [(), ("prec",), ("tmin",), ("tmean",), ("tmax",), ("tmin", "tmax")]
PLAIN, INFORMED, SEPARATE = "network", "network with landscape", "network per landscape"
FEWEST_CELLS = 10  # in a landscape that gets networks of its own
MOST_LANDSCAPES = 8
MOST_ROWS = 20_000  # for at most 261 weights


class Design(NamedTuple):
    stage: str
    nodes: int
    hidden: str
    output: str
    without: tuple[str, ...] = ()
    landscape: str | None = None

    def __str__(self) -> str:
        return f"{self.nodes} nodes, {self.hidden}, {self.output}"

    def within(self, table: pd.DataFrame) -> pd.DataFrame:
        return table if self.landscape is None else table[table.landscape == self.landscape]


@dataclass
class Trial:
    """A fitted network, and its scores on later years."""

    model: Model
    scores: dict[str, float]


def designs(rows: Rows) -> Iterator[Design]:
    for stage, nodes, (hidden, output) in product((PLAIN, INFORMED), NODES, ACTIVATIONS):
        yield Design(stage, nodes, hidden, output)
    cells = rows.table.groupby("landscape").cell.nunique().nlargest(MOST_LANDSCAPES)
    for landscape, without, (hidden, output) in product(cells.index[cells >= FEWEST_CELLS], LEFT_OUT, ACTIVATIONS):
        if set(without) <= set(rows.inputs):
            yield Design(SEPARATE, 12, hidden, output, without, landscape)


def try_all(every: list[Design], rows: Rows, scored: list[int], paper: bool) -> dict[Design, Trial]:
    """Fit each design to the training years, and score it on the `scored` ones."""
    training, later = rows.of(rows.training), rows.of(scored)

    def attempt(design: Design) -> Trial:
        model, held = _fit(design, design.within(training), rows.inputs, paper), design.within(later)
        return Trial(model, _scores(held.ndvi, model.predict(held)))

    return dict(zip(every, in_threads(attempt, every), strict=True))


def _fit(design: Design, table: pd.DataFrame, inputs: list[str], paper: bool) -> Model:
    """The paper stops training on random rows. Those share their year's weather with the rest, so we stop on years."""
    table = table.sample(MOST_ROWS, random_state=0) if len(table) > MOST_ROWS else table
    years = np.unique(table.year)
    stopping = None if paper or len(years) < 2 else table.year.isin(years[1::4]).to_numpy()
    features = [name for name in inputs if name not in design.without] + ["landscape_number"] * (
        design.stage == INFORMED
    )
    network = ll.models.MLP(
        design.nodes, activation=design.hidden, output=design.output, solver="lm", scaling="range", penalty=0
    )
    return network.fit(table, "ndvi", features, task="values", validation=stopping)


def _scores(observed: Any, predicted: np.ndarray) -> dict[str, float]:
    if not len(predicted):
        return dict.fromkeys(("rmse", "mae", "r2"), np.nan)
    scores = ll.evaluation.score(observed, predicted, draws=0)
    return {name: scores[name] for name in ("rmse", "mae", "r2")}
