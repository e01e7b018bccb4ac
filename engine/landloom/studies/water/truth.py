"""Wet and dry labels, from rasters, polygons or points, as a table of pixels."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyproj
import shapely

import landloom as ll
from landloom.cube.applying import plan_applied
from landloom.cube.peeking import legend
from landloom.cube.shapes import read_shapes
from landloom.errors import InputError
from landloom.grid import same_grid
from landloom.plan import Pixels, Plan, Variable
from landloom.read.tables import read_table
from landloom.studies.frame import Study
from landloom.studies.inputs import name_of
from landloom.studies.labels import find_target, first_values
from landloom.studies.water.context import with_context
from landloom.studies.water.methods import TARGET
from landloom.studies.water.scenes import Scene, date_in

MOST_PIXELS = 4_000_000  # of all scenes together, and a quarter of that from any one
_DRY = re.compile(r"0(\.0)?|false|no|dry( land)?|land|(no|non|not) ?(water|flood|flooded|wet)")
_WET = re.compile(r"1(\.0)?|true|yes|wet|(open |permanent |surface |flood )?water|flood|flooded|inundated")
_UNLABELLED = re.compile(r"-\d+(\.0)?|255(\.0)?|no ?data|unknown|unlabell?ed|cloud|nan|none|")


def labelled_pixels(
    study: Study, scenes: Sequence[Scene], rasters: Mapping[str, Plan], target: str | None
) -> pd.DataFrame | None:
    """A row for each labelled pixel, with its features, `water`, `scene`, `label_id`, `lon` and `lat`."""
    tables = [_read_shapes(location, target) for location in (*study.inputs.vectors, *study.inputs.tables)]
    if not rasters and not tables:
        return None
    most = MOST_PIXELS // max(4, len(scenes))
    parts: list[pd.DataFrame] = []
    for number, scene in enumerate(scenes):
        for labels in (*_rasters_of(scene, scenes, rasters), *_shapes_of(scene, tables)):
            rows = ll.sample(with_context(scene.backscatter), labels, n=most, date=False)
            parts.append(_plain_rows(rows).assign(scene=number, source=len(parts)))
    if not parts:
        study.say("No label lies on valid backscatter of its date, so nothing can be scored.")
        return None
    table = pd.concat(parts, ignore_index=True)
    return table.assign(label_id=table.groupby(["source", "label_id"]).ngroup()).drop(columns="source")


def _plain_rows(rows: Any) -> pd.DataFrame:
    places = {"x": rows.geometry.x.to_numpy(), "y": rows.geometry.y.to_numpy()}
    if rows.crs is not None:
        degrees = pyproj.Transformer.from_crs(rows.crs, 4326, always_xy=True).transform(*places.values())
        places = dict(zip(("lon", "lat"), degrees, strict=True))
    table = pd.DataFrame(rows[[*rows.attrs["landloom"]["features"], "label_id"]])
    table.attrs = {}
    return table.assign(**places, **{TARGET: rows[TARGET].astype(np.int8)})


def _meaning(label: Any, source: str) -> float:
    text = " ".join(re.sub(r"_|(?<=\w)-", " ", str(label)).lower().split())
    for pattern, value in ((_DRY, 0.0), (_WET, 1.0), (_UNLABELLED, np.nan)):
        if pattern.fullmatch(text):
            return value
    raise InputError(f"{source} has the label {label!r}. Use 1, water or wet for water, and 0, land or dry for land.")


def _read_shapes(location: str, target: str | None) -> tuple[pd.DataFrame, np.datetime64 | None]:
    """Shapes with their `water`, and the date in their file's name. A file such as wet.gpkg needs no column."""
    table, name = read_table(location), name_of(location)
    whole_file = [word for word in re.findall("[a-z]+", name.stem.lower()) if word in ("wet", "water", "dry", "land")]
    columns = [column for column in table if column != "geometry"]
    usual = "water|wet|flood(ed)?|class|label|type|cover|state"
    if target is None and len(whole_file) == 1 and not any(re.fullmatch(usual, c, re.IGNORECASE) for c in columns):
        labels = pd.Series(whole_file[0], table.index)
    else:
        labels = table[find_target(table, target, usual, columns, name.name)].dropna()
    meanings = {label: _meaning(label, name.name) for label in labels.unique()}
    return table.assign(**{TARGET: labels.astype(object).map(meanings)}).dropna(subset=TARGET), date_in(name.stem)


def _shapes_of(scene: Scene, tables: Sequence[tuple[pd.DataFrame, Any]]) -> Iterator[pd.DataFrame]:
    """The shapes of a scene's date, or of none, from each table that has some on its valid pixels."""
    grid = scene.backscatter.grid
    for table, named in tables:
        dated = next((column for column in table if str(column).lower() == "date"), None)
        if scene.date is not None and (dated or named is not None):
            table = table[_days(table[dated] if dated else pd.Series(named, table.index)) == scene.date.astype("M8[D]")]
        if len(table) and shapely.intersects(read_shapes(table, None, grid)[1], grid.extent.geom).any():
            yield table.drop(columns=[name for name in table if str(name).lower() in ("vv", "vh")])


def _days(dates: pd.Series) -> np.ndarray:
    try:
        return pd.to_datetime(dates.astype(str).str[:10], format="ISO8601").to_numpy().astype("M8[D]")
    except ValueError:
        raise InputError(f"The labels' dates, such as {dates.iloc[0]!r}, must be written as 2023-05-31.") from None


def _rasters_of(scene: Scene, scenes: Sequence[Scene], rasters: Mapping[str, Plan]) -> Iterator[Plan]:
    for name, plan in rasters.items():
        if scene in _owners(name, plan, scenes):
            [variable] = plan.variables.values()
            names = legend(variable) if "flag_meanings" in variable.attrs else {}
            labels = plan_applied(plan, _Recode(name, names), {TARGET: Variable()}, {"labels": name})
            if first_values(labels, TARGET).size:
                yield labels


def _owners(name: str, plan: Plan, scenes: Sequence[Scene]) -> list[Scene]:
    """The scenes that a label raster is about: those under it, of its date or else with a name most like its own."""
    under = [scene for scene in scenes if _overlap(plan, scene.backscatter)]
    if (date := date_in(name)) is not None and any(scene.date is not None for scene in under):
        return [scene for scene in under if scene.date is not None and scene.date.astype("M8[D]") == date]
    likeness = [len(os.path.commonprefix([name, scene.name])) for scene in under]  # noqa: RUF071
    return [scene for scene, shared in zip(under, likeness, strict=True) if shared == max(likeness)]


def _overlap(a: Plan, b: Plan) -> bool:
    if same_grid(a.grid, b.grid) or a.grid.crs is None or b.grid.crs is None:
        return same_grid(a.grid, b.grid)
    shared = a.grid.geographic_extent & b.grid.geographic_extent
    return shared.area > 0.01 * min(a.grid.geographic_extent.area, b.grid.geographic_extent.area)


class _Recode:
    """A label raster's codes as 1, 0 and NaN."""

    def __init__(self, source: str, names: Mapping[int, str]) -> None:
        self.source, self.names = source, names

    def __call__(self, pixels: Pixels) -> Pixels:
        [codes] = pixels.values()
        water = np.full(codes.shape, np.nan, np.float32)
        for code in np.unique(codes[np.isfinite(codes)]).astype(int).tolist():
            water[codes == code] = _meaning(self.names.get(code, code), self.source)
        return {TARGET: water}
