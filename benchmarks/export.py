"""Zarr to Cloud-Optimised GeoTIFFs, whole process, beside rioxarray with the same compression and overviews.

The rasters are synthetic: smooth fields with noise, and a fifth of the area missing.
"""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import rasterio
import xarray as xr
from floors import decoding_zarr, encoding_tiffs, floor
from harness import LANDLOOM, PEERS, Result, time_process
from odc.geo.geobox import GeoBox
from odc.geo.xr import xr_coords

import landloom as ll

TILE = 1024
CASES = {"6 months of NDVI": (6, 4096, False), "one map of values": (1, 8192, False), "one class map": (1, 8192, True)}


def make_tile(block_id):
    rng = np.random.default_rng(block_id)
    smooth = rng.random((TILE // 32, TILE // 32), np.float32).repeat(32, 0).repeat(32, 1)
    return np.where(smooth < 0.2, np.nan, smooth + 0.03 * rng.standard_normal(smooth.shape, np.float32))[None]


def make_store(path, months, size, classes):
    chunks = da.core.normalize_chunks((1, TILE, TILE), (months, size, size))
    values, attrs = da.map_blocks(make_tile, chunks=chunks, meta=np.empty((0, 0, 0), np.float32)), {}
    if classes:
        values = da.where(da.isnan(values), 255, (values * 8).clip(0, 7)).astype(np.uint8)
        attrs = {"flag_values": list(range(8)), "flag_meanings": "a b c d e f g h", "nodata": 255}
    grid = GeoBox.from_bbox(
        (400_000, 4_200_000, 400_000 + 10 * size, 4_200_000 + 10 * size), "EPSG:32654", resolution=10
    )
    coords = {"time": pd.date_range("2023-01", periods=months, freq="MS"), **xr_coords(grid)}
    cube = xr.Dataset({"layer": (("time", "y", "x"), values, attrs)}, coords, {"period": "month"})
    ll.write(cube, path, overwrite=True, progress=False)


def check_same(ours, theirs):
    names = sorted(path.name for path in ours.glob("*.tif"))
    assert names and names == sorted(path.name for path in theirs.glob("*.tif"))
    for name in names:
        with rasterio.open(ours / name) as one, rasterio.open(theirs / name) as other:
            assert (one.crs, one.transform, one.overviews(1)) == (other.crs, other.transform, other.overviews(1))
            assert np.array_equal(one.read(), other.read(), equal_nan=True)


def cases(work: Path, quick: bool) -> Iterator[Result]:
    store, ours, theirs = (work / f"export-{name}" for name in ("store.zarr", "ours", "theirs"))

    def timed(command, out):
        return time_process([*command, store, out], before=lambda: shutil.rmtree(out, ignore_errors=True))

    for name, (months, large, classes) in CASES.items():
        for size in [TILE] if quick else [large, TILE]:
            make_store(store, months, size, classes)
            slow = timed([sys.executable, PEERS / "export.py"], theirs)
            python = timed([sys.executable, "-c", "import sys, landloom as ll; ll.export(*sys.argv[1:])"], ours)
            check_same(ours, theirs)
            command = timed([*LANDLOOM, "export"], ours)
            check_same(ours, theirs)
            sizes = [sum(path.stat().st_size for path in out.glob("*.tif")) for out in (ours, theirs)]
            notes = {"size of our files over theirs": round(sizes[0] / sizes[1], 3)}
            limit = floor(decoding_zarr(store, "layer"), encoding_tiffs(ours, level=6 if classes else 1))
            yield Result(f"COG export: {name}, {size}²", command, "rioxarray", slow, 1.0, notes, python, limit)
    for folder in (store, ours, theirs):
        shutil.rmtree(folder)
