"""What the confounds alone predict of the target, and what they share with a model.

The split into confound only, shared and brain only is that of Dinga et al. (2020).
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, log_expit, logsumexp

from confrun.data.groups import codes, design_effect, group_means, unit_codes
from confrun.data.predictions import Scores
from confrun.inference.intervals import Estimate
from confrun.inference.people import People, scores_in
from confrun.inference.preconditions import (
    check_confound,
    check_score,
    check_target,
    confound_sets,
    missing,
)
from confrun.inference.regression import (
    as_columns,
    fences,
    is_category,
    parsimonious_terms,
    regress,
    span,
    with_intercept,
)
from confrun.seeds import generator

_FOLDS = 10
_FLAT = 1e-6
"""Scores that vary by less than this share of the target's SD are rounding error."""
_UNRELATED = "the confound has no link to the training target, as after correction or matching"
_SHARES = ("confound_only", "shared", "brain_only", "total", "chance")


class ConfoundModels(NamedTuple):
    """The confound-only models' held-out scores, or why there are none, by confound."""

    people: People
    """With the folds that held them out."""
    models: dict[str, Scores | str]

    def table(self, seed: int = 0) -> pd.DataFrame:
        """Return `confound metric value ci_low ci_high n p reason`.

        AUC and r have a p-value, which is that of their own interval.
        """
        names, n = self.people.kind.metrics, self.people.count()
        rows: list[tuple[object, ...]] = []
        for name, model in self.models.items():
            if isinstance(model, str):
                rows += [(name, *Estimate(metric, np.nan, n=n), model) for metric in names]
            else:
                rows += [(name, *row, None) for row in self.people.estimates(model, names, seed)]
        return pd.DataFrame(rows, columns=["confound", *Estimate._fields, "reason"])


def confound_models(people: People, train: People | None = None, seed: int = 0) -> ConfoundModels:
    """Predict the target from each confound, and from all.

    A linear or logistic regression, with a spline for a number where BIC prefers one, is fitted
    on `train` and scored on `people`. Without `train` it is cross-validated, on their folds or
    on ten of its own. More than two classes are each fitted against the rest.
    """
    if train is None and people.folds is None:
        people = replace(people, folds=own_folds(people, seed))
    everyone = check_target(people) or (train and _check_training(train))
    reasons = {name: _check(people, train, name) for name in people.columns}
    models: dict[str, Scores | str] = {}
    for name, members, reason in confound_sets(people, reasons):
        models[name] = everyone or reason
        if not models[name]:
            model = _scores(people, train, members)
            folds = codes(people.n, people.folds)
            within = [score - group_means(score, folds) for score in scores_in(model.score)]
            models[name] = _UNRELATED if np.ptp(within) < _FLAT * people.target.std() else model
    return ConfoundModels(people, models)


def confound_baseline(
    people: People, train: People | None = None, *, seed: int = 0
) -> pd.DataFrame:
    """Return the table of the `confound_models`."""
    return confound_models(people, train, seed).table(seed)


def _check_training(train: People) -> str:
    reason = check_target(replace(train, folds=None))
    return reason and f"in the training set, {reason}"


def _check(people: People, train: People | None, name: str) -> str:
    if train and (reason := missing(train.columns[name], "training set's confound")):
        return reason
    return check_confound(people, name)


def own_folds(people: People, seed: int) -> np.ndarray:
    """Assign whole clusters to the folds in turn, class by class."""
    first = np.unique(people.clusters, return_index=True)[1]
    share = group_means(people.target, people.clusters)[first] if people.classes else 0 * first
    order = np.lexsort((generator(seed, "baseline folds").random(len(first)), share))
    return (np.argsort(order) % np.clip(len(first) // 5, 2, _FOLDS))[people.clusters]


def _predict(
    columns: list[np.ndarray], target: np.ndarray, classes: bool, train: np.ndarray
) -> np.ndarray:
    """Return (3, other rows): their scores, the mean training target, and the complexity."""
    columns = [column if is_category(column) else _reined(column, train) for column in columns]
    terms = parsimonious_terms(columns, target, classes, train)
    score = regress(terms, target, classes, train)[0][~train]
    complexity = np.full(len(score), (terms.shape[1] - 1) / train.sum())
    return np.array([score, np.full(len(score), target[train].mean()), complexity])


def _reined(column: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Follow the training people's long tail, but no extreme value beyond it."""
    low, high = fences(known := column[train])
    return column.clip(min(low, known.min()), max(high, known.max()))


def _scores(people: People, train: People | None, members: list[str]) -> Scores:
    trained: Sequence[People | None] = train.contrasts if train else [None] * len(people.contrasts)
    found = [_held_out(*both, members) for both in zip(people.contrasts, trained, strict=True)]
    score, prevalence, complexity = np.stack(found, axis=-1) if people.many else found[0]
    if people.many:  # the log odds of probabilities that are scaled to add up to 1
        logs = log_expit(score)
        score = logs - logsumexp(logs[:, None], axis=2, b=1 - np.eye(len(found)))
    model = Scores(score, complexity=min(complexity.max(), 1))
    if not people.classes:
        return model
    probability = expit(score)
    lift = probability / np.where(prevalence > 0, prevalence, np.inf)
    called = lift.argmax(axis=1) if people.many else probability > prevalence
    return replace(model, probability=probability, predicted=1.0 * called)


def _held_out(people: People, train: People | None, members: list[str]) -> np.ndarray:
    """Fit on `train`, or else on all but each fold in turn."""
    found = np.empty((3, people.n))
    if train:
        both = as_columns(pd.concat([train.confounds[members], people.confounds[members]]))
        target = np.concatenate([train.target, people.target])
        is_train = np.arange(len(target)) < train.n
        found[:] = _predict([*both.values()], target, people.classes, is_train)
    else:
        columns = [people.columns[member] for member in members]
        for rows in (people.folds == fold for fold in np.unique(np.asarray(people.folds))):
            found[:, rows] = _predict(columns, people.target, people.classes, ~rows)
    return found


def variance_split(people: People, models: dict[str, Scores]) -> pd.DataFrame:
    """Return `features confound measure confound_only shared brain_only total chance n reason`.

    The shares are of the target's variance (`measure` r2) or deviance (`deviance`), from fits of
    the target on the confound, on the score and on both. `shared` can be negative. `chance` is
    the share that the confound's terms would explain if they were unrelated to the target.
    Those of more than two classes are the mean over each class against the rest.
    """
    rows, everyone = [], check_target(people)
    unmet = {m: everyone or check_score(people, each.score) for m, each in models.items()}
    scores = {
        model: people.comparable(np.asarray(each.score, dtype=float))
        for model, each in models.items()
        if not unmet[model]
    }
    for name, members, reason in confound_sets(people):
        shares = {}
        if scores and not reason:
            each = [
                _shares(two, members, [scores_in(score)[k] for score in scores.values()])
                for k, two in enumerate(people.contrasts)
                if np.ptp(two.target)
            ]
            for model, mean in zip(scores, np.mean(each, axis=0), strict=True):
                shares[model] = dict(zip(_SHARES, mean, strict=True))
        for model in models:
            place = {"features": model, "confound": name, "n": people.count()}
            place["measure"] = "deviance" if people.classes else "r2"
            rows.append(place | shares.get(model, {"reason": unmet[model] or reason}))
    return pd.DataFrame(rows, columns=["features", "confound", "measure", *_SHARES, "n", "reason"])


def _shares(people: People, members: list[str], scores: list[np.ndarray]) -> list[list[float]]:
    """Return the `_SHARES` of each score (n,)."""
    columns = [people.columns[member] for member in members]
    terms = parsimonious_terms(columns, people.target, people.classes)
    baseline = _loss(people, np.ones((people.n, 1)))
    confound = 1 - _loss(people, terms) / baseline
    chance = (span(terms).shape[1] - 1) / (baseline if people.classes else people.n - 1)
    related = people.persons if people.families is None else unit_codes(people.n, people.families)
    chance *= design_effect(span(terms - terms.mean(axis=0)), related, people.target)
    shares = []
    for score in scores:
        brain = 1 - _loss(people, with_intercept(score)) / baseline
        both = 1 - _loss(people, np.column_stack([terms, score])) / baseline
        shared = confound + brain - both
        shares.append([max(both - brain, 0), shared, max(both - confound, 0), both, chance])
    return shares


def _loss(people: People, terms: np.ndarray) -> float:
    return regress(terms, people.target, people.classes)[1]
