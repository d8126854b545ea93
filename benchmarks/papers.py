"""Both shipped configs, unchanged but for their folder, on simulated studies of the papers' sizes.

`python -m benchmarks papers` runs every stage afresh. Set CONFRUN_PAPERS to a folder with 30 GB
free to keep the simulated studies. With it, `python -m benchmarks.papers hcp extract match` runs
single stages and keeps their results there too, so a stage that is current takes no time.
"""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import click

from benchmarks.__main__ import show
from benchmarks.harness import CONFRUN, Figure, Row, measured, scratch
from confrun.config.templates import TEMPLATES, template
from confrun.phantom.cat12 import write_cat12
from confrun.phantom.hcp import write_hcp
from confrun.tsv import read_table

STAGES = ("extract", "match", "fit", "permute", "report")
PAPER_SIZE: dict[str, Callable[[Path], object]] = {"hcp": write_hcp, "cat12": write_cat12}
SMALL: dict[str, Callable[[Path], object]] = {
    "hcp": partial(write_hcp, related=40, unrelated=20, voxel_size=20, mask_voxel_size=20),
    "cat12": partial(write_cat12, pool=400, sites=1, voxel_size=20, mask_voxel_size=20),
}


def run(quick: bool) -> list[Row | Figure]:
    """With `quick`, the studies are small and only `extract` and `match` are run."""
    rows: list[Row | Figure] = []
    for name, write in (SMALL if quick else PAPER_SIZE).items():
        with scratch() as folder:
            kept = folder if quick else Path(os.environ.get("CONFRUN_PAPERS", folder))
            data = _simulated(kept / name, write)
            rows += _run_stages(name, data, folder, STAGES[:2] if quick else STAGES)
    return rows


def _simulated(data: Path, write: Callable[[Path], object]) -> Path:
    if not data.exists():
        aside = data.with_suffix(".part")
        write(aside)
        aside.rename(data)
    return data.resolve()


def _run_stages(name: str, data: Path, folder: Path, stages: Sequence[str]) -> list[Row | Figure]:
    study = folder / TEMPLATES[name]
    study.write_text(template(name) + "\nsimulated: true\n", encoding="utf-8")  # labels the page
    rows: list[Row | Figure] = []
    for stage in stages:
        took = measured([*CONFRUN, stage, study], {f"{name.upper()}_DIR": str(data)})
        value = f"{took.seconds:,.0f} s, {took.megabytes:,.0f} MB"
        rows.append(Figure(f"`{study.stem}`: `{stage}`", value, f"{took.cpu:,.0f} CPU s"))
    results = folder / "results" / study.stem
    whole, features = _gigabytes(results), _gigabytes(results / "extract")
    note = f"{whole / features:.2f} times the features, which it includes"
    rows.append(Figure("The output on disk", f"{whole:.1f} GB", note))
    return rows + (_pattern(results) if "report" in stages else [])


def _gigabytes(folder: Path) -> float:
    """Hard links to one file count once."""
    files = {stat.st_ino: stat.st_size for stat in map(Path.stat, folder.rglob("*"))}
    return sum(files.values()) / 1e9


def _pattern(results: Path) -> list[Figure]:
    """Return each analysis's performance and verdict on its own test side; of a stack, if any."""
    tables, model = results / "report/tables", ["analysis", "features", "cohort"]
    metrics = read_table(tables / "metrics.tsv")
    main = metrics[metrics["subgroup"].isna() & metrics["metric"].isin(["r2", "balanced_accuracy"])]
    found = main.merge(read_table(tables / "verdicts.tsv"), on=model, suffixes=("", "_verdict"))
    own = found["cohort"] == found["analysis"].str.partition("_")[0]
    return [
        Figure(
            f"`{row.analysis}`",
            f"`{row.metric}` {row.value:.2f}",
            f"{row.confound}: `{row.verdict}`, {row.effect:+.2f}",
        )
        for row in found[own | (found["features"] == "stack")].itertuples()
    ]


@click.command()
@click.argument("name", type=click.Choice(list(PAPER_SIZE)))
@click.argument("stages", nargs=-1, required=True, type=click.Choice(STAGES))
@click.option("--folder", envvar="CONFRUN_PAPERS", required=True, type=click.Path(path_type=Path))
def main(name: str, stages: tuple[str, ...], folder: Path) -> None:
    """Run some stages of one paper's study, keeping their results."""
    show(_run_stages(name, _simulated(folder / name, PAPER_SIZE[name]), folder, stages))


if __name__ == "__main__":
    main()
