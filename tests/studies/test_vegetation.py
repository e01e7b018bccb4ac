import json

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest

import landloom as ll
from landloom.studies.frame import Study
from landloom.studies.vegetation import compressors, demo, scoring
from landloom.studies.vegetation.plots import Plots, read_plots
from landloom.studies.vegetation.series import BANDS, INDICES
from support.archives import make_item
from support.cubes import cube, noise, tif
from support.surfaces import provider


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    for name, value in {"SIZES": (3,), "TREES": 10, "EPOCHS": 10}.items():
        monkeypatch.setattr(compressors, name, value)
    monkeypatch.setattr(scoring, "FOLDS", 2)
    monkeypatch.setattr(scoring, "PAPER_SPLITS", 2)


def read(folder, target=None):
    return read_plots(Study("vegetation", folder, folder / "out"), target, None)


def series(points=24):
    """Two years of monthly bands at points of two kinds."""
    rng, dates = np.random.default_rng(0), pd.date_range("2022-01-01", periods=24, freq="MS")
    table = pd.MultiIndex.from_product([range(points), dates], names=["id", "date"]).to_frame(index=False)
    table[["B02", "B03", "B04", "B05", "B07", "B08"]] = rng.uniform(0.02, 0.05, (len(table), 6)) * (1, 2, 2, 3, 6, 7)
    return table.assign(label=np.where(table.id % 2, "forest", "grass"), B08=table.B08 + 0.3 * (table.id % 2))


def test_the_demo_maps_its_kinds(cli, tmp_path):
    assert cli("study", "vegetation", "--demo", "--out", tmp_path)[0] == 0
    found = ll.open(tmp_path / "map.zarr")
    names = np.array(found.prediction.attrs["class_names"])[found.prediction.values.astype(int) - 1]
    assert (names == np.array(list(demo.KINDS))[demo.kinds()]).mean() > 0.9
    assert found.latent.shape == (3, *demo.SHAPE)
    for folder, layer in (("model", "confidence"), ("encoder", "latent")):
        again = ll.predict(tmp_path / folder, tmp_path / "composite.zarr")[layer]
        np.testing.assert_allclose(again, found[layer], atol=1e-5)
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    accuracy = {row["compressor"]: row["mean"] for row in metrics["accuracy"]}
    assert (len(metrics["importance"]), "blocks" in metrics["protocol"]) == (192, True)
    assert min(accuracy[name] for name in compressors.COMPRESSORS) > 2 * accuracy[scoring.COMMONEST]
    assert "synthetic" in (tmp_path / "report.html").read_text()


def test_a_table_of_dates_gives_monthly_medians_with_gaps_filled(tmp_path):
    table = series()
    table[(table.id > 0) | (table.date.dt.month > 1)].sample(frac=1, random_state=0).to_csv(
        tmp_path / "a.csv", index=False
    )
    plots = read(tmp_path)
    rows = plots.labelled.set_index("id").sort_index()
    expected = (table.B08 / table.B03 - 1).groupby([table.id, table.date.dt.month]).median().unstack()
    expected.loc[0, 1] = expected.loc[0, [12, 2]].mean()
    assert plots.features == [f"{index}_m{month:02}" for index in INDICES for month in range(1, 13)]
    np.testing.assert_allclose(rows.filter(like="GCI_"), expected, 1e-5)
    assert rows.label.tolist() == ["grass", "forest"] * 12


def test_paper_mode_maps_by_one_of_the_papers_compressors(tmp_path):
    series(40).to_parquet(tmp_path / "series.parquet")
    metrics = ll.studies.vegetation(tmp_path, out=tmp_path / "out", paper=True).metrics
    assert metrics["protocol"] == "2 stratified random splits into 30 and 10 rows"
    assert metrics["model"]["compressor"] in compressors.PAPERS
    assert metrics["scores"]["metrics"]["accuracy"] == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.assign(**{band: t[band] * 1e4 for band in t.filter(like="B0")}), "reflectance from 0 to 1"),
        (lambda t: t[t.date.dt.month < 3], "covers 2 of the 12 months"),
        (lambda t: t.assign(label="forest"), "needs two classes"),
        (lambda t: t.assign(label=np.where(t.date.dt.year > 2022, "felled", t.label)), "more than one label"),
        (lambda t: t.drop(columns="id"), "which rows are of one point"),
        (lambda t: t[["id", "label"]], "found no imagery"),
    ],
)
def test_an_unusable_table_is_named(change, message, tmp_path):
    change(series()).to_parquet(tmp_path / "series.parquet")
    with pytest.raises(ll.InputError, match=message):
        read(tmp_path)


def test_a_dated_cube_and_a_label_raster_give_rows(tmp_path):
    ndvi = noise(4, 8, 8)
    cube("2023", NDVI=ndvi).to_zarr(tmp_path / "cube.zarr", zarr_format=2)
    codes = np.repeat(np.array([0, 5, 7, 7], "u1"), 16).reshape(8, 8)
    tif(tmp_path / "cover.tif", codes, nodata=0)
    plots = read(tmp_path)
    means = plots.labelled.groupby("cover", observed=True).NDVI_m03.mean()
    assert means.to_dict() == pytest.approx({code: ndvi[2][codes == code].mean() for code in (5, 7)})


def test_a_cube_of_stored_integers_is_refused(tmp_path):
    stored = (1000 + 3000 * noise(4, 8, 8)).round()
    cube("2023", B04=stored, B08=2 * stored).to_zarr(tmp_path / "cube.zarr", zarr_format=2)
    with pytest.raises(ll.InputError, match="reflectance from 0 to 1"):
        read(tmp_path)


def test_encoders_never_see_the_held_out_land():
    def along(places):
        return gpd.GeoDataFrame({"f": places}, geometry=gpd.points_from_xy(places, np.zeros(len(places))))

    plots = Plots(["f"], along([0, 10, 20, 30]), "", along([4, 14, 16, 40]), None)
    assert scoring._unlabelled(plots, (np.array([0, 1]), np.array([2, 3]))).f.tolist() == [0, 10, 4, 14]


def test_without_labels_an_area_of_the_archive_is_clustered(tmp_path, monkeypatch):
    rng, items, east = np.random.default_rng(0), [], np.arange(32) >= 16
    for month in (3, 6, 9):
        stored = zip(BANDS.values(), (1300, 1700, 1500, 2000, 3500, 3500 + 300 * month * east), strict=True)
        bands = {band: (level + rng.integers(0, 20, (32, 32))).astype("u2") for band, level in stored}
        items.append(make_item(tmp_path, f"S2_{month}", f"2023-{month:02}-10", bands))
    with provider(tmp_path, items, monkeypatch) as searches:
        result = ll.studies.vegetation(out=tmp_path / "out", bbox=items[0]["bbox"], time="2023")
    clusters = result.map.cluster.where(result.map.latent.notnull().all("component")).values
    sides = [set(side[np.isfinite(side)]) for side in (clusters[:, :14], clusters[:, -14:])]
    assert searches[0]["collections"] == ["sentinel-2-c1-l2a"]
    assert all(sides)
    assert not sides[0] & sides[1]
