"""Paired differences between models that scored the same people."""

from collections.abc import Callable, Sequence
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from confrun.data.metrics import METRICS
from confrun.data.predictions import Scores
from confrun.inference.audit import holm
from confrun.inference.conditional import DRAWS, partial_tests
from confrun.inference.intervals import TAIL
from confrun.inference.people import People
from confrun.inference.preconditions import check_target
from confrun.inference.remedy import for_final_model
from confrun.inference.repeats import each_repeat
from confrun.inference.resampling import resample

_COLUMNS = "a b measure confound value_a value_b difference ci_low ci_high p reason chosen_among"
_Row = dict[str, Any]


class _Estimate(NamedTuple):
    value: float = np.nan
    resampled: np.ndarray = np.empty(0)
    reason: str = ""
    hidden: float = 0.0
    """The variance that a remedy adds, and that no resample shows."""


_Measures = dict[tuple[str, str | None], _Estimate]
"""One model's, by measure and confound."""


def compare_models(
    people: People,
    models: dict[str, Scores],
    pairs: Sequence[tuple[str, str]] | None = None,
    *,
    source: People | None = None,
    alpha: float = 0.05,
    draws: int = DRAWS,
    seed: int = 0,
) -> pd.DataFrame:
    """Return `a b measure confound value_a value_b difference ci_low ci_high p n method reason`.

    For each of `pairs` (default: all) there is a row per metric (`mae`, `r2` and `r`; or
    `accuracy`, `balanced_accuracy` and `auc`), and one per confound with the `measure` "effect":
    the verdict's effect, given the same keywords as `audit_predictions`. The difference is a minus
    b, p is two-sided, and `p_adjusted` is Holm's over the pairs. `method` is "cluster bootstrap",
    or "Nadeau-Bengio" when `people` have folds, which the models must then share.
    """
    pairs = [*combinations(models, 2)] if pairs is None else pairs
    models = {name: models[name] for pair in pairs for name in pair}
    repeats = []
    for rows, some in each_repeat(people):
        own = {name: model.among(rows) for name, model in models.items()}
        found = {name: _performance(some, model, seed) for name, model in own.items()}
        partial = partial_tests(some, own, source, alpha=alpha, draws=draws, seed=seed)
        for model, confound in product(models, people.columns):
            test = for_final_model(some, partial[model, confound], models[model].remedy_df)
            found[model]["effect", confound] = (
                _estimates(some, test.sized.effects, seed)[0]._replace(
                    hidden=test.sized.hidden_variance
                )
                if test.sized
                else _Estimate(reason=test.reason)
            )
        repeats.append(found)
    return _table(people, _differences(people, repeats, pairs))


def compare_sets(people: People, models: dict[str, Scores], seed: int = 0) -> pd.DataFrame:
    """Compare the performance of an analysis's feature sets, and of its `stack` with the best.

    The columns are those of `compare_models`, and `chosen_among`: the number of parts of which `b`
    did best, on these same people and that row's measure.
    """
    repeats = [
        {name: _performance(some, model.among(rows), seed) for name, model in models.items()}
        for rows, some in each_repeat(people)
    ]
    parts = [name for name in models if name != "stack"]
    found = _differences(people, repeats, [*combinations(parts, 2)])
    if "stack" in models:
        stacked = _differences(people, repeats, [("stack", part) for part in parts])
        for metric in people.kind.compared_metrics:
            found.append(_against_best([row for row in stacked if row["measure"] == metric]))
    return _table(people, found)


def _against_best(rows: list[_Row]) -> _Row:
    """Return the stack's lead over the part that truly is best, from its lead over each.

    It is ahead only if it is ahead of every part. The part that looks best owes some
    of that to luck, so the stack is behind only by a margin that allows for their number.
    """
    sign = 1 if METRICS[rows[0]["measure"]].higher_is_better else -1
    known = [row for row in rows if np.isfinite(row["difference"])] or rows[:1]
    best = min(known, key=lambda row: sign * row["difference"]) | {"chosen_among": len(known)}
    if best["reason"]:
        return best
    each = pd.DataFrame(known)
    lead = sign * each["difference"]
    low = (lead - special.stdtrit(each["df"], 1 - TAIL) * each["error"]).min()
    high = (lead + special.stdtrit(each["df"], 1 - TAIL / len(each)) * each["error"]).min()
    p = each["p"].max() if lead.min() > 0 else min(1, len(each) * each["p"][lead <= 0].min())
    low, high = sorted([sign * low, sign * high])
    return best | {"ci_low": low, "ci_high": high, "p": p}


def _table(people: People, rows: list[_Row]) -> pd.DataFrame:
    table = pd.DataFrame(rows, columns=_COLUMNS.split())
    each = table["p"].astype(float).groupby([table["measure"], table["confound"].fillna("")])
    return table.assign(
        p_adjusted=each.transform(holm),
        n=people.count(),
        method="Nadeau-Bengio" if people.cross_validated else "cluster bootstrap",
    )


def _performance(people: People, predictions: Scores, seed: int) -> _Measures:
    names = people.kind.compared_metrics

    def metrics(counts: np.ndarray) -> np.ndarray:
        return np.array([*predictions.metrics(people.target, people.folds, names, counts).values()])

    reason = check_target(people)
    found = [_Estimate(reason=reason)] * len(names) if reason else _estimates(people, metrics, seed)
    return {(name, None): each for name, each in zip(names, found, strict=True)}


def _estimates(
    people: People, statistic: Callable[[np.ndarray], np.ndarray], seed: int
) -> list[_Estimate]:
    """Evaluate k statistics on everyone, and on each resample or without each fold.

    `statistic` maps counts (n, d) to (k, d), or to (d,) if there is one.
    """
    if people.folds is None or people.one_model:
        resampled = resample(statistic, people.clusters, seed)
    else:
        resampled = statistic(1.0 * (people.folds[:, None] != np.unique(people.folds)))
    return [*map(_Estimate, statistic(np.ones((people.n, 1))).ravel(), np.atleast_2d(resampled))]


def _differences(
    people: People, repeats: list[dict[str, _Measures]], pairs: Sequence[tuple[str, str]]
) -> list[_Row]:
    return [
        {"a": a, "b": b, "measure": key[0], "confound": key[1]}
        | _difference(people, [(each[a][key], each[b][key]) for each in repeats])
        for a, b in pairs
        for key in repeats[0][a]
    ]


def _difference(people: People, repeats: list[tuple[_Estimate, _Estimate]]) -> _Row:
    """Return the repeats' mean difference with one repeat's error, or the reason for none."""
    known = [(a, b) for a, b in repeats if np.isfinite(a.value - b.value)] or repeats[:1]
    first, second = np.mean([(a.value, b.value) for a, b in known], axis=0)
    row: _Row = {"value_a": first, "value_b": second, "difference": (difference := first - second)}
    if np.isnan(difference):
        undefined = "a prediction is missing, or the measure is undefined"
        return row | {"reason": known[0][0].reason or known[0][1].reason or undefined}
    variance, df = np.mean([_variance(people, a.resampled - b.resampled) for a, b in known], axis=0)
    unlike = len({np.sort(a.resampled - b.resampled).round(10).tobytes() for a, b in known})
    if unlike > 1:  # other folds measure the same people's variance anew (Satterthwaite)
        df = max(df, 1 / (1 / (unlike * df) + 1 / max(people.clusters.max(), 1)))
    variance += np.mean([a.hidden + b.hidden for a, b in known])
    if variance == 0:
        return row | {"reason": "the difference is the same in every resample"}
    error = np.sqrt(variance)
    reach = special.stdtrit(df, 1 - TAIL) * error
    row |= {"ci_low": difference - reach, "ci_high": difference + reach, "error": error, "df": df}
    return row | {"p": 2 * special.stdtr(df, -abs(difference) / error), "reason": None}


def _variance(people: People, resampled: np.ndarray) -> tuple[float, int]:
    """Return a difference's variance and its degrees of freedom."""
    resampled = resampled[np.isfinite(resampled)]
    df = max(len(resampled) - 1, 1) if people.cross_validated else int(people.clusters.max())
    if len(resampled) < 2 or np.ptp(resampled) < 1e-12:
        return 0.0, df
    if not people.cross_validated:
        return resampled.var(ddof=1) * (df + 1) / df, df
    # The jackknife over k folds gives their variance / k; n_test / n_train is 1 / (k - 1).
    return df * resampled.var() * (1 + (df + 1) / df), df
