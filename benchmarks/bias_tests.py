"""Power, speed and memory of the `partial` and `full` tests."""

import json
import tracemalloc

import numpy as np

from benchmarks.bias_studies import Truth, study
from benchmarks.harness import SCRIPTS, Figure, Row, cpu_seconds, run_peer, scratch
from confrun.inference.audit import audit_predictions
from confrun.inference.conditional import Outcome, full_tests, partial_tests
from confrun.inference.regression import is_category

MLCONFOUND = ["mlconfound==0.21.3", "setuptools<81", "scipy==1.13.1", "numpy==2.2.6"]
PEOPLE = 150
ALPHA = 0.05
EFFECT = 0.22
TESTS = {"partial": partial_tests, "full": full_tests}
POWER_CASES = (
    "normal",
    "two classes",
    "skewed confound",
    "non-linear link",
    "categorical confound",
)
PEER_DRAWS = 99


def run(quick: bool) -> list[Row | Figure]:
    return [
        *(speed(test, 100 if quick else 1000) for test in TESTS),
        *(power(test, 1 if quick else 20) for test in TESTS),
        memory(500 if quick else 40_000),
    ]


def weights(test: str, effect: float) -> tuple[float, float]:
    """Return how much a score sees of target and confound; with no `effect` the null is true."""
    return (1, effect) if test == "partial" else (effect, 1)


def outcome(test: str, truth: Truth, effect: float, seed: int) -> Outcome:
    models = {"model": truth.model(*weights(test, effect))}
    return TESTS[test](truth.people, models, draws=1000, seed=seed)["model", "confound"]


def found(test: str, truth: Truth, seed: int) -> tuple[bool, bool]:
    """Say whether the effect is found in the link's direction, as mlconfound tests, and at all."""
    result = outcome(test, truth, EFFECT, seed)
    signal = truth.confound if test == "partial" else truth.target
    return result.p <= 2 * ALPHA and result.sized.score @ signal > 0, result.p <= ALPHA


def power(test: str, each: int) -> Figure:
    truths = [study(case, index, PEOPLE) for case in POWER_CASES for index in range(each)]
    one, two = np.mean([found(test, truth, seed) for seed, truth in enumerate(truths)], axis=0)
    theirs = np.mean(mlconfound(test, truths, PEER_DRAWS)[:, 0] < ALPHA)
    work = f"Power of `{test}`, {len(truths)} studies"
    return Figure(work, f"{one:.0%} one-sided, {two:.0%} two-sided", f"mlconfound: {theirs:.0%}")


def mlconfound(test: str, truths: list[Truth], draws: int) -> np.ndarray:
    """Return (studies, 2): mlconfound's p-value and its seconds."""
    studies = [
        {
            "test": test,
            "target": truth.people.target.tolist(),
            "score": truth.model(*weights(test, EFFECT)).score.tolist(),
            "confound": truth.people.columns["confound"].tolist(),
            "classes": truth.people.classes,
            "categories": is_category(truth.people.columns["confound"]),
        }
        for truth in truths
    ]
    script = SCRIPTS / "mlconfound_tests.py"
    with scratch() as folder:
        (folder / "studies.json").write_text(json.dumps(studies))
        return np.array(run_peer("mlconfound", MLCONFOUND, script, folder / "studies.json", draws))


def speed(test: str, n: int) -> Row:
    truth = study("normal", 0, n)
    return Row(
        f"`{test}`, {n:,} people, 1,000 draws",
        cpu_seconds(lambda: outcome(test, truth, EFFECT, 0), repeats=3),
        "mlconfound 0.21.3",
        mlconfound(test, [truth], 1000)[0, 1],
    )


def memory(n: int) -> Figure:
    truth = study("families", 0, n)
    tracemalloc.start()
    audit_predictions(truth.people, {"model": truth.model(1, EFFECT)})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return Figure(f"The arrays of a whole audit, {n:,} people", f"{peak / 1e6:.0f} MB")
