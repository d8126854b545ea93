"""Bayesian search with Optuna's tree-structured Parzen estimator, and median pruning.

Optuna's own pruner judges a trial by its best running mean, so one lucky first fold would spare it.
"""

from math import log10
from typing import Any

import numpy as np
import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from confrun.models.learner import Space, setting_of
from confrun.models.target_matrix import TargetMatrix
from confrun.models.tuning import Choice, Inner, Search, Tally, Trial, is_numeric, nothing_converged
from confrun.preprocessing.basis import Basis

STARTUP_TRIALS = 10  # that run on every fold, whatever their losses
WIDE = 1000  # the ratio of a range's ends


def search_bayes(inner: Inner, search: Search, space: Space) -> Choice:
    """Search once per draw. The lowest mean loss over all inner folds wins; the first of a tie."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    bases = [inner.bases(fold) for fold in inner.folds]
    setting = setting_of(dict.fromkeys(space | search.fixed), inner.targets.draws)
    first: list[Trial] = []
    for draw in range(inner.targets.draws):
        trials = _search(inner, bases, inner.targets.column(draw), search, space)
        whole = [trial for trial in trials if trial.folds == len(bases)]
        if not whole:
            raise nothing_converged()
        for name, value in min(whole, key=lambda trial: trial.loss).values.items():
            setting[name][draw] = value
        first = first or trials
    return Choice(setting, first, space)


def _search(
    inner: Inner, bases: list[Basis], targets: TargetMatrix, search: Search, space: Space
) -> list[Trial]:
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=search.seed))
    distributions = {name: _distribution(values) for name, values in space.items()}
    folds = [(basis, *targets.of(fold)) for basis, fold in zip(bases, inner.folds, strict=True)]
    trials: list[Trial] = []
    finished: list[np.ndarray] = []
    for _ in range(search.trials):
        asked = study.ask(distributions)
        values = search.fixed | {
            name: _stepped(value, space[name]) if _is_range(space[name]) else space[name][value]
            for name, value in asked.params.items()
        }
        bar = np.median(finished, axis=0) if len(finished) >= STARTUP_TRIALS else None
        means = _running_means(inner, folds, search, values, bar)
        if len(means) == len(folds):
            finished.append(means)
        if len(means):
            trials.append(Trial("bayes", values, float(means[-1]), len(means)))
        study.tell(asked, means[-1] if len(means) == len(folds) else np.inf)
    return trials


def _running_means(
    inner: Inner,
    folds: list[tuple[Basis, np.ndarray, np.ndarray]],
    search: Search,
    values: dict[str, Any],
    bar: np.ndarray | None,
) -> np.ndarray:
    """Return the mean loss after each fold, until it is worse than `bar`; none if a fit stalls."""
    settings, wanted = [setting_of(values, 1)], np.ones((1, 1), bool)
    means, tally = [], Tally(search, inner.learner.balanced(settings[0], 1))
    for done, (basis, train, test) in enumerate(folds):
        _, scores = next(
            inner.learner.path(basis, train, settings, wanted, inner.learner.slack > 0)
        )
        tally.add(test, scores, inner.targets.kind.prior(train))
        if tally.stalled[0]:
            return np.empty(0)
        means.append(tally.mean()[0])
        if bar is not None and means[-1] > bar[done]:
            break
    return np.array(means)


def _is_range(values: list[Any]) -> bool:
    return len(values) == 2 and is_numeric(values)


def _stepped(value: Any, ends: list[Any]) -> Any:
    """Round a value from a wide range to a tenth of a decade, so that trials can share fits."""
    low, high = sorted(ends)
    if isinstance(value, int) or not 0 < WIDE * low <= high:
        return value
    return min(max(10 ** (round(10 * log10(value)) / 10), low), high)


def _distribution(values: list[Any]) -> BaseDistribution:
    if not _is_range(values):
        return CategoricalDistribution(range(len(values)))
    low, high = sorted(values)
    if isinstance(low, int) and isinstance(high, int):
        return IntDistribution(low, high, log=low > 0)
    return FloatDistribution(low, high, log=low > 0)
