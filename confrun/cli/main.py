"""The commands, their options and their exit statuses.

Each imports its work when called, so that help is quick.
"""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import click

from confrun.errors import InputError, RunError, printable
from confrun.threads import ONE_THREAD

INPUT_AT_FAULT = 2
OTHER_FAILURE = 1

_KEPT = "Finished work is kept: the same command goes on from there."
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_FOLDER = click.Path(file_okay=False, path_type=Path)

_study = click.argument("study", type=_FILE)
_quiet = click.option("--quiet", "-q", is_flag=True, help="Print only errors.")
_jobs = click.option(
    "--jobs",
    "-j",
    type=click.IntRange(1, 4096),
    metavar="N",
    help="Worker processes on this machine. Default: the cores that confrun may use.",
)
_scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler, such as tcp://host:8786."
)


class ReportingGroup(click.Group):
    """Commands in the order of their use, whose expected failures show no traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        # A queue's SIGTERM takes the path of Ctrl-C, which ends the workers and frees the lock.
        before = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            return super().invoke(ctx)
        except InputError as error:
            _fail(f"Error: {error}", INPUT_AT_FAULT)
        except BrokenPipeError:
            raise  # click ends quietly when the reader of a pipe has gone
        except (RunError, OSError) as error:
            _fail(f"Error: {error}", OTHER_FAILURE)
        except MemoryError:
            _fail(f"Error: out of memory. Try a smaller --jobs. {_KEPT}", OTHER_FAILURE)
        except KeyboardInterrupt:
            _fail(f"Interrupted. {_KEPT}", OTHER_FAILURE)
        finally:
            signal.signal(signal.SIGTERM, before)


def _fail(message: str, status: int) -> NoReturn:
    click.echo(printable(message), err=True)
    raise SystemExit(status)


def _example(*lines: str) -> str:
    return "\b\nExample:\n" + "\n".join(f"  {line}" for line in lines)


@click.group(
    cls=ReportingGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=_example("confrun init table", "confrun check study.yaml", "confrun run study.yaml"),
)
@click.version_option(package_name="confrun", message="%(package)s %(version)s")
def cli() -> None:
    """Does a brain-based model predict its target, or only sex, head size, age or site?

    Each stage first brings the stages that it needs up to date, and does nothing where its own
    result is current. Exit status: 0 done, 2 the input is at fault, 1 anything else.
    """


@cli.command(epilog=_example("confrun demo", "confrun demo --papers"))
@click.argument("folder", type=_FOLDER, default="confrun-demo", metavar="[DIR]")
@click.option("--papers", is_flag=True, help="Run the two papers' configs instead, at small size.")
@_jobs
@_quiet
def demo(folder: Path, papers: bool, jobs: int | None, quiet: bool) -> None:
    """Simulate a small study, find its bias, and cure it.

    The images, study files and results go into DIR (default: confrun-demo).
    """
    from confrun.cli.commands import run_demo

    run_demo(folder, papers, jobs, quiet)


@cli.command(epilog=_example("confrun init table", "confrun init hcp strength.yaml"))
@click.argument("template", type=click.Choice(["table", "hcp", "cat12"]))
@click.argument("path", type=click.Path(dir_okay=False, path_type=Path), default="study.yaml")
def init(template: str, path: Path) -> None:
    """Write a commented study file to start from.

    It is written to PATH (default: study.yaml), with a JSON Schema for editors beside it.
    """
    from confrun.config.templates import write_template

    for written in write_template(template, path):
        click.echo(f"Wrote {written}")
    click.echo(f"Edit {path}, then try it with `confrun check`.")


@cli.command(epilog=_example("confrun check study.yaml"))
@_study
@_jobs
@_quiet
def check(study: Path, jobs: int | None, quiet: bool) -> None:
    """List every problem, and what each stage has done or will do.

    Estimates time, memory and disk. Changes nothing.
    """
    from confrun.cli.commands import check_study

    check_study(study, jobs, quiet)


def _add_stage(stage: str, summary: str, example: str = "") -> None:
    @cli.command(stage, help=summary, epilog=_example(f"confrun {stage} study.yaml{example}"))
    @_study
    @_jobs
    @_scheduler
    @_quiet
    def command(study: Path, **options: Any) -> None:
        from confrun.cli.commands import run_study

        run_study(study, stage, **options)


_add_stage("run", "Run all five stages: extract, match, fit, permute and report.", " --jobs 8")
_add_stage("extract", "Turn images and tables into one feature matrix per modality.")
_add_stage("match", "Form cohorts, pairs, and training and test sets.")
_add_stage("fit", "Tune, train and test each model and the stack.")
_add_stage(
    "permute",
    "Draw permutation nulls and bootstrap the weights.",
    " --scheduler tcp://127.0.0.1:8786",
)
_add_stage(
    "report",
    "Write the bias tests, figures, Methods text and HTML page.\n\n"
    "Starts no permutations: the page says where they are missing or stale.",
)


@cli.command(epilog=_example("confrun predict study.yaml --analysis age --on new_site.yaml"))
@_study
@click.option("--analysis", required=True, metavar="NAME", help="A fitted analysis of STUDY.")
@click.option(
    "--on",
    "other",
    required=True,
    type=_FILE,
    metavar="OTHER_STUDY",
    help="A study file with the new people and their features. Results go to its output.",
)
@click.option(
    "--report/--no-report",
    default=True,
    help="Test the model and write the page, if the new people have the target. Default: yes.",
)
@_jobs
@_scheduler
@_quiet
def predict(study: Path, analysis: str, other: Path, **options: Any) -> None:
    """Apply a fitted model to new people, and validate it on them."""
    from confrun.cli.commands import predict_others

    predict_others(study, analysis, other, **options)


def _column(name: str, summary: str, *names: str, **settings: Any) -> Callable[[Any], Any]:
    return click.option(name, *names, metavar="COL", help=summary, **settings)


@cli.command(
    epilog=_example(
        "confrun audit predictions.csv --target sex --predicted label --score decision \\",
        "    --confound tiv --confound site --output audit",
        "confrun audit probabilities.csv participants.tsv --id subject --target sex --score p \\",
        "    --confound tiv --output audit",
    )
)
@click.argument("tables", type=_FILE, nargs=-1, required=True, metavar="TABLE...")
@_column("--target", "The observed values or classes.", required=True)
@_column("--predicted", "The predicted values or classes. For classes, --score alone will do.")
@_column(
    "--score",
    "For classes: a decision value or probability, higher for the positive one. For more than two, "
    "COL stands for the columns COL_<level>.",
)
@_column("--confound", "A confound. Repeat for each.", "confounds", required=True, multiple=True)
@click.option("--positive", metavar="LEVEL", help="The positive class. Default: the last, sorted.")
@_column("--id", "The ids. Default: participant_id, or else each table's first column.")
@click.option("--missing", metavar="CODE", multiple=True, help="A code for a missing value.")
@click.option(
    "--where", metavar="COL=VALUE", multiple=True, help="Keep only such rows. Repeatable."
)
@_column("--visit", "What tells a person's scans apart, where a row is a scan.")
@_column("--family", "Which people are relatives.")
@_column("--fold", "The cross-validation fold that held each person out.")
@_column("--repeat", "The repeat of the cross-validation, if people have a row for each.")
@_column("--subgroup", "Also break results down by this. Repeatable.", "subgroups", multiple=True)
@_column("--category", "A column of whole numbers that are codes.", "categories", multiple=True)
@_column("--number", "A column of whole numbers that are amounts.", "numbers", multiple=True)
@click.option("--alpha", default=0.05, show_default=True, help="The level of the verdicts.")
@click.option("--negligible", default=0.1, show_default=True, help="The largest harmless effect.")
@click.option("--points", is_flag=True, help="Draw the people; the page then holds their values.")
@click.option("--draws", default=2000, show_default=True, help="Draws behind each p-value.")
@click.option("--seed", default=0, show_default=True, help="The seed of those draws.")
@click.option("--output", required=True, type=_FOLDER, metavar="DIR", help="Where to write.")
@_quiet
def audit(tables: tuple[Path, ...], output: Path, quiet: bool, **options: Any) -> None:
    """Report the bias in predictions made by any other tool.

    Each TABLE has a row for each person or scan, in each --repeat. Those with predictions are
    stacked, and the others are joined to them on the id. Writes DIR/bias.tsv and
    DIR/index.html.
    """
    from confrun.cli.commands import audit_table

    audit_table(tables, output, quiet, **options)


def main() -> None:
    """Run the program."""
    os.environ.update(ONE_THREAD)  # before NumPy loads, so that it starts no threads at all
    # Searching the libraries' objects for garbage, as they load and at exit, is a third of a rerun.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):  # a name that the terminal cannot show is no failure
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    cli(prog_name="confrun")
