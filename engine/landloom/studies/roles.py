"""Which raster is the temperature, which the rain and so on, told from the names of layers and files."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import odc.geo.xr  # noqa: F401  (the `odc` accessor)
import pandas as pd
import shapely
import xarray as xr

import landloom as ll
from landloom.catalog.areas import all_turns, parse_bbox, read_area
from landloom.cube.opening import plan_any
from landloom.cube.subsets import subset
from landloom.errors import InputError
from landloom.lazy import lazy_cube
from landloom.studies.inputs import name_of

if TYPE_CHECKING:
    from landloom.studies.frame import Study

TERRACLIMATE = "planetary-computer/terraclimate"
ROLES = {  # what each is called in a message, and the words that give it away. The first match wins.
    "mask": ("a land mask", "mask landmask som"),  # a SOM's map of climate types covers just the land
    "ndvi": ("NDVI", "ndvi"),
    "pet": ("evapotranspiration", "pet eto et0 evapotranspiration"),
    "tmin": ("minimum temperature", "tmin tasmin tmn tmmn"),
    "tmax": ("maximum temperature", "tmax tasmax tmx tmmx"),
    "tmean": ("mean temperature", "tmean tavg tas t2m tmp temp temperature"),
    "prec": ("precipitation", "prec precip precipitation pr pre ppt tp prcp rain rainfall"),
    "elevation": ("elevation", "elevation elev dem srtm altitude alt gmted nasadem"),
    "cover": ("land cover", "landcover cover igbp mcd12c1 mcd12q1 lulc lc worldcover"),
}
_DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)[-_.]?(0[1-9]|1[0-2])(?:[-_.]?([0-3]\d))?(?!\d)")


@dataclass
class Source:
    """The layers of one file that play one role."""

    location: str
    cube: xr.Dataset

    @property
    def name(self) -> str:
        return name_of(self.location).name

    @property
    def layer(self) -> xr.DataArray:
        """The first layer, at its last date if it has several."""
        layer = next(iter(self.cube.values()))
        return layer.isel(dict.fromkeys(layer.dims[:-2], -1), drop=True)


class Roles:
    """A study's rasters by role. Those that play none of the `wanted` are named in a notice, and left out."""

    def __init__(self, study: "Study", wanted: Collection[str]) -> None:
        self.study, self.found = study, dict[str, list[Source]]()
        self.used: dict[str, str] = {}
        for location in study.inputs.rasters:
            cube, stem = ll.open(location), name_of(location).stem
            roles = {name: role_of(str(name)) for name in cube if name != "count"}
            if role_of(stem) == "cover" or not any(roles.values()):
                roles = dict.fromkeys(roles, role_of(stem))
            for role in dict.fromkeys(role for role in roles.values() if role and role in wanted):
                layers = [name for name in roles if roles[name] == role]
                self.found.setdefault(role, []).append(Source(location, cube[layers]))
            if not set(roles.values()) & set(wanted):
                held = next((ROLES[role][0] for role in roles.values() if role), None)
                reason = f"this run does without {held}" if held else "its name matches none of the study's inputs"
                study.say(f"{name_of(location)} is not used: {reason}.")

    def __contains__(self, role: str) -> bool:
        return role in self.found

    @property
    def has_temperature(self) -> bool:
        return "tmean" in self or ("tmin" in self and "tmax" in self)

    def require(self, *roles: str) -> None:
        """Refuse inputs that lack any of these. The two extremes may stand in for the mean temperature."""
        if lacking := [role for role in roles if not (self.has_temperature if role == "tmean" else role in self)]:
            needs = "; ".join(f"{ROLES[role][0]} ({' or '.join(ROLES[role][1].split()[:3])})" for role in lacking)
            raise InputError(
                f"The {self.study.name} study lacks {needs}. Give a raster with such a word in the name of its file or "
                "layer, or give --bbox or --area with --time to search the public archives."
            )

    def one(self, role: str) -> Source:
        first, *others = self.found[role]
        if others:
            raise InputError(f"Both {first.location} and {others[0].location} hold {ROLES[role][0]}. Give one of them.")
        self.used[role] = first.name
        return first

    def series(self, role: str, time: str | None) -> xr.DataArray:
        """A role's months or dates as one layer, from one file or from several that divide them."""
        sources = self.found[role]
        parts = [part for source in sources for part in _dated(source, role)]
        dim = str(parts[0].dims[0])
        if any(part.dims != parts[0].dims or part.odc.geobox != parts[0].odc.geobox for part in parts):
            self.one(role)
        whole = parts[0] if len(parts) == 1 else xr.concat(parts, dim, join="override").sortby(dim)
        if not whole.indexes[dim].is_unique:
            self.one(role)
        self.used[role] = sources[0].name + f" and {len(sources) - 1} more" * (len(sources) > 1)
        if time is None or dim != "time":
            return whole
        return next(iter(lazy_cube(subset(plan_any(whole), None, time)).values()))

    def weather(self, roles: Sequence[str], time: str | None) -> dict[str, xr.DataArray]:
        """Each series that was given. With an area, TerraClimate supplies them unless rain and warmth both were."""
        given = {role: self.series(role, time) for role in roles if role in self}
        if self.study.has_area and not (self.has_temperature and "prec" in self):
            if time is None:
                raise InputError("TerraClimate needs the years to read. Give them, as in --time 1991/2020.")
            lacking = ["prec"] * ("prec" not in self) + ["tmin", "tmax", "pet"] * (not self.has_temperature)
            names = {role: "ppt" if role == "prec" else role for role in lacking if role in roles and role not in given}
            archive = ll.open(TERRACLIMATE, variables=list(names.values()), time=time)
            given |= {role: archive[name] for role, name in names.items()}
            self.used |= dict.fromkeys(names, TERRACLIMATE)
        return given

    @property
    def listed(self) -> str:
        return "; ".join(f"{ROLES[role][0]}: {name}" for role, name in self.used.items())


def role_of(name: str) -> str | None:
    parts = re.findall(r"[a-z0-9]+", name.lower())
    words = {*parts, *(word for part in parts for word in re.findall("[a-z]+", part))}
    role = next((role for role, (_, known) in ROLES.items() if words & set(known.split())), None)
    extremes = [f"t{end}" for end in ("min", "max") if words & {end, f"{end}imum"}]
    return extremes[0] if role == "tmean" and extremes else role


def outline(study: "Study") -> Any:
    """The study's box or polygons, in degrees, or None."""
    options = study.search_options
    return parse_bbox(options["bbox"]) if "bbox" in options else read_area(options["area"]) if study.has_area else None


def cropped(study: "Study", layer: xr.DataArray) -> Any:
    """The part of a layer's grid that the study's area touches."""
    plan, area = plan_any(layer), outline(study)
    if plan.grid.crs is None:
        raise InputError(f"{layer.name} has no CRS, and the {study.name} study needs latitudes. Save it with one.")
    return (plan if area is None else subset(plan, area.bounds, None)).grid


def inside(area: Any, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """Which places lie in an `outline`."""
    return np.ones(np.shape(lon), bool) if area is None else shapely.intersects_xy(all_turns(area), lon, lat)


def _dated(source: Source, role: str) -> list[xr.DataArray]:
    """A file's layers, each with a `time` or `month` dimension. Where it has none, its name or its 12 bands tell."""
    layers, stem = list(source.cube.values()), name_of(source.location).stem
    if len(layers) == 1 and layers[0].dims[0] in ("time", "month") and layers[0].ndim == 3:
        return layers
    if len(layers) == 12 and all(layer.ndim == 2 for layer in layers):
        return [layer.expand_dims(month=[month]) for month, layer in enumerate(layers, start=1)]
    if len(layers) == 1 and layers[0].ndim == 2:
        if date := _DATE.search(stem):
            day = pd.to_datetime(f"{date[1]}-{date[2]}-{date[3] or '01'}", errors="coerce")
            if not pd.isna(day):
                return [layers[0].expand_dims(time=[day])]
        elif month := re.search(r"(?<!\d)(0?[1-9]|1[0-2])$", stem):
            return [layers[0].expand_dims(month=[int(month[1])])]
    raise InputError(
        f"{source.location} holds {ROLES[role][0]}, but not as one series of months or dates. Give one layer with a "
        "time dimension, bands named after their dates, or files that end in their month or date, such as prec_01.tif."
    )
