"""All that a report shows, and which of a model's results stand for it.

Nothing in the findings names a file or, without `points`, describes one person.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from confrun.data.dataset import ALL, CV, UNMATCHED
from confrun.data.metrics import CHANCE
from confrun.data.target import Target
from confrun.report.layouts import Brain
from confrun.report.tables import conform, empty
from confrun.settings.inference import Words

MODEL = ["analysis", "features"]
SCORED = [*MODEL, "cohort"]
FLAGGED = ("biased", "overcorrected", "unequal_errors", "residual_bias")
_GRAVITY = {"biased": 0, "overcorrected": 0, "unequal_errors": 1, "residual_bias": 1}
_GRAVITY |= {"no_signal": 2, "no_evidence": 4, "negligible": 5}  # no verdict at all is 3
_NOTICEABLE = 0.05  # of AUC or r
_VERDICT = (
    "confound verdict effect effect_low effect_high p_adjusted detectable curved error_effect "
    "reason remedy_effect score_class in_class"
)


@dataclass(frozen=True)
class Description:
    """What the page needs to know about one analysis."""

    target: str
    kind: Target
    main_cohort: str
    """The people on whom the analysis is summarised."""
    recipe: dict[str, Any] | None = None
    """The fit's `summary.json`, and more for the Methods; None for another tool's predictions."""
    permutations: str | None = None
    """`current`, `missing` or `stale`."""
    scored: bool = True
    """False where another tool gave only classes, from which no AUC follows."""
    pictured: bool = True
    """False for all but the best few of an analysis's targets."""

    @property
    def metric(self) -> str:
        """The measure of performance that stands for all."""
        return self.kind.main_metric if self.scored else self.second_metric

    @property
    def predicted(self) -> str:
        """What the model predicts: the target, or what `correct_target` leaves of it."""
        if not (self.recipe and self.recipe["correct_target"]):
            return self.target
        return f"{self.target} (corrected for {', '.join(self.recipe['correct_for'])})"

    @property
    def second_metric(self) -> str:
        return self.kind.second_metric

    @property
    def fold_column(self) -> str | None:
        """The column whose levels were left out in turn, and which therefore has no verdict."""
        return self.recipe["fold_column"] if self.recipe else None

    @property
    def new_sites(self) -> list[str]:
        """The cohorts in which a site's effect was estimated from its own features."""
        return (self.recipe or {}).get("new_sites", [])

    def compares_within(self, cohort: str, column: str) -> bool:
        """Say whether scores are compared only within a column's levels, so it has no verdict."""
        estimated = cohort in self.new_sites and column == (self.recipe or {})["batch"]
        return estimated or column == self.fold_column

    def scored_within(self, cohort: str) -> str | None:
        """The column within whose levels a cohort's AUC or r is taken, if any."""
        if cohort in self.new_sites:
            return (self.recipe or {})["batch"]
        return self.fold_column if cohort == CV else None

    @property
    def removed(self) -> list[str]:
        """The confounds that regression or ComBat took out of the features."""
        recipe = self.recipe or {"steps": [], "batch": None}
        regressed = recipe["correct_for"] if "correct" in recipe["steps"] else []
        return [name for name in (*regressed, recipe["batch"]) if name]

    @property
    def adjusted(self) -> list[str]:
        """The confounds whose part was taken out of the score."""
        return [*dict.fromkeys(self.recipe["adjust_for"])] if self.recipe else []


@dataclass(frozen=True)
class Findings:
    """Tables by the name of their file, and the few facts around them."""

    title: str
    analyses: dict[str, Description]
    tables: dict[str, pd.DataFrame]
    alpha: float
    negligible: float
    simulated: bool = False
    families: bool = False
    scans: dict[str, int] = field(default_factory=dict)
    """Where a row is a scan, how many each analysis was scored on in its main cohort."""
    design: dict[str, Any] = field(default_factory=dict)
    """For the Methods: `participants`, `cohorts`, `features`, `seed` and more; never a path."""
    brains: dict[str, Brain] = field(default_factory=dict)
    """By feature set."""
    study: bool = False
    """Whether the analyses were written in a study file."""
    words: Words = field(default_factory=Words)
    points: bool = False
    """Whether the figures and their tables hold the people themselves."""

    def has(self, name: str) -> bool:
        return name in self.tables

    def table(self, name: str) -> pd.DataFrame:
        """Return a table; it has no rows if the study has nothing to put in it."""
        return self.tables[name] if name in self.tables else empty(name)

    def main_rows(self, name: str) -> pd.DataFrame:
        """Return a table's rows for the cohort and the metric that stand for each analysis."""
        return self.on_main_cohort(self.in_main_metric(self.table(name)))

    @property
    def left_out(self) -> dict[str, str]:
        """The name that the people whom matching leaves out have, with that of their cohort."""
        cohorts = (model.recipe["cohort"] for model in self.analyses.values() if model.recipe)
        return {UNMATCHED.format(cohort): cohort for cohort in cohorts}

    @property
    def by_bootstrap(self) -> bool:
        """Whether the weights were marked by `weights_test: bootstrap`."""
        return "associated" in self.table("weight_counts")

    def cohort_name(self, cohort: str) -> str:
        if matched := self.left_out.get(cohort):
            return f"left out of {matched}"
        return "cross-validation" if cohort == CV else cohort

    def about(self, frame: pd.DataFrame, fact: str) -> pd.Series:
        """Return an attribute of each row's analysis, such as its `target`."""
        return frame["analysis"].map({k: getattr(v, fact) for k, v in self.analyses.items()})

    def on_main_cohort(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame[frame["cohort"] == self.about(frame, "main_cohort")]

    def in_main_metric(self, frame: pd.DataFrame, which: str = "metric") -> pd.DataFrame:
        """Keep the rows of each analysis's main metric, or its second, for whole cohorts."""
        frame = frame[frame["metric"] == self.about(frame, which)]
        return frame[frame["subgroup"].isna()] if "subgroup" in frame else frame


def with_summary(findings: Findings) -> Findings:
    """Add the table `summary`."""
    summary = conform("summary", _summary(findings))
    return replace(findings, tables={"summary": summary} | findings.tables)


def with_effect_interval(verdicts: pd.DataFrame) -> pd.DataFrame:
    """Rename the effect's interval, so that it can stand beside a metric's."""
    return verdicts.rename(columns={"ci_low": "effect_low", "ci_high": "effect_high"})


def leading_verdicts(findings: Findings) -> pd.DataFrame:
    """Return one verdict for each model and confound, with its `verdict_cohort`.

    It is the main cohort's, unless another has a graver flag: a small test set must not clear a
    model. The p-values are already adjusted for all cohorts.
    """
    verdicts = with_effect_interval(findings.tables["verdicts"])
    ranked = verdicts.assign(
        place=verdicts.groupby([*MODEL, "confound"], sort=False).ngroup(),
        flag=np.minimum(_gravity(verdicts), 2),
        elsewhere=verdicts["cohort"] != findings.about(verdicts, "main_cohort"),
        verdict_cohort=verdicts["cohort"],
    ).sort_values(["place", "flag", "elsewhere", "p_adjusted"])
    return ranked.drop_duplicates("place").filter([*MODEL, *_VERDICT.split(), "verdict_cohort"])


def entangled(findings: Findings) -> pd.DataFrame:
    """Return `baseline`'s rows for the removed confounds that predict the target on their own."""
    rows = findings.main_rows("baseline")
    removed = findings.about(rows, "removed")
    return rows[
        np.array([c in names for c, names in zip(rows["confound"], removed, strict=True)], bool)
        & (rows["p"] <= findings.alpha)
    ]


def _gravity(verdicts: pd.DataFrame) -> np.ndarray:
    return np.array([_GRAVITY.get(verdict, 3) for verdict in verdicts["verdict"]], int)


def _summary(findings: Findings) -> pd.DataFrame:
    """Return one row per model, on its main cohort, with the answers to the three questions."""
    from confrun.inference.audit import beyond_confounds  # a rerun must not load SciPy

    keys, tests = [*SCORED, "metric"], findings.table("pvalues")
    rows = findings.main_rows("metrics")[[*keys, "n", "value", "ci_low", "ci_high"]]
    rows = rows.set_index(keys)
    for column, null in {"p": "chance", "p_confound": "confound"}.items():
        rows[column] = tests[tests["null"] == null].set_index(keys)["p"].astype(float)
        if (tests["p_family"] > tests["p"]).any():
            rows[f"{column}_family"] = tests[tests["null"] == null].set_index(keys)["p_family"]
    verdicts = leading_verdicts(findings)
    left_out = [
        findings.analyses[r.analysis].compares_within(r.verdict_cohort, r.confound)
        and pd.isna(r.verdict)
        for r in verdicts.itertuples()
    ]
    order = np.lexsort(
        (-abs(verdicts["effect"].to_numpy(float)), _gravity(verdicts), np.array(left_out, bool))
    )
    removed = entangled(findings).groupby("analysis")["confound"].agg(", ".join)
    return (
        rows.reset_index()
        .merge(_predicts(findings), "left", MODEL)
        .merge(_tested(findings), "left", MODEL)
        .merge(_jointly(findings, "baseline", ["analysis"], "confounds_alone"), "left")
        .merge(_jointly(findings, "adjusted", MODEL, "confound_free"), "left")
        .merge(verdicts.iloc[order].drop_duplicates(MODEL), "left", MODEL)
        .merge(findings.table("leakage")[[*MODEL, "leaks"]], "left", MODEL)
        .assign(
            leaks=lambda table: table["leaks"].eq(True),
            carries_target=lambda table: table["analysis"].map(removed),
            beyond=beyond_confounds,
            within=[
                findings.analyses[name].scored_within(cohort) for name, _, cohort, _ in rows.index
            ],
        )
    )


def _predicts(findings: Findings) -> pd.DataFrame:
    """Return each model's answer, and the cohort that gives it: the main one, if it can."""
    tests = findings.tables["signal"]
    main = tests["cohort"] == findings.about(tests, "main_cohort")
    ranked = tests.assign(short=~tests["above_chance"], elsewhere=~main)
    best = ranked.sort_values(["short", "elsewhere", "p"]).drop_duplicates(MODEL)
    names = {"p_adjusted": "p_signal", "cohort": "signal_cohort"}
    return best[[*MODEL, "predicts", *names]].rename(columns=names)


def _tested(findings: Findings) -> pd.DataFrame:
    """Return the figure behind `predicts`, for the models whose plain one tells another story."""
    names = {"value": "tested", "ci_low": "tested_low", "ci_high": "tested_high"}
    tests = findings.main_rows("signal")[[*MODEL, *names]].rename(columns=names)
    both = findings.main_rows("metrics").merge(tests, on=MODEL).dropna(subset=[*names, "tested"])
    chance = both["metric"].map(CHANCE).astype(float)
    crosses = (both["ci_low"] > chance) != (both["tested_low"] > chance)
    apart = (both["value"] - both["tested"]).abs() > _NOTICEABLE
    return both.loc[crosses | apart, [*tests]]


def _jointly(findings: Findings, table: str, keys: list[str], name: str) -> pd.DataFrame:
    """Return a table's figure for all confounds together, or for the only one."""
    names = {"value": name, "ci_low": f"{name}_low", "ci_high": f"{name}_high"}
    rows = findings.main_rows(table)
    alone = rows.groupby(keys)["confound"].transform("size") == 1
    return rows.loc[alone | (rows["confound"] == ALL), [*keys, *names]].rename(columns=names)
