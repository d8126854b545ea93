"""A study's tables: finding their files, and reading columns from all of them."""

import glob
import os
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path

import pandas as pd

from confrun.config.entries import TableEntry, as_tables, substitute
from confrun.config.load import StudyFile
from confrun.data.visits import (
    are_scans,
    on_scans,
    person_ids,
    spelt_like,
)
from confrun.errors import InputError, collected, raise_any, some
from confrun.extraction.joins import Part, id_problems, joined, once, stacks_of
from confrun.extraction.keyed_table import KeyedTable
from confrun.settings.base import Place, folded


def table_paths(
    file: StudyFile, entries: Sequence[str | TableEntry], place: Place
) -> list[list[Path]]:
    """Return each pattern's files; a pattern that matches none is a problem."""
    patterns = [entry.path for entry in as_tables(entries)]
    found = [expand(file, pattern) for pattern in patterns]
    raise_any(
        f"{file.at(*place, number)}: no file matches {file.resolve(pattern)}. "
        "Paths start at `root`, or else at the study file's folder."
        for number, pattern in enumerate(patterns)
        if not found[number]
    )
    return found


def open_tables(
    file: StudyFile,
    entries: Sequence[str | TableEntry],
    place: Place,
    wanted: Collection[str] = (),
    ids: pd.Index | None = None,
) -> "Tables":
    """Read the headers of a study's tables. The `wanted` columns help to choose a sheet.

    `ids` are the participant table's, where these are other tables.
    """
    opened: list[list[KeyedTable]] = []
    problems: list[str] = []
    for entry, paths in zip(as_tables(entries), table_paths(file, entries, place), strict=True):
        opened.append([])
        for path in paths:
            with collected(problems):
                opened[-1].append(KeyedTable(path, entry, file.settings.participants, wanted))
    raise_any(problems)
    return Tables(opened, ids)


class Tables:
    """Tables whose headers have been read. The files of one entry are stacked."""

    def __init__(self, entries: list[list[KeyedTable]], ids: pd.Index | None = None) -> None:
        self.entries, self._ids = entries, ids
        self._unscanned: dict[str, int] = {}
        self.names: dict[str, str] = {}
        for table in self.files:
            for key, name in zip(table.keys.values(), table.columns.values(), strict=True):
                self.names.setdefault(key, name)

    @property
    def files(self) -> list[KeyedTable]:
        """Every file, in the order given."""
        return [table for entry in self.entries for table in entry]

    @property
    def notes(self) -> list[str]:
        """A line for each count of rows that reading left out."""
        return [note for table in self.files for note in table.notes] + [
            f"{name}: left out {count:,} of its people, who have no scan."
            for name, count in self._unscanned.items()
            if count
        ]

    @cached_property
    def scans(self) -> pd.Index | None:
        """Every scan, with each visit spelt as it first stands; None if the rows are people."""
        if self._ids is not None:
            return self._ids if are_scans(self._ids) else None
        if not (own := [table.read([]).index for table in self.files if table.has_visits]):
            return None
        ids = own[0].append(own[1:])
        return spelt_like(ids, ids[:0]).unique()

    @property
    def sources(self) -> str:
        """The files' names, for a message."""
        return some((table.path.name for table in self.files), 3)

    def place(self, column: str) -> str:
        """Return the start of a message about a column: "people.csv, column age"."""
        holders = {t.path.name: None for t in self.files if folded(column) in t.held}
        return f"{some(holders, 3) or self.sources}, column {column}"

    def read(
        self, columns: Sequence[str], *, everyone: bool, only: Collection[str] | None = None
    ) -> pd.DataFrame:
        """Return text by id, under the columns' folded names; NaN where a row is absent.

        With `everyone`, tables that have none of the columns still add their people. `only` takes
        some of the columns, for the same people.
        """
        return self._read(columns, everyone, only, numeric=False)

    def numbers(self, columns: Sequence[str]) -> pd.DataFrame:
        """Return the same as floats: NaN where a cell is missing, and infinity for other text."""
        try:
            return self._read(columns, False, None, numeric=True)
        except InputError:
            self.read(columns, everyone=False)  # fails too, and quotes cells as they are written
            raise

    def _read(
        self, columns: Sequence[str], everyone: bool, only: Collection[str] | None, numeric: bool
    ) -> pd.DataFrame:
        wanted, problems = {folded(column) for column in columns}, list[str]()
        taken = wanted if only is None else {folded(column) for column in only}
        parts: list[Part] = []
        for entry in self.entries:
            read = []
            for table in entry:
                asked = table.held & wanted
                if asked or everyone:
                    chosen = [i for i, key in table.keys.items() if key in taken]
                    with collected(problems):
                        cells = self._cells(table, chosen, numeric)
                        read.append(Part(table.path.name, cells, asked))
            if read and not any(len(part.cells) for part in read):
                problems.append(entry[0].why_empty())
            with collected(problems):
                parts += stacks_of([part for part in read if len(part.cells)], self.names)
        raise_any(problems)
        return joined(parts)

    def _cells(self, table: KeyedTable, positions: list[int], numeric: bool) -> pd.DataFrame:
        scans, cells = self.scans, table.read(positions, numeric)
        if scans is not None and table.has_visits:
            cells = on_scans(cells, scans)
        try:
            cells = once(str(table.path), cells)
        except InputError as error:
            raise InputError(f"{error} {table.remedy_for_repeats()}") from None
        if scans is not None and not table.has_visits and len(cells):
            persons = person_ids(scans)
            self._unscanned[table.path.name] = len(cells.index.difference(persons))
            stacked = any(table in entry and entry[1:] for entry in self.entries)
            if not stacked or self._unscanned[table.path.name] < len(cells):
                raise_any(id_problems("the table of scans", persons, table.path.name, cells.index))
            cells = on_scans(cells, scans)
        cells.columns = pd.Index([table.keys[position] for position in positions])
        return cells


def expand(file: StudyFile, pattern: str) -> list[Path]:
    """Return the files that a pattern matches, sorted, but for Excel's `~$` lock files."""
    if os.path.isfile(exact := file.resolve(pattern)):  # noqa: PTH113 (false for overlong names)
        return [exact]
    wild = substitute(pattern, file.at(), quote=glob.escape)
    found = (file.root / name for name in glob.glob(wild, root_dir=file.root, recursive=True))  # noqa: PTH207
    return sorted({path for path in found if path.is_file() and not path.name.startswith("~$")})
