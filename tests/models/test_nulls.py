import numpy as np
import pytest
from scipy.optimize import lsq_linear, minimize
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import r2_score, roc_auc_score

from confrun.data.splits import Fold, Split
from confrun.inference.nulls import null_of
from confrun.models.combine import stack_weights
from confrun.models.learner import setting_of
from confrun.models.recipe import fit_split
from confrun.models.target_matrix import TargetMatrix

GRID = [0.001, 0.1, 10.0, 1000.0]
SPLIT = TRAIN, TEST = np.arange(70), np.arange(70, 100)
FAMILIES = np.arange(100) // 2


@pytest.fixture
def two_modalities(simulated):
    def make(classes):
        x, people = simulated(100, 130, classes, signal=0.4)
        tune = {"space": {"C" if classes else "alpha": GRID}, "folds": 3}
        features = {"narrow": x[:, :10], "wide": x[:, 10:]}
        return features, people.assign(family=FAMILIES), {"tune": tune, "confounds": ["tiv"]}

    return make


def draws_of(result, null, draws, metric):
    """Return the refitted null's (models, draws)."""
    result.permute(nulls=[null], draws=draws, refit=True, bootstraps=0)
    return result.permutations.draws[result.table("pvalues").metric == metric]


@pytest.mark.parametrize(
    ("classes", "kind", "corrected"),
    [
        (False, "chance", False),
        (False, "chance", True),
        (True, "chance", False),
        (True, "confound", False),
    ],
)
def test_stack_and_each_draw_equal_a_loop_that_retunes(
    analyse, two_modalities, plain, scores, folds, classes, kind, corrected
):
    correction = {"correct_for": ["tiv"], "correct_target": True} if corrected else {}
    features, people, keys = two_modalities(classes)
    result = analyse(features, people, SPLIT, stack="unconstrained", **keys, **correction)
    fold, tune, stack = Fold(*SPLIT), folds(result, "tune"), folds(result, "stack")
    confounds = plain.confounds_of(people, ["tiv"]) if corrected else None
    pipelines = [
        plain.Pipeline(x, classes, confounds, correct_target=corrected) for x in features.values()
    ]

    def expected(y):
        """Return each modality's held-out scores, then the unconstrained stack's."""
        pairs = [(pipeline, pipeline.tune(y, tune, GRID)) for pipeline in pipelines]
        held = np.column_stack([p.scores(y, fold, value) for p, value in pairs])
        inner = np.column_stack([p.out_of_fold(y, stack, value) for p, value in pairs])
        second = plain.linear(True, 1.0) if classes else LinearRegression()
        second.fit(inner[TRAIN], pipelines[0].inputs(y, fold)[1][TRAIN])
        return [*held.T, plain.decide(second, held)]

    y = plain.coded(people.y)
    for name, own in zip([*features, "stack"], expected(y), strict=True):
        plain.assert_same_scores(scores(result, name), own)

    y, metric = pipelines[0].inputs(y, fold)[1], roc_auc_score if classes else r2_score
    null = null_of(y[TRAIN], families=FAMILIES[TRAIN])
    if kind == "confound":
        null = null_of(y[TRAIN], people[["tiv"]][:70], classes=True, families=FAMILIES[TRAIN])
    draws = draws_of(result, kind, 3, "auc" if classes else "r2")
    for found, shuffled in zip(draws.T, null.draw(0, kind, 0, 3).T, strict=True):
        refitted = expected(np.append(shuffled, np.zeros(30)))
        np.testing.assert_allclose(found, [metric(y[TEST], s) for s in refitted], atol=1e-6)


def test_cross_validated_null_reruns_every_split_on_the_shuffled_target(
    analyse, two_modalities, plain, folds
):
    features, people, keys = two_modalities(True)
    result, y = analyse(features["narrow"], people, 3, **keys), plain.coded(people.y)
    null = null_of(y, families=FAMILIES, strata=result.table("predictions").fold.to_numpy(int))
    shuffled, areas = null.draw(0, "chance/cv", 1, 2)[:, 0], []
    pipeline = plain.Pipeline(features["narrow"], True)
    for number, fold in enumerate(folds(result, "outer"), 1):
        assert shuffled[fold.test].sum() == y[fold.test].sum()
        best = pipeline.tune(shuffled, folds(result, f"outer{number}/tune"), GRID)
        areas.append(roc_auc_score(shuffled[fold.test], pipeline.scores(shuffled, fold, best)))
    assert draws_of(result, "chance", 2, "auc")[0, 1] == pytest.approx(np.mean(areas))


@pytest.mark.parametrize("width", [25, 90, 600])
def test_many_rough_draws_choose_and_score_as_single_exact_ones(
    simulated, ingredients, plain, width
):
    x, people = simulated(130, width, classes=True, signal=0.5)
    tune = {"space": {"C": np.logspace(-5, 5, 11).tolist()}, "refine": True, "folds": 3}
    labels = {"tune_labels": np.arange(110) % 3, "stack_labels": np.arange(110) % 4}
    split = Split(Fold(np.arange(110), np.arange(110, 130)), **labels)
    own = ingredients(x, people, split.fold.train, tune=tune)
    flips = np.random.default_rng(0).random((130, 60)) < np.linspace(0, 0.5, 60)
    targets = TargetMatrix(np.abs(own.y[:, None] - flips), own.target)
    together = fit_split(own.recipe, own.bases, split, targets)
    for draw in range(0, 60, 12):
        alone = fit_split(own.recipe, own.bases, split, targets.column(draw))
        assert together.choice.setting["C"][draw] == alone.choice.setting["C"][0]
        plain.assert_same_scores(together.score[:, draw], alone.score[:, 0], 1e-5)
        plain.assert_same_scores(together.out_of_fold[:, draw], alone.out_of_fold[:, 0], 0.01)


def test_a_draw_with_one_class_predicts_that_class(simulated, ingredients):
    x, people = simulated(40, 5, classes=True)
    fold = Fold(np.arange(30), np.arange(30, 40))
    own = ingredients(x, people, fold.train)
    targets = np.column_stack([np.zeros(30), np.ones(30), np.arange(30) % 2])
    found = own.recipe.learner.scores(own.bases(fold), targets, setting_of({"C": 1.0}, 3))
    assert (found[:, 0] < -10).all()
    assert (found[:, 1] > 10).all()


@pytest.mark.parametrize("classes", [False, True])
def test_non_negative_stack_equals_a_bounded_fit(classes):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(8, 90, 4)) + rng.normal(size=(8, 90, 1))
    y = (scores @ rng.normal(size=(8, 4, 1)))[..., 0] + rng.normal(size=(8, 90))
    y = (y > 0).astype(float) if classes else y
    weights = stack_weights(scores, y, classes, non_negative=True)
    assert (weights[:, 1:] == 0).any()
    for found, x, target in zip(weights, scores, y, strict=True):
        x, lowest = np.column_stack([np.ones(90), x]), [-np.inf, 0, 0, 0, 0]
        if classes:

            def cost(w, x=x, target=target):
                return np.logaddexp(0, (1 - 2 * target) * (x @ w)).sum() + w[1:] @ w[1:] / 2

            bounds = [(low, np.inf) for low in lowest]
            expected = minimize(cost, np.zeros(5), bounds=bounds, tol=1e-14).x
        else:
            expected = lsq_linear(x, target, (lowest, np.inf), method="bvls").x
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_modality_of_noise_costs_the_stack_almost_nothing(analyse, simulated):
    costs = []
    for seed in range(100):
        x, people = simulated(300, 10, seed=seed)
        features = {"x": x, "noise": np.random.default_rng(seed).normal(size=(300, 20))}
        metrics = analyse(features, people, (range(200), range(200, 300)), stack=True).table(
            "metrics"
        )
        alone, _, stacked = metrics.value[metrics.metric == "r2"]
        costs.append(alone - stacked)
    assert np.mean(costs) < 0.01


def test_logistic_stack_has_scikit_learns_default_penalty():
    rng = np.random.default_rng(1)
    scores = rng.normal(size=(1, 60, 2)) * [1e-4, 30]
    y = (scores[..., 1] > 0).astype(float)
    model = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(scores[0], y[0])
    expected = np.append(model.intercept_, model.coef_)
    np.testing.assert_allclose(stack_weights(scores, y, True, False)[0], expected, rtol=1e-5)
