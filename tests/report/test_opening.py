"""What the first screen says beside the verdict."""

import numpy as np
import pandas as pd
import pytest
import yaml

import confrun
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


@pytest.fixture(scope="module")
def table():
    stream = np.random.default_rng(0)
    own, site = stream.normal(size=200), np.arange(200) % 4
    features = stream.normal(size=(200, 3)) + (own + 2 * site)[:, None]
    people = pd.DataFrame(features, columns=["x1", "x2", "x3"]).rename_axis("participant_id")
    people = people.assign(y=own + site, site=np.array([*"abcd"])[site])
    return people.assign(group=np.where(people.index < 60, "patient", "control"))


@pytest.mark.filterwarnings("ignore:y is extreme")
@pytest.mark.parametrize("typo", [False, True])
def test_an_answer_that_a_typing_error_hides_shows_the_figure_behind_it(table, typo):
    y = table["y"].mask((table.index == 190) & typo, -300)
    rows = np.arange(200)
    result = confrun.cross_validate(table[["x1", "x2", "x3"]], y, cv=(rows[:100], rows[100:]))
    (row,) = result.table("summary").itertuples()
    scored = result.table("predictions")
    assert row.predicts and row.value == pytest.approx(scored["observed"].corr(scored["score"]))
    assert (row.ci_low < 0 < row.tested_low) == pd.notna(row.tested) == typo
    assert ("tested as 0." in result._repr_html_()) == typo


def test_the_first_screen_of_a_study_across_sites(table, cli, tmp_path, undrawn):
    table.to_csv(tmp_path / "all.csv")
    common = {"target": "y", "outer_folds": 4, "parameters": {"alpha": 10}, "tune": {"folds": 3}}
    gap = common | {"gap": True, "subgroups": ["group"]}
    keys = {
        "participants": {"tables": ["all.csv"]},
        "features": {"x": {"kind": "table", "columns": ["x?"]}},
        "cohorts": {"controls": {"test": {"group": ["patient"]}}},
        "analyses": {
            "plain": gap | {"confounds": ["site"]},
            "adjusted": common | {"adjust_for": ["site"]},
            "unseen": common | {"adjust_for": ["site"], "outer_folds": "site"},
            "patients": gap | {"cohort": "controls", "outer_folds": None},
        },
    }
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(keys))
    status, output = cli("report", tmp_path / "study.yaml", "--jobs", 1)
    assert status == 0 and output.count("within site") == 1, output
    assert "that is done in adjusted." in output  # a site that is left out gets no adjustment
    page = (tmp_path / "results/study/report/index.html").read_text(encoding="utf-8")
    assert page.count("within site; pooled R²") == 1
    assert "No gaps are compared for patients:" in page
