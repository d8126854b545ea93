"""For each kind of entry, how one person's files become rows.

A reader holds the entry and its mask or atlas, and goes to the workers with each batch.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from os.path import commonprefix
from typing import Any

import numpy as np

from confrun.errors import InputError
from confrun.imaging import cat12, freesurfer, text
from confrun.imaging.images import Image
from confrun.imaging.regions import map_means, run_means
from confrun.imaging.space import Space, load_mask
from confrun.imaging.voxels import Masker
from confrun.stages.extraction import tables
from confrun.stages.extraction.person_files import Files
from confrun.stages.extraction.sources import Entry, Source
from confrun.study.derive import Derive
from confrun.study.features import (
    Cat12RegionFeatures,
    DiffusionFeatures,
    FreesurferFeatures,
    RegionFeatures,
    VoxelFeatures,
)
from confrun.study.functional import ConnectivityFeatures, TaskFeatures, Timed
from confrun.study.reads import Masked

Row = dict[str, np.ndarray]
"""`values`; `names` if they come from the person's files; `filled` if any voxel was; and for
connectivity `standardized`, the covariances of z-scores that correlations come from."""

TIME_HINT = "If time runs the other way in these files, set `time_in`."
_IMAGE_SUFFIXES = (".nii", ".gz", ".bz2", ".img", ".hdr", ".mgh", ".mgz", ".mnc", ".head", ".gii")
_CIFTI_SUFFIXES = (".dscalar.nii", ".dtseries.nii")
_PATHS = {"images", "files", "runs", "mask", "labels", "networks", "bvals", "bvecs"}
_NOT_IN_A_ROW = {"columns", "exclude", "voxel_size", "measure"}
_LIMITS = {"min_overlap": 1, "max_missing": -1, "min_frames": 1}
"""Keys that only refuse files, with the sign that makes a larger value stricter."""
_OF_THE_DATA_SET = {"tr", "time_in", "volume", "skip_frames", "slice_time_ref", "grad_dev", "warp"}


@dataclass(frozen=True)
class Reader:
    """Reads entries that share their files."""

    entries: Sequence[Entry]
    space: Space | None = None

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
                return [_covariances(entry, files, self.space)] * len(self.entries)
        assert self.space is not None
        match entry:
            case VoxelFeatures():
                return [_filled(*_masker(entry, self.space).read(files[("images",)], entry.volume))]
            case RegionFeatures():
                image = Image(files[("images",)])
                return [{"values": map_means(image, entry.volume, self.space, entry.min_overlap)}]
            case DiffusionFeatures():
                return [{"values": _anisotropy(entry, files, self.space)}]
        tasks = [entry for entry in self.entries if isinstance(entry, TaskFeatures)]
        return _contrasts(tasks, files, self.space)

    def recipe(self, entry: Entry) -> dict[str, Any]:
        """Everything but the files' contents that a person's row depends on."""
        if isinstance(entry, Derive):
            read_as = next(iter(entry.patterns()))[0]
            return {"kind": "derive", "from": read_as, "column": entry.measure}
        recipe = entry.model_dump(mode="json", exclude={*_PATHS, *_NOT_IN_A_ROW, *_LIMITS})
        if isinstance(entry, DiffusionFeatures):
            recipe |= {"grad_dev": bool(entry.grad_dev), "warp": bool(entry.warp)}
        if isinstance(entry, ConnectivityFeatures):
            recipe["runs"] = len(entry.runs[0])
        if self.space is not None:
            recipe["mask" if self.space.labels is None else "atlas"] = self.space.digest
        return recipe

    def signature(self, entry: Entry) -> dict[str, Any]:
        """What another study's features must share with these for one model to fit both."""
        shared = {key: v for key, v in self.recipe(entry).items() if key not in _OF_THE_DATA_SET}
        if isinstance(entry, ConnectivityFeatures):
            shared["measure"] = entry.measure
        return shared

    @property
    def strictness(self) -> np.ndarray:
        """A row that passed these limits passes any that are no higher."""
        return np.array(
            [sign * getattr(self.entries[0], k, 0) for k, sign in _LIMITS.items()], float
        )


def make_reader(source: Source) -> Reader:
    """Load the mask or atlas, and the kind's libraries, once and before any worker starts."""
    entry, space = source.entry, None
    if isinstance(entry, Masked):
        space = _mask(entry, source)
    elif ("atlas",) in source.fixed:
        space = tables.read_atlas(source.fixed)
    if space and not space.grid and isinstance(entry, TaskFeatures | DiffusionFeatures):
        raise InputError(
            f"{source.run.file.at(*source.place)}: this kind needs a volume as its mask or atlas, "
            "not a CIFTI file."
        )
    if isinstance(entry, ConnectivityFeatures | TaskFeatures | DiffusionFeatures):
        _import(entry.kind)
    return Reader(list(source.entries.values()), space)


def _import(kind: str) -> None:
    try:
        import_module(f"confrun.imaging.{kind}")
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


def _masker(entry: Masked, mask: Space) -> Masker:
    return Masker(mask, entry.min_overlap, entry.max_missing)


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
    from confrun.imaging import diffusion

    scan = Image(files[("images",)])
    scheme = diffusion.read_scheme(files[("bvals",)], files[("bvecs",)], scan.count, entry.max_b)
    points = diffusion.locate(atlas, scan, files.get(("warp",)))
    deviation = files.get(("grad_dev",))
    return diffusion.region_anisotropy(scan, scheme, deviation, points, atlas, entry.min_overlap)


def _confounds(entry: Timed, path: str | None, frames: int) -> np.ndarray | None:
    return None if path is None else text.read_confounds(path, entry.confound_columns, frames)


def _covariances(entry: ConnectivityFeatures, files: Files, atlas: Space | None) -> Row:
    from confrun.imaging.connectivity import Cleaning

    low, high = entry.band_pass or (None, None)
    cleaning = Cleaning(entry.skip_frames, entry.min_frames, entry.detrend, low, high)
    covariances, regions = [], None
    for place, path in files.items():
        if place[-1] != "series":
            continue
        confounds = files.get((*place[:-1], "confounds"))
        if path.lower().endswith(_IMAGE_SUFFIXES):
            if atlas is None:
                raise InputError(f"{path}: is an image, so the feature set needs an `atlas`.")
            image = Image(path)
            tr = entry.tr or image.repetition_time()
            cleaning.filter_at(tr, path)  # refuse before reading a gigabyte
            nuisance = _confounds(entry, confounds, image.count)
            series = run_means(image, atlas, entry.min_overlap)
            names = [str(label) for label in atlas.names]
        else:
            tr = entry.tr
            series, names = _text_series(entry, path, atlas, regions)
            nuisance = _confounds(entry, confounds, len(series))
        regions = names
        covariances.append(cleaning.covariances(series, names, nuisance, tr, path))
    values, standardized = np.swapaxes(covariances, 0, 1)
    return {"values": values, "standardized": standardized, "names": np.array(regions)}


def _text_series(
    entry: ConnectivityFeatures, path: str, atlas: Space | None, earlier: list[str] | None
) -> tuple[np.ndarray, list[str]]:
    """(frames, regions) and the regions' names, in the order of the person's earlier runs."""
    table = text.read_series(path, entry.time_in == "columns")
    count = table.values.shape[1]
    labels = list(atlas.names) if atlas else range(1, count + 1)
    names = table.header or [str(label) for label in labels]
    wanted = earlier or names
    if len(labels) != count or sorted(names) != sorted(wanted):
        raise InputError(
            f"{path}: its {count} regions are not the {len(earlier or labels)} of "
            f"{'the first run' if earlier else 'the atlas'}. {TIME_HINT}"
        )
    position = {name: column for column, name in enumerate(names)}
    return table.values[:, [position[name] for name in wanted]], wanted


def _contrasts(entries: list[TaskFeatures], files: Files, mask: Space) -> list[Row]:
    from confrun.imaging.task import Event, Run, TaskModel

    entry, runs = entries[0], []
    for number in range(len(entry.runs)):
        image = Image(files["runs", number, "bold"])
        tr = entry.tr or image.repetition_time()
        if tr is None:
            raise InputError(
                f"{image.path}: its header gives no repetition time with a unit. Set `tr`, in "
                "seconds."
            )
        if source := files.get(("runs", number, "events")):
            events = tables.read_bids_events(source, entry.conditions)
        else:
            paths = {name: files["runs", number, "events", name] for name in entry.conditions}
            events = [e for name, path in paths.items() for e in tables.read_fsl_events(path, name)]
            source = commonprefix(list(paths.values())) + "*" * (len(paths) > 1)
        confounds = _confounds(entry, files.get(("runs", number, "confounds")), image.count)
        runs.append(Run(image, tr, tuple(Event(*event) for event in events), confounds, source))
    contrasts = [entry.contrast for entry in entries]
    model = TaskModel(
        _masker(entry, mask), contrasts, entry.smoothing, entry.high_pass, entry.slice_time_ref
    )
    return [_filled(*result) for result in model.read(runs)]
