"""Write a synthetic Sentinel-2 L2A archive: COGs in Earth Search's layout, and items.json."""

import argparse
import datetime as dt
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
from rasterio.transform import from_origin
from rasterio.warp import transform, transform_bounds
from scipy.ndimage import gaussian_filter, zoom

# asset: (metres per pixel, bare-soil reflectance, full-canopy reflectance)
BANDS = {
    "blue": (10, 0.09, 0.03),
    "green": (10, 0.13, 0.06),
    "red": (10, 0.18, 0.04),
    "rededge1": (20, 0.21, 0.10),
    "rededge3": (20, 0.25, 0.40),
    "nir": (10, 0.27, 0.44),
}
EXTENSIONS = [f"https://stac-extensions.github.io/{name}/v1.1.0/schema.json" for name in ("projection", "raster")]


@dataclass(frozen=True)
class Archive:
    counts: tuple = (12, 12, 12)  # scenes in each month, from January
    size: int = 2048  # a multiple of 64
    block: int = 1024
    seed: int = 0
    bands: tuple = tuple(BANDS)
    two_zones: bool = False
    texture: Path | None = None  # a folder of real B04.tif, B08.tif and SCL.tif, to use in place of random fields

    def write(self, root):
        """Write the archive unless it is there already, and return the path of its items."""
        root = Path(root).resolve()
        if not (root / "items.json").exists():
            rng = np.random.default_rng(self.seed)
            cover = np.clip(0.5 + 0.2 * field(rng, self.size, 32) + 0.15 * field(rng, self.size, 2), 0, 1)
            dates = [dt.date(2023, 1 + m, 1 + d * 28 // n) for m, n in enumerate(self.counts) for d in range(n)]
            jobs = [(when, place) for when in dates for place in self._places()]
            with ThreadPoolExecutor() as pool:
                items = list(pool.map(lambda job: self._scene(root, cover, *job), jobs))
            (root / "items.json").write_text(json.dumps({"type": "FeatureCollection", "features": items}))
        return root / "items.json"

    def _places(self):
        """The EPSG code and top-left corner of each tile. Two of them overlap by a tenth across 144° E."""
        if not self.two_zones:
            return [(32654, 399960, 4300020)]
        corners = {zone: transform(4326, zone, [144], [38.8]) for zone in (32654, 32655)}
        shifts = {32654: -0.95, 32655: -0.05}
        return [(z, (x + shifts[z] * self.size * 10) // 60 * 60, y // 60 * 60) for z, ([x], [y]) in corners.items()]

    def _layers(self, cover, when, epsg):
        rng = np.random.default_rng([self.seed, when.toordinal(), epsg])
        half = self.size // 2
        if self.texture:
            scl = real_field(self.texture / "SCL.tif", self.size, rng)[::2, ::2].copy()
        else:
            scl = np.where(field(rng, half, 32) > rng.uniform(-0.6, 1.8), rng.choice([3, 8, 9, 10]), 4).astype("u1")
        if when.toordinal() % 5 == 0:  # the edge of a swath
            scl[np.add.outer(np.arange(half) * 0.2, np.arange(half)) > half * rng.uniform(0.4, 1)] = 0
        yield "scl", 20, scl
        green = cover * (0.65 + 0.35 * np.sin(when.month / 2))
        for band in self.bands:
            res, soil, canopy = BANDS[band]
            classes = scl.repeat(2, 0).repeat(2, 1) if res == 10 else scl
            if self.texture:
                path = self.texture / {"red": "B04.tif", "nir": "B08.tif"}[band]
                value = real_field(path, self.size, np.random.default_rng([self.seed, when.toordinal(), epsg])) / 1e4
                value = np.maximum(value, 1e-4)
            else:
                value = soil + (canopy - soil) * (green if res == 10 else green[::2, ::2])
                value = np.where(classes > 4, 0.5, value) + 0.006 * rng.standard_normal(value.shape, "f4")
            yield band, res, np.where(classes == 0, 0, np.clip(value * 1e4 + 1000, 1, 65535)).astype("u2")

    def _scene(self, root, cover, when, place):
        epsg, west, north = place
        name, assets = f"S2_{epsg}_{when:%Y%m%d}", {}
        (root / name).mkdir(parents=True, exist_ok=True)
        for band, res, data in self._layers(cover, when, epsg):
            layout = {"compress": "deflate", "predictor": 2, "blocksize": self.block * 10 // res, "overviews": "none"}
            grid = {"width": data.shape[1], "height": data.shape[0], "crs": epsg}
            grid["transform"] = from_origin(west, north, res, res)
            path = root / name / f"{band}.tif"
            with rasterio.open(path, "w", "COG", count=1, dtype=data.dtype, nodata=0, **grid, **layout) as out:
                out.write(data, 1)
            scaling = {} if band == "scl" else {"scale": 1e-4, "offset": -0.1}
            assets[band] = {
                "href": str(path),
                "roles": ["data"],
                "type": "image/tiff; application=geotiff; profile=cloud-optimized",
                "raster:bands": [{"nodata": 0, "data_type": data.dtype.name, **scaling}],
                "proj:shape": list(data.shape),
                "proj:transform": [res, 0, west, 0, -res, north],
            }
        w, s, e, n = transform_bounds(epsg, 4326, west, north - self.size * 10, west + self.size * 10, north)
        return {
            "type": "Feature",
            "stac_version": "1.0.0",
            "stac_extensions": EXTENSIONS,
            "id": name,
            "collection": "sentinel-2-c1-l2a",
            "links": [],
            "bbox": [w, s, e, n],
            "geometry": {"type": "Polygon", "coordinates": [[[w, s], [e, s], [e, n], [w, n], [w, s]]]},
            "properties": {
                "datetime": f"{when}T01:30:00Z",
                "proj:epsg": epsg,
                "platform": "sentinel-2a",
                "s2:processing_baseline": "05.09",
                # The western tile is the later product, so that every loader prefers it where the two overlap.
                "s2:generation_time": f"{when}T0{9 if epsg == 32654 else 8}:00:00Z",
            },
            "assets": assets,
        }


def field(rng, size, step):
    coarse = gaussian_filter(rng.standard_normal((size // step,) * 2), 1.5)
    return zoom(((coarse - coarse.mean()) / coarse.std()).astype("f4"), step, order=1)


def real_field(path, size, rng):
    """A real raster, mirrored out to the size and moved by a random amount."""
    with rasterio.open(path) as file:
        values = file.read(1)
    row, col = rng.integers(0, 1000, 2)
    return np.pad(values, (0, size + 1000), "reflect")[row : row + size, col : col + size]


if __name__ == "__main__":
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("root", type=Path)
    cli.add_argument("--counts", type=lambda text: tuple(map(int, text.split(","))), default=Archive.counts)
    for option in ("size", "block", "seed"):
        cli.add_argument(f"--{option}", type=int, default=getattr(Archive, option))
    settings = vars(cli.parse_args())
    print(Archive(**{name: value for name, value in settings.items() if name != "root"}).write(settings["root"]))
