"""The 95% intervals hold the final model's performance on new people."""

from itertools import starmap

import numpy as np
import pandas as pd
import pytest
from scipy import special

import confrun
from confrun.data.metrics import evaluate
from confrun.data.predictions import Scores
from confrun.data.target import target_with
from confrun.inference.intervals import estimates
from confrun.inference.people import People
from confrun.inference.performance import confound_free

STUDIES, MAX_MISSES, FRESH = 100, 0.1, 2000


@pytest.mark.parametrize(
    ("n", "cv", "width", "r2", "cases"),
    [(100, 10, 30, 0.3, None), (200, (range(200), range(200, 280)), 10, 0.6, 0.1)],
)
def test_intervals_of_the_metrics_cover(studies, worst_rate, n, cv, width, r2, cases):
    known = n + 80 if cases else n

    def missed(seed, rng):
        x, weights = rng.normal(size=(known + FRESH, width)), rng.normal(size=width)
        y = np.sqrt(r2) * x @ weights / np.linalg.norm(weights) + rng.normal(
            0, (1 - r2) ** 0.5, len(x)
        )
        if cases:
            y = y > special.ndtri(1 - cases)
            y[n : n + 3] |= y[n:known].sum() < 3  # enough to score
        keys = {"tune": {"folds": 3}, "seed": seed}
        table = confrun.cross_validate(x[:known], y[:known], cv=cv, **keys).table("metrics")
        final = confrun.Model(**keys).fit(x[:n], y[:n])
        predicted = 1.0 * final.predict(x[known:])
        probability = final.predict_proba(x[known:])[:, 1] if cases else None
        score, called = (probability, predicted) if cases else (predicted, None)
        found = evaluate(y[known:], score, probability, None, table.metric, predicted=called)
        truth = [found[name].item() for name in table.metric]
        return ~((table.ci_low <= truth) & (table.ci_high >= truth))

    assert worst_rate(starmap(missed, studies(STUDIES)), STUDIES, 0.2) <= MAX_MISSES


def test_the_interval_of_the_confound_free_auc_covers_beside_a_curved_confound(studies, worst_rate):
    truth = special.ndtr(0.8 / np.sqrt(2))

    def missed(seed, rng):
        confound, noise = rng.normal(size=(2, 300))
        part = 0.7 * (confound**2 - 1)
        y = 1.0 * (rng.random(300) < special.expit(part))
        people, score = (
            People(y, pd.DataFrame({"c": confound}), target_with(("no", "yes"))),
            0.8 * y + part + noise,
        )
        row = confound_free(people, {"m": Scores(score, special.expit(score))}, seed).iloc[0]
        return not row.ci_low <= truth <= row.ci_high

    assert worst_rate(starmap(missed, studies(STUDIES)), STUDIES, 0.2) <= MAX_MISSES


def test_the_interval_of_rmse_covers_for_a_long_tailed_target_and_40_people(studies):
    """A log-normal target, and the score that is its mean given one of two normal parts."""
    truth = np.sqrt(np.exp(2 * 0.52) - np.exp(2 * 0.16 + 0.36))

    def missed(seed, rng):
        known, rest = rng.normal(size=(2, 40)) * [[0.4], [0.6]]
        (found,) = estimates(np.exp(known + rest), Scores(np.exp(known + 0.18)), ["rmse"])
        return not found.ci_low <= truth <= found.ci_high

    assert 0.02 < np.mean([*starmap(missed, studies(500))]) < 0.08
