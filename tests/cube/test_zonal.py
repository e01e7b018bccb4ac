import dask
import geopandas as gpd
import numpy as np
import pyproj
import pytest
import shapely
from exactextract import exact_extract
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from odc.geo.geobox import GeoBox
from pandas.testing import assert_frame_equal

import landloom as ll
from landloom.cube.areas import cell_areas
from landloom.cube.shapes import covered
from landloom.grid import Window
from support.cubes import NORTH, UTM, WEST, cube, noise, tif, tiled, watched


def blobs(seed, count, size):
    """Overlapping polygons in pixels: concave, with holes, in several parts, and some on the lattice itself."""
    generator = np.random.default_rng(seed)
    centres = generator.uniform(-2, size + 2, (count, 1, 2)) + generator.normal(0, 3, (count, 4, 2))
    discs = shapely.buffer(shapely.points(centres), generator.uniform(0.2, 6, (count, 4)), quad_segs=2)
    round_ones = shapely.difference(shapely.union_all(discs[:, :3], axis=1), shapely.buffer(discs[:, 0], -1.5))
    corners = generator.integers(0, size, (3, 2))
    return np.array([*round_ones, *shapely.reverse(shapely.box(*corners.T, *(corners + 4).T))])


def on_map(polygons):
    placed = shapely.transform(polygons, lambda xy: xy * (10, -10) + (WEST, NORTH))
    return gpd.GeoDataFrame({"name": range(len(polygons))}, geometry=placed, crs=UTM)


@given(st.integers(0, 10_000))
def test_each_pixel_is_covered_by_its_exact_share(seed):
    polygons, window = blobs(seed, 4, 14), Window(2, 3, 9, 11)
    runs, shares = covered(polygons, window), np.zeros((len(polygons), window.size))
    shares[np.repeat(runs.polygon, runs.length), runs.pixels()] = np.repeat(runs.share, runs.length)
    rows, cols = np.mgrid[window.slices].reshape(2, -1)
    expected = shapely.area(shapely.intersection(polygons[:, None], shapely.box(cols, rows, cols + 1, rows + 1)))
    assert_allclose(shares, expected, atol=1e-8)
    assert_array_equal(shares > 0, expected > 1e-9)


@pytest.mark.parametrize("tile", [1024, 13])
def test_statistics_agree_with_exactextract(tile, tmp_path):
    values, zones = noise(40, 40, gaps=0.2) - 0.3, on_map(blobs(1, 30, 40))
    names = {"mean": "mean", "min": "min", "max": "max", "sum": "sum", "count": "count", "std": "stdev"}
    found = ll.zonal(tiled(cube(a=values), tile), zones, list(names))
    expected = exact_extract(
        str(tif(tmp_path / "a.tif", values, nodata=np.nan)), zones, list(names.values()), output="pandas"
    )
    assert (expected["count"] > 0).all()
    for ours, theirs in names.items():
        assert_allclose(found[f"a_{ours}"], expected[theirs], rtol=1e-4, atol=1e-5, err_msg=ours)
    assert_array_equal(found.name, zones.name)
    assert found.geometry.equals(zones.geometry)


def test_medians_modes_and_fractions_across_tiles():
    codes = np.random.default_rng(0).choice([0, 1, 2, 3], (12, 12), p=[0.1, 0.2, 0.5, 0.2]).astype("uint8")
    source = cube(cover=codes, t=noise(12, 12) - 0.5)
    source.cover.attrs = {"nodata": 0, "flag_values": [1, 2, 3], "flag_meanings": "crop forest town"}
    zones = on_map(shapely.box([0, 3], [0, 2], [7, 12], [9, 12]))
    for zone, part in enumerate([np.s_[:9, :7], np.s_[2:, 3:]]):
        median = ll.zonal(tiled(source[["t"]], 5), zones, "median").t_median[zone]
        assert_allclose(median, np.median(source.t.values[part]), atol=1e-7)
        found = ll.zonal(tiled(source[["cover"]], 5), zones, ["mode", "fractions"]).iloc[zone]
        counts = np.bincount(codes[part].ravel())[1:]
        assert found.cover_mode == counts.argmax() + 1
        assert_allclose(found[["cover_crop", "cover_forest", "cover_town"]].astype(float), counts / counts.sum())


def test_a_row_for_each_zone_and_year_with_empty_zones_kept():
    source = cube("2019", "YS", a=noise(2, 8, 8))
    source.a[1, :4] = np.nan
    zones = on_map(shapely.box([0, 50], [0, 0], [4, 60], [4, 4])).to_crs(4326)
    found = ll.zonal(source, zones, ["mean", "count"])
    assert (found.year.tolist(), found.name.tolist()) == ([2019, 2019, 2020, 2020], [0, 1, 0, 1])
    assert_allclose(found.a_mean[0], source.a[0, :4, :4].mean(), rtol=1e-5)
    assert_allclose(found.a_count, [16, 0, 0, 0], atol=1e-5)
    assert found.a_mean[[1, 3]].isna().all()


def test_on_a_grid_of_degrees_pixels_weigh_by_their_true_area():
    north = cube(
        pixel=1, west=-180, north=90, crs="EPSG:4326", polar=np.repeat(np.arange(90) < 60, 360).reshape(90, 360)
    )
    found = ll.zonal(north, gpd.GeoSeries([shapely.box(-180, 0, 180, 90)], crs=4326), ["mean", "area"])
    assert_allclose(found.polar_mean, 0.5, atol=0.002)
    assert_allclose(found.polar_area, 510_065_621.7e6 / 2, rtol=1e-8)


@pytest.mark.parametrize(
    ("crs", "box", "pixel"),
    [
        (UTM, (200_000, 5_000_000, 203_000, 5_003_000), 10),
        ("EPSG:3857", (0, 8e6, 3e5, 8.3e6), 1000),
        ("EPSG:3035", (4e6, 3e6, 4.3e6, 3.3e6), 1000),
        ("EPSG:2263", (1e6, 2e5, 1.03e6, 2.3e5), 100),
        ("EPSG:4326", (10, 60, 13, 63), 0.01),
    ],
)
def test_cell_areas_agree_with_geodesic_ones(crs, box, pixel):
    grid = GeoBox.from_bbox(box, crs, resolution=pixel)
    areas = cell_areas(grid, Window.whole(grid))
    outline = gpd.GeoSeries([grid[123:124, 77:78].extent.geom], crs=crs).to_crs(4326)[0]
    assert_allclose(areas[123, 77], abs(pyproj.Geod(ellps="WGS84").geometry_area_perimeter(outline)[0]), rtol=1e-5)
    assert_allclose(cell_areas(grid, Window(100, 50, 30, 40)), areas[100:130, 50:90], rtol=1e-12)


def test_a_zone_across_the_antimeridian_has_both_its_halves():
    world = cube(pixel=1, west=-180, north=90, crs="EPSG:4326", a=noise(180, 360))
    zone = gpd.GeoSeries([shapely.box(170, -20, 190, -10)], crs=4326)
    for zones in (zone, zone.translate(-360), zone.to_crs(3832)):
        found = ll.zonal(world, zones, ["count", "sum"])
        assert_allclose(found.a_count, 200, rtol=1e-6)
        assert_allclose(found.a_sum, np.roll(world.a.values, 10, 1)[100:110, :20].sum(), rtol=1e-5)


def test_a_polygon_that_crosses_itself_is_mended():
    bow = on_map(np.array([shapely.Polygon([(0, 0), (4, 4), (4, 0), (0, 4)])]))
    assert_allclose(ll.zonal(cube(a=noise(4, 4)), bow, "count").a_count, 8)


def test_bad_zones_say_what_is_wrong():
    source, zones = cube(a=noise(4, 4)), on_map(shapely.box([0], [0], [2], [2]))
    for shapes, stats, message in [
        (zones.centroid, "mean", "must be polygons"),
        (zones, "avg", "Unknown statistic"),
        (zones, "fractions", "no fractions"),
        (zones.translate(1e4), "mean", "No zone touches"),
        (zones.assign(a_mean=1), "mean", "already have a column"),
    ]:
        with pytest.raises(ll.InputError, match=message):
            ll.zonal(source, shapes, stats)


def test_medians_of_more_values_than_fit_in_memory_are_exact():
    source = cube("2019", "YS", a=noise(2, 120, 120, gaps=0.1) - 0.5)
    source["b"] = (source.a + 2).assign_attrs(units="K")
    zones = on_map(shapely.box([0, 10, 200], [0, 5, 0], [120, 97, 210], [120, 100, 9]))
    expected = ll.zonal(source, zones, ["median", "max"])
    assert_allclose(expected.a_median[4], np.nanmedian(source.a[1, 5:100, 10:97]), atol=2e-4)
    with dask.config.set({"landloom.task_memory": 256 * 4000}):
        assert_frame_equal(ll.zonal(tiled(source, 16), zones, ["median", "max"]), expected, check_exact=True)
        with pytest.raises(ll.InputError, match="over 4,000 distinct values at once, too many for their mode"):
            ll.zonal(tiled(source, 16), zones, "mode")


def test_the_values_of_a_zone_are_let_go_once_it_is_complete():
    codes = np.random.default_rng(0).integers(0, 200, (120, 120)).astype("uint8")
    left, top = np.mgrid[:120:6, :120:6].reshape(2, -1)
    zones, stats = on_map(shapely.box(left, top, left + 6, top + 6)), ["median", "mode", "fractions"]
    expected, source = ll.zonal(cube(a=codes), zones, stats), watched(cube(a=codes), 16)
    with dask.config.set({"landloom.task_memory": 256 * 1000}):
        assert_frame_equal(ll.zonal(source, zones, stats), expected)
    assert len(source.runs) == 64


@pytest.mark.parametrize("crs", [3031, 3413])
@pytest.mark.parametrize("turn", [shapely.normalize, lambda ring: shapely.reverse(shapely.normalize(ring))])
def test_a_zone_round_a_pole_has_its_whole_area(crs, turn):
    world = cube(
        pixel=1, west=-180, north=90, crs="EPSG:4326", north_of=np.repeat(np.arange(180) < 90, 360).reshape(180, 360)
    )
    found = ll.zonal(world, gpd.GeoSeries([turn(shapely.Point(1e5, 2e5).buffer(1e6))], crs=crs), ["area", "mean"])
    assert_allclose(found.north_of_area, np.pi * 1e12, rtol=0.07)  # the maps' own scale is up to 3% off
    assert found.north_of_mean[0] == (crs == 3413)


def test_a_zone_may_be_larger_than_the_rasters_map_can_hold():
    zones = gpd.GeoSeries(shapely.box([-180, -180, -100], [-90, 0, -60], 180, [90, 90, 10]), crs=4326)
    assert_allclose(ll.zonal(cube(a=noise(40, 40)), zones, "count").a_count, [1600, 1600, 0])
