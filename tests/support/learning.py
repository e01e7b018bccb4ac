"""Small synthetic tables and cubes with a known truth."""

import numpy as np
import pandas as pd
import xarray as xr
from odc.geo.geobox import GeoBox
from odc.geo.xr import xr_coords

FEATURES = ["a", "b", "c", "d"]
MONTHLY = [f"{name}_m{month:02}" for name in ("tas", "pr", "pet") for month in range(1, 13)]


def plots(rows=300, seed=0, noise=0.1):
    """`value`, `kind`, `wet` and the two shares depend on a and b alone. x and y are metres."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 4)).astype("f4"), columns=FEATURES)
    table["value"] = 3 * np.sin(table.a) + table.b + rng.normal(0, noise, rows)
    table["kind"] = np.where(table.a > 0.5, "wet forest", np.where(table.b > 0, "crop", "grass"))
    table["wet"] = table.a > 0.5
    table["trees"] = 1 / (1 + np.exp(-2 * table.a))
    table["open"] = 1 - table.trees
    table[["x", "y"]] = rng.uniform(0, 50_000, (rows, 2))
    table["d"] = 1000 + 50 * table.d  # on another scale
    return table


def normals(rows=200, seed=0):
    """Seasonal curves made from three numbers a row, and the `cover` that follows from them."""
    rng = np.random.default_rng(seed)
    warmth, swing, rain = rng.uniform((-10, 0, 5), (25, 15, 120), (rows, 3)).T[:, :, None]
    season = np.cos(np.arange(12) * np.pi / 6)
    heat = warmth + swing * season
    table = pd.DataFrame(np.hstack([heat, rain * (1 + season / 2), 5 * heat.clip(0)]).astype("f4"), columns=MONTHLY)
    return table.assign(cover=np.where(warmth < 0, "tundra", np.where(rain < 50, "desert", "forest")).ravel())


def as_cube(table, names, width=20):
    """The table's rows as the pixels of a cube, row by row."""
    height = len(table) // width
    grid = GeoBox.from_bbox((500_000, 0, 500_000 + 10 * width, 10 * height), "EPSG:32631", resolution=10)
    layers = {name: (("y", "x"), table[name].to_numpy("f4").reshape(height, width)) for name in names}
    return xr.Dataset(layers, xr_coords(grid))


def ardakan(data):
    """Soil conductivity at 183 points, with six bands, the elevation and five indices from the pixel under each."""
    import rasterio

    table = pd.read_csv(data / "ardakan_salinity/soil.csv")
    for name in ["Blue", "Green", "Red", "Nir", "SWIR1", "SWIR2", "DEM"]:
        with rasterio.open(data / f"ardakan_salinity/{name}.tif") as raster:
            table[name] = [value[0] for value in raster.sample(zip(table.x, table.y, strict=True))]
    table["SI"] = np.sqrt(table.Blue * table.Red)
    for a, b in ("Nir", "Red"), ("Nir", "SWIR1"), ("SWIR1", "SWIR2"), ("Blue", "Red"):
        table[f"{a}_{b}"] = (table[a] - table[b]) / (table[a] + table[b])
    return table
