"""The salinity study's pictures."""

from typing import Any

import numpy as np
import pandas as pd

import landloom as ll
from landloom.report.canvas import ACCENT, COLORS, LINE, SOFT, figure, finish, plain
from landloom.report.frames import stretch_of
from landloom.studies.salinity.samples import Samples
from landloom.studies.salinity.scoring import DISTANCE, MEAN, Comparison


def prediction_map(cube: Any, samples: Samples) -> Any:
    target = samples.target
    return ll.plot.map(
        cube, "prediction", cmap="YlOrBr", points=samples.table, label=target, title=f"Predicted {target}"
    )


def trust_maps(cube: Any, samples: Samples) -> Any:
    grid = samples.layers.grid  # type: ignore[union-attr]
    shape = float(np.clip(stretch_of(grid) * grid.height / grid.width, 0.4, 1.4))
    picture, (left, right) = figure(1, 2, (8.8, 1.0 + 3.7 * shape))
    width = (cube.upper - cube.lower).rename("width")
    ll.plot.map(width, cmap="Purples", label=samples.target, title="Width of the prediction interval", ax=left)
    ll.plot.classes(cube, "applicable", legend="below", title="Area of applicability", ax=right)
    return picture


def against_observed(comparison: Comparison, target: str) -> Any:
    table = comparison.predictions.drop(columns=[MEAN, DISTANCE], errors="ignore")
    names, ends = table.columns[1:], (table.min(axis=None), table.max(axis=None))
    picture, axes = figure(1, len(names), (2.95 * len(names), 3.2), sharex=True, sharey=True)
    for ax, name in zip(axes, names, strict=True):
        ax.plot(ends, ends, color=LINE, lw=1, zorder=0)
        ax.scatter(table.observed, table[name], s=12, alpha=0.65, color=ACCENT, linewidths=0)
        ax.text(0.04, 0.93, f"R² {comparison.scores[name]['r2']:.2f}", transform=ax.transAxes, color=SOFT, size=9)
        ax.set(xlabel=plain(f"Observed {target}"), aspect="equal")
        finish(ax, name)
    axes[0].set_ylabel(plain(f"Predicted {target}"))
    return picture


def relations(correlations: pd.DataFrame, sensitivity: pd.Series, target: str) -> Any:
    _, (left, right) = figure(1, 2, (8.8, 1.0 + 0.2 * len(sensitivity)), sharey=True)
    names = [plain(name) for name in sensitivity.index]
    left.barh(names, correlations.r, color=np.where(correlations.p < 0.05, ACCENT, LINE))
    left.set(xlabel="Pearson's r", xlim=(-1, 1))
    left.invert_yaxis()
    right.barh(names, sensitivity - 1, left=1, color=COLORS[2])
    right.set_xlabel("Error without the feature, over the error with it")
    for ax, neutral in ((left, 0), (right, 1)):
        ax.axvline(neutral, color=SOFT, lw=0.7)
    finish(left, f"Correlation with {target}")
    return finish(right, "The network's sensitivity")


def split_scores(spread: pd.DataFrame) -> Any:
    _, ax = figure(size=(7.2, 2.3))
    names = [name for name in spread if name != MEAN]
    for row, name in enumerate(names):
        ax.scatter(spread[name].clip(-1), row + np.linspace(-0.2, 0.2, len(spread)), s=12, color=ACCENT, alpha=0.6)
    ax.set(yticks=range(len(names)), yticklabels=names, xlabel="Test R² (those below −1 are drawn at −1)")
    return finish(ax, f"{len(spread)} random splits")
