import dask
import numpy as np
import pytest
import rasterio
from numpy.testing import assert_allclose, assert_array_equal
from odc.geo.geobox import GeoBox
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT

import landloom as ll
from landloom.cube.featuring import plan_features
from landloom.lazy import lazy_cube
from support.cubes import NORTH, UTM, WEST, cube, noise, tif

GDAL_NAMES = {"mean": "average"}


def by_gdal(path, grid, method):
    target = {"crs": grid.crs.to_wkt(), "transform": grid.affine, "height": grid.height, "width": grid.width}
    how = {"resampling": Resampling[GDAL_NAMES.get(method, method)], "tolerance": 1e-6}
    with rasterio.open(path) as file, WarpedVRT(file, **target, **how) as warped:
        return warped.read(1, masked=True, out_dtype="float32").filled(np.nan)


@pytest.mark.parametrize("method", ["nearest", "mean", "min", "max", "mode"])
def test_another_crs_agrees_with_gdal_whatever_the_tiles(method, tmp_path):
    values = np.floor(noise(90, 90, gaps=0.1) * 4) if method == "mode" else noise(90, 90, gaps=0.1)
    path = tif(tmp_path / "a.tif", values, nodata=np.nan)
    grid = GeoBox.from_bbox((3.001, 50.545, 3.011, 50.551), "EPSG:4326", resolution=0.0005)
    plan = plan_features(path, like=grid, resampling=method)
    whole = lazy_cube(plan).a.values
    assert_allclose(whole, by_gdal(path, grid, method), rtol=1e-5)
    plan.tile = 7
    with dask.config.set({"landloom.task_memory": 10_000}):
        assert_allclose(lazy_cube(plan).a, whole, rtol=1e-6)


@pytest.mark.parametrize("method", ["mean", "min", "max"])
def test_cells_of_whole_pixels_agree_with_gdal_beyond_the_edges_too(method, tmp_path):
    path = tif(tmp_path / "a.tif", noise(30, 30, gaps=0.4), nodata=np.nan)
    grid = GeoBox.from_bbox((WEST - 70, NORTH - 340, WEST + 350, NORTH + 20), UTM, resolution=30, tight=True)
    plan = plan_features(path, like=grid, resampling=method)
    plan.tile = 5
    found, expected = lazy_cube(plan).a.values, by_gdal(path, grid, method)
    assert_array_equal(np.isnan(found), np.isnan(expected))
    assert_allclose(found[1:10, 3:12], expected[1:10, 3:12], rtol=1e-5)
    corner = ll.open(path).a.values[:1, :2]
    assert_allclose(found[0, 2], getattr(np, f"nan{method}")(corner), rtol=1e-6)


def test_statistics_and_fractions_of_each_cell():
    dem, cover = noise(8, 8, gaps=0.2), np.random.default_rng(0).choice([0, 10, 20], (8, 8)).astype("uint8")
    fine = cube(dem=dem, cover=cover)
    fine.cover.attrs = {"nodata": 0, "flag_values": [10, 20, 30], "flag_meanings": "trees shrubs ice"}
    layers = ll.features(
        fine, like=cube(pixel=40, a=noise(2, 2)), resampling={"dem": ["min", "mean", "max"], "cover": "fractions"}
    )
    assert list(layers) == ["dem_min", "dem_mean", "dem_max", "cover_trees", "cover_shrubs", "cover_ice"]
    for name in ("min", "mean", "max"):
        assert_allclose(layers[f"dem_{name}"], getattr(np, f"nan{name}")(dem.reshape(2, 4, 2, 4), (1, 3)), rtol=1e-6)
    cells = cover.reshape(2, 4, 2, 4)
    assert_allclose(layers.cover_trees, (cells == 10).sum((1, 3)) / (cells > 0).sum((1, 3)), rtol=1e-6)
    assert (layers.cover_ice == 0).all()


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_by_default_measurements_are_averaged_and_classes_never_are(dtype, tmp_path):
    codes = np.tile([[10, 10], [10, 250]], (20, 20)).astype(dtype)
    heights = (noise(40, 40) * 250).astype(dtype)
    layers = ll.features(
        tif(tmp_path / "cover.tif", codes), tif(tmp_path / "dem.tif", heights), like=cube(pixel=20, a=noise(20, 20))
    )
    assert (layers.cover == 10).all()
    assert_allclose(layers.dem, heights.reshape(20, 2, 20, 2).mean((1, 3)), rtol=1e-5)


def area(shift, crs=UTM, classes=(1, 2)):
    cover = np.resize(np.array(classes, "uint8"), (12, 12))
    place = {"west": WEST + shift, "crs": crs}
    return cube(**place, cover=cover), cube(**place, pixel=30, dem=noise(4, 4))


def test_settings_follow_the_layer_that_gave_the_grid_to_another_area():
    cover, dem = area(0)
    settings = plan_features(cover, dem, like=dem, resampling={"cover": "fractions"}).attrs["features"]
    cover, dem = area(70_010, "EPSG:32633", classes=(2,))
    layers = ll.features(cover, dem, **settings)
    assert_array_equal(layers.x, dem.x)
    assert (layers.cover_1 == 0).all() and (layers.cover_2 == 1).all()


@pytest.mark.parametrize("crs", [UTM, "EPSG:32633"])
def test_a_grid_of_its_own_moves_as_a_lattice(crs):
    grid = GeoBox.from_bbox((WEST, NORTH - 60, WEST + 60, NORTH), UTM, resolution=60, tight=True)
    settings = plan_features(*area(0), like=grid).attrs["features"]
    assert plan_features(*area(0), **settings).grid == grid
    moved = plan_features(*area(60_000, crs), **settings).grid
    assert (moved.crs, tuple(moved.boundingbox)) == (crs, (WEST + 60_000, NORTH - 120, WEST + 60_120, NORTH))


def test_real_layers_on_four_grids_agree_with_gdal(data):
    folder = data / "bavaria_ndvi_climate"
    rasters = {"dem": folder / "elevation_srtm.tif", "cover": folder / "landcover_cci_2005.tif"}
    plan = plan_features(
        rasters, like=folder / "ndvi_gimms3g_halfmonthly.tif", resampling={"dem": ["min", "mean", "max"]}
    )
    layers = lazy_cube(plan).compute()
    for name, method in [("dem_min", "min"), ("dem_mean", "mean"), ("dem_max", "max"), ("cover", "mode")]:
        assert_allclose(layers[name], by_gdal(rasters[name.partition("_")[0]], plan.grid, method), rtol=1e-5)


def test_real_class_fractions_equal_the_published_counts(data):
    box = (5, 45, 15, 50)
    counts = ll.open(data / "mcd12c1_landcover/igbp_2019_counts_0p5.tif", bbox=box)
    cover = {"igbp": ll.open(data / "mcd12c1_landcover/igbp_2019_0p05.tif", bbox=box)}
    layers = ll.features(cover, like=counts, resampling="fractions", classes={"igbp": range(17)})
    assert_allclose(100 * layers.to_dataarray(), counts.to_dataarray(), atol=1e-3)
