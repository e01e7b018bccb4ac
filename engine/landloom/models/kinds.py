"""Models by the name of their kind, and as JSON."""

import json
from dataclasses import fields
from typing import Any

import numpy as np

from landloom import models
from landloom.errors import unknown
from landloom.models.base import Model
from landloom.models.schema import Schema

KINDS = {
    "linear": "Linear",
    "mlp": "MLP",
    "mlp-ard": "MLPARD",
    "xgboost": "XGBoost",
    "forest": "Forest",
    "autoencoder": "Autoencoder",
    "conv-autoencoder": "ConvAutoencoder",
    "masked-autoencoder": "MaskedAutoencoder",
    "guided-autoencoder": "GuidedAutoencoder",
    "pca": "PCA",
    "som": "SOM",
    "oc-som": "OneClassSOM",
    "oc-svm": "OneClassSVM",
    "threshold": "Threshold",
    "climate-net": "ClimateNet",
}


def create(kind: str, /, **settings: Any) -> Model:
    """An unfitted model of a kind as the command line names it, such as "mlp" or "oc-svm"."""
    name = KINDS.get(kind.strip().lower().replace("_", "-"))
    if name is None:
        raise unknown("model", kind, KINDS)
    model = getattr(models, name)
    known = [item.name for item in fields(model) if item.init]
    for setting in settings:
        if setting not in known:
            raise unknown(f"{kind} setting", setting, known)
    return model(**settings)


def unfitted(description: dict[str, Any]) -> Model:
    kind, settings = description["kind"], description["settings"]
    if kind in ("chain", "blend"):
        compound = getattr(models, kind.capitalize())
        return compound(**settings | {"steps": [unfitted(step) for step in settings["steps"]]})
    return create(kind, **settings)


def rebuild(description: dict[str, Any]) -> Model:
    """The model that `Model.description` describes, without its weights."""
    model = unfitted(description)
    model._schema = Schema(**{item.name: description[item.name] for item in fields(Schema)})
    return model


def to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, indent=indent, ensure_ascii=False, default=_plain)


def _plain(value: Any) -> Any:
    if isinstance(value, Model):
        return {"kind": value.kind, "settings": value.settings}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"A {type(value).__name__} cannot be saved with a model.")
