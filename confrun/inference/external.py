"""A fixed model on new people: its predictions, and a `Fit` that is tested as a hold-out is."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from confrun.data.dataset import Dataset, Features, Subset, subset_of, with_missing_audited
from confrun.data.predictions import Predictions, to_table
from confrun.data.splits import Fold, Split
from confrun.data.visits import changes, count_people
from confrun.inference.fits import Fit, people_of
from confrun.inference.performance import metrics_table
from confrun.models.model import FittedModel
from confrun.models.target_matrix import TargetMatrix
from confrun.validation.experiment import Experiment

NEW = "new"
"""The cohort of a study that names none."""
OVERLAPS = {
    "training": "in the training set",
    "relative": "related to someone in the training set",
}


@dataclass(frozen=True, eq=False)
class NewPeople:
    """Everyone whom a model can score, and the cohorts that they are in."""

    people: pd.DataFrame
    sets: dict[str, Features]
    cohorts: Mapping[str, pd.Series]
    """Each one's people, by id, with their pairs. It may hold some who cannot be scored."""
    reasons: pd.Series
    """Why they cannot, by id."""
    overlap: pd.Series
    family: str | None = None
    between: Mapping[str, str] = field(default_factory=dict)
    """The column that a cohort's pairs differ in."""


@dataclass(frozen=True, eq=False)
class _Tested(Dataset):
    """The training people are in another study."""

    trained: int = 0

    @property
    def train_people(self) -> int:
        return self.trained


def score_new_people(name: str, model: FittedModel, new: NewPeople) -> Fit:
    """Return the tables `predictions` and `metrics`, with an experiment that only has test sets.

    Those hold whoever has the target, and no `overlap` with the training people.
    """
    target, column = model.target, model.analysis.target
    people = new.people.reindex(columns=new.people.columns.union([column]))
    observed, models = model.observed(people), model.score(new.sets, people)
    for each, trend in model.trends.items():
        models[each] = replace(models[each], gap=trend.gap(observed, models[each].score))
    everyone = Predictions(np.arange(len(people)), observed, models)
    members = {k: np.flatnonzero(people.index.isin(ids.index)) for k, ids in new.cohorts.items()}
    scored = {cohort: everyone.among(rows) for cohort, rows in members.items() if len(rows)}
    table = to_table(scored, people.index, target).drop(columns=["fold", "repeat"])
    table["observed"] = table["observed"].where(table["participant_id"].map(people[column].notna()))
    table["overlap"] = table["participant_id"].map(new.overlap)

    experiment = _experiment(name, model, replace(new, people=people), observed)
    dataset, groups = experiment.dataset, people[experiment.analysis.subgroups]
    held = {cohort: everyone.among(subset.rows) for cohort, subset in dataset.tests.items()}
    tested = {
        cohort: (people_of(experiment, cohort, own), own.models, groups.iloc[own.rows])
        for cohort, own in held.items()
    }
    tables = {"predictions": table, "metrics": metrics_table(tested, experiment.seed)}
    spent = {k: own.get("adjustment_df", {}) for k, own in model.description["features"].items()}
    return _Scored(experiment, tables, {}, spent, everyone)


@dataclass(frozen=True, eq=False)
class _Scored(Fit):
    everyone: Predictions

    @property
    def predictions(self) -> dict[str, Predictions]:
        models = {
            name: replace(scores, complexity=self.experiment.complexity(name))
            for name, scores in self.everyone.models.items()
        }
        everyone, tests = replace(self.everyone, models=models), self.experiment.dataset.tests
        return {name: everyone.among(subset.rows) for name, subset in tests.items()}


def _experiment(name: str, model: FittedModel, new: NewPeople, observed: np.ndarray) -> Experiment:
    people, analysis, column = new.people, model.analysis, model.analysis.target
    unknown = pd.Series(f"{column} is empty", people.index[people[column].isna()], object)
    reasons = new.reasons.str.partition(":")[0] if len(new.reasons) else new.reasons  # no paths
    reasons = reasons.combine_first(new.overlap.dropna().map(OVERLAPS)).combine_first(unknown)
    tests, dropped = {}, []
    for cohort, pairs in new.cohorts.items():
        lost = reasons[reasons.index.isin(pairs.index)]
        dropped += [(cohort, person, reason) for person, reason in lost.items()]
        if len(pairs := pairs.drop(lost.index)):
            paired = new.between.get(cohort) == column
            paired = paired and not changes(people[column].loc[pairs.index]).any()
            tests[cohort] = subset_of(people, new.family, pairs, paired)
    known = {
        key: [each for each in getattr(analysis, key) if each in people]
        for key in ("confounds", "subgroups")
    }
    analysis = analysis.model_copy(update=known | {"test_on": [*tests]})
    analysis, people = with_missing_audited(analysis, people, new.sets)
    nobody, trained = np.empty(0, int), count_people(model.training["participant_id"])
    dataset = _Tested(
        new.sets, people, Subset(nobody), tests, new.family, dropped=tuple(dropped), trained=trained
    )
    return Experiment(
        name,
        name,
        analysis,
        model.description["seed"],
        dataset,
        model.recipe,
        model.description["coding"],
        model.covariates(people),
        TargetMatrix(observed[:, None], model.target),
        (Split(Fold(nobody, np.arange(len(people)))),),
    )


def testable(fit: Fit, least: int) -> Fit:
    """Keep the cohorts that have `least` people, and more than one value of the target."""
    experiment = fit.experiment
    dataset, target = experiment.dataset, experiment.dataset.people[experiment.analysis.target]
    tests, dropped = {}, list(dataset.dropped)
    for name, subset in dataset.tests.items():
        own = target.iloc[subset.rows]
        if count_people(own.index) >= least and own.nunique() > 1:
            tests[name] = subset
        else:
            dropped += [(name, who, "too few or too alike to test") for who in own.index]
    dataset = replace(dataset, tests=tests, dropped=tuple(dropped))
    metrics = fit.tables["metrics"]
    tables = {**fit.tables, "metrics": metrics[metrics["cohort"].isin(tests)]}
    return replace(fit, experiment=replace(experiment, dataset=dataset), tables=tables)
