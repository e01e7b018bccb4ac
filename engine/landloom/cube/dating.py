"""Matching dated labels with the years or dates of features."""

import calendar
import logging
import re
from typing import Any

import numpy as np
import pandas as pd

from landloom.cube.timelines import DAY, timeline_of, years_of
from landloom.errors import InputError, unknown
from landloom.plan import Plan
from landloom.read.cells import read_dates

log = logging.getLogger("landloom")

_NAMES = (
    "date",
    "datetime",
    "time",
    "timestamp",
    "year",
    r"(sampl(e|ing)|survey|obs(ervation)?|event|label|crop)(date|year)",
)

Matches = tuple[np.ndarray, np.ndarray]
"""Pairs of a label's position and a step."""


def feature_years(plan: Plan) -> np.ndarray | None:
    """The year of each step, or None for features that belong to none."""
    if plan.step_dim == "time":
        return years_of(plan.coords["time"].values, plan.attrs["features"].get("year_start", 1))
    return np.ravel(plan.coords["year"].values) if "year" in plan.coords else None


def year_in_name(stem: str, plan: Plan) -> int | None:
    """The one year in a file's name, such as crops_2018, if the features have that year among others.

    A map of another year may be the best that there is, so it is used, but not without a word.
    """
    years, named = feature_years(plan), set(re.findall(r"(?<![0-9])(?:19|20)\d\d(?![0-9])", stem))
    year = int(named.pop()) if len(named) == 1 else None
    if year and years is not None and year not in years:
        held = " to ".join(map(str, sorted({years.min(), years.max()})))
        log.warning(f"The labels' file is named after {year}, but the features are of {held}. Check that they agree.")
    return year if years is not None and len(set(years)) > 1 and year in years else None


def date_column(table: pd.DataFrame, date: str | bool | None) -> Any:
    """The column that dates the labels: the one named, or else the first whose name and values say so."""
    if isinstance(date, str) and date not in table:
        raise unknown("date column", date, (name for name in table if not str(name).startswith("_")))
    if date is False or isinstance(date, str):
        return date or None
    plain = {name: re.sub(r"[\W_]", "", str(name).lower()) for name in table}
    named = (name for pattern in _NAMES for name in table if re.fullmatch(pattern, plain[name]))
    clocks = {name for name in table if plain[name] == "time" and not read_dates(table[name].head(100))}
    return next((name for name in named if name not in clocks and table[name].notna().any()), None)


def dates_in(table: pd.DataFrame, column: Any, plan: Plan) -> pd.Series:
    """A column of dates. One of years gains the months and days of other columns, where steps are finer than years."""
    named = {str(name).strip().lower(): name for name in table}
    if column != named.get("year") or "month" not in named or plan.step_dim not in ("time", "month"):
        return table[column]
    parts = {
        unit: pd.to_numeric(table[named[unit]], errors="coerce") for unit in ("year", "month", "day") if unit in named
    }
    months = (
        table[named["month"]].astype(str).str[:3].str.title().map({m: n for n, m in enumerate(calendar.month_abbr)})
    )
    parts["month"] = parts["month"].fillna(months)
    return pd.to_datetime(pd.DataFrame({"day": 1, **parts}).astype(float), errors="coerce").rename(column)


def every_step(labels: int, plan: Plan) -> Matches:
    return np.tile(np.arange(labels), plan.steps), np.repeat(np.arange(plan.steps), labels)


def matching_steps(when: pd.Series, plan: Plan) -> Matches:
    """The steps whose periods hold each date, or that lie in each year."""
    years = feature_years(plan)
    codes, distinct = pd.factorize(when)
    if not len(distinct):
        raise InputError(f"Column {when.name!r} holds no date. Name another, or use date=False (--date none).")
    numbers = pd.to_numeric(pd.Series(distinct).astype(str), errors="coerce")
    in_years = (numbers.between(1000, 9999) & (numbers % 1 == 0)).all()
    if years is None and (in_years or plan.step_dim != "month"):
        return every_step(len(when), plan)
    if in_years:
        readings = [(numbers.to_numpy(), years)]
    else:
        readings = [_periods(dates.to_numpy(), years, plan) for dates in read_dates(pd.Series(distinct))]
    if not readings or not np.array_equal(readings[0][0], readings[-1][0]):
        problem = "could have their days or their months first" if readings else "are not all dates"
        raise InputError(
            f"The values of column {when.name!r}, such as {str(distinct[0])!r}, {problem}. Write them as 2023-05-31, "
            "or ignore them with date=False (--date none)."
        )
    labels = pd.DataFrame({"label": np.flatnonzero(codes >= 0), "period": readings[0][0][codes[codes >= 0]]})
    pairs = labels.merge(pd.DataFrame({"step": np.arange(plan.steps), "period": readings[0][1]}), on="period")
    if not len(pairs):
        span = "" if years is None else f", {years.min()} to {years.max()}"
        raise InputError(
            f"No label is dated within the features' time{span}: column {when.name!r} "
            f"starts with {distinct[0]}. Give rasters of those dates, or ignore them with date=False (--date none)."
        )
    return pairs.label.to_numpy(), pairs.step.to_numpy()


def _periods(dates: np.ndarray, years: Any, plan: Plan) -> tuple[np.ndarray, Any]:
    """A number for the period of each date, and for that of each step."""
    line = timeline_of(plan) if plan.step_dim in ("time", "month") else None
    if line is None or line.cadence == "once":
        return years_of(dates, plan.attrs["features"].get("year_start", 1)), years
    if not line.cadence.startswith("day"):
        return np.array(line.periods(dates)), np.array(line.periods(line.dates))
    starts, days = line.dates.astype("M8[D]"), dates.astype("M8[D]")
    latest = np.searchsorted(starts, days, side="right") - 1
    lapsed = (days - starts[latest]).astype(int) * DAY >= max(DAY, 1.2 * line.spacing)
    return np.where(lapsed, -1, latest), np.searchsorted(starts, starts, side="right") - 1
