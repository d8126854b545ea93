"""The participant table: the columns that a study names, typed by how it uses them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from confrun.config.entries import as_tables, columns_in
from confrun.config.features import TableFeatures
from confrun.config.load import StudyFile
from confrun.config.schema import Participants
from confrun.config.uses import Use, column_uses
from confrun.data.ids import MIN_PERSONS, names_people, names_sites
from confrun.data.suspects import MAX_LEVELS, Suspect, feature_suspects, suspects
from confrun.data.visits import changes, person_ids, visit_labels
from confrun.errors import InputError, collected, raise_any, some
from confrun.extraction.columns import column_problems, studied
from confrun.extraction.keyed_table import cleaned
from confrun.extraction.tables import Tables, open_tables
from confrun.io.tables.cells import (
    Kind,
    are_not_numbers,
    is_missing,
    looks_numeric,
    to_levels,
    to_numbers,
)
from confrun.io.tables.reader import column_hint
from confrun.settings.base import folded

Levels = Sequence[str] | None
MAX_DROPPED_SHARE = 0.1
WITHOUT_ID = "without_id"
"""Under the table's `attrs`: how many rows had a placeholder for an id."""


class Examined(NamedTuple):
    """The columns that could be read, the problems, and the counts of rows that were left out."""

    people: pd.DataFrame
    problems: list[str]
    notes: list[str]


def load_participants(
    file: StudyFile,
    also: Mapping[str, Levels] | None = None,
    say: Callable[[str], None] = lambda note: None,
    audited: Mapping[str, Kind | None] | None = None,
) -> pd.DataFrame:
    """Return people by sorted id: float64 for numbers, `category` for levels, NaN if missing.

    Columns are spelt as in the study file. One that fills paths is also there as written, under
    "{name}", as is one such as `subject` that gives several ids one person. `also` adds the columns
    of a model from another study where the tables have them, each with its levels, or None for a
    number. So does `audited`, for its confounds, with any kind that its study declared.
    """
    people, problems, notes = examine_participants(file, also, audited)
    raise_any(problems)
    for note in notes:
        say(note)
    return people


def origin_of(people: pd.DataFrame) -> str:
    """Name the participant table for the flow of people, with those who never entered it."""
    count = people.attrs.get(WITHOUT_ID)
    return "participant table" + (f", less {count:,} without an id" if count else "")


def participant_tables(file: StudyFile) -> Tables:
    """Read the headers of `participants.tables`."""
    wanted = [use.column for use in column_uses(file.settings)]
    settings = file.settings.participants
    tables = open_tables(file, settings.tables, ("participants", "tables"), wanted)
    if settings.visit and not any(table.has_visits for table in tables.files):
        raise InputError(
            f"{file.at('participants', 'visit')}: there is no column {settings.visit} in "
            f"{tables.sources}.{column_hint(settings.visit, [*tables.names.values()])} List a "
            "table with a row for each scan under `participants.tables`."
        )
    return tables


def examine_participants(
    file: StudyFile,
    also: Mapping[str, Levels] | None = None,
    audited: Mapping[str, Kind | None] | None = None,
) -> Examined:
    """Read what can be read; only unreadable tables raise.

    A fault of someone whom no cohort keeps is no problem.
    """
    settings, also, audited = file.settings.participants, also or {}, audited or {}
    tables = participant_tables(file)
    uses, problems = _present_uses(file, tables)
    for name, levels in {**dict.fromkeys(audited), **also}.items():
        if folded(name) in _known(tables, settings) and name not in settings.derive:
            uses.insert(0, Use(name, "confound", (), tuple(levels or ())))
    problems += _idle_filters(file, tables, uses)
    text = tables.read([use.column for use in uses], everyone=True).sort_index()
    text[folded(settings.id)], notes = person_ids(text.index), tables.notes
    if settings.visit:
        text[folded(settings.visit)] = visit_labels(text.index)
        notes += _shared_files(file)
    kinds: dict[str, Kind] = {name: kind for name, kind in audited.items() if kind}
    kinds |= settings.types | {
        name: "number" if levels is None else "category" for name, levels in also.items()
    }
    people = pd.DataFrame(index=text.index)
    for name, cells in _unused(tables, names_people, text.index).items():
        if MIN_PERSONS <= cells.nunique() < cells.count():
            people[f"{{{name}}}"] = cells
    for name in dict.fromkeys(use.column for use in uses if use.role == "path"):
        cells = text[folded(name)]
        people[f"{{{name}}}"] = cells.mask(is_missing(cells))
    own: dict[str, list[Use]] = {}
    for use in uses:
        if use.role != "path" and use.column != people.index.name:
            own.setdefault(use.column, []).append(use)

    def kept(but: str | None = None) -> pd.Index:
        return studied(file.settings, people, but)

    columns = {name: cleaned(text[folded(name)], name, settings) for name in own}
    columns |= {k: text[folded(k)] for k in own if folded(k) == folded(settings.visit or "")}
    typed = {}
    for name, cells in columns.items():
        with collected([]):
            typed[name] = _typed(cells, tables.place(name), own[name], kinds, settings)
    people = pd.concat([people, pd.DataFrame(typed, people.index)], axis=1)
    for name, cells in columns.items():
        if name not in people:
            with collected(problems):
                cells = _without_faults(cells, kept())
                people[name] = _typed(cells, tables.place(name), own[name], kinds, settings)
    for name in filter(people.__contains__, own):
        found = _suspects(people, name, own[name], tables)
        found = [suspect for suspect in found if _matters(suspect, people[name], kept)]
        problems += doubts(people[name], found, tables.place(name), settings)
    if settings.visit and settings.family and settings.family in people:
        problems += _torn(people[settings.family], tables.place(settings.family))
    people.attrs[WITHOUT_ID] = max(table.without_id for table in tables.files)
    return Examined(people, problems + column_problems(file, people), notes)


def doubts(
    column: pd.Series, found: Sequence[Suspect], place: str, settings: Participants
) -> list[str]:
    """Return the problems with a column's suspicious values, unless the user accepts them."""
    if accepts(settings, str(column.name)) or folded(str(column.name)) == folded(settings.id):
        return []
    key = "missing" if column.dtype == float else "recode"
    return [
        f"{place}: {suspect.cause} Under `participants`, `{key}` changes values as they are read, "
        f"and `accept: [{column.name}]` says that they are meant."
        for suspect in found
    ]


def accepts(settings: Participants, column: str) -> bool:
    """Say whether the user has said that a column is meant as it is."""
    return folded(column) in map(folded, settings.accept)


def _known(tables: Tables, settings: Participants) -> list[str]:
    return [*tables.names, *([folded(settings.visit)] if settings.visit else [])]


def _torn(families: pd.Series, place: str) -> Iterator[str]:
    if len(torn := person_ids(families.index)[changes(families)].unique()):
        yield f"{place}: {some(torn)} has another family at another visit. Give each person one."


def _shared_files(file: StudyFile) -> Iterator[str]:
    for name, spec in file.settings.features.items():
        if {blank for text in spec.patterns().values() for blank in columns_in(text)} == {"id"}:
            yield (
                f"{name}: its paths hold no {{{file.settings.participants.visit}}}, so all of a "
                "person's visits get the same features."
            )


def _suspects(people: pd.DataFrame, name: str, uses: list[Use], tables: Tables) -> list[Suspect]:
    def sites() -> pd.DataFrame:
        unused = _unused(tables, names_sites, people.index)
        return pd.concat([people.select_dtypes("category"), unused], axis=1)

    if people[name].dtype == float and all(use.role in ("any", "bound") for use in uses):
        return feature_suspects(people[name], 1)
    return suspects(people[name], sites)


def _matters(suspect: Suspect, column: pd.Series, kept: Callable[..., pd.Index]) -> bool:
    """A column's own condition may drop a few wrong numbers, but no spelling or whole site."""
    few = max(3, MAX_DROPPED_SHARE * len(column)) if column.dtype == float else 0
    return all(
        group.isin(kept() if len(group) <= few else kept(column.name)).any()
        for group in suspect.groups
    )


def _without_faults(cells: pd.Series, kept: pd.Index) -> pd.Series:
    """Empty the odd cells of those who are not kept: text among numbers, or the reverse."""
    odd = are_not_numbers(cells) if looks_numeric(cells[kept]) else ~are_not_numbers(cells)
    return cells.mask(odd & ~cells.index.isin(kept))


def _unused(tables: Tables, named: Callable[[str], bool], ids: pd.Index) -> pd.DataFrame:
    """Return the columns whose names fit. The study may not use them, so faults do no harm."""
    found = pd.DataFrame(index=ids)
    for name in filter(named, tables.names.values()):
        with collected([]):
            cells = tables.read([name], everyone=False)[folded(name)]
            found[name] = cells.mask(is_missing(cells))
    return found


def _idle_filters(file: StudyFile, tables: Tables, uses: list[Use]) -> Iterator[str]:
    """A table's `where` leaves out its rows, not people whom another table holds."""
    study, used = file.settings, {folded(use.column) for use in uses}
    has_features = any(
        isinstance(f, TableFeatures) and not f.tables for f in study.features.values()
    )
    if has_features or len(tables.entries) == 1:
        return
    for number, entry in enumerate(as_tables(study.participants.tables)):
        names = {
            folded(name) for table in tables.entries[number] for name in table.columns.values()
        }
        if entry.where and not names & used:
            yield (
                f"{file.at('participants', 'tables', number, 'where')}: the study uses no column "
                "of this table, so leaving out its rows drops no one. Use a cohort's `where`."
            )


def _present_uses(file: StudyFile, tables: Tables) -> tuple[list[Use], list[str]]:
    """Return the uses of columns that the tables have, and a problem for each other one."""
    settings = file.settings.participants
    uses: list[Use] = []
    problems: dict[str, str] = {}
    for use in column_uses(file.settings):
        if use.column in settings.derive and use.role != "path":
            continue
        if folded(use.column) in (*_known(tables, settings), folded(settings.id)):
            uses.append(use)
        else:
            hint = column_hint(use.column, [*tables.names.values(), *settings.derive])
            cause = f"there is no column {use.column} in {tables.sources}.{hint}"
            problems.setdefault(use.column, f"{file.at(*use.place)}: {cause}")
    return uses, list(problems.values())


def _typed(
    cells: pd.Series, place: str, uses: list[Use], kinds: dict[str, Kind], settings: Participants
) -> pd.Series:
    name, roles = uses[0].column, {use.role for use in uses}
    kind = "category" if name in (settings.family, settings.id) else kinds.get(name)
    needs_numbers = kind == "number" or bool(roles & {"within", "bound"})
    if needs_numbers or (kind is None and looks_numeric(cells)):
        numbers = to_numbers(cells, place)
        values = numbers.nunique()
        strata = "exact" in roles and "target" not in roles and values <= MAX_LEVELS
        grouping = strata or values == 2
        is_code = "category" in roles or (grouping and not needs_numbers)
        if kind == "number" or (kind is None and not is_code):
            return numbers
    return to_levels(cells, place, [text for use in uses for text in use.labels])
