"""The study's inputs as one cube of features and cover, on the temperature's grid."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import shapely

from landloom.catalog.times import parse_range
from landloom.cube.climate import Months, estimated_pet, monthly, plan_climate
from landloom.kernels.koppen import geiger
from landloom.plan import Pixels, Plan, Variable
from landloom.studies.climate import local
from landloom.studies.climate.cover import Cover, fractions, read_cover
from landloom.studies.frame import Study
from landloom.studies.roles import Roles, cropped, inside, outline

SERIES = ("tmean", "tmin", "tmax", "prec", "pet")
NORMALS = [*monthly("tmean"), *monthly("prec"), *monthly("pet")]
BLOCK_DEGREES = 5.0
SOUTHERN_LIMIT = -60  # Antarctica would be a quarter of the cells, and all of them ice
TILE = 512  # a pixel has about a hundred layers


@dataclass
class Layers:
    plan: Plan  # NaN off the land
    cover: Cover | None
    local: list[str]  # the local model's features
    block: int  # the side, in cells, of a block that is held out
    sources: str
    pet: str  # where it came from
    masked: bool


def read_layers(study: Study, learning: bool) -> Layers:
    """Without `learning`, only what a trained network needs."""
    roles, area = Roles(study, (*SERIES, "mask", *["cover", "elevation"] * learning)), outline(study)
    if area is None:
        roles.require("tmean", "prec", *["cover"] * learning)
    time = study.search_options.get("time")
    series = roles.weather(SERIES, time and str(parse_range(time)))
    grid = cropped(study, series["tmean" if "tmean" in series else "tmin"])
    cover = read_cover(study, roles, grid) if learning else None
    others: dict[str, Any] = {role: roles.one(role).layer for role in ("mask", "elevation") if role in roles}
    others |= {} if cover is None else {str(name): amount for name, amount in cover.amounts.items()}
    cell = math.sqrt(grid.geographic_extent.area / (grid.height * grid.width))
    block = max(1, round(min(BLOCK_DEGREES / cell, math.sqrt(grid.height * grid.width) / 12)))
    world = area is None and "mask" not in roles and learning and grid.geographic_extent.boundingbox.top > 0
    prepare = _Prepare(
        cover.classes if cover else None, shapely.box(-180, SOUTHERN_LIMIT, 180, 90) if world else area, block * cell
    )
    own = local.names("elevation" in roles) if learning else []
    names = dict.fromkeys([*NORMALS, "koppen", *own, *(["lon", "lat", *shares(cover)] if cover else ())])
    about = [prepare.classes, prepare.area and prepare.area.wkt, prepare.block_degrees]
    plan = plan_climate(
        partial(_prepare, prepare), {name: Variable() for name in names}, series, others,
        about=about, margin=local.MARGIN * ("elevation" in roles), like=grid,
        resampling={role: how for role, how in {"mask": "nearest", "elevation": "mean"}.items() if role in roles},
    )  # fmt: skip
    plan.tile = TILE
    method = "Hargreaves" if "tmin" in series and "tmax" in series else "Thornthwaite, with a heat index of 5 or more"
    pet = "given" if "pet" in series else f"estimated after {method}"
    return Layers(plan, cover, own, block, roles.listed, pet, masked="mask" in roles)


def shares(cover: Cover) -> list[str]:
    """The layers that hold each class's fraction."""
    return [f"cover_{number:02}" for number in range(1, len(cover.classes) + 1)]


@dataclass
class _Prepare:
    classes: dict[str, list[str]] | None
    area: Any
    block_degrees: float


def _prepare(how: _Prepare, months: Months) -> Pixels:
    months["pet"] = estimated_pet(months)
    found = dict(zip(NORMALS, [*months["tmean"], *months["prec"], *months["pet"]], strict=True))
    found["koppen"] = geiger(months["tmean"], months["prec"]).astype(np.float32)
    land = (found["koppen"] > 0) & np.isfinite(months["pet"].sum(axis=0))
    land &= inside(how.area, months["lon"], months["lat"])
    if "mask" in months:
        land &= np.nan_to_num(months["mask"]) != 0
    if how.classes is not None:
        cover = fractions(how.classes, months)
        if "mask" not in months:  # with a mask, the land's gaps in the cover are mapped too
            land &= np.isfinite(cover[0])
        found |= {f"cover_{number:02}": share for number, share in enumerate(cover, start=1)}
        found |= local.features(months, how.block_degrees) | {"lon": months["lon"], "lat": months["lat"]}
    return {name: np.where(land, plane, np.nan).astype(np.float32, copy=False) for name, plane in found.items()}
