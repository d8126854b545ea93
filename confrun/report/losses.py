"""Who and what a study lost, in words, for the opening of the page."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from confrun.data.missing import SHARE_MISSING, TOO_MANY
from confrun.report.blocks import Note
from confrun.report.findings import Findings
from confrun.report.wording import listing
from confrun.settings.targets import analysis_name

MAX_REASONS = 3


def notices(findings: Findings) -> Iterator[Note]:
    """Say how many people each cohort and each analysis lost, and which comparisons."""
    if lost := "; ".join(_people_lost(findings)):
        yield Note(f"People lost: {lost}.")
    compared = {*findings.table("gaps")["analysis"]}
    if uncompared := listing(
        analysis_name(name)
        for name, model in findings.analyses.items()
        if (recipe := model.recipe or {}).get("gap") and recipe["subgroups"]
        if name not in compared and not model.new_sites
    ):
        yield Note(
            f"No gaps are compared for {uncompared}: no scored cohort has enough people in two "
            "subgroups. To train on controls only, hold some of them out beside the patients."
        )


def _people_lost(findings: Findings) -> Iterator[str]:
    for name, flow in findings.table("flow").groupby("cohort", sort=False):
        if lost := flow["dropped"].sum():
            start, why = flow["remaining"].iloc[0], _reasons(flow, "dropped")
            yield f"cohort {name} lost {lost:,} of {start:,} people ({why})"
    alike: dict[str, list[str]] = {}
    unscored = findings.table("unscored").groupby(["analysis", "cohort"], sort=False)
    for (name, cohort), rows in unscored:
        text = f"{rows['n'].sum():,} of {findings.cohort_name(cohort)} ({_reasons(rows, 'n')})"
        alike.setdefault(text, []).append(name)
    if len(alike) > MAX_REASONS:
        yield f"an analysis left out up to {unscored['n'].sum().max():,} of a cohort (see “People”)"
    else:
        for text, names in alike.items():
            who = listing(names) if len(names) <= MAX_REASONS else f"each of {len(names)} analyses"
            yield f"{who} left out {text}"


def _reasons(rows: pd.DataFrame, count: str) -> str:
    counts = rows.groupby("reason", sort=False)[count].sum().sort_values(ascending=False)
    if len(counts := counts[counts > 0]) == 1:
        return str(counts.index[0])
    named = [f"{reason}, n = {n:,}" for reason, n in counts.iloc[:MAX_REASONS].items()]
    others = counts.iloc[MAX_REASONS:].sum()
    return "; ".join([*named, *([f"other reasons, n = {others:,}"] if others else [])])


def _empty_cells(recipe: dict[str, Any]) -> Iterator[str]:
    """Yield clauses on an analysis's empty cells."""
    for name, count in recipe.get("left_out", {}).items():
        yield f"{count:,} of the features or regions of {name} had {TOO_MANY} and were left out"
    if missing := recipe.get("missing"):
        shares = listing(f"{100 * share:.2g}% of {name}" for name, share in missing.items())
        fate = "imputed" if recipe["imputed"] else "left to the model"
        yield f"empty cells ({shares}) were {fate}"
    if missing and SHARE_MISSING in recipe["confounds"]:
        yield f"each person's share of empty cells was audited as “{SHARE_MISSING}”"


def tests_lost(findings: Findings) -> Iterator[str]:
    """Say what an external validation could not test."""
    recipes = [model.recipe or {} for model in findings.analyses.values()]
    if absent := listing(name for recipe in recipes for name in recipe.get("unaudited", ())):
        yield f"The new study's tables lack {absent}, which could therefore not be audited."


def cells_lost(findings: Findings) -> Iterator[str]:
    """Say, once for the analyses that share it, what became of the empty cells."""
    alike: dict[str, list[str]] = {}
    for name, model in findings.analyses.items():
        alike.setdefault(listing(_empty_cells(model.recipe or {})), []).append(name)
    yield from (f"In {listing(names)}, {text}." for text, names in alike.items() if text)
