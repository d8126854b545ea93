import numpy as np
from sklearn.linear_model import LinearRegression

from confrun.models import steps
from confrun.models.steps import Covariates, run_whole
from tests.models.studies import simulated


def plain_combat(x, site, age, train):
    """The equations of Johnson, Li and Rabinovic (2007), one site at a time."""
    indicators = np.eye(3)[site]
    design = np.column_stack([indicators, age])
    model = LinearRegression(fit_intercept=False).fit(design[train], x[train])
    sd = np.sqrt(((x - model.predict(design))[train] ** 2).mean(axis=0))
    kept = indicators[train].mean(axis=0) @ model.coef_.T[:3] + np.outer(age, model.coef_[:, 3])
    z = (x - kept) / sd
    for level in range(3):
        own = z[train][site[train] == level]
        n, mean, variance = len(own), own.mean(axis=0), own.var(axis=0, ddof=1)
        tau, m, s = mean.var(ddof=1), variance.mean(), variance.var(ddof=1)
        for _ in range(100):
            shift = (n * tau * mean + variance * mean.mean()) / (n * tau + variance)
            squares = ((own - shift) ** 2).sum(axis=0)
            variance = ((m * s + m**3) / s + squares / 2) / (n / 2 + (2 * s + m**2) / s - 1)
        z[site == level] = (z[site == level] - shift) / np.sqrt(variance)
    return z * sd + kept


def harmonized(x, site, age, rows, train_count):
    covariates = Covariates(np.empty((len(x), 0)), np.eye(3)[site], age[:, None]).take(rows)
    return run_whole(("combat",), x, rows, train_count, covariates).values


def test_streamed_combat_equals_the_equations(monkeypatch):
    monkeypatch.setattr(steps, "BLOCK_CELLS", 1)
    x, people = simulated(90, 50)
    site, age = people.site.cat.codes.to_numpy(), people.tiv.to_numpy()
    expected = plain_combat(x, site, age, np.arange(70))
    np.testing.assert_allclose(harmonized(x, site, age, np.arange(90), 70), expected, atol=1e-7)


def test_combat_survives_flat_features_and_a_one_site_test_set():
    x, people = simulated(90, 20)
    site, age = people.site.cat.codes.to_numpy(), people.tiv.to_numpy()
    rows = np.append(np.arange(70), 70 + np.flatnonzero(site[70:] == 1))
    found = harmonized(np.column_stack([x, np.full(90, 4.0), site]), site, age, rows, 70)
    np.testing.assert_allclose(
        found[:, :20], plain_combat(x, site, age, np.arange(70))[rows], atol=1e-7
    )
    np.testing.assert_allclose(found[:, 20], 4)
    np.testing.assert_allclose(found[:, 21], site[:70].mean())
