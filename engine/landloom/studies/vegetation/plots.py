"""What the vegetation study learns from: labelled rows, unlabelled pixels, and the layers to map."""

import re
from dataclasses import dataclass

import pandas as pd

import landloom as ll
from landloom.cube.subsets import keep_variables
from landloom.errors import InputError, unknown
from landloom.models.examples import numbers, read_classes
from landloom.plan import Plan
from landloom.read.cells import read_dates
from landloom.read.tables import read_table
from landloom.studies.frame import Study
from landloom.studies.inputs import name_of
from landloom.studies.labels import NOT_A_LABEL, find_target, holds_classes
from landloom.studies.vegetation.series import INDICES, band_names, check_months, monthly_layers, monthly_table

PER_CLASS = 500
UNLABELLED_PIXELS = 4000
FEWEST_IN_CLASS = 4
_USUAL = r"label|class|type|crop|cover|(land|veg|vegetation|crop|class)[ _]?(cover|type|class|use|name)?"
_MONTHLY = re.compile(r".+_m(0[1-9]|1[0-2])")


@dataclass(frozen=True)
class Plots:
    features: list[str]
    labelled: pd.DataFrame | None
    target: str
    unlabelled: pd.DataFrame | None
    layers: Plan | None


def read_plots(study: Study, target: str | None, crs: str | None) -> Plots:
    files = [*study.inputs.tables, *study.inputs.vectors]
    if len(files) > 1:
        raise InputError(f"There are several tables of labels: {', '.join(files)}. Give one.")
    table = read_table(files[0]) if files else None
    rasters = {name_of(location).stem: study.open(location) for location in study.inputs.rasters}
    classes = {name: plan for name, plan in rasters.items() if holds_classes(plan)}
    imagery = [plan for name, plan in rasters.items() if name not in classes]
    if undated := [name for name, plan in rasters.items() if name not in classes and plan.step_dim is None]:
        raise InputError(f"{undated[0]} has neither dates nor classes. Give a STAC catalog of scenes, or a dated cube.")
    if table is not None and not (imagery or study.inputs.catalogs or study.has_area):
        study.estimate()
        return _from_table(study, table, target, name_of(files[0]).name)
    layers = monthly_layers(study, imagery)
    study.estimate(layers)
    features = [name for name in layers.variables if _MONTHLY.fullmatch(name)]
    keep_variables(layers, features)
    labelled = None
    if table is not None:
        target = _label_column(table, target, name_of(files[0]).name)
        table = table.drop(columns=features, errors="ignore").dropna(subset=target)
        labelled = ll.sample(layers, table, crs=crs, by=target, per_class=PER_CLASS, date=False)
    elif classes:
        target, plan = _label_layer(classes, target)
        labelled = ll.sample(layers, plan, per_class=PER_CLASS, date=False, unlabelled=-1)
    unlabelled = ll.sample(layers, n=min(UNLABELLED_PIXELS, layers.grid.width * layers.grid.height))
    return Plots(features, _usable(study, labelled, target, features), target or "", unlabelled, layers)


def _label_column(table: pd.DataFrame, target: str | None, source: str) -> str:
    return find_target(table, target, _USUAL, _others(table), source)


def _others(table: pd.DataFrame) -> list[str]:
    """The columns that could be labels: no measurements, which have fractions, and no bands."""
    fractional = [name for name, values in table.select_dtypes("float").items() if (values.dropna() % 1).any()]
    return [name for name in table if name not in (*fractional, *band_names(table)) and not NOT_A_LABEL.fullmatch(name)]


def _label_layer(rasters: dict[str, Plan], target: str | None) -> tuple[str, Plan]:
    owners = {name: plan for plan in rasters.values() for name in plan.variables}
    name = find_target(pd.DataFrame(columns=list(owners)), target, _USUAL, list(owners), ", ".join(rasters))
    keep_variables(owners[name], [name])
    return name, owners[name]


def _from_table(study: Study, table: pd.DataFrame, target: str | None, source: str) -> Plots:
    """A table that holds the imagery itself: features such as NDVI_m03, or bands for each point and date."""
    features = [name for name in table if _MONTHLY.fullmatch(name) and not name.startswith("count_")]
    if not features and not band_names(table) and not any(name.upper() in INDICES for name in table):
        study.scenes("a public archive")
    target = _label_column(table, target, source) if target or _others(table) else None
    if features:
        table = table.assign(**dict(zip(features, numbers(table, features).T, strict=True)))
    else:
        point, dates = _points(table, source), _dates(table, source)
        if target and (table.groupby(point)[target].nunique() > 1).any():
            raise InputError(f"A point in {source} has more than one {target}. Give each point one label.")
        kept = [name for name in table if NOT_A_LABEL.fullmatch(name) or name == target]
        monthly = monthly_table(table, point, dates)
        features, firsts = list(monthly), table.loc[~point.duplicated(), kept].set_index(point.unique())
        table = firsts.join(monthly).reset_index(drop=True)
    check_months(features)
    if target is None:
        return Plots(features, None, "", table.dropna(subset=features), None)
    return Plots(features, _usable(study, table, target, features), target, None, None)


def _points(table: pd.DataFrame, source: str) -> pd.Series:
    """A number for each row's point: by its place or, with none, by its id."""
    places = [name for name in table if re.fullmatch("x|y|lon|long|longitude|lat|latitude", name, re.IGNORECASE)]
    ids = [name for name in table if re.fullmatch(r"(.*[_ ])?id|point|plot|sample", name, re.IGNORECASE)]
    if "geometry" in table and len(places) < 2:
        return pd.Series(pd.factorize(table.geometry)[0], table.index)
    if len(places) < 2 and not ids:
        raise InputError(f"{source} does not say which rows are of one point. Add lon and lat, or a column called id.")
    return table.groupby(places if len(places) > 1 else ids[:1], sort=False, dropna=False).ngroup()


def _dates(table: pd.DataFrame, source: str) -> pd.Series:
    name = next((name for name in table if name.lower() in ("date", "time", "datetime", "timestamp")), None)
    if name is None:
        raise unknown(f"column of {source}", "date", table.columns)
    readings = read_dates(table[name])
    if not readings or not readings[0].equals(readings[-1]):
        raise InputError(
            f"The dates in {source}, such as {table[name].iloc[0]!r}, are unclear. Write them as 2023-05-31."
        )
    return readings[0]


def _usable(study: Study, table: pd.DataFrame | None, target: str | None, features: list[str]) -> pd.DataFrame | None:
    """The complete rows of the classes that have enough to train and to test on."""
    if table is None or target is None:
        return None
    codes, classes = read_classes(table[target])
    labels = pd.Series(pd.Categorical.from_codes(pd.Series(codes).fillna(-1).astype(int), classes), table.index)
    table = table.assign(**{target: labels}).dropna(subset=[target, *features])
    counts = table[target].value_counts()
    rare = counts.index[counts < FEWEST_IN_CLASS]
    if len(counts) - len(rare) < 2:
        raise InputError(f"{target!r} needs two classes with {FEWEST_IN_CLASS} or more complete rows each. Add labels.")
    if len(rare):
        study.say(f"Left out, for having under {FEWEST_IN_CLASS} rows: {', '.join(map(str, rare))}.")
    return (
        table.assign(**{target: table[target].cat.remove_categories(rare)}).dropna(subset=target).reset_index(drop=True)
    )
