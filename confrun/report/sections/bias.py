"""Do the scores follow a confound? Verdicts, the rank-sum test, violins and the leakage check."""

import pandas as pd

from confrun.report import wording
from confrun.report.blocks import Blocks, Cell, PageTable, Question, spread
from confrun.report.figures import charts
from confrun.report.figures.canvas import Plot
from confrun.report.findings import Findings, with_effect_interval
from confrun.report.sections import pictures
from confrun.report.summary import verdict_cell
from confrun.report.wording import number, p_value

BIAS = Question(
    "Bias",
    "Among people with the same target, does a model's score still follow a confound? If it "
    "does, the model is biased; if it runs against a confound that regression, ComBat or "
    "adjustment took out, the model is overcorrected. A positive effect goes the way that target "
    "and confound go together; where they are not linked, the effect is a size without a "
    "sign.",
)


BIAS.shows("score_confound")(pictures.score_and_confound)


@BIAS.shows("verdicts", "effect.notna()")
def _forest(findings: Findings, rows: pd.DataFrame) -> Blocks:
    series, place = rows["cohort"].map(findings.cohort_name), wording.by_confound(findings, rows)
    frame = rows.assign(**place, series=series, value=rows["effect"])
    caption = "Each confound's effect on each model's score, with its 95% interval."
    xlabel = "Partial correlation of score and confound, given the target"
    yield Plot("bias", caption, charts.forest, frame, xlabel=xlabel)


@BIAS.shows("verdicts")
def _verdicts(findings: Findings, rows: pd.DataFrame) -> Blocks:
    rows = with_effect_interval(rows)
    yield PageTable(
        "Every verdict. p is from the partial test, and is adjusted for the number of rows. The "
        "last column tests in the same way whether the size of the errors follows the confound.",
        wording.scored_columns(findings, rows) | {"Confound": rows["confound"]},
        {
            "n": rows["n"],
            "Verdict and effect": map(verdict_cell, rows.itertuples()),
            "p": rows["p"].map(p_value),
            "Adjusted p": rows["p_adjusted"].map(p_value),
            "Errors' effect": [
                Cell(number(r.error_effect), f"adjusted {wording.p_equals(r.error_p_adjusted)}")
                if pd.notna(r.error_effect)
                else wording.NOTHING
                for r in rows.itertuples()
            ],
        },
        folded=True,
    )


@BIAS.shows("bias", "test != 'rank_sum'")
def _conditional_tests(findings: Findings, rows: pd.DataFrame) -> Blocks:
    headers = {"partial": "Partial: score and confound", "full": "Full: score and target"}
    cells = (
        Cell(wording.NOTHING, r.reason)
        if pd.notna(r.reason)
        else f"{wording.estimate(r.effect, r.ci_low, r.ci_high)}, {wording.p_equals(r.p)}"
        for r in rows.itertuples()
    )
    names = wording.scored_columns(findings, rows) | {"Confound": rows["confound"]}
    caption = (
        "Partial and full tests, unadjusted. Partial: does the score follow the confound, given "
        "the target? Full: does it follow the target, given the confound?"
    )
    yield PageTable(caption, *spread(names, rows["test"].map(headers), cells), folded=True)


@BIAS.shows("leakage")
def _leakage(findings: Findings, rows: pd.DataFrame) -> Blocks:
    failed, passed = Cell(badge="fails", tone="biased"), Cell(badge="passes", tone="no_evidence")
    yield PageTable(
        "Leakage check of the corrected or harmonised models. Each was refitted on features that "
        "were shuffled across people, and should then be neither above nor below chance. It "
        f"fails if it is clearly off, at p ≤ {rows['alpha'].iloc[0]:g}: on average, or by "
        "scattering as far as the model's own result.",
        wording.scored_columns(findings, rows),
        {
            "With shuffled features": [
                f"{wording.METRICS[r.metric]} {wording.estimate(r.value, r.ci_low, r.ci_high)}"
                for r in rows.itertuples()
            ],
            "p": rows["p"].map(p_value),
            "Check": [failed if leaks else passed for leaks in rows["leaks"]],
        },
    )


@BIAS.shows("bias", "test == 'rank_sum' and subgroup.isna()")
def rank_sums(findings: Findings, rows: pd.DataFrame) -> Blocks:
    """Tabulate rank-sum tests, of whole classes or within subgroups."""
    names = wording.scored_columns(findings, rows) | {"Confound": rows["confound"]}
    if rows["subgroup"].notna().any():
        names["Subgroup"] = rows["subgroup"]
    yield PageTable(
        f"Rank-sum tests: within a class, do {findings.words.correct} and "
        f"{findings.words.misclassified} cases differ in the confound? T is the first group's "
        "rank sum; a positive z means that it has the higher values.",
        names | {"Class": rows["group"]},
        {
            "n": rows["n"],
            "T": [
                Cell(wording.NOTHING, r.reason) if pd.notna(r.reason) else f"{r.statistic:.12g}"
                for r in rows.itertuples()
            ],
            "z": [number(z) if pd.notna(z) else "" for z in rows["z"]],
            "p": [p_value(p) if pd.notna(p) else "" for p in rows["p"]],
            "η²": [number(effect, 3) if pd.notna(effect) else "" for effect in rows["effect"]],
        },
        folded=rows["p"].isna().mean() >= 0.5,
    )


BIAS.shows("outcomes", "subgroup.isna()")(pictures.violins)
