"""Values that can be read, but were probably not meant that way."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from confrun.errors import some
from confrun.study.base import folded

MISSING_CODES = np.array([-99999, -9999, -999, -99, -9, -1, 99, 999, 9999, 99999], float)
CODE_DISTANCE = 1.5  # how far a code lies from the other values, in multiples of their range
UNIT_GAP = 50  # the least ratio between the nearest values in two units
UNIT_SPREAD = 10  # the largest ratio between values in one unit
FEWEST_VALUES = 5


def causes(column: pd.Series) -> list[str]:
    """Describe each undeclared missing code, mixed unit or twice-spelt level."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return list(_synonyms(list(column.cat.categories)))
    return list(_odd_numbers(column))


def _odd_numbers(column: pd.Series) -> Iterator[str]:
    cells = column.to_numpy()
    low, high = np.fmin.reduce(cells), np.fmax.reduce(cells)
    if low in MISSING_CODES or high in MISSING_CODES or 0 < low * UNIT_GAP <= high:
        values = np.unique(cells[~np.isnan(cells)])
        if len(values) >= FEWEST_VALUES:
            yield from _codes(column, values)
            yield from _units(column, values)


def _codes(column: pd.Series, values: np.ndarray) -> Iterator[str]:
    rest = values[~np.isin(values, MISSING_CODES)]
    if len(rest) < FEWEST_VALUES - 1:
        return
    low, high = rest[0], rest[-1]
    for code in values[(values < low) | (values > high)]:
        if max(low - code, code - high) > CODE_DISTANCE * (high - low) and (code != -1 or low > 1):
            yield (
                f"{code:g} ({some(column.index[column == code], 3)}) looks like a code for a "
                f"missing value, since the rest lie from {low:g} to {high:g}. "
                "Write n/a there."
            )


def _units(column: pd.Series, values: np.ndarray) -> Iterator[str]:
    if values[0] <= 0:
        return
    cut = int(np.argmax(np.diff(np.log(values)))) + 1
    small, large = values[:cut], values[cut:]
    tight = small[-1] < UNIT_SPREAD * small[0] and large[-1] < UNIT_SPREAD * large[0]
    if tight and large[0] >= UNIT_GAP * small[-1]:
        sides = [
            f"{side[0]:.7g} to {side[-1]:.7g} for {some(column.index[column.isin(side)], 3)}"
            for side in (small, large)
        ]
        yield (
            f"the values seem to be in two units, such as mL and mm³: {sides[0]}, but {sides[1]}. "
            "Convert them to one unit."
        )


def _synonyms(levels: list[str]) -> Iterator[str]:
    first: dict[str, str] = {}
    letters = {folded(level): level for level in levels if len(level) == 1 and level.isalpha()}
    for level in levels:
        plain = re.sub(r"^0+(?=[0-9]+$)|\.$|(?<=[^\W\d])[ _-]+(?=\w)", "", folded(level))
        other = first.setdefault(plain, level)
        if other == level and len(plain) > 2 and plain.isalpha():
            other = letters.get(plain[0], level)
        if other != level:
            yield (
                f"{other!r} and {level!r} look like one value spelt in two ways. Keep one spelling."
            )
