"""Descriptive tests between two groups of people.

Given `families`, a series by person, each test is corrected by its design effect, and has no
more degrees of freedom than there are families.

Importing scipy.stats for these few formulas would add a tenth to the time of an audit.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, special

from confrun.data.groups import codes, group_sums
from confrun.inference.association import POWER
from confrun.inference.regression import mid_ranks

MIN_PAIRED = 5
"""Fewer people in both groups give no usable correlation, and are left unpaired."""


class Difference(NamedTuple):
    """A two-sided test; all NaN where it is undefined."""

    statistic: float = np.nan
    df: float = np.nan
    p: float = np.nan
    effect: float = np.nan
    """Cohen's d of the first group against the second, or Cramér's V."""


def inflation(products: np.ndarray, units: np.ndarray, within: np.ndarray | None = None) -> float:
    """Return the design effect, at least 1, of the sums of `products` (n, k) over `units` (n,).

    It is against independent rows, or against the smaller units `within` them. The sums are taken
    about 0, as under the null: about their own mean, a few families' would vary too little.
    """
    parts = products if within is None else group_sums(products, within)
    whole = np.sum(group_sums(products, codes(len(units), units)) ** 2)
    return max(1.0, float(whole) / max(float(np.sum(parts**2)), 1e-300))


def _related(
    values: pd.Series | pd.DataFrame, against: np.ndarray, families: pd.Series | None
) -> tuple[float, float]:
    """Return the design effect of a link of `values` to `against`, and the most df it can have."""
    if families is None:
        return 1.0, np.inf
    persons, units = pd.factorize(values.index)[0], pd.factorize(families.loc[values.index])[0]
    units = codes(len(units), np.where(units < 0, -1 - persons, units))
    if units.max() == persons.max():
        return 1.0, np.inf
    centred = (values - values.mean()).to_numpy(float).reshape(len(units), -1)
    return inflation(centred * (against - against.mean())[:, None], units, persons), units.max()


def t_test(
    a: np.ndarray | pd.Series, b: np.ndarray | pd.Series, families: pd.Series | None = None
) -> Difference:
    """Return Student's t-test with Cohen's d on the pooled SD; missing values are left out.

    Series are indexed by person, and whoever is in both is paired with themself. With everyone in
    both, it is the paired t-test.
    """
    x, y = (values[np.isfinite(values)] for values in (np.asarray(a, float), np.asarray(b, float)))
    if min(len(x), len(y)) < 2 or np.ptp(x) == np.ptp(y) == 0:
        return Difference()
    df: float = len(x) + len(y) - 2
    pooled = (len(x) * x.var() + len(y) * y.var()) / df
    d = (x.mean() - y.mean()) / np.sqrt(pooled)
    variance = 1 / len(x) + 1 / len(y)
    if len(both := _in_both(a, b)) >= MIN_PAIRED and np.ptp(both, axis=0).all():
        pairs = len(both)
        shared = np.corrcoef(both.T)[0, 1] * x.std(ddof=1) * y.std(ddof=1) / pooled
        variance -= 2 * shared * pairs / (len(x) * len(y))
        single = len(x) + len(y) - 2 * pairs
        df = pairs - 1 + single * (single + pairs - 1) / (single + 2 * pairs)
    if variance < 1e-12:
        return Difference(effect=d)
    if families is not None:
        values = pd.concat([a, b]).dropna()
        inflated, most = _related(values, np.arange(len(values)) < len(x), families)
        variance, df = variance * inflated, min(df, most)
    t = d / np.sqrt(variance)
    return Difference(t, df, 2 * special.stdtr(df, -abs(t)), d)


def _in_both(a: np.ndarray | pd.Series, b: np.ndarray | pd.Series) -> np.ndarray:
    """Return the two values, (people, 2), of those who are in both groups."""
    if not (isinstance(a, pd.Series) and isinstance(b, pd.Series)):
        return np.empty((0, 2))
    both = a.index.intersection(b.index)
    values = np.column_stack([a.loc[both], b.loc[both]]).astype(float)
    return values[np.isfinite(values).all(axis=1)]


def chi_square(a: pd.Series, b: pd.Series, families: pd.Series | None = None) -> Difference:
    """Return Pearson's chi-square test, without continuity correction, with Cramér's V."""
    table = pd.concat([a.value_counts(), b.value_counts()], axis=1).fillna(0).to_numpy(float)
    table = table[table.any(axis=1)]
    if len(table) < 2 or not table.any(axis=0).all():
        return Difference()
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    statistic, df = np.sum((table - expected) ** 2 / expected), len(table) - 1
    size = np.sqrt(statistic / table.sum())
    if families is not None:
        levels = pd.get_dummies(pd.concat([a, b]).dropna().astype(object), dtype=float)
        first = np.arange(len(levels)) < a.count()
        inflated, most = _related(levels / levels.mean() ** 0.5, first, families)
        if np.isfinite(most):
            statistic /= inflated
            return Difference(statistic, df, special.fdtrc(df, most, statistic / df), size)
    return Difference(statistic, df, special.chdtrc(df, statistic), size)


def people_needed(d: float, alpha: float = 0.05) -> float:
    """Return the size of each group at which a two-sided t-test finds `d` 80% of the time."""
    if not np.isfinite(d) or abs(d) < 1e-4:
        return np.nan

    def shortfall(n: float) -> float:
        df = 2 * n - 2
        critical = special.stdtrit(df, 1 - alpha / 2) ** 2
        return special.ncfdtr(1, df, d * d * n / 2, critical) - (1 - POWER)

    normal = 2 * ((special.ndtri(1 - alpha / 2) + special.ndtri(POWER)) / d) ** 2
    if shortfall(2) <= 0:
        return 2
    return int(np.ceil(optimize.brentq(shortfall, 2, 2 * normal + 30)))


def pearson(a: pd.Series, b: pd.Series, families: pd.Series | None = None) -> dict[str, float]:
    """Return `r` and its two-sided `p`, for vectors of three or more; NaN if one is constant."""
    if not (np.ptp(a) and np.ptp(b)):
        return {"r": np.nan, "p": np.nan}
    r = np.corrcoef(a, b)[0, 1]
    inflated, most = _related(a, b.to_numpy(float), families)
    t = abs(r) * np.sqrt((len(a) - 2) / max(1 - r * r, 1e-300) / inflated)
    return {"r": r, "p": 2 * special.stdtr(min(len(a) - 2, most), -t)}


def spearman(a: np.ndarray, b: np.ndarray) -> float:
    """Return the rank correlation of two vectors; NaN if one is constant or has a gap."""
    if not all(np.isfinite(values).all() and np.ptp(values) > 0 for values in (a, b)):
        return np.nan
    return float(np.corrcoef(mid_ranks(a), mid_ranks(b))[0, 1])
