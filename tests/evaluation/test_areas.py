import dask.array as da
import geopandas as gpd
import numpy as np
import pytest
import xarray as xr
from odc.geo.geobox import GeoBox
from odc.geo.xr import xr_coords
from pyproj import Geod

import landloom as ll
from landloom.evaluation import estimate_areas, olofsson
from support.learning import FEATURES, as_cube, plots


def test_the_worked_example_of_olofsson_and_others():
    """Section 5 of Remote Sensing of Environment 148, 42-57. Areas are hectares."""
    counts = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
    mapped, observed = (index.ravel().repeat(counts.ravel()) for index in np.indices((4, 4)))
    found = olofsson(mapped, observed, dict(enumerate(0.09 * np.array([200_000, 150_000, 3_200_000, 6_450_000]))))
    table = found.by_class
    np.testing.assert_allclose(table.area, [21_158, 11_686, 285_770, 581_386], atol=1)
    np.testing.assert_allclose(table.area_margin, [6158, 3756, 15_510, 16_282], atol=1)
    np.testing.assert_allclose(table.users_accuracy, [0.88, 0.73, 0.93, 0.96], atol=0.005)
    np.testing.assert_allclose(table.users_margin, [0.07, 0.10, 0.04, 0.02], atol=0.005)
    np.testing.assert_allclose(table.producers_accuracy, [0.75, 0.85, 0.93, 0.96], atol=0.005)
    assert (found.accuracy, found.accuracy_margin) == pytest.approx((0.95, 0.02), abs=0.005)


def test_intervals_cover_the_truth_where_cells_differ_in_size():
    rng = np.random.default_rng(0)
    sizes = rng.uniform(0.1, 1, 20_000)
    truth = (rng.random(20_000) < 0.6 * sizes).astype(int)
    mapped = np.where(rng.random(20_000) < 0.25, 1 - truth, truth)
    area, areas = sizes[truth == 1].sum(), dict(enumerate(np.bincount(mapped, sizes)))
    producers, covered = sizes[(truth == 1) & (mapped == 1)].sum() / area, []
    for _ in range(300):
        rows = np.concatenate([rng.choice(np.flatnonzero(mapped == label), 150) for label in (0, 1)])
        found = olofsson(mapped[rows], truth[rows], areas, cell_areas=sizes[rows], level=0.9).by_class.loc[1]
        covered.append(
            [
                abs(found.area - area) < found.area_margin,
                abs(found.producers_accuracy - producers) < found.producers_margin,
            ]
        )
    np.testing.assert_allclose(np.mean(covered, axis=0), 0.9, atol=0.05)


def test_a_map_in_degrees_gets_true_areas():
    grid = GeoBox.from_bbox((10, 0, 11, 80), "EPSG:4326", resolution=0.05)  # two tiles
    north = np.broadcast_to(np.arange(1600)[:, None] < 800, (1600, 20))
    legend = {"flag_values": [1, 2], "flag_meanings": "south far_north"}
    cube = xr.Dataset({"zone": (("y", "x"), da.from_array(1 + north.astype("u1")), legend)}, xr_coords(grid))
    points = gpd.points_from_xy([10.5] * 5, [5, 30, 50, 70, -20], crs=4326).to_crs(3857)
    reference = gpd.GeoDataFrame({"truth": ["South", 1, "far north", "far north", "south"]}, geometry=points)
    found = estimate_areas(cube, reference, "truth").by_class
    lon = np.linspace(10, 11, 200)
    for name, (low, high) in {"south": (0, 40), "far_north": (40, 80)}.items():
        area, _ = Geod(ellps="WGS84").polygon_area_perimeter([*lon, *lon[::-1]], [low] * 200 + [high] * 200)
        assert found.loc[name, ["mapped_area", "area"]].tolist() == pytest.approx([area / 1e6] * 2, rel=1e-4)
    with pytest.raises(ll.InputError, match="'far_north' has 1 reference samples"):
        estimate_areas(cube, reference[:3], "truth")


def test_a_census_of_a_prediction_gives_the_true_areas(tmp_path):
    table = plots()
    layers = as_cube(table, FEATURES)
    ll.write(ll.predict(ll.models.Linear().fit(table, "kind", ["a", "c"]), layers), tmp_path / "map.zarr")
    x, y = (axis.ravel() for axis in np.meshgrid(layers.x, layers.y))
    reference = gpd.GeoDataFrame(table[["kind"]], geometry=gpd.points_from_xy(x, y), crs=32631)
    found = estimate_areas(tmp_path / "map.zarr", reference, "kind")
    np.testing.assert_allclose(
        found.by_class.area, table.kind.value_counts().sort_index() * 1e-4 / 0.9996**2, rtol=1e-4
    )
    assert found.accuracy < 0.8
    with pytest.raises(ll.InputError, match="need a map of classes"):
        estimate_areas(tmp_path / "map.zarr", reference, "kind", layer="confidence")
