"""For each kind of entry, how one person's files become rows.

A reader holds the entry and its mask or atlas, and goes to the workers with each batch.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from itertools import compress
from os.path import commonprefix
from typing import Any

import numpy as np

from confrun.config.entries import Derive, Masked
from confrun.config.features import (
    Cat12RegionFeatures,
    ConnectivityFeatures,
    DiffusionFeatures,
    FreesurferFeatures,
    Labelled,
    Maps,
    RegionFeatures,
    SurfaceFeatures,
    TaskFeatures,
    Timed,
    VoxelFeatures,
)
from confrun.errors import InputError, closest, raise_any, some
from confrun.extraction import preflight
from confrun.extraction.sources import Entry, Files, Source, run_paths, sidecar_of
from confrun.extraction.wildcards import matching
from confrun.io.images import cat12, freesurfer, series, text
from confrun.io.images.files import MisfitError, RegionError, SetupError, is_image
from confrun.io.images.images import Image, read_surface
from confrun.io.images.labels import read_atlas, read_labels
from confrun.io.images.regions import map_means, run_means
from confrun.io.images.space import Space, load_mask
from confrun.io.images.timing import Timing, repetition_time, start_time
from confrun.io.images.voxels import Masker, check_overlap
from confrun.settings.base import Place, folded

_CIFTI_SUFFIXES = (".dscalar.nii", ".dtseries.nii")
_PATHS = {"images", "files", "runs", "matrices", "mask", "labels", "networks", "bvals", "bvecs"}
_NOT_IN_A_ROW = {"columns", "exclude", "voxel_size", "measure", "variable"}
_LIMITS = {"min_overlap": 1, "max_missing": -1, "min_frames": 1}
"""Keys that only refuse files, with the sign that makes a larger value stricter."""
_OF_THE_DATA_SET = {
    *("tr", "time_in", "volume", "skip_frames", "slice_time_ref", "grad_dev", "warp"),
    *("variable", "exclude", "lesions"),
}
Row = dict[str, np.ndarray]
"""What is saved of one person. It always has `values`, and as they apply:

- `names`, if they come from the person's files, and `filled`, if any voxel was;
- for connectivity, `standardized`: the covariances of z-scores that correlations come from; each
  run's `frames`; and each ready matrix's `scales`;
- for regional files, the regions `listed` before any is left out, and whether they are only
  `numbered`;
- for surfaces, each map's number of `vertices`, and the packed bits of the `holes` in them: a row
  for those that are not finite, and one for those that are 0.
"""


@dataclass(frozen=True)
class Regions:
    """How a study names its regions, and which it leaves out.

    Files give a region as a name, or as a label in digits.
    """

    atlas: Space | None
    known: dict[int, str] | None
    """Names by label, from the atlas or from `labels`."""
    exclude: list[str]

    def name(self, region: str) -> str:
        return (self.known or {}).get(int(region), region) if region.isdecimal() else region

    def matches(self, regions: Iterable[str]) -> dict[str, set[str]]:
        """For each pattern of `exclude`, the regions that it fits by name or by label."""
        regions = list(regions) if self.exclude else []
        spellings = [{folded(spell(r)): r for r in regions} for spell in (str, self.name)]
        return {
            pattern: {region for known in spellings for region in matching(folded(pattern), known)}
            for pattern in self.exclude
        }

    def left_out(self, regions: Iterable[str]) -> set[str]:
        return set().union(*self.matches(regions).values())

    @cached_property
    def labels(self) -> list[str]:
        """The known labels, in digits."""
        return [str(label) for label in self.known or ()]

    @cached_property
    def kept_atlas(self) -> Space | None:
        return self.atlas and self.atlas.without({*map(int, self.left_out(self.labels))})


@dataclass(frozen=True)
class Reader:
    """Reads entries that share their files."""

    entries: Sequence[Entry]
    space: Space | None = None
    regions: Regions | None = None
    """For connectivity."""
    lesions: bool = False

    def read(self, files: Files) -> list[Row]:
        """One row for each entry."""
        entry = self.entries[0]
        match entry:
            case Derive():
                return [{"values": np.array([_derived(entry, list(files.values()))])}]
            case FreesurferFeatures():
                return [_named(freesurfer.read_regions(list(files.values()), entry.measures))]
            case Cat12RegionFeatures():
                return [_named(cat12.read_regions(files[("files",)], entry.atlas, entry.measures))]
            case ConnectivityFeatures():
                return self._connectomes(entry, files)
            case SurfaceFeatures():
                return [_vertices(entry, list(files.values()))]
        assert self.space is not None
        match entry:
            case VoxelFeatures():
                masker = Masker(self.space, entry.min_overlap, entry.max_missing, self.lesions)
                return [_filled(*masker.read(files[("images",)], entry.volume))]
            case RegionFeatures():
                image = Image(files[("images",)])
                means = map_means(image, entry.volume, self.space, entry.min_overlap, self.lesions)
                return [{"values": means}]
            case DiffusionFeatures():
                return [{"values": _anisotropy(entry, files, self.space)}]
        tasks = [entry for entry in self.entries if isinstance(entry, TaskFeatures)]
        return _contrasts(tasks, files, self.space)

    def _connectomes(self, entry: ConnectivityFeatures, files: Files) -> list[Row]:
        assert self.regions is not None
        if entry.runs:
            return [_read_runs(entry, files, self.regions)] * len(self.entries)
        entries = [entry for entry in self.entries if isinstance(entry, ConnectivityFeatures)]
        return [_read_matrices(entry, files, self.regions) for entry in entries]

    def recipe(self, entry: Entry) -> dict[str, Any]:
        """Everything but the files' contents that a person's row depends on."""
        if isinstance(entry, Derive):
            read_as = next(iter(entry.patterns()))[0]
            return {"kind": "derive", "from": read_as, "column": entry.measure}
        recipe = entry.model_dump(mode="json", exclude={*_PATHS, *_NOT_IN_A_ROW, *_LIMITS})
        if isinstance(entry, TaskFeatures):  # a sidecar's is in the person's own key
            recipe["slice_time_ref"] = entry.slice_time_ref or 0.0
        if isinstance(entry, DiffusionFeatures):
            recipe |= {"grad_dev": bool(entry.grad_dev), "warp": bool(entry.warp)}
        if isinstance(entry, ConnectivityFeatures):
            assert self.regions is not None
            left_out = sorted(self.regions.left_out(self.regions.labels))
            optional: dict[str, object] = {
                "matrices": entry.matrices and entry.measure,
                "variable": entry.variable,
                "exclude": entry.exclude and {"patterns": entry.exclude, "labels": left_out},
            }
            recipe["time_in"] = entry.time_in or "rows"
            recipe["runs"] = len((entry.runs or entry.matrices or [[]])[0])
            recipe |= {key: value for key, value in optional.items() if value}
        if self.lesions:
            recipe["lesions"] = True
        if self.space is not None:
            recipe["mask" if self.space.labels is None else "atlas"] = self.space.digest
        return recipe

    def signature(self, entry: Entry) -> dict[str, Any]:
        """What another study's features must share with these for one model to fit both."""
        shared = {key: v for key, v in self.recipe(entry).items() if key not in _OF_THE_DATA_SET}
        if isinstance(entry, ConnectivityFeatures):
            shared["measure"] = entry.measure
        return shared

    @cached_property
    def is_regional(self) -> bool:
        """Whether NaN in a row is a region that the person lacks."""
        kinds = Labelled | FreesurferFeatures | Cat12RegionFeatures | ConnectivityFeatures
        return isinstance(self.entries[0], kinds)

    @cached_property
    def strictness(self) -> np.ndarray:
        """A row that passed these limits passes any that are no higher."""
        entry = self.entries[0]
        return np.array([sign * getattr(entry, key, 0) for key, sign in _LIMITS.items()], float)


def make_reader(source: Source) -> Reader:
    """Load the mask or atlas, and the kind's libraries, once and before any worker starts."""
    entry, labels, space = source.entry, source.fixed.get(("labels",)), None
    if isinstance(entry, Masked):
        space = _mask(entry, source)
    elif ("atlas",) in source.fixed:
        space = read_atlas(source.fixed[("atlas",)], labels)
    if space and not space.grid and isinstance(entry, TaskFeatures | DiffusionFeatures):
        raise InputError(
            f"{source.at()}: this kind needs a volume as its mask or atlas, not a CIFTI file."
        )
    if isinstance(entry, ConnectivityFeatures | TaskFeatures | DiffusionFeatures):
        _import(entry.kind)
    entries = list(source.entries.values())
    if isinstance(entry, ConnectivityFeatures):
        known = space.names if space else read_labels(labels) if labels else None
        if entry.runs and entry.time_in is None:
            preflight.check_time_axis(source, entry, len(known.keys() - {0}) if known else None)
        return Reader(entries, space, Regions(space, known, entry.exclude))
    if isinstance(entry, Labelled) and space:
        regions = Regions(space, space.names, entry.exclude)
        refuse_unmatched(source, regions, regions.labels)
        space = regions.kept_atlas
    if isinstance(entry, DiffusionFeatures) and entry.warp and space:
        preflight.check_warps(source, entry, space)
    if isinstance(entry, Maps) and space:
        return Reader(entries, space, lesions=preflight.are_lesion_maps(source, entry, space))
    return Reader(entries, space)


def refuse_unmatched(source: Source, regions: Regions, listed: Iterable[str]) -> None:
    """Refuse a pattern of `exclude` that fits none of the regions, and patterns that fit all."""
    listed, place = list(listed), source.at("exclude")
    problems = [
        f"{place}: no region matches {pattern}.{closest(pattern, map(regions.name, listed))}"
        for pattern, found in regions.matches(listed).items()
        if not found
    ]
    if len(regions.left_out(listed)) == len(listed):
        problems.append(f"{place}: this leaves no region.")
    raise_any(problems)


def _import(kind: str) -> None:
    try:
        import_module(f"confrun.io.images.{kind}")
    except ModuleNotFoundError as error:
        if error.name not in ("dipy", "fsl"):
            raise
        raise InputError(
            "`kind: diffusion` needs DIPY and fslpy. Install confrun with its extra: "
            "pip install 'confrun[diffusion]'."
        ) from None


def _mask(entry: Masked, source: Source) -> Space:
    if entry.mask is None and (image := first_cifti(source)):
        return Space(None, image.grayordinates)
    return load_mask(source.fixed.get(("mask",)), entry.voxel_size)


def first_cifti(source: Source) -> Image | None:
    """The first person's map that is a readable CIFTI file."""
    for files in source.located.files.values():
        if (path := files.get(("images",), "")).lower().endswith(_CIFTI_SUFFIXES):
            with suppress(InputError):
                return Image(path)
    return None


def _named(values: dict[str, float]) -> Row:
    return {"values": np.array(list(values.values())), "names": np.array(list(values))}


def _filled(values: np.ndarray, count: int) -> Row:
    return {"values": values} | ({"filled": np.array(count)} if count else {})


def _derived(entry: Derive, paths: list[str]) -> float:
    if entry.cat12:
        return cat12.read_measure(paths[0], entry.measure or "tiv")
    if entry.freesurfer:
        return freesurfer.read_measure(paths[0], entry.measure or "eTIV")
    return float(np.mean([text.mean_motion(path) for path in paths]))


def _anisotropy(entry: DiffusionFeatures, files: Files, atlas: Space) -> np.ndarray:
    from confrun.io.images import diffusion

    scan = Image(files[("images",)])
    scheme = diffusion.read_scheme(files[("bvals",)], files[("bvecs",)], scan.count, entry.max_b)
    points = diffusion.locate(atlas, scan, files.get(("warp",)))
    deviation = files.get(("grad_dev",))
    return diffusion.region_anisotropy(scan, scheme, deviation, points, atlas, entry.min_overlap)


def _vertices(entry: SurfaceFeatures, paths: list[str]) -> Row:
    """Vertices that are not finite take their map's median, unless most people lack them."""
    maps, holes = [read_surface(path, entry.volume) for path in paths], []
    zeros = np.concatenate(maps) == 0
    for number, path in enumerate(paths):
        holes.append(~np.isfinite(maps[number]))
        signal = maps[number][~holes[-1] & (maps[number] != 0)]
        check_overlap(len(signal) / max(len(holes[-1]), 1), entry.min_overlap, path)
        maps[number] = np.where(holes[-1], np.median(signal) if len(signal) else 0, maps[number])
    return {
        "values": np.concatenate(maps, dtype=np.float32),
        "vertices": np.array([len(values) for values in maps]),
        "holes": np.packbits([np.concatenate(holes), zeros], axis=1),
    }


def _contrasts(entries: list[TaskFeatures], files: Files, mask: Space) -> list[Row]:
    from confrun.io.images.task import BoldRun, TaskModel, read_bids_events, read_fsl_events

    entry, runs = entries[0], []
    for number in range(len(entry.runs)):
        image = Image(files["runs", number, "bold"])
        timing = timing_of(entry, image.path)
        assert timing is not None
        if source := files.get(("runs", number, "events")):
            events = read_bids_events(source, entry.conditions)
        else:
            paths = {name: files["runs", number, "events", name] for name in entry.conditions}
            events = [e for name, path in paths.items() for e in read_fsl_events(path, name)]
            source = commonprefix(list(paths.values())) + ("*" if len(paths) > 1 else "")
        confounds = _confounds_of(entry, files, ("runs", number, "bold"), image.count)
        start = entry.slice_time_ref or timing.start
        runs.append(BoldRun(image, timing.tr, start, tuple(events), confounds, source))
    contrasts = [entry.contrast for entry in entries]
    masker = Masker(mask, entry.min_overlap, entry.max_missing)
    model = TaskModel(masker, contrasts, entry.smoothing, entry.high_pass)
    return [_filled(*result) for result in model.read(runs)]


def timing_of(entry: Timed, path: str) -> Timing | None:
    """None unless the features depend on the repetition time."""
    if not entry.needs_tr:
        return None
    timing = repetition_time(path, sidecar := sidecar_of(path), entry.tr)
    if isinstance(entry, TaskFeatures) and entry.slice_time_ref is None:
        return timing._replace(start=start_time(sidecar, timing.tr))
    return timing


def _confounds_of(entry: Timed, files: Files, run: Place, frames: int) -> np.ndarray | None:
    path = files.get((*run[:-1], "confounds"))
    return None if path is None else text.read_confounds(path, entry.confound_columns, frames)


def _read_runs(entry: ConnectivityFeatures, files: Files, regions: Regions) -> Row:
    """The Ledoit-Wolf covariances of each run, and those of its z-scores."""
    from confrun.io.images.connectivity import Cleaning

    low, high = entry.band_pass or (None, None)
    cleaning = Cleaning(entry.skip_frames, entry.min_frames, entry.detrend, low, high)
    person, covariances, frames = _Alignment(regions), [], []
    for place, path in run_paths(files).items():
        timing = timing_of(entry, path)
        tr = timing.tr if timing else None
        cleaning.filter_at(tr, path)  # refuse before reading a gigabyte
        if is_image(path):
            if regions.kept_atlas is None:
                raise SetupError(f"{path}: is an image, so the feature set needs an `atlas`.")
            image = Image(path)
            nuisance = _confounds_of(entry, files, place, image.count)
            values = run_means(image, regions.kept_atlas, entry.min_overlap)
            order = person.order([str(label) for label in regions.kept_atlas.names], path)
            values = values if order == sorted(order) else values[:, order]
        else:
            table = series.read_series(path, entry.time_in, entry.variable)
            values = table.values[:, person.order_of(table)]
            nuisance = _confounds_of(entry, files, place, len(values))
        frames.append(len(values))
        covariances.append(cleaning.covariances(values, person.shown, nuisance, tr, path))
    values, standardized = np.swapaxes(covariances, 0, 1)
    return {"values": values, "standardized": standardized, "frames": np.array(frames)} | person.row


def _read_matrices(entry: ConnectivityFeatures, files: Files, regions: Regions) -> Row:
    """Each ready matrix, in the form that the entry's measure needs."""
    from confrun.io.images.connectivity import ready_matrix, scale_of

    person, matrices, scales = _Alignment(regions), [], []
    for path in files.values():
        table = series.read_matrix(path, entry.variable)
        order = person.order_of(table)
        matrix = table.values[np.ix_(order, order)]
        matrices.append(ready_matrix(matrix, person.shown, entry.measure, path))
        scales.append(scale_of(matrix))
    return {"values": np.array(matrices), "scales": np.array(scales)} | person.row


class _Alignment:
    """Puts the regions of one person's files into the order of the first, less those left out."""

    def __init__(self, regions: Regions) -> None:
        self._regions = regions
        self._names: list[str] | None = None
        self._of_file: Row = {}

    @property
    def shown(self) -> list[str]:
        return [self._regions.name(region) for region in self._names or ()]

    @property
    def row(self) -> Row:
        return {"names": np.array(self._names)} | self._of_file

    def order_of(self, table: text.Numbers) -> list[int]:
        """The same as `order`, for a file whose columns may or may not have names."""
        atlas, count = self._regions.atlas, table.values.shape[1]
        labels = self._regions.labels if atlas else [str(n) for n in range(1, count + 1)]
        listed = table.header or labels
        if len(labels) != count and not (table.header and set(listed) <= set(labels)):
            raise MisfitError(
                f"{table.path}: its {count} regions are not the {len(labels)} of the atlas. "
                + series.TIME_HINT
            )
        numbered = not (table.header or atlas)
        first = self._of_file or {"listed": np.array(listed), "numbered": np.array(numbered)}
        if (numbered or first["numbered"]) and count != len(first["listed"]):
            raise MisfitError(
                f"{table.path}: its {count} regions are not the {len(first['listed'])} of the "
                f"first run. {series.TIME_HINT}"
            )
        self._of_file = first
        return self.order(listed, table.path)

    def order(self, listed: list[str], path: str) -> list[int]:
        """The columns to take from a run that has these regions."""
        left_out = self._regions.left_out(listed)
        kept = list(compress(listed, (region not in left_out for region in listed)))
        self._names = self._names or kept
        if uneven := sorted(map(self._regions.name, set(kept) ^ set(self._names))):
            problem = f"{path}: it or the first run lacks region {some(uneven)}."
            raise RegionError.of(problem, uneven, len(self._names))
        position = {region: column for column, region in enumerate(listed)}
        return [position[region] for region in self._names]
