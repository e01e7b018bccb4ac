"""Land cover as the share of each class in each cell."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr
from odc.geo.geobox import GeoBox

import landloom as ll
from landloom.cube import peeking
from landloom.cube.opening import plan_any
from landloom.errors import InputError
from landloom.studies.frame import Study
from landloom.studies.roles import Roles, Source

WORLDCOVER = "planetary-computer/esa-worldcover"
SUBCELLS = 10  # along each side of a cell, at which an archive's map is read
IGBP = {  # the blog's 14 classes: their IGBP codes, and colours
    "evergreen needleleaf forest": ((1,), "#1b5e4b"),
    "deciduous needleleaf forest": ((3,), "#6fae9b"),
    "evergreen broadleaf forest": ((2,), "#12702b"),
    "deciduous broadleaf forest": ((4,), "#7ccb4a"),
    "mixed forest": ((5,), "#459b58"),
    "closed shrubland": ((6,), "#8f5a3c"),
    "open shrubland": ((7,), "#d9b48f"),
    "woody savanna": ((8,), "#97a245"),
    "savanna": ((9,), "#d8ce62"),
    "grassland": ((10,), "#f4e8a8"),
    "wetland": ((11,), "#3f8fc4"),
    "cropland": ((12, 14), "#e58a3a"),
    "snow and ice": ((15,), "#cfe3f2"),
    "barren": ((16,), "#b3aca4"),
}
_NOT_CLIMATIC = re.compile("water|ocean|sea$|urban|built|artificial|unclassified|no.?data", re.IGNORECASE)


@dataclass
class Cover:
    amounts: xr.Dataset  # of each of the source's classes, on the study's grid
    classes: dict[str, list[str]]  # the study's classes, and the amounts that each pools
    colors: dict[str, str] = field(default_factory=dict)


def read_cover(study: Study, roles: Roles, grid: GeoBox) -> Cover:
    if "cover" not in roles:
        archive = roles.used["cover"] = next(iter(study.inputs.catalogs), WORLDCOVER)
        scenes = ll.search(archive, bbox=grid.geographic_extent.boundingbox.bbox)
        fine = grid.zoom_to((SUBCELLS * grid.height, SUBCELLS * grid.width))
        return _from_classes(ll.composite(scenes, ["landcover"], period="all", like=fine).landcover, archive, grid)
    shares = [source for source in roles.found["cover"] if len(_bands(source)) > 1]
    if shares and (maps := [source.name for source in roles.found["cover"] if len(_bands(source)) == 1]):
        study.say(f"The land cover comes from the shares in {shares[0].name}, so {', '.join(maps)} is not used.")
        roles.found["cover"] = shares
    source = roles.one("cover")
    return _from_shares(source, grid) if shares else _from_classes(source.layer, source.name, grid)


def _bands(source: Source) -> xr.Dataset:
    return source.cube if "class" not in source.cube.dims else next(iter(source.cube.values())).to_dataset("class")


def _from_shares(source: Source, grid: GeoBox) -> Cover:
    """From a layer for each class, of fractions, percentages or counts."""
    bands = _bands(source)
    labels = {f"amount_{number}": str(name) for number, name in enumerate(bands)}
    amounts = ll.features(dict(zip(labels, bands.values(), strict=True)), like=grid, resampling="mean")
    if len(labels) == 17 and _is_igbp(source.name, labels.values()):
        return _igbp(amounts, dict(enumerate(labels)))
    return _named(amounts, labels, {})


def _from_classes(layer: xr.DataArray, origin: str, grid: GeoBox) -> Cover:
    plan = plan_any(layer)
    [(name, variable)] = plan.variables.items()
    if not peeking.is_classes(plan, name, suspected=True):
        raise InputError(f"{origin} holds no class codes. Give a land cover map, or a layer of shares for each class.")
    codes, legend = peeking.find_classes(plan, name), peeking.legend(variable)
    amounts = ll.features({"amount": layer}, like=grid, resampling={"amount": "fractions"}, classes={"amount": codes})
    by_code = dict(zip(codes, map(str, amounts), strict=True))
    if _is_igbp(origin, legend.values()):
        return _igbp(amounts, by_code)
    labels = {amount: legend.get(code, f"class {code}").replace("_", " ") for code, amount in by_code.items()}
    return _named(
        amounts, labels, dict(zip(labels.values(), variable.attrs.get("flag_colors", "").split(), strict=False))
    )


def _is_igbp(origin: str, labels: Any) -> bool:
    return bool(re.search("igbp|mcd12", origin, re.IGNORECASE)) or any(
        "woody sav" in label.lower().replace("_", " ") for label in labels
    )


def _igbp(amounts: xr.Dataset, by_code: dict[int, str]) -> Cover:
    classes = {name: [by_code[code] for code in codes if code in by_code] for name, (codes, _) in IGBP.items()}
    return _checked(Cover(amounts, classes, {name: color for name, (_, color) in IGBP.items()}))


def _named(amounts: xr.Dataset, labels: dict[str, str], colors: dict[str, str]) -> Cover:
    classes = {label: [amount] for amount, label in labels.items() if not _NOT_CLIMATIC.search(label)}
    return _checked(Cover(amounts, classes, colors))


def _checked(cover: Cover) -> Cover:
    cover.classes = {name: amounts for name, amounts in cover.classes.items() if amounts}
    cover.colors = {name: color for name, color in cover.colors.items() if name in cover.classes}
    if len(cover.classes) < 2:
        raise InputError("The land cover has fewer than two classes besides water and towns. Give a larger area.")
    return cover


def fractions(classes: dict[str, list[str]], amounts: dict[str, np.ndarray]) -> np.ndarray:
    """`[class, ...]`, summing to 1. NaN where a cell has none of them."""
    pooled = np.array([sum(np.nan_to_num(amounts[name]) for name in names) for names in classes.values()])
    with np.errstate(invalid="ignore"):
        return pooled / pooled.sum(axis=0)
