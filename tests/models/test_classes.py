"""Classes of unequal size: the cut, class weights, and tuning by the same rule."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score

from confrun.data.splits import Fold
from confrun.data.target import target_with
from confrun.inference.nulls import null_of

SPLIT = np.arange(300), np.arange(300, 1300)
SVM = {"model": "svm", "parameters": {"C": 1, "gamma": 0.05}}


def patients(n=1300, every=10, d=2):
    """Two feature sets, each with one feature that tells the patients apart."""
    rng, y = np.random.default_rng(0), np.arange(n) % every == 0
    x = rng.normal(size=(n, 10))
    x[:, [0, 5]] += d * y[:, None]
    return {"a": x[:, :5], "b": x[:, 5:]}, pd.DataFrame({"y": pd.Categorical(y.astype(str))})


@pytest.mark.parametrize(
    ("keys", "cut"),
    [
        ({}, 0.1),
        ({"parameters": {"class_weight": "balanced"}}, 0.5),
        (SVM, 0.5),
        ({"model": "GaussianNB"}, 0.1),
        ({"model": "RidgeClassifier", "tune": {"space": {"class_weight": ["balanced"]}}}, 0.5),
    ],
)
def test_one_patient_in_ten_is_found_by_each_part_and_the_stack(analyse, keys, cut):
    result = analyse(*patients(), SPLIT, stack=True, **keys)
    for _, own in result.table("predictions").groupby("features"):
        assert ((own.predicted == "True") == (own.probability > cut)).all()
        weights = np.where(own.observed == "True", cut / 0.1, (1 - cut) / 0.9)
        assert np.average(own.probability, weights=weights) == pytest.approx(cut, abs=0.08)
    found = result.table("metrics").query("metric in ['recall', 'specificity']")
    assert len(found) == 6 and (found.value > 0.6).all(), found


class OnlyProbabilities(LinearDiscriminantAnalysis):
    """It has no `decision_function`, as a forest has none."""

    decision_function = property()

    def predict_proba(self, X):
        return expit(X @ self.coef_.T + self.intercept_) * [-1, 1] + [1, 0]

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)


@pytest.mark.parametrize("keys", [{}, {"select": 3}])
def test_saturated_probabilities_are_tested_for_bias_as_their_log_odds(analyse, keys):
    features, people = patients(300, every=2, d=3)
    people["size"] = features["a"][:, 0] - 3 * (people.y == "True") + features["b"][:, 1]
    keys = keys | {"confounds": ["size"], "steps": ["scale"]}
    shares, odds = (
        analyse(features["a"], people, 3, model=model, **keys)
        for model in (OnlyProbabilities(), LinearDiscriminantAnalysis())
    )
    scores = (each.table("predictions").score for each in (shares, odds))
    np.testing.assert_allclose(next(scores), expit(next(scores)) - 0.5, atol=1e-12)
    for name in ("verdicts", "adjusted"):
        pd.testing.assert_frame_equal(shares.table(name), odds.table(name), atol=1e-4)


def test_logistic_is_weighted_and_tuned_as_by_scikit_learn_with_that_cut(
    analyse, plain, scores, folds
):
    features, people = patients(every=6)
    space = {"C": [0.001, 1.0], "class_weight": [None, "balanced"]}
    tune = {"space": space, "metric": "balanced_accuracy", "folds": 3}
    result, y = analyse(features["a"], people, SPLIT, tune=tune), plain.coded(people.y)

    def expected(fold, trial):
        values = {
            "C": trial.C,
            "class_weight": "balanced" if trial.class_weight == "balanced" else None,
        }
        x = plain.prepare(features["a"], fold.train)
        model = LogisticRegression(tol=1e-10, **values).fit(x[fold.train], y[fold.train])
        return model.decision_function(x[fold.test])

    trials = result.table("tuning")
    for trial in trials.itertuples():
        accuracies = []
        for fold in folds(result, "tune"):
            cut = 0.5 if trial.class_weight == "balanced" else y[fold.train].mean()
            called = expit(expected(fold, trial)) > cut
            accuracies.append(balanced_accuracy_score(y[fold.test], called))
        assert trial.loss == pytest.approx(1 - np.mean(accuracies))
    assert len(trials) == 4
    plain.assert_same_scores(scores(result), expected(Fold(*SPLIT), trials[trials.chosen].iloc[0]))


def test_a_resample_balances_its_own_classes(ingredients):
    features, people = patients(120, every=4)
    fold = Fold(np.arange(100), np.arange(100, 120))
    own = ingredients(features["a"], people, fold.train)
    basis, y, values = own.bases(fold), own.y[:100], {"C": 1.0, "class_weight": "balanced"}
    rows = np.random.default_rng(0).integers(100, size=100)
    slopes = own.recipe.learner.resampled(
        basis, y, values, np.bincount(rows, minlength=100)[:, None]
    )
    expected = LogisticRegression(tol=1e-10, **values).fit(basis.train[rows], y[rows]).coef_[0]
    np.testing.assert_allclose(slopes[:, 0], expected, atol=1e-3)


@pytest.mark.parametrize("metric", ["log_loss", "balanced_accuracy"])
def test_nearest_neighbours_are_tuned_on_calibrated_probabilities(analyse, metric):
    features, people = patients(every=4, d=1)
    tune = {"space": {"n_neighbors": [1, 41]}, "metric": metric}
    result = analyse(features, people, SPLIT, model="KNeighborsClassifier", tune=tune)
    assert result.table("parameters").value.tolist() == [41, 41]


@pytest.mark.parametrize(
    "keys",
    [
        {"tune": {"metric": "auc"}},
        {"tune": {"metric": "balanced_accuracy", "search": "bayes", "trials": 2}},
        {"model": "svm", "parameters": {"gamma": 0.1}, "tune": {"trials": 2, "folds": 4}},
    ],
)
def test_shuffles_may_leave_an_inner_fold_with_one_class(analyse, plain, folds, keys):
    features, people = patients(80, every=12)
    result = analyse(features["a"], people, (range(60), range(60, 80)), **keys)
    shuffled = null_of(plain.coded(people.y)[:60]).draw(0, "chance", 0, 20)
    assert any((shuffled[f.test].sum(axis=0) == 0).any() for f in folds(result, "tune"))
    result.permute(nulls=["chance"], draws=20, refit=True, bootstraps=0)
    assert np.isfinite(result.permutations.draws).all()


@pytest.mark.parametrize("levels", [("a", "b"), ("a", "b", "c")])
def test_rounding_does_not_decide_for_a_model_that_sits_on_its_cut(levels):
    target = target_with(levels)
    train = (np.arange(70) % 7 % len(levels)).astype(float)[:, None]
    value = target.prior(train) + np.random.default_rng(0).normal(0, 1e-12, (50, 1, *target.shape))
    assert not target.decide(value, target.cut(train, False))[1].any()
