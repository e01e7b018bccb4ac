"""Radar files and archives as scenes of `vv` and `vh` in decibels."""

import copy
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

import landloom as ll
from landloom.cube.applying import plan_applied
from landloom.cube.featuring import plan_features
from landloom.cube.opening import plan_any
from landloom.cube.subsets import keep_variables, renamed
from landloom.errors import InputError
from landloom.grid import same_grid
from landloom.plan import Pixels, Plan, Variable
from landloom.studies.frame import Study
from landloom.studies.inputs import name_of
from landloom.studies.labels import first_values, holds_classes

ARCHIVE = "planetary-computer/sentinel-1-rtc"
FLOOR_DB = -70  # far below any sensor's noise: a fill value
_POLARISATION = re.compile(r"(?<![a-z])(vv|vh)(?![a-z])", re.IGNORECASE)
_DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)[-_]?(\d\d)[-_]?(\d\d)(?!\d)")


@dataclass(frozen=True)
class Scene:
    name: str
    backscatter: Plan  # `vv`, `vh` or both, in dB
    date: np.datetime64 | None = None


def read_scenes(study: Study) -> tuple[list[Scene], dict[str, Plan]]:
    """The scenes that hold any data, and the rasters that are labels, by name."""
    parts: dict[str, list[Plan]] = {}
    labels = {}
    for location in study.inputs.rasters:
        plan, stem = study.open(location), name_of(location).stem
        if not any(map(_polarisation, plan.variables)) and len(plan.variables) == 1 and holds_classes(plan):
            labels[stem] = plan
        else:
            name = _POLARISATION.sub("", stem).strip("_-. ") or "scene"
            parts.setdefault(name, []).append(_named(plan, stem))
    if study.inputs.catalogs or not parts:
        parts["backscatter"] = [_from_archive(study)]
    scenes = [scene for name, plans in parts.items() for scene in _scenes(study, name, plans)]
    if not scenes:
        raise InputError(f"{', '.join(parts)} holds no valid backscatter: every pixel is missing. Give another scene.")
    if len({tuple(scene.backscatter.variables) for scene in scenes}) > 1:
        raise InputError("Some scenes have both VV and VH, and others lack one. Give scenes of one kind.")
    return scenes, labels


def series_of(scenes: Sequence[Scene]) -> list[list[Scene]]:
    """The scenes that share a map: those of one grid and different dates, in order of time."""
    series: list[list[Scene]] = []
    for scene in scenes:
        fitting = (
            others
            for others in series
            if all(other.date is not None and scene.date not in (None, other.date) for other in others)
            and same_grid(others[0].backscatter.grid, scene.backscatter.grid)
        )
        if (others := next(fitting, None)) is None:
            series.append([scene])
        else:
            others.append(scene)
    return [sorted(others, key=lambda scene: str(scene.date)) for others in series]


def date_in(name: str) -> np.datetime64 | None:
    for found in _DATE.finditer(name):
        with suppress(ValueError):
            return np.datetime64("-".join(found.groups()), "s")
    return None


def _from_archive(study: Study) -> Plan:
    scenes = study.scenes(ARCHIVE)
    bands = [f"{band}_db" for band in ("vv", "vh") if band in scenes.bands]
    if not bands:
        raise InputError(f"The scenes have no VV or VH backscatter, only {', '.join(scenes.bands)}. Try {ARCHIVE}.")
    return _named(plan_any(study.write(ll.stack(scenes, bands), "backscatter.zarr")), "backscatter")


def _polarisation(name: str) -> str | None:
    found = {match.lower() for match in _POLARISATION.findall(name)}
    return found.pop() if len(found) == 1 else None


def _named(plan: Plan, stem: str) -> Plan:
    """A raster's polarisations as `vv` and `vh`. Of two bands that have no names, VV is the brighter."""
    names = {name: found for name in plan.variables if (found := _polarisation(name))}
    if len(plan.variables) == 1 and not names and (found := _polarisation(stem)):
        names = dict.fromkeys(plan.variables, found)
    unnamed = all(re.search(r"(_b|^b|band.?)\d+$", name, re.IGNORECASE) for name in plan.variables)
    if len(plan.variables) == 2 and unnamed:
        levels = {
            name: np.median(values) if (values := first_values(plan, name, 0, _is_measured)).size else 0
            for name in plan.variables
        }
        names = dict(zip(sorted(levels, key=lambda name: -levels[name]), ("vv", "vh"), strict=True))
    if not names or len(set(names.values())) < len(names):
        raise InputError(
            f"{stem} has the layers {', '.join(list(plan.variables)[:8])}, and which are VV and VH is not evident. "
            "Name the bands, or save each polarisation as a file such as scene_VH.tif."
        )
    plan = copy.copy(plan)
    keep_variables(plan, list(names))
    return renamed(plan, names)


def _scenes(study: Study, name: str, plans: list[Plan]) -> Iterator[Scene]:
    if len(plans) > 1 and len({band for plan in plans for band in plan.variables}) < sum(
        len(p.variables) for p in plans
    ):
        raise InputError(f"Two files hold the same polarisation of {name}. Leave one out, or rename it.")
    source = plans[0] if len(plans) == 1 else plan_features(plans, time="rows")
    if source.steps > 1 and source.step_dim != "time":
        raise InputError(f"{name} has a dimension {source.step_dim!r}, and scenes need dates. Call it `time`.")
    dates = source.coords["time"].values.astype("M8[s]") if source.step_dim == "time" else [date_in(name)]
    bands: list[str] = [band for band in ("vv", "vh") if band in source.variables]
    for step, date in enumerate(dates):
        scene = Scene(name if len(dates) == 1 else f"{name} {str(date)[:16].removesuffix('T00:00')}", source, date)
        samples = {band: first_values(source, band, step, _is_measured) for band in bands}
        if not all(values.size for values in samples.values()):
            study.say(f"{scene.name} has no valid pixel, and is left out.")
            continue
        linear = {band: _is_power(scene.name, values) for band, values in samples.items()}
        variables = {
            band: Variable(attrs={"units": "dB", "long_name": f"{band.upper()} backscatter"}) for band in bands
        }
        decibels = plan_applied(source, partial(_decibels, linear), variables, {"linear": linear}, step=step)
        yield replace(scene, backscatter=decibels)


def _is_measured(values: np.ndarray) -> np.ndarray:
    return np.isfinite(values) & (values != 0) & (values > FLOOR_DB)


def _is_power(name: str, values: np.ndarray) -> bool:
    level = float(np.median(values))
    if not -50 < level < 2:
        raise InputError(
            f"{name} has a median of {level:g}, which is neither backscatter in dB nor linear power. Calibrate it to "
            "σ⁰ or γ⁰ first."
        )
    return level > 0


def _decibels(linear: dict[str, bool], pixels: Pixels) -> Pixels:
    """Scene borders often hold zeros or other fill values that nothing marks as missing. They would read as water."""
    border = np.logical_and.reduce([pixels[band] == 0 for band in linear])
    with np.errstate(divide="ignore", invalid="ignore"):
        found = {band: 10 * np.log10(pixels[band]) if power else pixels[band] for band, power in linear.items()}
    valid = np.logical_and.reduce([~border, *((values > FLOOR_DB) & (values < np.inf) for values in found.values())])
    return {band: np.where(valid, values, np.float32("nan")) for band, values in found.items()}
