"""The column steps, learned on a fold's training rows and streamed in blocks of columns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from confrun.models import combat
from confrun.models.combat import Arrays
from confrun.models.regression import (
    explained,
    fitted_values,
    least_squares,
    moments,
    root_mean_square,
)

BLOCK_CELLS = 2**18  # a block of float64 that stays in the processor's cache
CLIP_SD = 3


@dataclass(frozen=True, eq=False)
class Covariates:
    """What the steps know of each person: (people, columns) each, categories as indicators."""

    confounds: np.ndarray
    batches: np.ndarray
    preserved: np.ndarray

    @classmethod
    def of(cls, confounds: np.ndarray) -> "Covariates":
        """Return covariates for `correct` alone."""
        return cls(confounds, confounds[:, :0], confounds[:, :0])

    def take(self, rows: np.ndarray | slice) -> "Covariates":
        """Return the covariates of some people."""
        return Covariates(self.confounds[rows], self.batches[rows], self.preserved[rows])


@dataclass(frozen=True, eq=False)
class Block:
    """Some columns after the steps, and what was learned of them (last axis: the columns)."""

    values: np.ndarray
    learned: Arrays


def apply_steps(
    steps: Iterable[str], values: np.ndarray, learned: Arrays, covariates: Covariates
) -> None:
    """Apply learned steps, in place, to (people, columns) of float64."""
    for step in steps:
        if step == "combat":
            combat.harmonize(values, learned, covariates.batches, covariates.preserved)
        elif step == "correct":
            values -= fitted_values(covariates.confounds, learned["correct_fit"])
            values[:, learned["correct_empty"]] = 0
        elif step == "winsorize":
            np.maximum(values, learned["winsorize_low"], out=values)
            np.minimum(values, learned["winsorize_high"], out=values)
        elif step == "scale":
            values -= learned["scale_mean"]
            values *= learned["scale_factor"]
        else:
            values -= learned["centre"]


def run_steps(
    steps: tuple[str, ...],
    values: np.ndarray,
    rows: np.ndarray,
    train_count: int,
    covariates: Covariates,
) -> Iterator[Block]:
    """Learn `steps` on the first `train_count` of `rows` and yield all `rows` after them.

    `covariates` has one row for each of `rows`. `centre` is a step too.
    """
    known = covariates.take(slice(train_count))
    solver = least_squares(known.confounds) if "correct" in steps else np.empty(0)
    harmonized: Arrays = {}
    if "combat" in steps:
        before = run_steps(
            steps[: steps.index("combat")], values, rows[:train_count], train_count, known
        )
        estimates = (combat.batch_moments(b.values, known.batches, known.preserved) for b in before)
        harmonized = combat.shrink(join(estimates), known.batches)
    width = max(BLOCK_CELLS // train_count, 16)
    for start in range(0, values.shape[1], width):
        columns = slice(start, start + width)
        block = np.asarray(values)[rows, columns].astype(np.float64, copy=False)
        learned = {name: array[..., columns] for name, array in harmonized.items()}
        for step in steps:
            learned |= _learn(step, block[:train_count], known.confounds, solver)
            apply_steps([step], block, learned, covariates)
        yield Block(block, learned)


def _learn(step: str, train: np.ndarray, confounds: np.ndarray, solver: np.ndarray) -> Arrays:
    if step == "combat":
        return {}
    if step == "correct":
        fit = solver @ train
        empty = explained(train - fitted_values(confounds, fit), root_mean_square(train))
        return {"correct_fit": fit, "correct_empty": empty}
    if step == "centre":
        return {"centre": train.mean(axis=0)}
    mean, sd = moments(train)
    if step == "winsorize":
        return {"winsorize_low": mean - CLIP_SD * sd, "winsorize_high": mean + CLIP_SD * sd}
    constant = sd <= 1e-12 * np.abs(mean)
    return {"scale_mean": mean, "scale_factor": 1 / np.where(constant, np.inf, sd)}


def join(parts: Iterable[Arrays]) -> Arrays:
    """Put the blocks' learned arrays side by side."""
    listed = list(parts)
    return {name: np.concatenate([part[name] for part in listed], axis=-1) for name in listed[0]}


def run_whole(
    steps: tuple[str, ...],
    values: np.ndarray,
    rows: np.ndarray,
    train_count: int,
    covariates: Covariates,
) -> Block:
    """Do as `run_steps`, for a matrix that fits in memory."""
    whole, learned, start = np.empty((len(rows), values.shape[1])), [], 0
    for block in run_steps(steps, values, rows, train_count, covariates):
        whole[:, start : start + block.values.shape[1]] = block.values
        start += block.values.shape[1]
        learned.append(block.learned)
    return Block(whole, join(learned))
