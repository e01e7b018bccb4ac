"""The providers' own items, pointed at small local files."""

import json

import numpy as np
import odc.geo.xr  # noqa: F401
import pystac
import pytest
import rasterio
import xarray as xr
from pydantic import TypeAdapter

import landloom as ll
from landloom.catalog import profiles
from support.archives import make_item, write_tif


@pytest.fixture
def localised(data, tmp_path):
    def load(name, bands, **properties):
        """The real item with only these assets, each a file of the values given at the scene's own corner."""
        item = json.loads((data / "stac_documents" / f"{name}.json").read_text())
        item["properties"] |= properties
        item["links"], assets, item["assets"] = [], item["assets"], {}
        for key, values in bands.items():
            entry = {**item["properties"], **assets[key]}
            a, _, c, _, e, f = entry["proj:transform"][:6]
            crs = entry.get("proj:code") or entry.get("proj:epsg") or entry["proj:wkt2"]
            values = np.asarray(values, getattr(values, "dtype", "u2"))
            values = np.full((2, 2), values) if values.ndim == 0 else values
            href = write_tif(tmp_path / name / f"{key}.tif", values, crs=crs, nodata=None)
            with rasterio.open(href, "r+") as file:
                file.transform = rasterio.Affine(a, 0, c, 0, e, f)
            item["assets"][key] = {**assets[key], "href": href, "proj:shape": list(values.shape[-2:])}
        return item

    return load


@pytest.mark.parametrize("as_object", [False, True])
@pytest.mark.parametrize(
    ("name", "keys", "profile", "epsg", "expected"),
    [
        ("es_s2-l2a_pb0214_original", ("red", "scl"), "earth-search", 32632, 0.3176),
        ("es_s2-l2a_pb0500_reprocessed", ("red", "scl"), "earth-search", 32632, 0.3176),
        ("es_s2-l2a_pb0511", ("red", "scl"), "earth-search", 32720, 0.3176),
        ("es_s2-c1-l2a_pb0511", ("red", "scl"), "earth-search", 32720, 0.2176),
        ("pc_s2-l2a_pb0212", ("B04", "SCL"), "planetary-computer", 32632, 0.3176),
        ("pc_s2-l2a_pb0400", ("B04", "SCL"), "planetary-computer", 32624, 0.2176),
        ("pc_s2-l2a_pb0511", ("B04", "SCL"), "planetary-computer", 32653, 0.2176),
        ("cdse_s2-l2a_pb0500_stac11", ("B04_10m", "SCL_20m"), "copernicus", 32635, 0.2176),
        ("cdse_s2-l2a_pb0511_stac11", ("B04_10m", "SCL_20m"), "copernicus", 32632, 0.2176),
    ],
)
def test_sentinel_2_reflectance(localised, name, keys, profile, epsg, expected, as_object):
    item = localised(name, {keys[0]: [[3176, 0], [65535, 3176]], keys[1]: 4})
    scenes = ll.search([pystac.Item.from_dict(item) if as_object else item])
    cube = ll.composite(scenes, ["red", "B04"])
    assert scenes[0].profile.name.startswith(profile) and cube.odc.crs.epsg == epsg
    np.testing.assert_allclose(cube.red[0], [[expected, np.nan], [np.nan, expected]], rtol=1e-6)
    np.testing.assert_array_equal(cube.red, cube.B04)


def test_earth_searchs_jpeg_2000_keeps_its_offset(localised):
    item = localised("es_s2-l2a_pb0511", {"red-jp2": 1500, "scl": 4})
    np.testing.assert_allclose(ll.composite([item], "red-jp2")["red-jp2"], 0.05)


def test_copernicus_aerosol_is_not_scaled_as_reflectance(localised):
    item = localised("cdse_s2-l2a_pb0511_stac11", {"AOT_10m": 120, "SCL_20m": 4})
    np.testing.assert_allclose(ll.composite([item], "aot").aot, 0.12, rtol=1e-6)


@pytest.mark.parametrize(
    ("baseline", "when", "extra"), [("03.01", 2021, 0), ("04.00", 2022, 1000), ("05.00", 2020, 1000)]
)
def test_the_baseline_and_not_the_date_decides_the_offset(localised, baseline, when, extra):
    changed = {"s2:processing_baseline": baseline, "datetime": f"{when}-06-01T10:00:00Z"}
    item = localised("pc_s2-l2a_pb0400", {"B04": 500 + extra, "B08": 3000 + extra, "SCL": 4}, **changed)
    np.testing.assert_allclose(ll.composite([item], "NDVI").NDVI, 2500 / 3500, rtol=1e-6)


def test_an_untagged_zero_is_missing_and_a_dark_pixel_is_not(tmp_path):
    options = {"collection": "sentinel-2-l2a", "nodata": None, "properties": {"s2:processing_baseline": "04.00"}}
    stored = {"2022-06-01": [[0, 900]], "2022-06-06": [[0, 900]], "2022-06-11": [[1500, 900]]}
    items = [make_item(tmp_path, day, day, {"B04": red, "SCL": [[4, 4]]}, **options) for day, red in stored.items()]
    cube = ll.composite(items, "red").compute()
    np.testing.assert_allclose(cube.red[0, 0], [0.05, -0.01], rtol=1e-6)
    assert cube["count"][0, 0].values.tolist() == [1, 3]


def doubtful(root, red, scl):
    flag = {"earthsearch:boa_offset_applied": False, "s2:processing_baseline": "05.11"}
    bands = {"red": red.astype("u2"), "scl": np.broadcast_to(np.uint8(scl), red.shape)}
    stated = {"scale": 1e-4, "offset": -0.1}
    return [make_item(root, "unsure", "2025-03-02", bands, collection="sentinel-2-l2a", properties=flag, stated=stated)]


@pytest.mark.parametrize(("extra", "decision"), [(0, "offset 0,"), (1000, "offset -0.1,")])
def test_a_false_flag_is_settled_by_the_whole_scene_and_recorded(tmp_path, extra, decision):
    true = np.random.default_rng(0).integers(200, 600, (32, 32))
    true[:16, :16] = 1400  # a tile that could not tell on its own
    ll.write(ll.composite(doubtful(tmp_path, true + extra, 4), "red", tile=16), tmp_path / "out.zarr")
    cube = xr.open_zarr(tmp_path / "out.zarr")
    np.testing.assert_allclose(cube.red[0], true / 1e4, rtol=1e-6)
    assert json.loads(cube.attrs["offset_decisions"])["unsure"].startswith(decision)


def test_a_false_flag_over_desert_is_refused_until_a_profile_settles_it(tmp_path):
    items = doubtful(tmp_path, np.full((8, 8), 3500), 5)
    with pytest.raises(ll.InputError, match=r"unsure.*sentinel-2-c1-l2a"):
        ll.composite(items, "red").compute()
    profile = {"extends": "earth-search/sentinel-2-l2a", "offset": {"value": -0.1, "from_baseline": 4}}
    np.testing.assert_allclose(ll.composite(ll.search(items, profile=profile), "red").red, 0.25)


@pytest.mark.parametrize("name", ["es_landsat-c2-l2", "pc_landsat-c2-l2"])
def test_landsat(localised, name):
    quality = np.array([[21824, 1, 21824 | 2, 21824 | 4, 21824 | 8, 21824 | 16, 21824 | 32]], "u2")
    item = localised(
        name, {"nir08": np.full((1, 7), 20000, "u2"), "lwir11": np.full((1, 7), 44000, "u2"), "qa_pixel": quality}
    )
    cube = ll.composite([item], "nir,lwir11").compute()
    assert cube["count"].values.ravel().tolist() == [1, 0, 0, 0, 0, 0, 1] and cube.x[0] % 30 == 0
    np.testing.assert_allclose([cube.nir[0, 0, 0], cube.lwir11[0, 0, 0]], [0.35, 299.39288], rtol=1e-6)


@pytest.mark.parametrize("step", [1, -1])
def test_same_day_landsat_scenes_merge_by_the_quality_bands_own_fill(tmp_path, step):
    rows = {"a": [[1, 21824]], "b": [[21824, 1]]}
    items = [
        make_item(tmp_path, n, "2023-05-01", {"qa_pixel": qa}, collection="landsat-c2-l2", nodata=None)
        for n, qa in rows.items()
    ]
    assert ll.stack(items[::step], "qa_pixel").qa_pixel.values.tolist() == [[[21824, 21824]]]


def test_radar_borders_are_missing_and_not_water(localised):
    item = localised("pc_s1-rtc", {"vv": np.array([[0, -32768, 0.001, 0.1]], "f4")})
    cube = ll.stack([item], "vv,VV_dB")
    np.testing.assert_allclose(cube.vv[0, 0], [np.nan, np.nan, 0.001, 0.1])
    np.testing.assert_allclose(cube.VV_dB[0, 0], [np.nan, np.nan, -30, -10], rtol=1e-6)


def test_modis_is_sinusoidal_and_has_fills_that_its_items_omit(localised):
    bands = {"NDVI": np.array([[7000, -3000, 6000, 5000]], "i2"), "pixel_reliability": np.array([[0, 0, 3, 255]], "u1")}
    item = localised("pc_modis-13Q1-061_antimeridian", {f"250m_16_days_{key}": values for key, values in bands.items()})
    for one in item, pystac.Item.from_dict(item):
        cube = ll.composite([one], "NDVI")
        np.testing.assert_allclose(cube.NDVI[0, 0], [0.7, np.nan, np.nan, np.nan], rtol=1e-6)
        assert "Sinusoidal" in cube.odc.crs.to_wkt() and cube.time == np.datetime64("2025-02-01")


def test_asters_bands_come_from_files_of_several(localised):
    vnir, swir = np.arange(1, 4, dtype="u1")[:, None, None], np.arange(11, 17, dtype="u1")[:, None, None]
    item = localised("pc_aster-l1t", {"VNIR": np.tile(vnir, (4, 4)), "SWIR": np.tile(swir, (2, 2))})
    pixel = ll.stack([item], "red,vnir3,swir5,VNIR_Band1").isel(time=0, y=0, x=0).compute()
    assert [float(value) for value in pixel.values()] == [2, 3, 15, 1]


@pytest.mark.parametrize(
    ("name", "key", "band", "stored", "expected"),
    [
        ("es_cop-dem-glo-30", "data", "elevation", np.array([[0, 2800.5]], "f4"), [0, 2800.5]),
        ("pc_cop-dem-glo-30", "data", "elevation", np.array([[0, 2800.5]], "f4"), [0, 2800.5]),
        ("pc_nasadem", "elevation", "elevation", np.array([[-32768, 12]], "i2"), [np.nan, 12]),
        ("pc_esa-worldcover", "map", "landcover", np.array([[0, 80]], "u1"), [np.nan, 80]),
        ("pc_io-lulc_antimeridian", "data", "data", np.array([[0, 2]], "u1"), [np.nan, 2]),
        ("pc_io-lulc-9-class", "data", "data", np.array([[0, 11]], "u1"), [np.nan, 11]),
    ],
)
def test_static_maps(localised, name, key, band, stored, expected):
    item = localised(name, {key: stored})
    layer = ll.composite(ll.search([item], time="2010" if band == "elevation" else None), band)[band]
    np.testing.assert_array_equal(layer, [[expected]])
    assert ("flag_values" in layer.attrs) == (band != "elevation")


def test_a_year_that_ends_on_1_january_is_not_in_the_next(localised):
    with pytest.raises(ll.InputError, match="No scenes"):
        ll.search([localised("pc_io-lulc-9-class", {"data": 1})], time="2023")


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("es_s1-grd_antimeridian", "sentinel-1-rtc"),
        ("pc_s1-grd", "sentinel-1-rtc"),
        ("pc_collection_terraclimate", "ll.open"),
    ],
)
def test_refusals_give_the_way_out(data, name, reason):
    with pytest.raises(ll.InputError, match=reason):
        ll.search(data / "stac_documents" / f"{name}.json")


@pytest.mark.parametrize("name", ["es_collection_s2-l2a", "pc_collection_s1-rtc"])
def test_a_collection_without_items_says_so(data, tmp_path, name):
    collection = json.loads((data / "stac_documents" / f"{name}.json").read_text())
    (tmp_path / "collection.json").write_text(json.dumps(collection | {"links": []}))
    with pytest.raises(ll.InputError, match="No scenes"):
        ll.search(tmp_path)


def test_requester_pays_needs_consent(data):
    path = data / "stac_documents/es_landsat-c2-l2.json"
    with pytest.raises(ll.InputError, match="--requester-pays"):
        ll.composite(path, "red")
    plan = ll.cube.compositing.plan_composite(ll.search(path, requester_pays=True), "red")
    assert plan.periods[0].sources[0].assets[0].access.options == {"requester_pays": True}


def test_an_unknown_collection_is_read_from_its_stac_1_1_fields(tmp_path):
    item = make_item(tmp_path, "a", "2023-05-01", {"pair": np.array([[[10, 7]], [[30, 40]]], "u2")}, collection="own")
    del item["assets"]["pair"]["raster:bands"]
    bands = [{"name": "b1", "eo:common_name": "red"}, {"name": "b2", "eo:common_name": "nir08", "raster:offset": 0.1}]
    item["assets"]["pair"] |= {"bands": bands, "raster:scale": 0.01, "nodata": 7}
    np.testing.assert_allclose(ll.composite([item], "NDVI").NDVI[0, 0], [0.3 / 0.5, np.nan], rtol=1e-6)


def test_a_users_own_profile(tmp_path):
    item = make_item(tmp_path, "a", "2023-05-01", {"r": [[50, 50]], "flags": [[1, 2]]}, collection="own")
    path = tmp_path / "own.yaml"
    path.write_text("bands: {red: {assets: [r], scale: 0.002}, flags: {classes: {1: ok, 2: cloud}}}\n"
                    "mask: {band: flags, hide: [cloud]}")  # fmt: skip
    np.testing.assert_allclose(ll.composite(ll.search([item], profile=path), "red").red[0, 0], [0.1, np.nan], rtol=1e-6)
    path.write_text("bands: {red: {scael: 2}}")
    with pytest.raises(ll.InputError, match=r"bands\.red\.scael"):
        ll.search([item], profile=path)


def test_the_shipped_profiles_are_valid_and_listed(cli):
    status, said = cli("catalogs")
    for name, profile in profiles.shipped().items():
        checked = TypeAdapter(profiles.Profile).validate_python(profiles.expand(profiles.shipped_record(name)))
        assert checked.bands == profile.bands and (name in said or name.startswith("any/"))
    assert status == 0 and "MSAVI" in said


def test_a_users_profile_keeps_the_usual_mask_and_outranks_the_items(tmp_path):
    bands = {"red": [[2000, 9000]], "scl": np.array([[4, 9]], "u1")}
    unknown, known = (make_item(tmp_path, c, "2023-05-01", bands, collection=c) for c in ("own", "sentinel-2-c1-l2a"))
    unknown["properties"]["s2:processing_baseline"] = "05.00"
    red = {"scale": 1e-4, "reflectance": True}
    cases = [
        (unknown, {"bands": {"red": red}, "offset": {"value": -0.1, "from_baseline": 4}}, 0.1),
        (known, {"extends": "earth-search/sentinel-2-c1-l2a", "bands": {"red": red | {"offset": 0}}}, 0.2),
    ]
    for item, profile, expected in cases:
        np.testing.assert_allclose(
            ll.composite(ll.search([item], profile=profile), "red").red[0, 0], [expected, np.nan], 1e-6
        )


def test_a_files_own_mask_and_scale_apply_where_the_item_says_nothing(tmp_path):
    item = make_item(tmp_path, "a", "2023-05-01", {"red": [[100, 0]]}, collection="own", nodata=None)
    with rasterio.open(item["assets"]["red"]["href"], "r+") as file:
        file.scales = [0.01]
    np.testing.assert_array_equal(ll.composite([item], "red").red[0, 0], [1, 0])
    with rasterio.open(item["assets"]["red"]["href"], "r+") as file:
        file.write_mask(np.array([[255, 0]], "u1"))
    np.testing.assert_array_equal(ll.composite([item], "red").red[0, 0], [1, np.nan])


def test_a_nodata_value_with_too_few_digits_is_still_missing(tmp_path):
    values = np.array([[np.finfo("f4").min, 2]], "f4")
    item = make_item(
        tmp_path, "a", "2023-05-01", {"v": values}, collection="own", nodata=None, stated={"nodata": -3.40282e38}
    )
    np.testing.assert_array_equal(ll.composite([item], "v").v[0, 0], [np.nan, 2])


def test_a_band_is_never_taken_from_a_picture_or_guessed_from_a_file_of_several(localised):
    item = localised("pc_s2-l2a_pb0400", {"B04": 2000, "SCL": 4, "visual": np.full((3, 2, 2), 120, "u1")})
    with pytest.raises(ll.InputError, match="Unknown band"):
        ll.composite([item], "green")
    with pytest.raises(ll.InputError, match="several bands"):
        ll.composite([item], "visual")


def test_one_hazy_pixel_does_not_decide_an_offset(tmp_path):
    red, scl = np.full((16, 16), 6000), np.full((16, 16), 9, "u1")
    red[0, 0], scl[0, 0] = 1100, 4
    with pytest.raises(ll.InputError, match="too little vegetation"):
        ll.composite(doubtful(tmp_path, red, scl), "red").compute()


def test_unmasked_cloud_is_said_and_counts_make_no_soil_adjusted_index(tmp_path, caplog, localised):
    item = make_item(tmp_path, "a", "2023-05-01", {"red": [[1]]}, collection="own", properties={"eo:cloud_cover": "40"})
    ll.composite([item], "red")
    assert "nothing is masked" in caplog.text
    with pytest.raises(ll.InputError, match="stored counts"):
        ll.composite([localised("pc_aster-l1t", {"VNIR": np.ones((3, 2, 2), "u1")})], "SAVI")


def test_an_index_that_needs_reflectance_is_refused_for_numbers_with_no_scale(tmp_path):
    bands = {"red": np.full((4, 4), 500, "u2"), "nir": np.full((4, 4), 3000, "u2")}
    items = [make_item(tmp_path, "a", "2023-05-01", bands, collection="own")]
    with pytest.raises(ll.InputError, match=r"SAVI needs reflectance.*no stated scale"):
        ll.composite(items, "SAVI").compute()
    cube = ll.composite(items, "NDVI,scaled=red/10000")
    np.testing.assert_allclose(cube[["NDVI", "scaled"]].mean().to_array(), [2500 / 3500, 0.05], rtol=1e-6)
    for entry in items[0]["assets"].values():
        with rasterio.open(entry["href"], "r+") as file:
            file.scales = [1e-4]
    np.testing.assert_allclose(ll.composite(items, "SAVI").SAVI, 1.5 * 0.25 / 0.85, rtol=1e-6)


def test_scenes_picked_from_a_result_keep_the_users_profile(tmp_path):
    items = [make_item(tmp_path, "a", "2023-05-01", {"red": np.full((4, 4), 500, "u2")}, collection="own")]
    scenes = ll.search(items, profile={"bands": {"red": {"scale": 0.001}}})
    for picked in (list(scenes), scenes[0], scenes[[True]]):
        np.testing.assert_allclose(ll.composite(picked, "red").red, 0.5, rtol=1e-6)


@pytest.mark.parametrize(
    ("profile", "reason"), [({"extends": 5}, "Unknown profile"), ({"bands": {"red": {"band": 0}}}, "first is 1")]
)
def test_a_mistaken_profile_says_where(profile, reason):
    with pytest.raises(ll.InputError, match=reason):
        ll.search([], profile=profile)
