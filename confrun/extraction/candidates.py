"""For `report.screen`: every column of the participant tables, read so that no fault is fatal."""

from collections.abc import Collection
from contextlib import suppress

import pandas as pd

from confrun.config.load import StudyFile
from confrun.data.candidates import FEATURE, Candidates, candidates
from confrun.errors import InputError
from confrun.extraction.keyed_table import cleaned
from confrun.extraction.participants import participant_tables
from confrun.extraction.tables import Tables
from confrun.io.tables.cells import typed
from confrun.settings.base import folded


def read_candidates(file: StudyFile, people: pd.DataFrame, features: Collection[str]) -> Candidates:
    """Keep the types of the columns that `people` has already. `features` are not even read."""
    settings, tables = file.settings.participants, participant_tables(file)
    known = {folded(name): name for name in people if not name.startswith("{")}
    kinds = {folded(name): kind for name, kind in settings.types.items()}
    names, unread = tables.names | known, {*map(folded, features)} - known.keys()
    skipped = {name: FEATURE for key, name in names.items() if key in unread}
    text = _readable(tables, [key for key in names if key not in unread and key not in known])

    def read(name: str) -> pd.Series:
        if (key := folded(name)) in known:
            return people[name]
        if key not in text:
            raise InputError(f"{name} cannot be read.")
        return typed(cleaned(text[key].rename(name), name, settings), name, kinds.get(key))

    declared = [name for key, name in names.items() if key in kinds or key in known]
    found = candidates(
        (k for k in names.values() if k not in skipped), read, declared, settings.accept
    )
    return Candidates(found.columns, {**found.skipped, **skipped})


def _readable(tables: Tables, names: list[str]) -> dict[str, pd.Series]:
    """Read many columns at once, and find by halving those on which two tables disagree."""
    with suppress(InputError):
        return dict(tables.read(names, everyone=False).items()) if names else {}
    if not (half := len(names) // 2):
        return {}
    return _readable(tables, names[:half]) | _readable(tables, names[half:])
