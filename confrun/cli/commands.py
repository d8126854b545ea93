"""What each command does, and what it prints. Heavy stages are imported when they are called."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from confrun.cli.answers import answers, number, with_interval
from confrun.cli.display import Display, choose_display
from confrun.config.load import load_study
from confrun.data.metrics import WITHIN
from confrun.data.visits import count_people
from confrun.errors import InputError
from confrun.pipeline import extract, fit, match, permute, report
from confrun.pipeline.context import Run, open_run
from confrun.pipeline.stages import run_stage, stage_table

if TYPE_CHECKING:
    from confrun.pipeline.check import ResultState

MAX_ROWS = 24
_HEADLINES = {"auc": "AUC", "r": "r", "balanced_accuracy": "bal. acc.", "r2": "R2"}
_HEADLINES |= {k + WITHIN: f"{_HEADLINES[k]} within" for k in ("balanced_accuracy", "r2")}
_TIME_UNITS = {"s": 1.0, "min": 60.0, "h": 3600.0}
_SIZE_UNITS = {"MB": 1e6, "GB": 1e9}
_ADVICE = "tables/advice.tsv"
_MODEL = ["analysis", "target", "features", "cohort"]


def run_study(
    path: Path, stage: str, *, jobs: int | None, quiet: bool, scheduler: str | None = None
) -> None:
    """Bring a stage up to date, sum it up, and say where it is."""
    display = choose_display(quiet)
    with open_run(path, jobs, scheduler=scheduler, progress=display) as run:
        run_stage(run, stage)
        if not quiet:
            _show(display, _summary(run, stage))
        paged = stage in ("report", "run")
        if paged and not quiet and ((page := report.report(run)).folder / _ADVICE).is_file():
            _advise(display, page.table(_ADVICE.removesuffix(".tsv")))
    place = run.store.root / ("report/index.html" if paged else stage)
    display.say(f"{'Report' if paged else 'Results'}: {place}")


def run_demo(folder: Path, papers: bool, jobs: int | None, quiet: bool) -> None:
    from confrun.cli import demo

    display = choose_display(quiet)
    for study in demo.prepare(folder, demo.PAPERS if papers else [demo.REMEDIES], display.say):
        display.say(f"confrun run {study}   # simulated data")
        run_study(study, "run", jobs=jobs, quiet=quiet)


def check_study(path: Path, jobs: int | None, quiet: bool) -> None:
    from confrun.pipeline.check import check

    display, findings = choose_display(quiet), check(path, jobs)
    for note in findings.notes:
        display.say(note)
    if findings.steps:
        display.table(_steps(findings.steps))
    if findings.problems:
        raise InputError(*findings.problems)
    display.say(f"No problems in {path}, with {findings.people:,} participants.")


def predict_others(
    path: Path,
    analysis: str,
    other: Path,
    *,
    jobs: int | None,
    quiet: bool,
    scheduler: str | None,
    report: bool,
) -> None:
    from confrun.pipeline.predict import predict

    display, trained = choose_display(quiet), load_study(path)
    with open_run(other, jobs, scheduler=scheduler, progress=display) as run:
        result = predict(trained, analysis, run, report)
    pvalues = result.table("pvalues") if "pvalues.tsv" in result.files else None
    _show(display, _performance(result.table("metrics"), pvalues))
    display.say(f"Predictions: {result.folder / 'predictions.tsv'}")
    if pvalues is not None:
        display.say(f"Report: {result.folder / 'report' / 'index.html'}")


def audit_table(paths: tuple[Path, ...], output: Path, quiet: bool, **options: Any) -> None:
    from confrun.pipeline.audit import audit

    display = choose_display(quiet)
    tables = audit(paths, output=output, progress=display, **options)
    _show(display, answers(tables["summary"], tables["verdicts"]).drop(columns="analysis"))
    if "advice" in tables:
        _advise(display, tables["advice"])
    display.say(f"Report: {output / 'index.html'}")


def _advise(display: Display, advice: pd.DataFrame) -> None:
    for text, rows in advice.groupby("advice", sort=False):
        display.say(f"{', '.join(rows['analysis'].unique())}: {text}")


def _show(display: Display, table: pd.DataFrame) -> None:
    if "target" in table and not _has_several_targets(table):
        table = table.drop(columns="target")
    if len(table):
        display.table(table.head(MAX_ROWS))
    if len(table) > MAX_ROWS:
        display.say(f"... and {len(table) - MAX_ROWS} more rows.")


def _has_several_targets(table: pd.DataFrame) -> bool:
    pairs = table.filter(["analysis", "target"]).drop_duplicates()
    return len(pairs) > (pairs["analysis"].nunique() if "analysis" in pairs else 1)


def _summary(run: Run, stage: str) -> pd.DataFrame:
    """Describe a stage that this run has brought up to date."""
    if stage == "extract":
        return _features(run)
    if stage == "match":
        return _cohorts(match.match(run).table("members"))
    if stage in ("report", "run"):
        page = report.report(run)
        return answers(page.table("tables/summary"), page.table("tables/verdicts"))
    metrics = stage_table("fit", fit.fit(run), "metrics")
    nulls = {name: result for name, result in permute.current(run).items() if result}
    return _performance(metrics, stage_table("permute", nulls, "pvalues") if nulls else None)


def _performance(metrics: pd.DataFrame, pvalues: pd.DataFrame | None = None) -> pd.DataFrame:
    """One row for each model, cohort and headline metric, with its p-values."""
    rows = metrics[metrics["subgroup"].isna() & metrics["metric"].isin(_HEADLINES)]
    table = rows.filter(_MODEL).assign(
        n=rows["n"].map("{:,.0f}".format),
        metric=rows["metric"].map(_HEADLINES),
        **{"value [95% CI]": [*map(with_interval, rows["value"], rows["ci_low"], rows["ci_high"])]},
    )
    if pvalues is not None:
        keys = [*rows.filter(_MODEL), "metric"]
        for null, tests in pvalues.groupby("null", sort=False):
            p = rows[keys].merge(tests, "left", keys)["p_family"]
            table[f"{'p_family' if _has_several_targets(rows) else 'p'} {null}"] = [
                number(value, ".2g") for value in p
            ]
    return table


def _steps(planned: "list[ResultState]") -> pd.DataFrame:
    """One row for each result, with the estimated cost of those that are not current."""
    rows = [(s.name, s.state, *_costs(s.seconds, s.memory, s.disk), s.detail) for s in planned]
    costs = [(s.seconds, s.memory or 0, s.disk or 0) for s in planned if s.seconds is not None]
    if costs:
        seconds, memory, disk = zip(*costs, strict=True)
        rows.append(("all", "", *_costs(sum(seconds), max(memory), sum(disk)), "rough estimates"))
    return pd.DataFrame(rows, columns=["result", "state", "time", "memory", "disk", "detail"])


def _costs(seconds: float | None, *sizes: float | None) -> list[str]:
    return [_in_units(seconds, _TIME_UNITS), *(_in_units(size, _SIZE_UNITS) for size in sizes)]


def _in_units(amount: float | None, units: dict[str, float]) -> str:
    """Round up to a whole number of the largest unit that there are two of."""
    if amount is None:
        return ""
    unit = next((name for name in reversed(units) if amount >= 2 * units[name]), next(iter(units)))
    return f"{math.ceil(amount / units[unit]):,} {unit}"


def _features(run: Run) -> pd.DataFrame:
    rows = [
        (
            name,
            found.kind,
            f"{count_people(found.ids):,}",
            f"{found.count:,}",
            f"{len(found.excluded):,}",
        )
        for name, found in extract.extract(run).items()
    ]
    return pd.DataFrame(rows, columns=["features", "kind", "people", "columns", "excluded"])


def _cohorts(members: pd.DataFrame) -> pd.DataFrame:
    rows = [
        (
            name,
            *(
                f"{count_people(people['participant_id'][people['role'] == role]):,}"
                for role in ("train", "test")
            ),
        )
        + (f"{people['pair'].nunique():,}",)
        for name, people in members.groupby("cohort", sort=False)
    ]
    return pd.DataFrame(rows, columns=["cohort", "train", "test", "pairs"])
