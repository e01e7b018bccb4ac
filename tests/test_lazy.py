from dataclasses import dataclass

import numpy as np
import pytest
from odc.geo.geobox import GeoBox

from landloom.lazy import lazy_cube, plan_of
from landloom.plan import Coordinate, Plan, Variable


@dataclass(eq=False, kw_only=True)
class Ramp(Plan):
    def task(self, step, window, names):
        rows, cols = np.mgrid[window.slices].astype("f4")
        return lambda: {"a": rows + 100 * step, "still": cols, "deep": np.stack([rows, cols + step])}

    def fingerprint(self, step, window):
        return "same"


def ramp(size=10, **options):
    return Ramp(
        grid=GeoBox.from_bbox((0, 0, size, size), "EPSG:32631", resolution=1),
        variables={"a": Variable(("time",)), "still": Variable(), "deep": Variable(("time", "class"))},
        coords={
            "time": Coordinate(("time",), np.array(["2020", "2021"], "M8[ns]")),
            "class": Coordinate(("class",), np.array(["u", "v"])),
        },
        step_dim="time",
        **options,
    )


@pytest.mark.parametrize("separable", [False, True])
def test_a_cube_has_its_plans_pixels(separable):
    cube = lazy_cube(ramp(tile=4, separable=separable)).compute()
    rows, cols = np.mgrid[:10, :10]
    np.testing.assert_array_equal(cube.a, [rows, rows + 100])
    np.testing.assert_array_equal(cube.still, cols)
    np.testing.assert_array_equal(cube.deep, [[rows, cols], [rows, cols + 1]])


def test_only_an_unchanged_cube_leads_back_to_its_plan():
    cube = lazy_cube(ramp(tile=4))
    assert list(plan_of(cube).variables) == ["a", "still", "deep"]
    assert list(plan_of(cube[["still"]]).variables) == ["still"]
    assert plan_of(cube.assign_attrs(title="mine")).attrs == {"title": "mine"}
    moved, swapped = cube.assign_coords(x=cube.x + 1), cube.rename(x="y", y="x")
    for changed in cube * 2, cube.isel(time=[1]), cube.rename(a="b"), cube.compute(), moved, swapped:
        assert plan_of(changed) is None


def test_one_tile_of_a_million_is_computed_alone():
    cube = lazy_cube(ramp(size=8000, tile=8))
    assert cube.a[1, 7999, 0].compute() == 8099
