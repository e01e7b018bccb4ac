"""Mini-batch training with Adam, for any network that jax can differentiate."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import optax

from landloom.errors import InputError
from landloom.kernels.runtime import jax, jit
from landloom.models.base import Arrays

ROUND = 50  # steps in one compiled call. Its shape is then the same for every table, and so for every fold.
MOST_VALIDATION_ROWS = 16_384

Loss = Callable[..., Any]
"""`loss(weights, x, y, key, *options)`: the mean over a batch of `[feature, row]`. Validation has no key."""


def cosine(progress: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.cos(np.pi * progress)


def steps_for(rows: int, batch: int, epochs: int | None, usual_epochs: int, fewest: int, most: int) -> int:
    """The steps in so many epochs. By default small tables get more epochs than usual, and large ones fewer."""
    steps = (epochs or usual_epochs) * -(-rows // batch)
    return steps if epochs else int(np.clip(steps, fewest, max(most, 3 * rows // batch)))


def train(
    loss: Loss,
    options: tuple[Any, ...],
    weights: Arrays,
    x: np.ndarray,
    y: np.ndarray,
    held: np.ndarray,
    rng: np.random.Generator,
    *,
    steps: int,
    batch: int,
    rate: float,
    patience: int,
    decay: float = 0.0,
    schedule: Callable[[np.ndarray], np.ndarray] = cosine,
) -> tuple[Arrays, dict[str, Any]]:
    """The weights that did best on the `held` rows of `[row, feature]`, and a summary. With none held, the last.

    The held rows are checked once an epoch. After `patience` checks without a gain, training returns to its best
    weights and runs through the rest of the schedule in as many checks again.
    """
    advance, judge = _compile(loss, options)
    rounds = -(-steps // ROUND)
    between = int(np.clip(np.count_nonzero(~held) / (batch * ROUND), 1, max(1, rounds // 20)))
    batches = _shuffled(np.flatnonzero(~held), ROUND * batch, rng)
    checked = rng.permutation(np.flatnonzero(held))[:MOST_VALIDATION_ROWS]
    checked = np.resize(checked, (-(-len(checked) // batch), batch))
    state, progress, pace = _start(weights), 0.0, 1 / rounds
    best, lowest, waited, history, done = weights, np.inf, 0, [], 0
    while progress < 1 - 1e-9:
        for _ in range(min(between, max(1, round((1 - progress) / pace)))):
            rows = next(batches).reshape(ROUND, batch)
            rates = rate * schedule(np.minimum(progress + pace * np.arange(ROUND) / ROUND, 1)).astype(np.float32)
            weights, state = advance(weights, state, x[rows], y[rows], rates, np.float32(decay), rng.integers(2**31))
            progress, done = progress + pace, done + ROUND
        if not checked.size:
            best = weights
            continue
        history.append(float(np.mean([judge(weights, x[rows], y[rows]) for rows in checked])))
        waited = 0 if history[-1] < lowest * 0.999 else waited + 1
        if history[-1] < lowest:
            best, lowest = weights, history[-1]
        if waited == patience and (hurried := (1 - progress) / (patience * between)) > pace:
            weights, pace = best, hurried
    if not all(np.isfinite(array).all() for array in weights.values()):
        raise InputError(f"Training diverged at a rate of {rate:g}. Use a lower rate, or robust scaling with a clip.")
    return jax.device_get(best), {"steps": done, "validation_loss": history}


def _shuffled(rows: np.ndarray, count: int, rng: np.random.Generator) -> Any:
    """Endless runs of `count` rows, in a new order each epoch."""
    queue = rows[:0]
    while True:
        queue = np.concatenate([queue, *(rng.permutation(rows) for _ in range(-(-count // len(rows))))])
        while len(queue) >= count:
            yield queue[:count]
            queue = queue[count:]


def _start(weights: Arrays) -> Any:
    # Made by NumPy, because jax would compile a program to fill each shape.
    zeros = {name: np.zeros_like(array) for name, array in weights.items()}
    return optax.ScaleByAdamState(np.zeros((), np.int32), zeros, zeros)


@lru_cache(maxsize=32)
def _compile(loss: Loss, options: tuple[Any, ...]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    adam = optax.scale_by_adam()

    def advance(weights: Arrays, state: Any, xs: Any, ys: Any, rates: Any, decay: Any, seed: Any) -> Any:
        def step(carried: Any, given: Any) -> Any:
            (weights, state), (x, y, rate, key) = carried, given
            slopes = jax.grad(loss)(weights, x.T, y.T, key, *options)
            slopes |= {name: slopes[name] + decay * weights[name] for name in weights if name.endswith(".weight")}
            updates, state = adam.update(slopes, state)
            return (jax.tree.map(lambda old, update: old - rate * update, weights, updates), state), None

        keys = jax.random.split(jax.random.key(seed), ROUND)
        return jax.lax.scan(step, (weights, state), (xs, ys, rates, keys))[0]

    return jit(advance), jit(lambda weights, x, y: loss(weights, x.T, y.T, None, *options))
