"""What 100 targets cost beside one, and their permutations beside himalaya."""

from pathlib import Path

import numpy as np
import pandas as pd
import yaml

import confrun
from benchmarks.harness import CONFRUN, Figure, Row, cpu_seconds, measured, scratch
from benchmarks.ridge import HIMALAYA_NAME, himalaya_seconds
from benchmarks.simulated import voxel_study

STAGES = {"fit": "fit", "report": "report", "permute": "permute", "report again": "report"}


def run(quick: bool) -> list[Figure | Row]:
    if quick:
        return [against_himalaya(60, 100, 3, 19), *compared(60, 20, 3, 19)]
    return [against_himalaya(500, 5_000, 100, 199), *compared(500, 100, 100, 999)]


def against_himalaya(people: int, width: int, targets: int, draws: int) -> Row:
    """Every target's chance null, tuned anew in each of ten outer folds."""
    maps, table = voxel_study(people, width)
    y = scores_of(table, targets)
    result = confrun.cross_validate(maps, y)
    ours = cpu_seconds(lambda: result.permute(draws=draws, bootstraps=0))
    first, alphas = y.to_numpy()[: people * 9 // 10, 0], width * np.logspace(3, -4, 15)
    return Row(
        f"{draws} retuned draws of {targets} targets, {people} x {width:,}",
        ours,
        HIMALAYA_NAME,
        10 * himalaya_seconds(maps, first, alphas, targets * draws),
        extrapolated=True,
    )


def scores_of(table: pd.DataFrame, targets: int) -> pd.DataFrame:
    """Return simulated targets, from one that the maps predict to one of noise."""
    noise = np.random.default_rng(0).normal(0, 10, (len(table), targets))
    scores = table[["strength"]].to_numpy() * np.linspace(1, 0, targets) + noise
    return pd.DataFrame(scores, columns=range(1, targets + 1)).add_prefix("score")


def compared(people: int, width: int, targets: int, draws: int) -> list[Figure]:
    """Time the stages in CPU seconds, with one job. The weights' bootstrap is left out."""
    with scratch() as folder:
        write_inputs(folder, people, width, targets)
        (one, _), (many, peak) = (stages(folder, each, draws) for each in ("score1", "score*"))
        page = (folder / "many" / "report" / "index.html").stat().st_size / 1e6
    rows = []
    for work, parts in {
        f"`fit` and `report`, {targets} targets, {people} x {width:,}": ["fit", "report"],
        f"The same with {draws} draws of both nulls": ["fit", "permute", "report again"],
    }.items():
        a, b = (sum(times[part] for part in parts) for times in (one, many))
        rows.append(Figure(work, f"{b:.0f} s", f"{b / a:.1f} times one target"))
    note = f"Memory peaks at {peak:,.0f} MB"
    return [*rows, Figure(f"The page for {targets} targets", f"{page:.2f} MB", note)]


def write_inputs(folder: Path, people: int, width: int, targets: int) -> None:
    """Write simulated people and their features."""
    maps, table = voxel_study(people, width)
    table = table.join(scores_of(table, targets))
    ids = pd.Index([f"sub-{row:04d}" for row in range(people)], name="participant_id")
    table.set_axis(ids).to_csv(folder / "people.csv")
    pd.DataFrame(maps, ids).add_prefix("f").to_csv(folder / "brain.csv", float_format="%.4f")


def stages(folder: Path, target: str, draws: int) -> tuple[dict[str, float], float]:
    """Return each stage's CPU seconds after extraction, and the peak megabytes."""
    study = {
        "output": "many" if "*" in target else "one",
        "participants": {"tables": ["people.csv"]},
        "features": {"brain": {"kind": "table", "tables": ["brain.csv"], "columns": ["f*"]}},
        "analyses": {"scores": {"target": target, "confounds": ["sex", "tiv"]}},
        "permute": {"draws": draws, "bootstraps": 0},
    }
    (path := folder / "study.yaml").write_text(yaml.safe_dump(study))
    measured([*CONFRUN, "extract", path, "--jobs", 1, "--quiet"])
    costs = {
        name: measured([*CONFRUN, stage, path, "--jobs", 1, "--quiet"])
        for name, stage in STAGES.items()
    }
    return {name: c.cpu for name, c in costs.items()}, max(c.megabytes for c in costs.values())
