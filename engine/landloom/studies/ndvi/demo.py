"""A made-up basin, from desert to mountains, whose spring greens with the winter's rain."""

from pathlib import Path

import numpy as np
import pandas as pd

from landloom.studies.synthetic import smooth_noise, write_image

SHAPE, CELL_M = (20, 26), 5000


def make_demo(folder: Path, shape: tuple[int, int] = SHAPE, years: int = 19) -> None:
    rng = np.random.default_rng(0)
    months = pd.date_range("2000-01", periods=12 * years, freq="MS")
    fine = (2 * shape[0], 2 * shape[1])
    ground = 1900 * np.linspace(0, 1, fine[1]) ** 2 + 90 * np.abs(smooth_noise(rng, fine, 8))
    height = ground.reshape(shape[0], 2, shape[1], 2).mean(axis=(1, 3))
    summer = -np.cos(2 * np.pi * (months.month.to_numpy() - 1) / 12)[:, None, None]

    def weather() -> np.ndarray:
        return np.array([rng.normal() + 0.4 * smooth_noise(rng, shape, 10) for _ in months])

    tmean = 23 + 13 * summer - 0.0075 * height + 1.5 * weather()
    winters = rng.normal(0, 0.45, years + 1)[months.year - 2000 + (months.month > 6), None, None]
    prec = (20 + 0.05 * height) * (1.02 - summer) * np.exp(winters + 0.3 * weather() - 0.15)
    soil = np.zeros_like(prec)
    for month in range(1, len(months)):
        soil[month] = 0.75 * soil[month - 1] + prec[month]
    growth = (1 - np.exp(-soil / 220)) / (1 + np.exp((3 - tmean) / 3))
    fertile = smooth_noise(rng, shape, 4)
    ndvi = 0.12 + (0.62 + 0.07 * fertile) * growth + rng.normal(0, 0.02, prec.shape)
    series = {"ndvi": ndvi, "prec": prec, "tmean": tmean, "tmin": tmean - 7 + weather(), "tmax": tmean + 7 + weather()}
    for name, values in series.items():
        write_image(folder / f"{name}.tif", dict(zip(months.strftime("%Y-%m-%d"), values, strict=True)), CELL_M)
    write_image(folder / "elevation.tif", {"elevation": ground}, CELL_M / 2)
    write_image(folder / "landcover.tif", {"landcover": 1 + np.digitize(fertile, [-0.5, 0.7])}, CELL_M)
