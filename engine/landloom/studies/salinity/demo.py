"""A made-up salt plain: six bands, the terrain, and soil samples."""

from pathlib import Path

import numpy as np
import pandas as pd

from landloom.studies.synthetic import centres_of, smooth_noise, write_image

SHAPE, PIXEL_M, SAMPLES = (150, 220), 90, 140
# The reflectance of bare soil, of a salt crust and of crops.
SPECTRA = {
    "blue": (0.12, 0.33, 0.04),
    "green": (0.18, 0.38, 0.08),
    "red": (0.25, 0.42, 0.05),
    "nir": (0.31, 0.46, 0.45),
    "swir16": (0.40, 0.41, 0.21),
    "swir22": (0.35, 0.25, 0.11),
}


def plain() -> tuple[np.ndarray, np.ndarray]:
    """The elevation, and the true EC, which is highest where the basin is lowest."""
    rng, (row, col) = np.random.default_rng(0), np.indices(SHAPE)
    basin = np.hypot((row - 70) / 75, (col - 130) / 120) + 0.1 * smooth_noise(rng, SHAPE, 24)
    return 950 + 90 * basin, 110 / (1 + np.exp(6 * (basin - 0.45) + 0.8 * smooth_noise(rng, SHAPE, 10)))


def make_demo(folder: Path) -> None:
    rng, (elevation, salinity) = np.random.default_rng(1), plain()
    crust = 1 - np.exp(-salinity / 45)
    crops = np.clip(smooth_noise(rng, SHAPE, 6) - 0.4, 0, 1) * np.exp(-salinity / 12)
    shade = 1 + 0.1 * smooth_noise(rng, SHAPE, 14)
    bands = {
        band: ((soil + crust * (salt - soil)) * (1 - crops) + crops * green) * shade + rng.normal(0, 0.012, SHAPE)
        for band, (soil, salt, green) in SPECTRA.items()
    }
    write_image(folder / "imagery.tif", bands, PIXEL_M)
    write_image(folder / "elevation.tif", {"elevation": elevation}, PIXEL_M)
    row, col = (rng.integers(side, size=SAMPLES) for side in SHAPE)
    x, y = centres_of(row, col, PIXEL_M)
    measured = salinity[row, col] * rng.lognormal(0, 0.25, SAMPLES)
    pd.DataFrame({"x": x, "y": y, "EC": measured.round(2)}).to_csv(folder / "soil.csv", index=False)
