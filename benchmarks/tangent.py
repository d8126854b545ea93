"""Tangent edges for every fold of a study, beside nilearn."""

import time

import numpy as np
from nilearn.connectome import ConnectivityMeasure
from sklearn.base import BaseEstimator
from sklearn.covariance import ledoit_wolf

from benchmarks.harness import Row
from confrun.preprocessing.tangent import tangent_folds

REGIONS, NETWORKS, FRAMES = 122, 12, 1200


class Precomputed(BaseEstimator):
    """Hands nilearn a covariance as it is, so that neither side is timed estimating them."""

    def fit(self, covariance: np.ndarray) -> "Precomputed":
        self.covariance_ = covariance
        return self


def simulate(people: int) -> np.ndarray:
    """Return covariances (people, 1, regions, regions) with networks that differ by person."""
    rng = np.random.default_rng(0)
    loadings = 0.5 * rng.normal(size=(NETWORKS, REGIONS))

    def person() -> np.ndarray:
        own = loadings + 0.25 * rng.normal(size=loadings.shape)
        series = rng.normal(size=(FRAMES, NETWORKS)) @ own + rng.normal(size=(FRAMES, REGIONS))
        return ledoit_wolf(series * np.exp(0.2 * (rng.normal(size=REGIONS) + rng.normal())))[0]

    return np.array([[person()] for _ in range(people)])


def run(quick: bool) -> list[Row]:
    people = 60 if quick else 400
    covariances, rows = simulate(people), np.arange(people)
    # Everyone, the ten folds of a stack and five folds for tuning.
    folds = [rows[rows % count != fold] for count in (10, 5) for fold in range(count)]
    start = time.process_time()
    for _, vectors in tangent_folds(covariances, rows, folds):
        last = vectors
    seconds = time.process_time() - start

    matrices, train = covariances[:, 0], folds[-1]
    measure = ConnectivityMeasure(
        Precomputed(), kind="tangent", vectorize=True, discard_diagonal=True
    )
    start = time.process_time()
    expected = measure.fit(list(matrices[train])).transform(list(matrices))
    peer = (time.process_time() - start) * (1 + len(folds))
    error = (np.abs(last - expected) / expected.std(axis=0)).max()
    work = f"Tangent edges, {1 + len(folds)} folds, {people:,} people, {REGIONS} regions"
    return [Row(work, seconds, "nilearn", peer, f"Differs by at most {error:.0e} SD", True)]
