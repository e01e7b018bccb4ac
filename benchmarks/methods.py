"""Each way of compositing a cube that is already in memory, beside xarray's own (with flox and bottleneck)."""

from functools import partial

import numpy as np
import xarray as xr
from harness import Result, time_call
from odc.geo.geobox import GeoBox
from odc.geo.xr import xr_coords

import landloom as ll


def greenest(month):
    best = month.NDVI.fillna(-np.inf).argmax("time").compute()
    return month.compute().isel(time=best).drop_vars("time")


XARRAY = {
    "median": lambda months: months.median(),
    "p90": lambda months: months.quantile(0.9),
    "mean": lambda months: months.mean(),
    "std": lambda months: months.std(),
    "min": lambda months: months.min(),
    "max": lambda months: months.max(),
    "first": lambda months: months.first(),
    "last": lambda months: months.last(),
    "best:NDVI": lambda months: months.map(greenest),
}


def cases(work, quick):
    size, rng = 128 if quick else 1500, np.random.default_rng(0)
    times = np.concatenate([np.datetime64(f"2023-0{month}-01") + 2 * np.arange(12) for month in (5, 6, 7)])
    values = rng.random((len(times), size, size), "f4")
    values[rng.random(values.shape, "f4") < 0.3] = np.nan
    grid = xr_coords(GeoBox.from_bbox((0, 0, size, size), "EPSG:32654", resolution=1))
    cube = xr.Dataset({"NDVI": (("time", "y", "x"), values)}, {"time": times.astype("M8[ns]"), **grid})
    chunked = cube.chunk(time=12, y=1024, x=1024)
    for method, reduce in XARRAY.items():
        ours, mine = time_call(lambda method=method: ll.composite(chunked, "NDVI", method=method).compute())
        theirs, other = time_call(
            partial(lambda reduce: reduce(chunked.resample(time="MS")).compute(), reduce), repeats=2
        )
        np.testing.assert_allclose(
            mine.NDVI, other.NDVI.transpose(*mine.NDVI.dims), atol=1e-3 if method == "std" else 1e-5
        )
        yield Result(f"Monthly {method} of a cube in memory", ours, "xarray", theirs, 1)
