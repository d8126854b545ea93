"""How well the confounds alone predict the target."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from confrun.inference.draws import chunks
from confrun.inference.groups import group_means
from confrun.inference.intervals import METRIC_COLUMNS, metric_rows
from confrun.inference.metrics import CLASS_METRICS, REGRESSION_METRICS
from confrun.inference.nulls import chance_null, p_value
from confrun.inference.obstacles import confound_obstacle, confound_sets, missing, target_obstacle
from confrun.inference.people import People
from confrun.inference.regression import (
    CURVE_KNOTS,
    as_columns,
    expit,
    fitted_values,
    linear_terms,
    parsimonious_terms,
    spline_terms,
    with_intercept,
)
from confrun.seeds import generator

_FOLDS = 10
_Loss = Callable[[np.ndarray], np.ndarray]
"""From targets (n, d) to the squared error (d,) of predicting them, up to a constant."""


def confound_baseline(
    people: People, train: People | None = None, *, draws: int = 2000, seed: int = 0
) -> pd.DataFrame:
    """Return `confound metric value ci_low ci_high n p draws reason`, for each confound and all.

    A linear or logistic regression, with a spline for a number where BIC prefers one, is fitted
    on `train` and scored on `people`. Without `train` it is cross-validated, on their folds or
    on ten of its own. Each confound has one p-value, that of the squared error under shuffles of
    the scored people's target; under cross-validation every shuffle is refitted by least squares.
    """
    if train is None and people.folds is None:
        people = replace(people, folds=_own_folds(people, seed))
    everyone = target_obstacle(people) or (train and _training_obstacle(train))
    reasons = {name: _obstacle(people, train, name) for name in people.columns}
    names = CLASS_METRICS if people.classes else REGRESSION_METRICS
    rows: list[tuple[object, ...]] = []
    losses = {}
    for name, members, reason in confound_sets(people, reasons):
        if everyone or reason:
            nothing = (np.nan, np.nan, np.nan, people.n, everyone or reason)
            rows += [(name, metric, *nothing) for metric in names]
            continue
        score, losses[name] = (
            _held_out(people, train, members) if train else _cross_validated(people, members)
        )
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
    straight = _refitted(with_intercept(*map(linear_terms, columns)), held_out)
    curves = with_intercept(*(spline_terms(column, CURVE_KNOTS) for column in columns))
    curved, mean = _refitted(curves, held_out), people.target.mean()
    return score, lambda targets: np.minimum(straight(targets - mean), curved(targets - mean))


def _refitted(terms: np.ndarray, held_out: list[np.ndarray]) -> _Loss:
    """Return the cross-validated squared error of least squares on `terms` (n, k)."""
    parts = [terms[rows] for rows in held_out]
    grams = np.array([part.T @ part for part in parts])
    inverses = np.linalg.pinv(grams.sum(axis=0) - grams, rcond=1e-10, hermitian=True)

    def loss(targets: np.ndarray) -> np.ndarray:
        moments = np.array(
            [part.T @ targets[rows] for part, rows in zip(parts, held_out, strict=True)]
        )
        weights = inverses @ (moments.sum(axis=0) - moments)
        return np.sum(weights * (grams @ weights - 2 * moments), axis=(0, 1))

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
