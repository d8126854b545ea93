"""What a run tells whoever is watching. The command line draws it; by default it is dropped."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[int], None]
"""Count tasks as done. Called with 0 while waiting, so that a display needs no thread."""


class Progress:
    """The silent watcher."""

    def say(self, text: str) -> None:
        """Show one line."""

    @contextmanager
    def bar(self, label: str, total: int) -> Iterator[Advance]:
        """Follow `total` tasks."""
        yield lambda done: None
