import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio.features
import shapely
import xarray as xr
from affine import Affine
from distributed import get_task_stream
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import landloom as ll
from landloom.read.tables import read_table
from support.cubes import NORTH, UTM, WEST, cube, noise, tif, tiled, watched
from support.web import serve

PLAIN = cube(a=noise(40, 50), b=noise(40, 50, seed=1))
YEARS = cube("2019-01", a=noise(24, 8, 8, gaps=0.4))


def points(rows, cols, **columns):
    return pd.DataFrame({"x": WEST + 10 * np.array(cols) + 3.0, "y": NORTH - 10 * np.array(rows) - 8.0, **columns})


def at(table, layer):
    """A layer's values under a table's points, found by xarray."""
    places = {"x": table.geometry.x, "y": table.geometry.y} | ({"year": table.year} if "year" in layer.dims else {})
    return layer.sel({dim: xr.DataArray(values.to_numpy()) for dim, values in places.items()}, method="nearest")


def lonlat(table):
    return gpd.GeoDataFrame(
        table.drop(columns=["x", "y"]), geometry=gpd.points_from_xy(table.x, table.y), crs=UTM
    ).to_crs(4326)


@given(st.lists(st.tuples(st.integers(0, 39), st.integers(0, 49)), min_size=1, max_size=30), st.integers(5, 60))
def test_points_get_their_pixels_in_their_own_order(places, tile):
    rows, cols = np.array(places).T
    table = ll.sample(tiled(PLAIN, tile), points(rows, cols, ec=np.arange(len(rows))))
    assert list(table) == ["x", "y", "ec", "label_id", "a", "b", "geometry"]
    assert_array_equal(table.ec, table.label_id)
    assert_array_equal(table[["a", "b"]].T, PLAIN.to_dataarray().values[:, rows, cols])
    assert_array_equal(table.geometry.x, table.x)


def test_labels_may_be_in_any_crs_and_under_any_usual_names():
    own = points([3, 30], [4, 45], ec=[1, 2])
    degrees, expected = lonlat(own), PLAIN.a.values[[3, 30], [4, 45]]
    laea = degrees.to_crs(3035).geometry
    forms = [
        (degrees, None),
        (degrees.geometry, None),
        (pd.DataFrame({"Longitude": degrees.geometry.x, "LAT (deg)": degrees.geometry.y}), None),
        (pd.DataFrame({"X": degrees.geometry.x, "Y": degrees.geometry.y}), None),
        (pd.DataFrame({"Easting": laea.x, "Northing": laea.y}), "EPSG:3035"),
        (pd.DataFrame({"WKT": laea.to_wkt()}), "3035"),
        (pd.DataFrame({".geo": shapely.to_geojson(degrees.geometry.values)}), None),
        (own.rename(columns={"x": "lon", "y": "lat"}), None),
    ]
    for labels, crs in forms:
        table = ll.sample(PLAIN, labels, crs=crs)
        assert_array_equal(table.a, expected)
        assert table.crs == UTM


def test_longitudes_find_their_side_of_the_antimeridian():
    pacific = cube(pixel=1, west=178, north=2, crs="EPSG:4326", a=noise(2, 4))
    assert_array_equal(
        ll.sample(pacific, pd.DataFrame({"lon": [179.5, -179.5, 181.5], "lat": 1.5})).a, pacific.a[0, 1:]
    )


def test_labels_outside_or_on_gaps_are_counted(caplog):
    source = PLAIN.copy(deep=True)
    source.a[:2, 0], source.b[0, 0] = np.nan, np.nan
    table = ll.sample(source, points([0, 1, 2, -1, 40, np.nan], [0, 0, 0, 0, 0, 0]))
    assert table.label_id.tolist() == [1, 2]
    counts = {
        key: table.attrs["landloom"][key] for key in ("labels", "outside", "no_coordinates", "on_gaps", "incomplete")
    }
    assert counts == {"labels": 6, "outside": 2, "no_coordinates": 1, "on_gaps": 1, "incomplete": 1}


def test_only_the_chunks_that_hold_labels_are_read(tmp_path):
    PLAIN.chunk(y=10, x=10).to_zarr(tmp_path / "c.zarr", zarr_format=2)
    with serve(tmp_path) as server:
        table = ll.sample(f"{server.url}/c.zarr", points([1, 35, 36], [2, 44, 41]))
    assert_array_equal(table.a, at(table, PLAIN.a))
    assert sorted(route for route, *_ in server.log if "/a/" in route) == ["/c.zarr/a/0.0", "/c.zarr/a/3.4"]


def test_a_composite_is_computed_once_for_each_tile_with_labels():
    source = watched(cube("2020-01", a=noise(3, 40, 40), b=noise(3, 40, 40)), tile=20)
    ll.sample(source, points([1, 5, 30], [1, 9, 30]), fill="linear")
    assert len(source.runs) == 2 * 3


def test_samples_equal_the_features_that_a_map_is_made_from():
    settings = {"fill": "linear", "neighbourhood": 3, "windows": {"w": ("a", "mean", 11, 2)}, "include": ["lon"]}
    table, layers = ll.sample(YEARS, points([0, 3, 7], [0, 5, 7]), **settings), ll.features(YEARS, **settings).compute()
    assert (
        table.attrs["landloom"]["features"] == list(layers) and table.attrs["landloom"]["settings"] == layers.features
    )
    assert (table.year.tolist(), table.label_id.tolist()) == ([2019] * 3 + [2020] * 3, [0, 1, 2] * 2)
    for name in layers:
        assert_array_equal(table[name], at(table, layers[name]))


@pytest.mark.parametrize(
    "dates",
    [
        {"Year": [2020, 2019, 2025]},
        {"date": ["2020-03-04", "2019-12-31T23:00:00Z", None]},
        {"Sampling date": ["04/03/2020", "01/02/2019", "01/01/2018"]},
        {"DATE": pd.to_datetime(["2020-03-04", "2019-01-01", "2021-01-01"])},
        {"time": ["10:30", "11:00", "12:00"], "date": [20200304, 20191231, 20250101]},
    ],
)
def test_dated_labels_match_their_year(dates):
    table = ll.sample(YEARS, points([1, 2, 3], [1, 2, 3], **dates), fill="linear")
    assert (table.year.tolist(), table.attrs["landloom"]["other_dates"]) == ([2020, 2019], 1)
    assert_array_equal(table.a_m05, at(table, ll.features(YEARS, fill="linear").a_m05))


def test_dated_labels_match_their_row():
    source = cube("2020-01", a=noise(6, 4, 4))
    table = ll.sample(source, points([1, 2], [1, 2], date=["31.03.2020", "01.05.2020"]), time="rows")
    assert_array_equal(table.a, source.a.values[[2, 4], [1, 2], [1, 2]])
    with pytest.raises(ll.InputError, match="days or their months first"):
        ll.sample(source, points([1], [1], date=["02/03/2020"]), time="rows")
    with pytest.raises(ll.InputError, match="No label is dated within"):
        ll.sample(source, points([1], [1], year=[2015]))
    assert len(ll.sample(source, points([1], [1], year=[2015]), date=False)) == 1


def fields(seed, count=8):
    generator = np.random.default_rng(seed)
    corners = generator.uniform((-50, -50), (550, 450), (count, 1, 2)) + generator.normal(0, 50, (count, 6, 2))
    return gpd.GeoDataFrame(
        {"crop": np.arange(count) % 2},
        geometry=shapely.convex_hull(shapely.multipoints(corners * (1, -1) + (WEST, NORTH))),
        crs=UTM,
    )


@given(st.integers(0, 999), st.integers(9, 60))
def test_polygons_give_the_pixels_that_gdal_burns(seed, tile):
    labels = fields(seed)
    table = ll.sample(tiled(PLAIN, tile), labels)
    for number, polygon in enumerate(labels.geometry):
        burnt = rasterio.features.geometry_mask([polygon], (40, 50), Affine(10, 0, WEST, 0, -10, NORTH), invert=True)
        if burnt.any():
            assert_array_equal(table.a[table.label_id == number], PLAIN.a.values[burnt])


def test_a_plot_smaller_than_a_pixel_takes_the_one_it_lies_in():
    plots = gpd.GeoSeries(
        [shapely.box(WEST + 21, NORTH - 13, WEST + 23, NORTH - 11), shapely.Point(WEST + 1, NORTH - 1)], crs=UTM
    )
    assert_array_equal(ll.sample(PLAIN, plots.to_crs(4326)).a, PLAIN.a.values[[1, 0], [2, 0]])


def test_limits_are_seeded_and_do_not_depend_on_tiles():
    labels = fields(1, 20)
    first, again, other = (
        ll.sample(tiled(PLAIN, tile), labels, per_class=30, by="crop", seed=seed)
        for tile, seed in [(64, 0), (11, 0), (64, 1)]
    )
    assert first.crop.value_counts().tolist() == [30, 30]
    assert first.equals(again) and not first.equals(other)
    assert len(ll.sample(PLAIN, labels, n=17)) == 17


def test_random_pixels_are_whole_distinct_and_spread_evenly():
    values = noise(100, 100)
    values[:, :90] = np.nan
    table = ll.sample(tiled(cube(a=values), 32), n=400, seed=3)
    assert len(table) == table.geometry.nunique() == 400
    assert_array_equal(table.a, at(table, cube(a=values).a))
    assert table.a.notna().all() and abs((table.geometry.y > NORTH - 500).mean() - 0.5) < 0.08
    assert table.equals(ll.sample(cube(a=values), n=400, seed=3))
    assert len(ll.sample(cube(a=values), n=5000)) == 1000


def test_a_class_raster_keeps_each_field_together_across_tiles():
    codes = np.kron(np.random.default_rng(0).integers(0, 4, (8, 10)), np.ones((5, 5))).astype("uint8")
    labels = cube(crop=codes)
    labels.crop.attrs = {
        "nodata": 0,
        "flag_values": [1, 2, 3],
        "flag_meanings": "rye oat flax",
        "flag_colors": "#111111 #222222 #333333",
    }
    table = ll.sample(tiled(PLAIN, 16), labels)
    assert table.equals(ll.sample(PLAIN, labels))
    assert_array_equal(table.crop.cat.codes + 1, at(table, labels.crop))
    assert table.crop.cat.categories.tolist() == ["rye", "oat", "flax"] and len(table) == (codes > 0).sum()
    assert table.attrs["landloom"]["colors"]["crop"]["oat"] == "#222222"
    patches = sum(np.where(codes == code, 1000 * code + ndimage.label(codes == code)[0], 0) for code in (1, 2, 3))
    pairs = set(zip(table.label_id, at(table, cube(patch=patches).patch).values, strict=True))
    assert len(pairs) == table.label_id.nunique() == len(np.unique(patches)) - 1
    assert ll.sample(PLAIN, labels, per_class=9).crop.value_counts().tolist() == [9, 9, 9]


def test_a_landscape_of_one_class_is_cut_into_squares():
    table = ll.sample(tiled(cube(a=noise(64, 320)), 100), cube(water=np.zeros((64, 320), "uint8")))
    assert table.label_id.value_counts().tolist() == [64 * 64] * 5


def test_a_label_raster_on_another_grid_and_with_years(tmp_path):
    fine = np.kron(np.tile([[1, 7]], (8, 4)), np.ones((2, 2))).astype("int16")
    fine[:2] = -1
    table = ll.sample(YEARS, tif(tmp_path / "crops_2020.tif", fine, pixel=5), fill="linear", unlabelled=-1)
    assert table.crops_2020.value_counts().to_dict() == {1: 28, 7: 28} and set(table.year) == {2020}
    yields = cube("2020", "YS", harvest=noise(2, 8, 8))
    table = ll.sample(YEARS, yields, fill="linear")
    assert set(table.year) == {2020}
    assert_array_equal(table.harvest, at(table, yields.harvest[0]))


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (pd.DataFrame({"ec": [1]}), {}, "no coordinates among its columns"),
        (points([1], [1]).rename(columns={"x": "y", "y": "x"}), {}, "None of the 1 labels"),
        (points([1], [1], a=[0]), {}, "also a feature"),
        (points([1], [1]), {"crs": "utm"}, "not a CRS"),
        (points([1], [1]), {"n": 0}, "whole number"),
        (points([1], [1]), {"by": "crop", "per_class": 1}, "Unknown column"),
        (points([], []), {}, "at least one row"),
        (pd.DataFrame({"x": ["3°E"], "y": [50]}), {}, "'3°E' in column 'x'"),
        (gpd.GeoSeries([shapely.LineString([(WEST, NORTH), (WEST + 9, NORTH)])], crs=UTM), {}, "is a line"),
        (cube(west=0, crop=np.ones((2, 2), "uint8")), {}, "no labelled pixel"),
        (None, {"per_class": 3}, "needs classes"),
    ],
)
def test_bad_labels_say_what_is_wrong(labels, options, message):
    with pytest.raises(ll.InputError, match=message):
        ll.sample(PLAIN, labels, **options)


def test_the_command_writes_a_table_that_remembers_its_features(cli, tmp_path, caplog):
    ll.write(YEARS, tmp_path / "c.zarr")
    labels = tif(tmp_path / "crops_2019.tif", np.tile(np.uint16([110, 120]), (8, 4)))
    status, said = cli("sample", tmp_path / "c.zarr", labels, tmp_path / "out/s.parquet", "--fill", "linear")
    assert status == 0 and "taken to be of 2019" in caplog.text and "64 rows of 12 features" in said
    table = read_table(tmp_path / "out/s.parquet")
    assert table.attrs["landloom"]["settings"] == {"fill": "linear"} and table.crs == UTM
    assert table.crops_2019.cat.categories.tolist() == [110, 120]
    assert cli("sample", tmp_path / "c.zarr", tmp_path / "r.csv", "--random", "--n", 5, "--fill", "nearest")[0] == 0
    assert len(read_table(tmp_path / "r.csv")) == 5


def test_the_command_never_writes_over_the_labels(cli, tmp_path):
    rasters = [tif(tmp_path / f"{name}.tif", PLAIN[name].values) for name in PLAIN]
    points([1], [1]).to_csv(labels := tmp_path / "soil.csv")
    before = labels.read_bytes()
    for arguments in ([*rasters, labels], [*rasters, labels, labels], [labels], rasters):
        assert cli("sample", *arguments)[0] == 2
    assert labels.read_bytes() == before


def test_ardakan_agrees_with_rasterio(cli, data, tmp_path):
    rasters, soil = sorted(data.glob("ardakan_salinity/*.tif")), data / "ardakan_salinity/soil.csv"
    assert cli("sample", *rasters, soil, tmp_path / "s.parquet")[0] == 0
    table = pd.read_parquet(tmp_path / "s.parquet")
    assert table.attrs["landloom"]["features"] == [path.stem for path in rasters] and len(table) == 183
    for path in rasters:
        with rasterio.open(path) as file:
            assert_allclose(table[path.stem], np.ravel(list(file.sample(zip(table.x, table.y, strict=True)))))


@pytest.mark.parametrize("name", ["latin.csv", "own_ids.csv", "layers.gpkg"])
def test_labels_that_are_unreadable_or_look_like_a_sample_are_kept_too(cli, tmp_path, name):
    rasters = [tif(tmp_path / f"{layer}.tif", PLAIN[layer].values) for layer in PLAIN]
    points([1], [1], crop="blé").to_csv(tmp_path / "latin.csv", encoding="latin-1")
    points([1], [1], label_id=7).to_csv(tmp_path / "own_ids.csv")
    for layer in ("first", "second"):
        lonlat(points([1], [1])).to_file(tmp_path / "layers.gpkg", layer=layer)
    before = (tmp_path / name).read_bytes()
    status, said = cli("sample", *rasters, tmp_path / name)
    assert status == 2 and "holds other data" in said and (tmp_path / name).read_bytes() == before


@pytest.mark.parametrize("name", ["s.csv", "s.gpkg", "s.geojson", "s.parquet"])
def test_a_sample_in_any_format_trains_on_its_features_alone(cli, tmp_path, name):
    rasters = [tif(tmp_path / f"{layer}.tif", PLAIN[layer].values) for layer in PLAIN]
    points(range(20), range(20), cover=["=1+1", "<b>"] * 10, code=[1, 2] * 10).to_csv(tmp_path / "plots.csv")
    for _ in range(2):  # an earlier sample is replaced
        assert cli("sample", *rasters, tmp_path / "plots.csv", tmp_path / name)[0] == 0
    model = ll.models.Linear().fit(tmp_path / name, "cover")
    assert model.features == ["a", "b"] and model.classes == ["<b>", "=1+1"]


def test_a_label_rasters_codes_stay_classes_once_the_attrs_are_lost(tmp_path):
    labels = tif(tmp_path / "crops_2018.tif", np.tile(np.arange(1, 26, dtype="uint8"), (40, 2)))
    table = ll.sample(PLAIN, labels).astype({"crops_2018": int})
    table.attrs = {}
    schema = ll.models.Linear().examples(table, "crops_2018").schema
    assert schema.task == "classes" and schema.features == ["a", "b"]
    assert ll.models.PCA(1).examples(table).schema.features == ["a", "b"]


def test_a_cluster_gives_the_same_samples_and_zones_as_threads(tmp_path):
    ll.write(PLAIN, tmp_path / "c.zarr", tile=16)
    labels = tif(tmp_path / "cover.tif", np.tile(np.uint8([1, 1, 2, 2, 3]), (40, 10)))
    fields = lonlat(points([5, 16, 30], [5, 16, 40])).to_crs(UTM).buffer(45).to_frame("geometry")

    def tables():
        samples = [ll.sample(tmp_path / "c.zarr", given, n=200) for given in (fields, labels, None)]
        return [*samples, ll.zonal(tmp_path / "c.zarr", fields, ["mean", "median", "area"])]

    expected = tables()
    with ll.cluster("local", workers=1) as client, get_task_stream(client) as stream:
        found = tables()
    assert len(stream.data) > len(found)
    for ours, theirs in zip(found, expected, strict=True):
        pd.testing.assert_frame_equal(ours, theirs)


@pytest.mark.parametrize("fill", [np.int16(-9999), np.int16(-32768), np.finfo("float32").min])
def test_the_usual_fill_values_are_no_labels_even_if_undeclared(tmp_path, fill):
    labels = tif(tmp_path / "cover.tif", np.tile(np.array([fill, 1, 2, 1, 2], fill.dtype), (40, 10)))
    assert ll.sample(PLAIN, labels).cover.astype(float).value_counts().to_dict() == {1: 800, 2: 800}


def test_labels_that_may_not_be_of_the_features_years_are_pointed_out(tmp_path, caplog):
    ll.sample(YEARS, tif(tmp_path / "crops_2017.tif", np.tile(np.uint8([0, 1, 2, 2]), (8, 2))))
    for words in ("named after 2017, but the features are of 2019 to 2020", "all 2 years", "unlabelled=0"):
        assert words in caplog.text
    caplog.clear()
    ll.sample(YEARS, points([1], [1]), date=False)
    assert "no dates" not in caplog.text


@pytest.mark.parametrize("months", [[3, 11], ["March", "nov"]])
def test_labels_are_dated_by_columns_of_years_and_months(months):
    source = cube("2019-01", a=noise(24, 8, 8))
    found = ll.sample(source, points([1, 2], [1, 2], Year=[2019, 2020], Month=months), time="rows")
    assert_array_equal(found.a, source.a.values[[2, 22], [1, 2], [1, 2]])


def test_dated_labels_match_their_month_of_the_year():
    source = cube(a=noise(12, 8, 8)).rename(time="month").assign_coords(month=range(1, 13))
    found = ll.sample(source, points([1, 2], [1, 2], date=["2019-03-04", "2021-11-30"]), time="rows")
    assert_array_equal(found.a, source.a.values[[2, 10], [1, 2], [1, 2]])


def test_a_column_of_row_numbers_is_not_taken_for_x(caplog):
    labels = points([1, 2], [3, 4])
    labels.insert(0, "X", [1, 2])
    assert_array_equal(ll.sample(PLAIN, labels).a, PLAIN.a.values[[1, 2], [3, 4]])
    assert "x and y are preferred" in caplog.text


def test_unusable_columns_get_a_message():
    labels = points([1], [1], when=np.nan)
    with pytest.raises(ll.InputError, match="'when' holds no date"):
        ll.sample(YEARS, labels, date="when")
    with pytest.raises(ll.InputError, match="two columns called 'x'"):
        ll.sample(PLAIN, labels[["x", "y", "x"]])


def test_degrees_are_not_taken_for_metres_at_the_origin_of_a_world_map():
    world = cube(pixel=1e5, west=-1e6, north=8e6, crs="EPSG:3857", a=noise(100, 40))
    labels = pd.DataFrame({"x": [5.5], "y": [50.5]})
    with pytest.raises(ll.InputError, match="could be degrees"):
        ll.sample(world, labels)
    assert ll.sample(world, labels, crs=4326).a[0] == world.a[14, 16]


def test_geojson_in_metres_is_not_taken_for_degrees(tmp_path):
    (tmp_path / "p.geojson").write_text(gpd.GeoSeries([shapely.Point(WEST + 35, NORTH - 15)]).to_json())
    for crs in (None, UTM):
        assert ll.sample(PLAIN, tmp_path / "p.geojson", crs=crs).a[0] == PLAIN.a[1, 3]
