"""The `features` section of the study file, and the columns under `participants.derive`."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from confrun.study.base import Section

Place = tuple[str | int, ...]
"""Where a key lies inside one entry, such as ("runs", 0, 1)."""


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _lines(value: Any) -> Any:
    """One run, or a flat list of runs, is a single line."""
    value = _listed(value)
    return value if any(isinstance(item, list | tuple) for item in value) else [value]


def _keyed(key: str) -> BeforeValidator:
    """Let a bare path stand for a mapping whose only key is `key`."""
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


Text = Annotated[str, Field(min_length=1)]
Texts = Annotated[list[Text], BeforeValidator(_listed)]
SomeTexts = Annotated[list[Text], Field(min_length=1), BeforeValidator(_listed)]
Share = Annotated[float, Field(ge=0, le=1)]
Seconds = Annotated[float, Field(gt=0, le=30)]


class Reads(Section):
    """An entry that names input files."""

    def lines(self) -> list[dict[Place, str]]:
        """Alternative sets of per-person patterns; a person needs every file of one set."""
        return []

    def patterns(self) -> dict[Place, str]:
        """Every pattern that is filled per person."""
        return {place: text for line in self.lines() for place, text in line.items()}

    def fixed_files(self) -> dict[Place, str]:
        """The files that everyone shares: masks, atlases and their labels."""
        return {}

    def _given(self, *keys: str) -> dict[Place, str]:
        return {(key,): getattr(self, key) for key in keys if getattr(self, key) is not None}


class Selection(Reads):
    """Named values, of which some are kept."""

    columns: SomeTexts = ["*"]
    """Names to keep; `*` and `?` are wildcards. Default: all."""
    exclude: Texts = []
    """Names to leave out of those; `*` and `?` are wildcards."""


class TableFeatures(Selection):
    """Numeric columns of tables."""

    kind: Literal["table"]
    """Numeric columns of tables."""
    tables: SomeTexts | None = None
    """Tables, joined on the id; files matched by one pattern are stacked. Default: the
    participants' tables."""


class FreesurferFeatures(Selection):
    """Each person's FreeSurfer `.stats` files."""

    kind: Literal["freesurfer"]
    """Regional measures from `.stats` files, named like `lh_bankssts_thickness` and
    `Left-Thalamus`."""
    files: SomeTexts
    """Each person's `aseg.stats`, `lh.aparc.stats` and `rh.aparc.stats`, or some of them."""
    measures: Annotated[
        list[Literal["thickness", "area", "volume", "meancurv"]],
        Field(min_length=1),
        BeforeValidator(_listed),
    ] = ["thickness", "area"]
    """What to take from cortical parcellations. Segmentations always give volumes."""

    def lines(self) -> list[dict[Place, str]]:
        return [{("files", index): text for index, text in enumerate(self.files)}]


class Cat12RegionFeatures(Selection):
    """Each person's CAT12 `catROI_*.xml`."""

    kind: Literal["cat12_regions"]
    """Regional volumes from CAT12, named like `Left Amygdala_Vgm`."""
    files: Text
    """Each person's `catROI_*.xml`."""
    atlas: Text = "neuromorphometrics"
    """The atlas's name inside that file."""
    measures: SomeTexts = ["Vgm"]
    """Which of the atlas's measures to take, such as Vgm, Vwm and Vcsf."""

    def lines(self) -> list[dict[Place, str]]:
        return [self._given("files")]


class Images(Reads):
    """Features that are read from images."""

    min_overlap: Share = 0.5
    """An image is refused unless it has signal in this share of the mask or atlas."""


class Masked(Images):
    """One feature for each voxel of a mask."""

    mask: Text | None = None
    """An image whose non-zero voxels are the features. Default: nilearn's MNI152 brain mask."""
    voxel_size: Annotated[float, Field(ge=0.5, le=50)] | None = None
    """Resample to voxels of this size, in mm. Default: the mask's own, or 2 without a mask."""
    max_missing: Share = 0.05
    """The largest share of the mask that may be not finite, or outside a person's image. Such
    voxels take the value of the nearest finite voxel of the same image."""

    def fixed_files(self) -> dict[Place, str]:
        return self._given("mask")


class Labelled(Images):
    """Features of the regions of an atlas."""

    atlas: Text
    """An image of whole-number labels with 0 as background, or a CIFTI `.dlabel.nii`."""
    labels: Text | None = None
    """The regions' names: an FSL atlas XML, or a table of label and name. Default: a dlabel's
    own names, or the numbers."""

    def fixed_files(self) -> dict[Place, str]:
        return self._given("atlas", "labels")


class Maps(Images):
    """One map for each person."""

    images: Text
    """Each person's map, in any volume format that nibabel reads, or CIFTI."""
    volume: Annotated[int, Field(ge=0)] | None = None
    """Which map to take from files that hold several, counted from 0."""

    def lines(self) -> list[dict[Place, str]]:
        return [self._given("images")]


class VoxelFeatures(Masked, Maps):
    """Each person's map inside a mask."""

    kind: Literal["voxels"]
    """The voxels of a map, such as grey-matter volume or a task contrast."""


class RegionFeatures(Labelled, Maps):
    """Each person's map, averaged in the regions of an atlas."""

    kind: Literal["regions"]
    """The mean of a map in each region of an atlas."""


class DiffusionFeatures(Labelled):
    """Fractional anisotropy from each person's diffusion scan."""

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
    """Leave out volumes with a higher b-value. Default: use every shell."""

    def lines(self) -> list[dict[Place, str]]:
        return [self._given("images", "bvals", "bvecs", "grad_dev", "warp")]


class Timed(Images):
    """Features that are read from functional runs."""

    tr: Seconds | None = None
    """The repetition time in seconds. Default: each image's header."""
    confound_columns: Texts = []
    """Columns to regress out, for confounds files with a header; `*` and `?` are wildcards. Of
    a file without a header, such as HCP's `Movement_Regressors.txt`, all columns are used."""

    def _check_confounds(self, given: list[bool]) -> None:
        if self.confound_columns and not any(given):
            raise ValueError("confound_columns is set, but no run has a `confounds` file")


class RestRun(Reads):
    """One run. A bare path stands for `series`."""

    series: Text
    """A 4D image, a CIFTI `.dtseries.nii`, or a text file of regional time series."""
    confounds: Text | None = None
    """A file of nuisance signals, one row for each frame."""


class NetworkMap(Section):
    """Where one network lies. A bare path stands for `image`."""

    image: Text
    """A label image or a probability map, in the atlas's space."""
    values: Annotated[list[int], BeforeValidator(_listed)] = []
    """The labels that make up the network. Default: every voxel over `above`."""
    above: float = 0.0
    """The threshold for a map without `values`."""


class ConnectivityFeatures(Timed):
    """Functional connectivity between regions."""

    kind: Literal["connectivity"]
    """Connectivity between each pair of regions, from Ledoit-Wolf covariances."""
    runs: Annotated[
        list[Annotated[list[Annotated[RestRun, _keyed("series")]], Field(min_length=1)]],
        Field(min_length=1),
        BeforeValidator(_lines),
    ]
    """Lines of runs. Each person uses the first line whose files all exist."""
    atlas: Text | None = None
    """A label image for 4D images, or a `.dlabel.nii` for CIFTI. Text time series need none."""
    labels: Text | None = None
    """The regions' names: an FSL atlas XML, or a table of label and name."""
    band_pass: tuple[PositiveFloat | None, PositiveFloat | None] | None = None
    """The lowest and highest frequency to keep, in Hz; either may be null. Default: no filter."""
    detrend: bool = False
    """Remove each series' linear trend first."""
    skip_frames: Annotated[int, Field(ge=0)] = 0
    """Drop this many frames from the start of each run."""
    min_frames: Annotated[int, Field(ge=3)] = 20
    """A run with fewer frames counts as a bad file."""
    time_in: Literal["rows", "columns"] = "rows"
    """Which way time runs in text time series."""
    measure: Literal["tangent", "correlation", "partial_correlation"] = "tangent"
    """How a covariance becomes features. The tangent reference is learned in each fold."""
    networks: Text | dict[str, Annotated[NetworkMap, _keyed("image")]] | None = None
    """Each region's network, for the report: a table of region and network, or an image for
    each network, in which case a region joins the one that it overlaps most."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len({len(line) for line in self.runs}) > 1:
            raise ValueError("every line of `runs` must list the same number of runs")
        low, high = self.band_pass or (None, None)
        if low and high and low >= high:
            raise ValueError("band_pass is [lowest, highest] in Hz, such as [0.008, 0.1]")
        if isinstance(self.networks, dict) and self.atlas is None:
            raise ValueError("networks that are given as images need an `atlas`")
        self._check_confounds([bool(run.confounds) for line in self.runs for run in line])
        return self

    def lines(self) -> list[dict[Place, str]]:
        return [
            {
                ("runs", number, position, *key): text
                for position, run in enumerate(line)
                for key, text in run._given("series", "confounds").items()
            }
            for number, line in enumerate(self.runs)
        ]

    def fixed_files(self) -> dict[Place, str]:
        files = self._given("atlas", "labels")
        if isinstance(self.networks, dict):
            return files | {("networks", name): net.image for name, net in self.networks.items()}
        return files | self._given("networks")


class TaskRun(Reads):
    """One run of a task."""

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
    runs: Annotated[list[TaskRun], Field(min_length=1), BeforeValidator(_listed)]
    """The runs, which are combined by fixed effects."""
    conditions: Texts = []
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
    slice_time_ref: Share = 0.0
    """When a frame counts as acquired, as a share of the repetition time. Use 0.5 after
    fMRIPrep's slice-timing correction."""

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
        self._check_confounds([bool(run.confounds) for run in self.runs])
        return self

    def lines(self) -> list[dict[Place, str]]:
        line: dict[Place, str] = {}
        for position, run in enumerate(self.runs):
            files = run._given("bold", "events", "confounds")
            if "{condition}" in run.events:
                del files[("events",)]
                for name in self.conditions:
                    files["events", name] = run.events.replace("{condition}", name)
            line |= {("runs", position, *key): text for key, text in files.items()}
        return [line]


FileFeatures = (
    VoxelFeatures
    | RegionFeatures
    | ConnectivityFeatures
    | FreesurferFeatures
    | Cat12RegionFeatures
    | TaskFeatures
    | DiffusionFeatures
)
FeatureSpec = Annotated[TableFeatures | FileFeatures, Field(discriminator="kind")]

CAT12_MEASURES = ("tiv", "gm", "wm", "csf", "wmh", "iqr", "siqr")


class Derive(Reads):
    """A numeric column that is read from each person's files."""

    cat12: Text | None = None
    """Each person's CAT12 report, `cat_*.xml`."""
    freesurfer: Text | None = None
    """Each person's `aseg.stats`, or another FreeSurfer `.stats` file."""
    motion: Annotated[list[SomeTexts], Field(min_length=1), BeforeValidator(_lines)] | None = None
    """Files whose mean motion in mm is averaged: fMRIPrep confounds, or HCP's
    `Movement_RelativeRMS.txt`, its `_mean` twin or `Movement_Regressors.txt`. Of several lines,
    each person uses the first whose files all exist."""
    measure: Text | None = None
    """For `cat12`: tiv (the default), gm, wm, csf or wmh in mL, or the quality marks iqr and
    siqr. For `freesurfer`: etiv (the default) or another `# Measure` key, in the file's unit."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(self._given("cat12", "freesurfer", "motion")) != 1:
            raise ValueError("give exactly one of cat12, freesurfer and motion")
        if self.cat12 and (self.measure or "tiv").lower() not in CAT12_MEASURES:
            raise ValueError(f"a CAT12 measure is one of {', '.join(CAT12_MEASURES)}")
        if self.motion and self.measure:
            raise ValueError("motion takes no `measure`: the kind of file decides it")
        return self

    def lines(self) -> list[dict[Place, str]]:
        if self.motion is None:
            return [self._given("cat12", "freesurfer")]
        return [
            {("motion", number, position): text for position, text in enumerate(line)}
            for number, line in enumerate(self.motion)
        ]
