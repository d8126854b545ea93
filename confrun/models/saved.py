"""A fitted first-level model as plain arrays, and its use on new people."""

from dataclasses import replace
from typing import Any

import numpy as np

from confrun.backend import Arrays
from confrun.data.splits import Fold
from confrun.models.learner import Learner
from confrun.preprocessing.basis import (
    Basis,
    FeatureMatrix,
    Preparation,
    correct_scores,
    loadings,
    remainder,
)
from confrun.preprocessing.covariates import Covariates
from confrun.preprocessing.regression import fitted_values
from confrun.preprocessing.steps import BLOCK_CELLS, Correct, blown_up, side_by_side


def export_model(
    learner: Learner,
    columns: FeatureMatrix,
    fold: Fold,
    basis: Basis,
    target: np.ndarray,
    values: dict[str, Any],
) -> Arrays:
    """Return `step.*` (per feature), `projection` (k, features), `after.*` and `model.*`.

    `basis` is the fold's, before any `correct` that follows `pca`.
    """
    preparation, corrected = columns.preparation.filling(True), basis  # new people may lack values
    columns = replace(columns, preparation=preparation)
    after: Arrays = {}
    if preparation.correct_after:
        corrected, after = correct_scores(basis, fold, columns.covariates)
    model = learner.export(corrected, target, values)
    arrays = _named("after", after)
    if not preparation.decompose:
        steps = side_by_side(block.learned for block in columns.blocks(fold.train_only))
        return arrays | _named("step", steps) | _named("model", model)
    matrix = np.eye(basis.train.shape[1])
    if learner.linear and not preparation.correct_after:
        matrix = np.atleast_2d(model["slopes"].T).T
        model["slopes"] = np.eye(matrix.shape[1]).reshape(-1, *learner.kind.shape)
    # A large projection keeps the precision of the features that it came from.
    precision = np.float64 if learner.linear else columns.values.dtype
    projection = np.empty((matrix.shape[1], columns.values.shape[1]), precision)
    learned, start = [], 0
    for block in loadings(columns, fold, basis, matrix, rough=precision == np.float32):
        projection[:, start : start + block.values.shape[1]] = block.values
        start += block.values.shape[1]
        learned.append(block.learned)
    arrays["projection"] = projection
    return arrays | _named("step", side_by_side(learned)) | _named("model", model)


def apply_model(
    learner: Learner,
    preparation: Preparation,
    arrays: Arrays,
    values: dict[str, Any],
    features: np.ndarray,
    rows: np.ndarray,
    covariates: Covariates,
) -> np.ndarray:
    """Return the scores of `rows` of `features`; `covariates` has one row for each."""
    test, outside = model_inputs(preparation, arrays, features, rows, covariates)
    return learner.apply(part_of("model", arrays), values, test, outside)


def model_inputs(
    preparation: Preparation,
    arrays: Arrays,
    features: np.ndarray,
    rows: np.ndarray,
    covariates: Covariates,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows after the steps, and their squared distance from the training rows' span."""
    steps, width = part_of("step", arrays), max(4 * BLOCK_CELLS // len(rows), 64)
    projection, norms = arrays.get("projection"), np.zeros(len(rows))
    preparation = preparation.filling(can_fill(arrays))
    for step in preparation.steps:
        covariates = step.informed(covariates, features, rows)
    scores = np.zeros((len(rows), features.shape[1] if projection is None else len(projection)))
    for start in range(0, features.shape[1], width):
        part = slice(start, start + width)
        block = features[rows, part].astype(np.float64)
        learned = {name: array[..., part] for name, array in steps.items()}
        for step in preparation.steps:
            step.apply(block, learned, covariates)
        if projection is None:
            scores[:, part] = block
        else:
            scores += block @ projection[:, part].T
        norms += np.einsum("ij,ij->i", block, block)
    outside = np.zeros(len(rows)) if preparation.project else remainder(norms, scores)
    if preparation.correct_after:
        Correct.apply(scores, part_of("after", arrays), covariates)
    return scores, outside


def can_fill(arrays: Arrays) -> bool:
    """Say whether a saved model knows how to fill empty cells; those of format 2 do not."""
    return "step.impute_fit" in arrays


def misfits(
    preparation: Preparation, arrays: Arrays, values: np.ndarray, covariates: Covariates
) -> np.ndarray:
    """Mark whom a saved model's steps do not suit, (people,), for one that holds no ranges."""
    learned = part_of("step", arrays)
    values, marked = values.astype(np.float64), np.zeros(len(values), bool)
    for step in preparation.steps:
        before = values.copy()
        step.apply(values, learned, covariates)
        marked |= step.misfits(before, values, learned)
    if preparation.correct_after:
        marked |= blown_up(values, fitted_values(covariates.confounds, arrays["after.correct_fit"]))
    return marked


def joined(models: list[Arrays]) -> Arrays:
    """Put the arrays of models whose scores are averaged under `fold1.*`, `fold2.*` and so on."""
    named = (_named(f"fold{number}", arrays) for number, arrays in enumerate(models, 1))
    return {name: array for arrays in named for name, array in arrays.items()}


def parted(arrays: Arrays) -> list[Arrays]:
    """Undo `joined`; a single model is left as it is."""
    count = len({name.partition(".")[0] for name in arrays if name.startswith("fold")})
    return [part_of(f"fold{number + 1}", arrays) for number in range(count)] or [arrays]


def _named(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def part_of(prefix: str, arrays: Arrays) -> Arrays:
    """Return the arrays under `prefix.*`, without it."""
    start = f"{prefix}."
    return {name.removeprefix(start): a for name, a in arrays.items() if name.startswith(start)}
