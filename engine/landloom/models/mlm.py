"""A saved model's STAC item, in the Machine Learning Model extension, so that catalogs can list and find it."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from landloom import __version__
from landloom.models.base import Model
from landloom.models.schema import Layer

ITEM = "stac.json"
SCHEMA = "https://stac-extensions.github.io/mlm/v1.4.0/schema.json"

_ASSETS: dict[str, dict[str, Any]] = {
    "json": {"type": "application/json", "roles": ["metadata"]},
    "safetensors": {"roles": ["mlm:model", "mlm:weights"], "mlm:artifact_type": "safetensors.numpy.save"},
    "ubj": {"roles": ["mlm:model", "mlm:weights"], "mlm:artifact_type": "xgboost.Booster.save_raw"},
}


def item(model: Model, files: Iterable[str], id: str) -> dict[str, Any]:
    """A model applies at any place and time, so it has no geometry and the widest range of dates."""
    outputs = [_output(model, name, layer) for name, layer in model.layers.items()]
    bands = [{"name": name} for name in model.features]
    assets = {name: {"href": f"./{name}", **_ASSETS[name.rpartition(".")[2]]} for name in files}
    return {
        "type": "Feature",
        "stac_version": "1.1.0",
        "stac_extensions": [SCHEMA],
        "id": id,
        "geometry": None,
        "properties": {
            "description": f"{model}.",
            "datetime": None,
            "start_datetime": "1900-01-01T00:00:00Z",
            "end_datetime": "9999-12-31T23:59:59Z",
            "bands": bands,
            "mlm:name": f"landloom-{model.kind}",
            "mlm:architecture": type(model).__name__,
            "mlm:tasks": outputs[0]["tasks"],
            "mlm:framework": "landloom",
            "mlm:framework_version": __version__,
            "mlm:pretrained": False,
            "mlm:pretrained_source": None,
            "mlm:hyperparameters": model.settings,
            "mlm:input": [_input(model)],
            "mlm:output": outputs,
        },
        # The extension wants the bands in the item, and STAC allows that only if an asset has them too.
        "assets": {name: a | ({"bands": bands} if "mlm:model" in a["roles"] else {}) for name, a in assets.items()},
        "links": [],
    }


def _input(model: Model) -> dict[str, Any]:
    """Every scaling is a centre and a scale, which the extension calls a z-score."""
    centres, scales = (model.weights[f"scaling.{part}"].tolist() for part in ("centre", "scale"))
    scaling = [{"type": "z-score", "mean": mean, "stddev": scale} for mean, scale in zip(centres, scales, strict=True)]
    return {
        "name": "features",
        "bands": model.features,
        "input": {"shape": [-1, len(model.features)], "dim_order": ["batch", "bands"], "data_type": "float32"},
        **({} if model.scaling == "none" else {"value_scaling": scaling}),
    }


def _output(model: Model, name: str, layer: Layer) -> dict[str, Any]:
    """The extension has no task for clusters or embeddings, and similarity search comes nearest."""
    task = {"classes": "classification", None: "similarity-search"}.get(model.schema.task, "regression")
    dims = {"batch": -1} | ({layer.dim: len(layer.labels)} if layer.dim else {})
    dtype = layer.codes.dtype if layer.classes else np.dtype("float32")
    result = {"shape": list(dims.values()), "dim_order": list(dims), "data_type": dtype.name}
    output: dict[str, Any] = {"name": name, "description": layer.about, "tasks": [task], "result": result}
    if layer.classes:
        flags = layer.flags
        classes = zip(flags["flag_values"], flags["class_names"], flags["flag_colors"].split(), strict=False)
        output["classification:classes"] = [
            {"value": code, "name": label, "description": label, "color_hint": color[1:]}
            for code, label, color in classes
        ]
    return output
