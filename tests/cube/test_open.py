import json
import os
import pickle
import subprocess
import sys
import warnings

import dask
import fsspec
import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
import xarray as xr
import zarr
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import landloom as ll
from landloom.cube.opening import plan_raster
from landloom.grid import Window
from landloom.read.arrays import as_plan, standardise
from landloom.read.zarrs import ZarrPlan
from support.cubes import NORTH, UTM, WEST, cube, noise, tif
from support.web import serve

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")

SCHEMA = "https://stac-extensions.github.io/{}/v1.1.0/schema.json"
LAYOUTS = {
    "zstd": {},
    "blosc": {"encoding": {"a": {"compressors": [zarr.codecs.BloscCodec(cname="lz4", shuffle="bitshuffle")]}}},
    "raw": {"encoding": {"a": {"compressors": None}}},
    "gzip": {"encoding": {"a": {"compressors": [zarr.codecs.GzipCodec()]}}},
    "shards": {"encoding": {"a": {"chunks": (1, 8, 8), "shards": (3, 16, 16)}}},
    "unconsolidated": {"consolidated": False},
    "version 2": {"zarr_format": 2},
    "version 2, unconsolidated": {"zarr_format": 2, "consolidated": False},
}


def sea_and_land():
    values = noise(5, 37, 50, gaps=0.1)
    values[:, :16, :32] = np.nan
    return cube("2021-01", a=values, dem=noise(37, 50, seed=1)).chunk(time=3, y=16, x=16)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_zarr_store_reads_as_it_was_written(layout, tmp_path):
    written = sea_and_land()
    written.to_zarr(tmp_path / "c.zarr", **LAYOUTS[layout])
    assert isinstance(plan_raster(tmp_path / "c.zarr"), ZarrPlan)
    opened = ll.open(tmp_path / "c.zarr")
    xr.testing.assert_equal(opened.drop_vars("spatial_ref"), written)
    assert pyproj.CRS(opened.spatial_ref.crs_wkt) == UTM


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("open") / "c.zarr"
    sea_and_land().to_zarr(path, **LAYOUTS["blosc"])
    return path


@given(
    st.integers(0, 36),
    st.integers(0, 49),
    st.integers(1, 37),
    st.integers(1, 50),
    st.sets(st.integers(0, 4), min_size=1),
)
def test_any_window_and_steps_of_a_store(store, row, col, height, width, steps):
    window = Window(row, col, height, width).overlap(Window(0, 0, 37, 50))
    task = pickle.loads(pickle.dumps(plan_raster(store).series_task(list(steps), window, ["a", "dem"])))
    truth = sea_and_land().compute()
    for step, pixels in zip(steps, task(), strict=True):
        assert_array_equal(pixels["a"], truth.a.values[step][window.slices])
        assert_array_equal(pixels["dem"], truth.dem.values[window.slices])


def test_an_ordinary_store_becomes_features_without_the_slow_imports(store):
    script = f"""
import sys
from landloom.cube.featuring import plan_features
from landloom.grid import Window
assert plan_features({str(store)!r}).task(0, Window(20, 20, 4, 4), ["a_m02"])()["a_m02"].shape == (4, 4)
print(*{{"xarray", "pandas", "rasterio", "zarr", "jax"}} & set(sys.modules))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.strip() == b""


def test_a_damaged_chunk_is_named(tmp_path):
    sea_and_land().to_zarr(tmp_path / "c.zarr", **LAYOUTS["blosc"])
    chunk = tmp_path / "c.zarr/a/c/0/1/1"
    chunk.write_bytes(chunk.read_bytes()[:200])
    with pytest.raises(ll.ReadError, match="a/c/0/1/1 is damaged"):
        ll.open(tmp_path / "c.zarr").compute()


def test_over_http_a_failure_is_retried_and_never_read_as_missing(store):
    import dask

    failures = {"left": 2}

    def flaky(request):
        if request.route.endswith("a/c/0/1/1") and failures["left"]:
            failures["left"] -= 1
            return request.reply(503)

    with serve(store.parent, flaky) as server, dask.config.set({"landloom.retry_wait": 0.001}):
        opened = ll.open(f"{server.url}/c.zarr")
        assert_array_equal(opened.a, sea_and_land().a)
        failures["left"] = 1000
        with pytest.raises(ll.ReadError, match="a/c/0/1/1"):
            opened.compute()


@pytest.mark.parametrize("name", ["c.nc", "c.tif"])
def test_files_open_from_urls(name, tmp_path):
    values = noise(6, 7)
    cube(c=values).to_netcdf(tmp_path / "c.nc")
    tif(tmp_path / "c.tif", values)
    fsspec.filesystem("memory").put_file(str(tmp_path / name), f"/{tmp_path.name}/{name}")
    assert_array_equal(ll.open(f"memory://{tmp_path.name}/{name}").c, values)
    with serve(tmp_path) as server:
        assert_array_equal(ll.open(f"{server.url}/{name}?sig=secret").c, values)
        with pytest.raises(ll.InputError, match="nothing at") as error:
            ll.open(f"{server.url}/no{name}?sig=secret")
    assert "secret" not in str(error.value)


def save(dataset, path):
    if path.suffix == ".tif":
        return tif(path, dataset.a.values)
    dataset.to_netcdf(path) if path.suffix == ".nc" else dataset.to_zarr(path, mode="w")
    return path


@pytest.mark.parametrize("name", ["a.tif", "a.nc", "a.zarr", "upside-down.zarr"])
def test_a_changed_file_is_read_again_and_redone(name, tmp_path):
    for seed in (0, 1):
        truth = cube(a=noise(6, 7, seed=seed))
        path = save(truth.sortby("y") if "upside" in name else truth, tmp_path / name)
        assert ll.write(ll.open(path), tmp_path / "out.zarr").tiles == 1
        assert ll.write(ll.open(path), tmp_path / "out.zarr").tiles == 0
        assert_array_equal(ll.open(tmp_path / "out.zarr").a, truth.a)


def test_unfinished_and_newer_stores_are_refused(tmp_path):
    from landloom.store.record import Record

    ll.write(cube("2021-01", a=noise(2, 4, 4)), path := tmp_path / "c.zarr")
    record = Record.open(path)
    record.set((1, 0, 0), 0)
    record.save_entries()
    with pytest.raises(ll.InputError, match="unfinished: 50%"):
        ll.open(path)
    assert ll.open(path, unfinished=True).a.shape == (2, 4, 4)
    record.about["format"] = 99
    record.save_about()
    with pytest.raises(ll.InputError, match="newer"):
        ll.open(path, unfinished=True)


def test_a_store_of_ours_keeps_its_types_and_labels(tmp_path):
    written = cube(water=np.array([[0, 1, 255]] * 2, "uint8"), count=np.zeros((2, 3), "uint16"))
    written.water.attrs = {"nodata": 255, "flag_values": [0, 1], "flag_meanings": "land water"}
    written["share"] = (("class", "y", "x"), noise(2, 2, 3))
    ll.write(written.assign_coords({"class": ["oak", "fir"]}), tmp_path / "c.zarr")
    opened = ll.open(tmp_path / "c.zarr")
    assert (opened.water.dtype, opened.water.nodata, opened["count"].dtype) == ("uint8", 255, "uint16")
    assert_array_equal(opened.water, written.water)
    assert list(ll.features(opened)) == ["water", "share_oak", "share_fir"]
    assert_array_equal(ll.features(opened).water[0], [0, 1, np.nan])


def test_a_fill_value_of_zero_does_not_hide_real_zeros(tmp_path):
    written = cube(water=np.array([[0, 1, 255]] * 2, "uint8"))
    written.water.attrs["nodata"] = 255
    written.to_zarr(tmp_path / "c.zarr", zarr_format=2, encoding={"water": {"_FillValue": 0}})
    assert_array_equal(ll.open(tmp_path / "c.zarr").water[0], [0, 1, np.nan])


@pytest.mark.parametrize("name", ["era.nc", "era.zarr"])
def test_a_climate_file_is_unpacked_and_turned_north_up_around_greenwich(name, tmp_path):
    lat, lon = np.arange(-60, 61, 30, "float32"), np.arange(0, 360, 45, "float32")
    kelvin = 250 + lon[:, None, None] / 10 + lat[:, None] / 100 + np.arange(3.0)
    kelvin[0, 0, 0] = np.nan
    times = xr.date_range("2001-01-16", periods=3, freq="30D", calendar="noleap", use_cftime=True)
    written = xr.Dataset({"t": (("longitude", "latitude", "valid_time"), kelvin, {"units": "K"})})
    written = written.assign_coords(longitude=lon, latitude=lat, valid_time=times)
    written.t.encoding = {"dtype": "int16", "scale_factor": 0.01, "add_offset": 260.0, "_FillValue": -32767}
    opened = ll.open(save(written, tmp_path / name))
    assert (opened.t.dims, opened.t.dtype, opened.t.units) == (("time", "y", "x"), "float32", "K")
    assert opened.x.values.tolist() == list(range(-180, 180, 45))
    assert opened.y.values.tolist() == [60, 30, 0, -30, -60]
    assert_allclose(opened.t.sel(x=-45, y=30, time="2001-02-15"), 250 + 31.5 + 0.3 + 1)
    assert np.isnan(opened.t.sel(x=0, y=-60)[0])
    assert pyproj.CRS(opened.spatial_ref.crs_wkt) == "EPSG:4326"


def test_months_since_and_unsigned_bytes(tmp_path):
    written = cube(a=np.full((2, 2, 2), 200, "uint8").view("int8"))
    written.a.attrs["_Unsigned"] = "true"
    written = written.assign_coords(time=("time", [0.5, 13.5], {"units": "months since 1960-01-01"}))
    opened = ll.open(save(written, tmp_path / "a.nc"))
    assert opened.time.dt.strftime("%Y-%m").values.tolist() == ["1960-01", "1961-02"]
    assert (opened.a == 200).all()


def test_geozarr_is_placed_by_its_attributes(tmp_path):
    attrs = {"proj:code": UTM, "spatial:transform": [10, 0, WEST, 0, -10, NORTH]}
    xr.Dataset({"a": (("y", "x"), noise(3, 4))}, attrs=attrs).to_zarr(tmp_path / "g.zarr")
    opened = ll.open(tmp_path / "g.zarr")
    assert (opened.x[0], opened.y[0], pyproj.CRS(opened.spatial_ref.crs_wkt)) == (WEST + 5, NORTH - 5, UTM)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ((), {"f_b01": (), "f_b02": ()}),
        (("VV", "VH"), {"VV": (), "VH": ()}),
        (("same", "same"), {"f_b01": (), "f_b02": ()}),
        (("January", "feb"), {"f": ("month",)}),
        (("X1991.01.16", "X1991.02.15"), {"f": ("time",)}),
        (("20230105", "20230115"), {"f": ("time",)}),
        (("2020", "2021"), {"f": ("year",)}),
    ],
)
def test_bands_are_named_or_become_time(names, expected, tmp_path):
    opened = ll.open(tif(tmp_path / "f.tif", noise(2, 3, 3), names=names))
    assert {name: layer.dims[:-2] for name, layer in opened.items()} == expected


def test_a_geotiff_is_scaled_masked_and_sorted_by_date(tmp_path):
    stored = np.array([[[100, -9999]], [[300, 400]]], "int16")
    opened = ll.open(tif(tmp_path / "n.tif", stored, names=("2020-06-01", "2020-05-01"), scale=0.01, nodata=-9999))
    assert_allclose(opened.n, [[[3, 4]], [[1, np.nan]]])
    assert opened.time.values[0] == np.datetime64("2020-05-01")


def test_geotiffs_from_0_to_360_and_south_up(tmp_path):
    values = noise(2, 4)
    opened = ll.open(tif(tmp_path / "a.tif", values, crs="EPSG:4326", transform=Affine(90, 0, 0, 0, 90, -90)))
    assert (opened.x.values.tolist(), opened.y.values.tolist()) == ([-135, -45, 45, 135], [45, -45])
    assert_array_equal(opened.a, np.roll(values[::-1], 2, 1))


def test_a_mask_band_hides_pixels(tmp_path):
    path = tif(tmp_path / "a.tif", np.full((2, 2), 7, "uint8"))
    with rasterio.open(path, "r+") as file:
        file.write_mask(np.eye(2, dtype=bool))
    assert_array_equal(ll.open(path).a, [[7, np.nan], [np.nan, 7]])


def test_a_file_with_no_crs_can_be_given_one(tmp_path):
    path = tif(tmp_path / "a.tif", values := noise(3, 4), crs=None)
    assert "spatial_ref" not in ll.open(path).coords
    opened = ll.open(path, crs=UTM)
    assert_array_equal(opened.a, values)
    assert (opened.x[0], pyproj.CRS(opened.spatial_ref.crs_wkt)) == (WEST + 5, UTM)


def test_variables_box_and_dates_narrow_a_cube(tmp_path):
    whole = cube("2020-01", pixel=1, west=0, north=10, crs="EPSG:4326", a=noise(24, 10, 10), b=noise(10, 10))
    path = save(whole, tmp_path / "c.zarr")
    part = ll.open(path, variables=["a"], bbox=(2.5, 3, 5, 6.2), time="2020-11/2021")
    xr.testing.assert_equal(
        part.drop_vars("spatial_ref"), whole[["a"]].isel(time=slice(10, 24), y=slice(3, 7), x=slice(2, 5))
    )
    for wrong, message in [
        ({"time": "2030"}, "runs from 2020-01-01"),
        ({"bbox": (50, 0, 60, 5)}, "outside"),
        ({"variables": ["A"]}, "Did you mean 'a'"),
    ]:
        with pytest.raises(ll.InputError, match=message):
            ll.open(path, **wrong)


def test_a_collection_that_is_one_store(tmp_path):
    cube("2020-01", ppt=(values := noise(2, 3, 3))).to_zarr(tmp_path / "t.zarr", zarr_format=2)
    with serve(tmp_path) as server:
        assets = {"zarr": {"href": f"{server.url}/t.zarr", "type": "application/vnd+zarr"}}
        (tmp_path / "collection.json").write_text(json.dumps({"type": "Collection", "id": "rain", "assets": assets}))
        assert_array_equal(ll.open(tmp_path / "collection.json").ppt, values)


def test_what_is_no_raster_gets_one_message(tmp_path):
    for name in ("a.tif", "a.nc", "a.csv"):
        (tmp_path / name).write_text("x,y\n1,2\n")
    xr.Dataset({"a": ("t", [1, 2])}).to_netcdf(tmp_path / "series.nc")
    for name in ("a.tif", "a.nc", "a.csv", "series.nc", "absent.zarr", ""):
        with pytest.raises(ll.InputError, match=str(tmp_path)):
            ll.open(tmp_path / name)


def test_cubes_of_stackstac_and_odc_stac_agree_with_the_file(tmp_path):
    import odc.stac
    import pystac
    import stackstac

    stored = np.arange(12, dtype="uint16").reshape(3, 4)
    path = tif(tmp_path / "red.tif", stored, nodata=0)
    placed = {"proj:epsg": 32631, "proj:shape": [3, 4], "proj:transform": [10, 0, WEST, 0, -10, NORTH]}
    asset = {
        "href": str(path),
        "type": "image/tiff",
        "roles": ["data"],
        "raster:bands": [{"nodata": 0, "data_type": "uint16"}],
    }
    item = {
        "type": "Feature", "stac_version": "1.0.0", "id": "a", "geometry": None, "links": [], "assets": {"red": asset},
        "properties": {"datetime": "2023-05-01T10:00:00Z", **placed},
        "stac_extensions": [SCHEMA.format("projection"), SCHEMA.format("raster")],
    }  # fmt: skip
    with warnings.catch_warnings(action="ignore"):
        corners, centres = (stackstac.stack([item], xy_coords=where) for where in ("topleft", "center"))
        cubes = [
            corners,
            centres,
            corners.drop_attrs(),
            standardise(corners),
            odc.stac.load([pystac.Item.from_dict(item)]),
        ]
        for foreign in cubes:
            red = ll.features(foreign).red
            assert (red.x[0], red.y[0], pyproj.CRS(red.spatial_ref.crs_wkt)) == (WEST + 5, NORTH - 5, UTM)
            assert_array_equal(red, np.where(stored, stored, np.nan))


def test_a_cube_with_uneven_coordinates_is_written_but_never_placed(tmp_path):
    uneven = cube(a=noise(3, 3)).assign_coords(y=[9.0, 8.0, 1.0])
    assert as_plan(uneven).grid.crs is None
    ll.write(uneven, tmp_path / "u.zarr")
    assert_array_equal(ll.open(tmp_path / "u.zarr").y, [9, 8, 1])
    with pytest.raises(ll.InputError, match="not evenly spaced"):
        ll.features(uneven)


def test_a_task_carries_only_its_own_chunks():
    lazy = (cube("2020-01", a=noise(4, 256, 256)).chunk(time=1, y=32, x=32) * 2).assign_attrs(crs=UTM)
    task = as_plan(lazy).task(2, Window(32, 32, 32, 32), ["a"])
    assert_array_equal(task()["a"], lazy.a[2, 32:64, 32:64])
    assert len(pickle.dumps(task)) < lazy.a.nbytes / 20


def test_every_real_image_opens_in_its_place_and_units(data):
    paths = [path for suffix in ("tif", "jp2") for path in data.rglob(f"*.{suffix}") if "stac" not in path.parts]
    assert len(paths) > 50
    for path in paths:
        plan = plan_raster(path)
        with rasterio.open(path) as file:
            assert plan.grid.affine == file.transform and plan.grid.crs.proj.equals(file.crs.to_wkt()), path
            assert len(plan.variables) * plan.steps == file.count
            window = Window(file.height // 3, file.width // 2, 16, 16)
            stored = file.read(file.count, window=tuple((s.start, s.stop) for s in window.slices), masked=True)
            name = list(plan.variables)[-1]
            expected = stored.astype(float).filled(np.nan) * file.scales[-1]
            assert_allclose(plan.task(plan.steps - 1, window, [name])()[name], expected, rtol=1e-6, err_msg=str(path))
            assert plan.variables[name].attrs.get("units") == file.units[-1]


def test_real_climate_rasters_have_their_months_and_dates(data):
    london = ll.open(data / "biome4_normals/tmean.tif", bbox=(-0.4, 51.1, -0.1, 51.4)).tmean
    assert 16 < london.sel(month=7).values.item() < 18
    rain = ll.open(data / "bavaria_ndvi_climate/cru_prec_1991_2020.tif")
    assert (len(rain.time), rain.time.values[-1]) == (360, pd.Timestamp("2020-12-16"))
    assert list(ll.open(data / "s2_l2a_texture/bolzano_2022-06-12/S2_L2A_sample.tif")) == [
        "B04",
        "B03",
        "B02",
        "B08",
        "SCL",
    ]


def test_every_real_netcdf_file_opens_in_its_place_and_units(data):
    for path in data.rglob("*.nc"):
        opened = ll.open(path)
        with xr.open_dataset(path) as truth:
            name = next(iter(opened))
            last = dict.fromkeys(opened[name].dims[:-2], -1)
            assert_allclose(opened[name].isel(last), truth[name][(-1,) * len(last)], rtol=1e-6)
            assert_array_equal(opened.x, truth.x)
        to_degrees = pyproj.Transformer.from_crs(opened.spatial_ref.crs_wkt, 4326, always_xy=True)
        centre = (22.152, 45.205) if "romania" in os.fspath(path) else (3.024, 50.816)
        assert_allclose(to_degrees.transform(opened.x.mean().item(), opened.y.mean().item()), centre, atol=0.002)


def degrees(values, attrs=None, **coords):
    dims = ("time", "lat", "lon")[-values.ndim :]
    return xr.Dataset({"a": (dims, values, attrs)}, {"lat": [51.0, 50], "lon": [5.0, 6], **coords})


@pytest.mark.parametrize("name", ["a.nc", "a.zarr"])
def test_flags_outside_the_valid_range_are_missing(name, tmp_path):
    stored = np.array([[0, 100], [250, 254]], "uint8")
    for n, (limits, last) in enumerate(
        [({"valid_range": [0, 100]}, np.nan), ({"valid_max": 100}, np.nan), ({"valid_range": [0.0, 30.0]}, 25.4)]
    ):
        path = save(degrees(stored, {"scale_factor": 0.1, **limits}), tmp_path / f"{n}{name}")
        assert_allclose(ll.open(path).a.values.ravel()[[0, 1, 3]], [0, 10, last], rtol=1e-6)
    unpacked = degrees(np.full((2, 2), 300.0), {"valid_range": [7500, 65535]})
    assert (ll.open(save(unpacked, tmp_path / name)).a == 300).all()


def test_netcdf_values_that_were_never_written_are_missing(tmp_path):
    written = degrees(np.array([[1, 2], [3, 9.969209968386869e36]], "float32"))
    written.to_netcdf(tmp_path / "a.nc", encoding={"a": {"_FillValue": None}})
    assert_array_equal(ll.open(tmp_path / "a.nc").a, [[1, 2], [3, np.nan]])


@pytest.mark.parametrize("name", ["a.nc", "a.zarr"])
@pytest.mark.parametrize("calendar", ["noleap", "standard"])
def test_a_month_that_is_dated_by_its_end_keeps_its_own_name(name, calendar, tmp_path):
    attrs = {"units": "days since 2001-01-01", "calendar": calendar, "bounds": "edges"}
    written = degrees(noise(3, 2, 2), time=("time", [31, 59, 90], attrs))
    written["edges"] = (("time", "side"), [[0, 31], [31, 59], [59, 90]])
    assert list(ll.features(save(written, tmp_path / name))) == ["a_m01", "a_m02", "a_m03"]


@pytest.mark.parametrize("name", ["a.nc", "a.zarr"])
@pytest.mark.parametrize(("calendar", "days"), [("noleap", 109_500), ("360_day", 108_000), ("standard", 109_573)])
def test_projections_run_past_the_year_2262(name, calendar, days, tmp_path):
    attrs = {"units": "days since 2000-01-01", "calendar": calendar}
    opened = ll.open(save(degrees(noise(2, 2, 2), time=("time", [0, days], attrs)), tmp_path / name))
    assert opened.time.values.astype("M8[D]").astype(str).tolist() == ["2000-01-01", "2300-01-01"]


@pytest.mark.parametrize("time", ["20200201/20200331", "2020-2/2020-3", ("2020-02", "2020-03")])
def test_dates_are_typed_as_in_a_search(time, tmp_path):
    path = save(cube("2020-01", a=noise(5, 2, 2)), tmp_path / "a.nc")
    assert ll.open(path, time=time).time.dt.month.values.tolist() == [2, 3]


def test_a_box_finds_a_raster_that_runs_past_180(tmp_path):
    path = tif(tmp_path / "p.tif", values := noise(20, 20), pixel=1, west=170, north=10, crs="EPSG:4326")
    assert_array_equal(ll.open(path, bbox=(175, 0, -175, 5)).p, values[5:10, 5:15])
    assert_array_equal(ll.open(path, bbox="-178,0,-175,5").p, values[5:10, 12:15])
    for bbox in (5, (178, 0, 175, 5), "a,b,c,d"):
        with pytest.raises(ll.InputError, match="is not a box"):
            ll.open(path, bbox=bbox)


def test_what_would_be_misread_is_refused(tmp_path, caplog):
    turned = tif(tmp_path / "t.tif", noise(2, 2), crs=None, transform=Affine(10, 3, 0, 3, -10, 0))
    with pytest.raises(ll.InputError, match="not placed north up"):
        ll.open(turned, crs=UTM)
    with pytest.raises(ll.InputError, match="complex numbers"):
        ll.open(tif(tmp_path / "c.tif", np.ones((2, 2), "complex64")))
    with pytest.raises(ll.InputError, match="nothing along 'y'"):
        ll.features(cube(a=noise(2, 2)).sel(y=slice(0, NORTH)))
    ll.open(tif(tmp_path / "a.tif", noise(2, 2)), crs=4326)
    assert "crs= is not used" in caplog.text


def test_a_remote_netcdf_file_is_copied_only_up_to_a_limit(tmp_path):
    save(cube(a=noise(40, 40)), tmp_path / "a.nc")
    with serve(tmp_path) as server, dask.config.set({"landloom.download": "2KiB"}):
        with pytest.raises(ll.InputError, match=r"at most 2\.00 kiB. Download it once") as error:
            ll.open(f"{server.url}/a.nc?sig=secret")
        assert "secret" not in str(error.value)
