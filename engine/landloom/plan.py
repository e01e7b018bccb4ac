"""Plans: cubes described as independent tasks, one for each tile and step.

`stack`, `composite` and `open` make plans, `features` and `predict` compose them, and `write` runs them.
"""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from odc.geo.geobox import GeoBox

from landloom.grid import Window, centres

TILE = 1024

Pixels = dict[str, np.ndarray]
"""Each variable's values in one window at one step: shape `(*other dimensions, height, width)`."""

Task = Callable[[], Pixels]
"""Computes one window anywhere. It pickles, and carries only the inputs that the window needs."""


@dataclass(frozen=True)
class Variable:
    """A raster variable. Classes carry the CF attributes `flag_values` and `flag_meanings`."""

    dims: tuple[str, ...] = ()  # those before (y, x), starting with the plan's step dimension if it has that
    dtype: str = "float32"
    missing: float | None = np.nan  # None where every value means something, as in `count`
    attrs: Mapping[str, Any] = field(default_factory=dict)

    @property
    def fill(self) -> float:
        """The value of pixels that nothing was written to."""
        return 0 if self.missing is None else self.missing


class Coordinate(NamedTuple):
    """Labels along dimensions. They are small, so they are held in memory."""

    dims: tuple[str, ...]
    values: np.ndarray
    attrs: Mapping[str, Any] = {}


class Cost(NamedTuple):
    """What a task is expected to need, judged from metadata alone."""

    read_bytes: int = 0
    memory_bytes: int = 0


@dataclass(eq=False, kw_only=True)
class Plan(ABC):
    """A cube on a grid, cut into steps along one dimension and into square tiles."""

    grid: GeoBox
    variables: dict[str, Variable]
    coords: dict[str, Coordinate] = field(default_factory=dict)  # all but y, x and spatial_ref
    step_dim: str | None = None
    tile: int = TILE
    attrs: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)  # JSON; a store made with others is not resumed
    spans: Sequence[tuple[str, str]] = ()  # the first and last instant asked for in each step, where that is known
    scene_counts: Sequence[int] = ()  # behind each step of a composite
    remote: bool = False  # tasks wait for a network, so more of them should run than there are cores
    separable: bool = False  # a variable alone costs no more than its share of them all

    @abstractmethod
    def task(self, step: int, window: Window, names: Sequence[str]) -> Task:
        """The task for any window inside the grid. Its result has at least the variables in `names`."""

    @abstractmethod
    def fingerprint(self, step: int, window: Window) -> str | None:
        """A digest that changes whenever the window's values may, or None if that cannot be known."""

    def cost(self, step: int, window: Window) -> Cost:
        return Cost(memory_bytes=self.pixel_bytes * window.size)

    def summary(self, tally: Mapping[str, int]) -> str:
        """A sentence for the end of a job, from the sums of the counts that its tasks returned under "tally"."""
        return ""

    @property
    def steps(self) -> int:
        return 1 if self.step_dim is None else len(self.coords[self.step_dim].values)

    @property
    def pixel_bytes(self) -> int:
        """Bytes of one pixel of all variables at one step."""
        sizes = (np.dtype(v.dtype).itemsize * int(np.prod(self.depth(name))) for name, v in self.variables.items())
        return sum(sizes)

    def stepped(self, name: str) -> bool:
        return self.step_dim in self.variables[name].dims

    def depth(self, name: str) -> tuple[int, ...]:
        """The sizes of the dimensions that a task's result has before (y, x)."""
        return tuple(len(self.coords[dim].values) for dim in self.variables[name].dims if dim != self.step_dim)

    def names_at(self, step: int) -> list[str]:
        """The variables that a step yields. Those without the step dimension belong to the first step."""
        return [name for name in self.variables if step == 0 or self.stepped(name)]

    def blank(self, name: str, window: Window) -> np.ndarray:
        """A result in which every pixel is missing."""
        variable = self.variables[name]
        return np.full((*self.depth(name), *window.shape), variable.fill, variable.dtype)

    def all_coords(self) -> dict[str, Coordinate]:
        """`coords` with `y`, `x` and, where there is a CRS, the CF grid mapping `spatial_ref`."""
        crs = self.grid.crs
        axes = {} if crs is None else {axis["axis"].lower(): axis for axis in crs.proj.cs_to_cf() if "axis" in axis}
        spatial = {dim: Coordinate((dim,), values, axes.get(dim, {})) for dim, values in centres(self.grid).items()}
        if not self.variables:  # a table, such as a cube's mean over its area
            return dict(self.coords)
        if crs is not None:
            mapping = {**crs.proj.to_cf(), "spatial_ref": crs.to_wkt()}
            mapping["GeoTransform"] = " ".join(repr(float(number)) for number in self.grid.affine.to_gdal())
            spatial["spatial_ref"] = Coordinate((), np.zeros((), "int32"), mapping)
        return spatial | self.coords


def digest(*parts: Any) -> str:
    """A short, stable hash of JSON values and arrays."""
    return hashlib.blake2b(json.dumps(parts, sort_keys=True, default=_hashable).encode(), digest_size=16).hexdigest()


def derived_fingerprint(settings: Any, upstream: Sequence[str | None]) -> str | None:
    """The fingerprint of a window made from others, which is unknown if any of theirs is."""
    return None if None in upstream else digest(settings, upstream)


def _hashable(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufM":
        return str(value.dtype), value.shape, hashlib.blake2b(value.tobytes()).hexdigest()
    if isinstance(value, np.ndarray | np.generic):
        return value.astype(str).tolist()
    raise TypeError(f"A {type(value).__name__} has no stable digest.")
