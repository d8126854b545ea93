"""`Model` as a scikit-learn estimator."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator

import confrun
from confrun import InputError, Model

TRAIN, TEST = np.arange(80), np.arange(80, 120)
GRID = {"parameters": [{"alpha": 1e6}, {"alpha": 10}]}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", [None, "ridge", "logistic", "svm", LogisticRegression()])
def test_it_passes_scikit_learns_checks(model):
    check_estimator(Model(model, tune={"trials": 3} if model == "svm" else None))


@pytest.mark.parametrize(
    ("target", "keys"),
    [
        ("age", {"batch": "site", "correct_for": ["tiv"]}),
        ("sex", {"model": "svm", "tune": {"trials": 3}, "positive": "F"}),
        ("sex", {"model": LogisticRegression(), "correct_for": ["tiv"]}),
        ("sex", {"stack": True}),
    ],
)
def test_it_predicts_as_a_hold_out_does_also_once_saved(people, X, tmp_path, target, keys):
    def features(rows):
        return {"a": X.iloc[rows, :6], "b": X.iloc[rows, 6:]} if "stack" in keys else X.iloc[rows]

    result = confrun.cross_validate(
        features(slice(None)), people[target], covariates=people, cv=(TRAIN, TEST), **keys
    )
    expected = result.table("predictions")[-40:]
    model = Model(**keys).fit(features(TRAIN), people[target], covariates=people)
    if isinstance(keys.get("model", ""), str):
        model.save(tmp_path / "model")
        model = Model.load(tmp_path / "model")
    model = pickle.loads(pickle.dumps(model))
    predicted = model.predict(features(TEST[::-1]), covariates=people)[::-1]
    if target == "age":
        np.testing.assert_allclose(predicted, expected["predicted"])
        return
    assert predicted.tolist() == expected["predicted"].tolist()
    positive = model.classes_.tolist().index(keys.get("positive", "M"))
    probability = model.predict_proba(features(TEST), covariates=people)[:, positive]
    np.testing.assert_allclose(probability, expected["probability"])


def test_covariates_pass_through_a_search_in_x_or_by_routing(people, X):
    model, y = Model("ridge", correct_for=["tiv"]), people["age"]
    inside = GridSearchCV(model, GRID, cv=3, error_score="raise").fit(X.join(people["tiv"]), y)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = GridSearchCV(model, GRID, cv=3, error_score="raise").fit(X, y, covariates=people)
    assert inside.best_params_ == {"parameters": {"alpha": 10}}
    assert inside.best_score_ == pytest.approx(routed.best_score_)


def test_a_studys_model_loads_and_takes_columns_in_any_order(people, X, tmp_path):
    people.join(X).to_csv(tmp_path / "all.tsv", sep="\t")
    settings = {
        "root": str(tmp_path),
        "output": str(tmp_path / "out"),
        "participants": {"tables": ["all.tsv"]},
        "features": {"brain": {"kind": "table", "columns": list(X)}},
        "cohorts": {"sample": {"test": "30%"}},
        "analyses": {"age": {"cohort": "sample", "target": "age", "correct_for": ["tiv"]}},
    }
    expected = confrun.load(settings).run("fit", jobs=1, quiet=True).table("fit", "predictions")
    new = X.loc[expected["participant_id"], X.columns[::-1]]
    model = Model.load(tmp_path / "out/fit/age/model")
    np.testing.assert_allclose(model.predict(new, covariates=people), expected["predicted"])


def test_a_frame_that_holds_the_target_is_refused(people, X):
    with pytest.raises(InputError, match="the target age is among the features"):
        Model().fit(X.assign(age=people["age"]), people["age"])
    numbered = X.set_axis(range(X.shape[1]), axis=1)
    assert len(Model().fit(numbered, people["age"].rename(0)).predict(numbered)) == len(X)


def test_new_people_who_do_not_suit_the_model_are_refused(people, X):
    model = Model(correct_for=["tiv"]).fit(X, people["age"], covariates=people)
    with pytest.raises(InputError, match="another unit"):
        model.predict(X, covariates=people.assign(tiv=1000 * people["tiv"]))
    with pytest.raises(InputError, match="no column tiv"):
        model.predict(X)
    with pytest.raises(InputError, match="cannot be scored: tiv is empty"):
        model.predict(X, covariates=people[1:])


@pytest.mark.parametrize("target", ["age", "sex"])
def test_the_score_joins_by_id(people, X, target):
    model, y = Model().fit(X, people[target]), people[target]
    assert model.score(X, y[::-1]) == model.score(X, y.to_numpy())
    with pytest.raises(InputError, match="y is empty"):
        model.score(X, y[1:])


def test_those_left_out_bring_no_class(people, X):
    y = people["sex"].mask(people.index == people.index[0], "?")
    with pytest.warns(UserWarning, match="1 of 120 people are left out"):
        assert Model().fit(X, y, groups=people["family"][1:]).classes_.tolist() == ["F", "M"]
    with pytest.warns(UserWarning, match="1 of 120 people are left out"):
        assert Model("logistic").fit(X, y[1:]).classes_.tolist() == ["F", "M"]


def test_fit_runs_the_guards(people, X):
    age, quick = people["age"], {"parameters": {"alpha": 10}}
    coded = age.mask(np.arange(len(age)) < 5, -999)
    with pytest.raises(InputError, match="-999"):
        Model(**quick).fit(X, coded)
    assert Model(accept=["age"], **quick).fit(X, coded).predict(X).mean() == pytest.approx(
        coded.mean()
    )
    with pytest.raises(InputError, match=r"or a copy of it.*months"):
        Model(**quick).fit(X.assign(months=12 * age), age)
    twice = pd.concat([X, X[:3].add_prefix("x", axis=0)])
    with pytest.raises(InputError, match="the same features"):
        Model(**quick).fit(twice, np.r_[age, age[:3]])
