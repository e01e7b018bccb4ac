"""The settings of `features`, checked once and kept as JSON, so that a model can store and replay them."""

import calendar
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from landloom.cube.aligning import METHODS
from landloom.cube.recipes import STATISTICS
from landloom.errors import InputError, unknown

Choices = dict[str, Any]
"""Settings by name. Those left at their defaults are absent."""

FILLS = ("linear", "nearest", "previous")
LAYOUTS = ("columns", "rows", "normals")
LARGEST_NEIGHBOURHOOD = 255

_SYNONYMS = {"x": "easting", "y": "northing", "longitude": "lon", "latitude": "lat"}  # x and y name the dimensions


def check_choices(given: Mapping[str, Any]) -> Choices:
    for key in given:
        if key not in _CHECKS:
            raise unknown("setting", key, _CHECKS)
    chosen = {}
    for key, value in given.items():
        try:
            if value is not None and (checked := _CHECKS[key](value)) not in ([], {}, "columns"):
                chosen[key] = checked
        except InputError:
            raise
        except (TypeError, ValueError, AttributeError, KeyError):
            raise InputError(f"{key}={value!r} is not understood. Write it as in {key}={_EXAMPLES[key]}.") from None
    return chosen


def by_layer(choice: Any, layers: Iterable[str]) -> dict[str, Any]:
    """A setting that is either one value for every layer or a value for each of some, for these layers."""
    if isinstance(choice, Mapping):
        return {layer: choice[layer] for layer in layers if layer in choice}
    return {} if choice is None else dict.fromkeys(layers, choice)


def _one_of(what: str, choices: Iterable[str]) -> Callable[[str], str]:
    def check(value: str) -> str:
        if (word := value.strip().lower().replace("average", "mean")) not in choices:
            raise unknown(what, value, choices)
        return word

    return check


def _per_layer(check: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda value: {str(k): check(v) for k, v in value.items()} if isinstance(value, Mapping) else check(value)


def _names(value: Any) -> list[str]:
    return [value] if isinstance(value, str) else list(dict.fromkeys(map(str, value)))


def _methods(value: Any) -> str | list[str]:
    check = _one_of("resampling", METHODS)
    return check(value) if isinstance(value, str) else [check(method) for method in value]


def _sizes(value: Any) -> list[int]:
    sizes = np.ravel(value).tolist()
    for size in sizes:
        if size % 2 != 1 or not 3 <= size <= LARGEST_NEIGHBOURHOOD:
            raise InputError(
                f"A neighbourhood is an odd number of pixels from 3 to {LARGEST_NEIGHBOURHOOD}, not {size}."
            )
    return [int(size) for size in sizes]


def _month(value: Any) -> int:
    names = [name.lower() for name in calendar.month_abbr]
    number = names.index(value[:3].lower()) if isinstance(value, str) and not value.isdigit() else int(value)
    if not 1 <= number <= 12:
        raise InputError(f"{value!r} is not a month. Give a number from 1 to 12, or a name such as 'Oct'.")
    return number


def _windows(value: Mapping[str, Any]) -> dict[str, list[Any]]:
    check = _one_of("statistic", STATISTICS)
    return {
        str(name): [str(layer), check(statistic), _month(first), _month(last)]
        for name, (layer, statistic, first, last) in value.items()
    }


def _baseline(value: Any) -> list[int]:
    first, last = map(int, value)
    if first > last:
        raise ValueError
    return [first, last]


def _days(value: Any) -> int:
    if not 1 <= int(value) <= 365_000:
        raise ValueError
    return int(value)


_CHECKS: dict[str, Callable[[Any], Any]] = {
    "like": dict,
    "rename": lambda names: {str(old): str(new) for old, new in names.items()},
    "resampling": _per_layer(_methods),
    "classes": lambda layers: {str(layer): [int(code) for code in codes] for layer, codes in layers.items()},
    "neighbourhood": _per_layer(_sizes),
    "fill": _one_of("fill", FILLS),
    "reach": _days,
    "time": _one_of("time layout", LAYOUTS),
    "year_start": _month,
    "windows": _windows,
    "normals": _names,
    "anomalies": _names,
    "baseline": _baseline,
    "include": lambda names: [_SYNONYMS.get(name, name) for name in _names(names)],
    "only": _names,
    "parts": lambda parts: [{"layers": _names(part["layers"]), "settings": part["settings"]} for part in parts],
}
_EXAMPLES = {
    "like": "'dem.tif'",
    "rename": "{'B04': 'red'}",
    "resampling": "{'dem': ['min', 'max'], 'cover': 'mode'}",
    "classes": "{'cover': [10, 20, 30]}",
    "neighbourhood": "3",
    "fill": "'linear'",
    "reach": "90",
    "time": "'rows'",
    "year_start": "'Oct'",
    "windows": "{'rain': ('prec', 'sum', 'Oct', 'Mar')}",
    "normals": "['prec']",
    "anomalies": "['prec']",
    "baseline": "(1991, 2020)",
    "include": "['count', 'lon', 'lat']",
    "only": "['NDVI_m03', 'dem']",
    "parts": "[{'layers': ['NDVI'], 'settings': {'fill': 'linear'}}]",
}
