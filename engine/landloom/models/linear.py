"""Linear and logistic regression."""

from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from landloom.errors import InputError
from landloom.kernels.backprop import Network
from landloom.kernels.networks import affine
from landloom.kernels.solvers import scaled_conjugate_gradient
from landloom.models.base import Arrays, Model

if TYPE_CHECKING:
    import pandas as pd

    from landloom.models.examples import Examples


@dataclass(eq=False, kw_only=True)
class Linear(Model):
    """Least squares for values, and multinomial logistic regression for classes and fractions.

    stepwise: For values, use only the features that stepwise selection keeps.
    enter, remove: A feature enters with a p-value below `enter`, and leaves with one above `remove`.
    """

    kind = "linear"

    stepwise: bool = False
    enter: float = 0.05
    remove: float = 0.10

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_share("enter")
        self._check_share("remove")
        if self.enter > self.remove:
            raise InputError(
                f"enter={self.enter} is above remove={self.remove}, so selection would never end. Lower it."
            )

    @property
    def selected(self) -> list[str]:
        """The features in the equation, in the order that they entered."""
        return list(self.coefficients.index)

    @property
    def coefficients(self) -> "pd.DataFrame":
        """Each selected feature's `coefficient` in physical units, its `standard_error` and its `p_value`."""
        import pandas as pd

        if self.schema.task != "values":
            raise InputError("Only a linear model of values has one equation. See `weights` for this one's classes.")
        terms = self.summary["terms"]
        names = pd.Index([self.features[index] for index in terms], name="feature")
        scale = self.weights["scaling.scale"][terms].astype(float)
        slopes, errors = np.array([self.summary["slopes"], self.summary["errors"]]) / scale
        return pd.DataFrame({"coefficient": slopes, "standard_error": errors, "p_value": self.summary["p"]}, names)

    @property
    def intercept(self) -> float:
        shift = self.coefficients.coefficient @ self.weights["scaling.centre"][self.summary["terms"]]
        return float(self.weights["layer.bias"][0] - shift)

    @property
    def equation(self) -> str:
        """Such as `EC = 12.3 + 4.56 × NDVI − 0.789 × DEM`."""
        slopes = self.coefficients.coefficient.items()
        terms = "".join(f" {'−' if slope < 0 else '+'} {abs(slope):.5g} × {name}" for name, slope in slopes)
        return f"{self.schema.target} = {'−' * (self.intercept < 0)}{abs(self.intercept):.5g}{terms}"

    def _learn(self, examples: "Examples", rng: np.random.Generator) -> Arrays:
        weight, bias = self._least_squares(examples) if self.schema.task == "values" else self._logistic(examples)
        return {"layer.weight": weight.astype(np.float32), "layer.bias": bias.astype(np.float32)}

    def _forward(self, weights: Arrays, x: Any) -> Arrays:
        sums = affine(weights, "layer", x)
        return self._head(weights, sums if self.schema.task == "values" else jax.nn.softmax(sums, axis=0))

    def _least_squares(self, examples: "Examples") -> tuple[np.ndarray, np.ndarray]:
        both = np.column_stack([examples.x, examples.y])
        means = both.mean(axis=0)
        # Every subset of columns has the same regression on this small triangle as on the rows themselves.
        triangle = np.asarray(np.linalg.qr(both - means, mode="r"))
        terms = self._select(triangle, len(both)) if self.stepwise else list(range(len(self.features)))
        fit = _regress(triangle, terms, len(both))
        self.summary |= {"terms": terms} | {name: values.tolist() for name, values in fit._asdict().items()}
        weight = np.zeros((1, len(self.features)))
        weight[0, terms] = fit.slopes
        return weight, means[-1] - weight @ means[:-1]

    def _select(self, triangle: np.ndarray, rows: int) -> list[int]:
        terms: list[int] = []
        tried = set()
        while frozenset(terms) not in tried and len(terms) < min(rows - 2, len(self.features)):
            tried.add(frozenset(terms))
            candidate = _best_addition(triangle, terms)
            if candidate is None or _regress(triangle, [*terms, candidate], rows).p[-1] >= self.enter:
                break
            terms.append(candidate)
            while terms and (p := _regress(triangle, terms, rows).p).max() > self.remove:
                terms.pop(int(p.argmax()))
        return terms

    def _logistic(self, examples: "Examples") -> tuple[np.ndarray, np.ndarray]:
        if self.stepwise:
            raise InputError(
                f"Stepwise selection needs values, but the target holds {self.schema.task}. Turn it off, "
                "or set the task to values."
            )
        network = Network((len(self.features), self.schema.outputs), "linear", "softmax")
        flat, decay = np.zeros(network.size), network.decay(1)  # weights stay finite where classes separate completely
        *_, flat = flat, *islice(scaled_conjugate_gradient(network, flat, examples.x.T, examples.matrix.T, decay), 500)
        return network.layers(flat)[0]


class _Fit(NamedTuple):
    slopes: np.ndarray
    errors: np.ndarray
    p: np.ndarray


def _regress(triangle: np.ndarray, terms: list[int], rows: int) -> _Fit:
    from scipy.special import stdtr

    x, y = triangle[:, terms], triangle[:, -1]
    # Features are float32, so one that is the sum of others differs from that sum by rounding.
    lengths = np.maximum(np.linalg.norm(x, axis=0), 1e-30)
    inverse = np.linalg.pinv(x / lengths, rcond=1e-6) / lengths[:, None]
    slopes, freedom = inverse @ y, max(rows - round(np.sum(inverse * x.T)) - 1, 1)
    errors = np.sqrt(np.sum((y - x @ slopes) ** 2) / freedom * np.sum(inverse**2, axis=1))
    return _Fit(slopes, errors, 2 * stdtr(freedom, -np.abs(slopes) / np.maximum(errors, 1e-150)))


def _best_addition(triangle: np.ndarray, terms: list[int]) -> int | None:
    """The feature with the strongest partial correlation, among those that the terms do not already determine."""
    basis = np.linalg.qr(triangle[:, terms])[0]
    left = triangle - basis @ (basis.T @ triangle)
    lengths = np.linalg.norm(left, axis=0)
    fresh = lengths > 1e-4 * np.linalg.norm(triangle, axis=0)
    if not fresh[-1] or not fresh[:-1].any():
        return None
    return int(np.where(fresh, np.abs(left[:, -1] @ left) / np.maximum(lengths, 1e-30), -1)[:-1].argmax())
