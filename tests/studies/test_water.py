from types import SimpleNamespace

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr

import landloom as ll
from landloom.lazy import lazy_cube
from landloom.studies.frame import Study
from landloom.studies.water import demo, report
from landloom.studies.water.context import ADJUSTED, with_context
from landloom.studies.water.scenes import read_scenes
from landloom.studies.water.scoring import _honest_folds
from landloom.studies.water.truth import labelled_pixels
from support.archives import make_item
from support.cubes import NORTH, UTM, WEST, cube, tif, tiled
from support.surfaces import lake, provider, radar

BANDS = ("VV", "VH")


@pytest.fixture
def unreported(monkeypatch):
    """Skip the pictures, which take most of a small study's time."""
    monkeypatch.setattr(report, "publish", lambda study, *_: study.finish("", {}, ""))


def read(folder):
    study = Study("water", folder, folder / "out")
    scenes, labels = read_scenes(study)
    return SimpleNamespace(scenes=scenes, table=labelled_pixels(study, scenes, labels, None))


def test_the_demo_finds_its_flood(cli, tmp_path):
    status, printed = cli("study", "water", "--demo", "--out", tmp_path)
    assert (status, "Synthetic data" in printed) == (0, True)
    found, truth = xr.open_zarr(tmp_path / "map.zarr"), np.array([demo.heights() < h for h in demo.STAGES.values()])
    assert (found.water == truth).mean() > 0.97
    np.testing.assert_allclose(found.frequency, found.water.mean("time"), atol=1e-6)
    np.testing.assert_allclose(found.water_area, found.water.sum(["y", "x"]) * 1e-4, rtol=0.002)
    page = (tmp_path / "report.html").read_text()
    assert all(word in page for word in ("synthetic", "valley emphasis", "One-class SVM", "One-class SOM", "relevance"))
    assert ll.models.load(tmp_path / "model").features


@pytest.mark.parametrize("share", [0, 1 / 3, 1])
def test_no_labels_are_needed_however_much_is_water(share, tmp_path, unreported):
    truth = lake(share=share)
    pixels = radar(truth)
    pixels[:, :3] = np.nan
    water = ll.studies.water(tif(tmp_path / "scene.tif", pixels, names=BANDS), out=tmp_path / "out").map.water.values
    assert np.isnan(water[:3]).all()
    assert (water[3:] == truth[3:]).mean() > 0.98


def test_a_scene_of_one_value_and_one_polarisation_is_mapped(tmp_path, unreported):
    scene = tif(tmp_path / "lake_VV.tif", np.full((16, 16), 0.005, "f4"))
    assert (ll.studies.water(scene, out=tmp_path / "out").map.water == 1).all()


def test_dark_fields_are_water_only_beside_open_water():
    vh = np.full((40, 400), -15, "f4")
    vh[:, :40], vh[:, 40:60], vh[:, 340:360] = -28, -22, -22
    whole, seamed = (lazy_cube(with_context(tiled(cube(vh=vh), tile)))[ADJUSTED].values for tile in (1024, 64))
    assert (whole[20, [20, 50, 100, 350]] < -24).tolist() == [True, True, False, False]
    np.testing.assert_array_equal(whole, seamed)


@pytest.mark.parametrize("saved", ["power", "unnamed and swapped", "two files", "snap", "zero border", "fill value"])
def test_every_way_of_saving_gives_the_same_scene(saved, tmp_path):
    pixels = radar(lake())
    pixels[:, :, -50:] = np.nan
    if saved == "two files":
        for band, values in zip(BANDS, pixels, strict=True):
            tif(tmp_path / f"s1_{band}.tif", values)
    else:
        values, names = {
            "power": (np.nan_to_num(10 ** (pixels / 10)), ("vv", "vh")),
            "unnamed and swapped": (pixels[::-1], ()),
            "snap": (pixels[[1, 0, 0]], ("Sigma0_VH_db", "Sigma0_VV_db", "angle")),
            "zero border": (np.nan_to_num(pixels), BANDS),
            "fill value": (np.nan_to_num(pixels, nan=-9999), BANDS),
        }[saved]
        tif(tmp_path / "s1.tif", values, names=names)
    [scene] = read(tmp_path).scenes
    np.testing.assert_allclose(lazy_cube(scene.backscatter)[["vv", "vh"]].to_dataarray(), pixels, atol=1e-4)


@pytest.mark.parametrize(
    ("pixels", "names", "message"),
    [
        (radar(lake())[:1], (), "which are VV and VH is not evident"),
        (radar(lake()) + 200, BANDS, "neither backscatter in dB nor linear power"),
        (radar(lake()) * np.nan, BANDS, "every pixel is missing"),
    ],
)
def test_an_unusable_scene_is_named(pixels, names, message, tmp_path):
    with pytest.raises(ll.InputError, match=message):
        ll.studies.water(tif(tmp_path / "scene.tif", pixels, names=names), out=tmp_path / "out")


@pytest.mark.parametrize("saved", ["raster", "words", "a file for each"])
def test_every_way_of_labelling_gives_the_same_pixels(saved, tmp_path):
    tif(tmp_path / "scene.tif", radar(lake()), names=BANDS)
    boxes = [shapely.box(WEST + left, NORTH - 100, WEST + left + 100, NORTH) for left in (0, 600)]
    shapes = gpd.GeoDataFrame({"Class": ["Water", "non-water"]}, geometry=boxes, crs=UTM).to_crs(4326)
    if saved == "raster":
        codes = np.full((64, 96), -1, "i2")
        codes[:10, :10], codes[:10, 60:70] = 1, 0
        tif(tmp_path / "labels.tif", codes)
    elif saved == "words":
        shapes.to_file(tmp_path / "labels.gpkg")
    else:
        for row, name in enumerate(("wet", "dry")):
            shapes.geometry[[row]].to_file(tmp_path / f"{name}.geojson")
    found = read(tmp_path).table.groupby("water").vh.agg(["size", "mean"])
    expected = radar(lake())[1, :10]
    np.testing.assert_allclose(found, [[100, expected[:, 60:70].mean()], [100, expected[:, :10].mean()]], 1e-5)


def test_unknown_label_codes_are_refused(tmp_path):
    tif(tmp_path / "scene.tif", radar(lake()), names=BANDS)
    tif(tmp_path / "labels.tif", lake().astype("u1") + 1)
    with pytest.raises(ll.InputError, match="has the label 2"):
        read(tmp_path)


def test_scenes_of_one_region_are_held_out_together():
    table = pd.DataFrame({"scene": np.repeat(range(4), 10), "lon": np.repeat([0, 1, 40, 80], 10), "lat": 10.0})
    folds, _, protocol = _honest_folds(table, np.random.default_rng(0), 0)
    assert protocol == "3 regions held out in turn"
    assert [(set(table.scene[train]), set(table.scene[test])) for train, test in folds] == [
        ({2, 3}, {0, 1}), ({0, 1, 3}, {2}), ({0, 1, 2}, {3}),
    ]  # fmt: skip


def test_paper_mode_scores_its_methods_and_maps_each_place(tmp_path):
    for number, share in enumerate((1 / 3, 0)):
        truth, west = lake((32, 48), share), WEST + 5000 * number
        tif(tmp_path / f"chip{number}_radar.tif", radar(truth, number), names=BANDS, west=west)
        tif(tmp_path / f"chip{number}_label.tif", truth.astype("i2"), west=west)
    result = ll.studies.water(tmp_path, out=tmp_path / "out", paper=True)
    scores = {name: found["metrics"] for name, found in result.metrics["scores"].items()}
    assert "70/30" in result.metrics["protocol"]
    assert scores["MLP-ARD"]["iou"] > 0.95 > scores["One-class SVM"]["iou"] > 0.55
    assert scores["Everything is dry"]["accuracy"] == pytest.approx(5 / 6, abs=0.02)
    assert ll.open(tmp_path / "out/maps/chip1_radar.zarr").water.mean() < 0.01


def test_an_area_and_dates_come_from_the_archive(tmp_path, monkeypatch):
    items = []
    for day, share in ((1, 0.25), (13, 0.5)):
        bands = dict(zip(("vv", "vh"), 10 ** (radar(lake(share=share), day) / 10), strict=True))
        items.append(make_item(tmp_path, f"S1_{day}", f"2023-05-{day:02}", bands, collection="sentinel-1-rtc"))
    with provider(tmp_path, items, monkeypatch) as searches:
        result = ll.studies.water(out=tmp_path / "out", bbox=items[0]["bbox"], time="2023-05")
    assert searches[0]["collections"] == ["sentinel-1-rtc"]
    np.testing.assert_allclose(result.map.water.mean(["y", "x"]), [0.25, 0.5], atol=0.02)
    assert "unchecked" in result.finding
