"""Does a model treat subgroups of one class alike?"""

from collections.abc import Iterator

import pandas as pd

from confrun.report import wording
from confrun.report.blocks import Block, Section, Table, tabulate
from confrun.report.findings import Findings
from confrun.report.sections.bias import rank_sums, violins
from confrun.report.sections.performance import metric_tables
from confrun.report.wording import mean_sd, number


def section(findings: Findings) -> Section:
    return Section(
        "subgroups",
        "Subgroups",
        "The same results, broken down by the study's subgroups. A difference between groups "
        "says nothing about any one member.",
        list(_blocks(findings)),
    )


def _blocks(findings: Findings) -> Iterator[Block]:
    if findings.has("subgroup_tests"):
        yield _differences(findings, findings.tables["subgroup_tests"])
    if findings.has("outcomes"):
        bins = findings.tables["outcomes"].dropna(subset="subgroup")
        yield from violins(findings, bins, "subgroup_violins")
    yield from metric_tables(findings, findings.tables["metrics"].dropna(subset="subgroup"))
    if len(ranks := findings.tables["bias"].dropna(subset="subgroup")):
        yield rank_sums(findings, ranks)


def _differences(findings: Findings, rows: pd.DataFrame) -> Table:
    records = list(rows.itertuples())
    caption = (
        f"The model's output ({wording.listing(rows['measure'], 'or')}) in one subgroup against "
        "another: mean ± SD, and Student's t-test, which takes people to be independent."
    )
    if len(needed := rows.dropna(subset="n_needed")):
        caption += (
            f" To find d = {needed['effect_size'].iloc[0]:g} with 80% power at α = "
            f"{findings.alpha:g}, each group needs {needed['n_needed'].iloc[0]:,.0f} people."
        )
    pairs = [
        f"{r.a} against {r.b}" + (f" (class {r.within})" if pd.notna(r.within) else "")
        for r in records
    ]
    return tabulate(
        "subgroup_tests",
        caption,
        wording.scored_columns(findings, rows) | {"Subgroups": pairs},
        {
            "n": [f"{r.n_a}, {r.n_b}" for r in records],
            "First": [mean_sd(r.mean_a, r.sd_a) for r in records],
            "Second": [mean_sd(r.mean_b, r.sd_b) for r in records],
            "t": rows["statistic"].map(number),
            "p": rows["p"].map(wording.p_value),
            "Cohen's d": rows["effect"].map(number),
        },
    )
