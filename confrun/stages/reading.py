"""A study's result tables, only while they are current."""

from pathlib import PurePosixPath

import pandas as pd

from confrun.errors import InputError, closest, some
from confrun.stages.context import Run
from confrun.stages.pipeline import stored
from confrun.store.results import Result


def current_results(run: Run, stage: str, only: str | None = None) -> dict[str, Result]:
    """Return a stage's results by analysis or feature set, or raise if any is not current."""
    results = stored(run, stage)
    if only is not None:
        results = {f"{stage}/{only}": results[f"{stage}/{only}"]}
    if stale := [name for name, result in results.items() if result is None]:
        raise InputError(
            f"{run.store.root}: {some(stale)} is missing, damaged or out of date. Run `{stage}`."
        )
    return {name.rpartition("/")[2]: result for name, result in results.items() if result}


def stage_table(stage: str, results: dict[str, Result], name: str) -> pd.DataFrame:
    """Stack one table of the stage's results, with a first column saying whose each row is."""
    name = f"tables/{name}" if stage == "report" else name
    having = {whose: result for whose, result in results.items() if f"{name}.tsv" in result.files}
    if not having:
        files = {PurePosixPath(file) for result in results.values() for file in result.files}
        known = {
            str(f.with_suffix("")).removeprefix("tables/") for f in files if f.suffix == ".tsv"
        }
        word = name.removeprefix("tables/")
        raise InputError(f"`{stage}` wrote no table {word}.{closest(word, known)}")
    tables = {whose: labelled_table(result, name) for whose, result in having.items()}
    if stage in ("match", "report"):
        return tables[stage]
    owner = "features" if stage == "extract" else "analysis"
    return pd.concat(tables, names=[owner]).reset_index(owner).reset_index(drop=True)


def labelled_table(result: Result, name: str) -> pd.DataFrame:
    """Read a table; in predictions of classes, labels such as `0` or `01` stay text."""
    table = result.table(name)
    if name == "predictions" and table["probability"].notna().any():
        return result.table(name, text=["observed", "predicted"])
    return table
