"""Progress and tables: drawn by rich on a terminal, as plain lines anywhere else."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd

from confrun.errors import printable
from confrun.progress import Advance, Printed, Progress

_SECONDS_BETWEEN_FRAMES = 0.1


class Display(Progress):
    """Shows nothing, for `--quiet`."""

    def table(self, frame: pd.DataFrame) -> None:
        """Show a frame of text."""


class PlainDisplay(Printed, Display):
    """Whole lines and aligned columns."""

    def table(self, frame: pd.DataFrame) -> None:
        rows = [list(frame.columns), *frame.to_numpy().tolist()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
        self.say("\n".join(["", *lines, ""]))


class TerminalDisplay(Display):
    """Bars and ruled tables. Users' text is never read as markup."""

    def __init__(self) -> None:
        from rich.console import Console

        self._console = Console(markup=False, emoji=False, highlight=False)

    def say(self, text: str) -> None:
        self._console.print(printable(text), soft_wrap=True)

    @contextmanager
    def bar(self, label: str, total: int) -> Iterator[Advance]:
        from rich import progress

        bars = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            console=self._console,
            transient=True,
            auto_refresh=False,  # a drawing thread would make forking workers unsafe
            redirect_stdout=False,
            redirect_stderr=False,
        )
        task = bars.add_task(printable(label), total=total)
        last_frame = 0.0

        def advance(done: int) -> None:
            nonlocal last_frame
            bars.advance(task, done)
            if time.monotonic() - last_frame > _SECONDS_BETWEEN_FRAMES:
                last_frame = time.monotonic()
                bars.refresh()

        with bars:
            yield advance

    def table(self, frame: pd.DataFrame) -> None:
        from rich import box
        from rich.table import Column, Table

        columns = (Column(printable(name), overflow="fold") for name in frame.columns)
        table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for row in frame.to_numpy().tolist():
            table.add_row(*map(printable, row))
        self._console.print(table)


def choose_display(quiet: bool) -> Display:
    if quiet:
        return Display()
    return TerminalDisplay() if sys.stdout.isatty() else PlainDisplay()
