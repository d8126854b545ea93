"""Any estimator in scikit-learn's style, on the same folds as the built-in models."""

from collections.abc import Sequence
from copy import copy
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from confrun.backend import Arrays
from confrun.data.odds import log_odds
from confrun.errors import InputError
from confrun.models.learner import Learner, OneByOne, Setting, values_of
from confrun.preprocessing.basis import Basis

_REMEDY = "Change `parameters`, `tune.space` or `steps`."
_SLIGHT = 0.01  # keeps the logarithm of a forest's probability of 0 from ruling the calibration


class Estimator(OneByOne):
    """One that a study file names. Nothing is pickled: it is saved as its training data."""

    rotatable = False

    def __init__(self, prototype: Any, seed: int, names: Sequence[str] | None = None) -> None:
        self.prototype, self.seed, self.names = prototype, seed, names

    def score_one(
        self, basis: Basis, target: np.ndarray, values: dict[str, Any], exact: bool
    ) -> np.ndarray:
        return self._score(self._fit(basis.train, target, values), basis.test)

    def export(self, basis: Basis, target: np.ndarray, values: dict[str, Any]) -> dict[str, Any]:
        return {"train": basis.train, "target": target}

    def apply(
        self, arrays: dict[str, Any], values: dict[str, Any], test: np.ndarray, outside: np.ndarray
    ) -> np.ndarray:
        return self._score(self._fit(arrays["train"], arrays["target"], values), test)

    def additive(self, score: np.ndarray) -> np.ndarray:
        """Two classes' probability less 0.5 becomes log-odds, as it may saturate."""
        offers = partial(hasattr, self.prototype)
        is_share = offers("predict_proba") and not (offers("decision_function") or self.kind.many)
        return log_odds(score + 0.5) if is_share and (abs(score) <= 0.5).all() else score

    def _fit(self, train: np.ndarray, target: np.ndarray, values: dict[str, Any]) -> Any:
        from sklearn.base import clone, is_classifier

        model = clone(self.prototype)
        unseeded = [
            k for k, v in model.get_params().items() if k.endswith("random_state") and v is None
        ]
        try:
            model.set_params(**dict.fromkeys(unseeded, self.seed) | values)
            model.fit(self._table(train), np.array(target, int if is_classifier(model) else float))
        except (ValueError, TypeError) as error:
            raise InputError(
                f"{type(model).__name__} cannot be fitted with {values or 'its defaults'}: {error} "
                f"{_REMEDY}"
            ) from error
        return model

    def _table(self, rows: np.ndarray) -> np.ndarray | pd.DataFrame:
        return np.array(rows) if self.names is None else pd.DataFrame(rows, columns=self.names)

    def _score(self, model: Any, test: np.ndarray) -> np.ndarray:
        """Return numbers, or decision values that are above 0 for the positive class.

        More than two classes each get a logit, or what is nearest to one.
        """
        if not len(test):
            return np.empty((0, *self.kind.shape))
        try:
            if self.kind.many and hasattr(model, "predict_proba"):
                scores = np.log(model.predict_proba(self._table(test)) + _SLIGHT)
            elif hasattr(model, "decision_function"):
                scores = model.decision_function(self._table(test))
            elif hasattr(model, "predict_proba"):
                scores = model.predict_proba(self._table(test))[:, 1] - 0.5
            else:
                scores = np.ravel(model.predict(self._table(test)))
                scores = self.kind.contrasts(scores) if self.kind.many else scores
        except (ValueError, TypeError) as error:
            raise InputError(f"{type(model).__name__} cannot score: {error} {_REMEDY}") from error
        if self.kind.many and (scores.shape[1:] != self.kind.shape or _scores_pairs(model)):
            raise InputError(
                f"{type(model).__name__} does not give one score for each class. Where it has "
                "`decision_function_shape`, set that to `ovr`."
            )
        if not np.isfinite(scores).all():
            raise InputError(f"{type(model).__name__} gave scores that are not numbers. {_REMEDY}")
        return np.asarray(scores, float)


def _scores_pairs(model: Any) -> bool:
    """Three classes have three pairs, so the scores' shape does not tell."""
    shapes = (v for k, v in model.get_params().items() if k.endswith("decision_function_shape"))
    return not hasattr(model, "predict_proba") and "ovo" in shapes


class GivenEstimator(Estimator):
    """A user's own object. It sees its columns' names, and keeps its predictions as they are."""

    own_predict = True

    def named(self, names: Sequence[str]) -> Learner:
        named = copy(self)
        named.names = names
        return named

    def own_outputs(self, arrays: Arrays, test: np.ndarray) -> dict[str, Any]:
        return self.outputs(arrays["estimator"].item(), test)

    def export(self, basis: Basis, target: np.ndarray, values: dict[str, Any]) -> dict[str, Any]:
        fitted = np.empty((), object)
        fitted[()] = self._fit(basis.train, target, values)
        return {"estimator": fitted}

    def apply(
        self, arrays: dict[str, Any], values: dict[str, Any], test: np.ndarray, outside: np.ndarray
    ) -> np.ndarray:
        return self._score(arrays["estimator"].item(), test)

    def outputs(self, model: Any, test: np.ndarray) -> dict[str, Any]:
        """Return a fitted classifier's `score` and `predicted`, and `probability` if it has one."""
        table, nobody = self._table(test), np.empty(0)
        found = {"score": self._score(model, test)}
        found["predicted"] = np.asarray(model.predict(table), float) if len(test) else nobody
        if hasattr(model, "predict_proba"):
            shown = slice(None) if self.kind.many else 1
            found["probability"] = (
                model.predict_proba(table)[:, shown] if len(test) else found["score"]
            )
        return found

    def classify(self, basis: Basis, targets: np.ndarray, setting: Setting) -> Arrays:
        """Return `outputs` for the held-out rows, each (test, draws)."""
        draws = [
            self.outputs(self._fit(basis.train, target, values_of(setting, draw)), basis.test)
            for draw, target in enumerate(targets.T)
        ]
        return {name: np.stack([draw[name] for draw in draws], axis=1) for name in draws[0]}
