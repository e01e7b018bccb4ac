"""Trees, regression, PCA, maps and one-class models, against scikit-learn, XGBoost, SciPy and MiniSom."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from minisom import MiniSom
from scipy import stats
from scipy.spatial.distance import cdist, pdist
from sklearn import decomposition, ensemble, linear_model, svm
from sklearn.preprocessing import RobustScaler, StandardScaler

import landloom as ll
from landloom.kernels import lattices
from landloom.models import PCA, SOM, Forest, Linear, OneClassSOM, OneClassSVM, XGBoost
from support.learning import FEATURES, plots


@pytest.mark.parametrize("target", ["value", "kind", ["trees", "open"]], ids=str)
def test_a_forest_predicts_as_scikit_learn_does(target):
    table = plots().assign(c=lambda t: 1 + np.arange(300, dtype="f4") % 7 * np.float32(2**-23))  # adjacent floats
    table = table.assign(trees=(64 * table.trees).round() / 64, open=lambda t: 1 - t.trees)  # sums are exactly 1
    new = pd.concat([table, plots(seed=1)])
    ours = ll.predict(
        Forest(15, leaf=2, tried=0.5, seed=3).fit(table, target, FEATURES),
        new,
        extra=["probability"] * (target == "kind"),
    )
    grow = ensemble.RandomForestClassifier if target == "kind" else ensemble.RandomForestRegressor
    peer = grow(15, min_samples_leaf=2, max_features=0.5, random_state=3).fit(table[FEATURES], table[target])
    if target == "kind":
        np.testing.assert_allclose(ours.filter(like="probability"), peer.predict_proba(new[FEATURES]), atol=1e-6)
    else:
        np.testing.assert_allclose(ours.squeeze(axis=1), peer.predict(new[FEATURES]), atol=1e-5)


@pytest.mark.parametrize("target", ["value", "kind", "wet"])
def test_xgboost_reads_the_saved_trees_and_agrees(target, tmp_path):
    table, new = plots(), plots(seed=1)
    model = XGBoost(40, rate=0.2).fit(table, target, FEATURES)
    model.save(tmp_path)
    theirs = xgboost.Booster(model_file=tmp_path / "xgboost.ubj").predict(xgboost.DMatrix(new[FEATURES].to_numpy()))
    if target == "value":
        np.testing.assert_allclose(model.predict(new), theirs, atol=1e-6)
    else:
        assert list(model.predict(new)) == [
            model.classes[k] for k in (theirs.argmax(1) if target == "kind" else 1 * (theirs > 0.5))
        ]
        assert np.mean(model.predict(new) == new[target]) > 0.95
    assert model.importance.idxmax() in ("a", "b")


def test_xgboost_gives_fractions_that_sum_to_one_and_stops_on_validation_rows():
    table = plots()
    shares = XGBoost(30, rate=0.3).fit(table, ["trees", "open"], FEATURES).predict(table)
    np.testing.assert_allclose(shares, table[["trees", "open"]], atol=0.1)
    np.testing.assert_allclose(shares.sum(axis=1), 1, atol=1e-6)
    assert XGBoost(500).fit(plots(noise=9), "value", FEATURES, validation=table.index > 150).summary["trees"] < 100


def test_linear_regression_matches_scikit_learn_and_scipy():
    table = plots()
    model, peer = Linear().fit(table, "value", FEATURES), linear_model.LinearRegression()
    peer.fit(table[FEATURES].astype(float), table.value)
    np.testing.assert_allclose(model.coefficients.coefficient, peer.coef_, rtol=1e-4)
    assert model.intercept == pytest.approx(peer.intercept_, abs=1e-4)
    np.testing.assert_allclose(model.predict(table), peer.predict(table[FEATURES]), atol=1e-4)
    line = stats.linregress(table.d.astype(float), table.value)
    single = Linear().fit(table, "value", ["d"]).coefficients.loc["d"]
    np.testing.assert_allclose(single, [line.slope, line.stderr, line.pvalue], rtol=1e-4)


def test_logistic_regression_matches_scikit_learn():
    table = plots()
    x = StandardScaler().fit_transform(table[FEATURES].astype(float))
    expected = linear_model.LogisticRegression(tol=1e-8).fit(x, table.kind).predict_proba(x)
    found = ll.predict(Linear().fit(table, "kind", FEATURES), table, extra=["probability"])
    np.testing.assert_allclose(found.filter(like="probability"), expected, atol=5e-3)


def test_stepwise_selection_drops_a_proxy_once_the_true_causes_are_in():
    table = plots(seed=4)
    table["proxy"] = table.a - table.b + 0.5 * table.c
    table["EC"] = 5 + 2 * table.a - 2 * table.b + np.random.default_rng(1).normal(0, 0.01, 300)
    assert table.corr(numeric_only=True).EC[["proxy", "a", "b"]].abs().idxmax() == "proxy"
    model = Linear(stepwise=True).fit(table, "EC", ["proxy", "a", "b", "d"])
    assert sorted(model.selected) == ["a", "b"]
    text = model.equation.removeprefix("EC = ").replace("×", "*").replace("−", "-")
    np.testing.assert_allclose(table.eval(text), table.EC, atol=0.05)


@pytest.mark.parametrize("stepwise", [False, True])
def test_a_feature_that_is_the_sum_of_others_or_constant_does_no_harm(stepwise):
    table = plots().assign(total=lambda t: t.a + t.b, level=7.0)
    model = Linear(stepwise=stepwise).fit(table, "value", ["a", "b", "total", "level"])
    np.testing.assert_allclose(model.predict(table), Linear().fit(table, "value", ["a", "b"]).predict(table), atol=1e-4)
    assert model.coefficients.coefficient.abs().max() < 5


def test_pca_matches_scikit_learn_under_robust_scaling():
    table = plots().assign(c=lambda t: t.a + t.b**3)
    x = RobustScaler().fit_transform(table[FEATURES].astype(float)).clip(-3, 3)
    model, peer = PCA(0.8, scaling="robust", clip=3).fit(table, features=FEATURES), decomposition.PCA(0.8).fit(x)
    np.testing.assert_allclose(model.explained, peer.explained_variance_ratio_, rtol=1e-4)
    np.testing.assert_allclose(model.predict(table), peer.transform(x), atol=1e-4)


@given(shape=st.lists(st.integers(2, 4), min_size=1, max_size=4), hexagonal=st.booleans())
def test_no_two_units_are_closer_than_neighbours(shape, hexagonal):
    assert pdist(lattices.positions(shape, hexagonal)).min() == pytest.approx(1)
    assert lattices.adjacent(shape, hexagonal).any(axis=1).all()


@pytest.mark.parametrize(
    ("axes", "hexagonal", "neighbours"), [(2, True, 6), (3, True, 12), (2, False, 8), (3, False, 26)]
)
def test_an_inner_unit_has_all_its_neighbours(axes, hexagonal, neighbours):
    assert lattices.adjacent((5,) * axes, hexagonal).sum(axis=1).max() == neighbours


def test_a_som_agrees_with_minisom_and_fits_as_well():
    table = plots(600)
    x = table[["a", "b", "c"]].to_numpy(float)
    model = SOM((5, 4), lattice="rectangular", scaling="none").fit(table, features=["a", "b", "c"])
    peer = MiniSom(5, 4, 3, sigma=1.5, random_seed=0)
    peer.train(x, 6000, random_order=True)
    assert model.quantisation_error < peer.quantization_error(x)
    peer.get_weights()[:] = model.codebook.to_numpy().reshape(5, 4, 3)
    assert list(model.predict(table)) == [np.ravel_multi_index(peer.winner(row), (5, 4)) for row in x]
    assert model.quantisation_error == pytest.approx(peer.quantization_error(x), rel=1e-4)
    assert model.topographic_error == pytest.approx(peer.topographic_error(x))
    np.testing.assert_allclose(model.u_matrix / model.u_matrix.max(), peer.distance_map("mean"), rtol=1e-4)
    np.testing.assert_allclose(ll.predict(model, table).distance, cdist(x, model.codebook).min(axis=1), atol=1e-4)


def test_a_three_dimensional_som_unfolds_in_a_box():
    box = pd.DataFrame(np.random.default_rng(0).uniform(0, (3, 5, 2.5), (6000, 3)), columns=["a", "b", "c"])
    model = SOM((5, 3, 3), scaling="none").fit(box)
    assert stats.pearsonr(pdist(model.positions), pdist(model.codebook)).statistic > 0.95
    assert model.topographic_error < 0.05
    assert model.u_matrix.shape == (5, 3, 3)


def test_the_one_class_svm_matches_scikit_learn():
    table, new = plots(), plots(seed=1)
    model = OneClassSVM(inlier=False).fit(table, "wet", ["a", "d"])
    scaler = StandardScaler().fit(table[~table.wet][["a", "d"]])
    peer = svm.OneClassSVM(nu=0.1, gamma=0.5).fit(scaler.transform(table[~table.wet][["a", "d"]]))
    expected, found = -peer.decision_function(scaler.transform(new[["a", "d"]])), ll.predict(model, new)
    np.testing.assert_allclose(found.score, expected, atol=2e-3)
    np.testing.assert_array_equal(found.prediction, found.score > 0)


@pytest.mark.parametrize("kind", [OneClassSOM, OneClassSVM])
def test_one_class_models_leave_out_their_share_and_flag_the_other_class(kind):
    table = plots(1000).assign(land=lambda t: np.where(t.index < 700, "Water", "Dry"))
    table.loc[table.land == "Water", "a"] -= 8
    found = kind(inlier="dry", outliers=0.2).fit(table, "land", ["a", "b"]).predict(table)
    assert np.mean(found[700:] == "Water") == pytest.approx(0.2, abs=0.02)
    assert (found[:700] == "Water").all()
    assert kind().fit(table[700:], features=["a", "b"]).predict(table[:700]).tolist() == [1] * 700
