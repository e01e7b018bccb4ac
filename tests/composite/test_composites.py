import json
import shutil
import subprocess
import sys

import dask
import numpy as np
import odc.stac
import pystac
import pytest
import shapely
import stackstac
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from odc.geo.geom import Geometry
from odc.geo.xr import rasterize

import landloom as ll
from landloom.kernels import composite as kernel
from support.archives import ORIGIN, cloudy_archive, make_item, quietly, save_items
from support.web import serve


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    root = tmp_path_factory.mktemp("archive")
    items, truth = cloudy_archive(root)
    return root, items, truth


def flat(root, name, when, red, **options):
    return make_item(root, name, when, {"red": np.broadcast_to(np.asarray(red, "u2"), (4, 4))}, **options)


def test_monthly_medians_and_counts(archive):
    _, items, truth = archive
    cube = ll.composite(items, ["NDVI", "Red", "B08", "half=ndvi/2"])
    assert list(cube) == ["NDVI", "Red", "B08", "half", "count"] and cube.chunks
    for name, values in {
        "NDVI": truth["NDVI"],
        "Red": truth["red"],
        "B08": truth["nir"],
        "half": truth["NDVI"] / 2,
    }.items():
        np.testing.assert_allclose(cube[name], [quietly(np.nanmedian, v) for v in (values[:3], values[3:])], atol=1e-6)
    np.testing.assert_array_equal(cube["count"][0], np.isfinite(truth["red"][:3]).sum(0))
    assert (cube.x[0], cube.y[0]) == (ORIGIN[0] + 5, ORIGIN[1] - 5)
    assert cube.NDVI.attrs["formula"] == "(nir - red) / (nir + red)"


@settings(max_examples=10)
@given(
    tile=st.integers(17, 70),
    order=st.permutations(range(5)),
    grid=st.sampled_from([{}, {"crs": 6677}, {"crs": 4326, "resampling": "bilinear"}, {"cloud_buffer": 15}]),
    memory=st.sampled_from(["20kB", "1GB"]),
)
def test_tile_size_item_order_and_memory_change_nothing(archive, tile, order, grid, memory):
    items = archive[1]
    whole = ll.composite(items, "NDVI", **grid).compute()
    with dask.config.set({"landloom.task_memory": memory}):
        xr.testing.assert_identical(ll.composite([items[i] for i in order], "NDVI", tile=tile, **grid).compute(), whole)


def test_building_a_cube_touches_no_file(archive):
    root, items, _ = archive
    with serve(root) as server:
        cube = ll.composite(save_items(root, items, server.url), "NDVI")
        assert (cube.NDVI * 2).mean("time").chunks and not server.log
        cube.NDVI[1].compute()
    assert {path.split("/")[1] for path, *_ in server.log} == {"S2_2023-06-02", "S2_2023-06-12"}


def test_planning_and_help_start_neither_jax_nor_xarray(archive, tmp_path):
    source = save_items(archive[0], archive[1])
    code = (
        "import sys, landloom.cli; landloom.cli.build(); assert 'numpy' not in sys.modules\n"
        f"from landloom.cube.compositing import plan_composite; plan_composite({source!r}, 'NDVI')\n"
        "assert not {'jax', 'xarray', 'pandas', 'rasterio', 'distributed'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_few_compilations_however_the_number_of_scenes_varies(tmp_path):
    items = [flat(tmp_path, f"{m}-{d}", f"2023-0{m}-{d:02}", 1100 + d) for m in range(1, 7) for d in range(1, 2 * m)]
    cube = ll.composite(items, "triple=3*red")
    np.testing.assert_allclose(cube.triple[:, 0, 0], 3e-4 * (100 + np.arange(1, 7)), rtol=1e-6)
    recipe = ll.cube.compositing.plan_composite(items, "triple=3*red").reducer.recipe
    assert kernel._compiled(recipe)._cache_size() == 1


def test_a_cloudy_scenes_bands_are_never_read(tmp_path):
    items = [flat(tmp_path, "clear", "2023-05-01", 1500)]
    items.append(
        make_item(tmp_path, "cloudy", "2023-05-06", {"red": np.ones((4, 4), "u2"), "scl": np.full((2, 2), 9, "u1")})
    )
    (tmp_path / "cloudy/red.tif").unlink()
    np.testing.assert_allclose(ll.composite(items, "red").red, 0.05)


@pytest.mark.parametrize(
    ("period", "time", "labels", "counts"),
    [
        ("month", "2022-11/2023-02", ["2022-11", "2022-12", "2023-01", "2023-02"], [0, 1, 2, 0]),
        ("season", None, ["2022-12", "2023-03", "2023-06", "2023-09", "2023-12"], [3, 1, 0, 0, 1]),
        ("year", None, ["2022", "2023", "2024"], [1, 3, 1]),
        ("all", "2023", ["2023"], [3]),
        ("10 days", "2023-01", ["2023-01-01", "2023-01-11", "2023-01-21", "2023-01-31"], [1, 0, 0, 1]),
        ("day", "2022-12-31/2023-01-01", ["2022-12-31", "2023-01-01"], [1, 1]),
        ("month-of-year", None, range(1, 13), [3, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 1]),
    ],
)
def test_periods(tmp_path, period, time, labels, counts):
    dates = ["2022-12-31", "2023-01-01", "2023-01-31", "2023-03-01", "2024-01-15"]
    cube = ll.composite(
        ll.search([flat(tmp_path, d, d, 1500) for d in dates], time=time), "red", period=period
    ).compute()
    pooled = period == "month-of-year"
    np.testing.assert_array_equal(cube["month" if pooled else "time"], labels if pooled else np.array(labels, "M8[ns]"))
    assert cube["count"][:, 0, 0].values.tolist() == counts
    np.testing.assert_array_equal(cube.red.isnull(), cube["count"] == 0)


def test_a_pass_belongs_to_its_solar_date(tmp_path):
    items = [flat(tmp_path, "late", "2023-04-30T23:50:00Z", 1500), flat(tmp_path, "next", "2023-05-31T23:50:00Z", 1700)]
    cube = ll.composite(ll.search(items, time="2023-05"), "red")  # in Japan those are 1 May and 1 June
    np.testing.assert_allclose(cube.red, np.full((1, 4, 4), 0.05))


def test_the_best_pixel_takes_every_band_from_one_observation(archive):
    _, items, truth = archive
    greenest = np.nan_to_num(truth["NDVI"], nan=-2).argmax(0)[None]
    cube = ll.composite(items, "red", period="all", method="best:NDVI")
    np.testing.assert_allclose(cube.red, np.take_along_axis(truth["red"], greenest, 0), atol=1e-6)


def test_indices_see_floored_reflectance_and_bands_do_not(tmp_path):
    item = make_item(tmp_path, "a", "2023-05-01", {"red": [[900, 1500]], "nir": [[1500, 1500]]})
    cube = ll.composite([item], "red,NDVI,ratio=1/(nir-red)").compute()
    np.testing.assert_allclose(cube.red[0, 0], [-0.01, 0.05], rtol=1e-6)
    np.testing.assert_allclose(cube.NDVI[0, 0], [0.0499 / 0.0501, 0], rtol=1e-6)
    assert np.isnan(cube.ratio[0, 0, 1])


def test_mask_classes_and_cloud_buffer(tmp_path):
    scl = np.array([[0, 4, 4, 4, 9, 4, 4, 11]], "u1")
    items = [make_item(tmp_path, "a", "2023-05-01", {"red": np.full((1, 8), 1500, "u2"), "scl": scl})]

    def kept(**options):
        return "".join(map(str, ll.composite(items, "red", **options)["count"].values.ravel()))

    assert kept() == "01110111"
    assert kept(mask=False) == kept(mask="None") == "11111111"
    assert kept(mask="Cloud High, snow") == kept(mask={9, 11}) == "01110110"
    assert kept(mask=["snow"]) == kept(mask=[11]) == "01111110"
    assert kept(cloud_buffer=10, tile=4) == "01100011"
    np.testing.assert_array_equal(ll.stack(items, "scl").scl[0], np.where(scl, scl, np.nan))


def test_classes_are_never_blended(tmp_path):
    codes = {"2023-05-01": 4, "2023-05-06": 6, "2023-05-11": 6, "2023-05-16": 4, "2023-05-21": 7, "2023-05-26": 6}
    items = [make_item(tmp_path, day, day, {"scl": np.full((2, 2), code, "u1")}) for day, code in codes.items()]
    assert (ll.composite(items, "scl", method="mean").scl == 6).all()


def test_a_reprocessed_twin_counts_once_and_the_newer_wins(tmp_path):
    items = [
        flat(tmp_path, "z-old", "2023-05-01T01:30:00Z", 2000, properties={"s2:processing_baseline": "04.00"}),
        flat(tmp_path, "a-new", "2023-05-01T01:30:00.001Z", 2200, properties={"s2:processing_baseline": "05.00"}),
        flat(tmp_path, "later", "2023-05-02", 4000),
    ]
    cube = ll.composite(items, "red").compute()
    np.testing.assert_allclose(cube.red, 0.21, rtol=1e-6)
    assert (cube["count"] == 2).all() and ll.stack(items, "red").sizes["time"] == 2


def test_a_split_datatake_is_one_whole_image(tmp_path):
    top, bottom = ([[1500]] * 3 + [[0]], [[0]] + [[1700]] * 3)
    items = [flat(tmp_path, "b", "2023-05-01", top), flat(tmp_path, "a", "2023-05-01", bottom)]
    cube = ll.composite(items, "red").compute()
    np.testing.assert_allclose(cube.red[0, :, 0], [0.05, 0.05, 0.05, 0.07], rtol=1e-6)
    assert (cube["count"] == 1).all()


def test_a_pass_merges_before_masking(tmp_path):
    cloudy = make_item(
        tmp_path, "b", "2023-05-01", {"red": np.full((4, 4), 6000, "u2"), "scl": np.full((4, 4), 9, "u1")}
    )
    assert (ll.composite([cloudy, flat(tmp_path, "a", "2023-05-01", 1500)], "red")["count"] == 0).all()


def test_two_satellites_or_two_orbits_on_one_day_are_two_passes(tmp_path):
    items = [flat(tmp_path, "a", "2023-05-01T01:30:00Z", 1500), flat(tmp_path, "next", "2023-05-01T03:11:00Z", 1500)]
    items.append(flat(tmp_path, "c", "2023-05-01T01:30:30Z", 1500, properties={"platform": "Sentinel-2C"}))
    assert (ll.composite(items, "red")["count"] == 3).all()


def test_count_needs_every_band_and_each_band_keeps_its_own_values(tmp_path):
    item = make_item(tmp_path, "a", "2023-05-01", {"red": [[1500, 1500]], "nir": [[3000, 0]]})
    cube = ll.composite([item], "red,nir").compute()
    assert cube["count"].values.ravel().tolist() == [1, 0] and cube.red.notnull().all()


def test_clipping_to_a_polygon_reads_no_tile_outside_it(tmp_path):
    values = {"red": np.full((32, 32), 1500, "u2")}
    places = {"in": (0, 0), "east": (320, 0), "south": (0, -320), "out": (320, -320)}
    items = [
        make_item(tmp_path, n, "2023-05-01", values, origin=np.add(ORIGIN, at).tolist()) for n, at in places.items()
    ]
    corner = [np.add(ORIGIN, point) for point in [(3, -3), (593, -3), (3, -580)]]
    area = Geometry(shapely.Polygon(corner), 32654)
    for item in items:  # so that the search itself keeps them all
        item["geometry"] = items[0]["geometry"]
    shutil.rmtree(tmp_path / "out")
    cube = ll.composite(ll.search(items, area=area.to_crs(4326).geom), "red", tile=32).compute()
    np.testing.assert_array_equal(cube["count"][0], rasterize(area, cube.odc.geobox))


def test_cubes_from_other_loaders_and_from_stack_give_the_same_composite(archive):
    _, items, _ = archive
    ours = ll.composite(items, "NDVI,red").compute()
    parsed = [pystac.Item.from_dict(item) for item in items]
    stacked = stackstac.stack(parsed, epsg=32654, resolution=10, bounds=tuple(ours.odc.geobox.boundingbox))
    loaded = odc.stac.load(parsed, chunks={}, resolution=10)
    scaled = loaded.assign({band: (loaded[band].where(loaded[band] > 0) - 1000) / 1e4 for band in ("red", "nir")})
    for cube in stacked, scaled, ll.stack(items, "red,nir"):
        xr.testing.assert_allclose(ll.composite(cube, "NDVI,red", tile=40).compute(), ours, atol=1e-6)
    for stored, index in [(loaded, "SAVI"), (loaded.astype("f4"), "SAVI"), (loaded.astype("f4"), "NDVI")]:
        with pytest.raises(ll.InputError, match="stored numbers"):
            ll.composite(stored, index).compute()
    unshifted = loaded.assign(red=loaded.red - 1000, nir=loaded.nir - 1000)
    xr.testing.assert_allclose(ll.composite(unshifted, "NDVI").NDVI, ours.NDVI, atol=1e-6)


def test_a_cube_is_composited_by_solar_date_with_each_pass_once(tmp_path):
    old, new = ({"s2:processing_baseline": baseline} for baseline in ("04.00", "05.00"))
    items = [
        flat(tmp_path, "z", "2023-05-31T23:30:00Z", 2000, properties=old),
        flat(tmp_path, "a", "2023-05-31T23:30:02Z", 2200, properties=new),
        flat(tmp_path, "b", "2023-06-05", 4000, properties=new),
    ]
    ours = ll.composite(items, "red").compute()
    assert ours.sizes["time"] == 1 and (ours["count"] == 2).all()
    for cube in ll.stack(items, "red"), ll.search(items).to_stackstac("red"):
        xr.testing.assert_allclose(ll.composite(cube, np.array(["red"])).compute(), ours)
    with pytest.raises(ll.InputError, match="must be floats"):
        ll.search(items).to_stackstac(dtype="uint16")


def test_a_yearly_map_counts_although_the_dates_start_within_its_year(tmp_path):
    def yearly(year):
        span = {"datetime": None, "start_datetime": f"{year}-01-01T00:00Z", "end_datetime": f"{year}-12-31T23:59Z"}
        return flat(tmp_path, str(year), f"{year}-01-01", year, collection="own", properties=span)

    cube = ll.composite(ll.search([yearly(2021), yearly(2022)], time="2021-06/2022-06"), "red", period="year")
    assert cube.red[:, 0, 0].values.tolist() == [2021, 2022]


def test_frequent_images_of_an_unknown_sensor_stay_apart(tmp_path):
    items = [flat(tmp_path, str(n), f"2023-05-01T01:0{n}:00Z", 1 + n, collection="own") for n in range(4)]
    items[3]["id"] = items[0]["id"]
    assert ll.stack(items, "red").red[:, 0, 0].values.tolist() == [1, 2, 3, 4]


def test_skipping_covers_scenes_with_no_mask_and_with_no_stated_grid(tmp_path):
    items = [flat(tmp_path, name, f"2023-05-0{day}", 1500) for day, name in enumerate(["good", "bare", "lost"], 1)]
    del items[1]["assets"]["scl"], items[2]["assets"]["red"]["proj:transform"]
    (tmp_path / "lost/red.tif").unlink()
    with pytest.raises(ll.InputError, match="no scl band"):
        ll.composite(items, "red")
    ll.write(ll.composite(items, "red", skip_unreadable=True), tmp_path / "out.zarr")
    cube = ll.open(tmp_path / "out.zarr")
    assert (cube["count"] == 1).all() and sorted(json.loads(cube.attrs["skipped_scenes"])) == ["bare", "lost"]


def test_to_stackstac_has_the_right_offsets_and_place(tmp_path):
    flag = {"earthsearch:boa_offset_applied": True, "s2:processing_baseline": "05.09"}
    red = np.arange(1, 65, dtype="u2").reshape(8, 8)
    stated = {"scale": 1e-4, "offset": -0.1}
    item = make_item(
        tmp_path, "a", "2023-05-01", {"red": red}, collection="sentinel-2-l2a", properties=flag, stated=stated
    )
    array = ll.search([item]).to_stackstac(["red"], chunksize=5)
    assert (
        array.dims == ("time", "band", "y", "x") and array.attrs["spec"].epsg == 32654 and array.x[0] == ORIGIN[0] + 5
    )
    np.testing.assert_allclose(array.sel(band="red")[0], red / 1e4, rtol=1e-6)


def test_to_stackstac_takes_stackstacs_own_options(archive):
    _, items, _ = archive
    whole = ll.search(items).to_stackstac("red")
    boxed = ll.search(items).to_stackstac("red", bounds_latlon=items[0]["bbox"], epsg="EPSG:32654")
    np.testing.assert_array_equal(boxed.sel(x=whole.x, y=whole.y), whole)
    west, south = items[0]["bbox"][:2]
    corner = ll.search(items, bbox=(west, south, west + 0.001, south + 0.001))
    np.testing.assert_array_equal(corner.to_stackstac("red", bounds=whole.spec.bounds, chunksize=16), whole)


@pytest.mark.parametrize("options", [{"mask": ["snow"]}, {"cloud_buffer": 20}])
def test_mask_options_are_refused_for_a_cube_with_no_quality_band(archive, options):
    with pytest.raises(ll.InputError, match=r"no scl|nothing is masked"):
        ll.composite(ll.stack(archive[1], "red"), **options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--bands", "NVDI"], "Did you mean 'NDVI'"),
        (["--bands", "EVI"], "EVI needs 'blue'"),
        (["--bands", "red,RED"], "twice"),
        (["--bands", "count=red"], "of its own"),
        (["--bands", "nir/red"], "needs a name"),
        (["--bands", "a=__import__('os').getcwd()"], "not arithmetic"),
        (["--bands", "a=red.real"], "not arithmetic"),
        (["--bands", "a=red+"], "cannot be read"),
        (["--bands", "a=" + "-" * 600 + "red"], "more than 500"),
        (["--bbox", "141,38,140,39"], "swapped"),
        (["--bbox", "38,140,39,141"], "latitudes"),
        (["--bbox", "1,2,3"], "four numbers"),
        (["--bbox", "1,2,3,4"], "none of 5 cover the area"),
        (["--time", "2023-02-30"], "does not exist"),
        (["--time", "01/02/2023"], "year first"),
        (["--time", "2023-05/07"], "year first"),
        (["--time", "2023-07/2023-05"], "ends before"),
        (["--time", "2020"], "They run from 2023-05-03"),
        (["--period", "fortnight"], "Unknown period"),
        (["--method", "p120"], "out of range"),
        (["--crs", "EPSG:1"], "not that of a map"),
        (["--crs", "EPSG:4326", "--resolution", "10"], "10 degrees"),
        (["--resolution", "0"], "impossible"),
        (["--resolution", "0.0001"], "the scenes' own is 10"),
        (["--bbox", "-180,-90,180,90"], "outside what the CRS"),
        (["--mask", ""], "names no class"),
        (["--mask", "none", "--cloud-buffer", "20"], "nothing is masked"),
        (["--resampling", "cubic"], "Unknown resampling"),
        (["--mask", "fog"], "Unknown mask class"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(archive, tmp_path, cli, arguments, message):
    status, said = cli("composite", save_items(*archive[:2]), tmp_path / "out.zarr", "--bands", "red", *arguments)
    assert status == 2 and message in said and said.count("\n") == 1
    assert not list(tmp_path.iterdir())
