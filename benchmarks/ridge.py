"""Ridge's fit, permutations and bootstraps, beside float32 kernels, himalaya and scikit-learn."""

import numpy as np
import scipy.linalg
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

import confrun
from benchmarks.harness import SCRIPTS, Row, cpu_seconds, run_peer, scratch
from benchmarks.pca_scores import folds_of, pca_scores
from benchmarks.simulated import voxel_study
from confrun.data.splits import Fold

GRID = np.logspace(-5, 5, 11)  # of Weber et al.
DRAWS, TEST = 10_000, 75
STEPS = ("winsorize", "scale", "pca")
HIMALAYA, HIMALAYA_NAME = ["himalaya==0.4.11", "packaging"], "himalaya 0.4.11"


def run(quick: bool) -> list[Row]:
    if quick:
        return [*fit_and_bootstraps(200, 10_000), permutations(200, 1_000, refine=True)]
    return [
        *fit_and_bootstraps(970, 194_807),
        permutations(970, 10_000, refine=False),
        permutations(970, 10_000, refine=True),
        permutations(5_000, 6_000, refine=False),
    ]


def fitted(maps: np.ndarray, y: np.ndarray, refine: bool) -> confrun.Result:
    split, tune = np.split(np.arange(len(y)), [-TEST]), {"space": {"alpha": GRID.tolist()}}
    return confrun.cross_validate(
        maps, y, cv=tuple(split), steps=STEPS, tune=tune | {"refine": refine}
    )


def permutations(train: int, voxels: int, refine: bool) -> Row:
    """A draw costs the same for any number of voxels above that of the people."""
    maps, people = voxel_study(train + TEST, voxels)
    result = fitted(maps, y := people["strength"].to_numpy(), refine)
    seconds = cpu_seconds(lambda: result.permute(draws=DRAWS, refit=True, bootstraps=0))
    alphas = np.geomspace(GRID[0], GRID[-1], len(GRID) + 6 * refine)
    work = f"{DRAWS:,} retuned draws, {train:,} people, {len(alphas)} penalties"
    peer = himalaya_seconds(maps, y[:train], alphas, DRAWS)
    return Row(work, seconds, HIMALAYA_NAME, peer, extrapolated=True)


def himalaya_seconds(maps: np.ndarray, y: np.ndarray, alphas: np.ndarray, draws: int) -> float:
    """Time shuffles of `y`, which is of the first rows of `maps`; the others are scored."""
    scaled = StandardScaler().fit(maps[: len(y)]).transform(maps)
    with scratch() as folder:
        np.savez(data := folder / "in.npz", kernel=scaled @ scaled[: len(y)].T, y=y, alphas=alphas)
        return run_peer("himalaya", HIMALAYA, SCRIPTS / "himalaya_draws.py", data, draws)


def kernel_path(
    train: np.ndarray, test: np.ndarray, y: np.ndarray, alphas: np.ndarray
) -> np.ndarray:
    """Return ridge's predictions, (test, alphas), from centred features and a centred target."""
    values, vectors = scipy.linalg.eigh(train @ train.T, driver="evd", check_finite=False)
    return (test @ train.T) @ (vectors @ ((y @ vectors)[:, None] / (values[:, None] + alphas)))


def fit_and_bootstraps(train: int, voxels: int) -> list[Row]:
    maps, people = voxel_study(train + TEST, voxels)
    y, results = people["strength"].to_numpy(), []
    fit = cpu_seconds(lambda: results.append(fitted(maps, y, refine=False)))
    (result,), whole = results, Fold(*np.split(np.arange(len(y)), [train]))
    bootstraps = cpu_seconds(lambda: result.permute(nulls=[], bootstraps=DRAWS))

    def on(fold: Fold) -> None:
        rows, count = maps[fold.rows], len(fold.train)
        mean, sd = rows[:count].mean(axis=0), rows[:count].std(axis=0)
        rows.clip(mean - 3 * sd, mean + 3 * sd, out=rows)
        rows -= rows[:count].mean(axis=0)
        rows /= np.sqrt(np.einsum("ij,ij->j", rows[:count], rows[:count]) / count)
        target = (y[fold.train] - y[fold.train].mean()).astype(np.float32)
        kernel_path(rows[:count], rows[count:], target, GRID.astype(np.float32))

    inner, size = folds_of(result, "tune"), f"{train} x {voxels:,}"
    peer_fit = len(inner) * cpu_seconds(lambda: on(inner[0])) + cpu_seconds(lambda: on(whole))
    scores, few = pca_scores(maps, whole, STEPS).train, 100
    model = Ridge(result.table("parameters")["value"].item())

    def resample() -> None:
        picks = np.random.default_rng(0).integers(train, size=(few, train))
        slopes = np.array([model.fit(scores[pick], y[pick]).coef_ for pick in picks], np.float32)
        weights = slopes @ maps[: scores.shape[1]]  # as large as the components
        weights.sum(axis=0), (weights**2).sum(axis=0)

    peer_bootstraps = cpu_seconds(resample) * DRAWS / few
    work = f"{DRAWS:,} bootstraps of its weights"
    return [
        Row(f"A tuned fit, {size}", fit, "NumPy", peer_fit, extrapolated=True),
        Row(work, bootstraps, "`Ridge`", peer_bootstraps, extrapolated=True),
    ]
