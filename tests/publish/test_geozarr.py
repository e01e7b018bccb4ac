import json
import warnings
from collections import Counter

import numpy as np
import pytest
import rioxarray  # noqa: F401
import xarray as xr
import zarr_cm
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import landloom as ll
from landloom.plan import Variable
from landloom.publish.halving import halve
from support.pictures import CODES, TRANSFORM, make_cube


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder, cube = tmp_path_factory.mktemp("geozarr"), make_cube((301, 1101), months=2)
    ll.write(cube, folder / "cube.zarr", tile=255)
    ll.export(folder / "cube.zarr", folder / "out.zarr")
    return cube, folder / "out.zarr"


def test_the_conventions_own_library_accepts_every_node(exported):
    root, level, array = (json.loads((exported[1] / node / "zarr.json").read_text()) for node in (".", "1", "2/NDVI"))
    for convention in (zarr_cm.proj, zarr_cm.spatial):
        convention.validate_group_metadata(root)
        convention.validate_group_metadata(level)
        convention.validate_array_metadata(array)
    zarr_cm.multiscales.validate_group_metadata(root)
    declared = root["attributes"]["zarr_conventions"]
    for ours, convention in zip(declared, (zarr_cm.proj, zarr_cm.spatial, zarr_cm.multiscales), strict=True):
        assert ours.items() <= convention.CMO.items()
    layout = root["attributes"]["multiscales"]["layout"]
    assert [level["spatial:shape"] for level in layout] == [[301, 1101], [151, 551], [76, 276]]
    assert array["attributes"]["spatial:transform"] == [40, 0, 400_000, 0, -40, 4_200_000]


def test_xarray_opens_each_level_in_its_place_without_warnings(exported):
    cube, out = exported
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        tree = xr.open_datatree(out, engine="zarr", decode_coords="all")
        half = xr.open_zarr(out, group="1", decode_coords="all")
    assert sorted(tree.children) == ["0", "1", "2"]
    assert_array_equal(tree["0"].NDVI, cube.NDVI)
    assert (half.rio.crs.to_epsg(), half.rio.transform()) == (32654, TRANSFORM @ Affine.scale(2))
    assert_allclose(half.NDVI, cube.NDVI.coarsen(x=2, y=2, boundary="pad").mean(), rtol=1e-6)
    assert set(np.unique(ll.open(out / "2").cover)) == {*CODES, 255}
    assert ll.info(out)["levels"] == ["0", "1", "2"]


@given(st.integers(1, 7), st.integers(1, 7), st.integers(0, 99))
def test_a_halved_class_is_the_commonest_of_those_that_are_there(height, width, seed):
    codes = np.random.default_rng(seed).choice(np.array([1, 5, 9, 255, 255], np.uint8), (height, width))
    for (row, col), chosen in np.ndenumerate(halve(codes, Variable(dtype="uint8", missing=255), blended=False)):
        votes = Counter(code for code in codes[2 * row : 2 * row + 2, 2 * col : 2 * col + 2].flat if code != 255)
        assert votes[chosen] == max(votes.values()) if votes else chosen == 255


def test_halved_integers_neither_overflow_nor_count_nodata():
    heights = np.array([[32000, 32002, -9, -9], [-9, 32004, -9, -9]], np.int16)
    assert halve(heights, Variable(dtype="int16", missing=-9), blended=True).tolist() == [[32002, -9]]


def test_an_export_does_not_name_the_folder_that_it_came_from(exported):
    out = exported[1]
    assert not [file for file in out.rglob("*.json") if out.parent.name in file.read_text()]
