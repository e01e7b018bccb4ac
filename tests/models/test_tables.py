"""Tables as users really have them, and model folders."""

import json
import logging

import numpy as np
import pandas as pd
import pytest
import zarr

import landloom as ll
from landloom.cli import main
from landloom.models import PCA, Blend, Chain, Forest, Linear, XGBoost
from support.learning import FEATURES, plots


def test_default_features_leave_out_places_ids_dates_and_counts():
    others = dict.fromkeys(["ID", "plot_id", "Longitude", "lat", "year", "count", "count_m03", "Unnamed: 0"], 1)
    others |= dict.fromkeys(["PlotID", "plot_no", "FID_1", "POINT_X", "decimalLatitude", "Shape_Area", "ClassCode"], 1)
    table = plots()[[*FEATURES, "value", "kind", "x", "y"]].assign(**others, remarks=np.nan)
    assert Linear().fit(table, "value").features == FEATURES
    assert Linear().fit(table, "VALUE", ["A", "x", "count*"]).features == ["a", "x", "count", "count_m03"]


def test_a_slip_in_a_column_of_measurements_is_named_and_not_passed_over():
    table = plots()[[*FEATURES, "value"]]
    with pytest.raises(ll.InputError, match="'a' holds 'lost'"):
        Linear().fit(table.assign(a=["lost", *table.a[1:]]), "value")


def test_the_groups_of_a_split_are_no_feature():
    table = plots()[[*FEATURES, "value"]].assign(farm=np.arange(300) // 100)
    model = Linear().fit(table, "value", uncertainty="farm")
    assert (model.features, model.summary["uncertainty"]) == (FEATURES, "3 folds of 3 groups of farm")


def test_a_sampled_table_brings_its_features_and_their_settings():
    table = plots()
    table.attrs["landloom"] = {"features": ["b", "a", "dropped"], "settings": {"fill": "linear"}}
    model = Linear().fit(table, "value")
    assert (model.features, model.schema.feature_settings) == (["b", "a"], {"fill": "linear"})


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ([1110, 1200, 9120], [1110, 1200, 9120]),
        ([2.0, 1.0, np.nan], [1, 2]),
        ([True, False], [False, True]),
        (["Forest", "forest ", "Forest", "Bare  soil", "", None], ["Bare soil", "Forest"]),
        (["Forest", 3], [3, "Forest"]),
        (pd.array([4, None, 5], "Int64"), [4, 5]),
        (pd.Categorical(range(100)), list(range(100))),
        (range(100), []),
        ([0.5, 1.5], []),
        (["0.5", "1.5"], []),
    ],
)
def test_the_target_tells_classes_from_values(labels, classes):
    table = plots().assign(label=pd.concat([pd.Series(labels)] * 300, ignore_index=True))
    assert Linear().examples(table, "label", FEATURES).schema.classes == classes


def test_many_whole_numbers_are_classes_only_under_such_a_name():
    table = plots().assign(height=np.arange(300) % 30, crop_code=np.arange(300) % 30)
    assert [Linear().examples(table, name, FEATURES).schema.task for name in ("height", "crop_code")] == [
        "values",
        "classes",
    ]


@pytest.mark.parametrize("name", ["landcover", "LandUse", "CropType", "gridcode", "Code_18", "CLC", "LC_Type1"])
def test_codes_under_such_a_name_are_classes_in_few_rows_too(name):
    table = plots(18).assign(**{name: np.arange(18) % 6 * 10})
    assert Linear().examples(table, name, FEATURES).schema.classes == [0, 10, 20, 30, 40, 50]


@pytest.fixture
def logged(caplog):
    logger = logging.getLogger("landloom")
    logger.addHandler(caplog.handler)
    yield caplog
    logger.removeHandler(caplog.handler)


@pytest.mark.parametrize(
    ("columns", "target", "message"),
    [
        ({"species": np.arange(300) % 25}, "species", "25 whole numbers, taken as values"),
        ({"storeys": np.arange(300) % 5}, "storeys", "5 whole numbers, taken as classes"),
        ({"value": lambda t: t.value.where(t.a < 2, -9999)}, "value", "'value' holds -9999"),
        ({"b": lambda t: t.b.where(t.a < 2, -32768)}, "value", "'b' holds -32768"),
        ({"height": lambda t: t.a**2}, ["height", "trees"], "learned as shares"),
    ],
)
def test_a_doubtful_table_is_warned_of(logged, columns, target, message):
    Linear().examples(plots().assign(**columns), target, ["a", "b"])
    assert message in logged.text


def test_the_task_can_be_stated():
    table = plots().assign(storeys=lambda t: t.a.round())
    assert Linear().fit(table, "storeys", FEATURES, task="values").predict(table).dtype == np.float32


def test_incomplete_rows_are_left_out_and_counted(logged):
    table = plots()
    gappy = pd.concat([table, table[:5].assign(b=np.float32("nan")), table[:2].assign(value=np.inf)])
    model = Linear().fit(gappy, "value", FEATURES)
    assert "7 of 307 rows lack the target or a feature, 5 of them 'b'" in logged.text
    assert model.equation == Linear().fit(table, "value", FEATURES).equation


@pytest.mark.parametrize(
    ("change", "target", "message"),
    [
        (lambda t: t[:5], "value", "at least 8 complete ones, and there are 5"),
        (lambda t: t[:0], "kind", "there are 0"),
        (lambda t: t.assign(c=np.nan), "value", "300 of them 'c'"),
        (lambda t: t.assign(kind="crop"), "kind", "only one class, 'crop'"),
        (lambda t: t, "valeu", "Did you mean 'value'"),
        (lambda t: t, None, "needs a target"),
        (lambda t: t, "a", "both a feature and the target"),
        (lambda t: t.assign(value=[*t.value[1:], "<0.1"]), "value", "'<0.1', which is not a number"),
        (lambda t: t.assign(value=t.value.astype(str).where(t.a > 0, "<0.1")), "value", "'<0.1', which is not a"),
        (lambda t: t.assign(value=t.value.astype(str).str.replace(".", ",")), "value", "which is not a number"),
        (lambda t: t.assign(day=pd.date_range("2020", periods=300)), "day", "300 classes in 300 rows"),
        (lambda t: t, np.zeros(300), "not the name of a column"),
        (lambda t: t.assign(b="tall"), "value", "'tall', which is not a number"),
        (lambda t: t.assign(b=pd.Timestamp("2020")), "value", "not a number"),
        (lambda t: t, ["value", "trees"], "Fractions cannot be negative"),
        (lambda t: t.rename(columns={"x": "y"}), "value", "two columns named 'y'"),
        (lambda t: plots(1500).assign(name=[f"p{n}" for n in range(1500)]), "name", "1,500 classes"),
    ],
)
def test_a_table_that_cannot_teach_says_why(change, target, message):
    with pytest.raises(ll.InputError, match=message):
        Linear().fit(change(plots()), target, FEATURES)


def test_percentages_are_fractions_too():
    table = plots()
    expected = Linear().fit(table, ["trees", "open"], FEATURES).predict(table)
    table[["trees", "open"]] *= 100
    np.testing.assert_allclose(Linear().fit(table, ["trees", "open"], FEATURES).predict(table), expected, atol=1e-3)


def test_a_target_that_is_never_negative_is_never_predicted_so():
    table = plots().assign(EC=lambda t: np.exp(t.a))
    assert Linear().fit(table, "EC", FEATURES).predict(table).min() == 0
    assert Linear(nonnegative=False).fit(table, "EC", FEATURES).predict(table).min() < 0
    assert Linear().fit(table, "value", FEATURES).predict(table).min() < 0
    for model in Chain([PCA(4), Linear()], nonnegative=False), Blend([Linear(), Linear()], nonnegative=False):
        assert model.fit(table, "EC", FEATURES).predict(table).min() < 0


@pytest.mark.parametrize("model", [Forest(10), XGBoost(20)], ids=lambda m: m.kind)
def test_trees_learn_the_same_in_tiny_units(model, tmp_path):
    table, new = plots()[["a", "b", "value"]], plots(seed=1)[["a", "b"]]
    expected = model.fit(table, "value").predict(new)
    model.fit(table * 2.0**-30, "value").save(tmp_path)
    np.testing.assert_allclose(ll.models.load(tmp_path).predict(new * 2.0**-30) * 2.0**30, expected, atol=1e-4)


def test_an_objective_that_gives_no_probabilities_is_refused():
    with pytest.raises(ll.InputError, match="'multi:softmax' does not give"):
        XGBoost(params={"objective": "multi:softmax"}).fit(plots(), "kind", FEATURES)


def test_a_table_takes_no_settings_for_rasters():
    with pytest.raises(ll.InputError, match="'extras' is no setting"):
        ll.predict(Linear().fit(plots(), "kind", FEATURES), plots(), extras=["probability"])


@pytest.fixture
def saved(tmp_path):
    Linear().fit(plots(), "kind", FEATURES).save(tmp_path / "model")
    return tmp_path / "model"


def edit(folder, change):
    record = json.loads((folder / "model.json").read_text())
    change(record)
    (folder / "model.json").write_text(json.dumps(record))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: (f / "model.json").unlink(), "no model.json"),
        (lambda f: (f / "model.json").write_text('{"format": '), "damaged"),
        (lambda f: (f / "model.json").write_text("[]"), "damaged"),
        (lambda f: (f / "weights.safetensors").unlink(), "damaged.*weights.safetensors"),
        (lambda f: (f / "weights.safetensors").write_bytes(b"x" * 99), "not the file that was saved"),
        (lambda f: edit(f, lambda r: r["features"].pop()), "do not match the weights"),
        (lambda f: edit(f, lambda r: r["classes"].pop()), "do not match the weights"),
        (lambda f: edit(f, lambda r: r["scaling"].update(scale=[0] * 4)), "do not match the weights"),
        (lambda f: edit(f, lambda r: r.update(features=["a", "a", "c", "d"])), "different names"),
        (lambda f: edit(f, lambda r: r.update(classes=["crop", "crop", None])), "different names"),
        (lambda f: edit(f, lambda r: r.update(colors=["#000000"])), "one for each class"),
        (lambda f: edit(f, lambda r: r.update(feature_settings=None)), "feature_settings"),
        (lambda f: edit(f, lambda r: r.pop("task")), "lacks 'task'"),
        (lambda f: edit(f, lambda r: r.update(kind="os.system")), "Unknown model"),
        (lambda f: edit(f, lambda r: r.update(version=2)), "Upgrade landloom"),
    ],
)
def test_a_damaged_folder_is_refused(saved, damage, message):
    damage(saved)
    with pytest.raises(ll.InputError, match=message):
        ll.models.load(saved)


def test_names_in_the_folder_can_be_edited(saved):
    expected = ll.models.load(saved).predict(plots())
    edit(saved, lambda record: record.update(features=["A1", "b", "c", "d"], classes=["Äcker", "grass", "wet forest"]))
    found = ll.models.load(saved).predict(plots().rename(columns={"a": "A1"}))
    np.testing.assert_array_equal(found, np.where(expected == "crop", "Äcker", expected))


def test_saving_replaces_a_model_and_nothing_else(saved, tmp_path):
    (saved / "notes.txt").write_text("mine")
    XGBoost(2).fit(plots(), "value", FEATURES).save(saved)
    model = PCA().fit(plots(), features=FEATURES)
    model.save(saved)
    assert ll.models.load(saved).kind == "pca"
    assert sorted(path.name for path in saved.iterdir()) == [
        "model.json",
        "notes.txt",
        "stac.json",
        "weights.safetensors",
    ]
    (tmp_path / "model.json").write_text("{}")
    for place in tmp_path, saved / "notes.txt":
        with pytest.raises(ll.InputError, match="not a landloom model"):
            model.save(place)
    assert ((saved / "notes.txt").read_text(), (tmp_path / "model.json").read_text()) == ("mine", "{}")


@pytest.mark.parametrize(("place", "message"), [("plots.csv/model", "is a file"), ("a.zarr/model", "inside the store")])
def test_the_command_saves_no_model_below_a_file_or_in_a_store(place, message, tmp_path, capsys):
    plots().to_csv(tmp_path / "plots.csv")
    zarr.create_group(tmp_path / "a.zarr")
    with pytest.raises(SystemExit, match="2"):
        main(["train", str(tmp_path / "plots.csv"), str(tmp_path / place), "--model", "pca"])
    assert message in capsys.readouterr().err


def test_a_model_can_live_at_a_url(tmp_path):
    model = Forest(2).fit(plots(), "value", FEATURES)
    model.save(f"memory://{tmp_path.name}/model")
    assert ll.models.load(f"memory://{tmp_path.name}/model").importance.equals(model.importance)
