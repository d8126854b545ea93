"""The study file's top level, and its `participants` and `execution` sections."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from confrun.config.entries import Derive, Entries
from confrun.config.features import FeatureSpec
from confrun.settings.analyses import Analysis
from confrun.settings.base import Label, Name, Section, Text
from confrun.settings.cohorts import Cohort
from confrun.settings.inference import Permute, Report

# These go into a job script, where a blank, a quote or a line break would start a command.
PLAIN_WORD = r"^[\w.,:@/+-]+$"
Word = Annotated[str, Field(pattern=PLAIN_WORD)]
EVERYONE = "everyone"
SECTIONS = ("features", "cohorts", "analyses", "permute", "report", "execution")


class Execution(Section):
    """Where the work runs. Nothing here changes a result or makes one stale."""

    jobs: int | None = Field(None, ge=1, le=4096)
    """Worker processes on this machine. Default: the cores that confrun may use."""
    scheduler: Word | None = None
    """Address of a running Dask scheduler, such as `tcp://10.0.0.5:8786`."""
    cluster: Literal["slurm", "pbs", "sge"] | None = None
    """Submit workers to this kind of queue."""
    interface: Word | None = None
    """Network interface on which queued workers reach this machine, such as `ib0`."""
    queue_jobs: int = Field(4, ge=1, le=10_000)
    """The most jobs to have in the queue at once."""
    cores: int = Field(8, ge=1, le=4096)
    """Cores for each queued job; it runs one worker on each."""
    memory: Annotated[str, Field(pattern=r"^\d+(\.\d+)? ?[MGT]i?B$")] = "32GB"
    """Memory for each queued job."""
    walltime: Annotated[str, Field(pattern=r"^(\d+-)?\d+:\d\d:\d\d$")] = "04:00:00"
    """Time limit of each queued job, as `"hours:minutes:seconds"`."""
    queue: Word | None = None
    """The queue or partition."""
    account: Word | None = None
    """The account or project to charge."""
    directives: list[Annotated[str, Field(pattern=r"^-[ -~]+$")]] = []
    """More options for the job script's header, such as `--qos=long`."""

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if self.cluster and self.scheduler:
            raise ValueError("`cluster` starts a scheduler of its own. Remove it or `scheduler`.")
        if self.cluster and not self.interface:
            raise ValueError(
                "queued workers must reach this machine, and confrun listens only where you say. "
                "Add `interface`, such as ib0 or eth0 (`ip -brief address` lists them)."
            )
        unused = sorted(self.model_fields_set - {"jobs", "scheduler", "cluster"})
        if unused and not self.cluster:
            raise ValueError(f"{', '.join(unused)} would have no effect without `cluster`.")
        return self


class Participants(Section):
    """The table of people, or of their scans, with the targets and the confounds."""

    tables: Entries
    """Tables, joined on the id: paths, or keys. Files that one pattern matches are stacked."""
    id: Text = "participant_id"
    """The column of ids, which are always text. A table without it is keyed by its first."""
    visit: Text | None = None
    """The column that tells a person's scans apart, such as `session`. Each row is then a scan,
    and a person stays whole in every split, shuffle and match. Tables join by id and visit, and
    one without this column joins onto all of a person's scans."""
    family: Text | None = None
    """The column that relatives share. They stay together in every split, fold and shuffle."""
    missing: list[Label] | dict[str, list[Label]] = []
    """Your own codes for a missing value, besides an empty cell and `n/a`: a list for all columns,
    or a list for each column. Rows whose id is such a placeholder are left out, and counted."""
    recode: dict[str, dict[Label, Label | None]] = {}
    """For each column, values to replace, such as `{female: F, 89+: 89}`; null makes a value
    missing."""
    types: dict[str, Literal["number", "category"]] = {}
    """What a column is, where its values leave that open: a site code, or an age in years."""
    accept: list[str] = []
    """Columns whose suspicious values are meant: a 999, a thousandfold gap, `F` beside `female`,
    ids that look like sessions, a thickness of 0, or a target that the features add up to."""
    derive: dict[str, Derive] = {}
    """Numeric columns to read from each person's files."""
    missing_files: Literal["stop", "exclude"] = "stop"
    """Whether a missing or unreadable file stops the study, or only excludes that person."""


class StudySettings(Section):
    """A study needs only the sections that the command uses."""

    title: Text | None = None
    """The report's heading. Default: the file's name."""
    root: Text | None = None
    """The folder that input paths start from. Default: the study file's."""
    output: Text | None = None
    """The folder for results. Default: `results/<name of the study file>`, beside the file."""
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    """Fixes every split, fold and shuffle."""
    simulated: bool = False
    """Makes the report say that the data are simulated."""
    participants: Participants
    """The table of people."""
    features: dict[Name, FeatureSpec] = {}
    """Feature sets by name, one for each modality."""
    cohorts: dict[
        Name,
        Annotated[
            Cohort,
            BeforeValidator(
                lambda value: {} if value is None else value, json_schema_input_type=Cohort | None
            ),
        ],
    ] = {}
    """Cohorts by name. `everyone`, with no test set, needs no declaration."""
    analyses: dict[Name, Analysis] = {}
    """Analyses by name."""
    permute: Permute = Field(default_factory=Permute)
    """Permutation tests and weights."""
    report: Report = Field(default_factory=Report)
    """Bias tests and the page."""
    execution: Execution = Field(default_factory=lambda: Execution.model_validate({}))
    """Where the work runs."""

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_sections(cls, data: Any) -> Any:
        """A heading whose keys are all commented out is an absent section."""
        if not isinstance(data, dict):
            return data
        return {
            key: value for key, value in data.items() if value is not None or key not in SECTIONS
        }

    def model_post_init(self, context: Any) -> None:
        """Declare `everyone` where it is used, so that each analysis has a named cohort."""
        used = [cohort.from_ for cohort in self.cohorts.values()]
        used += [analysis.cohort for analysis in self.analyses.values()]
        if EVERYONE in used or not self.cohorts:
            self.cohorts.setdefault(EVERYONE, Cohort.model_validate({}))

    def features_of(self, analysis: str) -> list[str]:
        """Return the names of the feature sets that an analysis models."""
        return self.analyses[analysis].features or list(self.features)

    @property
    def modelled(self) -> list[str]:
        """The names of the feature sets that any analysis models."""
        return sorted({name for analysis in self.analyses for name in self.features_of(analysis)})
