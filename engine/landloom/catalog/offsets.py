"""Telling from a Sentinel-2 scene's pixels whether its reflectance still holds the +1000 of baseline 04.00."""

import threading
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from landloom.assets import Asset
from landloom.errors import InputError, ReadError
from landloom.grid import Window
from landloom.notes import note
from landloom.read.files import reduced_grid
from landloom.read.headers import open_images
from landloom.read.pixels import read_values

SAMPLE_PX = 512  # along a side; an overview of about this size is read
VEGETATION = 4  # the class whose darkest band reflects well under 0.1
LEAST_SHARE = 0.01  # of a scene; less may be all haze

_lock = threading.Lock()


@dataclass(frozen=True)
class Doubt:
    """A scene whose metadata leaves its offset open, and the bands that can settle it."""

    scene: str
    offset: float
    bands: tuple[Asset, ...]  # as stored
    classes: Asset | None

    def settle(self) -> float:
        """The scene's offset. The whole scene decides, once in each process, so every tile gets the same answer."""
        with _lock:
            held, evidence = _examine(self)
        if held is None:
            raise InputError(
                f"The scene {self.scene} may or may not hold Sentinel-2's offset of 1000, and its pixels cannot tell: "
                f"{evidence}. Use earth-search/sentinel-2-c1-l2a, state the offset in a profile of your own, or leave "
                "such scenes out with --skip-unreadable (skip_unreadable=True)."
            )
        offset = self.offset if held else 0.0
        note("offset_decisions", self.scene, f"offset {offset:g}, decided from the pixels: {evidence}.")
        return offset


@lru_cache(maxsize=4096)
def _examine(doubt: Doubt) -> tuple[bool | None, str]:
    """Values far below 1000 show that the offset is gone. Their absence shows that it is there only on dark ground."""
    [image] = open_images(doubt.bands[:1])
    if isinstance(image, ReadError):
        raise image
    factor = 2 ** max(0, int(np.log2(max(image.grid.shape) / SAMPLE_PX)))
    grid = reduced_grid(image.grid, (-(-image.grid.height // factor), -(-image.grid.width // factor)))
    values = read_values([*doubt.bands, *filter(None, [doubt.classes])], grid, Window.whole(grid))
    darkest = np.fmin.reduce(values[: len(doubt.bands)])
    valid = ~np.isnan(darkest)
    if valid.any() and (low := np.percentile(darkest[valid], 1)) < 600:
        return False, f"the darkest 1% are stored as {low:.0f} or less"
    vegetation = valid & (values[-1] == VEGETATION) if doubt.classes else np.zeros_like(valid)
    if vegetation.sum() <= LEAST_SHARE * valid.sum():
        return None, "it shows no dark ground and too little vegetation"
    low = np.percentile(darkest[vegetation], 5)
    evidence = f"the darkest 5% of its vegetation is stored as {low:.0f} or less"
    return (False if low < 850 else True if 950 <= low < 1700 else None), evidence
