"""Zarr to Zarr inference as users write it today: xarray, dask's threads, and a model applied to each chunk.

`make CUBE` writes random features, a third of them sea. `run CUBE OUT MODEL` maps a pickled `(kind, features, model)`.
The NumPy peers work in strips that fit the cache, in float32 and in place, as an expert would write them.
"""

import argparse
import pickle
import warnings
from pathlib import Path

import dask.array as da
import numpy as np
import odc.geo.xr
import xarray as xr
import zarr
from odc.geo.geobox import GeoBox
from threadpoolctl import threadpool_limits

CODEC = {"compressors": [zarr.codecs.BloscCodec(cname="lz4", clevel=5, shuffle="bitshuffle")]}


def make(path, size, names):
    grid = GeoBox.from_bbox((0, 0, size * 1000, size * 1000), "EPSG:3035", resolution=1000)
    axis = da.arange(size, chunks=1024) / size
    land = axis[:, None] + axis[None, :] > 0.82
    rng = da.random.default_rng(0)
    noise = {n: rng.standard_normal((size, size), chunks=1024).astype("f4") for n in names}
    cube = xr.Dataset({n: odc.geo.xr.wrap_xr(da.where(land, noise[n], np.float32("nan")), grid) for n in names})
    cube.to_zarr(path, mode="w", encoding={n: {**CODEC, "grid_mapping": "spatial_ref"} for n in names})


def in_strips(function, size):
    def run(model, pixels):
        parts = [function(model, pixels[:, start : start + size]) for start in range(0, pixels.shape[1], size)]
        return np.concatenate(parts, axis=-1)

    return run


def dense(w, name, x, relu=True):
    x = w[f"{name}.weight"] @ x
    x += w[f"{name}.bias"][:, None]
    return np.maximum(x, 0, out=x) if relu else x


def autoencoder(w, x):
    return dense(w, "encoder.2", dense(w, "encoder.1", dense(w, "encoder.0", x)), relu=False)


def conv_autoencoder(w, x):
    pixels = x.shape[1]
    for layer in range(3):
        x = x.reshape(-1, 12, pixels)
        windows = np.zeros((3, *x.shape), "f4")
        windows[0, :, 1:], windows[1], windows[2, :, :-1] = x[:, :-1], x, x[:, 1:]
        x = dense(w, f"encoder.{layer}", windows.reshape(-1, 12 * pixels))
    return dense(w, "code", x.reshape(-1, pixels), relu=False)


def som(w, x):
    scores = x.T @ w["codebook"].T
    return np.subtract((w["codebook"] ** 2).sum(axis=1) / 2, scores, out=scores).argmin(axis=1)


def climate(w, x):
    t, p, pet = x.reshape(3, 12, -1)
    rows = np.empty((10, 14, x.shape[1]), "f4")
    rows[0::3, 1:13] = (t - w["temperature.centre"][:, None, None]) / w["temperature.width"]
    for first, water in (1, p), (2, pet):
        rows[first::3, 1:13] = (water - w["water.centre"][:, None, None]) / w["water.width"][:, None, None]
    rows[:, 0], rows[:, 13] = rows[:, 12], rows[:, 1]
    np.tanh(rows, out=rows)
    windows = np.stack([rows[i : i + 8, j : j + 12] for i in range(3) for j in range(3)])
    maps = dense(w, "convolution", windows.reshape(9, -1)).reshape(-1, 12, x.shape[1])
    features = np.concatenate([maps.max(axis=1), maps.mean(axis=1)])
    return dense(w, "cover", dense(w, "biome", features), relu=False).argmax(axis=0)


PREDICTORS = {  # each takes [feature, pixel]
    "scikit-learn": lambda model, x: model.predict(x.T).T,
    "scikit-learn score": lambda model, x: -model.decision_function(x.T),
    "XGBoost": lambda model, x: model.inplace_predict(np.ascontiguousarray(x.T)),
    # MiniSom's public `winner` takes one pixel at a time. This is the batch routine behind its `quantization`.
    "MiniSom": in_strips(lambda model, x: model._distance_from_weights(x.T).argmin(axis=1), 2048),
    "NumPy autoencoder": in_strips(autoencoder, 2048),
    "NumPy conv-autoencoder": in_strips(conv_autoencoder, 256),
    "NumPy som": in_strips(som, 1024),
    "NumPy climate-net": in_strips(climate, 256),
}


def run(path, out, saved):
    kind, names, model = pickle.loads(Path(saved).read_bytes())
    predict = PREDICTORS[kind]
    depth = predict(model, np.zeros((len(names), 2), "f4")).shape[:-1]

    def block(*layers):
        pixels = np.stack(layers).reshape(len(layers), -1)
        valid = np.isfinite(pixels).all(0)
        result = np.full((*depth, valid.size), np.nan, "f4")
        if valid.any():
            result[..., valid] = predict(model, pixels if valid.all() else pixels[:, valid])
        return result.T.reshape(*layers[0].shape, *depth)

    cube = xr.open_zarr(path)
    extra = dict(zip(["component"], depth, strict=False))
    prediction = xr.apply_ufunc(
        block,
        *(cube[n] for n in names),
        dask="parallelized",
        output_dtypes=["f4"],
        output_core_dims=[list(extra)],
        dask_gufunc_kwargs={"output_sizes": extra},
    ).transpose(..., "y", "x")
    with threadpool_limits(1):
        prediction.to_dataset(name="prediction").to_zarr(out, mode="w", encoding={"prediction": CODEC})


if __name__ == "__main__":
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("action", choices=["make", "run"])
    cli.add_argument("cube")
    cli.add_argument("out", nargs="?")
    cli.add_argument("model", nargs="?")
    cli.add_argument("--size", type=int, default=4096)
    cli.add_argument("--names", default=",".join(f"f{n:02}" for n in range(18)))
    args = cli.parse_args()
    warnings.simplefilter("ignore")
    if args.action == "make":
        make(args.cube, args.size, args.names.split(","))
    else:
        run(args.cube, args.out, args.model)
