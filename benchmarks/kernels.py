"""The kernels alone, on whatever device jax finds, each checked against NumPy in float64.

It needs only jax and NumPy: python benchmarks/kernels.py. Times include the copies to and from the device.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "engine"))

import jax

from landloom.kernels import climate, distances, networks
from landloom.kernels.composite import composite
from landloom.kernels.gaps import fill_gaps
from landloom.kernels.recipes import Recipe, Reduction, padded_depth
from landloom.kernels.strips import Block, over_strips

RED, NIR = ("band", "red"), ("band", "nir")
NDVI = ("/", ("-", NIR, RED), ("+", NIR, RED))
PIXELS, CHECKED = 2**18, 4096
TOLERANCE = 1e-5  # of the largest value. Products rounded to ten bits, as GPUs do by default, are off by about 1e-3.


def report(name, run, expected):
    """Time a function that gives `[..., pixel]`, and compare its first pixels."""
    result, seconds = run(), []
    for _ in range(5):
        start = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - start)
    found, scale = np.asarray(result)[..., :CHECKED], np.nanmax(abs(expected))
    np.testing.assert_allclose(found, expected, rtol=0, atol=TOLERANCE * scale)
    error = np.nanmax(abs(found - expected)) / scale
    print(f"{name:<28}{PIXELS / min(seconds) / 1e6:8.1f} Mpx/s, largest relative error {error:.0e}", flush=True)


def median(rng, depth):
    shape = (depth, PIXELS // 1024, 1024)
    stored, clear = rng.integers(1100, 6000, (2, *shape), "u2"), rng.random(shape, "f4") > 0.3
    recipe = Recipe(("red", "nir"), (True, True), ((NDVI, Reduction("quantile")),))
    calibration = np.broadcast_to(np.array([-1000, 1e-4, 0, 1, 65534], "f4")[:, None], (2, 5, depth))
    results = np.empty((2, *shape[1:]), "f4")
    red, nir = stored.reshape(2, depth, -1)[..., :CHECKED] - 1000.0
    ndvi = np.where(clear.reshape(depth, -1)[:, :CHECKED], (nir - red) / (nir + red), np.nan)

    def run():
        composite(recipe, stored, clear, calibration, padded_depth(depth), results)
        return results[0].ravel()

    with warnings.catch_warnings(action="ignore"):
        report(f"NDVI median of {depth}", run, np.nanmedian(ndvi, axis=0))


def gaps(rng):
    series, days = rng.random((12, PIXELS), "f4"), list(range(0, 360, 30))
    series[1:-1][rng.random((10, PIXELS)) < 0.3] = np.nan
    nothing = np.full(PIXELS, np.nan, "f4"), np.zeros(PIXELS, "i4")
    expected = [np.interp(days, np.compress(x == x, days), x[x == x]) for x in series.T[:CHECKED]]
    report(
        "Gaps in 12 months", lambda: fill_gaps(series, days, nothing, nothing, "linear", 365), np.transpose(expected)
    )


def model(name, kernel, reference, weights, x, width):
    """A kernel of weights and `[feature, pixel]`, run in strips as a prediction runs it."""
    block = Block(over_strips(lambda w, pixels: {"y": kernel(w, pixels)}), jax.device_put(weights), len(x), width)

    def run():
        return np.concatenate([block(x[:, n : n + block.length])["y"] for n in range(0, PIXELS, block.length)], -1)

    report(name, run, reference({key: w.astype(float) for key, w in weights.items()}, x[:, :CHECKED].astype(float)))


def dense(w, name, x):
    return w[f"{name}.weight"] @ x + w[f"{name}.bias"][:, None]


def squared_distances(w, x):
    return np.array([((x - vector[:, None]) ** 2).sum(0) for vector in w["vectors"]])


def climate_network(w, x):
    t, p, pet = x.reshape(3, 12, -1)
    rows = np.empty((10, *t.shape))
    rows[0::3] = (t - w["temperature.centre"][:, None, None]) / w["temperature.width"]
    for first, water in (1, p), (2, pet):
        rows[first::3] = (water - w["water.centre"][:, None, None]) / w["water.width"][:, None, None]
    windows = np.array([np.roll(np.tanh(rows[i : i + 8]), 1 - j, axis=1) for i in range(3) for j in range(3)])
    maps = np.maximum(dense(w, "convolution", windows.reshape(9, -1)), 0).reshape(-1, *t.shape)
    return np.maximum(dense(w, "biome", np.concatenate([maps.max(axis=1), maps.mean(axis=1)])), 0)


def models(rng):
    def normal(*shape):
        return rng.standard_normal(shape, "f4")

    model(
        "MLP 18-37-1",
        lambda w, x: networks.perceptron(w, "layer", x, "tanh"),
        lambda w, x: dense(w, "layer.1", np.tanh(dense(w, "layer.0", x))),
        networks.initial_layers("layer", (18, 37, 1), rng), normal(18, PIXELS), 37,
    )  # fmt: skip
    model(
        "Encoder 36-128-64-3",
        lambda w, x: networks.perceptron(w, "e", x, "relu"),
        lambda w, x: dense(w, "e.2", dense(w, "e.1", dense(w, "e.0", x).clip(0)).clip(0)),
        networks.initial_layers("e", (36, 128, 64, 3), rng), normal(36, PIXELS), 128,
    )  # fmt: skip
    model(
        "SOM of 256 units",
        lambda w, x: distances.nearest(w["vectors"], x)[1],
        lambda w, x: np.sqrt(squared_distances(w, x).min(0)),
        {"vectors": normal(256, 18)}, normal(18, PIXELS), 256,
    )  # fmt: skip
    model(
        "SVM of 1,200 vectors",
        lambda w, x: distances.gaussian_sum(w["vectors"], w["shares"], 0.5, x),
        lambda w, x: w["shares"] @ np.exp(-0.5 * squared_distances(w, x)),
        {"vectors": normal(1200, 2), "shares": rng.random(1200, "f4")}, normal(2, PIXELS), 1200,
    )  # fmt: skip
    weights = {name: np.array(values, "f4") for name, values in climate.KOPPEN_THRESHOLDS.items()}
    weights |= networks.initial_layer("convolution", 9, 32, rng) | networks.initial_layer("biome", 512, 256, rng)
    model(
        "Climate network",
        lambda w, x: climate.biome_features(w, climate.climate_features(w, x))[:14],
        lambda w, x: climate_network(w, x)[:14],
        weights, 20 + 15 * normal(36, PIXELS), 512,
    )  # fmt: skip


if __name__ == "__main__":
    print(f"jax {jax.__version__} on {jax.devices()[0].device_kind}")
    generator = np.random.default_rng(0)
    for observations in (12, 32, 140):
        median(generator, observations)
    gaps(generator)
    models(generator)
