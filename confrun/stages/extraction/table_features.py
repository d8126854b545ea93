"""`kind: table`: numeric columns of the user's tables."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from confrun.errors import InputError
from confrun.study.base import Place, folded
from confrun.study.cells import to_numbers
from confrun.study.features import TableFeatures
from confrun.study.joins import Tables, collected, id_problems, table_paths
from confrun.study.load import StudyFile
from confrun.study.participants import cleaned, doubts
from confrun.study.selection import select

if TYPE_CHECKING:
    from confrun.stages.context import Run

MOST_PROBLEMS = 10


def input_files(run: "Run", name: str) -> list[Path]:
    """Return the tables that a feature set is read from."""
    return [path for paths in table_paths(run.file, *_source(run.file, name)) for path in paths]


def reading_settings(run: "Run") -> dict[str, object]:
    """Return the keys under `participants` that change how feature tables are read."""
    return run.study.participants.model_dump(include={"id", "missing", "recode", "accept"})


def read_features(run: "Run", name: str) -> pd.DataFrame:
    """Return (people, features) in float64 by sorted id, NaN where a cell or a row is missing."""
    return read_table_features(run.file, name, run.participants.index)


def read_table_features(file: StudyFile, name: str, ids: pd.Index) -> pd.DataFrame:
    """Return the features of those among `ids` who have a row; see `read_features`."""
    settings = file.settings.participants
    tables = Tables(file, *_source(file, name))
    columns = select(file, name, list(tables.names.values()))
    text = tables.read(columns, everyone=False)
    source = f"{file.at('features', name)}: the participant table"
    if problems := id_problems(source, ids, tables.sources, text.index):
        raise InputError(*problems)
    people = ids.intersection(text.index).sort_values()
    rows = text.index.get_indexer(people)
    values = np.empty((len(people), len(columns)), order="F")
    for number, column in enumerate(columns):
        with collected(problems):
            place = tables.place(column)
            numbers = to_numbers(cleaned(text[folded(column)], column, settings), place)
            numbers.name = column
            problems += doubts(numbers, place, settings)
            values[:, number] = numbers.to_numpy()[rows]
            if np.isnan(values[:, number]).all():
                problems.append(f"{place}: it is empty for everyone.")
    if problems:
        raise InputError(*_with_remedy(problems, file.at("features", name)))
    return pd.DataFrame(values, index=people, columns=columns, copy=False)


def _source(file: StudyFile, name: str) -> tuple[list[str], Place]:
    spec = file.settings.features[name]
    if isinstance(spec, TableFeatures) and spec.tables:
        return spec.tables, ("features", name, "tables")
    return file.settings.participants.tables, ("participants", "tables")


def _with_remedy(problems: list[str], place: str) -> list[str]:
    more = len(problems) - MOST_PROBLEMS
    note = f" There are {more} more problems like this." if more > 0 else ""
    *others, last = problems[:MOST_PROBLEMS]
    return [*others, f"{last} If it is no feature, list it under `exclude` ({place}).{note}"]
