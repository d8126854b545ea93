"""Give everyone's rows the same columns, account for those who have none, and publish."""

from collections import Counter
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np
import pandas as pd

from confrun.errors import InputError, RunError, some
from confrun.imaging.images import Image
from confrun.imaging.space import Space, name_regions
from confrun.stages.extraction import tables
from confrun.stages.extraction.matrix import Matrix
from confrun.stages.extraction.people import Outcome, batched, read_people
from confrun.stages.extraction.person_files import Files
from confrun.stages.extraction.readers import TIME_HINT, Reader, first_cifti, make_reader
from confrun.stages.extraction.sources import Source
from confrun.store.results import Result
from confrun.study.functional import ConnectivityFeatures
from confrun.study.reads import Selection
from confrun.study.selection import select


class _Columns(NamedTuple):
    """The names to take from each person's row, if rows are named, and the features' names."""

    taken: list[str]
    names: list[str]
    networks: pd.DataFrame | None = None


def extract_source(source: Source) -> dict[str, Result]:
    """Read whoever is not saved yet, then publish the entries that are not current."""
    reader = make_reader(source)
    outcomes = read_people(source, reader)
    contents = {person: outcome.contents for person, outcome in outcomes.items()}
    current = source.current(contents)
    problems = source.located.missing | {p: o.problem for p, o in outcomes.items() if o.problem}
    read = {person: outcome for person, outcome in outcomes.items() if not outcome.problem}
    if not read:
        _refuse(source, problems)
    columns = _columns(source, reader, read)
    problems |= _mismatches(source, read, columns.taken)
    _refuse(source, problems)

    ids = [person for person in read if person not in problems]
    space = reader.space if reader.space and reader.space.grid and not columns.taken else None
    results = {}
    for name, entry in source.entries.items():
        stored = source.stored_as(name)
        signature = reader.signature(entry)
        part = "standardized" if signature.get("measure") == "correlation" else "values"
        rows = _rows(source, stored, part, [read[person] for person in ids], columns.taken)
        matrix = Matrix(ids, columns.names, rows, problems, signature, space, columns.networks)
        results[name] = current[name] or matrix.publish(
            source.run, stored, source.key(name, contents), entry, source.inputs(contents)
        )
        source.run.store.pieces(stored).keep_only(o.pieces[stored] for o in read.values())
    return results


def read_unstored(source: Source, name: str) -> pd.Series:
    """A derived column for a run that writes nothing."""
    reader, files = make_reader(source), source.located.files
    tasks = [(reader, chunk) for chunk in batched(list(files.values()))]
    found = [one for chunk in source.run.map(_values, tasks, f"Reading {name}") for one in chunk]
    outcomes = dict(zip(files, found, strict=True))
    failed = {person: value for person, value in outcomes.items() if isinstance(value, str)}
    _refuse(source, source.located.missing | failed)
    return pd.Series({p: value for p, value in outcomes.items() if p not in failed}, dtype=float)


def _values(task: tuple[Reader, list[Files]]) -> list[float | str]:
    reader, people = task
    values: list[float | str] = []
    for files in people:
        try:
            values.append(float(reader.read(files)[0]["values"][0]))
        except InputError as error:
            values.append(" ".join(error.problems))
    return values


def _refuse(source: Source, problems: dict[str, str]) -> None:
    """Stop, listing every person, unless some are left and the study excludes the others."""
    everyone = len(problems) == len(source.people)
    if not problems or not (everyone or source.run.study.participants.missing_files == "stop"):
        return
    name, place = " and ".join(source.entries), source.run.file.at(*source.place)
    summary = (
        "no one has usable files."
        if everyone
        else f"{len(problems):,} of {len(source.people):,} people have no usable files; the rest "
        "are kept. Mend these, or set `missing_files: exclude` under `participants`."
    )
    lines = [f"{name}, {person}: {problem}" for person, problem in sorted(problems.items())]
    raise InputError(*lines, f"{place}: {summary}")


def _columns(source: Source, reader: Reader, read: dict[str, Outcome]) -> _Columns:
    """Named rows get the columns that most people have; of two as common, the fuller set."""
    entry, space, name = source.entry, reader.space, source.name
    orders = Counter(outcome.names for outcome in read.values())
    sets: Counter[frozenset[str]] = Counter()
    for order, people in orders.items():
        sets[frozenset(order)] += people
    usual = list(max(orders, key=lambda o: (sets[frozenset(o)], len(o), orders[o])))
    if isinstance(entry, Selection):
        if extra := sorted({region for order in orders for region in order} - set(usual)):
            source.run.say(f"{name}: {some(extra, 3)} is no feature, as most people lack it.")
        chosen = select(source.run.file, name, usual)
        return _Columns(chosen, chosen)
    if isinstance(entry, ConnectivityFeatures):
        return _edges(entry, source, space, usual)
    return _Columns([], [name] if space is None else _place_names(source, space))


def _place_names(source: Source, space: Space) -> list[str]:
    if space.labels is not None:
        return list(space.names.values())
    if space.grid is not None:
        return space.voxel_names()
    image = Image(source.fixed[("mask",)]) if source.fixed else first_cifti(source)
    assert image is not None
    names = dict(zip(image.grayordinates.tolist(), image.source.grayordinate_names(), strict=True))
    return [names[place] for place in space.places.tolist()]


def _edges(
    entry: ConnectivityFeatures, source: Source, atlas: Space | None, found: list[str]
) -> _Columns:
    from confrun.imaging.connectivity import edge_names

    if all(name.isdecimal() for name in found) and len({*map(int, found)}) == len(found):
        path = source.fixed.get(("labels",))
        known = atlas.names if atlas else tables.read_labels(path) if path else None
        regions = name_regions([int(name) for name in found], known, path or "the time series")
    else:
        regions = dict(zip(atlas.names if atlas else count(1), found, strict=False))
    names, networks = list(regions.values()), None
    if isinstance(entry.networks, str):
        networks = tables.networks_from_table(source.fixed[("networks",)], regions)
    elif entry.networks and atlas:
        assigned = tables.networks_from_maps(entry.networks, source.fixed, atlas)
        by_label = dict(zip(atlas.names, assigned, strict=True))
        networks = [by_label[label] for label in regions]
    table = pd.DataFrame({"region": names, "network": networks}) if networks else None
    return _Columns(found, edge_names(names), table)


def _mismatches(source: Source, read: dict[str, Outcome], taken: list[str]) -> dict[str, str]:
    """The people whose rows cannot be given the columns."""
    problems, wanted = {}, set(taken)
    series = isinstance(source.entry, ConnectivityFeatures)
    lacking = {names: wanted.difference(names) for names in {o.names for o in read.values()}}
    for person, outcome in read.items():
        path = some(source.located.files[person].values(), 3)
        absent = sorted(lacking[outcome.names] | wanted.intersection(outcome.gaps))
        if series and len(outcome.names) != len(taken):
            problems[person] = (
                f"{path}: has {len(outcome.names)} regions, where most people have {len(taken)}. "
                + TIME_HINT
            )
        elif absent:
            remedy = "Use one atlas for all." if series else "List it under `exclude` to go on."
            problems[person] = f"{path}: has no value for {some(absent)}. {remedy}"
    return problems


def _rows(
    source: Source, stored: str, part: str, outcomes: list[Outcome], taken: list[str]
) -> Iterator[tuple[np.ndarray, int]]:
    pieces, orders = source.run.store.pieces(stored), {}
    for names in {outcome.names for outcome in outcomes if list(outcome.names) != taken}:
        position = {name: at for at, name in enumerate(names)}
        orders[names] = np.array([position[name] for name in taken])
    for outcome in outcomes:
        row = pieces.load(outcome.pieces[stored])
        if row is None:
            raise RunError(f"{pieces.folder}: a saved row went missing. Run the command again.")
        values = row[part]
        if (order := orders.get(outcome.names)) is not None:
            values = values[order] if values.ndim == 1 else values[:, order[:, None], order]
        yield values, int(row.get("filled", 0))
