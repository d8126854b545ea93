from dataclasses import replace
from itertools import product
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

from confrun.data.dataset import ALL
from confrun.data.predictions import Scores
from confrun.data.target import target_with
from confrun.inference.audit import audit_predictions, holm, judge, judge_signal
from confrun.inference.conditional import full_tests, partial_tests
from confrun.inference.people import People
from confrun.inference.rank_sum import rank_sum

N = 200
RNG = np.random.default_rng(2)
SEX = 1.0 * (np.arange(N) % 2)
SIZE, AGE, NOISE = RNG.normal(size=(3, N))
TIV = 1400 + 100 * (1.4 * SEX + SIZE)
SITE = RNG.integers(4, size=N)
CONFOUNDS = pd.DataFrame(
    {"tiv": TIV, "age": AGE, "site": pd.Categorical(np.array([*"ABCD"])[SITE])}
)
PEOPLE = People(SEX, CONFOUNDS, target_with(("F", "M")))
CLEAN = 2 * SEX - 1 + NOISE


def judged(people, models, alpha=0.05, **keys):
    found = audit_predictions(people, models, draws=1000, alpha=alpha, **keys)
    found = {name: table.assign(analysis="a", cohort="c") for name, table in found.items()}
    signal = judge_signal(found["signal"])
    return SimpleNamespace(**found, verdicts=judge(found["evidence"], signal, alpha, 0.1))


def audit(score, people=PEOPLE, leaks=False, confound_p=None, **keys):
    probability = expit(score) if people.classes else None
    model = Scores(score, probability, leaks=leaks, confound_p=confound_p)
    return judged(people, {"model": model}, **keys)


def verdict(score, confound="tiv", *arguments, **keys):
    return audit(score, *arguments, **keys).verdicts.set_index("confound").loc[confound]


def rows(result, test):
    return result.bias[result.bias["test"] == test].set_index("confound")


@pytest.mark.parametrize(
    ("hits", "total", "z", "p"),
    [
        (159, 12722, -2.3885, 0.0169),
        (153, 12829, 3.3879, 0.0007),
        (81, 7514, 3.2204, 0.0013),
        (118, 8858, -2.6727, 0.0075),
    ],
)
def test_rank_sum_reproduces_wierschs_table_3(hits, total, z, p):
    shift, extra = divmod(total - hits * (hits + 1) // 2, hits)
    ranks = np.arange(1, 162)
    correct = np.isin(ranks, ranks[:hits] + shift + (ranks[:hits] > hits - extra))
    found = rank_sum(ranks, correct, ranks)
    assert found == pytest.approx(
        {"statistic": total, "z": z, "p": p, "effect": z**2 / 161}, abs=5e-5
    )


def test_rank_sum_with_ties_equals_scipy_within_class_and_subgroup():
    people = replace(PEOPLE, confounds=pd.DataFrame({"age": np.round(AGE)}))
    groups = CONFOUNDS[["site"]].where(CONFOUNDS[["site"]] != "D")
    table = rows(audit(CLEAN, people, subgroups=groups), "rank_sum")
    assert set(table["subgroup"].dropna()) == {"site=A", "site=B", "site=C"}
    row = table[(table["subgroup"] == "site=B") & (table["group"] == "M")].iloc[0]
    age, correct = (each[(SITE == 1) & (SEX == 1)] for each in (np.round(AGE), CLEAN > 0))
    assert row["p"] == pytest.approx(
        stats.mannwhitneyu(age[correct], age[~correct], method="asymptotic").pvalue
    )


def test_relatives_who_are_copies_add_little_to_the_rank_sum_evidence():
    correct, copies = AGE + 3 * NOISE > 0, np.tile(np.arange(N), 4)
    alone, related = (
        rank_sum(AGE, correct, np.arange(N)),
        rank_sum(AGE[copies], correct[copies], copies),
    )
    assert stats.norm.isf(related["p"] / 2) == pytest.approx(abs(alone["z"]), rel=0.02)
    assert [related["z"], related["effect"]] == pytest.approx(
        [alone["z"], alone["effect"]], rel=0.02
    )


def test_effect_is_the_partial_correlation_with_its_interval():
    score = CLEAN + 0.6 * SIZE
    left = [each - np.polyval(np.polyfit(SEX, each, 1), SEX) for each in (score, TIV)]
    expected, row = stats.pearsonr(*left), verdict(score)
    assert (row["verdict"], row["effect"]) == ("biased", pytest.approx(expected.statistic))
    assert [row["ci_low"], row["ci_high"]] == pytest.approx(
        expected.confidence_interval(), abs=0.02
    )


def test_p_value_is_the_larger_of_every_sign_flips_and_the_f_tests():
    families, y, motion = np.arange(48) // 4, SEX[:48], SITE[:48] % 2
    people = People(
        y, pd.DataFrame({"motion": pd.Categorical(motion)}), target_with(("F", "M")), families
    )
    larger = set()
    for start in range(0, 150, 12):
        score = 2 * y + NOISE[start : start + 48] + 0.4 * motion
        left = [each - np.polyval(np.polyfit(y, each, 1), y) for each in (score, motion)]
        sums = np.bincount(families, left[0] * left[1])
        flipped = np.array([*product([-1, 1], repeat=12)]) @ sums / np.sqrt(1 - 1 / 24)
        r, alike = stats.pearsonr(*left).statistic, sums @ sums / np.sum((left[0] * left[1]) ** 2)
        p = (
            np.mean(abs(flipped) >= abs(sums.sum())),
            stats.f.sf(45 * r**2 / (1 - r**2) / min(alike, 1), 1, 45),
        )
        found = partial_tests(people, {"m": Scores(score)}, draws=100_000)["m", "motion"].p
        assert found == pytest.approx(max(p), abs=0.005)
        larger.add(np.argmax(p))
    assert larger == {0, 1}


def test_overcorrected_needs_a_remedy_and_the_reverse_of_a_real_link():
    reverse = CLEAN - SIZE
    assert verdict(reverse, corrected=["tiv"])["verdict"] == "overcorrected"
    assert verdict(reverse)["verdict"] == "biased"
    unlinked = verdict(CLEAN - AGE, "age", corrected=["age"])
    assert unlinked["verdict"] == "biased" and unlinked["effect"] > 0 and not unlinked["signed"]


@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize("kind", ["number", "category"])
def test_the_sign_comes_from_the_source_before_matching(way, kind):
    def frame(values, order):
        large = pd.Categorical(np.where(values > 0, "large", "small"), order)
        return pd.DataFrame({"tiv": values if kind == "number" else large})

    matched = replace(PEOPLE, confounds=frame(SIZE, ["large", "small"]))
    source = replace(PEOPLE, confounds=frame(way * (2 * SEX - 1) + AGE, ["small", "large"]))
    source.confounds.iloc[0] = np.nan
    row = verdict(CLEAN + SIZE, "tiv", matched, source=source)
    assert row["signed"] and np.sign(row["effect"]) == way
    assert not verdict(CLEAN + SIZE, "tiv", matched)["signed"]


def test_unlinked_categories_and_u_shapes_are_found_and_have_no_sign():
    site, curve = verdict(CLEAN + (SITE == 2), "site"), verdict(CLEAN + AGE**2, "age")
    assert site["verdict"] == curve["verdict"] == "biased"
    assert curve["curved"] and not site["signed"] and not curve["signed"]
    assert site["ci_low"] > 0.15 and curve["ci_low"] > 0.4


def test_a_model_that_predicts_nothing_has_no_signal_but_keeps_its_effect():
    row = verdict(SIZE + NOISE)
    assert row["verdict"] == "no_signal" and row["effect"] > 0.6 and row["p_adjusted"] < 1e-6
    assert pd.isna(verdict(SIZE + NOISE, leaks=True)["verdict"])


def test_signal_allows_for_the_cohorts_and_for_more_than_two_doubtful_models():
    def predicts(*models):
        rows = [(k, p) for k, each in enumerate(models) for p in each]
        tests = pd.DataFrame(rows, columns=["features", "p"]).assign(analysis="a")
        return judge_signal(tests).groupby("features")["predicts"].first().tolist()

    assert predicts([0.04], [0.9]) == [True, False]
    assert predicts([0.04, 0.9], [0.02, 0.9]) == [False, True]
    assert predicts([0.04], [0.9], [0.9]) == [False] * 3
    assert predicts([0.04], [0.001], [0.001], [0.001]) == [True] * 4


def test_levels_are_signed_by_their_mean_target():
    y = AGE + SITE
    people, score = People(y, CONFOUNDS[["site"]]), 3 * y + NOISE
    along, against = (
        verdict(score + k * SITE, "site", people, corrected=["site"]) for k in (1, -1)
    )
    assert along["verdict"] == "biased" and along["signed"] and along["ci_low"] > 0.3
    assert against["verdict"] == "overcorrected" and against["ci_low"] < against["effect"] < -0.3


def test_cross_validation_makes_a_corrected_model_harder_to_clear():
    y, tiv, noise = np.random.default_rng(0).normal(size=(3, 500))
    noise -= np.polyval(np.polyfit(tiv, noise, 1), tiv)
    people = People(y, pd.DataFrame({"tiv": tiv}), folds=np.arange(500) % 5)
    assert verdict(y + noise, "tiv", people)["verdict"] == "negligible"
    assert verdict(y + noise, "tiv", people, corrected=["tiv"])["verdict"] == "no_evidence"


def test_a_hidden_error_reaches_the_confounds_that_follow_the_corrected_one():
    y, tiv, age, other, noise = np.random.default_rng(0).normal(size=(5, 2000))
    columns = pd.DataFrame({"tiv": tiv, "volume": tiv + 0.1 * other, "age": age})
    people = People(y, columns, folds=np.arange(2000) % 5)
    for name, ratio in {"tiv": 2**0.5, "volume": 2**0.5, "age": 1}.items():
        plain, fixed = (verdict(y + noise, name, people, corrected=c) for c in ([], ["tiv"]))
        assert fixed["ci_high"] > plain["ci_high"] - 1e-9
        held_out = verdict(y + noise, name, replace(people, folds=None), corrected=["tiv"])
        assert (fixed["detectable"] > 1.05 * held_out["detectable"]) == (ratio > 1)
        reach = [np.arctanh(row["ci_high"]) - np.arctanh(row["effect"]) for row in (plain, fixed)]
        assert reach[1] / reach[0] == pytest.approx(ratio, abs=0.03)


def test_many_corrected_sites_are_not_cleared_where_their_error_makes_up_the_rest():
    """An effect of 0.08 is seen, and 100 sites of 200 people add 0.07 in new people."""
    site, (y, noise) = np.arange(20_000) // 200, np.random.default_rng(0).normal(size=(2, 20_000))
    noise -= noise.reshape(100, -1).mean(axis=1)[site]
    people = People(y, pd.DataFrame({"site": site.astype(str)}), folds=np.arange(20_000) % 5)
    score = y + noise + 0.08 * (-1) ** site
    found = verdict(score, "site", people, corrected=["site"])
    assert found["verdict"] != "negligible" and found["ci_high"] > np.hypot(0.08, 0.07)


def test_sites_that_were_evened_out_get_no_interval_without_width():
    even = CLEAN - pd.Series(CLEAN).groupby([SITE, SEX]).transform("mean").to_numpy() + SEX
    people = replace(PEOPLE, folds=np.arange(N) // 100)
    plain, corrected = (verdict(even, "site", people, corrected=c) for c in ([], ["site"]))
    assert plain["effect"] == 0 and 0.1 < plain["ci_high"] < corrected["ci_high"] - 0.05


def test_no_evidence_comes_with_the_detectable_effect_and_never_for_a_leak():
    row = verdict(CLEAN)
    fisher = np.tanh((stats.norm.isf(0.045 / 3 / 2) + stats.norm.ppf(0.8)) / np.sqrt(N - 4))
    assert (row["verdict"], row["detectable"]) == ("no_evidence", pytest.approx(fisher, abs=0.01))
    leaking = verdict(CLEAN, leaks=True)
    assert pd.isna(leaking["verdict"]) and "leakage" in leaking["reason"]
    assert verdict(CLEAN + SIZE, leaks=True)["verdict"] == "biased"


def test_p_is_adjusted_for_the_confounds_and_can_resolve_a_small_alpha():
    row = verdict(CLEAN + AGE**2, "age", alpha=0.005)
    assert row["verdict"] == "biased" and row["p_adjusted"] == pytest.approx(3 * row["p"])
    np.testing.assert_allclose(
        holm(np.array([0.04, np.nan, 0.01, 0.03])), [0.06, np.nan, 0.03, 0.06]
    )


def test_a_models_tests_do_not_depend_on_the_others_but_their_adjustment_does():
    models = {name: Scores(s, expit(s)) for name, s in (("other", SIZE), ("model", CLEAN))}
    together, alone = judged(PEOPLE, models), audit(CLEAN)
    pd.testing.assert_frame_equal(together.evidence[3:].reset_index(drop=True), alone.evidence)
    np.testing.assert_allclose(together.verdicts["p_adjusted"], holm(together.verdicts["p"]))


def test_full_tells_a_model_of_the_confound_from_a_model_of_the_target():
    assert rows(audit(TIV / 100 + NOISE - 14.7), "full").loc[["tiv", ALL], "p"].min() > 0.05
    assert rows(audit(CLEAN), "full")["p"].max() < 0.005


def with_tiv(values, people=PEOPLE):
    return replace(people, confounds=CONFOUNDS.assign(tiv=values))


@pytest.mark.parametrize(
    ("score", "people", "reason"),
    [
        (np.full(N, 0.3), PEOPLE, "prediction is constant"),
        (np.append(CLEAN[1:], np.nan), PEOPLE, "prediction is missing for 1 of 200"),
        (np.append(CLEAN[1:], np.inf), PEOPLE, "prediction is missing for 1 of 200"),
        (CLEAN, replace(PEOPLE, observed=np.append(SEX[1:], np.nan)), "target is missing"),
        (CLEAN, replace(PEOPLE, observed=np.ones(N)), "target is the same"),
        (CLEAN, with_tiv(np.nan), "confound is missing for 200"),
        (CLEAN, with_tiv(1.5), "confound is the same"),
        (CLEAN, with_tiv(pd.Categorical(SEX)), "determines the target"),
        (CLEAN, with_tiv(pd.Categorical(SITE + 4 * SEX)), "determines the target"),
        (CLEAN, with_tiv(10 * SEX + SIZE), "determines the target"),
        (CLEAN, replace(PEOPLE, observed=1.0 * (abs(TIV - 1470) < 80)), "determines the target"),
        (CLEAN, People(np.exp(TIV / 50 - 28), CONFOUNDS), "determines the target"),
        (CLEAN, replace(PEOPLE, families=np.arange(N) % 9), "fewer than 10 independent"),
        (CLEAN, replace(PEOPLE, folds=np.arange(N)), "folds hold fewer than 3"),
    ],
)
def test_what_cannot_be_tested_gets_a_reason_and_no_p_value(score, people, reason):
    result = audit(score, people)
    for table in (
        rows(result, "partial"),
        rows(result, "full"),
        result.verdicts.set_index("confound"),
    ):
        assert np.isnan(table.loc["tiv", "p"]) and reason in table.loc["tiv", "reason"]
    assert result.verdicts["verdict"].isna()[0]


@pytest.mark.parametrize(
    "column", [np.append([np.nan] * 7, TIV[7:]), [None] * 7 + [*"aab" * 64, "a"]]
)
def test_a_confound_that_a_few_lack_is_tested_on_the_rest(column):
    people, score = with_tiv(column), CLEAN + SIZE
    found = audit(score, people).verdicts.set_index("confound")
    rest = audit(score[7:], people.among(np.arange(7, N), ["tiv"])).verdicts.iloc[0]
    assert found["n"].to_dict() == {"age": N, "site": N, "tiv": N - 7}
    assert found.loc["tiv", "effect"] == pytest.approx(rest["effect"])
    assert rows(audit(score, people), "partial").loc[ALL, "n"] == N - 7


def test_classes_that_lie_apart_by_luck_are_tested_if_they_overlap_in_the_source():
    assert (
        verdict(CLEAN + SIZE, "tiv", with_tiv(10 * SEX + SIZE), source=PEOPLE)["verdict"]
        == "biased"
    )


def test_each_folds_own_scale_and_offset_change_nothing():
    people = replace(PEOPLE, folds=SITE)
    rescaled = audit(CLEAN * (1 + SITE) + 5 * SITE, people)
    scores = ["verdict", "effect", "ci_low", "ci_high", "p"]  # the errors do change
    pd.testing.assert_frame_equal(rescaled.verdicts[scores], audit(CLEAN, people).verdicts[scores])
    assert rows(rescaled, "partial").loc["site", "reason"] == "the confound defines the folds"
    assert np.isfinite(rows(rescaled, "partial").loc[ALL, "p"])


def test_full_on_cross_validation_is_only_ever_the_refitted_null():
    people = replace(PEOPLE, folds=np.arange(N) // 40)
    assert rows(audit(CLEAN, people), "full")["reason"].str.contains("refitted").all()
    assert rows(audit(CLEAN, people, confound_p=0.02), "full")["p"].dropna().to_dict() == {
        ALL: 0.02
    }


def confounded(seed, n):
    """Return a target, a confound that goes with it, and noise, each with an SD of 1."""
    confound, own, noise = np.random.default_rng(seed).normal(size=(3, n))
    return (0.7 * confound + own) / np.hypot(0.7, 1), confound, noise


@pytest.mark.parametrize(
    ("tests", "weights"), [(partial_tests, (1, 0.35)), (full_tests, (0.35, 1))]
)
def test_power_is_near_the_parametric_tests(tests, weights):
    p = []
    for seed in range(60):
        y, confound, noise = confounded(seed, 150)
        models = {"m": Scores(np.dot(weights, [y, confound]) + noise)}
        p.append(tests(People(y, pd.DataFrame({"c": confound})), models, draws=1000)["m", "c"].p)
    assert np.mean(np.array(p) <= 0.05) > 0.8


def test_ignoring_families_would_inflate_false_positives():
    def rate(related):
        p, copies = [], np.tile(np.arange(40), 4)
        for seed in range(60):
            y, confound, noise = (values[copies] for values in confounded(seed, 40))
            people = People(y, pd.DataFrame({"c": confound}), families=copies if related else None)
            p.append(partial_tests(people, {"m": Scores(y + noise)}, draws=400)["m", "c"].p)
        return np.mean(np.array(p) <= 0.05)

    assert rate(True) < 0.14 and rate(False) > 0.25
