"""The figures' tables say what the tests and the metrics say."""

import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats

import confrun
from confrun.phantom.tables import simulate_tables
from confrun.report import binning


def predictions(levels, n=240):
    """Scores that follow tiv and the site, on a scale of their own in each fold."""
    rng = np.random.default_rng(1)
    target, fold = rng.integers(2, size=n) if levels else rng.normal(size=n), np.arange(n) % 4
    tiv, site = 1400 + 80 * target + rng.normal(0, 100, n), rng.choice(["a", "b", "c"], n)
    score = target + tiv / 150 + (site == "c") + rng.normal(size=n)
    score = (score - score.mean()) * (1 + 3 * fold) + 10 * fold
    return target, score, pd.DataFrame({"tiv": tiv, "site": site}), fold


def audited(levels, **settings):
    target, score, confounds, fold = predictions(levels)
    given = {"predicted": None, "score": score} if levels else {"predicted": score}
    observed = np.array(levels)[target] if levels else target
    return confrun.audit(observed, confounds=confounds, fold=fold, draws=19, **given, **settings)


@pytest.mark.parametrize("levels", [None, ["F", "M"]])
def test_the_people_in_the_picture_have_the_verdicts_effect(levels):
    tables = audited(levels, points=True)
    people = tables["score_confound"].query("confound == 'tiv'")
    classes = people["observed"].fillna("")
    x, y = (people[k] - people[k].groupby(classes).transform("mean") for k in "xy")
    effect = tables["verdicts"].set_index("confound")["effect"]["tiv"]
    assert len(people) == 240 and effect > 0.4
    assert stats.pearsonr(x, y).statistic == pytest.approx(effect)


def test_a_sites_mark_is_its_mean_score_on_each_folds_own_scale():
    target, score, confounds, fold = predictions(["F", "M"])
    scaled = pd.Series(score).groupby(fold).transform(stats.zscore)
    marks = audited(["F", "M"])["score_confound"].query("confound == 'site'")
    expected = scaled.groupby([target, confounds["site"]]).mean()
    np.testing.assert_allclose(marks["y"], expected, atol=0.05)


@pytest.mark.parametrize("levels", [None, ["F", "M"]])
def test_the_smooth_picture_is_that_of_its_people(levels):
    smooth, exact = (
        audited(levels, points=k)["score_confound"].fillna({"observed": ""}) for k in (False, True)
    )
    for (confound, observed), rows in smooth.groupby(["confound", "observed"]):
        people = exact[(exact["confound"] == confound) & (exact["observed"] == observed)]
        assert rows["count"].sum() == len(people) and rows["count"].min() >= 5
        if confound == "tiv":
            line = stats.linregress(people["x"], people["y"])
            expected = line.intercept + line.slope * rows["x"]
        else:
            expected = people.groupby("category")["y"].mean()[rows["category"]]
        np.testing.assert_allclose(rows["fitted"], expected, atol=0.04)


@pytest.mark.parametrize("family_size", [1, 4])
def test_the_band_covers_a_flat_line(family_size):
    rng, everyone, covered = np.random.default_rng(2), np.arange(80), []
    families = everyone // family_size
    for _ in range(400):
        x, y = (
            binning.Measure.of(rng.normal(size=80)[families] + rng.normal(size=80), everyone)
            for _ in "xy"
        )
        band = binning.Line(x, y, everyone, families).band(np.array([1.5]))
        covered.append(band["ci_low"][0] <= 0 <= band["ci_high"][0])
    assert 0.91 < np.mean(covered) < 0.98


def test_repeats_count_each_person_once():
    people, features = simulate_tables(90, 5, seed=1)
    result = confrun.cross_validate(
        features, people["sex"], covariates=people[["tiv"]], confounds=["tiv"], cv=3, repeats=2,
        parameters={"C": 1},
    )  # fmt: skip
    assert result.table("score_confound")["count"].sum() == 90
    assert set(result.table("outcomes").groupby("variable")["count"].sum()) == {90}
    assert result.table("calibration")["n"].sum() <= 2 * 90


def drawn_text(path):
    return " ".join(ElementTree.parse(path).getroot().itertext())


def test_figures_carry_the_tables_numbers(report):
    metrics = pd.read_csv(report / "tables/metrics.tsv", sep="\t").query("subgroup.isna()")
    for kind, names in {"roc": {"auc": "AUC"}, "predicted": {"r": "r", "r2": "R²"}}.items():
        text = " ".join(map(drawn_text, report.glob(f"figures/{kind}_*.svg"))).replace("−", "-")
        rows = metrics[metrics["metric"].isin(names)]
        assert len(rows) > 1
        assert all(f"{names[r.metric]} = {r.value:z.2f}" in text for r in rows.itertuples())


def test_every_figure_is_a_column_wide_and_names_its_people(report):
    figures = [*report.glob("figures/*.svg")]
    assert any(path.name == "score_by_tiv_plain--corrected_a_pool.svg" for path in figures)
    for path in figures:
        named = re.search(r"(Cohort|Scored on|Trained on):\s+(\w+)", drawn_text(path))
        assert named and named[2] in path.name, path.name
        with Image.open(path.with_suffix(".png")) as image:
            assert round(image.info["dpi"][0]) == 300
            assert round(image.width / 300 * 25.4) in (89, 183), path.name
        pdf = path.with_suffix(".pdf").read_bytes()
        assert b"/FontFile2" in pdf and b"/Type3" not in pdf


def test_only_a_page_with_points_says_that_it_holds_them(tmp_path, report):
    audited(None, points=True, output=tmp_path)
    assert "holds per-person values" in (tmp_path / "index.html").read_text(encoding="utf-8")
    assert "per-person" not in (report / "index.html").read_text(encoding="utf-8")


def test_a_corrected_target_is_named_as_such():
    people, features = simulate_tables(90, 5, seed=1)
    result = confrun.cross_validate(
        features, people["strength"], covariates=people[["tiv"]], correct_for=["tiv"], cv=3,
        correct_target=True, parameters={"alpha": 1},
    )  # fmt: skip
    assert "model of strength (corrected for tiv)" in result._repr_html_()


def test_an_estimated_sites_missing_verdict_hides_no_other():
    people, features = simulate_tables(240, 5, sites=4, seed=1)
    new = people["site"].isin(["site03", "site04"]).to_numpy()
    people["noise"] = np.random.default_rng(0).normal(size=240)
    result = confrun.cross_validate(
        features, people["sex"], covariates=people[["site", "noise"]], confounds=["site", "noise"],
        batch="site", new_sites="estimate", cv=[(np.flatnonzero(~new), np.flatnonzero(new))],
        parameters={"C": 1},
    )  # fmt: skip
    verdicts = result.table("verdicts").set_index("confound")["verdict"]
    assert pd.isna(verdicts["site"]) and verdicts["noise"] == "no_evidence"
    assert result.table("summary")[["confound", "verdict"]].iloc[0].tolist() == [
        "noise",
        "no_evidence",
    ]
