"""Do the 95% intervals hold the final model's performance on new people?"""

from functools import partial

import numpy as np
import pandas as pd
from scipy import special

import confrun
from benchmarks.bias_studies import family_codes, heritable
from benchmarks.validity.audits import LEVELS, real_table, scored, target
from benchmarks.validity.design import COVERAGE, Design, Target
from benchmarks.validity.fitted import analyse
from confrun.data.metrics import evaluate
from confrun.data.target import target_with
from confrun.inference.performance import confound_free

FRESH = 20
"""New people for each who is studied, among whom the truth is measured."""


def covers(
    features: np.ndarray,
    people: pd.DataFrame,
    n: int,
    test: int,
    folds: int,
    seed: int,
    repeats: int = 1,
) -> dict[str, bool]:
    """Train on `n`; score by cross-validation or on `test` more; the others give the truth."""
    keys, known = {"tune": {"folds": 3}, "seed": seed}, n + test
    split = (range(n), range(n, known)) if test else None
    result = analyse(
        features[:known], people[:known], split, outer_folds=folds or None, repeats=repeats, **keys
    )
    table, train = result.table("metrics"), people[:n]
    final = confrun.Model(accept=["y"], **keys).fit(
        features[:n], train["y"], groups=train.get("family")
    )
    observed, score = people["y"][known:], final.predict(features[known:])
    probability = called = None
    if hasattr(final, "classes_"):
        observed, called = observed == LEVELS[1], score == LEVELS[1]
        score = probability = final.predict_proba(features[known:])[:, 1]
    truth = evaluate(observed, score, probability, None, table["metric"], predicted=called)
    return {
        row.metric: row.ci_low <= truth[row.metric][0] <= row.ci_high for row in table.itertuples()
    }


def simulated(
    stream: np.random.Generator,
    index: int,
    *,
    n: int,
    width: int,
    r2: float,
    cases: float = 0,
    folds: int = 0,
    test: int = 0,
    related: bool = False,
    skewed: float = 0,
    repeats: int = 1,
) -> dict[str, bool]:
    sizes = [n, test, min(max(FRESH * (test or n), 2000), 400_000)]
    parts = (family_codes(stream, size) if related else np.arange(size) for size in sizes)
    families = np.concatenate(
        [part + start for part, start in zip(parts, np.cumsum([0, n, test]), strict=True)]
    )
    values = (
        heritable(stream, families, width + 1)
        if related
        else stream.normal(size=(len(families), width + 1))
    )
    weights = stream.normal(size=width)
    y = (
        np.sqrt(r2) * values[:, 1:] @ weights / np.linalg.norm(weights)
        + np.sqrt(1 - r2) * values[:, 0]
    )
    y = np.exp(skewed * y) if skewed else y
    if cases:
        y = y > special.ndtri(1 - cases)
        if min(y[:n].sum(), y[n : n + test].sum() if test else n) < max(folds, 3):
            y[np.r_[: max(folds, 3), n : n + min(test, 3)]] = True  # enough to fit and to score
    people = pd.DataFrame({"y": target(y)} | ({"family": families} if related else {}))
    return covers(values[:, 1:], people, n, test, folds, index, repeats)


def subsample(
    name: str, column: str, n: int, stream: np.random.Generator, index: int
) -> dict[str, bool]:
    """The people who were not drawn are few, so their own error makes the coverage look lower."""
    features, people = real_table(name)
    rows = stream.permutation(len(people))
    y = target(people[column].to_numpy()[rows])
    return covers(features[rows], pd.DataFrame({"y": y}), n, 0, 5, index)


def alike(classes: bool, link: str, stream: np.random.Generator, index: int) -> dict[str, float]:
    """Given the confound, the score is 0.8 x the target and noise."""
    c, own, noise = stream.normal(size=(3, 300))
    c = np.digitize(c, [-1, -0.3, 0.3, 1]) - 2.0 if link == "categorical" else c
    part = 0.7 * (c**2 - 1) if link == "curved" else c
    y = stream.random(300) < special.expit(part) if classes else part + own
    confound = pd.Categorical(c) if link == "categorical" else c
    people, models, *_ = scored(y, 0.8 * y + part + noise, {"confound": confound})
    row = confound_free(people, models, index).iloc[0]
    truth = special.ndtr(0.8 / np.sqrt(2)) if classes else 0.8 / np.hypot(0.8, 1)
    return {"covered": row["ci_low"] <= truth <= row["ci_high"], "error": row["value"] - truth}


def _covered(classes: bool) -> dict[str, Target]:
    return dict.fromkeys(target_with(LEVELS if classes else None).metrics, COVERAGE)


def _simulated(about: str, studies: int = 1000, **keys: object) -> Design:
    size = f"{keys['n']:,}" + (f" + {keys['test']}" if "test" in keys else "")
    way = f"{keys['folds']} folds" if "folds" in keys else "hold-out"
    name = f"Coverage, {way}: {about}, {keys['width']} features"
    targets = _covered("cases" in keys)
    return Design(name, size, partial(simulated, **keys), targets, studies)


DESIGNS = [
    _simulated("R² 0.3", n=60, width=10, r2=0.3, folds=10),
    _simulated("R² 0.3", n=100, width=30, r2=0.3, folds=10),
    _simulated("no signal", n=100, width=30, r2=0, folds=5),
    _simulated("R² 0.8", n=300, width=30, r2=0.8, folds=5),
    _simulated("R² 0.5", 500, n=200, width=200, r2=0.5, folds=5),
    _simulated("a skewed target", n=150, width=20, r2=0.4, folds=5, skewed=0.5),
    _simulated("families", n=200, width=20, r2=0.4, folds=5, related=True),
    _simulated("R² 0.2", 600, n=40_000, width=5, r2=0.2, folds=3),
    _simulated("equal classes", 500, n=100, width=30, r2=0.5, cases=0.5, folds=5),
    _simulated("classes without signal", 500, n=60, width=10, r2=0, cases=0.5, folds=5),
    _simulated("10% cases", 500, n=200, width=20, r2=0.5, cases=0.1, folds=5),
    _simulated("30% cases", 500, n=1000, width=10, r2=0.4, cases=0.3, folds=3),
    _simulated("R² 0.4", n=100, width=10, r2=0.4, test=30),
    _simulated("families", n=100, width=10, r2=0.4, test=75, related=True),
    _simulated("a long-tailed target", n=100, width=10, r2=0.4, test=40, skewed=0.5),
    _simulated("a very long-tailed target", n=100, width=10, r2=0.4, test=40, skewed=0.75),
    _simulated("10% cases", n=200, width=10, r2=0.6, cases=0.1, test=80),
    _simulated("equal classes, R² 0.9", n=100, width=5, r2=0.9, cases=0.5, test=40),
    *(
        Design(
            f"Coverage, 5 folds: {name.upper()}, {column}",
            str(n),
            partial(subsample, name, column, n),
            _covered(column != "age"),
            500,
            real=True,
        )
        for name, column, n in (
            ("ixi", "age", 60),
            ("ixi", "sex", 60),
            ("abide", "age", 100),
            ("abide", "patient", 100),
        )
    ),
    *(
        Design(
            f"Confound-free {'AUC' if classes else 'r'}, a {link} confound",
            "300",
            partial(alike, classes, link),
            {"covered": COVERAGE, "error": Target(-0.02, 0.02, ".3f")},
            1000,
        )
        for classes in (True, False)
        for link in ("straight", "curved", "categorical")
    ),
]
