"""The result of a search."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from landloom.catalog.bands import Permissions, band_names
from landloom.catalog.items import Scene, group_passes
from landloom.catalog.times import TimeRange
from landloom.errors import InputError
from landloom.read.locations import Location, absolute, filesystem, is_local, is_web
from landloom.read.signing import token_service

if TYPE_CHECKING:
    import geopandas
    import xarray as xr


@dataclass(frozen=True, eq=False, repr=False)
class Scenes:
    """Scenes in order of time, with the area and dates that were asked for. Index, slice or loop over it."""

    scenes: Sequence[Scene]
    area: shapely.Geometry | None = None
    clip: bool = False  # the area is the user's own polygon, and not a box
    time: TimeRange = field(default_factory=TimeRange)
    cloud: float | None = None
    permissions: Permissions = field(default_factory=Permissions)

    def __len__(self) -> int:
        return len(self.scenes)

    def __iter__(self) -> Iterator[Scene]:
        return iter(self.scenes)

    def __getitem__(self, index: Any) -> Any:
        """One scene or, for a slice, positions or booleans, several. The dates that they leave out are not empty."""
        if isinstance(index, Integral):
            return self.scenes[int(index)]
        return replace(self, scenes=[self.scenes[n] for n in np.arange(len(self))[index]], time=TimeRange())

    def __repr__(self) -> str:
        return "\n".join(f"{name:<8}{value}" for name, value in self.summary().items())

    def _repr_html_(self) -> str:
        from landloom.views import table_html

        return table_html("Scenes", self.summary())

    @property
    def items(self) -> list[dict[str, Any]]:
        """The STAC items, as dictionaries with absolute hrefs."""
        return [scene.item for scene in self]

    @property
    def bands(self) -> list[str]:
        kinds = {(scene.profile, *scene.item["assets"]): scene for scene in self}
        return list(dict.fromkeys(name for scene in kinds.values() for name in band_names(scene)))

    def summary(self) -> dict[str, str]:
        passes = len(group_passes(self))
        facts = {"scenes": f"{len(self):,} scene{'s' * (len(self) != 1)} in {passes:,} pass{'es' * (passes != 1)}"}
        if self.scenes:
            facts["dates"] = f"{min(s.local for s in self):%Y-%m-%d} to {max(s.end or s.local for s in self):%Y-%m-%d}"
            facts["profile"] = ", ".join(sorted({scene.profile.name for scene in self}))
            facts["bands"] = ", ".join(self.bands)
        if clouds := sorted(scene.cloud for scene in self if scene.cloud is not None):
            facts["cloud"] = f"{clouds[0]:.0f}% to {clouds[-1]:.0f}%, median {clouds[len(clouds) // 2]:.0f}%"
        return facts

    def save(self, location: Location) -> None:
        """Write the items as an ItemCollection, without Planetary Computer's tokens. Only another one is replaced."""
        if is_web(str(location)) or str(location).lower().endswith(("parquet", ".ndjson", ".jsonl")):
            raise InputError(f"Items cannot be saved as {location}. Name a .json file on a disk or in a bucket.")
        fs, path = filesystem(location)
        if fs.isdir(path) or (fs.exists(path) and fs.size(path) and not _holds_items(fs.cat_file(path))):
            raise InputError(f"{location} exists and is not a list of STAC items. Choose another path.")
        collection = {"type": "FeatureCollection", "features": [_unsigned(item) for item in self.items]}
        content = json.dumps(collection, default=str).encode()
        if is_local(absolute(location)):
            fs.makedirs(os.path.dirname(path), exist_ok=True)
        with fs.transaction, fs.open(path, "wb") as file:
            file.write(content)

    def to_geopandas(self) -> "geopandas.GeoDataFrame":
        """A row for each scene, with its footprint."""
        import geopandas

        columns = {name: [getattr(scene, name) for scene in self] for name in ("id", "time", "platform", "cloud")}
        return geopandas.GeoDataFrame(columns, geometry=[scene.footprint for scene in self], crs="EPSG:4326")

    def to_stackstac(self, bands: str | Sequence[str] | None = None, **options: Any) -> "xr.DataArray":
        """stackstac's own (time, band, y, x) array, with the right offsets and landloom's signing, retrying reader.

        Args:
            bands: Band names; by default all of them. Clouds are not masked, as in stackstac.
            options: For `stackstac.stack`, such as `epsg`, `resolution` or `chunksize`.
        """
        from landloom.catalog.to_stackstac import to_stackstac

        return to_stackstac(self, options.pop("assets", bands), options)


def _unsigned(item: dict[str, Any]) -> dict[str, Any]:
    def bare(entry: dict[str, Any]) -> dict[str, Any]:
        return {**entry, "href": entry["href"].partition("?")[0]} if token_service(entry["href"]) else entry

    return {**item, "assets": {key: bare(entry) for key, entry in item["assets"].items()}}


def _holds_items(content: bytes) -> bool:
    try:
        return all("assets" in item for item in json.loads(content)["features"])
    except (ValueError, KeyError, TypeError):
        return False
