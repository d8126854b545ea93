"""What the first screen says beside the verdict."""

import pandas as pd
import pytest

from confrun.inference.audit import beyond_confounds
from confrun.report.evidence.cohorts import _unmet


def test_only_a_sound_model_with_an_interval_above_chance_is_beyond_its_confounds():
    rows = [
        ("auc", 0.55, True, False, True),
        ("auc", 0.45, True, False, False),
        ("r", 0.05, True, False, True),
        ("r", 0.05, False, False, False),
        ("r", 0.05, True, True, False),
        ("r", None, True, False, False),
    ]
    table = pd.DataFrame(rows, columns=["metric", "confound_free_low", "predicts", "leaks", "yes"])
    table["confound_free"] = table["confound_free_low"] + 0.1
    assert beyond_confounds(table).tolist() == table["yes"].tolist()


def test_one_narrow_pass_among_many_models_is_not_beyond_the_confounds():
    lows = pd.DataFrame({"confound_free_low": [0.01, 0.2, *[-0.1] * 8]})
    table = lows.assign(confound_free=lows + 0.1, metric="r", predicts=True, leaks=False)
    assert beyond_confounds(table[:3]).tolist() == [True, True, False]
    assert beyond_confounds(table).tolist() == [False, True, *[False] * 8]


@pytest.mark.parametrize(
    "rule, words",
    [
        ({"in": ["a", "b"]}, "x is not a or b"),
        ({"not": ["a"]}, "x is a"),
        ({"not": None}, "x is on the exclusion list"),
        ({"min": 18, "max": 65}, "x is below 18, or above 65"),
    ],
)
def test_the_flow_says_what_is_true_of_the_people_who_leave(rule, words):
    assert _unmet("x", rule) == words
