"""The vegetation study's pictures."""

import calendar
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D

import landloom as ll
from landloom.cube.opening import plan_any
from landloom.models.months import monthly_series
from landloom.report.canvas import ACCENT, COLORS, INK, SOFT, figure, finish, plain
from landloom.report.frames import stretch_of
from landloom.studies.vegetation.compressors import COMPRESSORS, PAPERS
from landloom.studies.vegetation.scoring import Comparison

MOST_POINTS = 1500
Colors = Mapping[Any, str]


def maps(cube: Any, layer: str, title: str) -> Any:
    """The three features as red, green and blue, beside the classes."""
    plan = plan_any(cube)
    grid = plan.grid
    shape = float(np.clip(stretch_of(grid) * grid.height / grid.width, 0.4, 1.4))
    picture, (left, right) = figure(1, 2, (8.8, 1.2 + 4.0 * shape))
    ll.plot.rgb(cube[["latent"]], title="Three features as red, green and blue", ax=left)
    ll.plot.classes(plan, layer, legend="below", title=title, ax=right)
    return picture


def scatter(codes: Mapping[str, pd.DataFrame], labels: pd.Series, colors: Colors) -> Any:
    """Each compressor's three features, in three dimensions."""
    columns = min(3, len(codes))
    rows = -(-len(codes) // columns)
    size = (8.8, 0.6 + 2.9 * rows) if columns > 1 else (5.4, 4.8)
    picture, axes = figure(rows, columns, size, subplot_kw={"projection": "3d"}, squeeze=False)
    for ax, (name, code) in zip(axes.flat, codes.items(), strict=False):
        code = code.iloc[:: -(-len(code) // MOST_POINTS)]
        code = code.clip(code.quantile(0.005), code.quantile(0.995), axis=1)
        shades = [colors[label] for label in labels[code.index]]
        ax.scatter(*code.to_numpy().T, c=shades, s=7, alpha=0.75, linewidths=0, depthshade=False)
        for axis, feature in zip((ax.xaxis, ax.yaxis, ax.zaxis), code, strict=True):
            axis.set_ticklabels([])
            axis.set_label_text(plain(feature), size=7.5, color=SOFT)
            axis.labelpad = -12
        ax.set_title(name, size=9.5, color=INK, pad=0)
    _legend(picture, colors)
    return picture


def accuracies(comparison: Comparison) -> Any:
    """A histogram for each compressor and size, one above another."""
    drawn = {key: 100 * values for key, values in comparison.draws.items() if key[0] in COMPRESSORS}
    sizes, edges = sorted({size for _, size in drawn}), np.histogram_bin_edges(list(drawn.values()), 30)
    picture, axes = figure(1, len(sizes), (8.8, 3.4), sharex=True, sharey=True, squeeze=False)
    for ax, size in zip(axes.flat, sizes, strict=True):
        for row, name in enumerate(COMPRESSORS):
            counts = np.histogram(drawn[name, size], edges)[0]
            color = ACCENT if name in PAPERS else COLORS[2]
            ax.stairs(0.85 * counts / counts.max() - row, edges, baseline=-row, fill=True, color=color, alpha=0.8)
        ax.set_yticks(0.3 - np.arange(len(COMPRESSORS)), COMPRESSORS)
        ax.set_xlabel("Accuracy (%)")
        finish(ax, f"{size} features")
    return picture


def importance(shares: pd.Series) -> Any:
    picture, (left, right) = figure(1, 2, (8.8, 3.6), width_ratios=(1, 1.25))
    top = 100 * shares.nlargest(12)[::-1]
    left.barh([plain(name) for name in top.index], top, color=ACCENT)
    left.set_xlabel("Importance (%)")
    finish(left, "The most important features")
    table = pd.DataFrame(
        {n: {m: shares[f] for m, f in s.items()} for n, s in monthly_series(list(shares.index)).items()}
    ).T
    image = right.imshow(100 * table, cmap="BuGn", aspect="auto", vmin=0)
    right.set_xticks(range(table.shape[1]), [calendar.month_abbr[month] for month in table])
    right.set_yticks(range(len(table)), [plain(name) for name in table.index])
    picture.colorbar(image, ax=right).ax.tick_params(labelsize=8.5, labelcolor=SOFT)
    return finish(right, "Importance (%) by index and month")


def seasons(rows: pd.DataFrame, labels: pd.Series, colors: Colors) -> Any:
    """The median course of NDVI, or else of the first index, in each class."""
    series = monthly_series(list(rows))
    name = "NDVI" if "NDVI" in series else next(iter(series))
    months = sorted(series[name])
    picture, ax = figure(size=(7.6, 3.4))
    for label, values in rows[[series[name][m] for m in months]].groupby(labels, observed=True).median().iterrows():
        ax.plot(months, values, color=colors[label], lw=1.6)
    ax.set_xticks(months, [calendar.month_abbr[month] for month in months])
    ax.set_ylabel(plain(name))
    _legend(picture, colors)
    return finish(ax, "Through the year")


def _legend(picture: Any, colors: Colors) -> None:
    marks = [Line2D([], [], marker="s", linestyle="", color=color) for color in colors.values()]
    names = [plain(label) for label in colors]
    columns = -(-len(names) // -(-len(names) // 5))  # five at most, in rows of even length
    style = {"frameon": False, "fontsize": 8.5, "handletextpad": 0}
    picture.legend(marks, names, loc="outside lower center", ncols=columns, **style)
