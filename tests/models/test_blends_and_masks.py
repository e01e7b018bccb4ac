import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesRegressor

import landloom as ll
from landloom.models import PCA, Blend, Chain, Forest, GuidedAutoencoder, Linear, MaskedAutoencoder
from support.learning import FEATURES, plots


def test_extra_trees_are_scikit_learns():
    table, unseen = plots(), plots(50, seed=1)
    ours = Forest(7, leaf=2, extra=True).fit(table, "value", FEATURES)
    theirs = ExtraTreesRegressor(7, min_samples_leaf=2, max_features=1 / 3, random_state=0)
    expected = theirs.fit(table[FEATURES], table.value).predict(unseen[FEATURES])
    np.testing.assert_allclose(ours.predict(unseen), expected, atol=1e-5)


def test_a_saved_blend_is_the_mean_of_its_members(tmp_path):
    table, members = plots(), [Forest(5), Linear()]
    Blend(members).fit(table, "value", FEATURES).save(tmp_path)
    alone = [member.fit(table, "value", FEATURES).predict(table) for member in members]
    np.testing.assert_allclose(ll.models.load(tmp_path).predict(table), np.mean(alone, axis=0), atol=1e-5)
    with pytest.raises(ll.InputError, match="two or more models"):
        Blend([Forest(), PCA()])


def stormy_years():
    """Four series share a faint level all year, and in March a loud storm that says nothing about other months."""
    rng = np.random.default_rng(0)
    level, storm = rng.normal(size=(2, 600))
    columns = {f"s{n}_m{m:02}": level + rng.normal(0, 0.3, 600) for n in range(4) for m in (1, 2, 4)}
    columns |= {f"s{n}_m03": 4 * storm for n in range(4)}
    return pd.DataFrame(columns), level, storm


def test_a_masked_code_keeps_the_season_where_pca_keeps_one_months_noise():
    table, level, storm = stormy_years()
    options = {"scaling": "none", "clip": None}
    masked, plain = (
        m.fit(table).predict(table)[:, 0] for m in (MaskedAutoencoder(1, hidden=8, **options), PCA(1, **options))
    )
    assert abs(np.corrcoef(masked, level)[0, 1]) > 0.9
    assert abs(np.corrcoef(plain, storm)[0, 1]) > 0.9


def test_labels_guide_the_code_to_what_separates_them():
    table, _, storm = stormy_years()
    features, table = list(table), table.assign(kind=np.where(storm > 0, "stormy", "calm"))
    model = Chain([GuidedAutoencoder(2, hidden=8), Forest(10)]).fit(table[:400], "kind", features)
    assert (model.predict(table[400:]) == table.kind[400:]).mean() > 0.9
