"""The NDVI study's pictures."""

import calendar
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from landloom.report import plot
from landloom.report.canvas import COLORS, INK, SOFT, finish
from landloom.report.frames import stretch_of
from landloom.studies.ndvi.comparison import CLIMATOLOGY, Comparison
from landloom.studies.ndvi.networks import MOST_LANDSCAPES, PLAIN
from landloom.studies.ndvi.rows import mean

RAIN, WARMTH = "#7fb2d6", "#c0392b"


def years(found: Comparison) -> Figure:
    """The region's mean through time, and the error in each test year."""
    figure, (left, right) = plot.figure(1, 2, (8.8, 3.3), width_ratios=(3, 2))
    table = found.final.rows.table.dropna(subset="ndvi")
    shown = dict(zip(dict.fromkeys([found.chosen, PLAIN]), COLORS, strict=False)) | {CLIMATOLOGY: SOFT}
    means = found.predictions.loc[table.index].assign(observed=table.ndvi).groupby(table.year).mean()
    left.axvspan(found.final.scored[0] - 0.5, found.final.scored[-1] + 0.5, color="#f1f1ee", label="test years")
    left.plot(means.observed, "o-", color=INK, markersize=3.5, linewidth=1.2, label="observed")
    for number, (name, color) in enumerate(shown.items()):
        left.plot(means[name], "--" if name == CLIMATOLOGY else "-", color=color, linewidth=1.4, label=name)
        shift = (number - (len(shown) - 1) / 2) * 0.27
        right.bar(found.by_year.index + shift, found.by_year[name], 0.27, color=color)
    for ax in (left, right):
        ax.locator_params(axis="x", integer=True, nbins=7)
    figure.legend(frameon=False, fontsize=8.5, ncols=5, loc="outside lower center")
    finish(right, "RMSE in each test year")
    return finish(left, "Mean NDVI of all cells")


def maps(cube: xr.Dataset, years: list[int]) -> Figure:
    """Predicted beside observed, for each year."""
    grid, pairs = cube.odc.geobox, cube[["observed", "prediction"]].sel(year=years).compute()
    aspect, columns = stretch_of(grid) * grid.height / grid.width, -(-len(years) // -(-len(years) // 5))
    rows, (low, high) = 2 * -(-len(years) // columns), np.nanpercentile(pairs.observed, [2, 98])
    figure, axes = plot.figure(rows, columns, (8.8, rows * (min(7.8 / columns * aspect, 3) + 0.3)), squeeze=False)
    for ax in axes.flat:
        ax.set_axis_off()
    for number, year in enumerate(years):
        for shift, (name, word) in enumerate({"observed": "observed", "prediction": "predicted"}.items()):
            ax = axes[2 * (number // columns) + shift, number % columns]
            image = ax.imshow(pairs[name].sel(year=year), "YlGn", vmin=low, vmax=high, aspect=stretch_of(grid))
            ax.set_title(f"{year} {word}", loc="left", size=9, color=SOFT, pad=3)
    bar = figure.colorbar(image, ax=axes, shrink=min(1, 2.4 / rows), aspect=25, extend="both", pad=0.02)
    bar.set_label("NDVI", color=SOFT)
    bar.ax.tick_params(labelsize=8.5, labelcolor=SOFT)
    bar.outline.set_visible(False)
    return figure


def diagrams(found: Comparison, cells: pd.Index) -> Figure:
    """A climate diagram for each landscape."""
    rows = found.final.rows
    landscapes = rows.table.groupby("cell").landscape.first().reindex(cells)
    counts = landscapes.value_counts()[:MOST_LANDSCAPES]
    columns = min(len(counts), 4)
    lines = -(-len(counts) // columns)
    figure, axes = plot.figure(lines, columns, (2.2 * max(columns, 2), 2.2 * lines), squeeze=False, sharey=True)
    twins: list[Any] = []
    for ax, (name, count) in zip(axes.flat, counts.items(), strict=False):
        tmean, prec = (mean(rows.normals[key][:, (landscapes == name).to_numpy()].T) for key in ("tmean", "prec"))
        ax.bar(range(12), prec, color=RAIN)
        ax.set_xticks(range(12), [month[0] for month in calendar.month_abbr[1:]])
        twins.append(twin := ax.twinx())
        twin.sharey(twins[0])
        twin.plot(tmean, color=WARMTH)
        twin.spines[:].set_visible(False)
        twin.tick_params(labelsize=8.5, labelcolor=WARMTH, length=0)
        finish(ax, f"{name}, {count:,} cell{'s' * (count > 1)}")
    axes[0, 0].set_ylabel("precipitation (mm)")
    twins[columns - 1].set_ylabel("temperature (°C)", color=WARMTH, size=9.5)
    for ax in axes.flat[len(counts) :]:
        ax.set_visible(False)
    return figure
