"""A report's three answers, in the few lines with which a command ends."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from confrun.report.findings import FLAGGED
from confrun.report.wording import SHORT

MAX_MODELS = 12
MISSING = "n/a"
_MODEL = ["analysis", "target", "features"]
_QUESTIONS = ["predicts?", "beyond confounds?", "leans on them?"]


def answers(summary: pd.DataFrame, verdicts: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each model, or where they are many, counts for each analysis."""
    flags = verdicts[verdicts["verdict"].isin(FLAGGED)]
    flags = flags.drop_duplicates([*_MODEL, "confound", "verdict"])
    if len(summary) > MAX_MODELS:
        rows = [
            (name, *_counted(own, flags[flags["analysis"] == name]))
            for name, own in summary.groupby("analysis", sort=False)
        ]
        return pd.DataFrame(rows, columns=["analysis", *_QUESTIONS])
    within = summary.groupby("analysis")
    names = ["analysis", *(name for name in _MODEL[1:] if within[name].nunique().max() > 1)]
    table = summary[names].astype(str)
    table[_QUESTIONS] = [
        (_predicts(row), _beyond(row), "; ".join(_leans(row, flags)))
        for row in summary.itertuples()
    ]
    return table


def with_interval(value: float, low: float, high: float) -> str:
    return MISSING if pd.isna(value) else f"{number(value)} [{number(low)}, {number(high)}]"


def number(value: float, form: str = "z.2f") -> str:
    return MISSING if pd.isna(value) else format(value, form)


def _predicts(row: Any) -> str:
    answer = MISSING if pd.isna(row.predicts) else "yes" if row.predicts else "no"
    value = with_interval(row.value, row.ci_low, row.ci_high)
    if pd.notna(row.within):
        value += f" within {row.within}"
    if pd.notna(row.tested):
        value += f", tested as {with_interval(row.tested, row.tested_low, row.tested_high)}"
    if answer == "yes":
        answer += _elsewhere(row, row.signal_cohort)
    return f"{'leaks' if row.leaks else answer}, {SHORT[row.metric]} {value}"


def _elsewhere(row: Any, cohort: str) -> str:
    """Name the cohort that gave an answer, if it is not the one that the model is scored on."""
    return "" if cohort == row.cohort else f" (on {cohort})"


def _beyond(row: Any) -> str:
    if pd.isna(row.confound_free):
        return MISSING
    return f"{'yes' if row.beyond else 'unproven'}, {SHORT[row.metric]} {number(row.confound_free)}"


def _leans(row: Any, flags: pd.DataFrame) -> Iterator[str]:
    """Yield the gravest verdict with its size, and then the other confounds that are flagged."""
    if pd.isna(row.confound):
        yield "not audited"
    elif pd.isna(row.verdict):
        yield f"{row.confound}: {MISSING}"
    else:
        size = with_interval(row.effect, row.effect_low, row.effect_high)
        yield f"{row.confound}: {row.verdict} {size}{_elsewhere(row, row.verdict_cohort)}"
    own = flags[(flags[_MODEL] == [getattr(row, name) for name in _MODEL]).all(axis=1)]
    for other in own[own["confound"] != row.confound].itertuples():
        yield f"{other.confound}: {other.verdict}"


def _counted(models: pd.DataFrame, flags: pd.DataFrame) -> tuple[str, str, str]:
    of, leaking = f"of {len(models):,}", models["leaks"].sum()
    predicting = (models["predicts"].eq(True) & ~models["leaks"]).sum()
    counts = flags.groupby(["confound", "verdict"], sort=False).size()
    if counts.empty:
        counts = models.fillna({"verdict": MISSING}).groupby(["confound", "verdict"]).size()
    return (
        f"{predicting:,} {of}" + f"; leaks in {leaking:,}" * bool(leaking),
        f"{models['beyond'].sum():,} {of}" if models["confound_free"].notna().any() else MISSING,
        "; ".join(f"{confound}: {verdict} in {n:,}" for (confound, verdict), n in counts.items())
        or "not audited",
    )
