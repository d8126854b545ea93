"""Sex and age from the real CAT12 volumes of IXI, against what plain scikit-learn finds."""

import pandas as pd
import pytest

SEX = {"target": "sex", "confounds": ["tiv"]}
MATCH = {"between": "sex", "within": {"age": 1, "tiv": "3%"}}


@pytest.fixture(scope="module")
def ixi(real_data, study_at, tmp_path_factory):
    settings = {
        "root": str(real_data / "ixi"),
        "participants": {"tables": ["*_participants.csv", "*_rois.csv"], "id": "participant_id"},
        "features": {"gray_matter": {"kind": "table", "columns": ["*_GM_Vol"]}},
        "cohorts": {"matched": {"match": MATCH}},
        "analyses": {
            "sex": SEX,
            "sex_corrected": {**SEX, "correct_for": ["tiv"]},
            "matched": {**SEX, "cohort": "matched"},
            "matched_corrected": {**SEX, "cohort": "matched", "correct_for": ["tiv"]},
            "age": {"target": "age", "confounds": ["sex"]},
        },
        "permute": {"draws": 19, "bootstraps": 0, "nulls": ["chance"]},
    }
    return study_at(tmp_path_factory.mktemp("ixi") / "ixi.yaml").save(settings).run()


def test_everyone_and_every_volume_is_read(ixi):
    assert len(ixi.table("extract/gray_matter/participants")) == 447
    assert len(ixi.table("extract/gray_matter/features")) == 142


def test_sex_in_everyone_is_accurate_and_biased(ixi):
    assert ixi.metric("sex", "accuracy") == pytest.approx(0.8, abs=0.04)
    assert ixi.table("permute/sex/pvalues", metric="accuracy")["p"].item() == 1 / 20
    verdict = ixi.verdict("sex", "tiv")
    assert verdict.verdict == "biased"
    assert verdict.effect > 0.5


def test_matching_removes_the_bias_and_much_of_the_accuracy(ixi):
    assert 0.55 <= ixi.metric("matched", "accuracy") <= 0.72
    assert abs(ixi.verdict("matched", "tiv").effect) <= 0.25


def test_pairs_are_many_and_within_the_calipers(ixi, real_data):
    people = pd.merge(
        *(
            pd.concat(pd.read_csv(path, dtype={"participant_id": str}) for path in paths)
            for paths in (
                real_data.glob("ixi/*_participants.csv"),
                real_data.glob("ixi/*_rois.csv"),
            )
        )
    )
    pairs = ixi.table("match/members", cohort="matched").merge(people).groupby("pair")
    assert len(pairs) >= 69
    assert (pairs["sex"].agg(sorted).map(tuple) == (0, 1)).all()
    assert (pairs["age"].max() - pairs["age"].min()).max() <= 1
    assert (pairs["tiv"].max() / pairs["tiv"].min()).max() <= 1.03


def test_correcting_for_tiv_costs_accuracy_only_without_matching(ixi):
    assert ixi.metric("sex_corrected", "accuracy") < ixi.metric("sex", "accuracy") - 0.1
    assert ixi.metric("matched_corrected", "accuracy") >= 0.55


def test_ridge_predicts_age(ixi):
    assert ixi.metric("age", "r2") == pytest.approx(0.74, abs=0.03)
