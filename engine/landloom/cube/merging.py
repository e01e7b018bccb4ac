"""One observation for each pass and pixel, from scenes that overlap, and where it is clear."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from landloom.errors import InputError
from landloom.kernels import buffers
from landloom.kernels.masks import dilate
from landloom.read.pixels import Plane

MOST_HIDDEN = 0.01  # of a coarse pixel's area; bright cloud over more would show in its average


class Observation(NamedTuple):
    """One scene's bands, and where it is both clear and the scene that stands for its pass."""

    planes: Sequence[Plane | None]
    clear: np.ndarray


class Screened(NamedTuple):
    """Where a scene may stand for its pass, and where it is clear. Clouds count only if others could show through."""

    covered: np.ndarray
    clear: np.ndarray

    def cut(self, inner: tuple[slice, slice]) -> "Screened":
        return Screened(self.covered[inner], self.clear[inner])


@dataclass
class Merge:
    """A pass, whose scenes are added best first."""

    free: np.ndarray  # pixels that no scene has claimed yet
    shared: bool  # it has several scenes
    _taken: list[Observation] = field(default_factory=list)
    _partial: list[tuple[Observation, np.ndarray]] = field(default_factory=list)

    def needs(self, screened: Screened) -> bool:
        """Whether a scene's other bands can matter."""
        return bool((self.free & screened.covered).any())

    def add(self, planes: Sequence[Plane | None], screened: Screened) -> None:
        """Give a scene the free pixels at which it has data, cloudy or not, so that no later scene shows through."""
        claimed = self.free
        if self.shared:
            missing = np.array([np.ones_like(claimed) if plane is None else plane.missing() for plane in planes])
            claimed = self.free & screened.covered & ~missing.any(0)
            self.free = self.free & ~claimed
            if (present := self.free & screened.covered & ~missing.all(0)).any():
                self._partial.append((Observation(planes, screened.clear), present))
        self._taken.append(Observation(planes, screened.clear if claimed.all() else screened.clear & claimed))

    def observations(self) -> list[Observation]:
        """Those with any clear pixel. Where no scene has every band, the first with any will do."""
        taken, free = list(self._taken), self.free
        for (planes, clear), present in self._partial:
            taken.append(Observation(planes, clear & present & free))
            free = free & ~present
        return [observation for observation in taken if observation.clear.any()]


def check_buffer(size: float, *, masked: bool) -> None:
    if size and not masked:
        raise InputError("A cloud buffer grows the mask, and nothing is masked. Use a quality band, or no buffer.")


def apply_screen(hidden: Plane, buffer_px: float, shared: bool) -> Screened:
    """From the share of each pixel that is hidden. The buffer grows clouds, and not a scene's edge."""
    most = hidden.values.dtype.type(MOST_HIDDEN)
    clear = np.less_equal(hidden.values, most, out=buffers.empty(hidden.values.shape, bool))
    covered = ~hidden.missing() if buffer_px or shared else clear
    if buffer_px:
        clear &= ~dilate(covered & ~clear, buffer_px)
    return Screened(covered if shared else clear, clear)
