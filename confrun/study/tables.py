"""The one reader of users' tables: CSV, TSV, blank-separated text and workbooks, to text."""

import csv
import unicodedata
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from confrun.errors import InputError, closest, some
from confrun.study.base import folded
from confrun.study.layout import COMMA_NUMBER, COMMA_THOUSANDS, Layout, find_layout

MOST_BYTES = 2_000_000_000
TEXT = pd.StringDtype("pyarrow", na_value=np.nan)
POINT_NUMBER = r"^[+-]?[0-9]*\.[0-9]+"
POINT_THOUSANDS = r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$"


class TableFile:
    """A table whose header has been read. `key` is the name of a column that it probably has."""

    def __init__(self, path: Path, key: str | None = None) -> None:
        self.path = path
        try:
            if path.stat().st_size > MOST_BYTES:
                raise InputError(
                    f"{path} is over the limit of {MOST_BYTES / 1e9:g} GB for a table. "
                    "Save only the columns that you need, or split them between several files."
                )
            self.layout = find_layout(path, key)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}. Check the path.") from None
        except UnicodeError:
            raise _not_text(path) from None
        except csv.Error as error:
            raise InputError(f"{path}: {error}. Is a quotation mark left open?") from None
        self.names = [unicodedata.normalize("NFC", name) for name in self.layout.names]

    def read(self, positions: list[int]) -> pd.DataFrame:
        """Return these columns as trimmed text, "" where empty, by row number in the file.

        Rows that are empty in all of them are left out. Decimal commas become points.
        """
        table, rows = _parse(self.path, self.layout, positions)
        columns = [pc.utf8_trim_whitespace(table[str(position)]) for position in positions]
        filled = np.zeros(len(rows), bool)
        for column in columns:
            if not filled.all():
                filled |= pc.binary_length(column).to_numpy() > 0
        if not filled.any():
            raise InputError(f"{self.path} has no rows below its header. Export the table again.")
        names = [self.names[position] for position in positions]
        columns = [self._with_points(*pair) for pair in zip(names, columns, strict=True)]
        arrays = {i: pd.array(column, dtype=TEXT) for i, column in enumerate(columns)}
        frame = pd.DataFrame(arrays, index=pd.Index(rows, name="row"), copy=False)
        frame.columns = pd.Index(names)
        return frame if filled.all() else frame[filled]

    def _with_points(self, name: str, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """Replace decimal commas. A `1,234` that may be a thousand stays, and so is no number."""
        marked = self.layout.decimal_comma
        if not marked and not any(b"," in c.buffers()[2].to_pybytes() for c in _full(cells)):
            return cells
        points, commas = _count(cells, POINT_NUMBER), _count(cells, COMMA_NUMBER)
        if marked and 0 < points == _count(cells, POINT_THOUSANDS) and self.layout.separator == ";":
            raise InputError(
                f"{self.path}, column {name}: the file has decimal commas, so a value like 1.234 "
                "may be a thousand. Save the numbers without thousands separators."
            )
        certain = marked or self.layout.separator == ";" or commas > _count(cells, COMMA_THOUSANDS)
        if points or not (commas and certain):
            return cells
        numbers = pc.match_substring_regex(cells, COMMA_NUMBER)
        return pc.if_else(numbers, pc.replace_substring(cells, ",", "."), cells)


def read_table(
    path: Path, wanted: Callable[[str], bool] | None = None, key: str | None = None
) -> pd.DataFrame:
    """Return a table, or its `wanted` columns, as text; see `TableFile`."""
    file = TableFile(path, key)
    positions = [i for i, name in enumerate(file.names) if wanted is None or wanted(name)]
    return file.read(positions or [0])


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
    return (
        closest(name, names) or f" The columns are {some(dict.fromkeys(filter(None, names)), 12)}."
    )


def _parse(path: Path, layout: Layout, positions: list[int]) -> tuple[pa.Table, np.ndarray]:
    """Return the cells below the header, and the row number of each row."""
    skipped: list[int] = []
    ragged: list[pyarrow.csv.InvalidRow] = []

    def uneven(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(f' \t"{layout.separator}'):
            ragged.append(row)
        skipped.append(row.number - layout.header_lines - 1)
        return "skip"

    names = [str(position) for position in range(len(layout.names))]
    read = list(dict.fromkeys([*(names[position] for position in positions), names[-1]]))
    source = layout.source
    try:
        with pa.input_stream(
            source if isinstance(source, Path) else pa.py_buffer(source), None
        ) as s:
            table = pyarrow.csv.read_csv(
                s,
                pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=1 << 25,
                    skip_rows=layout.header_lines,
                    column_names=names,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=layout.separator,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=uneven,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(read, pa.large_string()), include_columns=read
                ),
            )
    except pa.ArrowInvalid as error:
        raise _unreadable(path, str(error)) from None
    if ragged:
        raise _ragged(path, layout, ragged)
    rows = np.delete(np.arange(len(table) + len(skipped)), skipped) + layout.header_row + 1
    swallowed = pc.match_substring_regex(
        table[names[-1]], rf"(?s)[\r\n].*[{layout.separator}].*[\r\n]"
    )
    if pc.any(swallowed).as_py():
        row = rows[pc.index(swallowed, True).as_py()]
        raise InputError(f"{path}, row {row}: a quotation mark is left open. Close or remove it.")
    return table, rows


def _ragged(path: Path, layout: Layout, rows: list[pyarrow.csv.InvalidRow]) -> InputError:
    first, *others = (row.number - layout.header_lines + layout.header_row for row in rows)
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


def _unreadable(path: Path, cause: str) -> InputError:
    if "UTF8" in cause:
        return _not_text(path)
    if "skip" in cause or "Empty" in cause:
        return InputError(f"{path} has no rows below its header. Export the table again.")
    return InputError(f"{path} cannot be read as a table ({cause}). Save it as CSV UTF-8.")


def _not_text(path: Path) -> InputError:
    return InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8, or as .xlsx.")


def _full(cells: pa.ChunkedArray) -> list[pa.Array]:
    return [chunk for chunk in cells.chunks if chunk.buffers()[2] is not None]


def _count(cells: pa.ChunkedArray, pattern: str) -> int:
    return pc.sum(pc.match_substring_regex(cells, pattern)).as_py() or 0
