"""Does a correction leave noise at chance, and does the leakage check say when it does not?"""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.validity.design import (
    FALSE_POSITIVES,
    NEAR_CHANCE,
    SHARE,
    VALUE,
    Design,
    Target,
    real_data,
)
from benchmarks.validity.fitted import analyse, metric, table

CORRECT, COMBAT = {"correct_for": ["c"]}, {"batch": "site"}
PRESERVE = COMBAT | {"preserve": ["c"]}
LOGISTIC = {"parameters": {"C": 0.01}}
SVM = {"model": "svm", "parameters": {"C": 1, "gamma": 0.005}, "tune": {"folds": 2}}
FOREST = {
    "model": "RandomForestClassifier",
    "parameters": {"n_estimators": 20},
    "tune": {"folds": 2},
}
FALSE_ALARMS = Target(high=0.02)


@cache
def ixi() -> pd.DataFrame:
    folder = real_data()
    assert folder is not None
    people, volumes = (
        pd.concat(map(pd.read_csv, sorted(folder.glob(f"ixi/*_{kind}.csv"))))
        for kind in ("participants", "rois")
    )
    return people.merge(volumes[["participant_id", "tiv"]], on="participant_id")


@dataclass(frozen=True)
class Study:
    """The features know nothing of the target but its confound `c` and its site."""

    keys: dict[str, Any]
    noise: str = "normal"
    """Or `sparse`, with 2% ones, `log-normal`, or `lesions`: a run of ones, mostly short."""
    confound: str = "normal"
    """Or `ixi`, a `proxy` of the target, `by site`, with a `long tail`, or with `false` records."""
    sites: set[str] = field(default_factory=set)
    """What differs by site: `prevalence`, `scale`."""
    carried: bool = False
    """Whether the features carry the confound."""
    size: tuple[int, int] = (300, 500)
    held: int = 0

    def people(self, stream: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the classes, the true confound and the sites."""
        site = stream.integers(3, size=self.size[0])
        if self.confound == "ixi":
            return ixi()["sex"].to_numpy() == 0, ixi()["tiv"].to_numpy(), site
        y = stream.random(len(site)) < (0.2 + 0.3 * site if "prevalence" in self.sites else 0.5)
        shifts = {"proxy": 4 * y, "by site": 1.5 * site}
        c = stream.normal(size=len(site)) + shifts.get(self.confound, 1.5 * y)
        return y, np.exp(c) if self.confound == "long tail" else c, site

    def __call__(self, stream: np.random.Generator, index: int) -> dict[str, float]:
        (y, c, site), x = self.people(stream), stream.normal(size=self.size)
        reach = np.exp(1.5 * x[:, :1]) / 100
        lesions = np.abs(np.linspace(-1, 1, x.shape[1]) - np.tanh(x[:, 1:2] / 2)) < 2 * reach
        kinds = {"normal": x, "sparse": x > 2.05, "log-normal": np.exp(x), "lesions": lesions}
        x = 1.0 * kinds[self.noise]
        if "scale" in self.sites:
            x = x * 2.0 ** (site[:, None] - 1)
        if self.carried:
            x = x + np.outer(c / c.std(), stream.normal(0.7, 0.5, x.shape[1]))
        if self.confound == "false":
            c[: len(c) // 33] = stream.uniform(-14, -6, len(c) // 33)
        split = np.split(np.arange(len(y)), [len(y) - self.held]) if self.held else None
        keys = LOGISTIC | {"outer_folds": None if self.held else 3} | self.keys
        result = analyse(x, table(y=y, c=c, site=site), split, seed=index, **keys)
        fails = result.table("leakage")["leaks"].item()
        predicts = result.table("metrics").set_index("metric")["ci_low"]["auc"] > 0.5
        return {
            "AUC": metric(result),
            "fails the check": fails,
            "predicts, yet passes": predicts and not fails,
            "fails without predicting": fails and not predicts,
        }


def _row(name: str, study: Study, auc: Target, fails: Target, studies: int) -> Design:
    people = f"{study.size[0]:,} people x {study.size[1]:,} features"
    targets = {"AUC": auc, "fails the check": fails}
    return Design(f"Correction: {name}", people, study, targets, studies, study.confound == "ixi")


IXI = (447, 2000)
PREVALENCE, BOTH = {"prevalence"}, {"prevalence", "scale"}
CLEAN = {
    "sparse noise, IXI's sex and TIV": Study(CORRECT, "sparse", "ixi", size=IXI),
    "log-normal noise, IXI's sex and TIV": Study(CORRECT, "log-normal", "ixi", size=IXI),
    "sparse noise": Study(CORRECT, "sparse"),
    "simulated lesions": Study(CORRECT, "lesions"),
    "a confound with a long tail": Study(CORRECT, confound="long tail", carried=True),
    "3% false records of the confound": Study(CORRECT, confound="false", carried=True),
    "ComBat, prevalence by site": Study(COMBAT, sites=PREVALENCE),
    "ComBat, sparse noise, prevalence and scale by site": Study(COMBAT, "sparse", sites=BOTH),
    "ComBat, then a confound that differs by site": Study(
        COMBAT | CORRECT, confound="by site", sites=PREVALENCE, carried=True
    ),
    "ComBat preserving what differs by site": Study(PRESERVE, confound="by site", sites=BOTH),
    "ComBat preserving a proxy, scale by site": Study(PRESERVE, confound="proxy", sites={"scale"}),
    "an SVM, normal noise": Study(CORRECT | SVM, carried=True, size=(300, 200)),
}
SMALL = {
    "60 people": Study(CORRECT, carried=True, size=(60, 30)),
    "a hold-out larger than the training set": Study(CORRECT, size=(400, 30), held=300),
    "ComBat, few features": Study(COMBAT, sites=BOTH, size=(150, 10)),
}
LEAKING = {
    "sparse noise, winsorized last": Study(
        CORRECT | {"steps": ["correct", "winsorize", "scale", "pca"]}, "sparse"
    ),
    "an SVM, simulated lesions": Study(CORRECT | SVM, "lesions"),
    "a forest, sparse noise": Study(
        CORRECT | FOREST | {"steps": ["winsorize", "correct"]}, "sparse", size=(300, 100)
    ),
}
SLIGHT = {
    "an SVM, sparse noise": Study(CORRECT | SVM, "sparse", size=(300, 200)),
    "a forest, ComBat, log-normal noise": Study(
        COMBAT | FOREST | {"steps": ["winsorize", "combat"]},
        "log-normal",
        sites=BOTH,
        size=(300, 50),
    ),
}
CLEAN_ROWS = [_row(name, study, NEAR_CHANCE, SHARE, 50) for name, study in CLEAN.items()]
LEAKING_ROWS = [_row(name, study, VALUE, Target(low=0.9), 50) for name, study in LEAKING.items()]
DESIGNS = [
    *CLEAN_ROWS,
    _row("40,000 people", Study(CORRECT, "log-normal", size=(40_000, 30)), NEAR_CHANCE, SHARE, 10),
    Design(  # noise that does predict here is ranked by the confound, and should fail
        "Correction: half the people all zeros",
        "1,000 people x 30 features",
        Study(CORRECT, "sparse", size=(1000, 30)),
        {"AUC": NEAR_CHANCE, "fails the check": SHARE}
        | dict.fromkeys(("predicts, yet passes", "fails without predicting"), FALSE_POSITIVES),
        200,
    ),
    *(_row(name, study, NEAR_CHANCE, FALSE_ALARMS, 500) for name, study in SMALL.items()),
    *LEAKING_ROWS,
    *(_row(name, study, VALUE, Target(low=0.8), 50) for name, study in SLIGHT.items()),
]
