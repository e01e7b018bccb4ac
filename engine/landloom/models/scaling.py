"""The centre and scale of each feature."""

import numpy as np

SCALINGS = ("standard", "robust", "range", "none")


def magnification(size: np.ndarray, below: float) -> np.ndarray:
    """For each size `below` this, the power of two that brings it near 1; for the others, and for 0, it is 1.

    Tree libraries take small differences for rounding, but a gas in mol/m² or rain in kg/m²/s is all small differences.
    Multiplying by a power of two loses nothing.
    """
    return np.where((size > 1e-30) & (size < below), np.ldexp(1.0, -np.frexp(size)[1]), 1).astype(np.float32)


def fit_scaling(x: np.ndarray, method: str, name: str = "scaling") -> dict[str, np.ndarray]:
    """`NAME.centre` and `NAME.scale` for `[row, feature]`. A constant feature gets a scale of 1."""
    if method == "none":
        return {f"{name}.centre": np.zeros(x.shape[1], np.float32), f"{name}.scale": np.ones(x.shape[1], np.float32)}
    centre, scale = x.mean(axis=0, dtype=float), x.std(axis=0, dtype=float)
    if method == "robust":
        low, centre, high = np.percentile(x, [25, 50, 75], axis=0)
        scale = np.where(high > low, high - low, scale)
    elif method == "range":
        scale = np.ptp(x, axis=0) / 2
        centre = x.min(axis=0) + scale
    scale = np.where((np.ptp(x, axis=0) > 0) & (scale > 1e-30), scale, 1)
    return {f"{name}.centre": centre.astype(np.float32), f"{name}.scale": scale.astype(np.float32)}
