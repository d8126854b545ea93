"""Does the correction itself put the target into the features (Hamdan et al. 2023)?

The people of a batch swap their features, which leaves nothing to learn but the batch, and the
model is refitted with the same steps and hyperparameters. It should then do neither better nor
worse than chance. A doubtful result is averaged with further shuffles. Rows stay whole: what leaks
most are people who are alike throughout, such as those with hardly a lesion.

Where many people have the same features, such as all zeros, the correction alone ranks them: by the
confound, in a direction that is luck. The shuffles then centre on chance, but scatter far from it.
A model whose own result is above chance by no more than that scatter also fails.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, stdtr, stdtrit

from confrun.backend import Backend
from confrun.data.groups import codes
from confrun.data.metrics import CHANCE
from confrun.data.predictions import Predictions, Scores
from confrun.data.repeats import layers
from confrun.data.splits import Split
from confrun.inference.intervals import TAIL
from confrun.inference.nulls import null_of
from confrun.models.learner import setting_of
from confrun.models.recipe import Fitted
from confrun.models.target_matrix import TargetMatrix
from confrun.seeds import generator
from confrun.validation.cross_validation import Fits, Job, predictions_of, run_splits
from confrun.validation.experiment import Experiment
from confrun.validation.modality import Modality, SplitBases, modalities_of

Chosen = dict[str, dict[str, Any]]
"""The hyperparameters that each split chose, by its name."""

COLUMNS = ["features", "cohort", "metric", "value", "ci_low", "ci_high", "p", "leaks"]
ALPHA = 0.001
MIN_LEAK = 0.04  # of the way from chance to 1: a large study would otherwise fail for a trifle
ENOUGH_SHUFFLES, MAX_SHUFFLES = 10, 40
"""No model fails before there are enough shuffles to show their own SD."""
MIN_DOUBT = 0.6  # the mean's distance from chance, in SDs of one shuffle, that earns another
MIN_APPARENT = 1.8  # in SDs by chance: from about here, the model would be said to predict
MAX_TIED = 0.1
ERROR_DRAWS = 200
MAX_CELLS = 2**22  # a leak grows with the features, and already shows in a few hundred
MIN_LINEAR_COLUMNS = 2_000
BLOCK_COLUMNS = 256


def leakage_tables(
    experiments: Sequence[Experiment], fitted: Sequence[Fits], backend: Backend
) -> list[pd.DataFrame]:
    """Check every corrected or harmonised feature set. A stack leaks as much as its worst part."""
    tasks = [
        (
            modality,
            {split.name: own[modality.name].chosen for split, own in fits.items()},
            _own_results(modality, fits),
        )
        for experiment, fits in zip(experiments, fitted, strict=True)
        if experiment.analysis.removed
        for modality in modalities_of(experiment, backend)
    ]
    rows, tables = backend.map(_check, tasks, "Leakage checks"), []
    for experiment in experiments:
        own = [
            row for task, row in zip(tasks, rows, strict=True) if task[0].experiment is experiment
        ]
        if own and experiment.analysis.stack:
            own.append(("stack", *min(own, key=lambda row: (not row[-1], row[-2]))[1:]))
        tables.append(pd.DataFrame(own, columns=COLUMNS))
    return tables


def _own_results(modality: Modality, fits: Fits) -> dict[str, float]:
    """Return the real model's AUC or r, by cohort."""
    experiment, name = modality.experiment, modality.name
    own = {split: {name: models[name]} for split, models in fits.items()}
    return {
        cohort: held.metrics((experiment.target.main_metric,)).item()
        for cohort, held in predictions_of(experiment, own, experiment.targets).items()
    }


def _check(task: tuple[Modality, Chosen, dict[str, float]]) -> tuple[Any, ...]:
    modality, chosen, real = task
    experiment = _with_one_cohort(modality.experiment)
    metric, values = experiment.target.main_metric, []
    chance, least = CHANCE[metric], MIN_LEAK * (1 - CHANCE[metric])
    splits = experiment.outer or [experiment.final]
    for count in range(1, MAX_SHUFFLES + 1):
        features = _shuffled(modality, experiment, count - 1)
        shuffled = Modality(experiment, modality.name, replacement=features)
        (fits,) = run_splits(
            [Job([shuffled], splits, experiment.targets, partial(_untuned, chosen))]
        )
        ((cohort, held),) = predictions_of(experiment, fits, experiment.targets).items()
        values.append(np.nan_to_num(held.metrics((metric,)).item(), nan=chance))
        if count == 1:
            by_chance = _sd_by_chance(experiment, held, metric)
            wary = _may_leak_slightly(experiment, features[experiment.final.fold.train])
        value, enough, sd, df = np.mean(values), count >= ENOUGH_SHUFFLES, by_chance, np.inf
        if enough:  # only at the last look may shuffles that happen to agree lower the SD
            floor = by_chance / (2 if count == MAX_SHUFFLES else 1)
            sd, df = max(np.std(values, ddof=1), floor), count - 1
        excess, error, reach = abs(value - chance), sd / np.sqrt(count), stdtrit(df, 1 - TAIL)
        p = 2 * stdtr(df, -excess / error)
        leaks = enough and p <= ALPHA and excess > least
        apparent = real[cohort] - chance > max(MIN_APPARENT * by_chance, least)
        reached = apparent and real[cohort] < value + reach * np.hypot(sd, error)
        if enough and reached and (wide := chdtrc(df, df * (sd / by_chance) ** 2)) <= ALPHA:
            p, leaks = min(p, wide), True
        doubtful = excess > max(MIN_DOUBT * sd, least) / (2 if wary else 1)
        if leaks or not (doubtful or (wary and not enough)):
            break
    low, high = np.clip(value + np.array([-reach, reach]) * error, 2 * chance - 1, 1)
    return modality.name, cohort, metric, value, low, high, p, leaks


def _may_leak_slightly(experiment: Experiment, features: np.ndarray) -> bool:
    """Say whether one shuffle near chance proves little: the features are not many, and either the
    model is non-linear or they are so sparse or coarse that people's sums are tied."""
    if features.size > MAX_CELLS:
        return False
    distinct = len(np.unique(np.nansum(features, axis=1, dtype=float))) / len(features)
    return not experiment.recipe.learner.linear or distinct < 1 - MAX_TIED


def _with_one_cohort(experiment: Experiment) -> Experiment:
    """Keep the outer folds, or else the test cohort that can tell the most."""
    tests = experiment.dataset.tests
    target = experiment.target.contrasts(experiment.targets.values[:, 0])

    def information(name: str) -> float:
        return len(tests[name].rows) * target[tests[name].rows].var(axis=0).sum()

    asked = [name for name in experiment.analysis.test_cohorts if name in tests]
    return experiment.scoring([] if experiment.outer else [max(asked, key=information)])


def _untuned(chosen: Chosen, modality: Modality, split: Split, targets: TargetMatrix) -> Fitted:
    basis, train = SplitBases(modality, split)(split.fold), targets.of(split.fold)[0]
    score = modality.recipe.learner.scores(basis, train, setting_of(chosen[split.name], 1))
    return Fitted(score, score, cut=np.array([0.5]))


def _sd_by_chance(experiment: Experiment, held: Predictions, metric: str) -> float:
    """Return the metric's SD between shuffles of the features, if nothing leaks.

    Shuffling the scores gives the part that is owed to the people scored. The correction's own
    error, which those people share, adds a part that falls with the training set's size. Repeats
    share the people and the shuffle, so the SD is that of one of them.
    """
    if held.repeats is not None:
        held = held.among(layers(held.rows, held.repeats)[0])
    seed, observed = experiment.seed, held.observed[:, 0]
    drawn = null_of(observed, strata=held.folds).draw(seed, "leakage", 0, ERROR_DRAWS)
    size = (len(observed), 1, *experiment.target.shape)
    score = generator(seed, "leakage/scores").normal(size=size)
    noise = {"": Scores(score, *experiment.target.decide(score, 0.5))}
    spread = replace(held, observed=drawn, models=noise).metrics((metric,)).std()
    return float(spread * np.sqrt(1 + len(observed) / len(experiment.dataset.train.rows)))


def _shuffled(modality: Modality, experiment: Experiment, shuffle: int) -> np.ndarray:
    """Shuffle each batch's training rows, and its held-out rows.

    Empty cells stay where they are, so that whatever their filling gives away is still there.
    """
    final = modality.experiment.final
    columns = modality.fixed_columns(
        modality.basis(final, final.fold)[1] if modality.per_fold else None
    )
    fold, rng = experiment.final.fold, generator(experiment.seed, "leakage/features", shuffle)
    people, width = len(columns.rows), columns.values.shape[1]
    kept = np.arange(width)
    if experiment.recipe.learner.linear and not experiment.analysis.selects:
        most = max(MAX_CELLS // people, MIN_LINEAR_COLUMNS)
        kept = np.sort(rng.permutation(width)[:most])
    shuffled = np.zeros((people, len(kept)), columns.values.dtype)
    batches = codes(people, *experiment.covariates.batches.T)
    for side in (fold.train, fold.test):
        for rows in (side[batches[side] == batch] for batch in np.unique(batches[side])):
            order = rng.permutation(len(rows))
            for start in range(0, len(kept), BLOCK_COLUMNS):
                part = slice(start, start + BLOCK_COLUMNS)
                block = columns.values[np.ix_(columns.rows[rows], kept[part])]
                mixed, empty = block[order].T, np.isnan(block).T
                moved = np.isnan(mixed)
                mixed[moved & ~empty] = mixed[empty & ~moved]
                shuffled[rows, part] = np.where(empty, np.nan, mixed).T
    return shuffled
