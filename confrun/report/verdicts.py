"""Which of a model's verdicts stands for it, and the table `summary`."""

from dataclasses import replace

import numpy as np
import pandas as pd

from confrun.report.findings import MODEL, SCORED, Findings

FLAGGED = ("biased", "overcorrected")
_GRAVITY = {"biased": 0, "overcorrected": 0, "no_evidence": 2}  # no verdict lies between
_COLUMNS = "confound verdict effect effect_low effect_high p_adjusted detectable curved reason"


def with_summary(findings: Findings) -> Findings:
    """Add the table `summary`."""
    return replace(findings, tables={"summary": _summary(findings)} | findings.tables)


def with_effect_interval(verdicts: pd.DataFrame) -> pd.DataFrame:
    """Rename the effect's interval, so that it can stand beside a metric's."""
    return verdicts.rename(columns={"ci_low": "effect_low", "ci_high": "effect_high"})


def leading_verdicts(findings: Findings) -> pd.DataFrame:
    """Return one verdict for each model and confound, with its `verdict_cohort`.

    It is the main cohort's, unless that flags nothing while another cohort's flag survives a
    Bonferroni correction for the number of cohorts: a small test set must not clear a model.
    """
    verdicts = with_effect_interval(findings.tables["verdicts"])
    each = verdicts.groupby([*MODEL, "confound"], sort=False)
    main = verdicts["cohort"] == findings.about(verdicts, "main_cohort")
    firm = verdicts["p_adjusted"] * each["p_adjusted"].transform("count") <= findings.alpha
    flagged = verdicts["verdict"].isin(FLAGGED)
    ranked = verdicts.assign(
        place=each.ngroup(),
        choice=np.select([main & flagged, firm & flagged, main], [0, 1, 2], 3),
        verdict_cohort=verdicts["cohort"],
    ).sort_values(["place", "choice", "p_adjusted", "n"], ascending=[True, True, True, False])
    return ranked.drop_duplicates("place")[[*MODEL, *_COLUMNS.split(), "verdict_cohort"]]


def _summary(findings: Findings) -> pd.DataFrame:
    """Return one row per model: its main metric on its main cohort, and its gravest verdict."""
    rows = findings.on_main_cohort(findings.in_main_metric(findings.tables["metrics"]))
    rows = rows[[*SCORED, "n", "metric", "value", "ci_low", "ci_high"]]
    rows = rows.assign(p=np.nan, p_confound=np.nan).set_index([*SCORED, "metric"], drop=False)
    if findings.has("pvalues"):
        tests = findings.tables["pvalues"].set_index([*SCORED, "metric"])
        for column, null in {"p": "chance", "p_confound": "confound"}.items():
            rows[column] = tests["p"][tests["null"] == null]
    verdicts = leading_verdicts(findings)
    gravity = [_GRAVITY.get(verdict, 1) for verdict in verdicts["verdict"]]
    order = np.lexsort((-abs(verdicts["effect"].to_numpy(float)), gravity))
    return rows.reset_index(drop=True).merge(
        verdicts.iloc[order].drop_duplicates(MODEL), "left", MODEL
    )
