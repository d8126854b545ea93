"""The page's second question: how often does it answer `yes`, with and without cause?"""

from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from benchmarks.validity.audits import scored
from benchmarks.validity.design import COSTLY_FALSE_POSITIVES, COVERAGE, SHARE, Design, Target
from benchmarks.validity.fitted import analyse, table
from confrun.data.odds import log_odds
from confrun.data.predictions import Scores
from confrun.inference.audit import beyond_confounds, judge_signal
from confrun.inference.people import People
from confrun.inference.performance import confound_free, signal_tests

N = 300
FALSE_YES = Target(high=0.05)
"""The interval's lower end should err in 2.5%."""


def answered(people: People, models: dict[str, Scores], seed: int) -> pd.DataFrame:
    """Return each model's confound-free performance, with the answer as `yes`."""
    signal = judge_signal(signal_tests(people, models, seed).assign(analysis="a"))
    kept = confound_free(people, models, seed).iloc[-len(models) :].reset_index()
    summary = signal.assign(confound_free=kept["value"], confound_free_low=kept["ci_low"])
    return kept.assign(yes=beyond_confounds(summary.assign(leaks=False)))


def many(stream: np.random.Generator, index: int) -> dict[str, bool]:
    """Twenty models know only the confound."""
    c, rest, *noise = stream.normal(size=(22, N))
    models = {str(k): Scores(c + each) for k, each in enumerate(noise)}
    kept = answered(People(c + rest, pd.DataFrame({"c": c})), models, index)
    return {"yes": kept["yes"].any(), "an interval above chance": (kept["ci_low"] > 0).any()}


def given(
    classes: bool, kind: str, own: float, stream: np.random.Generator, index: int
) -> dict[str, float]:
    """The score follows the confound's part in the target, and `own` times the target."""
    families = np.arange(N) // 3 if kind == "families" else None
    c, other, rest, noise = draws = stream.normal(size=(4, N))
    if families is not None:
        c, other, rest, noise = 0.6 * draws + 0.8 * stream.normal(size=(4, N))[:, families]
    confounds, part = {"c": c}, c
    if kind == "a curve":
        part = 0.7 * (c**2 - 1)
    elif kind == "a skewed confound":
        confounds = {"c": np.exp(c)}
    elif kind == "a product of two":
        confounds, part = {"c": c, "other": other}, 0.7 * (c + c * other)
    elif kind == "20 sites":
        site = stream.integers(20, size=N)
        confounds, part = {"c": pd.Categorical(site)}, c[site]
    y = part + 1.6 * rest > (2.4 if kind == "10% cases" else 0) if classes else part + rest
    score = own * y + part + noise * (np.exp(part / 2) if kind == "unequal spread" else 1)
    if kind == "saturated probabilities":  # as `audit` takes them
        score = log_odds(special.expit(6 * (score - 1)).astype(np.float32).astype(float))
    elif kind == "rounded probabilities":
        score = log_odds(special.expit(2 * (score - 1)).round(2))
    elif kind == "votes":
        score = log_odds(np.mean(score[:, None] + 0.5 * stream.normal(size=(N, 20)) > 1, axis=1))
    people, models, *_ = scored(y, score, confounds, families=families)
    kept = answered(people, models, index).iloc[0]
    truth = special.ndtr(own / np.sqrt(2)) if classes else own / np.hypot(own, 1)
    return {
        "yes": kept["yes"],
        "covered": kept["ci_low"] <= truth <= kept["ci_high"],
        "error": kept["value"] - truth,
    }


def refitted(own: float, stream: np.random.Generator, index: int) -> dict[str, bool]:
    """Ridge regression is cross-validated on 20 features that show the confound."""
    c, rest = stream.normal(size=(2, 150))
    shown = np.column_stack([c, own * rest]) @ stream.normal(size=(2, 20))
    x = shown + stream.normal(size=shown.shape)
    result = analyse(
        x, table(y=c + rest, c=c), confounds=["c"], outer_folds=5, parameters={"alpha": 50},
        seed=index,
    )  # fmt: skip
    return {"yes": result.table("summary", draws=19)["beyond"].item()}


def _design(classes: bool, kind: str, own: float = 0) -> Design:
    about = f"{'classes' if classes else 'a number'}, {kind}"
    targets = {"yes": SHARE if own else FALSE_YES, "covered": COVERAGE, "error": Target(form=".3f")}
    name = f"Beyond the confounds{', power' * bool(own)}: {about}"
    return Design(name, str(N), partial(given, classes, kind, own), targets, 200 if own else 500)


_BOUNDED = ("saturated probabilities", "rounded probabilities", "votes")
DESIGNS = [
    *(_design(True, kind) for kind in ("20 sites", "10% cases", "unequal spread", *_BOUNDED)),
    *(
        _design(False, kind)
        for kind in ("a curve", "a skewed confound", "a product of two", "families")
    ),
    *(_design(True, kind, 0.4) for kind in ("a line", *_BOUNDED)),
    _design(False, "a line", 0.2),
    Design(
        "Beyond the confounds: any of 20 models",
        str(N),
        many,
        {"yes": COSTLY_FALSE_POSITIVES, "an interval above chance": SHARE},
        200,
    ),
    *(
        Design(
            f"Beyond the confounds{', power' * bool(own)}: ridge, cross-validated",
            "150",
            partial(refitted, own),
            {"yes": SHARE if own else FALSE_YES},
            studies,
        )
        for own, studies in ((0, 200), (0.15, 50))
    ),
]
