import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist, pdist

import landloom as ll
from landloom.evaluation import Split
from landloom.models import MLP, PCA, Linear, XGBoost
from support.learning import FEATURES, ardakan, as_cube, plots


def uneven(rows, seed):
    """Noise that grows with the value."""
    table = plots(rows, seed)
    return table.assign(EC=20 + 4 * table.a + np.exp(table.a / 2) * np.random.default_rng(seed + 9).normal(size=rows))


@pytest.mark.parametrize("model", [Linear(), XGBoost(40, depth=3, rate=0.2)], ids=lambda m: m.kind)
def test_intervals_cover_their_share_of_new_rows_both_high_and_low(model):
    model, new = model.fit(uneven(1500, 0), "EC", FEATURES, uncertainty=Split(folds=4)), uneven(6000, 1)
    for level in 0.5, 0.9:
        found = ll.predict(model, new, interval=level)
        covered = new.EC.between(found.lower, found.upper)
        assert covered.mean() == pytest.approx(level, abs=0.03)
        assert covered[new.a > 0.5].mean() == pytest.approx(covered[new.a < -0.5].mean(), abs=0.07)


def test_ninety_percent_intervals_cover_held_out_soil_samples(data):
    table, covered = ardakan(data), []
    for train, test in Split(block_size=5000, folds=6, buffer=0)(table):
        found = ll.predict(MLP().fit(table.iloc[train], "EC", uncertainty=True), table.iloc[test], interval=0.9)
        assert found.lower.min() >= 0
        covered += list(table.EC.iloc[test].between(found.lower, found.upper))
    assert 0.85 <= np.mean(covered) <= 0.95


def test_the_dissimilarity_index_follows_meyer_and_pebesma():
    table, new, split = plots(), plots(seed=1).assign(a=lambda t: 2 * t.a), Split(folds=3)
    found = ll.predict(PCA().fit(table, features=FEATURES, uncertainty=split), new, applicability=True)
    known, asked = ((t[FEATURES] - table[FEATURES].mean()) / table[FEATURES].std() for t in (table, new))
    index = cdist(asked, known).min(axis=1) / pdist(known).mean()
    held = pd.Series(np.concatenate([cdist(known.iloc[b], known.iloc[a]).min(axis=1) for a, b in split(table)]))
    low, high = held.quantile([0.25, 0.75])
    whisker = held[held <= high + 1.5 * (high - low)].max() / pdist(known).mean()
    np.testing.assert_allclose(found.dissimilarity, index, atol=1e-4)
    np.testing.assert_array_equal(found.applicable, index <= whisker)
    assert 0.5 < found.applicable.mean() < 0.95


@pytest.mark.parametrize("model", [Linear(), XGBoost(20, rate=0.3)], ids=lambda m: m.kind)
def test_only_features_that_matter_put_a_pixel_outside(model, tmp_path):
    model.fit(plots(), "value", FEATURES, uncertainty=Split(folds=3)).save(tmp_path)
    new = plots(seed=1)
    new.loc[:99, "a"] += 8
    new.loc[100:199, "c"] += 4
    cube = ll.predict(tmp_path, as_cube(new, FEATURES), applicability=True, interval=0.8).compute()
    shares = cube.applicable.values.reshape(3, 100).mean(axis=1)
    assert shares[0] == 0
    assert shares[1:].min() > 0.8
    assert cube.applicable.flag_meanings == "outside inside"
    assert ((cube.lower < cube.prediction) & (cube.prediction < cube.upper)).all()


def test_layers_that_a_model_cannot_give_are_refused():
    table = plots(40)
    calibrated = Linear().fit(table, "value", FEATURES, uncertainty=True)
    for model, request, message in [
        (Linear().fit(table, "value", FEATURES), {"applicability": True}, "uncertainty=True"),
        (Linear().fit(table, "kind", FEATURES), {"interval": 0.9}, "for a model of values"),
        (calibrated, {"interval": 90}, "between 0 and 1"),
        (calibrated, {"interval": 0.99}, "40 held-out rows support intervals up to 0.9756"),
        (calibrated, {"extra": ["probability"]}, "Unknown layer"),
    ]:
        with pytest.raises(ll.InputError, match=message):
            ll.predict(model, table, **request)
