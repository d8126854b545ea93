"""Repeats of the folds, comparisons within an analysis, and the size of a replication."""

from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ShuffleSplit

from benchmarks.validity import coverage
from benchmarks.validity.audits import scored
from benchmarks.validity.design import COVERAGE, FALSE_POSITIVES, SHARE, Design, Target
from benchmarks.validity.fitted import DRAWS, MAIN, analyse, table
from confrun.inference.performance import signal_tests
from confrun.inference.replication import replication_sizes

REPEATED = {"outer_folds": 3, "repeats": 10}
REPLICATIONS = 10
MAX_RECRUITED = 5000


def _highest(values: np.ndarray, count: int) -> np.ndarray:
    return values >= np.sort(values)[-count]


def useless(
    stream: np.random.Generator, index: int, *, cases: int = 0, **keys: Any
) -> dict[str, bool]:
    """Of three feature sets one is noise, one holds only the confound, and one only the target."""
    confound, own = stream.normal(size=(2, 80))
    y = _highest(0.7 * confound + own, cases) if cases else 0.7 * confound + own
    sets = dict(zip(("noise", "confound", "target"), stream.normal(size=(3, 80, 5)), strict=True))
    sets["confound"][:, 0] += 1.5 * confound
    sets["target"][:, 0] += y / y.std()
    keys |= {"steps": [], "parameters": {"C" if cases else "alpha": 0.1}, "seed": index}
    result = analyse(sets, table(y=y, confound=confound), confounds=["confound"], **keys)
    p = result.permute(draws=DRAWS, bootstraps=0).table("pvalues")
    p = p.set_index(["features", "null", "metric"])["p"] <= 0.05
    main, second = ("auc", "balanced_accuracy") if cases else ("r", "r2")
    signal, bias = (result.table(k).set_index("features")["p"] for k in ("signal", "verdicts"))
    return {
        "chance": p["noise", "chance", main],
        "chance by BA or R²": p["noise", "chance", second],
        "confound null": p["confound", "confound", main],
        "predicts": signal["noise"] <= 0.05,
        "biased": bias["target"] <= 0.05,
        "signal found": p["target", "chance", main],
        "bias found": bias["confound"] <= 0.05,
    }


def rare(stream: np.random.Generator, index: int) -> dict[str, bool]:
    """A drawn target leaves many a fold of the later repeats without a case."""
    keys: dict[str, Any] = {"steps": [], "parameters": {"C": 0.1}, "seed": index}
    result = analyse(stream.normal(size=(80, 5)), table(y=np.arange(80) < 8), **keys, **REPEATED)
    p = result.permute(draws=19, nulls=["chance"], bootstraps=0).table("pvalues")
    metrics = result.table("metrics").set_index("metric")
    predicts = metrics["ci_low"]["auc"] > 0.5
    return dict(zip(p["metric"], p["p"] <= 0.05, strict=True)) | {"predicts": predicts}


def random_splits(stream: np.random.Generator, index: int) -> dict[str, bool]:
    """Noise, in splits that hold some people out often and others never."""
    keys: dict[str, Any] = {"steps": [], "parameters": {"alpha": 0.1}, "seed": index}
    split = ShuffleSplit(10, test_size=0.25, random_state=index)
    result = analyse(stream.normal(size=(80, 5)), table(y=stream.normal(size=80)), split, **keys)
    p = result.permute(draws=19, nulls=["chance"], bootstraps=0).table("pvalues")
    return dict(zip(p["metric"], p["p"] <= 0.05, strict=True))


def majority(stream: np.random.Generator, index: int) -> dict[str, bool]:
    """A model that all but calls its training set's larger class suffers from unequal folds."""
    people, model = table(y=np.arange(60) % 2 == 0), LogisticRegression(C=0.003)
    result = analyse(stream.normal(size=(60, 5)), people, model=model, seed=index, **REPEATED)
    p = result.permute(draws=19, refit=True, nulls=["chance"]).table("pvalues")
    return dict(zip(p["metric"], p["p"] <= 0.05, strict=True))


def compared(stream: np.random.Generator, index: int, *, r2: float, **keys: Any) -> dict[str, bool]:
    """Three feature sets are equally good, and the stack can gain only if they have signal."""
    y, sets = stream.normal(size=100), stream.normal(size=(3, 100, 5))
    sets[:, :, 0] += y * np.sqrt(r2 / (1 - r2))
    keys |= {"steps": [], "parameters": {"alpha": 10}, "stack": True, "seed": index}
    rows = analyse(dict(zip("abc", sets, strict=True)), table(y=y), **keys).table("comparisons")
    rows = rows[rows["measure"].isin(MAIN)]
    found = rows["p_adjusted"] <= 0.05
    return {"sets differ": found[:3].any(), "stack differs": found.iloc[3], "any": found.any()}


def covered(stream: np.random.Generator, index: int, **keys: Any) -> dict[str, bool]:
    """Analyse the same people with one repeat and with ten."""
    once = coverage.simulated(deepcopy(stream), index, **keys)
    repeated = coverage.simulated(stream, index, repeats=10, **keys)
    return repeated | {f"{name} without repeats": value for name, value in once.items()}


def replicated(
    stream: np.random.Generator, index: int, *, r: float, cases: float = 0, skewed: bool = False
) -> dict[str, float]:
    """Size a replication from 300 people's scores, or from so many that they give the truth."""

    def sample(n: int) -> tuple[Any, ...]:
        score, noise = stream.normal(size=(2, n))
        y = r * score + np.sqrt(1 - r**2) * noise
        y, score = (np.exp(y / 1.5), np.exp(score / 1.5)) if skewed else (y, score)
        y = y > special.ndtri(1 - cases) if cases else y
        return scored(y, score, {"unused": noise})[:2]

    def power(n: int) -> float:
        """A study that can give no size counts as a failure."""
        tests = (signal_tests(*sample(min(n, MAX_RECRUITED))) for _ in range(REPLICATIONS))
        return 0.0 if pd.isna(n) else np.mean([test["p"][0] <= 0.05 for test in tests])

    known, study = (replication_sizes(*sample(n), index).iloc[0] for n in (4000, 300))
    return {
        "power": power(known["n_test"]),
        "by the estimate": power(study["n_test"]),
        "by the lower end": power(study["n_test_cautious"]),
    }


_ERRORS = ("chance", "chance by BA or R²", "confound null", "predicts", "biased")
_USELESS = dict.fromkeys(_ERRORS, FALSE_POSITIVES) | {"signal found": SHARE, "bias found": SHARE}
_POWER = {"power": Target(0.75, 0.9), "by the estimate": SHARE, "by the lower end": Target(0.8)}


def _coverage(about: str, metrics: tuple[str, ...], **keys: Any) -> Design:
    targets = {
        m + end: t for m in metrics for end, t in (("", COVERAGE), (" without repeats", SHARE))
    }
    return Design(
        f"Coverage, 10 repeats: {about}", str(keys["n"]), partial(covered, **keys), targets, 500
    )


DESIGNS = [
    Design("10 repeats: a number", "80", partial(useless, **REPEATED), _USELESS),
    Design("10 repeats: 8 cases", "80", partial(useless, cases=8, **REPEATED), _USELESS),
    Design(
        "10 repeats: noise alone, 10% cases",
        "80",
        rare,
        dict.fromkeys(("accuracy", "balanced_accuracy", "auc", "predicts"), FALSE_POSITIVES),
    ),
    Design(
        "10 repeats: random splits of a quarter",
        "80",
        partial(useless, split=ShuffleSplit(10, test_size=0.25, random_state=0)),
        {name: target for name, target in _USELESS.items() if not name.startswith("chance")},
    ),
    Design(
        "10 repeats: noise alone, random splits",
        "80",
        random_splits,
        dict.fromkeys(("r", "r2"), FALSE_POSITIVES),
    ),
    Design(
        "10 repeats: an estimator that calls the majority",
        "60",
        majority,
        dict.fromkeys(("accuracy", "balanced_accuracy", "auc"), FALSE_POSITIVES),
        200,
    ),
    *(
        Design(
            f"Comparisons, {way}: three sets {about}",
            "100",
            partial(compared, r2=r2, **keys),
            targets,
        )
        for way, keys in {
            "10 repeats": {"outer_folds": 5, "repeats": 10},
            "10 folds": {"outer_folds": 10},
        }.items()
        for about, r2, targets in (
            ("of noise", 0, dict.fromkeys(("stack differs", "any"), FALSE_POSITIVES)),
            ("equally good", 0.3, {"sets differ": FALSE_POSITIVES, "stack differs": SHARE}),
        )
    ),
    _coverage("R² 0.3, 30 features", ("r", "r2", "mae"), n=100, width=30, r2=0.3, folds=3),
    _coverage(
        "20% cases", ("auc", "balanced_accuracy"), n=100, width=10, r2=0.4, cases=0.2, folds=3
    ),
    *(
        Design(f"Replication: {about}", "300", partial(replicated, **keys), _POWER, 200)
        for about, keys in {
            "r 0.25": {"r": 0.25},
            "r 0.5": {"r": 0.5},
            "skewed, r 0.45": {"r": 0.5, "skewed": True},
            "AUC 0.69": {"r": 0.42, "cases": 0.5},
            "15% cases, AUC 0.77": {"r": 0.5, "cases": 0.15},
        }.items()
    ),
]
