"""An export replaces only what an export made."""

import numpy as np
import pytest
from matplotlib.image import imread
from numpy.testing import assert_array_equal

import landloom as ll
from landloom.publish import geotiff
from support.archives import write_tif
from support.pictures import make_cube


@pytest.fixture
def store(tmp_path):
    ll.write(make_cube(months=2), tmp_path / "cube.zarr")
    return tmp_path / "cube.zarr"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("format", "name"), [("cog", "cover.tif"), ("cog", "catalog.json"), ("png", "NDVI.png"), ("geozarr", "notes.txt")]
)
def test_a_users_file_is_never_replaced(store, tmp_path, cli, format, name):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / name).write_text("mine")
    for more in ([], ["--overwrite"]):
        assert cli("export", store, tmp_path / "out", "--format", format, *more)[0] == 2
    assert contents(tmp_path / "out") == {tmp_path / "out" / name: b"mine"}


@pytest.mark.parametrize("format", ["cog", "geozarr"])
def test_the_source_is_never_the_destination(store, format):
    before = contents(store)
    with pytest.raises(ll.InputError):
        ll.export(store, store, format, overwrite=True)
    assert contents(store) == before


@pytest.mark.parametrize(("format", "part"), [("cog", "cover.tif"), ("geozarr", "0")])
def test_the_same_store_is_brought_up_to_date_and_another_needs_overwrite(store, tmp_path, format, part):
    out, newer, other = tmp_path / "out", make_cube(months=2, seed=1), make_cube(months=1, seed=2)
    ll.export(store, out, format)
    ll.write(newer, store, overwrite=True)
    ll.export(store, out, format)
    with pytest.raises(ll.InputError, match="--overwrite"):
        ll.export(other, out, format)
    assert_array_equal(ll.open(out / part).cover, newer.cover)
    ll.export(other, out, format, overwrite=True)
    assert_array_equal(ll.open(out / part).cover, other.cover)
    assert not list(out.glob("*2023-06*"))


def test_other_files_and_edited_ones_survive(store, tmp_path):
    ll.export(store, tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "NDVI_2023-06.tif").write_text("edited")
    with pytest.raises(ll.InputError, match="has changed"):
        ll.export(store, tmp_path)
    ll.export(store, tmp_path, time="2023-05", overwrite=True)
    assert [(tmp_path / name).read_text() for name in ("notes.txt", "NDVI_2023-06.tif")] == ["mine", "edited"]


def test_a_stopped_export_has_no_catalog_and_can_be_run_again(store, tmp_path, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    ll.export(store, tmp_path / "out")
    with monkeypatch.context() as patch:
        patch.setattr(geotiff.rasterio.shutil, "copy", lambda *_, **__: full())
        with pytest.raises(ll.LandloomError, match="No space"):
            ll.export(store, tmp_path / "out")
    assert not [path for path in (tmp_path / "out").iterdir() if path.is_dir() or path.name == "catalog.json"]
    assert "catalog.json" in ll.export(store, tmp_path / "out").files


def test_pictures_go_to_a_folder_or_to_one_file(store, tmp_path):
    assert ll.export(store, tmp_path, "png").files == ["NDVI.png", "cover.png"]
    ll.export(make_cube().cover, tmp_path / "one.png")
    for name in ("cover.png", "one.png"):
        assert (imread(tmp_path / name) == np.array([1, 0, 0, 1])).all(axis=-1).mean() > 0.05  # the red class


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["out", "--format", "geotif"], "Choose from: cog, geozarr, png"),
        (["out.tif"], "makes 3 GeoTIFFs"),
        (["out.gif"], "cannot be a .gif"),
        (["out.png", "--format", "cog"], "no name for the format cog"),
        (["out", "--variables", "NVDI"], "Did you mean 'NDVI'"),
        (["out", "--bbox", "1,2,3"], "not four numbers"),
        (["cube.zarr/zarr.json/out"], "is a file"),
        (["http://127.0.0.1:9/out"], "web address"),
    ],
)
def test_bad_requests_get_one_message(store, cli, monkeypatch, arguments, message):
    monkeypatch.chdir(store.parent)
    status, text = cli("export", store, *arguments)
    assert (status, message in text) == (2, True), text
    assert list(store.parent.iterdir()) == [store]


def test_a_raster_with_no_crs_is_refused(tmp_path):
    with pytest.raises(ll.InputError, match="no CRS"):
        ll.export(make_cube(crs=None), tmp_path)


@pytest.mark.parametrize(("format", "about"), [("cog", "GeoTIFFs"), ("geozarr", "1 level"), ("png", "2 pictures")])
def test_an_export_prints_one_line(store, tmp_path, cli, format, about):
    status, text = cli("export", store, tmp_path / "out", "--format", format)
    assert (status, len(text.splitlines()), about in text) == (0, 1, True), text


@pytest.mark.parametrize("format", ["cog", "geozarr"])
def test_dates_that_an_export_lacks_neither_vanish_unasked_nor_linger(store, tmp_path, format):
    out = tmp_path / "out"
    ll.export(store, out, format)
    before = contents(out)
    ll.write(make_cube(months=1, seed=1), store, overwrite=True)
    with pytest.raises(ll.InputError, match="--overwrite"):
        ll.export(store, out, format)
    assert contents(out) == before
    ll.export(store, out, format, overwrite=True)
    assert (len(list(out.glob("NDVI*.tif"))) if format == "cog" else ll.open(out).sizes["time"]) == 1


@pytest.mark.parametrize("target", ["out", "out/cover.tif", "link/cover.tif"])
def test_an_exported_file_survives_being_the_source(store, tmp_path, target):
    ll.export(store, tmp_path / "out")
    (tmp_path / "link").symlink_to(tmp_path / "out")
    before = contents(tmp_path / "out")
    with pytest.raises(ll.InputError, match="is the input"):
        ll.export(tmp_path / "out/cover.tif", tmp_path / target, bbox=(139.862, 37.939, 139.865, 37.94), overwrite=True)
    assert contents(tmp_path / "out") == before


@pytest.mark.parametrize("version", [2, 3])
def test_nothing_is_put_inside_anyones_store(tmp_path, version):
    make_cube().to_zarr(tmp_path / "theirs", zarr_format=version, consolidated=False)
    with pytest.raises(ll.InputError, match="inside the store"):
        ll.export(make_cube(), tmp_path / "theirs/NDVI/tifs")


def test_one_picture_leaves_nothing_out_in_silence(tmp_path):
    assert "NDVI, one of 2 layers" in str(ll.export(make_cube(months=1), tmp_path / "one.png"))
    with pytest.raises(ll.InputError, match="makes 37 maps"):
        ll.export(make_cube(months=37), tmp_path / "many.png")


@pytest.mark.parametrize("crs", ['LOCAL_CS["site",UNIT["metre",1]]', "IAU_2015:49910"])
def test_a_crs_that_is_not_of_this_earth_has_no_catalog_and_no_box(tmp_path, crs):
    cover = tmp_path / "in.tif"
    write_tif(cover, np.ones((4, 4), "f4"), crs=crs)
    with pytest.raises(ll.InputError, match="no place on Earth"):
        ll.export(cover, tmp_path / "out")
    ll.export(cover, tmp_path / "one.tif")
    assert ll.info(tmp_path / "one.tif")["bbox"] is None


def test_a_users_file_in_a_level_of_a_pyramid_survives_overwrite(store, tmp_path):
    ll.export(store, tmp_path / "out.zarr")
    (tmp_path / "out.zarr/0/style.qml").write_text("mine")
    with pytest.raises(ll.InputError, match="Move that out"):
        ll.export(store, tmp_path / "out.zarr", overwrite=True)
    assert (tmp_path / "out.zarr/0/style.qml").read_text() == "mine"
