"""Small synthetic archives, and the plain NumPy answers that they should give."""

import json
import warnings
from pathlib import Path

import numpy as np
import rasterio
from rasterio.transform import Affine
from rasterio.warp import transform_bounds

ORIGIN, EPSG = (399960, 4300020), 32654
HIDDEN = [0, 1, 3, 8, 9, 10]


def write_tif(path, values, *, origin=ORIGIN, pixel=10, crs=EPSG, nodata=0, overviews=(), **profile):
    values = np.asarray(values)
    bands = values.reshape(-1, *values.shape[-2:])
    layout = {"driver": "GTiff", "tiled": True, "blockxsize": 32, "blockysize": 32, "compress": "deflate"}
    layout = profile if "driver" in profile else layout | profile
    place = {"crs": crs, "transform": Affine(pixel, 0, origin[0], 0, -pixel, origin[1]), "nodata": nodata}
    size = dict(zip(("count", "height", "width"), bands.shape, strict=True))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(path, "w", dtype=values.dtype, **size, **place, **layout) as file:
        file.write(bands)
        if overviews:
            file.build_overviews(list(overviews), rasterio.enums.Resampling.average)
    return str(path)


def make_item(
    root, name, when, bands, *, collection="sentinel-2-c1-l2a", origin=ORIGIN, pixel=10, crs=EPSG, properties=(),
    stated=None, **layout,
):  # fmt: skip
    """An item and its files. A band with half as many columns as the widest has pixels twice the size.

    By default it is like Earth Search's Collection 1: reflectance is (stored - 1000) / 10000, and a clear `scl` is
    added if none is given. `stated` replaces the `raster:bands` entry of the measurements.
    """
    bands = {key: np.asarray(values, getattr(values, "dtype", "u2")) for key, values in bands.items()}
    height, width = max(values.shape[-2:] for values in bands.values())
    if collection == "sentinel-2-c1-l2a":
        bands.setdefault("scl", np.full((height, width), 4, "u1"))
        stated = {"nodata": 0, "scale": 1e-4, "offset": -0.1} if stated is None else stated
    assets = {}
    for key, values in bands.items():
        size = pixel * width / values.shape[-1]
        meta = {"nodata": 0} if key == "scl" else stated or {}
        assets[key] = {
            "href": write_tif(Path(root, name, f"{key}.tif"), values, origin=origin, pixel=size, crs=crs, **layout),
            "type": "image/tiff; application=geotiff",
            "roles": ["data"],
            "proj:shape": list(values.shape[-2:]),
            "proj:transform": [size, 0, origin[0], 0, -size, origin[1]],
            "raster:bands": [{**meta, "data_type": values.dtype.name}],
        }
    edges = origin[0], origin[1] - height * pixel, origin[0] + width * pixel, origin[1]
    west, south, east, north = transform_bounds(crs, 4326, *edges)
    ring = [[west, south], [east, south], [east, north], [west, north], [west, south]]
    extension = "https://stac-extensions.github.io/{}/v1.1.0/schema.json"
    return {
        "type": "Feature",
        "stac_version": "1.0.0",
        "stac_extensions": [extension.format("projection"), extension.format("raster")],
        "id": name,
        "collection": collection,
        "links": [],
        "bbox": [west, south, east, north],
        "geometry": {"type": "Polygon", "coordinates": [ring]},
        "properties": {
            "datetime": when if "T" in when else f"{when}T01:30:00Z",
            "proj:epsg": crs,
            "platform": "sentinel-2a",
            **dict(properties),
        },
        "assets": assets,
    }


def save_items(root, items, base=None):
    """Write `root/items.json`. With `base`, hrefs point there in place of `root`."""
    text = json.dumps({"type": "FeatureCollection", "features": list(items)})
    Path(root, "items.json").write_text(text.replace(str(root), base) if base else text)
    return str(Path(root, "items.json"))


def cloudy_archive(root, dates=("2023-05-03", "2023-05-13", "2023-05-23", "2023-06-02", "2023-06-12"), size=64, seed=0):
    """Items with random red and nir under patchy cloud, and their masked reflectance as {band: (date, y, x)}."""
    items, truth = [], {"red": [], "nir": []}
    for when in dates:
        rng = np.random.default_rng([seed, int(when[:10].replace("-", ""))])
        scl = rng.choice(np.array([4, 4, 4, 5, 6, 3, 9, 0], "u1"), (size // 2, size // 2))
        stored = {
            "red": rng.integers(1100, 3000, (size, size), "u2"),
            "nir": rng.integers(2000, 6000, (size, size), "u2"),
        }
        items.append(make_item(root, f"S2_{when[:10]}", when, {**stored, "scl": scl}))
        hidden = np.isin(scl, HIDDEN).repeat(2, 0).repeat(2, 1)
        for band, values in stored.items():
            truth[band].append(np.where(hidden, np.nan, (values - 1000.0) / 1e4))
    truth = {band: np.array(planes) for band, planes in truth.items()}
    return items, truth | {"NDVI": (truth["nir"] - truth["red"]) / (truth["nir"] + truth["red"])}


def quietly(reduction, values, *arguments):
    """A NumPy reduction over the first axis, without its warning about pixels that have no value."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        return reduction(values, *arguments, axis=0)
