"""`kind: table`: numeric columns of the user's tables."""

from collections.abc import Callable, Sequence
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from confrun.config.entries import TableEntry
from confrun.config.features import TableFeatures
from confrun.config.load import StudyFile
from confrun.config.schema import Participants
from confrun.data.ids import positions_in
from confrun.data.suspects import feature_suspects, has_suspect_ends, numbers_rows
from confrun.data.unmeasured import failed_cells, is_size
from confrun.errors import InputError, collected, raise_any, some
from confrun.extraction.columns import studied
from confrun.extraction.matrix import Matrix
from confrun.extraction.participants import accepts, doubts, participant_tables
from confrun.extraction.tables import Tables, cleaned, id_problems, open_tables, table_paths
from confrun.extraction.wildcards import select
from confrun.io.tables.cells import (
    DRESSED_NUMBER,
    MAX_NUMBER,
    NUMBER,
    are_not_numbers,
    is_missing,
    parsed,
    to_numbers,
)
from confrun.settings.base import Place, folded

MAX_PROBLEMS = 10


def input_files(file: StudyFile, name: str) -> list[Path]:
    """Return the tables that a feature set is read from."""
    return [path for paths in table_paths(file, *_source(file, name)) for path in paths]


def reading_settings(file: StudyFile, name: str) -> dict[str, object]:
    """Return the keys under `participants` that change how a feature set's tables are read."""
    settings = file.settings.participants
    unused = set() if settings.visit else {"visit"}
    keys = settings.model_dump(include={"id", "visit", "missing", "recode", "accept"} - unused)
    entries, _ = _source(file, name)
    chosen = [
        e.model_dump(exclude={"path", *unused}) if isinstance(e, TableEntry) else None
        for e in entries
    ]
    return keys | {"tables": chosen}


def table_matrix(
    file: StudyFile, name: str, people: pd.DataFrame, say: Callable[[str], None]
) -> tuple[Matrix, bool]:
    """Return the matrix, and whether it may depend on whom the cohorts keep."""
    kept = studied(file.settings, people)
    table = read_table_features(file, name, people.index, kept, say)
    excluded = dict.fromkeys(people.index.difference(table.index), "no row in the table")
    empty, rows = table.isna().to_numpy(), ((row, 0) for row in table.to_numpy())
    matrix = Matrix(table.index.tolist(), table.columns.tolist(), rows, excluded, {"kind": "table"})
    counted = positions_in(table.index, kept) >= 0
    return matrix.screened(empty, file.at("features", name), counted), empty.any()


def read_table_features(
    file: StudyFile,
    name: str,
    ids: pd.Index,
    kept: pd.Index | None = None,
    say: Callable[[str], None] = lambda note: None,
) -> pd.DataFrame:
    """Return (people, features) by sorted id for the `ids` with a row; NaN where a cell is empty.

    A faulty value of someone who is not among the `kept` is missing, and no problem.
    """
    settings = file.settings.participants
    entries, place = _source(file, name)
    own = place[0] == "features"
    tables = (
        open_tables(file, entries, place, _named(file, name), ids)
        if own
        else participant_tables(file)
    )
    columns = select(file, name, list(tables.names.values()))
    text = tables.read(columns, everyone=False)
    source = f"{file.at('features', name)}: the participant table"
    raise_any(id_problems(source, ids, tables.sources, text.index))
    raw = dict(text.items())
    cells = {column: cleaned(raw[folded(column)], column, settings) for column in columns}
    numbers, ends = _parsed_columns([*cells.values()], len(text))
    for note in _empty_failures(numbers.T, columns, tables, settings):
        say(note)
    unread: np.ndarray = ~(abs(ends).max(axis=0) <= MAX_NUMBER)
    doubtful = [*compress(columns, unread)] if _named(file, name) == ["*"] else []
    remarks = [column for column in doubtful if _is_prose(raw[folded(column)])]
    doubted = unread | has_suspect_ends(*ends)
    if 0 < len(remarks) < len(columns):
        say(f"{tables.sources}: {some(remarks)} holds no numbers, so it is no feature.")
        features = ~pd.Index(columns).isin(remarks)
        columns = [*compress(columns, features)]
        numbers, doubted = numbers[features], doubted[features]
    rows = positions_in(ids := ids.sort_values(), text.index)
    people, rows, counters = ids[rows >= 0], rows[rows >= 0].astype(np.intp), []
    problems: list[str] = []
    needed = positions_in(text.index, ids if kept is None else kept) >= 0
    for column, row, is_doubted in zip(columns, numbers, doubted, strict=True):
        if is_doubted:
            empty, row[:] = np.isnan(row), np.nan
            with collected(problems):
                named, at = cells[column].rename(column).mask(empty), tables.place(column)
                row[:] = _numbers(named, needed, at, settings, len(columns))
        if numbers_rows(row, column):
            counters.append(column)
        row[: len(rows)] = row[rows]
    problems += _counters(counters, len(columns), tables, text, settings)
    if problems:
        raise InputError(*_with_remedy(problems, file.at("features", name)))
    for note in tables.notes if own else ():
        say(note)
    return pd.DataFrame(numbers[:, : len(rows)].T, index=people, columns=columns, copy=False)


def _parsed_columns(columns: list[pd.Series], rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers (columns, rows), and each column's least and greatest, (2, columns)."""
    numbers, ends = np.empty((len(columns), rows)), np.empty((2, len(columns)))
    for number, cells in enumerate(columns):
        numbers[number] = found = parsed(cells)
        ends[:, number] = np.fmin.reduce(found), np.fmax.reduce(found)
    return numbers, ends


def _empty_failures(
    numbers: np.ndarray, columns: list[str], tables: Tables, settings: Participants
) -> list[str]:
    """Empty the cells of (people, columns) that FreeSurfer failed to measure, and say so."""
    corners = {name: table.id_name for table in tables.files for name in table.columns.values()}
    sizes = [
        number
        for number, name in enumerate(columns)
        if is_size(name, corners[name]) and not accepts(settings, name)
    ]
    rows, places = np.nonzero(failed_cells(numbers[:, sizes]))
    if not len(rows):
        return []
    numbers[rows, np.take(sizes, places)] = np.nan
    names = some((columns[sizes[place]] for place in np.unique(places)), 3)
    return [
        f"{tables.sources}: a size of 0 or -1 is FreeSurfer's for a region that it did not "
        f"measure, so it is read as missing ({len(rows):,} of the cells of {names}). If it is "
        "meant, list the column under `participants.accept`."
    ]


def _is_prose(cells: pd.Series) -> bool:
    """Say whether a column holds text, and nothing that may stand for a number."""
    values = cells[~is_missing(cells)]
    like_numbers = rf"(?i)\(?({NUMBER}|{DRESSED_NUMBER})|true|false|yes|no|-?inf|#.*"
    return not (values.empty or values.str.fullmatch(like_numbers).any())


def _numbers(
    cells: pd.Series, needed: np.ndarray, place: str, settings: Participants, columns: int
) -> np.ndarray:
    try:
        numbers = to_numbers(cells, place)
    except InputError:
        numbers = to_numbers(cells.mask(are_not_numbers(cells) & ~needed), place)
    found = [] if accepts(settings, str(cells.name)) else feature_suspects(numbers, columns)
    for suspect in found:
        groups = [numbers.index.isin(group) for group in suspect.groups]
        if not (unneeded := [group for group in groups if not needed[group].any()]):
            raise InputError(*doubts(numbers, found, place, settings))
        numbers = numbers.mask(unneeded[0])
    return numbers.to_numpy()


def _counters(
    found: list[str], columns: int, tables: Tables, text: pd.DataFrame, settings: Participants
) -> list[str]:
    """Where most columns look like row numbers, they are ranks."""
    if len(found) > max(3, columns / 2):
        return []
    return [
        f"{tables.place(name)}: it holds row numbers or ids ({some(text[folded(name)].iloc[:4])}, "
        "...), which give away any order in the rows. If it is a measure, write "
        f"`accept: [{name}]` under `participants`."
        for name in found
        if not accepts(settings, name)
    ]


def _named(file: StudyFile, name: str) -> list[str]:
    spec = file.settings.features[name]
    return spec.columns if isinstance(spec, TableFeatures) else []


def _source(file: StudyFile, name: str) -> tuple[Sequence[str | TableEntry], Place]:
    spec = file.settings.features[name]
    if isinstance(spec, TableFeatures) and spec.tables:
        return spec.tables, ("features", name, "tables")
    return file.settings.participants.tables, ("participants", "tables")


def _with_remedy(problems: list[str], place: str) -> list[str]:
    more = len(problems) - MAX_PROBLEMS
    note = f" There are {more} more problems like this." if more > 0 else ""
    *others, last = problems[:MAX_PROBLEMS]
    return [*others, f"{last} If it is no feature, list it under `exclude` ({place}).{note}"]
