"""One Cloud-Optimised GeoTIFF. Tiles go into a plain draft on disk, which GDAL then lays out and compresses."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio
import rasterio.shutil
from odc.geo.geobox import GeoBox
from rasterio import windows
from rasterio.enums import Resampling

from landloom.errors import InputError, redact
from landloom.grid import Window
from landloom.plan import Variable
from landloom.read.conventions import as_float, as_stored
from landloom.report.legends import Class

BLOCK = 512
LARGEST_PLAIN_DRAFT = 2**30  # bytes; a larger one is compressed, to spare the disk
MOST_NAMED_CODES = 4096  # GDAL lists a name for every code from 0 up


@dataclass(frozen=True)
class Layer:
    """A variable as its GeoTIFFs hold it."""

    name: str
    source: Variable
    bands: list[str]
    classes: list[Class]
    blended: bool  # overviews hold means; classes get the commonest instead

    @property
    def stored(self) -> Variable:
        """Classes that are held as floats become integers, which can carry colours."""
        dtype = np.dtype(self.source.dtype)
        if dtype.kind == "f" and self.classes:
            low, high = min(self.classes).code, max(self.classes).code
            fitting = next(t for t in ("uint8", "uint16", "int32") if np.iinfo(t).min <= low <= high < np.iinfo(t).max)
            return Variable(dtype=fitting, missing=np.iinfo(fitting).max)
        return Variable(
            dtype={"bool": "uint8", "float16": "float32"}.get(dtype.name, dtype.name), missing=self.source.missing
        )

    def convert(self, pixels: np.ndarray) -> np.ndarray:
        """A task's result as `[band, row, column]` of the stored type."""
        if pixels.dtype.kind == "f" and self.classes:
            values = as_float(pixels, self.source)
            with np.errstate(invalid="ignore"):
                pixels = as_stored(values, self.stored)
            if not np.array_equal(as_float(pixels, self.stored), values, equal_nan=True):
                raise InputError(
                    f"{self.name!r} has a legend, but holds values that are no class codes. If it is no longer a class "
                    "map, drop its attributes, as with .drop_attrs(deep=False)."
                )
        return np.asarray(pixels, self.stored.dtype).reshape(-1, *pixels.shape[-2:])


class Draft:
    """A GeoTIFF under way. One thread at a time may use it."""

    def __init__(self, path: Path, layer: Layer, grid: GeoBox) -> None:
        self.path, self.layer, stored = path, layer, layer.stored
        size = grid.height * grid.width * len(layer.bands) * np.dtype(stored.dtype).itemsize
        self.file = rasterio.open(
            path, "w", driver="GTiff", height=grid.height, width=grid.width, count=len(layer.bands), dtype=stored.dtype,
            crs=str(grid.crs), transform=grid.affine, nodata=stored.missing, tiled=True, blockxsize=BLOCK,
            blockysize=BLOCK, interleave="band", sparse_ok=True, bigtiff="yes",
            **{"compress": "zstd", "zstd_level": 1} if size > LARGEST_PLAIN_DRAFT else {},
        )  # fmt: skip
        self._describe()

    def add(self, window: Window, pixels: np.ndarray) -> None:
        self.file.write(self.layer.convert(pixels), window=windows.Window.from_slices(*window.slices))

    def finish(self, threads: int) -> Path:
        """The finished file. The draft is gone afterwards."""
        halvings = ((max(self.file.shape) - 1) // BLOCK).bit_length()
        # Built here they are not compressed twice, as they would be by the COG driver.
        method = Resampling.average if self.layer.blended else Resampling.mode
        with self.file:
            self.file.build_overviews([2 << level for level in range(halvings)], method)
        target = self.path.with_suffix(".cog")
        # The low bits of measurements are noise, so more effort gains next to nothing on them.
        effort = {"predictor": "yes", "level": 1} if self.layer.blended else {"level": 6}
        layout = {"blocksize": BLOCK, "bigtiff": "if_safer", "num_threads": threads}
        rasterio.shutil.copy(self.path, target, driver="COG", compress="deflate", **effort, **layout)
        self.path.unlink()
        return target

    def _describe(self) -> None:
        file, attrs, classes = self.file, self.layer.source.attrs, self.layer.classes
        tags = {key: redact(str(attrs[key])) for key in ("long_name", "standard_name", "formula") if key in attrs}
        if classes:
            tags |= {
                "flag_values": " ".join(str(entry.code) for entry in classes),
                "flag_meanings": " ".join("_".join(entry.name.split()) for entry in classes),
                "flag_colors": " ".join(entry.color for entry in classes),
                "class_names": json.dumps([entry.name for entry in classes]),
            }
        file.descriptions, file.units = self.layer.bands, [str(attrs.get("units") or "")] * file.count
        for band in file.indexes:
            file.update_tags(band, **tags)
        if classes and file.count == 1 and file.dtypes[0] in ("uint8", "uint16"):
            file.write_colormap(1, {entry.code: (*bytes.fromhex(entry.color[1:]), 255) for entry in classes})


def sidecar(layer: Layer) -> bytes:
    """The `.aux.xml` file in which GDAL, and so QGIS and ArcGIS, look for the names of classes."""

    def add(parent: Any, tag: str, text: Any = None, **attributes: Any) -> Any:
        child = ElementTree.SubElement(parent, tag, {key: str(value) for key, value in attributes.items()})
        child.text = None if text is None else "".join(filter(str.isprintable, str(text)))
        return child

    root, names = ElementTree.Element("PAMDataset"), {entry.code: entry.name for entry in layer.classes}
    # Each column's name, and GDAL's numbers for its type and its use.
    columns = [("Value", 0, 5), ("Class", 2, 2), ("Red", 0, 6), ("Green", 0, 7), ("Blue", 0, 8)]
    for number, description in enumerate(layer.bands, 1):
        band = add(root, "PAMRasterBand", band=number)
        add(band, "Description", description)
        if 0 <= min(names) <= max(names) < MOST_NAMED_CODES:
            categories = add(band, "CategoryNames")
            for code in range(max(names) + 1):
                add(categories, "Category", names.get(code, ""))
        table = add(band, "GDALRasterAttributeTable", tableType="thematic")
        for index, column in enumerate(columns):
            definition = add(table, "FieldDefn", index=index)
            for tag, text in zip(("Name", "Type", "Usage"), column, strict=True):
                add(definition, tag, text)
        for index, entry in enumerate(layer.classes):
            row = add(table, "Row", index=index)
            for value in (entry.code, entry.name, *bytes.fromhex(entry.color[1:])):
                add(row, "F", value)
    return ElementTree.tostring(root, "utf-8")
