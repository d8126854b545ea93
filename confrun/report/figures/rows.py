"""Figures with one labelled row per model or group: intervals, stacked bars and violins.

Each takes a long frame whose `panel`, `row` and `series` columns hold the labels to show.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from scipy.ndimage import gaussian_filter1d

from confrun.report.figures import canvas


def forest(frame: pd.DataFrame, xlabel: str, guides: Sequence[float] = (0,)) -> Figure:
    """Draw each `value` with its interval from `ci_low` to `ci_high`, where there is one."""
    looks = canvas.styles(frame["series"])
    by_row = frame.groupby("row")["series"]
    place = by_row.transform(lambda series: series.map(list(looks).index).rank(method="dense"))
    count = by_row.transform("nunique")
    height = max(0.22, 0.08 + 0.075 * count.max())
    figure, parts = _rows(frame, height, xlabel, canvas.keys(looks, linestyle=""))
    offset = (place.astype(float) - (count + 1) / 2) * 0.075 / height
    ends = np.append(frame.filter(["value", "ci_low", "ci_high"]).to_numpy(float), guides)
    margin = 0.06 * (np.nanmax(ends) - np.nanmin(ends)) or 0.1
    for ax, part in parts:
        for guide in guides:
            ax.axvline(guide, color=canvas.GREY, linewidth=0.7, linestyle="--" if guide else "-")
        for name, points in part.groupby("series", sort=False):
            y = points["y"] + offset[points.index]
            if "ci_low" in points:
                ax.hlines(y, points["ci_low"], points["ci_high"], color=looks[name]["color"])
            ax.plot(points["value"], y, linestyle="", **looks[name])
        ax.set_xlim(np.nanmin(ends) - margin, np.nanmax(ends) + margin)
    return figure


def stacked_bars(frame: pd.DataFrame, xlabel: str) -> Figure:
    """Stack each row's `value` by series, negative values to the left of zero."""
    colours = dict(zip(frame["series"].unique(), ("#d55e00", "#b8bec6", "#0072b2"), strict=False))
    legend = {name: Patch(color=colour) for name, colour in colours.items()}
    figure, parts = _rows(frame, 0.22, xlabel, legend)
    for ax, part in parts:
        end = part.groupby(["row", part["value"] > 0])["value"].cumsum()
        bars = _boxes(end - part["value"], end, part["y"] - 0.33, part["y"] + 0.33)
        ax.add_collection(PolyCollection(bars, facecolors=part["series"].map(colours).tolist()))
        ax.axvline(0, color=canvas.GREY, linewidth=0.7)
        ax.set_xlim(min(0, end.min()) - 0.02, max(1, end.max()))
    return figure


def violins(frame: pd.DataFrame, sides: Sequence[str]) -> Figure:
    """Draw split violins from bins (`low high count`): `sides[0]` above, `sides[1]` below.

    Each half is scaled to the same height, and carries its median and its number of people.
    """
    colours = dict(zip(sides, canvas.COLOURS, strict=False))
    legend = {side: Patch(color=colour, alpha=0.6) for side, colour in colours.items()}
    figure, parts = _rows(frame, 0.42, "", legend)
    for ax, part in parts:
        shapes, faces, medians = [], [], []
        for (y, side), bins in part.dropna(subset="low").groupby(["y", "series"]):
            x, density, median = _smooth(bins)
            rise = 0.44 * density * (-1 if side == sides[0] else 1)
            shapes.append(np.column_stack([np.r_[x, x[::-1]], y + np.r_[rise, 0 * rise]]))
            medians.append([(median, y), (median, y + np.interp(median, x, rise))])
            faces.append(colours[side])
        ax.add_collection(PolyCollection(shapes, facecolors=faces, alpha=0.6))
        ax.add_collection(LineCollection(medians, colors=canvas.INK, linewidths=0.8))
        if shapes:
            ax.set_xlim(part["low"].min(), part["high"].max())
    across = parts[-1][0].get_yaxis_transform()
    for (y, side), count in parts[0][1].groupby(["y", "series"])["count"].sum().items():
        y += -0.2 if side == sides[0] else 0.2
        figure.text(1.01, y, count, transform=across, va="center", size=6.5, color=colours[side])
    return figure


def null_histograms(frame: pd.DataFrame) -> Figure:
    """Draw each row's null distributions from bins (`low high count`), and its `observed`."""
    looks = canvas.styles(frame["series"])
    legend: dict[str, Artist] = {k: Patch(color=v["color"], alpha=0.6) for k, v in looks.items()}
    legend["Observed"] = Line2D([], [], color=canvas.INK, marker="|", markersize=9, mew=2, ls="")
    figure, parts = _rows(frame, 0.36, "", legend)
    for ax, part in parts:
        height = part["count"] / part.groupby(["row", "series"])["count"].transform("max")
        bars = _boxes(part["low"], part["high"], part["y"] + 0.42, part["y"] + 0.42 - 0.8 * height)
        colours = [looks[name]["color"] for name in part["series"]]
        ax.add_collection(PolyCollection(bars, facecolors=colours, alpha=0.6, linewidths=0))
        seen = part.drop_duplicates("row")
        ax.vlines(seen["observed"], seen["y"] - 0.4, seen["y"] + 0.42, color=canvas.INK, lw=1.8)
        ax.autoscale(axis="x")
    return figure


def _rows(
    frame: pd.DataFrame, height: float, xlabel: str, legend: Mapping[str, Artist]
) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    """Lay out panels that share their rows; return each with its data and the rows' `y`."""
    y, names = pd.factorize(frame["row"])
    labels = [canvas.shorten(name) for name in names]
    parts = dict(list(frame.assign(y=y).groupby("panel", sort=False)))
    left = max(0, canvas.text_width(labels) - 0.15)
    columns = max(1, min(4, int((canvas.WIDTH - canvas.RIGHT - left) / 1.45)))
    figure, axes = canvas.panels(
        list(parts), columns=columns, height=height * len(labels) + 0.05, widest=4.2, gutter=0.35,
        left=left, xlabel=xlabel, legend=legend,
    )  # fmt: skip
    even = np.arange(0, len(labels), 2)
    bands = _boxes(0 * even, 0 * even + 1, even - 0.5, even + 0.5)
    for ax in axes:
        across = ax.get_yaxis_transform()
        ax.set_ylim(len(labels) - 0.5, -0.5)
        ax.yaxis.set_visible(False)
        ax.spines["left"].set_visible(False)
        stripes = PolyCollection(bands, facecolors=canvas.FAINT, transform=across, zorder=0)
        ax.add_collection(stripes, autolim=False)
        if ax.bbox.x0 == axes[0].bbox.x0:
            for place, label in enumerate(labels):
                ax.text(-0.02, place, label, transform=across, ha="right", va="center")
    return figure, list(zip(axes, parts.values(), strict=True))


def _boxes(*edges: np.ndarray | pd.Series) -> list[np.ndarray]:
    """Return the corners (4, 2) of rectangles, given their left, right, bottom and top."""
    return list(np.column_stack(edges)[:, [[0, 2], [1, 2], [1, 3], [0, 3]]])


def _smooth(bins: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, float]:
    """Return positions, a smoothed density that peaks at 1, and the median of equal bins."""
    low, high, count = (bins[column].to_numpy() for column in ("low", "high", "count"))
    step, pad = high[0] - low[0], 4
    place = np.rint((low - low[0]) / step).astype(int) + pad
    counts = np.bincount(place, count, minlength=place[-1] + pad + 1)
    x = low[0] + step * (np.arange(len(counts)) - pad + 0.5)
    density = gaussian_filter1d(counts, 1.2, mode="constant")
    return x, density / density.max(), float(np.median(np.repeat((low + high) / 2, count)))
