"""Who was studied? The flow of people, their demographics, and what matching did to them."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from confrun.report import wording
from confrun.report.blocks import Blocks, Cell, Note, PageTable, Question, spread
from confrun.report.figures import charts, clouds
from confrun.report.figures.canvas import Plot
from confrun.report.findings import Findings
from confrun.report.wording import amount, joined, listing, mean_sd, number, p_value

SIDES = {"train": "training", "test": "test", "all": "everyone"}
PEOPLE = Question(
    "People",
    "Who was studied, and how the target goes with its confounds. These t-tests and "
    "chi-square tests describe the sample, and allow for any relatives.",
)
STAGES = {"before": "Before matching", "after": "After matching"}
MATCHING = Question(
    "Matching",
    "Matching closes the gap between two groups in the columns that it is given. It can "
    "widen the gap in others, above all in a cohort that is drawn from what another leaves.",
)


@PEOPLE.shows("flow")
def _flow(findings: Findings, rows: pd.DataFrame) -> Blocks:
    yield PageTable(
        "The flow of people into each cohort.",
        {"Cohort": rows["cohort"], "Step": rows["reason"]},
        {
            "Dropped": [f"{count:,}" if count else "" for count in rows["dropped"]],
            "Remaining": rows["remaining"],
        }
        | ({"Their scans": rows["scans"]} if "scans" in rows else {}),
    )


@PEOPLE.shows("unscored")
def _unscored(findings: Findings, rows: pd.DataFrame) -> Blocks:
    names = {"Analysis": rows["analysis"], "Cohort": rows["cohort"].map(findings.cohort_name)}
    caption = "People whom one analysis leaves out: they lack what it needs, or would spoil a test."
    yield PageTable(caption, names | {"Reason": rows["reason"]}, {"People": rows["n"]})


@PEOPLE.shows("flags")
def _flags(findings: Findings, rows: pd.DataFrame) -> Blocks:
    counts = {
        "count": "Number",
        "people": "People with features",
        "excluded": "Without",
        "outliers": "Flagged as outliers",
        "duplicates": "Flagged as duplicates",
    }
    yield PageTable(
        "Feature sets. Flagged people stay in the study; each set's flags.tsv names them.",
        {"Features": rows["features"]},
        {"Kind": rows["kind"]} | {h: rows[c] for c, h in counts.items()},
        folded=not rows[["outliers", "duplicates"]].any(axis=None),
    )


@PEOPLE.shows("extremes")
def _extremes(findings: Findings, rows: pd.DataFrame) -> Blocks:
    caption = (
        "People whose target or confound is far from everyone else's. They stay in the study; "
        "the terminal names them, as does a fit's flags.tsv."
    )
    names = {"Analysis": rows["analysis"], "Column": rows["column"]}
    yield PageTable(caption, names, {"People": rows["n"]})


@PEOPLE.shows("demographics")
def _sides(findings: Findings, rows: pd.DataFrame) -> Blocks:
    names = {"Cohort": rows["cohort"]}
    if rows["within"].notna().any():
        names["Among"] = rows["within"].fillna("everyone")
    caption = "Training against test people: mean ± SD, or count, with Cohen's d or Cramér's V."
    names["Variable"] = _variables(rows)
    yield PageTable(caption, names, _tested(rows, "Training", "Test"))


@PEOPLE.shows("contrasts")
def _contrasts(findings: Findings, rows: pd.DataFrame) -> Blocks:
    caption = (
        "One class or group against the other, {}: mean ± SD with Student's t-test, or count "
        "with a chi-square test. Cohen's d is the first minus the second."
    )
    if len(whole := rows[rows["side"] == "all"]):
        columns = _contrast_columns(whole, {})
        yield PageTable(caption.format("in whole cohorts"), *columns, open_rows=40)
    if len(sides := rows[rows["side"] != "all"]):
        columns = _contrast_columns(sides, {"Side": sides["side"].map(SIDES)})
        yield PageTable(caption.format("in training and test"), *columns, folded=not whole.empty)


def _contrast_columns(
    rows: pd.DataFrame, more: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    names = {"Cohort": rows["cohort"]} | more
    if rows["by"].nunique() == 1:
        first, second = (f"{rows['by'].iloc[0]} = {rows[side].iloc[0]}" for side in "ab")
    else:
        first, second = "First", "Second"
        names["Groups"] = rows["by"] + ": " + rows["a"] + " against " + rows["b"]
    return names | {"Variable": _variables(rows)}, _tested(rows, first, second)


@PEOPLE.shows("distributions")
def _distributions(findings: Findings, bins: pd.DataFrame) -> Blocks:
    cohort, sides = bins["cohort"], bins["side"].map(SIDES)
    panel = joined(bins["column"], cohort.where(bins["side"] == "all", cohort + ", " + sides))
    panel += " · by " + bins["by"] if bins["by"].nunique() > 1 else ""
    frame = bins.assign(panel=panel, series=bins["by"] + " = " + bins["level"], outline=False)
    caption = "Target and confound together: the number's distribution in each class or group."
    yield Plot("distributions", caption, clouds.densities, frame)


@PEOPLE.shows("correlations")
def _correlations(findings: Findings, rows: pd.DataFrame) -> Blocks:
    names = {"Cohort": rows["cohort"], "Target": rows["target"], "Against": rows["confound"]}
    cells = [
        Cell(f"r = {number(r.r)}, {wording.p_equals(r.p)}", f"ρ = {number(r.rho)}, n = {r.n:,}")
        for r in rows.itertuples()
    ]
    headers = rows["side"].map(SIDES).map(wording.opening)
    caption = "Numeric targets against the other numbers: Pearson's r and Spearman's ρ."
    yield PageTable(caption, *spread(names, headers, cells))


@PEOPLE.shows("groups")
def _groups(findings: Findings, rows: pd.DataFrame) -> Blocks:
    names = {"Cohort": rows["cohort"], "Group": rows["by"] + " = " + rows["level"], "n": rows["n"]}
    cells = [mean_sd(r.mean, r.sd) for r in rows.itertuples()]
    keys, values = spread(names, rows["column"], cells)
    sizes = {"n": keys.pop("n")}
    caption = "Subgroups and the levels of each confound: mean ± SD."
    yield PageTable(caption, keys, sizes | values, open_rows=40)


@PEOPLE.shows("withheld")
def _withheld(findings: Findings, rows: pd.DataFrame) -> Blocks:
    text = (
        f"Some numbers are withheld from {listing(rows['table'] + '.tsv')} and from this page: "
        "subtracted from those that are shown, they would give away the values of one or two "
        "people."
    )
    if "balance" in set(rows["table"]):
        text += " The whole balance is in match/balance.tsv, which is not for sharing."
    metrics = rows.reindex(columns=["analysis", "subgroup", "metric"])
    if len(groups := metrics["subgroup"][metrics["metric"].isna()].dropna()):
        text += (
            f" So are the models' results for {listing(groups)}. Usually one or two people have a "
            "rare level or none: merge that level with another, or leave those people out."
        )
    if len(metrics := metrics.dropna(subset="metric")):
        text += (
            f" So is {listing(metrics['metric'].map(wording.METRICS))} for some of the people "
            f"scored by {listing(metrics['analysis'])}; a fit's own metrics.tsv has it."
        )
    yield Note(text)


def _summaries(rows: pd.DataFrame, side: str) -> Iterator[str]:
    """Spell one group of each row: a number's mean and SD, or a level's count and share."""
    columns = (rows[f"{name}_{side}"] for name in ("n", "mean", "sd", "count"))
    for test, level, n, mean, sd, count in zip(rows["test"], rows["level"], *columns, strict=True):
        if test == "t":
            yield mean_sd(mean, sd)
        elif pd.notna(level) and pd.isna(count):
            yield wording.NOTHING
        else:
            yield "many levels" if pd.isna(count) else f"{count:,.0f} ({count / max(n, 1):.0%})"


def _tested(rows: pd.DataFrame, first: str, second: str) -> dict[str, Any]:
    """Return the columns of a two-group comparison; a category's test stands by its first level."""
    opens = ~rows.duplicated([c for c in ("cohort", "side", "within", "by", "column") if c in rows])
    sizes = [f"{r.n_a:,}, {r.n_b:,}" for r in rows.itertuples()]
    letters = rows["test"].map({"t": "d = ", "chi_square": "V = "})
    return {
        "n": pd.Series(sizes, rows.index).where(opens, ""),
        first: _summaries(rows, "a"),
        second: _summaries(rows, "b"),
        "Effect": (letters + rows["effect"].map(number)).where(opens & rows["effect"].notna(), ""),
        "p": rows["p"].map(p_value).where(opens, ""),
    }


def _variables(rows: pd.DataFrame) -> list[str]:
    return [r.column + (f": {r.level}" if pd.notna(r.level) else "") for r in rows.itertuples()]


@MATCHING.shows("balance")
def _love_plot(findings: Findings, rows: pd.DataFrame) -> Blocks:
    if rows["smd"].isna().all():
        return
    frame = rows.assign(
        panel=rows["cohort"],
        row=rows["column"],
        series=rows["stage"].map(STAGES),
        value=rows["smd"],
    )
    yield Plot(
        "balance",
        "Love plot. Both differences are divided by the pooled SD before matching; the dashed "
        "lines mark ±0.1.",
        charts.forest,
        frame,
        xlabel="Standardised mean difference",
        guides=(-0.1, 0, 0.1),
    )


@MATCHING.shows("balance")
def _balance(findings: Findings, rows: pd.DataFrame) -> Blocks:
    records = list(rows.itertuples())
    yield PageTable(
        "The gap between the groups, second minus first, before and after matching.",
        {
            "Cohort": rows["cohort"],
            "Column": [r.column + ("" if r.matched else " (not matched on)") for r in records],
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


@MATCHING.shows("balance", "not matched")
def _mirror_notes(findings: Findings, rows: pd.DataFrame) -> Blocks:
    for (cohort, column), both in rows.groupby(["cohort", "column"], sort=False):
        if mirrored := findings.design["cohorts"][cohort]["mirror"]:
            before, after = (amount(r.gap, r.mean_b) for r in both.itertuples())
            yield Note(
                f"{cohort} is drawn from the people whom {mirrored} leaves. Its gap in {column} is "
                f"{after}, where the gap in the pool that both come from is {before}."
            )


@MATCHING.shows("matched_distributions")
def _before_and_after(findings: Findings, bins: pd.DataFrame) -> Blocks:
    panel, series = joined(bins["column"], bins["cohort"]), bins["by"] + " = " + bins["level"]
    frame = bins.assign(panel=panel, series=series, outline=bins["stage"] == "before")
    caption = "Distributions before and after."
    yield Plot("matching", caption, clouds.densities, frame, *STAGES.values())


@MATCHING.shows("pairs")
def _pairs(findings: Findings, rows: pd.DataFrame) -> Blocks:
    strata = {"Stratum": rows["stratum"].astype(object).fillna("all")}
    yield PageTable("Pairs in each stratum.", *spread(strata, rows["cohort"], rows["pairs"]))
    short = rows[rows["upper_bound"] > rows["pairs"]]
    for (pairs, most), cohorts in short.groupby(["pairs", "upper_bound"])["cohort"]:
        yield Note(
            f"The search for {listing(cohorts)} stopped at {pairs:,} pairs; no matching has more "
            f"than {most:,.0f}."
        )
