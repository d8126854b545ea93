import numpy as np
import pytest
from nilearn.connectome import ConnectivityMeasure
from sklearn.covariance import EmpiricalCovariance

from confrun.models.learner import values_of
from tests.models import plain
from tests.models.studies import design_from, real_fit, simulated

GRID = [0.001, 0.1, 10.0, 1000.0]
TRAIN, TEST = np.arange(60), np.arange(60, 80)


def name_of(classes):
    return "C" if classes else "alpha"


@pytest.mark.parametrize("classes", [False, True])
@pytest.mark.parametrize("width", [12, 150, 2000])
@pytest.mark.parametrize("correct_for", [[], ["tiv", "site"]])
def test_tuned_scores_equal_scikit_learn(classes, width, correct_for):
    x, people = simulated(80, width, classes)
    tune = {"space": {name_of(classes): GRID}, "refine": True, "folds": 3}
    design = design_from({"x": x}, people, TRAIN, TEST, correct_for=correct_for, tune=tune)
    fitted, split = real_fit(design)["final"]["x"], design.split("final")

    y = design.targets.values[:, 0]
    pipeline = plain.Pipeline(x, classes, plain.confounds_of(people, correct_for))
    best = pipeline.tune(y, split.tune, GRID, refine=True)
    assert values_of(fitted.choice.setting)[name_of(classes)] == pytest.approx(best)
    plain.assert_same_scores(fitted.score, pipeline.scores(y, split.fold, best))


@pytest.mark.parametrize("classes", [False, True])
@pytest.mark.parametrize("value", [1e-5, 1e5])
@pytest.mark.parametrize("width", [30, 1500])
@pytest.mark.parametrize(
    "steps", [["pca", "correct"], ["correct", "scale"], ["scale", "correct", "winsorize", "pca"]]
)
def test_any_steps_at_extreme_penalties(classes, value, width, steps):
    x, people = simulated(80, width, classes, seed=1)
    keys = {"steps": steps, "correct_for": ["tiv"], "parameters": {name_of(classes): value}}
    design = design_from({"x": x}, people, TRAIN, TEST, **keys)
    rotated = steps if "pca" in steps else [*steps, "pca"]
    pipeline = plain.Pipeline(x, classes, plain.confounds_of(people, ["tiv"]), rotated)
    expected = pipeline.scores(design.targets.values[:, 0], design.fold("final"), value)
    plain.assert_same_scores(real_fit(design)["final"]["x"].score, expected)


@pytest.mark.parametrize("width", [20, 200])
def test_unscaled_columns_of_very_different_size(width):
    x, people = simulated(80, width)
    x[:, 0] *= 1e7
    design = design_from({"x": x}, people, TRAIN, TEST, steps=[], parameters={"alpha": 1})
    expected = plain.Pipeline(x, False, steps=[]).scores(people.y.values, design.fold("final"), 1)
    plain.assert_same_scores(real_fit(design)["final"]["x"].score, expected)


def test_float32_products_are_not_trusted_on_nearly_low_rank_features():
    rng = np.random.default_rng(0)
    x, people = simulated(80, 10)
    x = x @ rng.normal(size=(10, 3000)) + 1e-3 * rng.normal(size=(80, 3000))
    keys = {"steps": ["scale", "pca"], "parameters": {"alpha": 1e-5}}
    design = design_from({"x": x}, people, TRAIN, TEST, **keys)
    pipeline = plain.Pipeline(x, False, steps=keys["steps"])
    expected = pipeline.scores(people.y.values, design.fold("final"), 1e-5)
    plain.assert_same_scores(real_fit(design)["final"]["x"].score, expected)


def test_corrected_target_is_learned_in_each_fold():
    x, people = simulated(80, 25)
    keys = {"correct_for": ["tiv"], "correct_target": True, "outer_folds": 3}
    design = design_from({"x": x}, people, np.arange(80), tune={"space": {"alpha": GRID}}, **keys)
    pipeline = plain.Pipeline(x, False, plain.confounds_of(people, ["tiv"]), correct_target=True)
    for name, fits in real_fit(design, design.outer_splits).items():
        split, y = design.split(name), people.y.values
        expected = pipeline.scores(y, split.fold, pipeline.tune(y, split.tune, GRID))
        plain.assert_same_scores(fits["x"].score, expected)
        observed = pipeline.inputs(y, split.fold)[1][split.fold.held]
        np.testing.assert_allclose(design.targets.of(split.fold)[1][:, 0], observed)


def test_columns_that_are_constant_or_the_confound_change_nothing():
    x, people = simulated(80, 10)
    extra = np.column_stack([x, np.full(80, 0.1), 3 * people.tiv + 7]).astype(np.float32)
    keys = {"correct_for": ["tiv"], "parameters": {"alpha": 1}}
    with_them, without = (
        real_fit(design_from({"x": values}, people, TRAIN, TEST, **keys))["final"]["x"].score
        for values in (extra, extra[:, :10])
    )
    np.testing.assert_allclose(with_them, without, atol=1e-10)


@pytest.mark.parametrize("classes", [False, True])
def test_features_without_variance_predict_the_training_mean(classes):
    _, people = simulated(80, 1, classes)
    design = design_from({"x": np.ones((80, 3))}, people, TRAIN, TEST)
    mean = design.targets.values[TRAIN].mean()
    expected = np.log(mean / (1 - mean)) if classes else mean
    np.testing.assert_allclose(real_fit(design)["final"]["x"].score, expected)


def test_tangent_reference_is_learned_in_each_fold():
    rng = np.random.default_rng(0)
    _, people = simulated(40, 1)
    series = rng.normal(size=(40, 2, 60, 6)) @ (np.eye(6) + 0.2 * rng.normal(size=(6, 6)))
    series[..., 0] += 0.3 * people.y.values[:, None, None] * series[..., 1]
    centred = series - series.mean(axis=2, keepdims=True)
    keys = {"outer_folds": 2, "parameters": {"alpha": 10}}
    design = design_from({"x": centred.mT @ centred / 60}, people, np.arange(40), **keys)
    fold, runs = design.fold("outer2"), []
    for run in range(2):
        measure = ConnectivityMeasure(
            EmpiricalCovariance(), kind="tangent", vectorize=True, discard_diagonal=True
        )
        runs.append(measure.fit(list(series[fold.train, run])).transform(list(series[:, run])))
    expected = plain.Pipeline(np.mean(runs, axis=0), False).scores(people.y.values, fold, 10)
    plain.assert_same_scores(real_fit(design)["outer2"]["x"].score, expected, 1e-3)
