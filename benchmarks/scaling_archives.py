"""The synthetic archives of scaling.py: imagery of two sizes, and large catalogs with no imagery behind them."""

import datetime
import json
import shutil
from pathlib import Path

import fsspec
import numpy as np
import rasterio
from rasterio.transform import Affine
from rasterio.warp import transform

PASSES_PER_YEAR = 72
MONTHS = (5, 6, 7)
LOOKS = 3  # distinct images of each place; other dates are links to them, and are decoded afresh
BANDS = {
    "blue": 10, "green": 10, "red": 10, "nir": 10, "rededge1": 20, "rededge2": 20, "rededge3": 20, "nir08": 20,
    "swir16": 20, "swir22": 20, "coastal": 60, "nir09": 60, "scl": 20,
}  # fmt: skip
NEEDED = ("red", "nir", "scl")


def item(name, when, place, side_m, folder, bands):
    """An item like those of Earth Search's Sentinel-2 Collection 1."""
    epsg, west, north, ring = place
    assets = {}
    for band in bands:
        size = BANDS[band]
        stored = {"data_type": "uint8"} if band == "scl" else {"data_type": "uint16", "scale": 1e-4, "offset": -0.1}
        assets[band] = {
            "href": f"{folder}/{band}.tif",
            "type": "image/tiff; application=geotiff; profile=cloud-optimized",
            "roles": ["data"],
            "gsd": size,
            "eo:bands": [{"name": band}],
            "raster:bands": [{"nodata": 0, "spatial_resolution": size, **stored}],
            "proj:shape": [side_m // size] * 2,
            "proj:transform": [size, 0, west, 0, -size, north],
        }
    return {
        "type": "Feature",
        "stac_version": "1.0.0",
        "id": name,
        "collection": "sentinel-2-c1-l2a",
        "links": [],
        "bbox": [*np.min(ring, 0), *np.max(ring, 0)],
        "geometry": {"type": "Polygon", "coordinates": [ring]},
        "properties": {
            "datetime": f"{when}T10:30:00Z",
            "platform": "sentinel-2a",
            "proj:epsg": epsg,
            "s2:processing_baseline": "05.09",
        },
        "assets": assets,
    }


def place(epsg, west, north, side_m):
    east, south = west + side_m, north - side_m
    lons, lats = transform(f"EPSG:{epsg}", "EPSG:4326", [west, east, east, west], [south, south, north, north])
    return epsg, west, north, [[lons[corner], lats[corner]] for corner in (0, 1, 2, 3, 0)]


def save(path, items):
    with open(path, "w") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for number, entry in enumerate(items):
            file.write("," * bool(number) + json.dumps(entry))
        file.write("]}")
    return str(path)


def catalog(work, tiles):
    """A year over this many Sentinel-2 tiles, in a block that is four tiles wide in each UTM zone of Europe."""
    path, rows = work / f"catalog-{tiles}.json", round(tiles**0.5)

    def items():
        for tile in range(tiles):
            column, row = divmod(tile, rows)
            where = place(32630 + column // 4, 300_000 + column % 4 * 99_960, 4_300_020 + row * 99_960, 109_800)
            for number in range(PASSES_PER_YEAR):
                when = datetime.date(2023, 1, 1) + datetime.timedelta(5 * number + column // 3 % 5)
                yield item(f"T{tile}_{when}", when, where, 109_800, work / f"absent/{tile}/{when}", BANDS)

    return str(path) if path.exists() else save(path, items())


def imagery(folder, side, passes, storage=None):
    """The items of one square of `side` pixels and of ten, over three months, with their files here or at `storage`."""
    shutil.rmtree(folder, ignore_errors=True)
    rng, side_m, items = np.random.default_rng(0), 10 * side, []
    looks = [_look(folder / f"look{number}", side, rng) for number in range(LOOKS)]
    dates = [datetime.date(2023, month, 1 + day * 28 // passes) for month in MONTHS for day in range(passes)]
    for square in range(10):
        where = place(32633, 399_960 + square % 5 * side_m, 5_300_040 - square // 5 * side_m, side_m)
        scenes = [folder / "scenes" / f"{square}_{when}" for when in dates]
        for number, (when, scene) in enumerate(zip(dates, scenes, strict=True)):
            scene.mkdir(parents=True)
            for band in NEEDED:
                if number < LOOKS:
                    _copy_to(looks[number] / f"{band}.tif", scene / f"{band}.tif", *where[1:3])
                else:
                    (scene / f"{band}.tif").hardlink_to(scenes[number % LOOKS] / f"{band}.tif")
            home = f"{storage}/scenes/{scene.name}" if storage else scene
            items.append(item(scene.name, when, where, side_m, home, NEEDED))
    if storage:
        fs, path = fsspec.url_to_fs(storage)
        fs.put(f"{folder}/scenes/", f"{path}/scenes/", recursive=True)
    return save(folder / "small.json", items[: len(dates)]), save(folder / "large.json", items)


def _look(folder, side, rng):
    """One image: fields of 32 pixels with sensor noise, and a quarter of it under clouds."""

    def patches(size, width):
        return rng.random((size // width,) * 2, "f4").repeat(width, 0).repeat(width, 1)

    cover = patches(side, 32)
    layers = {"red": 2800 - 1400 * cover, "nir": 3700 + 1700 * cover}
    layers = {band: (values + rng.normal(0, 60, cover.shape)).astype("u2") for band, values in layers.items()}
    layers["scl"] = np.where(patches(side // 2, 64) < 0.25, 9, 4).astype("u1")
    folder.mkdir(parents=True)
    for band, values in layers.items():
        block, size = 10240 // BANDS[band], len(values)
        layout = {"tiled": True, "blockxsize": block, "blockysize": block, "compress": "deflate", "predictor": 2}
        grid = {"crs": "EPSG:32633", "transform": Affine.scale(BANDS[band], -BANDS[band]), "nodata": 0}
        with rasterio.open(
            folder / f"{band}.tif", "w", "GTiff", size, size, 1, dtype=values.dtype, **grid, **layout
        ) as f:
            f.write(values, 1)
    return folder


def _copy_to(source: Path, target: Path, west, north):
    shutil.copy(source, target)
    with rasterio.open(target, "r+") as file:
        file.transform = Affine(file.res[0], 0, west, 0, -file.res[1], north)
