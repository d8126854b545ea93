"""Whole commands and API calls, start-up included, on simulated studies."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import confrun
from benchmarks.harness import CONFRUN, SCRIPTS, Figure, Row, cpu_seconds, scratch
from confrun.phantom.cat12 import write_cat12
from confrun.phantom.tables import write_tables

SCRIPT = SCRIPTS / "sklearn_study.py"
PEER = "A scikit-learn script"
LOGISTIC_DRAWS = 2

MANY_FILES = """
participants:
  tables: [participants.tsv]
  derive: {tiv: {cat12: "{site}/report/cat_{id}.xml", measure: tiv}}
features:
  gray: {kind: voxels, images: "{site}/mri/m0wp1{id}.nii", mask: atlases/brain_mask.nii.gz}
cohorts: {sample: {test: 20%}}
analyses: {age: {cohort: sample, target: age, confounds: [tiv]}}
permute: {draws: 100, bootstraps: 100}
"""


def run(quick: bool) -> list[Row | Figure]:
    rows: list[Row | Figure] = [_seconds("`confrun --help`", _command("--help", repeats=5))]
    with scratch() as folder:
        rows += _table_study(folder, *((100, 10, 20) if quick else (400, 100, 200)))
        rows += _on_results(folder / "study.yaml")
    with scratch() as folder:
        rows += _many_files(folder, 50 if quick else 5000)
    return rows


def _table_study(folder: Path, people: int, features: int, draws: int) -> list[Row | Figure]:
    settings = write_tables(folder, people, features)
    settings["analyses"] = {
        "age": {"target": "age", "confounds": ["sex"]},
        "sex": {"target": "sex", "confounds": ["tiv"]},
    }
    settings["permute"] = {"draws": draws, "bootstraps": 0, "nulls": ["chance"]}
    study = folder / "study.yaml"
    study.write_text(yaml.safe_dump(settings))

    check = _command("check", study)
    fit = _command("fit", study, "--jobs", 1)
    metrics = confrun.load(study).table("fit", "metrics").set_index("metric")["value"]
    peer_fit, scores = _script(folder, 0, 0)
    agreement = "; ".join(f"{m} {metrics[m]:.2f} against {scores[m]:.2f}" for m in ("r2", "auc"))
    shutil.rmtree(folder / "results")
    whole = _command("run", study, "--jobs", 1)
    peer_whole, scores = _script(folder, draws, LOGISTIC_DRAWS)
    peer_whole += scores["logistic_seconds"] * (draws / LOGISTIC_DRAWS - 1)
    unchanged = _command("run", study, repeats=3)
    shutil.rmtree(folder / "results/study/report")
    return [
        Row(f"`confrun fit`, {people} x {features}", fit, PEER, peer_fit, agreement),
        Row(f"`confrun run`, with {draws} retuned draws", whole, PEER, peer_whole, "", True),
        _seconds("`confrun check`", check),
        _seconds("`confrun run`, unchanged", unchanged),
        _seconds("`confrun report` alone", _command("report", study)),
    ]


def _on_results(path: Path) -> list[Row | Figure]:
    study = confrun.load(path)
    people, X = study.participants(), study.features("brain")
    scored = study.table("fit", "predictions").query("analysis == 'age'")
    scored = scored.join(people["tiv"], on="participant_id")
    scored.to_csv(table := path.with_name("scored.csv"), index=False)
    columns = ["--target", "observed", "--predicted", "predicted", "--confound", "tiv"]
    audit = _command("audit", table, *columns, "--output", path.with_name("audit"))
    other = shutil.copy(path, path.with_name("other.yaml"))
    predict = _command("predict", path, "--analysis", "age", "--on", other)
    age = people.loc[X.index, "age"]
    model = make_pipeline(StandardScaler(), RidgeCV(X.shape[1] * np.logspace(3, -4, 15)))
    return [
        Row(
            "`cross_validate`, ridge alone, once imported",
            cpu_seconds(lambda: confrun.cross_validate(X, age), repeats=3),
            "`RidgeCV`",
            cpu_seconds(lambda: cross_val_predict(model, X, age, cv=10), repeats=3),
            "The peer tunes by leaving one out, with no inner folds",
        ),
        _seconds("`confrun audit`", audit),
        _seconds("`confrun predict`", predict),
    ]


def _many_files(folder: Path, pool: int) -> list[Figure]:
    people = len(write_cat12(folder, pool, sites=2, voxel_size=20, mask_voxel_size=20))
    study = folder / "study.yaml"
    study.write_text(MANY_FILES)
    extract = _command("extract", study)
    _command("run", study)
    return [
        _seconds(f"`confrun extract`, {people:,} people with two small files each", extract),
        _seconds("`confrun run` on them, unchanged", _command("run", study, repeats=3)),
    ]


def _command(*arguments: object, repeats: int = 1) -> float:
    words = [*CONFRUN, *map(str, arguments)]
    return cpu_seconds(
        lambda: subprocess.run(words, check=True, stdout=subprocess.DEVNULL), repeats
    )


def _script(*arguments: object) -> tuple[float, Any]:
    words, outputs = [sys.executable, SCRIPT, *map(str, arguments)], []
    seconds = cpu_seconds(lambda: outputs.append(subprocess.check_output(words)))
    return seconds, json.loads(outputs[0])


def _seconds(work: str, seconds: float) -> Figure:
    return Figure(work, f"{seconds:.2f} s")
