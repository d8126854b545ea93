"""Who is in a cohort: group against group, and the target beside its confounds."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from confrun.data.target import is_category, levels_of
from confrun.data.visits import by_person, distinct_values, person_ids
from confrun.inference.describe import chi_square, pearson, spearman, t_test
from confrun.inference.people import People
from confrun.report import binning
from confrun.report.binning import MIN_SHOWN
from confrun.report.evidence.privacy import Who

MAX_LEVELS = 6
MAX_LISTED = 30


def summarise(values: np.ndarray | pd.Series, side: str) -> dict[str, Any]:
    """Return a group's `n`, `mean` and `sd`, named for its `side` of a comparison."""
    known = np.asarray(values, float)
    known = known[np.isfinite(known)]
    mean, sd = (known.mean(), known.std(ddof=1)) if len(known) >= MIN_SHOWN else (np.nan,) * 2
    return {f"n_{side}": len(known), f"mean_{side}": mean, f"sd_{side}": sd}


def own_means(people: People, values: np.ndarray, rows: np.ndarray) -> pd.Series:
    """Return each person's mean of `values` (n,) over their scans among `rows`."""
    return by_person(pd.DataFrame(values, people.confounds.index, dtype=float)[rows])[0]


def descriptions(
    sides: Mapping[str, pd.DataFrame],
    targets: Mapping[str, Sequence[str]],
    subgroups: Iterable[str],
    between: str | None = None,
    families: pd.Series | None = None,
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield a cohort's rows of each descriptive table, which must yet pass `withhold`.

    `sides` holds `train` and `test`, or `all`, with only the columns to show. `targets` gives
    each target's confounds, and `between` the column that the cohort was matched between.
    `families` is by person.
    """
    everyone, subgroups = pd.concat(sides.values()), [*subgroups]
    with_whole = {"all": everyone, **sides}
    links = [(t, c) for t, confounds in targets.items() for c in confounds if c in everyone]
    if len(sides) == 2:
        yield "demographics", _demographics(sides["train"], sides["test"], between, families)
    groupings = [t for t in targets if is_category(everyone[t])]
    groupings += [c for t, c in links if len(levels_of(everyone[t])) != 2]
    for by in dict.fromkeys([*groupings, *([between] if between else [])]):
        if len(levels := levels_of(everyone[by])) == 2:
            for side, people in with_whole.items():
                a, b = (people[people[by] == level].drop(columns=by) for level in levels)
                place = {"side": side, "by": by, "a": levels[0], "b": levels[1]}
                yield "contrasts", _compared(a, b, place, families)
    several = [c for c in (*targets, *(c for _, c in links)) if len(levels_of(everyone[c])) > 2]
    for by in dict.fromkeys([*subgroups, *several]):
        yield "groups", _groups(everyone, by)
    numbers = everyone.select_dtypes(float).columns
    links += [(t, c) for t in targets if t in numbers for c in numbers if c not in targets]
    links += [(c, by) for _, c in links if c in numbers for by in subgroups if everyone[by].count()]
    for column, by in dict.fromkeys(_number_first(everyone, link) for link in links):
        if not is_category(everyone[by]):
            yield "correlations", _correlations(with_whole, column, by, families)
        elif not is_category(everyone[column]) and not between:
            yield "distributions", distributions(sides, "side", column, by)


def distributions(
    samples: Mapping[str, pd.DataFrame], kind: str, column: str, by: str
) -> pd.DataFrame:
    """Slice a number by the levels of `by` in each sample, whose name goes in the column `kind`."""
    people = pd.concat(samples, names=[kind]).dropna(subset=[column, by])
    if len(levels_of(people[by])) > MAX_LEVELS:
        return pd.DataFrame()
    names = pd.Categorical(people.index.get_level_values(0), list(samples))
    groups = pd.DataFrame({"column": column, kind: names, "by": by, "level": people[by].array})
    persons = pd.factorize(person_ids(people.index.get_level_values(1)))[0]
    slices = binning.distribution(binning.Measure.of(people[column], persons), groups)
    return slices.dropna(subset="value") if len(slices) else slices


def level_sizes(column: pd.Series) -> pd.Series:
    """Count the people of each level, in the levels' order."""
    return distinct_values(column).value_counts(sort=False)


def _number_first(people: pd.DataFrame, link: tuple[str, str]) -> tuple[str, str]:
    return link[::-1] if is_category(people[link[0]]) else link


def _demographics(
    train: pd.DataFrame, test: pd.DataFrame, between: str | None, families: pd.Series | None
) -> pd.DataFrame:
    parts = [_compared(train, test, {"within": None}, families)]
    for level in levels_of(train[between]) if between else ():
        a, b = (side[side[between] == level].select_dtypes(float) for side in (train, test))
        parts.append(_compared(a, b, {"within": f"{between} = {level}"}, families))
    return pd.concat(parts)


def _compared(
    a: pd.DataFrame, b: pd.DataFrame, place: Mapping[str, Any], families: pd.Series | None
) -> pd.DataFrame:
    """Compare each column between two groups: a row for a number, and one for each level."""
    rows, scans = [], (a, b)
    a, b = map(by_person, scans)
    for name in a if min(len(a), len(b)) >= MIN_SHOWN else ():
        row = {**place, "column": name, "level": None}
        row |= {"who_a": Who.of(scans[0][name]), "who_b": Who.of(scans[1][name])}
        if not is_category(a[name]):
            row |= summarise(a[name], "a") | summarise(b[name], "b")
            rows.append(row | {"test": "t"} | t_test(a[name], b[name], families)._asdict())
            continue
        levels = levels_of(pd.concat([a[name], b[name]]))
        row |= {"n_a": a[name].count(), "n_b": b[name].count(), "test": "chi_square"}
        row |= chi_square(a[name], b[name], families)._asdict()
        counts = a[name].value_counts(), b[name].value_counts()
        if len(levels) > MAX_LEVELS:
            rows.append(row)
        elif len(levels) > 1:
            shown = levels[:1] if len(levels) == 2 else levels
            rows += [
                row | {"level": v, "count_a": counts[0][v], "count_b": counts[1][v]} for v in shown
            ]
    return pd.DataFrame(rows)


def _groups(people: pd.DataFrame, by: str) -> pd.DataFrame:
    groups = people.groupby(by, observed=True)
    rows = [
        {"by": by, "level": level, "n": len(group), "column": name}
        | {"mean": values.mean(), "sd": values.std(), "who": Who.of(scans[name])}
        for level, scans in (groups if len(groups) <= MAX_LISTED else ())
        for group in [by_person(scans)]
        for name, values in group.select_dtypes(float).items()
        if values.count() >= MIN_SHOWN
    ]
    return pd.DataFrame(rows)


def _correlations(
    sides: Mapping[str, pd.DataFrame], target: str, confound: str, families: pd.Series | None
) -> pd.DataFrame:
    known = {side: by_person(people[[target, confound]].dropna()) for side, people in sides.items()}
    rows = [
        {"side": side, "target": target, "confound": confound}
        | {"rho": spearman(*values.to_numpy().T), "n": len(values)}
        | pearson(values.iloc[:, 0], values.iloc[:, 1], families)
        for side, values in known.items()
        if len(values) >= MIN_SHOWN
    ]
    return pd.DataFrame(rows)
