"""The report writes only declared tables and columns, and the docs list just those."""

from pathlib import Path

import pandas as pd
import pytest

import confrun
from confrun.report.evidence import audit
from confrun.report.tables import conform
from docs.reference import tables_page


def test_columns_come_in_the_declared_order_and_optional_ones_only_if_given():
    rows = pd.DataFrame([{"tested": 9, "count": 9, "significant": 2, "analysis": "a"}])
    always = ["analysis", "features", "count", "significant", "tested"]
    assert list(conform("weight_counts", rows)) == always
    assert list(conform("weight_counts", rows.assign(associated=1)))[-2:] == [
        "associated",
        "tested",
    ]


@pytest.mark.parametrize("table", ["roc", "secrets"])
def test_what_is_not_declared_cannot_enter_the_findings(monkeypatch, table):
    examine = audit.examine

    def with_ids(case):
        place = {"analysis": case.analysis, "features": case.analysis, "cohort": case.cohort}
        return [*examine(case), (table, pd.DataFrame([place | {"participant_id": "sub-1"}]))]

    monkeypatch.setattr(audit, "examine", with_ids)
    with pytest.raises(ValueError, match=f"{table} (is|are) not declared"):
        confrun.audit(["F", "M"] * 15, ["F", "M", "M"] * 10, {"age": range(30)}, draws=19)


def test_a_study_fills_the_columns_that_are_declared(report):
    may_be_empty = {"reason", "upper_bound", "within", "carries_target", "subgroup"}
    may_be_empty |= {"tested", "tested_low", "tested_high"}  # only where they tell another story
    for path in (report / "tables").iterdir():
        rows = pd.read_csv(path, sep="\t", keep_default_na=False, na_values="n/a")
        assert set(rows.columns[rows.isna().all()]) <= may_be_empty, path.name


def test_the_docs_list_the_declaration():
    page = (Path(__file__).parents[2] / "docs" / "report-tables.md").read_text(encoding="utf-8")
    assert page == tables_page(), "run: python docs/reference.py"
