"""Matrices of numbers in text files: time series, confounds, motion and gradients."""

import csv
import fnmatch
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, dropwhile
from pathlib import Path

import numpy as np

from confrun.errors import InputError, closest, some
from confrun.imaging.images import reading

MAX_BYTES = 200_000_000
_MISSING = ("", "n/a", "na", "nan", "#n/a", "null")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|[+-]?inf", re.IGNORECASE)
_SKIPPED = re.compile(r'[\s,;"]*(\Z|#(?!N/A|[A-Z]+(/0)?[!?]|#+[\s,;]+-?\d))')
"""Empty lines and comments, but not a row that starts with a spreadsheet's error value."""
_DIGITS = re.compile(r"[\d\W]*\d[\d\W]*(e[+-]?\d+)?|[+-]?inf|#.*", re.IGNORECASE)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+")
_BLANKS_BETWEEN = re.compile(r"\d +[+-]?\d")


def read_bytes(path: str) -> bytes:
    """A small file's content."""
    with reading(path, "text"):
        if Path(path).stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: is past the limit of {MAX_BYTES / 1e6:g} MB for text files.")
        return Path(path).read_bytes()


@dataclass(frozen=True)
class Numbers:
    """`values` is (rows, columns), NaN where a cell is missing; `header` may be None."""

    path: str
    values: np.ndarray
    header: list[str] | None

    def complete(self) -> np.ndarray:
        """The values, if all are finite."""
        gaps = np.argwhere(~np.isfinite(self.values))
        if len(gaps):
            row, column = gaps[0]
            name = self.header[column] if self.header else column + 1
            raise InputError(
                f"{self.path}: column {name} has no finite value in row {row + 1} of its numbers "
                f"({len(gaps):,} such cells in all). Fill them in, or leave this file out."
            )
        return self.values


def read_numbers(path: str, columns: Sequence[str] = (), transpose: bool = False) -> Numbers:
    """Read cells between blanks, tabs, commas or semicolons, under a header or not.

    `columns` are wildcards that choose among a header's names.
    """
    lines, separator = _read_lines(path)
    if not (transpose or columns) and (plain := _read_plain(lines, separator, path)):
        return plain
    rows = _split(lines, separator, path)
    if transpose:
        rows = _without_titles(rows)
        _check_widths(rows, path)
        rows = [list(column) for column in zip(*rows, strict=True)]
    body = _without_titles(rows)
    above = rows[: len(rows) - len(body)]
    if not body:
        return Numbers(path, np.empty((0, 0)), above[0] if above else None)
    _check_widths(body, path)
    width = len(body[0])
    full = (row for row in above if len(row) == width and sum(map(bool, row)) >= max(2, width - 1))
    header = next(full, above[-1] if above else None)  # titles are above it, units below
    while width > 1 and not any(
        "".join(row[width - 1 : width]).strip() for row in chain(above, body)
    ):
        width -= 1
    kept = list(range(width))
    if header is not None:
        header = [name.strip() for name in header]
        kept = _chosen(header, columns, width, path)
        header = [header[position] for position in kept]
    if kept != list(range(len(body[0]))):
        body = [[row[position] for position in kept] for row in body]
    values = _to_floats(list(chain.from_iterable(body)), path)
    return Numbers(path, values.reshape(len(body), -1), header)


def _read_lines(path: str) -> tuple[list[str], str | None]:
    """The lines that hold anything, and what separates their cells; None for blanks."""
    try:
        text = read_bytes(path).decode("utf-8-sig")
    except UnicodeError:
        raise InputError(f"{path}: is not UTF-8 text. Save it as plain text in UTF-8.") from None
    lines = [line for line in text.replace("−", "-").splitlines() if not _SKIPPED.match(line)]
    sample = lines[2 * len(lines) // 3].strip() if lines else ""
    marks = "\t;|" if _BLANKS_BETWEEN.search(sample) else "\t;|,"
    return lines, next((mark for mark in marks if mark in sample), None)


def _read_plain(lines: list[str], separator: str | None, path: str) -> Numbers | None:
    """The usual file, of bare numbers under at most a header, at twice the speed."""
    if len(lines) < 2:
        return None
    (first,) = _split(lines[:1], separator, path)
    named = _is_words(first)
    try:
        values = np.loadtxt(lines[named:], delimiter=separator, comments=None, ndmin=2)
    except ValueError:
        return None
    header = [name.strip() for name in first] if named else None
    return Numbers(path, values, header) if len(first) == values.shape[1] else None


def _split(lines: list[str], separator: str | None, path: str) -> list[list[str]]:
    if not any('"' in line for line in lines):
        return [line.split(separator) for line in lines]
    with reading(path, "a table"):
        lines = lines if separator else [line.strip() for line in lines]
        return list(csv.reader(lines, delimiter=separator or " ", skipinitialspace=True))


def _is_words(row: list[str]) -> bool:
    """Whether more of a row's cells are words than numbers: a header or a title."""
    cells = [cell.strip() for cell in row if cell.strip().lower() not in _MISSING]
    return 2 * sum(bool(_DIGITS.fullmatch(cell)) for cell in cells) < len(cells)


def _without_titles(rows: list[list[str]]) -> list[list[str]]:
    return list(dropwhile(_is_words, rows))


def _check_widths(rows: list[list[str]], path: str) -> None:
    for number, row in enumerate(rows):
        if len(row) != len(rows[0]):
            raise InputError(
                f"{path}: row {number + 1} of its numbers has {len(row)} cells, and the first has "
                f"{len(rows[0])}: {' '.join(row)[:40]!r}. Is the file cut short, or is that a note?"
            )


def _chosen(header: list[str], patterns: Sequence[str], width: int, path: str) -> list[int]:
    if len(header) < width:
        raise InputError(
            f"{path}: its header has {len(header)} names for {width} columns. Name every column, "
            "or start that line with #."
        )
    if not patterns:
        return list(range(width))
    kept: set[int] = set()
    for pattern in patterns:
        matches = re.compile(fnmatch.translate(pattern), re.IGNORECASE).match
        found = [position for position, name in enumerate(header[:width]) if matches(name)]
        if not found:
            raise InputError(f"{path}: has no column {pattern}.{closest(pattern, header)}")
        kept.update(found)
    return sorted(kept)


def _to_floats(cells: list[str], path: str) -> np.ndarray:
    try:
        return np.array(cells, dtype=np.float64)
    except ValueError:
        cells = ["nan" if cell.strip().lower() in _MISSING else cell.strip() for cell in cells]
    if words := [cell for cell in cells if cell != "nan" and not _NUMBER.fullmatch(cell)]:
        examples = some((repr(word[:20]) for word in dict.fromkeys(words)), 3)
        raise InputError(f"{path}: not a number: {examples}. Save plain numbers only.")
    commas = [cell for cell in cells if "," in cell]
    if commas and (any("." in cell for cell in cells) or all(map(_THOUSANDS.fullmatch, commas))):
        raise InputError(
            f"{path}: the comma in {commas[0]!r} may mark decimals or thousands. Save the numbers "
            "with decimal points and no thousands separators."
        )
    return np.array([cell.replace(",", ".") for cell in cells], dtype=np.float64)


def read_series(path: str, time_in_columns: bool) -> Numbers:
    """Regional time series, (frames, regions), without a column that counts the frames."""
    table = read_numbers(path, transpose=time_in_columns)
    if not table.values.size:
        raise InputError(f"{path}: holds no numbers. Export the time series again.")
    if table.header is None and len(table.values) > 2 and _are_labels(table.values):
        header = ["" if np.isnan(label) else f"{label:.0f}" for label in table.values[0]]
        table = Numbers(path, table.values[1:], header)
    steps = np.diff(table.complete()[:, :1], axis=0)
    if len(steps) > 2 and steps[0] > 0 and np.allclose(steps, steps[0], rtol=0.02):
        table = replace(table, values=table.values[:, 1:], header=(table.header or [])[1:] or None)
    if table.header == [str(column) for column in range(table.values.shape[1])]:
        table = replace(table, header=None)  # pandas' numbering from 0, which is no atlas's
    if table.header and len(set(table.header)) < len(table.header):
        raise InputError(f"{path}: its header repeats a name. Give each region its own.")
    return table


def _are_labels(values: np.ndarray) -> bool:
    """Whether the first row is rising whole numbers above fractions: a header of labels."""
    first = values[0, 1:] if np.isnan(values[0, 0]) else values[0]
    rising = len(first) > 2 and (np.diff(first) > 0).all() and not (first % 1).any()
    return bool(rising and (values[1] % 1).any())


def read_confounds(path: str, columns: Sequence[str], frames: int) -> np.ndarray:
    """Nuisance signals, (frames, confounds). A first row's gaps take the second row's values."""
    table = read_numbers(path, columns)
    if len(table.values) != frames:
        raise InputError(
            f"{path}: has {len(table.values)} rows, but its run has {frames} frames. Use the "
            "confounds of this run."
        )
    if table.header is not None and not columns:
        raise InputError(
            f"{path}: has named columns ({some(table.header, 3)}). Choose among them with "
            "`confound_columns`, such as [trans_?, rot_?, csf, white_matter]."
        )
    if table.header is None and columns:
        raise InputError(
            f"{path}: has no header, so `confound_columns` cannot choose. Remove that key to use "
            "every column."
        )
    first = table.values[0]
    first[:] = np.where(np.isnan(first), table.values[min(1, frames - 1)], first)
    return table.complete()


def mean_motion(path: str) -> float:
    """Mean framewise displacement, or mean relative RMS displacement, in mm."""
    table = read_numbers(path, ["framewise*displacement"])
    rows, columns = table.values.shape
    if table.header is not None and rows > 1:
        return float(replace(table, values=table.values[1:, :1]).complete().mean())
    if rows and columns == 1:
        return float(table.complete().mean())
    if rows > 1 and columns == 12:  # Power et al. (2012): rotations as arcs on a 50 mm sphere
        steps = np.abs(np.diff(table.complete()[:, :6], axis=0))
        return float(np.mean(steps[:, :3].sum(axis=1) + 50 * np.radians(steps[:, 3:]).sum(axis=1)))
    raise InputError(
        f"{path}: holds {rows} x {columns} numbers. Use fMRIPrep's confounds, or HCP's "
        "Movement_RelativeRMS.txt or Movement_Regressors.txt."
    )
