"""What did the models learn? The search, the stack, and the weights."""

from collections.abc import Iterator

import pandas as pd

from confrun.report import wording
from confrun.report.blocks import Block, Cell, Fold, Note, Section, Table, spread, tabulate
from confrun.report.figures import brain, planes
from confrun.report.figures.canvas import Plot
from confrun.report.findings import Findings
from confrun.report.wording import joined, listing, number


def section(findings: Findings) -> Section:
    return Section(
        "models",
        "Models",
        "What the search chose, and what the final models rest on."
        + (
            " A weight is significant against its own permutation null, at a false discovery rate "
            "of 5%. Its bootstrap z measures stability, not significance."
        )
        * findings.has("weight_counts"),
        list(_blocks(findings)),
    )


def _blocks(findings: Findings) -> Iterator[Block]:
    if findings.has("parameters"):
        yield from _parameters(findings, findings.tables["parameters"])
    if findings.has("search"):
        yield _search(findings.tables["search"])
    if findings.has("stack"):
        rows = findings.tables["stack"]
        cells = spread({"Input": rows["features"]}, rows["analysis"], rows["weight"].map(number))
        yield tabulate("stack", "The stack's weight on each first-level score.", *cells)
    if findings.has("weight_counts"):
        yield _counts(findings.tables["weight_counts"])
    yield from _maps(findings)
    if findings.has("top_weights"):
        yield _top_weights(findings, findings.tables["top_weights"])
    if findings.has("weight_correlations"):
        rows = findings.tables["weight_correlations"]
        pairs = {"Analyses": rows["a"] + " and " + rows["b"]}
        caption = (
            "Spearman correlations between the weights of analyses that share features. Features "
            "are not independent of one another, so these carry no p-value."
        )
        cells = spread(pairs, rows["features"], rows["rho"].map(number))
        yield tabulate("weight_correlations", caption, *cells)


def _parameters(findings: Findings, rows: pd.DataFrame) -> Iterator[Block]:
    if len(edge := rows[rows["at_edge"]]):
        names = wording.model_names(findings, edge) + " (" + edge["parameter"] + ")"
        yield Note(
            f"The best value lies on the edge of the searched range for {listing(names)}. A wider "
            "range might do better, or there may be no signal to fit."
        )
    numbers = pd.to_numeric(rows["value"], errors="coerce")
    cells = [
        Cell(text if pd.isna(value) else f"{value:.3g}", "on the edge" * at_edge)
        for text, value, at_edge in zip(rows["value"], numbers, rows["at_edge"], strict=True)
    ]
    table = spread(wording.model_columns(findings, rows), rows["parameter"], cells)
    yield tabulate("parameters", "The final models' hyperparameters.", *table, folded=True)


def _search(trials: pd.DataFrame) -> Plot:
    frame = trials.assign(
        panel=joined(trials["analysis"], trials["parameter"]), series=trials["features"]
    )
    caption = (
        "The search for the final models: the inner folds' loss in each trial that ran to its end. "
        "Lower is better."
    )
    return Plot("search", caption, planes.search, {"frame": frame, "ylabel": "Loss"})


def _counts(rows: pd.DataFrame) -> Table:
    cells = [f"{r.significant:,} of {r.count:,}" for r in rows.itertuples()]
    table = spread({"Features": rows["features"]}, rows["analysis"], cells)
    return tabulate("weight_counts", "The number of significant weights.", *table)


def _maps(findings: Findings) -> Iterator[Block]:
    plots: list[Block] = [
        Plot(
            f"weights_{analysis}",
            f"{analysis}: weights on the brain, as permutation z, in the axial slices with the "
            "strongest. Left is left.",
            brain.slices,
            {"maps": maps},
        )
        for analysis, maps in findings.slices.items()
    ]
    yield from plots[:1]
    if plots[1:]:
        yield Fold("The same for the other analyses", plots[1:])
    for name, networks in findings.networks.items():
        edges = findings.tables["edges"].query("features == @name")
        edges = edges.assign(panel=edges["analysis"], z=edges["permutation_z"])
        caption = (
            f"{name}: the strongest significant connections, with regions grouped by network. "
            "Where none is significant, the strongest are dotted."
        )
        arguments = {"edges": edges, "networks": networks}
        yield Plot(f"connectome_{name}", caption, brain.connectome, arguments)


def _top_weights(findings: Findings, rows: pd.DataFrame) -> Table:
    return tabulate(
        "top_weights",
        "Each model's strongest named features. The pattern is the feature's covariance with "
        "the score.",
        wording.model_columns(findings, rows) | {"Feature": rows["name"]},
        {
            "Weight": rows["weight"].map(wording.amount),
            "Pattern": rows["pattern"].map(wording.amount),
            "Bootstrap z": rows["bootstrap_z"].map(number),
            "Permutation z": rows["permutation_z"].map(number),
            "q": rows["q"].map(wording.p_value),
        },
        folded=True,
    )
