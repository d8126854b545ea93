"""An analysis loses only the people who lack what it needs itself."""

import numpy as np
import pandas as pd
import pytest
import yaml

import confrun
from confrun.config.load import load_study
from confrun.errors import InputError
from confrun.pipeline import fit
from confrun.pipeline.context import read_run

IDS = pd.Index([f"s{i:02d}" for i in range(80)], name="participant_id")
DX = {"target": "dx", "confounds": ["age"], "features": ["a"], "parameters": {"C": 1}}
IQ = {"target": "iq", "confounds": ["age"], "features": ["b"], "parameters": {"alpha": 1}}


@pytest.fixture
def write(tmp_path):
    """dx is empty for the first 4 people, iq for 10 from the third, and b for the last 5."""
    random = np.random.default_rng(0)
    people = pd.DataFrame(random.normal([50, 100, 0, 0], 9, (80, 4)), IDS, ["age", "iq", "a", "b"])
    people = people.assign(dx=["no", "yes"] * 40)
    people["family"] = [f"f{i // 2}" for i in range(80)]
    people.loc[IDS[:4], "dx"] = people.loc[IDS[2:12], "iq"] = people.loc[IDS[-5:], "b"] = None
    people.to_csv(tmp_path / "people.csv")

    def write(analyses, **cohorts):
        settings = {
            "participants": {"tables": "people.csv", "family": "family"},
            "features": {name: {"kind": "table", "columns": name} for name in "ab"},
            "cohorts": cohorts,
            "analyses": {name: each | {"outer_folds": 3} for name, each in analyses.items()},
            "permute": {"draws": 19, "bootstraps": 0},
            "report": {"draws": 99},
        }
        (tmp_path / "study.yaml").write_text(yaml.safe_dump(settings))
        return tmp_path / "study.yaml"

    return write


def people_of(path):
    scored = confrun.load(path).run("fit", jobs=1, quiet=True).table("fit", "predictions")
    return {name: sorted(set(ids)) for name, ids in scored.groupby("analysis")["participant_id"]}


def test_adding_an_analysis_leaves_the_other_identical_and_current(write, capsys):
    before = (
        confrun.load(write({"dx": DX})).run("fit", jobs=1, quiet=True).table("fit", "predictions")
    )
    study = confrun.load(path := write({"dx": DX, "iq": IQ})).run("match", quiet=True)
    assert fit.stored(read_run(load_study(path)))["fit/dx"]
    study.run(jobs=1)
    assert "iq leaves out 8 of everyone: iq is empty." in "".join(capsys.readouterr())
    after = study.table("fit", "predictions").query("analysis == 'dx'")
    assert after["score"].tolist() == before["score"].tolist() and len(after) == 76
    assert study.table("match", "exclusions")["participant_id"].tolist() == ["s02", "s03"]
    listed = study.table("fit", "exclusions").groupby("analysis")["participant_id"].agg(list)
    assert listed.to_dict() == {"dx": [*IDS[:4]], "iq": [*IDS[2:12], *IDS[-5:]]}
    assert study.table("report", "unscored")["n"].tolist() == [2, 8, 5]
    methods = (study.output / "report/methods.md").read_text("utf-8")
    assert "In analysis iq, we further excluded 8 participants with no value of" in methods


def test_a_cohort_does_not_inherit_what_its_sources_analyses_lose(write):
    analyses = {"iq": IQ | {"cohort": "pool"}, "dx": DX | {"cohort": "part"}}
    assert people_of(write(analyses, pool={}, part={"from": "pool"}))["dx"] == [*IDS[4:]]


def test_a_test_set_by_condition_does_not_depend_on_the_analyses(write):
    cohort = {"test": {"participant_id": [*IDS[50:75]]}}
    iq, dx = IQ | {"cohort": "c"}, DX | {"cohort": "c"}
    alone = people_of(write({"iq": iq}, c=cohort))["iq"]
    assert alone == people_of(write({"iq": iq, "dx": dx}, c=cohort))["iq"]


def test_a_drawn_split_is_shared(write):
    analyses = {"iq": IQ | {"cohort": "c"}, "dx": DX | {"cohort": "c"}}
    assert people_of(write(analyses, c={"test": "20%"})) == dict.fromkeys(analyses, [*IDS[12:-5]])


def test_an_analysis_that_loses_its_whole_test_set_is_refused(write):
    analyses = {"iq": IQ | {"cohort": "c"}, "dx": DX | {"cohort": "c"}}
    with pytest.raises(InputError, match=r"no one is left to test on in c \(no usable b\)"):
        people_of(write(analyses, c={"test": {"participant_id": [*IDS[-4:]]}}))


def test_a_column_that_one_analysis_needs_is_not_blamed_for_those_whom_all_lose(write, tmp_path):
    people = pd.read_csv(tmp_path / "people.csv", index_col=0)
    people.assign(iq=people["iq"].mask(people["b"].isna())).to_csv(tmp_path / "people.csv")
    study = confrun.load(write({"dx": DX | {"features": ["b"]}, "iq": IQ})).run("match", quiet=True)
    reasons = study.table("match", "exclusions").groupby("reason")["participant_id"].agg(list)
    assert reasons.to_dict() == {"no usable b": [*IDS[-5:]], "dx is empty": ["s02", "s03"]}
