"""Ridge and L2 logistic regression, for every draw and penalty on one basis."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from confrun.models.basis import Basis
from confrun.models.learner import Learner, Setting, Space, setting_of
from confrun.models.newton import Design, Problems, minimise

EXACT, ROUGH = 1e-7, 1e-2
Coefficients = tuple[np.ndarray, np.ndarray]
"""Slopes, (k, draws), and intercepts, (draws,)."""


class Linear(Learner):
    """A penalised linear model with an unpenalised intercept."""

    linear = True
    logistic = False

    @abstractmethod
    def penalty(self, setting: Setting) -> np.ndarray:
        """Return each draw's weight on half the squared slopes."""

    @abstractmethod
    def solutions(
        self,
        basis: Basis,
        targets: np.ndarray,
        settings: Sequence[Setting],
        wanted: np.ndarray,
        exact: bool,
    ) -> Iterator[tuple[int, Coefficients]]:
        """Yield coefficients where `path` yields scores."""

    def path(
        self,
        basis: Basis,
        targets: np.ndarray,
        settings: Sequence[Setting],
        wanted: np.ndarray,
        exact: bool,
    ) -> Iterator[tuple[int, np.ndarray]]:
        for index, (slopes, intercepts) in self.solutions(basis, targets, settings, wanted, exact):
            scores = basis.held @ slopes
            scores += intercepts
            yield index, scores

    def fit(self, basis: Basis, targets: np.ndarray, values: dict[str, Any]) -> Coefficients:
        """Fit every draw with the same hyperparameters."""
        draws = targets.shape[1]
        settings, wanted = [setting_of(values, draws)], np.ones((1, draws), bool)
        return next(self.solutions(basis, targets, settings, wanted, exact=True))[1]

    def resampled(
        self, basis: Basis, target: np.ndarray, values: dict[str, Any], counts: np.ndarray
    ) -> np.ndarray:
        """Return slopes, (k, draws), with each person counted as in `counts`, (people, draws).

        A draw that holds a single class has no model and is left out.
        """
        draws, frame = counts.shape[1], _Orthonormal(basis)
        slopes, intercept = self.fit(basis, target[:, None], values)
        start = np.tile(np.append(intercept, slopes) * frame.size, (draws, 1))
        targets = np.tile(2 * target - 1 if self.logistic else target, (draws, 1))
        penalty = frame.penalty(self.penalty(setting_of(values, draws)))
        problems = Problems(self.logistic, targets, penalty, np.array(counts.T, float, order="C"))
        found = minimise(frame.design, problems, start, 1e-5)
        return frame.coefficients(found[problems.solvable()])[0]

    def export(self, basis: Basis, target: np.ndarray, values: dict[str, Any]) -> dict[str, Any]:
        slopes, intercept = self.fit(basis, target[:, None], values)
        return {"slopes": slopes[:, 0], "intercept": intercept}

    def apply(
        self, arrays: dict[str, Any], values: dict[str, Any], held: np.ndarray, outside: np.ndarray
    ) -> np.ndarray:
        return held @ arrays["slopes"] + arrays["intercept"]


class Ridge(Linear):
    """scikit-learn's `Ridge(alpha)`, in closed form."""

    def default_space(self, variance: float) -> Space:
        return {"alpha": (variance * np.logspace(3, -4, 15)).tolist()}

    def penalty(self, setting: Setting) -> np.ndarray:
        return setting["alpha"].astype(float)

    def solutions(
        self,
        basis: Basis,
        targets: np.ndarray,
        settings: Sequence[Setting],
        wanted: np.ndarray,
        exact: bool,
    ) -> Iterator[tuple[int, Coefficients]]:
        mean = targets.mean(axis=0)
        projections = basis.train.T @ (targets - mean)
        for index in np.flatnonzero(wanted.any(axis=1)).tolist():
            draws = slice(None) if wanted[index].all() else wanted[index]
            alpha = self.penalty(settings[index])[draws]
            alpha = alpha[:1] if (alpha == alpha[0]).all() else alpha
            shrinkage = 1 / (basis.energy[:, None] + alpha)
            yield index, (projections[:, draws] * shrinkage, mean[draws])


class Logistic(Linear):
    """scikit-learn's `LogisticRegression(C)`, warm-started along C."""

    logistic = True
    slack = ROUGH / 4

    def default_space(self, variance: float) -> Space:
        return {"C": (np.logspace(-2, 3, 11) / variance).tolist()}

    def penalty(self, setting: Setting) -> np.ndarray:
        return 1 / setting["C"].astype(float)

    def solutions(
        self,
        basis: Basis,
        targets: np.ndarray,
        settings: Sequence[Setting],
        wanted: np.ndarray,
        exact: bool,
    ) -> Iterator[tuple[int, Coefficients]]:
        frame, signs = _Orthonormal(basis), np.array(2 * targets.T - 1, order="C")
        penalties = np.array([self.penalty(setting) for setting in settings])
        share = np.clip(targets.mean(axis=0), 1e-9, 1 - 1e-9)
        trail = _Trail(np.log(share / (1 - share)) * frame.size[0], len(frame.size))
        for index in np.argsort(-np.log(penalties).mean(axis=1), kind="stable").tolist():
            draws = np.flatnonzero(wanted[index])
            if draws.size:
                penalty = penalties[index, draws]
                problems = Problems(True, signs[draws], frame.penalty(penalty))
                start = trail.guess(draws, penalty)
                found = minimise(frame.design, problems, start, EXACT if exact else ROUGH)
                trail.extend(draws, penalty, found)
                yield index, frame.coefficients(found)


class _Orthonormal:
    """The basis with a constant column, each column scaled to length 1."""

    def __init__(self, basis: Basis) -> None:
        people = len(basis.train)
        self.size = np.sqrt(np.append(people, basis.energy))
        columns = np.column_stack([np.ones(people), basis.train])
        columns /= self.size
        self.design = Design(columns)

    def penalty(self, weight: np.ndarray) -> np.ndarray:
        return np.outer(weight, np.append(0, self.size[1:] ** -2))

    def coefficients(self, found: np.ndarray) -> Coefficients:
        scaled = (found / self.size).T
        return scaled[1:], scaled[0]


class _Trail:
    """Each draw's last solution and its trend in log penalty, to guess the next one from."""

    def __init__(self, intercepts: np.ndarray, width: int) -> None:
        self.last = np.zeros((len(intercepts), width))
        self.last[:, 0] = intercepts
        self.position = np.full(len(intercepts), np.nan)
        self.trend, self.speed = np.zeros_like(self.last), np.zeros(len(intercepts))

    def guess(self, draws: np.ndarray, penalty: np.ndarray) -> np.ndarray:
        distance = np.nan_to_num(np.log(penalty) - self.position[draws])
        return self.last[draws] + self.trend[draws] * distance[:, None]

    def extend(self, draws: np.ndarray, penalty: np.ndarray, found: np.ndarray) -> None:
        distance = np.nan_to_num(np.log(penalty) - self.position[draws])
        trend = (found - self.last[draws]) / np.where(distance == 0, np.inf, distance)[:, None]
        speed = np.linalg.norm(trend, axis=1)
        slowing = np.minimum(1, (speed + 1e-30) / (self.speed[draws] + 1e-30))
        self.trend[draws], self.speed[draws] = trend * slowing[:, None], speed
        self.last[draws], self.position[draws] = found, np.log(penalty)
