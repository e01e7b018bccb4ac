"""What colours mean: the classes that a layer declares, and the scale that suits a measurement."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from landloom.errors import InputError
from landloom.models.schema import Layer

GREENNESS = ("ndvi", "evi", "evi2", "savi", "msavi", "gndvi", "ndre", "nirv", "kndvi")


class Class(NamedTuple):
    code: int
    name: str
    color: str  # as #rrggbb


def declared_classes(attrs: Mapping[str, Any], codes: Iterable[int] = ()) -> list[Class]:
    """The classes in a layer's CF attributes, and after them any other `codes`, under their numbers."""
    known = [int(code) for code in np.ravel(attrs.get("flag_values", []))]
    names = list(attrs.get("class_names", str(attrs.get("flag_meanings", "")).split()))
    if "class_names" not in attrs:
        names = [name.replace("_", " ") for name in names]
    colors = re.findall(r"#[0-9a-fA-F]{6}", str(attrs.get("flag_colors", "")))
    every = list(dict.fromkeys([*known, *codes]))
    spare = Layer("", classes=range(len(every) or 1)).flags["flag_colors"].split()
    names, colors = (given if len(given) == len(known) else [] for given in (names, colors))
    return [
        Class(code, str(names[n] if n < len(names) else code), colors[n] if n < len(colors) else spare[n])
        for n, code in enumerate(every)
    ]


def stretch(values: np.ndarray, limits: tuple[float, float] | None = None) -> tuple[float, float]:
    """The user's limits, or else the range that holds all but the outermost 2% at each end."""
    if limits is not None:
        if np.shape(limits) != (2,) or np.array(limits).dtype.kind not in "iuf" or not limits[0] < limits[1]:
            raise InputError(f"limits={limits!r} must be two different numbers, the lower first.")
        return limits
    known = values[np.isfinite(values)]
    if not known.size:
        return 0.0, 1.0
    low, high = np.quantile(known[:: 1 + known.size // 2**18], [0.02, 0.98])
    if low == high:
        low, high = known.min(), known.max()
    return (float(low), float(high)) if low < high else (float(low) - 0.5, float(high) + 0.5)


def colormap(name: str, attrs: Mapping[str, Any]) -> str:
    if attrs.get("units") == "dB":
        return "gray"
    return "YlGn" if name.lower().partition("_")[0] in GREENNESS else "viridis"


def quantity(name: str, attrs: Mapping[str, Any]) -> str:
    """A variable's name with its units."""
    units = attrs.get("units")
    return name if units in (None, "", "1") else f"{name} ({units})"


def is_true_colour(bands: Sequence[str]) -> bool:
    return [band.lower() for band in bands] == ["red", "green", "blue"]


def blend(values: np.ndarray, bands: Sequence[str], limits: tuple[float, float] | None) -> np.ndarray:
    """`[3, row, column]` as RGBA bytes, clear where missing. True colour shares one stretch, to keep its hues."""
    natural = is_true_colour(bands)
    shared = (0.0, max(stretch(values)[1], 1e-9)) if natural and limits is None else limits
    low, high = np.array([stretch(band, shared) for band in values], np.float32).T[..., None, None]
    shades = np.nan_to_num((values - low) / (high - low)).clip(0, 1) ** (0.7 if natural else 1)
    return np.rint(255 * np.stack([*shades, np.isfinite(values).all(axis=0)], axis=-1)).astype(np.uint8)
