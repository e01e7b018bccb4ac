"""A made-up mosaic of six kinds of vegetation: a year of hazy, cloudy scenes, and labelled plots."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from odc.geo.geobox import GeoBox
from odc.geo.xr import xr_coords

from landloom.studies.synthetic import CRS, centres_of, smooth_noise, transform

SHAPE, PIXEL_M, PLOTS = (72, 108), 20, 480
# Green cover in winter and at its peak, the day of that peak, the season's length in days, and the leaves' NIR.
KINDS = {
    "beech": (0.15, 0.90, 190, 75, 0.46),
    "oak": (0.20, 0.85, 205, 70, 0.42),
    "conifer": (0.70, 0.82, 200, 80, 0.28),
    "dwarf bamboo": (0.50, 0.78, 215, 65, 0.38),
    "meadow": (0.25, 0.72, 170, 65, 0.44),
    "marsh": (0.10, 0.62, 220, 55, 0.34),
}
SOIL = {"blue": 0.07, "green": 0.10, "red": 0.13, "rededge1": 0.16, "rededge3": 0.20, "nir": 0.22}
LEAF = {"blue": 0.025, "green": 0.06, "red": 0.03, "rededge1": 0.10}


def kinds() -> np.ndarray:
    """Each pixel's place in `KINDS`."""
    rng = np.random.default_rng(0)
    return np.argmax([smooth_noise(rng, SHAPE, 12) for _ in KINDS], axis=0)


def make_demo(folder: Path) -> None:
    rng, truth = np.random.default_rng(1), kinds()
    traits = np.array(list(KINDS.values()))[truth].transpose(2, 0, 1)
    winter, peak, day, length, nir = traits + [s * smooth_noise(rng, SHAPE, 3) for s in (0.05, 0.04, 7, 5, 0.02)]
    dates = pd.date_range("2023-01-04", "2023-12-31", freq="12D")
    days = dates.dayofyear.to_numpy()[:, None, None]
    cover = np.clip(winter + (peak - winter) * np.exp(-(((days - day) / length) ** 2)), 0, 1)
    cloud = np.array([smooth_noise(rng, SHAPE, 16) for _ in dates])
    haze = 0.03 * np.clip(cloud, 0, None)  # the edge of a cloud, which no mask catches
    bands = {}
    for band, soil in SOIL.items():
        clear = soil + cover * (LEAF.get(band, nir) - soil) + haze + rng.normal(0, 0.004, cover.shape)
        bands[band] = (("time", "y", "x"), np.where(cloud > 0.9, np.nan, clear).astype(np.float32))
    coords = {"time": dates, **xr_coords(GeoBox(SHAPE, transform(PIXEL_M), CRS))}
    xr.Dataset(bands, coords).to_zarr(folder / "scenes.zarr", mode="w", zarr_format=2)
    row, col = np.unravel_index(rng.choice(truth.size, PLOTS, replace=False), SHAPE)
    x, y = centres_of(row, col, PIXEL_M)
    pd.DataFrame({"x": x, "y": y, "type": np.array(list(KINDS))[truth[row, col]]}).to_csv(
        folder / "plots.csv", index=False
    )
