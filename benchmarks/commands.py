"""Whole commands and API calls, start-up included, on simulated studies."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import yaml

import confrun
from benchmarks.harness import CONFRUN, Figure, Row, scratch, timed
from confrun.phantom.cat12 import write_cat12
from confrun.phantom.tables import write_tables

SCRIPT = Path(__file__).parent / "peers" / "sklearn_study.py"
PEER = "a scikit-learn script"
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
        rows += _api_calls(folder / "study.yaml")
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
    size = f"{people} x {features}, ridge and logistic, nested 10 x 5 folds, one core"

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
    note = f"the script's logistic draws are extrapolated from {LOGISTIC_DRAWS}; it has no report"
    return [
        Row(f"`confrun fit`, {size}", fit, PEER, peer_fit, agreement),
        Row(f"`confrun run`, the same with {draws} retuned draws", whole, PEER, peer_whole, note),
        _seconds("`confrun check`, that study", check),
        _seconds("`confrun run`, unchanged", unchanged),
        _seconds("`confrun report` alone", _command("report", study)),
    ]


def _api_calls(path: Path) -> list[Figure]:
    study = confrun.load(path)
    people = study.participants()
    scored = study.table("fit", "predictions").query("analysis == 'age'")
    scored = scored.join(people["tiv"], on="participant_id")
    scored = scored.astype({"observed": float, "predicted": float})
    calls = {
        "confrun.load": lambda: confrun.load(path),
        "study.run": lambda: study.run(quiet=True),
        "study.table": lambda: study.table("fit", "metrics"),
        "study.features": lambda: study.features("brain"),
        "confrun.audit": lambda: confrun.audit(scored.observed, scored.predicted, scored[["tiv"]]),
    }
    figures = [_seconds(f"`{name}`", timed(call, 3), "warm") for name, call in calls.items()]
    scored.to_csv(table := path.with_name("scored.csv"), index=False)
    columns = ["--target", "observed", "--predicted", "predicted", "--confound", "tiv"]
    audit = _command("audit", table, *columns, "--output", path.with_name("audit"))
    other = shutil.copy(path, path.with_name("other.yaml"))
    predict = _command("predict", path, "--analysis", "age", "--on", other)
    return [*figures, _seconds("`confrun audit`", audit), _seconds("`confrun predict`", predict)]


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
    return timed(lambda: subprocess.run(words, check=True, stdout=subprocess.DEVNULL), repeats)


def _script(*arguments: object) -> tuple[float, Any]:
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, SCRIPT, *map(str, arguments)])
    return time.perf_counter() - start, json.loads(output)


def _seconds(work: str, seconds: float, note: str = "") -> Figure:
    return Figure(work, f"{seconds:.3f} s" if seconds < 0.1 else f"{seconds:.2f} s", note)
