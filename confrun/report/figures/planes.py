"""Small multiples with two numeric axes: curves, binned points, histograms and the trade-off.

Each takes a long frame whose `panel` and `series` columns hold the labels to show.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator

from confrun.report.figures import canvas


def curves(frame: pd.DataFrame, xlabel: str, ylabel: str) -> Figure:
    """Draw `y` against `x` on the unit square, with its diagonal: ROC and calibration curves."""
    looks = canvas.styles(frame["series"])
    figure, parts = _planes(frame, xlabel, ylabel, canvas.keys(looks, markersize=3.5))
    for ax, part in parts:
        ax.plot([0, 1], [0, 1], color=canvas.GREY, linewidth=0.7, linestyle="--")
        for name, line in part.groupby("series", sort=False):
            every = max(1, len(line) // 6)
            ax.plot(line["x"], line["y"], markevery=every, markersize=3, **looks[name])
        ax.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
    return figure


def binned_points(frame: pd.DataFrame, xlabel: str, ylabel: str) -> Figure:
    """Draw a mark at each cell (`x`, `y`) with an area that grows with its `count`."""
    looks = canvas.styles(frame["series"])
    figure, parts = _planes(frame, xlabel, ylabel, canvas.keys(looks, linestyle=""), columns=3)
    low, high = frame[["x", "y"]].min().min(), frame[["x", "y"]].max().max()
    limits = (low - 0.05 * (high - low), high + 0.05 * (high - low))
    for ax, part in parts:
        ax.plot(limits, limits, color=canvas.GREY, linewidth=0.7, linestyle="--")
        for name, cells in part.groupby("series", sort=False):
            area = 45 * cells["count"] / max(3, part["count"].max())
            ax.scatter(cells["x"], cells["y"], area, alpha=0.65, linewidths=0, **looks[name])
        ax.set(xlim=limits, ylim=limits)
    return figure


def histograms(frame: pd.DataFrame, outline: str = "", filled: str = "") -> Figure:
    """Draw bins (`low high count`) as densities; those whose `outline` is true are not filled."""
    looks = canvas.styles(frame["series"])
    legend: dict[str, Artist] = {k: Patch(color=v["color"], alpha=0.6) for k, v in looks.items()}
    if outline:
        legend[outline] = Line2D([], [], color=canvas.GREY, linewidth=1)
        legend[filled] = Patch(color=canvas.GREY, alpha=0.45, linewidth=0)
    figure, parts = _planes(frame, "", "Density", legend, columns=3, height=1.2, gutter=0.25)
    for ax, part in parts:
        for (name, hollow), bins in part.groupby(["series", "outline"], sort=False):
            step = bins["high"].iloc[0] - bins["low"].iloc[0]
            place = np.rint((bins["low"] - bins["low"].iloc[0]) / step).astype(int)
            density = np.bincount(place, bins["count"] / bins["count"].sum() / step)
            edges = bins["low"].iloc[0] + step * np.arange(len(density) + 1)
            colour, alpha = looks[name]["color"], 1 if hollow else 0.45
            ax.stairs(density, edges, fill=not hollow, color=colour, alpha=alpha, lw=int(hollow))
        ax.yaxis.set_visible(False)
    return figure


def search(frame: pd.DataFrame, ylabel: str) -> Figure:
    """Draw each trial's `loss` against its parameter's `value`, and ring the `chosen` one."""
    looks = canvas.styles(frame["series"])
    ring: dict[str, Any] = {
        "marker": "o",
        "markersize": 9,
        "mfc": "none",
        "color": canvas.INK,
        "linestyle": "",
    }
    legend = canvas.keys(looks | {"Chosen": ring}, linestyle="")
    figure, parts = _planes(frame, "Value tried", ylabel, legend, height=1.4, gutter=0.6)
    for ax, part in parts:
        x = part["value"]
        if x.min() > 0 and x.max() > 100 * x.min():
            x = np.log10(x)
            ax.xaxis.set_major_locator(MaxNLocator(4, integer=True))
            ax.xaxis.set_major_formatter(FuncFormatter(lambda power, _: f"1e{power:g}"))
        for name, trials in part.groupby("series", sort=False):
            ax.plot(x[trials.index], trials["loss"], ls="", ms=3, mew=0, alpha=0.7, **looks[name])
        ax.plot(x[part["chosen"]], part["loss"][part["chosen"]], **ring)
        ax.margins(0.09)
    return figure


def trade_off(frame: pd.DataFrame, xlabel: str, ylabel: str) -> Figure:
    """Draw performance (`value`) against bias (`effect`), both with intervals.

    The series sets the colour; the `shape` column sets the marker where it varies.
    """
    looks, shapes = canvas.styles(frame["series"]), canvas.styles(frame["shape"])
    markers = {name: {"marker": look["marker"]} for name, look in shapes.items()}
    if len(shapes) == 1:
        legend, markers = canvas.keys(looks), {}
    else:
        legend = canvas.keys({name: {"color": look["color"]} for name, look in looks.items()}, lw=4)
        legend |= canvas.keys({f"{k} ": v for k, v in markers.items()}, color=canvas.GREY, ls="")
    figure, parts = _planes(frame, xlabel, ylabel, legend, columns=3, height=2.3, widest=3.4)
    for ax, part in parts:
        ax.axvline(0, color=canvas.GREY, linewidth=0.7)
        thin: dict[str, Any] = {
            "colors": [looks[name]["color"] for name in part["series"]],
            "lw": 0.9,
            "alpha": 0.6,
        }
        ax.hlines(part["value"], part["effect_low"], part["effect_high"], **thin)
        ax.vlines(part["effect"], part["ci_low"], part["ci_high"], **thin)
        for (name, shape), points in part.groupby(["series", "shape"], sort=False):
            look = looks[name] | markers.get(shape, {})
            ax.plot(points["effect"], points["value"], ls="", ms=6.5, mec="white", mew=0.5, **look)
    return figure


def _planes(
    frame: pd.DataFrame,
    xlabel: str,
    ylabel: str,
    legend: Mapping[str, Artist],
    *,
    columns: int = 4,
    height: float = 1.7,
    widest: float = 2.3,
    gutter: float = 0.5,
) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    parts = dict(list(frame.groupby("panel", sort=False)))
    if len(parts) <= 2:
        height, widest = max(height, 1.3 * min(height, 1.8)), max(widest, 3)
    figure, axes = canvas.panels(
        list(parts), columns=columns, height=height, widest=widest, gutter=gutter,
        xlabel=xlabel, ylabel=ylabel, legend=legend,
    )  # fmt: skip
    return figure, list(zip(axes, parts.values(), strict=True))
