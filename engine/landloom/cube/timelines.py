"""Where a cube's steps fall in the year, which is what names its features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from landloom.errors import InputError
from landloom.plan import Plan

DAY = 24 * 60  # times are whole minutes since 1970
CYCLE_YEAR = 2000  # normals belong to no year, and are dated in this one, which has every day
CYCLE = 366 * DAY

_SEASONS = {12: "djf", 3: "mam", 6: "jja", 9: "son"}


def months_of(dates: np.ndarray) -> np.ndarray:
    """Months since January 1970."""
    return dates.astype("M8[M]").astype(int)


def years_of(dates: np.ndarray, year_start: int) -> np.ndarray:
    """A year that starts in another month than January is named after the one in which it ends."""
    return 1970 + (months_of(dates) + (13 - year_start) % 12) // 12


@dataclass(frozen=True, eq=False)
class Timeline:
    """The dates of a plan's steps, in order, and how finely they divide the year."""

    dates: np.ndarray  # datetime64[m]
    steps: np.ndarray  # the plan's step for each date
    cadence: str  # year, season, month, day of month, day of year, or once for a single date
    cyclic: bool = False  # normals, which hold for every year

    @cached_property
    def times(self) -> list[int]:
        return self.dates.astype(int).tolist()

    @cached_property
    def slots(self) -> list[str]:
        """Each step's place in the year, such as m03. It never holds the year, so that models move between years."""
        dates = self.dates.tolist()
        if self.cadence == "season":
            return [_SEASONS[date.month] for date in dates]
        spelling = {"month": "m%m", "day of month": "m%md%d", "day of year": "d%j"}.get(self.cadence, "")
        return [date.strftime(spelling) for date in dates]

    @property
    def static(self) -> bool:
        """Whether this is one map, such as a land cover of 2021, that goes with every step of other rasters."""
        return len(self.dates) == 1 and self.cadence in ("once", "year")

    @property
    def spacing(self) -> int:
        return int(np.median(np.diff(self.times))) if len(self.times) > 1 else 31 * DAY

    @property
    def anchors(self) -> np.ndarray:
        """The dates that decide each step's year. A winter belongs with its January."""
        return self.dates + np.timedelta64(31 * (self.cadence == "season"), "D")

    def years(self, year_start: int) -> np.ndarray:
        return years_of(self.anchors, 1 if self.cadence == "year" else year_start)

    def slot_times(self, year: int, year_start: int) -> dict[str, int]:
        """The time of each slot in a year, in order, whether or not the cube has that step."""
        shifts = np.zeros(len(self.dates), int) if self.cyclic else year - self.years(year_start)
        starts = self.dates.astype("M8[Y]" if self.cadence == "day of year" else "M8[M]")
        times = ((starts + shifts.astype("m8[Y]")) + (self.dates - starts)).astype(int).tolist()
        nearest_last = np.argsort(-np.abs(shifts), kind="stable")
        return dict(sorted({self.slots[n]: times[n] for n in nearest_last}.items(), key=lambda slot: slot[1]))

    def periods(self, dates: np.ndarray) -> list[int]:
        """A number for the period of this timeline's length that holds each date."""
        months = months_of(dates) % 12 if self.cyclic else months_of(dates)
        if self.cadence == "season":
            return ((months + 1) // 3 % 4 if self.cyclic else (months + 1) // 3).tolist()
        coarse = {"year": months // 12, "month": months}
        return coarse.get(self.cadence, dates.astype("M8[D]").astype(int)).tolist()

    def holding(self, dates: np.ndarray) -> np.ndarray:
        """The position of the step whose period holds each date, or -1.

        Steps that come several times a day, or evenly at midnight, last until the next. A satellite's pass has its day.
        """
        if self.cadence.startswith("day") and not self.cyclic:
            times = np.array(self.times)
            gaps = np.diff(times, append=times[-1] + self.spacing)
            even = np.mean(np.abs(gaps / self.spacing - 1) <= 0.2) >= 0.8
            if self.spacing < DAY or (even and not (times % DAY).any()):
                ends = times + np.where(gaps <= 1.2 * self.spacing, gaps, self.spacing)
                minutes = dates.astype("M8[m]").astype(int)
                latest = np.searchsorted(times, minutes, side="right") - 1
                return np.where(minutes < ends[latest], latest, -1)
        own: Sequence[int | str]
        wanted: Sequence[int | str]
        if self.cyclic and self.cadence.startswith("day"):
            own, wanted = self.slots, replace(self, dates=dates).slots
        else:
            own, wanted = self.periods(self.dates), self.periods(dates)
        places = {period: n for n, period in enumerate(own)}
        return np.array([places.get(period, -1) for period in wanted], int)

    def pooled(self, baseline: Sequence[int] | None) -> tuple["Timeline", list[list[int]]]:
        """The timeline of the normals over some years, and the steps that each of them averages."""
        years = self.years(1)
        first, last = baseline or (years.min(), years.max())
        if first < years.min() or last > years.max():
            raise InputError(
                f"The normals need the years {first} to {last}, but the cube has {years.min()} to {years.max()}. "
                "Give a cube that covers them, or another baseline=."
            )
        times, used = self.slot_times(CYCLE_YEAR, 1), (years >= first) & (years <= last)
        groups = {slot: self.steps[used & (np.array(self.slots) == slot)].tolist() for slot in times}
        dates = np.array(list(times.values()), "M8[m]")
        return Timeline(dates, np.arange(len(dates)), self.cadence, cyclic=True), list(groups.values())

    def check_columns(self, layer: str) -> None:
        """Refuse dates that give no columns which mean the same each year."""
        first_year = self.dates < self.dates[0] + np.timedelta64(365, "D")
        known = {slot for slot, first in zip(self.slots, first_year, strict=True) if first}
        later = [slot in known for slot, first in zip(self.slots, first_year, strict=True) if not first]
        twice = len(set(zip(self.years(1).tolist(), self.slots, strict=True))) < len(self.slots)
        if twice or (self.cadence.startswith("day") and later and np.mean(later) < 0.8):
            raise InputError(
                f"The dates of {layer!r} {'fall several to a day' if twice else 'differ from year to year'}, so they "
                "make no columns. Composite the cube by month first, or give each date its own row with time='rows'."
            )


def timeline_of(plan: Plan) -> Timeline | None:
    if plan.step_dim is None:
        return None
    labels, layer = plan.coords[plan.step_dim].values, next(iter(plan.variables))
    whole = labels.dtype.kind in "iuf" and not (labels % 1).any()
    if labels.dtype.kind == "M" and not np.isnat(labels).any():
        dates, cadence = labels.astype("M8[m]"), ""
    elif plan.step_dim == "year" and whole and labels.min() > 0:
        dates, cadence = (labels.astype(int) - 1970).astype("M8[Y]").astype("M8[m]"), "year"
    elif plan.step_dim == "month" and whole and labels.min() >= 1 and labels.max() <= 12:
        months = (labels.astype(int) - 1).astype("m8[M]")
        dates, cadence = (np.datetime64(f"{CYCLE_YEAR}-01") + months).astype("M8[m]"), "month"
    else:
        raise InputError(
            f"The {plan.step_dim} of {layer!r} starts with {labels[0]}, which is no date. Label its steps with dates, "
            "or with 1 to 12 along a dimension called month."
        )
    order = np.argsort(dates, kind="stable")
    dates = dates[order]
    if len(repeats := dates[1:][dates[1:] == dates[:-1]]):
        raise InputError(f"{layer!r} has several steps at {repeats[0]}. Merge them first, with ll.composite.")
    cyclic = cadence == "month"
    return Timeline(dates, order, cadence or _cadence(dates, str(plan.attrs.get("period"))), cyclic)


def _cadence(dates: np.ndarray, period: str) -> str:
    """A composite says what its period is, which one or two dates could not. Otherwise the spacing tells."""
    months = months_of(dates)
    gaps, seasonal = np.diff(months), bool((months % 3 == 2).all())
    yearly = bool((gaps >= 10).all() and np.diff(months // 12).all())
    if gaps.all() and (period == "month" or (period == "season" and seasonal) or (period == "year" and yearly)):
        return period
    if len(dates) == 1:
        return "once"
    if gaps.all() and not period.endswith(("day", "days")):
        return "year" if yearly else "season" if seasonal and len(dates) > 2 and (gaps == 3).all() else "month"
    days = dates.astype("M8[D]").tolist()
    dated, counted = ({day.strftime(spelling) for day in days} for spelling in ("%m%d", "%j"))
    return "day of month" if len(dated) < len(counted) or len({day.day for day in days}) <= 3 else "day of year"


def natural_year_start(timelines: Sequence[Timeline]) -> int:
    """January, unless the steps are one run of at most twelve months that crosses the new year."""
    dated = [line.anchors for line in timelines if line.cadence != "year"]
    months = months_of(np.concatenate(dated)) if dated else np.zeros(1, int)
    first, last = int(months.min()), int(months.max())
    return first % 12 + 1 if last - first < 12 and first // 12 != last // 12 else 1


def window_times(line: Timeline, first: int, last: int, year: int, year_start: int) -> list[int] | None:
    """The times of the steps from month `first` to month `last` of a year, or None if the cube lacks some."""
    length, months = (last - first) % 12 + 1, months_of(line.dates)
    end = 12 * (year - 1970) + last - 1 - 12 * (last >= year_start > 1)
    back = (last - 1 - months) % 12 if line.cyclic else end - months
    inside = (back >= 0) & (back < length)
    if len(set(back[inside].tolist())) < length:
        return None
    start, stop = np.array([end - length + 1, end + 1], "M8[M]").astype("M8[m]").astype(int)
    cut_short = max(line.times[0] - start, stop - line.times[-1]) > 1.5 * line.spacing
    if cut_short and line.cadence != "month" and not line.cyclic:
        return None
    return np.array(line.times)[inside].tolist()
