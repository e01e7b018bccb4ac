"""Numbers and dates as people type them into tables."""

import logging
import re
from typing import Any

import pandas as pd

from landloom.errors import InputError

_MISSING = r"(?i:na|n/a|n\.a\.|nan|null|none|-+|–|—|\.|\?|#[a-z/0]+[!?]?|[+-]?inf(?:inity)?)"
_GROUPING = r"(?<=\d)[ '’](?=\d{3})"
_POINTED = r"[+-]?(?:[1-9]\d{0,2}(?:,\d{3})+(?:\.\d*)?|\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_COMMAED = r"[+-]?(?:[1-9]\d{0,2}(?:\.\d{3})+(?:,\d*)?|\d+,?\d*|,\d+)(?:[eE][+-]?\d+)?"


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(f"{_POINTED}|{_COMMAED}", re.sub(r"(?<=\d)[\s'’](?=\d{3})", "", cell).replace("−", "-")))


def typed(table: pd.DataFrame, shown: str) -> pd.DataFrame:
    """The table with numbers in the columns that hold only numbers. Its index must count the file's rows from 0.

    Where a column could have decimal points or decimal commas, the other columns decide.
    """
    table = table.infer_objects()
    for name in table.select_dtypes("float"):
        table[name] = table[name].where(table[name].abs() < float("inf"))
    texts = {name: _texts(table[name]) for name in table if not pd.api.types.is_numeric_dtype(table[name])}
    figures = {name: _figures(text) for name, text in texts.items()}
    readings = {name: (_reads(cells, _POINTED), _reads(cells, _COMMAED)) for name, cells in figures.items()}
    shown_by = {point.all() for point, comma in readings.values() if point.all() != comma.all()}
    if any((table[name] % 1 > 0).any() for name in table if name not in texts):
        shown_by.add(True)
    for name, (point, comma) in readings.items():
        cells = figures[name]
        if not (point | comma).all():
            _report_stray(name, cells, point | comma, shown)
            cleaned = texts[name].astype(object).where(table[name].map(lambda cell: isinstance(cell, str)), table[name])
            table[name] = pd.Series(cleaned.where(cleaned.notna(), None).tolist(), table.index)
            continue
        pointed = point if not comma.all() or point.all() else ~comma
        if point.all() and comma.all() and (marked := cells.str.contains("[.,]")).any():
            if len(shown_by) != 1 and cells.str.contains(",").any():
                raise InputError(
                    f"{cells[marked].iloc[0]!r} in column {name!r} of {shown} (row {cells[marked].index[0] + 1}) may "
                    "have a decimal comma or a thousands comma. Save the numbers with a decimal point and no grouping."
                )
            pointed = point if shown_by != {False} else ~point
        plain = cells.str.replace(",", "").where(pointed, cells.str.replace(".", "").str.replace(",", "."))
        if cells.str.len().ge(16).any() and _reads(cells, r"\d{1,18}").all():  # identifiers, which floats would round
            table[name] = cells.map(int).astype("Int64").reindex(table.index)
            continue
        numbers = plain.str.lstrip("+").astype("float64[pyarrow]").astype(float).reindex(table.index)
        table[name] = numbers.where(~table[name].map(type).isin([int, float]), _own_numbers(table[name]))
    return table


def _own_numbers(column: pd.Series) -> pd.Series:
    """The cells that a spreadsheet stored as numbers, which no spelling can change."""
    return column.where(column.map(type).isin([int, float])).astype(float)


def _texts(column: pd.Series) -> pd.Series:
    text = column.astype("string[pyarrow]").str.strip()
    return text.mask(text == "")


def _figures(text: pd.Series) -> pd.Series:
    """The cells that are not marks of a missing value, with ordinary digits and no spaces between thousands."""
    cells = text.dropna()
    if cells.str.contains("[^ -&(-~]").any() or cells.str.contains(r"\d \d").any():
        cells = cells.str.normalize("NFKC").str.replace("−", "-").map(lambda cell: re.sub(_GROUPING, "", cell))
    cells = cells.astype("string[pyarrow]")
    return cells[~_reads(cells, _MISSING)]


def _reads(cells: pd.Series, pattern: str) -> pd.Series:
    return cells.str.fullmatch(f"(?:{pattern})").astype(bool)


def _report_stray(name: Any, cells: pd.Series, numbers: pd.Series, shown: str) -> None:
    """A column of numbers with a stray word would pass for class names, so say where the word is."""
    if numbers.mean() >= 0.8:
        row = numbers.idxmin()
        logging.getLogger("landloom").warning(
            f"Column {name!r} of {shown} is read as text, because {cells[row]!r} in row {row + 1} is not a number."
        )


def read_dates(column: pd.Series) -> list[pd.Series]:
    """Each way to read a column as dates: none, one, or two where days and months could be either way round."""
    if pd.api.types.is_datetime64_any_dtype(column):
        return [column.dt.tz_localize(None)]
    text = (
        column.astype("string").str.strip().str.replace(r"(?<=:\d\d)(\.\d+)?\s*(Z|UTC|[+-]\d\d:?\d\d)$", "", regex=True)
    )
    text = text.str.replace(r"^(\d{8})\.0$", r"\1", regex=True)
    if not text.dropna().str.contains(r"\d{4}|\d+[-./ ]\w+[-./ ]\d\d").all():
        return []
    if text.dropna().str.match(r"\d{4}").all():
        readings = [pd.to_datetime(text, format="mixed", yearfirst=True, errors="coerce")]
    else:
        readings = [pd.to_datetime(text, format="mixed", dayfirst=first, errors="coerce") for first in (True, False)]
        parts = text.str.extract(r"^(\d\d?)[-./](\d\d?)[-./]").astype(float)
        day_first, month_first = (parts[0] > 12).any(), (parts[1] > 12).any()
        readings = readings[:1] if day_first > month_first else readings[1:] if month_first > day_first else readings
    return [dates for dates in readings if dates.notna().equals(text.notna())]
