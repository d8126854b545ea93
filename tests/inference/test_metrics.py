import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn import metrics as sk

from confrun.data.metrics import evaluate
from confrun.data.predictions import Scores
from confrun.data.target import Target, TwoClasses
from confrun.inference.intervals import _skewness, estimates
from confrun.inference.resampling import counts
from confrun.models.losses import tuning_loss

RNG = np.random.default_rng(0)
CLASSES = 1.0 * (RNG.random((60, 3)) < 0.4)
SCORES = np.round(CLASSES + RNG.normal(-0.5, 1, (60, 3)), 1)
NUMBERS = 1e6 + SCORES + RNG.normal(size=(60, 3))
KINDS = {False: Target(), True: TwoClasses(("no", "yes"))}


def metrics(observed, score, probability, folds=None, counts=None):
    names = KINDS[probability is not None].metrics
    return evaluate(observed, score, probability, folds, names, counts)


def intervals(observed, score, probability, units=None):
    names = KINDS[probability is not None].metrics
    found = estimates(observed, Scores(score, probability), names, units)
    return pd.DataFrame(found).drop(columns="p")


def plain(observed, score, classes, weights=None):
    keys, called = {"sample_weight": weights}, score > 0
    if not classes:
        return {
            "mae": sk.mean_absolute_error(observed, score, **keys),
            "rmse": sk.root_mean_squared_error(observed, score, **keys),
            "r2": sk.r2_score(observed, score, **keys),
            "r": stats.pearsonr(
                *(
                    np.repeat(v, 1 if weights is None else weights.astype(int))
                    for v in (observed, score)
                )
            ).statistic,
        }
    return {
        "accuracy": sk.accuracy_score(observed, called, **keys),
        "balanced_accuracy": sk.balanced_accuracy_score(observed, called, **keys),
        "auc": sk.roc_auc_score(observed, score, **keys),
        "recall": sk.recall_score(observed, called, **keys),
        "specificity": sk.recall_score(observed, called, pos_label=0, **keys),
        "f1": sk.f1_score(observed, called, **keys),
        "brier": sk.brier_score_loss(observed, expit(score), **keys),
    }


@pytest.mark.parametrize("classes", [False, True])
@pytest.mark.parametrize("varying", ["both", "score", "observed", "counts"])
def test_metrics_equal_scikit_learn(classes, varying):
    observed, score = (CLASSES, SCORES) if classes else (NUMBERS, 1e6 + SCORES)
    observed = observed if varying in ("both", "observed") else observed[:, 0]
    score = score if varying in ("both", "score") else score[:, 0]
    weights = counts(np.arange(60), 0, "test", 0, 3) if varying == "counts" else None
    found = metrics(observed, score, expit(score) if classes else None, counts=weights)
    last = [each[:, -1] if np.ndim(each) == 2 else each for each in (observed, score, weights)]
    expected = plain(*last[:2], classes, last[2])
    assert {name: values[-1] for name, values in found.items()} == pytest.approx(expected)


def test_tuning_losses_equal_scikit_learn():
    y, score = CLASSES[:, 1], SCORES[:, 1]
    expected = {name: 1 - plain(y, score, True)[name] for name in ("accuracy", "auc")} | {
        "squared_error": sk.mean_squared_error(y, score),
        "absolute_error": sk.mean_absolute_error(y, score),
        "log_loss": sk.log_loss(y, expit(score)),
    }
    assert {name: tuning_loss(name, CLASSES, SCORES)[1] for name in expected} == pytest.approx(
        expected
    )


def test_auc_is_averaged_over_folds_because_pooling_punishes_a_null_model():
    y, folds = CLASSES[:, 0], np.arange(60) % 10
    training_mean = np.array([y[folds != fold].mean() for fold in folds])
    assert metrics(y, training_mean, training_mean)["auc"] < 0.4
    assert metrics(y, training_mean, training_mean, folds)["auc"] == 0.5


@pytest.mark.parametrize("classes", [False, True])
def test_metrics_within_sites_are_the_mean_of_scikit_learns(classes):
    observed, score = (
        (CLASSES[:, 0], SCORES[:, 0]) if classes else (NUMBERS[:, 0], 1e6 + SCORES[:, 0])
    )
    sites = np.repeat([0, 1, 2], [18, 20, 22])
    names = KINDS[classes].metric_names(sites=True)
    found = evaluate(observed, score, expit(score) if classes else None, sites, names)
    within = pd.DataFrame(plain(observed[sites == s], score[sites == s], classes) for s in range(3))
    expected = plain(observed, score, classes)
    expected |= {n if n in ("auc", "r") else f"{n}_within": v for n, v in within.mean().items()}
    assert {name: values[0] for name, values in found.items()} == pytest.approx(expected)


def test_a_tiny_site_counts_in_proportion():
    y, score, sites = NUMBERS[:, 0], SCORES[:, 0], np.repeat([0, 1, 2], [28, 28, 4])
    each = [stats.pearsonr(y[sites == s], score[sites == s]).statistic for s in range(3)]
    assert metrics(y, score, None, sites)["r"] == pytest.approx(
        np.average(each, weights=[1, 1, 0.4])
    )


def test_r_is_averaged_over_folds_because_pooling_punishes_a_null_model():
    y, folds = NUMBERS[:, 0], np.arange(60) % 10
    training_mean = np.array([y[folds != fold].mean() for fold in folds])
    assert metrics(y, training_mean, None)["r"] < -0.2
    assert metrics(y, training_mean, None, folds)["r"] == 0


def test_undefined_metrics_are_nan():
    ones, gap = np.ones(60), np.append(SCORES[1:, 0], np.nan)
    found = metrics(ones, SCORES[:, 0], expit(SCORES[:, 0]))
    assert np.isnan([found[name] for name in ("auc", "specificity", "balanced_accuracy")]).all()
    assert np.isnan(metrics(0.1 * ones, SCORES[:, 0], None)["r2"])
    assert np.isnan([*metrics(CLASSES[:, 0], gap, expit(gap), np.arange(60) % 2).values()]).all()


def test_resamples_keep_units_whole_however_they_are_chunked():
    units = np.repeat([7, 3, 9, 1, 4], [3, 1, 2, 2, 1])
    drawn = counts(units, 1, "test", 0, 130)
    assert all(np.ptp(drawn[units == unit], axis=0).max() == 0 for unit in units)
    assert (drawn[[0, 3, 4, 6, 8]].sum(axis=0) == 5).all()
    np.testing.assert_array_equal(drawn[:, 47:111], counts(units, 1, "test", 47, 111))


def test_interval_equals_scipys_and_copies_of_a_person_do_not_narrow_it():
    y, score = NUMBERS[:, 0], 1e6 + SCORES[:, 0]
    expected = stats.bootstrap([np.abs(y - score)], np.mean, method="percentile", rng=0)
    units = np.tile(np.arange(60), 4)
    table = intervals(y[units], score[units], None, units=units).set_index("metric")
    found = table.loc["mae", ["ci_low", "ci_high"]].tolist()
    assert found == pytest.approx(list(expected.confidence_interval), abs=0.02)


def test_the_targets_skewness_equals_scipys_l_moment_ratio():
    values = np.random.default_rng(0).lognormal(size=30) + 1000
    assert _skewness(values) == pytest.approx(stats.lmoment(values, 3))
    assert _skewness(np.full(30, 0.1)) == 0


def test_a_perfect_score_still_has_an_interval():
    y = CLASSES[:, 0]
    table = intervals(y, y, y).set_index("metric")
    assert table.loc["accuracy", "ci_low"] == pytest.approx(
        stats.binomtest(60, 60).proportion_ci(method="wilson").low, abs=0.003
    )


@pytest.mark.parametrize("label", [0, 1])
def test_a_subgroup_of_one_class_gets_only_the_metrics_that_mean_something(label):
    table = intervals(np.full(60, label), SCORES[:, 0], expit(SCORES[:, 0])).dropna()
    own = {"recall", "f1"} if label else {"specificity"}
    assert set(table["metric"]) == {"accuracy", "brier"} | own
