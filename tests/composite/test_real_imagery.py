import numpy as np
import odc.geo.xr  # noqa: F401
import pytest
import rasterio
import rioxarray  # noqa: F401
import xarray as xr
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT

import landloom as ll
from support.archives import HIDDEN, make_item, quietly


def sixteen(B, G, R, E1, E3, N):
    return {
        "ARVI": (N - (2 * R - B)) / (N + (2 * R - B)),
        "EVI": 2.5 * (N - R) / (N + 6 * R - 7.5 * B + 1),
        "GARI": (N - (G - 1.7 * (B - R))) / (N + (G - 1.7 * (B - R))),
        "GCI": N / G - 1,
        "GLI": (2 * G - R - B) / (2 * G + R + B),
        "GNDVI": (N - G) / (N + G),
        "GRVI": (G - R) / (G + R),
        "MRENDVI": (E3 - E1) / (E3 + E1 - 2 * B),
        "MRESR": (E3 - B) / (E1 - B),
        "MSAVI": (2 * N + 1 - np.sqrt((2 * N + 1) ** 2 - 8 * (N - R))) / 2,
        "NDVI": (N - R) / (N + R),
        "OSAVI": (N - R) / (N + R + 0.16),
        "RENDVI": (E3 - E1) / (E3 + E1),
        "SAVI": 1.5 * (N - R) / (N + R + 0.5),
        "SIPI": (N - B) / (N - R),
        "VARI": (G - R) / (G + R - B),
    }


def test_flanders_agrees_with_numpy_on_the_netcdf_files(data, tmp_path, cli):
    folder = data / "s2_l2a_flanders"
    fine, coarse = (xr.load_dataset(next(folder.glob(f"S2_L2A_{m}m*")), mask_and_scale=False) for m in (10, 20))
    stored = {name: layer.values for name, layer in fine.items() if layer.ndim == 3}
    stored |= {name: coarse[name].values.repeat(2, 1).repeat(2, 2) for name in ("B05", "B07", "SCL")}
    clear = ~np.isin(stored["SCL"], HIDDEN)
    bands = [
        np.where(clear & (stored[b] > 0), stored[b] / 1e4, np.nan) for b in ("B02", "B03", "B04", "B05", "B07", "B08")
    ]
    with np.errstate(all="ignore"):
        expected = {name: np.where(np.abs(v) < 1e9, v, np.nan) for name, v in sixteen(*bands).items()}
    expected["red"] = bands[2]

    status, said = cli("composite", folder / "stac/items.json", tmp_path / "f.zarr", "--bands", ",".join(expected))
    assert status == 0 and "Wrote 16 tiles" in said
    cube = xr.open_zarr(tmp_path / "f.zarr").load()
    months = fine.timestamp.values.astype("M8[M]")
    np.testing.assert_array_equal(cube.time, np.unique(months).astype("M8[ns]"))
    for name, values in expected.items():
        medians = [quietly(np.nanmedian, values[months == month]) for month in np.unique(months)]
        np.testing.assert_allclose(cube[name], medians, rtol=2e-3, atol=1e-5, err_msg=name)
    whole = np.isfinite(bands).all(0)
    np.testing.assert_array_equal(cube["count"], [whole[months == month].sum(0) for month in np.unique(months)])
    np.testing.assert_array_equal(cube.x, fine.x)
    np.testing.assert_array_equal(cube.y, fine.y)
    assert cube.NDVI.dtype == "float32" and cube.NDVI.dims == ("time", "y", "x")
    assert cube.NDVI.rio.crs == "EPSG:32631" and cube.odc.geobox.crs.epsg == 32631
    assert cube.rio.transform() == cube.odc.geobox.affine == rasterio.Affine(10, 0, 501360, 0, -10, 5629680)


def gdal_warp(path, grid, method):
    place = {"crs": grid.crs.to_wkt(), "transform": grid.affine, "height": grid.height, "width": grid.width}
    options = {"src_nodata": 0, "nodata": np.nan, "dtype": "float32", "tolerance": 1e-6}
    with rasterio.open(path) as file, WarpedVRT(file, resampling=Resampling[method], **place, **options) as warped:
        return warped.read(1)


def assert_like_gdal(item, crs, resolution, method):
    cube = ll.stack([item], ["value"], crs=crs, resolution=resolution, resampling=method, tile=64)
    ours, theirs = cube.value[0].values, gdal_warp(item["assets"]["value"]["href"], cube.odc.geobox, method)
    assert np.isfinite(theirs).mean() > 0.3
    assert np.isclose(ours, theirs, rtol=2e-3, equal_nan=True).mean() > 0.995


@pytest.mark.parametrize(("method", "resolution"), [("nearest", 10), ("bilinear", 10), ("average", 30), ("mode", 30)])
def test_romania_is_reprojected_as_gdal_does_it(data, tmp_path, method, resolution):
    path = data / "s2_l2a_romania_timeseries/sentinel2_cube_subset_romania_10m.nc"
    real = xr.load_dataset(path, mask_and_scale=False).isel(time=40)
    origin = float(real.x[0]) - 5, float(real.y[0]) + 5
    values = real["SCL" if method == "mode" else "B8"].values
    item = make_item(tmp_path, "a", "2018-01-01", {"value": values}, collection="own", origin=origin, crs=3035)
    assert_like_gdal(item, "EPSG:32634", resolution, method)


@pytest.mark.parametrize("method", ["nearest", "bilinear"])
def test_ireland_in_jpeg_2000_is_reprojected_as_gdal_does_it(data, method):
    path = str(next(data.glob("s2_l2a_texture/ireland*/*B04_60m.jp2")))
    item = {
        "id": "a",
        "properties": {"datetime": "2022-10-05T11:54:11Z"},
        "assets": {"value": {"href": path, "nodata": 0}},
    }
    grid = ll.stack([item], "value", crs="EPSG:2157").odc.geobox[800:1000, 700:1100]
    ours = ll.stack([item], "value", like=grid, resampling=method, tile=150).value[0]
    theirs = gdal_warp(path, grid, method)
    assert np.isfinite(theirs).any()
    assert np.isclose(ours, theirs, rtol=2e-3, equal_nan=True).mean() > 0.995
