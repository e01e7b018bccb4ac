"""Tables as users really have them, and model folders."""

import json

import numpy as np
import pandas as pd
import pytest

import landloom as ll
from landloom.models import PCA, Forest, Linear, XGBoost
from support.learning import FEATURES, plots


def test_default_features_leave_out_places_ids_dates_and_counts():
    others = dict.fromkeys(["ID", "plot_id", "Longitude", "lat", "year", "count", "count_m03", "Unnamed: 0"], 1)
    table = plots()[[*FEATURES, "value", "kind", "x", "y"]].assign(**others)
    assert Linear().fit(table, "value").features == FEATURES
    assert Linear().fit(table, "VALUE", ["A", "x", "count*"]).features == ["a", "x", "count", "count_m03"]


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


def test_the_task_can_be_stated():
    table = plots().assign(storeys=lambda t: t.a.round())
    assert Linear().fit(table, "storeys", FEATURES, task="values").predict(table).dtype == np.float32


def test_incomplete_rows_are_left_out_and_counted(caplog):
    table = plots()
    gappy = pd.concat([table, table[:5].assign(b=np.float32("nan")), table[:2].assign(value=np.inf)])
    logger = ll.models.examples.log
    logger.addHandler(caplog.handler)
    try:
        model = Linear().fit(gappy, "value", FEATURES)
    finally:
        logger.removeHandler(caplog.handler)
    assert "7 of 307 rows lack the target or a feature, 5 of them 'b'" in caplog.text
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


def test_a_model_can_live_at_a_url(tmp_path):
    model = Forest(2).fit(plots(), "value", FEATURES)
    model.save(f"memory://{tmp_path.name}/model")
    assert ll.models.load(f"memory://{tmp_path.name}/model").importance.equals(model.importance)
