import geopandas
import numpy as np
import odc.geo.xr  # noqa: F401
import pytest
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from odc.geo.geobox import GeoBox
from pyproj import Transformer
from rasterio.warp import transform_bounds

import landloom as ll
from landloom.grid import Window
from landloom.read.positions import centres_on, project
from support.archives import EPSG, ORIGIN, make_item, save_items
from support.web import serve

SINUSOIDAL = "+proj=sinu +R=6371007.181 +units=m"


def own(root, name, values, **options):
    return make_item(root, name, "2023-05-01", {"value": values}, collection="own", **options)


def in_zone(root, zone, lon, size=40):
    x, y = Transformer.from_crs(4326, 32600 + zone, always_xy=True).transform(lon, 50.2)
    return own(
        root,
        f"zone{zone}",
        np.full((40, size), zone, "u2"),
        crs=32600 + zone,
        origin=(x // 1e3 * 1e3, y // 1e3 * 1e3),
        pixel=1000,
    )


def test_the_grid_keeps_a_lattice_that_is_off_the_multiples_of_its_pixel(tmp_path):
    values = np.arange(1, 401, dtype="u2").reshape(20, 20)
    item = own(tmp_path, "a", values, origin=(449085, 4581915), pixel=30, crs=32613)
    whole = ll.stack([item], "value")
    assert whole.x[0] == 449100
    np.testing.assert_array_equal(whole.value[0], values)
    box = transform_bounds(32613, 4326, 449200, 4581500, 449400, 4581800)
    part = ll.stack(ll.search([item], bbox=box), "value")
    np.testing.assert_array_equal(part.value, whole.value.sel(x=part.x, y=part.y))
    left, bottom, right, top = part.odc.geobox.boundingbox
    assert 449160 < left <= 449200 and 449400 <= right < 449440 and bottom <= 4581500 and top >= 4581800


def test_the_resolution_is_that_of_the_finest_band_needed(tmp_path):
    item = make_item(tmp_path, "a", "2023-05-01", {"red": np.ones((8, 8), "u2"), "swir16": np.ones((4, 4), "u2")})
    assert ll.composite([item], "swir16").sizes["x"] == 4
    assert ll.composite([item], "swir16,red").sizes["x"] == 8


def test_two_zones_take_the_larger_share_and_three_an_equal_area(tmp_path):
    west, east, far = in_zone(tmp_path, 31, 5.6), in_zone(tmp_path, 32, 6.0, size=90), in_zone(tmp_path, 33, 12.1)
    pair = ll.stack([west, east], "value")
    assert pair.odc.crs.epsg == 32632
    assert set(np.unique(pair.value.fillna(0))) == {0, 31, 32}
    three = ll.stack([west, east, far], "value")
    assert "Equal Area" in three.odc.crs.proj.coordinate_operation.method_name
    assert abs(float(three.x.mean())) < 20_000 and set(np.unique(three.value.fillna(0))) == {0, 31, 32, 33}


@pytest.mark.parametrize("resampling", ["nearest", "bilinear", "average"])
@pytest.mark.parametrize("crs", [3832, 4326, None])
def test_no_column_is_missing_along_the_antimeridian(tmp_path, crs, resampling):
    ones = np.ones((20, 20), "u2")
    items = [own(tmp_path, f"at{x}", ones, origin=(x, -16), pixel=0.05, crs=4326) for x in (179, -180)]
    scenes = ll.search(items, bbox=(179.3, -16.8, -179.3, -16.2))
    cube = ll.stack(
        scenes, "value", crs=crs, resolution={3832: 4000, 4326: 0.04}.get(crs), resampling=resampling, tile=16
    )
    assert 25 < cube.sizes["x"] < 45 and (cube.value == 1).all()
    assert ll.stack(items, "value").sizes["x"] == 40


def test_a_footprint_that_runs_past_180_is_found_from_either_side(tmp_path):
    item = own(tmp_path, "a", np.ones((50, 230), "u2"), origin=(640_000, 8_200_000), pixel=1000, crs=32760)
    item["geometry"]["coordinates"] = [
        [[-181.6, -16.7], [-179.55, -16.7], [-179.55, -16.2], [-181.6, -16.2], [-181.6, -16.7]]
    ]
    for box in (179.1, -16.6, 179.95, -16.4), (-179.9, -16.6, -179.7, -16.4):
        assert len(scenes := ll.search([item], bbox=box)) == 1
        assert (ll.stack(scenes, "value").value == 1).all()


@pytest.mark.parametrize(
    ("resampling", "resolution"), [("bilinear", 10), ("bilinear", 25), ("average", 25), ("max", 25)]
)
def test_a_warp_has_no_seams(tmp_path, resampling, resolution):
    noise = np.random.default_rng(0).normal(size=(150, 150))
    items = [own(tmp_path, "a", (np.arange(150) + noise + 10).astype("f4"))]
    options = {"crs": 6677, "resampling": resampling, "resolution": resolution}
    whole, *tiled = (ll.stack(items, "value", tile=tile, **options).value.values for tile in (1024, 64, 23))
    for values in tiled:
        np.testing.assert_allclose(values, whole, rtol=1e-6)


@pytest.mark.parametrize("tagged", [True, False])
def test_fill_never_leaks_into_an_average(tmp_path, tagged):
    values = np.tile(np.array([[0.1, 0.1], [0.1, -32768]], "f4"), (32, 32))
    layout = {"nodata": -32768 if tagged else None, "overviews": [2, 4]}  # untagged, the overviews average the fill in
    item = own(tmp_path, "a", values, stated={"nodata": -32768}, **layout)
    for resolution in 20, 30:
        np.testing.assert_allclose(
            ll.stack([item], "value", resolution=resolution).value[0, 1:-1, 1:-1], 0.1, rtol=1e-6
        )


def test_shrinking_averages_measurements_and_never_classes(tmp_path):
    checks = np.indices((64, 64)).sum(0) % 2
    bands = {"red": (1200 + 400 * checks).astype("u2"), "scl": (4 + 2 * checks).astype("u1")}
    cube = ll.stack([make_item(tmp_path, "a", "2023-05-01", bands, overviews=[2])], "red,scl", resolution=20).compute()
    np.testing.assert_allclose(cube.red, 0.04, rtol=1e-6)
    assert np.isin(cube.scl, [4, 6]).all()


def test_a_coarse_cube_fetches_only_overviews(tmp_path):
    values = np.random.default_rng(0).integers(1, 9000, (2048, 2048), "u2")
    item = own(tmp_path, "a", values, driver="COG", blocksize=128, overview_resampling="average", level=1)
    with serve(tmp_path) as server:
        coarse = ll.stack(save_items(tmp_path, [item], server.url), "value", resolution=160).value[0].values
    np.testing.assert_allclose(coarse, values.reshape(128, 16, 128, 16).mean((1, 3)), atol=1.5)
    assert sum(size for *_, size in server.log) < 0.02 * (tmp_path / "a/value.tif").stat().st_size


@pytest.mark.parametrize("remote", [False, True])
def test_the_header_outranks_the_item(tmp_path, remote):
    power = np.full((64, 64), 0.1, "f4")
    power[10, 20] = 1
    item = make_item(tmp_path, "a", "2023-05-01", {"vv": power}, collection="sentinel-1-rtc", nodata=-32768)
    item["assets"]["vv"]["proj:transform"][2] += 200
    with serve(tmp_path) as server:
        ll.write(ll.stack(save_items(tmp_path, [item], remote and server.url), "vv", tile=16), tmp_path / "out.zarr")
    cube = ll.open(tmp_path / "out.zarr")
    assert cube.vv.notnull().all() and cube.vv.sel(x=ORIGIN[0] + 205, y=ORIGIN[1] - 105) == 1
    assert "disagree" in cube.attrs["misplaced_scenes"]


@given(
    place=st.sampled_from([(32654, 4e5, 4e6, 10), (3413, -9e5, 9e5, 9000), (SINUSOIDAL, 19e6, -1e6, 5000)]),
    row=st.integers(-40, 150),
    col=st.integers(-40, 150),
)
def test_interpolated_positions_are_within_a_hundredth_of_a_pixel(place, row, col):
    crs, x, y, pixel = place
    grid = GeoBox.from_bbox((x, y - 200 * pixel, x + 200 * pixel, y), crs, resolution=pixel)
    source = GeoBox.from_bbox((-180, -90, 180, 90), 4326, resolution=pixel / 1e5)
    window = Window(row, col, 50, 70)
    exact = project(source, grid, *(np.mgrid[window.slices] + 0.5))
    np.testing.assert_allclose(centres_on(source, grid, window), exact, atol=0.01, rtol=0)


@pytest.mark.parametrize("options", [{"resolution": 100}, {"resolution": 100, "crs": 6677}])
def test_no_cloud_is_averaged_into_a_coarse_pixel(tmp_path, options):
    scl = np.full((30, 30), 4, "u1")
    scl[10:12, 10:15] = 9  # two fifths of one cell, and not its centre
    red = np.where(scl == 9, 9000, 1500).repeat(2, 0).repeat(2, 1).astype("u2")
    cube = ll.composite([make_item(tmp_path, "a", "2023-05-01", {"red": red, "scl": scl})], "red", **options).compute()
    assert cube["count"].sum() >= 30 and cube.red.max() < 0.06


def test_a_coarse_grid_over_an_area_does_not_depend_on_which_tiles_are_found(tmp_path):
    ones = np.ones((40, 42), "u2")
    items = [own(tmp_path, str(x), ones, origin=(ORIGIN[0] + x, ORIGIN[1])) for x in (0, 420)]
    box = transform_bounds(32654, 4326, ORIGIN[0] + 100, ORIGIN[1] - 300, ORIGIN[0] + 700, ORIGIN[1] - 100)
    west, east = (ll.stack(ll.search([item], bbox=box), "value", resolution=100).odc.geobox for item in items)
    assert west == east


def test_scenes_far_apart_or_round_a_pole_are_all_in_the_cube(tmp_path):
    apart = ll.stack([in_zone(tmp_path, 31, 3), in_zone(tmp_path, 46, 93)], "value", resolution=20_000)
    assert set(np.unique(apart.value.fillna(0))) == {0, 31, 46}
    polar = own(tmp_path, "pole", np.ones((40, 40), "u2"), crs=3413, origin=(-2e6, 2e6), pixel=1e5)
    cube = ll.stack([polar], "value", crs=4326, resolution=1)
    assert cube.sizes["x"] == 360 and (cube.value.sel(y=89.5) == 1).all()


def test_wide_shapes_are_not_taken_for_ones_across_the_antimeridian(tmp_path):
    world = own(tmp_path, "a", np.ones((18, 36), "u2"), crs=4326, origin=(-179.975, 89.975), pixel=9.998)
    assert len(ll.search([world], bbox=(10, 40, 11, 41))) == 1
    assert ll.search([world], area=shapely.box(-170, -60, 170, 60)).area.bounds == (-170, -60, 170, 60)


def test_a_pass_across_the_date_line_has_one_date(tmp_path):
    ones, when = np.ones((20, 20), "u2"), "2023-05-31T22:30:00Z"
    place = {"collection": "own", "pixel": 0.05, "crs": 4326}
    items = [make_item(tmp_path, str(x), when, {"value": ones}, origin=(x, -16), **place) for x in (179, -180)]
    assert len(ll.search(items, bbox=(179.1, -16.8, -179.5, -16.2), time="2023-06")) == 2


def test_one_misplaced_local_file_among_others_is_whole_at_any_tile_size(tmp_path):
    ones = np.ones((16, 16), "u2")
    items = [
        make_item(tmp_path, str(d), f"2023-05-0{d}", {"red": ones}, origin=(ORIGIN[0] + 100 * (d - 1), ORIGIN[1]))
        for d in (1, 2)
    ]
    for asset in items[1]["assets"].values():
        asset["proj:transform"][2] = ORIGIN[0]
    assert ll.composite(items, "red", tile=8)["count"].sum() == 512


@pytest.mark.parametrize(
    ("crs", "origin"), [(EPSG, ORIGIN), (32660, (790_000, 1_000_000))], ids=["ordinary", "across 180°"]
)
def test_an_area_drawn_on_the_scenes_own_map_keeps_its_straight_edges(tmp_path, crs, origin):
    item = own(tmp_path, "a", np.ones((1000, 1000), "u1"), pixel=100, crs=crs, origin=origin)
    box = shapely.box(origin[0] + 10_000, origin[1] - 90_000, origin[0] + 90_000, origin[1] - 10_000)
    count = ll.composite(ll.search([item], area=geopandas.GeoSeries([box], crs=crs)), "value")["count"]
    assert count.shape == (1, 800, 800) and count.all()


@pytest.mark.parametrize(("corner", "crs", "reason"), [(-1e6, 3031, "round a pole"), (1e9, EPSG, "outside its CRS")])
def test_an_area_that_degrees_cannot_hold_is_refused(corner, crs, reason):
    with pytest.raises(ll.InputError, match=reason):
        ll.search([], area=geopandas.GeoSeries([shapely.box(corner, corner, corner + 2e6, corner + 2e6)], crs=crs))


@pytest.mark.parametrize(
    ("crs", "pixel"), [("EPSG:3413", 4e4), ("+proj=ortho +lat_0=40 +lon_0=170", 1e5)], ids=["polar", "a globe in space"]
)
def test_a_world_map_on_a_grid_round_a_pole_or_past_the_horizon(tmp_path, crs, pixel):
    world = np.random.default_rng(0).integers(1, 999, (90, 180), "u2")
    items = [own(tmp_path, "world", world, origin=(-180, 90), pixel=2, crs=4326)]
    grid = GeoBox((150, 150), Affine(pixel, 0, 13 - 75 * pixel, 0, -pixel, 7 + 75 * pixel), crs)
    centres = grid.affine @ np.meshgrid(*[np.arange(150) + 0.5] * 2)
    places = np.array(Transformer.from_crs(crs, 4326, always_xy=True).transform(*centres))
    seen = np.isfinite(places[0])
    longitude, latitude = np.where(seen, places, 0)
    expected = np.where(seen, world[((90 - latitude) // 2).astype(int), ((longitude + 180) // 2).astype(int)], np.nan)
    assert (
        np.isclose(ll.composite(items, "value", like=grid, tile=64).value[0], expected, equal_nan=True).mean() > 0.999
    )
    whole, tiled = (ll.composite(items, "value", like=grid, resampling="bilinear", tile=n).value for n in (150, 64))
    np.testing.assert_allclose(tiled, whole, atol=0.01)
