"""Metrics with 95% intervals for the final model's performance on new people.

The error comes from the jackknife over independent units (people, families, pairs), and is applied
on a scale where the metric is nearly normal. Cross-validation adds two things, which both grow
with the part of the score that is noise learned from the training people:

- Each person is scored, and also trains the other folds' models, so that part of the variance
  counts twice (Bates, Hastie and Tibshirani 2024).
- The final model learns from more people than a fold's, so it tends to do a little better.

Repeats of the folds steady the estimate, but bring no new people: the error is that of one repeat.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from confrun.data.groups import codes, unit_codes
from confrun.data.metrics import CHANCE, METRICS, POOLED, by_fold, evaluate
from confrun.data.predictions import Scores
from confrun.seeds import generator

TAIL = 0.025
METRIC_COLUMNS = ["metric", "value", "ci_low", "ci_high", "n"]
MIN_UNITS = 5
MAX_GROUPS = 400
"""More units than this are left out in random groups."""
_CELLS = 2**20
_GAIN, _HIDDEN_R2 = 2.0, 8.0
"""Calibrated by simulation: the learning curve's slope, and n x the R² that chance can hide."""
_UNSEEN, _UNSEEN_UNITS = {"rmse": 85.0, "mae": 25.0}, 10
"""Also calibrated: what a tail that was not sampled adds to a loss's logarithm, in units of the
target's L-skewness / (units + 10). R² loses that tail on both sides of its ratio."""


class Estimate(NamedTuple):
    """`p`, for AUC and r, is at most 0.05 exactly when the interval lies above chance."""

    metric: str
    value: float
    ci_low: float = np.nan
    ci_high: float = np.nan
    n: int = 0
    p: float = np.nan


@dataclass(frozen=True)
class _Training:
    """What cross-validation adds to an interval; by default nothing."""

    units: int
    r: float = 0.0
    noise: float = 0.0
    """The share of the score's variance that was learned from noise."""
    more: float = 0.0
    """The final model's training people, as a share beyond a fold's."""

    @property
    def widening(self) -> float:
        return (1 + self.noise) ** 0.5

    @property
    def gain(self) -> float:
        """The final model's expected lead in r, in standard errors."""
        return _GAIN * self.more * self.noise * self.r * self.units**0.5 / 2

    @property
    def excess(self) -> float:
        """The share of the mean squared error that the learned noise causes."""
        return self.noise * (self.r**2 + _HIDDEN_R2 / self.units)


def estimates(
    observed: np.ndarray,
    model: Scores,
    names: Sequence[str],
    units: np.ndarray | None = None,
    folds: np.ndarray | None = None,
    seed: int = 0,
    rescore: Callable[[np.ndarray], np.ndarray] | None = None,
    one_model: bool = False,
    repeats: np.ndarray | None = None,
    persons: np.ndarray | None = None,
    shared: float = 0.0,
) -> list[Estimate]:
    """Return each metric with its interval; the arrays are (n,), as in `metrics.evaluate`.

    For a score that was fitted to these people, `rescore` gives it anew (n, d) for counts (n, d).
    Fewer than five `units` give no interval. `persons` says whose scan each row is. A test cohort's
    variance grows by the share `shared`, for an error of the model that its people have in common.
    """
    observed, n = np.asarray(observed, dtype=float), len(observed)
    units, persons = unit_codes(n, units), unit_codes(n, persons)
    people = int(persons.max(initial=-1)) + 1
    values = model.metrics(observed, folds, names)
    if (count := units.max(initial=0) + 1) < MIN_UNITS:
        return [Estimate(name, value[0], n=people) for name, value in values.items()]
    groups = generator(seed, "interval").permutation(count)[units] % MAX_GROUPS
    if repeats is None or folds is None:
        jackknife = _squares(observed, model, values, groups, persons, folds, rescore)
    else:
        jackknife = _repeated_squares(
            observed, model, names, groups, persons, folds, units, repeats
        )
    training = _Training(count, noise=shared)
    if folds is not None and not one_model and (k := _folds(folds, units, repeats)) > 1:
        r = _signal(observed, model, folds)
        training = _Training(count, r, model.complexity / (model.complexity + r**2), 1 / (k - 1))
    once = observed if repeats is None else np.unique([persons, observed], axis=1)[1]
    found, skewness = [], _skewness(once)
    for name, (value,) in values.items():
        limits: Iterable[float] = ()
        if np.isfinite(value):
            plain, squares = POOLED.get(name, name), jackknife[name]
            if METRICS[plain].scale == "loss":
                unseen = _UNSEEN.get(plain, 0) * skewness / (count + _UNSEEN_UNITS)
                limits = _loss(plain, value, squares, training, unseen)
            elif METRICS[plain].scale == "correlation":
                limits = _correlation(value, squares, training)
            else:
                trials = _trials(plain, observed, units, model.many)
                limits = _share(value, squares, trials, training)
        low, high, p = limits or (np.nan,) * 3
        found.append(Estimate(name, value, low, high, people, p if name in CHANCE else np.nan))
    return found


def _squares(
    observed: np.ndarray,
    model: Scores,
    values: dict[str, np.ndarray],
    groups: np.ndarray,
    persons: np.ndarray,
    folds: np.ndarray | None,
    rescore: Callable[[np.ndarray], np.ndarray] | None = None,
) -> dict[str, np.ndarray]:
    """Return each group's part (groups,) of the jackknife's variance of each of the `values`."""
    n, probability, names = len(observed), model.probability, [*values]
    each, step, without = np.arange(groups.max() + 1), max(1, _CELLS // n), []
    for left_out in np.split(each, each[step::step]):
        counts = 1.0 * (groups[:, None] != left_out)
        own = replace(model, score=rescore(counts)) if rescore else model
        without.append(own.metrics(observed, folds, names, counts))
    squares = {}
    for name, (value,) in values.items():
        changes = np.nan_to_num(np.concatenate([part[name] for part in without]) - value)
        cells = codes(
            n, None if probability is None else observed, folds if by_fold(name) else None
        )
        squares[name] = _jackknife_weights(groups, cells, persons) * changes**2
    return squares


def _repeated_squares(
    observed: np.ndarray,
    model: Scores,
    names: Sequence[str],
    groups: np.ndarray,
    persons: np.ndarray,
    folds: np.ndarray,
    units: np.ndarray,
    repeats: np.ndarray,
) -> dict[str, np.ndarray]:
    """Return the `_squares` that the repeats' mean has if each unit's repeats agree entirely.

    That is their mean, times the share of the repeats that hold the unit out.
    """
    sums = {name: np.zeros(groups.max() + 1) for name in names}
    held = {name: np.zeros(units.max() + 1) for name in names}
    total = dict.fromkeys(names, 0.0)
    for rows in (repeats == repeat for repeat in np.unique(repeats)):
        y, own, size = observed[rows], model.among(rows), rows.mean()
        values = own.metrics(y, folds[rows], names)
        present, places = np.unique(groups[rows], return_inverse=True)
        for name, squares in _squares(y, own, values, places, persons[rows], folds[rows]).items():
            if np.isfinite(values[name][0]):
                sums[name][present] += size * squares
                held[name][np.unique(units[rows])] += size
                total[name] += size
    shares = {k: np.bincount(groups, each[units]) / np.bincount(groups) for k, each in held.items()}
    return {k: sums[k] * shares[k] / total[k] ** 2 if total[k] else sums[k] + np.nan for k in names}


def _folds(folds: np.ndarray, units: np.ndarray, repeats: np.ndarray | None) -> float:
    """Count the folds that it takes to hold everyone out once."""
    rounds = (
        1 if repeats is None else (codes(len(units), units, folds).max() + 1) / (units.max() + 1)
    )
    return len(np.unique(folds)) / rounds


def _signal(observed: np.ndarray, model: Scores, folds: np.ndarray) -> float:
    """Return the score's correlation with the target, at least 0; for many classes, their mean."""
    if model.many:
        observed = observed[:, None] == np.arange(model.score.shape[1])
    return max(np.nan_to_num(evaluate(observed, model.score, None, folds, ["r"])["r"]).mean(), 0)


def _jackknife_weights(groups: np.ndarray, cells: np.ndarray, persons: np.ndarray) -> np.ndarray:
    """Return (groups,) the stratified jackknife's (m - 1) / m, for classes and folds of m."""
    once = np.unique(persons * (cells.max() + 1) + cells, return_index=True)[1]
    size = np.bincount(cells[once])[cells]
    return np.bincount(groups, np.where(size > 1, 1 - 1 / size, 1)) / np.bincount(groups)


def _degrees_of_freedom(squares: np.ndarray) -> float:
    """Return Satterthwaite's: they are few where a few people make most of the variance."""
    spread = max(float(squares.var()), 1e-300)
    return float(np.clip(2 * len(squares) * squares.mean() ** 2 / spread, 2, len(squares) - 1))


def _skewness(values: np.ndarray) -> float:
    """Return Hosking's L-skewness, which shows a long tail even if its far end was not sampled."""
    n, ordered = len(values), np.sort(values - values.mean())
    below = np.arange(n) / (n - 1)
    scale, third = ordered @ below, ordered @ (below * (np.arange(n) - 1) / (n - 2))
    return 3 * (third / scale - 1) if np.ptp(values) else 0.0


def _loss(
    name: str, value: float, squares: np.ndarray, training: _Training, unseen: float
) -> tuple[float, ...]:
    """Work on the loss's logarithm. A sample that missed the rare large errors also looks too
    certain, so the bad end has half the degrees of freedom. Its errors may even look normal; only
    the target's skew then tells of them, and gives the allowance `unseen`."""
    gains, power = METRICS[name].higher_is_better, METRICS[name].power
    loss = 1 - value if gains else value
    sampling = np.sqrt(squares.sum()) / max(loss, 1e-150)
    error = np.hypot(sampling, 2 * power * np.sqrt(training.excess / training.units))
    df = _degrees_of_freedom(squares)
    good, bad = special.stdtrit([df, max(df / 2, 2)], 1 - TAIL) * error
    good += _GAIN * power * training.more * training.excess
    low, high = loss * np.exp([-good, min(np.hypot(bad, unseen), 20)])
    return (1 - high, 1 - low, np.nan) if gains else (low, high, np.nan)


def _correlation(r: float, squares: np.ndarray, training: _Training) -> tuple[float, ...]:
    """Work on Fisher's z."""
    r, df = np.clip(r, -1 + 1e-12, 1 - 1e-12), _degrees_of_freedom(squares)
    error = max(np.sqrt(squares.sum()) / (1 - r**2), 1e-12)
    reach = special.stdtrit(df, 1 - TAIL) * training.widening
    low, high = np.tanh(np.arctanh(r) + np.array([-reach, reach + training.gain]) * error)
    return low, high, _p(np.arctanh(r) / error / training.widening, df)


def _share(share: float, squares: np.ndarray, prior: int, training: _Training) -> tuple[float, ...]:
    """Give Wilson's interval, for as many coin tosses as would have this error.

    A share near 0 or 1 shows too little of its error, so one more toss in `prior` is assumed.
    """
    tosses = (share * (1 - share) + 1 / prior) / (squares.sum() + 1 / prior**2)
    reach = special.stdtrit(len(squares) - 1, 1 - TAIL) * training.widening
    z = np.array([-reach, reach + training.gain])
    spread = np.sqrt(share * (1 - share) / tosses + (z / tosses) ** 2 / 4)
    low, high = ((share + z**2 / (2 * tosses) + z * spread) / (1 + z**2 / tosses)).clip(0, 1)
    distance = (share - 0.5) * 2 * np.sqrt(tosses) / training.widening
    return min(low, share), max(high, share), _p(distance, len(squares) - 1)


def _trials(name: str, observed: np.ndarray, units: np.ndarray, many: bool) -> int:
    """Count the independent units on which a share rests."""
    if many and name != "accuracy":
        sizes = [len(np.unique(units[observed == code])) for code in np.unique(observed)]
        return len(sizes) * min(sizes)
    negatives, positives = (len(np.unique(units[observed == label])) for label in (0, 1))
    trials = {"accuracy": units.max() + 1, "specificity": negatives}
    trials |= dict.fromkeys(("recall", "f1"), positives)
    return trials.get(name, 2 * min(negatives, positives))


def _p(distance: float, df: float) -> float:
    return min(1.0, 2 * float(special.stdtr(df, -distance)))
