import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import landloom as ll
from landloom.models import Threshold, valley_emphasis


def merits(values, bins):
    """The published criterion, one threshold at a time."""
    counts, edges = np.histogram(values, bins)
    p, levels, found = counts / counts.sum(), np.arange(bins), {}
    for t in range(bins - 1):
        sides = [(p[part].sum(), np.average(levels[part], weights=p[part])) for part in (levels <= t, levels > t)]
        found[edges[t + 1]] = (1 - p[t]) * sum(weight * mean**2 for weight, mean in sides)
    return found


@given(seed=st.integers(0, 999), wet=st.integers(0, 500), bins=st.sampled_from([2, 17, 64]))
def test_valley_emphasis_maximises_the_published_criterion(seed, wet, bins):
    rng = np.random.default_rng(seed)
    values = np.r_[rng.normal(-26, 2, wet), rng.normal(-15, 2, 500)]
    every = merits(values, bins)
    assert every[valley_emphasis(np.r_[values, np.nan, -np.inf], bins)] == pytest.approx(max(every.values()), rel=1e-12)


def test_a_small_class_is_cut_off_at_its_valley():
    rng = np.random.default_rng(0)
    assert -24 < valley_emphasis(np.r_[rng.normal(-27, 1, 500), rng.normal(-15, 2, 50_000)]) < -20


def test_an_empty_valley_is_cut_in_its_middle():
    assert valley_emphasis([0] * 10 + [10] * 30) == pytest.approx(5, abs=0.05)


@pytest.mark.parametrize("values", [[], [np.nan], [3, 3]])
def test_one_value_has_no_threshold(values):
    with pytest.raises(ll.InputError, match="two different values"):
        valley_emphasis(values)


def test_a_threshold_marks_what_is_below_it():
    table = pd.DataFrame({"vh": [-30, -28, -27, -22, -16, -15, -14, -13.0], "vv": 0.0})
    assert Threshold(-22).fit(table, features=["vh"]).predict(table).tolist() == [1, 1, 1, 0, 0, 0, 0, 0]
    assert Threshold().fit(table, features=["vh"]).summary["level"] == valley_emphasis(table.vh)
    with pytest.raises(ll.InputError, match="one feature, not 2"):
        Threshold().fit(table)
