"""Data frames as rows of text, with the decimals that each column needs."""

import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

MISSING = "–"
Format = str | Callable[[Any], str]

_NUMBERS = re.compile(r"–?|[<+−-]?\d.{0,30}")  # a cell that starts with a number, as a score with its interval does
_HYPHEN = re.compile(r"(?<!\w)-(?=\d)")


class Table(NamedTuple):
    header: list[str]
    numeric: list[bool]  # for each column
    labels: int  # the leading columns that name the rows
    rows: list[tuple[bool, tuple[str, ...]]]  # whether each is stressed, and its cells


def lay_out(table: Any, formats: Mapping[Any, Format] | Format | None = None, bold: Collection[Any] = ()) -> Table:
    """A DataFrame or Series as text. The arguments are those of `Page.table`."""
    import pandas as pd

    frame = pd.DataFrame(table)
    counted = isinstance(frame.index, pd.RangeIndex) and frame.index.name is None
    levels = [] if counted else [frame.index.get_level_values(n) for n in range(frame.index.nlevels)]
    header = [level.name or "" for level in levels] + list(frame.columns)
    columns = [[_label(value) for value in level] for level in levels]
    numeric = [False] * len(levels)
    for name, column in frame.items():
        values = [None if pd.isna(value) is True else value for value in column]
        chosen = formats.get(name) if isinstance(formats, Mapping) else formats
        texts = column_text(values, chosen, years=str(name).lower() == "year")
        numeric.append(all(_NUMBERS.fullmatch(text) for text in texts))
        columns.append([_HYPHEN.sub("−", text) for text in texts] if numeric[-1] else texts)
    stressed = [label in bold for label in frame.index]
    rows = list(zip(stressed, zip(*columns, strict=True), strict=False))
    return Table([_label(name) for name in header], numeric, len(levels), rows)


def column_text(values: Sequence[Any], chosen: Format | None = None, *, years: bool = False) -> list[str]:
    """A column's cells. Its numbers share their decimals, so that they line up."""
    numbers = [value for value in values if _is_number(value) and math.isfinite(value)]
    style = chosen or (".0f" if years else _style(numbers))

    def text(value: Any) -> str:
        if value is None or (_is_number(value) and math.isnan(value)):
            return MISSING
        if callable(style):
            return style(value)
        if not _is_number(value):
            return _label(value)
        written = style.format(value) if "{" in style else format(value, style)
        return "−" + written[1:] if written.startswith("-") else written

    return [text(value) for value in values]


def cell_text(value: Any) -> str:
    """One value on its own."""
    if isinstance(value, list | tuple):
        return ", ".join(map(cell_text, value))
    return column_text([value], years=isinstance(value, int | np.integer) and abs(int(value)) < 10_000)[0]


def _style(numbers: Sequence[float]) -> str:
    """Three significant digits for a typical value, and none that a whole number lacks."""
    sizes = [math.fabs(number) for number in numbers if number]
    if all(size % 1 == 0 for size in sizes):
        return ",.0f"
    decimals = 2 - math.floor(math.log10(max(float(np.median(sizes)), max(sizes) / 100)))
    return ".2e" if decimals > 7 else f"z,.{max(decimals, 0)}f"


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.integer | np.floating) and not isinstance(value, bool)


def _label(value: Any) -> str:
    if isinstance(value, tuple):
        return " ".join(filter(None, map(_label, value)))
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime) else str(value)
