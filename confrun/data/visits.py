"""Several scans of a person. A row's id is then the person's and the visit's, joined.

Everything that joins, sorts or stores rows by id works on such ids unchanged. Whatever must count
people, or keep a person whole, asks here. Tables part the two again when they are written.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from confrun.errors import some

ID, VISIT = "participant_id", "visit"
_AT = "\u2000at "
"""It reads as ` at `, but starts with a space that Unicode's normal form, and so an id, lacks."""

Ids: TypeAlias = pd.Index | pd.Series | list[Any]
Rows = TypeVar("Rows", pd.DataFrame, pd.Series)


def scan_ids(persons: Iterable[Any], visits: Iterable[Any]) -> pd.Index:
    """Return the ids of these people's scans at these visits."""
    joined = [f"{person}{_AT}{visit}" for person, visit in zip(persons, visits, strict=True)]
    return pd.Index(joined, "str", name=ID)


def are_scans(ids: Ids) -> bool:
    """Say whether ids name scans. Either all of a table's do, or none."""
    first = next(iter(ids[:1]), None)
    return isinstance(first, str) and _AT in first


def person_ids(ids: Ids) -> pd.Index:
    """Return whose each row is."""
    return _part(ids, 0) if are_scans(ids) else pd.Index(ids)


def visit_labels(ids: Ids) -> pd.Index:
    """Return each scan's visit."""
    return _part(ids, 2)


def _part(ids: Ids, place: int) -> pd.Index:
    return pd.Index([scan.partition(_AT)[place] for scan in np.asarray(ids)], "str", name=ID)


def person_codes(ids: Ids) -> np.ndarray | None:
    """Number the rows' people from 0, (rows,); None if the rows are people."""
    return pd.factorize(person_ids(ids))[0] if are_scans(ids) else None


def count_people(ids: Ids) -> int:
    """Count the people among some rows."""
    return person_ids(ids).nunique()


def counted(ids: Ids) -> str:
    """Say `40 people`, or `40 people with 95 scans`."""
    scans = f" with {len(ids):,} scans" if are_scans(ids) else ""
    return f"{count_people(ids):,} people{scans}"


def column_of(people: pd.DataFrame, name: str) -> pd.Series:
    """Return a column. The id's is the frame's index, and names the person."""
    return people[name] if name in people else person_ids(people.index).to_series(people.index)


def families_of(people: pd.DataFrame, family: str | None) -> pd.Series | None:
    """Return what stays whole: the family, or else the person; None if each row stands alone."""
    if family:
        return people[family]
    return person_ids(people.index).to_series(people.index) if are_scans(people.index) else None


def family_codes(people: pd.DataFrame, family: str | None) -> np.ndarray | None:
    """Number the `families_of` from 0."""
    families = families_of(people, family)
    return None if families is None else pd.factorize(families)[0]


def family_by_person(families: np.ndarray | pd.Series | None, ids: pd.Index) -> pd.Series | None:
    """Turn the rows' families, if there are any, into a series with each person's."""
    if families is None:
        return None
    each = pd.Series(np.asarray(families), person_ids(ids))
    return each[~each.index.duplicated()]


def one_scan_each(people: Rows) -> Rows:
    """Keep each person's first row."""
    return people[~person_ids(people.index).duplicated()] if are_scans(people.index) else people


def distinct_values(column: pd.Series) -> pd.Series:
    """Keep a value once for each person, however many of their visits repeat it."""
    if not are_scans(column.index):
        return column
    return column[~pd.MultiIndex.from_arrays([person_ids(column.index), column]).duplicated()]


def by_person(scans: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each person, by their id: a number's mean, and a category's first value."""
    if not are_scans(scans.index):
        return scans
    each = scans.groupby(person_ids(scans.index), sort=False)
    people, numbers = each.first(), scans.select_dtypes(float).columns
    # A number that never changes must stay as it is, which a mean's rounding would not leave it.
    people[numbers] = people[numbers].mask(each[numbers].nunique() > 1, each[numbers].mean())
    return people


def changes(column: pd.Series) -> np.ndarray:
    """Mark the scans (rows,) of those whose value differs between their visits."""
    if not are_scans(column.index):
        return np.zeros(len(column), bool)
    return column.groupby(person_ids(column.index)).transform("nunique").to_numpy() > 1


def bare_visit(label: str) -> str:
    """Return what `ses-01`, `SES1`, `01` and `1.0` have in common."""
    bare = re.sub(r"^(session|ses|visit)[-_ ]?(?=.)|\.0+$", "", label.strip().casefold())
    return re.sub(r"(?<![0-9.])0+(?=[0-9])", "", bare)


def visit_order(ids: Ids) -> np.ndarray:
    """Rank the scans' visits, (rows,), by their labels: `m6` comes before `m12`."""
    padded = visit_labels(ids).str.replace("[0-9]+", lambda number: number[0].zfill(20), regex=True)
    return pd.factorize(padded, sort=True)[0]


def spelt_like(ids: pd.Index, known: pd.Index) -> pd.Index:
    """Spell each visit as the `known` scans do, or else as it first stands among `ids`."""
    labels, spellings = visit_labels(ids), dict[str, str]()
    for label in visit_labels(known).append(labels).unique():
        spellings.setdefault(bare_visit(label), label)
    own = {label: spellings[bare_visit(label)] for label in labels.unique()}
    return scan_ids(person_ids(ids), labels.map(own))


def on_scans(cells: pd.DataFrame, scans: pd.Index) -> pd.DataFrame:
    """Spell a table's visits as `scans` do, or repeat a person's row for each of their scans."""
    if are_scans(cells.index):
        return cells.set_axis(spelt_like(cells.index, scans))
    persons = person_ids(scans)
    known = persons.isin(cells.index)
    return cells.loc[persons[known]].set_axis(scans[known])


def visit_problems(source: str, ids: pd.Index, other: str, others: pd.Index) -> Iterator[str]:
    """Yield a cause if each table has visits that the other lacks: they may be the same ones."""
    if not (are_scans(ids) and are_scans(others)):
        return
    shared = person_ids(ids).intersection(person_ids(others))
    ours, theirs = (visit_labels(each[person_ids(each).isin(shared)]) for each in (ids, others))
    if len(here := ours.difference(theirs)) and len(there := theirs.difference(ours)):
        yield f"{source} has the visit {some(here)}, where {other} has {some(there)}."


def with_visit_column(table: pd.DataFrame) -> pd.DataFrame:
    """Part a result's ids into `participant_id` and `visit`."""
    if ID not in table or not are_scans(ids := table[ID]):
        return table
    table = table.assign(**{ID: person_ids(ids)})
    table.insert(table.columns.get_loc(ID) + 1, VISIT, visit_labels(ids))
    return table


def with_visit_level(frame: pd.DataFrame) -> pd.DataFrame:
    """Part a frame's index of scans into the levels `participant_id` and `visit`."""
    if not are_scans(ids := frame.index):
        return frame
    levels = [person_ids(ids), visit_labels(ids)]
    return frame.set_axis(pd.MultiIndex.from_arrays(levels, names=[ID, VISIT]))


def with_scan_ids(table: pd.DataFrame) -> pd.DataFrame:
    """Undo `with_visit_column`."""
    if not {ID, VISIT} <= set(table):
        return table
    return table.assign(**{ID: scan_ids(table[ID], table[VISIT])}).drop(columns=VISIT)
