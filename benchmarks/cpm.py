"""Permutations of CPM and of `select`, beside cccpm and NumPy."""

import time

import numpy as np
from scipy.stats import t as student
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler

import confrun
from benchmarks.harness import SCRIPTS, Row, cpu_seconds, run_peer, scratch
from benchmarks.ridge import kernel_path
from benchmarks.simulated import shuffles

CCCPM = ["torch==2.13.0", "cccpm==0.7.1"]
FOLDS = 10


def run(quick: bool) -> list[Row]:
    people, edges, draws, few = (100, 1_225, 100, 20) if quick else (500, 35_778, 9_999, 200)
    x, y = connectomes(people, edges)
    result = confrun.cross_validate(x, y, model="cpm")
    ours = cpu_seconds(lambda: result.permute(draws=draws, bootstraps=0))
    with scratch() as folder:
        np.savez(data := folder / "study.npz", x=x, y=y)
        cccpm = run_peer("cccpm", CCCPM, SCRIPTS / "cccpm_draws.py", data, few)
    work = f"{draws:,} draws of CPM, {people:,} x {edges:,}"
    return [
        Row(work, ours, "cccpm 0.7.1", cccpm * draws, extrapolated=True),
        Row(work, ours, "NumPy", numpy_cpm(x, y, few) * draws, extrapolated=True),
        selection(x, y, 9 if quick else 99),
    ]


def selection(x: np.ndarray, y: np.ndarray, draws: int) -> Row:
    train = len(y) - len(y) // FOLDS
    split = range(train), range(train, len(y))
    result = confrun.cross_validate(x, y, cv=split, select="5%", steps=["scale"])
    seconds = cpu_seconds(lambda: result.permute(draws=draws, refit=True, bootstraps=0))
    work = f"{draws} retuned draws of ridge with `select: 5%`, one hold-out"
    return Row(work, seconds, "NumPy", numpy_select(x, y, train, draws))


def connectomes(people: int, edges: int) -> tuple[np.ndarray, np.ndarray]:
    """Return simulated edges with a few shared factors, and a target that some of them follow."""
    stream = np.random.default_rng(0)
    factors, y = stream.standard_normal((people, 20), "f"), stream.standard_normal(people)
    x = stream.standard_normal((people, edges), "f")
    x += factors @ stream.standard_normal((20, edges), "f") / 10
    x[:, :100] += 0.15 * y[:, None]
    return 0.3 + x / 5, y


def numpy_cpm(x: np.ndarray, y: np.ndarray, draws: int) -> float:
    """Return the seconds of each draw: float32, and one product of edges and draws for a fold."""
    targets, seconds = shuffles(y, draws).astype(np.float32), 0.0
    by_edge, held_r = np.ascontiguousarray(x.T), []
    for train, test in KFold(FOLDS).split(y):
        unit = _unit(x[train])
        t = student.isf(0.005, len(train) - 2)
        limit, start = t / np.sqrt(len(train) - 2 + t**2), time.process_time()
        for target, r in zip(targets.T, _unit(targets[train]).T @ unit, strict=True):
            sums = [
                by_edge[np.flatnonzero(chosen)].sum(axis=0) for chosen in (r > limit, r < -limit)
            ]
            design = np.column_stack([np.ones(len(y)), *sums])
            predicted = design[test] @ np.linalg.lstsq(design[train], target[train])[0]
            held_r.append(np.corrcoef(predicted, target[test])[0, 1])
        seconds += time.process_time() - start
    return seconds / draws


def numpy_select(x: np.ndarray, y: np.ndarray, people: int, draws: int) -> float:
    """Return the seconds of five inner folds of the first `people` and a final fit, in float32."""
    count, targets = x.shape[1] // 20, shuffles(y, draws).astype(np.float32)
    alphas, start = count * np.logspace(3, -4, 15, dtype=np.float32), time.process_time()
    for train, test in [*KFold(5).split(y[:people]), np.split(np.arange(len(y)), [people])]:
        scaler = StandardScaler().fit(x[train])
        inside, held = (np.asfortranarray(scaler.transform(x[rows])) for rows in (train, test))
        centred = targets[train] - targets[train].mean(axis=0)
        for target, r in zip(centred.T, centred.T @ inside, strict=True):
            chosen = np.argpartition(np.abs(r), -count)[-count:]
            kernel_path(inside[:, chosen], held[:, chosen], target, alphas)
    return time.process_time() - start


def _unit(columns: np.ndarray) -> np.ndarray:
    centred = columns - columns.mean(axis=0)
    return centred / np.linalg.norm(centred, axis=0)
