"""The demo's picture and report."""

import calendar
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

import landloom as ll
from landloom.report import plot
from landloom.report.canvas import finish
from landloom.report.legends import declared_classes
from landloom.report.page import Page
from landloom.studies.demo.archive import SYNTHETIC
from landloom.studies.demo.landscape import COLORS, Landscape

WHITE = 0.17  # the reflectance that pictures show as white


def poster(scenes: Any, cube: Any, cover: Any) -> Any:
    """A cloudy scene, the median of its month, and the map."""
    summer = [n for n, scene in enumerate(scenes) if scene.time.month in (7, 8, 9)]
    gaps = (cube["count"] == 0).sum(("y", "x")).values
    number = min(summer, key=lambda n: (gaps[scenes[n].time.month - 1] > 200, abs(scenes[n].cloud - 25)))
    raw, month = ll.stack(scenes[number : number + 1], ["red", "green", "blue"], mask=False), scenes[number].time
    picture, axes = plot.figure(1, 3, size=(10.5, 3.3))
    plot.rgb(raw, limits=(0, WHITE), title=f"One of {len(scenes)} synthetic scenes", ax=axes[0])
    plot.rgb(cube, at=f"{month:%Y-%m}", limits=(0, WHITE), title=f"The median of {month:%B}", ax=axes[1])
    plot.classes(cover, title="Land cover, from all twelve months", legend="below", ax=axes[2])
    return picture


def report(
    land: Landscape, scenes: Any, cube: Any, plots: Any, model: Any, result: Any, cover: Any, command: Sequence[Any]
) -> Page:
    areas, agreement = _against_truth(land, cover)
    low, high = result.scores.intervals["accuracy"]
    page = Page(
        "Land cover of an invented valley",
        f"A year of cloudy scenes and {len(plots)} field plots gave a map that is right at {result['accuracy']:.1%} "
        f"of held-out plots (95% interval {low:.1%} to {high:.1%}).",
        figures={
            "held-out accuracy": f"{result['accuracy']:.1%}",
            "baseline: commonest class": f"{result.baseline['accuracy']:.1%}",
            "scenes": len(scenes),
            "km² mapped": f"{areas['mapped km²'].sum():.1f}",
        },
        command=command,
        notice="The scenes and plots are synthetic. They show how landloom works, not how well it maps a real place.",
    )
    page.section("The map").figure(
        plot.classes(cover, points=plots, title=""),
        "Land cover at 10 m. Dots are the field plots.",
        "A river among rice fields and two towns, beside a forested volcano with a crater lake.",
    )
    page.text(f"An invented landscape is known everywhere, and the map matches it at {agreement:.1%} of all pixels.")
    page.table(areas, "The area of each class, on the map and in the landscape behind the scenes.", formats=".2f")
    page.section(
        "From scenes to features",
        "Clouds and their shadows are masked, and each month is reduced to its median. Where a month had no clear "
        "view, the model sees a value interpolated from the months beside it.",
    )
    page.figure(plot.months(cube, "NDVI", limits=(0, 0.9)), "Monthly median NDVI. Grey pixels had no clear view.")
    page.figure(_seasons(plots), "The median NDVI of each class's plots. The seasons are what tells them apart.")
    page.section(
        "How good it is",
        "The model is scored only on plots that it never saw. Whole blocks of the valley are held out, because "
        "neighbouring plots are alike and would flatter it.",
    )
    page.figure(plot.confusion(result, title=""), "Held-out plots by their observed and predicted class.")
    scores = result.scores.by_class.rename(columns={"rows": "plots", "f1": "F1", "iou": "IoU"})
    page.table(scores, "Held-out scores of each class.", formats=dict.fromkeys(scores.columns[1:], ".2f"))
    return page.protocol({
        "Data": SYNTHETIC,
        "Scenes": f"{len(scenes)}, from {scenes.summary()['dates']}; cloud {scenes.summary()['cloud']}",
        "Features": f"{len(model.features)}: monthly medians of {', '.join(n for n in cube if n != 'count')}",
        "Model": repr(model),
        "Validation": result.split,
    })  # fmt: skip


def _against_truth(land: Landscape, cover: Any) -> tuple[pd.DataFrame, float]:
    """Each class's mapped and true area, and the share of pixels that are right."""
    codes = {entry.name: entry.code for entry in declared_classes(cover.prediction.attrs)}
    mapped, true = cover.prediction.values, np.array([codes[name] for name in COLORS])[land.cover]
    areas = {name: [(side == code).sum() / 10_000 for side in (mapped, true)] for name, code in codes.items()}
    table = pd.DataFrame(areas, ["mapped km²", "true km²"]).T.rename_axis("class")
    return table, float((mapped == true).mean())


def _seasons(plots: Any) -> Any:
    _, ax = plot.figure(size=(7.6, 3.2))
    medians = plots.filter(like="NDVI_m").groupby(plots["type"]).median()
    for name, color in COLORS.items():
        ax.plot(calendar.month_abbr[1:], medians.loc[name], color=color, linewidth=2, label=name)
    ax.set_ylabel("NDVI")
    ax.legend(frameon=False, fontsize=8.5, loc="upper left", bbox_to_anchor=(1, 1))
    return finish(ax, "")
