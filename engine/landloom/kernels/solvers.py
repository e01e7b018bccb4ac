"""Full-batch solvers for `Network`. Each minimises the loss plus ½ Σ decay × weight², and yields every better point."""

from collections.abc import Callable, Iterator

import numpy as np

from landloom.kernels.backprop import Array, Network

SETTLED = 1e-7  # a step that gains less than this share of the objective ends the search


def levenberg_marquardt(network: Network, flat: Array, x: Array, y: Array, decay: Array) -> Iterator[Array]:
    """Gauss-Newton steps, damped until they help (Hagan and Menhaj 1994)."""

    def objective(point: Array) -> float:
        return network.loss(point, x, y) + 0.5 * float(decay @ point**2)

    damping, current = 1.0, objective(flat)
    while True:
        step = _damped_steps(network, flat, x, y, decay)
        while not (reached := objective(trial := flat - step(damping))) < current:
            damping *= 4
            if damping > 1e10:
                return
        gain, flat, current, damping = current - reached, trial, reached, max(damping / 3, 1e-6)
        yield flat
        if gain < SETTLED * current:
            return


def _damped_steps(network: Network, flat: Array, x: Array, y: Array, decay: Array) -> Callable[[float], Array]:
    if y.size >= network.size:
        curvature, gradient = network.curvature(flat, x, y)
        return lambda damping: np.linalg.solve(curvature + np.diag(decay + damping), gradient + decay * flat)
    jacobian, residuals = (part.astype(float) for part in network.linearised(flat, x, y))
    slope = jacobian @ residuals + decay * flat

    def step(damping: float) -> Array:
        # With fewer rows than weights, Woodbury's identity leaves the smaller system to solve.
        spread = jacobian / (decay + damping)[:, None]
        inner = np.linalg.solve(np.eye(y.size) + jacobian.T @ spread, slope @ spread)
        return slope / (decay + damping) - spread @ inner

    return step


def scaled_conjugate_gradient(network: Network, flat: Array, x: Array, y: Array, decay: Array) -> Iterator[Array]:
    """Conjugate directions with a trust factor in place of a line search (Møller 1993)."""

    def objective(point: Array) -> tuple[float, Array]:
        loss, gradient = network.loss_and_gradient(point, x, y)
        return loss + 0.5 * float(decay @ point**2), gradient + decay * point

    current, gradient = objective(flat)
    direction, damping = -gradient, 1.0
    while damping < 1e15:
        if direction @ gradient >= 0:
            direction = -gradient
        slope, length = direction @ gradient, direction @ direction
        if length < 1e-16:
            return
        probe = 1e-3 / np.sqrt(length)
        bend = direction @ (objective(flat + probe * direction)[1] - gradient) / probe
        if bend + damping * length <= 0:
            damping = -2 * bend / length
        stride = -slope / (bend + damping * length)
        reached, steeper = objective(flat + stride * direction)
        agreement = 2 * (reached - current) / (stride * slope)  # of the gain with the one that a parabola promised
        damping = max(damping * (0.5 if agreement > 0.75 else 1 if agreement > 0.25 else 4), 1e-10)
        if reached < current:
            flat = flat + stride * direction
            yield flat
            if current - reached < SETTLED * current:
                return
            direction = (gradient - steeper) @ steeper / slope * direction - steeper
            current, gradient = reached, steeper


def well_determined(network: Network, flat: Array, x: Array, y: Array, decay: Array) -> Array:
    """How far the data, not the decay, fix each weight, from 0 to 1: MacKay's γ (1992), weight by weight."""
    if y.size >= network.size:
        covariance = np.linalg.inv(network.curvature(flat, x, y)[0] + np.diag(decay))
        return np.clip(1 - decay * np.diag(covariance), 0, 1)
    whitened = network.linearised(flat, x, y)[0] / np.sqrt(decay)[:, None]
    return np.sum(whitened * (whitened @ np.linalg.inv(np.eye(y.size) + whitened.T @ whitened)), axis=1)
