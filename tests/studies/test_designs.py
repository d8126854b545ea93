"""The designs that papers use, on real data, against plain scikit-learn on the same folds."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

GROUPS = {0: "control", 1: "autism", 2: "Asperger"}
SCORES = ["AGE_AT_SCAN", "FIQ", "VIQ", "PIQ"]
THICKNESS = [f"{side}.aparc_table_thickness.tsv" for side in ("lh", "rh")]
PERMUTE = {"draws": 19, "bootstraps": 0, "nulls": ["chance"]}


def refitted(study, analysis, rows, X, y, model):
    """Yield each fold's rows, its model with the chosen penalty, and its prepared features."""
    chosen = study.table(f"fit/{analysis}/parameters", features=rows["features"].iloc[0])
    chosen = chosen[chosen["target"] == y.name] if "target" in chosen else chosen
    for (repeat, fold), held in rows.set_index("participant_id").groupby(["repeat", "fold"]):
        train = rows.loc[(rows["repeat"] == repeat) & (rows["fold"] != fold), "participant_id"]
        (penalty,) = chosen[chosen["split"] == f"outer{fold}"].itertuples()
        filled = X.fillna(X.loc[train].mean())
        mean, sd = filled.loc[train].mean(), filled.loc[train].std(ddof=0)
        clipped = pd.DataFrame(
            np.clip(filled.to_numpy(), *np.array([mean - 3 * sd, mean + 3 * sd])), X.index
        )
        scaler = StandardScaler().fit(clipped.loc[train])
        model.set_params(**{penalty.parameter: penalty.value})
        model.fit(scaler.transform(clipped.loc[train]), y[train])
        yield held, model, scaler.transform(clipped.loc[held.index])


@pytest.fixture(scope="module")
def abide_tables(real_data):
    folder = real_data / "abide"
    people = pd.read_csv(folder / "Phenotypic_V1_0b_preprocessed1.csv", na_values=[-9999])
    people = people[people["FILE_ID"] != "no_filename"].set_index("FILE_ID")
    sides = [pd.read_csv(folder / name, sep="\t", index_col=0) for name in THICKNESS]
    return people, pd.concat(sides, axis=1).filter(like="_thickness").replace(0, np.nan)  # failed


@pytest.fixture(scope="module")
def abide(real_data, study_at, tmp_path_factory):
    design = {"confounds": ["SITE_ID"], "outer_folds": 3, "repeats": 2, "tune": {"folds": 2}}
    settings = {
        "root": str(real_data / "abide"),
        "participants": {
            "tables": ["Phenotypic_V1_0b_preprocessed1.csv"],
            "id": "FILE_ID",
            "missing": {"FILE_ID": ["no_filename"]}
            | {column: [-9999] for column in ("DSM_IV_TR", *SCORES[1:])},
            "recode": {"DSM_IV_TR": GROUPS | {3: "other", 4: "other"}},
        },
        "features": {"cortex": {"kind": "table", "tables": THICKNESS, "columns": ["*_thickness"]}},
        "cohorts": {"three": {"where": {"DSM_IV_TR": [*GROUPS.values()]}}},
        "analyses": {
            "groups": {"cohort": "three", "target": "DSM_IV_TR", **design},
            "scores": {"target": ["AGE_AT_SCAN", "?IQ"], **design},
        },
        "permute": PERMUTE,
        "report": {"draws": 399},
    }
    return study_at(tmp_path_factory.mktemp("abide") / "abide.yaml").save(settings).run()


def test_three_diagnostic_groups_equal_multinomial_regression(abide, abide_tables):
    people, X = abide_tables
    y, rows = people["DSM_IV_TR"].map(GROUPS).dropna(), abide.table("fit/groups/predictions")
    assert sorted(rows["participant_id"]) == sorted([*y.index] * 2)
    aucs, model = [], LogisticRegression(tol=1e-9, solver="newton-cholesky")
    for held, fitted, test in refitted(abide, "groups", rows, X, y, model):
        expected, scores = fitted.predict_proba(test), held[[f"score_{k}" for k in fitted.classes_]]
        np.testing.assert_allclose(expit(scores), expected, atol=1e-5)
        aucs.append(roc_auc_score(y[held.index], expected, multi_class="ovr"))
    assert abide.metric("groups", "auc") == pytest.approx(np.mean(aucs), abs=1e-4)
    assert abide.verdict("groups", "SITE_ID").verdict == "biased"


@pytest.mark.parametrize("target", SCORES)
def test_age_and_each_iq_equal_ridge_on_their_own_people(abide, abide_tables, target):
    people, X = abide_tables
    y, rows = people[target].dropna(), abide.table("fit/scores/predictions", target=target)
    assert sorted(rows["participant_id"]) == sorted([*y.index] * 2)
    correlations = []
    for held, fitted, test in refitted(abide, "scores", rows, X, y, Ridge()):
        np.testing.assert_allclose(held["predicted"], fitted.predict(test), rtol=1e-6)
        correlations.append(held["predicted"].corr(y))
    found = abide.metric("scores", "r", target=target)
    assert found == pytest.approx(np.mean(correlations))
    p = abide.table("permute/scores/pvalues", target=target, metric="r").iloc[0]
    assert p["p"] <= p["p_family"] <= (0.05 if target == "AGE_AT_SCAN" else 1)


def test_stroke_severity_equals_ridge_and_has_a_learning_curve(real_data, study_at, tmp_path):
    folder, images = real_data / "stroke", "lesions/bwsr{id}_lesion.nii.gz"
    people = pd.read_csv(folder / "participants.tsv", sep="\t", index_col=0).dropna(subset="nihss")
    people = people[[(folder / images.format(id=each)).exists() for each in people.index]].head(60)
    people.to_csv(tmp_path / "people.tsv", sep="\t")
    atlas = "ArterialAtlas136.nii.gz"
    settings = {
        "root": str(folder),
        "participants": {"tables": [str(tmp_path / "people.tsv")]},
        "features": {
            "voxels": {"kind": "voxels", "images": images, "mask": atlas, "voxel_size": 8},
            "regions": {"kind": "regions", "images": images, "atlas": atlas},
        },
        "analyses": {"severity": {"target": "nihss", "outer_folds": 3, "learning_curve": True}},
        "permute": PERMUTE,
    }
    study = study_at(tmp_path / "stroke.yaml").save(settings).run()
    for name in settings["features"]:
        ids = study.table(f"extract/{name}/participants")["participant_id"]
        X = pd.DataFrame(np.load(study.results / f"extract/{name}/values.npy"), ids, dtype=float)
        rows = study.table("fit/severity/predictions", features=name)
        for held, fitted, test in refitted(study, "severity", rows, X, people["nihss"], Ridge()):
            np.testing.assert_allclose(held["predicted"], fitted.predict(test), rtol=1e-4)
        curve = study.table("report/tables/learning_curve", features=name, measure="r")
        assert len(curve) > 1 and curve["train_n"].iloc[-1] == 40
        whole = study.metric("severity", "r", features=name)
        assert curve["value"].iloc[-1] == pytest.approx(whole)
