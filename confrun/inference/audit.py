"""Every bias test of some models on one cohort, and the verdicts."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from confrun.inference.conditional import (
    CURVE_SHARE,
    DRAWS,
    Outcome,
    Outcomes,
    enough_draws,
    full_tests,
    partial_tests,
)
from confrun.inference.people import People, Predictions
from confrun.inference.rank_sum import rank_sum_rows
from confrun.inference.regression import is_category
from confrun.inference.strata import performance_by_stratum
from confrun.inference.variance import variance_split

_BIAS = "features subgroup confound test group n statistic z p effect ci_low ci_high signed reason"
_VERDICTS = (
    "features confound verdict effect ci_low ci_high p p_adjusted n reason signed curved detectable"
)
_LEAKS = "the model failed the leakage check, so this test cannot clear it"


@dataclass(frozen=True)
class Audit:
    """Tables whose `features` column holds the models' names; a missing value is NaN or None.

    `confound` is a confound's name, or `obstacles.ALL` for all together (not in `verdicts`).
    `reason` is filled only where the row is n/a.
    """

    bias: pd.DataFrame
    """`features subgroup confound test group n statistic z p effect ci_low ci_high signed reason`.

    `full` is two-sided: the score knows more than the confound only if its effect is positive.
    """
    verdicts: pd.DataFrame
    """`features confound verdict effect ci_low ci_high p p_adjusted n reason signed curved
    detectable`.

    Unless `signed`, the effect is a size from 0 to 1. `curved` says that a U-shaped dependence
    decided the test. `detectable` is the smallest effect found with 80% power.
    """
    variance: pd.DataFrame
    """See `variance.variance_split`."""
    strata: pd.DataFrame
    """See `strata.performance_by_stratum`."""
    draws: int
    """The sign flips behind each p-value: as many as asked for, or as `alpha` needs."""


def audit_predictions(
    people: People,
    models: dict[str, Predictions],
    *,
    source: People | None = None,
    controlled: Collection[str] = (),
    subgroups: pd.DataFrame | None = None,
    alpha: float = 0.05,
    draws: int = DRAWS,
    seed: int = 0,
) -> Audit:
    """Audit models that scored the same people; no model's result depends on the others.

    `source` is the training cohort's source before matching, with the raw target: its link
    between target and confound gives the effect's sign (default: `people`). `controlled` names
    the confounds that were corrected for or matched on, which alone can be `overcorrected`.
    `subgroups` has a row per person; an empty cell is in no subgroup.
    """
    draws = enough_draws(draws, alpha, len(people.columns))
    partial = partial_tests(people, models, source, alpha=alpha, draws=draws, seed=seed)
    full = full_tests(people, models, draws=draws, seed=seed)
    bias = [*rank_sum_rows(people, models, subgroups)]
    for test, outcomes in (("partial", partial), ("full", full)):
        for (model, confound), outcome in outcomes.items():
            place = {"features": model, "confound": confound, "test": test, "n": people.n}
            bias.append(place | _result(outcome))
    verdicts = [
        row
        for model, predictions in models.items()
        for row in _verdicts(people, model, predictions.leaks, partial, controlled, alpha)
    ]
    return Audit(
        pd.DataFrame(bias, columns=_BIAS.split()),
        pd.DataFrame(verdicts, columns=_VERDICTS.split()),
        variance_split(people, models),
        performance_by_stratum(people, models, seed),
        draws,
    )


def holm(p: np.ndarray) -> np.ndarray:
    """Return Holm's adjusted p-values; NaN is no test."""
    order = np.argsort(p)
    remaining = np.isfinite(p).sum() - np.arange(len(p))
    return np.minimum(np.maximum.accumulate(p[order] * remaining), 1)[np.argsort(order)]


def _result(outcome: Outcome) -> dict[str, Any]:
    if outcome.sized is None:
        return {"reason": outcome.reason, "signed": False}
    effect, low, high = outcome.sized.interval()
    row = {"p": outcome.p, "effect": effect, "ci_low": low, "ci_high": high}
    if outcome.deciding is not None:
        row["statistic"] = statistic = outcome.deciding.studentised[0]
        if outcome.deciding.terms.shape[1] == 1:
            row["z"] = np.copysign(np.sqrt(statistic), effect)
    return row | {"signed": bool(outcome.sized.sign)}


def _verdicts(
    people: People,
    model: str,
    leaks: bool,
    partial: Outcomes,
    controlled: Collection[str],
    alpha: float,
) -> Iterator[dict[str, Any]]:
    adjusted = holm(np.array([partial[model, name].p for name in people.columns]))
    for (name, column), p_adjusted in zip(people.columns.items(), adjusted, strict=True):
        outcome = partial[model, name]
        row = {"features": model, "confound": name, "n": people.n, "p_adjusted": p_adjusted}
        row |= _result(outcome) | {"curved": outcome.curved}
        if outcome.sized is not None:
            share = 1 if is_category(column) else 1 - CURVE_SHARE
            row["detectable"] = outcome.sized.detectable(
                share * alpha / np.isfinite(adjusted).sum()
            )
            if p_adjusted <= alpha:
                reverse = row["effect"] < 0 and name in controlled
                row["verdict"] = "overcorrected" if reverse else "biased"
            else:
                row |= {"reason": _LEAKS} if leaks else {"verdict": "no_evidence"}
        yield row
