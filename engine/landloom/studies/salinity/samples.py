"""Field samples with their features, from rasters, an archive, or the table's own columns."""

import re
from dataclasses import dataclass

import pandas as pd

import landloom as ll
from landloom.cube.applying import calculate, plan_formulas
from landloom.cube.compositing import plan_composite
from landloom.cube.featuring import plan_features
from landloom.cube.opening import plan_any
from landloom.cube.subsets import keep_variables, renamed
from landloom.errors import InputError
from landloom.grid import same_grid
from landloom.models.examples import numbers
from landloom.plan import Plan
from landloom.read.tables import read_table
from landloom.studies.frame import Study
from landloom.studies.inputs import name_of
from landloom.studies.labels import NOT_A_LABEL, find_target
from landloom.studies.salinity.spectra import Spectra, find_bands, spectra

ARCHIVE = "planetary-computer/landsat-c2-l2"
NEIGHBOURHOODS = (3, 11)
PLACE = ["easting", "northing"]
FEWEST_SAMPLES = 20
_SALINITY = r"ece?([\W_\d].*)?|.*salin.*|.*conductiv.*"


@dataclass(frozen=True)
class Samples:
    name: str
    table: pd.DataFrame  # the rows that have the target and every feature
    target: str
    spectra: Spectra
    context: list[str]  # `spectra.ours` and, with rasters, their neighbourhood means and the place
    layers: Plan | None
    given: int  # rows before any were left out


def read_surveys(study: Study) -> dict[str, pd.DataFrame]:
    """Tables with the same columns are one survey. Others may have other units, and are studied apart."""
    alike: dict[frozenset[str], dict[str, pd.DataFrame]] = {}
    for location in (*study.inputs.tables, *study.inputs.vectors):
        table = read_table(location)
        alike.setdefault(frozenset([*table.columns, str(getattr(table, "crs", ""))]), {})[location] = table
    if not alike:
        raise InputError("The salinity study needs field samples. Add a table with their coordinates and EC.")
    surveys = {name_of(next(iter(t))).stem: pd.concat(t.values(), ignore_index=True) for t in alike.values()}
    if len(surveys) < len(alike):
        raise InputError("Two tables of samples have the same name and different columns. Give one, or rename one.")
    return surveys


def read_layers(study: Study) -> Plan | None:
    """Every raster on the grid of the imagery, with bands under their common names and one value for all dates."""
    plans = [_undated(study.open(location)) for location in study.inputs.rasters]
    if study.inputs.catalogs or (study.has_area and not find_bands(name for p in plans for name in p.variables)):
        scenes = study.scenes(ARCHIVE)
        if not (bands := find_bands(scenes.bands)):
            raise InputError(f"The scenes have no optical bands, only {', '.join(scenes.bands)}. Try {ARCHIVE}.")
        plans.insert(0, plan_any(study.write(ll.composite(scenes, list(bands), period="all"), "imagery.zarr")))
    if not plans:
        return None
    bands = find_bands(name for plan in plans for name in plan.variables)
    finest = max(plans, key=lambda plan: (bool(bands.keys() & set(plan.variables)), -abs(plan.grid.affine.a)))
    like = None if all(same_grid(plan.grid, finest.grid) for plan in plans) else finest.grid
    layers = plan_features(plans, like=like)
    bands = find_bands(layers.variables)
    keep_variables(layers, [*bands, *(name for name in layers.variables if name not in bands)])
    return renamed(layers, {name: bands.get(name) or _identifier(name) for name in layers.variables})


def _undated(plan: Plan) -> Plan:
    return plan_composite(plan, None, period="all") if plan.step_dim == "time" and plan.steps > 1 else plan


def _identifier(name: str) -> str:
    """A name that a formula can hold."""
    return re.sub(r"\W|^(?=\d)", "_", name)


def gather(name: str, survey: pd.DataFrame, layers: Plan | None, target: str | None, crs: str | None) -> Samples:
    numeric = [column for column in survey.select_dtypes("number") if column not in find_bands(survey.columns)]
    named = [column for column in survey if re.fullmatch(_SALINITY, column, re.IGNORECASE)]
    target = find_target(survey, target, _SALINITY, named or numeric, name)
    survey = survey.assign(**{target: numbers(survey, [target], float)[:, 0]})
    places = [column for column in survey if NOT_A_LABEL.fullmatch(column) and column != target]
    if layers is None:
        own = _own_layers(survey, target, name)
        found = spectra(own)
        table = survey[[*places, target]].assign(**calculate(found.formulas, dict(own.items())))
        context = found.ours
    else:
        found = spectra(ll.sample(layers)[list(layers.variables)])
        around = dict.fromkeys(found.ours, NEIGHBOURHOODS)
        layers = plan_features(plan_formulas(layers, found.formulas), neighbourhood=around, include=PLACE)
        clashing = [column for column in survey if column in layers.variables and column not in (*PLACE, target)]
        table = ll.sample(layers, survey.drop(columns=clashing), crs=crs, date=False, per_class=1)
        context = [*found.ours, *(f"{one}_mean{size}" for size in NEIGHBOURHOODS for one in found.ours), *PLACE]
    table = table.dropna(subset=[target, *found.paper, *context]).reset_index(drop=True)
    _check(table, target, name, len(survey))
    return Samples(name, table, target, found, context, layers, len(survey))


def _own_layers(survey: pd.DataFrame, target: str, name: str) -> pd.DataFrame:
    """A table's bands. Its other measurements are not used, since no map would have them."""
    bands = find_bands(survey.columns)
    numbered = [column for column in survey if re.match(r"(b|band|sr_b)[ _]?\d", column, re.IGNORECASE)]
    columns = bands or {column: _identifier(column) for column in numbered if column != target}
    if not columns:
        raise InputError(
            f"{name} has no band columns, such as red, nir and swir1, and there is no imagery. Add rasters, or give "
            f"--bbox or --area, and --time, to search {ARCHIVE}."
        )
    return pd.DataFrame(numbers(survey, list(columns), float), columns=list(columns.values()))


def _check(table: pd.DataFrame, target: str, name: str, given: int) -> None:
    if len(table) < FEWEST_SAMPLES:
        raise InputError(
            f"Of the {given:,} samples in {name}, {len(table)} have {target} and every feature. The study needs at "
            f"least {FEWEST_SAMPLES}."
        )
    if table[target].nunique() == 1:
        raise InputError(f"Every sample in {name} has the same {target}, so there is nothing to predict.")
    if re.fullmatch(_SALINITY, target, re.IGNORECASE) and table[target].min() < 0:
        raise InputError(f"{name} has an impossible {target} of {table[target].min():g}. Leave missing values empty.")
