"""A made-up planet, whose cover follows its climate except where people farm."""

from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from scipy.ndimage import gaussian_filter, zoom

from landloom.kernels.evaporation import thornthwaite
from landloom.studies.synthetic import smooth_noise

DEGREES = 3
SUBCELLS = 3
MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


def make_demo(folder: Path, degrees: float = DEGREES) -> None:
    rng, shape = np.random.default_rng(3), (round(144 / degrees), round(360 / degrees))

    def noise(size_degrees: float) -> np.ndarray:
        return smooth_noise(rng, shape, size_degrees / degrees)

    lat = (84 - degrees * (np.arange(shape[0]) + 0.5))[:, None]
    ground = noise(26) + 0.25 * noise(8) + 0.15
    inland = gaussian_filter((ground > 0) * 1.0, 10 / degrees)
    height = 500 * np.maximum(ground, 0) * np.maximum(1 + noise(10), 0.1)
    summer = -np.cos(2 * np.pi * np.arange(12) / 12)[:, None, None]
    tmean = 28 - 0.0068 * lat**2 - 0.005 * height + summer * lat * (0.08 + 0.24 * inland) + noise(20)
    belts = 240 * np.exp(-(((lat - 9 * summer) / 11) ** 2)) + 75 * np.exp(
        -(((np.abs(lat - 5 * summer) - 52) / 15) ** 2)
    )
    prec = (belts + 5) * np.exp(0.35 * noise(20) + 0.7 * (0.6 - inland))
    humidity = np.log(prec.sum(axis=0) / (thornthwaite(tmean, lat).sum(axis=0) + 50))
    fields = (tmean.max(axis=0), tmean.min(axis=0), humidity, noise(24), ground)
    _write(folder / "tmean.tif", tmean.astype("float32"), degrees, MONTHS)
    _write(folder / "prec.tif", prec.astype("float32"), degrees, MONTHS)
    _write(folder / "elevation.tif", height[None].astype("float32"), degrees)
    _write(folder / "igbp.tif", _cover(rng, *(zoom(f, SUBCELLS, order=1) for f in fields))[None], degrees / SUBCELLS)


def _cover(rng: np.random.Generator, *fields: np.ndarray) -> np.ndarray:
    """IGBP codes."""
    blurs = (1, 1.5, 0.1, 0.2, 0)
    warmest, coldest, humidity, farming, ground = (
        f + rng.normal(0, b, f.shape) for f, b in zip(fields, blurs, strict=True)
    )
    rules = {
        0: ground < 0,
        15: warmest < 2,
        16: humidity < -1.9,
        7: (warmest < 10) | (humidity < -1.2),
        12: (farming > 0.7) & (warmest > 16),
        10: humidity < -0.6,
        2: (coldest > 17) & (humidity > 0),
        9: coldest > 10,
        4: warmest > 19,
        5: coldest > -5,
    }
    return np.select(list(rules.values()), list(rules), 1).astype("uint8")


def _write(path: Path, bands: np.ndarray, degrees: float, names: tuple[str, ...] | None = None) -> None:
    size = dict(zip(("count", "height", "width"), bands.shape, strict=True))
    place = {"crs": "EPSG:4326", "transform": Affine(degrees, 0, -180, 0, -degrees, 84)}
    with rasterio.open(path, "w", "GTiff", dtype=bands.dtype, **size, **place) as file:
        file.write(bands)
        file.descriptions = names or (path.stem,)
