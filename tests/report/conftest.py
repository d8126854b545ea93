"""One simulated study with awkward names, run once, and a way to report without drawing."""

from pathlib import Path

import numpy as np
import pytest
import yaml

from confrun.phantom.tables import simulate_tables
from confrun.report.figures import canvas

SCRIPT, FORMULA, MATH = "<script>", "=1+1", "$x$"


def _write_study(folder):
    people, features = simulate_tables(320, 12, sites=2, family_size=2, seed=1)
    people["group"] = np.resize([SCRIPT, FORMULA, MATH], len(people))
    people["site"] = people["site"].map({"site01": SCRIPT, "site02": FORMULA})
    people.to_csv(folder / "people.tsv", sep="\t")
    features.to_csv(folder / "features.tsv", sep="\t")
    sex = {"target": "sex", "cohort": "pool", "features": ["a"], "confounds": ["tiv"]}
    sex |= {"parameters": {"C": 0.1}}
    study = {
        "title": f"{SCRIPT} {MATH}",
        "simulated": True,
        "participants": {"tables": ["people.tsv"], "family": "family"},
        "features": {
            name: {"kind": "table", "tables": ["features.tsv"], "columns": [columns]}
            for name, columns in {"a": "roi_000*", "b": "roi_001*"}.items()
        },
        "cohorts": {
            "pool": {"where": {"participant_id": list(people.index[2:])}, "test": "40%"},
            "pairs": {"match": {"between": "sex", "exact": ["site"], "within": {"age": 5}}},
        },
        "analyses": {
            "plain": sex | {"subgroups": ["group"]},
            "corrected": sex | {"correct_for": ["tiv"]},
            "strength": {"target": "strength", "cohort": "pool", "stack": True}
            | {"confounds": ["sex"], "tune": {"space": {"alpha": [1e3, 1e4]}}},
        },
        "permute": {"draws": 39, "bootstraps": 20},
        "report": {"describe": ["age", "family"], "effect_size": 0.5, "draws": 400},
    }
    (folder / "study.yaml").write_text(yaml.safe_dump(study, sort_keys=False))
    return folder / "study.yaml"


@pytest.fixture(scope="session")
def study(cli, tmp_path_factory):
    """The path of a study file that has been run."""
    path = _write_study(tmp_path_factory.mktemp("study"))
    status, output = cli("run", path, "--jobs", 1, "--quiet")
    assert status == 0, output
    return path


@pytest.fixture(scope="session")
def report(study) -> Path:
    return study.parent / "results" / "study" / "report"


@pytest.fixture
def undrawn(monkeypatch):
    """Leave the figures empty, which saves most of a report's time."""
    monkeypatch.setattr(canvas, "render", lambda plot: {f"{plot.name}.svg": b""})
