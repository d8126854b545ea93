"""Values that can be read, but were probably not meant that way."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from confrun.data.extremes import are_extreme
from confrun.data.ids import names_ids, names_sites
from confrun.data.visits import distinct_values
from confrun.errors import some
from confrun.settings.base import folded

MISSING_CODES = frozenset([-99999, -9999, -999, -99, -9, -1, 99, 999, 9999, 99999])
"""Codes so common that one is enough, even among thousands of features."""
OTHER_CODES = frozenset(
    sign * code
    for sign in (1, -1)
    for digits in range(2, 8)
    for nines in [10**digits - 1]
    for code in (*(nines // 9 * digit for digit in (5, 6, 7, 8, 9)), nines - 1, nines - 2)
) | {-8, -7, -4, -3, -2, 99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99}
CODE_DISTANCE = 1.5  # how far a code lies from the other values, in multiples of their range
CODE_STEPS = 5  # or, if it is negative or repeated, in multiples of the step between them
UNIT_GAP = 50  # the least ratio between the nearest values in two units
UNIT_SPREAD = 10  # the largest ratio between values in one unit
MAX_CHANCE = 1e-4  # that a table's values near 0 pass for another unit
MAX_YEARS = 110
MONTH_STEPS = 8  # the least gap between years and months, in multiples of the step between months
MIN_VALUES = 5
MIN_TIED = 3
MIN_EVENNESS = 0.99  # of a counter: its correlation with the row; a sorted normal sample's is 0.98

MAX_TARGET_CODES = 10
MAX_LEVELS = 20
MAX_GROUPS = 200
_CODES = np.array(sorted(MISSING_CODES | OTHER_CODES), float)

Sites = Callable[[], pd.DataFrame]
"""Returns the columns that may say where each person was seen."""


class Suspect(NamedTuple):
    """A doubt, which matters only if the study has people from each of its `groups`."""

    cause: str
    groups: tuple[pd.Index, ...]


def feature_suspects(column: pd.Series, columns: int) -> list[Suspect]:
    """Find undeclared missing codes and mixed units in one of a table's many `columns`."""
    if not may_be_suspect(column.to_numpy()[None])[0]:
        return []
    return code_suspects(column) or [*_units(column, np.unique(column.dropna()), columns)]


def may_be_suspect(numbers: np.ndarray) -> np.ndarray:
    """Say for (columns, rows) where `feature_suspects` can find anything.

    A code is at one end. Two units leave a gap around the ends' geometric mean.
    """
    low, high = np.fmin.reduce(numbers, axis=1), np.fmax.reduce(numbers, axis=1)
    gapped = (low > 0) & (low * UNIT_GAP <= high)
    width = np.sqrt(UNIT_GAP / UNIT_SPREAD)
    for column in np.flatnonzero(gapped):
        cells, middle = numbers[column], np.sqrt(low[column] * high[column])
        gapped[column] = not ((cells > middle / width) & (cells < middle * width)).any()
    return gapped | np.isin([low, high], _CODES).any(axis=0)


def code_suspects(column: pd.Series) -> list[Suspect]:
    """Find the commonest missing codes, far outside a column's other values."""
    values, counts = np.unique(distinct_values(column).dropna(), return_counts=True)
    codes = np.isin(values, [*MISSING_CODES]) | (
        np.isin(values, _CODES) & (counts > 1) & (abs(values) > 100)
    )
    return _codes(column, _outside(values, codes), values)


def suspects(column: pd.Series, sites: Sites = pd.DataFrame) -> list[Suspect]:
    """Find the same, and more, in a target or a confound."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return list(_synonyms(column))
    cells = distinct_values(column).to_numpy()
    values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    if len(values) < MIN_VALUES:
        small = abs(values) <= MAX_LEVELS
        codes = values[~small & np.isin(values, [*MISSING_CODES])].tolist()
        return _codes(column, codes, values) if 2 <= small.sum() == len(values) - len(codes) else []
    codes = np.isin(values, _CODES) & ((abs(values) > 100) | (values < 0) | (counts > 1))
    codes |= np.isin(values, [*MISSING_CODES])
    tied = (counts >= MIN_TIED) & (np.mean(counts > 1) < 0.2)
    possible = values[(codes | tied) & (values != 0) & ((values != -1) | (values[1] > 1))]
    found = {*_outside(values, codes), *_far_codes(cells, possible), *_zeros(column, values)}
    found |= {*_apart(values, counts, codes)}
    if np.mean(values % 1 > 0) > 0.8:  # among fractions, no one repeats 888 by chance
        found |= {*values[codes & tied & (abs(values) > 100)]}
    return (
        _codes(column, sorted(found), values)
        or [units for units in _units(column, values, 1) if not _is_stray(column, units)]
        or [*_months(column, values, sites)][:1]
    )


def may_be_codes(column: pd.Series) -> bool:
    """Say whether a confound's numbers could as well be a site's code as an amount."""
    values, counts = _whole_values(column)
    if not 3 <= len(values) <= MAX_GROUPS or counts.max() == 1:
        return False
    repeated = np.mean(counts > 1) >= 0.5
    if np.isin([0, 1], values).any() and values[1] >= 0:
        return bool(repeated or values[-1] <= 2 * len(values))
    if names_sites(str(column.name)):
        return bool(repeated)
    return bool(repeated and len(values) <= MAX_LEVELS and not _is_age(column))


def may_be_classes(target: pd.Series) -> bool:
    """Say whether a target's numbers could as well be diagnoses as a score."""
    values, counts = _whole_values(target)
    return 3 <= len(values) <= MAX_TARGET_CODES and counts.max() > 1


def _whole_values(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct values and their counts; none unless all are whole numbers."""
    cells = distinct_values(column).dropna().to_numpy() if column.dtype == float else np.empty(0)
    return np.unique(cells[:0] if (cells % 1).any() else cells, return_counts=True)


def _is_age(column: pd.Series) -> bool:
    return bool(re.search(r"(?i:(?<![a-z])age)|[a-z]Age", str(column.name)))


def _outside(values: np.ndarray, codes: np.ndarray) -> list[float]:
    """Return the `codes` among the sorted values that lie far outside the others' range."""
    rest = values[~codes]
    if len(rest) < MIN_VALUES - 1:
        return []
    low, high = rest[0], rest[-1]
    far = np.maximum(low - values, values - high) > CODE_DISTANCE * (high - low)
    return values[far & ((values != -1) | (low > 1))].tolist()


def _apart(values: np.ndarray, counts: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the `codes` beyond a plain gap: the only negative values, or repeated high ones."""
    rest = values[~codes]
    if len(rest) < 2 * MIN_VALUES:
        return values[:0]
    span = rest[-1] - rest[0]
    gap = CODE_STEPS * span / (len(rest) - 1)
    below = (values < min(0, rest[0] - gap)) & (rest[0] >= 0) & (rest[-1] > 1)
    return values[below | ((values > rest[-1] + max(gap, span / 4)) & (counts > 1))]


def _far_codes(cells: np.ndarray, possible: np.ndarray) -> np.ndarray:
    """Return the `possible` codes that are extreme, though a few wrong values may lie as far."""
    others = np.isfinite(cells) & ~np.isin(cells, possible)
    if not (len(possible) and others.any()):
        return possible[:0]
    low, high = np.quantile(cells[others], [0.02, 0.98])
    apart = np.maximum(low - cells, cells - high) > (high - low) / 2
    return np.unique(cells[~others & apart & are_extreme(cells, others)])


def _zeros(column: pd.Series, values: np.ndarray) -> list[float]:
    """Return 0 if it stands among sizes that are nowhere near it, such as head sizes or ages."""
    sizes = column[column > 0]
    if 0 not in values or sizes.nunique() < 2 * MIN_VALUES or (column < 0).mean() > 0.1:
        return []
    low, first, middle, third = sizes.quantile([0.02, 0.25, 0.5, 0.75])
    is_score = values[-1] <= 100 and not (values % 1).any()
    apart = low > middle / 2 and middle > 3.3 * (third - first) and not is_score
    return [0] if apart or (_is_age(column) and sizes.min() > max(4, np.ptp(sizes) / 5)) else []


def _codes(column: pd.Series, codes: list[float], values: np.ndarray) -> list[Suspect]:
    rest = values[~np.isin(values, codes)]
    return [
        Suspect(
            f"{code:.10g} ({some(holders, 3)}) looks like a code for a missing value, since the "
            f"rest lie from {rest[0]:g} to {rest[-1]:g}. Write n/a there.",
            (holders,),
        )
        for code in codes
        for holders in [column.index[column == code]]
    ]


def _units(column: pd.Series, values: np.ndarray, columns: int) -> Iterator[Suspect]:
    if len(values) < MIN_VALUES or values[0] <= 0:
        return
    cut = int(np.argmax(np.diff(np.log(values)))) + 1
    small, large = values[:cut], values[cut:]
    tight = small[-1] < UNIT_SPREAD * small[0] and large[-1] < UNIT_SPREAD * large[0]
    apart = tight and large[0] >= UNIT_GAP * small[-1]
    if apart and columns * _chance_near_zero(large) ** len(small) < MAX_CHANCE:
        yield _two_units(column, column <= small[-1], column > small[-1], "mL and mm³")


def _is_stray(column: pd.Series, units: Suspect) -> bool:
    """One far value that no unit's prefix explains, as of a failed registration, is only named."""
    small, large = (column[group] for group in units.groups)
    thousands = np.log10(large.median() / small.median()) / 3
    named = min(len(small), len(large)) == 1 and are_extreme(column.to_numpy()).any()
    return bool(named and abs(thousands - round(thousands)) > 0.1)


def _chance_near_zero(values: np.ndarray) -> float:
    """Return about how likely a sample like this holds a value that is `UNIT_GAP` times smaller."""
    if len(values) < 3:
        return 0
    n, spread = len(values), values.std(ddof=1)
    density = 0.4 * (1 + (values.mean() / spread) ** 2 / n) ** (-n / 2)  # Student's t
    return n * density * values[0] / UNIT_GAP / spread


def _months(column: pd.Series, values: np.ndarray, sites: Sites) -> Iterator[Suspect]:
    """Some values are too high for years, and a twelfth of them is like the others.

    They lie beyond a gap, or at certain sites. More is asked of a column that is not named an age,
    or in which all could be years.
    """
    too_old = values[-1] > MAX_YEARS
    is_age = _is_age(column) and too_old
    if not (0 <= values[0] <= MAX_YEARS and values[-1] < 12 * MAX_YEARS):
        return
    if not (too_old or _is_age(column)):
        return
    years = values[: np.searchsorted(values, MAX_YEARS, "right") + 1]
    gaps = years[1:] / np.maximum(years[:-1], 1)
    # Between the youngest of a column that is all in months, large ratios are chance.
    steps = np.diff(years) * np.arange(len(values) - 1, 0, -1)[: len(gaps)]
    gaps[(years[1:] <= MAX_YEARS) & (steps < MONTH_STEPS * (values[-1] - years[1:]))] = 0
    # Each guess at who is in months, with the least ratio between the two groups' medians.
    guesses: list[tuple[pd.Series, float]] = []
    if gaps.max() > (1.3 if is_age else 2):
        guesses.append((column > years[np.argmax(gaps)], 3))
    if is_age:
        for _, site in sites().items():
            too_high = (column > MAX_YEARS).groupby(site.to_numpy()).mean()
            guesses.append((site.isin(too_high.index[too_high > 0.1]) & column.notna(), 1.5))
        guesses.append((column > MAX_YEARS, 6))
    for group, ratio in guesses:
        small, large = column[~group].dropna(), column[group]
        if min(len(small), len(large)) < (2 if is_age else 2 * MIN_VALUES):
            continue
        low, high = (small.min() / 2, small.max() * 2) if is_age else small.quantile([0.1, 0.9])
        tight = is_age or small.max() < UNIT_SPREAD * small.min()
        alike = low <= large.median() / 12 <= high and small.max() <= MAX_YEARS
        if tight and alike and large.median() > ratio * small.median():
            yield _two_units(column, ~group & column.notna(), group, "years and months")


def _two_units(column: pd.Series, small: pd.Series, large: pd.Series, units: str) -> Suspect:
    sides = column[small], column[large]
    ranges = [f"{s.min():.7g} to {s.max():.7g} for {some(s.index, 3)}" for s in sides]
    return Suspect(
        f"the values seem to be in two units, such as {units}: {ranges[0]}, but {ranges[1]}. "
        "Convert them to one unit.",
        tuple(side.index for side in sides),
    )


def _synonyms(column: pd.Series) -> Iterator[Suspect]:
    levels = list(column.cat.categories)
    first: dict[str, str] = {}
    letters = {folded(level): level for level in levels if len(level) == 1 and level.isalpha()}
    for level in levels:
        plain = re.sub(r"^0+(?=[0-9]+$)|\.$|(?<=[^\W\d])[ _-]+(?=\w)", "", folded(level))
        other = first.setdefault(plain, level)
        if other == level and len(plain) > 2 and plain.isalpha():
            other = letters.get(plain[0], level)
        if other != level:
            yield Suspect(
                f"{other!r} and {level!r} look like one value spelt in two ways. Keep one.",
                (column.index[column == other], column.index[column == level]),
            )


def row_counters(numbers: np.ndarray, names: Sequence[str]) -> list[str]:
    """Return the columns of (columns, rows) for which `numbers_rows` holds."""
    whole = np.flatnonzero(~(numbers[:, :MIN_VALUES] % 1 > 0).any(axis=1)).tolist()
    return [names[column] for column in whole if numbers_rows(numbers[column], names[column])]


def numbers_rows(cells: np.ndarray, name: str) -> bool:
    """Say whether numbers (rows,), in the file's order, count the rows and measure nothing.

    Rows may have been dropped, sorted or stacked since. A measure in whole numbers would have
    ties, unless its range is wide. Sorted, it would not rise evenly from 0.
    """
    cells = cells[~np.isnan(cells)]
    if len(cells) < MIN_VALUES or (cells != np.floor(cells)).any():
        return False
    steps = np.diff(cells)
    if np.mean(steps == 1) > 0.5 + 2 / len(cells):
        return True
    if len(cells) <= 10 or any(len(np.unique(c)) < len(c) for c in (cells[:500], cells)):
        return False
    even = abs(np.corrcoef(cells, np.arange(len(cells)))[0, 1]) > MIN_EVENNESS
    even &= 0 <= cells.min() < cells.max() / 5 or np.ptp(steps) == 0
    in_order = (steps > 0).all() or (steps < 0).all()
    counting = names_ids(name) or (in_order and (even or np.median(abs(steps)) <= 3))
    return bool(counting or np.log1p(-np.arange(len(cells)) / (np.ptp(cells) + 1)).sum() < -14)
