"""The water study's findings, as `metrics.json` and `report.html`."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from landloom.evaluation.metrics import NAMES, Scores
from landloom.report.page import Page
from landloom.studies.frame import Result, Study
from landloom.studies.water import context, figures
from landloom.studies.water.methods import RULE, VALLEY, Method
from landloom.studies.water.scenes import Scene, series_of
from landloom.studies.water.scoring import ALL_DRY, Comparison
from landloom.studies.water.trial import Trial

SCORES = ("iou", "accuracy", "kappa", "precision", "recall")
PAPER = (
    "The paper, on the Chalastra plain, reports an accuracy of 0.974 and a kappa of 0.933 for MLP-ARD, on a random "
    "30% of the pixels in its field polygons. Those are its figures, on its own data."
)


def publish(
    study: Study,
    scenes: Sequence[Scene],
    chosen: Method,
    comparison: Comparison | None,
    trial: Trial,
    maps: Mapping[str, Any],
    areas: pd.DataFrame,
) -> Result:
    finding = f"{_extent(areas, len(maps))} {_verdict(chosen, comparison)}"
    headline = {
        "water" + ", at its most" * (len(maps) < len(areas)): f"{_wettest(areas, len(maps)).water_km2:,.2f} km²"
    }
    if comparison:
        scores = comparison.scores[chosen.name]
        known = SCORES[:3] if _has_both(scores) else ("accuracy",)
        headline |= {f"held-out {NAMES.get(name, name)}": f"{scores[name]:.3f}" for name in known}
    page = study.page("Surface water from Sentinel-1", finding, headline)
    _maps(page, scenes, trial, maps, areas)
    _methods(page, chosen, comparison, trial)
    page.protocol(_protocol(study, scenes, comparison))
    metrics = {"method": chosen.name, "areas": areas.reset_index(), "relevance": trial.relevance}
    metrics |= {"seconds": trial.seconds.to_dict("index"), "valley_db": trial.models[VALLEY].summary["level"]}
    if comparison:
        metrics |= {"protocol": comparison.protocol, "scores": comparison.scores}
        metrics |= {"water_share_by_scene": comparison.by_scene.to_dict("index")}
    return study.finish(finding, metrics, page.html())


def _has_both(scores: Scores) -> bool:
    return bool(pd.DataFrame(scores.confusion).sum(axis=1).all())


def _wettest(areas: pd.DataFrame, maps: int) -> pd.Series:
    return areas.loc[areas.water_km2.idxmax()] if maps < len(areas) else areas.sum()


def _extent(areas: pd.DataFrame, maps: int) -> str:
    most = _wettest(areas, maps)
    amount = f"{most.water_km2:,.2f} km², {most.water_km2 / most.observed_km2:.1%} of the ground observed"
    if maps < len(areas):
        return f"Of {len(areas)} scenes, {most.name} has the most water: {amount}."
    return f"Water covers {amount}" + (f" in {maps} scenes." if maps > 1 else ".")


def _verdict(chosen: Method, comparison: Comparison | None) -> str:
    if comparison is None:
        caveat = ", which finds water even in a scene that has none" * (chosen.name == VALLEY)
        return f"The method is {chosen.name}{caveat}. There are no labels, so the map is unchecked."
    scores = comparison.scores[chosen.name]
    if not _has_both(scores):
        return f"The labels have only one class. {chosen.name} agrees with {scores['accuracy']:.1%} of them."
    fixed = next(name for name in comparison.scores if name.startswith("Fixed"))
    beside = f"against {comparison.scores[fixed]['iou']:.3f} for a fixed threshold"
    beside = "and it is the baseline: no other method beat it" if chosen.name == fixed else beside
    return f"The map is by {chosen.name}, whose held-out IoU is {scores.text('iou')}, {beside}."


def _maps(page: Page, scenes: Sequence[Scene], trial: Trial, maps: Mapping[str, Any], areas: pd.DataFrame) -> None:
    series = next(group for group in series_of(scenes) if trial.scene.name in [scene.name for scene in group])
    names, cube = [scene.name for scene in series], maps[series[0].name]
    step = names.index(trial.scene.name)
    page.section("The map")
    page.figure(figures.scene_and_map(series[step], cube, step), f"{names[step]}. Water is smooth, and so dark.")
    if len(series) > 1:
        caption = "How often each pixel was water, and the area on each date. A hollow point saw only part of the map."
        page.figure(figures.through_time(cube, series, areas.loc[names]), caption)
    if len(maps) > 1:
        where = f"Each scene's map is in the folder maps, and map.zarr is that of {next(iter(maps))}."
        page.figure(
            figures.gallery(maps),
            f"The first {figures.MOST_SCENES} scenes. " * (len(maps) > figures.MOST_SCENES) + where,
        )
    if len(areas) > 1:
        table = areas.set_axis(["Water (km²)", "Observed (km²)", "Share"], axis=1).rename_axis("Scene")
        page.table(table, "Water by scene.", formats={"Share": ".1%", "Water (km²)": ",.2f", "Observed (km²)": ",.2f"})


def _methods(page: Page, chosen: Method, comparison: Comparison | None, trial: Trial) -> None:
    page.section("The methods compared")
    if comparison:
        rows = {
            name: {"IoU (95%)": scores.text("iou"), **{key.capitalize(): scores[key] for key in SCORES[1:]}}
            for name, scores in comparison.scores.items()
        }
        table = pd.DataFrame.from_dict(rows, "index").replace("nan", "–").rename_axis("Method")
        table = table.join(trial.seconds.set_axis(["Fit (s)", "Map (s)"], axis=1))
        size = " × ".join(f"{side:,}" for side in trial.scene.backscatter.grid.shape.wh)
        caption = (
            f"Scores on {comparison.scores[ALL_DRY].rows:,} held-out pixels. IoU, precision and recall are those of "
            f"water. Times are for {size} pixels, with reading and compiling."
        )
        formats = dict.fromkeys(table.columns[1:5], ".3f") | dict.fromkeys(table.columns[5:], ".2f")
        page.table(table, caption, formats=formats, bold=[chosen.name]).text(PAPER)
    if not trial.relevance:
        page.text("The one-class SVM, the one-class SOM and MLP-ARD need wet and dry labels in several places.")
    page.figure(figures.side_by_side(trial), f"{trial.scene.name} by each method.")
    caption = (
        "Valley emphasis divides this histogram in two, whether or not it has two peaks. The context threshold "
        "applies to backscatter without its speckle, whose peaks are narrower."
    )
    page.figure(figures.histogram(trial), caption)
    if comparison and len(comparison.by_scene) > 1:
        page.table(
            comparison.by_scene, "The share of each scene's held-out pixels that is called water.", formats=".1%"
        )
    if trial.relevance:
        caption = "Each input's relevance: the inverse of the weight decay that the evidence gave it, as a share."
        page.table(pd.DataFrame(trial.relevance).rename_axis("Input"), caption, formats=".1%")


def _protocol(study: Study, scenes: Sequence[Scene], comparison: Comparison | None) -> dict[str, str]:
    bands = scenes[0].backscatter.variables
    band, side = context.main_band(bands), context.SURROUNDINGS_PX
    levels = context.LEVELS[band]
    sure = " or ".join(f"{name.upper()} below −{-context.LEVELS[name].open_water:g} dB" for name in bands)
    facts = {"Scenes": f"{len(scenes)}, with {' and '.join(map(str.upper, bands))} in dB"}
    if comparison:
        flattering = ". Neighbouring pixels fall on both sides, which flatters the scores" * study.paper
        facts["Held out"] = f"{comparison.protocol}{flattering}"
        facts["Intervals"] = f"95%, from resampling the held-out {'pixels' if study.paper else 'regions or blocks'}"
    if comparison and _has_both(comparison.scores[ALL_DRY]):
        facts["Choice"] = (
            "The best held-out IoU, which is then a little optimistic. The model is fitted again to all labels."
        )
    if not study.paper:
        facts[RULE] = (
            f"The {context.SPECKLE_PX} × {context.SPECKLE_PX} mean of {band.upper()} in dB is water below "
            f"−{-levels.strict:g} dB. That rises to −{-levels.lenient:g} dB as open water ({sure}) comes to fill "
            f"{context.ENOUGH_OPEN_WATER:.0%} of the {side} × {side} pixels around. It learns nothing from labels."
        )
    facts["Limits"] = (
        "Radar shadow, sand and tarmac can pass for water. Water under plants or among buildings is missed."
    )
    return facts
