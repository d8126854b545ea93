"""Where the table is in a file: its separator, its header and its decimal mark."""

import csv
import io
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pyarrow as pa

from confrun.errors import InputError
from confrun.study.base import folded

HEAD_LINES = 60
LONG_LINE = 10_000
KEY_CELLS = 20
SEPARATORS = ("\t", ";", ",", "|")
BLANKS = " "
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
FRACTION = re.compile(r"-?[0-9]*[.,][0-9]*[1-9][0-9]*")
COMMA_NUMBER = r"^[+-]?[0-9]*,[0-9]+([eE][+-]?[0-9]+)?$"
COMMA_THOUSANDS = r"^[+-]?[1-9][0-9]{0,2},[0-9]{3}$"
POINT_NUMBER = r"^[+-]?[0-9]*\.[0-9]+([eE][+-]?[0-9]+)?$"
POINT_THOUSANDS = r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$"


@dataclass(frozen=True)
class Layout:
    """A table as delimited text: the file itself, or a sheet or aligned columns written so."""

    source: Path | bytes
    separator: str
    header_row: int
    header_lines: int
    names: list[str]
    decimal_comma: bool

    def open(self) -> pa.NativeFile:
        """Return the text as a stream of bytes."""
        if isinstance(self.source, Path):
            return pa.OSFile(os.fsencode(self.source))
        return pa.BufferReader(self.source)


def find_layout(path: Path, key: str | None) -> Layout:
    """Look at a file's first lines. A row that holds the column name `key` is the header."""
    if path.suffix.lower() in WORKBOOKS:
        return _converted(path, _sheet(path, key), key)
    with path.open(encoding="utf-8-sig") as text:
        head = _head(text)
        if head and "\0" in head[0]:
            raise UnicodeError
        separator = max((*SEPARATORS, BLANKS), key=lambda mark: _regularity(head, mark))
        if separator == BLANKS:
            return _converted(path, _rows([*head, *text], BLANKS), key)
    return _layout(path, path, head, separator, key)


def same_name(first: str, second: str) -> bool:
    """Say whether two headers are one: `Participant ID` is `participant_id`."""
    return re.sub(r"[ _-]", "", folded(first)) == re.sub(r"[ _-]", "", folded(second))


def _head(lines: Iterable[str]) -> list[str]:
    """Return the first lines; fewer of them where they are long."""
    head, long = [], 0
    for line in islice(lines, HEAD_LINES):
        head.append(line)
        if (long := long + (len(line) > LONG_LINE)) == 5:
            break
    return head


def _rows(lines: list[str], separator: str) -> list[list[str]]:
    if separator == BLANKS:
        lines = [line.replace("\t", " ").strip() for line in lines]
    return list(csv.reader(lines, delimiter=separator, skipinitialspace=separator == BLANKS))


def _regularity(head: list[str], separator: str) -> int:
    """Count the lines that the separator cuts into one and the same number of cells."""
    lines = [line for line in head if line.strip()]
    try:
        widths = Counter(len(row) for row in _rows(lines, separator))
    except csv.Error:
        return 0
    return max((count for width, count in widths.items() if width > 1), default=0)


def _converted(path: Path, rows: list[list[str]], key: str | None) -> Layout:
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(rows)
    text.seek(0)
    return _layout(path, text.getvalue().encode(), _head(text), "\t", key)


def _layout(
    path: Path, source: Path | bytes, head: list[str], separator: str, key: str | None
) -> Layout:
    reader = csv.reader(head, delimiter=separator)
    ends, rows = [], []
    for row in reader:
        rows.append([cell.strip() for cell in row])
        ends.append(reader.line_num)
    header = _header_row(path, rows, key)
    names, body = rows[header], [row for row in rows[header + 1 :] if any(row)]
    if sum(bool(FRACTION.fullmatch(name)) for name in names) * 2 >= len(names):
        raise InputError(
            f"{path}, row {header + 1}: found numbers, not column names. Add a header."
        )
    if not body:
        raise InputError(f"{path} has no rows below its header. Export the table again.")
    if len({len(row) for row in body}) == 1:
        width = len(body[0])  # separators at the end of the header alone, or of the rows alone
        if not any(cell for row in (names, *body) for cell in row[min(width, len(names)) :]):
            names = (names + [""] * width)[:width]
    marked = _has_decimal_commas([cell for row in body for cell in row], separator)
    return Layout(source, separator, header + 1, ends[header], names, marked)


def _has_decimal_commas(cells: list[str], separator: str) -> bool:
    """`1,234` is no evidence, except between semicolons, which go with decimal commas."""
    commas = [cell for cell in cells if "," in cell and re.match(COMMA_NUMBER, cell)]
    certain = sum(separator == ";" or not re.match(COMMA_THOUSANDS, cell) for cell in commas)
    points = (re.match(POINT_NUMBER, c) and not re.match(POINT_THOUSANDS, c) for c in cells)
    return certain > 0 and certain > sum(map(bool, points))


def _header_row(path: Path, rows: list[list[str]], key: str | None) -> int:
    """Titles, notes and names of column groups fill half as many cells as the header, or fewer."""
    filled = [sum(map(bool, row)) for row in rows]
    if not any(filled):
        raise InputError(f"{path} is empty. Export the table again.")
    wide = [
        number
        for number, row in enumerate(rows)
        if filled[number] * 2 > max(filled) or (len(row) == 2 and row[1] and not row[0])
    ]
    keyed = [number for number, row in enumerate(rows) if key and _holds(row, key)]
    return max(keyed, key=filled.__getitem__, default=wide[0])


def _holds(row: Sequence[object], key: str) -> bool:
    """Say whether one of a row's first or last cells is this column name."""
    return any(same_name(str(cell), key) for cell in (*row[:KEY_CELLS], *row[-KEY_CELLS:]))


def _sheet(path: Path, key: str | None) -> list[list[str]]:
    """Return the sheet that has the column `key`, or else the first that holds anything."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as stream:
            book = CalamineWorkbook.from_filelike(stream)
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(False)
            for name in book.sheet_names
        }
    except CalamineError as error:
        raise InputError(
            f"{path} cannot be read as a workbook ({error}). Save it again as .xlsx or CSV UTF-8."
        ) from None
    keyed = [
        name
        for name, rows in sheets.items()
        if key and any(_holds(row, key) for row in rows[:HEAD_LINES])
    ]
    if len(keyed) > 1:
        raise InputError(
            f"{path}: the sheets {' and '.join(keyed)} all have the column {key}. "
            "Save each one that you need as a file of its own."
        )
    rows = sheets[keyed[0]] if keyed else next(filter(None, sheets.values()), [])
    return [[_cell_text(cell) for cell in row] for row in rows]


def _cell_text(cell: object) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)
