"""The cohorts of the study that `predict` is given, and its report on them."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from confrun.config.schema import EVERYONE
from confrun.data.target_tables import rows_of_target, stacked
from confrun.data.visits import counted
from confrun.inference.external import NEW, testable
from confrun.inference.fits import Fit
from confrun.matching.new_cohorts import NewCohorts
from confrun.matching.roster import Needs
from confrun.models.model import FittedModel
from confrun.pipeline import match
from confrun.pipeline.context import Run
from confrun.pipeline.feature_set import FeatureSet
from confrun.pipeline.report import disclosures
from confrun.settings.cohorts import Cohort
from confrun.store.results import StoredResult
from confrun.tsv import write_table

MIN_TESTED = 10


def new_cohorts(run: Run, needs: Needs) -> NewCohorts:
    """Make the study's cohorts for a model with these `needs`, and say who will be scored."""
    settings = run.study.cohorts
    if settings == {EVERYONE: Cohort.model_validate({})}:
        settings = {NEW: settings[EVERYONE]}
    cohorts = NewCohorts(settings, match.tables_for(run, settings, needs))
    for name, people in cohorts.scored.items():
        if name != NEW:
            side = "the test side of " if settings[name].test else ""
            run.say(f"Scoring {side}{name}: {counted(people.index)}.")
    return cohorts


def write_validation(
    run: Run,
    folder: Path,
    stored: StoredResult,
    scored: Mapping[str, tuple[FittedModel, Fit]],
    cohorts: NewCohorts,
    sets: Mapping[str, FeatureSet],
) -> None:
    """Write `pvalues.tsv` and `report/`, for the targets that enough independent people have."""
    fits = [_with_record(testable(fit, MIN_TESTED), stored) for _, fit in scored.values()]
    if not (fits := [fit for fit in fits if fit.experiment.dataset.tests]):
        run.say(f"No report: it needs {MIN_TESTED} new people in a cohort, with a varying target.")
        return
    from confrun.report.evidence.cohorts import private_columns
    from confrun.report.evidence.external import (
        External,
        new_population,
        shuffled_against,
        tested_only,
    )
    from confrun.report.evidence.study import findings_of
    from confrun.report.figures.canvas import render
    from confrun.report.page import write_report

    study, people, analyses = run.study, run.participants, {}
    private = private_columns(people, study.participants.family, study.participants.id)
    shuffled = shuffled_against(fits, study.permute, study.report.alpha)
    for fit, drawn in shuffled:
        experiment = fit.experiment
        model, source = scored[experiment.name][0], experiment.dataset.people
        source = source.dropna(subset=model.analysis.target)
        recipe = _recipe(stored, model.analysis.target)
        analyses[experiment.name] = External(
            fit, drawn, "current", source, private, model=model, trained=recipe
        )
    population = new_population(people, analyses, cohorts, private, study.participants.family)
    design = {
        "cohorts": population.designs(),
        **disclosures(run, sets),
        "seed": model.description["seed"],
        "versions": {stored.folder.name: stored.manifest["versions"]},
        "external": True,
        **study.permute.design,
    }
    flags = pd.DataFrame([{"features": name} | each.counts() for name, each in sets.items()])
    flags["count"] = [len(model.names[name]) for name in sets]
    described = tested_only(population, fits).descriptions(study.report.describe)
    findings = findings_of(
        f"External validation of {stored.folder.name} on {study.title or run.file.stem}",
        analyses, [*described, ("flags", flags)], study.report, run,
        simulated=study.simulated, design=design, study=True,
    )  # fmt: skip
    pvalues = {fit.experiment.analysis.target: drawn.pvalues for fit, drawn in shuffled}
    write_table(stacked("pvalues", pvalues), folder / "pvalues.tsv")
    write_report(findings, folder / "report", lambda plots: run.map(render, plots, "figures"))


def _with_record(fit: Fit, stored: StoredResult) -> Fit:
    """Add what the model's own study found of its search, and of leakage."""
    experiment, target = fit.experiment, fit.experiment.analysis.target
    text = {"parameters": ["value"], "leakage": [], "stack": [], "tuning": []}
    tables = {name: rows_of_target(stored.table(name, text[name]), target) for name in text}
    dataset = replace(experiment.dataset, matched_on=tuple(_recipe(stored, target)["matched_on"]))
    experiment = replace(experiment, dataset=dataset)
    return replace(fit, experiment=experiment, tables={**fit.tables, **tables})


def _recipe(stored: StoredResult, target: str) -> dict[str, Any]:
    summary = stored.json("summary")
    return next(own for own in summary.get("targets", [summary]) if own["target"] == target)
