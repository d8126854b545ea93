"""The findings of an external validation: a fixed model, tested on another study's people."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from confrun.backend import Backend
from confrun.data.dataset import Subset
from confrun.inference.fits import Fit
from confrun.inference.permutation import Permutations, permute_all
from confrun.matching.new_cohorts import NewCohorts
from confrun.models.model import FittedModel
from confrun.report.evidence.cases import Case, Named
from confrun.report.evidence.cohorts import Population
from confrun.report.evidence.study import Evidence
from confrun.report.findings import Description
from confrun.settings.inference import Permute, Report
from confrun.settings.targets import among_many
from confrun.validation.joint_sample import JointSample


@dataclass(frozen=True, eq=False)
class External(Evidence):
    """The training people are not at hand, so the new ones give the confound-only model."""

    _: KW_ONLY
    model: FittedModel
    trained: Mapping[str, Any]
    """The recipe as the model's own study stored it."""

    @cached_property
    def description(self) -> Description:
        own = Evidence.description.func(self)  # type: ignore[attr-defined]
        experiment = self.fit.experiment
        audited = experiment.analysis.audited
        recipe = own.recipe | {
            "steps": self.model.description["steps"],
            "imputed": self.trained.get("imputed") or own.recipe["imputed"],
            "train_scans": self.trained.get("train_scans"),
            "paired": any(subset.paired for subset in experiment.dataset.tests.values()),
            "unaudited": [name for name in self.model.analysis.audited if name not in audited],
        }
        return replace(own, recipe={k: v for k, v in recipe.items() if v or k != "train_scans"})

    def cases(self, settings: Report) -> Iterator[Case]:
        return (replace(case, train=None) for case in super().cases(settings))

    def tables(self) -> Named:
        yield from (part for part in super().tables() if part[0] != "unadjusted")
        experiment = self.fit.experiment
        rows = [
            (experiment.name, cohort, column, count)
            for cohort, subset in experiment.dataset.tests.items()
            for column, count in self.model.unadjusted(
                experiment.adjusted.iloc[subset.rows]
            ).items()
        ]
        yield "unadjusted", pd.DataFrame(rows, columns=["analysis", "cohort", "column", "n"])


def shuffled_against(
    fits: Sequence[Fit], settings: Permute, alpha: float
) -> list[tuple[Fit, Permutations]]:
    """Shuffle the new people's targets against the scores, on common draws if there are several.

    The confound null needs everyone's confounds.
    """
    if len(fits) > 1:
        ids = pd.Index([]).append([fit.experiment.dataset.people.index for fit in fits]).unique()
        joint = JointSample(ids, Subset(np.empty(0, int)), np.empty((len(ids), 0)))
        fits = [replace(fit, experiment=replace(fit.experiment, joint=joint)) for fit in fits]
    whole = not any(
        each.dataset.people[each.analysis.audited].iloc[subset.rows].isna().any(axis=None)
        for each in (fit.experiment for fit in fits)
        for subset in each.dataset.tests.values()
    )
    nulls = [kind for kind in settings.nulls if whole or kind == "chance"]
    keys = {"refit": False, "bootstraps": 0, "nulls": nulls}
    tested = permute_all(fits, settings.model_copy(update=keys), Backend(), alpha)
    return list(zip(fits, tested, strict=True))


def new_population(
    people: pd.DataFrame,
    analyses: Mapping[str, External],
    cohorts: NewCohorts,
    private: Collection[str],
    family: str | None,
) -> Population:
    """Return the new study's people, of whom no cohort was trained on."""
    used = {name: each.fit.experiment.analysis for name, each in analyses.items()}
    return Population(
        people,
        [(each.model_copy(update={"cohort": ""}), people[each.target]) for each in used.values()],
        cohorts.settings,
        cohorts.tables,
        private,
        among_many(used),
        family,
    )


def tested_only(population: Population, fits: Sequence[Fit]) -> Population:
    """Keep the members who count in any target's tests."""
    parts = [
        pd.DataFrame({"cohort": name, "participant_id": dataset.people.index[subset.rows]}).assign(
            role="test", pair=None if subset.pairs is None else subset.pairs
        )
        for dataset in (fit.experiment.dataset for fit in fits)
        for name, subset in dataset.tests.items()
    ]
    members = pd.concat(parts, ignore_index=True).drop_duplicates(["cohort", "participant_id"])
    return replace(population, tables={**population.tables, "members": members})
