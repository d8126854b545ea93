"""What a study's cohorts look like, and what matching did to them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from confrun.data.target import is_category, levels_of
from confrun.data.visits import (
    by_person,
    count_people,
    distinct_values,
    family_by_person,
    person_ids,
)
from confrun.matching.balance import pooled_sd, smd
from confrun.report.binning import MIN_SHOWN
from confrun.report.evidence.cases import Named
from confrun.report.evidence.describing import descriptions, distributions
from confrun.report.evidence.privacy import Who, withhold
from confrun.report.wording import listing
from confrun.settings.analyses import Analysis
from confrun.settings.cohorts import Cohort, Condition, Match, is_among, matchings


def private_columns(
    people: pd.DataFrame, family: str | None, id: str = "participant_id"
) -> set[str]:
    """Return the columns whose values name a person or a family, under whatever heading."""
    families = people[family] if family else person_ids(people.index).to_series(people.index)

    def are_ids(column: pd.Series) -> bool:
        """No value is shared between families."""
        counts = families.groupby(column, observed=True).nunique()
        return len(counts) > 2 and counts.max() == 1

    found = {name for name in people if is_category(people[name]) and are_ids(people[name])}
    return found | {"participant_id", id, family or id}


@dataclass(frozen=True, eq=False)
class Population:
    """A participant table and the cohorts that were made of it."""

    people: pd.DataFrame
    analyses: Sequence[tuple[Analysis, pd.Series]]
    """Each with its target, typed as it has it."""
    cohorts: Mapping[str, Cohort]
    tables: Mapping[str, pd.DataFrame]
    """`members` and `flow`; after matching also `pairs` and `unmatched`."""
    private: Collection[str]
    undescribed: Collection[str] = ()
    """Targets that are too many to describe."""
    family: str | None = None

    def descriptions(self, more: Sequence[str]) -> Named:
        """Yield the flow and the pairs, and describe the analysed cohorts, with `more` columns."""
        flow, cohorts = self.tables["flow"], self.cohorts
        flow = flow.astype({"reason": object})
        for name, steps in flow[flow["step"] == "where"].groupby("cohort"):
            rules = self._told(cohorts[str(name)].where).items()
            flow.loc[steps.index, "reason"] = [_unmet(*rule) for rule in rules]
        yield "flow", flow
        if (pairs := self.tables.get("pairs")) is not None:
            secret = [
                k for k, c in cohorts.items() if c.match and {*self.private} & {*c.match.exact}
            ]
            yield "pairs", pairs[pairs["stratum"].isna() | ~pairs["cohort"].isin(secret)]
        yield from withhold(
            (table, rows.assign(cohort=name))
            for name, own in self.tables["members"].groupby("cohort", sort=False)
            for table, rows in self._cohort(name, own, more)
        )

    def designs(self) -> dict[str, dict[str, Any]]:
        """Return what the Methods say about each cohort, which is no value that names anyone."""
        members = self.tables["members"]
        pairs, sizes = (
            members.groupby("cohort")["pair"].nunique(),
            members.groupby(["cohort", "role"])["participant_id"].agg(count_people),
        )
        return {
            name: {
                "match": cohort.match and cohort.match.model_dump(),
                "pairs": int(pairs[name]),
                "pairs_of": self._pairing(name, pairs[name] > 0)[0],
                "from": cohort.from_,
                "mirror": cohort.mirror,
                "test": self._told(cohort.test) if isinstance(cohort.test, dict) else cohort.test,
                "where": self._told(cohort.where),
                "sizes": {role: int(sizes.get((name, role), 0)) for role in ("train", "test")},
            }
            for name, cohort in self.cohorts.items()
        }

    def before_matching(self, cohort: str) -> list[str]:
        """Return the ids of a cohort's people, with those whom matching left out, sorted."""
        people = pd.concat([self.tables["members"], self.tables["unmatched"]])
        return sorted(people["participant_id"][people["cohort"] == cohort])

    def _told(self, where: Mapping[str, Condition]) -> dict[str, dict[str, Any]]:
        """Return the conditions' keys, with None for a list that could name someone."""
        told = {}
        for column, condition in where.items():
            own = condition.model_dump(by_alias=True, exclude_defaults=True)
            lists = {key: own.pop(key) for key in ("in", "not") if key in own}
            told[column] = ({} if column in self.private else own) | {
                key: None if self._names_people(column, values) else values
                for key, values in lists.items()
            }
        return told

    def _names_people(self, column: str, values: Sequence[str]) -> bool:
        """Say whether these are ids, or include a value that only one or two people have."""
        if column in self.private or column not in self.people:
            return True
        counts = (is_among(distinct_values(self.people[column]), [value]).sum() for value in values)
        return any(0 < count < MIN_SHOWN for count in counts)

    def _pairing(self, name: str, has_pairs: bool) -> tuple[str | None, Match | None]:
        """Return the cohort that made this one's pairs, which may be itself, and its rule."""
        return next(iter(matchings(self.cohorts, name).items())) if has_pairs else (None, None)

    def _cohort(self, name: str, members: pd.DataFrame, more: Sequence[str]) -> Named:
        users = [(a, y) for a, y in self.analyses if name in (a.cohort, *a.test_cohorts)]
        rule = self._pairing(name, members["pair"].notna().any())[1]
        if not (users or self.cohorts[name].match):
            return
        targets: dict[str, list[str]] = {}
        for analysis, _ in users:
            if analysis.target in self.undescribed:
                more = [*dict.fromkeys([*more, *analysis.audited])]
            else:
                targets.setdefault(analysis.target, []).extend(analysis.audited)
        subgroups = [
            column for a, _ in users for column in a.subgroups if column not in self.private
        ]
        named = [*more, *targets, *(c for cs in targets.values() for c in cs)]
        named += rule.columns if rule else []
        shown = [c for c in dict.fromkeys([*named, *subgroups]) if c not in self.private]
        people = self.people.assign(**{a.target: y for a, y in users if a.target in shown})
        people = people[[column for column in shown if column in people]]
        sides = {role: people.loc[ids] for role, ids in members.groupby("role")["participant_id"]}
        sides = {"train": sides["train"], "test": sides["test"]} if len(sides) == 2 else {}
        kept = people.loc[members["participant_id"]]
        related = family_by_person(self.people.get(self.family), self.people.index)
        yield from descriptions(
            sides or {"all": kept}, targets, subgroups, rule.between if rule else None, related
        )
        if rule:
            yield from _matching(
                rule, {"before": people.loc[self.before_matching(name)], "after": kept}
            )


def _matching(rule: Match, stages: dict[str, pd.DataFrame]) -> Named:
    for name, column in stages["after"].items():
        if not is_category(column):
            yield "balance", pd.DataFrame(_balance(rule, stages, name))
            yield "matched_distributions", distributions(stages, "stage", name, rule.between)


def _balance(rule: Match, stages: dict[str, pd.DataFrame], name: str) -> Iterator[dict[str, Any]]:
    """Yield the gap between the groups before and after, both in units of the SD before."""
    a, b = levels_of(stages["after"][rule.between])
    scans = {stage: people.dropna(subset=name) for stage, people in stages.items()}
    known = {stage: by_person(people) for stage, people in scans.items()}
    split = {k: (p[name].to_numpy(), (p[rule.between] == b).to_numpy()) for k, p in known.items()}
    if not 0 < split["after"][1].sum() < len(known["after"]):
        return
    for stage, (values, second) in split.items():
        means = values[~second].mean(), values[second].mean()
        yield {
            "column": name,
            "matched": name in rule.columns,
            "stage": stage,
            "a": a,
            "b": b,
            "who_a": Who.of(scans[stage][name][scans[stage][rule.between] != b]),
            "who_b": Who.of(scans[stage][name][scans[stage][rule.between] == b]),
            "n_a": (~second).sum(),
            "n_b": second.sum(),
            "mean_a": means[0],
            "mean_b": means[1],
            "gap": means[1] - means[0],
            "smd": smd(values, second, pooled_sd(*split["before"])),
        }


def _unmet(column: str, rule: Mapping[str, Any]) -> str:
    """Say what is true of those whom a condition of `Population._told` drops."""
    parts = []
    if "in" in rule:
        parts.append(f"not {listing(rule['in'] or ['on the inclusion list'], 'or')}")
    if "not" in rule:
        parts.append(listing(rule["not"] or ["on the exclusion list"], "or"))
    limits = {"min": "below {:.10g}", "max": "above {:.10g}"}
    limits["within_sd"] = "more than {:g} SD from the mean"
    parts += [words.format(rule[key]) for key, words in limits.items() if key in rule]
    return f"{column} is {', or '.join(parts) or 'outside the range'}"
