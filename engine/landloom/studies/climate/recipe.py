"""The climate study."""

from functools import partial
from typing import Any

import pandas as pd
import xarray as xr

import landloom as ll
from landloom.cube.opening import plan_any
from landloom.errors import InputError
from landloom.models.base import Model
from landloom.read.locations import Location, absolute, filesystem
from landloom.studies.climate import report
from landloom.studies.climate.comparison import compare, with_blocks
from landloom.studies.climate.demo import make_demo
from landloom.studies.climate.layers import read_layers, shares
from landloom.studies.climate.mapping import plan_map
from landloom.studies.climate.methods import LOCAL, NETWORK, Learned, fit_types
from landloom.studies.frame import Result, Study

FEATURES, TYPES_MODEL, LOCAL_MODEL = "features.zarr", "types-model", "local-model"
MOST_CELLS = 100_000  # to learn from. The map has them all.


def climate(inputs: Any = (), *, out: Location, model: Location | None = None, **options: Any) -> Result:
    """Learn land cover from monthly normals, and sort the world into climate types by what was learnt.

    Args:
        inputs: Monthly temperature, precipitation and land cover, and if there are any, evapotranspiration, elevation
            and a land mask. Their names tell which is which. With `bbox` or `area`, and `time`, TerraClimate and
            WorldCover supply what is missing.
        out: The folder for the map, the models, the scores and the report.
        model: An earlier study's folder. Its network and types then map the normals, at any resolution, and nothing
            is trained.
        **options: `paper`, `demo` and the others of `Study`.
    """
    study = Study("climate", inputs, out, {"model": model}, **options)
    return study.run(_learn if model is None else partial(_apply, types=_trained(study, model)), make_demo)


def _learn(study: Study) -> Result:
    layers = read_layers(study, learning=True)
    assert layers.cover is not None
    features, classes = study.write(layers.plan, FEATURES), list(layers.cover.classes)
    table = _cells(features).rename(columns=dict(zip(shares(layers.cover), classes, strict=True)))
    table = with_blocks(table, layers.block)
    study.say(f"Fitting the models to {len(table):,} cells.")
    found = compare(table, layers.cover, layers.local, study.paper)

    models = {name: method.model for name, method in found.fitted.items() if isinstance(method, Learned)}
    network = models[NETWORK]
    types = fit_types(network, table)
    study.save(network)
    study.save(types, TYPES_MODEL)
    if LOCAL in models:
        study.save(models[LOCAL], LOCAL_MODEL)
    best = None if found.chosen == NETWORK else found.fitted[found.chosen]
    cube = study.write(plan_map(plan_any(features), network, types, best, found.chosen))
    return report.publish(study, layers, table, found, types, cube)


def _trained(study: Study, folder: Location) -> Model:
    """An earlier study's types, whose first part is its network."""
    root = absolute(folder).rstrip("/").removesuffix(f"/{TYPES_MODEL}").removesuffix("/model")
    files, path = filesystem(f"{root}/{TYPES_MODEL}")
    if not files.exists(path):
        raise InputError(f"{folder} has no {TYPES_MODEL}/. Give the folder that `landloom study climate` wrote.")
    if study.paper:
        raise InputError("--paper chooses how to train, and with --model nothing is trained. Leave one of them out.")
    if root == study.outputs.folder.url.rstrip("/"):
        raise InputError(f"{folder} holds the trained study, whose scores would be lost. Give another folder as --out.")
    return ll.models.load(f"{root}/{TYPES_MODEL}")


def _apply(study: Study, types: Any) -> Result:
    layers, network = read_layers(study, learning=False), types.parts[0]
    cube = study.write(plan_map(layers.plan, network, types))
    study.save(network)
    study.save(types, TYPES_MODEL)
    return report.publish_applied(study, layers, network, cube)


def _cells(features: xr.Dataset) -> pd.DataFrame:
    """The land's cells, in the grid's order."""
    if not (land := int(features.cover_01.count())):
        raise InputError("No cell has both twelve months of climate and land cover. Check that the layers overlap.")
    sampled = ll.sample(features, n=min(land, MOST_CELLS))
    col, row = ~features.odc.geobox.affine @ (sampled.geometry.x.to_numpy(), sampled.geometry.y.to_numpy())
    table = pd.DataFrame({name: sampled[name] for name in features} | {"row": row.astype(int), "col": col.astype(int)})
    return table.sort_values(["row", "col"], ignore_index=True)
