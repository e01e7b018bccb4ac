"""Climate types from monthly normals of temperature (°C) and precipitation (mm), shaped `[month, ...]`.

A type is its position in a list of symbols, from 1. A cell that lacks any month gets 0.
"""

from itertools import product

import numpy as np

Array = np.ndarray

GEIGER = [
    "Af", "Am", "Aw", "BWh", "BWk", "BSh", "BSk", "Csa", "Csb", "Csc", "Cwa", "Cwb", "Cwc", "Cfa", "Cfb", "Cfc",
    "Dsa", "Dsb", "Dsc", "Dsd", "Dwa", "Dwb", "Dwc", "Dwd", "Dfa", "Dfb", "Dfc", "Dfd", "ET", "EF",
]  # fmt: skip
TREWARTHA = ["Ar", "Aw", "As", "BW", "BS", "Cs", "Cw", "Cf", "Do", "Dc", "E", "Ft", "Fi"]
THERMAL = "edcoklbahi"  # from the coldest month to the hottest
_STEMS = [symbol.upper() if symbol[0] == "D" else symbol for symbol in TREWARTHA]  # Dc is spelled DC before letters
LANDSCAPES = ["".join(parts) for parts in product(("", "G"), _STEMS, THERMAL, THERMAL)]
MOUNTAIN_M = 1000
EVEN_RAIN = {"peel": 14, "beck": 28}  # what the dryness threshold gains where neither season has 70% of the rain


def geiger(tmean: Array, prec: Array, rules: str = "peel") -> Array:
    """Köppen-Geiger by the written rules of Peel, Finlayson and McMahon (2007), numbered as by Beck et al. (2018).

    Beck's classifier, and so his map, takes all rain as summer rain unless 70% falls in winter: `rules="beck"`.
    """
    annual, total, warmest, coldest = tmean.mean(axis=0), prec.sum(axis=0), tmean.max(axis=0), tmean.min(axis=0)
    summer, winter = _halves(prec, np.subtract(*(half.sum(axis=0) for half in _halves(tmean, True))) >= 0)
    in_summer, in_winter = summer.sum(axis=0), winter.sum(axis=0)
    dryness = 2 * annual + np.select([in_winter >= 0.7 * total, in_summer >= 0.7 * total], [0, 28], EVEN_RAIN[rules])
    dry_summer = (summer.min(axis=0) < 40) & (summer.min(axis=0) < winter.max(axis=0) / 3)
    dry_winter = winter.min(axis=0) < summer.max(axis=0) / 10
    rain = np.select([dry_summer & ~(dry_winter & (in_summer > in_winter)), dry_winter], [0, 1], 2)
    heat = np.select([warmest >= 22, (tmean > 10).sum(axis=0) >= 4, coldest >= -38], [0, 1, 2], 3)
    driest = prec.min(axis=0)
    groups = [
        (total < 10 * dryness, GEIGER.index("BWh") + 2 * (total >= 5 * dryness) + (annual < 18)),
        (coldest >= 18, np.select([driest >= 60, driest >= 100 - total / 25], [0, 1], 2)),
        (warmest <= 10, GEIGER.index("ET") + (warmest <= 0)),
        (coldest > 0, GEIGER.index("Csa") + 3 * rain + heat),
    ]
    tests, types = zip(*groups, strict=True)
    index = np.select(tests, types, GEIGER.index("Dsa") + 4 * rain + heat)
    return np.where(np.isfinite(annual + total), index + 1, 0).astype(np.uint8)


def trewartha(tmean: Array, prec: Array, latitude: Array) -> Array:
    """Köppen-Trewartha with Patton's dryness threshold, as tabled by Belda et al. (2014).

    The table leaves two things open. Here polar cells are F however dry they are, and a tropical dry season lies in
    the half of the year that has less rain.
    """
    annual, total, warmest, coldest = tmean.mean(axis=0), prec.sum(axis=0), tmean.max(axis=0), tmean.min(axis=0)
    summer, winter = _halves(prec, np.asarray(latitude) >= 0)
    in_summer, in_winter, growing = summer.sum(axis=0), winter.sum(axis=0), (tmean >= 10).sum(axis=0)
    patton = 23 * annual - 640 * in_winter / np.maximum(total, 1e-9) + 410
    rules = {
        "Fi": warmest <= 0,
        "Ft": warmest < 10,
        "BW": total < patton / 2,
        "BS": total < patton,
        "Ar": (coldest >= 18) & ((prec < 60).sum(axis=0) <= 2),
        "Aw": (coldest >= 18) & (in_winter <= in_summer),
        "As": coldest >= 18,
        "Cs": (growing >= 8) & (in_winter >= 3 * in_summer) & (summer.min(axis=0) < 30) & (total < 890),
        "Cw": (growing >= 8) & (in_summer >= 10 * in_winter),
        "Cf": growing >= 8,
        "Do": (growing >= 4) & (coldest > 0),
        "Dc": growing >= 4,
    }
    index = np.select(list(rules.values()), [TREWARTHA.index(name) for name in rules], TREWARTHA.index("E"))
    return np.where(np.isfinite(annual + total + latitude), index + 1, 0).astype(np.uint8)


def landscapes(tmean: Array, prec: Array, latitude: Array, elevation: Array) -> Array:
    """Köppen-Trewartha with letters for the warmest and the coldest month, and G above 1,000 m, as in GDCbo."""
    types = trewartha(tmean, prec, latitude).astype(int)
    index = ((elevation > MOUNTAIN_M) * len(TREWARTHA) + types - 1) * 10 + _thermal(tmean.max(axis=0))
    index = index * 10 + _thermal(tmean.min(axis=0))
    return np.where((types > 0) & np.isfinite(elevation), index + 1, 0).astype(np.uint16)


def _thermal(month: Array) -> Array:
    # Below freezing a limit belongs to the colder class, and above it to the warmer.
    passed = [month > limit for limit in (-40, -25, -10, 0)] + [month >= limit for limit in (10, 18, 22.2, 28, 35)]
    return np.sum(passed, axis=0)


def _halves(values: Array, northern: Array | bool) -> tuple[Array, Array]:
    """The six months of summer, which are April to September where `northern`, and the six of winter."""
    middle, ends = values[3:9], np.concatenate([values[9:], values[:3]])
    return np.where(northern, middle, ends), np.where(northern, ends, middle)
