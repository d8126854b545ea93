"""`adjust_for`: take the confounds' part out of a model's score, as out-of-fold scores show it.

Scores are regressed on the target and the confounds together, so what a confound shares with the
target alone stays. Each coefficient has an error, which would add a bias of its own, so they are
shrunk by empirical Bayes.
"""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from confrun.data.groups import design_effect
from confrun.data.target import is_category
from confrun.preprocessing.covariates import find_tails, inside_fences
from confrun.preprocessing.curves import bends, knots_of
from confrun.preprocessing.regression import fitted_values, least_squares, rank_of

ALPHA = 0.05
"""Over all confounds: one that stands out at this level is shrunk by its own evidence."""
MIN_OPEN = 0.1
"""The share of the target's variance that the confounds must leave, unless people are many."""
MAX_FALSE_R = 0.05
MIN_DF = 10
_JITTER = 1e-6  # in units of one person: a category's indicators are dependent
_TAIL_SIZE = 3  # in SDs: so that a tail's intercept is shrunk like a slope

TermCoding = dict[str, dict[str, Any]]
"""For each confound, what its terms are made from. It is plain JSON."""


def learn_terms(train: pd.DataFrame, curved: Collection[str] = ()) -> TermCoding:
    """Learn each category's levels, each number's fences and scale, and their terms' means."""
    coding: TermCoding = {}
    for name, column in train.items():
        own: dict[str, Any] = {}
        if is_category(column):
            own["levels"] = sorted(column.astype(str).unique())
        else:
            tails = find_tails(column.to_numpy(float)[:, None])
            own["fences"] = [tail.fence for tail in tails]
            own["tails"] = [side for side, tail in enumerate(tails) if tail.seen]
            own["sd"] = float(np.clip(column.to_numpy(float), *own["fences"]).std()) or 1.0
            if name in curved:
                values = column.to_numpy(float)
                own |= _spline(values[inside_fences(values)])
        coding[name] = own | {"means": _terms(column, own).mean(axis=0).tolist()}
    return coding


def _spline(values: np.ndarray) -> dict[str, Any]:
    """Place the knots. The terms share one prior, so `mixing` makes them orthonormal."""
    if len(knots := knots_of(values)) < 3:
        return {}
    terms = np.column_stack([values, bends(values, knots)])
    mixing = np.linalg.inv(np.linalg.qr(terms - terms.mean(axis=0), "r")) * np.sqrt(len(terms))
    return {"knots": knots, "mixing": mixing.tolist()}


def terms_of(coding: TermCoding, people: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return the centred terms, (people, q), and each one's confound. A new level's are all 0."""
    parts = []
    for name, own in coding.items():
        terms = _terms(people[name], own)
        known = terms.any(axis=1, keepdims=True) if "levels" in own else True
        parts.append((terms - own["means"]) * known)
    return np.hstack(parts), np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])


def _terms(column: pd.Series, own: dict[str, Any]) -> np.ndarray:
    """A tail that training saw gets an intercept in place of the slope, which false values would
    bend. Other extreme values stop at their fence."""
    if "levels" in own:
        return (column.astype(str).to_numpy()[:, None] == np.array(own["levels"], object)) * 1.0
    values, (low, high) = column.to_numpy(float), own["fences"]
    past = [(values < low, values > high)[side] for side in own["tails"]]
    inside = np.where(np.any(past, axis=0), (low + high) / 2, np.clip(values, low, high))
    line = inside / own["sd"]
    if "knots" in own:
        line = np.column_stack([inside, bends(inside, own["knots"])]) @ own["mixing"]
    return np.column_stack([line, *(tail * _TAIL_SIZE for tail in past)])


def inseparable(target: np.ndarray, terms: np.ndarray, people: int) -> bool:
    """Say whether the `terms` (rows, q) leave too little of the `target` (rows,) of so many people.

    The slopes' error then follows the target, and gives noise an r of about 1 / √(open x people).
    """
    if (df := len(target) - 1 - rank_of(terms)) < MIN_DF:
        return False
    left = target - fitted_values(terms, least_squares(terms) @ target)
    share = left @ left / df / target.var(ddof=1)
    return bool(share < min(MIN_OPEN, 1 / MAX_FALSE_R**2 / people))


def confound_slopes(
    scores: np.ndarray,
    target: np.ndarray,
    terms: np.ndarray,
    owners: np.ndarray,
    folds: np.ndarray,
    persons: np.ndarray | None = None,
) -> tuple[np.ndarray, ...]:
    """Return the slopes (q, draws), the scores without that part or their folds' intercepts, and
    the degrees of freedom (confounds, draws) that shrinkage has left each confound's slopes.

    `scores` and `target` are (people, draws), `terms` (people, q), and `owners` (q,) numbers the
    confound of each term. A fold's intercept runs against its target, and would swamp a weak model.
    With a last axis of classes, each class's score gets its own slopes. The scans of one of the
    `persons` are no more evidence than one.
    """
    copies = design_effect(terms, persons)
    if scores.ndim == 2:
        return _slopes(scores, _curve(target.T), terms, owners, folds, copies)
    classes = (target.T[..., None] == np.arange(1, scores.shape[2])).astype(float)
    each = [
        _slopes(own, classes, terms, owners, folds, copies) for own in np.moveaxis(scores, -1, 0)
    ]
    return tuple(np.stack(parts, axis=-1) for parts in zip(*each, strict=True))


def _slopes(
    scores: np.ndarray,
    curve: np.ndarray,
    terms: np.ndarray,
    owners: np.ndarray,
    folds: np.ndarray,
    copies: float,
) -> tuple[np.ndarray, ...]:
    """Fit one score; `curve`, (draws, people, m), holds the target's terms."""
    members = (folds[:, None] == np.unique(folds)).astype(float)

    def within(values: np.ndarray) -> np.ndarray:
        return values - members @ (members.T @ values / members.sum(axis=0)[:, None])

    s, c, y = within(scores).T[..., None], within(terms), within(curve)
    inverse = np.linalg.pinv(y.mT @ y, 1e-10, hermitian=True)
    on_scores, on_terms = inverse @ (y.mT @ s), inverse @ (shared := y.mT @ c)
    s = s - y @ on_scores
    gram, cross = (c.T @ c - shared.mT @ on_terms) / copies, s[..., 0] @ c / copies
    total, df = (
        (s**2).sum(axis=(1, 2)) / copies,
        len(terms) / copies - members.shape[1] - y.shape[2],
    )
    root = np.sqrt(_prior_variances(gram, cross, total, df, owners))[..., None]
    shrunk = np.linalg.inv(gram * root * root.mT + np.eye(len(owners)))
    slopes = root * (shrunk @ (root * cross[..., None]))
    spent = (np.unique(owners)[:, None] == owners) @ (1 - np.diagonal(shrunk, axis1=1, axis2=2)).T
    between = (curve - y - curve.mean(axis=1, keepdims=True)) @ (on_scores - on_terms @ slopes)
    rest = scores - terms @ slopes[..., 0].T
    return slopes[..., 0].T, within(rest) + between[..., 0].T + rest.mean(axis=0), spent


def _curve(target: np.ndarray) -> np.ndarray:
    """Return (draws, people, m): a line with a knot at each quartile, as scores level off."""
    if np.isin(target, (0, 1)).all():
        return target[..., None]
    knots = np.quantile(target, [0, 0.25, 0.5, 0.75], axis=1).T
    return np.maximum(target[..., None] - knots[:, None], 0)


def _prior_variances(
    gram: np.ndarray, cross: np.ndarray, total: np.ndarray, df: float, owners: np.ndarray
) -> np.ndarray:
    """Return each slope's variance over the noise's, (draws, q), by the method of moments.

    The confounds that do not stand out share one, so that many useless ones add next to nothing.
    """
    identity = np.eye(len(owners))
    inverse = np.linalg.inv(gram + _JITTER * identity)
    plain = (inverse @ cross[..., None])[..., 0]
    left = df - len(owners) + _JITTER * np.trace(inverse, axis1=1, axis2=2)
    noise = np.maximum(total - (plain * cross).sum(axis=1), 1e-12 * total) / np.maximum(left, 1)
    noise = np.where((left >= 1) & (noise > 0), noise, np.inf)

    def evidence(block: np.ndarray, slopes: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the p-value and the variance of the `own` terms, given the others."""
        information = np.linalg.inv(block)
        wald = np.einsum("dq,dqr,dr->d", slopes, information, slopes) / noise
        terms = (own * (1 - _JITTER * np.diagonal(block, axis1=1, axis2=2))).sum(axis=1).round()
        known = (own * np.diagonal(information, axis1=1, axis2=2)).sum(axis=1)
        excess = np.where(terms > 0, np.maximum(wald - terms, 0), 0)
        return chdtrc(np.maximum(terms, 1), wald), excess / np.maximum(known, _JITTER)

    variances, confounds = np.zeros(cross.shape), np.unique(owners)
    for own in (np.flatnonzero(owners == confound) for confound in confounds):
        every = np.ones((1, len(own)))
        p, variance = evidence(inverse[:, own[:, None], own], plain[:, own], every)
        # Given a scanner, its sites would seem to differ less than they do.
        alone = np.linalg.inv(gram[:, own[:, None], own] + _JITTER * np.eye(len(own)))
        variance = np.maximum(
            variance, evidence(alone, (alone @ cross[:, own, None])[..., 0], every)[1]
        )
        variances[:, own] = np.where(p <= ALPHA / len(confounds), variance, 0)[:, None]
    rest = variances == 0
    block = np.where(rest[:, :, None] & rest[:, None], inverse, identity)
    return variances + rest * evidence(block, plain * rest, rest)[1][:, None]
