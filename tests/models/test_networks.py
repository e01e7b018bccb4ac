"""Networks and their solvers, against finite differences, NumPy, SciPy and known truths."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime, least_squares
from scipy.signal import correlate2d
from sklearn.metrics import r2_score
from sklearn.neural_network import MLPRegressor

import landloom as ll
from landloom.kernels.backprop import Network
from landloom.kernels.solvers import levenberg_marquardt, scaled_conjugate_gradient, well_determined
from landloom.models import MLP, MLPARD, PCA, Autoencoder, ClimateNet, ConvAutoencoder, fit_all
from landloom.models.ard import DECAY_RANGE
from support.learning import FEATURES, MONTHLY, normals, plots


@given(
    hidden=st.lists(st.integers(1, 4), max_size=2),
    activation=st.sampled_from(["tanh", "logistic", "relu", "linear"]),
    output=st.sampled_from(["linear", "tanh", "logistic", "softmax"]),
    seed=st.integers(0, 99),
)
def test_derivatives_match_finite_differences(hidden, activation, output, seed):
    rng, network = np.random.default_rng(seed), Network((3, *hidden, 3), activation, output)
    flat, x, y = rng.normal(0, 0.5, network.size), rng.normal(size=(3, 9)), rng.dirichlet([1, 1, 1], 9).T
    expected = approx_fprime(flat, network.loss, 1e-7, x, y)
    np.testing.assert_allclose(network.loss_and_gradient(flat, x, y)[1], expected, atol=1e-4)
    np.testing.assert_allclose(network.curvature(flat, x, y)[1], expected, atol=1e-4)


def test_the_curvature_of_logistic_regression_is_its_hessian():
    rng, network = np.random.default_rng(0), Network((2, 3), "linear", "softmax")
    flat, x, y = rng.normal(size=9), rng.normal(size=(2, 20)), rng.dirichlet([1, 1, 1], 20).T
    hessian = approx_fprime(flat, lambda point: network.loss_and_gradient(point, x, y)[1], 1e-7)
    np.testing.assert_allclose(network.curvature(flat, x, y)[0], hessian, atol=1e-4)


@pytest.mark.parametrize("solve", [levenberg_marquardt, scaled_conjugate_gradient])
@pytest.mark.parametrize("rows", [8, 60])
def test_solvers_end_where_scipy_finds_nothing_better(solve, rows):
    rng, network = np.random.default_rng(1), Network((2, 3, 1), "tanh", "linear")
    x, decay = rng.normal(size=(2, rows)), np.full(network.size, 0.05)
    y = np.sin(x[:1]) * x[1:]
    *_, flat = solve(network, rng.normal(size=network.size), x, y, decay)

    def residuals(point):
        return np.r_[(network.activations(point, x)[-1] - y).ravel(), np.sqrt(decay) * point]

    assert least_squares(residuals, flat).cost == pytest.approx(0.5 * np.sum(residuals(flat) ** 2), rel=1e-3)
    jacobian = approx_fprime(flat, residuals, 1e-7)
    gamma = 1 - decay * np.diag(np.linalg.inv(jacobian.T @ jacobian))
    np.testing.assert_allclose(well_determined(network, flat, x, y, decay), gamma, atol=1e-4)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("activation", ["relu", "tanh", "logistic"])
def test_scikit_learn_gives_the_same_from_the_same_weights(activation):
    table = plots()
    model = MLP((5, 3), activation=activation, epochs=20).fit(table, "value", FEATURES)
    x = ((table[FEATURES] - table[FEATURES].mean()) / table[FEATURES].std(ddof=0)).to_numpy()
    peer = MLPRegressor(hidden_layer_sizes=(5, 3), activation=activation, max_iter=1).fit(x, table.value)
    peer.coefs_ = [model.weights[f"layer.{n}.weight"].T for n in range(3)]
    peer.intercepts_ = [model.weights[f"layer.{n}.bias"] for n in range(3)]
    expected = peer.predict(x) * table.value.std(ddof=0) + table.value.mean()
    np.testing.assert_allclose(model.predict(table), expected, atol=1e-4)


@pytest.mark.parametrize("solver", ["adam", "lm", "scg"])
def test_each_solver_learns_values_classes_and_fractions(solver):
    model, table, new = MLP(12, solver=solver, activation="tanh"), plots(600), plots(seed=1)
    assert r2_score(new.value, model.fit(table, "value", FEATURES).predict(new)) > 0.98
    assert np.mean(model.fit(table, "kind", FEATURES).predict(new) == new.kind) > 0.95
    shares = model.fit(table, ["trees", "open"], FEATURES).predict(new)
    np.testing.assert_allclose(shares.sum(axis=1), 1, atol=1e-6)
    assert r2_score(new.trees, shares[:, 0]) > 0.99


def test_bounded_outputs_stay_within_the_training_range():
    table, far = plots(), plots(seed=1).assign(b=lambda t: 50 * t.b)
    models = [MLP(6, activation="logistic", output=output, solver="lm") for output in ("tanh", "logistic")]
    for model in fit_all(models, table, "value", FEATURES):
        assert r2_score(table.value, model.predict(table)) > 0.95
        assert (
            table.value.min() - 1e-4 <= model.predict(far).min() < model.predict(far).max() <= table.value.max() + 1e-4
        )


@pytest.mark.parametrize("solver", ["adam", "lm"])
def test_training_stops_on_the_validation_rows_and_never_learns_from_them(solver):
    table = plots(316, noise=3).assign(late=np.arange(316) >= 60)  # one whole batch, so that every row counts once
    model = MLP(12, solver=solver, activation="tanh", penalty=0).fit(table, "value", FEATURES, validation="late")
    losses, late = model.summary["validation_loss"], table[table.late]
    kept = 0.5 * np.mean((model.predict(late) - late.value) ** 2) / table.value.var(ddof=0)
    assert kept == pytest.approx(min(losses), rel=1e-3)
    assert np.argmin(losses) < len(losses) - 5
    assert model.summary["steps"] < (2500 if solver == "adam" else 50)


@pytest.mark.parametrize("seed", [0, 6, 10, 11])  # the evidence alone tends to keep a noise input in these
@pytest.mark.parametrize("target", ["value", "crop"])
def test_ard_switches_off_planted_noise(target, seed):
    table = plots(500, seed).assign(crop=lambda t: t.kind == "crop")
    model = MLPARD().fit(table, target, FEATURES)
    assert (model.decay[["c", "d"]] == DECAY_RANGE[1]).all()
    assert model.relevance[["c", "d"]].max() < model.relevance[["a", "b"]].min() / 100
    scrambled = table.assign(c=table.c[::-1].values, d=table.d[::-1].values)
    assert np.mean(np.abs(model.predict(scrambled) * 1.0 - model.predict(table))) < 0.03


def test_ard_does_not_learn_the_noise_of_a_small_table():
    rng, errors = np.random.default_rng(0), []
    for _ in range(5):
        table = pd.DataFrame(rng.normal(size=(1200, 12))).add_prefix("f")
        truth = table.f0 + 0.7 * table.f1 + 0.5 * table.f2
        model = MLPARD().fit(table.assign(value=truth + rng.normal(size=1200))[:200], "value")
        errors.append(np.std((model.predict(table) - truth)[200:]))
    assert np.median(errors) < 0.5  # half the noise; by the evidence alone it is as large as the noise


def test_a_solver_that_would_need_a_huge_matrix_is_refused():
    with pytest.raises(ll.InputError, match="over the limit of 5,000"):
        MLP((128, 128), solver="lm").fit(plots(6000), "value", FEATURES)
    with pytest.raises(ll.InputError, match="over the limit of 5,000"):
        MLP((1024, 1024), solver="lm").fit(plots(), "value", FEATURES)


@pytest.mark.parametrize("model", [Autoencoder(3, hidden=(32,)), ConvAutoencoder(3, hidden=16)], ids=lambda m: m.kind)
def test_autoencoders_beat_pca_on_curved_data(model):
    table, new = normals(600), normals(seed=1)
    linear = PCA(3, scaling="robust", clip=5).fit(table)
    errors = [ll.predict(m, new, extra=["error"]).error.mean() for m in (model.fit(table), linear)]
    assert errors[0] < errors[1] / 2


def test_the_convolution_runs_over_months_whatever_the_columns_order():
    table = normals()
    model = ConvAutoencoder(2, hidden=4, epochs=2).fit(table[sorted(MONTHLY, key=lambda name: name[::-1])])
    w = model.weights
    series = ((table[model.features].to_numpy()[0] - w["scaling.centre"]) / w["scaling.scale"]).reshape(3, 12)
    assert [name[-2:] for name in model.features[:12]] == [f"{month:02}" for month in range(1, 13)]
    kernels = w["encoder.0.weight"].reshape(4, 3, 3)  # output, month, series
    sums = [sum(np.correlate(series[s], kernel[:, s], "same") for s in range(3)) for kernel in kernels]
    expected = w["code.weight"] @ np.maximum(sums + w["encoder.0.bias"][:, None], 0).ravel() + w["code.bias"]
    np.testing.assert_allclose(model.predict(table)[0], expected, atol=1e-5)
    with pytest.raises(ll.InputError, match="'pr_m05' is not among"):
        model.fit(table.drop(columns="pr_m05"))
    with pytest.raises(ll.InputError, match="'dem' is not one"):
        model.fit(table.assign(dem=1.0))


@pytest.fixture(scope="module")
def climate():
    return ClimateNet(kernels=4, hidden=32, batch=64, rate=0.003, epochs=100).fit(normals(600), "cover")


def test_the_climate_network_learns_and_moves_its_thresholds(climate):
    new = normals(seed=1)
    assert np.mean(climate.predict(new) == new.cover) > 0.93
    thresholds = climate.thresholds
    assert thresholds.start.tolist() == [-18, 0, 10, 22, 4, 10, 40, 100, 10, 20, 30]
    assert (thresholds.learned != thresholds.start).all()


def test_the_climate_network_follows_its_specification(climate):
    w, row = climate.weights, normals(seed=2)[:1]
    t, p, pet = row[MONTHLY].to_numpy(float).reshape(3, 12)
    heat = [np.tanh((t - centre) / w["temperature.width"]) for centre in w["temperature.centre"]]
    water = [[np.tanh((v - c) / s) for v in (p, pet)] for c, s in zip(w["water.centre"], w["water.width"], strict=True)]
    image = np.pad([heat[0], *water[0], heat[1], *water[1], heat[2], *water[2], heat[3]], ((0, 0), (1, 1)), "wrap")
    maps = [correlate2d(image, kernel.reshape(3, 3), "valid") for kernel in w["convolution.weight"]]
    maps = np.maximum(maps + w["convolution.bias"][:, None, None], 0)
    features = np.r_[maps.max(axis=2).ravel(), maps.mean(axis=2).ravel()]
    sums = w["cover.weight"] @ np.maximum(w["biome.weight"] @ features + w["biome.bias"], 0)
    for model, biases in (climate, climate.biases.to_numpy()), (climate.without_biases(), 0):
        found = ll.predict(model, row, extra=["climate", "probability"])
        np.testing.assert_allclose(found.filter(like="climate_").iloc[0], features, atol=1e-4)
        expected = np.exp(sums + biases) / np.exp(sums + biases).sum()
        np.testing.assert_allclose(found.filter(like="probability_").iloc[0], expected, rtol=1e-3)


def test_the_climate_network_ignores_the_hemisphere(climate):
    north = normals(seed=2)
    south = north.copy()
    south[MONTHLY] = np.roll(north[MONTHLY].to_numpy().reshape(-1, 3, 12), 6, axis=2).reshape(-1, 36)
    np.testing.assert_allclose(ll.predict(climate, south).confidence, ll.predict(climate, north).confidence, atol=1e-4)


def test_the_climate_network_needs_its_three_series_in_their_units():
    table = normals()
    with pytest.raises(ll.InputError, match="complete series here are: tas, pr"):
        ClimateNet().fit(table.drop(columns="pet_m03"), "cover")
    table[MONTHLY[:12]] += 273.15
    with pytest.raises(ll.InputError, match="needs °C"):
        ClimateNet().fit(table, "cover")
