"""Cubes of features among the rasters of `features`."""

import json

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import landloom as ll
from support.cubes import WEST, cube, noise

FIRST = cube("2019-01", a=noise(24, 8, 8, gaps=0.3), count=np.ones((24, 8, 8), "uint16"))
OTHER = cube("2019-01", b=noise(24, 8, 8, gaps=0.3, seed=1))
COARSE = cube(pixel=20, dem=noise(4, 4, seed=2))
BLANKETS = [
    {"like": COARSE, "resampling": "max"},
    {"like": COARSE, "resampling": ["min", "max"]},
    {"fill": "previous", "reach": 40},
    {"neighbourhood": 3},
    {"time": "normals", "baseline": (2019, 2019)},
    {"include": ["count", "lon"], "rename": {"a": "c"}},
    {"windows": {"peak": ("a", "max", 5, 8)}, "only": ["peak"]},
]


def assert_replayed(layers, *rasters):
    again = ll.features(*rasters, **json.loads(json.dumps(layers.attrs["features"])))
    xr.testing.assert_equal(again[list(layers)].compute(), layers.compute())


@pytest.mark.parametrize("settings", BLANKETS)
def test_the_settings_of_a_cube_of_features_do_not_reach_other_rasters(settings, tmp_path):
    ready, like = ll.features(FIRST, **settings), settings.get("like")
    ll.write(ready, tmp_path / "ready.zarr")
    expected = xr.merge([ll.features(OTHER, like=like), ready], compat="equals").compute()
    for given in (ready, tmp_path / "ready.zarr"):
        layers = ll.features(OTHER, given, like=like)
        xr.testing.assert_equal(layers.compute(), expected)
    for rasters in ([OTHER, FIRST], [ready, OTHER], [xr.merge([FIRST, OTHER])], [layers]):
        assert_replayed(layers, *rasters)


def test_each_cube_of_features_is_replayed_with_its_own_settings():
    first, second = ll.features(FIRST, fill="linear"), ll.features(OTHER, fill="previous", neighbourhood=3)
    layers = ll.features(ll.features(first, second), COARSE, like=COARSE)
    assert_replayed(layers, COARSE, OTHER, FIRST)
    assert_replayed(ll.features(ll.features(FIRST), OTHER, fill="linear"), FIRST, OTHER)


def test_a_layer_may_feed_a_cube_of_features_and_stand_beside_it():
    peak = ll.features(FIRST, fill="linear", windows={"peak": ("a", "min", 5, 8)}, only=["peak"])
    assert_replayed(ll.features(FIRST, peak), FIRST)


def test_a_cube_of_features_moves_again_by_the_method_asked_for():
    ready = ll.features(cube(a=(values := noise(8, 8))), like=COARSE, resampling="max")
    layers = ll.features(ready, like=cube(pixel=40, z=noise(2, 2)), resampling="max")
    assert_array_equal(layers.a, values.reshape(2, 4, 2, 4).max((1, 3)))


def test_a_cube_of_features_does_not_stand_in_for_like():
    with pytest.raises(ll.InputError, match="different grids"):
        ll.features(ll.features(FIRST, like=COARSE), cube(west=WEST + 5, z=noise(8, 8)))


def test_years_must_agree_with_those_of_a_cube_of_features(caplog):
    with pytest.raises(ll.InputError, match="start in months 4 and 10"):
        ll.features(ll.features(FIRST, year_start=10), OTHER, year_start=4)
    ll.features(ll.features(FIRST.sel(time="2019")), OTHER)
    assert "'a_m01' is of 2019, and is joined with layers of other years" in caplog.text
