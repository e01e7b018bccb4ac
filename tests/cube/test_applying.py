import numpy as np
import pytest
from scipy.ndimage import maximum_filter

import landloom as ll
from landloom.cube.applying import calculate, plan_applied, plan_formulas, plan_joined
from landloom.lazy import lazy_cube
from landloom.plan import Variable
from support.cubes import cube, noise, tiled


def brightest(pixels):
    return {"top": maximum_filter(pixels["a"], 5)}


@pytest.mark.parametrize("tile", [4, 7, 64])
def test_a_margin_leaves_no_seams(tile):
    values = noise(2, 13, 17)
    plan = plan_applied(tiled(cube("2023", a=values), tile), brightest, {"top": Variable()}, {}, step=1, margin=2)
    np.testing.assert_array_equal(lazy_cube(plan).top, maximum_filter(values[1], 5))


def test_formulas_give_the_same_for_rasters_and_columns():
    layers = {"Red": noise(6, 6), "nir": noise(6, 6, gaps=0.2, seed=1)}
    source, formulas = tiled(cube(**layers), 4), {"NDVI": "NDVI", "none": "red / (nir - nir)"}
    found = lazy_cube(plan_joined(plan_formulas(source, formulas), source))
    np.testing.assert_allclose(found.NDVI, (layers["nir"] - layers["Red"]) / (layers["nir"] + layers["Red"]), 1e-6)
    np.testing.assert_array_equal(found.NDVI, calculate(formulas, layers)["NDVI"])
    np.testing.assert_array_equal(found.Red, layers["Red"])
    assert found["none"].isnull().all()
    with pytest.raises(ll.InputError, match="'swir'"):
        calculate({"x": "swir + 1"}, layers)
