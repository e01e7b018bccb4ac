"""The multilayer perceptron."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from landloom.errors import InputError
from landloom.kernels.backprop import Network
from landloom.kernels.networks import ACTIVATIONS, initial_layers, perceptron
from landloom.kernels.solvers import levenberg_marquardt, scaled_conjugate_gradient
from landloom.models.base import Arrays, Model
from landloom.models.scaling import fit_scaling

if TYPE_CHECKING:
    from landloom.models.examples import Examples

SMALL_TABLE = 2000  # up to this many rows, none can be spared for validation and full batches are cheap
MOST_CURVATURE = 5000  # rows or weights, whichever are fewer, in a matrix that must be inverted
MOST_JACOBIAN = 10**8  # rows times weights, where the rows are fewer
NOISE_PENALTY = 10.0  # the penalty on a target that is all noise
_FULL_BATCH = {"lm": (levenberg_marquardt, 200, 6), "scg": (scaled_conjugate_gradient, 300, 50)}  # steps, patience


@dataclass(eq=False)
class Perceptron(Model):
    """What networks of dense layers share: their shapes, the scaling of their target, and prediction."""

    hidden: Sequence[int] | int = (64,)
    _: KW_ONLY
    activation: str = "relu"
    output: str = "linear"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.hidden = self._sizes("hidden")
        self._check_choice("activation", ACTIVATIONS)
        self._check_choice("output", ("linear", "tanh", "logistic"))

    def _forward(self, weights: Arrays, x: Any) -> Arrays:
        sums = perceptron(weights, "layer", x, self.activation)
        if self.schema.task != "values":
            return self._head(weights, jax.nn.softmax(sums, axis=0))
        return self._head(weights, ACTIVATIONS[self.output](sums) * weights["target.scale"] + weights["target.centre"])

    def _network(self) -> Network:
        sizes = (len(self.features), *self._sizes("hidden"), self.schema.outputs)
        return Network(sizes, self.activation, self.output if self.schema.task == "values" else "softmax")

    def _target(self, examples: "Examples") -> tuple[np.ndarray, Arrays]:
        """The target as `[row, output]` within the output activation's range, and the way back."""
        if self.schema.task != "values":
            return examples.matrix, {}
        values = examples.y[:, None]
        back = fit_scaling(values, "standard" if self.output == "linear" else "range", "target")
        if self.output == "logistic":
            back = {
                "target.centre": back["target.centre"] - back["target.scale"],
                "target.scale": 2 * back["target.scale"],
            }
        return ((values - back["target.centre"]) / back["target.scale"]).astype(np.float32), back

    def _check_curvature(self, network: Network, outputs: int) -> None:
        side = min(network.size, outputs)
        if side > MOST_CURVATURE or side * network.size > MOST_JACOBIAN:
            raise InputError(
                f"This network has {network.size:,} weights, over the limit of {MOST_CURVATURE:,} for a solver that "
                "uses curvature. Use fewer hidden units or features, or an mlp with its default solver."
            )


@dataclass(eq=False)
class MLP(Perceptron):
    """A multilayer perceptron for values, classes or fractions.

    hidden: The units in each hidden layer.
    activation: "relu", "tanh", "logistic" or "linear".
    output: "linear", "tanh" or "logistic", for values. Classes and fractions end in a softmax.
    solver: "adam", "lm" (Levenberg-Marquardt) or "scg" (scaled conjugate gradient). By default "scg" for up to 2,000
        rows, and "adam" for more.
    penalty: The weight of ½ Σ weight² beside the loss summed over rows. By default it follows the noise in the target.
    holdout: The share of rows that stop training early, unless `fit` is given validation rows. By default none for
        "scg", and 0.15 for the others.
    patience: Checks without a gain on those rows before training stops.
    epochs: The most passes over the table, which for "lm" and "scg" are steps.
    rate, batch: Adam's first learning rate, and its rows in a step.
    """

    kind = "mlp"

    _: KW_ONLY
    solver: str | None = None
    penalty: float | None = None
    holdout: float | None = None
    patience: int | None = None
    epochs: int | None = None
    rate: float = 0.005
    batch: int = 256

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.solver is not None:
            self._check_choice("solver", ("adam", "lm", "scg"))
        self._check_positive("rate", *["penalty"] * (self.penalty != 0))
        self._check_positive("patience", "epochs", "batch", whole=True)
        self._check_share("holdout")

    def _learn(self, examples: "Examples", rng: np.random.Generator) -> Arrays:
        solver = self.solver or ("scg" if len(examples) <= SMALL_TABLE else "adam")
        held = examples.held_out((0 if solver == "scg" else 0.15) if self.holdout is None else self.holdout, rng)
        y, back = self._target(examples)
        self.summary["solver"] = solver
        if solver == "adam":
            return back | self._by_adam(examples.x, y, held, rng)
        return back | self._by_full_batches(solver, examples.x, y, held, rng)

    def _by_adam(self, x: np.ndarray, y: np.ndarray, held: np.ndarray, rng: np.random.Generator) -> Arrays:
        from landloom.models.adam import steps_for, train

        network, rows = self._network(), int(np.sum(~held))
        weights, summary = train(
            _loss, (network.activation, network.output), initial_layers("layer", network.sizes, rng), x, y, held, rng,
            steps=steps_for(rows, self.batch, self.epochs, 100, 3000, 20_000),
            batch=self.batch,
            rate=self.rate,
            patience=self.patience or 10,
            decay=(0.1 if self.penalty is None else self.penalty) / rows,
        )  # fmt: skip
        self.summary |= summary
        return weights

    def _by_full_batches(
        self, solver: str, x: np.ndarray, y: np.ndarray, held: np.ndarray, rng: np.random.Generator
    ) -> Arrays:
        """With no penalty given, values are fitted in three stages, each setting the next one's from the error left."""
        network = self._network()
        if solver == "lm":
            self._check_curvature(network, y.size)
        solve, steps, patience = _FULL_BATCH[solver]
        trained, checked = ((x[rows].T.copy(), y[rows].T.copy()) for rows in (~held, held))
        adapts = self.penalty is None and self.schema.task == "values"
        penalty = NOISE_PENALTY * 0.3 * float(y.var()) if adapts else 0.3 if self.penalty is None else self.penalty
        best = flat = flat_start(network, rng)
        history: list[float] = []
        for stage in np.array_split(range(self.epochs or steps), 3 if adapts else 1):
            waited = 0
            for point in islice(solve(network, flat, *trained, network.decay(penalty)), len(stage)):
                flat = point
                history.append(network.loss(flat, *checked) / np.count_nonzero(held) if held.any() else 0.0)
                best, waited = (flat, 0) if history[-1] <= min(history) else (best, waited + 1)
                if waited == (self.patience or patience):
                    break
            self.summary["penalty"] = penalty
            flat, penalty = best, NOISE_PENALTY * 2 * network.loss(best, *trained) / trained[1].size
        self.summary |= {"steps": len(history), "validation_loss": history if held.any() else []}
        return named_layers(network, best)


def flat_start(network: Network, rng: np.random.Generator) -> np.ndarray:
    layers = initial_layers("layer", network.sizes, rng)
    return np.concatenate([array.ravel() for array in layers.values()], dtype=float)


def named_layers(network: Network, flat: np.ndarray) -> Arrays:
    named: Arrays = {}
    for index, (weight, bias) in enumerate(network.layers(flat.astype(np.float32))):
        named |= {f"layer.{index}.weight": weight, f"layer.{index}.bias": bias}
    return named


def _loss(weights: Arrays, x: Any, y: Any, key: Any, activation: str, output: str) -> Any:
    sums = perceptron(weights, "layer", x, activation)
    if output == "softmax":
        return -(y * jax.nn.log_softmax(sums, axis=0)).sum(axis=0).mean()
    return 0.5 * ((ACTIVATIONS[output](sums) - y) ** 2).mean()
