"""The climate study, on a synthetic planet."""

import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from odc.geo.geobox import GeoBox

import landloom as ll
from landloom.kernels import climate as kernels
from landloom.kernels.runtime import jit
from landloom.lazy import lazy_cube
from landloom.studies.climate import local, methods
from landloom.studies.climate.comparison import with_blocks
from landloom.studies.climate.demo import make_demo
from landloom.studies.climate.layers import read_layers
from landloom.studies.frame import Study
from support.archives import make_item, write_tif
from support.planetary import planetary_computer

PLACE = {"origin": (-180, 84), "pixel": 3, "crs": 4326, "nodata": None}


@pytest.fixture(scope="module", autouse=True)
def small_models():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(methods, "ClimateNet", partial(ll.models.ClimateNet, kernels=4, hidden=32, epochs=40, rate=0.01))
        members = [ll.models.MLP(48, solver="adam", epochs=60, holdout=0, rate=0.02, seed=seed) for seed in (0, 1)]
        patch.setattr(local, "unfitted", lambda: ll.models.Blend(members))
        yield


@pytest.fixture(scope="module")
def planet(tmp_path_factory):
    make_demo(folder := tmp_path_factory.mktemp("planet"))
    return folder


@pytest.fixture(scope="module")
def demo(tmp_path_factory, small_models):
    return ll.studies.climate(out=tmp_path_factory.mktemp("demo"), demo=True)


def features(inputs, tmp_path, **options):
    layers = read_layers(Study("climate", inputs, tmp_path / "out", **options), learning=True)
    return layers, lazy_cube(layers.plan).compute()


def test_the_demo(demo):
    accuracy = {name: scores["metrics"]["accuracy"] for name, scores in demo.metrics["scores"].items()}
    assert accuracy["local model"] > accuracy["climate network"] > accuracy["Köppen-Geiger majority"] + 0.1
    assert demo.metrics["chosen"] == "local model" and demo.finding.startswith("Synthetic")
    cube = demo.map.compute()
    land = cube.observed.values > 0
    assert land.sum() == demo.metrics["cells"]
    for layer, name in {"network": "climate network", "prediction": "local model"}.items():
        agreement = (cube[layer] == cube.observed).values[land].mean()
        assert agreement == pytest.approx(demo.metrics["in_sample"][name]["accuracy"], abs=1e-3)
    np.testing.assert_allclose(cube.fraction.values.sum(axis=0), np.where(land, 1, np.nan), atol=1e-5)
    assert set(np.unique(cube.climate_type)) == set(range(13)) and sum(demo.metrics["explained_variance"]) >= 0.9
    assert any(abs(row["learned"] - row["start"]) > 0.5 for row in demo.metrics["thresholds"])
    with open(demo.report) as page:
        assert page.read().count("<img") == 4


def test_the_saved_models_make_the_same_maps(demo):
    cube, stored = demo.map, f"{demo.out}/features.zarr"
    np.testing.assert_allclose(ll.predict(f"{demo.out}/local-model", stored).prediction, cube.fraction, atol=1e-5)
    potential, land = ll.predict(demo.model.without_biases(), stored).prediction.values, cube.observed.values > 0
    np.testing.assert_array_equal(potential[:, land].argmax(axis=0) + 1, cube.potential.values[land])


def test_mapping_and_training_compute_the_same_climate_features(demo):
    normals = np.random.default_rng(0).uniform(-20, 120, (36, 50)).astype("f4")
    in_training = kernels.normalised_climate_features(demo.model.weights, normals, lambda _, sums: sums)
    np.testing.assert_allclose(jit(kernels.climate_features)(demo.model.weights, normals), in_training, atol=1e-4)


def test_a_trained_study_maps_finer_normals(cli, demo, planet, tmp_path):
    grid = GeoBox.from_bbox((0, 0, 60, 60), "EPSG:4326", resolution=1)
    for name in ("tmean", "prec"):  # a file for each month, as WorldClim has them
        for month, layer in enumerate(ll.features(planet / f"{name}.tif", like=grid).values(), start=1):
            write_tif(tmp_path / f"in/wc_{name}_{month}.tif", layer, **PLACE | {"origin": (0, 60), "pixel": 1})
    status, said = cli("study", "climate", tmp_path / "in", "--model", demo.out, "--out", tmp_path / "out")
    assert status == 0 and "3,600 cells" in said and "even at sea" in (tmp_path / "out/report.html").read_text()
    shares, mapped = (
        json.loads((tmp_path / "out/metrics.json").read_text())["shares"],
        ll.open(tmp_path / "out/map.zarr"),
    )
    named = np.array(mapped.prediction.class_names)[mapped.prediction.values - 1]
    assert shares == pytest.approx({name: (named == name).mean() for name in demo.model.classes})
    fine, coarse = ll.open(tmp_path / "out/map.zarr").isel(y=slice(1, None, 3), x=slice(1, None, 3)), demo.map
    coarse = coarse.sel(y=fine.y, x=fine.x)
    land = coarse.observed.values > 0
    for name in ("network", "climate_type", "koppen"):
        assert (fine[name].values == coarse[name].values)[land].mean() > 0.99


def test_applying_a_study_never_replaces_it(cli, demo, planet, tmp_path):
    for more, message in {("--out", demo.out): "would be lost", ("--out", tmp_path, "--paper"): "Leave one"}.items():
        status, said = cli("study", "climate", "--demo", "--model", f"{demo.out}/model", "--overwrite", *more)
        assert (status, message in said) == (2, True), said
    assert json.loads(Path(demo.out, "metrics.json").read_text())["held_out"]


def test_the_test_blocks_choose_nothing(demo, planet, tmp_path):
    shutil.copytree(planet, tmp_path / "in")
    with rasterio.open(tmp_path / "in/igbp.tif", "r+") as file:
        codes = file.read(1)
        down, across = np.indices(codes.shape) // (3 * demo.metrics["block_cells"])
        file.write(np.where(((down + 2 * across) % 5 == 0) & (codes > 0), 16, codes), 1)
    changed = ll.studies.climate(tmp_path / "in", out=tmp_path / "out")
    assert changed.metrics["validation"] == demo.metrics["validation"]
    assert all(scores["metrics"]["accuracy"] < 0.2 for scores in changed.metrics["scores"].values())


def test_with_a_mask_the_gaps_in_the_cover_are_filled(demo, planet, tmp_path):
    shutil.copytree(planet, tmp_path / "in")
    truth = demo.map.observed.values
    write_tif(tmp_path / "in/mask.tif", (truth > 0).astype("u1"), **PLACE)
    with rasterio.open(tmp_path / "in/igbp.tif", "r+") as file:
        file.write(np.where(np.arange(360) // 3 % 10 == 0, 0, file.read()))
    cube = ll.studies.climate(tmp_path / "in", out=tmp_path / "out", paper=True).map.isel(x=slice(None, None, 10))
    assert not cube.observed.any() and ((cube.prediction > 0) == (truth[:, ::10] > 0)).all()
    assert (cube.prediction.values == truth[:, ::10])[truth[:, ::10] > 0].mean() > 0.7


def test_shares_and_a_class_map_give_the_same_cover_whatever_the_tiles(planet, tmp_path):
    with rasterio.open(planet / "igbp.tif") as file:
        counts = np.array([(file.read(1) == code).reshape(48, 3, 120, 3).sum(axis=(1, 3)) for code in range(17)], "u1")
    write_tif(tmp_path / "MCD12C1_percent.tif", counts, **PLACE)
    (one, by_map), (two, by_shares) = (
        features(planet, tmp_path),
        features([planet, tmp_path / "MCD12C1_percent.tif"], tmp_path),
    )
    for number, name in enumerate(one.cover.classes, start=1):
        other = list(two.cover.classes).index(name) + 1
        np.testing.assert_allclose(by_map[f"cover_{number:02}"], by_shares[f"cover_{other:02}"], atol=1e-6)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(by_shares.cover_12, counts[12] / counts[1:].sum(axis=0), atol=1e-6)
    two.plan.tile = 32
    xr.testing.assert_allclose(lazy_cube(two.plan).compute(), by_shares, atol=1e-4)


def test_the_world_is_read_as_it_lies(data, tmp_path):
    layers, cube = features([data / name for name in ("era5_normals", "mcd12c1_landcover", "blog_som_map")], tmp_path)
    row, col = np.nonzero(cube.cover_01.notnull().values)
    test = with_blocks(pd.DataFrame({"row": row, "col": col}), layers.block).query("fold == 0")
    assert (len(row), len(test), test.block.nunique(), len(layers.cover.classes)) == (66_416, 13_570, 206, 14)


def test_an_area_and_dates_come_from_the_archives_in_the_blogs_protocol(cli, tmp_path, monkeypatch):
    months, lon = pd.date_range("1999-01", "2002-12", freq="MS"), 10 + (np.arange(30) + 0.5) / 24
    warmth = (14 - 8 * np.cos(np.arange(48) * np.pi / 6) + 9 * (months.year < 2001))[:, None, None] + np.zeros((30, 30))
    layers = {"ppt": 0 * warmth + np.linspace(150, 0, 30), "tmin": warmth - 4, "tmax": warmth + 4, "pet": 5 * warmth}
    weather = xr.Dataset(
        {name: (("time", "lat", "lon"), np.asarray(values, "f4")) for name, values in layers.items()},
        {"time": months, "lat": lon[::-1] + 30, "lon": lon},
    )
    codes = np.tile(np.repeat(np.array([80, 10, 30, 60], "u1"), [20, 80, 80, 120]), (300, 1))
    place = {"crs": 4326, "origin": (10, 41.25), "pixel": 1 / 240}
    item = make_item(tmp_path, "cover", "2021-01-01", {"map": codes}, collection="esa-worldcover", **place)
    area = ["--bbox", "10,40,11,41", "--time", "2001/2002", "--out", tmp_path / "out"]
    with planetary_computer(tmp_path, [item], weather, monkeypatch):
        assert cli("study", "climate", *area, "--dry-run")[0] == 0 and not (tmp_path / "out").exists()
        status, said = cli("study", "climate", *area, "--paper")
    assert status == 0, said
    metrics, cube = json.loads((tmp_path / "out/metrics.json").read_text()), ll.open(tmp_path / "out/map.zarr")
    assert not metrics["held_out"] and metrics["cells"] == 24 * 22
    assert metrics["in_sample"]["climate network"]["accuracy"] > 0.9
    assert np.array(["", *cube.observed.class_names])[cube.observed.values[0, [0, 5, 12, 20]]].tolist() == [
        "", "trees", "grass", "bare",
    ]  # fmt: skip
    stored = ll.open(tmp_path / "out/features.zarr")
    assert (float(stored.tmean_m01[0, 5]), float(stored.pet_m01[0, 5])) == pytest.approx((6, 30))


def test_bad_input_names_its_cause(cli, planet, tmp_path):
    def refusal(*arguments):
        status, said = cli("study", "climate", *arguments, "--out", tmp_path / "out")
        assert status == 2 and not (tmp_path / "out/map.zarr").exists()
        return said

    normals = planet / "tmean.tif", planet / "prec.tif"
    assert "lacks land cover (landcover" in refusal(*normals)
    assert "no types-model" in refusal(*normals, "--model", planet)
    assert "larger area" in refusal(planet, "--bbox", "0,0,20,20")
    write_tif(tmp_path / "rain.tif", np.ones((4, 4), "f4"), **PLACE)
    assert "not as one series" in refusal(normals[0], tmp_path / "rain.tif", planet / "igbp.tif")
    write_tif(tmp_path / "cover.tif", np.random.default_rng(0).random((48, 120), "f4"), **PLACE)
    assert "no class codes" in refusal(*normals, tmp_path / "cover.tif")
