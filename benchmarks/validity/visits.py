"""People with two to four scans each, whose features are mostly the person's fingerprint."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import confrun
from benchmarks.validity.design import COVERAGE, FALSE_POSITIVES, SHARE, Design, Target
from benchmarks.validity.fitted import DRAWS, MAIN
from confrun.data.metrics import evaluate

PEOPLE, FEATURES, FRESH = 100, 20, 1000
SCAN_NOISE = 0.35
"""Of a feature, against the person's own 1: an intraclass correlation of 0.9."""


@dataclass(frozen=True)
class Study:
    """Target and features meet only through `age`, or by `effect`."""

    target: str
    """Constant: `diagnosis` or `trait`. Changing: `score`, or `state`, which is a score above 0."""
    link: float = 0.0
    """How far both follow age."""
    effect: float = 0.0
    followed: bool = False
    """Whether those with a high target, the top fifth, tend to have the fewest scans."""
    twins: bool = False
    hold_out: bool = False
    corrected: bool = False

    def simulate(
        self, stream: np.random.Generator, people: int, pattern: np.ndarray
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        family = np.arange(people) // (2 if self.twins else 1)

        def own(*shape: int) -> np.ndarray:
            shared, alone = stream.normal(size=(2, people, *shape))
            return (shared[family] + alone) / 2**0.5

        age, level, prints = own(), own(), own(FEATURES)
        level += self.effect * prints[:, 0]
        cut = 0.84 if self.followed else 0
        visits = stream.integers(2, 5, people)
        if self.followed:
            usual = np.where(level + self.link * age > cut, 2, 4)
            visits = np.where(stream.random(people) < 0.5, usual, visits)
        who = np.repeat(np.arange(people), visits)
        visit = np.concatenate([*map(np.arange, visits)])
        ages, y = age[who] + 0.2 * visit, (level + self.link * age)[who]
        if self.target in ("score", "state"):
            course = stream.normal(0.2, 0.3, people)[who] * visit + stream.normal(0, 0.3, len(who))
            y += course + self.link * 0.2 * visit
        drift = stream.normal(0, 0.1, (people, FEATURES))[who] * visit[:, None]
        x = prints[who] + drift + stream.normal(0, SCAN_NOISE, drift.shape)
        x += self.link * np.outer(ages, pattern)
        y = y > cut if self.target in ("diagnosis", "state") else y
        index = pd.MultiIndex.from_arrays([who, visit])
        table = pd.DataFrame({"y": y, "age": ages, "family": family[who]}, index)
        return pd.DataFrame(x, index), table

    @property
    def keys(self) -> dict[str, Any]:
        classes = self.target in ("diagnosis", "state")
        keys: dict[str, Any] = {"parameters": {"C": 0.02} if classes else {"alpha": 100}}
        return keys | ({"correct_for": ["age"]} if self.corrected else {})

    def __call__(self, stream: np.random.Generator, index: int) -> dict[str, float]:
        pattern = stream.normal(0, 0.6, FEATURES)
        x, table = self.simulate(stream, PEOPLE, pattern)
        while self.followed and table["y"].groupby(level=0).first().sum() < 5:  # is refused
            x, table = self.simulate(stream, PEOPLE, pattern)
        held = table["family"].to_numpy() % 3 == 0
        result = confrun.cross_validate(
            x, table["y"], covariates=table, groups=table["family"] if self.twins else None,
            cv=(np.flatnonzero(~held), np.flatnonzero(held)) if self.hold_out else 5,
            confounds=["age"], accept=[*table], seed=index, **self.keys,
        )  # fmt: skip
        if self.corrected:
            return {"leaks": result.table("leakage")["leaks"].item()}
        null = "confound" if self.link else "chance"
        tests = result.permute(nulls=[null], draws=DRAWS, bootstraps=0).table("pvalues")
        p = tests["p"][tests["metric"].isin(MAIN)].item()
        verdict = result.table("verdicts", draws=199).iloc[0]
        main = result.table("metrics").query("metric in @MAIN").iloc[0]
        found = {null: p <= 0.05, "not run": np.isnan(p), "bias": verdict["p"] <= 0.05}
        found["signal"] = main["ci_low"] > (0.5 if main["metric"] == "auc" else 0)
        if self.effect:
            model = confrun.Model(accept=["y"], **self.keys).fit(x, table["y"])
            x, table = self.simulate(stream, FRESH, pattern)
            score = model.predict_proba(x)[:, 1] if main["metric"] == "auc" else model.predict(x)
            name, observed = main["metric"], table["y"].to_numpy(float)
            truth = evaluate(observed, score, None, None, [name])[name].item()
            found["covered"] = main["ci_low"] <= truth <= main["ci_high"]
        return found


NOISE = dict.fromkeys(["chance", "signal", "bias"], FALSE_POSITIVES) | {"not run": SHARE}
AGE_ONLY = {"confound": FALSE_POSITIVES, "bias": Target(low=0.6), "not run": SHARE}
POWER = {"chance": Target(low=0.6), "signal": SHARE, "covered": COVERAGE, "bias": FALSE_POSITIVES}
ROWS = {
    "noise, a diagnosis": (Study("diagnosis"), NOISE),
    "noise, a changing score": (Study("score"), NOISE),
    "noise, patients have fewer scans": (Study("diagnosis", followed=True), NOISE),
    "noise, a changing state, twins, hold-out": (Study("state", twins=True, hold_out=True), NOISE),
    "only age links, a diagnosis": (Study("diagnosis", 1, followed=True), AGE_ONLY),
    "only age links, a trait, hold-out": (Study("trait", 1, hold_out=True), AGE_ONLY),
    "only age links, a changing score": (Study("score", 1), AGE_ONLY),
    "only age links, a changing state": (Study("state", 1), AGE_ONLY),
    "leakage check, a diagnosis": (
        Study("diagnosis", 1, corrected=True),
        {"leaks": Target(high=0.01)},
        500,
    ),
    "a signal, a diagnosis": (Study("diagnosis", effect=1), POWER, 500),
    "a signal, a changing score": (Study("score", effect=1), POWER, 500),
}
DESIGNS = [
    Design(f"Visits: {name}", f"{PEOPLE} people with 2 to 4 scans", *row)
    for name, row in ROWS.items()
]
