"""The RBF support vector machine, on distances that are taken once per fold."""

import warnings
from itertools import combinations
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC

from confrun.errors import InputError
from confrun.models.learner import OneByOne, Setting, Space
from confrun.preprocessing.basis import Basis, squared_distances

# A huge C on classes that overlap can keep libsvm busy for hours.
MAX_SEARCH_STEPS_PER_PERSON = 300
MAX_STEPS = 50_000_000

_SOLVED: WeakKeyDictionary[Basis, dict[object, list[tuple[float, float, np.ndarray]]]]
"""By target and gamma: ranges of C, each with the held-out scores that hold throughout it."""
_SOLVED = WeakKeyDictionary()


class Svm(OneByOne):
    """scikit-learn's `SVC(C, gamma, class_weight="balanced")`."""

    def balanced(self, setting: Setting, draws: int) -> np.ndarray:
        return np.ones(draws, bool)

    def default_space(self, variance: float) -> Space:
        return {
            "C": np.logspace(-1, 4, 6).tolist(),
            "gamma": (np.logspace(-3, 1, 5) / variance).tolist(),
        }

    def score_one(
        self, basis: Basis, target: np.ndarray, values: dict[str, Any], exact: bool
    ) -> np.ndarray:
        """In a search, a solution that C does not bind serves every C that would not either."""
        known = {} if exact else _SOLVED.setdefault(basis, {})
        fits = known.setdefault((hash(target.tobytes()), values["gamma"]), [])
        for low, high, scores in fits:
            if low <= values["C"] <= high:
                return scores
        dual, intercept = _solve(basis, target, values, exact)
        pairs = np.abs(dual).reshape(len(dual), -1).max(axis=1)
        kernel = _kernel(basis.distances[1][:, pairs > 0], values["gamma"])
        scores = self._by_class(kernel @ dual[pairs > 0] + intercept)
        _, codes, counts = np.unique(target, return_inverse=True, return_counts=True)
        least = (pairs * counts[codes]).max() * len(counts) / len(target)
        free = least < 0.999 * values["C"] and np.isfinite(intercept).all()
        fits.append((least, np.inf, scores) if free else (values["C"], values["C"], scores))
        return scores

    def export(self, basis: Basis, target: np.ndarray, values: dict[str, Any]) -> dict[str, Any]:
        dual, intercept = _solve(basis, target, values, exact=True)
        support = dual.reshape(len(dual), -1).any(axis=1)
        return {"support": basis.train[support], "dual": dual[support], "intercept": intercept}

    def apply(
        self, arrays: dict[str, Any], values: dict[str, Any], test: np.ndarray, outside: np.ndarray
    ) -> np.ndarray:
        distances = squared_distances(test, arrays["support"], arrays.get("product"))
        distances += outside[:, None]
        kernel = _kernel(distances, values["gamma"])
        return self._by_class(kernel @ arrays["dual"] + arrays["intercept"])

    def multiplier(self, arrays: dict[str, Any], width: int) -> np.ndarray:
        return arrays["support"].T

    def _by_class(self, margins: np.ndarray) -> np.ndarray:
        """Give each of many classes the duels that it won; its margins break the ties."""
        if not self.kind.many:
            return margins
        first, second = self.kind.contrasts(np.array(_duels(self.kind.shape[0])).T)
        total = margins @ (first - second)
        return (margins >= 0) @ first + (margins < 0) @ second + total / (3 * np.abs(total) + 3)


def _duels(classes: int) -> list[tuple[int, int]]:
    """List the pairs of classes, in libsvm's order."""
    return list(combinations(range(classes), 2))


def _kernel(distances: np.ndarray, gamma: float) -> np.ndarray:
    kernel = distances * -gamma
    np.maximum(kernel, -80, out=kernel)  # as good as 0, and clear of slow subnormal numbers
    return np.exp(kernel, out=kernel)


def _solve(
    basis: Basis, target: np.ndarray, values: dict[str, Any], exact: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return each training row's dual coefficient, and the intercept (NaN if the search stalls).

    More than two classes have them for each pair.
    """
    model = SVC(
        C=values["C"],
        kernel="precomputed",
        class_weight="balanced",
        tol=1e-6 if exact else 1e-3,
        max_iter=MAX_STEPS if exact else MAX_SEARCH_STEPS_PER_PERSON * len(target),
    )
    with (
        config_context(assume_finite=True, skip_parameter_validation=True),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        model.fit(_kernel(basis.distances[0], values["gamma"]), target)
    if model.fit_status_ and exact:
        raise InputError(f"the SVM did not converge with C = {values['C']:g}. Use a smaller C.")
    own = np.zeros((len(model.dual_coef_), len(target)))
    own[:, model.support_] = model.dual_coef_
    dual = own[0]
    if len(own) > 1:
        duels = _duels(len(own) + 1)
        dual = np.column_stack(
            [own[b - 1] * (target == a) + own[a] * (target == b) for a, b in duels]
        )
    return dual, model.intercept_ + (np.nan if model.fit_status_ else 0)
