"""A perceptron with automatic relevance determination (MacKay 1992, 1994)."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from landloom.kernels.backprop import Network
from landloom.kernels.solvers import scaled_conjugate_gradient, well_determined
from landloom.models.base import Arrays
from landloom.models.mlp import Perceptron, flat_start, named_layers

if TYPE_CHECKING:
    import pandas as pd

    from landloom.models.examples import Examples

DECAY_RANGE = (1e-3, 1e6)


@dataclass(eq=False)
class MLPARD(Perceptron):
    """A perceptron that learns one weight decay for each input, and so switches off those that do not help.

    Scaled conjugate gradient fits the weights, and the evidence procedure the decays. Two classes end in a softmax of
    two, which is a logistic output.

    hidden, activation, output: As in `MLP`.
    cycles: How often the decays are estimated again.
    epochs: Steps of the solver in each cycle.
    sparsity: How much an input must explain to stay on. It is added to the count of that input's well-determined
        weights, as a prior on its decay would. With 0, the evidence alone decides, and keeps many inputs that go with
        the target by chance.
    """

    kind = "mlp-ard"

    hidden: Sequence[int] | int = (8,)
    _: KW_ONLY
    activation: str = "tanh"
    cycles: int = 15
    epochs: int = 100
    sparsity: float = 3.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_positive("cycles", "epochs", whole=True)
        self._check_positive(*["sparsity"] * (self.sparsity != 0))

    @property
    def decay(self) -> "pd.Series":
        """Each feature's weight decay, α. A large one holds the feature's weights at zero."""
        return self._by_feature(self.summary["decay"], "decay")

    @property
    def relevance(self) -> "pd.Series":
        """Each feature's 1/α, as a share of their sum."""
        return (1 / self.decay / (1 / self.decay).sum()).rename("relevance")

    def _learn(self, examples: "Examples", rng: np.random.Generator) -> Arrays:
        network = self._network()
        target, back = self._target(examples)
        x, y = examples.x.T.copy(), target.T.copy()
        self._check_curvature(network, y.size)
        flat, groups = flat_start(network, rng), _decay_groups(network)
        inputs = np.arange(groups.max() + 1) < len(x)
        decays = np.where(inputs, len(x), 1.0)  # at first a unit's sum has a variance of 1, however many inputs it has
        noise = 0.3 * max(float(y.var()), 1e-6) if self.schema.task == "values" else 1.0
        for cycle in range(self.cycles + 1):
            # The loss is not divided by the noise's variance, so the decays are multiplied by it.
            decay = noise * decays[groups]
            *_, flat = flat, *islice(scaled_conjugate_gradient(network, flat, x, y, decay), self.epochs)
            if cycle < self.cycles:
                fixed = well_determined(network, flat, x, y, decay)
                counts = np.bincount(groups, fixed) + self.sparsity * inputs
                decays = np.clip(counts / (np.bincount(groups, flat**2) + 1e-30), *DECAY_RANGE)
                if self.schema.task == "values":
                    noise = max(2 * network.loss(flat, x, y) / max(y.size - fixed.sum(), 1), 1e-5)
        self.summary |= {"decay": decays[inputs].tolist(), "effective_weights": float(fixed.sum())}
        return back | named_layers(network, flat)


def _decay_groups(network: Network) -> np.ndarray:
    """A number for each weight: its input's in the first layer, then one for each layer's weights and its biases."""
    groups, inputs = np.empty(network.size, int), network.sizes[0]
    for index, (weight, bias) in enumerate(network.layers(groups)):
        weight[:] = inputs + 2 * index - 1 if index else np.arange(inputs)
        bias[:] = inputs + 2 * index
    return groups
