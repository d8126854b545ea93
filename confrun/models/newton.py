"""Penalised regressions for many targets at once, by Newton's method on the fold basis.

Each row of every (draws, ...) array is a problem of its own. The design is orthonormal, so its
Hessian is close to a known diagonal and conjugate gradients need only a few matrix products.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from confrun.errors import InputError

MAX_STEPS = 200
FEW_ROWS = 5  # are quicker one by one: for several, BLAS first copies the matrix
MAX_JOINT_WIDTH = 2000  # coefficients of several outputs whose Hessian is still formed
DIRECT_FLOPS = 3e7  # below this, Python's overhead makes conjugate gradients the slower way


@dataclass(frozen=True, eq=False)
class DesignMatrix:
    """Columns, (people, 1 + k): the first constant, and orthonormal over the training rows."""

    columns: np.ndarray

    @cached_property
    def single(self) -> np.ndarray:
        """The columns in float32: a Newton step may be rough, as long as the gradient is not."""
        return self.columns.astype(np.float32)

    def like(self, other: np.ndarray) -> np.ndarray:
        """Return the columns in another array's precision."""
        return self.single if other.dtype == np.float32 else self.columns


@dataclass(frozen=True, eq=False)
class Problems:
    """Minimise sum(counts * loss(targets, scores)) + sum(penalty * coefficients**2) / 2."""

    logistic: bool
    targets: np.ndarray
    """(draws, people); -1 and 1 for classes."""
    penalty: np.ndarray
    """(draws, 1 + k); 0 for the intercept."""
    counts: np.ndarray | None = None

    outputs: ClassVar = 1
    """A person's scores. Each has its own coefficients, and they lie side by side."""
    reach: ClassVar = 1.0
    """A step that moves no score by more always descends."""

    def take(self, draws: np.ndarray) -> Self:
        """Return some of the problems."""
        counts = None if self.counts is None else self.counts[draws]
        return replace(
            self, targets=self.targets[draws], penalty=self.penalty[draws], counts=counts
        )

    def solvable(self) -> np.ndarray:
        """Mark the problems that have a minimum: a logistic one needs both classes."""
        present = self.targets if self.counts is None else self.targets * self.counts
        both = (present.max(axis=1) > 0) & (present.min(axis=1) < 0)
        return both | (not self.logistic)

    def derivatives(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the loss's slope and curvature in each score."""
        if self.logistic:
            wrong = np.minimum(self.targets * scores, -np.log(np.finfo(scores.dtype).tiny) / 2)
            np.exp(wrong, out=wrong)
            wrong += 1
            np.reciprocal(wrong, out=wrong)
            curvature = 1 - wrong
            curvature *= wrong
            slope = np.negative(np.multiply(wrong, self.targets, out=wrong), out=wrong)
        else:
            slope, curvature = scores - self.targets, np.ones_like(scores)
        if self.counts is None:
            return slope, curvature
        return slope * self.counts, curvature * self.counts

    def typical(self, curvature: np.ndarray) -> np.ndarray:
        """Return the mean curvature, (draws, 1)."""
        floor = np.sqrt(np.finfo(curvature.dtype).tiny)
        return np.einsum("ij->i", curvature)[:, None] / curvature.shape[1] + floor

    def least(self, curvature: np.ndarray) -> np.ndarray:
        """Return a lower bound of the curvature in each coefficient."""
        return curvature.min(axis=1, keepdims=True)

    def noise(self, scores: np.ndarray, slope: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        """Return each slope's rounding error, in units of the machine's precision."""
        return np.abs(slope) + curvature * np.abs(scores)

    def scaled(self, curvature: np.ndarray, typical: np.ndarray) -> np.ndarray:
        """Return the curvature over its typical value, in the least precision that will do."""
        return (curvature / typical).astype(np.float32)

    def bend(self, curvature: np.ndarray, change: np.ndarray) -> np.ndarray:
        """Return how a `change` of the scores, which may be overwritten, changes the slopes."""
        return np.multiply(change, curvature, out=change)

    def hessian(self, columns: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        """Return the loss's Hessian for one draw's curvature."""
        used = curvature > 0
        weighted = columns[used] * np.sqrt(curvature[used, None])
        return weighted.T @ weighted


def minimise(
    design: DesignMatrix, problems: Problems, start: np.ndarray, tolerance: float
) -> np.ndarray:
    """Return coefficients, (draws, 1 + k), whose relative error is at most `tolerance`.

    A problem that is not solvable keeps its start.
    """
    solution, coefficients = start.copy(), start.copy()
    columns = design.like(start)
    scores = times(coefficients, columns.T)
    pending, hard = np.arange(len(start)), np.zeros(len(start), bool)
    solvable = problems.solvable()
    for _ in range(MAX_STEPS):
        slope, curvature = problems.derivatives(scores)
        gradient = times(slope, columns) + problems.penalty * coefficients
        noise, typical = problems.noise(scores, slope, curvature), problems.typical(curvature)
        rounding = float(10 * np.finfo(slope.dtype).eps) ** 2 * dot(noise, noise).astype(float)
        error = relative_error(problems, coefficients, gradient, curvature, typical, rounding)
        going = (error > tolerance) & solvable[pending]
        if not going.all():
            solution[pending[~going]] = coefficients[~going]
            if not going.any():
                return solution
            problems = problems.take(going)
            pending, hard, error, coefficients, scores, gradient, curvature = (
                array[going]
                for array in (pending, hard, error, coefficients, scores, gradient, curvature)
            )
        accuracy = np.minimum(0.1, error) if problems.logistic else np.zeros_like(error)
        accuracy = np.clip(np.maximum(accuracy, 0.3 * tolerance / error), 1e-4, 0.3)
        step = _newton_step(design, problems, gradient, curvature, accuracy, hard)
        change = times(step, columns.T)
        if problems.logistic:
            _line_search(problems, coefficients, scores, step, change)
        coefficients += step
        scores += change
    raise InputError(
        "the model did not converge, because its penalty is too weak for these features. "
        "Use a smaller C (or a larger alpha), or add the `scale` step."
    )


def dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.vecdot(left, right)


def times(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Multiply each output's part of the rows by the matrix."""
    parts = rows.reshape(-1, len(matrix))
    return ((parts if len(parts) > FEW_ROWS else parts[:, None]) @ matrix).reshape(len(rows), -1)


def relative_error(
    problems: Problems,
    coefficients: np.ndarray,
    gradient: np.ndarray,
    curvature: np.ndarray,
    typical: np.ndarray,
    rounding: np.ndarray | float = 0,
) -> np.ndarray:
    """Bound each relative error through the Hessian's lower bound.

    It is 0 where the slopes' squared `rounding` errors explain the gradient.
    """
    floor = problems.penalty + problems.least(curvature)
    intercepts = slice(None, None, floor.shape[1] // problems.outputs)
    floor[:, intercepts] = typical
    inverse = 1 / floor
    floor[:, intercepts] = 0
    error = dot(gradient * inverse, gradient).astype(float)
    size = dot(coefficients * floor, coefficients).astype(float)
    relative = np.sqrt(error / np.maximum(size, 1e-12 * error + 1e-300))
    return np.where(error <= rounding * np.einsum("ij->i", inverse) / floor.shape[1], 0, relative)


def _newton_step(
    design: DesignMatrix,
    problems: Problems,
    gradient: np.ndarray,
    curvature: np.ndarray,
    accuracy: np.ndarray,
    hard: np.ndarray,
) -> np.ndarray:
    """Solve for the steps; problems that defeat conjugate gradients are marked `hard`."""
    people, width, penalty = len(design.columns), gradient.shape[1], problems.penalty
    if len(gradient) * people * width**2 < DIRECT_FLOPS:
        hard[:] = True
    step, easy = np.empty_like(gradient), np.flatnonzero(~hard)
    if easy.size:
        rows = slice(None) if easy.size == len(hard) else easy
        step[rows], unfinished = _conjugate_gradients(
            design.single, problems, penalty[rows], gradient[rows], curvature[rows], accuracy[rows]
        )
        hard[easy[unfinished]] = problems.outputs == 1 or width <= MAX_JOINT_WIDTH
    for draw in np.flatnonzero(hard):
        hessian = problems.hessian(design.columns, curvature[draw])
        hessian.flat[:: width + 1] += penalty[draw] + 1e-15 * hessian[0, 0] + 1e-300
        step[draw] = -np.linalg.solve(hessian, gradient[draw])
    return step


def _conjugate_gradients(
    columns: np.ndarray,
    problems: Problems,
    penalty: np.ndarray,
    gradient: np.ndarray,
    curvature: np.ndarray,
    accuracy: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the steps and the problems left unfinished. All is rescaled to suit float32."""
    typical = problems.typical(curvature)
    unit = 1 / np.sqrt(typical + penalty)
    target = -gradient * unit
    size = np.sqrt(dot(target, target))[:, None]
    share = (unit * np.sqrt(typical)).astype(np.float32)
    rest = (penalty * unit * unit).astype(np.float32)
    weight = problems.scaled(curvature, typical)
    residual = (target / size).astype(np.float32)
    direction, found, solution = residual.copy(), np.zeros_like(residual), np.zeros_like(residual)
    squared, goal, pending = dot(residual, residual), accuracy**2, np.arange(len(gradient))
    for _ in range(max(gradient.shape[1] // 3, 20)):
        product = times(problems.bend(weight, times(share * direction, columns.T)), columns)
        product *= share
        product += rest * direction
        length = (squared / np.maximum(dot(direction, product), 1e-30))[:, None]
        found += length * direction
        residual -= length * product
        before, squared = squared, dot(residual, residual)
        direction *= (squared / before)[:, None]
        direction += residual
        going = squared > goal
        if not going.all():
            solution[pending[~going]] = found[~going]
            state = (pending, share, rest, weight, residual, direction, found, squared, goal)
            pending, share, rest, weight, residual, direction, found, squared, goal = (
                array[going] for array in state
            )
            if not pending.size:
                break
    solution[pending] = found
    return solution * (unit * size), pending


def _line_search(
    problems: Problems,
    coefficients: np.ndarray,
    scores: np.ndarray,
    step: np.ndarray,
    change: np.ndarray,
) -> None:
    """Halve or double long steps in place."""
    far = np.flatnonzero(np.maximum(change.max(axis=1), -change.min(axis=1)) > problems.reach)

    def rate(draws: np.ndarray, length: float) -> np.ndarray:
        some = problems.take(draws)
        slope, _ = some.derivatives(scores[draws] + length * change[draws])
        shrinking = some.penalty * (coefficients[draws] + length * step[draws])
        return dot(slope, change[draws]) + dot(shrinking, step[draws])

    if not far.size:
        return
    lengths = np.ones((len(step), 1), step.dtype)
    overshot = rate(far, 1) > 0
    for draws, factor in ((far[overshot], 0.5), (far[~overshot], 2.0)):
        length = 1.0
        while draws.size and 1e-12 < length < 16:
            length *= factor
            rising = rate(draws, length) > 0
            lengths[draws if factor < 1 else draws[~rising]] = length
            draws = draws[rising if factor < 1 else ~rising]
    step *= lengths
    change *= lengths
