"""How well the confounds alone predict the target."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit

from confrun.inference.draws import chunks
from confrun.inference.groups import codes, group_means
from confrun.inference.intervals import METRIC_COLUMNS, metric_rows
from confrun.inference.metrics import CLASS_METRICS, REGRESSION_METRICS
from confrun.inference.nulls import chance_null, p_value
from confrun.inference.obstacles import confound_obstacle, confound_sets, missing, target_obstacle
from confrun.inference.people import People
from confrun.inference.regression import (
    CURVE_KNOTS,
    as_columns,
    fitted_values,
    linear_terms,
    parsimonious_terms,
    span,
    spline_terms,
    with_intercept,
)
from confrun.seeds import generator

_FOLDS = 10
_FLAT = 1e-6
"""Predictions that vary by less than this share of the target's SD are rounding error."""
_UNRELATED = "the confound has no link to the training target, as after correction or matching"
_Loss = Callable[[np.ndarray], np.ndarray]
"""From targets (n, d) to the squared error (d,) of predicting them, up to a constant."""


def confound_baseline(
    people: People, train: People | None = None, *, draws: int = 2000, seed: int = 0
) -> pd.DataFrame:
    """Return `confound metric value ci_low ci_high n p draws reason`, for each confound and all.

    A linear or logistic regression, with a spline for a number where BIC prefers one, is fitted
    on `train` and scored on `people`. Without `train` it is cross-validated, on their folds or
    on ten of its own. Each confound has one p-value, that of the squared error under shuffles of
    the scored people's target; under cross-validation, that of a fit to everyone.
    """
    if train is None and people.folds is None:
        people = replace(people, folds=_own_folds(people, seed))
    everyone = target_obstacle(people) or (train and _training_obstacle(train))
    reasons = {name: _obstacle(people, train, name) for name in people.columns}
    names = CLASS_METRICS if people.classes else REGRESSION_METRICS
    rows: list[tuple[object, ...]] = []
    losses = {}
    for name, members, reason in confound_sets(people, reasons):
        if not (reason := everyone or reason):
            score, loss = (
                _held_out(people, train, members) if train else _cross_validated(people, members)
            )
            within = score - group_means(score, codes(people.n, people.folds))
            reason = _UNRELATED if np.ptp(within) < _FLAT * people.target.std() else ""
        if reason:
            rows += [(name, metric, np.nan, np.nan, np.nan, people.n, reason) for metric in names]
            continue
        losses[name] = loss
        probability = expit(score) if people.classes else None
        found = metric_rows(people.target, score, probability, people.clusters, people.folds, seed)
        rows += [(name, *row, None) for row in found]
    table = pd.DataFrame(rows, columns=["confound", *METRIC_COLUMNS, "reason"])
    p = _p_values(people, losses, draws, seed) if losses else {}
    table.insert(len(table.columns) - 1, "p", table["confound"].map(p).astype(float))
    table.insert(len(table.columns) - 1, "draws", draws)
    return table


def _training_obstacle(train: People) -> str:
    reason = target_obstacle(replace(train, folds=None))
    return reason and f"in the training set, {reason}"


def _obstacle(people: People, train: People | None, name: str) -> str:
    if train and (reason := missing(train.columns[name], "training set's confound")):
        return reason
    return confound_obstacle(people, name)


def _own_folds(people: People, seed: int) -> np.ndarray:
    """Deal whole clusters to the folds in turn, class by class."""
    first = np.unique(people.clusters, return_index=True)[1]
    share = group_means(people.target, people.clusters)[first] * people.classes
    order = np.lexsort((generator(seed, "baseline folds").random(len(first)), share))
    return (np.argsort(order) % np.clip(len(first) // 5, 2, _FOLDS))[people.clusters]


def _predict(
    columns: list[np.ndarray], target: np.ndarray, classes: bool, train: np.ndarray
) -> np.ndarray:
    terms = parsimonious_terms(columns, target, classes, train)
    return fitted_values(terms, target, classes, train)[0][~train]


def _held_out(people: People, train: People, members: list[str]) -> tuple[np.ndarray, _Loss]:
    both = pd.concat([train.confounds[members], people.confounds[members]])
    target = np.concatenate([train.target, people.target])
    is_train = np.arange(len(both)) < train.n
    score = _predict([*as_columns(both).values()], target, people.classes, is_train)
    predicted = expit(score) if people.classes else score
    centred, mean = predicted - predicted.mean(), people.target.mean()
    return score, lambda targets: -centred @ (targets - mean)


def _cross_validated(people: People, members: list[str]) -> tuple[np.ndarray, _Loss]:
    columns = [people.columns[member] for member in members]
    held_out = [people.folds == fold for fold in np.unique(np.asarray(people.folds))]
    score = np.empty(people.n)
    for rows in held_out:
        score[rows] = _predict(columns, people.target, people.classes, ~rows)
    return score, _mallows(columns, people.target)


def _mallows(columns: list[np.ndarray], target: np.ndarray) -> _Loss:
    """Return Mallows' Cp of a straight or a curved fit to everyone, whichever is lower.

    The folds' own error would not do: where matching has balanced every fold, no fit can overfit
    as it does on shuffles, and the confound would look significant.
    """
    designs = [map(linear_terms, columns), (spline_terms(c, CURVE_KNOTS) for c in columns)]
    bases = [span(with_intercept(*terms)) for terms in designs]

    def loss(targets: np.ndarray) -> np.ndarray:
        centred, price = targets - target.mean(), 2 * target.var()
        return np.min([price * b.shape[1] - np.sum((b.T @ centred) ** 2, axis=0) for b in bases], 0)

    return loss


def _p_values(people: People, losses: dict[str, _Loss], draws: int, seed: int) -> dict[str, float]:
    null = chance_null(people.target, families=people.families, strata=people.folds)
    drawn: dict[str, list[np.ndarray]] = {name: [] for name in losses}
    for start, stop in chunks(draws, people.n):
        targets = null.draw(seed, "baseline", start, stop)
        for name, loss in losses.items():
            drawn[name].append(loss(targets))
    return {
        name: p_value(loss(people.target[:, None])[0], np.concatenate(drawn[name]), higher=False)
        for name, loss in losses.items()
    }
