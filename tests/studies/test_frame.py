import json
import shlex

import numpy as np
import pytest

import landloom as ll
from landloom.studies.frame import Study
from landloom.studies.inputs import sort_inputs
from support.cubes import noise, tif


def copying(study):
    study.write(ll.open(study.inputs.rasters[0]))
    return study.finish("Copied.", {"undefined": np.nan}, "<p>")


def run(inputs, out, recipe=copying, **options):
    return Study("water", inputs, out, **options).run(recipe, lambda folder: tif(folder / "a.tif", noise(4, 4)))


@pytest.fixture
def image(tmp_path):
    return tif(tmp_path / "a b.tif", noise(4, 4))


def test_a_study_stays_a_function_after_its_package_is_imported():
    from landloom.studies.water.recipe import water

    assert ll.studies.water is water


def test_a_folder_gives_its_data_by_kind(tmp_path):
    (tmp_path / "stac").mkdir()
    (tmp_path / "cube.zarr").mkdir()
    texts = {"stac/items.json": '{"stac_version": 1}', "plots.json": '{"geometry": 1}', "settings.json": "{}"}
    for name in ("b.TIF", "soil.csv", "~$soil.xlsx", "._b.TIF", "notes.md", "p.shp", "p.dbf", *texts):
        (tmp_path / name).write_text(texts.get(name, ""))
    found = vars(sort_inputs([str(tmp_path), str(tmp_path / "soil.csv")]))
    assert {kind: [path.removeprefix(f"{tmp_path}/") for path in paths] for kind, paths in found.items()} == {
        "rasters": ["b.TIF", "cube.zarr"],
        "tables": ["soil.csv"],
        "vectors": ["p.shp", "plots.json"],
        "catalogs": ["stac/items.json"],
    }


def test_a_rerun_in_the_inputs_folder_follows_them_and_loses_nothing(image, tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    run(tmp_path, tmp_path)
    tif(image, noise(5, 6, seed=1))
    result = run(tmp_path, tmp_path)
    np.testing.assert_array_equal(result.map["a b"], noise(5, 6, seed=1))
    assert (tmp_path / "thesis.txt").read_text() == "mine"
    assert json.loads((tmp_path / "metrics.json").read_text())["undefined"] is None


@pytest.mark.parametrize("name", ["report.html", "metrics.json", "model/mine.pt", "map.zarr/zarr.json"])
def test_a_users_own_file_is_never_replaced(name, image, tmp_path):
    mine = tmp_path / "out" / name
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    with pytest.raises(ll.InputError, match="no study made it"):
        run(image, tmp_path / "out", overwrite=True)
    assert mine.read_text() == "mine"


def test_other_settings_need_overwrite_and_leave_no_old_map(image, tmp_path):
    run(image, tmp_path / "out")
    with pytest.raises(ll.InputError, match="--overwrite"):
        run(image, tmp_path / "out", paper=True)
    run(image, tmp_path / "out", lambda study: study.finish("No map.", {}, ""), paper=True, overwrite=True)
    assert {path.name for path in (tmp_path / "out").glob("[!.]*")} == {"metrics.json", "report.html"}


def test_the_command_is_recorded_without_tokens(image, tmp_path):
    inputs = [image, "http://127.0.0.1:9/items.json?sig=SECRET"]
    command = run(inputs, tmp_path / "out", bbox=(-3, 1, 2, 4), paper=True).metrics["command"]
    assert shlex.split(command)[3:] == [
        str(image), "http://127.0.0.1:9/items.json", "--out", str(tmp_path / "out"), "--bbox=-3,1,2,4", "--paper",
    ]  # fmt: skip


def test_results_may_go_to_an_object_store(tmp_path):
    for _ in range(2):
        result = run((), f"memory://{tmp_path.name}", demo=True)
    np.testing.assert_array_equal(result.map.a, noise(4, 4))


def test_a_dry_run_writes_nothing(tmp_path):
    assert "Tasks" in run((), tmp_path / "out", demo=True, dry_run=True).finding
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["watr"], "Did you mean 'water'"),
        (["water"], "needs data"),
        (["water", "nowhere.tif"], "does not exist"),
        (["water", "--demo", "--lead", 1], "option of the water study 'lead'"),
        (["water", "--demo", "--time", 2023], "makes its own data"),
        (["water", "--bbox", "1,2,3,4"], "and --time"),
    ],
)
def test_a_wrong_command_gets_one_message(arguments, message, cli, tmp_path):
    status, printed = cli("study", *arguments, "--out", tmp_path / "out")
    assert (status, message in printed, (tmp_path / "out").exists()) == (2, True, False)


@pytest.mark.parametrize(
    ("out", "message"), [("a b.tif", "is a file"), ("a b.tif/out", "is a file"), ("a.zarr", "inside the store")]
)
def test_results_go_neither_below_a_file_nor_into_a_store(out, message, cli, image, tmp_path):
    ll.write(ll.open(image), tmp_path / "a.zarr")
    for command in (["study", "water", "--demo", "--out"], ["demo"]):
        status, printed = cli(*command, tmp_path / out)
        assert (status, message in printed) == (2, True), printed
