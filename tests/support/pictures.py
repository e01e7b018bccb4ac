"""Small cubes for the tests of pictures and exports, and an offline validator of STAC documents."""

import json
from pathlib import Path

import jsonschema
import numpy as np
import pandas as pd
import pystac.extensions.mlm
import referencing
import xarray as xr
from affine import Affine
from odc.geo.geobox import GeoBox
from odc.geo.xr import xr_coords
from pystac.validation.local_validator import get_local_schema_cache

TRANSFORM = Affine(10, 0, 400_000, 0, -10, 4_200_000)
AWKWARD = ["<b>bare</b>", "=1+1", "$x$ and $y$", 'forêt & "pré"']
COLORS = ["#102030", "#ff0000", "#00ff00", "#0000ff"]
CODES = [0, 10, 20, 40]


def make_cube(shape=(40, 60), *, months=3, crs="EPSG:32654", transform=TRANSFORM, seed=0):
    """Monthly NDVI with a missing corner, and a class map whose names would be markup, formulas and mathematics."""
    rng = np.random.default_rng(seed)
    ndvi = rng.random((months, *shape), np.float32)
    cover = rng.choice(np.array(CODES, np.uint8), shape)
    ndvi[:, : shape[0] // 4, : shape[1] // 4], cover[: shape[0] // 4, : shape[1] // 4] = np.nan, 255
    legend = {"flag_values": CODES, "flag_meanings": "a b c d", "flag_colors": " ".join(COLORS), "class_names": AWKWARD}
    coords = xr_coords(GeoBox(shape, transform, crs), always_yx=True)
    return xr.Dataset(
        {"NDVI": (("time", "y", "x"), ndvi), "cover": (("y", "x"), cover, legend | {"nodata": 255})},
        {"time": pd.date_range("2023-05", periods=months, freq="MS"), **coords},
        {"period": "month"},
    )


def validate_stac(document):
    """Check a document against STAC's schema and those of its extensions, from the copies that pystac ships."""
    schemas = get_local_schema_cache()
    for path in Path(pystac.extensions.mlm.__file__).parent.glob("json-schema/*/*.json"):
        schemas[f"https://stac-extensions.github.io/{path.parent.name}/{path.stem}/schema.json"] = json.loads(
            path.read_text()
        )
    draft = referencing.jsonschema.DRAFT7
    registry = referencing.Registry().with_resources((url, draft.create_resource(s)) for url, s in schemas.items())
    kind = {"Feature": "item", "Catalog": "catalog"}[document["type"]]
    core = f"https://schemas.stacspec.org/v{document['stac_version']}/{kind}-spec/json-schema/{kind}.json"
    for url in [core, *document.get("stac_extensions", [])]:
        jsonschema.Draft7Validator(schemas[url], registry=registry).validate(document)
