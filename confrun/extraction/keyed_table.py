"""One table of a study: which rows are read, and whose they are."""

import re
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from confrun.config.entries import TableEntry
from confrun.config.schema import Participants
from confrun.data.ids import UNNAMED, are_row_numbers, names_ids
from confrun.data.visits import (
    scan_ids,
)
from confrun.errors import InputError, raise_any, some
from confrun.io.tables.cells import MISSING, is_missing, replaced, to_levels, to_numbers
from confrun.io.tables.layout import same_name
from confrun.io.tables.reader import TableFile, column_hint
from confrun.settings.base import folded
from confrun.settings.cohorts import Condition, is_among

MAX_OCCASIONS = 20
MAX_ID_POSITION = 5
MAX_SEARCHED = 200  # columns, for one that tells a person's rows apart
_OCCASION_NAME = r"(?i)ses|visit|viscode|event|wave|time|instance|run"


def cleaned(cells: pd.Series, name: str, settings: Participants) -> pd.Series:
    """Empty the cells that hold the user's missing codes, and apply `recode`."""
    if not (settings.recode or settings.missing):
        return cells
    recode = {folded(column): values for column, values in settings.recode.items()}
    emptied: dict[str, str | None] = dict.fromkeys(missing_codes(name, settings))
    return replaced(cells, emptied | recode.get(folded(name), {}))


def missing_codes(name: str, settings: Participants) -> list[str]:
    """Return the user's own codes for a missing value in one column."""
    if isinstance(settings.missing, list):
        return settings.missing
    own = (codes for column, codes in settings.missing.items() if folded(column) == folded(name))
    return next(own, [])


class KeyedTable:
    """One file of an entry under `tables`.

    `columns` are its names by position, but for the id, and `keys` are those names folded.
    """

    def __init__(
        self, path: Path, entry: TableEntry, settings: Participants, wanted: Collection[str] = ()
    ) -> None:
        self.path, self._entry, self._settings = path, entry, settings
        self._key = settings.id if entry.id is None else entry.id
        self._file = TableFile(path, self._key, entry.sheet, [*wanted, *entry.where])
        names = self._file.names
        named = [i for i, name in enumerate(names) if same_name(name, self._key)]
        if entry.id is not None and not named:
            raise self._no_column(entry.id)
        self._id, self._id_is_named = (named[0], True) if named else (0, False)
        self.id_name = names[self._id] or self._key
        self._visit = self._visit_position()
        self.has_visits = self._visit is not None or entry.pattern_visit is not None
        self.columns = {
            i: name
            for i, name in enumerate(names)
            if i not in (self._id, self._visit) and not UNNAMED.fullmatch(name)
        }
        self.keys = {position: folded(name) for position, name in self.columns.items()}
        self.held = frozenset(self.keys.values())
        self.notes: list[str] = []
        self.without_id = 0

    def read(self, positions: list[int], numeric: bool = False) -> pd.DataFrame:
        """Return these columns of the rows that the entry keeps, by id, in the file's order."""
        conditions = {self._position(name): rule for name, rule in self._entry.where.items()}
        text, numbers = ([], positions) if numeric else (positions, [])
        cells, matrix = self._file.read_with_numbers([self._id, *conditions, *text], numbers)
        if cells.empty:
            raise InputError(f"{self.path} has no ids. Name their column under `participants.id`.")
        self.notes = []
        ids = cells.iloc[:, 0]
        for number, (position, rule) in enumerate(conditions.items(), 1):
            ids = ids[self._meets(cells.iloc[:, number].loc[ids.index], position, rule)]
        self._count(len(cells) - len(ids), "that `where` does not keep")
        real = self._without_placeholders(ids)
        self.without_id = len(ids) - len(real)
        self._count(self.without_id, "whose id is listed under `missing`")
        self._check_ids(ids := real)
        visits = None if self._visit is None else self._file.read([self._visit]).iloc[:, 0]
        if self._entry.id_pattern:
            parts = ids.str.extract(self._entry.id_regex)
            ids, visits = parts["id"], parts.get("visit", visits)
            self._count(ids.isna().sum(), f"whose id does not fit {self._entry.id_pattern}")
            ids = ids.dropna()
        if numeric:
            names = [self.columns[position] for position in positions]
            values = pd.DataFrame(matrix.T, cells.index, names, copy=False)
        else:
            values = cells.iloc[:, 1 + len(conditions) :]
        values = values if len(ids) == len(cells) else values.loc[ids.index]
        people = pd.Index(_composed(ids), name="participant_id")
        if visits is not None:
            people = scan_ids(people, self._labels(visits.reindex(ids.index, fill_value="")))
        values.index = people
        return values

    def why_empty(self) -> str:
        """Say why no row is left, with what the columns that decide it hold."""
        positions = dict.fromkeys([*map(self._position, self._entry.where), self._id])
        held = "; ".join(
            f"{name or 'the first column'} holds {some(cells.unique())}"
            for name, cells in self._file.read([*positions]).items()
        )
        return f"{self.path}: its `where`, `id_pattern` or `missing` leaves no row: {held}."

    def remedy_for_repeats(self) -> str:
        """Suggest `visit`, or a `where`, on a column that tells the rows of one person apart."""
        cells = self.read([*self.columns][:MAX_SEARCHED])
        visit, first = (
            "run" if self.has_visits else "session",
            "1" if self.has_visits else "baseline",
        )
        for name, column in cells.items():
            apart = not pd.MultiIndex.from_arrays([cells.index, column]).has_duplicates
            if apart and column.nunique() <= MAX_OCCASIONS and re.search(_OCCASION_NAME, name):
                visit, first = name, column.iloc[0]
                break
        entry = f"{{path: {self._entry.path}, where: {{{visit}: [{first}]}}}}"
        owner = "this table's keys" if self._settings.visit else "`participants`"
        every = f"If the rows are scans, write `visit: {visit}` under {owner} to use them all "
        every += f"(in `audit`, --visit {visit}). "
        guessed = f" It has no column {self._key}, so its first, {self.id_name}, gave the ids."
        return (
            f"{'' if self.has_visits else every}"
            f"To choose rows, write the table as `{entry}`. If the id is a placeholder, list it "
            f"under `participants.missing`.{'' if self._id_is_named else guessed}"
        )

    def _visit_position(self) -> int | None:
        entry, visit = self._entry, self._settings.visit
        if entry.pattern_visit not in (None, visit) or (entry.visit and not visit):
            name = entry.pattern_visit or entry.visit
            raise InputError(
                f"{self.path}: the table's keys take {name} for the visit. Write `visit: {name}` "
                "under `participants`; in `id_pattern`, `*` stands for any other text."
            )
        names = enumerate(self._file.names if visit else ())
        found = next((i for i, name in names if same_name(name, entry.visit or visit or "")), None)
        if found is None and entry.visit:
            raise self._no_column(entry.visit)
        if found == self._id:
            raise InputError(
                f"{self.path}: {self.id_name} cannot hold both the ids and the visits. Name the "
                "column of people under `participants.id`."
            )
        return found

    def _labels(self, cells: pd.Series) -> pd.Series:
        if (broken := cells.str.contains(r"[\x00-\x1f]")).any():
            raise InputError(
                f"{self.path}: row {some(cells.index[broken])} has a line break or a control "
                "character in its visit. Remove it."
            )
        if (empty := is_missing(cells)).any():
            raise InputError(
                f"{self.path}: row {some(cells.index[empty])} has no {self._settings.visit}. Fill "
                "it in, or leave the row out with the table's `where`."
            )
        visit, recode = folded(self._settings.visit or ""), self._settings.recode.items()
        own = next((values for name, values in recode if folded(name) == visit), {})
        return _composed(replaced(cells, {k: v for k, v in own.items() if v}))

    def _count(self, rows: int, which: str) -> None:
        if rows:
            self.notes.append(f"{self.path.name}: left out {rows:,} of its rows, those {which}.")

    def _position(self, name: str) -> int:
        found = (i for i, header in enumerate(self._file.names) if folded(header) == folded(name))
        is_id = same_name(name, self._key) or same_name(name, self._settings.id)
        if (position := next(found, self._id if is_id else None)) is None:
            raise self._no_column(name)
        return position

    def _no_column(self, name: str) -> InputError:
        return InputError(f"{self.path} has no column {name}.{column_hint(name, self._file.names)}")

    def _meets(self, cells: pd.Series, position: int, rule: Condition) -> pd.Series:
        """Ids may be named as the file has them, or as the pattern leaves them."""
        name, place = str(cells.name), f"{self.path}, column {cells.name}"
        if position == self._id and not rule.is_numeric:
            people = cells.str.extract(self._entry.id_regex)["id"]
            kept, dropped = (
                cells.isin(ids) | people.isin(ids) for ids in (rule.in_ or [], rule.not_)
            )
            return ~dropped & (kept | (rule.in_ is None))
        cells = cleaned(cells, name, self._settings)
        values = to_numbers(cells, place) if rule.is_numeric else to_levels(cells, place)
        if not rule.is_numeric:
            _check_spelling(values, rule, place)
        return pd.Series(rule.keeps(values), cells.index)

    def _without_placeholders(self, ids: pd.Series) -> pd.Series:
        """A 999 that is listed for all columns is still someone's id."""
        settings = self._settings
        codes = [*missing_codes(str(ids.name), settings), *missing_codes(settings.id, settings)]
        if isinstance(settings.missing, list):
            codes = [code for code in codes if not code.isdigit()]
        return ids[~ids.str.lower().isin([code.lower() for code in codes])] if codes else ids

    def _has_other_ids(self) -> bool:
        """Say whether another column is named like ids, or is early and holds distinct words."""
        if any(map(names_ids, self.columns.values())):
            return True
        early = self._file.read([self._id, *self.columns][:MAX_ID_POSITION]).iloc[:, 1:]
        return any(c.is_unique and c.str.contains("^[A-Za-z]").all() for _, c in early.items())

    def _check_ids(self, ids: pd.Series) -> None:
        name = self._file.names[self._id]
        faults = {
            "has no id. Fill it in, or remove the row (of units or notes?). To leave such rows "
            f"out, list what they hold under `participants.missing`, as in `{self._settings.id}: "
            '["", n/a]`.': f"^(?i:{'|'.join(map(re.escape, MISSING))})$",
            "has a line break or a control character in its id.": r"[\x00-\x1f]",
            "has an id that a spreadsheet rounded. Format the column as text.": (
                r"^[0-9]\.[0-9]+E\+[0-9]+$"
            ),
        }
        if name:
            faults["repeats the header. Remove the row."] = f"^{re.escape(name)}$"
        text = pa.array(ids.array)
        if pc.any(pc.match_substring_regex(text, "|".join(faults.values()))).as_py():
            raise_any(
                f"{self.path}: row {some(rows)} {cause}"
                for cause, pattern in faults.items()
                if len(rows := ids.index[np.asarray(pc.match_substring_regex(text, pattern))])
            )
        if self._id_is_named or ids.empty:
            return
        if are_row_numbers(ids, name, self._has_other_ids) or (
            ids.str.fullmatch(r"-?\d+\.\d*[1-9]\d*").any()
        ):
            raise InputError(
                f"{self.path} has no column {self._key}, and its first column holds row numbers "
                f"or measurements ({some(ids, 3)}). Name the column of ids under `participants.id` "
                f'or the table\'s own `id`; `id: "{name}"` says that these are the ids. '
                "In `audit`, give --id."
            )


def _composed(cells: pd.Series) -> pd.Series:
    """Spell accents in one way."""
    return (
        cells
        if pc.all(pc.string_is_ascii(pa.array(cells.array))).as_py()
        else cells.str.normalize("NFC")
    )


def _check_spelling(values: pd.Series, rule: Condition, place: str) -> None:
    """One file of a stack may lack a value, but not hold it in another spelling."""
    named = set(map(folded, rule.labels))
    others = [level for level in values.cat.categories if folded(level) not in named]
    for text in rule.labels:
        alike = [level for level in others if _letters(level) == _letters(text)]
        if alike and not is_among(values, [text]).any():
            raise InputError(f"{place}: no row holds {text}. Closest: {alike[0]}.")


def _letters(text: str) -> list[str]:
    return sorted(re.sub(r"[\W_]|(?<![0-9])0+(?=[0-9])", "", folded(text)))
