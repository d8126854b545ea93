"""Time and peak memory of each stage as the people grow in number, on simulated tables."""

from pathlib import Path

import yaml

from benchmarks.harness import CONFRUN, Figure, measured, scratch
from confrun.phantom.tables import write_tables
from confrun.pipeline.stages import STAGES

SIZES = [(1_000, 200), (10_000, 200), (40_000, 200)]
DRAWS = 99


def run(quick: bool) -> list[Figure]:
    return [_figure(*size) for size in ([(100, 10)] if quick else SIZES)]


def write_study(folder: Path, people: int, features: int) -> Path:
    """Ridge for age and logistic regression for sex, each tested on a fifth of the people."""
    study = write_tables(folder, people, features)
    study["cohorts"] = {"sample": {"test": "20%"}}
    study["analyses"] = {
        "age": {"cohort": "sample", "target": "age", "confounds": ["sex", "site"]},
        "sex": {"cohort": "sample", "target": "sex", "confounds": ["tiv", "site"]},
    }
    study["permute"] = {"draws": DRAWS, "bootstraps": DRAWS, "refit": True}
    (folder / "study.yaml").write_text(yaml.safe_dump(study))
    return folder / "study.yaml"


def _figure(people: int, features: int) -> Figure:
    with scratch() as folder:
        study = write_study(folder, people, features)
        stages = {stage: measured([*CONFRUN, stage, study, "--jobs", 2]) for stage in STAGES}
    seconds = sum(cost.seconds for cost in stages.values())
    peak = max(cost.megabytes for cost in stages.values())
    return Figure(
        f"{people:,} x {features:,}",
        f"{seconds:.0f} s, {peak:,.0f} MB",
        ", ".join(f"`{stage}` {cost.seconds:.1f} s" for stage, cost in stages.items()),
    )
