"""Many targets in one figure: a row for each, and a panel for each of a reader's questions."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from confrun.report.figures import canvas
from confrun.report.findings import FLAGGED

_PERFORMANCE = ["value", "ci_low", "ci_high"]
_FREE = ["confound_free", "confound_free_low", "confound_free_high"]
_EFFECT = ["effect", "effect_low", "effect_high"]
_ALONE: dict[str, Any] = {
    "color": canvas.GREY,
    "marker": "x",
    "linestyle": "",
    "markeredgewidth": 0.8,
}


def ranked_targets(frame: pd.DataFrame) -> Figure:
    """Draw rows of `summary`, with their `target`, from the top down."""
    beyond = frame["beyond"]
    frame, scale, chance = _on_one_scale(frame)
    looks, audited = canvas.styles(frame["features"]), frame["confound"].notna().any()
    row, names = pd.factorize(frame["target"])
    place = pd.factorize(frame["features"])[0] - (len(looks) - 1) / 2
    frame = frame.assign(y=row + place * 0.8 / len(looks))
    labels = [canvas.shorten(name, 32) for name in names]
    legend = canvas.keys(looks, linestyle="") if len(looks) > 1 else {}
    titles = [f"Does it predict? {scale}"]
    if audited:
        titles += [f"Beyond the confounds? {scale}", "Does it lean on them? Partial r"]
        legend["confounds alone"] = Line2D([], [], **_ALONE)
    step = max(0.105 if len(names) > 20 else 0.17, 0.03 + 0.065 * len(looks))
    figure, axes = canvas.panels(
        titles, columns=3, height=step * len(names), widest=2.6, left=canvas.text_width(labels),
        gutter=0.18, legend=legend,
    )  # fmt: skip
    predicts, flagged = frame["predicts"].eq(True), frame["verdict"].isin(FLAGGED)
    panels = [(_PERFORMANCE, predicts), (_FREE, beyond), (_EFFECT, flagged)]
    ends = np.append(frame[[*_PERFORMANCE, *_FREE, "confounds_alone"]].to_numpy(float), chance)
    for ax, (columns, marked) in zip(axes, panels, strict=False):
        ax.barh(
            range(0, len(names), 2), 1, 1, transform=ax.get_yaxis_transform(), color=canvas.FAINT
        )
        ax.axvline(0 if columns is _EFFECT else chance, color=canvas.GREY, linewidth=0.7)
        for name, look in looks.items():
            own = frame["features"] == name
            _intervals(ax, frame.loc[own, ["y", *columns]], marked[own].to_numpy(), look)
        limits = np.append(frame[columns].to_numpy(float), 0) if columns is _EFFECT else ends
        ax.set(xlim=(np.nanmin(limits) - 0.04, np.nanmax(limits) + 0.04))
        ax.set(ylim=(len(names) - 0.5, -0.5), yticks=[])
    if audited:
        alone = frame.drop_duplicates("target")
        axes[1].plot(alone["confounds_alone"], range(len(names)), **_ALONE)
    beside = axes[0].get_yaxis_transform()
    for y, label in enumerate(labels):
        axes[0].text(-0.02, y, label, transform=beside, ha="right", va="center", size=canvas.SMALL)
    return figure


def _on_one_scale(frame: pd.DataFrame) -> tuple[pd.DataFrame, str, float]:
    """Return the rows, the scale's name and its chance level. Beside r, an AUC is stretched."""
    classes = frame["metric"] == "auc"
    if classes.all() or not classes.any():
        return (frame, "AUC", 0.5) if classes.any() else (frame, "r", 0)
    frame, columns = frame.copy(), [*_PERFORMANCE, *_FREE, "confounds_alone"]
    frame.loc[classes, columns] = 2 * frame.loc[classes, columns] - 1
    frame.loc[classes, "target"] += " (AUC)"
    return frame, "r, or 2\u00a0AUC\u00a0−\u00a01", 0


def _intervals(ax: Axes, rows: pd.DataFrame, filled: np.ndarray, look: dict[str, Any]) -> None:
    y, value, low, high = rows.to_numpy(float).T
    ax.hlines(y, low, high, color=look["color"], linewidth=0.8)
    for kept, face in ((filled, look["color"]), (~filled, "white")):
        ax.plot(value[kept], y[kept], linestyle="", mfc=face, mew=0.7, ms=3.4, **look)
