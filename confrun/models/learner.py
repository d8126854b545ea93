"""What tuning, stacking and saving need from a kind of model."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from confrun.backend import Arrays
from confrun.data.target import Target
from confrun.preprocessing.basis import Basis

Setting = dict[str, np.ndarray]
"""Each hyperparameter's value for each draw."""
Space = dict[str, list[Any]]


class Learner(ABC):
    """A model that is fitted to a matrix of targets, (people, draws); classes are 0, 1 and so on.

    Scores gain the last axis that the `kind` of target has.
    """

    kind = Target()
    linear = False
    """Whether the score is linear in the basis; for classes it is then the log-odds."""
    rotatable = True
    """Whether rotating the features leaves the model as it is."""
    slack = 0.0
    """A rough fit's loss may be off by this x its root x the scores' SD. Close calls are redone."""
    near_tie = 0.0
    """The share of the loss within which a null draw may take the second best setting."""
    own_predict = False
    """Whether it is a user's object, whose classes come from `classify` and `own_outputs`."""

    def default_space(self, variance: float) -> Space:
        """Return a grid that suits features with this total variance."""
        return {}

    def space_for(self, basis: Basis) -> Space:
        """Return the default grid for a training set."""
        return self.default_space(basis.variance)

    def chunk(self, width: int) -> int:
        """Return as many draws as fill the matrix products, and are little to lose in a crash."""
        return 5

    def named(self, names: Sequence[str]) -> "Learner":
        """Return it for columns of these names."""
        return self

    def classify(self, basis: Basis, targets: np.ndarray, setting: Setting) -> Arrays:
        """Return the held-out `score`, (test, draws), and with `own_predict` its other outputs."""
        return {"score": self.scores(basis, targets, setting)}

    def additive(self, score: np.ndarray) -> np.ndarray:
        """Return its scores on a scale to which a confound's part adds, for the tests of bias."""
        return score

    def own_outputs(self, arrays: Arrays, test: np.ndarray) -> dict[str, Any]:
        """Return what `classify` would, from an exported model with `own_predict`."""
        raise NotImplementedError

    def multiplier(self, arrays: Arrays, width: int) -> np.ndarray:
        """Return the (width, m) by which `apply` multiplies its rows, if that is its main cost.

        A caller with a quicker way to that product adds it to the arrays, as `product`.
        """
        return np.empty((width, 0))

    def slopes(self, basis: Basis, target: np.ndarray, values: dict[str, Any]) -> np.ndarray:
        """Return a linear model's slopes on the basis, (k,)."""
        return self.export(basis, target, values)["slopes"]

    def resampled(
        self, basis: Basis, target: np.ndarray, values: dict[str, Any], counts: np.ndarray
    ) -> np.ndarray:
        """Return a linear model's slopes, (k, draws), with people counted as in `counts`."""
        raise NotImplementedError

    def balanced(self, setting: Setting, draws: int) -> np.ndarray:
        """Mark the draws in which the classes weigh the same, whatever their sizes."""
        if "class_weight" not in setting:
            return np.zeros(draws, bool)
        return np.char.startswith(setting["class_weight"].astype(str), "balanced")

    @abstractmethod
    def path(
        self,
        basis: Basis,
        targets: np.ndarray,
        settings: Sequence[Setting],
        wanted: np.ndarray,
        exact: bool,
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each setting's index and held-out scores for its `wanted` (settings, draws)."""

    @abstractmethod
    def export(self, basis: Basis, target: np.ndarray, values: dict[str, Any]) -> dict[str, Any]:
        """Fit one target, (people,), and return the arrays that `apply` needs."""

    @abstractmethod
    def apply(
        self, arrays: dict[str, Any], values: dict[str, Any], test: np.ndarray, outside: np.ndarray
    ) -> np.ndarray:
        """Score new people, (people, k), with an exported model."""

    def scores(self, basis: Basis, targets: np.ndarray, setting: Setting) -> np.ndarray:
        """Return held-out scores, (test, draws), for one setting."""
        wanted = np.ones((1, targets.shape[1]), bool)
        return next(self.path(basis, targets, [setting], wanted, exact=True))[1]


class Selecting(Learner):
    """A model that chooses among plain columns by the target, anew in every fit."""

    rotatable = False

    @abstractmethod
    def selection(self, basis: Basis, target: np.ndarray, values: dict[str, Any]) -> np.ndarray:
        """Return (columns,): the `relevance` of those that are chosen, and NaN for the others."""


class OneByOne(Learner):
    """A model that has to be fitted to each draw separately."""

    @abstractmethod
    def score_one(
        self, basis: Basis, target: np.ndarray, values: dict[str, Any], exact: bool
    ) -> np.ndarray:
        """Return held-out scores for one target; a search may get NaN for a fit that stalls."""

    def path(
        self,
        basis: Basis,
        targets: np.ndarray,
        settings: Sequence[Setting],
        wanted: np.ndarray,
        exact: bool,
    ) -> Iterator[tuple[int, np.ndarray]]:
        needed = max(self.kind.shape, default=2)  # a shuffle can leave a fold without a class
        for index in np.flatnonzero(wanted.any(axis=1)).tolist():
            scores = [
                self.score_one(basis, targets[:, draw], values_of(settings[index], draw), exact)
                if len(np.unique(targets[:, draw])) >= needed
                else np.full((len(basis.test), *self.kind.shape), targets[0, draw])
                for draw in np.flatnonzero(wanted[index]).tolist()
            ]
            yield index, np.stack(scores, axis=1)


def setting_of(values: dict[str, Any], draws: int) -> Setting:
    """Give every draw the same values."""
    setting = {name: np.empty(draws, object) for name in values}
    for name, value in values.items():
        setting[name].fill(value)
    return setting


def values_of(setting: Setting, draw: int = 0) -> dict[str, Any]:
    """Return one draw's values."""
    return {name: values[draw] for name, values in setting.items()}
