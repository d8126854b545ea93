"""The one loop over splits. The real fit, every refitted null and the leakage check run on it."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from confrun.backend import Arrays, Backend, Checkpoints
from confrun.data.dataset import CV
from confrun.data.predictions import Predictions, Scores
from confrun.data.splits import Split
from confrun.errors import located
from confrun.keys import fingerprint
from confrun.models.recipe import Fitted, fit_split, fit_stack
from confrun.models.target_matrix import TargetMatrix
from confrun.models.tuning import Choice, Trial
from confrun.validation.bundles import bundles_of, unbundled
from confrun.validation.experiment import Experiment
from confrun.validation.modality import Modality, SplitBases, modalities_of, prepare_bases

FirstLevel = Callable[[Modality, Split, TargetMatrix], Fitted]
Fits = dict[Split, dict[str, Fitted]]
"""By split, then by feature set or `stack`."""


def tune_and_fit(modality: Modality, split: Split, targets: TargetMatrix) -> Fitted:
    """Run the whole recipe for one feature set."""
    bases, confounds = SplitBases(modality, split), modality.experiment.adjusted
    return fit_split(modality.recipe, bases, split, targets, confounds)


@dataclass(frozen=True, eq=False)
class Job:
    """Some of one experiment's feature sets, to be fitted on some of its splits."""

    modalities: Sequence[Modality]
    splits: Sequence[Split]
    targets: TargetMatrix
    first_level: FirstLevel = tune_and_fit


def run_splits(jobs: Sequence[Job], backend: Backend | None = None) -> list[Fits]:
    """Fit every feature set on every split, side by side, and then each split's stack."""
    tasks = [(job, each, split) for job in jobs for split in job.splits for each in job.modalities]
    found = iter((backend or Backend()).map(_first_level, tasks, "Tuning and fitting"))
    results: list[Fits] = []
    for job in jobs:
        results.append({})
        for split in job.splits:
            parts = {modality.name: next(found) for modality in job.modalities}
            if split.stack:
                non_negative = job.modalities[0].experiment.analysis.stack is True
                parts["stack"] = fit_stack(parts, split.fold, job.targets, non_negative)
            results[-1][split] = parts
    return results


def _first_level(task: tuple[Job, Modality, Split]) -> Fitted:
    job, modality, split = task
    with located(modality.experiment.place):
        return job.first_level(modality, split, job.targets)


def fit_experiments(experiments: Sequence[Experiment], backend: Backend) -> list[Fits]:
    """Fit the real target on every split, going on from the backend's checkpoints."""
    bundles = bundles_of(experiments)
    jobs = [resumable_job(each, each.splits, backend, "fit") for each in bundles]
    unfinished = [
        modality
        for job in jobs
        for modality in job.modalities
        for saved in [backend.checkpoints(f"fit/{modality.experiment.name}")]
        if not all(saved.has(_key(modality, split)) for split in job.splits)
    ]
    prepare_bases(unfinished, backend)
    fitted: dict[Experiment, Fits] = {}
    for members, fits in zip(bundles.values(), run_splits(jobs, backend), strict=True):
        fitted |= zip(members, unbundled(fits, [each.splits for each in members]), strict=True)
    return [fitted[experiment] for experiment in experiments]


def resumable_job(
    experiment: Experiment, splits: Sequence[Split], backend: Backend, work: str
) -> Job:
    """Return the fit of the real target on some splits, with checkpoints under the name `work`."""
    saved = backend.checkpoints(f"{work}/{experiment.name}")
    modalities = modalities_of(experiment, backend)
    saved.keep_only(_key(each, split) for each in modalities for split in splits)
    return Job(modalities, splits, experiment.targets, partial(_resumed, saved))


def _key(modality: Modality, split: Split) -> str:
    experiment = modality.experiment
    return fingerprint(
        experiment.recipe_key(),
        experiment.targets.real,
        [[modality.key(split, fold) for fold in folds] for folds in (split.folds, split.stack)],
        experiment.recipe.preparation.correct_after,
        vars(experiment.covariates.take(split.fold.test)),
        *([experiment.adjusted.iloc[split.fold.rows]] if split.averaged else []),
    )


def _resumed(saved: Checkpoints, modality: Modality, split: Split, targets: TargetMatrix) -> Fitted:
    arrays: dict[str, Any] = saved.cached(
        _key(modality, split), lambda: _packed(tune_and_fit(modality, split, targets))
    )
    record = json.loads(arrays.pop("choice").item())
    trials = [Trial(**trial) for trial in record["trials"]]
    setting = {name: np.fromiter(values, object) for name, values in record["setting"].items()}
    return Fitted(**arrays, choice=Choice(setting, trials, record["space"]))


def _packed(fitted: Fitted) -> Arrays:
    assert fitted.choice is not None
    trials = [vars(trial) for trial in fitted.choice.trials]
    setting = {name: values.tolist() for name, values in fitted.choice.setting.items()}
    record = {"setting": setting, "trials": trials, "space": fitted.choice.space}
    arrays = {name: value for name, value in vars(fitted).items() if isinstance(value, np.ndarray)}
    return arrays | {"choice": np.array(json.dumps(record).encode())}


def predictions_of(
    experiment: Experiment, fits: Fits, targets: TargetMatrix
) -> dict[str, Predictions]:
    """Return what the splits scored, by cohort, as (rows, draws); `targets` gives `observed`."""
    cohorts = {}
    if outer := [split for split in fits if split.number is not None]:
        held = np.concatenate([split.fold.test for split in outer])
        joined, repeats = _joined(fits, outer, targets), experiment.repeats
        if repeats.any():
            joined = replace(joined, repeats=repeats[joined.folds])
        cohorts[CV] = joined.among(np.argsort(held, kind="stable"))
    for final in (split for split in fits if split.number is None):
        everyone = replace(_joined(fits, [final], targets), folds=None)
        for name, subset in experiment.dataset.tests.items():
            cohorts[name] = everyone.among(np.searchsorted(final.fold.test, subset.rows))
    return cohorts


def _joined(fits: Fits, splits: list[Split], targets: TargetMatrix) -> Predictions:
    models = {}
    for model in fits[splits[0]]:
        parts = [fits[split][model].scores(targets.kind).outputs for split in splits]
        joined: dict[str, Any] = {name: np.vstack([p[name] for p in parts]) for name in parts[0]}
        models[model] = Scores(**joined)
    return Predictions(
        np.concatenate([split.fold.test for split in splits]),
        np.vstack([targets.of(split.fold)[1] for split in splits]),
        models,
        np.repeat(np.arange(len(splits)), [len(split.fold.test) for split in splits]),
    )
