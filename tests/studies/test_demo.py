"""`confrun demo` as it is, and through `--papers` both shipped configs, on smaller studies."""

import re
from dataclasses import replace
from functools import partial

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.stats import pearsonr, t
from sklearn.metrics import roc_auc_score

from confrun.cli import demo
from confrun.config.templates import template

COARSE = {"voxel_size": 20, "mask_voxel_size": 20}
TINY = {
    "hcp": ({"related": 40, "unrelated": 20, "parcels": 12}, {"draws": 19, "bootstraps": 20}),
    "cat12": ({"pool": 700, "sites": 1}, {"trials": 12, "outer_folds": 2, "draws": 99}),
}


@pytest.fixture(scope="module", autouse=True)
def tiny():
    studies = [
        replace(
            study,
            simulate=partial(study.simulate, **TINY[study.name][0], **COARSE),
            budgets=TINY[study.name][1],
        )
        for study in demo.PAPERS
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(demo, "PAPERS", studies)
        yield


@pytest.fixture(scope="module")
def finished(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "new folder"
    status, output = cli("demo", folder, "--papers", "--jobs", 1)
    assert status == 0, output
    return folder, output


@pytest.fixture
def hcp(finished, study_at):
    return study_at(finished[0] / "hcp_strength.yaml")


@pytest.fixture
def cat12(finished, study_at):
    return study_at(finished[0] / "cat12_sex.yaml")


def test_the_demo_names_two_reports_that_say_they_are_simulated(finished, hcp, cat12):
    for study in (hcp, cat12):
        page = study.results / "report/index.html"
        assert str(page) in finished[1]
        assert "simulated" in page.read_text(encoding="utf-8")


def test_many_models_are_counted_for_each_analysis(finished, hcp):
    models = hcp.table("report/tables/summary", analysis="sex")
    (line,) = [line for line in finished[1].splitlines() if line.startswith("sex  ")]
    assert line.split()[1:4] == [str(models["predicts"].sum()), "of", "6"]


def test_the_demo_ends_with_a_bias_and_its_cure(cli, tmp_path):
    status, output = cli("demo", tmp_path, "--jobs", 1)
    lines = [line for line in output.splitlines() if ": done in " not in line]
    assert status == 0 and len(lines) <= 15
    verdicts = dict(re.findall(r"(?m)^(\w+) +yes, AUC .* tiv: (\w+)", output))
    assert verdicts == {"plain": "biased", "corrected": "overcorrected", "adjusted": "no_evidence"}
    assert lines[-1] == f"Report: {tmp_path / 'results/remedies/report/index.html'}"


def test_hcp_has_every_feature_and_drops_the_incomplete(hcp):
    counts = {"gray_matter": 155, "white_matter": 48, "resting_state": 66, "left_hand": 195}
    assert {name: len(hcp.table(f"extract/{name}/features")) for name in counts} == counts
    roles = hcp.table("match/members")["role"].value_counts().to_dict()
    assert roles == {"train": 40, "test": 20}
    assert len(hcp.table("match/exclusions")) == 5


def test_hcp_recovers_the_planted_fa(hcp):
    root = hcp.path.parent / "hcp"
    atlas = nib.load(root / "atlases/JHU-ICBM-labels-1mm.nii.gz").get_fdata()
    ids = hcp.table("extract/white_matter/participants")["participant_id"][:3]
    maps = [nib.load(root / f"tbss/FA/{name}_FA_to_target.nii.gz").get_fdata() for name in ids]
    planted = [[fa[atlas == label].mean() for label in range(1, 49)] for fa in maps]
    found = np.load(hcp.results / "extract/white_matter/values.npy")[:3]
    np.testing.assert_allclose(found, planted, atol=0.02)


def test_hcp_predicts_strength_through_sex(hcp):
    stack = {"cohort": "hcp", "features": "stack"}
    assert hcp.metric("sex", "auc", **stack) > 0.8
    # R² on 20 people is mostly noise, so ask how well predicted strength tells the sexes apart.
    sex = pd.read_csv(hcp.path.parent / "hcp/unrestricted.csv", dtype=str, index_col=0)["Gender"]
    sex.index = sex.index.astype(str)
    auc = {}
    for name in ("strength", "strength_corrected"):
        rows = hcp.table(f"fit/{name}/predictions", **stack)
        auc[name] = roc_auc_score(sex[rows["participant_id"]] == "M", rows["score"])
    assert auc["strength"] > 0.8 > auc["strength_corrected"]
    assert len(hcp.table("permute/strength/pvalues", metric="r2")) == 6


def test_cat12_is_biased_unless_matched_on_tiv(cat12):
    members = cat12.table("match/members").groupby("cohort")["participant_id"].agg(set)
    assert len(members["AM"]) == len(members["ATM"])
    assert not members["AM"] & members["ATM"]
    assert (len(members["sample_a"]), len(members["sample_b"])) == (115, 87)
    opening = cat12.table("report/tables/summary").set_index("analysis")["verdict"].to_dict()
    assert opening == {
        "AM": "biased",
        "AM_cr": "overcorrected",
        "ATM": "no_evidence",
        "ATM_cr": "no_evidence",
    }
    assert abs(cat12.verdict("ATM", "tiv").effect) < cat12.verdict("AM", "tiv").effect
    accuracy = {name: cat12.metric(name, "accuracy") for name in ("AM", "AM_cr", "ATM")}
    assert accuracy["AM_cr"] < min(accuracy["AM"], accuracy["ATM"])
    tests = cat12.table("permute/AM_cr/pvalues", metric="auc", null="chance")
    assert tests["p"][tests["cohort"] != "cv"].notna().all()  # an SVM is not refitted by default


def test_cat12_has_the_papers_groups_and_words(cat12):
    people = pd.read_csv(cat12.path.parent / "cat12/participants.tsv", sep="\t", index_col=0)
    scored = cat12.table("fit/AM/predictions", cohort="sample_a").set_index("participant_id")
    right = (scored["observed"] == scored["predicted"]).groupby(people["identity"]).mean()
    shown = cat12.table(
        "report/tables/metrics", analysis="AM", cohort="sample_a", metric="accuracy"
    )
    shown = shown.set_index("subgroup")["value"]
    np.testing.assert_allclose(shown[[*("identity=" + right.index)]], right)
    whole = cat12.table("report/tables/contrasts", cohort="AM", side="all", column="tiv").iloc[0]
    assert whole["n_a"] + whole["n_b"] == len(cat12.table("match/members", cohort="AM"))
    assert whole[["sd_a", "sd_b", "p"]].notna().all()
    groups = cat12.table("report/tables/groups", cohort="sample_b", by="group", column="tiv")
    assert sorted(groups["n"]) == [17, 19, 22, 29]
    report = cat12.results / "report"
    texts = [p.read_text("utf-8") for p in [*report.glob("*.*"), *report.glob("figures/*.svg")]]
    assert not any("misclassified" in text for text in texts)
    assert sum("sex incongruent" in text for text in texts) > 1


def test_hcp_sets_age_against_strength(hcp):
    tables = [
        pd.read_csv(hcp.path.parent / f"hcp/{n}restricted.csv", index_col=0) for n in ("", "un")
    ]
    people = pd.concat(tables, axis=1).loc[hcp.table("match/members")["participant_id"].astype(int)]
    row = hcp.table("report/tables/correlations", side="all", confound="Age_in_Yrs").iloc[0]
    both = people[["Age_in_Yrs", "Strength_Unadj"]]
    r, products = pearsonr(*both.to_numpy().T).statistic, (both - both.mean()).prod(axis=1)
    sums = products.groupby(people["Family_ID"]).sum()
    effect = max(sums @ sums / (products @ products), 1)
    statistic = abs(r) * np.sqrt((len(both) - 2) / (1 - r**2) / effect)
    p = 2 * t.sf(statistic, min(len(both) - 2, len(sums) - 1))
    np.testing.assert_allclose([row["r"], row["p"]], [r, p])


def test_a_second_demo_keeps_the_users_edits(finished, hcp):
    edited = hcp.path.read_text(encoding="utf-8") + "# a note\n"
    hcp.path.write_text(edited, encoding="utf-8")
    said = []
    assert hcp.path in demo.prepare(finished[0], demo.PAPERS, said.append)
    assert not said
    assert hcp.path.read_text(encoding="utf-8") == edited


@pytest.mark.parametrize("name", ["hcp/notes.txt", "cat12", "cat12_sex.yaml"])
def test_the_demo_writes_nothing_beside_a_strangers_file_of_its_name(cli, tmp_path, name):
    mine = tmp_path / name
    mine.parent.mkdir(exist_ok=True)
    mine.write_text("mine")
    status, output = cli("demo", tmp_path, "--papers")
    assert status == 2
    assert "Name another folder" in output
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [mine]
    assert mine.read_text() == "mine"


def leaves(value, place=()):
    if not isinstance(value, dict):
        return {(place, repr(value))}
    return set().union(*(leaves(item, (*place, key)) for key, item in value.items()))


def test_only_the_folder_and_the_budgets_differ_from_the_shipped_configs():
    for study in demo.PAPERS:
        shipped, used = map(yaml.safe_load, (template(study.name), study.study_text()))
        changed = {place[-1] for place, _ in leaves(shipped) ^ leaves(used)}
        assert changed == {"root", "simulated", *study.budgets}


def test_without_the_diffusion_extra_ready_maps_are_read(hcp, study_at, tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "find_spec", lambda name: None)
    settings = yaml.safe_load(demo.PAPERS[0].study_text())
    white = settings["features"]["white_matter"]
    assert white["kind"] == "regions"
    reduced = {
        "root": str(hcp.path.parent / "hcp"),
        "participants": settings["participants"],
        "features": {"white_matter": white},
    }
    ready = study_at(tmp_path / "ready.yaml").save(reduced).run("extract")
    values = [np.load(study.results / "extract/white_matter/values.npy") for study in (ready, hcp)]
    np.testing.assert_allclose(*values, atol=0.03)
