import json

import numpy as np
import pandas as pd
import pystac
import pytest
from pystac.extensions.mlm import MLMExtension

import landloom as ll
from support.pictures import AWKWARD, validate_stac


@pytest.fixture(scope="module")
def table():
    rows = pd.DataFrame(np.random.default_rng(0).random((80, 3)), columns=["a", "b", "c"])
    return rows.assign(kind=AWKWARD * 20, wet=rows.a, dry=1 - rows.a)


@pytest.mark.parametrize(
    ("model", "target", "task"),
    [
        (ll.models.Linear(), "kind", "classification"),
        (ll.models.Linear(scaling="none"), ["wet", "dry"], "regression"),
        (ll.models.XGBoost(trees=2), "wet", "regression"),
        (ll.models.Chain([ll.models.PCA(2), ll.models.SOM((2, 2))]), None, "similarity-search"),
    ],
)
def test_a_saved_model_has_a_valid_stac_item(table, tmp_path, model, target, task):
    model.fit(table, target, ["a", "b", "c"]).save(tmp_path)
    validate_stac(json.loads((tmp_path / "stac.json").read_text()))
    item = pystac.Item.from_file(tmp_path / "stac.json")
    described = MLMExtension.ext(item)
    assert (described.tasks, described.input[0].to_dict()["bands"]) == ([task], ["a", "b", "c"])
    assert {*item.assets, "stac.json"} == {path.name for path in tmp_path.iterdir()}


def test_the_item_states_the_real_scaling_and_classes(table, tmp_path):
    ll.models.Linear().fit(table, "kind", ["a", "b"]).save(tmp_path)
    stated = json.loads((tmp_path / "stac.json").read_text())["properties"]
    scaling = stated["mlm:input"][0]["value_scaling"][1]
    assert (scaling["mean"], scaling["stddev"]) == pytest.approx((table.b.mean(), table.b.std(ddof=0)))
    assert {entry["name"] for entry in stated["mlm:output"][0]["classification:classes"]} == set(AWKWARD)
