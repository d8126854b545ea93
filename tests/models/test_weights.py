import numpy as np
import pandas as pd
import pytest
from scipy import stats

from confrun.inference.nulls import null_of
from confrun.inference.resampling import counts
from confrun.inference.weights import ASSOCIATION_DRAWS, associations


def weights_of(result, bootstraps, test="association"):
    return result.permute(nulls=[], bootstraps=bootstraps, weights_test=test).table("weights")


@pytest.mark.parametrize(("classes", "value"), [(False, 30.0), (False, 1e-5), (True, 0.1)])
@pytest.mark.parametrize("width", [8, 150])
def test_weights_and_their_z_equal_scikit_learn_loops(
    analyse, simulated, plain, classes, value, width
):
    x, people = simulated(90, width, classes)
    people["family"] = np.arange(90) // 3
    values, train = {"C" if classes else "alpha": value}, np.arange(75)
    result = analyse(x, people, (train, np.arange(75, 90)), correct_for=["tiv"], parameters=values)
    table, y, families = weights_of(result, 40), plain.coded(people.y)[train], train // 3
    z = plain.prepare(
        x, train, plain.confounds_of(people, ["tiv"]), ["winsorize", "correct", "scale"]
    )[train]

    def coefficients(rows, target):
        return plain.linear(classes, value).fit(z[rows], target[rows]).coef_.ravel()

    times = counts(families, 0, "bootstrap", 0, 40).astype(int)
    assert (times[::3] == times[1::3]).all()
    resampled = np.array([coefficients(np.repeat(train, t), y) for t in times.T])
    null = null_of(y, people[["tiv"]][:75], classes=classes, families=families)
    drawn = null.draw(0, "weights", 0, ASSOCIATION_DRAWS)
    null, beyond = drawn.T @ z, y - drawn.mean(axis=1)
    weight = coefficients(train, y)
    plain.assert_same_scores(table.weight, weight)
    plain.assert_same_scores(table.pattern, np.cov(z.T) @ weight / np.var(z @ weight, ddof=1))
    plain.assert_same_scores(table.bootstrap_z, resampled.mean(0) / resampled.std(0, ddof=1), 1e-3)
    uneven, leverage = [], (1 + stats.zscore(beyond) ** 2) / 75
    for column in z.T:  # the HC2 variance of the slope, less what goes with the feature's skew
        left = column - np.polyval(np.polyfit(beyond, column, 1), beyond)
        squares = left**2 / (1 - leverage) - stats.skew(left) * left.std() * (
            column - column.mean()
        )
        variance = np.average(squares, weights=(beyond - beyond.mean()) ** 2)
        uneven.append(np.sqrt(variance / column.var()))
    shuffled = (y @ z - null.mean(0)) / null.std(0)
    plain.assert_same_scores(table.permutation_z, shuffled / np.maximum(uneven, 1), 1e-3)
    pooled = np.abs((null - null.mean(0)) / null.std(0)).ravel()
    welch = 2 * stats.t.sf(abs(shuffled) / uneven, 0.75 * 75 / stats.kurtosis(beyond, fisher=False))
    expected = np.maximum([(pooled >= abs(t)).mean() for t in shuffled], welch)
    np.testing.assert_allclose(table.p, expected, atol=5e-3)


def test_significance_finds_planted_features_and_nothing_in_wide_noise(analyse, simulated):
    _, people = simulated(120, 1)
    x = np.random.default_rng(0).normal(size=(120, 5000))
    noise = analyse(x, people, 2, parameters={"alpha": 1e3})
    assert not weights_of(noise, 1000).significant.any()
    by_bootstrap = weights_of(noise, 1000, "bootstrap")
    assert by_bootstrap.significant.any(), "why the bootstrap is not a test"
    assert not by_bootstrap.associated.any()
    x[:, :10] += people.y.to_numpy()[:, None]
    planted = weights_of(analyse(x, people, 2, parameters={"alpha": 1e3}), 1000)
    assert planted.significant[:10].all()
    assert planted.significant[10:].sum() <= 2


def test_patients_who_only_vary_more_have_no_significant_features(analyse, simulated):
    _, people = simulated(400, 1)
    people["y"] = pd.Categorical(np.where(np.arange(400) % 5 == 0, "patient", "control"))
    x = np.random.default_rng(0).normal(size=(400, 500))
    x[people.y == "patient"] *= 2
    assert weights_of(analyse(x, people, 2, parameters={"C": 1}), 2).significant.sum() <= 1


def p_of_a_tenth(x):
    """Test each column against a diagnosis that the first 12 of 120 people have."""
    y = 1.0 * (np.arange(120) < 12)
    return associations([x], y, [null_of(y).draw(0, "weights", 0, 200)])[1]


def test_the_far_tail_holds_for_a_few_patients_who_vary_three_times_as_much():
    x = np.random.default_rng(0).normal(size=(120, 50_000))
    x[:12] *= 3
    found = stats.false_discovery_control(p_of_a_tenth(x).reshape(500, 100), axis=1) < 0.05
    assert found.any(axis=1).mean() <= 0.08


def test_a_lesion_in_half_of_a_few_patients_is_found():
    x = 1.0 * (np.random.default_rng(0).random((120, 500)) < 0.03)
    x[:, 0] = np.isin(np.arange(120), [*range(6), 50, 51])
    assert p_of_a_tenth(x)[0] < 0.001
