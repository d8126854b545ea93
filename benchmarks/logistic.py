"""Logistic nulls beside glmnet and scikit-learn, and a whole study of IXI with every default."""

import warnings
from itertools import product
from pathlib import Path

import numpy as np
import yaml
from sklearn.linear_model import LogisticRegression

import confrun
from benchmarks.harness import CONFRUN, SCRIPTS, Figure, Row, cpu_seconds, measured, run_r, scratch
from benchmarks.pca_scores import folds_of, pca_scores
from benchmarks.simulated import shuffles, voxel_study
from benchmarks.validity.design import real_data
from confrun.data.splits import Fold
from confrun.preprocessing.basis import Basis

STEPS, DRAWS = ("scale", "pca"), 999
# Classes, training people, features, and the draws that the peers are timed on.
SIZES = [(2, 400, 142, 10), (2, 970, 5_000, 3), (3, 970, 150, 3), (3, 300, 5_000, 3)]
IXI = """
participants: {tables: ["*_participants.csv", "*_rois.csv"]}
features:
  gm: {kind: table, columns: ["*_GM_Vol"]}
cohorts:
  matched: {match: {between: sex, within: {age: 1, tiv: 3%}}}
analyses:
  plain:     {target: sex, confounds: [tiv, age]}
  adjusted:  {target: sex, adjust_for: [tiv, age]}
  corrected: {target: sex, confounds: [age], correct_for: [tiv]}
  matched:   {target: sex, confounds: [tiv, age], cohort: matched}
"""


def run(quick: bool) -> list[Row | Figure]:
    sizes = [(2, 100, 20, 2), (3, 100, 20, 2)] if quick else SIZES
    return [*(permutations(*size) for size in sizes), _ixi(quick)]


def permutations(classes: int, train: int, features: int, few: int) -> Row:
    """Compare with whichever peer is the quicker here."""
    maps, people = voxel_study(train + 75, features)
    unequal = np.digitize(people["strength"], people["strength"].quantile([0.55, 0.85]))
    y = people["sex"].cat.codes.to_numpy() if classes == 2 else unequal
    split = range(train), range(train, train + 75)
    result = confrun.cross_validate(maps, y, cv=split, model="logistic", steps=STEPS)
    seconds = cpu_seconds(lambda: result.permute(draws=DRAWS, refit=True, bootstraps=0))
    folds = [(fold, pca_scores(maps, fold, STEPS)) for fold in folds_of(result, "tune")]
    problem = folds, shuffles(y[:train], few), np.logspace(-2, 3, 11) / features
    peers = {"glmnet": _glmnet(*problem), "`LogisticRegression`": _scikit_learn(*problem)}
    quicker, slower = sorted(peers, key=peers.__getitem__)
    work = f"{DRAWS} retuned draws, {classes} classes, {train} x {features:,}"
    note = f"{slower}: {peers[slower] * DRAWS:,.0f} s"
    return Row(work, seconds, quicker, peers[quicker] * DRAWS, note, extrapolated=True)


def _glmnet(folds: list[tuple[Fold, Basis]], targets: np.ndarray, grid: np.ndarray) -> float:
    def write(path: Path, values: np.ndarray) -> None:
        path.parent.mkdir(exist_ok=True)
        np.append(float(len(values)), values.ravel("F")).tofile(path)

    with scratch() as folder:
        write(folder / "targets", targets)
        write(folder / "grid", grid)
        for number, (fold, basis) in enumerate(folds):
            for name, values in (
                ("train", basis.train),
                ("test", basis.test),
                ("rows", fold.train),
            ):
                write(folder / f"fold{number}" / name, values)
        return run_r(SCRIPTS / "glmnet_draws.R", folder)


def _scikit_learn(folds: list[tuple[Fold, Basis]], targets: np.ndarray, grid: np.ndarray) -> float:
    def search() -> None:
        for y, (fold, basis) in product(targets.T, folds):
            model = LogisticRegression(warm_start=True, max_iter=1000)
            for value in grid:
                model.set_params(C=value).fit(basis.train, y[fold.train]).predict_proba(basis.test)

    with warnings.catch_warnings(action="ignore"):
        return cpu_seconds(search) / targets.shape[1]


def _ixi(quick: bool) -> Figure:
    work = "`confrun run --jobs 2` on IXI, 447 x 142"
    if (data := real_data()) is None:
        return Figure(work, "skipped", "CONFRUN_TEST_DATA is not set")
    with scratch() as folder:
        settings = yaml.safe_load(IXI) | {"root": str(data / "ixi"), "output": str(folder / "out")}
        settings |= {"permute": {"draws": 9, "bootstraps": 0}} if quick else {}
        (study := folder / "study.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))
        cost = measured([*CONFRUN, "run", study, "--jobs", 2])
    return Figure(work, f"{cost.seconds:.0f} s, {cost.megabytes:,.0f} MB", f"{cost.cpu:.0f} CPU s")
