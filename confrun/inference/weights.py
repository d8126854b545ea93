"""The final linear models' weights and their stability, and each feature's association."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtr

from confrun.backend import Backend, Checkpoints
from confrun.data.dataset import Features
from confrun.errors import located
from confrun.inference.nulls import MIN_MOVABLE, subset_null
from confrun.inference.resampling import chunks, counts
from confrun.models.learner import Learner
from confrun.models.weights import Spread, column_weights, feature_weights
from confrun.preprocessing.basis import Basis, FeatureMatrix, correct_scores
from confrun.settings.inference import Permute
from confrun.validation.experiment import Experiment
from confrun.validation.modality import Modality, is_light

FDR = 0.05
CHUNK_DRAWS, BATCH_DRAWS, BATCH_CELLS = 2500, 250, 4e6
ASSOCIATION_DRAWS = 1000
BIN = 0.002  # of z; p-values are rounded up to it
BLOCK_COLUMNS = 512
DF_SHARE = 0.75
"""Of Satterthwaite's degrees of freedom for even variances, about what uneven ones leave."""
MAX_SPREAD_CELLS = 1e8


@dataclass(frozen=True)
class _Task:
    """One feature set, with its steps and hyperparameters frozen as they were fitted."""

    modality: Modality
    values: dict[str, Any]
    saved: Checkpoints
    settings: Permute

    def key(self, start: int) -> str:
        """Hash a chunk of draws. Its end is left out, so that a chunk can grow."""
        return self.modality.experiment.key(self.modality.name, start)

    @property
    def starts(self) -> range:
        return range(0, self.settings.resamples, CHUNK_DRAWS)

    def fitted(self) -> tuple[Learner, Basis, np.ndarray | None, np.ndarray]:
        """Return the learner, the final basis, its tangent reference, and the slopes on it."""
        experiment, learner = self.modality.experiment, self.modality.recipe.learner
        basis, reference = self.modality.basis(experiment.final, experiment.final.fold)
        if experiment.recipe.preparation.correct_after:
            basis = correct_scores(basis, experiment.final.fold, experiment.covariates)[0]
        return (
            learner,
            basis,
            reference,
            learner.slopes(basis, experiment.training_target, self.values),
        )


def weight_tables(
    modalities: Sequence[Modality],
    chosen: dict[str, dict[str, Any]],
    settings: Permute,
    backend: Backend,
) -> dict[str, pd.DataFrame]:
    """Return each feature set's weights; none for a non-linear model or with `bootstraps: 0`."""
    experiment = modalities[0].experiment
    if not (settings.resamples and experiment.recipe.learner.linear):
        return {}
    rank = min(len(experiment.dataset.train.rows), max(m.features.count for m in modalities))
    classes = max(experiment.target.shape, default=0)
    if classes * rank**2 > MAX_SPREAD_CELLS and not experiment.analysis.selects:
        backend.note(
            f"{experiment.name} gets no weights: those of {classes} classes are bootstrapped for "
            f"at most {int((MAX_SPREAD_CELLS / classes) ** 0.5):,} people or features. "
            "`importance: true` shows what the model uses."
        )
        return {}
    saved = backend.checkpoints(f"weights/{experiment.name}")
    tasks = [_Task(each, chosen[each.name], saved, settings) for each in modalities]
    chunks = [(task, start) for task in tasks for start in task.starts]
    backend.map(_save_spread, chunks, f"{experiment.name}: bootstraps")
    tables = backend.map(_table, tasks, f"{experiment.name}: weights", light=is_light(modalities))
    saved.keep_only(task.key(start) for task, start in chunks)
    return {each.name: table for each, table in zip(modalities, tables, strict=True)}


def weight_maps(features: Features, table: pd.DataFrame) -> Iterator[tuple[str, Any]]:
    """Yield a weight table's columns as images, where the features lie in a brain."""
    if "class" in table:  # by number, as a level's name may not suit a file
        for number, (_, own) in enumerate(table.groupby("class", sort=False), 1):
            for name, image in weight_maps(features, own.drop(columns="class")):
                yield f"{name}_class{number}", image
        return
    tested = table["weight" if "associated" in table else "permutation_z"]
    maps = table[["weight", "pattern", "bootstrap_z", "permutation_z"]]
    for column, values in maps.assign(thresholded=tested.where(table["significant"], 0)).items():
        if (image := features.to_image(values.to_numpy())) is not None:
            yield str(column), image


def _spread(task: _Task, start: int) -> Spread:
    """Return the spread of one chunk's slopes, computing only the draws that are not stored."""
    stop = min(start + CHUNK_DRAWS, task.settings.resamples)
    stored = task.saved.load(task.key(start))
    done = int(stored.pop("stop")) if stored else start
    parts = [Spread(**stored)] if stored and done <= stop else []
    if parts and done == stop:
        return parts[0]
    experiment, (learner, basis, _, slopes) = task.modality.experiment, task.fitted()
    target, units = experiment.training_target, experiment.dataset.train.units
    cells = max(len(target), len(slopes)) * slopes[:1].size
    size = int(np.clip(BATCH_CELLS // max(cells, 1), 1, BATCH_DRAWS))
    with located(experiment.place):
        for first in range(done if parts else start, stop, size):
            times = counts(units, experiment.seed, "bootstrap", first, min(first + size, stop))
            drawn = learner.resampled(basis, target, task.values, times)
            part = Spread.of(drawn, slopes.T, joint=not experiment.analysis.selects)
            parts = [reduce(add, [*parts, part])]
    task.saved.save(task.key(start), vars(parts[0]) | {"stop": np.array(stop)})
    return parts[0]


def _save_spread(chunk: tuple[_Task, int]) -> None:
    """Compute a chunk, leaving it with the checkpoints rather than sending it back."""
    _spread(*chunk)


def _table(task: _Task) -> pd.DataFrame:
    modality, (_, basis, reference, slopes) = task.modality, task.fitted()
    spread = reduce(add, (_spread(task, start) for start in task.starts))
    columns = modality.fixed_columns(reference)
    experiment, blocks = modality.experiment, []
    for own in np.ndindex(experiment.target.shape):  # each of many classes, or else the one score
        weights = slopes.T[own], spread.of_class(own)
        if experiment.analysis.selects:
            found = column_weights(basis.train, *weights)
        else:
            found = feature_weights(columns, experiment.final.fold, basis, *weights)
        blocks.append(pd.DataFrame({"name": modality.features.names} | found))
    table = pd.concat(blocks, ignore_index=True)
    if experiment.target.many:
        table.insert(0, "class", np.repeat(np.array(experiment.target.levels), len(blocks[0])))
    table["permutation_z"], p = _association_test(experiment, columns)
    if task.settings.weights_test == "association":
        return table.join(_discoveries(p))
    table = table.join(_discoveries(2 * ndtr(-np.abs(table["bootstrap_z"].to_numpy()))))
    return table.assign(associated=_discoveries(p)["significant"])


def _association_test(
    experiment: Experiment, columns: FeatureMatrix
) -> tuple[np.ndarray, np.ndarray]:
    """Return z and p of each feature, as the steps leave it, against the training target.

    The null keeps the target's link to what the features were corrected for. More than two classes
    are each taken against the rest, one after another.
    """
    dataset, target, final = experiment.dataset, experiment.training_target, experiment.final.fold
    null = subset_null(
        dataset.people[experiment.analysis.removed], dataset.train, target, experiment.target
    )
    kind, found = experiment.target, []
    if null.movable < MIN_MOVABLE:
        nothing = np.full(columns.values.shape[1] * kind.n_scores, np.nan)
        return nothing, nothing
    for code, own in enumerate(kind.contrasts(target).T):
        blocks = (block.values for block in columns.blocks(final.train_only))
        draws = (
            null.draw(experiment.seed, "weights", *s) for s in chunks(ASSOCIATION_DRAWS, null.n)
        )
        found.append(associations(blocks, own, (d == code if kind.many else d for d in draws)))
    z, p = np.hstack(found)
    return z, p


def _discoveries(p: np.ndarray) -> pd.DataFrame:
    """Return `p q significant`, by Benjamini and Hochberg over the features that have a p."""
    from scipy.stats import false_discovery_control  # slow to import, and the report needs none

    q, tested = p.copy(), ~np.isnan(p)
    if tested.any():
        q[tested] = false_discovery_control(p[tested])
    return pd.DataFrame({"p": p, "q": q, "significant": q < FDR})


def _uneven(features: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the ratio (features,) of Welch's standard error to the shuffles'.

    Shuffles spread a feature's variance evenly. Where it is larger among rare patients, or at the
    target's extremes, they would take that for a difference in the mean. But a skewed feature's
    variance rises with its mean, and a lesion's is fixed by it. That part would go with the
    association, so it is left out.
    """
    y, n = target - target.mean(), len(target)
    y /= max(np.linalg.norm(y), 1e-300)
    mean, slope, weighted = np.array([np.full(n, 1 / n), y, y**2]) @ features
    left = np.c_[np.ones(n), y] @ np.array([mean, slope])
    np.subtract(features, left, out=left)
    squares = left * left
    total, variance = np.array([np.ones(n), y**2 / np.maximum(1 - 1 / n - y**2, 1 / n)]) @ squares
    variance -= np.einsum("ij,ij->j", squares, left) / np.maximum(total, 1e-300) * (weighted - mean)
    even = np.maximum((total + slope**2) / n, 1e-300)
    return np.sqrt(np.maximum(variance / even, 1e-12))


def associations(
    blocks: Iterable[np.ndarray], target: np.ndarray, draws: Iterable[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Return each feature's z and two-sided p; NaN where no draw changes its covariance.

    `blocks` are (people, some features), `draws` (people, some) and `target` (people,). The z is
    the feature's covariance with the target, standardised by the draws. The p is the share of all
    features' standardised draws that are as large. A normal p would be far too small for sparse
    or skewed features, and a feature's own draws are too few for a false discovery rate.

    A feature must also pass Welch's test: the larger p and the smaller statistic count.
    """
    drawn = np.hstack([((d - target[:, None]) / target.std()).astype(np.float32) for d in draws])
    count, real = drawn.shape[1], -drawn.mean(axis=1, dtype=float)
    drawn += real[:, None]
    tally, parts, uneven = np.zeros(int(np.sqrt(count) / BIN) + 2), [], []
    for block in blocks:
        for start in range(0, block.shape[1], BLOCK_COLUMNS):
            features = block[:, start : start + BLOCK_COLUMNS]
            features = features / np.maximum(np.linalg.norm(features, axis=0), 1e-300)
            null = features.T.astype(np.float32) @ drawn
            sd = np.sqrt(np.einsum("ij,ij->i", null, null) / count)
            varies = sd > 1e-6
            bins = (np.abs(null[varies]) / (BIN * sd[varies, None])).astype(np.intp)
            tally += np.bincount(bins.ravel(), minlength=len(tally))
            parts.append(real @ features / np.where(varies, sd, np.nan))
            uneven.append(_uneven(features, real))
    z, ratio = np.concatenate(parts), np.concatenate(uneven)
    as_a_draw = np.nan_to_num(np.abs(z) / np.sqrt(1 + z**2 / count))  # a draw widens its own SD
    as_large = np.cumsum(tally[::-1])[::-1][np.maximum(as_a_draw / BIN - 1, 0).astype(np.intp)]
    weights = (real - real.mean()) ** 2
    df = DF_SHARE * weights.sum() ** 2 / max(weights @ weights, 1e-300)
    welch = 2 * stdtr(df, -np.abs(z) / ratio)
    return z / np.maximum(ratio, 1), np.maximum((1 + as_large) / (1 + tally.sum()), welch)
