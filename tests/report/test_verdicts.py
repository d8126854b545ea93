"""Which verdict opens the page."""

import pandas as pd
import pytest

from confrun.report.findings import Findings, Model
from confrun.report.summary import headline
from confrun.report.verdicts import with_summary


def findings(*verdicts):
    """One model, whose main cohort is `own`."""
    model = {"analysis": "a", "features": "brain", "n": 50, "ci_low": -1.0, "ci_high": 1.0}
    metrics = pd.DataFrame([model | {"cohort": "own", "metric": "r2", "value": 0.5}])
    rows = pd.DataFrame(verdicts, columns=["cohort", "confound", "verdict", "effect", "p_adjusted"])
    rows = rows.assign(**model, detectable=0.3, curved=False, reason=None)
    tables = {"metrics": metrics, "verdicts": rows}
    return with_summary(Findings("", {"a": Model("age", None, "own")}, tables, alpha=0.05))


@pytest.mark.parametrize("p, shown", [(0.02, ["biased", "cv"]), (0.03, ["no_evidence", "own"])])
def test_another_cohorts_flag_leads_only_if_it_survives_their_number(p, shown):
    found = findings(("own", "tiv", "no_evidence", 0.2, 0.3), ("cv", "tiv", "biased", 0.4, p))
    assert found.tables["summary"][["verdict", "verdict_cohort"]].iloc[0].tolist() == shown


def test_the_largest_flag_leads_and_the_sentence_names_all():
    found = findings(
        ("own", "site", "biased", 0.2, 0.01),
        ("own", "tiv", "overcorrected", -0.4, 0.01),
        ("own", "sex", "no_evidence", 0.5, 0.5),
    )
    assert found.tables["summary"]["confound"].item() == "tiv"
    assert headline(found) == "The model of age is biased by site and is overcorrected for tiv."


def test_an_untested_confound_denies_a_clean_opening():
    found = findings(("own", "sex", "no_evidence", 0.1, 0.5), ("own", "tiv", None, None, None))
    assert headline(found) == "The model of age has no verdict on tiv."
