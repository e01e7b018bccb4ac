"""The climate study's report and scores."""

from typing import Any

import pandas as pd
import xarray as xr

from landloom.cube.climate import monthly
from landloom.errors import InputError
from landloom.evaluation.metrics import Scores
from landloom.kernels.koppen import GEIGER
from landloom.report import plot
from landloom.report.page import Page
from landloom.studies.climate import figures
from landloom.studies.climate.comparison import TEST, Comparison
from landloom.studies.climate.layers import Layers
from landloom.studies.climate.methods import KOPPEN, LATTICE, LOCAL, NEAREST, NETWORK, Learned
from landloom.studies.frame import Result, Study

TITLE = "Land cover and climate types from monthly normals"
UNMASKED = (
    "With no land mask, every cell that has a climate is mapped, even at sea. To leave the sea out, add a raster with "
    "“mask” in its name."
)
IN_SAMPLE = "As in the blog, these scores are of the cells that the network was trained on. New places will do worse."
POTENTIAL = (
    "Potential natural vegetation is, as the blog defines it, the network with its last biases at zero. It still "
    "predicts cropland where the climate goes with farming."
)
UNITS = {"temperature": "temperature (°C)", "water": "precipitation and evapotranspiration (mm)"}


def publish(
    study: Study, layers: Layers, table: pd.DataFrame, found: Comparison, types: Any, cube: xr.Dataset
) -> Result:
    network, finding = types.parts[0], _finding(found)
    page = study.page(TITLE, finding, _headline(found))
    if study.paper:
        page.caution(IN_SAMPLE)
    shown = {"observed": "Observed", "network": "From the climate network"}
    shown |= {} if found.chosen == NETWORK else {"prediction": f"From the {found.chosen}"}
    page.section("Observed and predicted cover")
    page.figure(
        figures.covers(cube, shown), "Each cell's dominant class. The maps come from models fitted to all cells."
    )
    _scores(page, found)

    classes, kinds = _classes(table, found, network), _types(table, types, network.classes)
    page.section("What the network learnt")
    thresholds = network.thresholds.replace({"variable": UNITS}).set_index(["variable", "parameter", "level"])
    page.table(thresholds, "The soft thresholds, which start at Köppen's values.", formats="z.1f")
    formats = dict.fromkeys(("share", "predicted share", "precision", "recall"), ".1%") | {"bias": "+.3f"}
    scored = "on the test blocks" if found.test else "in sample"
    page.table(
        classes,
        f"Each class's share of the land, its learned bias, and the network's scores {scored}.",
        formats=formats,
    )
    page.figure(figures.covers(cube, {"potential": ""}), POTENTIAL)

    explained = types.parts[1].explained
    page.section(
        "Climate types",
        f"{len(explained)} principal components hold {explained.sum():.0%} of the variance of the network's climate "
        f"features. A self-organising map of {' × '.join(map(str, LATTICE))} units sorts them into types.",
    )
    page.figure(figures.types(cube), "The learned types, and Köppen-Geiger's from the same normals.")
    page.table(
        kinds,
        "Each learned type's share of the cells, its mean annual climate, and its commonest Köppen-Geiger type and "
        "cover. The range is from the coldest month to the warmest.",
        formats={"share": ".1%", "temperature (°C)": ".1f", "range (°C)": ".1f", "precipitation (mm)": ",.0f"},
    )
    page.protocol(_protocol(layers, table, found))
    page.section(
        "The blog",
        "The series “A neural network approach for climate classification” reports 82.84% and a kappa of 0.8036. Those "
        "are its own figures, on the cells that it trained on, with other normals and 21 years of land cover.",
    )
    metrics = {
        "chosen": found.chosen,
        "cells": len(table),
        "block_cells": layers.block,
        "scores": found.test or found.in_sample,
        "held_out": bool(found.test),
        "in_sample": {name: scores.metrics for name, scores in found.in_sample.items()},
        "validation": {name: scores.metrics for name, scores in found.validation.items()},
        "thresholds": network.thresholds,
        "classes": classes.reset_index(),
        "explained_variance": explained,
        "types": kinds.reset_index(),
    }
    return study.finish(finding, metrics, page.html())


def publish_applied(study: Study, layers: Layers, network: Any, cube: xr.Dataset) -> Result:
    counts = xr.concat([(cube.prediction == code).sum() for code in cube.prediction.flag_values], "class").values
    mapped = int(counts.sum())
    if not mapped:
        raise InputError("No cell has twelve months of climate on land. Check that the layers and any mask overlap.")
    shares = pd.Series(counts / mapped, pd.Index(network.classes, name="class"), name="share of the cells")
    finding = (
        f"A trained climate network mapped cover and climate types in {mapped:,} cells. The commonest cover is "
        f"{shares.idxmax()}, in {shares.max():.1%} of them. Nothing was scored here."
    )
    page = study.page(TITLE, finding)
    if not layers.masked:
        page.caution(UNMASKED)
        study.say(UNMASKED)
    picture = figures.covers(cube, {"prediction": "Predicted", "potential": "Potential"})
    page.section("Cover").figure(picture, f"Each cell's dominant class. {POTENTIAL}")
    page.table(shares.sort_values(ascending=False), "Predicted cover, not weighted by area.", formats=".1%")
    caption = "The learned types, which the trained study's report describes, and Köppen-Geiger's."
    page.section("Climate types").figure(figures.types(cube), caption)
    trained = f"The network of an earlier study, trained on {network.summary['rows']:,} cells."
    page.protocol({"Data": layers.sources, "Evapotranspiration": layers.pet, "Model": trained})
    return study.finish(finding, {"cells": mapped, "shares": shares}, page.html())


def _headline(found: Comparison) -> dict[str, str]:
    held = (found.chosen, NETWORK, KOPPEN) if found.test else ()
    scores = {f"held out, {name}": found.test[name] for name in held}
    scores |= {f"in sample, {name}": found.in_sample[name] for name in ([NETWORK] if held else [NETWORK, KOPPEN])}
    return {name: f"{score['accuracy']:.1%}" for name, score in scores.items()}


def _finding(found: Comparison) -> str:
    network = found.in_sample[NETWORK]
    if not found.test:
        return (
            f"The climate network names the dominant cover of {network['accuracy']:.1%} of its own training cells "
            f"(kappa {network['kappa']:.3f}). Köppen-Geiger types manage {found.in_sample[KOPPEN]['accuracy']:.1%}."
        )
    held = {name: f"{scores['accuracy']:.1%}" for name, scores in found.test.items()}
    text = (
        f"From the climate alone, the network names the dominant cover of {held[NETWORK]} of cells in held-out blocks, "
        f"against {held[KOPPEN]} for Köppen-Geiger types."
    )
    if found.chosen == LOCAL:
        return f"{text} The map's model also knows where each cell is, and reaches {held[LOCAL]}."
    if found.chosen != NETWORK:
        return f"{text} The {found.chosen} did best in validation, so the map is that baseline ({held[found.chosen]})."
    return text


def _scores(page: Page, found: Comparison) -> None:
    def interval(scores: Scores) -> str:
        low, high = scores.intervals.get("accuracy", (float("nan"),) * 2)
        return f"{scores['accuracy']:.1%} ({100 * low:.1f} to {100 * high:.1f})"

    rows: dict[str, dict[str, str]] = {name: {} for name in found.in_sample}
    for name, scores in found.test.items():
        rows[name] = {"validation": f"{found.validation[name]['accuracy']:.1%}", "test": interval(scores)}
        rows[name] |= {"test kappa": f"{scores['kappa']:.3f}"}
    for name, scores in found.in_sample.items():
        if name != NEAREST:  # which is the cell itself
            rows[name] |= {"in sample": f"{scores['accuracy']:.1%}", "kappa in sample": f"{scores['kappa']:.3f}"}
    page.section(
        "Scores", "Accuracy is the share of cells whose largest predicted fraction is also the largest observed."
    )
    if found.test:
        page.text(
            "The network sees only the climate, so it can map other places and periods. The local model also sees "
            "position, and elevation if that was given. Its score holds for gaps among known cells, and nowhere else."
        )
    caption = "Accuracy. The map's model is in bold." + " The 95% intervals resample whole blocks." * bool(found.test)
    page.table(pd.DataFrame(rows).T, caption, bold=[found.chosen])
    where = "the test blocks" if found.test else "its training cells"
    picture = plot.confusion((found.test or found.in_sample)[NETWORK], title="")
    page.figure(picture, f"The climate network's confusion matrix, on {where}.")


def _classes(table: pd.DataFrame, found: Comparison, network: Any) -> pd.DataFrame:
    by_class: Any = (found.test or found.in_sample)[NETWORK].by_class
    shares = {"share": table[network.classes].mean(), "predicted share": found.fitted[NETWORK](table).mean(axis=1)}
    return pd.DataFrame(shares | {"bias": network.biases}).join(by_class[["precision", "recall"]]).rename_axis("class")


def _types(table: pd.DataFrame, types: Any, classes: list[str]) -> pd.DataFrame:
    def commonest(values: pd.Series) -> str:
        return ", ".join(f"{name} {share:.0%}" for name, share in values.value_counts(normalize=True)[:1].items())

    tmean = table[monthly("tmean")]
    cells = pd.DataFrame(
        {
            "temperature (°C)": tmean.mean(axis=1),
            "range (°C)": tmean.max(axis=1) - tmean.min(axis=1),
            "precipitation (mm)": table[monthly("prec")].sum(axis=1),
            "Köppen-Geiger": [GEIGER[int(code) - 1] for code in table.koppen],
            "cover": table[classes].idxmax(axis=1),
        }
    ).groupby(Learned(types, "unit")(table) + 1)
    kinds = cells.mean(numeric_only=True).join(cells[["Köppen-Geiger", "cover"]].agg(commonest))
    kinds.insert(0, "share", cells.size() / len(table))
    return kinds.rename_axis("type")


def _protocol(layers: Layers, table: pd.DataFrame, found: Comparison) -> dict[str, str]:
    test, split = table[table.fold == TEST], "None. The network is trained and scored on all cells."
    if found.test:
        split = (
            f"Blocks of {layers.block} × {layers.block} cells are dealt into five folds, with no buffer. One fold "
            f"({len(test):,} cells in {test.block.nunique()} blocks) is the test. The methods are ranked on a second "
            "after fitting to the other three, then fitted to four for the test, and to all five for the map."
        )
    return {
        "Data": layers.sources,
        "Evapotranspiration": layers.pet,
        "Cells": f"{len(table):,}, not weighted by area. Water and towns are left out of the fractions, where named.",
        "Split": split,
    }
