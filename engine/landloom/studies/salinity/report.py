"""The salinity study's findings, as `metrics.json` and `report.html`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from landloom.report.page import Page
from landloom.studies.frame import Result, Study
from landloom.studies.salinity import figures
from landloom.studies.salinity.samples import NEIGHBOURHOODS, Samples
from landloom.studies.salinity.scoring import BLEND, DISTANCE, LINEAR, MEAN, NETWORK, Comparison
from landloom.studies.salinity.statistics import correlate, describe

INTERVAL = 0.9
PAPER = (
    "The paper, on the Yazd-Ardakan plain, reports an R² of 0.79 for its network and 0.23 for regression, from one "
    "random split of 133 samples. Those are its figures, on its own data."
)
_WORDS = {LINEAR: "stepwise linear regression", NETWORK: "the paper's network", BLEND: "a blend of trees and a network"}


@dataclass(frozen=True)
class Part:
    """All that was found for one survey."""

    samples: Samples
    comparison: Comparison
    linear: Any
    sensitivity: pd.Series
    cube: Any

    @cached_property
    def statistics(self) -> pd.DataFrame:
        return describe(self.samples.table[[self.samples.target, *self.samples.spectra.paper]])

    @cached_property
    def correlations(self) -> pd.DataFrame:
        return correlate(self.samples.table[self.samples.spectra.paper], self.samples.table[self.samples.target])


def publish(study: Study, parts: Sequence[Part]) -> Result:
    first, several = parts[0], len(parts) > 1
    finding = " ".join(f"{part.samples.name}: " * several + _finding(part) for part in parts)
    scores = first.comparison.scores[first.comparison.best]
    headline = {
        "held-out R²": f"{scores['r2']:.2f}",
        "RMSE": f"{scores['rmse']:.3g}",
        "samples": len(first.samples.table),
    }
    title = "Soil properties from imagery" if several else f"{first.samples.target} from imagery and field samples"
    page = study.page(title, finding, {} if several else headline)
    for part in parts:
        prefix = f"{part.samples.name}: " * several
        _map(page, part, prefix)
        _models(page, part, prefix)
        _features(page, part, prefix)
        page.section(f"{prefix}Protocol").facts(_protocol(part))
    others = {"other_surveys": {part.samples.name: _metrics(part) for part in parts[1:]}} if several else {}
    return study.finish(finding, _metrics(first) | others, page.html())


def _finding(part: Part) -> str:
    scores, best, target = part.comparison.scores, part.comparison.best, part.samples.target
    if best == MEAN:
        return f"No model predicts {target} better than the mean of the samples, so that baseline is the model."
    rivals = [f"{scores[name]['r2']:.3f} for {_WORDS[name]}" for name in (NETWORK, LINEAR) if name != best]
    text = (
        f"{_WORDS[best].capitalize()} predicts held-out {target} with an R² of {scores[best].text('r2')}, against "
        f"{' and '.join(rivals)}."
    )
    if scores[best].intervals["r2"][0] <= 0:
        text += " That is not clearly better than the mean of the samples."
    if DISTANCE in scores and scores[DISTANCE]["r2"] >= scores[best]["r2"]:
        text += f" Interpolating between the samples, with no imagery, gives {scores[DISTANCE]['r2']:.3f}."
    return text


def _metrics(part: Part) -> dict[str, Any]:
    samples, comparison = part.samples, part.comparison
    return {
        "survey": samples.name,
        "target": samples.target,
        "samples": len(samples.table),
        "protocol": comparison.protocol,
        "model": comparison.best,
        "scores": comparison.scores,
        "r2_by_split": comparison.spread.to_dict("list"),
        "lowest_held_out_prediction": comparison.predictions[comparison.best].min(),
        "equation": part.linear.equation,
        "statistics": part.statistics.to_dict("index"),
        "correlations": part.correlations.to_dict("index"),
        "sensitivity": part.sensitivity,
        "formulas": samples.spectra.formulas,
    }


def _map(page: Page, part: Part, prefix: str) -> None:
    if part.cube is None:
        return
    page.section(f"{prefix}The map")
    caption = f"By {_WORDS.get(part.comparison.best, 'the mean of the samples')}. The dots are the samples."
    page.figure(figures.prediction_map(part.cube, part.samples), caption)
    caption = (
        f"How far to trust it. The interval is set to hold {INTERVAL:.0%} of held-out samples. Outside the area of "
        "applicability, the ground is unlike any that was sampled, and neither the score nor the interval holds."
    )
    page.figure(figures.trust_maps(part.cube, part.samples), caption)


def _models(page: Page, part: Part, prefix: str) -> None:
    comparison, target = part.comparison, part.samples.target
    rows = {
        name: {"R² (95%)": scores.text("r2"), "RMSE": scores["rmse"], "MAE": scores["mae"], "Bias": scores["bias"]}
        for name, scores in comparison.scores.items()
    }
    table = pd.DataFrame.from_dict(rows, "index").rename_axis("Model")
    page.section(f"{prefix}The models compared")
    page.table(table, f"Scores on held-out samples. Errors are in the units of {target}.", bold=[comparison.best])
    page.figure(figures.against_observed(comparison, target), "Held-out predictions. On the line they would be exact.")
    if len(comparison.spread):
        low, middle, high = comparison.spread[NETWORK].quantile([0.025, 0.5, 0.975])
        caption = (
            f"One split says little: the network's median R² is {middle:.2f}, and 95% lie from {low:.2f} to {high:.2f}."
        )
        page.figure(figures.split_scores(comparison.spread), caption)
    page.text(PAPER)


def _features(page: Page, part: Part, prefix: str) -> None:
    target = part.samples.target
    page.section(f"{prefix}The features", f"Stepwise regression on all samples gives: {part.linear.equation}")
    if len(terms := part.linear.coefficients):
        terms = terms.set_axis(["Coefficient", "Standard error", "p"], axis=1).rename_axis("Feature")
        page.table(
            terms,
            "The equation's terms. Selection makes their p-values too small.",
            formats={"Coefficient": ".5g", "Standard error": ".3g", "p": _p_value},
        )
    caption = "Green correlations have p < 0.05. For sensitivity, a feature is held at its mean; at 1 it is not needed."
    page.figure(figures.relations(part.correlations, part.sensitivity, target), caption)
    table = part.statistics.rename(columns=str.capitalize).rename(columns={"Sd": "SD"}).join(part.correlations)
    caption = f"The samples, and each feature's correlation with {target}. The p-values take samples as independent."
    formats = dict.fromkeys(table.columns[:5], _amount) | dict.fromkeys(("Skewness", "Kurtosis", "r"), ".2f")
    page.table(table.rename_axis("Variable"), caption, formats=formats | {"p": _p_value})


def _amount(value: float) -> str:
    return format(value, ",.0f" if abs(value) >= 1000 else ".3g").replace("-", "−")


def _p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def _protocol(part: Part) -> dict[str, str]:
    samples, comparison, paper = part.samples, part.comparison, len(part.comparison.spread) > 0
    spatial = "blocks" in comparison.protocol
    source = "the table's rows" if part.cube is None else "random pixels"
    judge = "the validation samples" if paper else "those folds, which flatters its score a little"
    facts = {
        "Samples": f"{len(samples.table):,} of {samples.given:,} have {samples.target} and every feature",
        "Held out": comparison.protocol + ("" if spatial else ". Close samples may fall on both sides, which flatters"),
        "R²": f"1 − SSE/SST. Its interval comes from resampling the {'blocks' if spatial else 'samples'}.",
        "Fitted in each fold": f"Scaling, selection and every model. Principal components come from {source}.",
        "Network": f"{len(samples.spectra.paper)}-37-1, tanh, Levenberg-Marquardt, stopped early",
        "Choice": f"The least error on {judge}. That model is fitted again to all samples.",
    }
    if not paper:
        means = " and ".join(f"{size} × {size}" for size in NEIGHBOURHOODS)
        around = f", their {means} means, and the coordinates" * (part.cube is not None)
        facts["Blend"] = (
            f"Extremely randomised trees and a penalised network, on {', '.join(samples.spectra.ours)}{around}"
        )
    if not {"NDVI", "NDVI48"} & set(samples.spectra.paper):
        facts["Bands"] = "Their names do not say which is which, so there are no indices. Name them red, nir and so on."
    if "0.0000275" in next(iter(samples.spectra.formulas.values())):
        facts["Bands"] = "Taken as Landsat Collection 2 integers, and converted to reflectance."
    if part.cube is None:
        facts["Map"] = "None, since there is no raster."
    return facts
