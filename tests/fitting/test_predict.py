import shutil

import numpy as np
import pandas as pd
import pytest

FEATURES = {
    "front": {"kind": "table", "tables": ["features.tsv"], "columns": ["roi_000*"]},
    "back": {"kind": "table", "tables": ["features.tsv"], "columns": ["roi_001*"]},
}
ANALYSES = {
    "strength": {"target": "strength", "correct_for": ["sex"], "correct_target": True},
    "sex": {
        "target": "sex",
        "model": "svm",
        "steps": ["pca", "correct"],
        "correct_for": ["tiv"],
        "tune": {"trials": 4},
    },
}


def edit(path, change):
    change(pd.read_csv(path, sep="\t", index_col=0)).to_csv(path, sep="\t")


@pytest.fixture
def fitted(workspace, cli):
    """Return a fitted study whose inputs are gone, and a study of the same people."""

    def make(name):
        trained, other = workspace("trained"), workspace("other")
        analyses = {name: ANALYSES[name] | {"cohort": "all", "stack": True}}
        trained.write(features=FEATURES, cohorts={"all": {"test": "25%"}}, analyses=analyses)
        assert cli("fit", trained.path)[0] == 0
        for table in trained.folder.glob("*.tsv"):
            table.unlink()
        shutil.rmtree(trained.folder / "out" / "extract")
        other.write(features=FEATURES)
        return (
            trained,
            other,
            lambda: cli("predict", trained.path, "--analysis", name, "--on", other.path),
        )

    return make


@pytest.mark.parametrize("name", ANALYSES)
def test_new_people_get_the_hold_outs_scores_and_trained_ones_are_marked(fitted, name):
    trained, other, predict = fitted(name)
    edit(other.folder / "features.tsv", lambda table: table.iloc[::-1, ::-1])
    assert predict()[0] == 0
    held, new = (
        study.table(f"{stage}/{name}/predictions")
        .set_index(["features", "participant_id"])
        .sort_index()
        for study, stage in ((trained, "fit"), (other, "predict"))
    )
    columns = ["observed", "predicted", "score", "probability"]
    pd.testing.assert_frame_equal(
        new[new.overlap.isna()][columns], held[columns], rtol=1e-5, atol=1e-6
    )
    assert set(new.overlap.dropna()) == {"training"}
    metrics = (
        other.table(f"predict/{name}/metrics").value,
        trained.table(f"fit/{name}/metrics").value,
    )
    np.testing.assert_allclose(*metrics, rtol=1e-5)


def test_one_person_without_a_target(fitted):
    trained, other, predict = fitted("sex")
    held = trained.table("fit/sex/predictions").iloc[-1]
    edit(
        other.folder / "participants.tsv",
        lambda table: table.loc[[held.participant_id]].drop(columns="sex"),
    )
    assert predict()[0] == 0
    row = other.table("predict/sex/predictions").iloc[-1]
    assert (row.predicted, row.probability) == (held.predicted, pytest.approx(held.probability))
    assert other.table("predict/sex/metrics").empty


@pytest.mark.parametrize(
    ("table", "change", "message"),
    [
        (
            "features",
            lambda t: t.rename(columns={"roi_0002": "roi_000x"}),
            "lacking roi_0002; with the extra roi_000x",
        ),
        ("participants", lambda t: t.drop(columns="sex"), "corrects for sex"),
        ("participants", lambda t: t.replace({"sex": {"M": "X"}}), "sex is X for"),
    ],
)
def test_what_differs_from_training_is_refused(fitted, table, change, message):
    _, other, predict = fitted("strength")
    edit(other.folder / f"{table}.tsv", change)
    status, output = predict()
    assert status == 2
    assert message in " ".join(output.split())
