import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

import landloom as ll
from landloom.evaluation import score, score_groups


@given(seed=st.integers(0, 999), rows=st.integers(3, 3000), offset=st.sampled_from([0, 1e6]))
def test_value_scores_match_scikit_learn(seed, rows, offset):
    observed, noise = np.random.default_rng(seed).normal(size=(2, rows))
    observed, predicted = offset + observed, offset + 0.8 * observed + noise
    assert dict(score(observed, predicted, draws=0)) == pytest.approx(
        {
            "rmse": metrics.root_mean_squared_error(observed, predicted),
            "mae": metrics.mean_absolute_error(observed, predicted),
            "bias": np.mean(predicted - observed),
            "r2": metrics.r2_score(observed, predicted),
        }
    )


@given(seed=st.integers(0, 999), rows=st.integers(8, 200), classes=st.integers(3, 9))
def test_class_scores_match_scikit_learn(seed, rows, classes):
    observed, predicted = np.random.default_rng(seed).choice(list("zyxwvutsr"[:classes]), (2, rows))
    found, macro = score(observed, predicted, draws=0), {"average": "macro", "zero_division": 0}
    assert dict(found) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(observed, predicted),
            "kappa": metrics.cohen_kappa_score(observed, predicted),
            "precision": metrics.precision_score(observed, predicted, **macro),
            "recall": metrics.recall_score(observed, predicted, **macro),
            "f1": metrics.f1_score(observed, predicted, **macro),
            "iou": metrics.jaccard_score(observed, predicted, **macro),
        }
    )
    np.testing.assert_array_equal(found.confusion, metrics.confusion_matrix(observed, predicted))


def test_a_positive_class_and_missing_rows():
    observed, predicted = [1, 1, 1, 0, 0, np.nan, 1], [1, 1, 0, 1, 1, 0, np.nan]
    found = score(observed, predicted, task="classes", positive=1)
    assert (found.rows, found["precision"], found["recall"], found["iou"]) == (5, 2 / 4, 2 / 3, 2 / 5)


def test_fractions_are_scored_as_values_and_by_their_largest():
    observed, predicted = np.random.default_rng(0).dirichlet([1, 2, 3], (2, 50))
    found = score(observed, predicted, classes=["a", "b", "c"])
    assert found["r2"] == pytest.approx(metrics.r2_score(observed, predicted, multioutput="variance_weighted"))
    assert found["accuracy"] == np.mean(observed.argmax(axis=1) == predicted.argmax(axis=1))


@pytest.mark.parametrize("rows", [400, 20_000])
def test_the_interval_of_an_accuracy_is_the_binomial_one(rows):
    right = np.arange(rows) < 0.8 * rows
    expected = np.array(stats.binom.interval(0.95, rows, 0.8)) / rows
    found = score(np.ones(rows, bool), right, draws=2000).intervals["accuracy"]
    np.testing.assert_allclose(found, expected, atol=0.08 * np.ptp(expected))


def test_copies_within_a_group_do_not_narrow_the_interval():
    observed, predicted = np.random.default_rng(0).normal(size=(2, 30))
    copies = score(observed.repeat(50), predicted.repeat(50), groups=np.arange(30).repeat(50))
    np.testing.assert_allclose(copies.intervals["rmse"], score(observed, predicted).intervals["rmse"])


def test_each_group_is_scored_alone():
    observed, predicted = np.random.default_rng(0).normal(size=(2, 90))
    years = np.tile([2021, 2019, 2020], 30)
    found = score_groups(observed, predicted, years)
    assert list(found.index) == [2019, 2020, 2021]
    assert found.r2[2021] == pytest.approx(metrics.r2_score(observed[::3], predicted[::3]))


def test_undefined_scores_are_null_in_json():
    constant = score([0.1, 0.1, 0.1], [0.1, 0.2, 0.3]).to_dict()
    dry = score(["dry"] * 4, ["dry"] * 4, positive="water").to_dict()
    json.dumps([constant, dry], allow_nan=False)
    assert (constant["metrics"]["r2"], dry["metrics"]["kappa"], dry["metrics"]["iou"]) == (None, None, None)
    with pytest.raises(ll.InputError, match="do not pair"):
        score([1, 2], [1, 2, 3])


@pytest.mark.parametrize(
    ("observed", "options", "message"),
    [(["a", "b"], {}, "'a' cannot be"), ([1, np.inf], {}, "'inf' cannot be"), ([1, 2], {"level": 95}, "level 95")],
)
def test_what_cannot_be_scored_is_named(observed, options, message):
    with pytest.raises(ll.InputError, match=message):
        score(observed, [1.0, 2.0], **options)
