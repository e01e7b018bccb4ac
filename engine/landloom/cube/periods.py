"""Cutting time into the periods of a composite."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any

import numpy as np

from landloom.catalog.times import TICK, TimeRange, add_months
from landloom.errors import InputError, unknown
from landloom.plan import Coordinate

PERIODS = ("day", "week", "N days", "month", "season", "year", "all", "month-of-year")
MOST_PERIODS = 50_000

_MONTHS = {"month": 1, "season": 3, "year": 12}
_SYNONYMS = {
    "daily": "day", "weekly": "week", "monthly": "month", "seasonal": "season", "yearly": "year", "annual": "year",
    "whole": "all", "range": "all",
}  # fmt: skip


@dataclass(frozen=True)
class Periods:
    """The steps of a cube, and the observations that fall in each."""

    name: str
    dim: str
    labels: np.ndarray
    members: list[list[int]]
    spans: Sequence[tuple[str, str]] = ()

    @property
    def coords(self) -> dict[str, Coordinate]:
        return {self.dim: Coordinate((self.dim,), self.labels)}


def split_time(times: Sequence[datetime], period: Any, asked: TimeRange) -> Periods:
    """Every period from the first to the last date asked for, or else observed, with or without observations."""
    name = _name(period)
    first, last = asked.start or min(times), asked.end or max(times)
    inside = [number for number, time in enumerate(times) if first <= time <= last]
    if not inside or asked.clock:  # a short product that just reaches into the range, or times that were chosen in UTC
        inside = list(range(len(times)))
        if asked.clock:
            first, last = min(first, *times), max(last, *times)
    if name == "month-of-year":
        members = [[number for number in inside if times[number].month == month] for month in range(1, 13)]
        return Periods(name, "month", np.arange(1, 13), members, _spans([(first, last)] * 12))
    edges = _edges(name, first, last)
    members = [[] for _ in edges[1:]]
    for number in inside:
        members[bisect_right(edges, min(max(times[number], first), last)) - 1].append(number)
    low, high = first if asked.start else edges[0], last if asked.end else edges[-1]  # an open end cuts no period short
    extents = [(max(start, low), min(end - TICK, high)) for start, end in pairwise(edges)]
    return Periods(name, "time", np.array(edges[:-1], "M8[ns]"), members, _spans(extents))


def _name(period: Any) -> str:
    text = re.sub(r"[\s_]+", "-", str(period).strip().lower())
    text = _SYNONYMS.get(text, text)
    if days := re.fullmatch(r"([1-9]\d{0,3})-?(?:d|days?)?", {"day": "1", "week": "7"}.get(text, text)):
        return "day" if days[1] == "1" else f"{days[1]} days"
    if text not in PERIODS:
        raise unknown("period", period, PERIODS)
    return text


def _edges(name: str, first: datetime, last: datetime) -> list[datetime]:
    """The first instant of each period, and that after the last. Seasons start in December, March, June, September."""
    day = datetime(first.year, first.month, first.day)
    if name == "all":
        return [day, last + TICK]
    if months := _MONTHS.get(name):
        start = add_months(day, -((day.month - (name != "season")) % months))
        count = ((last.year - start.year) * 12 + last.month - start.month) // months + 1
        return [add_months(start, months * number) for number in range(count + 1)]
    length = timedelta(days=1 if name == "day" else int(name.split()[0]))
    if (count := (last - day) // length + 1) > MOST_PERIODS:
        raise InputError(f"The dates make {count:,} periods, and the limit is {MOST_PERIODS:,}. Use longer periods.")
    return [day + length * number for number in range(count + 1)]


def _spans(extents: list[tuple[datetime, datetime]]) -> list[tuple[str, str]]:
    """What each step covers of the dates asked for, so that a later job cannot swap it for a part of itself."""
    return [(first.isoformat(), last.isoformat()) for first, last in extents]
