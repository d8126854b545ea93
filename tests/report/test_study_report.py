"""A study's report: its numbers, its privacy, and what it says about permutations."""

import html
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from confrun.config.load import load_study
from confrun.pipeline.context import read_run
from confrun.pipeline.report import stored
from confrun.tsv import read_table


def table(report, name):
    return read_table(report / "tables" / f"{name}.tsv")


def words(report):
    page = (report / "index.html").read_text(encoding="utf-8")
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


@pytest.fixture(scope="module")
def people(study):
    return pd.read_csv(study.parent / "people.tsv", sep="\t", index_col="participant_id")


def predictions(report, people, analysis, features):
    rows = pd.read_csv(report.parent / "fit" / analysis / "predictions.tsv", sep="\t")
    return rows[rows["features"] == features].join(people, on="participant_id")


def test_the_summary_has_each_models_stored_performance_and_p(report):
    summary = table(report, "summary").set_index(["analysis", "features"])
    assert len(summary) == 5
    for (analysis, features), row in summary.iterrows():
        chosen = f"features == '{features}' and cohort == 'pool' and metric == '{row.metric}'"
        metrics = read_table(report.parent / "fit" / analysis / "metrics.tsv").query(chosen)
        tests = read_table(report.parent / "permute" / analysis / "pvalues.tsv").query(chosen)
        assert row["value"] == metrics["value"][metrics["subgroup"].isna()].item()
        assert [row["p"], row["p_confound"]] == tests["p"].tolist()
    assert summary["verdict"]["strength", "b"] == "biased"
    assert "In these simulated data, of 5 models of sex and strength, " in words(report)


def test_the_effect_is_the_partial_correlation_of_the_same_people(report, people):
    rows = predictions(report, people, "plain", "a")
    left = rows[["score", "tiv"]] - rows.groupby("sex")[["score", "tiv"]].transform("mean")
    verdict = table(report, "verdicts").query("analysis == 'plain'")
    assert verdict["effect"].item() == pytest.approx(left["score"].corr(left["tiv"]))


def t_test(a, b, column):
    """SciPy's t over the root of the families' design effect, and its p."""
    both = pd.concat([a.assign(first=1), b.assign(first=0)], ignore_index=True)
    products = (both[[column, "first"]] - both[[column, "first"]].mean()).prod(axis=1)
    sums = products.groupby(both["family"]).sum()
    effect = max(sums @ sums / (products @ products), 1)
    t = stats.ttest_ind(a[column], b[column]).statistic / effect**0.5
    return t, 2 * stats.t.sf(abs(t), min(len(both) - 2, len(sums) - 1))


def test_subgroups_of_one_class_are_compared_as_scipy_does(report, people):
    rows = predictions(report, people, "plain", "a")
    tests = table(report, "subgroup_tests")
    assert len(tests) == 6
    for test in tests.itertuples():
        within = rows[rows["sex"] == test.within]
        a, b = (within[within["group"] == level] for level in (test.a, test.b))
        assert (test.statistic, test.p) == pytest.approx(t_test(a, b, "probability"))
    assert set(tests["n_needed"]) == {64}


def test_demographics_and_balance_agree_with_the_cohorts(report, people):
    members = read_table(report.parent / "match" / "members.tsv").join(people, on="participant_id")
    train, test = (members.query(f"cohort == 'pool' and role == '{r}'") for r in ("train", "test"))
    age = table(report, "demographics").query("column == 'age'").iloc[0]
    assert (age["mean_a"], age["sd_b"]) == pytest.approx((train["age"].mean(), test["age"].std()))
    assert age["p"] == pytest.approx(t_test(train, test, "age")[1])
    matched = read_table(report.parent / "match" / "balance.tsv").iloc[0]
    shown = table(report, "balance").query("column == 'age'")["smd"]
    # Matching leaves out only two men, whose ages the means before it would give away.
    assert shown.tolist() == pytest.approx(
        [float("nan"), round(matched["smd_after"], 2)], nan_ok=True
    )


def test_paired_differences_are_those_of_the_two_analyses(report):
    summary = table(report, "summary").set_index("analysis")
    paired = table(report, "comparisons").query("analysis.isna()").set_index("measure")
    assert set(zip(paired["a"], paired["b"], strict=True)) == {("corrected", "plain")}
    for measure, column in {"auc": "value", "effect": "effect"}.items():
        expected = summary[column]["corrected"] - summary[column]["plain"]
        assert paired["difference"][measure] == pytest.approx(expected)


def test_weights_are_correlated_between_analyses(report):
    plain, corrected = (
        read_table(report.parent / "permute" / name / "weights" / "a.tsv")["weight"]
        for name in ("plain", "corrected")
    )
    rho = table(report, "weight_correlations").query("a == 'plain' and b == 'corrected'")["rho"]
    assert rho.item() == pytest.approx(stats.spearmanr(plain, corrected).statistic)


def test_binned_figures_count_everyone_once(report):
    n = table(report, "summary")["n"].iloc[0]
    violins = table(report, "outcomes").query("subgroup.isna()")
    assert set(violins.groupby(["analysis", "variable"])["count"].sum()) == {n}
    assert set(table(report, "predicted_observed").groupby("features")["count"].sum()) == {n}
    nulls = table(report, "null_histograms").groupby(["analysis", "features", "null"])
    assert set(nulls["count"].sum()) == {39}


def test_nothing_names_a_person_a_family_or_a_path(report, study, people):
    exact = [repr(float(value)) for value in people["tiv"] if len(repr(value)) > 8]
    secrets = re.compile("|".join([r"sub-\d", r"family\d", *map(re.escape, exact)]))
    files = [path for path in report.rglob("*.*") if path.suffix not in (".png", ".pdf")]
    assert len(files) > 40
    for path in files:
        text = re.sub(r"base64,[^\"]*", "", path.read_text(encoding="utf-8"))
        assert not secrets.search(text), path.name
        assert study.parent.name not in text and "people.tsv" not in text, path.name


def test_awkward_names_stay_text(report):
    assert "<script" not in (report / "index.html").read_text(encoding="utf-8")
    assert "<script> $x$" in words(report) and "=1+1" in words(report)
    figure = ElementTree.parse(next(report.glob("figures/subgroup_violins*.svg")))
    labels = " ".join(figure.getroot().itertext())
    assert all(f"group={name} " in labels for name in ("<script>", "=1+1", "$x$"))
    tables = [path.read_text(encoding="utf-8") for path in (report / "tables").iterdir()]
    cells = {cell for text in tables for cell in re.split(r"[\t\n]", text)}
    assert "'=1+1" in cells and not any(cell.startswith("=") for cell in cells)


def test_the_page_links_every_file_that_it_shows(report):
    page = (report / "index.html").read_text(encoding="utf-8")
    links = set(re.findall(r'href="(?!#|data:)([^"]+)"', page))
    assert all((report / link).is_file() for link in links)
    assert {f"figures/{path.name}" for path in (report / "figures").iterdir()} <= links
    assert not re.search(r"\b(nan|None|inf)\b", words(report))


def test_the_methods_describe_what_ran(report):
    methods = (report / "methods.md").read_text(encoding="utf-8")
    for fact in ("All data were simulated", "39 permutations", "at most 5 in age", "Spisak T"):
        assert fact in methods
    assert "ComBat" not in methods and "Hamdan S, Love" in methods
    assert "edge of the searched range for strength" in words(report)


def test_check_knows_that_the_report_is_current(study):
    assert stored(read_run(load_study(study)))["report"] is not None


def test_stale_or_missing_permutations_leave_no_number(cli, study, tmp_path, undrawn):
    copy = shutil.copytree(study.parent, tmp_path / "copy")
    report = copy / "results" / "study" / "report"
    (copy / "study.yaml").write_text(study.read_text().replace("draws: 39", "draws: 59"))
    shutil.rmtree(report.parent / "permute" / "strength")
    assert cli("report", copy / "study.yaml", "--jobs", 1).status == 0
    assert not (report.parent / "permute" / "strength").exists()
    assert "Permutations are missing for strength" in words(report)
    assert "permutations of plain and corrected are stale" in words(report)
    assert np.isnan(table(report, "summary")[["p", "p_confound"]].to_numpy()).all()
    assert not [*report.glob("*/pvalues*"), *report.glob("*/*weight*"), *report.glob("*/null*")]
    written = (report / "index.html").stat().st_mtime_ns
    assert cli("report", copy / "study.yaml", "--jobs", 1).status == 0
    assert (report / "index.html").stat().st_mtime_ns == written


def test_a_leaking_model_gets_no_clean_verdict(cli, tmp_path, undrawn):
    rng = np.random.default_rng(0)
    noise = pd.DataFrame(rng.integers(2, size=(200, 8))).add_prefix("x")
    ill = np.arange(200) % 2
    clinic = np.where(rng.random(200) < 0.1, 1 - ill, ill)
    everyone = noise.assign(ill=ill, clinic=clinic, age=rng.normal(40, 9, 200))
    everyone.to_csv(tmp_path / "all.csv", index_label="participant_id")
    (tmp_path / "study.yaml").write_text(
        """
        participants: {tables: [all.csv]}
        features: {noise: {kind: table, columns: ["x*"]}}
        analyses:
          tree: {target: ill, model: DecisionTreeClassifier, steps: [correct], outer_folds: 3,
                 correct_for: [clinic], confounds: [age]}
        """
    )
    status, output = cli("report", tmp_path / "study.yaml", "--jobs", 1)
    assert status == 0, output
    report = tmp_path / "results" / "study" / "report"
    assert "The leakage check failed for tree" in words(report) and " leaks, AUC" in output
    assert "no_evidence" not in set(table(report, "verdicts")["verdict"])
    assert "leakage check" in table(report, "verdicts").set_index("confound")["reason"]["age"]
