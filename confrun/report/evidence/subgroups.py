"""A model's outputs, compared between a cohort's subgroups."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from confrun.data.visits import family_by_person
from confrun.inference.describe import people_needed, t_test
from confrun.inference.people import People
from confrun.report.binning import MIN_SHOWN
from confrun.report.evidence.describing import (
    MAX_LEVELS,
    level_sizes,
    own_means,
    summarise,
)
from confrun.settings.base import folded
from confrun.settings.inference import Report


def subgroup_tests(
    people: People, measure: str, values: np.ndarray, subgroups: pd.DataFrame, settings: Report
) -> pd.DataFrame:
    """Return a t-test of a model's `values` (n,) for each pair of subgroups."""
    size, rows = settings.effect_size, []
    needed = people_needed(size, settings.alpha) if size else np.nan
    families = family_by_person(people.families, people.confounds.index)
    for name, column in subgroups.items():
        for within, levels, among in _pairs(people, column, settings):
            a, b = (
                own_means(people, values, among & (column == level).to_numpy()) for level in levels
            )
            place = {"measure": measure, "column": name, "within": within}
            place |= {"a": levels[0], "b": levels[1]} | summarise(a, "a") | summarise(b, "b")
            place |= t_test(a, b, families)._asdict()
            rows.append(place | {"effect_size": size, "n_needed": needed})
    return pd.DataFrame(rows)


def _pairs(
    people: People, column: pd.Series, settings: Report
) -> Iterator[tuple[str | None, Sequence[str], np.ndarray]]:
    """Yield a class, two subgroups with people in it, and who is in the class.

    A pair that the study names is compared whole if it shares no class.
    """

    def present(among: np.ndarray) -> dict[str, str]:
        counts = level_sizes(column[among])
        return {folded(level): level for level in counts.index[counts >= MIN_SHOWN]}

    named = [tuple(map(folded, pair)) for pair in settings.compare or []]
    waiting = dict.fromkeys(named)
    for value, within in enumerate(people.kind.levels or ()):
        levels = present(among := people.target == value)
        default = settings.compare is None and len(levels) <= MAX_LEVELS
        for pair in combinations(levels, 2) if default else named:
            if set(pair) <= levels.keys():
                waiting.pop(pair, None)
                yield within, [levels[level] for level in pair], among
    levels = present(everyone := np.ones(people.n, bool))
    for pair in waiting:
        if set(pair) <= levels.keys():
            yield None, [levels[level] for level in pair], everyone
