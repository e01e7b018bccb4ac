"""The centre and scale of each feature."""

import numpy as np

SCALINGS = ("standard", "robust", "range", "none")


def fit_scaling(x: np.ndarray, method: str, name: str = "scaling") -> dict[str, np.ndarray]:
    """`NAME.centre` and `NAME.scale` for `[row, feature]`. A constant feature gets a scale of 1."""
    centre, scale = x.mean(axis=0, dtype=float), x.std(axis=0, dtype=float)
    if method == "robust":
        low, centre, high = np.percentile(x, [25, 50, 75], axis=0)
        scale = np.where(high > low, high - low, scale)
    elif method == "range":
        scale = np.ptp(x, axis=0) / 2
        centre = x.min(axis=0) + scale
    elif method == "none":
        centre, scale = np.zeros_like(centre), np.ones_like(scale)
    scale = np.where((np.ptp(x, axis=0) > 0) & (scale > 1e-30), scale, 1)
    return {f"{name}.centre": centre.astype(np.float32), f"{name}.scale": scale.astype(np.float32)}
