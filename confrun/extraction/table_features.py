"""`kind: table`: numeric columns of the user's tables."""

import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from confrun.config.entries import TableEntry
from confrun.config.features import TableFeatures
from confrun.config.load import StudyFile
from confrun.config.schema import Participants
from confrun.data.ids import positions_in
from confrun.data.suspects import feature_suspects, may_be_suspect, row_counters
from confrun.data.unmeasured import failed_cells, is_size
from confrun.errors import InputError, collected, raise_any, some
from confrun.extraction.columns import studied
from confrun.extraction.joins import id_problems
from confrun.extraction.keyed_table import cleaned, missing_codes
from confrun.extraction.matrix import Matrix
from confrun.extraction.participants import accepts, doubts, participant_tables
from confrun.extraction.tables import Tables, open_tables, table_paths
from confrun.extraction.wildcards import select
from confrun.io.tables.cells import (
    DRESSED_NUMBER,
    MAX_NUMBER,
    NUMBER,
    are_not_numbers,
    identity,
    is_missing,
    parsed,
    to_numbers,
)
from confrun.settings.base import Place, folded

MAX_PROBLEMS = 10
BLOCK_CELLS = 2**16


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
    frame = tables.numbers(columns)
    held = frame.index
    rows = positions_in(ids := ids if ids.is_monotonic_increasing else ids.sort_values(), held)
    if np.count_nonzero(rows >= 0) < len(held):
        source = f"{file.at('features', name)}: the participant table"
        raise_any(id_problems(source, ids, tables.sources, held))
    order = frame.columns.get_indexer([*map(folded, columns)])
    numbers = frame.take(order, axis=1).to_numpy().T  # (columns, rows), in the file's order
    numbers.flags.writeable = True
    needed = cache(lambda: positions_in(held, ids if kept is None else kept) >= 0)
    text_of = partial(_text, tables, columns)
    worded = text_of(_empty_codes(numbers, columns, settings))
    cells = {column: cleaned(raw, column, settings) for column, raw in worded.items()}
    doubtful = cells if _named(file, name) == ["*"] else {}
    remarks = [k for k in doubtful if _is_unread(cells[k]) and _is_prose(worded[k])]
    if 0 < len(remarks) < len(columns):
        say(f"{tables.sources}: {some(remarks)} holds no numbers, so it is no feature.")
        features = ~pd.Index(columns).isin(remarks)
        columns, numbers = [*compress(columns, features)], numbers[features]
    problems: list[str] = []
    for number, column in enumerate(columns):
        if column in cells:
            numbers[number] = np.nan
            with collected(problems):
                numbers[number] = _numbers(cells[column], needed(), tables.place(column))
    for note in _empty_failures(numbers.T, columns, tables, settings):
        say(note)
    for number in np.flatnonzero(may_be_suspect(numbers)).tolist():
        values = pd.Series(numbers[number], held, name=columns[number], copy=True)
        numbers[number] = np.nan
        with collected(problems):
            at = tables.place(columns[number])
            numbers[number] = _trusted(values, needed(), at, settings, len(columns))
    counters = row_counters(numbers, columns)
    if len(counters) <= max(3, len(columns) / 2):  # otherwise they are ranks
        problems += _counters(text_of([k for k in counters if not accepts(settings, k)]), tables)
    if problems:
        raise InputError(*_with_remedy(problems, file.at("features", name)))
    for note in tables.notes if own else ():
        say(note)
    return pd.DataFrame(_taken(numbers, rows[rows >= 0]).T, ids[rows >= 0], columns, copy=False)


def _text(tables: Tables, columns: list[str], only: list[str]) -> dict[str, pd.Series]:
    """Read `only` some of the columns again, as they are written."""
    text = tables.read(columns, everyone=False, only=only) if only else {}
    return {column: text[folded(column)].rename(column) for column in only}


def _empty_codes(numbers: np.ndarray, columns: list[str], settings: Participants) -> list[str]:
    """Empty the cells with a missing code. Return the columns that only their text can settle."""
    worded = np.fmax(np.fmax.reduce(numbers, 1), -np.fmin.reduce(numbers, 1)) > MAX_NUMBER
    recoded = {*map(folded, settings.recode)}
    for number, column in enumerate(columns if recoded or settings.missing else ()):
        worded[number] |= folded(column) in recoded
        for code in missing_codes(column, settings):
            if isinstance(value := identity(code), float):
                np.putmask(numbers[number], numbers[number] == value, np.nan)
            elif re.fullmatch(NUMBER, code):  # 007, which is not 7
                worded[number] = True
    return [*compress(columns, worded)]


def _taken(numbers: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return `numbers[:, rows]` in the same memory, as a biobank's table fills much of it."""
    step, rows = max(1, BLOCK_CELLS // numbers.shape[1]), rows.astype(np.intp)
    for start in range(0, len(numbers), step):
        block = numbers[start : start + step]
        block[:, : len(rows)] = block.take(rows, axis=1, mode="clip")
    return numbers[:, : len(rows)]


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
    rows, places = np.nonzero(failed_cells(numbers[:, sizes])) if sizes else ((), ())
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


def _is_unread(cells: pd.Series) -> bool:
    return not np.fmax.reduce(abs(parsed(cells))) <= MAX_NUMBER


def _numbers(cells: pd.Series, needed: np.ndarray, place: str) -> pd.Series:
    return to_numbers(cells.mask(are_not_numbers(cells) & ~needed), place)


def _trusted(
    numbers: pd.Series, needed: np.ndarray, place: str, settings: Participants, columns: int
) -> np.ndarray:
    found = [] if accepts(settings, str(numbers.name)) else feature_suspects(numbers, columns)
    for suspect in found:
        groups = [numbers.index.isin(group) for group in suspect.groups]
        if not (unneeded := [group for group in groups if not needed[group].any()]):
            raise InputError(*doubts(numbers, found, place, settings))
        numbers = numbers.mask(unneeded[0])
    return numbers.to_numpy()


def _counters(text: dict[str, pd.Series], tables: Tables) -> list[str]:
    return [
        f"{tables.place(name)}: it holds row numbers or ids ({some(cells.iloc[:4])}, ...), which "
        f"give away any order in the rows. If it is a measure, write `accept: [{name}]` under "
        "`participants`."
        for name, cells in text.items()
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
