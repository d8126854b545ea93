"""One cohort while it is being made: what it needs, who is left, and why the others are not."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from confrun.data.dataset import Features, first_reasons
from confrun.data.visits import person_ids
from confrun.matching.candidates import Pool
from confrun.settings.cohorts import Cohort, Condition

EMPTY = "{} is empty"
UNUSABLE = "no usable {}"


@dataclass(frozen=True)
class Needs:
    """What an analysis asks of its people, or all the analyses that use one cohort."""

    columns: list[str] = field(default_factory=list)
    features: Mapping[str, Features] = field(default_factory=dict)
    classes: list[str] = field(default_factory=list)
    """The two-class targets that are trained on them."""
    spared: Collection[str] = ()
    """Those who stay though they lack some of this, since one of the analyses can use them."""
    analysis: str = ""
    """Whose they are. Each of an analysis's targets has its own."""
    minor: Collection[str] = ()
    """The reasons that alone would not drop someone, as one of the analyses does without."""

    @classmethod
    def of_cohort(cls, cohort: Cohort, each: Sequence["Needs"], people: pd.DataFrame) -> "Needs":
        """Unite the needs of `each` analysis that trains or tests on a cohort.

        A drawn test set is made of those whom every analysis can use, for any of its targets.
        """
        lost: dict[str, list[set[str]]] = {}
        reasons: dict[str, list[set[str]]] = {}
        for needs in () if cohort.match else each:
            user = needs.analysis if cohort.is_shared else ""
            lacking = needs._lacking(people)
            lost.setdefault(user, []).append(set(first_reasons(people.index, lacking).index))
            reasons.setdefault(user, []).append({k for k, who in lacking.items() if who.any()})
        features = {name: needs.features[name] for needs in each for name in needs.features}
        return cls(
            sorted({column for needs in each for column in needs.columns}),
            {name: features[name] for name in sorted(features)},
            sorted({column for needs in each for column in needs.classes}),
            _in_some_only(lost),
            minor=_in_some_only(reasons),
        )

    def losses(self, people: pd.DataFrame) -> pd.Series:
        """Return, by id, the first reason of everyone who lacks something."""
        return first_reasons(people.index, self._lacking(people))

    def _lacking(self, people: pd.DataFrame) -> dict[str, np.ndarray]:
        reasons = {EMPTY.format(name): people[name].isna().to_numpy() for name in self.columns}
        for name, features in self.features.items():
            reasons[UNUSABLE.format(name)] = ~features.covers(people.index)
        return reasons


def _in_some_only(groups: Mapping[str, list[set[str]]]) -> list[str]:
    """Return what is in some set, but not in all the sets of any group."""
    anywhere = set[str]().union(*(one for own in groups.values() for one in own))
    return sorted(anywhere.difference(*(set.intersection(*own) for own in groups.values())))


def unmet(column: str, condition: Condition) -> str:
    """Return the reason of those who fail a condition."""
    return f"does not meet: {condition.describe(column)}"


class Drop(NamedTuple):
    """People who left for one reason. The reason names no one; a `detail` may."""

    step: str
    reason: str
    details: dict[str, str | None]
    remaining: pd.Index


@dataclass
class Roster:
    """A cohort's remaining people. `origin` says where they started from."""

    name: str
    settings: Cohort
    origin: str
    people: pd.DataFrame
    unmatched: pd.DataFrame
    """Those who would be in it but for matching, its own or that of a cohort that it is from."""
    pair: pd.Series = field(default_factory=partial(pd.Series, dtype=float))
    """Each paired person's pair, by id."""
    tested: pd.Index | None = None
    """The test set, once it is chosen."""
    pool: Pool | None = None
    """The people before matching, if the cohort is matched."""
    before_needs: tuple[pd.DataFrame, pd.DataFrame] | None = None
    """`people` and `unmatched` for the cohorts that start from it, unless it is shared."""
    upper_bound: int | None = None
    drops: list[Drop] = field(default_factory=list)

    def child(self, name: str, settings: Cohort) -> "Roster":
        """Return the start of a cohort that is `from` this one."""
        people, unmatched = self.before_needs or (self.people, self.unmatched)
        origin = f"cohort {self.name}"
        if more := len(people) - len(self.people):
            origin += f", with {more:,} whom only its analyses lose"
        return Roster(name, settings, origin, people, unmatched, self.pair)

    def keep(
        self, kept: np.ndarray, step: str, reason: str, details: Mapping[str, str] | None = None
    ) -> None:
        """Drop everyone who is not `kept`, (people,), and record why."""
        dropped = {person: (details or {}).get(person) for person in self.people.index[~kept]}
        self.people = self.people[kept]
        if dropped or step in ("where", "match"):
            self.drops.append(Drop(step, reason, dropped, self.people.index))

    def select(
        self,
        keeps: Callable[[pd.DataFrame], np.ndarray],
        step: str,
        reason: str,
        details: Mapping[str, str] | None = None,
    ) -> None:
        """Do as `keep`, and ask the same of the unmatched."""
        if len(self.unmatched):  # among the others, as a condition may use the mean and SD
            kept = keeps(pd.concat([self.unmatched, self.people]))
            self.unmatched = self.unmatched[kept[: len(self.unmatched)]]
        self.keep(keeps(self.people), step, reason, details)

    def require(self, column: str, spared: Collection[str] = ()) -> None:
        """Drop those whose cell is empty. The id, which is no column, never is."""

        def is_filled(people: pd.DataFrame) -> np.ndarray:
            return people[column].notna().to_numpy() | people.index.isin(spared)

        if column in self.people:
            self.select(is_filled, "missing", EMPTY.format(column))

    def meet(self, needs: Needs) -> None:
        """Drop those who lack what the analyses need, first what none can do without."""
        for minor in (False, True):
            for column in needs.columns:
                if (EMPTY.format(column) in needs.minor) == minor:
                    self.require(column, needs.spared)
            for name, features in needs.features.items():
                if ((reason := UNUSABLE.format(name)) in needs.minor) == minor:
                    usable = partial(_are_among, ids=[*features.ids, *needs.spared])
                    self.select(usable, "features", reason, features.excluded)

    @property
    def in_test(self) -> np.ndarray:
        """Who is in the test set, (people,)."""
        return self.people.index.isin([] if self.tested is None else self.tested)

    @property
    def pairs(self) -> np.ndarray:
        """Codes (people,) of the pairs that are whole and in one set, from 0; otherwise -1."""
        pair = self.pair.reindex(self.people.index)
        first = pd.Series(~person_ids(pair.index).duplicated(), pair.index)
        whole = first.groupby([pair, self.in_test]).transform("sum") == 2
        return pd.factorize(pair.where(whole))[0]


def _are_among(people: pd.DataFrame, ids: list[str]) -> np.ndarray:
    return people.index.isin(ids)
