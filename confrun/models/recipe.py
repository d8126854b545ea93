"""The whole recipe on one training set: tune, fit, calibrate, stack, and score the held-out rows.

The real fit and every draw of a null go through `fit_split`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from confrun.data.dataset import Features
from confrun.data.predictions import Scores
from confrun.data.splits import Fold, Split
from confrun.data.target import Target
from confrun.data.visits import person_codes
from confrun.models.adjustment import confound_slopes, learn_terms, terms_of
from confrun.models.combine import applied, calibration, inputs_of, stack_weights
from confrun.models.cpm import Cpm
from confrun.models.estimator import Estimator, GivenEstimator
from confrun.models.grid import search_grid
from confrun.models.learner import Learner, Setting, setting_of, values_of
from confrun.models.linear import Logistic, Ridge
from confrun.models.losses import tuning_loss
from confrun.models.multinomial import Multinomial
from confrun.models.selection import Selected
from confrun.models.target_matrix import TargetMatrix
from confrun.models.tuning import Bases, Choice, Inner, Search
from confrun.preprocessing.basis import Preparation
from confrun.seeds import integer_seed
from confrun.settings.analyses import HYPERPARAMETERS, Analysis, is_number
from confrun.settings.estimators import accepts


@dataclass(frozen=True, eq=False)
class Recipe:
    """What is done to one feature set on one training set."""

    preparation: Preparation
    learner: Learner
    search: Search
    calibrates: bool
    """Whether out-of-fold scores must turn the learner's scores into log-odds."""
    curved: Sequence[str] = ()
    """The columns whose adjustment is a spline."""
    gap: bool = False
    """Whether the real fit needs out-of-fold scores, for the gap's trend."""

    def for_features(self, features: Features) -> "Recipe":
        """Fill any empty cells, and let a user's estimator see the names of unmixed columns."""
        recipe = replace(self, preparation=self.preparation.filling(features.has_missing))
        if self.learner.own_predict and features.named and not self.preparation.decompose:
            return replace(recipe, learner=self.learner.named(features.names))
        return recipe


def recipe_of(
    analysis: Analysis, target: Target, seed: Any, steps: Sequence[str] | None = None
) -> Recipe:
    """Return an analysis's recipe; a saved model gives the `steps` that it was fitted with."""
    name = analysis.model_for(target.classes)
    learner: Learner
    if name in ("ridge", "logistic"):
        learner = Multinomial() if target.many else Logistic() if target.classes else Ridge()
    elif name == "cpm":
        learner = Cpm()
    elif name == "svm":
        from confrun.models.svm import Svm  # loads scikit-learn, which the others do without

        learner = Svm()
    else:
        kind = Estimator if isinstance(analysis.model, str) else GivenEstimator
        learner = kind(analysis.estimator(), integer_seed(seed, "estimator"))
    learner.kind = target
    steps = tuple(analysis.ordered_steps if steps is None else steps)
    preparation = Preparation.of(
        steps,
        linear=learner.linear,
        rotatable=learner.rotatable,
        takes_missing=analysis.takes_missing,
        components=analysis.components,
    )
    if analysis.select:
        preparation, after = preparation.around_selection()
        learner = Selected(learner, analysis.select, after)
    own_odds = hasattr(analysis.model, "predict_proba") and not analysis.stack
    knows_odds = name == "logistic" or own_odds
    search = _search_of(analysis, target.classes, seed)
    return Recipe(
        preparation,
        learner,
        search,
        target.classes and not knows_odds,
        analysis.curved,
        analysis.gap,
    )


def _search_of(analysis: Analysis, classes: bool, seed: int) -> Search:
    def typed(value: Any) -> Any:  # to scikit-learn's own estimators, 1 and 1.0 can differ
        return float(value) if built_in and is_number(value) else value

    def axis(name: str, values: list[Any]) -> list[Any]:
        whole = len(values) > 1 and all(type(value) is int for value in values)
        if whole and not built_in and accepts(analysis.estimator(), name, min(values) + 0.5):
            return [float(value) for value in values]  # `l1_ratio: [0, 1]` has values in between
        return [typed(value) for value in values]

    model, metric = analysis.model_for(classes), analysis.tuning_metric(classes)
    built_in = model in HYPERPARAMETERS
    cuts_itself = model == "logistic" or (model == "svm" and metric != "log_loss")
    return Search(
        analysis.search_for(classes),
        partial(tuning_loss, metric),
        {name: axis(name, values) for name, values in analysis.tune.space.items()},
        {name: typed(value) for name, value in analysis.fixed.items()},
        refine=analysis.tune.refine,
        trials=analysis.tune.trials,
        smooth=metric in ("squared_error", "log_loss"),
        seed=integer_seed(seed, "search"),
        calibrated=classes and metric != "auc" and not cuts_itself,
    )


@dataclass(frozen=True, eq=False)
class Fitted:
    """One model's outcome on one split; arrays are (people, draws), then any classes."""

    score: np.ndarray
    value: np.ndarray
    """The predicted number, or the calibrated log-odds."""
    coefficients: np.ndarray | None = None
    """(draws, 1 + inputs): the calibration, or the stack's weights."""
    out_of_fold: np.ndarray | None = None
    """`value` for the training rows, each from a model that did not see it."""
    choice: Choice | None = None
    cut: np.ndarray | None = None
    """(draws,): the probability above which the positive class is predicted, or each class's."""
    probability: np.ndarray | None = None
    predicted: np.ndarray | None = None
    """A user's classifier's own, which stand in for those from `value` and `cut`."""
    slopes: np.ndarray | None = None
    """(terms, draws): what `adjust_for` takes out of the score."""
    slopes_df: np.ndarray | None = None
    """(confounds, draws): their effective degrees of freedom."""
    gap: np.ndarray | None = None

    @property
    def chosen(self) -> dict[str, Any]:
        """The hyperparameters of a real first-level fit."""
        assert self.choice is not None
        return values_of(self.choice.setting)

    def scores(self, target: Target) -> Scores:
        probability, predicted = target.decide(self.value, self.cut)
        return Scores(
            target.ranking(self.score),
            probability if self.probability is None else self.probability,
            predicted if self.predicted is None else self.predicted,
            gap=self.gap,
        )


def fit_split(
    recipe: Recipe,
    bases: Bases,
    split: Split,
    targets: TargetMatrix,
    adjusted: pd.DataFrame | None = None,
) -> Fitted:
    """Run the first level for one feature set. Held-out targets are never used."""
    learner = recipe.learner
    choice = _choose(Inner(learner, bases, split.tune, targets), recipe.search, split.fold)
    if split.averaged:
        assert adjusted is not None
        return _adjusted(
            Inner(learner, bases, split.tune, targets), choice, split, adjusted, recipe.curved
        )
    train = targets.of(split.fold)[0]
    if learner.own_predict and targets.kind.classes:
        own = learner.classify(bases(split.fold), train, choice.setting)
    else:
        own = {"score": learner.scores(bases(split.fold), train, choice.setting)}
    score = own.pop("score")

    def out_of_fold(folds: Sequence[Fold]) -> np.ndarray:
        return _out_of_fold(Inner(learner, bases, folds, targets), choice.setting, split.fold)

    coefficients, balanced = None, learner.balanced(choice.setting, targets.draws)
    if recipe.calibrates:
        coefficients = calibration(inputs_of(out_of_fold(split.tune)), train.T, balanced)

    def value(scores: np.ndarray) -> np.ndarray:
        return scores if coefficients is None else applied(coefficients, scores)

    folds = split.stack or (split.tune if recipe.gap and targets.draws == 1 else ())
    unseen = value(out_of_fold(folds)) if folds else None
    cut = targets.kind.cut(train, balanced)
    return Fitted(score, value(score), coefficients, unseen, choice, cut, **own)


def _adjusted(
    inner: Inner, choice: Choice, split: Split, confounds: pd.DataFrame, curved: Sequence[str]
) -> Fitted:
    """Average the inner folds' models, take the confounds' part out, and calibrate.

    A model of all training rows would not do: with many features its scores are larger than the
    out-of-fold ones, and so is the confounds' part in them.
    """
    learner, targets, whole = inner.learner, inner.targets, split.fold
    train, shape = targets.of(whole)[0], (targets.draws, *targets.kind.shape)
    mean, unseen = np.zeros((len(whole.test), *shape)), np.empty((len(train), *shape))
    for fold, member in split.members.items():
        scores = learner.scores(inner.bases(member), targets.of(fold)[0], choice.setting)
        own = np.isin(member.test, fold.test)
        unseen[np.searchsorted(whole.train, fold.test)] = scores[own]
        mean += scores[~own] / len(split.members)
    terms, owners = terms_of(learn_terms(confounds.iloc[whole.train], curved), confounds)
    labels, persons = np.asarray(split.tune_labels), person_codes(confounds.index[whole.train])
    slopes, unseen, df = confound_slopes(unseen, train, terms[whole.train], owners, labels, persons)
    score, inputs = mean - np.tensordot(terms[whole.test], slopes, 1), inputs_of(unseen)
    classes, balanced = targets.kind.classes, learner.balanced(choice.setting, targets.draws)
    if classes:
        coefficients = calibration(inputs, train.T, balanced)
    else:
        coefficients = stack_weights(inputs, train.T, classes, non_negative=True)
    value, unseen = (applied(coefficients, each) for each in (score, unseen))
    cut = targets.kind.cut(train, balanced)
    score = score if classes else value
    return Fitted(score, value, coefficients, unseen, choice, cut, slopes=slopes, slopes_df=df)


def fit_stack(
    parts: Mapping[str, Fitted], fold: Fold, targets: TargetMatrix, non_negative: bool
) -> Fitted:
    """Combine first-level models by what they predict for rows that they did not see.

    The stack weighs the classes equally where all its parts do.
    """
    train, kind = targets.of(fold)[0], targets.kind
    even = np.all([part.cut == kind.cut(train, True) for part in parts.values()], axis=0)
    balanced = even.all(axis=-1) if kind.many else even
    unseen = [np.asarray(part.out_of_fold) for part in parts.values()]
    weights = stack_weights(inputs_of(*unseen), train.T, kind.classes, non_negative, balanced)
    score = applied(weights, *(part.value for part in parts.values()))
    return Fitted(score, score, weights, applied(weights, *unseen), cut=kind.cut(train, balanced))


def _choose(inner: Inner, search: Search, fold: Fold) -> Choice:
    if search.method == "fixed":
        return Choice(setting_of(search.fixed, inner.targets.draws))
    space = search.space_for(inner.learner, inner.bases(fold))
    if search.method == "grid":
        return search_grid(inner, search, space)
    from confrun.models.bayes import search_bayes

    return search_bayes(inner, search, space)


def _out_of_fold(inner: Inner, setting: Setting, whole: Fold) -> np.ndarray:
    scores = np.empty((len(whole.train), inner.targets.draws, *inner.targets.kind.shape))
    learner, everyone = inner.learner, np.ones((1, inner.targets.draws), bool)
    for fold in inner.folds:
        basis, train = inner.bases(fold), inner.targets.of(fold)[0]
        places = np.searchsorted(whole.train, fold.test)
        if inner.targets.drawn and isinstance(learner, Logistic):
            scores[places] = next(learner.path(basis, train, [setting], everyone, exact=False))[1]
        else:
            scores[places] = learner.scores(basis, train, setting)
    return scores
