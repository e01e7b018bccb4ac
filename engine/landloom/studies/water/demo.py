"""A made-up flood: three dates of speckled backscatter, and wet and dry polygons for the second."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely

from landloom.studies.synthetic import CRS, smooth_noise, transform, write_image

SHAPE, PIXEL_M, LOOKS = (320, 480), 10, 4.4
STAGES = {"2024-03-02": 0.35, "2024-03-14": 1.25, "2024-03-26": 0.8}  # the water's height above the river bed
LABELLED = "2024-03-14"


def heights() -> np.ndarray:
    """Of the ground above the bed of a winding river."""
    rng, (row, col) = np.random.default_rng(0), np.indices(SHAPE)
    river = 160 + 55 * np.sin(col / 55) + 20 * np.sin(col / 23 + 1)
    bank = np.abs(row - river)
    return bank / 45 + np.minimum(bank / 60, 0.55) * smooth_noise(rng, SHAPE, 24)


def make_demo(folder: Path) -> None:
    rng, ground = np.random.default_rng(1), heights()
    fields = np.kron(rng.normal(0, 1.6, (16, 16)), np.ones((20, 30)))
    for date, stage in STAGES.items():
        depth = stage - ground
        stubble = 4.5 * np.exp(-np.maximum(depth, 0) / 0.12)  # it shows through shallow water
        wind = 1.5 * smooth_noise(rng, SHAPE, 60)
        levels = {"VV": (-9.5 + fields, -19.5 + stubble + wind), "VH": (-16.5 + fields, -26.5 + stubble)}
        speckle = 10 * np.log10(rng.gamma(LOOKS, 1 / LOOKS, (2, *SHAPE)))
        bands = {
            band: np.where(depth > 0, wet, dry) + n
            for (band, (dry, wet)), n in zip(levels.items(), speckle, strict=True)
        }
        write_image(folder / f"radar_{date}.tif", bands, PIXEL_M)
    _polygons(ground < STAGES[LABELLED], rng).to_file(folder / f"labels_{LABELLED}.geojson")


def _polygons(water: np.ndarray, rng: np.random.Generator, side: int = 10) -> gpd.GeoDataFrame:
    """Squares that are wholly wet or wholly dry."""
    shares = water.reshape(SHAPE[0] // side, side, -1, side).mean(axis=(1, 3))
    chosen = np.concatenate([rng.permutation(np.argwhere(shares == share))[:40] for share in (0, 1)])
    corners = [transform(PIXEL_M * side) @ (chosen[:, ::-1] + shift).T for shift in (0, 1)]
    labels = np.where(shares[*chosen.T] == 1, "wet", "dry")
    return gpd.GeoDataFrame({"class": labels}, geometry=shapely.box(*corners[0], *corners[1]), crs=CRS)
