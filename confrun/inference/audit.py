"""Every test of some models on one cohort, and from a whole study's tests its verdicts."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from confrun.data.dataset import ALL
from confrun.data.metrics import CHANCE
from confrun.data.predictions import Scores
from confrun.inference.added import added_value
from confrun.inference.association import Association, detectable, strongest
from confrun.inference.baseline import confound_models, variance_split
from confrun.inference.conditional import (
    CURVE_SHARE,
    DRAWS,
    Outcome,
    Outcomes,
    error_tests,
    full_tests,
    has_levels,
    in_rare_classes,
    partial_tests,
)
from confrun.inference.failures import against_link, error_gaps
from confrun.inference.intervals import TAIL
from confrun.inference.people import People
from confrun.inference.performance import confound_free, performance_by_stratum, signal_tests
from confrun.inference.rank_sum import rank_sum_rows
from confrun.inference.regression import is_category, is_known
from confrun.inference.remedy import for_final_model

_BIAS = "features subgroup confound test group n statistic z p effect ci_low ci_high signed reason"
_EVIDENCE = (
    "features confound n effect ci_low ci_high p reason signed curved draws error_effect error_p "
    "bound class_bound terms hidden effective_n alpha_share corrected leaks score_class in_class "
    "remedy_effect"
)
"""All that the verdicts need, for each model and confound."""
_EQUIVALENCE_TAIL = 0.05
_HIDDEN_MARGIN = 1.5
"""In standard errors, which with the interval's own 2.3 makes nearly four."""
ERRORS_SHARE = 0.1
"""The test of unequal errors gets this much of alpha on top."""
MODEL = ["analysis", "features"]
_LEAKS = "the model failed the leakage check, so this test cannot clear it"
_VERDICTS = (
    "analysis features cohort confound verdict effect ci_low ci_high p p_adjusted n reason signed "
    "curved detectable error_effect error_p error_p_adjusted draws remedy_effect"
)
_OF_CLASSES = ["score_class", "in_class"]
"""Only a study with more than two classes has these."""


def audit_predictions(
    people: People,
    models: dict[str, Scores],
    *,
    source: People | None = None,
    train: People | None = None,
    corrected: Collection[str] = (),
    subgroups: pd.DataFrame | None = None,
    alpha: float = 0.05,
    draws: int = DRAWS,
    seed: int = 0,
    verdicts_only: bool = False,
    min_ranked: int = 1,
    brief: bool = False,
) -> dict[str, pd.DataFrame]:
    """Audit models that scored the same people; no model's result depends on the others.

    `source` is the training cohort before matching, with the raw target: its link between target
    and confound gives the effect's sign (default: `people`). `train` is for the confound-only
    model. `corrected` names the confounds that regression, ComBat or adjustment took out.
    `subgroups` has a row per person; an empty cell is in no subgroup. Each confound is tested on
    those who have it. A rank-sum test needs `min_ranked` people on each side.

    The tables are `signal` and `evidence`, which `judge` decides on; and, unless
    `verdicts_only`, `bias`, `adjusted`, `baseline`, `added`, `against_link`, `variance`, `strata`
    and `error_gaps`. Their `features` are the models' names, a `confound` can be `ALL`, and only a
    row that is n/a has a `reason`. A `brief` audit ends with `baseline`.
    """
    parts: dict[str, list[pd.DataFrame]] = {"signal": [signal_tests(people, models, seed)]}
    if not (verdicts_only or brief):
        parts["error_gaps"] = [error_gaps(people, models, subgroups)]
    spent = {k: dict.fromkeys(corrected, np.inf) | m.remedy_df for k, m in models.items()}
    for rows, members, wanted in _complete_cases(people):
        some, own = people.among(rows, members), {k: m.among(rows) for k, m in models.items()}
        partial = partial_tests(some, own, source, alpha=alpha, draws=draws, seed=seed)
        partial = {key: for_final_model(some, test, spent[key[0]]) for key, test in partial.items()}
        errors = error_tests(some, own, draws=draws, seed=seed)
        evidence = [
            _evidence(some, name, test, name in corrected)
            | _in_detail(some, name, own[model], test, errors[model, name])
            | {"features": model, "leaks": own[model].leaks, "draws": draws}
            for (model, name), test in partial.items()
            if name in members
        ]
        tables = {"evidence": pd.DataFrame(evidence, columns=_EVIDENCE.split())}
        if not verdicts_only:
            groups = None if subgroups is None else subgroups.iloc[rows]
            full = full_tests(some, own, draws=draws, seed=seed)
            bias = [] if people.new_sites else [*rank_sum_rows(some, own, groups, min_ranked)]
            bias += _conditional_rows(some, partial=partial, full=full)
            alone = confound_models(some, train, seed)
            baseline = alone.table(seed)
            tables |= {
                "bias": pd.DataFrame(bias, columns=_BIAS.split()),
                "adjusted": confound_free(some, own, seed),
                "baseline": baseline,
            }
        if not (verdicts_only or brief):
            tables |= {
                "added": added_value(some, own, alone, seed),
                "against_link": against_link(some, own, alone, baseline, seed),
                "variance": variance_split(some, own),
                "strata": performance_by_stratum(some, own, seed),
            }
        for name, table in tables.items():
            parts.setdefault(name, []).append(table[table["confound"].isin(wanted)])
    return {
        name: pd.concat([table for table in each if len(table)] or each[:1], ignore_index=True)
        for name, each in parts.items()
    }


def _conditional_rows(people: People, **tests: Outcomes) -> Iterator[dict[str, Any]]:
    for test, outcomes in tests.items():
        for (model, confound), outcome in outcomes.items():
            place = {"features": model, "confound": confound, "test": test, "n": people.count()}
            yield place | _result(outcome)


def _complete_cases(people: People) -> Iterator[tuple[np.ndarray, list[str], list[str]]]:
    """Yield some rows, the confounds that they all have, and the results to take from them."""
    known = {name: is_known(column) for name, column in people.columns.items()}
    whole = [name for name, has in known.items() if has.all() or not has.any()]
    if len(whole) == len(known):
        yield np.arange(people.n), whole, [*whole, ALL]
        return
    yield np.arange(people.n), whole, whole
    yield from ((np.flatnonzero(has), [k], [k]) for k, has in known.items() if k not in whole)
    if len(known) > 1 and (everything := np.all([*known.values()], axis=0)).any():
        yield np.flatnonzero(everything), [*known], [ALL]


def _result(outcome: Outcome) -> dict[str, Any]:
    if (test := outcome.within or outcome.sized) is None:
        return {"reason": outcome.reason, "signed": False}
    effect, low, high = test.interval()
    row = {"p": outcome.p, "effect": effect, "ci_low": low, "ci_high": high}
    if outcome.deciding is not None:
        row["statistic"] = statistic = outcome.deciding.studentised[0]
        if outcome.deciding.terms.shape[1] == 1:
            row["z"] = np.copysign(np.sqrt(statistic), effect)
    return row | {"signed": bool(test.sign)}


def _bound(test: Association) -> float:
    """Return the largest size in the effect's 90% interval.

    Nothing in the scores tells the models with a large hidden error from the rest, so those would
    be cleared as often as any. That error therefore gets a margin which it all but never exceeds.
    """
    margin = _HIDDEN_MARGIN * np.sqrt(min(test.hidden, 1) / test.effective_n)
    return float(np.abs(test.interval(_EQUIVALENCE_TAIL)[1:]).max() + margin)


def _in_detail(
    people: People, name: str, model: Scores, partial: Outcome, errors: Outcome
) -> dict[str, Any]:
    """Return the errors' test, half of which goes to the rare classes, and their own bound."""
    row: dict[str, Any] = {"class_bound": 0.0}
    if partial.sized and (rare := in_rare_classes(people, people.comparable(model.score), name)):
        row["class_bound"] = max(map(_bound, rare.values()))
    if errors.sized is None:
        return row
    p, test = errors.p, errors.sized
    if rare := in_rare_classes(people, model.errors(people.target), name):
        _, worst, alone = strongest([*rare.values()])
        p, test = min(2 * p, 2 * alone, 1), worst if alone < p else test
    return row | {"error_p": p, "error_effect": abs(test.interval()[0])}


def _evidence(people: People, name: str, partial: Outcome, corrected: bool) -> dict[str, Any]:
    row = _result(partial)
    row |= {"confound": name, "n": people.count(), "curved": partial.curved, "corrected": corrected}
    if (test := partial.sized) is None:
        return row
    column = people.columns[name]
    share = 1 if is_category(column) and not has_levels(column) else 1 - CURVE_SHARE
    if partial.level is not None:
        share *= (1 - CURVE_SHARE) / test.among
        row |= {"score_class": partial.level, "in_class": partial.within is not None}
    bound = max(map(_bound, filter(None, [*partial.every, partial.within])))
    row |= {"bound": bound, "terms": test.terms.shape[1], "alpha_share": share}
    row["remedy_effect"] = np.sqrt(test.remedy_error / (1 + test.remedy_error))
    return row | {"effective_n": test.effective_n, "hidden": test.hidden}


def holm(p: np.ndarray | pd.Series) -> np.ndarray:
    """Return Holm's adjusted p-values; NaN is no test."""
    p = np.asarray(p, dtype=float)
    order = np.argsort(p)
    remaining = np.isfinite(p).sum() - np.arange(len(p))
    return np.minimum(np.maximum.accumulate(p[order] * remaining), 1)[np.argsort(order)]


def judge_signal(tests: pd.DataFrame) -> pd.DataFrame:
    """Add `p_adjusted`, `above_chance` and `predicts` to a study's `performance.signal_tests`.

    A model predicts if its 95% interval lies above chance on a cohort, allowing for their number.
    That errs in 2.5%, so the number of models counts once more than two are in doubt.
    """
    each = tests.groupby(MODEL, sort=False)
    model, own = each.ngroup(), (tests["p"] * each["p"].transform("count")).clip(upper=1)
    adjusted = np.maximum(own, holm(own.groupby(model).min() / 2)[model])
    lowest = adjusted.groupby(model).transform("min")
    predicts = (lowest <= 2 * TAIL).where(lowest.notna(), None)
    return tests.assign(p_adjusted=adjusted, above_chance=adjusted <= 2 * TAIL, predicts=predicts)


def beyond_confounds(summary: pd.DataFrame) -> pd.Series:
    """Say which models predict, and keep an interval above chance among people who are alike.

    As for `predicts`, their number counts once more than two are in doubt.
    """
    value, low = summary[["confound_free", "confound_free_low"]].to_numpy(float).T
    chance = summary["metric"].map(CHANCE).to_numpy(float)
    sound = summary["predicts"].eq(True) & ~summary["leaks"]
    p = special.ndtr(special.ndtri(TAIL) * (value - chance) / np.maximum(value - low, 1e-12))
    return sound & (low > chance) & (holm(np.where(sound, p, np.nan)) <= 2 * TAIL)


def judge(
    tests: pd.DataFrame, signal: pd.DataFrame, alpha: float, negligible: float
) -> pd.DataFrame:
    """Return the table `verdicts` from every audit's `evidence`, with one alpha for all of it."""
    p, effect = holm(tests["p"]), tests["effect"].to_numpy(float)
    error_p = np.minimum(holm(tests["error_p"]) / ERRORS_SHARE, 1)
    predicts = tests[MODEL].merge(signal.drop_duplicates(MODEL), "left")["predicts"]
    small = tests["bound"].to_numpy(float) <= negligible
    leans = (p <= alpha) & ~small
    rules = {
        None: np.isnan(p),
        "no_signal": predicts.eq(False).to_numpy(),
        "overcorrected": leans & (effect < 0) & tests["corrected"].to_numpy(bool),
        "biased": leans,
        "unequal_errors": (error_p <= alpha) & (tests["error_effect"].abs() >= negligible),
        "residual_bias": (tests["remedy_effect"].to_numpy(float) > negligible) & ~small,
        "negligible": small & (tests["class_bound"] <= negligible),
    }
    verdict = np.array([*rules, "no_evidence"], object)[
        np.select([*rules.values()], range(len(rules)), len(rules))
    ]
    uncleared = tests["leaks"].to_numpy(bool) & np.isin(
        verdict, ["no_signal", "negligible", "no_evidence"]
    )
    level = alpha * tests["alpha_share"].to_numpy(float) / max(np.isfinite(p).sum(), 1)
    terms, hidden, effective_n = tests[["terms", "hidden", "effective_n"]].to_numpy(float).T
    return tests.assign(
        verdict=pd.array(np.where(uncleared, None, verdict), "str"),
        reason=tests["reason"].astype("str").mask(uncleared, _LEAKS),
        p_adjusted=p,
        error_p_adjusted=error_p,
        detectable=detectable(terms, effective_n, level, hidden),
    )[_VERDICTS.split() + (_OF_CLASSES if tests["score_class"].notna().any() else [])]
