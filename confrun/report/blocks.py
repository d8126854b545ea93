"""What the page is made of. All text in these blocks is plain; the template escapes it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from confrun.report.figures.canvas import Plot


class Cell(NamedTuple):
    """A table cell with a coloured `badge` before its text, or a small `note` under it."""

    text: str = ""
    note: str = ""
    badge: str = ""
    tone: str = ""


@dataclass(frozen=True)
class Table:
    """Formatted cells, drawn from `tables/<source>.tsv`. The first `keys` columns name the rows."""

    source: str
    caption: str
    cells: pd.DataFrame
    keys: int = 1
    folded: bool = False

    def rows(self) -> Iterator[tuple[int, list[str], list[Cell]]]:
        """Yield how many of each row's names repeat the row above, its names, and its cells."""
        above: tuple[Any, ...] = (None,) * self.keys
        for row in self.cells.itertuples(index=False, name=None):
            same = next((k for k in range(self.keys - 1) if row[k] != above[k]), self.keys - 1)
            yield same, [*map(str, row[: self.keys])], [*map(_as_cell, row[self.keys :])]
            above = row


def _as_cell(value: Cell | int | str) -> Cell:
    if isinstance(value, Cell):
        return value
    return Cell(value if isinstance(value, str) else f"{value:,}")


def tabulate(
    source: str,
    caption: str,
    names: Mapping[str, Iterable[Any]],
    values: Mapping[str, Iterable[Any]],
    folded: bool = False,
) -> Table:
    """Make a table of columns that name the rows, and columns of formatted values."""
    columns = [*names.items(), *values.items()]
    cells = pd.DataFrame(zip(*(cells for _, cells in columns), strict=True), dtype=object)
    cells = cells.reindex(columns=range(len(columns))).set_axis([*names, *values], axis=1)
    return Table(source, caption, cells, len(names), folded)


def spread(
    names: Mapping[str, pd.Series], headers: pd.Series, cells: Iterable[Any]
) -> tuple[dict[str, list[Any]], dict[str, list[Any]]]:
    """Turn a long list of cells into `tabulate`'s names and values, a column for each header."""
    rows: dict[tuple[Any, ...], dict[str, Any]] = {}
    for key, header, cell in zip(zip(*names.values(), strict=True), headers, cells, strict=True):
        rows.setdefault(key, {})[header] = cell
    return (
        {name: [key[place] for key in rows] for place, name in enumerate(names)},
        {header: [row.get(header, "") for row in rows.values()] for header in headers.unique()},
    )


@dataclass(frozen=True)
class Note:
    """A sentence that the reader should not miss."""

    text: str


@dataclass(frozen=True)
class Fold:
    """Blocks that stay closed until the reader asks for them."""

    title: str
    blocks: list["Block"]


Block = Table | Plot | Note | Fold


@dataclass(frozen=True)
class Section:
    """One question, with its evidence."""

    anchor: str
    title: str
    introduction: str
    blocks: list[Block]


def plots(blocks: Iterable[Block]) -> Iterator[Plot]:
    """Yield every figure among the blocks, folded ones included."""
    for block in blocks:
        if isinstance(block, Fold):
            yield from plots(block.blocks)
        elif isinstance(block, Plot):
            yield block
