"""The few lines with which a report's command ends."""

import pandas as pd

from confrun.cli.answers import MAX_MODELS, answers

MODEL = {"analysis": "a", "target": "age", "features": "gm"}
ROW = MODEL | {"metric": "r", "value": 0.5, "ci_low": 0.4, "ci_high": 0.6, "predicts": True}
ROW |= {"leaks": False, "confound_free": 0.1, "beyond": False, "confound": "site"}
ROW |= {"verdict": "biased", "effect": 0.3, "effect_low": 0.2, "effect_high": 0.4}
ROW |= {
    "cohort": "cv",
    "signal_cohort": "cv",
    "verdict_cohort": "cv",
    "within": None,
    "tested": None,
}
FLAGS = [("site", "biased"), ("site", "biased"), ("sex", "unequal_errors"), ("tiv", "no_evidence")]
VERDICTS = pd.DataFrame(FLAGS, columns=["confound", "verdict"]).assign(**MODEL)


def test_a_model_names_each_of_its_flagged_confounds_once():
    other = ROW | {"features": "wm", "confound": None, "confound_free": None, "predicts": False}
    assert answers(pd.DataFrame([ROW, other]), VERDICTS).to_numpy().tolist() == [
        [
            *("a", "gm", "yes, r 0.50 [0.40, 0.60]", "unproven, r 0.10"),
            "site: biased 0.30 [0.20, 0.40]; sex: unequal_errors",
        ],
        ["a", "wm", "no, r 0.50 [0.40, 0.60]", "n/a", "not audited"],
    ]


def test_many_models_are_counted_and_one_that_leaks_does_not_predict():
    clean = ROW | {"verdict": "no_evidence"}
    rows = [
        ROW,
        *(clean | {"target": str(i), "leaks": i == 0, "beyond": i > 0} for i in range(MAX_MODELS)),
    ]
    assert answers(pd.DataFrame(rows), VERDICTS).to_numpy().tolist() == [
        ["a", "12 of 13; leaks in 1", "11 of 13", "site: biased in 1; sex: unequal_errors in 1"]
    ]


def test_an_answer_says_what_it_rests_on_where_the_figure_beside_it_does_not():
    row = ROW | {"signal_cohort": "big", "verdict_cohort": "big", "within": "site"}
    row |= {"tested": 0.2, "tested_low": 0.1, "tested_high": 0.3}
    _, predicts, _, leans = answers(pd.DataFrame([row]), VERDICTS[:1]).iloc[0]
    assert predicts == "yes (on big), r 0.50 [0.40, 0.60] within site, tested as 0.20 [0.10, 0.30]"
    assert leans == "site: biased 0.30 [0.20, 0.40] (on big)"
