"""A remedy's own error, in the effect and the verdict."""

import numpy as np
import pandas as pd
import pytest

import confrun
from confrun.models.adjustment import confound_slopes

N, SITES = 400, 20
SITE = np.arange(20_000) % SITES
PEOPLE = pd.DataFrame({"site": np.char.add("s", SITE.astype(str))})
QUICK = {"parameters": {"alpha": N}, "tune": {"folds": 3}}


def study(shift):
    rng = np.random.default_rng(3)
    y = rng.normal(size=len(SITE))
    X = rng.normal(size=(len(y), 8)) + y[:, None] / 3 + shift * rng.normal(size=(SITES, 8))[SITE]
    return X, y


def validated(X, y, n=N, cv=4, **keys):
    return confrun.cross_validate(X[:n], y[:n], covariates=PEOPLE[:n], cv=cv, **QUICK, **keys)


def partial_r(score, y, site):
    terms = np.column_stack([y, np.ones(len(y)), np.eye(SITES)[site][:, 1:]])
    less, more = (np.linalg.lstsq(each, score)[1].item() for each in (terms[:, :2], terms))
    return np.sqrt(1 - more / less)


@pytest.mark.parametrize("keys", [{"adjust_for": ["site"]}, {"correct_for": ["site"]}])
def test_cross_validation_gives_the_effect_that_new_people_show(keys):
    X, y = study(1)
    result = validated(X, y, **keys)
    row = result.table("verdicts").iloc[0]
    model = confrun.Model(**QUICK, **keys).fit(X[:N], y[:N], PEOPLE[:N])
    true = partial_r(model.predict(X[N:], PEOPLE[N:]), y[N:], SITE[N:])
    assert row.verdict == "residual_bias" and row.p > 0.05
    assert abs(row.effect) == pytest.approx(true, abs=0.06)
    assert 0.1 < min(abs(row.ci_low), abs(row.ci_high)) < true
    assert "Train on more people" in repr(result) and "keeps a residual" in result._repr_html_()


def test_a_small_test_set_does_not_clear_it():
    X, y = study(1)
    result = validated(X, y, N + 60, (range(N), range(N, N + 60)), correct_for=["site"])
    row = result.table("verdicts").iloc[0]
    assert row.verdict == "residual_bias"
    assert row.remedy_effect == pytest.approx(np.sqrt(18 / (N + 18)))


def test_adjusting_for_sites_that_are_alike_is_cleared():
    row = validated(*study(0), adjust_for=["site"]).table("verdicts").iloc[0]
    assert row.verdict == "no_evidence" and row.remedy_effect < 0.1


def test_the_degrees_of_freedom_are_how_far_the_fit_follows_the_noise():
    rng, terms = np.random.default_rng(0), np.eye(SITES)[SITE[:N]] - 1 / SITES
    y, noise = rng.normal(size=(2, N, 400))
    scores = y + noise + terms @ rng.normal(size=(SITES, 400)) * 0.4
    slopes, _, df = confound_slopes(scores, y, terms, np.zeros(SITES), np.zeros(N))
    assert 12 < df.mean() < 16
    assert df.mean() == pytest.approx(np.sum(terms @ slopes * noise, axis=0).mean(), rel=0.1)
