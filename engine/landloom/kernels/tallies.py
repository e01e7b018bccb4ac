"""Weighted statistics of zones, from partial tallies that can be made tile by tile and merged."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

STATISTICS = ("mean", "std", "min", "max", "sum", "count", "area", "median", "mode", "fractions")
OF_HISTOGRAMS = frozenset({"median", "mode", "fractions"})

Tally = dict[str, np.ndarray]
"""Sums and extremes, with one entry for each zone."""

Parts = Sequence[tuple[np.ndarray, Tally]]
"""Tallies, each with the numbers of its zones."""


@dataclass
class Cover:
    """The pixels of some zones, one zone after another."""

    starts: np.ndarray
    shares: np.ndarray  # of each pixel that its zone covers
    areas: np.ndarray  # of those shares

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts, append=len(self.shares))

    @cached_property
    def totals(self) -> Tally:
        return {"count": self.sum(self.shares), "area": self.sum(self.areas)}

    def sum(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.starts)


def tally(values: np.ndarray, cover: Cover, stats: Sequence[str]) -> Tally:
    """What `stats` need of the float32 values of a cover's pixels, which are NaN where missing."""
    found = {
        stat: pick.reduceat(values, cover.starts)
        for stat, pick in (("min", np.fmin), ("max", np.fmax))
        if stat in stats
    }
    if not (valid := ~np.isnan(values)).all():
        values, cover = np.where(valid, values, 0), Cover(cover.starts, cover.shares * valid, cover.areas * valid)
    found |= cover.totals
    if "sum" in stats:
        found["sum"] = cover.sum(cover.shares * values)
    if {"mean", "std"} & set(stats):
        found["mean"] = cover.sum(cover.areas * values) / np.where(found["area"] > 0, found["area"], 1)
    if "std" in stats:
        found["scatter"] = cover.sum(cover.areas * (values - np.repeat(found["mean"], cover.sizes)) ** 2)
    return found


def histogram(values: np.ndarray, cover: Cover, zones: np.ndarray) -> np.ndarray:
    """Three rows: the zone, value and area of each distinct valid value in each of a cover's `zones`."""
    valid = ~np.isnan(values)
    return np.array(_histogram(np.repeat(zones, cover.sizes)[valid], values[valid], cover.areas[valid]))


def _histogram(zones: np.ndarray, values: np.ndarray, areas: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The summed area of each zone and value, ordered by both."""
    if not len(zones):
        return zones, values, areas
    # Flipped like this, a float's bits sort as it does, and zone and value make one key.
    bits = (values.astype(np.float32) + 0).view(np.int32)
    keys = (zones.astype(np.int64) << 32) + (bits ^ ((bits >> 31) & 0x7FFFFFFF))
    first = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))  # classes come in runs, so there is less to sort
    order = np.argsort(keys[first])
    first, areas = first[order], np.add.reduceat(areas, first)[order]
    distinct = np.flatnonzero(np.append(True, keys[first][1:] != keys[first][:-1]))
    return zones[first[distinct]], values[first[distinct]], np.add.reduceat(areas, distinct)


def finish(parts: Parts, size: int, stat: str) -> np.ndarray:
    """A statistic of each of `size` zones that needs no histogram, NaN for those with no valid pixel."""
    zones = np.concatenate([np.empty(0, int), *(numbers for numbers, _ in parts)])

    def joined(key: str) -> np.ndarray:
        return np.concatenate([np.empty(0), *(found[key] for _, found in parts)])

    if stat in ("count", "area"):
        return np.bincount(zones, joined(stat), size)
    area = np.bincount(zones, joined("area"), size)
    area = np.where(area > 0, area, np.nan)
    if stat == "sum":
        return np.bincount(zones, joined("sum"), size) + 0 * area
    if stat in ("min", "max"):
        extremes = np.full(size, np.nan)
        (np.fmin if stat == "min" else np.fmax).at(extremes, zones, joined(stat))
        return extremes
    mean = np.bincount(zones, joined("area") * joined("mean"), size) / area
    if stat == "mean":
        return mean
    between = joined("area") * (joined("mean") - mean[zones]) ** 2
    return np.sqrt(np.bincount(zones, joined("scatter") + between, size) / area)


def coarsened(values: np.ndarray, upward: bool = False) -> np.ndarray:
    """float32 values rounded down, or up, to one of 65,536 levels."""
    bits = values.astype(np.float32).view(np.int32)
    rounded = np.where((bits < 0) != upward, bits | 0xFFFF, bits & ~0xFFFF).view(np.float32)
    return np.where(np.isfinite(values), rounded, bits.view(np.float32))


class Histograms:
    """The area of each distinct value of one layer in each zone, held only until that zone is complete."""

    def __init__(self, size: int, stats: Sequence[str], most_classes: int) -> None:
        self.stats, self.most_classes = stats, most_classes
        self.entries = [np.empty((3, 0))]  # zones, values and areas
        self.mode, self.below, self.above = np.full((3, size), np.nan)  # the median lies between the last two
        self.fractions: dict[int, np.ndarray] | None = {}  # by code; None where the values are no class codes
        self.seen = np.zeros(size, bool)

    def settle(self, complete: np.ndarray) -> int:
        """Find the statistics of the zones that are complete, and return how many entries the others have."""
        merged = np.array(_histogram(*np.concatenate(self.entries, axis=1)))
        done = complete[merged[0].astype(int)]
        self.entries = [merged[:, ~done]]
        if "fractions" in self.stats and self.fractions is not None:
            codes = np.union1d(list(self.fractions), merged[1])
            if len(codes) > self.most_classes or (codes % 1).any():
                self.fractions = None
        if done.any():
            self._finish(*merged[:, done])
        return self.entries[0].shape[1]

    def _finish(self, numbers: np.ndarray, values: np.ndarray, areas: np.ndarray) -> None:
        present, zones = np.unique(numbers.astype(int), return_inverse=True)
        shares = areas / np.bincount(zones, areas)[zones]
        self.seen[present] = True
        if "fractions" in self.stats and self.fractions is not None:
            for code in np.unique(values):
                fraction = self.fractions.setdefault(int(code), np.zeros(len(self.seen)))
                fraction[present] = np.bincount(zones, shares * (values == code))
        if "mode" in self.stats:  # the last of a zone has the largest share and, in a tie, the lowest value
            order = np.lexsort((-values, shares.round(9), zones))
            self.mode[present] = values[order[np.diff(zones[order], append=-1) != 0]]
        # Each zone's shares add up to 1, so the middle of the nth zone lies at n + 0.5 of their running total.
        reached = np.cumsum(shares)
        for ends, side in ((self.below, -1e-7), (self.above, 1e-7)):
            ends[present] = values[np.searchsorted(reached, np.arange(len(present)) + 0.5 + side)]
