"""The NDVI study, on synthetic basins."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from sklearn.linear_model import Ridge

import landloom as ll
from landloom.studies.frame import Study
from landloom.studies.ndvi import networks, ridge
from landloom.studies.ndvi.demo import make_demo
from landloom.studies.ndvi.layers import read_layers
from landloom.studies.ndvi.rows import divide, pose, rows_for
from landloom.studies.roles import role_of
from support.archives import make_item
from support.planetary import planetary_computer


@pytest.fixture(scope="module")
def basin(tmp_path_factory):
    make_demo(folder := tmp_path_factory.mktemp("basin"), shape=(6, 8), years=13)
    return folder


@pytest.fixture
def few_networks(monkeypatch):
    monkeypatch.setattr(networks, "NODES", (4,))
    monkeypatch.setattr(networks, "ACTIVATIONS", [("tanh", "linear"), ("logistic", "tanh")])
    monkeypatch.setattr(networks, "LEFT_OUT", [()])


def altered(basin, folder, name, change):
    shutil.copytree(basin, folder)
    for path in folder.glob(f"{name}.tif"):
        with rasterio.open(path, "r+") as file:
            if file.count > 1:
                file.write(change(file.read()))
    return folder


def task_of(inputs, tmp_path, lead=0):
    return pose(read_layers(Study("ndvi", inputs, tmp_path / "out")), 3, lead)


def test_the_demo(cli, tmp_path):
    status, said = cli("study", "ndvi", "--demo", "--out", tmp_path)
    assert status == 0 and "Synthetic data" in said
    metrics, page = json.loads((tmp_path / "metrics.json").read_text()), (tmp_path / "report.html").read_text()
    assert "synthetic" in page and page.count("<img") == 4
    tried = pd.DataFrame(metrics["networks"])
    assert tried.stage.value_counts()[["network", "network with landscape"]].tolist() == [20, 20]
    assert set(tried.groupby("landscape").size()) == {24}

    scores = {name: found["metrics"]["rmse"] for name, found in metrics["scores"].items()}
    assert metrics["chosen"] == min(metrics["validation_rmse"], key=metrics["validation_rmse"].get)
    assert scores[metrics["chosen"]] < 0.75 * scores["climatology"]
    march = ll.open(tmp_path / "demo-inputs/ndvi/ndvi.tif").ndvi[2::12].values  # from 2000
    train, test = (np.array(metrics["years"][part]) - 2000 for part in ("training", "test"))
    cube = xr.open_zarr(tmp_path / "map.zarr")
    guesses = {"climatology": march[train].mean(axis=0), "persistence": march[test - 1]}
    for name, guess in (guesses | {metrics["chosen"]: cube.prediction.sel(year=test + 2000).values}).items():
        assert scores[name] == pytest.approx(np.sqrt(np.mean((guess - march[test]) ** 2)), rel=1e-4)
    again = ll.predict(tmp_path / "model", tmp_path / "features.zarr").prediction
    np.testing.assert_allclose(again, cube.prediction, atol=1e-5)


def test_the_test_years_choose_nothing(basin, tmp_path, few_networks):
    def scrambled(values):
        values[12 * 9 :] = np.random.default_rng(0).uniform(0.2, 0.9, values[12 * 9 :].shape)
        return values

    first = ll.studies.ndvi(basin, out=tmp_path / "a")
    second = ll.studies.ndvi(altered(basin, tmp_path / "in", "ndvi", scrambled), out=tmp_path / "b")
    assert first.metrics["years"]["test"] == [2009, 2010, 2011, 2012]
    for key in ("validation_rmse", "chosen", "windows"):
        assert first.metrics[key] == second.metrics[key]
    assert [row["best"] for row in first.metrics["networks"]] == [row["best"] for row in second.metrics["networks"]]
    xr.testing.assert_equal(*(run.map.prediction.sel(year=slice(2008)) for run in (first, second)))


def test_the_papers_protocol_chooses_on_the_test_years_and_says_so(basin, tmp_path, few_networks):
    result = ll.studies.ndvi(basin, out=tmp_path, paper=True, month="apr")
    shared = [row["rmse"] for row in result.metrics["networks"] if row["landscape"] is None]
    assert result.metrics["scores"][result.metrics["chosen"]]["metrics"]["rmse"] == pytest.approx(min(shared))
    assert result.model.kind == "mlp" and result.metrics["month"] == 4
    assert "optimistic" in (tmp_path / "report.html").read_text()


def test_climatology_makes_the_map_when_nothing_beats_it(basin, tmp_path, few_networks):
    def timeless(values):
        """Noise in 2001 to 2006, and its mean from then on."""
        years = np.random.default_rng(0).uniform(0.3, 0.8, (13, 12, 6, 8))
        years[7:] = years[1:7].mean(axis=0)
        return years.reshape(values.shape)

    result = ll.studies.ndvi(altered(basin, tmp_path / "in", "ndvi", timeless), out=tmp_path / "out")
    np.testing.assert_allclose(result.map.prediction[-1], result.map.climatology, atol=1e-6)
    assert result.metrics["chosen"] == "climatology" and result.finding.startswith("No model beat climatology")


def test_a_lead_hides_the_later_months(basin, tmp_path):
    def last_february_on(values):
        values[-11:] *= 0.9
        return values

    predicted = []
    for inputs in (basin, altered(basin, tmp_path / "in", "*", last_february_on)):
        task = task_of(inputs, tmp_path, lead=2)
        rows = rows_for(task, task.observed_years[:8], task.observed_years[:8])
        model, _ = ridge.fit_ridge(task, rows)
        predicted.append(np.c_[model.predict(rows.table), rows.table[rows.inputs]])
    np.testing.assert_array_equal(*predicted)


def test_the_ridge_is_scikit_learns(basin, tmp_path):
    task = task_of(basin, tmp_path)
    rows = rows_for(task, task.observed_years[:8], task.observed_years[:8])
    model, penalty = ridge.fit_ridge(task, rows)
    train, names = rows.of(rows.training), model.features[1:]
    scale = train[names].std(ddof=0)
    peer = Ridge(penalty * len(train)).fit(train[names] / scale, train.ndvi - train.climatology)
    expected = rows.table.climatology + peer.predict(rows.table[names] / scale)
    np.testing.assert_allclose(model.predict(rows.table), expected, atol=1e-5)


def test_bavaria_is_read_as_it_lies(data, tmp_path):
    task = task_of(data / "bavaria_ndvi_climate", tmp_path)
    fitting, validation, test = divide(task.observed_years)
    assert (fitting[0], validation, test[0], test[-1]) == (1992, [2004, 2005, 2006, 2007], 2008, 2015)
    rows = rows_for(task, fitting + validation, fitting + validation)
    assert (len(rows.of(rows.training)), len(rows.of(test)), len(rows.inputs)) == (19_708, 9_856, 10)


def test_an_area_and_dates_come_from_the_archives(cli, tmp_path, monkeypatch, few_networks):
    rng, root = np.random.default_rng(0), tmp_path / "archive"
    months = pd.date_range("2000-01", "2009-12", freq="MS")
    rain = rng.uniform(10, 90, (len(months), 1, 1)) + rng.uniform(0, 5, (len(months), 12, 12))
    warmth = 12 - 9 * np.cos(np.arange(len(months)) * np.pi / 6)[:, None, None] + rng.normal(0, 1, rain.shape)
    weather = xr.Dataset(
        {
            name: (("time", "lat", "lon"), v)
            for name, v in {"ppt": rain, "tmin": warmth - 5, "tmax": warmth + 5}.items()
        },
        {"time": months, "lat": 35.4 - (np.arange(12) + 0.5) / 24, "lon": 44.9 + (np.arange(12) + 0.5) / 24},
    )
    place, items = {"crs": 4326, "origin": (45, 35.3), "pixel": 0.025, "nodata": None}, []
    for step in np.flatnonzero(months.month.isin([2, 3])):
        for day, dimming in ((2, 0), (18, 500)):
            bands = {
                "250m_16_days_NDVI": np.full((12, 12), 2000 + 50 * rain[step].mean() - dimming, "i2"),
                "250m_16_days_pixel_reliability": np.zeros((12, 12), "u1"),
            }
            date = f"{months[step]:%Y-%m}-{day:02}"
            items.append(make_item(root, f"MOD13Q1.{date}", date, bands, collection="modis-13Q1-061", **place))
    heights = np.arange(144, dtype="f4").reshape(12, 12) * 10
    items.append(make_item(root, "dem", "2021-04-22", {"data": heights}, collection="cop-dem-glo-30", **place))
    cover = {"map": np.full((12, 12), 30, "u1")}
    items.append(make_item(root, "cover", "2021-01-01", cover, collection="esa-worldcover", **place))
    with planetary_computer(root, items, weather, monkeypatch):
        status, said = cli(
            "study", "ndvi", "--bbox", "45,35,45.3,35.3", "--time", "2001/2009", "--out", tmp_path / "out"
        )
    assert status == 0, said
    cube, metrics = ll.open(tmp_path / "out/map.zarr"), json.loads((tmp_path / "out/metrics.json").read_text())
    assert dict(cube.sizes) == {"year": 9, "y": 6, "x": 6}
    np.testing.assert_allclose(cube.observed[:, 3, 3], 0.2 + 0.005 * rain[14::12].mean(axis=(1, 2)), atol=2e-4)
    assert next(row["window"] for row in metrics["windows"] if row["variable"] == "prec" and row["chosen"]) == "Mar"
    mountains = [name[0] == "G" for name in cube.landscape.flag_meanings.split()]
    assert (np.array([0, *mountains])[cube.landscape.values] == (heights.reshape(6, 2, 6, 2).mean((1, 3)) > 1000)).all()


@pytest.mark.parametrize(
    ("name", "role"),
    [
        ("cru_ts4.07.1901.2022.pre.dat", "prec"),
        ("wc2.1_10m_tavg_01", "tmean"),
        ("Temperature MAX", "tmax"),
        ("NDVI3g", "ndvi"),
        ("DEM30m", "elevation"),
        ("land-cover_2005", "cover"),
        ("sunshine", None),
    ],
)
def test_roles_come_from_names(name, role):
    assert role_of(name) == role


def test_bad_input_names_its_cause(cli, basin, tmp_path):
    def refusal(*arguments):
        status, said = cli("study", "ndvi", *arguments, "--out", tmp_path / "out")
        assert status == 2 and not (tmp_path / "out/map.zarr").exists()
        return said

    assert "lacks mean temperature (tmean" in refusal(basin / "ndvi.tif", basin / "prec.tif")
    assert "Only 5 years" in refusal(basin, "--time", "2004/2008")
    assert "not a month" in refusal(basin, "--month", "13")
    assert "out of range" in refusal(basin, "--lead", "9")
    assert "scale" in refusal(altered(basin, tmp_path / "in", "ndvi", lambda values: values * 10_000))
    assert "Both" in refusal(basin, tmp_path / "in/prec.tif")
    assert "--time" in refusal("--bbox", "45,35,46,36")
