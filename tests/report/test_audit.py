"""`confrun audit`: another tool's predictions."""

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn import metrics

import confrun
from confrun.data.odds import log_odds
from confrun.errors import InputError
from confrun.pipeline.audit import audit
from confrun.tsv import read_table

COLUMNS = {"target": "sex", "predicted": "label", "score": "score", "confounds": ["tiv"]}
OPTIONS = ["--target", "sex", "--predicted", "label", "--confound", "tiv"]


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    male = np.arange(120) % 2
    tiv = np.round(1400 + 150 * male + 100 * rng.normal(size=120), 1)
    score = (tiv - 1475) / 100 + 0.5 * rng.normal(size=120)
    sexes = np.array(["F", "M"])
    labels = {"sex": sexes[male], "label": sexes[(score > 0).astype(int)]}
    return pd.DataFrame(labels | {"score": score, "tiv": tiv})


def correct_with_rank_sum(count, total, n=161):
    """Say which of n ranks are correct, so that `count` of them sum to `total`."""
    ranks = np.arange(1, count + 1)
    for place in reversed(range(count)):
        ranks[place] += min(n - count, total - ranks.sum())
    assert ranks.sum() == total
    return np.isin(np.arange(1, n + 1), ranks)


@pytest.mark.parametrize(
    "women, men, z, p, effect",
    [
        ((159, 12722), (153, 12829), [-2.3885, 3.3879], [0.0169, 0.0007], [0.0354, 0.0713]),
        ((81, 7514), (118, 8858), [3.2204, -2.6727], [0.0013, 0.0075], [0.0644, 0.0444]),
    ],
)
def test_table_3_of_wiersch_et_al(cli, tmp_path, undrawn, women, men, z, p, effect):
    correct = np.concatenate([correct_with_rank_sum(*women), correct_with_rank_sum(*men)])
    male = np.repeat([False, True], 161)
    rows = {"sex": np.where(male, "M", "F"), "label": np.where(male == correct, "M", "F")}
    rows["tiv"] = 1200 + 2.0 * np.tile(np.arange(161), 2) + 201 * male
    pd.DataFrame(rows).to_csv(tmp_path / "am.csv", index=False)
    command = "audit", tmp_path / "am.csv", *OPTIONS, "--output", tmp_path / "out"
    assert cli(*command).status == 0
    found = read_table(tmp_path / "out" / "bias.tsv").query("test == 'rank_sum'")
    assert found["statistic"].isna().tolist() == [women[0] == 159, False]  # two are misclassified
    assert cli(*command, "--points").status == 0
    found = read_table(tmp_path / "out" / "bias.tsv").query("test == 'rank_sum'")
    assert found["group"].tolist() == ["F", "M"]
    assert found["statistic"].tolist() == [women[1], men[1]]
    assert found[["z", "p", "effect"]].round(4).T.to_numpy().tolist() == [z, p, effect]


def test_metrics_are_scikit_learns_and_need_their_column(table):
    found = audit(table, **COLUMNS)["metrics"].set_index("metric")["value"]
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(table["sex"], table["score"]))
    assert found["f1"] == pytest.approx(
        metrics.f1_score(table["sex"], table["label"], pos_label="M")
    )
    assert "brier" not in found
    assert "auc" not in set(audit(table, **COLUMNS | {"score": None})["metrics"]["metric"])
    chances = 1 / (1 + np.exp(-table["score"]))
    found = audit(table.assign(score=chances), **COLUMNS)["metrics"].set_index("metric")["value"]
    assert found["brier"] == pytest.approx(np.mean((chances - (table["sex"] == "M")) ** 2))


def test_row_order_coding_and_the_positive_class_change_no_verdict(table):
    clean = audit(table, **COLUMNS)["verdicts"]
    assert clean["verdict"].item() == "biased" and clean["effect"].item() > 0.7
    shuffled = audit(table.sample(frac=1, random_state=0), **COLUMNS)["verdicts"]
    pd.testing.assert_frame_equal(shuffled, clean)
    coded = table.assign(sex=1.0 * (table["sex"] == "F"), label=1 * (table["label"] == "F"))
    flipped = audit(coded.assign(score=-table["score"]), **COLUMNS)["verdicts"]
    assert flipped["effect"].item() == pytest.approx(clean["effect"].item())


@pytest.mark.parametrize(
    "change, reason",
    [
        (lambda t: t.assign(score=0.0, label="F"), "constant"),
        (lambda t: t.assign(score=t["score"].mask(t.index == 3)), "missing for 1 of 120"),
        (lambda t: t.assign(sex=t["sex"].mask(t.index == 3)), "missing for 1 of 120"),
        (lambda t: t.assign(tiv=t["sex"].map({"F": "small", "M": "large"})), "determines"),
    ],
)
def test_what_cannot_be_tested_has_a_reason_and_no_p(table, tmp_path, undrawn, change, reason):
    verdict = audit(change(table), **COLUMNS, output=tmp_path)["verdicts"].iloc[0]
    assert pd.isna(verdict["p"]) and pd.isna(verdict["verdict"]) and reason in verdict["reason"]
    assert "has no verdict on tiv" in (tmp_path / "index.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "change, options, message",
    [
        (lambda t: t, {"confounds": ["tvi"], "fold": "k"}, r"2 problems.*\n.*tvi.*Closest: tiv"),
        (lambda t: t, {"confounds": ["sex"]}, "cannot also be a confound"),
        (lambda t: t, {"positive": "X"}, "no class X. Give --positive F or M"),
        (lambda t: t, {"positive": "F"}, "higher for people predicted as M.*--positive M"),
        (lambda t: t, {"alpha": 5}, "--alpha"),
        (lambda t: t.assign(label=t["score"]), {}, "goes in --score"),
        (
            lambda t: t.assign(sex=["F", "M", "X"] * 40),
            {},
            "Add the columns score_F, score_M, score_X",
        ),
        (lambda t: t.assign(tiv=t.index % 4), {}, "--category tiv or --number tiv"),
        (lambda t: t.assign(tiv=t["tiv"] * np.resize([1, 1, 1000], 120)), {}, "two units"),
        (lambda t: t.assign(participant_id=t.index // 2), {}, "more than one row"),
        (lambda t: t.assign(k=[None, *range(119)]), {"family": "k"}, "k is empty in row 1"),
    ],
)
def test_bad_input_is_named(table, change, options, message):
    with pytest.raises(InputError, match=message):
        audit(change(table), **COLUMNS | options)


def test_a_numeric_target_with_folds_and_families(table, tmp_path):
    frame = table.assign(home=[f"house{k // 2}" for k in range(120)], k=table.index // 2 % 3)
    frame = frame.assign(guess=frame["tiv"] + 50 * frame["score"].to_numpy()[::-1])
    columns = {"target": "tiv", "predicted": "guess", "confounds": ["sex", "home"]}
    tables = audit(frame, **columns, family="home", fold="k", output=tmp_path)
    assert tables["summary"]["value"].item() == pytest.approx(
        np.mean([fold["tiv"].corr(fold["guess"]) for _, fold in frame.groupby("k")])
    )
    assert tables["verdicts"]["cohort"].tolist() == ["cv", "cv"]
    assert next(tmp_path.glob("figures/predicted_guess*.png")).read_bytes().startswith(b"\x89PNG")
    assert not any(b"house" in path.read_bytes() for path in tmp_path.rglob("*.tsv"))


def test_only_confruns_own_files_are_replaced(cli, table, tmp_path, undrawn):
    table.to_csv(tmp_path / "mine.csv", index=False)
    command = ("audit", tmp_path / "mine.csv", *OPTIONS, "--output", tmp_path)
    (tmp_path / "bias.tsv").write_text("mine")
    status, output = cli(*command)
    assert status == 2 and "bias.tsv" in output
    assert (tmp_path / "bias.tsv").read_text() == "mine" and not (tmp_path / "index.html").exists()
    (tmp_path / "bias.tsv").rename(tmp_path / "kept.tsv")
    assert cli(*command, "--score", "score").status == 0 and (tmp_path / "tables/roc.tsv").exists()
    assert cli(*command).status == 0 and not (tmp_path / "tables/roc.tsv").exists()
    assert (tmp_path / "kept.tsv").read_text() == "mine" and (tmp_path / "mine.csv").exists()


def test_a_studys_result_is_no_place_for_an_audit(table, report):
    with pytest.raises(InputError, match="holds a study's report"):
        audit(table, **COLUMNS, output=report)


@pytest.mark.parametrize("classes", [2, 3])
def test_saturated_probabilities_give_the_answers_of_their_log_odds(classes):
    rng = np.random.default_rng(0)
    y, size = np.arange(150) % classes, rng.normal(size=150)
    logits = (
        np.eye(classes)[y] + rng.normal(size=(150, classes)) + np.outer(size, np.eye(classes)[1])
    )
    logits *= 12 if classes > 2 else 3
    odds = logits - special.logsumexp(logits[:, None], axis=2, b=1 - np.eye(classes))
    shown = slice(None) if classes > 2 else 1
    first, second = (
        confrun.audit(np.array(["a", "b", "c"])[y], score=each[:, shown], confounds={"size": size})
        for each in (special.softmax(logits, axis=1), odds)
    )
    assert first["verdicts"][["analysis", "features"]].to_numpy().tolist() == [["score"] * 2]
    for name in ("verdicts", "bias", "adjusted", "variance"):
        pd.testing.assert_frame_equal(first[name], second[name], atol=1e-4)


def test_a_unanimous_vote_lies_half_a_vote_from_the_end():
    votes = np.arange(11) / 10
    np.testing.assert_allclose(log_odds(votes)[1:-1], special.logit(votes[1:-1]), atol=1e-12)
    np.testing.assert_allclose(log_odds(votes)[[0, -1]], np.log([0.05, 20]))
    assert log_odds(votes.round()).tolist() == votes.round().tolist()
