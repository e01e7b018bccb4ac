"""One band of one file, with what is needed to reach it and to give its numbers a meaning."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import numpy as np


@dataclass(frozen=True)
class Access:
    """How to reach a file. It may hold keys, so it is never stored, logged or fingerprinted."""

    options: Mapping[str, Any] = field(default_factory=dict, hash=False, repr=False)  # for fsspec
    token_url: str | None = None  # a Planetary Computer token service
    connections: int | None = None  # the provider's limit
    visit: str = ""  # what is cached of a file is reused only under the same value, so a later job sees changes


class Screen(NamedTuple):
    """The values of a quality band that hide a pixel: any of these classes, or any of these bits."""

    classes: tuple[int, ...] = ()
    bits: int = 0


@dataclass(frozen=True, slots=True)
class Asset:
    """A band whose physical values are `stored * scale + offset`."""

    href: str
    band: int = 1
    scale: float = 1.0
    offset: float = 0.0
    nodata: float | None = None  # missing, as is whatever the file's own tag names
    valid: tuple[float, float] | None = None  # the least and greatest stored value that is a measurement
    classes: bool = False  # codes, which are never averaged
    overviews: bool = True  # False where they are known to mix fill with data
    access: Access = Access()
    tagged: bool = False  # nothing else states a scale or offset, so the file's own tags apply
    share_of: Screen | None = None  # read the share that this hides of each pixel or, for `classes`, of the nearest

    @property
    def shift(self) -> float:
        """The offset in stored units. Adding it before scaling gives the same bits from every provider."""
        return self.offset / self.scale

    def missing(self, stored: np.ndarray) -> np.ndarray:
        """Where stored values are no data."""
        tests = [~np.isfinite(stored)] if stored.dtype.kind == "f" else []
        if self.nodata is not None:
            whole = stored.dtype.kind != "f" and float(self.nodata).is_integer()  # compared without a conversion
            with np.errstate(over="ignore"):  # a float32 file may be tagged with float64's lowest value
                tests.append(stored == (int(self.nodata) if whole else self.nodata))
        if self.valid is not None:
            tests += [stored < self.valid[0], stored > self.valid[1]]
        return reduce(operator.ior, tests) if tests else np.zeros(stored.shape, bool)
