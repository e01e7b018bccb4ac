import json

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_val_predict

import landloom as ll
from landloom.evaluation import Split, permutation_importance, sensitivity
from landloom.models import MLP, Forest, Linear, OneClassSVM, XGBoost
from support.learning import FEATURES, ardakan, plots


def test_held_out_predictions_match_scikit_learns():
    table, model = plots().set_index(np.arange(300)[::-1] * 2), Linear()
    result, folds = ll.evaluate(model, table, "value", FEATURES), list(Split()(table))
    for side, peer in ("predicted", LinearRegression()), ("baseline", DummyRegressor()):
        expected = cross_val_predict(peer, table[FEATURES].astype(float), table.value, cv=folds)
        np.testing.assert_allclose(result.predictions[side], expected, atol=1e-4)
    assert result.predictions.index.equals(table.index)
    assert result["r2"] == pytest.approx(r2_score(table.value, result.predictions.predicted))
    assert result.scores.intervals["r2"][0] < result["r2"] < result.scores.intervals["r2"][1]
    assert result.by_group.rows.sum() == 300
    assert not model.weights
    assert "baseline: training mean" in str(result)


# XGBoost's default method cuts at training values, so it can give a row at the edge of its site to the next site.
@pytest.mark.parametrize(
    "model", [Forest(10), XGBoost(30, rate=0.5, params={"tree_method": "exact"})], ids=lambda m: m.kind
)
def test_blocks_expose_a_model_that_only_remembers_places(model):
    rng = np.random.default_rng(0)
    site = np.arange(40).repeat(15)
    columns = {"x": rng.uniform(0, 1e5, 40), "y": rng.uniform(0, 1e5, 40), "a": rng.normal(size=40)}
    table = pd.DataFrame(columns | {"value": rng.normal(size=40)}).iloc[site] + rng.normal(0, 1e-3, (600, 4))
    assert ll.evaluate(model, table, "value", split="random", folds=3)["r2"] > 0.9
    assert ll.evaluate(model, table, "value", folds=3)["r2"] < 0.1


def test_selection_is_made_afresh_in_each_fold():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 60))).add_prefix("n")
    assert r2_score(noise.n0, Linear(stepwise=True).fit(noise, "n0").predict(noise)) > 0.3
    assert ll.evaluate(Linear(stepwise=True), noise, "n0")["r2"] < 0


@pytest.mark.parametrize("model", [Linear(), Forest(5), XGBoost(5)], ids=lambda m: m.kind)
def test_a_class_that_only_the_test_fold_has_is_counted_as_missed(model):
    table = plots().assign(half=lambda t: t.index // 150)
    table.loc[:9, "kind"] = "bog"
    result = ll.evaluate(model, table[[*FEATURES, "kind", "half"]], "kind", group="half")
    assert result.features == FEATURES
    assert result.scores.by_class.loc["bog", ["rows", "recall"]].tolist() == [10, 0]
    assert result["accuracy"] > 0.7 > result.baseline["accuracy"]
    json.dumps(result.to_dict(), allow_nan=False)


@pytest.mark.parametrize("model", [Linear(), MLP(4), Forest(5), XGBoost(5)], ids=lambda m: m.kind)
def test_a_fold_that_trains_on_one_class_predicts_it(model):
    assert ll.evaluate(model, plots(60).assign(side=lambda t: t.wet), "wet", FEATURES, group="side")["accuracy"] == 0


def test_fractions_and_one_class_models_can_be_scored():
    shares = ll.evaluate("linear", plots(), ["trees", "open"], FEATURES)
    assert min(shares["r2"], shares["accuracy"]) > 0.95
    assert list(shares.scores.confusion.columns) == ["trees", "open"]
    table = plots().assign(a=lambda t: t.a + 9 * t.wet)
    assert ll.evaluate(OneClassSVM(), table, "wet", ["a", "b"], positive="true", folds=2)["recall"] == 1
    with pytest.raises(ll.InputError, match="predicts no target"):
        ll.evaluate("som", table, "wet", FEATURES)


def test_importance_and_sensitivity_are_those_of_the_known_equation():
    table, new = (t.assign(value=3 * t.a + t.b + t.c) for t in (plots(2000), plots(2000, seed=1)))
    model = Linear().fit(table, "value", ["a", "b", "d"])  # c is noise of variance 1 to it
    expected = np.sqrt(1 + 2 * np.array([9, 1, 0])) - 1
    np.testing.assert_allclose(permutation_importance(model, new), expected, atol=0.15)
    np.testing.assert_allclose(
        ll.evaluate(model, table, "value", model.features, importance=True).importance, expected, atol=0.15
    )
    np.testing.assert_allclose(sensitivity(model, new), np.sqrt([10, 2, 1]), atol=0.15)


def test_importance_of_classes_when_the_table_has_only_some():
    model, new = Linear().fit(plots(), "kind", FEATURES), plots(seed=1).query("kind != 'crop'")
    found = permutation_importance(model, new)
    assert found["a"] > 0.3 > 0.03 > abs(found["c"])


@pytest.mark.parametrize("kind", ["mlp", "forest", "xgboost"])
def test_default_models_predict_salinity_in_held_out_blocks(kind, data):
    result = ll.evaluate(kind, ardakan(data), "EC", block_size=5000, folds=38, buffer=0)
    assert result.split.startswith("38 folds of 38 blocks")
    assert result["r2"] >= 0.54 > 0 > result.baseline["r2"]


def test_options_beside_a_split_are_applied_to_it():
    assert ll.evaluate("linear", plots(), "value", FEATURES, split=Split("random"), folds=3).split.startswith("3 folds")
    with pytest.raises(ll.InputError, match="holds values, so 1 is no class"):
        ll.evaluate("linear", plots(), "value", FEATURES, positive=1)
