"""`audit`: the bias report for predictions that another tool made."""

from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

from confrun.errors import InputError
from confrun.extraction.audit_columns import AuditColumns
from confrun.extraction.audit_input import ID, AuditTables, read_predictions
from confrun.keys import fingerprint
from confrun.progress import Progress
from confrun.report.evidence.audit import audit_findings
from confrun.report.findings import Findings
from confrun.report.targets import published
from confrun.settings.base import folded
from confrun.settings.inference import Report
from confrun.store.manifests import read_manifest
from confrun.store.methods import method_key
from confrun.store.results import Store
from confrun.threads import one_thread
from confrun.tsv import write_table

_THE_FOLDER_ITSELF = "."


def audit(
    table: AuditTables,
    *,
    predicted: str | None = None,
    positive: object = None,
    output: Path | None = None,
    alpha: float = 0.05,
    negligible: float = 0.1,
    points: bool = False,
    draws: int = 2000,
    seed: int = 0,
    progress: Progress | None = None,
    **names: Any,
) -> dict[str, pd.DataFrame]:
    """Return the report's tables, and with `output` write the page. `names` fill `AuditColumns`."""
    settings = _settings(seed, alpha=alpha, negligible=negligible, draws=draws, points=points)
    columns = AuditColumns(predicted=predicted or "", **names)
    frame, levels, columns, extremes, notes = read_predictions(table, columns, positive)
    progress = progress or Progress()
    for note in notes:
        progress.say(note)
    roles = "model target predicted scores confounds family fold repeat subgroups"
    named: dict[str, Any] = {role: getattr(columns, role) for role in roles.split()}
    private = [name for name in columns.used if name == columns.family or folded(name) == ID]
    with one_thread():
        findings = audit_findings(frame, levels, extremes, settings, seed, private=private, **named)
        if output is not None:
            record = vars(columns) | {"levels": levels, "report": settings}
            publish_report(findings, output, record, frame, progress)
    return published(findings)


def _settings(seed: int, **keys: float) -> Report:
    if seed < 0:
        raise InputError("--seed: Input should be greater than or equal to 0.")
    try:
        return Report.model_validate(keys)
    except ValidationError as error:
        raise InputError(*(f"--{e['loc'][0]}: {e['msg']}." for e in error.errors())) from None


def publish_report(
    findings: Findings,
    output: Path,
    settings: dict[str, Any],
    table: pd.DataFrame,
    progress: Progress | None = None,
) -> None:
    """Write a report that belongs to no study, replacing only confrun's own files."""
    from confrun.report.figures.canvas import render
    from confrun.report.page import write_report

    earlier = read_manifest(output)
    if earlier and earlier["name"] != _THE_FOLDER_ITSELF:
        raise InputError(f"{output} holds a study's {earlier['name']}. Choose another --output.")
    seed, digest = findings.design["seed"], fingerprint(table)
    with (
        Store(output).locked((progress or Progress()).say) as store,
        store.publish(
            _THE_FOLDER_ITSELF, method_key("audit", settings, digest, seed),
            settings=settings, inputs={"table": digest}, seed=seed,
        ) as folder,
    ):  # fmt: skip
        write_report(findings, folder, lambda plots: [*map(render, plots)])
        tables = published(findings)
        for name in ("bias", "verdicts"):
            write_table(tables[name], folder / f"{name}.tsv")
