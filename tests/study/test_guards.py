import numpy as np
import pandas as pd
import pytest

from confrun.errors import InputError
from confrun.stages.context import open_run
from confrun.stages.extract import extract
from confrun.stages.guards import check_analysis, limit_problems

RANDOM = np.random.default_rng(0)
IDS = pd.Index([f"s{i:02d}" for i in range(60)], name="participant_id")
PEOPLE = pd.DataFrame(
    {
        "age": RANDOM.uniform(20, 80, 60),
        "tiv": RANDOM.normal(1500, 120, 60),
        "sex": ["F", "M"] * 30,
        "site": [*"ABC"] * 20,
        "family": [f"f{i // 2}" for i in range(60)],
    },
    IDS,
)
BRAIN = pd.DataFrame(RANDOM.normal(size=(60, 6)), IDS).add_prefix("roi")
BRAIN["constant"] = 0.1
BRAIN["volume"] = PEOPLE.tiv + RANDOM.normal(0, 15, 60)
BRAIN["thinning"] = RANDOM.normal(0, 5, 60) - PEOPLE.age


@pytest.fixture
def guard(study):
    """Return the problems of an analysis that trains on the first 40 people."""

    def problems(brain, target="age", columns="'*'", **participants):
        file = study(
            f"features: {{f: {{kind: table, tables: brain.csv, columns: [{columns}]}}}}\n"
            f"analyses: {{a: {{target: {target}, confounds: [tiv, site]}}}}",
            participants,
            people_csv=PEOPLE.to_csv(),
            brain_csv=brain.to_csv(),
        )
        with open_run(file, jobs=1) as run:
            try:
                check_analysis(run, "a", extract(run), IDS[:40], IDS[40:])
            except InputError as error:
                return str(error)
        return ""

    return problems


def test_features_that_merely_resemble_the_target_or_a_confound_pass(guard):
    assert guard(BRAIN) == ""


@pytest.mark.parametrize(
    ("target", "name", "values"),
    [
        ("age", "months", (PEOPLE.age * 12).round()),
        ("age", "born", 2020 - PEOPLE.age.round()),
        ("age", "cubed", PEOPLE.age**3),
        ("age", "AGE", BRAIN.roi0**2),
        ("sex", "code", (PEOPLE.sex == "F") + 1),
    ],
    ids=range(5),
)
def test_the_target_among_the_features_is_refused_even_by_name(guard, target, name, values):
    message = guard(BRAIN.assign(**{name: values}), target, f"'*', {name}")
    assert f"the target {target}, or a copy of it, is among the features: {name}." in message


@pytest.mark.parametrize(
    ("confound", "values"),
    [("tiv", (PEOPLE.tiv * 1000).round()), ("site", (PEOPLE.site == "B") * 1)],
    ids=["number", "indicator"],
)
def test_a_confound_among_the_features_must_be_asked_for_by_name(guard, confound, values):
    brain = BRAIN.assign(eTIV=values)
    assert f"the confound {confound}, or a copy of it, is among the features: eTIV." in guard(brain)
    assert guard(brain, columns="'*', eTIV") == ""


@pytest.mark.parametrize(
    ("first", "second", "participants", "refused"),
    [
        ("s00", "s50", {}, True),
        ("s00", "s01", {}, True),
        ("s00", "s02", {"family": "family"}, True),
        ("s00", "s01", {"family": "family"}, False),
        ("s50", "s55", {}, False),
    ],
)
def test_one_person_under_two_ids(guard, first, second, participants, refused):
    brain = BRAIN.copy()
    brain.loc[second] = brain.loc[first].round(5)
    message = guard(brain, **participants)
    assert f"{first} and {second}" in message if refused else message == ""


def test_limits(study):
    file = study(
        "features: {f: {kind: table}}\nanalyses: {a: {target: y, model: svm}, b: {target: y}}"
    )
    with open_run(file) as run:
        assert not list(limit_problems(run, "a", 8_000, {"f": 200_000}))
        assert not list(limit_problems(run, "b", 40_000, {"f": 2_500}))
        assert "at most 8,000 training people" in next(limit_problems(run, "a", 8_001, {"f": 5}))
        assert "at most 2,500 features" in next(limit_problems(run, "b", 40_000, {"f": 2_501}))
