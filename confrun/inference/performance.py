"""Does a model predict at all, and what does it keep among people who are alike in a confound?"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from confrun.data.metrics import RECALL_OF
from confrun.data.predictions import Scores
from confrun.inference.association import Given
from confrun.inference.conditional import MIN_SCORES, given_confounds, open_sets
from confrun.inference.intervals import METRIC_COLUMNS, Estimate
from confrun.inference.people import People, scores_in, subgroups_in
from confrun.inference.preconditions import MAX_CATEGORIES, MIN_TESTED, check_score, check_target
from confrun.inference.regression import (
    is_category,
    linear_terms,
    residuals,
    span,
    winsorized,
    with_intercept,
)
from confrun.seeds import generator

_ADJUSTED = "features confound metric raw value ci_low ci_high n reason"
_BANDS = 3


def metrics_table(
    cohorts: Mapping[str, tuple[People, dict[str, Scores], pd.DataFrame]], seed: int
) -> pd.DataFrame:
    """Return `features cohort subgroup metric value ci_low ci_high n`.

    Each cohort gives its people, their scores by model, and the columns that make subgroups.
    """
    rows = []
    for name in dict.fromkeys(name for _, models, _ in cohorts.values() for name in models):
        for cohort, (people, models, subgroups) in cohorts.items():
            for subgroup, _, among in [(None, "", np.arange(people.n)), *subgroups_in(subgroups)]:
                some, model = people.among(among, []), models[name].among(among)
                found = [*some.estimates(model, None, seed), *_recalls(some, model, seed)]
                rows += [(name, cohort, subgroup, *each[:5]) for each in found]
    table = pd.DataFrame(rows, columns=["features", "cohort", "subgroup", *METRIC_COLUMNS])
    table["subgroup"] = table["subgroup"].astype("str")
    return table


def _recalls(people: People, model: Scores, seed: int) -> Iterator[Estimate]:
    """Yield the recall of each of more than two classes."""
    if people.kind.many and not people.new_sites:
        for code, level in enumerate(people.kind.levels or ()):
            one = replace(people, observed=people.target == code)
            (recall,) = one.estimates(model.of_class(code), ["recall"], seed)
            yield recall._replace(metric=RECALL_OF + level)


def signal_tests(people: People, models: dict[str, Scores], seed: int = 0) -> pd.DataFrame:
    """Return `features metric value ci_low ci_high n p`: each model's AUC or r against chance.

    A few extreme values can neither make nor hide an r: target and score are winsorized.
    Nor can a remedy's own error, for which the interval is widened.
    """
    rows = []
    for name, model in models.items():
        scored = people
        if not people.classes and np.isfinite([people.target, model.score]).all():
            scored = replace(people, observed=winsorized(people.target))
            model = replace(model, score=winsorized(np.asarray(model.score, dtype=float)))
        shared = remedy_error(scored, model)
        (found,) = scored.estimates(model, [people.kind.main_metric], seed, shared=shared)
        rows.append((name, *found))
    return pd.DataFrame(rows, columns=["features", *Estimate._fields])


def remedy_error(people: People, model: Scores) -> float:
    """Return the variance that a remedy's error adds to AUC or r, over the test people's own.

    The error follows the confounds, with a variance of one over the training people. It counts as
    far as the other side follows them too: the target, or the score if the target was corrected.
    """
    if not people.remedied:
        return 0.0
    sides = [each.target for each in people.contrasts], scores_in(model.score)
    terms = [linear_terms(people.columns[name]) for name in people.remedied]
    folds, both = (span(with_intercept(people.fold_terms, *more)) for more in ([], terms))
    left = max(people.n - both.shape[1], 1) / max(people.n - folds.shape[1], 1)
    explained = 0.0
    for side in (np.asarray(each).T for each in sides):
        before, after = (np.sum(residuals(side, basis) ** 2) for basis in (folds, both))
        if before > 0:
            explained = max(explained, 1 - after / before / left)
    return explained * people.count() / people.trained


def confound_free(people: People, models: dict[str, Scores], seed: int = 0) -> pd.DataFrame:
    """Return `features confound metric raw value ci_low ci_high n reason`.

    `value` is the partial r given the confound; or the AUC of the score less the confound's part,
    which comes from a regression of the score on class and confound together.
    """
    metric, everyone = people.kind.main_metric, check_target(people)
    raw = {
        k: m.metrics(people.target, people.folds, [metric])[metric][0] for k, m in models.items()
    }
    rows = []
    for confound, members, reason in open_sets(people):
        given = None if everyone or reason else given_confounds(people, members)
        for name, model in models.items():
            found: Estimate | str = everyone or reason or check_score(people, model.score)
            if given and not found:
                found = _adjusted(people, model, given, seed)
            row = {"features": name, "confound": confound, "metric": metric, "raw": raw[name]}
            result = {"reason": found} if isinstance(found, str) else found._asdict()
            rows.append(result | row | {"n": people.count()})
    return pd.DataFrame(rows, columns=_ADJUSTED.split())


def _adjusted(people: People, model: Scores, given: Given, seed: int) -> Estimate | str:
    target = given.residualise_score(people.target - people.target.mean())
    if target is None or given.df < MIN_TESTED:
        return "there are too few people for so many terms"
    score = np.asarray(model.score, dtype=float)
    if people.classes:
        score = np.apply_along_axis(_untied, 0, score, seed)
    score = residuals(people.winsorized(people.comparable(score)), given.basis)
    if np.linalg.norm(score) < 1e-7:
        return "the confound determines the prediction"
    if not people.classes:
        left = replace(people, observed=target)
        return left.estimates(replace(model, score=score), ["r"], seed)[0]
    if len(np.unique(model.score)) < MIN_SCORES:
        return "it needs a score, not only the predicted class"
    members = 1.0 * (people.target == np.unique(people.target)[:, None])
    if given.residualise(members.T).shape[1] < len(members) - 1:
        return "the confound alone tells some of the classes apart"
    rescore = _refit(members, score, given)
    adjusted = replace(model, score=rescore(np.ones((people.n, 1)))[:, 0])
    return people.estimates(adjusted, ["auc"], seed, rescore)[0]


def _untied(score: np.ndarray, seed: int) -> np.ndarray:
    """Spread tied scores halfway to their neighbours, or the least shift would reorder them all."""
    values, index, ties = np.unique(score, return_inverse=True, return_counts=True)
    halves = np.pad(np.diff(values), 1, "edge") / 2 if len(values) > 1 else np.zeros(2)
    shifts = generator(seed, "ties").uniform(-halves[index], halves[index + 1])
    return score + np.where(ties[index] > 1, shifts, 0)


def _refit(
    members: np.ndarray, score: np.ndarray, given: Given
) -> Callable[[np.ndarray], np.ndarray]:
    """Return, for counts (n, d), the classes' part of the score plus the unexplained part.

    `members` is (classes, n). The residual `score` is (n,) or (n, K), and gives (n, d) or
    (n, d, K). People who are left out change each class's distance from the first by their
    influence on its least-squares estimate.
    """
    classes = residuals(members[1:].T, given.basis)
    solve = np.linalg.pinv(classes)
    kept = np.sqrt(np.maximum(given.shrinkage**2 - np.sum(classes * solve.T, axis=1), 1e-7))

    def rescore(counts: np.ndarray, score: np.ndarray = score) -> np.ndarray:
        if score.ndim > 1:
            return np.stack([rescore(counts, each) for each in score.T], axis=-1)
        slopes = solve @ score
        errors = (score - classes @ slopes) / kept
        distances = slopes[:, None] - (solve * errors / kept) @ (1 - counts)
        means = (members * errors) @ counts / np.maximum(members @ counts, 1)
        return errors[:, None] - members.T @ means + members[1:].T @ distances

    return rescore


def performance_by_stratum(
    people: People, models: dict[str, Scores], seed: int = 0
) -> pd.DataFrame:
    """Return `features confound stratum metric value ci_low ci_high n reason`.

    Strata are a confound's categories, or the thirds of a number, in order. The metrics are `mae`
    and `r2`, or `accuracy` and `balanced_accuracy`. Strata under ten people are n/a.
    """
    names = people.kind.stratum_metrics
    table = []
    for confound in people.columns:
        for stratum, rows in strata_of(people, confound):
            some = people.among(rows, [])
            for model, each in models.items():
                if some.count() < MIN_TESTED:
                    found = [Estimate(name, np.nan, n=some.count()) for name in names]
                else:
                    found = some.estimates(each.among(rows), names, seed)
                for row in found:
                    reason = _reason(some) if np.isnan(row.value) else None
                    table.append((model, confound, stratum, *row[:-1], reason))
    return pd.DataFrame(
        table, columns=["features", "confound", "stratum", *METRIC_COLUMNS, "reason"]
    )


def _reason(people: People) -> str:
    if people.count() < MIN_TESTED:
        return f"the stratum has fewer than {MIN_TESTED} people"
    if np.ptp(people.target) == 0:
        return "the target is the same for everyone in the stratum"
    return "a prediction or a target is missing"


def _edge(values: np.ndarray, cut: float, width: float) -> str:
    """Spell a cut between bands of this `width`. It is rounded, unless several people share it."""
    shared = np.sum(values == cut) > 2
    edge = cut if shared else round(cut, -int(np.floor(np.log10(width / 3))))
    same = np.array_equal(values <= edge, values <= cut)
    return "about " * (not same) + np.format_float_positional(
        edge + 0.0, 6, fractional=False, trim="-"
    )


def strata_of(people: People, confound: str) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the name and the rows of each category, or of each third of a number."""
    column = people.columns[confound]
    if is_category(column):
        levels = np.unique(column[column >= 0])
        for level in levels if len(levels) <= MAX_CATEGORIES else ():
            rows = np.flatnonzero(column == level)
            yield str(people.confounds[confound].iloc[rows[0]]), rows
    elif len(known := column[np.isfinite(column)]):
        cuts = np.unique(np.quantile(known, np.arange(1, _BANDS) / _BANDS))
        cuts = cuts[cuts < known.max()] if len(np.unique(known)) > _BANDS else np.unique(known)[:-1]
        band = np.where(np.isfinite(column), np.searchsorted(cuts, column), -1)
        edges = [_edge(known, cut, np.ptp(cuts) if len(cuts) > 1 else known.std()) for cut in cuts]
        for index in np.unique(band[band >= 0]) if edges else ():
            over = [f"over {edges[index - 1]}"] if index else []
            up_to = [f"up to {edges[index]}"] if index < len(edges) else []
            yield ", ".join(over + up_to), np.flatnonzero(band == index)
