"""The nested Bayesian search of Wiersch et al., beside `SVC` on precomputed kernels with Optuna."""

import numpy as np
import optuna
from sklearn.metrics import balanced_accuracy_score
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.svm import SVC

import confrun
from benchmarks.harness import Row, cpu_seconds
from benchmarks.pca_scores import folds_of, pca_scores
from benchmarks.simulated import voxel_study
from confrun.data.splits import Fold

SPACE = {"C": [1.0, 1e8], "gamma": [1e-7, 1.0]}
SPLITS = 11  # ten outer folds and the final model


def run(quick: bool) -> list[Row]:
    train, voxels, trials = (200, 5_000, 40) if quick else (1292, 77_779, 250)
    maps, people = voxel_study(train + 322, voxels)
    y, split = (people["sex"] == "M").to_numpy(), (np.arange(train), np.arange(train, train + 322))
    keys = {"model": "svm", "steps": ["pca"], "tune": {"trials": trials, "space": SPACE}}
    found = []
    seconds = cpu_seconds(
        lambda: found.append(
            confrun.cross_validate(maps, y, cv=split, outer_folds=SPLITS - 1, **keys)
        )
    )
    result = found.pop()
    metrics = result.table("metrics").set_index(["cohort", "metric"])["value"]
    rotated = np.empty((len(y), train - 1))

    def rotate() -> None:
        basis = pca_scores(maps, Fold(*split), ("pca",))
        rotated[:] = np.vstack([basis.train, basis.test])

    def search(whole: Fold, purpose: str) -> None:
        found.append(_plain_search(rotated, y, whole, folds_of(result, purpose), trials))

    peer = cpu_seconds(rotate) + cpu_seconds(lambda: search(Fold(*split), "tune"))
    first = folds_of(result, "outer")[0]
    peer += (SPLITS - 1) * cpu_seconds(lambda: search(first, "outer1/tune"))
    return [
        Row(
            f"{SPLITS} searches of {trials} trials, {train:,} people x {voxels:,} voxels",
            seconds,
            '`SVC(kernel="precomputed")` with Optuna',
            peer,
            f"Hold-out balanced accuracy {metrics['test', 'balanced_accuracy']:.3f}; the peer's "
            f"{found[0]:.3f}",
            extrapolated=True,
        )
    ]


def _plain_search(
    x: np.ndarray, y: np.ndarray, whole: Fold, inner: tuple[Fold, ...], trials: int
) -> float:
    """Search with cached distances and median pruning; return the held-out balanced accuracy."""
    everyone = euclidean_distances(x, squared=True)
    distances = {fold: everyone[np.ix_(fold.rows, fold.train)] for fold in (whole, *inner)}

    def accuracy(fold: Fold, C: float, gamma: float) -> float:
        train, test = np.split(np.exp(-gamma * distances[fold]), [len(fold.train)])
        model = SVC(C=C, kernel="precomputed", class_weight="balanced").fit(train, y[fold.train])
        return balanced_accuracy_score(y[fold.test], model.predict(test))

    def objective(trial: optuna.Trial) -> float:
        values = {name: trial.suggest_float(name, *ends, log=True) for name, ends in SPACE.items()}
        scores = []
        for step, fold in enumerate(inner):
            scores.append(accuracy(fold, **values))
            trial.report(np.mean(scores), step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return np.mean(scores)

    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(objective, n_trials=trials)
    return accuracy(whole, **study.best_params)
