"""What each command does, and what it prints."""

from pathlib import Path

from confrun.cli.display import choose_display
from confrun.stages.context import open_run
from confrun.stages.pipeline import run_stage


def run_study(
    path: Path, stage: str, *, jobs: int | None, quiet: bool, scheduler: str | None = None
) -> Path:
    """Bring a stage up to date and return the study's output folder."""
    display = choose_display(quiet)
    with open_run(path, jobs, scheduler=scheduler, progress=display) as run:
        run_stage(run, stage)
    return run.store.root
