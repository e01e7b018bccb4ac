import logging

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import landloom as ll
from landloom.evaluation import Split
from support.learning import plots


@given(seed=st.integers(0, 99), by=st.sampled_from(["blocks", "random"]), folds=st.integers(2, 7))
def test_every_row_is_tested_once_and_no_polygon_straddles_folds(seed, by, folds):
    rng = np.random.default_rng(seed)
    fields = rng.integers(60, size=500)
    table = pd.DataFrame(rng.uniform(0, 9000, (60, 2))[fields] + rng.normal(0, 300, (500, 2)), columns=["x", "y"])
    dealt = list(Split(by, folds=folds, seed=seed)(table.assign(label_id=fields)))
    assert len(dealt) == folds
    assert sorted(np.concatenate([test for _, test in dealt])) == list(range(500))
    for train, test in dealt:
        assert not set(fields[train]) & set(fields[test])


def test_the_buffer_drops_just_the_rows_near_a_test_row():
    table = plots()
    xy, folds = table[["x", "y"]].to_numpy(), Split(block_size=10_000, buffer=2000)(table)
    assert pd.Series(folds.groups).groupby([xy[:, 0] // 10_000, xy[:, 1] // 10_000]).nunique().eq(1).all()
    assert len(set(folds.groups)) == 25
    for train, test in folds:
        np.testing.assert_array_equal(train, np.flatnonzero(cdist(xy, xy[test]).min(axis=1) >= 2000))


def test_blocks_with_a_buffer_are_the_default_where_there_are_coordinates():
    folds = Split()(plots())
    assert folds.buffer > 0
    assert 40 <= len(set(folds.groups)) <= 70
    assert np.bincount(folds.fold).min() > 20
    assert Split()(plots().drop(columns="x")).about == "10 folds of 300 random rows"


def test_coordinates_are_found_however_a_file_holds_them():
    table = plots()
    points, bare = gpd.points_from_xy(table.x, table.y), table.drop(columns=["x", "y"])
    variants = [{"POINT_X": table.x, "POINT_Y": table.y}, {"Easting (m)": table.x, "Northing (m)": table.y}]
    for columns in [*variants, {"geometry": points}, {"geometry": [point.wkt for point in points]}]:
        np.testing.assert_array_equal(Split()(bare.assign(**columns)).fold, Split()(table).fold)


def test_joined_samples_that_share_ids_are_warned_of(monkeypatch):
    warnings, table = [], plots().assign(label_id=range(300))
    monkeypatch.setattr(logging.getLogger("landloom"), "warning", warnings.append)
    Split()(pd.concat([table, table]))
    assert not warnings
    Split()(pd.concat([table, table.assign(x=table.x + 500_000)]))
    assert "give each its own numbers" in warnings[0]


def test_distances_are_metres_across_the_date_line_and_far_north():
    rng = np.random.default_rng(0)
    lon, lat = (rng.uniform(178, 182, 200) + 180) % 360 - 180, rng.uniform(70, 71, 200)
    named = pd.DataFrame({"Longitude": lon, "Latitude": lat})
    folds = Split(block_size=30_000, buffer=8000, folds=4)(named)
    located = gpd.GeoDataFrame(geometry=gpd.points_from_xy(lon, lat), crs=4326)
    np.testing.assert_array_equal(Split(block_size=30_000, buffer=8000, folds=4)(located).fold, folds.fold)
    assert 16 <= len(set(folds.groups)) <= 35  # 150 by 110 km touches at most 7 by 5 blocks
    for train, test in folds:
        a, b = (index.ravel() for index in np.meshgrid(train, test))
        assert 7950 < pyproj.Geod(ellps="WGS84").inv(lon[a], lat[a], lon[b], lat[b])[2].min() < 9500


def test_a_crs_in_feet_gets_blocks_in_metres():
    table = plots()
    feet = gpd.GeoDataFrame(geometry=gpd.points_from_xy(table.x / 0.3048, table.y / 0.3048), crs=2222)
    np.testing.assert_array_equal(Split(block_size=9000)(feet).groups, Split(block_size=9000)(table).groups)


@pytest.mark.parametrize(
    "dates",
    [
        {"Year": [2019, 2020, 2021]},
        {"time": pd.to_datetime(["2019-03-01", "2020-01-01", "2021-12-31"])},
        {"date": ["31/12/2019", "2020-01-01", "5 March 2021"]},
        {"date": [20191231, 20200101, 20210305]},
    ],
)
def test_years_are_held_out_whole(dates):
    table = pd.concat([pd.DataFrame(dates)] * 4).assign(label_id=np.arange(12) // 3)
    folds = Split("year")(table)
    assert (list(folds.groups), list(folds.fold)) == ([2019, 2020, 2021] * 4, [0, 1, 2] * 4)


def test_a_column_names_groups():
    table = plots()
    for split in Split("kind"), Split(group="Kind"), Split("group", group="kind"):
        assert [set(table.kind[test]) for _, test in split(table)] == [{"crop"}, {"grass"}, {"wet forest"}]


@pytest.mark.parametrize(
    ("settings", "change", "message"),
    [
        ({"by": "blocks"}, lambda t: t.drop(columns="y"), "need coordinates"),
        ({"by": "block"}, lambda t: t, "Did you mean 'blocks'"),
        ({"by": "group"}, lambda t: t, "needs the column"),
        ({"by": "year"}, lambda t: t, "column named year"),
        ({"by": "year"}, lambda t: t.assign(date="1/2/19"), "gives no year"),
        ({"by": "random", "group": "kind"}, lambda t: t, "one or the other"),
        ({"by": "year"}, lambda t: t.assign(date=43831), "gives no year"),
        ({"by": "year"}, lambda t: t.assign(date="31012020"), "gives no year"),
        ({"by": "random", "block_size": 5000}, lambda t: t, "one or the other"),
        ({"by": 5}, lambda t: t, "name of a column"),
        ({"folds": 2.5}, lambda t: t, "whole number"),
        ({"buffer": "1km"}, lambda t: t, "must be a distance"),
        ({"seed": -1}, lambda t: t, "0 or more"),
        ({"folds": 1}, lambda t: t, "at least 2 folds"),
        ({"block_size": 1e9}, lambda t: t, "All rows lie in one"),
        ({}, lambda t: t.assign(x=1.0, y=2.0), "All rows lie in one"),
        ({}, lambda t: t.assign(x=t.x.where(t.index > 2)), "3 rows have no coordinates"),
        ({"buffer": 1e6}, lambda t: t, "shrink the buffer"),
    ],
)
def test_an_impossible_split_says_why(settings, change, message):
    with pytest.raises(ll.InputError, match=message):
        list(Split(**settings)(change(plots())))
