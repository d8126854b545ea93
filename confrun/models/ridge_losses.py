"""Ridge's inner squared error for every penalty and draw, without each one's predictions.

With z the training target's coordinates on a fold's components, and d their shrinkage under a
penalty, the held-out predictions are p = T (d * z), and the loss is y'y - 2 y'p + p'p. Only p'p is
costly. But the penalties' d are nearly combinations of a few patterns, so p'p follows from the
products of those patterns' predictions.
"""

from dataclasses import dataclass, replace

import numpy as np

from confrun.models.tuning import Inner
from confrun.preprocessing.basis import Basis

TOLERANCE = 2e-2
"""The share of a penalty's predictions, in length, that the patterns may miss."""
REACH = 3.0
"""What they miss is nearly unrelated to the rest: a correlation of at most this / sqrt(people)."""
BLOCK = 1000


def ridge_losses(inner: Inner, alphas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean squared error over the folds, (alphas, draws), and its possible error."""
    targets, count = inner.targets, len(inner.folds)
    found = np.zeros((2, len(alphas), targets.draws))
    rows, blocks = inner.folds[0].rows, []
    for block in (slice(start, start + BLOCK) for start in range(0, targets.draws, BLOCK)):
        own = targets.values[rows, block]  # float32 would spend its digits on origin and unit
        unit = np.where((spread := own.std(axis=0)) > 0, spread, 1)
        values = (targets.values[:, block] - own.mean(axis=0)) / unit
        blocks.append((block, replace(targets, values=values), unit))
    for fold in inner.folds:
        path = _Path.of(inner.bases(fold), alphas, inner.learner.slack)
        for block, standard, unit in blocks:
            found[..., block] += path.losses(*standard.of(fold)) * unit**2
    return found[0] / count, found[1] / count


@dataclass(frozen=True, eq=False)
class _Path:
    """One fold in float32, with the components, and each penalty's shrinkage, of length 1."""

    train: np.ndarray
    test: np.ndarray
    sizes: np.ndarray
    """(alphas, 1): the length that each shrinkage had."""
    shrinkage: np.ndarray
    patterns: np.ndarray
    """(rank x test, k): what turns z into each pattern's predictions."""
    mixes: np.ndarray
    """(alphas, rank x rank): what turns the products of those into p'p."""
    missed: np.ndarray
    """(2 x alphas, k): each z squared's part in what p'p then lacks, and in p's squared error."""
    slack: float

    @classmethod
    def of(cls, basis: Basis, alphas: np.ndarray, slack: float) -> "_Path":
        train, test = (
            np.divide(scores, np.sqrt(basis.eigenvalues), out=np.empty_like(scores, np.float32))
            for scores in (basis.train, basis.test)
        )
        train -= train.mean(axis=0, dtype=float).astype(np.float32)
        weights = np.einsum("ij,ij->j", test, test, dtype=float)
        shrinkage = basis.eigenvalues / (basis.eigenvalues + alphas[:, None])
        sizes = np.sqrt(shrinkage**2 @ weights)[:, None]
        shrinkage /= np.where(sizes > 0, sizes, np.inf)
        shares, mix = np.linalg.eigh((shrinkage * weights) @ shrinkage.T)
        mix = mix[:, np.cumsum(shares * mix**2, axis=1).max(axis=0) > TOLERANCE**2]
        patterns = mix.T @ shrinkage
        kept = mix @ patterns
        missed = np.vstack([shrinkage**2 - kept**2, (shrinkage - kept) ** 2]) * weights
        return cls(
            train,
            test,
            sizes,
            shrinkage.astype(np.float32),
            (patterns.astype(np.float32)[:, None] * test).reshape(
                len(patterns) * len(test), len(weights)
            ),
            (mix[:, :, None] * mix[:, None]).astype(np.float32).reshape(len(alphas), -1),
            missed.astype(np.float32),
            slack,
        )

    def losses(self, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        """Return losses and errors, (2, alphas, draws), given the targets, (people, draws)."""
        people, draws = test.shape
        test = test - np.full(len(train), 1 / len(train)) @ train
        total = np.einsum("nd,nd->d", test, test)
        z = self.train.T @ train.astype(np.float32)
        shared = self.shrinkage @ (z * (self.test.T @ test.astype(np.float32)))
        each = (self.patterns @ z).reshape(-1, people, draws)
        lacking, astray = np.split(self.missed @ z**2, 2)
        squares = self.mixes @ np.einsum("rnd,snd->rsd", each, each).reshape(-1, draws) + lacking
        sizes, length = self.sizes, np.sqrt(np.abs(squares) + astray)
        losses = total - sizes * (2 * shared - sizes * squares)
        astray = 2 * min(1, REACH / people**0.5) * np.sqrt(astray) + self.slack * length
        errors = sizes * length * (sizes * astray + self.slack * np.sqrt(total))
        return np.stack([losses, errors]) / people
