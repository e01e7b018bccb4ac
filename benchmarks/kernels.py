"""The kernels alone, on whatever device jax finds. It needs only jax and NumPy: python benchmarks/kernels.py."""

import sys
import time
import warnings
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "engine"))

import jax

from landloom.kernels.composite import composite
from landloom.kernels.recipes import Recipe, Reduction, padded_depth

RED, NIR = ("band", "red"), ("band", "nir")
NDVI = ("/", ("-", NIR, RED), ("+", NIR, RED))


def report(name, pixels, run, expected):
    result, seconds = run(), []
    for _ in range(5):
        start = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - start)
    np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-5)
    print(f"{name:<32}{pixels / min(seconds) / 1e6:8.1f} Mpx/s, largest error {np.nanmax(abs(result - expected)):.1e}")


def median(rng, depth, size=1024):
    stored, clear = rng.integers(1100, 6000, (2, depth, size, size), "u2"), rng.random((depth, size, size)) > 0.3
    recipe = Recipe(("red", "nir"), (True, True), ((NDVI, Reduction("quantile")),))
    calibration = np.broadcast_to(np.array([-1000, 1e-4, 0, 1, 65534], "f4")[:, None], (2, 5, depth))
    results = np.empty((2, size, size), "f4")
    red, nir = stored - 1000.0
    with warnings.catch_warnings(action="ignore"):
        expected = np.nanmedian(np.where(clear, (nir - red) / (nir + red), np.nan), axis=0)

    def run():
        composite(recipe, stored, clear, calibration, padded_depth(depth), results)
        return results[0]

    report(f"NDVI median of {depth}", size * size, run, expected)


if __name__ == "__main__":
    print(f"jax {jax.__version__} on {jax.devices()[0].device_kind}")
    for depth in (12, 32):
        median(np.random.default_rng(0), depth)
