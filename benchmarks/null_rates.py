"""False positives and power of the refitted `chance` and `confound` nulls, retuned in each draw."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.bias_studies import family_codes, heritable
from benchmarks.harness import Figure, Row
from confrun.inference.nulls import p_value
from confrun.seeds import generator
from confrun.stages.fitting.nulls import Refit, tested_metrics
from confrun.stages.fitting.scoring import by_cohort
from tests.models.studies import design_from, real_fit, sources

SEED = 2023
TRAIN, TEST, FEATURES = 120, 40, 12
DRAWS = 99
"""With 99 draws, p <= 0.05 is exactly five ranks of a hundred."""


class Case(NamedTuple):
    """Target and features are heritable, and meet only through `confound`, or by `effect`."""

    null: str
    confound: str | None = None
    effect: float = 0.0
    correct_target: bool = False
    classes: bool = False
    cross_validated: bool = False


CASES = {
    "`chance`, heritable target and features": Case("chance"),
    "`chance`, with `correct_target`": Case("chance", "sex", correct_target=True),
    "`confound`, through sex": Case("confound", "sex"),
    "`confound`, through a number, curved": Case("confound", "age"),
    "`confound`, through a number, curved, two classes": Case("confound", "age", classes=True),
    "`chance`, cross-validation only": Case("chance", cross_validated=True),
    "`confound`, through a number, cross-validation only": Case(
        "confound", "age", cross_validated=True
    ),
}
EFFECTS = {
    "`confound`, a real effect beside sex": Case("confound", "sex", effect=1.0),
    "`confound`, a real effect beside a number": Case("confound", "age", effect=1.0),
    "`chance`, where only sex links target and features": Case("chance", "sex"),
}


def run(quick: bool) -> list[Row | Figure]:
    note = f"simulated studies of {TRAIN} + {TEST} people in families, {DRAWS} draws each"
    return [
        Figure(f"{what}: {name}", f"{significant(name, case, studies):.1%}", f"{studies:,} {note}")
        for what, cases, studies in (
            ("False positives", CASES, 10 if quick else 2000),
            ("Significant", EFFECTS, 10 if quick else 200),
        )
        for name, case in cases.items()
    ]


def significant(name: str, case: Case, studies: int) -> float:
    """Return the share of a case's studies with p <= 0.05."""
    return float(np.mean([study_p(name, case, index) <= 0.05 for index in range(studies)]))


def simulate(case: Case, stream: np.random.Generator) -> tuple[np.ndarray, pd.DataFrame]:
    """Return features (people, FEATURES) and people; no family spans training and test."""
    families = np.concatenate([family_codes(stream, TRAIN), TRAIN + family_codes(stream, TEST)])
    age, y = heritable(stream, families, 2).T
    sex = stream.integers(2, size=len(families))
    link = {None: 0 * age, "sex": 2.0 * sex - 1, "age": 0.7 * age + 0.5 * (age**2 - 1)}[
        case.confound
    ]
    features = heritable(stream, families, FEATURES)
    y = y + link + case.effect * features[:, 0]
    features += np.outer(link, stream.normal(0, 0.6, FEATURES))
    target = pd.Categorical(np.where(y > 0, "yes", "no")) if case.classes else y
    columns = {"y": target, "age": age, "sex": pd.Categorical(np.array(["F", "M"])[sex])}
    return features, pd.DataFrame(columns | {"family": families})


def study_p(name: str, case: Case, index: int) -> float:
    """Return one study's p-value for R², or for AUC."""
    features, people = simulate(case, generator(SEED, name, index))
    space = {"C": [0.01, 1]} if case.classes else {"alpha": [1, 30, 1000]}
    keys = {"tune": {"space": space, "folds": 2}, "confounds": [case.confound or "sex"]}
    if case.correct_target:
        keys |= {"correct_for": [case.confound], "correct_target": True}
    train, test = np.arange(TRAIN), np.arange(TRAIN, TRAIN + TEST)
    if case.cross_validated:
        test, keys = (), keys | {"outer_folds": 3}
    design = design_from({"brain": features}, people, train, test, seed=index, **keys)
    fits = real_fit(design, design.outer_splits)
    (real,) = by_cohort(design, fits, design.targets).values()
    metric = "auc" if case.classes else "r2"
    draws = Refit(sources(design), case.null, case.cross_validated).draws(0, DRAWS)
    observed = real.metrics((metric,))[0, 0]
    return p_value(observed, draws[tested_metrics(design).index(metric)], higher=True)
