"""Another tool's predictions as one table of text: from a frame, or from files joined by id."""

from collections.abc import Collection, Mapping
from pathlib import Path

import pandas as pd

from confrun.config.entries import TableEntry
from confrun.config.schema import Participants
from confrun.data.visits import person_ids, spelt_like, visit_labels
from confrun.errors import InputError, raise_any, some
from confrun.extraction.joins import differ, id_problems
from confrun.extraction.keyed_table import KeyedTable
from confrun.extraction.tables import Tables
from confrun.io.tables.cells import is_missing
from confrun.io.tables.reader import TEXT, find_column
from confrun.settings.base import folded, label


def frame_as_text(frame: pd.DataFrame) -> pd.DataFrame:
    """Spell a DataFrame as a file would, so that both are read by the same rules."""
    if frame.empty:
        raise InputError("the table has no rows.")
    text = frame.astype(object).where(frame.notna(), "").map(lambda cell: str(cell).strip())
    return text.astype(TEXT).set_axis(pd.RangeIndex(1, len(frame) + 1, name="row"))


def files_as_text(
    entries: Mapping[Path, TableEntry], output: str, wanted: Collection[str], settings: Participants
) -> pd.DataFrame:
    """Stack the tables that have the column `output`, and look the `wanted` columns up by id."""
    files = [KeyedTable(path, entry, settings, wanted) for path, entry in entries.items()]
    scored = [file for file in files if folded(output) in map(folded, file.columns.values())]
    if not scored:
        raise InputError(f"None of {some(entries)} has a column {output}. Check the name.")
    text = _stacked(scored, wanted)
    if settings.visit and all(file.has_visits for file in scored):
        text.index = spelt_like(text.index, text.index[:0])
        text[settings.visit] = visit_labels(text.index).array
    others = Tables([[file for file in files if file not in scored]], text.index.unique())
    if not (names := [name for name in wanted if folded(name) in others.names]):
        return text
    found, source = others.read(names, everyone=False), some(f.path.name for f in scored)
    raise_any(id_problems(source, text.index.unique(), others.sources, found.index))
    own = {folded(name): name for name in text}
    for name, cells in found.reindex(text.index).fillna("").items():
        mine = text[own[name]] if name in own else cells
        if (differs := differ(mine, cells)).any():
            raise InputError(
                f"{source} and {others.place(name)} disagree for {some(text.index[differs], 3)} "
                f"({mine[differs].iloc[0]!r} and {cells[differs].iloc[0]!r}). Rename or remove one."
            )
        text[own.get(name, others.names[name])] = mine.mask(is_missing(mine), cells.array).array
    return text


def rows_where(
    text: pd.DataFrame, conditions: Mapping[str, list[str]], source: str
) -> pd.DataFrame:
    """Keep the rows that hold one of its values in each of these columns."""
    for name, values in conditions.items():
        cells = text[find_column(text, name, source)]
        held = {cell: folded(label(cell)) for cell in cells.unique()}
        wanted = {folded(label(value)): value for value in values}
        if absent := [value for key, value in wanted.items() if key not in held.values()]:
            raise InputError(
                f"{source}: --where finds no row whose {name} is {some(absent)}. It holds "
                f"{some(held, 12)}."
            )
        text = text[cells.map(held).isin(wanted).to_numpy()]
    return text


def _stacked(files: list[KeyedTable], wanted: Collection[str]) -> pd.DataFrame:
    spellings: dict[str, str] = {}
    parts = []
    for file in files:
        part = file.read(list(file.columns))
        part.columns = pd.Index([spellings.setdefault(folded(name), name) for name in part])
        parts.append(part.loc[:, ~part.columns.duplicated()] if files[1:] else part)
    for file, part in zip(files, parts, strict=True):
        if lacking := [n for n in wanted if spellings.get(folded(n), "") not in ("", *part)]:
            raise InputError(
                f"{file.path} is stacked with the other predictions, but has no column "
                f"{some(lacking)}. Give them the same column names."
            )
    text = pd.concat(parts).fillna("")
    return text.assign(**{files[0].id_name: person_ids(text.index).array})
