import json

import dask.array as da
import numpy as np
import pytest
import rioxarray  # noqa: F401
import xarray as xr
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from odc.geo.geobox import GeoBox
from odc.geo.xr import xr_coords

import landloom as ll
from landloom.store.record import Record
from support.archives import ORIGIN, cloudy_archive, make_item, save_items

MAY_JUNE = ("2023-05-03", "2023-05-13", "2023-06-02")


@pytest.fixture
def items(tmp_path):
    return cloudy_archive(tmp_path / "archive", MAY_JUNE)[0]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.zarr"


def raster(values, **attrs):
    grid = GeoBox.from_bbox((0, 0, values.shape[-1], values.shape[-2]), "EPSG:32631", resolution=1)
    return xr.Dataset({"a": (("time", "y", "x")[-values.ndim :], values, attrs)}, xr_coords(grid))


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_holds(path, cube):
    xr.testing.assert_equal(*(one.drop_vars("spatial_ref", errors="ignore") for one in (xr.open_zarr(path), cube)))


@pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
def test_plain_xarray_opens_the_store_with_its_crs(items, out):
    ll.write(cube := ll.composite(items, "NDVI", tile=40), out)
    assert_holds(out, cube)
    opened = xr.open_zarr(out)
    assert opened.rio.crs == "EPSG:32654" and opened.odc.geobox == cube.odc.geobox
    assert zarr.open_group(out).metadata.zarr_format == 3 and opened.NDVI.encoding["chunks"] == (1, 40, 40)


@pytest.mark.parametrize(
    "change",
    [
        lambda cube: cube * 2,
        lambda cube: cube[["count"]],
        lambda cube: cube.isel(time=1, x=slice(5, 50)),
        lambda cube: cube - cube.mean("time"),
        lambda cube: cube.mean(["x", "y"]),
        lambda cube: cube.assign(green=cube.NDVI > 0.3, peak=cube.NDVI.fillna(-1).idxmax("time")),
        lambda cube: cube.groupby("time.season").max(),
        lambda cube: cube.isel(x=[1, 2, 9]).compute(),
    ],
)
def test_ordinary_xarray_operations_can_be_written(items, out, change):
    cube = change(ll.composite(items, "NDVI", tile=40))
    ll.write(cube, out, tile=32)
    assert_holds(out, cube)


@settings(max_examples=10)
@given(chunk=st.integers(2, 7), tile=st.integers(2, 6), per_shard=st.sampled_from([None, 1, 2, 3]))
def test_no_chunking_or_sharding_loses_a_value(tmp_path_factory, chunk, tile, per_shard):
    out, values = tmp_path_factory.mktemp("store"), np.arange(100).reshape(10, 10)
    ll.write(raster(da.from_array(values, chunks=chunk)), out, tile=tile, shards=per_shard and tile * per_shard)
    np.testing.assert_array_equal(xr.open_zarr(out).a, values)


def test_a_rerun_does_nothing_and_a_new_scene_redoes_only_its_tiles(tmp_path, items, out):
    assert ll.write(ll.composite(items, "red", tile=32), out).tiles == 8
    before = contents(out)
    assert ll.write(ll.composite(items[::-1], "red", tile=32), out).tiles == 0 and contents(out) == before
    corner = {"red": np.full((32, 32), 9000, "u2")}
    items.append(make_item(tmp_path, "new", "2023-06-20", corner, origin=(ORIGIN[0] + 320, ORIGIN[1])))
    cube = ll.composite(items, "red", tile=32)
    assert ll.write(cube, out).tiles == 1
    assert_holds(out, cube)


def test_a_tile_that_loses_its_scenes_is_emptied(items, out):
    ll.write(ll.composite(ll.search(items, time="2023-05/2023-06"), "red"), out)
    ll.write(ll.composite(ll.search(items[:2], time="2023-05/2023-06"), "red"), out)
    june = xr.open_zarr(out).isel(time=1)
    assert june.red.isnull().all() and (june["count"] == 0).all()


@pytest.mark.parametrize("later", ["2023-05/2023-06", "2023-06"])
def test_later_dates_extend_the_time_axis(tmp_path, items, out, later):
    ll.write(ll.composite(ll.search(items, time="2023-05"), "red"), out)
    assert ll.write(ll.composite(ll.search(items, time=later), "red"), out).tiles == 1
    assert_holds(out, ll.composite(items, "red"))
    assert Record.open(out).complete
    assert ll.open(out).attrs["scenes"] == len(items)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--bands", "nir"], "bands was red and is now nir"),
        (["--method", "mean"], "method was median"),
        (["--resolution", "20"], "another grid"),
        (["--cloud", "50"], "cloud was None"),
        (["--time", "2023-04/2023-06"], "only later steps"),
        (["--time", "2023-05-10/2023-06"], "only part"),
        (["--time", "2023-08"], "leave a gap"),
    ],
)
def test_other_settings_are_refused_without_overwrite(tmp_path, items, out, cli, arguments, message):
    items += cloudy_archive(tmp_path / "archive", ["2023-08-01"])[0]
    command = "composite", save_items(tmp_path, items), out, "--bands", "red", "--time", "2023-05/2023-06"
    cli(*command)
    before = contents(out)
    status, said = cli(*command, *arguments)
    assert status == 2 and message in said and contents(out) == before
    assert cli(*command, *arguments, "--overwrite")[0] == 0
    cli(*command[:2], tmp_path / "clean.zarr", *command[3:], *arguments)
    assert contents(out) == contents(tmp_path / "clean.zarr")


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("path", ["mine", "mine/thesis.txt", "mine/thesis.txt/out.zarr"])
def test_nothing_but_a_zarr_store_is_ever_replaced(tmp_path, items, path, overwrite):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/thesis.txt").write_text("years of work")
    with pytest.raises(ll.InputError):
        ll.write(ll.composite(items, "red"), tmp_path / path, overwrite=overwrite)
    assert contents(tmp_path / "mine") == {"thesis.txt": b"years of work"}
    assert [entry.name for entry in (tmp_path / "mine").iterdir()] == ["thesis.txt"]


@pytest.mark.filterwarnings("ignore:Consolidated")
def test_a_foreign_store_is_replaced_only_on_request_and_without_the_users_files(items, out):
    raster(np.ones((2, 2))).to_zarr(out)
    cube = ll.composite(items, "red")
    with pytest.raises(ll.InputError, match="--overwrite"):
        ll.write(cube, out)
    (out / "notes.txt").write_text("mine")
    with pytest.raises(ll.InputError, match=r"notes\.txt"):
        ll.write(cube, out, overwrite=True)
    (out / "notes.txt").unlink()
    ll.write(cube, out, overwrite=True)
    assert_holds(out, cube)


def test_a_job_cannot_overwrite_its_own_input(items, out):
    ll.write(cube := ll.composite(items, "red"), out)
    for derived in ll.open(out), ll.open(out) * 2, xr.open_zarr(out) * 2, ll.features(out):
        with pytest.raises(ll.InputError, match="an input of this job"):
            ll.write(derived, out, overwrite=True)
    ll.write(xr.open_zarr(out).load(), out, overwrite=True)
    assert_holds(out, cube)


def test_a_cube_with_no_plan_resumes_only_under_a_key(out):
    cube = raster(np.ones((4, 4)))
    ll.write(cube, out)
    with pytest.raises(ll.InputError, match="key="):
        ll.write(cube, out)
    ll.write(cube, out, key="ones", overwrite=True)
    assert ll.write(cube, out, key="ones").tiles == 0
    with pytest.raises(ll.InputError, match="key was ones"):
        ll.write(cube * 2, out, key="twos")


def test_appended_times_are_exact_and_never_repeated(out):
    times = np.array(["2020-01-01T00:35", "2020-01-01T06:35", "2020-01-01T12:35:00.25"], "M8[ns]")
    cube = raster(np.arange(12.0).reshape(3, 2, 2)).assign_coords(time=times)
    for steps in [0], [1, 2], [1, 2]:
        ll.write(cube.isel(time=steps), out, key="series")
    assert_holds(out, cube)


@pytest.mark.parametrize(("dtype", "attrs"), [("f4", {}), ("u1", {"nodata": 255})])
def test_unwritten_tiles_read_as_missing_and_real_zeros_as_zero(out, dtype, attrs):
    def block(block_id):
        if block_id[0] >= 64:
            raise RuntimeError("stopped")
        return np.array([[0, 1]], dtype)

    with pytest.raises(RuntimeError, match="stopped"):
        ll.write(
            raster(da.map_blocks(block, chunks=((1,) * 65, (2,)), meta=np.empty((0, 0), dtype)), **attrs), out, tile=1
        )
    values = xr.open_zarr(out).a.values
    assert values[0].tolist() == [0, 1] and np.isnan(values[-1]).all()
    assert 0 < Record.open(out).share < 1


def test_a_changed_upstream_store_is_noticed(tmp_path, items, out):
    ll.write(ll.composite(items[:1], "red"), out)
    ll.write(ll.features(out), tmp_path / "layers.zarr")
    assert ll.write(ll.features(out), tmp_path / "layers.zarr").tiles == 0
    ll.write(ll.composite(items[:2], "red"), out)
    assert ll.write(ll.features(out), tmp_path / "layers.zarr").tiles == 1


def test_a_newer_format_is_refused_and_left_alone(items, out):
    ll.write(cube := ll.composite(items, "red"), out)
    record = json.loads((out / "_landloom/zarr.json").read_text())
    record["attributes"]["format"] += 1
    (out / "_landloom/zarr.json").write_text(json.dumps(record))
    with pytest.raises(ll.InputError, match="Upgrade"):
        ll.write(cube, out)


def test_signed_urls_in_attributes_are_not_stored(out):
    cube = raster(np.ones((2, 2)), source="https://host/a.tif?sig=SECRET").assign_coords(href="https://u:SECRET@host/a")
    ll.write(cube, out)
    assert b"SECRET" not in b"".join(contents(out).values()) and xr.open_zarr(out).href == "https://host/a"


@pytest.mark.parametrize(
    ("first", "second", "period", "message"),
    [
        (None, "2023-05-10/2023-06", "month", "only part"),
        ("2023-05", "2023-05-10/..", "month", "only part"),
        ("2023-05-01/2023-05-30", "2023-05-25/2023-06-13", "10d", "overlap"),
    ],
)
def test_no_spelling_of_the_dates_spoils_a_stored_step(items, out, first, second, period, message):
    ll.write(ll.composite(ll.search(items, time=first), "red", period=period), out)
    with pytest.raises(ll.InputError, match=message):
        ll.write(ll.composite(ll.search(items, time=second), "red", period=period), out)


def test_python_and_the_command_line_resume_each_other(tmp_path, items, out, cli):
    ll.write(ll.composite(ll.search(items, cloud=80), ["red"]), out)
    assert "up to date" in cli("composite", save_items(tmp_path, items), out, "--bands", "red", "--cloud", 80)[1]


def test_a_stored_pass_is_still_itself_when_its_time_moves_by_seconds(items, out):
    ll.write(ll.stack(items, "red"), out)
    items[-1] |= {"id": "reprocessed", "properties": items[-1]["properties"] | {"datetime": "2023-06-02T01:30:02Z"}}
    assert ll.write(ll.stack(items, "red"), out).tiles == 1 and xr.open_zarr(out).sizes["time"] == 3


def yearly(years):
    grid = xr_coords(GeoBox.from_bbox((0, 0, 4, 4), "EPSG:32654", resolution=1))
    dates = np.array([str(year) for year in years], "M8[s]")
    return xr.Dataset({"tas": (("time", "y", "x"), np.ones((len(dates), 4, 4), "f4"))}, {"time": dates, **grid})


def test_dates_past_the_range_of_nanoseconds_are_stored_and_extended(out):
    ll.write(yearly([2200, 2300]), out, key="run")
    ll.write(yearly([2400]), out, key="run")
    stored = xr.open_zarr(out, decode_times=xr.coders.CFDatetimeCoder(time_unit="s"))
    assert stored.time.dt.year.values.tolist() == ll.open(out).time.dt.year.values.tolist() == [2200, 2300, 2400]


def test_a_layer_of_such_dates_is_refused(out):
    cube = yearly([2300])
    with pytest.raises(ll.InputError, match="1678 to 2261"):
        ll.write(cube.assign(when=cube.time.broadcast_like(cube.tas)), out)


def test_a_comparison_does_not_keep_the_legend_of_its_classes(out):
    cover = yearly([2000]).tas.astype("u1").assign_attrs(flag_values=[0, 1], flag_meanings="water forest")
    ll.write((cover == 0).assign_attrs(cover.attrs), out)
    assert not ll.open(out).tas.attrs.keys() & cover.attrs.keys()
    with pytest.raises(ll.InputError, match=r"Open the folder above it\.$"):
        ll.open(out / "tas")
