import json
import shutil

import fsspec
import numpy as np
import pystac
import pytest
import rasterio
import rasterio.shutil
import tifffile
import xarray as xr
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal

import landloom as ll
from landloom.publish import geotiff
from support.archives import cloudy_archive, quietly, save_items
from support.pictures import AWKWARD, CODES, TRANSFORM, make_cube, validate_stac
from support.services import s3  # noqa: F401


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """A cube of several tiles, and the folder of its export."""
    folder, cube = tmp_path_factory.mktemp("cogs"), make_cube((600, 1100), months=2)
    ll.write(cube, folder / "cube.zarr", tile=400)
    ll.export(folder / "cube.zarr", folder / "out")
    return cube, folder / "out"


def read(path, **options):
    with rasterio.open(path, **options) as file:
        return file.read().squeeze()


def test_gdal_opens_them_in_the_right_place_with_the_right_values(exported):
    cube, out = exported
    assert sorted(path.name for path in out.glob("*.tif")) == ["NDVI_2023-05.tif", "NDVI_2023-06.tif", "cover.tif"]
    with rasterio.open(out / "NDVI_2023-06.tif") as file:
        assert (file.crs.to_epsg(), file.transform, file.descriptions) == (32654, TRANSFORM, ("NDVI",))
        assert (file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"], file.overviews(1)) == ("COG", [2, 4])
        assert np.isnan(file.nodata)
        assert_array_equal(file.read(1), cube.NDVI[1])
    with tifffile.TiffFile(out / "NDVI_2023-06.tif") as tiff:
        starts = [page.dataoffsets[0] for page in tiff.pages]
        assert max(page.offset for page in tiff.pages) < starts[2] < starts[1] < starts[0]


def test_overviews_average_measurements_and_never_blend_classes(exported):
    cube, out = exported
    squares = cube.NDVI[0].values.reshape(300, 2, 550, 2).transpose(1, 3, 0, 2).reshape(4, 300, 550)
    assert_allclose(read(out / "NDVI_2023-05.tif", overview_level=0), quietly(np.nanmean, squares), rtol=1e-5)
    assert set(np.unique(read(out / "cover.tif", overview_level=1))) == {*CODES, 255}


def test_classes_keep_their_names_colours_and_nodata(exported, tmp_path):
    from xml.etree import ElementTree

    cube, out = exported
    with rasterio.open(out / "cover.tif") as file:
        assert (file.dtypes, file.nodata, file.descriptions) == (("uint8",), 255, ("cover",))
        assert [file.colormap(1)[code] for code in (0, 40)] == [(16, 32, 48, 255), (0, 0, 255, 255)]
        assert_array_equal(file.read(1), cube.cover)
    rasterio.shutil.copy(out / "cover.tif", tmp_path / "seen.vrt", driver="VRT")  # GDAL writes out what it understood
    seen = ElementTree.parse(tmp_path / "seen.vrt")
    assert [seen.findall(".//Category")[code].text for code in CODES] == AWKWARD
    assert [row[1].text for row in seen.findall(".//Row")] == AWKWARD
    assert ll.open(out / "cover.tif").cover.attrs["flag_values"] == CODES


def test_the_catalog_is_valid_and_can_be_moved(exported, tmp_path):
    moved = shutil.copytree(exported[1], tmp_path / "moved")
    for name in ("catalog.json", "2023-05.json"):
        validate_stac(json.loads((moved / name).read_text()))
    june = list(pystac.Catalog.from_file(moved / "catalog.json").get_items())[1]
    assert june.properties["end_datetime"] == "2023-06-30T23:59:59Z"
    assert june.assets["NDVI"].get_absolute_href() == str(moved / "NDVI_2023-06.tif")
    assert [entry["title"] for entry in june.assets["cover"].extra_fields["classification:classes"]] == AWKWARD


@pytest.mark.parametrize("verb", [ll.stack, ll.composite])
def test_landloom_reads_its_export_back(exported, verb):
    cube, out = exported
    back = verb(ll.search(out / "catalog.json"), ["NDVI", "cover"])
    for name in ("time", "y", "x", "NDVI"):
        assert_array_equal(back[name], cube[name])
    assert_array_equal(back.cover[1], cube.cover.where(cube.cover != 255))


@pytest.mark.parametrize("period", [None, 16, "season", "month-of-year"])
def test_lazy_cubes_of_every_period_come_back_with_their_dates(tmp_path, period):
    items, _ = cloudy_archive(tmp_path, size=16)

    def make(source, bands):
        return ll.stack(source, bands) if period is None else ll.composite(source, bands, period=period)

    cube = make(save_items(tmp_path, items), ["red", "NDVI"])
    ll.export(cube, tmp_path / "out")
    back = make(tmp_path / "out/catalog.json", ["red", "NDVI"])
    xr.testing.assert_equal(back[["red", "NDVI"]], cube[["red", "NDVI"]])


@pytest.mark.parametrize(
    ("crs", "transform", "box"),
    [
        ("EPSG:4326", Affine(6, 0, -180, 0, -4.6, 92), [-180, -90, 180, 90]),
        ("EPSG:4326", Affine(0.1, 0, 177, 0, -0.1, -15), [177, -19, -177, -15]),
        ("EPSG:32760", Affine(2000, 0, 760_000, 0, -2000, 8_200_000), [179.4, -17, -179.4, -16.2]),
        ("+proj=laea +lat_0=50 +lon_0=10 +datum=WGS84", Affine(1000, 0, 0, 0, -1000, 0), [10, 49.6, 10.8, 50]),
    ],
)
def test_any_place_on_earth(tmp_path, crs, transform, box):
    cube = make_cube(months=1, crs=crs, transform=transform)
    ll.export(cube, tmp_path)
    validate_stac(item := json.loads((tmp_path / "2023-05.json").read_text()))
    assert_allclose(item["bbox"], box, atol=0.1)
    with rasterio.open(tmp_path / "NDVI_2023-05.tif") as file:
        assert file.transform.almost_equals(transform)
        assert file.crs == rasterio.CRS.from_user_input(crs)
    assert_array_equal(ll.stack(tmp_path / "catalog.json", "NDVI").NDVI, cube.NDVI)


def test_other_dimensions_types_and_names(tmp_path, monkeypatch):
    monkeypatch.setattr(geotiff, "LARGEST_PLAIN_DRAFT", 0)
    cube = make_cube()
    shares = cube.NDVI.rename(time="class").assign_coords({"class": ["a", "b", "c"]})
    floats = cube.cover.where(cube.cover != 255)
    floats.attrs = {key: value for key, value in cube.cover.attrs.items() if key != "nodata"}
    ll.export(xr.Dataset({"../a b": shares, "a_B": cube.NDVI[0].drop_vars("time") > 0.5, "codes": floats}), tmp_path)
    with rasterio.open(tmp_path / "a_b.tif") as file:
        assert file.descriptions == ("../a b_a", "../a b_b", "../a b_c")
        assert_array_equal(file.read(), shares)
    assert_array_equal(read(tmp_path / "a_B_.tif"), cube.NDVI[0] > 0.5)
    assert_array_equal(read(tmp_path / "codes.tif"), cube.cover, strict=True)
    validate_stac(json.loads((tmp_path / "item.json").read_text()))


def test_a_legend_that_outlived_its_classes_truncates_nothing(tmp_path):
    cover = make_cube().cover
    with pytest.raises(ll.InputError, match="no class codes"):
        ll.export(thirds := (cover / 3).assign_attrs(cover.attrs), tmp_path)
    ll.export(thirds.drop_attrs(deep=False), tmp_path)
    assert_array_equal(read(tmp_path / "cover.tif"), thirds)


def test_a_yearly_map_is_dated_by_its_year(tmp_path):
    ll.export(make_cube().cover.assign_coords(year=2021), tmp_path)
    assert ll.stack(ll.search(tmp_path / "catalog.json", time="2021-08"), "cover").time == np.datetime64("2021-01-01")


def test_any_file_system():
    cube = make_cube()
    ll.export(cube, "memory://exports/cogs")
    assert_array_equal(ll.stack("memory://exports/cogs/catalog.json", "NDVI").NDVI, cube.NDVI)
    fsspec.filesystem("memory").rm("exports", recursive=True)


@pytest.mark.parametrize("format", ["cog", "geozarr"])
def test_a_real_object_store(s3, tmp_path, format):  # noqa: F811
    cube, url = make_cube((20, 600)), f"{s3.bucket}/exported-{format}"
    ll.write(cube, tmp_path / "cube.zarr")
    for overwrite in (False, False, True):
        ll.export(tmp_path / "cube.zarr", url, format, storage_options=s3.options, overwrite=overwrite)
    if format == "cog":
        back = ll.stack(ll.search(f"{url}/catalog.json", storage_options=s3.options), "NDVI")
    else:
        back = ll.open(f"{url}/0", storage_options=s3.options)
    assert_array_equal(back.NDVI, cube.NDVI)
    assert ll.info(url, storage_options=s3.options)["kind"] == {"cog": "catalog", "geozarr": "geozarr"}[format]


def test_the_command_takes_a_part_to_one_file(exported, cli, tmp_path):
    cube, out = exported
    part = ["--variables", "ndvi", "--time", "2023-06", "--bbox", "139.87,37.90,139.89,37.92"]
    assert cli("export", out.parent / "cube.zarr", tmp_path / "june.tif", *part)[0] == 0
    back = ll.open(tmp_path / "june.tif")
    assert back.sizes["x"] < 200
    assert_array_equal(back.NDVI, cube.NDVI[1].sel(x=back.x, y=back.y))
    status, text = cli("export", out.parent / "cube.zarr", tmp_path / "none", "--dry-run")
    assert (status, "Writes" in text, (tmp_path / "none").exists()) == (0, True, False)
