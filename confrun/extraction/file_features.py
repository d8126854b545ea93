"""Everyone's rows to one matrix: the columns that they share, and who cannot be given them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np
import pandas as pd

from confrun.config.entries import Selection
from confrun.config.features import ConnectivityFeatures, SurfaceFeatures
from confrun.data.anatomy import edge_names
from confrun.data.missing import aligned
from confrun.errors import InputError, RunError, some
from confrun.extraction.matrix import Matrix
from confrun.extraction.people import PersonRead
from confrun.extraction.readers import Reader, Regions, first_cifti, refuse_unmatched
from confrun.extraction.sources import Source, run_paths
from confrun.extraction.wildcards import select
from confrun.io.images.files import MisfitError, RegionError, SetupError
from confrun.io.images.images import Image
from confrun.io.images.labels import UNASSIGNED, networks_from_table
from confrun.io.images.series import TIME_HINT
from confrun.io.images.space import Space, name_regions, overlap_with

Faults = Mapping[str, InputError]
"""By person, what is wrong with files that exist."""

MAX_LOST_SHARE = 0.1
_MAX_EXAMPLES = 3
_MAX_LISTED_REGIONS = 100
Read = dict[str, PersonRead]
_HEMISPHERE = re.compile(r"(?<![a-z0-9])([lr])h?(?![a-z0-9])|(left|right)", re.IGNORECASE)


@dataclass(frozen=True)
class SharedColumns:
    """The features' names, and the faults of those whose rows do not fit them."""

    names: list[str]
    faults: dict[str, InputError] = field(default_factory=dict)
    taken: list[str] = field(default_factory=list)
    """The names to take from each person's row, if rows are named."""
    regions: pd.DataFrame | None = None
    wall: np.ndarray | None = None
    """(2, vertices): where most people's surface maps are not finite, and where that or 0."""


def feature_matrices(source: Source, reader: Reader, outcomes: Read) -> dict[str, Matrix]:
    """Return each entry's matrix of the people who are not excluded. It reads rows on demand."""
    read = _respelt({person: o for person, o in outcomes.items() if not o.fault})
    columns = _shared_columns(source, reader, read) if read else SharedColumns([])
    excluded = _settle(source, _faults(outcomes) | columns.faults)
    kept = {person: outcome for person, outcome in read.items() if person not in excluded}
    space = reader.space if reader.space and reader.space.grid and not columns.taken else None
    runs, matrices = _runs(source, kept), {}
    for name, entry in source.entries.items():
        signature = reader.signature(entry)
        part = "standardized" if signature.get("measure") == "correlation" else "values"
        rows = _rows(source, name, part, kept, columns)
        matrices[name] = Matrix(
            list(kept), columns.names, rows, excluded, signature, space, columns.regions, runs
        )
        if any(o.has_missing or not set(o.names).issuperset(columns.taken) for o in _kinds(kept)):
            empty = [_empty_cells(values) for values, _ in _rows(source, name, part, kept, columns)]
            matrices[name] = matrices[name].screened(np.array(empty), source.at())
    return matrices


def _kinds(read: Read) -> Iterable[PersonRead]:
    """Return one person for each list of names, with and without empty cells."""
    return {(outcome.names, outcome.has_missing): outcome for outcome in read.values()}.values()


def _empty_cells(values: np.ndarray) -> np.ndarray:
    """Mark the features that a row lacks, or the regions that any of its runs does."""
    return np.isnan(values if values.ndim == 1 else np.einsum("kii->i", values))


def derived_column(source: Source, outcomes: Read) -> pd.Series:
    """Return a column of `participants.derive`, without looking for its rows' checkpoints."""
    _settle(source, _faults(outcomes))
    return pd.Series(
        {person: o.small["values"][0] for person, o in outcomes.items() if o.small}, dtype=float
    )


def _faults(outcomes: Read) -> dict[str, InputError]:
    return {person: outcome.fault for person, outcome in outcomes.items() if outcome.fault}


def _runs(source: Source, kept: Read) -> pd.DataFrame | None:
    """Which runs each person's features come from, and the repetition time that was used."""
    rows = [
        (person, *_numbers(place), run.frames, *(run.timing or (None, None))[:2])
        for person, outcome in kept.items()
        for place, run in zip(run_paths(source.located.files[person]), outcome.runs, strict=True)
    ]
    table = pd.DataFrame(rows, columns=["participant_id", "line", "run", "frames", "tr", "tr_from"])
    return table if rows else None


def _numbers(place: tuple[str | int, ...]) -> list[int]:
    """A run's line and its position in it, from 1. A task has one line."""
    return [1, *(key + 1 for key in place if isinstance(key, int))][-2:]


def _rows(
    source: Source, name: str, part: str, kept: Read, columns: SharedColumns
) -> Iterator[tuple[np.ndarray, int]]:
    checkpoints = source.backend.checkpoints(source.result_name(name))
    orders, wall = {}, columns.wall
    for names in {o.names for o in kept.values() if list(o.names) != columns.taken}:
        orders[names] = pd.Index(names).get_indexer(columns.taken)
    for outcome in kept.values():
        row = outcome.small or checkpoints.load(outcome.keys[name])
        if row is None:
            raise RunError(
                f"{source.result_name(name)}: a saved row went missing. Run the command again."
            )
        values, filled = row.get(part, row["values"]), int(row.get("filled", 0))
        if (order := orders.get(outcome.names)) is not None:
            values = aligned(values, order, min(values.ndim, 2))
        if wall is not None:
            holes = np.unpackbits(row["holes"][0], count=len(values)).astype(bool)
            values[wall[0] | (holes & wall[1])] = 0
            filled = int(np.count_nonzero(holes & ~wall[1]))
        yield values, filled


def _settle(source: Source, faults: Faults) -> dict[str, str]:
    """Return why each person is left out, if some are left and the study excludes the others."""
    refuse_shared(source, faults, len(source.located.files))
    problems = source.located.missing | {p: " ".join(e.problems) for p, e in faults.items()}
    everyone = len(problems) == len(source.people)
    if not problems or not (everyone or source.file.settings.participants.missing_files == "stop"):
        if lacked := _lacked(faults):
            source.backend.note(f"{source.name}: {_as_regions(lacked)}")
        return problems
    summary = (
        "no one has usable files."
        if everyone
        else f"{len(problems):,} of {len(source.people):,} people have no usable files; the rest "
        "are kept. Mend these, or set `missing_files: exclude` under `participants`."
    )
    raise InputError(*_lines(source, problems), f"{source.at()}: {summary}")


def refuse_shared(source: Source, faults: Faults, read: int) -> None:
    """Stop, whatever `missing_files` says, at a fault that is not the people's own.

    `read` is the number of people whose files were tried.
    """
    place = source.at()
    setup = {person: e for person, e in faults.items() if isinstance(e, SetupError)}
    misfits = {person: e for person, e in faults.items() if isinstance(e, MisfitError)}
    if shared := setup or (misfits if _many(len(misfits), read) else {}):
        examples = {person: " ".join(shared[person].problems) for person in sorted(shared)}
        others = {p: " ".join(e.problems) for p, e in faults.items() if p not in shared}
        raise InputError(
            *_lines(source, examples)[:_MAX_EXAMPLES],
            *_lines(source, others),
            f"{place}: the files of {len(shared):,} of the {read:,} people read do not fit these "
            f"settings ({some(examples)}). That is no fault of theirs, so no one is left out for "
            "it. Mend the settings or the files.",
        )
    lacked = _lacked(faults)
    lost = [e for e in faults.values() if isinstance(e, RegionError) and lacked.keys() & e.regions]
    if _many(len(lost), read):
        people = f"{len(lost):,} of the {read:,} people read"
        raise InputError(f"{place}: {people} lack a region. {_as_regions(lacked)}")


def _many(count: int, people: int) -> bool:
    return (count > 2 and count > MAX_LOST_SHARE * people) or (count == 2 and people <= 4)


def _lacked(faults: Faults) -> dict[str, int]:
    """How many people lack each region that several do, the most first."""
    regions = (e.regions for e in faults.values() if isinstance(e, RegionError))
    counts = Counter(region for own in regions for region in own)
    return {region: count for region, count in counts.most_common() if count > 1}


def _as_regions(lacked: dict[str, int]) -> str:
    counts = some((f"{name} in {count:,}" for name, count in lacked.items()), _MAX_LISTED_REGIONS)
    return (
        f"These have no values in some people: {counts}. To keep those people, list the regions "
        "under this feature set's `exclude`."
    )


def _lines(source: Source, problems: dict[str, str]) -> list[str]:
    name = " and ".join(source.entries)
    return [f"{name}, {person}: {problem}" for person, problem in sorted(problems.items())]


def _shared_columns(source: Source, reader: Reader, read: Read) -> SharedColumns:
    entry, space = source.entry, reader.space
    if isinstance(entry, Selection):
        return _selected(source, read)
    if isinstance(entry, ConnectivityFeatures):
        assert reader.regions is not None
        return _edges(entry, source, reader.regions, read)
    if isinstance(entry, SurfaceFeatures):
        return _vertices(entry, source, read)
    return SharedColumns([source.name] if space is None else _place_names(source, space))


def _usual(read: Read) -> PersonRead:
    """Someone with the names that most people have; of two sets as common, the fuller."""
    orders = Counter(outcome.names for outcome in read.values())
    sets: Counter[frozenset[str]] = Counter()
    for order, people in orders.items():
        sets[frozenset(order)] += people
    usual = max(orders, key=lambda o: (sets[frozenset(o)], len(o), orders[o]))
    return max((o for o in read.values() if o.names == usual), key=lambda o: len(o.listed))


def _respelt(read: Read) -> Read:
    """Spell everyone's regions in the letter case that most people's files have."""
    usual = _usual(read).names if read else ()
    spellings = {name.casefold(): name for name in usual}

    def spelt(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(spellings.get(name.casefold(), name) for name in names)

    orders = {names: spelt(names) for names in {outcome.names for outcome in read.values()}}
    changed = {old: new for old, new in orders.items() if old != new and len({*new}) == len(old)}
    return {
        person: replace(o, names=changed[o.names], listed=spelt(o.listed))
        if o.names in changed and o.listed
        else o
        for person, o in read.items()
    }


def _paths(source: Source, person: str) -> str:
    return some(source.located.files[person].values(), 3)


def _lacks_most(source: Source, person: str, absent: Iterable[str]) -> InputError:
    """A few absent regions are empty cells, but lacking most is a sign of another file."""
    return MisfitError(f"{_paths(source, person)}: has no value for {some(sorted(absent))}.")


def _note_rare(source: Source, orders: Iterable[tuple[str, ...]], usual: Iterable[str]) -> None:
    if extra := sorted(set().union(*orders).difference(usual)):
        source.backend.note(
            f"{source.name}: {some(extra, 3)} is no feature, as most people lack it."
        )


def _selected(source: Source, read: Read) -> SharedColumns:
    usual, orders = _usual(read).names, {outcome.names for outcome in read.values()}
    _note_rare(source, orders, usual)
    chosen = select(source.file, source.name, list(usual))
    wanted = set(chosen)
    lacking = {names: wanted.difference(names) for names in orders}
    faults = {
        person: _lacks_most(source, person, lacking[outcome.names])
        for person, outcome in read.items()
        if 2 * len(lacking[outcome.names]) > len(usual)
    }
    return SharedColumns(chosen, faults, chosen)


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
    entry: ConnectivityFeatures, source: Source, regions: Regions, read: Read
) -> SharedColumns:
    listed = set(regions.labels).union(*{outcome.listed for outcome in read.values()})
    refuse_unmatched(source, regions, listed)
    _refuse_mixed_scales(entry, source, read)
    usual = _usual(read)
    faults = _other_regions(entry, source, regions, read, usual)
    taken = list(usual.names)
    listed_first = list(usual.listed) or regions.labels
    by_label = _by_label(listed_first, regions, source)
    labels = dict(zip(listed_first, by_label, strict=True))
    names = [by_label[labels[region]] for region in taken]
    networks = None
    if isinstance(entry.networks, str):
        path = source.fixed[("networks",)]
        networks = dict(zip(by_label, networks_from_table(path, by_label), strict=True))
    elif entry.networks and regions.atlas:
        covered = [
            overlap_with(regions.atlas, source.fixed["networks", name], net.values, net.above)
            for name, net in entry.networks.items()
        ]
        best = np.argmax([np.zeros(len(regions.atlas.names)), *covered], axis=0)
        assigned = np.array([UNASSIGNED, *entry.networks])[best].tolist()
        networks = dict(zip(regions.atlas.names, assigned, strict=True))
    table = pd.DataFrame({"region": names}, [labels[region] for region in taken])
    if networks:
        table["network"] = table.index.map(networks)
    if regions.atlas and regions.atlas.grid:
        table = table.join(regions.atlas.centres())
    return SharedColumns(edge_names(names), faults, taken, table)


def _by_label(listed: list[str], regions: Regions, source: Source) -> dict[int, str]:
    """Names by label. Regions that the files name are labelled by their position."""
    if all(name.isdecimal() for name in listed) and len({*map(int, listed)}) == len(listed):
        path = source.fixed.get(("labels",), "the time series")
        return name_regions([int(name) for name in listed], regions.known, path)
    return dict(zip(regions.atlas.names if regions.atlas else count(1), listed, strict=False))


def _refuse_mixed_scales(entry: ConnectivityFeatures, source: Source, read: Read) -> None:
    holder = {scale: person for person, outcome in read.items() for scale in outcome.scales}
    if entry.measure != "as_given" or "r" not in holder:
        return
    start = f"{source.at()}: {holder['r']} has correlations, but"
    if "not r" in holder:
        raise InputError(
            f"{start} {holder['not r']} has edges above 1. Are those Fisher's z? Save everyone's "
            "matrices on one scale."
        )
    if "z" in holder:
        raise InputError(
            f"{start} {holder['z']} has Fisher's z. Set `measure: correlation`, which turns z back "
            "into correlations."
        )


def _other_regions(
    entry: ConnectivityFeatures, source: Source, regions: Regions, read: Read, usual: PersonRead
) -> dict[str, InputError]:
    """Return the faults of those whose regions are plainly of another atlas."""
    orders = {outcome.names for outcome in read.values() if not outcome.numbered}
    alike = {o for o in orders if 2 * len(set(o).intersection(usual.names)) > len(o)}
    wanted = set(usual.names).union(*(() if usual.numbered else alike))
    _note_rare(source, [tuple(map(regions.name, wanted))], map(regions.name, usual.names))
    lacking = {
        order: set(usual.names).difference(order) for order in {o.names for o in read.values()}
    }
    frames = {run.frames for outcome in read.values() for run in outcome.runs[:1]}
    width, faults = len(usual.listed), {}
    for person, outcome in read.items():
        path, own = _paths(source, person), len(outcome.listed)
        if (outcome.numbered or usual.numbered) and own != width:
            problem = f"{path}: has {own} regions, where most people have {width}."
            faults[person] = _other_width(entry, problem, outcome, width, len(frames) == 1)
        elif not wanted.issuperset(outcome.names):
            faults[person] = MisfitError(
                f"{path}: its regions ({some(outcome.names, 3)}) are not most people's "
                f"({some(usual.names, 3)}). Use one atlas, and one kind of header, for all."
            )
        elif 2 * len(absent := lacking[outcome.names]) > len(usual.names):
            faults[person] = _lacks_most(source, person, map(regions.name, absent))
    return faults


def _other_width(
    entry: ConnectivityFeatures, problem: str, outcome: PersonRead, width: int, equal_rows: bool
) -> InputError:
    if outcome.runs and outcome.runs[0].frames == width:
        return SetupError(f"{problem} Time seems to run the other way in it. Save all one way.")
    if outcome.runs and equal_rows and entry.time_in is None:
        return SetupError(
            f"{problem} Everyone has the same number of rows. If those are the regions, set "
            "`time_in: columns`; if they are frames, `time_in: rows`."
        )
    hint = f" {TIME_HINT}" if outcome.runs else ""
    return MisfitError(f"{problem} Without a header, it is not known which differ.{hint}")


def _vertices(entry: SurfaceFeatures, source: Source, read: Read) -> SharedColumns:
    ((counts, _),) = Counter(outcome.vertices for outcome in read.values()).most_common(1)
    faults: dict[str, InputError] = {
        person: MisfitError(
            f"{_paths(source, person)}: has {some(outcome.vertices)} vertices, where others have "
            f"{some(counts)}. Resample everyone's maps to one mesh, such as fsaverage."
        )
        for person, outcome in read.items()
        if outcome.vertices != counts
    }
    fitting = {person: outcome.holes for person, outcome in read.items() if person not in faults}
    total = sum(counts)

    def unpacked(holes: bytes) -> np.ndarray:
        bits = np.frombuffer(holes, np.uint8).reshape(2, -1)
        return np.unpackbits(bits, axis=1, count=total).astype(bool)

    lacking = sum(unpacked(holes) * n for holes, n in Counter(fitting.values()).items())
    wall = 2 * np.cumsum(lacking, axis=0) > len(fitting)
    for person, holes in fitting.items():
        if (missing := np.count_nonzero(unpacked(holes)[0] & ~wall[1])) > entry.max_missing * total:
            faults[person] = MisfitError(
                f"{_paths(source, person)}: {missing:,} vertices ({missing / total:.1%}) that "
                "most people have are not finite. Raise `max_missing` to fill them in."
            )
    names = [
        f"{prefix}_{vertex}"
        for prefix, size in zip(_prefixes(entry.images), counts, strict=True)
        for vertex in range(size)
    ]
    return SharedColumns(names, faults, wall=wall)


def _prefixes(patterns: list[str]) -> list[str]:
    """`lh` and `rh` where the patterns tell the hemispheres; else `map1`, `map2`, ..."""
    found = [_HEMISPHERE.findall(re.sub(r"\{.*?\}", "", pattern)) for pattern in patterns]
    sides = ["".join(own[-1])[0].lower() + "h" for own in found if own]
    if len(set(sides)) == len(patterns):
        return sides
    return [f"map{number}" for number in range(1, len(patterns) + 1)]
