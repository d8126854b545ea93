import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.svm import SVC

from confrun import InputError
from confrun.data.splits import Fold
from confrun.models import svm
from confrun.models.combine import calibration
from confrun.models.linear import Logistic
from confrun.seeds import integer_seed

SPLIT = TRAIN, TEST = np.arange(80), np.arange(80, 110)


def chosen_in(result):
    return result.table("parameters").set_index("parameter").value.to_dict()


def svc(x, y, fold, **values):
    model = SVC(kernel="rbf", class_weight="balanced", tol=1e-8, **values)
    return model.fit(x[fold.train], y[fold.train]).decision_function(x[fold.test])


@pytest.mark.parametrize("width", [15, 400])
@pytest.mark.parametrize(
    "steps", [["pca", "correct"], ["pca"], ["scale"], [], ["winsorize", "correct", "scale", "pca"]]
)
def test_svm_scores_equal_scikit_learn(analyse, simulated, plain, scores, folds, width, steps):
    x, people = simulated(110, width, classes=True)
    columns, values = ["tiv"] if "correct" in steps else [], {"C": 10.0, "gamma": 0.2 / width}
    keys = {"steps": steps, "correct_for": columns, "parameters": values, "outer_folds": 2}
    result = analyse(x, people, SPLIT, model="svm", **keys)
    for number, fold in zip([None, 1, 2], [Fold(*SPLIT), *folds(result, "outer")], strict=True):
        prepared = plain.prepare(x, fold.train, plain.confounds_of(people, columns), steps)
        expected = svc(prepared, plain.coded(people.y), fold, **values)
        plain.assert_same_scores(scores(result, fold=number), expected, 1e-3)


def test_bayesian_search_is_reproducible_and_picks_its_best_whole_trial(
    analyse, simulated, plain, folds
):
    x, people = simulated(110, 200, classes=True, signal=0.4)
    tune = {"trials": 25, "folds": 3, "space": {"C": [1, 1e8], "gamma": [1e-7, 1]}}
    keys = {"model": "svm", "steps": ["pca"], "tune": tune}
    first, second = (analyse(x, people, SPLIT, **keys) for _ in range(2))
    trials = first.table("tuning")
    assert trials.equals(second.table("tuning"))
    assert (trials.folds < 3).any()
    y, chosen = plain.coded(people.y), chosen_in(first)
    accuracies = [
        balanced_accuracy_score(
            y[fold.test], svc(plain.prepare(x, fold.train, steps=["pca"]), y, fold, **chosen) > 0
        )
        for fold in folds(first, "tune")
    ]
    least = trials.loss[trials.folds == 3].min()
    assert np.mean(accuracies) == pytest.approx(1 - least)
    assert np.mean(accuracies) > 0.7


@pytest.mark.parametrize("shares", [[0.8, 0.2], [0.6, 0.3, 0.1]])
def test_a_search_reuses_a_fit_only_where_c_does_not_matter(
    ingredients, simulated, monkeypatch, shares
):
    x, people = simulated(110, 200, classes=True)
    codes = np.random.default_rng(0).choice(len(shares), 110, p=shares)
    people["y"] = pd.Categorical.from_codes(codes, [*"abc"][: len(shares)])
    own, solved, solve = ingredients(x, people, TRAIN, model="svm", steps=["scale"]), [], svm._solve
    monkeypatch.setattr(svm, "_solve", lambda *given: solved.append(1) or solve(*given))
    basis, scaled = own.bases(Fold(*SPLIT)), (x - x[TRAIN].mean(axis=0)) / x[TRAIN].std(axis=0)
    tried = [(C, y) for C in np.logspace(4, -1, 16) for y in (own.y[TRAIN], own.y[TRAIN][::-1])]
    for C, y in tried:
        found = own.recipe.learner.score_one(basis, y, {"C": C, "gamma": 1e-3}, exact=False)
        model = SVC(C=C, gamma=1e-3, class_weight="balanced").fit(scaled[TRAIN], y)
        np.testing.assert_allclose(found, model.decision_function(scaled[TEST]), atol=0.01)
    assert 8 < len(solved) < len(tried) - 8


def test_calibration_uses_the_class_weights_and_keeps_the_order():
    rng = np.random.default_rng(0)
    y = (np.arange(500) < 100).astype(float)
    scores = 1e-4 * (rng.normal(size=500) + y)
    (intercept, slope), (level, flat) = calibration(
        np.stack([scores, -scores])[..., None], np.stack([y, y]), balanced=True
    )
    soft, weights = np.where(y > 0, 251 / 252, 1 / 252), np.where(y > 0, 2.5, 0.625)
    model = LogisticRegression(C=np.inf, tol=1e-10).fit(
        np.tile(scores * 1e4, 2)[:, None],
        np.repeat([1, 0], 500),
        np.append(soft * weights, (1 - soft) * weights),
    )
    expected = model.predict_proba(scores[:, None] * 1e4)[:, 1]
    np.testing.assert_allclose(expit(intercept + slope * scores), expected, atol=1e-5)
    assert (expected[y > 0] > 0.5).mean() > 0.6
    assert (level, flat) == pytest.approx((0, 0), abs=1e-9)


def test_an_estimator_by_name_sees_the_columns_that_the_steps_leave(
    analyse, simulated, plain, scores
):
    x, people = simulated(110, 8)
    keys = {
        "steps": ["correct", "scale"],
        "correct_for": ["tiv"],
        "parameters": {"n_estimators": 5},
    }
    tune = {"space": {"max_depth": [1, 4, None]}, "folds": 2}
    result = analyse(x, people, SPLIT, model="RandomForestRegressor", tune=tune, **keys)
    prepared = plain.prepare(x, TRAIN, plain.confounds_of(people, ["tiv"]), keys["steps"])
    chosen = {name: None if value == "null" else value for name, value in chosen_in(result).items()}
    forest = RandomForestRegressor(random_state=integer_seed(0, "estimator"), **chosen)
    expected = forest.fit(prepared[TRAIN], people.y[TRAIN]).predict(prepared[TEST])
    plain.assert_same_scores(scores(result), expected)
    assert len(result.table("tuning")) == 3


def test_an_estimator_that_refuses_its_parameters_is_the_users_error(analyse, simulated):
    x, people = simulated(110, 8)
    with pytest.raises(InputError, match="Lasso cannot be fitted.*'alpha'"):
        analyse(x, people, SPLIT, model="Lasso", parameters={"alpha": "big"})


@pytest.mark.parametrize("binary", [True, False])
def test_leakage_through_correction_is_caught(analyse, simulated, binary):
    """Hamdan et al.: noise features, corrected for a copy of the target, before a forest."""
    rng = np.random.default_rng(0)
    _, people = simulated(300, 1, classes=True)
    people["copy"] = people.y.cat.codes.astype(float)
    x = rng.integers(2, size=(300, 10)).astype(float) if binary else rng.normal(size=(300, 10))
    keys = {"steps": ["correct"], "correct_for": ["copy" if binary else "tiv"]}
    keys |= {"model": "RandomForestClassifier", "parameters": {"n_estimators": 15}}
    row = analyse(x, people, 3, tune={"folds": 2}, **keys).table("leakage").iloc[0]
    assert row.leaks == binary
    assert row.value == pytest.approx(1 if binary else 0.5, abs=0.02 if binary else 0.12)


def test_a_range_between_whole_numbers_is_whole_only_where_the_estimator_needs_that(
    analyse, simulated
):
    x, people = simulated(110, 8)
    tried = {}
    for model, name in {"ElasticNet": "l1_ratio", "DecisionTreeRegressor": "max_features"}.items():
        space = {name: [0, 1] if model == "ElasticNet" else [1, 8]}
        tune = {"search": "bayes", "space": space, "trials": 5, "folds": 2}
        tried[name] = analyse(x, people, SPLIT, model=model, tune=tune).table("tuning")[name]
    assert len({value for value in tried["l1_ratio"] if 0 < value < 1}) == 5
    assert {type(value) for value in tried["max_features"]} == {int}


def test_the_leakage_check_also_fails_a_model_that_is_below_chance(analyse, simulated, monkeypatch):
    _, people = simulated(300, 1, classes=True)
    people["near"] = people.y.cat.codes + np.random.default_rng(1).normal(0, 0.5, 300)
    x = 1.0 * (np.random.default_rng(0).random((300, 400)) < 0.02)
    keys = {"steps": ["correct", "winsorize", "scale"], "correct_for": ["near"]}
    honest = Logistic.scores
    monkeypatch.setattr(Logistic, "scores", lambda *arguments: -honest(*arguments))
    row = analyse(x, people, 3, parameters={"C": 0.01}, **keys).table("leakage").iloc[0]
    assert row.leaks and row.ci_high < 0.4
