"""Models that learn from a table and then map rasters. They all follow `Model`."""

from typing import Any

from landloom import _first_use

# Each name is imported on first use, so that mapping with one model never loads another's library.
_HOMES = {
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
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    return _first_use(__name__, {known: f"models.{home}" for known, home in _HOMES.items()}, name)


def __dir__() -> list[str]:
    return __all__
