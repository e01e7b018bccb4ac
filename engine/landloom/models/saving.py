"""Models as folders of JSON and arrays. Loading one runs no code from it."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from landloom import __version__
from landloom.errors import InputError
from landloom.models import mlm
from landloom.models.base import Model
from landloom.models.kinds import rebuild, to_json
from landloom.models.schema import Label
from landloom.read.locations import Location, filesystem

FORMAT, VERSION = "landloom-model", 1
RECORD, ARRAYS, BOOSTER = "model.json", "weights.safetensors", "xgboost.ubj"


def check_destination(folder: Location, storage_options: Mapping[str, Any] | None = None) -> None:
    """Refuse a place that holds anything but a model."""
    files, path = filesystem(folder, storage_options)
    if not files.exists(path):
        return
    names = {PurePosixPath(entry).name for entry in files.ls(path, detail=False)} if files.isdir(path) else {path}
    ours = RECORD in names and FORMAT.encode() in files.cat_file(f"{path}/{RECORD}")
    if not ours and any(name == path or not name.startswith(".") for name in names):
        raise InputError(f"{folder} exists and is not a landloom model. Choose a new or empty folder.")


def save(model: Model, folder: Location, storage_options: Mapping[str, Any] | None = None) -> None:
    description, arrays = model.description, dict(model.weights)
    scaling = {part: arrays.pop(f"scaling.{part}") for part in ("centre", "scale")}
    contents = {BOOSTER: arrays.pop("booster").tobytes()} if "booster" in arrays else {}
    contents[ARRAYS] = safetensors.numpy.save(arrays | {"shape": _shape(model)})
    record = {"format": FORMAT, "version": VERSION, "landloom": __version__, **description}
    record |= {"scaling": scaling, "summary": model.summary}
    record["sha256"] = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
    item = mlm.item(model, [*contents, RECORD], f"{model.kind}-{record['sha256'][ARRAYS][:12]}")
    contents[mlm.ITEM] = (to_json(item, indent=2) + "\n").encode()
    contents[RECORD] = (to_json(record, indent=2) + "\n").encode()

    check_destination(folder, storage_options)
    files, path = filesystem(folder, storage_options)
    files.makedirs(path, exist_ok=True)
    # An earlier model stays whole until every byte of this one has been written.
    for name, content in contents.items():
        files.pipe_file(f"{path}/.{name}", content)
    for name in contents:
        files.mv(f"{path}/.{name}", f"{path}/{name}")
    if BOOSTER not in contents and files.exists(f"{path}/{BOOSTER}"):
        files.rm_file(f"{path}/{BOOSTER}")


def load(folder: Location, storage_options: Mapping[str, Any] | None = None) -> Model:
    """The model that `Model.save` or `landloom train` wrote to a folder or URL."""
    files, path = filesystem(folder, storage_options)
    if not files.isfile(f"{path}/{RECORD}"):
        raise InputError(f"{folder} is not a model: it has no {RECORD}. Give a folder that `landloom train` wrote.")
    try:
        record = json.loads(files.cat_file(f"{path}/{RECORD}"))
        if (record["format"], record["version"]) == (FORMAT, VERSION):
            names = [ARRAYS, BOOSTER] if BOOSTER in record["sha256"] else [ARRAYS]
            return _assemble(record, {name: files.cat_file(f"{path}/{name}") for name in names})
    except (ValueError, TypeError, KeyError, AttributeError, FileNotFoundError, SafetensorError) as error:
        reason = f"{RECORD} lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(f"The model in {folder} is damaged: {reason}. Copy it again, or train it again.") from None
    raise InputError(
        f"{folder} has the format {record['format']} {record['version']}, and this landloom reads {FORMAT} {VERSION}. "
        "Upgrade landloom, or train the model again."
    )


def _assemble(record: dict[str, Any], contents: dict[str, bytes]) -> Model:
    for name, content in contents.items():
        if hashlib.sha256(content).hexdigest() != record["sha256"][name]:
            raise ValueError(f"{name} is not the file that was saved")
    _check_names(record)
    model = rebuild(record)
    weights = safetensors.numpy.load(contents[ARRAYS])
    scaling = {f"scaling.{part}": np.array(record["scaling"][part], np.float32) for part in ("centre", "scale")}
    scaled = all(array.shape == (len(model.features),) and np.isfinite(array).all() for array in scaling.values())
    if not (scaled and (scaling["scaling.scale"] > 0).all() and np.array_equal(weights.pop("shape"), _shape(model))):
        raise ValueError(f"the features, scaling or outputs in {RECORD} do not match the weights")
    if BOOSTER in contents:
        weights["booster"] = np.frombuffer(contents[BOOSTER], np.uint8)
    model.weights, model.summary = weights | scaling, record["summary"]
    return model


def _check_names(record: dict[str, Any]) -> None:
    """What people edit by hand."""
    for key, kind in ("features", str), ("classes", Label):
        names = record[key]
        if not isinstance(names, list) or len({name for name in names if isinstance(name, kind)}) < len(names):
            raise ValueError(f"the {key} in {RECORD} must be a list of different names")
    if not isinstance(record["colors"], list) or len(record["colors"]) not in (0, len(record["classes"])):
        raise ValueError(f"the colors in {RECORD} must be a list with one for each class")
    if not isinstance(record["feature_settings"], dict):
        raise ValueError(f"the feature_settings in {RECORD} must be names with values")


def _shape(model: Model) -> np.ndarray:
    """The sizes that the JSON must agree with. Names and colours in it may be edited."""
    main = next(iter(model.layers.values()))
    return np.array([len(model.features), len(main.labels), len(main.classes)])
