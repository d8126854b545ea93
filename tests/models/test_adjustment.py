"""`adjust_for`, against plain computations and on people whom it has not seen."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor

import confrun
from confrun.models.adjustment import confound_slopes, learn_terms, terms_of

HOLD_OUT = (range(200), range(200, 1200))


def confounded(width, n=1200, seed=0):
    """Simulated: the features show the target, and also a confound that is linked to it."""
    rng = np.random.default_rng(seed)
    c, own, blur = rng.normal(size=(3, n))
    y = c + own
    patterns = rng.normal(size=(2, width)) * 2 / width**0.25
    x = np.column_stack([y + blur + c, c]) @ patterns / 3 + rng.normal(size=(n, width))
    people = pd.DataFrame({"y": y, "high": y > 0, "c": c, "site": rng.choice(list("abcd"), n)})
    return x, people


def partial_r(score, confound, target):
    own = [v - np.polyval(np.polyfit(target, v, 1), target) for v in (score, confound)]
    return np.corrcoef(own)[0, 1]


def held_out(x, people, target="y", **keys):
    result = confrun.cross_validate(x, people[target], covariates=people, cv=HOLD_OUT, **keys)
    return result.table("predictions")


def test_it_equals_a_plain_computation():
    x, people = confounded(10)
    result = confrun.cross_validate(
        x, people["y"], covariates=people, cv=HOLD_OUT, model=Ridge(5), adjust_for=["c"]
    )
    folds = result.table("folds").sort_values("participant_id")["fold"].to_numpy()
    y, c, unseen, new = people["y"].to_numpy()[:200], people["c"].to_numpy(), np.zeros(200), 0
    for fold in range(1, 6):
        model = Ridge(5).fit(x[:200][folds != fold], y[folds != fold])
        unseen[folds == fold] = model.predict(x[:200][folds == fold])
        new += model.predict(x[200:]) / 5
    members = np.eye(5)[folds - 1]
    others = np.hstack([members, np.maximum(y[:, None] - np.quantile(y, [0, 0.25, 0.5, 0.75]), 0)])
    design = np.column_stack([others, c[:200]])
    fit, squares = np.linalg.lstsq(design, unseen)[:2]
    t2 = fit[-1] ** 2 / (squares[0] / 190 * np.linalg.inv(design.T @ design)[-1, -1])
    slope = fit[-1] * (1 - 1 / t2)
    offsets = members @ np.linalg.lstsq(others, unseen - slope * c[:200])[0][:5]
    line = LinearRegression().fit((unseen - slope * c[:200] - offsets + offsets.mean())[:, None], y)
    fences = learn_terms(people[["c"]][:200])["c"]["fences"]
    expected = line.predict((new - slope * c[200:].clip(*fences))[:, None])
    np.testing.assert_allclose(result.table("predictions")["predicted"], expected, atol=1e-6)


@pytest.mark.parametrize(("target", "width"), [("y", 20), ("y", 3000), ("high", 20)])
def test_the_effect_is_gone_from_new_people(target, width):
    x, people = confounded(width)
    new = people[200:].astype({"high": float})
    plain, adjusted = (
        partial_r(held_out(x, people, target, **keys)["score"], new["c"], new[target])
        for keys in ({}, {"adjust_for": ["c"]})
    )
    assert plain > 0.4 and abs(adjusted) < 0.05 + 2 * np.sqrt(1 / 200)


def test_false_records_of_the_confound_do_not_weaken_it():
    x, people = confounded(20)
    false = people.assign(c=people["c"].mask(people.index % 33 == 0, 40 + people.index / 99))
    with pytest.warns(UserWarning, match="c is extreme"):
        both = [held_out(x, each, adjust_for=["c"], accept=["c"]) for each in (people, false)]
    kept = (false["c"] == people["c"]).to_numpy()[200:]
    new = people[200:][kept]
    clean, spoilt = (partial_r(each["score"][kept], new["c"], new["y"]) for each in both)
    assert spoilt == pytest.approx(clean, abs=0.03)


@pytest.mark.parametrize("owners", [np.arange(40), np.zeros(40)])
def test_many_useless_terms_add_next_to_nothing_and_each_draw_stands_alone(owners):
    rng = np.random.default_rng(1)
    y, terms, folds = rng.normal(size=(400, 100)), rng.normal(size=(400, 40)), np.arange(400) % 5
    scores = y + rng.normal(size=y.shape)
    slopes, cleaned, df = confound_slopes(scores, y, terms, owners, folds)
    assert df.sum(axis=0).mean() < 4
    assert np.linalg.norm(slopes, axis=0).mean() < 0.06  # unshrunk, it is 0.33
    for draw in np.argsort(np.linalg.norm(slopes, axis=0))[[0, -1]]:
        alone = confound_slopes(scores[:, [draw]], y[:, [draw]], terms, owners, folds)
        np.testing.assert_allclose(alone[0], slopes[:, [draw]], atol=1e-9)
        np.testing.assert_allclose(alone[1], cleaned[:, [draw]], atol=1e-9)


def test_a_new_level_gets_no_adjustment():
    sites = pd.DataFrame({"site": pd.Categorical(list("aaabbc"))})
    terms = terms_of(learn_terms(sites[:5]), sites)[0]
    np.testing.assert_allclose(terms[[0, 3, 5]], [[0.4, -0.4], [-0.6, 0.6], [0, 0]])


@pytest.mark.parametrize(
    ("target", "keys"),
    [
        ("y", {"stack": True, "steps": ["pca"]}),
        ("y", {"model": KNeighborsRegressor(), "stack": True}),
        ("high", {"stack": True, "correct_for": ["site"]}),
        ("y", {"stack": True, "correct_for": ["tailed"], "tune": {"folds": 11}}),
        ("y", {"stack": True, "batch": "site", "preserve": ["tailed"], "curved": ["tailed", "c"]}),
        ("high", {"model": "svm", "tune": {"trials": 2}, "stack": True}),
    ],
)
@pytest.mark.filterwarnings("ignore:tailed is extreme")
def test_a_saved_model_scores_alike_and_held_out_labels_count_for_nothing(target, keys, tmp_path):
    x, people = confounded(250, 260)
    people["tailed"] = np.exp(np.random.default_rng(1).normal(size=260))
    sets, keys = {"a": x[:, :10], "b": x[:, 10:]}, keys | {"adjust_for": ["c", "site"]}
    scrambled = people[target].where(people.index < 200, people[target].to_numpy()[::-1])
    first, second = (
        confrun.cross_validate(sets, y, covariates=people, cv=(range(200), range(200, 260)), **keys)
        .table("predictions")
        .query("features == 'stack'")
        for y in (people[target], scrambled)
    )
    assert first["score"].std() > 0 and first["score"].equals(second["score"])
    model = confrun.Model(**keys)
    model.fit({k: v[:200] for k, v in sets.items()}, people[target][:200], people[:200])
    if isinstance(keys.get("model", ""), str):
        model.save(tmp_path)
        model = confrun.Model.load(tmp_path)
    new = {k: v[200:] for k, v in sets.items()}, people[200:]
    if target == "y":
        np.testing.assert_allclose(model.predict(*new), first["predicted"], atol=1e-6)
    else:
        np.testing.assert_allclose(model.predict_proba(*new)[:, 1], first["probability"], atol=1e-6)


@pytest.mark.parametrize(("target", "proxy"), [("y", "born"), ("high", "scanner")])
def test_a_confound_that_all_but_determines_the_target_is_refused(target, proxy):
    x, people = confounded(5)
    people["born"] = 2000 - people["y"] + people["c"].to_numpy()[::-1] / 10
    people["scanner"] = np.where(people["high"] ^ (people.index % 100 == 0), "a", "b")
    with pytest.raises(confrun.InputError, match=f"all but determined by site.* {proxy}"):
        held_out(x, people, target, adjust_for=["site", proxy])
    assert len(held_out(x, people, target, adjust_for=["site", "c"], confounds=[proxy])) == 1000
