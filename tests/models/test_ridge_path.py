import numpy as np
import pytest
from sklearn.linear_model import Ridge

from confrun.models.ridge_path import ridge_path


@pytest.mark.parametrize("width", [2, 12, 40, 41, 300])
def test_every_penalty_equals_scikit_learn(width):
    rng = np.random.default_rng(width)
    x = 50 + rng.normal(size=(55, width)) * rng.lognormal(size=width)
    x[:, -1], y = x[:, 0], 1000 + x[:40, 0] + rng.normal(size=40)
    alphas = x.var(axis=0).sum() * np.logspace(3, -4, 15)
    expected = [Ridge(a, solver="svd").fit(x[:40], y).predict(x[40:]) for a in alphas]
    np.testing.assert_allclose(ridge_path(x[:40], x[40:], y, alphas).T, expected, 0, 1e-8)


def test_a_penalty_that_leaves_the_system_singular_is_declined():
    x = np.random.default_rng(0).normal(size=(20, 50))
    assert ridge_path(x[:15], x[15:], x[:15, 0], np.array([1.0, 1e-9])) is None
