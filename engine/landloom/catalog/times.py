"""Dates as users type them. Every datetime here is naive, and means UTC or local solar time."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any

from landloom.errors import InputError

TICK = timedelta(microseconds=1)
EARLIEST, LATEST = datetime(1700, 1, 1), datetime(2250, 1, 1)  # within what xarray's nanoseconds can hold

_DATE = re.compile(r"(\d{4})(?:([-/.])(\d{1,2})(?:\2(\d{1,2}))?)?|(\d{4})(\d\d)(\d\d)")
_CLOCK = re.compile(r"\d{4}-\d\d-\d\d[T ](\d\d)(:\d\d)?(:\d\d)?(\.\d+)?(Z|[+-][\d:]+)?", re.IGNORECASE)
_EXAMPLES = "Write the year first, as in 2023, 2023-05, 2023-05-17 or 2023-05/2023-07."


@dataclass(frozen=True)
class TimeRange:
    """From `start` to `end`, both included. None leaves an end open."""

    start: datetime | None = None
    end: datetime | None = None
    clock: bool = False  # times of day were given, so they are UTC and not solar dates

    def meets(self, first: datetime, last: datetime) -> bool:
        return (self.start is None or last >= self.start) and (self.end is None or first <= self.end)

    def within(self, other: "TimeRange") -> "TimeRange":
        starts, ends = (list(filter(None, pair)) for pair in ((self.start, other.start), (self.end, other.end)))
        return TimeRange(max(starts, default=None), min(ends, default=None), self.clock or other.clock)

    def __str__(self) -> str:
        ends = [".." if end is None else end.isoformat()[: 19 if self.clock else 10] for end in (self.start, self.end)]
        return "/".join(ends)


def parse_range(time: Any) -> TimeRange:
    """A year, month, day or instant, or two of them. The end includes all of the last unit typed."""
    if time is None or isinstance(time, TimeRange):
        return time or TimeRange()
    if isinstance(time, slice):
        time = time.start, time.stop
    ends = list(time) if isinstance(time, tuple | list) else _split(str(time).strip())
    if len(ends) != 2 or ends == ["", ""]:
        raise InputError(f"The time {time!r} is not one date or a range of two. {_EXAMPLES}")
    texts = ["" if end is None else str(end).strip() for end in ends]
    first, last = (None if text in ("", "..") else _extent(text) for text in texts)
    if first and last and first[0] > last[1]:
        raise InputError(f"The time {time!r} ends before it starts. Put the earlier date first.")
    return TimeRange(first and first[0], last and last[1], any(_CLOCK.fullmatch(text) for text in texts))


def parse_instant(text: Any) -> datetime:
    """A STAC timestamp. Providers differ in the separator and in fractions of a second."""
    moment = text if isinstance(text, datetime) else datetime.fromisoformat(text.upper())
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


def add_months(day: date, months: int) -> datetime:
    """The first instant of the month that many months after the day's own."""
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    return datetime(year, month + 1, 1)


def _split(text: str) -> list[str]:
    if _DATE.fullmatch(text):
        return [text, text]
    ends = re.split(r"/(?=\s*\d{4}|\s*\.\.|$)|\s+to\s+|,|(?<=^\d{4})-(?=\d{4}$)", text)
    return ends * 2 if len(ends) == 1 else ends


def _extent(text: str) -> tuple[datetime, datetime]:
    """The first and last instant of what was typed."""
    try:
        if clock := _CLOCK.fullmatch(text):
            start = parse_instant(text)
            unit = TICK if clock[4] else timedelta(seconds=1 if clock[3] else 60 if clock[2] else 3600)
            after = start + unit
        elif day := _DATE.fullmatch(text):
            parts = [int(part) for part in day.groups() if part and part.isdigit()]
            start = datetime(*[*parts, 1, 1][:3])  # type: ignore[arg-type]
            after = start + timedelta(days=1) if len(parts) == 3 else add_months(start, 1 if len(parts) == 2 else 12)
        else:
            raise InputError(f"The date {text!r} is not one that landloom reads. {_EXAMPLES}")
    except InputError:
        raise
    except (ValueError, OverflowError) as error:
        raise InputError(f"The date {text!r} does not exist: {error}. {_EXAMPLES}") from None
    if not EARLIEST <= start < LATEST:
        raise InputError(f"The date {text!r} is outside the years {EARLIEST.year} to {LATEST.year}. {_EXAMPLES}")
    return start, after - TICK
