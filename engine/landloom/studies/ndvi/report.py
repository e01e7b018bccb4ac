"""The NDVI study's report and scores."""

import calendar
from typing import Any

import pandas as pd
import xarray as xr

from landloom.report import plot
from landloom.report.page import Page
from landloom.studies.frame import Result, Study
from landloom.studies.ndvi import figures
from landloom.studies.ndvi.comparison import CLIMATOLOGY, PERSISTENCE, RIDGE, Comparison
from landloom.studies.ndvi.layers import LEAST_NDVI
from landloom.studies.ndvi.networks import INFORMED, PLAIN, SEPARATE
from landloom.studies.ndvi.rows import Task

OPTIMISTIC = "As in the paper, the networks are chosen on the test years, so their scores are optimistic."
WEATHER = {"prec": "precipitation", "tmin": "min. temperature", "tmean": "mean temperature", "tmax": "max. temperature"}
INPUTS = WEATHER | {
    "lat": "latitude", "lon": "longitude", "cover_mode": "land cover",
    "elevation_min": "min. elevation", "elevation_mean": "mean elevation", "elevation_max": "max. elevation",
}  # fmt: skip
COLUMNS = {"validation_rmse": "validation RMSE", "rmse": "RMSE", "mae": "MAE", "r2": "R²"}
FORMATS = dict.fromkeys(("validation RMSE", "RMSE", "MAE"), ".4f") | {"R²": ".3f"}
TERMS = {
    "climatology": "the cell's mean NDVI in this month",
    "latest_anomaly": "NDVI of the latest month",
    "previous_anomaly": "NDVI of the month before that",
    "year_anomaly": "NDVI of the latest twelve months",
    **{f"{name}_anomaly": words for name, words in WEATHER.items()},
    "tmean_by_level": "mean temperature × the cell's mean NDVI",
    "tmean_by_spread": "mean temperature × the cell's deviation between years",
    "tmean_by_greening": "mean temperature × the cell's usual rise since the latest month",
}


def publish(study: Study, task: Task, found: Comparison, cube: xr.Dataset) -> Result:
    month, finding, scores = calendar.month_name[task.month], _finding(task, found), found.scores
    headline = {f"RMSE, {name}": f"{scores[name]['rmse']:.4f}" for name in (found.chosen, CLIMATOLOGY, PLAIN)}
    headline["R² of the map"] = f"{scores[found.chosen]['r2']:.2f}"
    page = study.page(f"{month} NDVI from the weather before it", finding, headline)
    if study.paper:
        page.caution(OPTIMISTIC)
    page.section("Maps of the test years")
    page.figure(figures.maps(cube, found.final.scored), f"{month} NDVI as observed, and from the {found.chosen}.")
    _scores(page, found)
    _windows(page, found)
    _networks(page, found)
    page.section(
        "Landscapes",
        "A landscape is a Köppen-Trewartha type, then a letter each for the warmest and the coldest month (from hot to "
        "cold: i, h, a, b, l, k, o, c, d, e). G marks ground above 1,000 m.",
    )
    page.figure(plot.classes(cube, "landscape", title=""), "Landscapes, from the weather of the training years.")
    page.figure(figures.diagrams(found, task.layers.cells.index), "Monthly precipitation and mean temperature.")
    _separate(page, found)
    page.protocol(_protocol(study, task, found))
    page.section(
        "The paper",
        "Alhumaima and Abdullaev (2019, doi:10.14529/ctcr190301) report R² 0.776 in the Diyala basin, 0.789 with the "
        "landscape as an input, and 0.73 to 0.86 with a network for each landscape. Those are their figures, on other "
        "data, for networks chosen on the test years.",
    )
    return study.finish(finding, _metrics(task, found), page.html())


def span(years: list[int]) -> str:
    return f"{years[0]}–{years[-1]}"


def _finding(task: Task, found: Comparison) -> str:
    rmse = {name: f"{scores['rmse']:.4f}" for name, scores in found.scores.items()}
    subject = f"{calendar.month_name[task.month]} NDVI in {span(found.final.scored)}"
    network = f" A network of the paper's design has {rmse[PLAIN]}." * (found.chosen != PLAIN)
    if found.chosen == CLIMATOLOGY:
        lead = f"No model beat climatology in validation, so the map is climatology. It predicts {subject}"
        return f"{lead} with an RMSE of {rmse[CLIMATOLOGY]}.{network}"
    low, high = found.gains[found.chosen]
    verdict = "a clear gain" if high < 0 else "a clear loss" if low > 0 else "a difference that chance could explain"
    return (
        f"{'Persistence' if found.chosen == PERSISTENCE else f'The {found.chosen}'} predicts {subject} with an RMSE of "
        f"{rmse[found.chosen]}, against {rmse[CLIMATOLOGY]} for climatology: {verdict} over "
        f"{len(found.final.scored)} test years.{network}"
    )


def _scores(page: Page, found: Comparison) -> None:
    wins = found.by_year.lt(found.by_year[CLIMATOLOGY], axis=0).sum()
    rows = {}
    for name, scores in found.scores.items():
        row: dict[str, Any] = {} if found.validation is None else {"validation RMSE": found.validation.get(name)}
        row |= {COLUMNS[key]: scores[key] for key in ("rmse", "mae", "r2")}
        change = scores["rmse"] - found.scores[CLIMATOLOGY]["rmse"]
        if name != CLIMATOLOGY:
            row["RMSE less climatology's"] = "{:+.4f} ({:+.3f} to {:+.3f})".format(change, *found.gains[name])
            row["years better"] = f"{wins[name]} of {len(found.by_year)}"
        rows[name] = row
    page.section(
        "Scores",
        "Climatology is each cell's mean over the training years, and persistence is the same month a year earlier. "
        "A model that cannot beat them has learnt where it is green, but not when.",
        f"Only a model of all cells can make the map. The {SEPARATE} has a layer of its own, by_landscape.",
    )
    caption = "Scores on the test years. The 95% intervals resample whole years. The map's model is in bold."
    if found.validation is not None:
        caption += " In validation, a set of networks counts as the median of its twenty."
    page.table(pd.DataFrame(rows).T.infer_objects(), caption, formats=FORMATS, bold=[found.chosen])
    page.figure(figures.years(found), "Year by year. Before the shaded years, the models have seen the answers.")
    if RIDGE in found.scores:
        slopes = found.final.simple[RIDGE].coefficients.coefficient  # type: ignore[attr-defined]
        table = found.final.rows.of(found.final.rows.training)
        effects = (slopes * table[slopes.index].std()).drop(CLIMATOLOGY).rename(TERMS).rename_axis("anomaly of")
        caption = f"What the ridge adds to climatology (penalty {found.final.penalty:g}) for a high predictor."
        page.table(effects.rename("NDVI for one standard deviation"), caption, formats="+.4f")


def _windows(page: Page, found: Comparison) -> None:
    windows = found.final.rows.windows.reset_index()
    page.section(
        "Weather windows",
        "Each variable is taken over the months of strongest Spearman correlation in the training years, marked ●. "
        "The p-values, in brackets, count every cell and year as independent, so they overstate the evidence.",
    )
    captions = {
        "": "Correlation of NDVI with the weather, which chooses the networks' windows.",
        "anomaly_": "The same for each cell's departures from its own mean, which chooses the ridge's windows.",
    }
    for prefix in list(captions)[: 1 + (RIDGE in found.scores)]:
        windows["cell"] = [
            f"{rho:+.3f} ({'<0.001' if p < 0.001 else f'{p:.3f}'}){' ●' * chosen}"
            for rho, p, chosen in windows[[f"{prefix}{key}" for key in ("rho", "p", "chosen")]].itertuples(index=False)
        ]
        table = windows.pivot_table("cell", "window", "variable", "first", sort=False)
        page.table(table.rename(columns=WEATHER), captions[prefix])


def _networks(page: Page, found: Comparison) -> None:
    page.section(
        "The paper's networks",
        "Each has one hidden layer and is trained by Levenberg-Marquardt. Its inputs are "
        f"{', '.join(INPUTS.get(name, name) for name in found.final.rows.inputs)}. The chosen one is in bold.",
    )
    for stage, caption in {PLAIN: "Twenty networks", INFORMED: "The same, with the landscape as an input"}.items():
        rows = found.networks[found.networks.stage == stage].set_index(["nodes", "hidden", "output"])
        page.table(_scored(rows), f"{caption}, on the test years.", formats=FORMATS, bold=list(rows.index[rows.best]))


def _separate(page: Page, found: Comparison) -> None:
    rows = found.networks[found.networks.stage == SEPARATE]
    if rows.empty:
        return
    rows = rows.assign(**{"left out": [" and ".join(WEATHER[n] for n in names) or "nothing" for names in rows.without]})
    table = found.final.rows.of(found.final.scored)
    usual = (table[CLIMATOLOGY] - table.ndvi).pow(2).groupby(table.landscape).mean().pow(0.5)
    best = _scored(rows[rows.best].set_index(["landscape", "left out", "hidden", "output"]))
    best["climatology's RMSE"] = usual.reindex(best.index.get_level_values(0)).to_numpy()
    tried = len(rows) // len(best)
    caption = f"The chosen network of each landscape, out of {tried} with 12 nodes, on the test years."
    page.table(best, caption, formats=FORMATS | {"climatology's RMSE": ".4f"})
    means = rows.pivot_table("rmse", "left out", "landscape", sort=False)
    page.table(means, "Test RMSE by the weather left out, as a mean over the four pairs of activations.", formats=".4f")


def _scored(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[[name for name in COLUMNS if name in rows]].rename(columns=COLUMNS)


def _protocol(study: Study, task: Task, found: Comparison) -> dict[str, str]:
    rows, test = found.final.rows, found.final.scored
    last = calendar.month_name[(task.month - task.lead - 1) % 12 + 1]
    choice = "On the test years. Networks stop on a random 15% of the training rows."
    if not study.paper:
        choice = (
            f"Every model is fitted to the years before {found.validation_years[0]} and ranked on "
            f"{span(found.validation_years)}, then fitted again to all training years. Windows, means and scaling are "
            "found afresh each time. Networks stop on every fourth of their years."
        )
    return {
        "Data": task.layers.sources,
        "Target": f"The month's highest NDVI, where that is {LEAST_NDVI} or more, in {len(task.layers.cells):,} cells.",
        "Training": f"{span(rows.training)}, {len(rows.of(rows.training)):,} rows",
        "Test": f"{span(test)}, {len(rows.of(test)):,} rows. R² is 1 − SSE/SST.",
        "Choice": choice,
        "Lead": f"The weather ends with {last}, so this is "
        + ("a forecast." if task.lead else "no forecast. --lead 1 makes it one."),
    }


def _metrics(task: Task, found: Comparison) -> dict[str, Any]:
    rows = found.final.rows
    return {
        "month": task.month,
        "lead": task.lead,
        "years": {"training": rows.training, "validation": found.validation_years, "test": found.final.scored},
        "rows": {"training": len(rows.of(rows.training)), "test": len(rows.of(found.final.scored))},
        "chosen": found.chosen,
        "scores": found.scores,
        "validation_rmse": found.validation,
        "rmse_less_climatology": found.gains,
        "rmse_by_year": found.by_year.reset_index(),
        "windows": rows.windows.reset_index(),
        "networks": found.networks,
    }
