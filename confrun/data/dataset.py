"""The people of one analysis: their features, their covariates, and who belongs together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from confrun.data.anatomy import edge_regions
from confrun.data.groups import chained_units
from confrun.data.missing import MIN_AUDITED, SHARE_MISSING, aligned, row_shares
from confrun.data.visits import count_people, family_codes, person_ids
from confrun.settings.analyses import Analysis

if TYPE_CHECKING:
    from nibabel import Nifti1Image

ALL = "all together"
"""The name under which several confounds are tested jointly."""
CV = "cv"
"""The cohort of the cross-validated predictions."""
UNMATCHED = "{}_unmatched"
"""The name of the cohort of those whom a cohort's matching left out."""


class Features:
    """One modality's matrix. This one is in memory; an extracted one reads itself from disk."""

    kind = "array"
    named = False
    """Whether a user's own estimator is given the columns' names."""
    measure: str | None = None
    """For connectivity, how the runs' covariances become features."""
    regions: pd.DataFrame | None = None
    """For connectivity, in the order of the covariances' rows: `region`, and where they are known
    its `network` and its centre `x y z`."""
    excluded: Mapping[str, str] = {}
    """Why each other person has no features, where that is known."""
    left_out: Mapping[str, float] = {}
    """The features (of connectivity: the regions) that too many lack, with the share who do."""

    def __init__(self, values: np.ndarray, ids: Sequence[Any], names: Sequence[str] = ()) -> None:
        self.values = values
        """(people, features), or (people, runs, regions, regions) covariances."""
        self.ids, self.count, self.named = ids, values.shape[1], bool(len(names))
        self.names = list(names) or [f"x{column}" for column in range(self.count)]
        self.digest = str(id(self))
        """Stands for the contents in the keys of checkpoints."""
        self.signature: dict[str, Any] = {"kind": self.kind}
        """What must be equal for a fitted model to apply to other people's features."""

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.ids)

    @cached_property
    def whole(self) -> "Features":
        """These features with any columns and people that were left out for their empty cells."""
        return self

    @cached_property
    def missing(self) -> np.ndarray:
        """Each row's share of empty cells."""
        return row_shares(self.values)

    @property
    def has_missing(self) -> bool:
        return bool(self.missing.any())

    def taken(self, names: Sequence[str]) -> "Features":
        """Return the named features, even those left out; one that is unknown is empty."""
        if list(names) == self.names:
            return self
        whole, units = self.whole, edge_regions if self.measure else list
        order = pd.Index(units(whole.names)).get_indexer(units(names))
        taken = Features(aligned(whole.values, order, 2 if self.measure else 1), whole.ids, names)
        taken.kind, taken.measure, taken.signature = self.kind, self.measure, self.signature
        taken.whole, taken.named, taken.count = whole, self.named, len(names)
        taken.excluded = self.excluded
        return taken

    def covers(self, ids: pd.Index) -> np.ndarray:
        """Mark the people who have a row."""
        return self._index.get_indexer(ids) >= 0

    def rows_of(self, ids: Sequence[Any] | pd.Index) -> np.ndarray:
        """Return these people's rows in `values`."""
        rows = self._index.get_indexer(ids)
        assert (rows >= 0).all(), "only people with features are analysed"
        return rows

    def duplicates(self) -> list[tuple[Any, Any]] | None:
        """Return the pairs of ids that are known to have the same features; None if unknown."""
        return None

    def to_image(self, values: np.ndarray) -> "Nifti1Image | None":
        """Put one value per feature back into the mask or atlas; None if there is none."""
        return None


@dataclass(frozen=True, eq=False)
class Subset:
    """Some of a dataset's rows, sorted, with codes of their families and matched pairs."""

    rows: np.ndarray
    families: np.ndarray | None = None
    """Where rows are scans and no families are given, each person is one."""
    pairs: np.ndarray | None = None
    paired: bool = False
    """Whether the pairs were matched across the target's two classes."""

    @property
    def units(self) -> np.ndarray:
        """Codes of the groups that are resampled whole."""
        return chained_units(len(self.rows), self.families, self.pairs)

    def within(self, rows: np.ndarray) -> "Subset":
        """Keep only `rows`."""
        places = np.searchsorted(self.rows, rows)
        families, pairs = (c if c is None else c[places] for c in (self.families, self.pairs))
        return Subset(rows, families, pairs, self.paired)


def subset_of(people: pd.DataFrame, family: str | None, pairs: pd.Series, paired: bool) -> Subset:
    """Code the people whom `pairs` is indexed by. Whoever's partner is elsewhere has no pair."""
    rows, codes = people.index.get_indexer(pairs.index), pd.factorize(pairs)[0]
    partners = np.bincount(codes + 1, ~person_ids(pairs.index).duplicated())
    codes = np.where(partners[codes + 1] == 2, codes, -1)
    related = family_codes(people.iloc[rows], family)
    return Subset(rows, related, codes, paired) if (codes >= 0).any() else Subset(rows, related)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Everyone whom an analysis learns from or scores."""

    features: dict[str, Features]
    people: pd.DataFrame
    """The target and the covariates, by id. A number is a float, all else a category."""
    train: Subset
    tests: dict[str, Subset] = field(default_factory=dict)
    family: str | None = None
    """The column of `people` that relatives share."""
    matched_on: tuple[str, ...] = ()
    dropped: tuple[tuple[str, Any, str], ...] = ()
    """Cohort, id and reason, for everyone who lacks what is needed or would spoil a test."""
    gone: frozenset[tuple[str, Any]] = frozenset()
    """Those of the `dropped` whom their cohort had dropped already."""

    @property
    def losses(self) -> pd.DataFrame:
        """`cohort reason n`: counts of the people whom only this analysis leaves out."""
        lost: dict[tuple[str, str], list[Any]] = {}
        for cohort, who, why in self.dropped:
            if (cohort, who) not in self.gone:
                lost.setdefault((cohort, why), []).append(who)
        rows = [(*key, count_people(ids)) for key, ids in lost.items()]
        return pd.DataFrame(rows, columns=["cohort", "reason", "n"])

    @property
    def train_people(self) -> int:
        """How many people the training rows are of."""
        return count_people(self.people.index[self.train.rows])

    def subset(self, cohort: str) -> Subset:
        """Return the people whom a cohort's predictions are for."""
        return self.train if cohort == CV else self.tests[cohort]


def with_missing_audited(
    analysis: Analysis, people: pd.DataFrame, sets: Mapping[str, Features]
) -> tuple[Analysis, pd.DataFrame]:
    """Make a confound of each person's share of empty cells, if enough people have any."""
    shares = np.mean([each.missing[each.rows_of(people.index)] for each in sets.values()], axis=0)
    if np.count_nonzero(shares) < MIN_AUDITED or not np.ptp(shares):
        return analysis, people
    confounds = [*analysis.confounds, SHARE_MISSING]
    audited = analysis.model_copy(update={"confounds": confounds})
    return audited, people.assign(**{SHARE_MISSING: shares})


def modelled_parts(dataset: Dataset, analysis: Analysis) -> list[object]:
    """Return, for a key, all that the models and their scores depend on."""
    modelled = analysis.model_copy(
        update={"confounds": [], "subgroups": [], "learning_curve": False, "importance": False}
    )
    subsets = {name: vars(subset) for name, subset in {"": dataset.train, **dataset.tests}.items()}
    digests = {name: features.digest for name, features in dataset.features.items()}
    return [modelled, digests, dataset.people[modelled.needed_columns], subsets]


def not_independent(
    people: pd.DataFrame,
    train: pd.Index,
    scored: pd.Index,
    family: str | None,
    levels: Sequence[str] = (),
) -> pd.Series:
    """Say why some of `scored` cannot be scored by a model that `train` taught these `levels`."""

    def shares(column: str) -> pd.Series:
        return people.loc[scored, column].isin(people.loc[train, column].unique())

    reasons = {"in the training set": person_ids(scored).isin(person_ids(train))}
    if family:
        reasons["related to someone in the training set"] = shares(family)
    for column in reversed(levels):
        reasons[f"no one in the training set has this {column}"] = ~shares(column)
    return first_reasons(scored, reasons)


def first_reasons(ids: pd.Index, reasons: Mapping[str, Any]) -> pd.Series:
    """Return, by id, the first reason that marks each person; the others have no row."""
    marked = np.array([*reasons.values(), np.ones(len(ids))], bool).argmax(axis=0)
    some = marked < len(reasons)
    return pd.Series(np.array([*reasons], object)[marked[some]], ids[some], object)
