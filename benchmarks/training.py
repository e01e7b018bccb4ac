"""Time to train a default model, beside scikit-learn, XGBoost or MiniSom trained until it is as good.

Each peer gets ever more effort until it matches landloom's held-out quality, and only that last run is timed. If it
never does, its best run is, and the notes show both qualities. landloom's time includes compiling. Data are synthetic.
"""

import sys
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import xgboost
from harness import Result, time_call
from minisom import MiniSom
from scipy.spatial.distance import cdist
from sklearn import datasets, ensemble, metrics, neural_network
from sklearn.preprocessing import RobustScaler, StandardScaler
from threadpoolctl import threadpool_limits

from landloom import limits, models, predict

NEAR = 0.002  # a peer within this of landloom's quality has matched it


def friedman(rows):
    x, y = datasets.make_friedman1(rows + 5000, n_features=18, noise=0.5, random_state=0)
    x, y = StandardScaler().fit_transform(x).astype("f4"), (y - y.mean()) / y.std()
    return x[:rows], y[:rows], x[rows:], y[rows:]


def clusters(rows):
    x, y = datasets.make_classification(rows + 5000, 18, n_informative=10, n_classes=8, random_state=0)
    x = StandardScaler().fit_transform(x).astype("f4")
    return x[:rows], y[:rows], x[rows:], y[rows:]


def seasons(rows):
    """Three years of monthly values from a curve's height, timing and width."""
    rng = np.random.default_rng(0)
    height, peak, width = rng.uniform((0.3, 3, 1), (1, 9, 3), (rows + 5000, 3)).T[:, :, None]
    x = height * np.exp(-(((np.arange(36) % 12 - peak) / width) ** 2)) + rng.normal(0, 0.02, (rows + 5000, 36))
    x = RobustScaler().fit_transform(x).clip(-5, 5).astype("f4")
    return x[:rows], x[:rows], x[rows:], x[rows:]


def frame(x):
    return pd.DataFrame(x).add_prefix("f")


def fresh(fit):
    jax.clear_caches()
    return fit()


def race(case, fit, quality, peer, fit_peer, peer_quality, efforts):
    ours, model = time_call(lambda: fresh(fit))
    reached, best = quality(model), (-np.inf, None)
    with warnings.catch_warnings(action="ignore"):
        with threadpool_limits(1, "blas"):  # on small matrices, more threads slow the peer down many times
            for effort in efforts:
                best = max(best, (peer_quality(fit_peer(effort)), effort))
                if best[0] >= reached - NEAR:
                    break
            single, _ = time_call(lambda: fit_peer(best[1]))
        threaded, _ = time_call(lambda: fit_peer(best[1]), repeats=1)
    theirs = min(single, threaded, key=lambda timing: timing.seconds)
    return Result(
        case, ours, peer, theirs, 1, {"quality": reached, "peer's quality": best[0], "peer's effort": best[1]}
    )


def supervised(name, model, make, rows, peer, make_peer, setting, efforts):
    x, y, x_new, y_new = make(rows)
    judge = metrics.r2_score if make is friedman else metrics.accuracy_score
    table = frame(x).assign(target=y if make is friedman else pd.Categorical(y))
    return race(
        f"Train {name}, {rows:,} rows",
        lambda: model.fit(table, "target", table.columns[:-1]),
        lambda fitted: judge(y_new, fitted.predict(frame(x_new))),
        peer,
        lambda effort: make_peer(**{setting: effort}).fit(x, y),
        lambda fitted: judge(y_new, fitted.predict(x_new)),
        efforts,
    )


def autoencoder(rows):
    x, _, new, _ = seasons(rows)
    table = frame(x)
    return race(
        f"Train an autoencoder, {rows:,} rows",
        lambda: models.Autoencoder(scaling="none").fit(table, features=table.columns),
        lambda fitted: 1 - predict(fitted, frame(new), extra=["error"]).error.mean() / new.var(0).mean(),
        "scikit-learn",
        lambda epochs: neural_network.MLPRegressor(
            hidden_layer_sizes=(128, 64, 3, 64, 128), learning_rate_init=0.003, max_iter=epochs, tol=0, random_state=0
        ).fit(x, x),
        lambda fitted: metrics.r2_score(new, fitted.predict(new), multioutput="variance_weighted"),
        [5 * 2**n for n in range(8 if rows <= 2000 else 5)],
    )


def som(rows):
    x, _, new, _ = clusters(rows)
    table = frame(x)

    def minisom(steps):
        peer = MiniSom(16, 16, x.shape[1], sigma=1.5, topology="hexagonal", random_seed=0)
        peer.train(x, steps, random_order=True)
        return peer

    def closeness(codebook):
        return 1 - cdist(new, codebook.reshape(256, -1)).min(axis=1).mean() / np.linalg.norm(new, axis=1).mean()

    return race(
        f"Train a SOM of 256 units, {rows:,} rows",
        lambda: models.SOM((16, 16), scaling="none").fit(table, features=table.columns),
        lambda fitted: closeness(fitted.weights["codebook"]),
        "MiniSom",
        minisom,
        lambda fitted: closeness(fitted.get_weights()),
        [2500 * 2**n for n in range(7) if 2500 * 2**n <= 20 * rows],
    )


def cases(work: Path, quick: bool) -> Iterator[Result]:
    for rows in [300] if quick else [1000, 50_000]:
        small = rows <= 2000
        efforts = [25 * 2**n for n in range(6)] if small else [5 * 2**n for n in range(6)]
        # scikit-learn recommends L-BFGS for small tables, and it needs a penalty there.
        shared = {"hidden_layer_sizes": [64], "random_state": 0, "tol": 0}
        shared |= {"solver": "lbfgs", "alpha": 0.3} if small else {"learning_rate_init": 0.005}
        for name, make, network in [
            ("an MLP for values", friedman, partial(neural_network.MLPRegressor, **shared)),
            ("an MLP for classes", clusters, partial(neural_network.MLPClassifier, **shared)),
        ]:
            yield supervised(name, models.MLP(), make, rows, "scikit-learn", network, "max_iter", efforts)
        yield autoencoder(rows)
        yield som(rows)
    # Both sides run the same library with the same settings here, so these show only what landloom adds around it.
    rows, threads = 300 if quick else 20_000, limits.threads()
    forest = partial(ensemble.RandomForestClassifier, n_jobs=threads, random_state=0)
    yield supervised("a forest", models.Forest(), clusters, rows, "scikit-learn", forest, "n_estimators", [200])
    settings = {"learning_rate": 0.1, "subsample": 0.7, "colsample_bynode": 1 / 3, "min_child_weight": 3}
    boosted = partial(xgboost.XGBRegressor, n_jobs=threads, **settings)
    yield supervised("XGBoost", models.XGBoost(rate=0.1), friedman, rows, "XGBoost", boosted, "n_estimators", [200])


if __name__ == "__main__":
    for result in cases(Path(), "--quick" in sys.argv):
        notes = "; ".join(f"{name} {value:.4g}" for name, value in result.notes.items())
        print(f"{result.case}: {result.ours.seconds:.2f} s, {result.ratio:.2f}× {result.peer} ({notes})", flush=True)
