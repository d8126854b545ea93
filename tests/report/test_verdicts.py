"""Which verdict opens the page."""

from dataclasses import replace

import pandas as pd
import pytest

from confrun.data.target import Target
from confrun.report.findings import Description, Findings, with_summary
from confrun.report.summary import headline


def findings(*verdicts):
    """One model, whose main cohort is `own`."""
    model = {"analysis": "a", "features": "brain", "n": 50, "ci_low": -1.0, "ci_high": 1.0}
    metrics = pd.DataFrame([model | {"cohort": "own", "metric": "r", "value": 0.5}])
    rows = pd.DataFrame(verdicts, columns=["cohort", "confound", "verdict", "effect", "p_adjusted"])
    rows = rows.assign(**model, detectable=0.3, curved=False, reason=None, error_effect=0.0)
    signal = metrics.assign(p=0.01, p_adjusted=0.01, above_chance=True, predicts=True)
    tables = {"metrics": metrics, "verdicts": rows, "signal": signal}
    return with_summary(Findings("", {"a": Description("age", Target(), "own")}, tables, 0.05, 0.1))


@pytest.mark.parametrize(
    "own, other, shown",
    [
        ("no_evidence", "biased", "cv"),
        ("negligible", "unequal_errors", "cv"),
        ("unequal_errors", "biased", "cv"),
        ("biased", "biased", "own"),
        ("no_evidence", "negligible", "own"),
    ],
)
def test_another_cohorts_verdict_leads_only_with_a_graver_flag(own, other, shown):
    found = findings(("own", "tiv", own, 0.2, 0.03), ("cv", "tiv", other, 0.4, 0.01))
    assert found.tables["summary"]["verdict_cohort"].item() == shown


def test_the_largest_flag_leads_and_the_sentence_names_all():
    found = findings(
        ("own", "site", "biased", 0.2, 0.01),
        ("own", "tiv", "overcorrected", -0.4, 0.01),
        ("own", "sex", "no_evidence", 0.5, 0.5),
    )
    assert found.tables["summary"]["confound"].item() == "tiv"
    assert headline(found) == "The model of age is biased by site and is overcorrected for tiv."


def test_a_model_without_signal_says_so_before_what_was_not_tested():
    found = findings(("own", "tiv", None, None, None), ("own", "sex", "no_signal", 0.1, 0.5))
    assert headline(found) == "The model of age does not predict above chance."


def test_an_untested_confound_denies_a_clean_opening():
    found = findings(("own", "sex", "no_evidence", 0.1, 0.5), ("own", "tiv", None, None, None))
    assert headline(found) == "The model of age has no verdict on tiv."


def test_stacks_get_a_sentence_each_and_their_parts_are_counted():
    verdicts = {
        ("plain", "gm"): "biased",
        ("plain", "fa"): "no_evidence",
        ("plain", "stack"): "biased",
        ("cured", "gm"): "overcorrected",
        ("cured", "fa"): "no_evidence",
        ("cured", "stack"): "no_evidence",
    }
    each = [
        {
            name: table.assign(analysis=analysis, features=features)
            for name, table in findings(("own", "sex", verdict, 0.3, 0.01)).tables.items()
        }
        for (analysis, features), verdict in verdicts.items()
    ]
    one = findings(("own", "sex", "biased", 0.3, 0.01))
    found = replace(
        one,
        analyses=dict.fromkeys(["plain", "cured"], one.analyses["a"]),
        tables={name: pd.concat([t[name] for t in each], ignore_index=True) for name in each[0]},
    )
    assert headline(found) == (
        "The stack of plain is biased by sex. The stack of cured shows no evidence of bias by sex. "
        "Of the 4 models of single feature sets, 2 are flagged."
    )
