"""Models that learn from a table and then map rasters. They all follow `Model`."""

from importlib import import_module
from typing import Any

# Each name is imported on first use, so that mapping with one model never loads another's library.
HOMES = {
    "Autoencoder": "autoencoder",
    "Blend": "blend",
    "Chain": "chain",
    "ClimateNet": "climate",
    "ConvAutoencoder": "autoencoder",
    "Forest": "forest",
    "GuidedAutoencoder": "masked",
    "KINDS": "kinds",
    "Linear": "linear",
    "MLP": "mlp",
    "MLPARD": "ard",
    "MaskedAutoencoder": "masked",
    "Model": "base",
    "OneClassSOM": "oneclass",
    "OneClassSVM": "oneclass",
    "PCA": "pca",
    "SOM": "som",
    "Threshold": "threshold",
    "XGBoost": "boosting",
    "create": "kinds",
    "fit_all": "crossing",
    "load": "saving",
    "valley_emphasis": "threshold",
}
__all__ = sorted(HOMES)


def __getattr__(name: str) -> Any:
    if name not in HOMES:
        raise AttributeError(f"module 'landloom.models' has no attribute {name!r}")
    return getattr(import_module(f"landloom.models.{HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
