"""Stack and join tables by id. Their cells are all text, or all numbers."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from confrun.data.ids import bare_id, positions_in
from confrun.data.visits import (
    are_scans,
    person_ids,
    visit_problems,
)
from confrun.errors import InputError, raise_any, some
from confrun.io.tables.cells import is_missing, parsed

ROUNDING = 1e-5  # two tables may print one number to different lengths


@dataclass(frozen=True)
class Part:
    """Cells by id, from one file or from a stack of files. Columns have their folded names."""

    source: str
    cells: pd.DataFrame
    asked: frozenset[str]
    """The columns by which it is stacked or joined, though `cells` may hold only some."""


def stacks_of(files: list[Part], names: Mapping[str, str]) -> list[Part]:
    """Stack one pattern's files. Those with other columns must be about the same people."""
    alike: dict[frozenset[str], list[Part]] = {}
    for part in files:
        alike.setdefault(part.asked, []).append(part)
    stacks = []
    for asked, group in alike.items():
        source = some((part.source for part in group), 3)
        cells = pd.concat([joined([part]) for part in group]) if group[1:] else None
        stacks.append(group[0] if cells is None else Part(source, once(source, cells), asked))
    for first, second in combinations(stacks, 2):
        if first.cells.index.intersection(second.cells.index).empty:
            odd = sorted(first.asked ^ second.asked)
            raise InputError(
                f"{first.source} and {second.source} are stacked, but only one has the column "
                f"{some(names[name] for name in odd)}. Give both the same column names."
            )
    return stacks


def once(source: str, cells: pd.DataFrame) -> pd.DataFrame:
    """Keep one row of each id; repeated rows must agree."""
    if pc.count_distinct(pa.array(cells.index.array)).as_py() == len(cells):
        return cells
    again = cells.index.duplicated()
    first, later = cells[~again], cells[again]
    earlier = first.loc[later.index]
    for i, name in enumerate(cells.columns):
        one, other = earlier.iloc[:, i], later.iloc[:, i]
        if (differs := differ(one, other) | (is_missing(one) != is_missing(other)).array).any():
            raise InputError(
                f"{source}: the id {some(later.index[differs].unique())} is repeated, with "
                f"different values of {name} ({one[differs].iloc[0]!r} and "
                f"{other[differs].iloc[0]!r}). Keep one row for each "
                f"{'scan' if are_scans(cells.index) else 'person'}."
            )
    return first


def differ(one: pd.Series, other: pd.Series) -> np.ndarray:
    """Say where two aligned columns both hold a value, and not the same one."""
    a, b = (cells.to_numpy() if cells.dtype == float else parsed(cells) for cells in (one, other))
    close = np.isclose(a, b, rtol=ROUNDING, atol=0) & ((a != np.floor(a)) | (b != np.floor(b)))
    differs = (a != b) & ~close & ~np.isnan(a) & ~np.isnan(b)
    if one.dtype != float and (words := np.isinf(a) & np.isinf(b)).any():
        differs[words] = one[words].str.lower().array != other[words].str.lower().array
    return differs


def joined(parts: list[Part]) -> pd.DataFrame:
    """Join on the id, keeping everyone. A column that is repeated must agree with itself."""
    if len(parts) == 1 and parts[0].cells.columns.is_unique:
        return parts[0].cells
    problems: list[str] = []
    ids = parts[0].cells.index
    for number, part in enumerate(parts[1:], 1):
        earlier = some((other.source for other in parts[:number]), 3)
        problems += id_problems(earlier, ids, part.source, part.cells.index)
        ids = ids.union(part.cells.index, sort=False)
    raise_any(problems)
    every = pd.concat([part.cells.reindex(ids) for part in parts], axis=1)
    sources = [part.source for part in parts for _ in part.cells]
    again = every.columns.duplicated()
    table = every.loc[:, ~again]
    for position in np.flatnonzero(again):
        name, cells = every.columns[position], every.iloc[:, position]
        first = table[name]
        if (differs := differ(first, cells)).any():
            source = next(part.source for part in parts if name in part.cells)
            problems.append(
                f"{source} and {sources[position]} both have a column {name}, with different "
                f"values for {some(ids[differs], 3)} ({first[differs].iloc[0]!r} and "
                f"{cells[differs].iloc[0]!r}). Rename or remove one."
            )
        if (empty := is_missing(first)).any():
            table[name] = first.mask(empty, cells)
    raise_any(problems)
    return table


def id_problems(source: str, ids: pd.Index, other_source: str, others: pd.Index) -> list[str]:
    """Return a problem if two tables spell the same people's ids differently, or share none."""
    visits = [
        f"{cause} If they are the same visits, unite them under `participants.recode`; if not, "
        "leave one out with its table's `where`."
        for cause in visit_problems(source, ids, other_source, others)
    ]
    ids, others = person_ids(ids).unique(), person_ids(others).unique()
    ours = {bare_id(name): name for name in sorted(ids[positions_in(ids, others) < 0].tolist())}
    theirs = sorted(others[positions_in(others, ids) < 0].tolist())
    if pairs := [(ours[bare_id(name)], name) for name in theirs if bare_id(name) in ours]:
        return [
            f"{source} and {other_source} spell {len(pairs)} ids differently, such as "
            f"{pairs[0][0]!r} and {pairs[0][1]!r}. Ids are text: a `sub-`, leading zeros and "
            "letter case all count. Write them in one way, or cut a prefix off with the table's "
            '`id_pattern`, such as "sub-{id}".'
        ]
    if len(theirs) == len(others):
        return [
            f"{source} (ids {some(ids[:2])}) and {other_source} (ids {some(others[:2])}) have no "
            f"id in common. {_no_common_remedy(ids, others)}"
        ]
    return visits


def _no_common_remedy(ids: pd.Index, others: pd.Index) -> str:
    for short, long in ((ids, others), (others, ids)):
        for person in short[:3]:
            if len(person) > 2 and len(holders := long[long.str.contains(person, regex=False)]):
                pattern = holders[0].replace(person, "{id}", 1)
                return (
                    f"Under `tables`, write the one that has {holders[0]} as "
                    f'`{{path: ..., id_pattern: "{pattern}"}}`.'
                )
    return (
        "Check `participants.id`, or the table's own `id`. To stack tables of different people, "
        'match them with one pattern, such as "site*.csv".'
    )
