"""What did matching do? Pairs, balance, and the distributions before and after."""

from collections.abc import Iterator

import pandas as pd

from confrun.report.blocks import Block, Note, Section, Table, spread, tabulate
from confrun.report.figures import planes
from confrun.report.figures import rows as figures
from confrun.report.figures.canvas import Plot
from confrun.report.findings import Findings
from confrun.report.wording import amount, joined, listing, number

STAGES = {"before": "Before matching", "after": "After matching"}


def section(findings: Findings) -> Section:
    return Section(
        "matching",
        "Matching",
        "Matching closes the gap between two groups in the columns that it is given. It can "
        "widen the gap in others, above all in a cohort that is drawn from what another leaves.",
        list(_blocks(findings)),
    )


def _blocks(findings: Findings) -> Iterator[Block]:
    if findings.has("balance"):
        balance = findings.tables["balance"]
        if balance["smd"].notna().any():
            yield _love_plot(balance)
        yield _balance(balance)
        yield from _mirror_notes(findings, balance)
    if findings.has("matched_distributions"):
        bins = findings.tables["matched_distributions"]
        frame = bins.assign(
            panel=joined(bins["column"], bins["cohort"]),
            series=bins["by"] + " = " + bins["level"],
            outline=bins["stage"] == "before",
        )
        arguments = {"frame": frame, "outline": STAGES["before"], "filled": STAGES["after"]}
        yield Plot("matching", "Distributions before and after.", planes.histograms, arguments)
    if findings.has("pairs"):
        yield from _pairs(findings.tables["pairs"])


def _love_plot(rows: pd.DataFrame) -> Plot:
    frame = rows.assign(
        panel=rows["cohort"],
        row=rows["column"],
        series=rows["stage"].map(STAGES),
        value=rows["smd"],
    )
    return Plot(
        "balance",
        "Love plot. Both differences are divided by the pooled SD before matching; the dashed "
        "lines mark ±0.1.",
        figures.forest,
        {"frame": frame, "xlabel": "Standardised mean difference", "guides": (-0.1, 0, 0.1)},
    )


def _balance(rows: pd.DataFrame) -> Table:
    records = list(rows.itertuples())
    return tabulate(
        "balance",
        "The gap between the groups, second minus first, before and after matching.",
        {
            "Cohort": rows["cohort"],
            "Column": [r.column + " (not matched on)" * (not r.matched) for r in records],
            "Matching": rows["stage"],
        },
        {
            "n": [f"{r.n_a:,}, {r.n_b:,}" for r in records],
            "First mean": [f"{r.a}: {amount(r.mean_a)}" for r in records],
            "Second mean": [f"{r.b}: {amount(r.mean_b)}" for r in records],
            "Gap": [amount(r.gap, r.mean_b) for r in records],
            "Standardised": rows["smd"].map(number),
        },
    )


def _mirror_notes(findings: Findings, rows: pd.DataFrame) -> Iterator[Note]:
    for (cohort, column), both in rows[~rows["matched"]].groupby(["cohort", "column"], sort=False):
        if mirrored := findings.design["cohorts"][cohort]["mirror"]:
            before, after = (amount(r.gap, r.mean_b) for r in both.itertuples())
            yield Note(
                f"{cohort} is drawn from the people whom {mirrored} leaves. Its gap in {column} is "
                f"{after}, where the gap in the pool that both come from is {before}."
            )


def _pairs(rows: pd.DataFrame) -> Iterator[Block]:
    strata = {"Stratum": rows["stratum"].astype(object).fillna("all")}
    cells = rows["pairs"].map("{:,}".format)
    yield tabulate("pairs", "Pairs in each stratum.", *spread(strata, rows["cohort"], cells))
    short = rows[rows["upper_bound"] > rows["pairs"]]
    for (pairs, most), cohorts in short.groupby(["pairs", "upper_bound"])["cohort"]:
        yield Note(
            f"The search for {listing(cohorts)} stopped at {pairs:,} pairs; no matching has more "
            f"than {most:,.0f}."
        )
