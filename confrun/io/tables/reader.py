"""The one reader of users' tables: whatever their format, to columns of text or numbers."""

import csv
import re
import unicodedata
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from pandas.arrays import ArrowStringArray

from confrun.errors import InputError, closest, some
from confrun.io.tables import layout as marks
from confrun.io.tables.cells import NUMBER, parsed_text
from confrun.io.tables.formats import FRAMES, WORKBOOKS, as_text, read_frame
from confrun.io.tables.layout import Layout, check_size, find_layout, lines_of
from confrun.settings.base import folded

BLOCK_BYTES = 1 << 20
BLOCK_ROWS = 600
"""A block fits the processor's cache, unless that would leave few cells for each column."""
NULLS = ["", "NA", "n/a", "N/A", "."]
"""Each takes time for every column. With any other missing mark, the cells are read as text."""
SUMMARY = r"(?i)^\s*(grand )?(totals?|sum|mean|average|median):?\s*$"
SUMMARY_ROWS = 5
TEXT = pd.StringDtype("pyarrow", na_value=np.nan)
FLOAT = pa.float64()
SCAN_BYTES = 1 << 18
_IS_FLOAT = re.compile("|".join([NUMBER, "(?i:nan)", *map(re.escape, NULLS)])).fullmatch

Columns = dict[int, pa.ChunkedArray]


class Parsed(NamedTuple):
    """Columns of text by position, the numeric ones (columns, rows), and the rows' numbers.

    A numeric column that is among the `text` is not filled in yet.
    """

    text: Columns
    numbers: np.ndarray
    rows: np.ndarray


class TableFile:
    """A table whose header has been read.

    `key` is the name of a column that it probably has; `wanted` are others, to choose a sheet by.
    """

    def __init__(
        self,
        path: Path,
        key: str | None = None,
        sheet: str | None = None,
        wanted: Collection[str] = (),
    ) -> None:
        self.path, suffix = path, path.suffix.lower()
        if sheet is not None and suffix not in WORKBOOKS:
            raise InputError(f"{path} is not a workbook, so it has no sheets. Remove `sheet`.")
        with _explained(path):
            check_size(path, path.stat().st_size)
            source = read_frame(path) if suffix in FRAMES else find_layout(path, key, sheet, wanted)
        names = source.names if isinstance(source, Layout) else source.columns
        self.names = [unicodedata.normalize("NFC", str(name).strip()) for name in names]
        self._source = source
        self._words: Columns = {}
        self._rows = np.arange(0)
        self._decimal_comma = isinstance(source, Layout) and source.decimal_comma

    def read(self, positions: list[int]) -> pd.DataFrame:
        """Return these columns as trimmed text, "" where empty, by row number in the file.

        Rows that are empty in all of them are left out. Decimal commas become points.
        """
        return self.read_with_numbers(positions, [])[0]

    def read_with_numbers(
        self, positions: list[int], numeric: list[int]
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """Return what `read` does, and the `numeric` columns as `parsed` would, (columns, rows)."""
        columns, numbers, rows = self._columns(positions, numeric)
        filled = np.zeros(len(rows), bool)
        for position, cells in columns.items():
            if self._decimal_comma or not _is_plain(cells):
                trimmed = pc.utf8_trim_whitespace(cells)
                columns[position] = cells = self._with_points(self.names[position], trimmed)
            if not filled.all():
                filled |= pc.binary_length(cells).to_numpy() > 0
        for number, position in enumerate(numeric):
            if position in columns:
                numbers[number] = parsed_text(columns[position])
        filled[~filled] = ~np.isnan(numbers[:, ~filled]).all(axis=0)
        text = (ArrowStringArray(columns[position], dtype=TEXT) for position in positions)
        frame = pd.DataFrame(dict(enumerate(text)), index=pd.Index(rows, name="row"), copy=False)
        frame.columns = pd.Index([self.names[position] for position in positions])
        return (frame, numbers) if filled.all() else (frame[filled], numbers[:, filled])

    def _columns(self, positions: list[int], numeric: list[int]) -> Parsed:
        source = self._source
        if not isinstance(source, Layout):
            columns, numbers = {}, np.empty((len(numeric), len(source)))
            for number, position in enumerate([*numeric, *positions]):
                column = source.iloc[:, position]
                if number < len(numeric) and column.dtype == np.float64:
                    numbers[number] = column.to_numpy()
                else:
                    columns[position] = as_text(column)
            return Parsed(columns, numbers, np.arange(len(source)) + 1)
        if not numeric and self._words.keys() >= set(positions):
            columns = {position: self._words[position] for position in positions}
            return Parsed(columns, np.empty((0, len(self._rows))), self._rows)
        with _explained(self.path):
            found = _parse(self.path, source, positions, numeric)
        if numeric:  # their text is asked for next, if it is not all numbers
            self._words, self._rows = dict(found.text), found.rows
        return found

    def _with_points(self, name: str, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """Replace decimal commas. A `1,234` that may be a thousand stays, and so is no number."""
        marked = self._decimal_comma
        if points := _count(cells, marks.POINT_NUMBER):
            if marked and points == _count(cells, marks.POINT_THOUSANDS):
                raise InputError(
                    f"{self.path}, column {name}: the file has decimal commas, so a value like "
                    "1.234 may be a thousand. Save the numbers without thousands separators."
                )
            return cells
        numbers = pc.match_substring_regex(cells, marks.COMMA_NUMBER)
        if marked or _count(cells, marks.COMMA_THOUSANDS) < (pc.sum(numbers).as_py() or 0):
            return pc.if_else(numbers, pc.replace_substring(cells, ",", "."), cells)
        return cells


def read_table(path: Path, key: str | None = None, wanted: Collection[str] = ()) -> pd.DataFrame:
    """Return a whole table as text; see `TableFile`."""
    file = TableFile(path, key, wanted=wanted)
    return file.read(list(range(len(file.names))))


def find_column(frame: pd.DataFrame, name: str, path: object) -> str:
    """Return the header that `name` stands for, in whatever letter case the table has it."""
    found = [column for column in frame.columns if folded(str(column)) == folded(name)]
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(f"{path} has {len(found)} columns named {name}. Rename or remove one.")
    raise InputError(f"{path} has no column {name}.{column_hint(name, list(map(str, frame)))}")


def column_hint(name: str, names: list[str]) -> str:
    """Return the closest of a table's columns, or else its first few."""
    return closest(name, names) or f" The columns are {some(filter(None, names), 12) or 'none'}."


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}. Check the path.") from None
    except (csv.Error, pa.ArrowInvalid) as error:
        raise InputError(
            f"{path} cannot be read as a table ({error}). Is a quotation mark left open?"
        ) from None


def _has_odd_quotes(text: pa.Buffer) -> bool:
    """Say whether a line ends between two quotation marks, or the last one stands alone."""
    codes, starts = np.frombuffer(text, np.uint8), range(0, len(text), SCAN_BYTES)
    found = [
        start + np.flatnonzero(codes[start : start + SCAN_BYTES] == ord('"')) for start in starts
    ]
    quotes = np.concatenate(found)
    if len(quotes) % 2 or not len(quotes):
        return bool(len(quotes))
    buffers = [None, pa.py_buffer(quotes), text]
    between = pa.Array.from_buffers(pa.large_binary(), len(quotes) - 1, buffers)
    quoted = between.take(np.arange(0, len(between), 2)).buffers()[2].to_pybytes()
    return b"\n" in quoted or b"\r" in quoted


def _has_broken_cells(path: Path, layout: Layout) -> bool:
    """Say whether a quoted cell goes on in the next line.

    A stray quotation mark, which would take the rows below it into one cell, is refused.
    """
    with lines_of(layout.text) as text:
        taken: list[str] = []

        def continuation() -> Iterator[str]:
            for line in text:
                taken.append(line)
                yield line

        for row, line in enumerate(text, 1):
            if line.count('"', 0, line.rfind('"') + 1) % 2:
                taken[:] = [line]
                next(csv.reader(chain([line], continuation()), delimiter=layout.separator))
                whole = [part.count(layout.separator) + 1 == len(layout.names) for part in taken]
                if sum(whole) > 1:
                    raise InputError(
                        f"{path}, row {row}: a quotation mark is left open. Close or remove it."
                    )
    return bool(taken)


def _parse(path: Path, layout: Layout, positions: list[int], numeric: list[int]) -> Parsed:
    """Return the cells below the header. Numbers take half the time if their text is not kept."""
    skipped: list[int] = []
    ragged: list[pyarrow.csv.InvalidRow] = []

    def uneven(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.replace(layout.separator, "").replace('"', "").strip():
            ragged.append(row)
        skipped.append(row.number - layout.skipped_lines - 1)
        return "skip"

    names = [str(position) for position in range(len(layout.names))]
    row_bytes = max(len(layout.separator.join(layout.first_cells)), 8 * len(names))
    reading = pyarrow.csv.ReadOptions(
        use_threads=False,
        block_size=min(max(BLOCK_BYTES, BLOCK_ROWS * row_bytes), 1 << 28),
        skip_rows=layout.skipped_lines,
        column_names=names,
    )
    parsing = pyarrow.csv.ParseOptions(
        delimiter=layout.separator,
        newlines_in_values=_has_odd_quotes(layout.text) and _has_broken_cells(path, layout),
        ignore_empty_lines=False,
        invalid_row_handler=uneven,
    )

    def read(floats: Collection[int]) -> tuple[Columns, np.ndarray]:
        del skipped[:], ragged[:]
        text = [k for k in dict.fromkeys([0, *positions, *numeric]) if k not in floats]
        places = [number for number, position in enumerate(numeric) if position in floats]
        types = dict.fromkeys((names[position] for position in text), pa.large_string())
        types |= {names[numeric[number]]: FLOAT for number in places}
        converting = pyarrow.csv.ConvertOptions(
            check_utf8=False, column_types=types, include_columns=[*types], null_values=NULLS
        )
        batches = pyarrow.csv.open_csv(pa.BufferReader(layout.text), reading, parsing, converting)
        blocks = len(layout.text) / reading.block_size
        table, numbers = _gathered(batches, blocks, len(numeric), places)
        return dict(zip(text, table.columns, strict=True)), numbers

    first = enumerate(layout.first_cells if numeric and not layout.decimal_comma else ())
    floats = {position for position, cell in first if cell and _IS_FLOAT(cell)}
    try:
        columns, numbers = read(floats.difference([0, *positions]))
    except pa.ArrowInvalid:
        columns, numbers = read(())
    if ragged:
        raise _ragged(path, layout, ragged)
    rows = np.delete(np.arange(len(columns[0]) + len(skipped)), skipped) + layout.skipped_rows + 1
    for position in dict.fromkeys([0, positions[0]]):
        _check_summaries(path, columns[position], rows)
    if 0 not in positions and 0 not in numeric:
        del columns[0]
    return Parsed(columns, numbers, rows)


def _gathered(
    batches: pa.RecordBatchReader, blocks: float, width: int, places: list[int]
) -> tuple[pa.Table, np.ndarray]:
    """Return the batches' first columns, and a (width, rows) with their last ones at `places`.

    Floats go there block by block, so that they are held once. The blocks so far say how many
    rows to expect.
    """
    first = len(batches.schema) - len(places)
    text, numbers, start = [], np.empty((width, 0)), 0
    for done, batch in enumerate(batches, 1):
        if (stop := start + len(batch)) > numbers.shape[1]:
            held, numbers = numbers, np.empty((width, int(stop * max(1, 1.03 * blocks / done))))
            numbers[:, :start] = held[:, :start]
        text.append(batch.select(range(first)))
        if places and len(batch):
            floats = batch.select(range(first, batch.num_columns))
            block = floats.to_tensor(null_to_nan=True, row_major=False).to_numpy()
            numbers[places, start:stop] = block.T
        start = stop
    schema = pa.schema(islice(batches.schema, first))
    return pa.Table.from_batches(text, schema), numbers[:, :start]


def _check_summaries(path: Path, cells: pa.ChunkedArray, rows: np.ndarray) -> None:
    """Refuse a `Total` or a `Mean` in the last rows, unless it is a level that others have too."""
    last = np.flatnonzero(pc.binary_length(cells).to_numpy())[-SUMMARY_ROWS:]
    if not any(re.search(SUMMARY, cells[row].as_py()) for row in last.tolist()):
        return
    found = np.flatnonzero(pc.match_substring_regex(cells, SUMMARY).to_numpy())
    if len(found) and found[0] in last:
        raise InputError(f"{path}: row {some(rows[found])} is a summary, not a person. Remove it.")


def _ragged(path: Path, layout: Layout, rows: list[pyarrow.csv.InvalidRow]) -> InputError:
    first, *others = (row.number - layout.skipped_lines + layout.skipped_rows for row in rows)
    found, width = rows[0].actual_columns, len(layout.names)
    remedy = (
        "Name every column, and put values that hold the separator in quotes."
        if found > width
        else "Write n/a for an empty cell, close any open quotation mark, and remove notes."
    )
    also = f" The same goes for row {some(others)}." if others else ""
    return InputError(
        f"{path}, row {first}: found {found} cells, but the header in row {layout.header_row} has "
        f"{width}: {rows[0].text[:40]!r}.{also} {remedy}"
    )


def _is_plain(cells: pa.ChunkedArray) -> bool:
    """Say whether every byte is ASCII and above the comma, so that there is nothing to tidy."""
    texts = filter(None, (chunk.buffers()[2] for chunk in cells.chunks))
    return all(np.frombuffer(text, np.int8).min() > ord(",") for text in texts)


def _count(cells: pa.ChunkedArray, pattern: str) -> int:
    return pc.sum(pc.match_substring_regex(cells, pattern)).as_py() or 0
