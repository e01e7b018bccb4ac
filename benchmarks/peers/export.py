"""A Zarr store to COGs with rioxarray, on all cores and with landloom's settings: python export.py STORE FOLDER."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import rioxarray  # noqa: F401
import xarray as xr

store, folder = sys.argv[1], Path(sys.argv[2])
folder.mkdir()
layer = xr.open_zarr(store, decode_coords="all", mask_and_scale=False)["layer"]
cores, months = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(), len(layer)
if "flag_values" in layer.attrs:
    settings = {"level": 6, "overview_resampling": "mode"}
else:
    settings = {"level": 1, "predictor": "yes", "overview_resampling": "average"}


def export(month):
    path = folder / f"layer_{month.time.dt.strftime('%Y-%m').item()}.tif"
    month.rio.to_raster(path, driver="COG", compress="deflate", num_threads=max(1, cores // months), **settings)


with ThreadPoolExecutor(cores) as pool:
    list(pool.map(export, layer))
