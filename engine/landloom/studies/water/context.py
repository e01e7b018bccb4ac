"""The default method, which needs no labels: a threshold that is strict far from open water and lenient near it.

A threshold from a scene's own histogram divides any scene in two, also one that is all dry or all water. These levels
are physical ones instead. Smooth fields and shallow floods can be equally dark, but only floods lie near water that is
darker still.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from landloom.cube.applying import plan_applied
from landloom.kernels.neighbourhoods import box_mean
from landloom.plan import Pixels, Plan, Variable

SPECKLE_PX = 7
SURROUNDINGS_PX = 151  # 1.5 km of 10 m pixels
ENOUGH_OPEN_WATER = 0.1  # the share of the surroundings at which the threshold is at its most lenient
ADJUSTED = "adjusted_db"


class Levels(NamedTuple):
    """Of a polarisation's speckle-filtered backscatter, in dB."""

    open_water: float  # land is hardly ever darker
    strict: float
    lenient: float
    usual: float  # the fixed threshold that serves as a baseline


LEVELS = {"vh": Levels(-26, -24, -20, -22), "vv": Levels(-18, -18, -15, -15)}


def main_band(bands: Collection[str]) -> str:
    """VH where there is one, since wind brightens water far less in it."""
    return "vh" if "vh" in bands else "vv"


def with_context(backscatter: Plan) -> Plan:
    """Backscatter, its means over 7 × 7 pixels, `open_water` and `adjusted_db`."""
    added = [*(f"{band}_smooth" for band in backscatter.variables), "open_water", ADJUSTED]
    variables = backscatter.variables | dict.fromkeys(added, Variable())
    settings = {"context": [LEVELS, SPECKLE_PX, SURROUNDINGS_PX, ENOUGH_OPEN_WATER]}
    return plan_applied(backscatter, _context, variables, settings, margin=SPECKLE_PX // 2 + SURROUNDINGS_PX // 2)


def _context(pixels: Pixels) -> Pixels:
    # The mean is of decibels. In one of power, a bright bank would swamp the water beside it.
    smooth = {band: _mean(values, SPECKLE_PX) for band, values in pixels.items()}
    band = main_band(smooth)
    sure = np.logical_or.reduce([values < LEVELS[name].open_water for name, values in smooth.items()])
    share = _mean(np.where(np.isnan(smooth[band]), np.float32("nan"), sure), SURROUNDINGS_PX)
    allowance = (LEVELS[band].lenient - LEVELS[band].strict) * np.minimum(share / ENOUGH_OPEN_WATER, 1)
    found = {f"{name}_smooth": values for name, values in smooth.items()}
    return pixels | found | {"open_water": share, ADJUSTED: smooth[band] - allowance}


def _mean(values: np.ndarray, size: int) -> np.ndarray:
    return box_mean(np.pad(values, size // 2, constant_values=np.nan), size)
