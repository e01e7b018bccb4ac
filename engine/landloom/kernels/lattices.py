"""Self-organising maps on lattices of any dimension, fitted by Kohonen's batch rule. Rows are `[row, feature]`."""

from collections.abc import Iterator, Sequence

import numpy as np

Array = np.ndarray
ORDERING_ROWS = 4096  # enough to unfold a map; the last epochs see every row
FINAL_EPOCHS = 3


def positions(shape: Sequence[int], hexagonal: bool) -> Array:
    """`[unit, axis]`, in C order, with neighbours 1 apart. Hexagonal layers are close-packed: 12 neighbours in 3-D."""
    index = np.indices(shape).reshape(len(shape), -1).T
    if not hexagonal:
        return index.astype(float)
    places, hollow = np.zeros(index.shape), np.zeros(len(shape))
    for corners, axis in enumerate(reversed(range(len(shape))), start=2):
        # Every other row, layer and so on rests in the hollows of the one before.
        height = np.sqrt(1 - hollow @ hollow)
        places += np.outer(index[:, axis] % 2, hollow)
        places[:, axis] += index[:, axis] * height
        hollow[axis] = height / corners
    return places


def squared_distances(rows: Array, vectors: Array) -> Array:
    """`[row, vector]`."""
    squares = np.square(rows).sum(axis=1)[:, None] + np.square(vectors).sum(axis=1) - 2 * rows @ vectors.T
    return np.maximum(squares, 0)


def adjacent(shape: Sequence[int], hexagonal: bool) -> Array:
    """Which units touch, as `[unit, unit]`. On a rectangular lattice those that share a corner do."""
    places = positions(shape, hexagonal)
    if hexagonal:
        touching = squared_distances(places, places) < 1.001
    else:
        touching = np.all([np.abs(axis[:, None] - axis) <= 1 for axis in places.T], axis=0)
    return touching & ~np.eye(len(places), dtype=bool)


def fit_codebook(rows: Array, places: Array, epochs: int, radius: float, rng: np.random.Generator) -> Array:
    """`[unit, feature]`, under a Gaussian neighbourhood that shrinks from a quarter of the map's length to `radius`."""
    codebook = _principal_start(rows, places)
    apart = squared_distances(places, places)
    widest = max(np.ptp(places, axis=0).max() / 4, radius)
    final = min(FINAL_EPOCHS, epochs)
    batch = max(ORDERING_ROWS, 20 * len(places))
    for epoch, width in enumerate([*np.geomspace(widest, radius, epochs - final), *[radius] * final]):
        seen = rows[rng.choice(len(rows), batch)] if len(rows) > batch and epoch < epochs - final else rows
        units = np.concatenate([scores.argmin(axis=1) for scores in _scores(seen, codebook)])
        sums = np.stack([np.bincount(units, column, len(places)) for column in seen.T], axis=1)
        pull = np.exp(-apart / (2 * width**2))
        mass = pull @ np.bincount(units, minlength=len(places))
        reached = mass > 1e-200
        codebook[reached] = (pull @ sums)[reached] / mass[reached, None]
    return codebook


def two_nearest(rows: Array, codebook: Array) -> tuple[Array, Array]:
    """Each row's closest unit and its next closest."""
    first, second = [], []
    for scores in _scores(rows, codebook):
        first.append(scores.argmin(axis=1))
        scores[np.arange(len(scores)), first[-1]] = np.inf
        second.append(scores.argmin(axis=1))
    return np.concatenate(first), np.concatenate(second)


def _scores(rows: Array, codebook: Array) -> Iterator[Array]:
    """For batches of rows that fit the cache, numbers that rank the units as their distances do."""
    half, batch = np.square(codebook).sum(axis=1) / 2, max(64, 2**17 // len(codebook))
    for start in range(0, len(rows), batch):
        scores = rows[start : start + batch] @ codebook.T
        yield np.subtract(half, scores, out=scores)


def _principal_start(rows: Array, places: Array) -> Array:
    """The lattice laid along the principal axes, its longest side on the first."""
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(rows.T)))
    sides = np.argsort(-np.ptp(places, axis=0), kind="stable")[: len(axes)]
    spread = (places - places.mean(axis=0))[:, sides] / np.maximum(places.std(axis=0)[sides], 1e-9)
    principal = (axes * np.sqrt(np.abs(variances))).T[::-1][: len(sides)]
    return (rows.mean(axis=0) + spread @ principal).astype(np.float32)
