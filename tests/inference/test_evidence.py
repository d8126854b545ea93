from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn import metrics as sk
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from confrun.data.dataset import ALL
from confrun.data.predictions import Scores
from confrun.data.target import target_with
from confrun.inference import describe
from confrun.inference.audit import audit_predictions
from confrun.inference.baseline import confound_baseline, variance_split
from confrun.inference.compare import compare_models
from confrun.inference.people import People
from confrun.inference.performance import confound_free, performance_by_stratum

N = 200
RNG = np.random.default_rng(3)
AGE, BRAIN, NOISE, OTHER = RNG.normal(size=(4, N))
SITE = RNG.integers(3, size=N)
CONFOUNDS = pd.DataFrame({"age": 40 + 10 * AGE, "site": pd.Categorical(np.array([*"ABC"])[SITE])})
TERMS = np.column_stack([AGE, SITE == 1, SITE == 2])
Y, SCORE, FOLDS = AGE + BRAIN + NOISE, AGE + BRAIN, np.arange(N) % 5


def people_of(classes, rows=slice(None)):
    target, levels = (1.0 * (Y > 0), ("no", "yes")) if classes else (Y, None)
    return People(target[rows], CONFOUNDS[rows], target_with(levels))


def plain_model(classes):
    return LogisticRegression(C=1e9, tol=1e-10) if classes else LinearRegression()


@pytest.mark.parametrize("classes", [False, True])
def test_variance_split_equals_three_scikit_learn_fits(classes):
    people = people_of(classes)

    def explained(x):
        fit = plain_model(classes).fit(x, people.target)
        return (
            sk.d2_log_loss_score(people.target, fit.predict_proba(x))
            if classes
            else fit.score(x, Y)
        )

    confound, brain, both = map(explained, (TERMS, SCORE[:, None], np.c_[TERMS, SCORE]))
    row = variance_split(people, {"m": Scores(SCORE)}).set_index("confound").loc[ALL]
    expected = [both - brain, confound + brain - both, both - confound]
    assert row[["confound_only", "shared", "brain_only"]].tolist() == pytest.approx(
        expected, abs=1e-5
    )


@pytest.mark.parametrize("classes", [False, True])
@pytest.mark.parametrize("cross_validated", [False, True])
def test_baseline_equals_scikit_learn(classes, cross_validated):
    people, method = people_of(classes), "predict_proba" if classes else "predict"
    if cross_validated:
        table = confound_baseline(replace(people, folds=FOLDS))
        split, observed = PredefinedSplit(FOLDS), people.target
        predicted = cross_val_predict(
            plain_model(classes), TERMS, observed, cv=split, method=method
        )
    else:
        table = confound_baseline(people_of(classes, slice(120, N)), people_of(classes, slice(120)))
        fit, observed = (
            plain_model(classes).fit(TERMS[:120], people.target[:120]),
            people.target[120:],
        )
        predicted = getattr(fit, method)(TERMS[120:])
    expected = (
        sk.brier_score_loss(observed, predicted[:, 1])
        if classes
        else sk.r2_score(observed, predicted)
    )
    table = table.set_index(["confound", "metric"])
    assert table["value"][ALL, "brier" if classes else "r2"] == pytest.approx(expected, abs=1e-5)
    assert table["p"]["age", people.kind.main_metric] < 0.005


@pytest.mark.parametrize("cross_validated", [False, True])
def test_baselines_p_belongs_to_the_interval_beside_it(cross_validated):
    noise = np.random.default_rng(0).normal(size=(N, 30))
    confounds = pd.DataFrame(noise + np.outer(Y, np.linspace(0, 0.3, 30))).add_prefix("c")
    train = None if cross_validated else People(Y[:100], confounds[:100])
    table = confound_baseline(People(Y[100:], confounds[100:]), train).dropna(subset="p")
    assert set(table["metric"]) == {"r"} and 5 < (table["p"] <= 0.05).sum() < 25
    assert ((table["p"] <= 0.05) == (table["ci_low"] > 0)).all()


def test_baseline_follows_a_curved_link_and_says_why_it_cannot_be_fitted():
    people = People(AGE**2 + 0.3 * NOISE, CONFOUNDS, folds=SITE)
    table = confound_baseline(people).set_index(["confound", "metric"])
    assert table.loc[("age", "r2"), "value"] > 0.85 and table.loc[("age", "r"), "p"] < 0.001
    assert table.loc[("site", "r2"), "reason"] == "the confound defines the folds"


def test_a_corrected_target_leaves_the_baseline_no_p_value():
    left = Y - LinearRegression().fit(TERMS[:120], Y[:120]).predict(TERMS)
    tested = People(left[120:] + AGE[120:], CONFOUNDS[120:])
    table = confound_baseline(tested, People(left[:120], CONFOUNDS[:120]))
    assert table["p"].isna().all() and table["reason"].str.contains("no link").all()


def test_matched_confounds_do_not_look_significant_under_cross_validation():
    pair = np.arange(N) // 2
    matched = pd.DataFrame({"site": pd.Categorical(pair % 19), "age": AGE[pair] + 0.01 * OTHER})
    people = People(np.arange(N) % 2, matched, target_with(("F", "M")), units=pair, folds=pair % 5)
    table = confound_baseline(people).groupby("confound").first()
    assert "no link" in table.loc["site", "reason"]
    assert (table.loc[["age", ALL], "p"] > 0.5).all()


def test_baselines_own_folds_keep_families_whole():
    families = np.arange(N) // 4
    people = People(
        Y[families], pd.DataFrame({"home": pd.Categorical(families)}), families=families
    )
    table = confound_baseline(people).set_index("metric")
    assert not table.loc["r2", "value"] > 0


def test_confound_free_r_is_the_partial_correlation():
    table = confound_free(People(Y, CONFOUNDS[["site"]]), {"m": Scores(SCORE + 2 * SITE)})
    left = [v - pd.Series(v).groupby(SITE).transform("mean") for v in (Y, SCORE)]
    expected = stats.pearsonr(*left)
    assert table["raw"].item() == pytest.approx(stats.pearsonr(Y, SCORE + 2 * SITE).statistic)
    assert table["value"].item() == pytest.approx(expected.statistic)
    limits = table[["ci_low", "ci_high"]].iloc[0].tolist()
    assert limits == pytest.approx(expected.confidence_interval(), abs=0.02)


def test_confound_free_auc_is_that_of_the_score_less_the_confounds_part():
    y, score = 1.0 * (Y + SITE > 1), BRAIN + 2 * SITE
    fit = LinearRegression().fit(np.c_[y, TERMS[:, 1:]], score)
    expected = sk.roc_auc_score(y, score - TERMS[:, 1:] @ fit.coef_[1:])
    people = People(y, CONFOUNDS[["site"]], target_with(("no", "yes")))
    row = confound_free(people, {"m": Scores(score, expit(score))}).iloc[0]
    assert row["value"] == pytest.approx(expected, abs=0.003)
    assert row["raw"] == pytest.approx(sk.roc_auc_score(y, score))


def test_confound_free_auc_of_a_score_with_ties_is_as_sure_as_without():
    y = 1.0 * (Y + SITE > 1)
    people, score = People(y, CONFOUNDS[["site"]], target_with(("no", "yes"))), BRAIN + SITE
    models = {k: Scores(s, expit(s)) for k, s in (("fine", score), ("tied", score.round()))}
    fine, tied = confound_free(people, models)[["value", "ci_low", "ci_high"]].to_numpy()
    assert tied == pytest.approx(fine, abs=0.04)


def test_strata_are_categories_or_thirds():
    table = performance_by_stratum(people_of(False), {"m": Scores(SCORE)})
    table = table[table["metric"] == "mae"]
    errors = pd.Series(np.abs(Y - SCORE))
    expected = [errors.groupby(by).mean() for by in (pd.qcut(AGE, 3, labels=False), SITE)]
    np.testing.assert_allclose(table["value"], np.concatenate(expected))
    assert table["stratum"].tolist()[3:] == ["A", "B", "C"]


def test_a_small_stratum_shows_no_number():
    people = People(Y, pd.DataFrame({"site": ["rare", *["common"] * (N - 1)]}))
    rare = performance_by_stratum(people, {"m": Scores(SCORE)}).query("stratum == 'rare'")
    assert rare["value"].isna().all() and rare["reason"].str.contains("fewer than").all()


MODELS = {"a": Scores(SCORE + 0.5 * OTHER), "b": Scores(0.5 * AGE + 0.6 * BRAIN)}
GAIN = np.abs(Y - MODELS["a"].score) - np.abs(Y - MODELS["b"].score)


def test_hold_out_difference_agrees_with_the_paired_t_test():
    row = compare_models(people_of(False), MODELS, draws=100).iloc[0]
    expected = stats.ttest_1samp(GAIN, 0).confidence_interval()
    assert row["difference"] == pytest.approx(GAIN.mean())
    assert [row["ci_low"], row["ci_high"]] == pytest.approx(list(expected), abs=0.01)


def test_cross_validated_difference_equals_nadeau_and_bengios_formula():
    row = compare_models(replace(people_of(False), folds=FOLDS), MODELS, draws=100).iloc[0]
    by_fold = pd.Series(GAIN).groupby(FOLDS).mean()
    t = by_fold.mean() / np.sqrt((1 / 5 + 40 / 160) * by_fold.var())
    assert row["p"] == pytest.approx(2 * stats.t.sf(abs(t), 4))


def test_difference_in_bias_is_that_of_the_verdicts_effects():
    people, scores = people_of(True), {"raw": SCORE + AGE, "corrected": BRAIN}
    models = {name: Scores(score, expit(score)) for name, score in scores.items()}
    effects = audit_predictions(people, models, draws=100)["evidence"].query("confound == 'age'")[
        "effect"
    ]
    row = compare_models(people, models, draws=100).query("confound == 'age'").iloc[0]
    assert [row["value_a"], row["value_b"]] == pytest.approx(effects.tolist())
    assert row["ci_low"] > 0.5 and row["p"] < 0.001


@pytest.mark.parametrize("linked", [True, False])
def test_a_remedys_hidden_error_widens_only_a_difference_of_unsigned_effects(linked):
    y, confound, noise = np.random.default_rng(1).normal(size=(3, 200))
    people = People(y, pd.DataFrame({"c": confound + linked * y}), folds=np.arange(200) % 5)

    def variance(**keys):
        models = {"a": Scores(y + noise + confound), "b": Scores(y + noise, **keys)}
        row = compare_models(people, models, draws=19).iloc[-1]
        return ((row["ci_high"] - row["difference"]) / stats.t.ppf(0.975, 4)) ** 2

    added = variance(remedy_df={"c": 1}) - variance()
    assert added == pytest.approx(0 if linked else 1 / 200, rel=0.1)


def test_descriptive_tests_equal_scipy():
    a, b = Y[:70], Y[70:] + 0.3
    found, expected = describe.t_test(np.append(a, np.nan), b), stats.ttest_ind(a, b)
    assert found[:3] == pytest.approx((expected.statistic, expected.df, expected.pvalue))
    assert describe.t_test(np.array([1, 2, 3]), np.array([3, 4, 5])).effect == pytest.approx(-2)
    table = pd.crosstab(SITE, np.arange(N) < 70)
    found = describe.chi_square(CONFOUNDS["site"][:70], CONFOUNDS["site"][70:])
    assert found.p == pytest.approx(stats.chi2_contingency(table).pvalue)
    assert found.effect == pytest.approx(stats.contingency.association(table))
    assert describe.spearman(SITE, Y) == pytest.approx(stats.spearmanr(SITE, Y).statistic)


def test_people_needed_equals_cohens_table():
    assert [describe.people_needed(d) for d in (0.5, -0.8)] == [64, 26]


def test_undefined_descriptive_tests_are_nan():
    same = pd.Series(["x"] * 5)
    assert np.isnan([describe.t_test(Y[:1], Y).p, describe.chi_square(same, same).p]).all()
    assert np.isnan([describe.people_needed(0), describe.spearman(Y, np.ones(N))]).all()
