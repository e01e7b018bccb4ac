"""Which run of months of weather goes most closely with a yearly target, by Spearman's rank correlation."""

import calendar
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

from landloom.errors import InputError, unknown

STATISTICS: dict[str, Callable[..., np.ndarray]] = {"sum": np.sum, "mean": np.mean}


def spearman_windows(target: Any, series: Any, *, statistic: str = "mean", last_month: int = 12) -> pd.DataFrame:
    """Rank correlations between a target and the last one, two, three and so on months of a series.

    Give it training rows only: the choice of a window is part of the fit. Rows with a gap are left out.

    Args:
        target: A value for each row, such as the NDVI of a cell in a year.
        series: `[row, month]`, the weather that leads up to each value, oldest first.
        statistic: "sum" or "mean", over the window.
        last_month: The calendar month of the last column, from 1 to 12, after which the windows are named.

    Returns:
        A row for each length in `months`, with the `window`'s name, `rho`, its two-sided `p`, and `chosen`, which is
        true for the strongest correlation of either sign. `p` takes the rows to be independent.
    """
    target, series = np.asarray(target, float), np.asarray(series, float)
    if statistic not in STATISTICS:
        raise unknown("statistic", statistic, STATISTICS)
    if series.ndim != 2 or target.shape != series.shape[:1] or not series.shape[1]:
        raise InputError(f"A target of shape {target.shape} needs a series of [row, month], not {series.shape}.")
    complete = np.isfinite(target + series.sum(axis=1))
    if complete.sum() < 3:
        raise InputError(f"A rank correlation needs 3 complete rows, and there are {complete.sum()}. Add years.")
    target, series, rows = target[complete], series[complete], []
    for months in range(1, series.shape[1] + 1):
        values = STATISTICS[statistic](series[:, -months:], axis=1)
        rho, p = spearmanr(values, target) if np.ptp(values) and np.ptp(target) else (np.nan, np.nan)
        rows.append((months, window_name(last_month, months), rho, p))
    table = pd.DataFrame(rows, columns=["months", "window", "rho", "p"]).set_index("months")
    return table.assign(chosen=table.index == table.rho.abs().fillna(0).idxmax())


def window_name(last_month: int, months: int) -> str:
    """Such as "Oct–Mar"."""
    first, last = (calendar.month_abbr[(month - 1) % 12 + 1] for month in (last_month - months + 1, last_month))
    return last if months == 1 else f"{first}–{last}"
