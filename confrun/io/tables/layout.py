"""Where the table is in a file: its separator, its header and its decimal mark."""

import csv
import gzip
import io
import mmap
import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice, zip_longest
from pathlib import Path

import pyarrow as pa

from confrun.data.ids import MAX_FIRST_ROW, ROW_NUMBER, names_ids
from confrun.encoding import as_utf8
from confrun.errors import InputError, closest, some
from confrun.io.tables.cells import NUMBER
from confrun.io.tables.formats import WORKBOOKS, Rows, read_sheets
from confrun.settings.base import folded

MAX_BYTES = 2_000_000_000
MAPPED_BYTES = 10_000_000
"""A larger file is not copied into memory, but stays open."""
HEAD_LINES = 60
LONG_LINE = 10_000
KEY_CELLS = 20
SEPARATORS = ("\t", ";", ",", "|")
BLANKS = " "
NDA_ID = "subjectkey"
FRACTION = re.compile(r"-?[0-9]*[.,][0-9]*[1-9][0-9]*")
COMMA_NUMBER = r"^[+-]?[0-9]*,[0-9]+([eE][+-]?[0-9]+)?$"
COMMA_THOUSANDS = r"^[+-]?[1-9][0-9]{0,2},[0-9]{3}$"
POINT_NUMBER = r"^[+-]?[0-9]*\.[0-9]+([eE][+-]?[0-9]+)?$"
POINT_THOUSANDS = r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$"


@dataclass(frozen=True)
class Layout:
    """A table as delimited UTF-8: the file's text, or a sheet or aligned columns written so."""

    text: pa.Buffer
    separator: str
    header_row: int
    """The number of the header's row, counted from 1."""
    skipped_rows: int
    skipped_lines: int
    """What stands above the first person, in rows and in lines: a cell may hold a line break."""
    names: list[str]
    first_cells: list[str]
    """Of each column, the first that is filled in the first lines."""
    decimal_comma: bool


def find_layout(
    path: Path, key: str | None, sheet: str | None = None, wanted: Collection[str] = ()
) -> Layout:
    """Look at a file's first lines. A row that holds the column name `key` is the header."""
    if path.suffix.lower() in WORKBOOKS:
        return _converted(path, _sheet(path, key, sheet, wanted), key)
    text = pa.py_buffer(as_utf8(_content(path), path))
    head = _head(lines_of(text))
    if head and "\0" in head[0]:
        raise InputError(f"{path} is not a table of text. Check its extension, or save it as CSV.")
    separator = max((*SEPARATORS, BLANKS), key=lambda mark: _regularity(head, mark))
    if separator == BLANKS:
        return _converted(path, _rows([*lines_of(text)], BLANKS), key)
    return _layout(path, text, head, separator, key)


def lines_of(text: pa.Buffer) -> io.TextIOWrapper:
    """Return the lines one by one, however they end."""
    return io.TextIOWrapper(pa.BufferReader(text), encoding="utf-8")


def check_size(path: Path, size: int) -> None:
    """Refuse a table that is past the limit."""
    if size > MAX_BYTES:
        raise InputError(
            f"{path} is over the limit of {MAX_BYTES / 1e9:g} GB for a table. "
            "Save only the columns that you need, or split them between several files."
        )


def _content(path: Path) -> bytes | mmap.mmap:
    if path.suffix.lower() != ".gz":
        with path.open("rb") as file:
            if path.stat().st_size < MAPPED_BYTES:
                return file.read()
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    content = io.BytesIO()
    try:
        with gzip.open(path) as stream:
            while content.write(stream.read(1 << 24)):
                check_size(path, content.tell())
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be unpacked ({error}). Copy it again.") from None
    return content.getvalue()


def same_name(first: str, second: str) -> bool:
    """Say whether two headers are one: `Participant ID` is `participant_id`."""
    return _bare(first) == _bare(second)


@lru_cache(maxsize=64)  # one name is compared with thousands
def _bare(name: str) -> str:
    return folded(name).replace(" ", "").replace("_", "").replace("-", "")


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
    marks = separator + "\t" * (separator == BLANKS)
    if not any(mark in line for line in head for mark in marks):
        return 0
    lines = [line for line in head if line.strip() and not line.startswith("# ")]
    try:
        widths = Counter(len(row) for row in _rows(lines, separator))
    except csv.Error:
        return 0
    return max((count for width, count in widths.items() if width > 1), default=0)


def _converted(path: Path, rows: list[list[str]], key: str | None) -> Layout:
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(rows)
    text.seek(0)
    return _layout(path, pa.py_buffer(text.getvalue().encode()), _head(text), "\t", key)


def _layout(
    path: Path, text: pa.Buffer, head: list[str], separator: str, key: str | None
) -> Layout:
    reader = csv.reader(head, delimiter=separator)
    ends, rows = [], []
    for row in reader:
        rows.append([*map(str.strip, row)])
        ends.append(reader.line_num)
    header = _header_row(path, rows, key)
    names = rows[header]
    last = header + _describes(names, rows[header + 1 :], key)
    body = [row for row in rows[last + 1 :] if any(row)]
    if sum(bool(FRACTION.fullmatch(name)) for name in names) * 2 >= len(names):
        raise InputError(
            f"{path}, row {header + 1}: found numbers, not column names. Add a header."
        )
    if not body:
        raise InputError(f"{path} has no rows below its header. Export the table again.")
    if len({len(row) for row in body}) == 1:
        # An extra cell may be the second half of a number with a decimal comma.
        points = any(re.match(POINT_NUMBER, cell) for row in body for cell in row)
        split = separator == "," and not (points or head[ends[last]].startswith('"'))
        width = len(body[0])  # separators at the end of the header alone, or of the rows alone
        if not any(cell for row in (names, *body) for cell in row[min(width, len(names)) :]):
            names = (names + [""] * width)[:width]
        elif width == len(names) + 1 and _has_row_names(names, body, key) and not split:
            names = ["", *names]
    marked = _has_decimal_commas([*chain(*body)], separator)
    first = [next(filter(None, column), "") for column in zip_longest(*body)]
    return Layout(text, separator, header + 1, last + 1, ends[last], names, first, marked)


def _describes(names: list[str], below: Rows, key: str | None) -> bool:
    """Say whether the first row explains the columns, as NDA's does with a sentence for the id."""
    if len(below) < 2 or any(re.fullmatch(NUMBER, cell) for cell in below[0]):
        return False
    keyed = (i for i, name in enumerate(names) if same_name(name, key or "") or name == NDA_ID)
    columns = ([len(row[i].split()) for row in below if len(row) > i] for i in keyed)
    return any(words[1:] and words[0] > 2 and max(words[1:]) == 1 for words in columns)


def _has_row_names(names: list[str], body: Rows, key: str | None) -> bool:
    """R's `write.table` starts each row with its name, and gives that column no header cell.

    A header that lacks its last name looks the same, so the first cells must fit.
    """
    first = [row[0] for row in body]
    if len(set(first)) < len(first):
        return False
    place = next((i for i, name in enumerate(names, 1) if same_name(name, key or "")), None)
    if place is None:
        return not names_ids(names[0]) or _are_row_names(first, [row[1] for row in body])
    return _are_row_names(first, [row[place] for row in body])


def _are_row_names(first: list[str], ids: list[str]) -> bool:
    """Say whether the first cells are the ids again, or row numbers beside possible ids."""
    numbered = all(re.fullmatch(ROW_NUMBER, cell) for cell in first)
    possible = len(set(ids)) > 1 and not any(map(FRACTION.fullmatch, ids))
    return first == ids or (numbered and possible and min(map(int, first)) < MAX_FIRST_ROW)


def _has_decimal_commas(cells: list[str], separator: str) -> bool:
    """`1,234` is no evidence, except between semicolons, which go with decimal commas."""
    if "," not in "".join(cells):
        return False
    commas = [cell for cell in cells if "," in cell and re.match(COMMA_NUMBER, cell)]
    certain = sum(separator == ";" or not re.match(COMMA_THOUSANDS, cell) for cell in commas)
    points = (re.match(POINT_NUMBER, c) and not re.match(POINT_THOUSANDS, c) for c in cells)
    return certain > 0 and certain > sum(map(bool, points))


def _header_row(path: Path, rows: list[list[str]], key: str | None) -> int:
    """Titles, notes and names of column groups fill half as many cells as the header, or fewer."""
    filled = [len(row) - row.count("") for row in rows]
    if not any(filled):
        raise InputError(f"{path} is empty. Export the table again.")
    most = max(filled)
    wide = [
        number
        for number, row in enumerate(rows)
        if filled[number] * 2 > most or (len(row) == 2 and row[1] and not row[0])
    ]
    fullest = sorted(range(len(rows)), key=lambda number: -filled[number])
    return next((number for number in fullest if key and _holds(rows[number], key)), wide[0])


def _holds(row: Sequence[object], key: str) -> bool:
    """Say whether one of a row's first or last cells is this column name."""
    return any(same_name(str(cell), key) for cell in (*row[:KEY_CELLS], *row[-KEY_CELLS:]))


def _sheet(path: Path, key: str | None, name: str | None, wanted: Collection[str]) -> Rows:
    """Return the named sheet, or the one with the column `key`, or else the first that is filled.

    Of several with `key`, it is the only one that has all the `wanted` columns that any has.
    """
    sheets = read_sheets(path)
    if name is not None:
        if found := [rows for title, rows in sheets.items() if folded(title) == folded(name)]:
            return found[0]
        hint = closest(name, sheets) or f" Its sheets are {some(sheets, 12)}."
        raise InputError(f"{path} has no sheet {name}.{hint}")
    held = {
        title: {*map(folded, wanted)} & {folded(cell) for row in headers for cell in row}
        for title, rows in sheets.items()
        if key and (headers := [row for row in rows[:HEAD_LINES] if _holds(row, key)])
    }
    whole = [title for title, columns in held.items() if columns == set().union(*held.values())]
    if held and len(whole) != 1:
        raise InputError(
            f"{path}: the sheets {' and '.join(held)} all have the column {key}. Name one under "
            f"`tables`, as in `{{path: {path.name}, sheet: {next(iter(held))}}}`, or save it as "
            "a file of its own."
        )
    return sheets[whole[0]] if held else next(filter(None, sheets.values()), [])
