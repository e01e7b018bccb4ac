"""Weighted statistics of zones, from partial tallies that can be made tile by tile and merged."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

STATISTICS = ("mean", "std", "min", "max", "sum", "count", "area", "median", "mode", "fractions")

Tally = dict[str, np.ndarray]
"""Sums with one entry for each zone, and under "histogram" the zone, value and area of each distinct value."""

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
    if {"median", "mode", "fractions"} & set(stats):
        zones = np.repeat(np.arange(len(cover.starts)), cover.sizes)
        found["histogram"] = np.array(_histogram(zones[valid], values[valid], cover.areas[valid]))
    return found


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


def finish(parts: Parts, size: int, stat: str, most_classes: int) -> np.ndarray | dict[int, np.ndarray] | None:
    """A statistic of each of `size` zones, NaN for those with no valid pixel.

    Fractions come by class code, or as None where the values are not at most `most_classes` whole numbers.
    """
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
    if stat in ("mean", "std"):
        mean = np.bincount(zones, joined("area") * joined("mean"), size) / area
        if stat == "mean":
            return mean
        between = joined("area") * (joined("mean") - mean[zones]) ** 2
        return np.sqrt(np.bincount(zones, joined("scatter") + between, size) / area)
    return _from_histograms(parts, area, stat, most_classes)


def _from_histograms(parts: Parts, area: np.ndarray, stat: str, most: int) -> np.ndarray | dict[int, np.ndarray] | None:
    entries = [(numbers[found["histogram"][0].astype(int)], *found["histogram"][1:]) for numbers, found in parts]
    zones, values, areas = _histogram(*np.concatenate([np.empty((3, 0)), *entries], axis=1))
    zones, result = zones.astype(int), np.full(len(area), np.nan)
    shares = areas / area[zones]
    if stat == "fractions":
        codes = np.unique(values)
        if len(codes) > most or (codes % 1).any():
            return None
        return {int(code): np.bincount(zones, shares * (values == code), len(area)) + 0 * area for code in codes}
    if stat == "mode":  # the last one assigned stays: the largest share and, in a tie, the lowest value
        order = np.lexsort((-values, shares.round(9), zones))
        last = order[np.diff(zones[order], append=-1) != 0]
        result[zones[last]] = values[last]
        return result
    # Each zone's shares add up to 1, so the middle of the nth zone lies at n + 0.5 of their running total.
    present, reached = np.unique(zones), np.cumsum(shares)
    below, above = (np.searchsorted(reached, np.arange(len(present)) + 0.5 + side) for side in (-1e-7, 1e-7))
    result[present] = (values[below] + values[above]) / 2
    return result
