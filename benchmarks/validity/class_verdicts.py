"""The verdict over the scores of more than two classes."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import softmax

from benchmarks.bias_studies import family_codes, heritable
from benchmarks.validity.audits import Cohort, is_red, verdicts
from benchmarks.validity.design import COVERAGE, FALSE_POSITIVES, SHARE, VALUE, Design, Target
from benchmarks.validity.fitted import analyse
from confrun.data.odds import log_odds
from confrun.data.predictions import Scores
from confrun.data.target import target_with
from confrun.inference.baseline import confound_baseline
from confrun.inference.conditional import full_tests
from confrun.inference.people import People
from confrun.inference.performance import confound_free, signal_tests

THREE, TEN = (0.6, 0.3, 0.1), (0.2, 0.16, 0.13, 0.11, 0.1, 0.08, 0.07, 0.06, 0.05, 0.04)
Shares = tuple[float, ...]
Stream = np.random.Generator


def classes(shares: Shares, n: int, stream: Stream) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return codes, scores with d = 1 for each class, and a skewed confound that follows them."""
    y = stream.choice(len(shares), n, p=shares)
    score = np.eye(len(shares))[y] + stream.normal(size=(n, len(shares)))
    return y, score, y % 3 + stream.exponential(size=n)


def cohort(y: np.ndarray, score: np.ndarray, confounds: dict[str, object], **design) -> Cohort:
    kind = target_with([f"c{k}" for k in range(score.shape[1])])
    model = Scores(score, softmax(score, axis=1), score.argmax(axis=1))
    return Cohort(People(1.0 * y, pd.DataFrame(confounds), kind, **design), {"model": model})


def clean(shares: Shares, n: int, output: str, stream: Stream, index: int) -> dict[str, float]:
    y, score, tiv = classes(shares, n, stream)
    if output == "probabilities":
        score = log_odds(softmax(1.5 * score + np.log(shares), axis=1))
    elif output == "labels":
        score = np.eye(len(shares))[(1.5 * score + np.log(shares) / 2).argmax(axis=1)]
    table = verdicts([cohort(y, score, {"tiv": tiv})], index)
    found = {"flagged": is_red(table), "biased": table["verdict"].item() == "biased"}
    return found | {"size": abs(table["effect"].item())}


def site_as_confound(stream: Stream, index: int) -> dict[str, bool]:
    """Families at eight unequal sites, one of which has most of the rare class."""
    families = family_codes(stream, 400)
    site = stream.choice(8, 400, p=np.arange(1, 9) / 36)[families]
    y = np.digitize(heritable(stream, families, 1)[:, 0] + (site == 5), [0.3, 1.5])
    score = np.eye(3)[y] + heritable(stream, families, 3)
    found = cohort(y, score, {"site": pd.Categorical(site)}, families=families)
    return {"flagged": is_red(verdicts([found], index))}


def left_out(lean: float, stream: Stream, index: int) -> dict[str, bool]:
    """Six sites that differ in their classes, in how well these part, and in their gaps in age."""
    site = stream.integers(6, size=600)
    mixes = stream.dirichlet(10 * np.array(THREE), 6).cumsum(axis=1)
    y = (stream.random((600, 1)) > mixes[site, :2]).sum(axis=1)
    own = stream.normal(size=600)
    score = np.eye(3)[y] * (1 + 2 * (site == 0))[:, None] + stream.normal(size=(600, 3))
    score += stream.normal(size=(6, 3))[site] + lean * np.outer(own, [0, 0, 1])
    age = own + stream.normal(size=(6, 3))[site, y]
    return {
        "flagged": is_red(verdicts([cohort(y, score, {"age": age}, folds=site, sites=True)], index))
    }


def leaning(
    shares: Shares, n: int, effect: float, within: bool, stream: Stream, index: int
) -> dict[str, float]:
    """Only the rarest class's score leans: for everyone, or only for that class's own people."""
    y, score, _ = classes(shares, n, stream)
    own, last = stream.normal(size=n), len(shares) - 1
    score[:, last] += effect / np.sqrt(1 - effect**2) * own * (y == last if within else 1)
    row = verdicts([cohort(y, score, {"tiv": own + (y == last)})], index).iloc[0]
    found = {name: row["verdict"] == name for name in ("biased", "negligible")}
    return found | {"size": row["effect"], "covered": row["ci_low"] <= effect <= row["ci_high"]}


def useless(shares: Shares, n: int, sites: bool, stream: Stream, index: int) -> dict[str, bool]:
    """Really fitted, on features that know the confound and the site but not the class."""
    y, site, tiv = stream.choice(len(shares), n, p=shares), np.arange(n) % 5, stream.normal(size=n)
    features = stream.normal(size=(n, 10)) + tiv[:, None] + stream.normal(size=(5, 10))[site]
    people = pd.DataFrame({"y": pd.Categorical(y.astype(str)), "tiv": tiv})
    people["site"] = pd.Categorical(site.astype(str))
    keys = {"parameters": {"C": 0.1}, "outer_folds": "site" if sites else 5}
    table = analyse(features, people, confounds=["tiv"], seed=index, **keys).table("verdicts")
    return {"predicts": table["verdict"].item() != "no_signal"}


def fitted(lean: float, stream: Stream, index: int) -> dict[str, bool]:
    y, score, tiv = classes(THREE, 240, stream)
    score[:, 2] += lean * (tiv - y)
    features = np.hstack([1.0 * score, stream.normal(size=(240, 7))])
    people = pd.DataFrame({"y": pd.Categorical(y.astype(str)), "tiv": tiv})
    keys = {"parameters": {"C": 0.1}, "outer_folds": 5}
    table = analyse(features, people, confounds=["tiv"], seed=index, **keys).table("verdicts")
    return {"flagged": is_red(table), "predicts": table["verdict"].item() != "no_signal"}


def only_the_confound(stream: Stream, index: int) -> dict[str, float]:
    """The scores know nothing else, so that nothing is left among people who are alike in it."""
    y = stream.choice(3, 300, p=THREE)
    tiv = y + stream.normal(size=300)
    score = np.outer(tiv, [-1, 0.3, 1]) + stream.normal(size=(300, 3))
    people, models, *_ = cohort(y, score, {"tiv": tiv})
    row = confound_free(people, models, index).iloc[0]
    full = full_tests(people, models, draws=399, seed=index)["model", "tiv"].p <= 0.05
    return {"AUC": row["value"], "covered": row["ci_low"] <= 0.5 <= row["ci_high"], "full": full}


def unrelated(shares: Shares, n: int, stream: Stream, index: int) -> dict[str, bool]:
    y, score = stream.choice(len(shares), n, p=shares), stream.normal(size=(n, len(shares)))
    people, models, *_ = cohort(y, score, {"tiv": stream.normal(size=n)}, folds=np.arange(n) % 5)
    alone = confound_baseline(people, seed=index).set_index("metric")["p"]["auc"]
    return {
        "model": signal_tests(people, models, index)["p"].item() <= 0.05,
        "confound": alone <= 0.05,
    }


CLEAN = {"flagged": FALSE_POSITIVES, "biased": FALSE_POSITIVES, "size": VALUE}
FLAGGED, FOUND = {"flagged": FALSE_POSITIVES}, Target(low=0.8)
SIZED = {"biased": FOUND, "size": VALUE, "covered": COVERAGE}
USELESS = {"predicts": FALSE_POSITIVES}
DESIGNS = [
    Design(f"Class scores: {name}", people, study, targets, 200 if "," in people else 2000)
    for name, people, study, targets in [
        ("3 classes, clean", "200", partial(clean, THREE, 200, "scores"), CLEAN),
        (
            "3 classes, clean probabilities",
            "200",
            partial(clean, THREE, 200, "probabilities"),
            CLEAN,
        ),
        ("3 classes, clean labels", "200", partial(clean, THREE, 200, "labels"), CLEAN),
        ("10 classes, clean", "400", partial(clean, TEN, 400, "scores"), CLEAN),
        (
            "10 classes, clean probabilities",
            "400",
            partial(clean, TEN, 400, "probabilities"),
            CLEAN,
        ),
        ("10 classes, clean labels", "400", partial(clean, TEN, 400, "labels"), CLEAN),
        ("site as the confound, families", "400", site_as_confound, FLAGGED),
        ("sites left out, clean", "600", partial(left_out, 0), FLAGGED),
        ("sites left out, one score leans", "600", partial(left_out, 0.2), {"flagged": FOUND}),
        ("one of 3 leans by 0.25", "200", partial(leaning, THREE, 200, 0.25, False), SIZED),
        ("one of 10 leans by 0.2", "400", partial(leaning, TEN, 400, 0.2, False), SIZED),
        (
            "one leans by 0.6 in its own 10%",
            "400",
            partial(leaning, THREE, 400, 0.6, True),
            {"biased": SHARE},
        ),
        (
            "one of 3 leans by 0.02",
            "20,000",
            partial(leaning, THREE, 20_000, 0.02, False),
            {"negligible": FOUND},
        ),
        (
            "one of 3 leans by 0.1",
            "10,000",
            partial(leaning, THREE, 10_000, 0.1, False),
            {"negligible": FALSE_POSITIVES},
        ),
        ("refitted, 3 random classes", "200", partial(useless, THREE, 200, False), USELESS),
        (
            "refitted, 3 random classes, sites left out",
            "200",
            partial(useless, THREE, 200, True),
            USELESS,
        ),
        ("refitted, 10 random classes", "400", partial(useless, TEN, 400, False), USELESS),
        ("refitted, clean", "240", partial(fitted, 0), FLAGGED | {"predicts": FOUND}),
        ("refitted, one feature leans", "240", partial(fitted, 0.5), {"flagged": FOUND}),
        (
            "only the confound",
            "300",
            only_the_confound,
            {"AUC": Target(0.45, 0.55, ".2f"), "covered": COVERAGE, "full": FALSE_POSITIVES},
        ),
        (
            "nothing is related",
            "200",
            partial(unrelated, THREE, 200),
            dict.fromkeys(("model", "confound"), FALSE_POSITIVES),
        ),
    ]
]
