"""What a run tells whoever is watching."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from confrun.errors import printable

Advance = Callable[[int], None]
"""Count tasks as done. Called with 0 while waiting, so that a display needs no thread."""

_SECONDS_BETWEEN_LINES = 30.0
_SECONDS_WORTH_A_LINE = 2.0


class Progress:
    """The silent watcher."""

    def say(self, text: str) -> None:
        """Show one line."""

    @contextmanager
    def bar(self, label: str, total: int) -> Iterator[Advance]:
        """Follow `total` tasks."""
        yield lambda done: None


class Printed(Progress):
    """Whole lines, for a log file, a pipe or a notebook."""

    def say(self, text: str) -> None:
        print(printable(text), flush=True)

    @contextmanager
    def bar(self, label: str, total: int) -> Iterator[Advance]:
        started = last_line = time.monotonic()
        finished = 0

        def advance(done: int) -> None:
            nonlocal finished, last_line
            finished += done
            if done and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
                last_line = time.monotonic()
                self.say(f"{label}: {finished:,} of {total:,}")

        yield advance
        if (seconds := time.monotonic() - started) > _SECONDS_WORTH_A_LINE:
            self.say(f"{label}: done in {seconds:.0f} s")
