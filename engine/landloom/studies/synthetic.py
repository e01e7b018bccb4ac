"""Made-up rasters for the studies' demos."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from scipy.ndimage import gaussian_filter

CRS, WEST, NORTH = "EPSG:32631", 500_000, 100_000  # in the open sea, so that nobody takes it for a real place


def smooth_noise(rng: np.random.Generator, shape: tuple[int, int], size: float) -> np.ndarray:
    """A random field with a mean of 0 and a deviation of 1, whose features are about `size` pixels across."""
    field = gaussian_filter(rng.standard_normal(shape), size / 2)
    return (field - field.mean()) / field.std()


def transform(pixel_m: float) -> Affine:
    return Affine(pixel_m, 0, WEST, 0, -pixel_m, NORTH)


def centres_of(row: np.ndarray, col: np.ndarray, pixel_m: float) -> tuple[np.ndarray, np.ndarray]:
    """The x and y of pixels."""
    return WEST + pixel_m * (col + 0.5), NORTH - pixel_m * (row + 0.5)


def write_image(path: Path, bands: Mapping[str, np.ndarray], pixel_m: float) -> None:
    """A GeoTIFF of float32 bands under their names."""
    pixels = np.array(list(bands.values()), np.float32)
    size = dict(zip(("count", "height", "width"), pixels.shape, strict=True))
    with rasterio.open(path, "w", "GTiff", dtype="float32", crs=CRS, transform=transform(pixel_m), **size) as file:
        file.write(pixels)
        file.descriptions = tuple(bands)
