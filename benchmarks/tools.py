"""The cube tools beside xarray's and exactextract's, on synthetic Zarr stores. Each side is timed as a whole process.

`python tools.py CASE ours|peer WORK` runs one side. Imports lie inside the sides, so that each pays for its own.
"""

import shutil
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

SMALL, LARGE = 1024, 6144
CRS = "EPSG:32631"
STATS = {"mean": "mean", "min": "min", "max": "max", "std": "stdev"}  # ours, and exactextract's name
ZONAL_LAYERS = ["f00", "f01", "f02", "f03"]
WINDOW = {"rain": ("v", "sum", "Oct", "Mar")}


def codec():
    import zarr

    return {"compressors": [zarr.codecs.BloscCodec(cname="lz4", clevel=5, shuffle="bitshuffle")]}


def make(work, size):
    """`layers`: 18 layers. `year`: 12 months of 4 layers with cloud gaps. `years`: 60 months at half the size."""
    import dask.array as da
    import geopandas as gpd
    import pandas as pd
    import shapely
    import xarray as xr

    lazy, eager = da.random.default_rng(0), np.random.default_rng(0)

    def save(name, side, names, months=None, clouds=0.0):
        lead = (months,) if months else ()
        coords = {"y": 5_600_000 - 10 * (np.arange(side) + 0.5), "x": 400_000 + 10 * (np.arange(side) + 0.5)}
        coords |= {"time": pd.date_range("2018-01", periods=months, freq="MS")} if months else {}
        layers = {}
        for layer in names:
            values = lazy.random((*lead, side, side), dtype="f4", chunks=(*(1 for _ in lead), 1024, 1024))
            if clouds:
                patches = da.from_array(eager.random((*lead, side // 16, side // 16)) < clouds, (1, 64, 64))
                values = da.where(patches.repeat(16, 1).repeat(16, 2).rechunk(values.chunks), np.float32("nan"), values)
            layers[layer] = (("time", "y", "x")[-values.ndim :], values)
        xr.Dataset(layers, coords, {"crs": CRS}).to_zarr(work / name, mode="w", encoding={n: codec() for n in names})

    save("layers.zarr", size, [f"f{n:02}" for n in range(18)])
    save("year.zarr", size // 2, ["v", "w", "u", "t"], 12, clouds=0.3)
    save("years.zarr", size // 2, ["v"], 60)
    x, y = 400_000 + eager.uniform(0, 10 * size, 100_000), 5_600_000 - eager.uniform(0, 10 * size, 100_000)
    pd.DataFrame({"x": x, "y": y, "label": eager.random(len(x))}).to_csv(work / "points.csv", index=False)
    area = shapely.box(400_000, 5_600_000 - 10 * size, 400_000 + 10 * size, 5_600_000)
    cells = shapely.voronoi_polygons(shapely.multipoints(np.c_[x, y][: size**2 // 2000]), extend_to=area)
    gpd.GeoSeries(shapely.intersection(shapely.get_parts(cells), area), crs=CRS).to_frame("geometry").to_parquet(
        work / "fields.parquet"
    )


def opened(path):
    import xarray as xr

    return xr.open_zarr(path)


def stored(cube, out):
    """Write with landloom's codec and chunks."""
    cube = cube.drop_encoding().astype("float32").chunk({dim: 1024 if dim in "yx" else 1 for dim in cube.dims})
    cube.to_zarr(out, mode="w", encoding={name: codec() for name in cube})


def ours_features(store, **settings):
    def side(work, out):
        import landloom as ll

        ll.write(ll.features(work / store, **settings), out)

    return side


def ours_sample(work, out):
    import landloom as ll

    ll.sample(work / "layers.zarr", work / "points.csv").to_parquet(out)


def peer_sample(work, out):
    """One gather from a stacked array, which is quicker than a selection from each variable."""
    import geopandas as gpd
    import pandas as pd
    import xarray as xr

    table, cube = pd.read_csv(work / "points.csv"), opened(work / "layers.zarr").to_dataarray()
    values = cube.sel(x=xr.DataArray(table.x.values), y=xr.DataArray(table.y.values), method="nearest")
    table[list(cube["variable"].values)] = values.values.T
    gpd.GeoDataFrame(table, geometry=gpd.points_from_xy(table.x, table.y), crs=CRS).to_parquet(out)


def ours_zonal(work, out):
    import landloom as ll

    ll.zonal(work / "layers.zarr", work / "fields.parquet", list(STATS), only=ZONAL_LAYERS).to_parquet(out)


def peer_zonal(work, out):
    """With the layers in memory, which is where exactextract is quickest."""
    import geopandas as gpd
    import xarray as xr
    from exactextract import exact_extract
    from exactextract.raster import NumPyRasterSource

    cube, fields = xr.open_zarr(work / "layers.zarr")[ZONAL_LAYERS].load(), gpd.read_parquet(work / "fields.parquet")
    box = (float(cube.x[0]) - 5, float(cube.y[-1]) - 5, float(cube.x[-1]) + 5, float(cube.y[0]) + 5)
    rasters = [NumPyRasterSource(cube[name].values, *box, name=name, srs_wkt=fields.crs.to_wkt()) for name in cube]
    table = exact_extract(rasters, fields, list(STATS.values()), output="pandas")
    fields.join(table.rename(columns=lambda name: name.replace("stdev", "std"))).to_parquet(out)


def peer_fill(work, out):
    """From bottleneck's forward and backward fills. `interpolate_na` loops over pixels, and is far slower."""
    import xarray as xr

    def interpolate(values, days):
        import bottleneck

        when = np.where(np.isnan(values), np.float32("nan"), days)
        (before, then), (after, coming) = (
            [bottleneck.push(series[::way], axis=0)[::way] for series in (values, when)] for way in (1, -1)
        )
        between = before + (after - before) * ((days - then) / np.maximum(coming - then, 1))
        return np.where(np.isnan(before), after, np.where(np.isnan(after), before, between))

    cube = opened(work / "year.zarr").chunk(time=-1)
    days = cube.time.dt.dayofyear.values.astype("float32")[:, None, None]
    stored(xr.apply_ufunc(interpolate, cube, kwargs={"days": days}, dask="parallelized", output_dtypes=["f4"]), out)


def peer_window(work, out):
    import xarray as xr

    rain = opened(work / "years.zarr").v
    sums = [rain.sel(time=slice(f"{year - 1}-10", f"{year}-03")).sum("time", min_count=6) for year in range(2018, 2023)]
    stored(xr.concat(sums, "year").to_dataset(name="rain"), out)


def peer_normals(work, out):
    stored(opened(work / "years.zarr").groupby("time.month").mean(), out)


def peer_anomalies(work, out):
    months = opened(work / "years.zarr").groupby("time.month")
    stored((months - months.mean()).drop_vars("month"), out)


def peer_neighbourhood(work, out):
    cube = opened(work / "layers.zarr")[["f00", "f01"]]
    stored(cube.rolling(y=5, x=5, center=True, min_periods=1).mean(), out)


def ours_cells(work, out):
    import odc.geo.xr  # noqa: F401

    import landloom as ll

    ours_features("layers.zarr", like=ll.open(work / "layers.zarr").odc.geobox.zoom_out(8))(work, out)


def peer_cells(work, out):
    stored(opened(work / "layers.zarr").coarsen(y=8, x=8).mean(), out)


def other_grid(work):
    from odc.geo.geobox import GeoBox

    side = 9 * int(work.name.rpartition("-")[2])
    return GeoBox.from_bbox((3_725_000, 3_078_000 - side, 3_725_000 + side, 3_078_000), "EPSG:3035", resolution=10)


def ours_warp(work, out):
    ours_features("layers.zarr", like=other_grid(work), resampling="nearest")(work, out)


def peer_warp(work, out):
    import odc.geo.xr

    cube = odc.geo.xr.assign_crs(opened(work / "layers.zarr"), CRS)
    stored(cube.odc.reproject(other_grid(work), resampling="nearest", chunks=(1024, 1024)), out)


def ours_read(work, out):
    import landloom as ll

    ll.open(work / "layers.zarr").max().compute().to_pandas().to_frame("max").to_parquet(out)


def peer_read(work, out):
    opened(work / "layers.zarr").max().compute().to_pandas().to_frame("max").to_parquet(out)


def same_table(ours, theirs):
    import pandas as pd

    found, expected = pd.read_parquet(ours), pd.read_parquet(theirs).drop(columns="geometry", errors="ignore")
    differing = ~np.isclose(found.loc[expected.index, expected.columns], expected, 1e-4, 1e-6, equal_nan=True)
    # exactextract lets a pixel set a zone's extreme however little of it is covered; landloom, from a billionth.
    extremes = expected.columns.str.endswith(("min", "max"))
    assert not differing[:, ~extremes].any() and differing.mean() < 1e-5


def same_cube(ours, theirs, *, share=1.0):
    """Our features, whose names start with the peer's variable, against that variable's steps."""
    import dask.array as da

    found, expected = opened(ours), opened(theirs)
    for name, layer in expected.items():
        if layer.ndim:
            planes = [found[key].data for key in sorted(found) if key == name or key.startswith(f"{name}_")]
            close = da.isclose(da.stack(planes, -3).reshape(layer.shape), layer.data, 1e-4, 1e-5, equal_nan=True)
            agreeing = close.mean().compute()
            assert agreeing >= share and layer.notnull().any(), f"{name}: {agreeing:.2%} agree"


def nearly_same_cube(ours, theirs):
    """odc-geo places pixels to within an eighth of one, so some take a neighbour."""
    same_cube(ours, theirs, share=0.9)


class Case(NamedTuple):
    title: str
    ours: Callable
    theirs: Callable
    check: Callable = same_cube
    peer: str = "xarray"
    target: float = 1
    reads: tuple = ()  # the store that it reads and, if not all, the arrays


ANOMALIES = {"anomalies": ["v"], "only": [f"v_anomaly_m{month:02}" for month in range(1, 13)]}
BOXES = {"neighbourhood": 5, "only": ["f00_mean5", "f01_mean5"]}
CASES = {
    "sample": Case(
        "Sample 100,000 points of 18 layers", ours_sample, peer_sample, same_table, "xarray", 2, ("layers.zarr",)
    ),
    "zonal": Case(
        "Zonal statistics of 4 layers over fields",
        ours_zonal,
        peer_zonal,
        same_table,
        "exactextract",
        2,
        ("layers.zarr", ZONAL_LAYERS),
    ),
    "fill": Case(
        "Linear gap filling, 48 layers",
        ours_features("year.zarr", fill="linear"),
        peer_fill,
        target=2,
        reads=("year.zarr",),
    ),
    "window": Case("October to March sums", ours_features("years.zarr", windows=WINDOW, only=["rain"]), peer_window),
    "normals": Case("Monthly normals of 5 years", ours_features("years.zarr", time="normals"), peer_normals),
    "anomalies": Case("Monthly anomalies of 5 years", ours_features("years.zarr", **ANOMALIES), peer_anomalies),
    "neighbourhood": Case("5 × 5 means of 2 layers", ours_features("layers.zarr", **BOXES), peer_neighbourhood),
    "cells": Case("Means of 8 × 8 cells, 18 layers", ours_cells, peer_cells),
    "warp": Case("Nearest pixels in another CRS, 18 layers", ours_warp, peer_warp, nearly_same_cube, "odc-geo"),
    "read": Case("Open a store and reduce it with xarray", ours_read, peer_read, same_table),
}


def output(work, case, side):
    return work / f"{case}-{side}.{'parquet' if CASES[case].check is same_table else 'zarr'}"


def remove(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def cases(work, quick):
    for size in [SMALL] if quick else [LARGE, SMALL]:
        folder = work / f"tools-{size}"
        with warnings.catch_warnings(action="ignore"):
            if not (folder / "fields.parquet").exists():
                make(folder, size)
        yield from (compare(case, folder, size) for case in CASES)


def compare(case, work, size):
    from floors import decoding_zarr, encoding_zarr, floor
    from harness import LANDLOOM, Result, time_process

    title, _, _, check, peer, target, reads = CASES[case]
    ours, theirs = (output(work, case, side) for side in ("ours", "peer"))
    python = time_process([sys.executable, __file__, case, "ours", work], before=partial(remove, ours))
    slow = time_process([sys.executable, __file__, case, "peer", work], before=partial(remove, theirs))
    check(ours, theirs)
    timing = None
    if case == "sample":  # the others have no command
        command = [*LANDLOOM, "sample", work / "layers.zarr", work / "points.csv", ours]
        timing = time_process(command, before=partial(remove, ours))
        check(ours, theirs)
    limit = floor(decoding_zarr(work / reads[0], *reads[1:]), encoding_zarr(ours)) if reads else None
    remove(ours), remove(theirs)
    wanted = target if size == LARGE else 1
    return Result(f"{title}, {size}²", timing or python, peer, slow, wanted, {}, timing and python, limit)


if __name__ == "__main__":
    case, side, work = sys.argv[1], sys.argv[2], Path(sys.argv[3])
    (CASES[case].ours if side == "ours" else CASES[case].theirs)(work, output(work, case, side))
