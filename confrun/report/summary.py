"""The top of the page: one sentence, one row per model, and what must not be missed."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from confrun.report import wording
from confrun.report.blocks import Cell, Note, Table, tabulate
from confrun.report.findings import MODEL, SCORED, Findings
from confrun.report.wording import listing, number

FLAGGED = ("biased", "overcorrected")
_GRAVITY = {"biased": 0, "overcorrected": 1, "no_evidence": 3}  # untested lies between
_VERDICT = "confound verdict effect effect_low effect_high p_adjusted detectable curved reason"


def with_summary(findings: Findings) -> Findings:
    """Add the table `summary`."""
    return replace(findings, tables={"summary": _summary(findings)} | findings.tables)


def _summary(findings: Findings) -> pd.DataFrame:
    """Return one row per model: its main metric on its main cohort, and its gravest verdict."""
    rows = findings.on_main_cohort(findings.in_main_metric(findings.tables["metrics"]))
    rows = rows[[*SCORED, "n", "metric", "value", "ci_low", "ci_high"]]
    rows = rows.assign(p=np.nan, p_confound=np.nan).set_index([*SCORED, "metric"], drop=False)
    if findings.has("pvalues"):
        for column, null in {"p": "chance", "p_confound": "confound"}.items():
            tests = findings.tables["pvalues"].loc[lambda t, null=null: t["null"] == null]
            rows[column] = tests.set_index([*SCORED, "metric"])["p"]
    verdicts = with_effect_interval(findings.tables["verdicts"])
    verdicts = verdicts.assign(
        gravity=[_GRAVITY.get(verdict, 2) for verdict in verdicts["verdict"]],
        size=-verdicts["effect"].astype(float).abs(),
    )
    gravest = verdicts.sort_values(["gravity", "size"], kind="stable").drop_duplicates(SCORED)
    return rows.reset_index(drop=True).merge(gravest[[*SCORED, *_VERDICT.split()]], "left", SCORED)


def with_effect_interval(verdicts: pd.DataFrame) -> pd.DataFrame:
    """Rename the effect's interval, so that it can stand beside a metric's."""
    return verdicts.rename(columns={"ci_low": "effect_low", "ci_high": "effect_high"})


def headline(findings: Findings) -> str:
    """Say in one sentence what the verdicts come to."""
    rows = findings.tables["summary"]
    verdicts = findings.on_main_cohort(findings.tables["verdicts"])
    states = rows["verdict"].astype(object).fillna("untested").where(rows["confound"].notna(), "")
    predicates = {
        "biased": ("is biased by {}", "are biased by {}"),
        "overcorrected": ("is overcorrected for {}", "are overcorrected for {}"),
        "no_evidence": ("shows no evidence of bias by {}", "show no evidence of bias by {}"),
        "untested": ("has no verdict on {}", "have no verdict on {}"),
        "": (
            "was not audited, as it names no confound",
            "were not audited, as they name no confound",
        ),
    }
    clauses = []
    for state, forms in predicates.items():
        if count := int((states == state).sum()):
            found = rows.loc[states == state, MODEL].merge(verdicts)
            names = found["confound"][found["verdict"].astype(object).fillna("untested") == state]
            clauses.append((count, forms[count > 1].format(listing(names, "or"))))
    targets = listing(model.target for model in findings.analyses.values())
    if len(rows) == 1:
        sentence = f"the model of {targets} {clauses[0][1]}"
    elif len(clauses) == 1:
        sentence = f"{'both' if len(rows) == 2 else f'all {len(rows)}'} models of {targets} "
        sentence += clauses[0][1]
    else:
        sentence = f"of {len(rows)} models of {targets}, "
        sentence += listing(f"{count} {predicate}" for count, predicate in clauses)
    return wording.opening("in these simulated data, " * findings.simulated + f"{sentence}.")


def verdict_cell(row: Any, remark: str = "") -> Cell:
    """Show a verdict with its size and interval, which it never goes without."""
    if pd.isna(row.confound):
        return Cell(badge="not audited")
    size = wording.estimate(row.effect, row.effect_low, row.effect_high)
    notes = [wording.reason(row)]
    if row.verdict == "no_evidence":
        notes.append(f"could detect {number(row.detectable)}")
    if row.curved is True or row.curved is np.True_:
        notes.append("U-shaped")
    known = pd.notna(row.verdict)
    return Cell(
        size if pd.notna(row.effect) else "",
        "; ".join(filter(None, [*notes, remark])),
        row.verdict.replace("_", " ") if known else wording.NOTHING,
        row.verdict if known else "",
    )


def overview(findings: Findings) -> Table:
    """Return the table under the headline."""
    rows = findings.tables["summary"]
    records = list(rows.itertuples())
    mixed = rows["metric"].nunique() > 1
    names = rows["metric"].map(wording.METRICS)
    columns: dict[str, Any] = {
        "Scored on": [f"{wording.cohort_name(r.cohort)} (n = {r.n:,})" for r in records],
        "Performance" if mixed else names.iloc[0]: [
            f"{name.replace('Balanced accuracy', 'BA')} " * mixed
            + wording.estimate(r.value, r.ci_low, r.ci_high)
            for name, r in zip(names, records, strict=True)
        ],
    }
    state = findings.about(rows, "permutations")
    if state.notna().any():
        spelt = rows["p"].map(wording.p_value)
        columns["p (chance)"] = spelt.where(state == "current", state)
    if rows["p_confound"].notna().any():
        columns["p (confounds)"] = rows["p_confound"].map(wording.p_value)
    columns["Confound"] = rows["confound"].astype(object).fillna("none")
    columns["Verdict and effect"] = [verdict_cell(r, _elsewhere(findings, r)) for r in records]
    caption = (
        "Brackets hold 95% intervals. "
        + "BA is balanced accuracy. " * mixed
        + "p (chance) asks whether the model beats guessing. " * ("p (chance)" in columns)
        + "p (confounds) asks whether it knows more than its confounds do. "
        * ("p (confounds)" in columns)
        + "The effect is the partial correlation of score and confound, given the target: 0 is "
        f"none and 1 is total. Each row shows the model's gravest verdict, at α = "
        f"{findings.alpha:g}. No evidence of bias is not proof of none."
    )
    return tabulate("summary", caption, wording.model_columns(findings, rows), columns)


def notices(findings: Findings) -> Iterator[Note]:
    """Yield what changes how the overview is read."""
    states = {
        "missing": "Permutations are missing for {}, so no p-value of performance and no weights "
        "are shown. Run “confrun permute”, then “confrun report”.",
        "stale": "The permutations of {} are stale: they belong to other settings or data, so "
        "none of their numbers is shown. Run “confrun permute”, then “confrun report”.",
    }
    for state, text in states.items():
        if names := [k for k, model in findings.analyses.items() if model.permutations == state]:
            yield Note(text.format(listing(names)))
    if findings.has("pvalues"):
        tests = findings.on_main_cohort(findings.in_main_metric(findings.tables["pvalues"]))
        for (null, reason), rows in tests.groupby(["null", "reason"], sort=False):
            yield Note(f"The {null} null is n/a for {listing(rows['analysis'])}: {reason}.")
    if findings.has("leakage") and len(failed := findings.tables["leakage"].query("leaks")):
        yield Note(
            f"The leakage check failed for {listing(wording.model_names(findings, failed))}: the "
            "correction itself lets the model read the target, so its performance is no evidence "
            "about the brain."
        )
    if findings.has("flags") and findings.tables["flags"]["duplicates"].any():
        yield Note("Some people have identical features under two ids; see “People”.")


def _elsewhere(findings: Findings, row: Any) -> str:
    """Name the model's other flagged verdicts, which its one row would otherwise hide."""
    verdicts = findings.tables["verdicts"]
    own = verdicts[(verdicts["analysis"] == row.analysis) & (verdicts["features"] == row.features)]
    own = own[own["verdict"].isin(FLAGGED)]
    here = own[(own["cohort"] == row.cohort) & (own["confound"] != row.confound)]
    remarks = [f"also {r.verdict}: {r.confound} {number(r.effect)}" for r in here.itertuples()]
    for verdict, others in own[own["verdict"] != row.verdict].groupby("verdict"):
        if cohorts := [wording.cohort_name(c) for c in others["cohort"] if c != row.cohort]:
            remarks.append(f"{verdict} on {listing(cohorts)}")
    return "; ".join(remarks)
