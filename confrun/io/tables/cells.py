"""A column of text to numbers or levels. `place` starts each message: "people.csv, column age"."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import product
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from confrun.errors import InputError, some
from confrun.settings.base import folded, label

Kind = Literal["number", "category"]

MISSING = ("", "n/a", "na", "nan", "#n/a", "<na>", "null", ".", "#null!")
NUMBER = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"
MARKS = ".,' \xa0\u202f"  # between the digits of a number: decimal marks and thousands separators
DRESSED_NUMBER = rf"[<>~]? ?[+\-−]?[0-9][0-9{MARKS}]*(\+|[^0-9+-]{{0,8}})"
MAX_NUMBER = 1e30
_MISSING = pa.array(  # in every letter case
    ["".join(case) for word in MISSING for case in product(*({c, c.upper()} for c in word))],
    pa.large_string(),
)
_NULL = pa.scalar(None, pa.large_string())
_TO_FLOAT = pc.CastOptions(pa.float64())


def is_missing(cells: pd.Series) -> pd.Series:
    """Say which cells are empty, or say so in a way that needs no declaration."""
    return cells.isna() if cells.dtype == float else cells.isna() | cells.str.lower().isin(MISSING)


def replaced(cells: pd.Series, values: Mapping[str, str | None]) -> pd.Series:
    """Replace values, in any letter case and however a number is written; None empties a cell."""
    if not values:
        return cells
    new = {identity(old): value or "" for old, value in values.items()}
    numbers = parsed(cells)
    possible = ~np.isfinite(numbers) | np.isin(numbers, [k for k in new if isinstance(k, float)])
    if any(isinstance(key, str) and re.fullmatch(NUMBER, key) for key in new):
        possible[:] = True
    if not possible.any():
        return cells
    found = (cell for cell in cells[possible].dropna().unique() if identity(cell) in new)
    changes = {cell: new[identity(cell)] for cell in found}
    changed = cells.isin(list(changes))
    return (
        cells.mask(changed, cells[changed].map(changes).astype(cells.dtype)) if changes else cells
    )


def typed(cells: pd.Series, place: str, kind: Kind | None = None) -> pd.Series:
    """Return numbers if the cells look like numbers, and levels otherwise, unless `kind` says."""
    if kind is None:
        kind = "number" if looks_numeric(cells) else "category"
    return to_numbers(cells, place) if kind == "number" else to_levels(cells, place)


def looks_numeric(cells: pd.Series) -> bool:
    """Say whether any cell is a number, or most of many values are numbers with units."""
    values = cells[~is_missing(cells)].drop_duplicates()
    dressed = len(values) > 5 and values.str.fullmatch(DRESSED_NUMBER).mean() > 0.5
    return bool(values.empty or dressed or values.str.fullmatch(NUMBER).any())


def to_numbers(cells: pd.Series, place: str) -> pd.Series:
    """Return float64, NaN where missing. Anything else that is not a number is refused."""
    numbers = parsed(cells)
    if (odd := abs(numbers) > MAX_NUMBER).any():
        raise _not_numbers(cells[odd], place)
    return pd.Series(numbers, index=cells.index, name=cells.name, copy=False)


def are_not_numbers(cells: pd.Series) -> np.ndarray:
    """Say which cells `to_numbers` would refuse."""
    return abs(parsed(cells)) > MAX_NUMBER


def to_levels(cells: pd.Series, place: str = "", spellings: Collection[str] = ()) -> pd.Series:
    """Return a sorted categorical. Values that differ only in letter case are one level.

    A level is spelt as in `spellings` if it is there, and otherwise as most cells spell it.
    """
    counts = cells[~is_missing(cells)].value_counts()
    labels = {cell: label(cell) for cell in counts.index}
    if garbled := [text for text in labels.values() if re.search(r"[\x00-\x08\x0e-\x1f]", text)]:
        raise InputError(f"{place}: {garbled[0]!r} holds a control character. Remove it.")
    written: Counter[str] = Counter()
    for cell, count in counts.items():
        written[labels[cell]] += count
    levels: dict[str, str] = {}
    for text in sorted(written, key=lambda text: (-written[text], text)):
        levels.setdefault(folded(text), text)
    levels |= {folded(text): text for text in reversed([*spellings]) if folded(text) in levels}
    values = cells.map({cell: levels[folded(text)] for cell, text in labels.items()})
    return values.astype(pd.CategoricalDtype(sorted(levels.values(), key=_order)))


def parsed(cells: pd.Series) -> np.ndarray:
    """Return each cell's number: NaN if it is missing, and infinity if it is other text."""
    return parsed_text(pa.array(cells.array, pa.large_string()))


def parsed_text(text: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """The same as `parsed`, for Arrow's arrays."""
    with suppress(pa.ArrowInvalid):
        return _floats(text)
    text = pc.if_else(pc.is_in(text, _MISSING), _NULL, text)
    with suppress(pa.ArrowInvalid):
        return _floats(text)
    text = pc.replace_substring(text, "−", "-")
    return _floats(pc.if_else(pc.match_substring_regex(text, f"^({NUMBER})$"), text, "inf"))


def _floats(text: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return pc.cast(text, options=_TO_FLOAT).to_numpy(zero_copy_only=False)


def identity(text: str) -> str | float:
    """Return what two spellings of one value share. A leading zero makes a code of a number."""
    is_number = re.fullmatch(NUMBER, text) and not re.match(r"0[0-9]", text)
    return float(text) if is_number else folded(text)


def _order(level: str) -> tuple[bool, float, str]:
    is_number = re.fullmatch(NUMBER, level) is not None
    return not is_number, float(level) if is_number else 0, folded(level)


def _not_numbers(cells: pd.Series, place: str) -> InputError:
    row = "row " if cells.index.name == "row" else ""
    examples = [f"{cell[:30]!r} ({row}{index})" for index, cell in cells.drop_duplicates().items()]
    remedy = (
        "Write every number with the same decimal mark and no thousands separator."
        if cells.str.fullmatch(f"[+-]?[0-9]+([{MARKS}][0-9]+)+").all()
        else "Correct the table; or in a study file, list a missing-value code under "
        "`participants.missing`, give a number under `recode`, as in `{age: {89+: 89}}`, or make "
        "it a category under `types`. In `audit`, --missing takes a code."
    )
    return InputError(f"{place}: not a number: {some(examples, 3)}. {remedy}")
