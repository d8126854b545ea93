"""A correction leaves noise at chance, and the leakage check says so when it does not."""

import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.filterwarnings("ignore:.*extreme")

CORRECT, COMBAT = {"correct_for": ["c"]}, {"batch": "site"}
PRESERVE = COMBAT | {"preserve": ["c"]}
SVM = {"model": "svm", "parameters": {"C": 1, "gamma": 0.005}, "tune": {"folds": 2}}
FOREST = {"model": "RandomForestClassifier", "parameters": {"n_estimators": 20}}


@pytest.fixture
def outcome(analyse):
    """Return the AUC and whether it leaks, for features that know only confound and site."""

    def run(seed, rng, keys, traits, width=500):
        site, x = rng.integers(3, size=300), rng.normal(size=(300, width))
        y = rng.random(300) < (0.2 + 0.3 * site if "prevalence" in traits else 0.5)
        shift = 1.5 * site if "by-site" in traits else (4 if "proxy" in traits else 1.5) * y
        c = rng.normal(size=300) + shift
        c = np.exp(c) if "long-tail" in traits else c
        x = 1.0 * (x > 2.05) if "sparse" in traits else x
        if "scale" in traits:
            x *= 2.0 ** (site[:, None] - 1)
        if "carried" in traits:
            x += np.outer(c / c.std(), rng.normal(0.7, 0.5, width))
        if "false-records" in traits:
            c[:9] = rng.uniform(-14, -6, 9)
        people = pd.DataFrame({"y": y, "c": c, "site": site})
        result = analyse(x, people, 3, seed=seed, **{"parameters": {"C": 0.01}} | keys)
        auc = result.table("metrics").set_index("metric").value["auc"]
        return auc, result.table("leakage").leaks.item()

    return run


@pytest.mark.parametrize(
    ("keys", "traits", "width"),
    [
        (CORRECT, "sparse", 500),
        (CORRECT, "long-tail carried", 500),
        (CORRECT, "false-records carried", 500),
        (COMBAT, "prevalence", 500),
        (COMBAT, "sparse prevalence scale", 500),
        (COMBAT | CORRECT, "by-site prevalence carried", 500),
        (PRESERVE, "by-site prevalence scale", 500),
        (PRESERVE, "proxy scale", 500),
        (CORRECT | SVM, "carried", 200),
    ],
)
def test_corrected_noise_stays_at_chance(outcome, studies, keys, traits, width):
    auc, leaks = np.mean([outcome(*study, keys, traits.split(), width) for study in studies(5)], 0)
    assert 0.45 <= auc <= 0.55 and leaks == 0


@pytest.mark.parametrize(
    ("keys", "width"),
    [
        ({"steps": ["correct", "winsorize", "scale", "pca"]}, 500),
        (FOREST | {"steps": ["winsorize", "correct"], "tune": {"folds": 2}}, 100),
    ],
)
def test_a_correction_that_leaks_fails_the_check(outcome, studies, keys, width):
    assert outcome(*next(studies(1)), CORRECT | keys, ["sparse"], width)[1]


def test_an_svms_slight_leak_fails_the_check(outcome, studies):
    assert outcome(*next(studies(1)), CORRECT | SVM, ["sparse"], 200)[1]


@pytest.mark.parametrize("empty", [0, 0.02])
def test_a_leak_through_people_with_hardly_a_lesion_fails_the_check(analyse, studies, empty):
    """The shuffles reach the model's own AUC only if such people stay whole."""
    seed, rng = next(studies(1))
    y, middle = rng.random(300) < 0.5, rng.uniform(100, 400, (300, 1))
    x = 1.0 * (np.abs(np.arange(500) - middle) < rng.lognormal(1.5, 1.5, (300, 1)))
    x[rng.random(x.shape) < empty] = np.nan
    people = pd.DataFrame({"y": y, "c": rng.normal(size=300) + 1.5 * y})
    result = analyse(x, people, 3, seed=seed, **CORRECT | SVM)
    auc, check = result.table("metrics").set_index("metric").value["auc"], result.table("leakage")
    assert auc > 0.62 and check.leaks.item() and check.value.item() > 0.62


def test_where_many_are_all_zeros_only_noise_that_predicts_fails_the_check(analyse, studies):
    """Their scores follow the confound, by luck one way or the other. A true signal passes too."""

    def run(seed, rng, signal=0):
        y = rng.random(1000) < 0.5
        x = rng.normal(size=(1000, 30)) + signal * y[:, None] > 2.05
        people = pd.DataFrame({"y": y, "c": rng.normal(size=1000) + 1.5 * y})
        result = analyse(1.0 * x, people, 3, seed=seed, parameters={"C": 0.01}, **CORRECT)
        auc = result.table("metrics").set_index("metric").value["auc"]
        return auc, result.table("leakage").leaks.item()

    auc, leaks = np.transpose([run(*study) for study in studies(8)])
    assert leaks[auc > 0.56].mean() == 1 and leaks[auc < 0.54].mean() == 0
    assert not run(*next(studies(1)), signal=1.5)[1]
