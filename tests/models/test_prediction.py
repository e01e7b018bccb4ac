"""Maps, through Python and the command line."""

import gc
import json
import subprocess
import sys
import tracemalloc

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import landloom as ll
from landloom.clusters.sharing import pack
from landloom.grid import Window
from landloom.models import MLP, Forest, Linear, running
from landloom.models.prediction import plan_prediction
from support.learning import FEATURES, as_cube, plots


@pytest.fixture(scope="module")
def model():
    return MLP(8).fit(plots(), "kind", FEATURES, colors={"crop": "#ffff00"})


@pytest.fixture
def store(tmp_path):
    """40 by 50 pixels, of which the top 16 rows and four more pixels are missing."""
    cube = as_cube(plots(2000, seed=1), FEATURES, width=50)
    cube["a"][:16], cube["c"][20, 20:24] = np.nan, np.nan
    ll.write(cube, tmp_path / "features.zarr", tile=16, progress=False)
    return tmp_path / "features.zarr"


def test_a_map_does_not_depend_on_tiles_or_memory_and_compiles_once(model, store, tmp_path):
    running._compile.cache_clear()
    expected = ll.predict(model, ll.open(store).compute(), extra=["probability"]).compute()
    for tile, memory in (7, "1GB"), (64, "5kB"):
        with dask.config.set({"landloom.task_memory": memory}):
            ll.write(ll.predict(model, store, extra=["probability"]), tmp_path / f"{tile}.zarr", tile=tile)
        for name, layer in xr.open_zarr(tmp_path / f"{tile}.zarr", mask_and_scale=False).items():
            np.testing.assert_array_equal(layer, expected[name])
    assert running._compile.cache_info().currsize == 1


def test_classes_have_names_colours_and_confidence_and_losses_are_reported(model, store, tmp_path):
    written = ll.write(ll.predict(model, store), tmp_path / "map.zarr")
    found = xr.open_zarr(tmp_path / "map.zarr")
    assert "40.2% of 2,000 pixels lacked a feature" in str(written)
    assert written.tally["lost"] == found.prediction.isnull().sum() == found.confidence.isnull().sum() == 804
    assert found.prediction.flag_meanings == "crop grass wet_forest"
    assert found.prediction.flag_colors.startswith("#ffff00 #")
    assert found.confidence.min() > 1 / 3
    assert found.odc.geobox == ll.open(store).odc.geobox
    assert not (tmp_path / "map.zarr/prediction/c/0").exists()


@pytest.mark.parametrize("codes", [[0, 1, 2], [10, 20, 255], [1110, 9120, 70_000], [-1, 0, 1]], ids=str)
def test_whole_labels_are_the_maps_own_codes(codes):
    table = plots().assign(code=lambda t: np.array(codes)[pd.factorize(t.kind)[0]])
    found = ll.predict(Forest(10).fit(table, "code", FEATURES), as_cube(table, FEATURES)).prediction
    assert np.mean(found.values.ravel() == table.code) > 0.98
    assert found.nodata not in found.flag_values == codes


def test_a_job_resumes_and_new_weights_redo_it(model, store, tmp_path):
    out = tmp_path / "map.zarr"
    model.save(tmp_path / "model")
    assert ll.write(ll.predict(model, store), out).tiles == 12
    assert ll.write(ll.predict(tmp_path / "model", store), out).tiles == 0
    again = MLP(8, seed=1).fit(plots(), "kind", FEATURES)
    assert ll.write(ll.predict(again, store), out).tiles == 12
    np.testing.assert_array_equal(ll.open(out).confidence, ll.predict(again, store).confidence)
    with pytest.raises(ll.InputError, match="overwrite"):
        ll.write(ll.predict(Linear().fit(plots(), "value", FEATURES), store), out)


def test_finished_tasks_leave_no_pixels_behind(model, tmp_path):
    ll.write(as_cube(plots(90_000), FEATURES, width=300), tmp_path / "features.zarr")
    task = plan_prediction(model, tmp_path / "features.zarr").task(0, Window(0, 0, 300, 300), ["prediction"])
    task()
    gc.disable()  # a cycle of references would keep them until the next collection
    tracemalloc.start()
    try:
        for _ in range(10):
            task()
        assert tracemalloc.get_traced_memory()[0] < 2 * 4 * 4 * 90_000  # jax keeps its last input until the next call
    finally:
        tracemalloc.stop()
        gc.enable()


def test_a_lazy_map_keeps_the_model_that_it_was_given(store):
    model = Linear()
    model.fit(plots(), "value", FEATURES)
    before, expected = ll.predict(model, store), ll.predict(model, store).compute()
    model.fit(plots(), "trees", FEATURES)
    xr.testing.assert_equal(before.compute(), expected)


def test_a_model_fills_gaps_as_in_training_and_maps_each_year():
    months = pd.date_range("2020-01", periods=24, freq="MS")
    cube = (as_cube(plots(40), ["a"]) + xr.DataArray(np.arange(24, dtype="f4"), {"time": months})).transpose(
        "time", ...
    )
    cube["a"][14] = np.nan
    table = plots().rename(columns={"a": "a_m03"}).assign(value=lambda t: 2 * t.a_m03)
    assert ll.predict(Linear().fit(table, "value", ["a_m03"]), cube).prediction.sel(year=2021).isnull().all()
    table.attrs["landloom"] = {"features": ["a_m03"], "settings": ll.features(cube, fill="linear").attrs["features"]}
    found = ll.predict(Linear().fit(table, "value"), cube).prediction
    assert found.dims == ("year", "y", "x")
    np.testing.assert_allclose(found, 2 * np.stack([cube.a[2], cube.a[13] + 2 * 28 / 59]), atol=1e-3)


def test_tasks_on_a_cluster_carry_no_weights(store, tmp_path):
    from distributed import Client

    forest = Forest(30).fit(plots(), "value", FEATURES)
    plan = plan_prediction(forest, store)
    assert len(pack(plan.task(0, Window(0, 0, 16, 16), ["prediction"]), {})) < forest.weights["value"].nbytes / 2
    with Client(processes=False, n_workers=2, threads_per_worker=1, dashboard_address=None, protocol="inproc://"):
        ll.write(plan, tmp_path / "map.zarr")
    np.testing.assert_array_equal(ll.open(tmp_path / "map.zarr").prediction, ll.predict(forest, store).prediction)


def test_train_evaluate_and_predict_from_the_command_line(cli, store, tmp_path):
    table, folder, out = tmp_path / "plots.parquet", tmp_path / "model", tmp_path / "map.zarr"
    plots()[[*FEATURES, "value", "x", "y"]].to_parquet(table)
    choice = ["--model", "mlp", "--target", "value", "--hidden", "6,4", "--set", "activation=tanh", "--folds", 3]
    assert cli("train", table, folder, *choice, "--uncertainty")[0] == 0
    assert (ll.models.load(folder).hidden, ll.models.load(folder).activation) == ((6, 4), "tanh")
    status, text = cli("evaluate", table, *choice, "--features", "a,b", "--json")
    assert status == 0
    assert json.loads(text)["metrics"]["r2"] > 0.9 > 0 > json.loads(text)["baseline"]["metrics"]["r2"]
    status, text = cli("predict", folder, store, out, "--interval", 0.9, "--applicability")
    assert (status, set(ll.open(out))) == (0, {"prediction", "lower", "upper", "applicable", "dissimilarity"})
    assert "lacked a feature" in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--model", "froest", "--target", "kind"], "Did you mean 'forest'"),
        (["--model", "mlp"], "needs a target"),
        (["--model", "som", "--hidden", "4"], "Unknown som setting 'hidden'"),
        (["--model", "mlp", "--target", "kind", "--hidden", "64;64"], "whole numbers"),
        (["--model", "mlp", "--target", "kind", "--set", "solver"], "NAME=VALUE"),
        (["--model", "mlp", "--target", "kind", "--set", "solver=lm,adam"], "Unknown solver"),
        (["--model", "xgboost", "--target", "kind", "--set", "params=3"], "params"),
        (["--model", "mlp", "--target", "kind", "--folds", "3"], "--uncertainty"),
    ],
)
def test_a_wrong_command_gets_one_message(cli, tmp_path, options, message):
    plots().to_parquet(tmp_path / "plots.parquet")
    status, text = cli("train", tmp_path / "plots.parquet", tmp_path / "model", *options)
    assert (status, message in text, (tmp_path / "model").exists()) == (2, True, False)


def test_mapping_with_a_network_imports_no_heavy_library_but_jax(model, store, tmp_path):
    model.save(tmp_path / "model")
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "landloom",
        "predict",
        tmp_path / "model",
        store,
        tmp_path / "o.zarr",
    ]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert imported & {"jax", "sklearn", "pandas", "xarray", "optax", "xgboost", "distributed"} == {"jax"}


def test_flanders_runs_from_stac_to_a_crop_map(data, tmp_path):
    scenes, crops = (
        ll.search(data / "s2_l2a_flanders/stac/items.json", time="2018"),
        data / "s2_l2a_flanders/crops_2018.tif",
    )
    layers = ll.features(ll.composite(scenes, ["NDVI", "nir", "swir16"]), fill="linear")
    fields = ll.sample(layers, crops)
    result = ll.evaluate(MLP(), fields, "crop")
    assert result.predictions.fold.groupby(fields.label_id).nunique().max() == 1
    assert result["accuracy"] > result.baseline["accuracy"] + 0.1
    ll.write(ll.predict(Forest(20).fit(fields, "crop"), layers), tmp_path / "map.zarr")
    mapped, registered = ll.open(tmp_path / "map.zarr").prediction.values, ll.open(crops).crop.values
    known = np.isin(registered, fields.crop.unique())
    assert known.sum() > 2000
    assert np.mean(mapped[known] == registered[known]) > 0.99  # on its own training pixels: they are in place
