"""Maps from Zarr to Zarr, whole process, beside the usual pipeline with the same model.

The cubes are synthetic: Gaussian noise, which hardly compresses, with a third of the area missing.
Run this file with words, such as `python inference.py /tmp/work MLP SOM`, for only the cases that hold one.
"""

import pickle
import shutil
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import zarr
from floors import decoding_zarr, encoding_zarr, floor
from harness import LANDLOOM, PEERS, REPEATS, Result, time_call, time_process
from minisom import MiniSom
from sklearn import ensemble, neural_network, svm
from threadpoolctl import threadpool_limits

from landloom import limits, models
from landloom.kernels.networks import product
from landloom.kernels.runtime import jax, jit
from landloom.models.running import Runner, choose_layers

PEER = [sys.executable, PEERS / "predict.py"]
SCRIPT = (
    "import sys, landloom as ll; ll.write(ll.predict(ll.models.load(sys.argv[1]), ll.open(sys.argv[2])), sys.argv[3])"
)
PLAIN = tuple(f"f{n:02}" for n in range(18))
MONTHLY = tuple(f"{name}_m{month:02}" for name in ("tas", "pr", "pet") for month in range(1, 13))
SMALL = 700


@dataclass
class Case:
    name: str
    model: models.Model
    features: tuple[str, ...]
    size: int
    peers: dict[str, tuple[Callable, float]]  # by their names in peers/predict.py: how to make each, and the target
    target: str | None = None
    rows: int = 5000
    repeats: int = REPEATS  # fewer where the peer takes minutes


def as_scikit_learn(model, table):
    """The same layers in an MLPRegressor. The scaling is folded into the weights, so it costs the peer nothing."""
    w, name = model.weights, "layer" if model.kind == "mlp" else "encoder"
    count = len(model.hidden) + 1
    coefs, biases = ([w[f"{name}.{n}.{part}"].T for n in range(count)] for part in ("weight", "bias"))
    coefs[0] = coefs[0] / w["scaling.scale"][:, None]
    biases[0] = biases[0] - w["scaling.centre"] @ coefs[0]
    if "target.scale" in w:
        coefs[-1], biases[-1] = coefs[-1] * w["target.scale"], biases[-1] * w["target.scale"] + w["target.centre"]
    x = table[model.features].to_numpy()
    peer = neural_network.MLPRegressor(hidden_layer_sizes=model.hidden, activation=model.activation, max_iter=1)
    peer.fit(x, x[:, : len(biases[-1])].squeeze())
    peer.coefs_, peer.intercepts_ = [np.ascontiguousarray(coef) for coef in coefs], biases
    return peer


def as_arrays(model, table):
    return model.weights


def as_minisom(model, table):
    peer = MiniSom(*model.shape, len(model.features))
    peer.get_weights()[:] = model.weights["codebook"].reshape(*model.shape, -1)
    return peer


def as_svm(model, table):
    return svm.OneClassSVM(nu=model.outliers, gamma=1 / len(model.features)).fit(table[model.features].to_numpy())


def as_forest(model, table):
    peer = ensemble.RandomForestRegressor(model.trees, min_samples_leaf=3, max_features=1 / 3, random_state=model.seed)
    return peer.fit(table[model.features].to_numpy(), table.value)


def every_case():
    raw = {"scaling": "none", "clip": None}  # the peers do not scale
    return [
        Case("MLP 18-37-1", models.MLP(37, activation="tanh", epochs=5), PLAIN, 6144,
             {"scikit-learn": (as_scikit_learn, 2)}, "value"),
        Case("MLP 18-64-64-1", models.MLP((64, 64), epochs=5), PLAIN, 6144,
             {"scikit-learn": (as_scikit_learn, 1.5)}, "value"),
        Case("Autoencoder 36-128-64-3", models.Autoencoder(epochs=2, **raw), MONTHLY, 5000,
             {"scikit-learn": (as_scikit_learn, 1.5), "NumPy autoencoder": (as_arrays, 2)}),
        Case("Convolutional autoencoder", models.ConvAutoencoder(epochs=2, **raw), MONTHLY, 5000,
             {"NumPy conv-autoencoder": (as_arrays, 2)}),
        Case("SOM of 256 units", models.SOM((16, 16), **raw), PLAIN, 6144,
             {"MiniSom": (as_minisom, 10), "NumPy som": (as_arrays, 2)}),
        Case("Climate network", models.ClimateNet(epochs=2), MONTHLY, 3000,
             {"NumPy climate-net": (as_arrays, 2)}, "cover"),
        Case("One-class SVM of 1,200 vectors", models.OneClassSVM(**raw), PLAIN[:2], 4096,
             {"scikit-learn score": (as_svm, 25)}, rows=12_000, repeats=1),
        Case("XGBoost, 200 trees", models.XGBoost(), PLAIN, 3000,
             {"XGBoost": (lambda model, _: model.booster, 1)}, "value"),
        Case("Forest, 100 trees", models.Forest(100), PLAIN, 2048,
             {"scikit-learn": (as_forest, 1)}, "value"),
    ]  # fmt: skip


def cases(work: Path, quick: bool, words=()) -> Iterator[Result]:
    for case in every_case():
        if not words or any(word in case.name for word in words):
            for size in [300] if quick else [SMALL, case.size]:
                yield from compare(case, size, work, 1 if quick else case.repeats)


def compare(case, size, work, repeats):
    cube, ours, theirs = make_cube(work, case.features, size), work / "ours.zarr", work / "theirs.zarr"
    table = training_rows(case)
    model = case.model.fit(table, case.target, case.features)
    model.save(work / "model")
    scripted = work / "scripted.zarr"
    timing = timed([*LANDLOOM, "predict", work / "model", cube, ours], ours, repeats)
    python = timed([sys.executable, "-c", SCRIPT, work / "model", cube, scripted], scripted, repeats)
    pixels = int(np.isfinite(zarr.open_array(cube / case.features[0])[:]).sum())
    limit = floor(decoding_zarr(cube, case.features), encoding_zarr(ours))
    notes = {"Mpx/s": pixels / timing.seconds / 1e6} | shares_of_peak(model, pixels / timing.seconds)
    for name, (convert, target) in case.peers.items():
        with warnings.catch_warnings(action="ignore"):
            (work / "peer.pickle").write_bytes(pickle.dumps((name, case.features, convert(model, table))))
        peer = timed([*PEER, "run", cube, theirs, work / "peer.pickle"], theirs, repeats)
        check_agreement(model, ours, theirs)
        check_agreement(model, scripted, theirs)
        label, wanted = name.removesuffix(" score").removesuffix(f" {model.kind}"), target if size == case.size else 1
        yield Result(f"{case.name}, {size}²", timing, label, peer, wanted, notes, python, limit)


def make_cube(work, features, size):
    path = work / f"features-{len(features)}-{size}.zarr"
    if not path.exists():
        time_process([*PEER, "make", work / "making.zarr", "--size", size, "--names", ",".join(features)], repeats=1)
        (work / "making.zarr").rename(path)
    return path


def training_rows(case):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((case.rows, len(case.features)), dtype="f4")
    value = np.sin(x[:, 0]) + x[:, 1] * x[:, -1] + rng.normal(0, 0.3, case.rows)
    return pd.DataFrame(x, columns=case.features).assign(
        value=value, cover=pd.Categorical(pd.qcut(value, 14, labels=False))
    )


def timed(command, out, repeats):
    return time_process(command, before=lambda: shutil.rmtree(out, ignore_errors=True), repeats=repeats)


def check_agreement(model, ours, theirs):
    name = "score" if model.kind == "oc-svm" else next(iter(model.layers))
    found, expected = zarr.open_array(ours / name)[:], zarr.open_array(theirs / "prediction")[:]
    if model.layers[name].classes:
        # Rounding may settle a near tie either way.
        same = found == np.where(np.isnan(expected), model.layers[name].codes[-1], expected)
        assert same.mean() > 0.9999, f"{model.kind}: only {same.mean():.3%} of the pixels agree"
    else:
        np.testing.assert_allclose(found, expected, atol=1e-4 * np.nanmax(np.abs(expected)))


def shares_of_peak(model, pixels_per_second):
    """The rate of the model's matrix products over the machine's best: in the whole process, and in the model alone."""
    uses = {"convolution.weight": 96} | {
        f"encoder.{n}.weight": 12 for n in range(3) if model.kind == "conv-autoencoder"
    }
    matrices = {n: a for n, a in model.weights.items() if n.endswith((".weight", "codebook"))}
    flop = sum(2 * a.size * uses.get(n, 1) for n, a in matrices.items() if not n.startswith(("decoder", "seed")))
    if not flop:
        return {}
    planes = list(np.random.default_rng(0).standard_normal((len(model.features), 2**17), dtype="f4"))
    runner = Runner(model, choose_layers(model))
    runner(planes)
    alone = 2**17 / time_call(lambda: runner(planes))[0].seconds
    return {
        "share of matmul peak": flop * pixels_per_second / (limits.threads() * matmul_peak()),
        "share of matmul peak, model alone": flop * alone / matmul_peak(),
    }


@cache
def matmul_peak():
    """Float32 operations a second on one core: the best of NumPy and XLA, over several sizes."""
    rates = []
    for side in 256, 512, 1024, 2048:
        square = np.random.default_rng(0).standard_normal((side, side), dtype="f4")
        for multiply, matrix in (np.matmul, square), (jit(product), jax.device_put(square)):
            with threadpool_limits(1):
                timing, _ = time_call(lambda: np.asarray(multiply(matrix, matrix)), repeats=5)  # noqa: B023
            rates.append(2 * side**3 / timing.seconds)
    return max(rates)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    for result in cases(folder, "--quick" in sys.argv, [word for word in sys.argv[2:] if word != "--quick"]):
        notes = "; ".join(f"{name} {value:.2f}" for name, value in result.notes.items())
        print(f"{result.case}: {result.ours.seconds:.2f} s, {result.ratio:.2f}× {result.peer} ({notes})", flush=True)
