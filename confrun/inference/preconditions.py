"""What the tests need. Each check returns why a test cannot be run, or nothing if it can."""

from typing import NamedTuple

import numpy as np

from confrun.data.dataset import ALL
from confrun.data.groups import codes, varies_within
from confrun.inference.people import People, scores_in
from confrun.inference.regression import (
    flexible_terms,
    is_category,
    is_known,
    linear_terms,
    logistic_weights,
    residuals,
    span,
    with_intercept,
)

MIN_TESTED = 10
"""Independent people, families or pairs."""
MAX_CATEGORIES = 200
DETERMINED = "the confound determines the target"


class _Harmless(str):
    """A reason not to test a confound which does not keep the others from being tested jointly."""


class ConfoundSet(NamedTuple):
    """One confound, or all of them together."""

    name: str
    members: list[str]
    reason: str


def confound_sets(people: People, reasons: dict[str, str] | None = None) -> list[ConfoundSet]:
    """Return each confound and, if there are several, all together.

    The joint set goes without confounds that are constant or define the folds: no comparison
    within a fold can depend on them.
    """
    if reasons is None:
        reasons = {name: check_confound(people, name) for name in people.columns}
    sets = [ConfoundSet(name, [name], str(reason)) for name, reason in reasons.items()]
    if len(sets) > 1:
        usable = [name for name, reason in reasons.items() if not reason]
        harmless = all(isinstance(reason, _Harmless) for reason in reasons.values() if reason)
        blocked = "; ".join(f"{name}: {reason}" for name, reason in reasons.items() if reason)
        sets.append(ConfoundSet(ALL, usable, "" if usable and harmless else blocked))
    return sets


def missing(values: np.ndarray, what: str) -> str:
    """Say how many of `values` are NaN, infinite, or a missing category."""
    absent = int(np.sum(~scores_in(is_known(values)).all(axis=0)))
    return f"the {what} is missing for {absent} of {len(values)} people" if absent else ""


def check_target(people: People) -> str:
    """Say what rules out every test in this cohort."""
    if reason := missing(people.target, "target"):
        return reason
    if people.clusters.max(initial=0) + 1 < MIN_TESTED:
        return f"there are fewer than {MIN_TESTED} independent people, families or pairs"
    if _is_constant(people.target):
        return "the target is the same for everyone"
    if people.folds is not None and people.count() < 3 * len(np.unique(people.folds)):
        return "the folds hold fewer than 3 people each, too few to compare; use 5 or 10 folds"
    return ""


def check_score(people: People, score: np.ndarray) -> str:
    """Say what rules out every test of one model's `score`, (n,) or (n, K)."""
    score = np.asarray(score, dtype=float)
    if reason := missing(score, "prediction"):
        return reason
    if all(map(_is_constant, scores_in(score))):
        return "the prediction is constant"
    return "" if people.comparable(score).any() else "the prediction is constant within each fold"


def check_confound(people: People, name: str) -> str:
    """Say what rules out every test of one confound."""
    column = people.columns[name]
    if reason := missing(column, "confound"):
        return reason
    if _is_constant(column):
        return _Harmless("the confound is the same for everyone")
    if people.folds is not None and _defines_folds(column, codes(people.n, people.folds)):
        own = "scores are compared only within its levels"
        return _Harmless(own if people.one_model else "the confound defines the folds")
    if is_category(column) and (levels := len(np.unique(column))) > MAX_CATEGORIES:
        return f"the confound has {levels} categories, and the limit is {MAX_CATEGORIES}"
    return ""


def determines_target(people: People, members: list[str]) -> bool:
    """Say whether the confounds, one or together, leave nothing of the target open."""
    if people.many:
        return all(determines_target(two, members) for two in people.contrasts if two.target.any())
    columns, target = [people.columns[name] for name in members], people.target
    if any(_determines(column, people) for column in columns):
        return True
    if people.classes and len(columns) > 1:
        terms = with_intercept(*map(linear_terms, columns))
        return bool(np.all((terms @ logistic_weights(terms, target) > 0) == target))
    left = residuals(target, span(with_intercept(flexible_terms(columns))))
    return bool(left.var() < 1e-4 * target.var())


def _determines(column: np.ndarray, people: People) -> bool:
    """Say whether the target is a function of a category, or a simple one of a number."""
    if varies_within(people.target, codes(people.n, column)).any():
        return False
    if is_category(column):
        return True
    steps = np.diff(people.target[np.argsort(column)])
    smaller_class = min(people.count(people.target == code) for code in (0, 1))
    one_band = people.classes and np.count_nonzero(steps) == 2 and smaller_class >= MIN_TESTED
    return bool(np.all(steps >= 0) or np.all(steps <= 0) or one_band)


def _defines_folds(column: np.ndarray, folds: np.ndarray) -> bool:
    if not varies_within(column, folds).any():
        return True
    in_one_fold = not varies_within(folds, codes(len(column), column)).any()
    return is_category(column) and in_one_fold and folds.max() > 0


def _is_constant(values: np.ndarray) -> bool:
    return bool(np.ptp(values) <= 1e-12 * np.abs(values).max(initial=0))
