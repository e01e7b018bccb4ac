"""What a fitted model reads and what it writes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from landloom.errors import InputError, unknown

Label = str | int | float | bool

MOST_CLASSES = 1000
TASKS = ("values", "classes", "fractions")
# Okabe and Ito's colours, which stay apart for colour-blind readers, and then others for longer legends.
_COLOURS = (
    "#009e73", "#e69f00", "#56b4e9", "#d55e00", "#f0e442", "#0072b2", "#cc79a7", "#999999", "#332288", "#88ccee",
    "#117733", "#999933", "#882255", "#44aa99", "#ddcc77", "#661100", "#aa4499", "#6699cc", "#b2df8a", "#fdbf6f",
)  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class Schema:
    """A model's inputs and target. It is JSON."""

    features: list[str]
    feature_settings: dict[str, Any] = field(default_factory=dict)  # the arguments of `ll.features`
    target: str | list[str] | None = None  # several columns for fractions
    task: str | None = None  # one of TASKS; None without a target
    classes: list[Label] = field(default_factory=list)  # the labels, or the columns of fractions
    colors: list[str] = field(default_factory=list)  # one for each class; chosen for the map if empty
    components: int | None = None  # where fitting decides how many
    parts: list[dict[str, Any]] = field(default_factory=list)  # the schemas of a chain's steps

    @property
    def outputs(self) -> int:
        return len(self.classes) or 1

    def find_class(self, label: Any) -> Label:
        """The class that a user means, who may have typed it as text or in another letter case."""
        for known in self.classes:
            if label == known or str(label).strip().casefold() == str(known).casefold():
                return known
        raise unknown("class", label, self.classes)

    def coloured(self, colors: Mapping[Any, str]) -> Self:
        """This schema with the given colours for some or all classes."""
        chosen = list(self.colors) or _default_colours(len(self.classes))
        for label, color in colors.items():
            if not re.fullmatch("#[0-9a-fA-F]{6}", str(color)):
                raise InputError(f"The colour {color!r} of {label!r} must be written as #rrggbb, such as #228b22.")
            chosen[self.classes.index(self.find_class(label))] = color
        return replace(self, colors=chosen)


class Layer(NamedTuple):
    """One of a model's outputs: a number for each pixel, a vector along `dim`, or one of `classes`."""

    about: str
    dim: str | None = None
    labels: Sequence[Label] = ()  # along `dim`
    classes: Sequence[Label] = ()
    names: Sequence[str] = ()  # of the classes, where their labels are only numbers
    colors: Sequence[str] = ()
    optional: bool = False

    @property
    def codes(self) -> np.ndarray:
        """Each class's number on a map, and last the one for missing. Labels that are whole numbers are kept."""
        whole = all(isinstance(label, int) and abs(label) < 2**31 - 1 for label in self.classes)
        codes = [int(label) for label in self.classes] if whole else list(range(1, len(self.classes) + 1))
        fits = (
            t for t in (np.uint8, np.uint16, np.int32) if np.iinfo(t).min <= min(codes) <= max(codes) < np.iinfo(t).max
        )
        dtype = next(fits)
        return np.array([*codes, np.iinfo(dtype).max], dtype)

    @property
    def flags(self) -> dict[str, Any]:
        """The classes as CF attributes. Those allow no spaces, so `class_names` has the labels as they were given."""
        colors = self.colors or _default_colours(len(self.classes))
        names = [str(label) for label in self.names or self.classes]
        return {
            "flag_values": self.codes[:-1].tolist(),
            "flag_meanings": " ".join("_".join(name.split()) for name in names),
            "flag_colors": " ".join(colors),
            "class_names": names,
        }


def components(about: str, count: int, optional: bool = False) -> Layer:
    return Layer(about, "component", range(1, count + 1), optional=optional)


def _default_colours(count: int) -> list[str]:
    return [_COLOURS[index % len(_COLOURS)] for index in range(count)]
