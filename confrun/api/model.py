"""`Model`: confrun's recipe as a scikit-learn estimator."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from confrun.api import inputs
from confrun.api.scans import Scans, scored_scans
from confrun.api.validation import experiments_of, guard
from confrun.backend import Backend
from confrun.data.dataset import Features
from confrun.data.missing import TOO_MANY
from confrun.data.predictions import Scores
from confrun.data.suspects import may_be_classes
from confrun.data.visits import one_scan_each
from confrun.errors import InputError, some
from confrun.models.folders import INDEX, model_folders, new_model_folders
from confrun.models.model import FittedModel
from confrun.models.recipe import Fitted
from confrun.preprocessing.sites import too_few
from confrun.settings.analyses import HYPERPARAMETERS, Analysis
from confrun.settings.base import label
from confrun.settings.estimators import estimator_named
from confrun.threads import one_thread
from confrun.validation.cross_validation import fit_experiments
from confrun.validation.experiment import Experiment
from confrun.validation.final import export, final_model
from confrun.validation.modality import modalities_of

_OWN = ("model", "types", "accept", "seed")
_OBSERVED = "(y)"
_ROUTED = {"covariates": True}
MAX_FILLED = 0.999
"""`predict` owes every row a score, so it refuses only someone who has nothing."""


def _has_classes(model: "Model") -> bool:
    if each := model._each():
        return all(map(_has_classes, each))
    fitted = getattr(model, "model_", None)
    return fitted.target.classes if fitted else model._wants_classes() is not False


def _side_by_side(columns: list[np.ndarray]) -> np.ndarray:
    """Return (people, targets); beside text, numbers stay numbers."""
    mixed = len({column.dtype.kind for column in columns}) > 1
    return np.column_stack([column.astype(object) if mixed else column for column in columns])


class Model(BaseEstimator):
    """Steps, tuning, calibration and the stack, fitted once and applied to new people.

    It predicts a number or classes, and works in pipelines and searches. The columns that
    `correct_for`, `adjust_for`, `batch` and `preserve` name come from `covariates`; without that
    argument they are taken out of `X`, which lets them pass through `GridSearchCV`.

    Parameters
    ----------
    model
        `"ridge"`, `"logistic"`, `"svm"`, `"cpm"`, or an estimator. Default: by the kind of target.
    steps, components, correct_for, correct_target, adjust_for, batch, preserve, new_sites
        What is done to the features and the score, as in an analysis of a study file.
    select, curved, gap, positive, stack, tune, parameters
        As in an analysis.
    types
        `"number"` or `"category"`, for covariates of whole numbers that could be either.
    accept
        Columns that a guard should let pass.
    seed
        Fixes the inner folds and the search.

    Attributes
    ----------
    classes_
        For classes, their values in sorted order.
    models_
        For several targets, each one's own `Model` by its name. `predict` and `gaps` then give a
        column for each, `predict_proba` a list, and `score` the mean.
    parameters_
        The chosen hyperparameters, by feature set.

    Examples
    --------
    >>> model = Model(correct_for=["tiv"]).fit(X, y, covariates=people)
    >>> model.predict(X_new, covariates=new_people)
    """

    parameters_: dict[str, Any]
    __metadata_request__fit = _ROUTED
    __metadata_request__predict = _ROUTED
    __metadata_request__predict_proba = _ROUTED
    __metadata_request__score = _ROUTED

    def __init__(
        self,
        model: Any = None,
        *,
        steps: Sequence[str] | None = None,
        select: int | str | None = None,
        components: int | None = None,
        correct_for: Sequence[str] | None = None,
        correct_target: bool | str = False,
        adjust_for: Sequence[str] | None = None,
        batch: str | None = None,
        preserve: Sequence[str] | None = None,
        new_sites: str = "refuse",
        curved: Sequence[str] | None = None,
        gap: bool = False,
        positive: Any = None,
        stack: bool | str = False,
        tune: Mapping[str, Any] | None = None,
        parameters: Mapping[str, Any] | None = None,
        types: Mapping[str, str] | None = None,
        accept: Sequence[str] = (),
        seed: int = 0,
    ) -> None:
        self.model, self.steps, self.positive, self.stack = model, steps, positive, stack
        self.correct_for, self.correct_target = correct_for, correct_target
        self.adjust_for, self.batch, self.preserve = adjust_for, batch, preserve
        self.new_sites, self.components, self.select = new_sites, components, select
        self.curved, self.gap, self.accept = curved, gap, accept
        self.tune, self.parameters, self.types, self.seed = tune, parameters, types, seed

    def fit(
        self,
        X: Any,
        y: Any,
        covariates: pd.DataFrame | None = None,
        groups: Any = None,
        visit: Any = None,
    ) -> Self:
        """Tune and fit on everyone; the inner folds keep `groups` and a person's scans whole.

        The arguments are those of `cross_validate`. Returns the model itself.
        """
        if y is None:
            raise InputError("Model requires y to be passed, but the target y is None.")
        if not isinstance(y, pd.Series | pd.DataFrame):
            y = np.asarray(y)
            y = y if y.ndim == 2 and y.shape[1] > 1 else column_or_1d(y, warn=True)
        keys = {
            k: v for k, v in self.get_params(deep=False).items() if v is not None and k not in _OWN
        }
        targets, backend, types = inputs.targets_of(y), Backend(), dict[str, str]()
        members = inputs.analyses_of(targets, self.model, keys)
        self._visit = visit if isinstance(visit, str) else None
        columns = {**targets, inputs.GROUPS: groups}
        given = self._joined(X, covariates, next(iter(members.values())), columns, visit)
        named = {target for target in targets if not target.isdigit()}  # as pandas numbers columns
        for features in given.features.values():
            if copies := named.intersection(features.names):
                raise InputError(
                    f"X: the target {some(sorted(copies))} is among the features. Drop that column."
                )
        for name, analysis in members.items():
            members[name], own = self._suited(analysis, given, backend)
            types |= own
        for name in ("model_", "models_", "classes_"):
            self.__dict__.pop(name, None)
        models = {target: copy(self) if len(targets) > 1 else self for target in targets}
        with one_thread():
            experiments = experiments_of(given, members, [], types, self.seed, backend)
            # scikit-learn expects an estimator to fit any array, even a bootstrap sample.
            searched = [name for name, features in given.features.items() if features.named]
            guard(experiments, searched, self.accept, lambda _: None)
            for experiment, fits in zip(
                experiments, fit_experiments(experiments, backend), strict=True
            ):
                model = models[experiment.analysis.target]
                model._keep(experiment, fits[experiment.final], given, backend)
        return self._holding(models)

    def _holding(self, models: dict[str, Self]) -> Self:
        if len(models) > 1:
            self.models_ = models
            self.parameters_ = {target: model.parameters_ for target, model in models.items()}
        return self

    def _suited(
        self, analysis: Analysis, given: inputs.Inputs, backend: Backend
    ) -> tuple[Analysis, dict[str, str]]:
        """Return the analysis with no more inner folds than its target allows, and the types."""
        target = given.table[analysis.target].dropna()
        if analysis.wants_classes and type_of_target(target.tolist(), "y", True) == "continuous":
            raise InputError("A classifier needs classes, but the target is continuous. Use ridge.")
        if target.nunique() < 2:
            raise InputError(
                f"the target has one value (one class), with n_samples = {len(target)}."
            )
        each, types = one_scan_each(target), self._types(target, analysis, backend)
        amounts = types.get(analysis.target) == "number" and target.nunique() > 2
        smallest = len(each) if amounts else each.astype(object).value_counts().min()
        if 2 <= smallest < analysis.tune.folds and "folds" not in (self.tune or {}):
            analysis = analysis.model_copy(
                update={"tune": analysis.tune.model_copy(update={"folds": int(smallest)})}
            )
        return analysis, types

    def _keep(
        self,
        experiment: Experiment,
        final: dict[str, Fitted],
        given: inputs.Inputs,
        backend: Backend,
    ) -> None:
        self.parameters_ = {name: final[name].chosen for name in given.features}
        arrays = {
            m.name: export(m, self.parameters_[m.name]) for m in modalities_of(experiment, backend)
        }
        self.model_ = final_model(experiment, final, arrays)
        if experiment.target.classes:
            target = given.table[experiment.analysis.target].loc[experiment.dataset.people.index]
            self.classes_ = np.array(inputs.sorted_levels(target))

    def predict(self, X: Any, covariates: pd.DataFrame | None = None) -> np.ndarray:
        """Return the predicted number or class, (people,), in the order of `X`."""
        if each := self._each():
            return _side_by_side([model.predict(X, covariates) for model in each])
        scores = self._scores(X, covariates)
        if scores.predicted is None:
            return scores.score
        return self.classes_[np.argsort(self._codes)[scores.predicted.astype(int)]]

    @available_if(_has_classes)
    def predict_proba(self, X: Any, covariates: pd.DataFrame | None = None) -> Any:
        """Return the probability of each of `classes_`, (people, classes).

        `predict` weighs it against the training prevalence, so need not name the likeliest class.
        """
        if each := self._each():
            return [model.predict_proba(X, covariates) for model in each]
        found = np.asarray(self._scores(X, covariates).probability)
        return (found if found.ndim == 2 else np.column_stack([1 - found, found]))[:, self._codes]

    def score(self, X: Any, y: Any, covariates: pd.DataFrame | None = None) -> float:
        """Return the accuracy, or R². A series is joined to `X` by id, as in `fit`."""
        if self._each():
            return float(np.mean([m.score(X, own, covariates) for m, own in self._with(y)]))
        y, predicted = self._observed(X, y, covariates), self.predict(X, covariates)
        return float((accuracy_score if self.model_.target.classes else r2_score)(y, predicted))

    def gaps(self, X: Any, y: Any, covariates: pd.DataFrame | None = None) -> np.ndarray:
        """Return predicted less observed without its trend in the target, (people,).

        It needs `gap=True`, and people whom the model was not fitted on.
        """
        check_is_fitted(self)
        if self._each():
            return _side_by_side([m.gaps(X, own, covariates) for m, own in self._with(y)])
        if not self.model_.trends:
            raise InputError("The model has learned no gap. Fit it with gap=True.")
        trend = [*self.model_.trends.values()][-1]
        return trend.gap(self._observed(X, y, covariates), self.predict(X, covariates))

    def save(self, folder: str | Path) -> None:
        """Write the model to a new folder, as arrays and text. Pickle one that holds an object."""
        check_is_fitted(self)
        if not isinstance(self.model, str | None):
            raise InputError(
                "A model that holds your own estimator cannot be saved as arrays. Pickle it."
            )
        if Path(folder).exists() and any(Path(folder).iterdir()):
            raise InputError(f"{folder} is not empty. Name a new folder.")
        models = getattr(self, "models_", {"": self})
        for target, place in new_model_folders(Path(folder), [*models]).items():
            models[target].model_.description["classes"] = getattr(models[target], "classes_", None)
            models[target].model_.save(place)

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Return the model that `save` wrote, or that a study keeps in `fit/<analysis>/model`."""
        if (Path(folder) / INDEX).is_file():
            models = {k: cls.load(place) for k, place in model_folders(Path(folder)).items()}
            return cls(**next(iter(models.values())).get_params())._holding(models)
        if not (Path(folder) / "model.json").is_file():
            raise InputError(f"{folder} holds no model.json. Name the folder that `save` wrote.")
        fitted = FittedModel.load(Path(folder))
        keys = fitted.analysis.model_dump(
            include=set(cls._get_param_names()), exclude_defaults=True
        )
        model = cls(**keys, seed=fitted.description["seed"])
        model.model_ = fitted
        model.parameters_ = {
            name: own["values"] for name, own in fitted.description["features"].items()
        }
        if levels := fitted.target.levels:
            model.classes_ = np.array(fitted.description.get("classes") or sorted(levels))
        return model

    def __sklearn_tags__(self) -> Tags:
        tags, classes = super().__sklearn_tags__(), self._wants_classes()
        if classes is None and hasattr(self, "model_"):
            classes = self.model_.target.classes or None
        tags.target_tags.required = tags.input_tags.allow_nan = True
        if classes:
            tags.estimator_type, tags.classifier_tags = (
                "classifier",
                ClassifierTags(),
            )
        elif classes is False:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags

    def _each(self) -> list[Self]:
        """Return the models of several targets; none for an only target."""
        return [*getattr(self, "models_", {}).values()]

    def _with(self, y: Any) -> list[tuple[Self, Any]]:
        """Give each target's model its column of `y`: a frame's by name, an array's by place."""
        columns = inputs.targets_of(y)
        if not isinstance(y, pd.DataFrame) and len(columns) == len(self.models_):
            columns = dict(zip(self.models_, columns.values(), strict=True))
        if absent := [target for target in self.models_ if target not in columns]:
            raise InputError(f"y: give a column for each target; it lacks {some(absent)}.")
        return [(model, columns[target]) for target, model in self.models_.items()]

    def _wants_classes(self) -> bool | None:
        if self.model is None or (isinstance(self.model, str) and self.model in HYPERPARAMETERS):
            return None if self.model in (None, "cpm") else self.model != "ridge"
        return is_classifier(
            estimator_named(self.model) if isinstance(self.model, str) else self.model
        )

    @property
    def _codes(self) -> np.ndarray:
        """The fitted model's code for each of `classes_`."""
        levels = self.model_.target.levels or ()
        return np.array([levels.index(label(each)) for each in self.classes_.tolist()])

    def _types(self, target: pd.Series, analysis: Analysis, backend: Backend) -> dict[str, str]:
        """Take numbers as amounts, as a regressor does, unless the model or `types` says not."""
        types, numeric = dict(self.types or {}), pd.api.types.is_numeric_dtype(target)
        if analysis.wants_classes or not numeric or target.nunique() == 2:
            return types
        if (
            self.model is None
            and analysis.target not in types
            and may_be_classes(target.astype(float))
        ):
            backend.note(
                f"{analysis.target} holds {target.nunique()} whole numbers, and is taken as an "
                "amount. Give model='ridge' to say so, or model='logistic' for classes."
            )
        return {analysis.target: "number"} | types

    def _joined(
        self,
        X: Any,
        covariates: pd.DataFrame | None,
        analysis: Analysis,
        columns: dict[str, Any],
        visit: Any = None,
    ) -> inputs.Inputs:
        """Let scikit-learn check one matrix's shape and names; only `fit` names the groups."""
        fitting, arguments = inputs.GROUPS in columns, [X, columns, covariates]
        scans = (
            Scans(arguments, visit)
            if fitting
            else scored_scans(arguments, getattr(self, "_visit", None))
        )
        X, covariates, columns = (
            scans.features(X),
            scans.indexed(covariates),
            scans.indexed(columns),
        )
        if (
            covariates is None
            and isinstance(X, pd.DataFrame)
            and (own := [c for c in analysis.coded_columns if c in X])
        ):
            X, covariates = X.drop(columns=own), X[own]
        loaded = not fitting and not hasattr(self, "n_features_in_")  # `_people` checks its names
        if loaded and not isinstance(X, Mapping):
            X = {next(iter(self.model_.names)): X}
        if issparse(X) or not isinstance(X, Mapping):
            values = validate_data(
                self,
                X,
                reset=fitting,
                dtype=[np.float64, np.float32],
                ensure_all_finite="allow-nan",
            )
            X = X if isinstance(X, pd.DataFrame) else values
            X = dict.fromkeys([inputs.FEATURES] if fitting else list(self.model_.names)[:1], X)
        return inputs.joined(X, covariates, columns)

    def _people(
        self, X: Any, covariates: pd.DataFrame | None, columns: dict[str, Any]
    ) -> tuple[inputs.Inputs, pd.DataFrame]:
        check_is_fitted(self)
        fitted = self.model_
        analysis, given = fitted.analysis, self._joined(X, covariates, fitted.analysis, columns)
        kinds = {
            k: "category" if levels else "number"
            for k, levels in fitted.description["coding"].items()
        }
        people = given.typed(analysis, analysis.coded_columns, kinds)
        if list(given.features) != list(fitted.names):
            raise InputError(f"X: give the feature sets {', '.join(fitted.names)}, in that order.")
        given = replace(given, features=self._conformed(given.features))
        lacking = given.lacking(people, analysis.coded_columns, 1)
        if not analysis.takes_missing:
            lacking = pd.concat([lacking, fitted.too_empty(given.features, MAX_FILLED)])
        if len(lacking := lacking[lacking.index.isin(people.index)]):
            raise InputError(
                f"{some(lacking.index, 3)} cannot be scored: {some(lacking.unique())}."
            )
        if len(few := too_few(fitted.covariates(people).sites, people, analysis)):
            raise InputError(
                f"{some(few.index, 3)} cannot be scored: {some(few.unique())}. Give all of a "
                "site's people in one call."
            )
        for *_, text in fitted.out_of_range(people, {}):
            raise InputError(f"covariates: {text} If it is in another unit, convert it.")
        return given, people

    def _conformed(self, sets: dict[str, Features]) -> dict[str, Features]:
        for name, features in sets.items():
            offered = self.model_.offered(name)
            if not features.named and features.count == len(offered):
                features.names = offered
            given = set(features.names)
            if odd := sorted(given.difference(offered) | set(self.model_.names[name]) - given):
                raise InputError(
                    f"X ({name}) lacks or adds columns, against training: {some(odd)}."
                )
        return self.model_.conformed(sets)

    def _observed(self, X: Any, y: Any, covariates: pd.DataFrame | None) -> Any:
        """Return `y` in the order of `X`; a number as the model predicts it."""
        given, people = self._people(X, covariates, {_OBSERVED: y})
        if (observed := given.table[_OBSERVED]).hasnans:
            raise InputError(f"y is empty for {some(observed.index[observed.isna()], 3)}.")
        if self.model_.target.classes:
            return observed.tolist()
        return self.model_.observed(
            people.assign(**{self.model_.analysis.target: observed.tolist()})
        )

    def _scores(self, X: Any, covariates: pd.DataFrame | None) -> Scores:
        given, people = self._people(X, covariates, {})
        if len(given.features) > 1 and not self.stack:
            raise InputError("Several feature sets give one prediction only with `stack=True`.")
        for caveat in self.model_.caveats(people):
            Backend().note(caveat)
        if not self.model_.analysis.takes_missing and len(
            few := self.model_.too_empty(given.features)
        ):
            Backend().note(f"{some(few.index, 3)} have {TOO_MANY}: their scores say little.")
        return [*self.model_.score(given.features, people).values()][-1]
