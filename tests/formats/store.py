"""Add today's format to this folder: `python tests/formats/store.py`. Earlier ones stay.

The archive holds a simulated study, its results, and what its models predicted for new people.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import yaml

import confrun
from confrun.phantom.tables import write_tables
from confrun.store.keys import FORMAT

ANALYSES = {
    "ridge": {"target": "age", "correct_for": ["sex"], "correct_target": True, "stack": True},
    "logistic": {"target": "sex", "features": ["brain"], "batch": "site"},
    "svm": {
        "target": "sex",
        "features": ["brain"],
        "model": "svm",
        "steps": ["pca", "correct"],
        "correct_for": ["tiv"],
        "parameters": {"C": 1, "gamma": 0.1},
    },
    "named": {"target": "age", "features": ["brain"], "model": "KNeighborsRegressor"},
}


def write_study(folder, people, seed):
    study = write_tables(folder, people, 4, sites=2, seed=seed)
    for row in range(people):
        series = np.random.default_rng([seed, row]).normal(size=(20, 3))
        np.savetxt(folder / f"sub-{row + 1:05d}.txt", series, "%.1f")
    study["features"]["rest"] = {"kind": "connectivity", "runs": "{id}.txt"}
    study["cohorts"] = {"everyone": {"test": "25%"}}
    study |= {"analyses": ANALYSES, "permute": {"draws": 5, "bootstraps": 5}, "output": "out"}
    (folder / "study.yaml").write_text(yaml.safe_dump(study))
    return confrun.load(folder / "study.yaml")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        trained, new = write_study(folder / "trained", 48, 0), write_study(folder / "new", 6, 1)
        trained.run("permute")
        for name in ANALYSES:
            trained.predict(name, new).to_csv(folder / f"{name}.csv", index=False)
        for unwanted in (new.output, trained.output / ".confrun"):
            shutil.rmtree(unwanted)
        shutil.make_archive(Path(__file__).with_name(str(FORMAT)), "xztar", folder)
