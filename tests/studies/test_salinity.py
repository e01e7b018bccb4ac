import json

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA

import landloom as ll
from landloom.cube.applying import calculate
from landloom.studies.frame import Study
from landloom.studies.salinity import demo, scoring
from landloom.studies.salinity.samples import gather, read_layers
from landloom.studies.salinity.spectra import ASTER, COMMON, find_bands, spectra
from support.archives import ORIGIN, make_item
from support.surfaces import provider


def survey(rows=60, seed=0):
    """Landsat's integers, and an EC that follows the blue band."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        rng.integers(9000, 16_000, (rows, 6)), columns=["Blue", "Green", "Red", "NIR", "SWIR1", "SWIR2"]
    )
    return table.assign(
        **{"EC (dS/m)": (table.Blue - 8000) / 100 + rng.normal(0, 2, rows), "pH": rng.normal(7, 1, rows)}
    )


def test_the_demo_maps_its_plain(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(scoring, "BLOCKS", 6)
    assert cli("study", "salinity", "--demo", "--out", tmp_path)[0] == 0
    found, truth = ll.open(tmp_path / "map.zarr").compute(), demo.plain()[1]
    assert 1 - ((found.prediction - truth) ** 2).mean() / truth.var() > 0.85
    assert found.lower.min() >= 0
    assert ((found.lower <= truth) & (truth <= found.upper)).mean() > 0.85
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    r2 = {name: scores["metrics"]["r2"] for name, scores in metrics["scores"].items()}
    assert "blocks" in metrics["protocol"]
    assert r2[scoring.MEAN] < 0 < r2[metrics["model"]] == max(r2.values())
    assert "synthetic" in (tmp_path / "report.html").read_text()


def test_the_papers_features_for_aster():
    bands = pd.DataFrame(np.random.default_rng(0).uniform(0.1, 0.3, (50, 9)), columns=ASTER)
    bands = bands.add(np.linspace(0, 0.3, 50), axis=0)
    found = spectra(bands)
    made = calculate(found.formulas, dict(bands.items()))
    assert len(found.paper) == 17
    expected = {
        "NDVI": (bands.vnir3 - bands.vnir2) / (bands.vnir3 + bands.vnir2),
        "SUB48": bands.swir1 / bands.swir5,
        "SUM48": bands.swir1 + bands.swir5,
        "SUM19": bands.vnir1 + bands.swir6,
        "NDVI48": (bands.swir1 - bands.swir5) / (bands.swir1 + bands.swir5),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(made[name], values, atol=1e-5)
    for name, part in (("PC1_VNIR", bands.iloc[:, :3]), ("PC1_SWIR", bands.iloc[:, 3:]), ("PC1", bands)):
        first = PCA(1).fit_transform((part - part.mean()) / part.std(ddof=0))[:, 0]
        np.testing.assert_allclose(made[name], first * np.sign(first[-1]), atol=1e-3)


@pytest.mark.parametrize(
    "names",
    [
        ["Blue", "Green", "Red", "Nir", "SWIR1", "SWIR 2"],
        ["blue", "green", "red", "nir08", "swir16", "swir22"],
        ["B02", "B03", "B04", "B08", "B11", "B12"],
        [f"LC08_L2SP_162038_SR_B{n}" for n in range(2, 8)],
        [f"SR_B{n}" for n in (1, 2, 3, 4, 5, 7)],
    ],
)
def test_bands_are_known_by_any_usual_name(names):
    assert find_bands(["DEM", "measured", *names[::-1]]) == dict(zip(names, COMMON, strict=True))


def test_bare_numbers_are_never_guessed():
    assert find_bands([f"b{n}" for n in range(1, 8)]) == {}


def test_tables_of_bands_need_no_raster(tmp_path, monkeypatch):
    monkeypatch.setattr(scoring, "PAPER_SPLITS", 3)
    first = survey()
    first.to_csv(tmp_path / "a.csv", sep=";", decimal=",", index=False)
    survey(seed=1).rename(columns={"EC (dS/m)": "Salinity"}).to_csv(tmp_path / "b.csv", index=False)
    result = ll.studies.salinity(tmp_path, out=tmp_path / "out", paper=True)
    metrics, ec = result.metrics, first["EC (dS/m)"]
    assert metrics["protocol"] == "one random split into 36 to train, 12 to validate and 12 to test"
    assert metrics["scores"][scoring.LINEAR]["metrics"]["r2"] > 0.95
    assert metrics["correlations"]["red"]["r"] == pytest.approx(np.corrcoef(first.Red, ec)[0, 1], abs=1e-5)
    assert metrics["statistics"]["blue"]["mean"] == pytest.approx(first.Blue.mean() * 2.75e-5 - 0.2, abs=1e-6)
    assert "× blue" in metrics["equation"]
    assert "pH" not in result.model.features
    assert metrics["other_surveys"]["b"]["target"] == "Salinity"
    assert not (tmp_path / "out/map.zarr").exists()


def test_a_blocks_own_values_never_reach_its_predictions():
    table = survey(40).assign(x=np.arange(40) * 1000.0, y=0.0)
    changed = table.assign(**{"EC (dS/m)": table["EC (dS/m)"] + 500 * (table.x < 5000)})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scoring, "BLOCKS", 4)
        before, after = (scoring.on_blocks(gather("a", t, None, None, None)).predictions for t in (table, changed))
    np.testing.assert_allclose(before.iloc[:5, 1:], after.iloc[:5, 1:], 1e-5)
    assert (after[scoring.MEAN][20:] > before[scoring.MEAN][20:] + 50).all()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (survey(10), "needs at least 20"),
        (survey().assign(**{"EC (dS/m)": [-999.0, *range(59)]}), "impossible EC"),
        (survey().assign(**{"EC (dS/m)": ["high", *range(59)]}), "'high', which is not a number"),
        (survey().assign(ECe=1.0), "Name one with --target"),
        (survey()[["EC (dS/m)", "pH"]], "no band columns"),
    ],
)
def test_unusable_samples_are_named(table, message):
    with pytest.raises(ll.InputError, match=message):
        gather("soil", table, None, None, None)


def test_an_area_and_dates_come_from_the_archive(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    keys = ("blue", "green", "red", "nir08", "swir16", "swir22")
    bands = {key: rng.integers(9000, 16_000, (32, 32), "u2") for key in keys}
    bands["qa_pixel"] = np.full((32, 32), 21824, "u2")
    items = [make_item(tmp_path, "L8", "2023-07-04", bands, collection="landsat-c2-l2", pixel=30)]
    with provider(tmp_path, items, monkeypatch) as searches:
        layers = read_layers(Study("salinity", (), tmp_path / "out", bbox=items[0]["bbox"], time="2023"))
    steps = np.arange(32)
    points = pd.DataFrame({"x": ORIGIN[0] + 30 * steps + 15, "y": ORIGIN[1] - 30 * steps - 15, "clay": steps})
    samples = gather("soil", points, layers, "Clay", None)
    assert (searches[0]["collections"], samples.target) == (["landsat-c2-l2"], "clay")
    np.testing.assert_allclose(samples.table.nir, bands["nir08"].diagonal() * 2.75e-5 - 0.2, atol=1e-6)
