"""The `features` section of the study file: one class for each `kind`."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from confrun.config.entries import (
    Entries,
    Images,
    Lines,
    Masked,
    Reads,
    Selection,
    Share,
    SomeTexts,
    as_lines,
    as_list,
)
from confrun.settings.base import Place, Section, Text


def _keyed(key: str) -> BeforeValidator:
    """Let a bare path stand for a mapping whose only key is `key`."""
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


Seconds = Annotated[float, Field(gt=0, le=30)]


class Timed(Images):
    """Features that are read from functional runs."""

    tr: Seconds | None = None
    """The repetition time in seconds. Default: each run's JSON sidecar, or else its header."""
    confound_columns: list[Text] = []
    """Columns to regress out, for confounds files with a header; `*` and `?` are wildcards. Of
    a file without a header, such as HCP's `Movement_Regressors.txt`, all columns are used."""

    @property
    def needs_tr(self) -> bool:
        """Whether the features depend on the repetition time."""
        return True

    def _check_confounds(self, runs: Iterable["RestRun | TaskRun"]) -> None:
        if self.confound_columns and not any(run.confounds for run in runs):
            raise ValueError("confound_columns is set, but no run has a `confounds` file")


class RestRun(Reads):
    """One run. A bare path stands for `series`."""

    PER_PERSON = ("series", "confounds")
    series: Text
    """A 4D image, a CIFTI `.dtseries.nii`, or regional time series: text, `.npy`, `.mat` or
    `.ptseries.nii`."""
    confounds: Text | None = None
    """A file of nuisance signals, one row for each frame."""


class NetworkMap(Section):
    """Where one network lies. A bare path stands for `image`."""

    image: Text
    """A label image or a probability map, in the atlas's space."""
    values: list[int] = []
    """The labels that make up the network. Default: every voxel over `above`."""
    above: float = 0.0
    """The threshold for a map without `values`."""


class ConnectivityFeatures(Timed):
    """Functional connectivity between regions."""

    PER_PERSON = ("runs", "matrices")
    SHARED = ("atlas", "labels")
    kind: Literal["connectivity"]
    """Connectivity between each pair of regions, from time series or ready matrices."""
    runs: (
        Annotated[
            list[Annotated[list[Annotated[RestRun, _keyed("series")]], Field(min_length=1)]],
            Field(min_length=1),
            BeforeValidator(as_lines),
        ]
        | None
    ) = None
    """Lines of runs. Each person uses the first line whose files all exist and were not cut
    short."""
    matrices: Lines | None = None
    """In place of `runs`, each person's ready matrix: text, `.npy`, `.mat` or `.pconn.nii`.
    Several are averaged; of several lines, the first whose files all exist is used."""
    variable: Text | None = None
    """Which array to take from `.mat` or `.npz` files that hold several."""
    atlas: Text | None = None
    """A label image for 4D images, or a `.dlabel.nii` for CIFTI. Regional series need none."""
    labels: Text | None = None
    """The regions' names: an FSL atlas XML, or a table of label and name."""
    exclude: list[Text] = []
    """Regions to leave out for everyone, by name or label; `*` and `?` are wildcards."""
    band_pass: tuple[PositiveFloat | None, PositiveFloat | None] | None = None
    """The lowest and highest frequency to keep, in Hz; either may be null. Default: no filter."""
    detrend: bool = False
    """Remove each series' linear trend first."""
    skip_frames: Annotated[int, Field(ge=0)] = 0
    """Drop this many frames from the start of each run."""
    min_frames: Annotated[int, Field(ge=3)] = 20
    """A run with fewer frames counts as a bad file."""
    time_in: Literal["rows", "columns"] | None = None
    """Which way time runs in regional series. Default: rows, unless the files cast doubt on it."""
    measure: Literal["tangent", "correlation", "partial_correlation", "as_given"] = "tangent"
    """How a covariance becomes features. The tangent reference is learned in each fold. For
    `matrices` the default is `as_given`: their values as they are."""
    networks: Text | dict[str, Annotated[NetworkMap, _keyed("image")]] | None = None
    """Each region's network, for the report: a table of region and network, or an image for
    each network, in which case a region joins the one that it overlaps most."""

    @model_validator(mode="before")
    @classmethod
    def _default_measure(cls, data: Any) -> Any:
        ready = isinstance(data, dict) and data.get("matrices")
        return {"measure": "as_given"} | data if ready else data

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.runs is None) == (self.matrices is None):
            raise ValueError("give exactly one of `runs` and `matrices`")
        if len({len(line) for line in self.runs or self.matrices or ()}) > 1:
            raise ValueError("every line must list the same number of runs or matrices")
        of_series = ("band_pass", "detrend", "skip_frames", "tr", "time_in", "confound_columns")
        if self.matrices and (unusable := [key for key in of_series if getattr(self, key)]):
            raise ValueError(f"ready `matrices` have no frames, so remove {', '.join(unusable)}")
        if self.runs and self.measure == "as_given":
            raise ValueError("`measure: as_given` is for `matrices`; of runs, take correlation")
        low, high = self.band_pass or (None, None)
        if low and high and low >= high:
            raise ValueError("band_pass is [lowest, highest] in Hz, such as [0.008, 0.1]")
        if isinstance(self.networks, dict) and self.atlas is None:
            raise ValueError("networks that are given as images need an `atlas`")
        self._check_confounds(run for line in self.runs or () for run in line)
        return self

    @property
    def needs_tr(self) -> bool:
        return any(self.band_pass or ())

    def fixed_files(self) -> dict[Place, str]:
        files = super().fixed_files()
        if isinstance(self.networks, dict):
            return files | {("networks", name): net.image for name, net in self.networks.items()}
        return files | ({("networks",): self.networks} if self.networks else {})


class TaskRun(Reads):
    """One run of a task."""

    PER_PERSON = ("bold", "events", "confounds")
    bold: Text
    """The preprocessed 4D image, in the mask's space."""
    events: Text
    """A BIDS `events.tsv`; or FSL three-column files, with `{condition}` for each one's name."""
    confounds: Text | None = None
    """A file of nuisance signals, one row for each frame."""


class TaskFeatures(Masked, Timed):
    """A contrast from each person's task runs."""

    kind: Literal["task"]
    """A contrast's effect size in each voxel, from a general linear model."""
    runs: Annotated[list[TaskRun], Field(min_length=1), BeforeValidator(as_list)]
    """The runs, which are combined by fixed effects."""
    conditions: list[Text] = []
    """The conditions to model, which fill `{condition}`. Default: a BIDS file's every
    `trial_type`."""
    contrast: Annotated[
        dict[str, float],
        BeforeValidator(lambda value: {value: 1} if isinstance(value, str) else value),
    ]
    """A condition against baseline, or weights such as `{lh: 1, rh: -1}`. Features that differ
    only in this share one fit."""
    smoothing: Annotated[float, Field(ge=0, le=50)] = 4.0
    """The Gaussian kernel's full width at half maximum, in mm."""
    high_pass: Annotated[float, Field(ge=10)] = 200.0
    """Drifts with a longer period than this, in seconds, are modelled out."""
    slice_time_ref: Share | None = None
    """When a frame counts as acquired, as a share of the repetition time. Default: the
    `StartTime` in the run's sidecar, which fMRIPrep writes after slice-timing correction, or 0."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not any(self.contrast.values()):
            raise ValueError("contrast needs a condition with a weight other than 0")
        if not self.conditions and any("{condition}" in run.events for run in self.runs):
            raise ValueError("events has {condition}, so list the names under `conditions`")
        if len(set(self.conditions)) < len(self.conditions):
            raise ValueError("conditions lists a name twice")
        unknown = [name for name in self.contrast if name not in self.conditions]
        if self.conditions and unknown:
            raise ValueError(f"contrast names {', '.join(unknown)}, which `conditions` lacks")
        self._check_confounds(self.runs)
        return self

    def patterns(self) -> dict[Place, str]:
        line: dict[Place, str] = {}
        for position, run in enumerate(self.runs):
            files = run.patterns()
            if "{condition}" in run.events:
                del files[("events",)]
                for name in self.conditions:
                    files["events", name] = run.events.replace("{condition}", name)
            line |= {("runs", position, *key): text for key, text in files.items()}
        return line


class TableFeatures(Selection):
    """Numeric columns of tables."""

    kind: Literal["table"]
    """Numeric columns of tables."""
    tables: Entries | None = None
    """Tables as under `participants.tables`, which are also the default."""


class FreesurferFeatures(Selection):
    """Each person's FreeSurfer `.stats` files."""

    PER_PERSON = ("files",)
    kind: Literal["freesurfer"]
    """Regional measures from `.stats` files, named like `lh_bankssts_thickness` and
    `Left-Thalamus`."""
    files: SomeTexts
    """Each person's `aseg.stats`, `lh.aparc.stats` and `rh.aparc.stats`, or some of them."""
    measures: Annotated[
        list[Literal["thickness", "area", "volume", "meancurv"]],
        Field(min_length=1),
    ] = ["thickness", "area"]
    """What to take from cortical parcellations. Segmentations always give volumes."""


class Cat12RegionFeatures(Selection):
    """Each person's CAT12 `catROI_*.xml`."""

    PER_PERSON = ("files",)
    kind: Literal["cat12_regions"]
    """Regional volumes from CAT12, named like `Left Amygdala_Vgm`."""
    files: Text
    """Each person's `catROI_*.xml`, or `catROIs_*.xml` for the surface."""
    atlas: Text = "neuromorphometrics"
    """The atlas's name inside that file."""
    measures: SomeTexts = ["Vgm"]
    """Which of the atlas's measures to take, such as Vgm, Vwm, Vcsf or thickness."""


class Labelled(Images):
    """Features of the regions of an atlas."""

    SHARED = ("atlas", "labels")
    atlas: Text
    """An image of whole-number labels with 0 as background, or a CIFTI `.dlabel.nii`."""
    labels: Text | None = None
    """The regions' names: an FSL atlas XML, or a table of label and name. Default: a dlabel's
    own names, or the numbers."""
    exclude: list[Text] = []
    """Regions to leave out for everyone, by name or label; `*` and `?` are wildcards."""


class Maps(Images):
    """One map for each person."""

    PER_PERSON = ("images",)
    images: Text
    """Each person's map, in any volume format that nibabel reads, or CIFTI."""
    volume: Annotated[int, Field(ge=0)] | None = None
    """Which map to take from files that hold several, counted from 0."""


class VoxelFeatures(Masked, Maps):
    """Each person's map inside a mask."""

    kind: Literal["voxels"]
    """The voxels of a map, such as grey-matter volume or a task contrast."""


class RegionFeatures(Labelled, Maps):
    """Each person's map, averaged in the regions of an atlas."""

    kind: Literal["regions"]
    """The mean of a map in each region of an atlas."""


class SurfaceFeatures(Images):
    """Each person's maps on a mesh that everyone shares."""

    PER_PERSON = ("images",)
    kind: Literal["surface"]
    """The vertices of surface maps, such as cortical thickness on fsaverage."""
    images: SomeTexts
    """Each person's maps, usually one for each hemisphere: `.mgh`, `.mgz`, GIFTI or FreeSurfer's
    own format."""
    volume: Annotated[int, Field(ge=0)] | None = None
    """Which map to take from files that hold several, counted from 0."""
    max_missing: Share = 0.05
    """The largest share of the vertices that may be not finite in one person though most people
    have them. They take the median of that person's map."""

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if len(set(self.images)) < len(self.images):
            raise ValueError("images lists a file twice")
        return self


class DiffusionFeatures(Labelled):
    """Fractional anisotropy from each person's diffusion scan."""

    PER_PERSON = ("images", "bvals", "bvecs", "grad_dev", "warp")
    kind: Literal["diffusion"]
    """Mean fractional anisotropy in each region of an atlas, from a tensor fit."""
    images: Text
    """Each person's preprocessed 4D diffusion image."""
    bvals: Text
    """Each person's b-values, in s/mm²."""
    bvecs: Text
    """Each person's gradient directions."""
    grad_dev: Text | None = None
    """Each person's gradient non-linearity image, as HCP ships it."""
    warp: Text | None = None
    """Each person's relative FNIRT field from diffusion space to the atlas's, such as HCP's
    `acpc_dc2standard.nii.gz`. Without one the images must be in the atlas's space."""
    max_b: PositiveFloat | None = None
    """Leave out the shells above this b-value. Default: use every shell."""


FileFeatures = (
    VoxelFeatures
    | RegionFeatures
    | SurfaceFeatures
    | ConnectivityFeatures
    | FreesurferFeatures
    | Cat12RegionFeatures
    | TaskFeatures
    | DiffusionFeatures
)
FeatureSpec = Annotated[TableFeatures | FileFeatures, Field(discriminator="kind")]
