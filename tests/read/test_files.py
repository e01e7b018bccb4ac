import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from odc.geo.geobox import GeoBox
from rasterio.control import GroundControlPoint

import landloom as ll
from landloom.assets import Asset
from landloom.grid import Window
from landloom.read.pixels import read_values
from support.archives import write_tif
from support.web import serve

LAYOUTS = {
    "deflate": ("u2", {"predictor": 2}),
    "signed": ("i2", {"predictor": 2}),
    "float predictor": ("f4", {"predictor": 3}),
    "double": ("f8", {"predictor": 2}),
    "lzw strips": ("u2", {"compress": "lzw", "tiled": False, "blockysize": 7}),
    "deflate strips": ("u2", {"tiled": False, "blockysize": 8, "predictor": 2}),
    "plain": ("u1", {"compress": "none"}),
    "zstd": ("i4", {"compress": "zstd"}),
    "packbits": ("u1", {"compress": "packbits"}),
    "lerc": ("f4", {"compress": "lerc"}),
    "jpeg": ("u1", {"compress": "jpeg"}),
    "15 bits": ("u2", {"nbits": 15}),
    "big-endian": ("u2", {"endianness": "big", "predictor": 2}),
    "bigtiff by band": ("u2", {"bigtiff": "yes", "interleave": "band"}),
    "sparse": ("u2", {"sparse_ok": True}),
    "sinusoidal": ("u2", {"crs": "+proj=sinu +R=6371007.181"}),
    "jpeg 2000": ("u2", {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100, "nodata": None}),
}


def gdal(path, band):
    with rasterio.open(path) as file:
        return GeoBox.from_rio(file), file.read(band, masked=True).astype("f4").filled(np.nan)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_reads_as_gdal_reads_it_from_disk_and_over_http(tmp_path, layout):
    dtype, options = LAYOUTS[layout]
    values = np.random.default_rng(0).integers(0, 250, (2, 270, 290)).astype(dtype)
    values[:, :32, :32] = 0
    path = write_tif(tmp_path / ("a.jp2" if "driver" in options else "a.tif"), values, **options)
    grid, expected = gdal(path, 2)
    window = Window(5, 3, 265, 280)
    with serve(tmp_path) as server:
        for href in path, path.replace(str(tmp_path), server.url):
            [read] = read_values([Asset(href, band=2)], grid, window)
            np.testing.assert_array_equal(read, expected[window.slices])


@pytest.fixture(scope="module")
def coarse(tmp_path_factory):
    path = write_tif(tmp_path_factory.mktemp("one") / "a.tif", np.arange(2400, dtype="u2").reshape(40, 60), pixel=20)
    return path, *gdal(path, 1)


@given(row=st.integers(-30, 90), col=st.integers(-30, 130), height=st.integers(1, 60), width=st.integers(1, 60))
def test_any_window_of_a_finer_grid_inside_the_file_or_not(coarse, row, col, height, width):
    path, grid, values = coarse
    expected = np.pad(values.repeat(2, 0).repeat(2, 1), 100, constant_values=np.nan)
    [read] = read_values([Asset(path)], grid.zoom_out(0.5), Window(row, col, height, width))
    np.testing.assert_array_equal(read, expected[100 + row :, 100 + col :][:height, :width])


def test_a_file_whose_tie_point_is_a_pixels_centre(tmp_path):
    path = write_tif(tmp_path / "a.tif", np.arange(1, 17, dtype="u2").reshape(4, 4))
    with rasterio.open(path, "r+") as file:
        file.update_tags(AREA_OR_POINT="Point")
    grid, expected = gdal(path, 1)
    fine = grid.zoom_out(0.5)
    np.testing.assert_array_equal(read_values([Asset(path)], fine, Window.whole(fine))[0, ::2, ::2], expected)
    np.testing.assert_array_equal(read_values([Asset(path)], fine, Window.whole(fine))[0, 1::2, 1::2], expected)


def test_a_read_too_large_for_once_is_split_with_the_same_result(coarse, monkeypatch):
    path, grid, _ = coarse
    for target in grid.zoom_out(2.5), grid.to_crs(6677):
        whole = read_values([Asset(path)], target, Window.whole(target))
        with monkeypatch.context() as patch:
            patch.setattr("landloom.read.pixels._LARGEST_READ_PX", 500)
            np.testing.assert_allclose(read_values([Asset(path)], target, Window.whole(target)), whole, rtol=1e-6)


def test_a_file_with_only_control_points_is_refused(tmp_path, coarse):
    points = [GroundControlPoint(row, col, 10 + col + row / 3, 50 - row) for row in (0, 4) for col in (0, 4)]
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", 4, 4, 1, dtype="uint8", gcps=points, crs=4326) as file:
        file.write(np.ones((1, 4, 4), "u1"))
    with pytest.raises(ll.InputError, match="ground control points"):
        read_values([Asset(str(tmp_path / "a.tif"))], coarse[1], Window(0, 0, 4, 4))


@pytest.mark.parametrize("tag", [-3.40282e38, -3.4e38, float(np.finfo("f4").min)])
def test_the_lowest_float_is_missing_however_its_tag_was_rounded(tmp_path, tag):
    path = write_tif(tmp_path / "a.tif", np.array([[np.finfo("f4").min, tag], [-1e30, 2]], "f4"), nodata=tag)
    np.testing.assert_array_equal(ll.open(path).a, np.array([[np.nan, np.nan], [-1e30, 2]], "f4"))
