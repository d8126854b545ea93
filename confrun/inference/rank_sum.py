"""Wiersch et al.'s bias test: the confound of the correctly classified against the rest."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from confrun.data.predictions import Scores
from confrun.inference.conditional import has_levels
from confrun.inference.describe import inflation
from confrun.inference.people import People, subgroups_in
from confrun.inference.preconditions import check_confound, check_score, missing
from confrun.inference.regression import mid_ranks

_FEW = "withheld: the ranks of one or two people would show their own values"


def rank_sum(values: np.ndarray, correct: np.ndarray, clusters: np.ndarray) -> dict[str, Any]:
    """Return `statistic` (the correct people's rank sum), `z`, `p` and `effect`, or a `reason`.

    z has the continuity and tie corrections, and the effect is z squared over n. Where relatives
    or a person's scans are alike, z is then shrunk by the square root of their design effect.
    """
    n, hits = len(values), int(correct.sum())
    if hits in (0, n):
        return {"reason": f"{'every' if hits else 'no'} prediction is the recorded class"}
    ranks = mid_ranks(values)
    centred = ranks - (n + 1) / 2
    if not centred.any():
        return {"reason": "the confound is the same for everyone in this group"}
    products = centred * (correct - hits / n)
    excess = centred[correct].sum()
    variance = hits * (n - hits) / (n * (n - 1)) * (centred @ centred)
    z = (excess - np.sign(excess) / 2) / np.sqrt(variance)
    effect, z = z**2 / n, z / np.sqrt(inflation(products[:, None], clusters))
    p = 2 * special.ndtr(-abs(z))
    return {"statistic": ranks[correct].sum(), "z": z, "p": p, "effect": effect}


def rank_sum_rows(
    people: People, models: dict[str, Scores], subgroups: pd.DataFrame | None, fewest: int = 1
) -> Iterator[dict[str, Any]]:
    """Yield a row of the bias table for each model, confound, subgroup and class.

    A test is withheld if the correct, or the others, are not at least the `fewest` people.
    """
    groups = [*_groups(people, subgroups)]
    reasons = {name: _check(people, name) for name in people.columns}
    for model, predictions in models.items():
        if predictions.probability is None:
            continue
        probability = np.asarray(predictions.probability, dtype=float)
        correct = predictions.errors(people.target) == 0
        unmet = missing(probability, "prediction") or check_score(people, predictions.score)
        for name, column in people.columns.items():
            reason = unmet or reasons[name]
            for subgroup, group, rows in groups:
                place = {"features": model, "subgroup": subgroup, "confound": name, "group": group}
                few = 0 < min(people.count(rows[correct[rows] == k]) for k in (0, 1)) < fewest
                yield {**place, "test": "rank_sum", "n": people.count(rows)} | (
                    {"reason": reason or _FEW}
                    if reason or few
                    else rank_sum(column[rows], correct[rows], people.clusters[rows])
                )


def _check(people: People, name: str) -> str:
    if reason := missing(people.target, "target") or check_confound(people, name):
        return reason
    several = has_levels(people.columns[name])
    return "more than two categories have no order to rank" if several else ""


def _groups(
    people: People, subgroups: pd.DataFrame | None
) -> Iterator[tuple[str | None, str, np.ndarray]]:
    """Yield the subgroup, the class and its rows, for each class that has people there."""
    levels = () if subgroups is None else subgroups_in(subgroups)
    for subgroup, _, inside in [(None, "", np.arange(people.n)), *levels]:
        for value, label in enumerate(people.kind.levels or ()):
            if len(rows := inside[people.target[inside] == value]):
                yield subgroup, label, rows
