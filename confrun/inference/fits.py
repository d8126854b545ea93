"""Fitted experiments with their tables: predictions, metrics, the search and the leakage check."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from confrun.backend import Backend
from confrun.data.dataset import CV
from confrun.data.predictions import Predictions, from_table, to_table
from confrun.inference import learning_curve
from confrun.inference.importance import importance_tables
from confrun.inference.leakage import leakage_tables
from confrun.inference.people import People
from confrun.inference.performance import metrics_table
from confrun.models.recipe import Fitted
from confrun.validation import tables
from confrun.validation.cross_validation import fit_experiments, predictions_of
from confrun.validation.experiment import Experiment
from confrun.validation.final import adjustment_df
from confrun.validation.gap import with_gaps
from confrun.validation.guards import extreme_values
from confrun.validation.stability import stability_tables


@dataclass(frozen=True, eq=False)
class Fit:
    """All that permutations and the report need of a fit, whether it is fresh or was stored."""

    experiment: Experiment
    tables: Mapping[str, pd.DataFrame]
    chosen: dict[str, dict[str, Any]]
    """The final models' hyperparameters, by feature set."""
    adjustment_df: Mapping[str, Mapping[str, float]]
    """By feature set and column, what `adjust_for` spent in those models."""

    def remedy_df(self, model: str) -> dict[str, float]:
        """Return the degrees of freedom spent on each remedied confound; a stack has its parts'."""
        analysis, coding = self.experiment.analysis, self.experiment.coding
        spent = {}
        for name in (*analysis.removed, *analysis.adjust_for):
            parts = (own for part, own in self.adjustment_df.items() if model in (part, "stack"))
            shrunk = [own[name] for own in parts if name in own and name not in analysis.removed]
            spent[name] = max(shrunk, default=len(levels) - 1 if (levels := coding[name]) else 1)
        return spent

    @cached_property
    def predictions(self) -> dict[str, Predictions]:
        """By cohort."""
        experiment = self.experiment
        cohorts = from_table(
            self.tables["predictions"], experiment.dataset.people.index, experiment.target
        )
        return {name: _with_complexity(experiment, held) for name, held in cohorts.items()}


def people_of(experiment: Experiment, cohort: str, held: Predictions) -> People:
    """Return the people of a cohort's predictions. Several rows of one person are one unit."""
    subset = experiment.dataset.subset(cohort)
    places = np.searchsorted(subset.rows, held.rows)
    folds, new = experiment.by_site(cohort, held).folds, experiment.has_new_sites(cohort)
    return People(
        held.observed,
        experiment.dataset.people.iloc[held.rows][experiment.analysis.audited],
        experiment.target,
        None if subset.families is None else subset.families[places],
        subset.units[places],
        folds,
        folds is not None and (experiment.sites or new),
        new_sites=new,
        one_model=cohort != CV,
        repeats=held.repeats,
        remedied=() if cohort == CV else experiment.analysis.remedied,
        trained=experiment.dataset.train_people,
    )


def fit(experiments: Sequence[Experiment], backend: Backend) -> list[tuple[Fit, dict[str, Fitted]]]:
    """Fit the experiments side by side; return each with its final split's models."""
    fitted, results = fit_experiments(experiments, backend), []
    checks = leakage_tables(experiments, fitted, backend)
    shuffles = importance_tables(experiments, fitted, backend)
    for experiment, fits, leakage, importance in zip(
        experiments, fitted, checks, shuffles, strict=True
    ):
        dataset, analysis, final = experiment.dataset, experiment.analysis, fits[experiment.final]
        fits = with_gaps(experiment, fits)
        cohorts = {
            name: _with_complexity(experiment, held.among(slice(None), 0))
            for name, held in predictions_of(experiment, fits, experiment.targets).items()
        }
        groups = dataset.people[analysis.subgroups]
        scored = {
            name: (people_of(experiment, name, held), held.models, groups.iloc[held.rows])
            for name, held in cohorts.items()
        }
        found = {
            "predictions": to_table(cohorts, dataset.people.index, experiment.target),
            "metrics": metrics_table(scored, experiment.seed),
            "folds": tables.folds(experiment),
            "exclusions": pd.DataFrame(
                dataset.dropped, columns=["cohort", "participant_id", "reason"]
            ),
            "flags": extreme_values(dataset.people, analysis),
            "tuning": tables.tuning(fits),
            "parameters": tables.parameters(experiment, fits),
            "stack": tables.stack_weights(experiment, fits),
            "leakage": leakage,
            **stability_tables(experiment, fits, backend),
            **importance,
        }
        if analysis.learning_curve:
            found[learning_curve.TABLE] = learning_curve.curve_predictions(experiment, backend)
        chosen = {name: final[name].chosen for name in dataset.features}
        spent = {name: adjustment_df(experiment, final[name]) for name in dataset.features}
        results.append((Fit(experiment, found, chosen, spent), final))
    return results


def _with_complexity(experiment: Experiment, held: Predictions) -> Predictions:
    models = {
        k: replace(scores, complexity=experiment.complexity(k)) for k, scores in held.models.items()
    }
    return replace(held, models=models)
