"""An invented valley under a volcano, and how it reflects light through a year."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from affine import Affine
from odc.geo.geobox import GeoBox
from scipy import ndimage

GRID = GeoBox((384, 512), Affine(10, 0, 447_900, 0, -10, 4_221_900), "EPSG:32654")
BANDS = ("blue", "green", "red", "nir", "swir16")
COLORS = {
    "water": "#3f88c5", "rice": "#f0d264", "town": "#c4513b",
    "grassland": "#c5dc8c", "deciduous forest": "#6cab5c", "evergreen forest": "#1f6147",
}  # fmt: skip
WATER, RICE, TOWN, GRASS, DECIDUOUS, EVERGREEN = range(6)

# Each class's reflectance without leaves and in full leaf, the days on which it greens and fades, and its height.
_BARE = np.array([
    [0.068, 0.055, 0.028, 0.018, 0.010], [0.075, 0.105, 0.125, 0.200, 0.240], [0.105, 0.115, 0.130, 0.200, 0.230],
    [0.060, 0.090, 0.115, 0.230, 0.270], [0.040, 0.058, 0.075, 0.190, 0.210], [0.020, 0.038, 0.026, 0.210, 0.110],
], np.float32)  # fmt: skip
_LEAFY = np.array([
    [0.070, 0.055, 0.024, 0.018, 0.010], [0.040, 0.095, 0.048, 0.420, 0.170], [0.095, 0.108, 0.118, 0.240, 0.220],
    [0.042, 0.092, 0.062, 0.370, 0.210], [0.024, 0.062, 0.028, 0.410, 0.180], [0.018, 0.042, 0.022, 0.280, 0.120],
], np.float32)  # fmt: skip
_GREENS, _FADES = np.array([120, 175, 120, 115, 125, 120]), np.array([290, 265, 290, 295, 295, 300])
_HEIGHTS_M = np.array([0, 0.9, 6, 0.6, 18, 24])


@dataclass(frozen=True)
class Landscape:
    cover: np.ndarray  # each pixel's class, in the order of COLORS
    elevation: np.ndarray
    vigour: np.ndarray  # the share of full leaf that a pixel reaches
    delay: np.ndarray  # days by which its season is late
    light: np.ndarray  # relief and texture, about 1

    @classmethod
    def invent(cls, rng: np.random.Generator) -> Self:
        y, x = np.indices(GRID.shape, np.float32)
        river = np.abs(x - 120 - 0.12 * y - 26 * np.sin(y / 34) - 9 * np.sin(y / 15 + 1))
        valley = np.abs(x - 120 - 0.12 * y + 14 * noise(rng, 30))
        summit = np.hypot(x - 388, y - 142) * (1 + 0.07 * noise(rng, 12))
        ridges = sum(size * (0.8 - np.abs(noise(rng, size))) for size in (22, 10, 4))
        upland = np.clip((valley - 70) / 130, 0, 1)
        crater = 330 * np.exp(-((summit / 24) ** 2))
        elevation = 180 + 0.1 * valley + upland * (170 + 2.2 * ridges) + 1000 * np.exp(-summit / 95) * upland - crater

        # Fields are the cells of a lattice that runs along the valley.
        across, along = (x + 0.2 * y + 400) / 11, (y - 0.2 * x + 400) / 17
        by_field = rng.normal(size=(3, 100, 100))[:, across.astype(int), along.astype(int)]
        height = elevation + 55 * noise(rng, 6)
        built = np.minimum(np.hypot(x - 178, y - 268), 1.7 * np.hypot(x - 92, y - 84)) + 6 * by_field[0] < 33
        rules = {
            WATER: (river < 4 + noise(rng, 9)) | (summit < 15),
            TOWN: built & (river > 9),
            RICE: (valley < 84) & (river > 10) & (by_field[1] < 1.1),
            GRASS: (valley < 90) | (height > 790),
            EVERGREEN: height + 150 * noise(rng, 16) > 570,
        }
        cover = np.select(list(rules.values()), list(rules), DECIDUOUS)
        farmed = valley < 84
        vigour = np.clip(0.86 + 0.1 * np.where(farmed, by_field[2], noise(rng, 4)), 0.3, 1.1)
        delay = np.where(farmed, 9 * by_field[0], (elevation - 400) / 30 + 4 * noise(rng, 5))
        south, east = np.gradient(elevation, 10)
        relief = np.where(cover == WATER, 1, np.clip(1 - 0.42 * (south + east), 0.5, 1.4))
        texture = np.array([0.02, 0.03, 0.2, 0.05, 0.09, 0.1])[cover] * noise(rng, 0.6)
        light = relief * (1 + texture + 0.05 * farmed * by_field[1] * (cover != WATER))
        return cls(cover, *(layer.astype(np.float32) for layer in (elevation, vigour, delay, light)))

    @property
    def canopy_m(self) -> np.ndarray:
        return _HEIGHTS_M[self.cover] * self.vigour

    def reflectance(self, day: int) -> np.ndarray:
        """`[band, y, x]` on a day of the year. Neighbouring pixels mix a little, as they do in a real sensor."""
        late = day - self.delay
        leaves = self.vigour * (np.tanh((late - _GREENS[self.cover]) / 20) - np.tanh((late - _FADES[self.cover]) / 22))
        flooded = 0.8 * (self.cover == RICE) * np.exp(-(((late - 140) / 18) ** 2))
        ground = _BARE.T[:, self.cover] + (_LEAFY - _BARE).T[:, self.cover] * leaves.astype(np.float32) / 2
        ground += flooded * (_BARE[WATER, :, None, None] - ground)
        return ndimage.gaussian_filter(ground * self.light, (0, 0.55, 0.55))


def noise(rng: np.random.Generator, size: float) -> np.ndarray:
    """A smooth random field with a deviation of 1, whose features are about `size` pixels across."""
    step = max(1, int(size) // 2)
    coarse = rng.standard_normal([side // step + 2 for side in GRID.shape], np.float32)
    field = ndimage.gaussian_filter(coarse, size / step, mode="wrap")
    field = ndimage.zoom(field, step, order=1)[: GRID.height, : GRID.width] if step > 1 else field[:-2, :-2]
    return (field - field.mean()) / field.std()
