"""Run the benchmarks, and print their tables or write them into docs/benchmarks.md."""

import os
import platform
import time
import traceback
from collections.abc import Sequence
from importlib import import_module, metadata
from pathlib import Path

import click
import psutil

from benchmarks.harness import Figure, Row
from confrun.threads import ONE_THREAD

TOPICS = sorted(
    path.parent.name if path.stem == "__init__" else path.stem
    for path in Path(__file__).parent.rglob("*.py")
    if "\ndef run(" in path.read_text()
)
LONG = ("lower_bounds", "papers", "validity")
PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "nilearn")


@click.command(epilog=f"Default: every topic but {', '.join(LONG)}.")
@click.argument("topics", nargs=-1, type=click.Choice(TOPICS))
@click.option("--quick", is_flag=True, help="Small sizes, only to see that everything runs.")
@click.option("--write", is_flag=True, help="Replace the topics' tables in docs/benchmarks.md.")
def main(topics: tuple[str, ...], quick: bool, write: bool) -> None:
    """Time confrun beside its peers, all with one BLAS thread a process."""
    if quick and write:
        raise click.UsageError("The figures of --quick are not for the page: leave out --write.")
    os.environ.update(ONE_THREAD)
    click.echo(machine())
    failed = []
    for topic in topics or [topic for topic in TOPICS if topic not in LONG]:
        click.echo(f"\n## {topic}")
        start = time.perf_counter()
        try:
            rows = import_module(f"benchmarks.{topic}").run(quick)
        except Exception:
            traceback.print_exc()
            failed.append(topic)
            continue
        show(rows)
        click.echo(f"\nThis topic took {time.perf_counter() - start:,.0f} s.")
        if write:
            page = filled(PAGE.read_text("utf-8"), topic, markdown(rows))
            PAGE.write_text(filled(page, "machine", machine()), "utf-8")
    if failed:
        raise click.ClickException(f"These topics failed: {', '.join(failed)}.")


def machine() -> str:
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in LIBRARIES)
    return (
        f"{platform.system()} on {os.cpu_count()} cores ({platform.machine()}) with "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB; Python {platform.python_version()}, "
        f"{versions}."
    )


def filled(page: str, name: str, text: str) -> str:
    """Replace what lies between `<!-- name -->` and `<!-- end -->`, if the page has that place."""
    before, mark, rest = page.partition(f"<!-- {name} -->")
    return f"{before}{mark}\n\n{text}\n\n{rest[rest.index('<!-- end -->') :]}" if mark else page


def show(rows: Sequence[Row | Figure]) -> None:
    click.echo(f"\n{markdown(rows)}")


def markdown(rows: Sequence[Row | Figure]) -> str:
    """Return a table of the comparisons, with any ratio under 2 in bold, and one of the rest."""
    comparisons = [
        [r.work, f"{digits(r.seconds)} s", r.peer]
        + [f"{digits(r.peer_seconds)} s" + r"\*" * r.extrapolated]
        + [digits(r.ratio) if r.ratio >= 2 else f"**{digits(r.ratio)}**", r.note]
        for r in rows
        if isinstance(r, Row)
    ]
    figures = [[r.work, r.value, r.note] for r in rows if isinstance(r, Figure)]
    tables = [
        table(["Work", "confrun", "Peer", "Peer's time", "Ratio", "Note"], comparisons),
        table(["Work", "Measured", "Note"], figures),
    ]
    return "\n\n".join(filter(None, tables))


def table(header: list[str], rows: list[list[str]]) -> str:
    """Columns with nothing in them are left out."""
    columns = [
        (name, "---", *cells) for name, *cells in zip(header, *rows, strict=True) if any(cells)
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))


def digits(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


if __name__ == "__main__":
    main()
