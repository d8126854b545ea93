"""How well does each model predict? Metrics, nulls and predictions, also by subgroup."""

from typing import Any

import numpy as np
import pandas as pd

from confrun.data.metrics import POOLED, RECALL_OF
from confrun.report import wording
from confrun.report.blocks import Blocks, Cell, PageTable, Question, spread
from confrun.report.figures import charts
from confrun.report.figures.canvas import Plot
from confrun.report.findings import SCORED, Findings
from confrun.report.sections import pictures
from confrun.report.sections.bias import rank_sums
from confrun.report.sections.confusion import confusion_matrices, recall_table
from confrun.report.sections.gap import gap_tables
from confrun.report.sections.splits import set_differences, spread_over_repeats
from confrun.report.wording import METRICS, joined, mean_sd, number
from confrun.settings.targets import is_member

NULLS = {"chance": "Chance", "confound": "Confounds kept"}
SHUFFLED = {"train": "training target; refitted", "test": "test target; model fixed"}
MAX_LEVELS_ABREAST = 5
PERFORMANCE = Question(
    "Performance",
    "How well the models predict. Intervals are for the final model on new people like these.",
)
SUBGROUPS = Question(
    "Subgroups",
    "The same results, broken down by the study's subgroups. A difference between groups "
    "says nothing about any one member.",
)


@PERFORMANCE.shows("metrics", "subgroup.isna()")
def metric_tables(findings: Findings, metrics: pd.DataFrame) -> Blocks:
    """Yield every metric of whole cohorts or of subgroups, in a table for each target."""
    by_subgroup = bool(metrics["subgroup"].notna().any())
    chance = findings.table("pvalues").query("null == 'chance'")[[*SCORED, "metric", "p"]]
    metrics = metrics.assign(p=np.nan) if by_subgroup else metrics.merge(chance, "left")
    by_class = metrics["metric"].str.startswith(RECALL_OF)
    metrics, recalls = metrics[~by_class], metrics[by_class]
    parts = [findings.about(metrics, "predicted"), metrics["metric"].isin(POOLED)]
    for (target, within), rows in metrics.groupby(parts, sort=False):
        names = wording.scored_columns(findings, rows)
        names |= {"Subgroup": rows["subgroup"]} if by_subgroup else {}
        narrow = rows["metric"].nunique() > 4
        cells = (
            _metric(r, narrow, wording.p_equals(r.p) if pd.notna(r.p) else "")
            for r in rows.itertuples()
        )
        keys, values = spread(names | {"n": rows["n"]}, rows["metric"].map(METRICS), cells)
        ordered = {"n": keys.pop("n")} | {h: values[h] for h in METRICS.values() if h in values}
        caption = f"Prediction of {target}" + (" by subgroup" if by_subgroup else "")
        caption += " within each group that was left out, averaged" if within else ""
        caption += ", with 95% intervals"
        caption += " and p against chance." if rows["p"].notna().any() else "."
        if rows["p"].notna().any() and is_member(rows["analysis"].iloc[0]):
            caption += " Here p does not allow for the number of targets."
        kinds = findings.about(rows, "kind")
        if any(kind.many for kind in kinds):
            caption += " AUC and F1 are means over each class against the rest."
        if positive := [kind.levels[1] for kind in kinds if kind.classes and not kind.many]:
            caption += f" Recall and F1 are those of class {wording.listing(positive, 'or')}."
        yield PageTable(caption, keys, ordered)
    for _, rows in recalls.groupby(findings.about(recalls, "target"), sort=False):
        yield recall_table(findings, rows)


PERFORMANCE.shows("confusion")(confusion_matrices)


def _metric(row: Any, narrow: bool, note: str) -> Cell:
    """Put the note under the value, and the interval too if columns must be narrow."""
    value, *ends = (wording.measured(x, row.metric) for x in (row.value, row.ci_low, row.ci_high))
    limits = "" if pd.isna(row.ci_low) else f"[{', '.join(ends)}]"
    if narrow:
        return Cell(value, f"{limits}\n{note}".strip().replace(" ", "\u00a0"))
    return Cell(f"{value} {limits}".strip(), note)


PERFORMANCE.shows("repeats")(spread_over_repeats)
PERFORMANCE.shows("comparisons", "analysis.notna()")(set_differences)


PERFORMANCE.shows("predicted_observed")(pictures.predicted_and_observed)
PERFORMANCE.shows("roc")(pictures.roc_curves)
PERFORMANCE.shows("calibration")(pictures.calibration_curves)


@PERFORMANCE.shows("null_histograms")
def _nulls(findings: Findings, bins: pd.DataFrame) -> Blocks:
    metric = bins["metric"].map(METRICS)
    if bins["features"].nunique() == 1:
        place = {
            "panel": joined(findings.about(bins, "predicted"), metric),
            "row": bins["analysis"],
        }
    else:
        place = {"panel": joined(bins["analysis"], metric), "row": bins["features"]}
    frame = bins.assign(**place, series=bins["null"].map(NULLS))
    caption = "Performance under each null and as observed, on the people of the opening table."
    if "confound" in set(bins["null"]):
        caption += " “Confounds kept” shuffles the target but preserves its link to them."
    yield Plot("nulls", caption, charts.null_histograms, frame)


@PERFORMANCE.shows("pvalues")
def _permutations(findings: Findings, rows: pd.DataFrame) -> Blocks:
    rows = findings.in_main_metric(rows)
    yield PageTable(
        "Permutation tests of performance.",
        wording.scored_columns(findings, rows) | {"Null": rows["null"].map(NULLS)},
        {
            "Observed": [
                f"{METRICS[r.metric]} {wording.number(r.observed)}" for r in rows.itertuples()
            ],
            "p": [Cell(wording.p_value(r.p), wording.reason(r)) for r in rows.itertuples()],
            "Draws": rows["draws"],
            "Shuffled": rows["shuffled"].map(SHUFFLED).where(rows["p"].notna(), ""),
            "Can move": [f"{share:.0%}" if pd.notna(share) else "" for share in rows["movable"]],
        },
        folded=True,
    )


@SUBGROUPS.shows("metrics", "subgroup.notna() and metric in ('accuracy', 'mae')")
def _side_by_side(findings: Findings, rows: pd.DataFrame) -> Blocks:
    """Compare the levels of each column in a measure that also suits a level of one class."""
    rows = rows.join(rows["subgroup"].str.extract("(?s)(?P<column>.*?)=(?P<level>.*)"))
    plots = []
    parts = [findings.about(rows, "predicted"), "metric", "column"]
    for (target, metric, column), own in rows.groupby(parts, sort=False):
        if not 1 < own["level"].nunique() <= MAX_LEVELS_ABREAST:
            continue
        caption = f"{METRICS[metric]} for {target} by {column}, with 95% intervals."
        cells = [_metric(r, False, f"n = {r.n:,}") for r in own.itertuples()]
        yield PageTable(
            caption, *spread(wording.scored_columns(findings, own), own["level"], cells)
        )
        frame = own.assign(
            panel=own["cohort"].map(findings.cohort_name),
            row=wording.model_names(findings, own),
            series=own["level"],
        )
        name, label = f"{metric}_by_{column}", METRICS[metric]
        plots.append(Plot(name, caption, charts.forest, frame, xlabel=label, guides=()))
    yield from pictures.some_of(plots)


@SUBGROUPS.shows("subgroup_tests")
def _differences(findings: Findings, rows: pd.DataFrame) -> Blocks:
    records = list(rows.itertuples())
    caption = (
        f"The model's output ({wording.listing(rows['measure'], 'or')}) in one subgroup against "
        "another: mean ± SD, and Student's t-test, allowing for any relatives."
    )
    if len(needed := rows.dropna(subset="n_needed")):
        caption += (
            f" To find d = {needed['effect_size'].iloc[0]:g} with 80% power at α = "
            f"{findings.alpha:g}, each group needs {needed['n_needed'].iloc[0]:,.0f} people."
        )
    pairs = [
        f"{r.a} against {r.b}" + (f" (class {r.within})" if pd.notna(r.within) else "")
        for r in records
    ]
    yield PageTable(
        caption,
        wording.scored_columns(findings, rows) | {"Subgroups": pairs},
        {
            "n": [f"{r.n_a}, {r.n_b}" for r in records],
            "First": [mean_sd(r.mean_a, r.sd_a) for r in records],
            "Second": [mean_sd(r.mean_b, r.sd_b) for r in records],
            "t": rows["statistic"].map(number),
            "p": rows["p"].map(wording.p_value),
            "Cohen's d": rows["effect"].map(number),
        },
    )


SUBGROUPS.shows("gap_distributions")(pictures.gap_violins)
SUBGROUPS.shows("gaps")(pictures.gap_differences)
SUBGROUPS.shows("gaps")(gap_tables)
SUBGROUPS.shows("outcomes", "subgroup.notna()")(pictures.violins)
SUBGROUPS.shows("metrics", "subgroup.notna()")(metric_tables)
SUBGROUPS.shows("bias", "subgroup.notna()")(rank_sums)
