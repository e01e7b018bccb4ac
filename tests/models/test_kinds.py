"""What every kind of model promises."""

import pickle
from functools import cache

import numpy as np
import pytest

import landloom as ll
from landloom.models import KINDS, PCA, SOM, Chain, Forest, create
from support.learning import FEATURES, MONTHLY, as_cube, normals, plots

CASES = {
    "linear": ("value", {}),
    "mlp": ("kind", {"hidden": (8, 8)}),
    "mlp-ard": ("value", {"cycles": 2}),
    "xgboost": ("kind", {"trees": 10}),
    "forest": (["trees", "open"], {"trees": 10}),
    "autoencoder": (None, {"hidden": 8, "epochs": 2}),
    "conv-autoencoder": (None, {"hidden": 4, "epochs": 2}),
    "masked-autoencoder": (None, {"hidden": 8, "epochs": 2}),
    "guided-autoencoder": ("kind", {"hidden": 8, "epochs": 2}),
    "threshold": (None, {}),
    "pca": (None, {"components": 0.7}),
    "som": (None, {"shape": (3, 2, 2)}),
    "oc-som": ("wet", {}),
    "oc-svm": (None, {}),
    "climate-net": ("cover", {"kernels": 2, "hidden": 8, "epochs": 2}),
    "chain": ("kind", {}),
}
every_kind = pytest.mark.parametrize("kind", CASES)


def fit(kind, seed=0):
    target, settings = CASES[kind]
    table, features = (normals(), MONTHLY) if kind in ("conv-autoencoder", "climate-net") else (plots(), FEATURES)
    features = features[:1] if kind == "threshold" else features
    model = Chain([PCA(3), Forest(5, seed=seed)]) if kind == "chain" else create(kind, seed=seed, **settings)
    return model.fit(table, target, features), table


fitted = cache(fit)


def test_every_kind_is_covered():
    assert set(CASES) == {*KINDS, "chain"}


@every_kind
def test_a_model_comes_back_from_its_folder(kind, tmp_path):
    model, table = fitted(kind)
    model.save(tmp_path / "model")
    loaded = ll.models.load(tmp_path / "model")
    assert {path.name for path in (tmp_path / "model").iterdir()} - {"xgboost.ubj"} == {
        "model.json",
        "stac.json",
        "weights.safetensors",
    }
    assert (type(loaded), loaded.schema, loaded.summary) == (type(model), model.schema, model.summary)
    assert ll.predict(loaded, table).equals(ll.predict(model, table))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(table), model.predict(table))


@every_kind
def test_a_raster_gets_the_numbers_of_a_table(kind):
    model, table = fitted(kind)
    table = table.copy()
    table.loc[[0, 7], model.features[-1]] = np.nan, np.inf
    rows, cube = ll.predict(model, table), ll.predict(model, as_cube(table, model.features[::-1])).compute()
    for name, layer in cube.items():
        pixels = layer.values.reshape(*layer.shape[:-2], -1).T
        expected = rows.filter(regex=f"^{name}(_|$)").squeeze(axis=1)
        assert expected.iloc[[0, 7]].isna().all(axis=None)
        assert expected.drop([0, 7]).notna().all(axis=None)
        if "flag_values" in layer.attrs:
            labels = dict(zip(layer.flag_values, model.layers[name].classes, strict=True)) | {layer.nodata: None}
            assert [labels[code] for code in pixels] == expected.tolist()
        else:
            np.testing.assert_array_equal(pixels, expected)


@every_kind
def test_a_row_gets_the_same_wherever_it_stands(kind):
    model, table = fitted(kind)
    rows = np.random.default_rng(0).integers(len(table), size=5000)
    many = ll.predict(model, table.iloc[rows, ::-1])
    assert many.equals(ll.predict(model, table).iloc[rows])


@every_kind
def test_a_seed_repeats_a_fit(kind):
    (first, _), (second, _) = fitted(kind), fit(kind)
    for name, array in first.weights.items():
        np.testing.assert_array_equal(array, second.weights[name])


@every_kind
def test_a_missing_feature_is_named(kind):
    model, table = fitted(kind)
    lost = model.features[-1]
    with pytest.raises(ll.InputError, match=f"needs the feature {lost}, missing from the table"):
        model.predict(table.drop(columns=lost))
    with pytest.raises(ll.InputError, match=f"needs the feature {lost}, missing from the rasters"):
        ll.predict(model, as_cube(table, model.features).rename({lost: "another"}))


def test_fitting_again_leaves_the_earlier_result_alone():
    model, table = create("linear"), plots()
    first = model.fit(table, "value", FEATURES)
    before = first.predict(table)
    second = model.fit(table, "trees", FEATURES)
    np.testing.assert_array_equal(first.predict(table), before)
    np.testing.assert_array_equal(model.predict(table), second.predict(table))


def test_a_chain_equals_its_steps_in_turn():
    network, table = fitted("climate-net")
    chain = Chain([network, PCA(0.9, scaling="none"), SOM((3, 2, 2), scaling="none")]).fit(table)
    features = ll.predict(network, table, extra=["climate"]).filter(like="climate_")
    scores = ll.predict(PCA(0.9, scaling="none").fit(features), features)
    expected = ll.predict(SOM((3, 2, 2), scaling="none").fit(scores), scores)
    np.testing.assert_array_equal(chain.predict(table), expected.unit)
    np.testing.assert_allclose(ll.predict(chain, table).distance, expected.distance, atol=1e-2)
    assert len(chain.parts[1].explained) == scores.shape[1]


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("mpl", {}, "Did you mean 'mlp'"),
        ("forest", {"hidden": 4}, "Unknown forest setting 'hidden'"),
        ("mlp", {"hidden": (64, 0)}, "whole numbers from 1"),
        ("mlp", {"hidden": "wide"}, "whole numbers from 1"),
        ("mlp", {"activation": "than"}, "Did you mean 'tanh'"),
        ("mlp", {"holdout": 15}, "share from 0 up to 1"),
        ("mlp", {"seed": -1}, "seed"),
        ("forest", {"seed": 2**32}, "seed"),
        ("forest", {"trees": None}, "trees cannot be None"),
        ("forest", {"trees": True}, "trees cannot be True"),
        ("forest", {"extra": "never"}, "true or false"),
        ("mlp", {"hidden": [[1, 2], [3]]}, "whole numbers from 1"),
        ("mlp", {"kind": "som"}, "Unknown mlp setting 'kind'"),
        ("mlp-ard", {"sparsity": -1}, "above 0"),
        ("threshold", {"scaling": "standard"}, "Choose from: none"),
        ("climate-net", {"variables": "tas"}, "three series"),
        ("som", {"shape": (100, 100)}, "4,096 units"),
        ("pca", {"components": 2.5}, "whole number"),
        ("oc-svm", {"outliers": 0}, "above 0"),
    ],
)
def test_impossible_settings_are_refused(kind, settings, message):
    with pytest.raises(ll.InputError, match=message):
        create(kind, **settings)


def test_an_unfitted_model_says_so(tmp_path):
    for use in (lambda m: m.predict(plots()), lambda m: m.save(tmp_path / "m"), lambda m: ll.predict(m, "a.tif")):
        with pytest.raises(ll.InputError, match="not fitted"):
            use(create("mlp"))
    assert not list(tmp_path.iterdir())
