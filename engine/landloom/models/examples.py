"""From a user's table to the arrays that a model learns from."""

import logging
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from landloom.errors import InputError, unknown
from landloom.models.schema import MOST_CLASSES, TASKS, Label, Schema
from landloom.splits import DEGREES, PLANAR, Split, column, is_axis, label_groups

log = logging.getLogger("landloom")

FEWEST_ROWS = 8
MOST_CODES = 20  # whole numbers with more values than this are amounts, unless their column is named like classes
FILLS = (-999, -9999, -99999, -32768, float(np.finfo(np.float32).min))  # what tables hold where they mean no value
_LIKE_CLASSES = re.compile(
    r"(.*(class|type|label|code|category|crop|land.?(cover|use))|(.*[_ ])?(c|lu?)?lc)(e?s|[_ ]?(id|value))?([_ ]?\d+)?",
    re.IGNORECASE,
)
_NO_FEATURE = re.compile(
    r"row|col|time|date|year|count(_m\d\d)?|fold|spatial_ref|index|unnamed: \d+|shape_+(area|leng(th)?)"
    r"|(f?id|objectid)(_\d+)?|.*[_ ]id|(?-i:.*[a-z]I[Dd])"
    r"|(plot|site|sample|point|field|station)[_ ]?(id|no|nr|number)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Examples:
    """A table's complete rows."""

    schema: Schema
    table: pd.DataFrame
    x: np.ndarray  # float32 [row, feature]
    y: np.ndarray  # values [row], class indices [row] or fractions [row, class]; zeros without a target
    validation: np.ndarray | None = None  # which rows the user set aside to stop training on

    def __len__(self) -> int:
        return len(self.x)

    def take(self, rows: np.ndarray) -> Self:
        chosen = None if self.validation is None else self.validation[rows]
        return replace(self, table=self.table.iloc[rows], x=self.x[rows], y=self.y[rows], validation=chosen)

    @property
    def matrix(self) -> np.ndarray:
        """The target as float32 `[row, output]`, with classes as fractions of 0 and 1."""
        if self.schema.task == "classes":
            return np.eye(self.schema.outputs, dtype=np.float32)[self.y]
        return self.y.reshape(len(self), -1).astype(np.float32)

    def held_out(self, share: float, rng: np.random.Generator) -> np.ndarray:
        """Which rows to stop training on: the user's, or a random share that takes each polygon whole."""
        if self.validation is not None:
            return self.validation
        groups = label_groups(self.table)
        if groups.max() < 100:  # setting a few polygons aside could take a whole class with them
            groups = np.arange(len(self))
        count = groups.max() + 1
        return np.isin(groups, rng.permutation(count)[: min(int(np.ceil(share * count)), count - 1)])


def as_table(table: Any) -> pd.DataFrame:
    """A data frame as it is, or one made from a file or a mapping of columns."""
    if isinstance(table, str | os.PathLike):
        from landloom.read.tables import read_table

        return read_table(table)
    if hasattr(table, "dims"):
        raise InputError("A cube is not a table. Make one from it with `ll.sample`.")
    try:
        table = table if isinstance(table, pd.DataFrame) else pd.DataFrame(table)
    except (TypeError, ValueError) as error:
        raise InputError(f"A {type(table).__name__} makes no table ({error}). Give a data frame or a file.") from None
    if not table.columns.is_unique:
        raise InputError(
            f"The table has two columns named {table.columns[table.columns.duplicated()][0]!r}. Rename one."
        )
    return table if all(isinstance(name, str) for name in table.columns) else table.rename(columns=str)


def read_examples(
    table: pd.DataFrame,
    target: str | list[str] | None,
    features: list[str],
    task: str | None,
    validation: Any = None,
) -> Examples:
    """The rows that have every feature and the target."""
    x = numbers(table, features)
    y, classes = _read_target(table, target, task)
    complete = np.isfinite(x).all(axis=1) & np.isfinite(y if y.ndim == 1 else y.sum(axis=1))
    _check_complete(complete, x, features)
    _warn_of_fills(x, features)
    if task == "values":
        _warn_of_fills(y[:, None], [str(target)])
    y = y[complete]
    if task == "classes":
        present, y = np.unique(y.astype(int), return_inverse=True)
        classes = [classes[index] for index in present]
    settings = table.attrs.get("landloom", {}).get("settings", {})
    schema = Schema(features=features, feature_settings=settings, target=target, task=task, classes=classes)
    held = None if validation is None else _read_validation(table, validation, complete)
    if task == "classes" and (colors := table.attrs.get("landloom", {}).get("colors", {}).get(target)):
        named = {str(label) for label in classes}  # a legend may have classes that no row has
        schema = schema.coloured({label: color for label, color in colors.items() if str(label) in named})
    return Examples(schema, table if complete.all() else table[complete], x[complete], y, held)


def numbers(table: pd.DataFrame, names: Sequence[str], dtype: type = np.float32) -> np.ndarray:
    """The named columns as `[row, column]`, with NaN where empty."""
    values: np.ndarray = np.empty((len(table), len(names)), dtype)
    for index, name in enumerate(names):
        given = table[column(table, name, "feature")]
        parsed = given if is_numeric_dtype(given) else pd.to_numeric(given.astype(str), errors="coerce")
        if parsed is not given and (text := given[parsed.isna() & given.notna() & (given != "")]).size:
            raise InputError(
                f"Column {name!r} holds {text.iloc[0]!r}, which is not a number. Correct it or leave it empty."
            )
        with np.errstate(over="ignore"):
            values[:, index] = parsed.to_numpy(float, na_value=np.nan)
    return values


def choose_target(table: pd.DataFrame, target: str | Sequence[str] | None) -> str | list[str] | None:
    """The target's column, or columns if it is a set of fractions."""
    if target is None:
        return None
    names = _matching(table, target, "target")
    return names[0] if len(names) == 1 else names


def choose_features(
    table: pd.DataFrame, features: str | Sequence[str] | None, target: Any, other: Any = ()
) -> list[str]:
    """The features asked for; else those that `sample` made; else the columns that look like measurements."""
    targets = [target] if isinstance(target, str) else target or []
    if features is not None:
        names = _matching(table, features, "feature")
        if both := [name for name in names if name in targets]:
            raise InputError(f"{both[0]!r} is both a feature and the target. Leave it out of the features.")
        return names
    names = [name for name in table.attrs.get("landloom", {}).get("features", ()) if name in table.columns]
    sampled = bool(names)
    names = names or _placed_features(table) or [name for name in table.columns if _is_measurement(table[name])]
    names = [name for name in names if name not in (*targets, *other)]
    if not names:
        raise InputError("The table has no numeric column to learn from. Make one with `sample`, or name the features.")
    if not sampled:
        log.warning("Features: %s%s.", ", ".join(names[:20]), f" and {len(names) - 20} more" * (len(names) > 20))
    return names


def features_beside_groups(table: pd.DataFrame, features: Any, target: Any, split: Split) -> Any:
    """`features`, or if they are left to be guessed, a guess without the column that names the split's groups."""
    if features is None and (named := split.group_column(table)) and "landloom" not in table.attrs:
        return choose_features(table, None, choose_target(table, target), [named])
    return features


def _is_measurement(given: pd.Series) -> bool:
    """Whether a column has numbers that are no place, date, id or code of a class."""
    name = str(given.name)
    if _NO_FEATURE.fullmatch(name) or _LIKE_CLASSES.fullmatch(name) or is_axis(name, "|".join(DEGREES + PLANAR)):
        return False
    given = given.dropna()
    if is_numeric_dtype(given):
        return len(given) > 0
    return _are_measurements(_parsed(given))  # with some slips, which reading the column will name


def _parsed(given: pd.Series) -> pd.Series:
    """The entries that are meant as numbers, as numbers."""
    if is_numeric_dtype(given):
        return given
    return pd.to_numeric(given.astype(str).str.replace(",", "."), errors="coerce").dropna()


def _are_measurements(parsed: pd.Series) -> bool:
    return parsed[parsed % 1 != 0].nunique() > MOST_CODES


def _placed_features(table: pd.DataFrame) -> list[str]:
    """A sample's features by their place, as CSV, GeoPackage and pandas' joins lose the list of them.

    The labels' other columns must not stand in: one of them may give the target away, and no raster holds them.
    """
    names = list(table.columns)
    if "label_id" not in names or "geometry" not in names:
        return []
    between = names[names.index("label_id") + 1 : names.index("geometry")]
    return [name for name in between if name not in ("year", "time", "month") and is_numeric_dtype(table[name])]


def choose_task(table: pd.DataFrame, target: str | list[str] | None, task: str | None) -> str | None:
    """Whether the target holds values, classes or fractions."""
    if task is not None and task not in TASKS:
        raise unknown("task", task, TASKS)
    if target is None:
        return None
    if task is not None and (task == "fractions") != isinstance(target, list):
        raise InputError(f"The task {task!r} does not suit the target {target!r}: only fractions have several columns.")
    if task is not None or isinstance(target, list):
        return task or "fractions"
    given = table[target].dropna()
    if given.dtype == bool or isinstance(given.dtype, pd.CategoricalDtype):
        return "classes"
    parsed = _parsed(given)
    # Words among numbers are slips, which reading the values will name.
    if len(parsed) >= 0.8 * len(given) or _are_measurements(parsed):
        return "values" if (parsed % 1 != 0).any() else _task_of_whole_numbers(target, parsed.nunique(), len(parsed))
    if given.nunique() > max(MOST_CODES, len(given) / 2):
        raise InputError(
            f"{target!r} would have {given.nunique():,} classes in {len(given):,} rows, such as '{given.iloc[0]}'. "
            "If it is no id, name or date, set the task to classes."
        )
    return "classes"


def _task_of_whole_numbers(target: str, distinct: int, rows: int) -> str:
    if distinct <= 2:
        return "classes"
    if _LIKE_CLASSES.fullmatch(target) and distinct <= np.clip(rows / 4, MOST_CODES, MOST_CLASSES):
        return "classes"
    task, other = ("classes", "values") if distinct <= min(rows / 4, MOST_CODES) else ("values", "classes")
    if distinct <= min(rows / 2, 5 * MOST_CODES):
        log.warning("%r has %d whole numbers, taken as %s. If not, set the task to %s.", target, distinct, task, other)
    return task


def _matching(table: pd.DataFrame, asked: str | Sequence[str], what: str) -> list[str]:
    names: list[str] = []
    for name in asked if isinstance(asked, Iterable) and not isinstance(asked, str) else [asked]:
        if not isinstance(name, str):
            raise InputError(f"The {what} {name} is not the name of a column. Put it in the table, and give its name.")
        like = [] if name in table.columns else [other for other in table.columns if fnmatchcase(other, name)]
        names += like or [column(table, name, what)]
    if not names:
        raise InputError(f"The list of {what}s is empty. Name at least one column.")
    return list(dict.fromkeys(names))


def _read_target(table: pd.DataFrame, target: Any, task: str | None) -> tuple[np.ndarray, list[Label]]:
    if task is None:
        return np.zeros(len(table)), []
    if task == "values":
        return numbers(table, [target], float)[:, 0], []
    if task == "classes":
        return read_classes(table[target])
    shares = numbers(table, target, float)
    if (shares < 0).any():
        raise InputError(f"Fractions cannot be negative, but {', '.join(target)} go down to {np.nanmin(shares):g}.")
    totals = shares.sum(axis=1, keepdims=True)
    if (known := totals[totals > 0]).size and known.min() < 0.5 * known.max():
        log.warning(
            "%s add up to between %g and %g, and are learned as shares of that sum. To predict amounts, train a model "
            "for each.", ", ".join(target), known.min(), known.max(),
        )  # fmt: skip
    with np.errstate(invalid="ignore"):
        return shares / totals, list(target)


def read_classes(given: pd.Series) -> tuple[np.ndarray, list[Label]]:
    """Each row's index among the sorted labels, or NaN. Labels that differ only in case or spacing are one."""
    counts = given.value_counts()
    if len(counts) > MOST_CLASSES:
        raise InputError(
            f"{given.name!r} has {len(counts):,} classes, over the limit of {MOST_CLASSES:,}. Is it an id?"
        )
    spelling: dict[str, Label] = {}
    labels = {}
    for value in counts.index:  # commonest first, so that spelling is kept
        if (label := _label(value)) != "":
            labels[value] = spelling.setdefault(str(label).casefold(), label)
            if labels[value] != label:
                log.warning("The label %r is taken as %r.", label, labels[value])
    classes = sorted(spelling.values(), key=lambda label: (isinstance(label, str), label))
    indices = {value: classes.index(label) for value, label in labels.items()}
    return given.astype(object).map(indices).to_numpy(float), classes


def _label(value: Any) -> Label:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if isinstance(value, int | float) else " ".join(str(value).split())


def _check_complete(complete: np.ndarray, x: np.ndarray, features: list[str]) -> None:
    kept, gaps = int(complete.sum()), (~np.isfinite(x)).sum(axis=0)
    worst = f", {gaps.max():,} of them {features[gaps.argmax()]!r}" if gaps.any() else ""
    lost = f"{len(x) - kept:,} of {len(x):,} rows lack the target or a feature{worst}"
    if kept < FEWEST_ROWS:
        cause = f" {lost}: fill the gaps when sampling, or choose other features." if kept < len(x) else " Add labels."
        raise InputError(
            f"Too few rows: a model needs at least {FEWEST_ROWS} complete ones, and there are {kept}.{cause}"
        )
    if kept < len(x):
        log.warning("%s, and are left out.", lost)


def _warn_of_fills(values: np.ndarray, names: list[str]) -> None:
    lowest = np.fmin.reduce(values, axis=0)
    for index in np.flatnonzero(np.isin(lowest, FILLS))[:3]:
        log.warning(
            "%r holds %g, which is learned as a number. If it means missing, empty it.", names[index], lowest[index]
        )


def _read_validation(table: pd.DataFrame, validation: Any, complete: np.ndarray) -> np.ndarray:
    marks = np.asarray(table[column(table, validation)] if isinstance(validation, str) else validation)
    if marks.shape != complete.shape or marks.dtype != bool or marks[complete].all() or not marks[complete].any():
        raise InputError("`validation` must be True or False for each row of the table, with complete rows of both.")
    return marks[complete]
