"""Per-person values reduced to counts on a grid, so that no figure or table shows one person."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

ROC_POINTS = 51
CALIBRATION_BINS = 8


def bin_width(values: np.ndarray | pd.Series, bins: int) -> float:
    """Return a round width that covers the values in at most about `bins` bins.

    Edges are its multiples, so that they do not give away the smallest or largest value.
    """
    values = np.asarray(values, float)
    values = values[np.isfinite(values)]
    rough = (np.ptp(values) if len(values) else 0) / bins or 0.05
    power = 10.0 ** math.floor(math.log10(rough))
    width = next(step * power for step in (1, 2, 2.5, 4, 5, 10) if step * power >= rough)
    # Whole numbers would fall unevenly into bins of a fractional width.
    return (
        float(math.ceil(width))
        if np.array_equal(values, np.rint(values)) and width > 0.1
        else width
    )


def histogram(values: np.ndarray | pd.Series, by: pd.DataFrame, width: float) -> pd.DataFrame:
    """Count the finite values of each group of `by`: its columns, then `low high count`."""
    places = np.floor(np.asarray(values, float) / width + 1e-9)
    counts = _count(by.assign(low=places)[np.isfinite(places)], list(by) + ["low"])
    counts.insert(len(by.columns) + 1, "high", _tidy((counts["low"] + 1) * width))
    return counts.assign(low=_tidy(counts["low"] * width))


def cells(observed: np.ndarray, predicted: np.ndarray, by: pd.DataFrame) -> pd.DataFrame:
    """Count people in square cells: the columns of `by`, then `observed predicted count`."""
    width = bin_width(observed, 32)
    centres = {
        name: _tidy((np.floor(values / width) + 0.5) * width)
        for name, values in {"observed": observed, "predicted": predicted}.items()
    }
    return _count(by.assign(**centres), [*by, *centres])


def roc(observed: np.ndarray, score: np.ndarray, folds: np.ndarray | None) -> pd.DataFrame:
    """Return recall at evenly spaced false positive rates, averaged over folds as AUC is."""
    from sklearn.metrics import roc_curve

    grid = np.linspace(0, 1, ROC_POINTS)
    folds = np.zeros(len(observed)) if folds is None else folds
    members = (folds == fold for fold in np.unique(folds))
    curves = [roc_curve(observed[rows], score[rows]) for rows in members if np.ptp(observed[rows])]
    if not curves:
        return pd.DataFrame()
    recall = np.mean([np.interp(grid, curve[0], curve[1]) for curve in curves], axis=0)
    return pd.DataFrame({"false_positive_rate": np.r_[0, _tidy(grid)], "recall": np.r_[0, recall]})


def calibration(observed: np.ndarray, probability: np.ndarray) -> pd.DataFrame:
    """Return the mean probability and the share of positives in bins of equally many people."""
    bins = min(CALIBRATION_BINS, len(observed) // 10)
    if bins < 2:
        return pd.DataFrame()
    edges = np.quantile(probability, np.linspace(0, 1, bins + 1)[1:-1])
    place = np.unique(np.searchsorted(edges, probability), return_inverse=True)[1]
    n = np.bincount(place)
    means = {"probability": probability, "share_positive": observed}
    return pd.DataFrame({name: np.bincount(place, v) / n for name, v in means.items()} | {"n": n})


def _count(frame: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    counts = frame.groupby(list(keys), observed=True, dropna=False).size().reset_index(name="count")
    return counts.astype(dict.fromkeys(counts.select_dtypes("category"), object))


def _tidy(values: np.ndarray | pd.Series) -> np.ndarray:
    """Drop the rounding error of a multiple of a round width (0.30000000000000004)."""
    return np.array([float(f"{value:.12g}") for value in values])
