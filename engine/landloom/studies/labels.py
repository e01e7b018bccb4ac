"""Which of a study's inputs are labels, and which of their columns is the target."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from landloom.cube.peeking import FEW_VALUES, tiles
from landloom.errors import InputError
from landloom.plan import Plan
from landloom.read.conventions import as_float
from landloom.splits import column

NOT_A_LABEL = re.compile(
    r"x|y|lon|lng|long|longitude|lat|latitude|easting|northing|date|time|year|geometry|f?id|objectid|.*[_ ]id|index",
    re.IGNORECASE,
)


def first_values(
    plan: Plan, name: str, step: int = 0, is_valid: Callable[[np.ndarray], Any] = np.isfinite
) -> np.ndarray:
    """The valid values of a layer's first tile that has any, from the middle outward. Empty if no tile has."""
    every = tiles(plan)
    for place in sorted(range(len(every)), key=lambda place: abs(place - len(every) // 2)):
        values = as_float(plan.task(step, every[place], [name])()[name], plan.variables[name])
        if (valid := is_valid(values)).any():
            return values[valid]
    return np.empty(0, np.float32)


def holds_classes(plan: Plan) -> bool:
    """Whether a raster is one of labels: it has one date at most, and only a few whole numbers."""
    samples = (first_values(plan, name) for name in plan.variables)
    return plan.steps == 1 and all(not (v % 1).any() and len(np.unique(v)) <= FEW_VALUES for v in samples)


def find_target(table: pd.DataFrame, target: str | None, usual: str, candidates: Sequence[str], source: str) -> str:
    """The column that was named; else the one candidate whose name matches the pattern `usual`; else the only one."""
    if target is not None:
        return column(table, target, "target")
    candidates = [name for name in candidates if not NOT_A_LABEL.fullmatch(str(name))]
    likely = [name for name in candidates if re.fullmatch(usual, str(name).strip(), re.IGNORECASE)] or candidates
    if len(likely) != 1:
        among = ", ".join(map(str, (likely or list(table.columns))[:30]))
        raise InputError(f"The column to predict is not evident in {source}. Name one with --target: {among}.")
    return likely[0]
