"""The vegetation study's findings, as `metrics.json` and `report.html`."""

from typing import Any

import pandas as pd

import landloom as ll
from landloom.models.base import Model
from landloom.models.months import monthly_series
from landloom.report.page import Page
from landloom.studies.frame import Result, Study
from landloom.studies.vegetation import figures
from landloom.studies.vegetation.compressors import COMPRESSORS, CONVOLUTIONAL, EVERYTHING, GUIDED, IMPORTANCE, encode
from landloom.studies.vegetation.plots import Plots
from landloom.studies.vegetation.scoring import COMMONEST, DRAWS, Comparison, Key

PAPER = (
    "Sharma and Hara (2021) report 88.7–89.9%, 92.7–93.8% and 95.0–96.2% for 3, 5 and 10 features of their "
    "convolutional autoencoder, ahead of the dense one and of forest importance. Those are their figures, for 16 "
    "classes of their own data. The last three compressors here are not in their paper."
)


def classes(
    study: Study, plots: Plots, comparison: Comparison, best: Key, shown: str, model: Model, cube: Any
) -> Result:
    accuracy, labels = comparison.accuracy, pd.DataFrame(plots.labelled)[plots.target]
    few = accuracy["mean"].xs(3, level=1)
    naive, mapped = accuracy["mean"][COMMONEST, 0], accuracy.loc[best]
    which = "The best of the paper's models" if study.paper else "The best model"
    finding = (
        f"Three features tell {labels.nunique()} classes apart with {few.max():.1%} held-out accuracy at best, by "
        f"{few.idxmax().lower()}. {which} is a forest on {_words(best)}, with {_text(mapped)}; always naming the "
        f"commonest class gives {naive:.1%}." + " No model beat that baseline." * bool(naive >= mapped["mean"])
    )
    headline = {"held-out accuracy": f"{mapped['mean']:.1%}", "from three features": f"{few.max():.1%}"}
    page = study.page("Vegetation types from a year of imagery", finding, headline | {"labelled rows": len(labels)})
    colors = _colors(model)
    if cube is not None:
        caption = f"Left, by {shown.lower()}: like colours have like seasons. Right, a forest on {_words(best)}."
        caption += " It knows only the labelled classes, and gives one of them to every pixel."
        page.section("The map").figure(figures.maps(cube, "prediction", f"Predicted {plots.target}"), caption)
    _compressors(page, comparison, labels, colors)
    _by_class(page, plots, comparison, best, colors)
    page.protocol(_protocol(study, plots, comparison))
    metrics = {"target": plots.target, "rows": len(labels), "protocol": comparison.protocol}
    metrics |= {"model": dict(zip(("compressor", "features"), best, strict=True)), "accuracy": accuracy.reset_index()}
    return study.finish(
        finding, metrics | {"scores": comparison.scores[best], "importance": comparison.importance}, page.html()
    )


def clusters(study: Study, plots: Plots, encoder: Model, model: Model, cube: Any) -> Result:
    rows: pd.DataFrame = plots.unlabelled
    units = pd.Series(model.predict(rows), rows.index)
    scaled = ((rows[encoder.features] - encoder.weights["scaling.centre"]) / encoder.weights["scaling.scale"]).clip(
        -5, 5
    )
    kept = 1 - ll.predict(encoder, rows, extra=["error"]).error.mean() / scaled.var(ddof=0).mean()
    finding = (
        f"Three features keep {kept:.0%} of the variance of {len(plots.features)} monthly indices, and fall into "
        f"{units.nunique()} clusters. There are no labels, so the clusters have no names and nothing is scored."
    )
    headline = {"variance kept": f"{kept:.0%}", "clusters": units.nunique()}
    page, colors = study.page("Vegetation patterns from a year of imagery", finding, headline), _colors(model)
    if cube is not None:
        caption = "Like colours on the left have like seasons. The clusters are a self-organising map's units."
        page.section("The map").figure(figures.maps(cube, "cluster", "Clusters"), caption)
    page.section("The clusters").figure(figures.seasons(rows[plots.features], units, colors), "Each cluster's median.")
    page.figure(
        figures.scatter({CONVOLUTIONAL: encode(encoder, rows)}, units, colors), "The three features, by cluster."
    )
    shares = units.value_counts(normalize=True).sort_index().rename_axis("Cluster").rename("Share")
    page.table(shares, f"Of {len(rows):,} sampled pixels.", formats=".1%")
    page.protocol(
        {"Features": _features(plots), "Variance": "Of the scaled features, in the rows that the encoder saw"}
    )
    return study.finish(finding, {"variance_kept": kept, "cluster_shares": shares}, page.html())


def _colors(model: Model) -> dict[Any, str]:
    layer = next(iter(model.layers.values()))
    return dict(zip(layer.classes, layer.flags["flag_colors"].split(), strict=True))


def _words(key: Key) -> str:
    name, size = key
    return f"all {size} features" if name == EVERYTHING else f"{size} features by {name.lower()}"


def _text(accuracy: pd.Series) -> str:
    return f"{accuracy['mean']:.1%} ({100 * accuracy.low:.1f} to {100 * accuracy.high:.1f})"


def _compressors(page: Page, comparison: Comparison, labels: pd.Series, colors: figures.Colors) -> None:
    texts = comparison.accuracy.apply(_text, axis=1).sort_index()
    table = texts[texts.index.isin(COMPRESSORS, level=0)].unstack().loc[list(COMPRESSORS)].add_suffix(" features")
    caption = (
        f"Held-out accuracy, with 95% intervals. All {texts[EVERYTHING].index[0]} features give "
        f"{texts[EVERYTHING].iloc[0]}. {IMPORTANCE} and the {GUIDED.lower()} use training labels; no other does."
    )
    page.section("The compressors compared").table(table.rename_axis("Compressor"), caption).text(PAPER)
    page.figure(
        figures.accuracies(comparison), f"The accuracy in {DRAWS:,} resamplings. The paper's compressors are green."
    )
    page.figure(figures.scatter(comparison.codes, labels, colors), "Three features of the first fold's held-out rows.")
    page.figure(figures.importance(comparison.importance), "Each feature's share of the forest's decrease in impurity.")


def _by_class(page: Page, plots: Plots, comparison: Comparison, best: Key, colors: figures.Colors) -> None:
    rows: pd.DataFrame = plots.labelled
    scores = comparison.scores[best]
    table = pd.DataFrame(scores.by_class).set_axis(["Tested", "Precision", "Recall", "F1", "IoU"], axis=1)
    formats = dict.fromkeys(table.columns[1:], ".3f")
    page.section("The classes").table(table.rename_axis("Class"), f"By the forest on {_words(best)}.", formats=formats)
    each = {name: pd.DataFrame(comparison.scores[name, 3].by_class).f1 for name in COMPRESSORS}
    page.table(pd.DataFrame(each).rename_axis("Class"), "F1 from three features.", formats=".3f")
    page.figure(ll.plot.confusion(scores), "What the held-out rows of each class were taken for.")
    page.figure(figures.seasons(rows[plots.features], rows[plots.target], colors), "Each class's median.")


def _features(plots: Plots) -> str:
    series = monthly_series(plots.features)
    months = len(plots.features) // len(series)
    return f"{', '.join(series)}, for {months} calendar months. Gaps are filled along time."


def _protocol(study: Study, plots: Plots, comparison: Comparison) -> dict[str, str]:
    flattering = ". Neighbours fall on both sides, which flatters the scores" * ("blocks" not in comparison.protocol)
    pixels = " and unlabelled pixels outside the held-out land" * (plots.layers is not None)
    facts = {
        "Features": _features(plots),
        "Held out": comparison.protocol + flattering,
        "Intervals": "The middle 95% of the splits" if study.paper else "95%, from resampling the held-out groups",
        "Fitted in each fold": f"Scaling, ranking, forests, and encoders, which learn from the training rows{pixels}.",
        "Choice": f"The most accurate{' of the three in the paper' * study.paper}, which flatters its score a little.",
    }
    return facts | ({"Map": "None, since there is no raster."} if plots.layers is None else {})
