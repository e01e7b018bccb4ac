"""The demo's inputs as files: cloudy scenes laid out like Sentinel-2's, field plots, heights and districts."""

import json
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from odc.geo.geobox import GeoBox

from landloom.studies.demo.landscape import BANDS, COLORS, GRID, WATER, Landscape, noise

DATES = [date(2023, month, 1) + timedelta(days=day) for month in range(1, 13) for day in (4, 14, 24)]
PLOTS = (30, 70, 30, 50, 120, 60)  # of each class
SYNTHETIC = "Synthetic data, invented by landloom's demo. It shows no real place."

_SHADOW, _VEGETATION, _WATER, _CLOUD = 3, 4, 6, 9  # Sentinel-2's scene classes


def write_inputs(folder: Path) -> Landscape:
    rng = np.random.default_rng(1)
    land = Landscape.invent(rng)
    (folder / "archive").mkdir()
    items = [_write_scene(folder / "archive", land, day, rng) for day in DATES]
    (folder / "archive/items.json").write_text(json.dumps({"type": "FeatureCollection", "features": items}, indent=1))
    heights = np.pad(land.elevation, ((0, 0), (0, 1)), "edge")[1::3, 1::3]
    _write_image(folder / "elevation.tif", heights, GRID.zoom_out(3), "elevation", units="m")
    _plots(land, rng).to_file(folder / "plots.gpkg")
    _districts().to_file(folder / "districts.geojson")
    return land


def _write_scene(folder: Path, land: Landscape, day: date, rng: np.random.Generator) -> dict[str, Any]:
    """Write one scene's files, and return its STAC item."""
    thickness = noise(rng, 26) + 0.25 * noise(rng, 7) + 0.1 * noise(rng, 2) - rng.uniform(0.2, 2.2)
    cloud = np.clip(0.9 * thickness, 0, 1)
    shadow = np.pad(np.clip(4 * cloud, 0, 1), ((0, 9), (0, 12)), "reflect")[9:, 12:]
    seen = land.reflectance(day.timetuple().tm_yday) * (1 - 0.6 * shadow) * rng.normal(1, 0.012)
    seen += cloud * (0.45 - seen) + 0.002 * rng.standard_normal(seen.shape, np.float32)
    classes = np.select([cloud > 0, shadow > 0, land.cover == WATER], [_CLOUD, _SHADOW, _WATER], _VEGETATION)

    name = f"SYNTHETIC_{day:%Y%m%d}"
    (folder / name).mkdir()
    stored = dict(zip(BANDS, (1000 + 10_000 * seen.clip(0, 1)).astype(np.uint16), strict=True))
    assets = {}
    for band, pixels in (stored | {"scl": classes.astype(np.uint8)}).items():
        step = 2 if band in ("swir16", "scl") else 1
        grid, href = GRID.zoom_out(step), f"{name}/{band}.tif"
        _write_image(folder / href, pixels[::step, ::step], grid, band, nodata=0)
        place = {"proj:shape": list(grid.shape), "proj:transform": list(grid.affine)[:6]}
        assets[band] = {"href": href, "type": "image/tiff; application=geotiff", "roles": ["data"], **place}
    outline = GRID.geographic_extent
    return {
        "type": "Feature",
        "stac_version": "1.1.0",
        "id": name,
        "collection": "sentinel-2-l2a",
        "bbox": list(outline.boundingbox),
        "geometry": outline.json,
        "properties": {
            "description": SYNTHETIC,
            "datetime": f"{day}T01:30:00Z",
            "platform": "synthetic",
            "eo:cloud_cover": round(100 * float((cloud > 0).mean()), 1),
            "s2:processing_baseline": "05.09",
            "proj:code": str(GRID.crs),
        },
        "assets": assets,
        "links": [],
    }


def _write_image(
    path: Path, pixels: np.ndarray, grid: GeoBox, name: str, *, nodata: int | None = None, units: str = ""
) -> None:
    place = {"height": grid.height, "width": grid.width, "crs": str(grid.crs), "transform": grid.affine}
    layout = {"driver": "GTiff", "tiled": True, "compress": "deflate", "zlevel": 1, "predictor": 2}
    with rasterio.open(path, "w", count=1, dtype=pixels.dtype, nodata=nodata, **place, **layout) as file:
        file.write(pixels, 1)
        file.descriptions, file.units = (name,), (units,)
        file.update_tags(TIFFTAG_IMAGEDESCRIPTION=SYNTHETIC)


def _plots(land: Landscape, rng: np.random.Generator) -> gpd.GeoDataFrame:
    """Random points of each class. As with a handheld receiver, their positions are a few metres out."""
    cells = (rng.choice(np.flatnonzero(land.cover == code), count, False) for code, count in enumerate(PLOTS))
    rows, columns = np.unravel_index(rng.permutation(np.concatenate(list(cells))), GRID.shape)
    moved = np.array([columns, rows]) + rng.normal(0.5, 0.5, (2, len(rows)))
    x, y = GRID.affine @ tuple(moved.clip(0.1, [[GRID.width - 0.1], [GRID.height - 0.1]]))
    table = {
        "type": np.array(list(COLORS))[land.cover[rows, columns]],
        "height_m": (land.canopy_m[rows, columns] * rng.lognormal(0, 0.1, len(rows))).round(1),
    }
    return gpd.GeoDataFrame(table, geometry=gpd.points_from_xy(x, y), crs=str(GRID.crs)).to_crs("EPSG:4326")


def _districts() -> gpd.GeoDataFrame:
    centres = {"Riverside": (110, 190), "Crater": (390, 110), "Southwood": (360, 320)}
    points = shapely.multipoints([GRID.affine @ centre for centre in centres.values()])
    cells = shapely.voronoi_polygons(points, extend_to=GRID.extent.geom).geoms
    shapes = [next(cell for cell in cells if cell.contains(point)) & GRID.extent.geom for point in points.geoms]
    return gpd.GeoDataFrame({"name": list(centres)}, geometry=shapes, crs=str(GRID.crs)).to_crs("EPSG:4326")
