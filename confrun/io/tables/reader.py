"""The one reader of users' tables: whatever their format, to columns of text or numbers."""

import csv
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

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
        columns, rows = self._columns(positions, numeric)
        for position, cells in columns.items():
            if cells.type != FLOAT and (self._decimal_comma or not _is_plain(cells)):
                trimmed = pc.utf8_trim_whitespace(cells)
                columns[position] = self._with_points(self.names[position], trimmed)
        filled = np.zeros(len(rows), bool)
        for position in (*positions, *numeric):
            cells = columns[position]
            held = cells.is_valid() if cells.type == FLOAT else pc.binary_length(cells)
            filled |= held.to_numpy() > 0
            if filled.all():
                break
        text = (ArrowStringArray(columns[position], dtype=TEXT) for position in positions)
        frame = pd.DataFrame(dict(enumerate(text)), index=pd.Index(rows, name="row"), copy=False)
        frame.columns = pd.Index([self.names[position] for position in positions])
        numbers = _matrix([columns[position] for position in numeric], len(rows))
        return (frame, numbers) if filled.all() else (frame[filled], numbers[:, filled])

    def _columns(self, positions: list[int], numeric: list[int]) -> tuple[Columns, np.ndarray]:
        """Return the columns, as floats where no one needs their text, and the rows' numbers."""
        source, floats = self._source, set(numeric).difference(positions)
        if not numeric and self._words.keys() >= set(positions):
            return {position: self._words[position] for position in positions}, self._rows
        if isinstance(source, Layout):
            with _explained(self.path):
                columns, self._rows = _parse(self.path, source, [*positions, *numeric], floats)
            if numeric:  # their text is asked for next, if it is not all numbers
                self._words = {k: cells for k, cells in columns.items() if cells.type != FLOAT}
            return columns, self._rows
        columns = {
            position: pa.chunked_array([pa.array(column)])
            if position in floats and column.dtype == np.float64
            else as_text(column)
            for position in (*positions, *numeric)
            for column in [source.iloc[:, position]]
        }
        return columns, np.arange(len(source)) + 1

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


def _parse(
    path: Path, layout: Layout, positions: list[int], floats: set[int]
) -> tuple[Columns, np.ndarray]:
    """Return the cells below the header, and the row number of each row.

    Arrow makes numbers of the `floats` at twice the speed if it need not keep their text.
    """
    skipped: list[int] = []
    ragged: list[pyarrow.csv.InvalidRow] = []

    def uneven(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.replace(layout.separator, "").replace('"', "").strip():
            ragged.append(row)
        skipped.append(row.number - layout.skipped_lines - 1)
        return "skip"

    names = [str(position) for position in range(len(layout.names))]
    wanted = [*dict.fromkeys([0, *positions])]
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

    def read(floats: Collection[int]) -> pa.Table:
        del skipped[:], ragged[:]
        text = pa.large_string()
        types = {names[position]: FLOAT if position in floats else text for position in wanted}
        converting = pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=types,
            include_columns=[*types],
            null_values=NULLS,
        )
        return pyarrow.csv.read_csv(pa.BufferReader(layout.text), reading, parsing, converting)

    first = enumerate(layout.first_cells if floats else ())
    words = {position for position, cell in first if not (cell and _IS_FLOAT(cell))}
    try:
        table = read(() if layout.decimal_comma else floats - words - {0})
    except pa.ArrowInvalid:
        table = read(())
    if ragged:
        raise _ragged(path, layout, ragged)
    rows = np.delete(np.arange(len(table) + len(skipped)), skipped) + layout.skipped_rows + 1
    columns = dict(zip(wanted, table.columns, strict=True))
    for position in dict.fromkeys([0, positions[0]]):
        _check_summaries(path, columns[position], rows)
    if 0 not in positions:
        del columns[0]
    return columns, rows


def _matrix(columns: Sequence[pa.ChunkedArray], rows: int) -> np.ndarray:
    """Return columns of floats or of text as numbers, (columns, rows)."""
    floats = [cells if cells.type == FLOAT else pa.array(parsed_text(cells)) for cells in columns]
    numbers, start = np.empty((len(columns), rows)), 0
    for batch in pa.table(floats, [""] * len(floats)).to_batches():
        block = batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()
        numbers[:, start : (start := start + len(batch))] = block.T
    return numbers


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
