import json
import pickle
import tracemalloc
from collections import Counter

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import landloom as ll
from landloom.cube.featuring import plan_features
from landloom.grid import Window
from support.cubes import WEST, cube, noise, tif, tiled, watched

MONTHS = [f"m{month:02}" for month in range(1, 13)]


def by_month(layers, name):
    """Columns and years as one series [time, y, x]."""
    stacked = np.stack([layers[f"{name}_{month}"].values for month in MONTHS], -3)
    return stacked.reshape(-1, *stacked.shape[-2:])


@pytest.mark.parametrize(
    ("start", "freq", "steps", "names", "years"),
    [
        ("2023-05", "MS", 3, ["a_m05", "a_m06", "a_m07"], None),
        ("2022-11", "MS", 4, ["a_m11", "a_m12", "a_m01", "a_m02"], None),
        ("2020-01", "MS", 24, [f"a_{month}" for month in MONTHS], [2020, 2021]),
        ("2019-12", "QS-DEC", 8, ["a_djf", "a_mam", "a_jja", "a_son"], [2020, 2021]),
        ("2019", "YS", 3, ["a"], [2019, 2020, 2021]),
        ("2023-01-01", "16D", 4, ["a_d001", "a_d017", "a_d033", "a_d049"], None),
        ("2023-03-01", "SMS-16", 3, ["a_m03d01", "a_m03d16", "a_m04d01"], None),
        ("2023-03-09", "D", 1, ["a"], None),
    ],
)
def test_time_becomes_columns_that_never_name_a_year(start, freq, steps, names, years):
    values = noise(steps, 2, 3)
    layers = ll.features(cube(start, freq, a=values, count=np.ones((steps, 2, 3), "uint16"))).compute()
    assert list(layers) == names
    assert (layers.year.values.tolist() if "year" in layers.dims else None) == years
    assert_array_equal(np.stack([layers[name] for name in names], -3).reshape(values.shape), values)
    assert {layer.dtype for layer in layers.values()} == {np.dtype("float32")}


def test_one_month_of_a_composite_keeps_its_name():
    assert list(ll.features(cube("2023-05", a=noise(1, 2, 2)).assign_attrs(period="month"))) == ["a_m05"]


def test_layers_meet_in_the_years_that_they_share():
    ndvi, rain = cube("2018-01", ndvi=noise(36, 2, 2)), cube("2019-01", rain=noise(36, 2, 2, seed=1))
    cover = cube("2015", "YS", cover=noise(1, 2, 2)).assign_attrs(period="year")
    layers = ll.features([ndvi, rain], cover, include=["x", "lat"])
    assert layers.year.values.tolist() == [2019, 2020]
    assert_array_equal(layers.rain_m02.sel(year=2020), rain.rain.sel(time="2020-02-01"))
    assert layers.cover.dims == ("y", "x")
    assert_allclose(layers.lat, 50.552, atol=1e-3)


def test_a_year_may_start_in_any_month():
    source = cube("2019-10", a=noise(24, 2, 2))
    layers = ll.features(source, year_start="Oct")
    assert (list(layers)[:2], layers.year.values.tolist()) == (["a_m10", "a_m11"], [2020, 2021])
    assert_array_equal(layers.a_m11.sel(year=2021), source.a.sel(time="2020-11-01"))


def test_time_as_rows_joins_coarser_layers_and_normals():
    fine, monthly = cube("2020-01-01", "SMS-16", ndvi=noise(8, 2, 2)), cube("2020-02", rain=noise(6, 2, 2, seed=1))
    normals = cube(usual=noise(12, 2, 2, seed=2)).rename(time="month").assign_coords(month=range(1, 13))
    layers = ll.features(fine, monthly, normals, time="rows")
    assert_array_equal(layers.time, fine.time[2:])
    assert_array_equal(layers.ndvi, fine.ndvi[2:])
    assert_array_equal(layers.rain, monthly.rain[[0, 0, 1, 1, 2, 2]])
    assert_array_equal(layers.usual, normals.usual[[1, 1, 2, 2, 3, 3]])


def filled_by_hand(values, days, method, reach):
    result = values.copy()
    for step, *pixel in np.argwhere(np.isnan(values)):
        series = values[:, pixel[0], pixel[1]]
        near = np.flatnonzero(~np.isnan(series) & (abs(days - days[step]) <= reach))
        near = near[near < step] if method == "previous" else near
        if len(near) and method == "linear":
            result[step, *pixel] = np.interp(days[step], days[near], series[near])
        elif len(near):
            result[step, *pixel] = series[near[np.argmin(abs(days[near] - days[step]))]]
    return result


@given(
    st.sampled_from(["linear", "nearest", "previous"]),
    st.sampled_from([0.2, 0.6, 0.95]),
    st.sampled_from([None, 45]),
    st.integers(0, 99),
)
def test_gap_filling_runs_across_years_without_a_seam(method, gaps, reach, seed):
    source = cube("2019-01", a=noise(36, 3, 4, gaps=gaps, seed=seed))
    days = source.time.values.astype("M8[D]").astype(int)
    expected = filled_by_hand(source.a.values, days, method, reach or 366)
    assert_allclose(by_month(ll.features(source, fill=method, reach=reach).compute(), "a"), expected, atol=1e-6)


def test_filled_values_do_not_depend_on_the_layout_or_the_names_asked_for():
    source = cube("2019-01", a=noise(24, 3, 4, gaps=0.6))
    columns = by_month(ll.features(source, fill="linear").compute(), "a")
    assert_array_equal(ll.features(source, fill="linear", time="rows").a, columns)
    assert_array_equal(
        plan_features(source, fill="linear").task(1, Window(0, 0, 3, 4), ["a_m02"])()["a_m02"], columns[13]
    )


def test_normals_are_filled_round_the_new_year_and_classes_are_never_blended():
    values = np.full((12, 2, 2), np.nan, "float32")
    values[[1, 10]] = np.array([40, 10])[:, None, None]
    source = cube(a=values, cover=values.copy()).rename(time="month").assign_coords(month=range(1, 13))
    source.cover.attrs["flag_values"] = [10, 40]
    layers = ll.features(source, fill="linear").compute()
    assert_allclose([layers.a_m12[0, 0], layers.a_m01[0, 0]], [20, 30], atol=0.3)
    assert (layers.cover_m12[0, 0], layers.cover_m01[0, 0]) == (10, 40)


def test_filling_completes_a_year_but_does_not_make_one_up():
    source = cube("2017-08", a=noise(16, 2, 2))
    layers = ll.features(source, fill="linear").compute()
    assert_array_equal(layers.a_m12.sel(year=2018), source.a[-1])
    assert layers.a_m03.sel(year=2017).isnull().all()


@pytest.mark.parametrize("statistic", ["sum", "mean", "min", "max"])
def test_windows_cross_the_new_year(statistic):
    source = cube("2019-01", rain=noise(36, 3, 3, gaps=0.1))
    winter = ll.features(source, windows={"winter": ("rain", statistic, "Oct", 3)}, only=["winter"]).winter.compute()
    assert winter.sel(year=2019).isnull().all()
    for year in (2020, 2021):
        months = source.rain.sel(time=slice(f"{year - 1}-10", f"{year}-03"))
        assert_allclose(winter.sel(year=year), getattr(months, statistic)("time", skipna=statistic != "sum"), rtol=1e-6)


def test_a_sum_of_days_needs_its_months_whole():
    source = cube("2020-01-20", "D", rain=np.ones((400, 2, 2), "float32"))
    total = ll.features(source, windows={"january": ("rain", "sum", 1, 1)}, only=["january"]).january
    assert_array_equal(total[:, 0, 0], [np.nan, 31])


def test_normals_and_anomalies_agree_with_xarray():
    source = cube("2018-01", t=noise(48, 3, 3, gaps=0.1))
    usual = source.t.sel(time=slice("2018", "2020")).groupby("time.month").mean()
    layers = ll.features(
        source, normals="t", anomalies="t", baseline=(2018, 2020), windows={"w": ("t_anomaly", "max", 12, 1)}
    )
    layers = layers.compute()
    departures = source.t.groupby("time.month") - usual
    assert_allclose(by_month(layers, "t_normal"), usual, rtol=1e-6)
    assert_allclose(by_month(layers, "t_anomaly"), departures, atol=1e-6)
    assert_allclose(layers.w.sel(year=2019), departures[11:13].max("time"), atol=1e-6)
    assert_allclose(
        by_month(ll.features(source, time="normals", baseline=(2018, 2020)).compute(), "t"), usual, rtol=1e-6
    )


def test_the_anomalies_of_every_year_share_one_reading_of_the_normals():
    source = watched(cube("2015-01", t=noise(60, 2, 2)))
    ll.features(source, anomalies=["t"]).compute(scheduler="synchronous")
    assert len(source.runs) == 2 * 60


def test_a_model_of_anomalies_refuses_a_cube_without_its_baseline():
    source = cube("2018-01", t=noise(36, 2, 2))
    settings = plan_features(source, anomalies=["t"]).attrs["features"]
    with pytest.raises(ll.InputError, match="need the years 2018 to 2020"):
        plan_features(source.sel(time="2020"), **settings)


@given(st.sampled_from([3, 5, 7, 13]), st.integers(3, 20), st.sampled_from([0, 0.3]))
def test_neighbourhood_means_skip_gaps_and_leave_no_seams(size, tile, gaps):
    source = cube(a=noise(17, 19, gaps=gaps))
    means = ll.features(tiled(source, tile), neighbourhood=size)[f"a_mean{size}"].values
    expected = source.a.rolling(y=size, x=size, center=True, min_periods=1).mean().where(source.a.notnull())
    assert_allclose(means, expected, rtol=1e-5)
    assert_array_equal(means, ll.features(source, neighbourhood=size)[f"a_mean{size}"])


def test_decibels_are_averaged_as_power():
    power = noise(9, 9) + 0.01
    source = cube(vv=power, VH=10 * np.log10(power), hh_db=10 * np.log10(power), sigma=10 * np.log10(power))
    source.sigma.attrs["units"] = "dB"
    layers = ll.features(source, neighbourhood=3).compute()
    coarse = ll.features(source, like=cube(pixel=30, a=noise(3, 3))).compute()
    for name in ("VH", "hh_db", "sigma"):
        assert_allclose(layers[f"{name}_mean3"], 10 * np.log10(layers.vv_mean3), atol=1e-4)
        assert_allclose(coarse[name], 10 * np.log10(power.reshape(3, 3, 3, 3).mean((1, 3))), atol=1e-4)


def everything():
    codes = np.kron(np.random.default_rng(0).integers(1, 4, (10, 10)), np.ones((4, 4))).astype("uint8")
    rasters = [cube("2019-01", a=noise(24, 20, 20, gaps=0.3)), {"cover": cube(pixel=5, map=codes)}]
    settings = {
        "like": rasters[0], "resampling": {"cover": ["mode", "fractions"]}, "fill": "linear", "anomalies": ["a"],
        "windows": {"peak": ("a", "max", 5, 8)}, "neighbourhood": {"a": 3}, "include": ["lon"],
    }  # fmt: skip
    return rasters, settings


def test_recorded_settings_make_the_same_features():
    rasters, settings = everything()
    layers = ll.features(*rasters, **settings).compute()
    recorded = json.loads(json.dumps(layers.attrs["features"]))
    xr.testing.assert_identical(ll.features(rasters[0], rasters[1]["cover"], **recorded).compute(), layers)


def test_features_of_features_are_the_same_also_after_writing(tmp_path):
    rasters, settings = everything()
    layers = ll.features(*rasters, **settings)
    ll.write(layers, tmp_path / "f.zarr")
    expected = layers.compute()
    for ready in (layers, expected, tmp_path / "f.zarr"):
        for again in (ll.features(ready), ll.features(ready, **layers.attrs["features"])):
            assert list(again) == list(layers) and again.attrs == layers.attrs
        xr.testing.assert_equal(again.compute(), expected)


def test_tile_size_and_memory_change_nothing():
    rasters, settings = everything()
    whole = ll.features(*rasters, **settings).compute()
    with dask.config.set({"landloom.task_memory": 60_000}):
        xr.testing.assert_identical(ll.features(tiled(rasters[0], 13), rasters[1], **settings).compute(), whole)


def test_a_task_reads_each_step_once_and_only_what_it_needs():
    source = watched(cube("2019-01", a=noise(36, 4, 4), b=noise(36, 4, 4), c=noise(36, 4, 4)))
    window = Window(0, 0, 4, 4)
    plan = plan_features(source, fill="linear", windows={"w": ("a", "max", 1, 12)}, neighbourhood={"b": 3})
    assert not source.runs
    plan.task(1, window, list(plan.variables))()
    assert Counter(step for step, _, _ in source.runs) == Counter(range(12, 24))
    source.runs.clear()
    plan.task(1, window, ["a_m03", "c_m03"])()
    assert source.runs == [(14, window, ("a", "c"))]


def test_plain_layers_are_not_copied_and_tasks_pickle():
    source = cube("2020-01", a=noise(12, 8, 8))
    task = plan_features(source).task(0, Window(0, 0, 8, 8), ["a_m02"])
    assert np.shares_memory(task()["a_m02"], source.a.values)
    assert_array_equal(pickle.loads(pickle.dumps(task))()["a_m02"], source.a[1])


def test_a_long_window_stays_within_the_memory_of_a_task(tmp_path):
    ll.write(cube("2020-01-01", "D", rain=np.ones((91, 256, 256), "float32")), tmp_path / "rain.zarr")
    with dask.config.set({"landloom.task_memory": "4MB"}):
        task = plan_features(tmp_path / "rain.zarr", windows={"w": ("rain", "sum", 1, 3)}).task(
            0, Window(0, 0, 256, 256), ["w"]
        )
    tracemalloc.start()
    total, peak = task()["w"], tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (total == 91).all() and peak < 6e6


def test_a_fingerprint_follows_the_steps_that_may_fill_a_year():
    def fingerprints(changed, **settings):
        values = noise(48, 2, 2)
        values[changed] += 1
        plan = plan_features(watched(cube("2018-01", a=values)), **settings)
        return np.array([plan.fingerprint(step, Window(0, 0, 2, 2)) for step in range(4)])

    assert (fingerprints([14]) != fingerprints([])).tolist() == [False, True, False, False]
    assert (fingerprints([14], fill="linear") != fingerprints([], fill="linear")).tolist() == [True, True, True, False]


def test_grids_equal_within_rounding_are_one(tmp_path):
    assert list(ll.features(tif(tmp_path / "a.tif", noise(4, 4)), cube(west=WEST + 1e-4, b=noise(4, 4)))) == ["a", "b"]


def test_rasters_with_the_same_layers_can_be_named():
    first, second = cube(vv=noise(2, 2), vh=noise(2, 2)), cube(vv=noise(2, 2, seed=1), vh=noise(2, 2))
    layers = ll.features({"before": first, "after": second})
    assert list(layers) == ["before_vv", "before_vh", "after_vv", "after_vh"]
    assert_array_equal(layers.after_vv, second.vv)


MONTHLY = cube("2020-01", a=noise(12, 2, 2))
IRREGULAR = cube(a=noise(90, 2, 2)).assign_coords(time=pd.date_range("2020-01-01", periods=90, freq="11D"))


@pytest.mark.parametrize(
    ("rasters", "settings", "message"),
    [
        ([], {}, "No raster"),
        ([42], {}, "not a cube"),
        ([MONTHLY, MONTHLY], {}, "Two layers give the feature 'a_m01'"),
        ([MONTHLY, cube(west=WEST + 5, b=noise(2, 2))], {}, "different grids.*like="),
        ([MONTHLY, cube("2023-01", b=noise(12, 2, 2))], {}, "share no year"),
        ([IRREGULAR], {}, "differ from year to year"),
        ([cube(a=noise(3, 2, 2))], {}, "no date"),
        ([MONTHLY], {"fill": "lineer"}, "Did you mean 'linear'"),
        ([MONTHLY], {"neighborhood": 3}, "Did you mean 'neighbourhood'"),
        ([MONTHLY], {"neighbourhood": 4}, "odd number"),
        ([MONTHLY], {"windows": {"w": "a"}}, "Write it as"),
        ([MONTHLY], {"windows": {"w": ("b", "sum", 1, 2)}}, "Unknown layer in windows= 'b'"),
        ([MONTHLY], {"windows": {"w": ("a", "sum", 11, 2)}}, "never has all the months"),
        ([MONTHLY], {"resampling": {"b": "mean"}}, "Unknown layer"),
        ([MONTHLY], {"only": ["a_m13"]}, "Unknown feature"),
    ],
)
def test_bad_requests_say_what_is_wrong(rasters, settings, message):
    with pytest.raises(ll.InputError, match=message):
        ll.features(*rasters, **settings)


def test_bavarian_rain_and_ndvi_as_the_ndvi_study_needs_them(data):
    folder = data / "bavaria_ndvi_climate"
    rasters = {"ndvi": folder / "ndvi_gimms3g_halfmonthly.tif", "prec": folder / "cru_prec_1991_2020.tif"}
    windows = {"march": ("ndvi", "max", 3, 3), "rain": ("prec", "sum", 10, 3)}
    layers = ll.features(rasters, like=rasters["ndvi"], windows=windows, only=list(windows))
    assert layers.year.values.tolist() == list(range(1991, 2016))
    found = layers.sel(year=2003).sel(x=11.3, y=49.1, method="nearest").compute()
    for name, (layer, statistic, _, _) in windows.items():
        period = {"march": "2003-03", "rain": "2002-10/2003-03"}[name]
        series = ll.open(rasters[layer], time=period).to_dataarray().sel(x=11.3, y=49.1, method="nearest")
        assert_allclose(found[name], getattr(series, statistic)(), rtol=1e-6)


def test_time_as_rows_joins_runs_of_days_and_hours_by_the_period_that_holds_each_date():
    def joined(lead, start, freq, steps):
        counted = cube(start, freq, b=np.arange(steps, dtype="float32")[:, None, None] + np.zeros((2, 2)))
        return ll.features(cube("2020-01-01", lead, a=noise(8, 2, 2)), counted, time="rows").b[:, 0, 0].values.tolist()

    assert joined("6h", "2020-01-01", "6h", 8) == list(range(8))
    assert joined("6h", "2020-01-01", "12h", 3) == [0, 0, 1, 1, 2, 2]
    assert joined("D", "2020-01-02", "3D", 2) == [0, 0, 0, 1, 1, 1]
    assert joined("D", "2020-01-02 10:30", "3D", 2) == [0, 1]


def test_layers_of_text_or_dates_are_no_features():
    source = cube(a=noise(2, 2), note=np.full((2, 2), "dry"), seen=np.full((2, 2), "2020-01-01", "M8[ns]"))
    assert list(ll.features(source)) == ["a"]
