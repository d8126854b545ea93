"""Read everyone's files in parallel, saving each person's rows as they are done."""

import os
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from confrun.backend import Checkpoints
from confrun.config.features import Timed
from confrun.errors import InputError
from confrun.extraction.readers import Reader, Row, timing_of
from confrun.extraction.sources import Files, Source, digests, run_paths
from confrun.io.images.images import Image
from confrun.io.images.timing import Timing
from confrun.keys import fingerprint

MAX_BATCH_BYTES = 50_000_000
MAX_BATCH_PEOPLE = 100
MAX_SMALL_ROW = 500
MIN_BATCHES = 24
"""So that the progress bar moves, and workers finish together."""


class RunRead(NamedTuple):
    """What was used of one run."""

    frames: int
    timing: Timing | None


@dataclass(frozen=True)
class PersonRead:
    """One person's digests, and either a fault or where their rows are saved.

    The other fields are the small parts of a `Row`.
    """

    contents: list[str | None]
    keys: dict[str, str]
    """Of the checkpoints, by entry."""
    fault: InputError | None = None
    small: Row | None = None
    """The row itself, if it is a few plain values, as of a derived column."""
    names: tuple[str, ...] = ()
    has_missing: bool = False
    listed: tuple[str, ...] = ()
    numbered: bool = False
    scales: tuple[str, ...] = ()
    vertices: tuple[int, ...] = ()
    holes: bytes = b""
    runs: tuple[RunRead, ...] = ()


def read_people(
    source: Source, reader: Reader, recipes: dict[str, str], digest: Callable[[Path], str]
) -> dict[str, PersonRead]:
    """Make every row that is not saved yet.

    A row's key is made of its entry's among `recipes`, and the `digest` of each of its files.
    """
    files = source.located.files
    checkpoints = {name: source.backend.checkpoints(source.result_name(name)) for name in recipes}
    task = _Rows(reader, recipes, checkpoints, digest)
    label = f"Reading {' and '.join(source.entries)}"
    done = source.backend.map(task.read_batch, _batched([*files.values()]), label)
    return dict(zip(files, (outcome for batch in done for outcome in batch), strict=True))


def _batched(people: list[Files]) -> list[list[Files]]:
    """People with small files go together; the first person's size stands for everyone's."""
    each = sum(os.path.getsize(path) for files in people[:1] for path in files.values())  # noqa: PTH202
    size = max(1, min(MAX_BATCH_PEOPLE, MAX_BATCH_BYTES // (each + 1), len(people) // MIN_BATCHES))
    return [people[start : start + size] for start in range(0, len(people), size)]


@dataclass(frozen=True)
class _Rows:
    """What a worker needs to read people and save their rows."""

    reader: Reader
    recipes: dict[str, str]
    checkpoints: dict[str, Checkpoints]
    digest: Callable[[Path], str]

    def read_batch(self, people: list[Files]) -> list[PersonRead]:
        outcomes = []
        seen: dict[Hashable, Any] = {}  # equal names travel back once
        for files in people:
            contents = digests(files, self.digest)
            try:
                outcomes.append(self._read(files, contents, seen))
            except InputError as error:
                outcomes.append(PersonRead(contents, {}, error.with_traceback(None)))
                error.__cause__ = error.__context__ = None  # they would keep the images in memory
        return outcomes

    def _read(
        self, files: Files, contents: list[str | None], seen: dict[Hashable, Any]
    ) -> PersonRead:
        entry, paths = self.reader.entries[0], list(run_paths(files).values())
        timings = [timing_of(entry, path) for path in paths] if isinstance(entry, Timed) else []
        # The contents already say what a header holds, so a sidecar counts only where it overrules.
        overruled = [(at, t.tr) for at, t in enumerate(timings) if t and t.source == "sidecar"]
        shifted = [(at, "start", t.start) for at, t in enumerate(timings) if t and t.start]
        parts = [place[1:] for place in files], contents, *overruled, *shifted
        keys = {name: fingerprint(recipe, *parts) for name, recipe in self.recipes.items()}
        row = self._row(files, keys)

        def once(key: str) -> Any:
            found = tuple(row[key].tolist()) if key in row else ()
            return seen.setdefault(found, found)

        holes = row["holes"].tobytes() if "holes" in row else b""
        frames = once("frames") or [Image(path).count for path in paths]
        is_plain = len(keys) == 1 and row.keys() <= {"values", "names", "limits"}
        is_small = is_plain and row["values"].size <= MAX_SMALL_ROW
        return PersonRead(
            contents,
            keys,
            small={"values": row["values"]} if is_small else None,
            names=once("names"),
            has_missing=self.reader.is_regional and bool(np.isnan(row["values"]).any()),
            listed=once("listed"),
            numbered=bool(row.get("numbered")),
            scales=once("scales"),
            vertices=once("vertices"),
            holes=seen.setdefault(holes, holes),
            runs=tuple(map(RunRead, frames, timings)),
        )

    def _row(self, files: Files, keys: dict[str, str]) -> Row:
        """Return the first entry's row, after making sure that every entry's is saved."""
        saved = [self.checkpoints[name].load(key) for name, key in keys.items()]
        limits = self.reader.strictness
        if saved[0] and all(row and (limits <= row["limits"]).all() for row in saved):
            return saved[0]
        rows = self.reader.read(files)
        for (name, key), row in zip(keys.items(), rows, strict=True):
            if (
                np.isinf(row["values"]) if self.reader.is_regional else ~np.isfinite(row["values"])
            ).any():
                raise InputError(
                    f"{next(iter(files.values()))}: its values are too large to compute with. Is "
                    "the file damaged?"
                )
            self.checkpoints[name].save(key, row | {"limits": limits})
        return rows[0]
