"""The top of the page: one sentence, one row per model, and what must not be missed."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from confrun.data.dataset import CV
from confrun.data.metrics import CHANCE
from confrun.report import losses, wording
from confrun.report.advice import advice_lines
from confrun.report.blocks import Cell, Note, PageTable, spread
from confrun.report.findings import (
    FLAGGED,
    MODEL,
    SCORED,
    Findings,
    entangled,
    leading_verdicts,
)
from confrun.report.targets import named_targets
from confrun.report.targets import opening as opening_rows
from confrun.report.wording import SHORT, listing, number, opening
from confrun.settings.targets import analysis_name, is_member

MAX_CONFOUNDS_COUNTED, MAX_CONFOUNDS_ABREAST, MAX_MODELS_ABREAST = 3, 2, 8
MAX_STACKS_NAMED = 4
_PREDICATES = {
    "biased": ("is biased by {}", "are biased by {}"),
    "overcorrected": ("is overcorrected for {}", "are overcorrected for {}"),
    "unequal_errors": ("has errors that depend on {}", "have errors that depend on {}"),
    "residual_bias": ("keeps a residual bias by {}", "keep a residual bias by {}"),
    "no_signal": ("does not predict above chance", "do not predict above chance"),
    "negligible": ("has a negligible dependence on {}", "have a negligible dependence on {}"),
    "no_evidence": ("shows no evidence of bias by {}", "show no evidence of bias by {}"),
    "untested": ("has no verdict on {}", "have no verdict on {}"),
    "unaudited": ("names no confound to audit", "name no confound to audit"),
}


def headline(findings: Findings) -> str:
    """Say what the verdicts come to: in one sentence, or in a short one for each stack."""
    rows = findings.tables["summary"]
    stacked = rows["features"] == "stack"
    if stacked.sum() == len(findings.analyses) <= MAX_STACKS_NAMED:
        text = _of_stacks(findings, rows[stacked], rows[~stacked])
    else:
        text = _of_models(findings, rows)
    return f"In these simulated data, {text}" if findings.simulated else opening(text)


def _of_stacks(findings: Findings, stacks: pd.DataFrame, parts: pd.DataFrame) -> str:
    said = [
        f"stack of {name} {listing(text for _, text in _clauses(findings, own))}."
        for name, own in stacks.groupby("analysis", sort=False)
    ]
    flagged = int(parts["verdict"].isin(FLAGGED).sum())
    return (
        f"the {' The '.join(said)} Of the {len(parts)} models of single feature sets, "
        f"{flagged or 'none'} {'are' if flagged > 1 else 'is'} flagged."
    )


def _of_models(findings: Findings, rows: pd.DataFrame) -> str:
    total, clauses = len(rows), list(_clauses(findings, rows))
    models = f"of {named_targets(findings, [*findings.analyses])}"
    if any(count < total for count, _ in clauses):
        return f"of {total} models {models}, {listing(f'{n} {text}' for n, text in clauses)}."
    whole = {1: "the model", 2: "both models"}.get(total, f"all {total} models")
    return f"{whole} {models} {listing(text for _, text in clauses)}."


def _clauses(findings: Findings, rows: pd.DataFrame) -> Iterator[tuple[int, str]]:
    """Count the models flagged for each confound, and then the others by their gravest verdict."""
    verdicts = leading_verdicts(findings).astype(object).merge(rows[MODEL].astype(object))
    others = rows.loc[~rows["verdict"].isin(FLAGGED), [*MODEL, "verdict"]]
    others = others.astype(object).merge(verdicts.astype(object), "left", [*MODEL, "verdict"])
    found = pd.concat([verdicts[verdicts["verdict"].isin(FLAGGED)].astype(object), others])
    state = found["verdict"].where(found["verdict"].notna(), "untested")
    state = state.where(found["confound"].notna(), "unaudited")
    useless = found[MODEL].merge(rows.astype(object), "left")["predicts"].eq(False).to_numpy()
    state = state.mask(useless & (state == "unaudited"), "no_signal")
    for verdict, forms in _PREDICATES.items():
        part = found[state == verdict]
        counts = part.groupby("confound", sort=False).size()
        if verdict in FLAGGED and len(rows) > 1 and len(counts) <= MAX_CONFOUNDS_COUNTED:
            yield from ((n, forms[n > 1].format(confound)) for confound, n in counts.items())
        elif n := len(part.drop_duplicates(MODEL)):
            every = verdict != "no_evidence" and (counts == n).all()
            yield n, forms[n > 1].format(listing(counts.index, "and" if every else "or"))


def digest(findings: Findings) -> PageTable | None:
    """Count each analysis's answers, where the opening table is too long for a screen."""
    rows, verdicts = findings.tables["summary"], leading_verdicts(findings)
    written = rows["analysis"].map(analysis_name)
    short = len(opening_rows(findings).tables["summary"]) <= MAX_MODELS_ABREAST
    if short or written.is_unique:  # counts of one model each would only repeat the table
        return None
    found = []
    for name, own in rows.groupby(written, sort=False):
        flagged = verdicts[verdicts["verdict"].isin(FLAGGED)].merge(own[MODEL])
        counts = flagged.groupby(["verdict", "confound"], sort=False).size()
        leans = [
            f"{n:,} {_PREDICATES[verdict][n > 1].format(confound)}"
            for (verdict, confound), n in counts.items()
        ]
        tested = own["confound_free"].notna().any()
        unflagged = "none is flagged" if own["verdict"].notna().any() else "no verdict"
        if own["predicts"].eq(False).all():
            unflagged = "not judged, as none predicts"
        found.append(
            {
                "Analysis": name,
                "Target": named_targets(findings, own["analysis"]),
                "Models that predict": f"{own['predicts'].eq(True).sum():,} of {len(own):,}",
                "Beyond the confounds?": f"{own['beyond'].sum():,} of {len(own):,}"
                if tested
                else wording.NOTHING,
                "Does it lean on them?": Cell(
                    "; ".join(leans) or unflagged,
                    badge="flagged" * bool(leans),
                    tone=min(flagged["verdict"], default=""),
                ),
            }
        )
    columns = {header: [row[header] for row in found] for header in found[0]}
    return PageTable("", {"Analysis": columns.pop("Analysis")}, columns)


def verdict_cell(row: Any, *remarks: str) -> Cell:
    """Show a verdict with its size and interval, which it never goes without."""
    if pd.isna(row.confound):
        return Cell(badge="not audited")
    size = wording.estimate(row.effect, row.effect_low, row.effect_high)
    notes = [wording.reason(row)]
    if row.verdict == "no_evidence":
        notes.append(f"could detect {number(row.detectable)}")
    if row.verdict == "no_signal":
        notes.append("not judged, as it does not predict")
    if row.verdict == "unequal_errors":
        notes.append(f"the errors' effect is {number(row.error_effect)}")
    if row.verdict == "residual_bias":
        notes.append(f"the remedy's own error leaves about {number(row.remedy_effect)}")
    if row.verdict in ("biased", "overcorrected") and pd.notna(getattr(row, "score_class", None)):
        among = ", among its own people" if row.in_class else ""
        notes.append(f"clearest in the score for class {row.score_class}{among}")
    if row.curved:
        notes.append("U-shaped")
    known = pd.notna(row.verdict)
    return Cell(
        size if pd.notna(row.effect) else "",
        "; ".join(filter(None, [*notes, *remarks])),
        row.verdict.replace("_", " ") if known else wording.NOTHING,
        row.verdict if known else "",
    )


def overview(findings: Findings) -> PageTable:
    """Return the table under the headline, which answers a reader's three questions in order."""
    rows = findings.tables["summary"]
    records = list(rows.itertuples())
    seconds = findings.in_main_metric(findings.tables["metrics"], "second_metric")
    seconds = rows[SCORED].merge(seconds, "left").itertuples()
    columns: dict[str, Any] = {
        "Scored on": [
            f"{_cohort(findings, r.cohort)}, n\u00a0=\u00a0{r.n:,}"
            + (
                f" people, {findings.scans[r.analysis]:,} scans"
                if r.analysis in findings.scans
                else ""
            )
            for r in records
        ],
        "Does it predict?": [
            _predicts(findings, *both) for both in zip(records, seconds, strict=True)
        ],
    }
    key = [
        "Brackets hold 95% intervals. A model predicts if its interval lies above chance, allowing "
        "for the number of cohorts and models."
    ]
    if rows["tested"].notna().any():
        key.append(
            "Where that interval is not the one shown, it follows “tested as”: the test pulls "
            "extreme values in, and on a test set allows for a remedy's own error."
        )
    if any(model.kind.classes for model in findings.analyses.values()):
        key.append("BA is balanced accuracy.")
    if any(model.kind.many for model in findings.analyses.values()):
        key.append(
            "With more than two classes, AUC is the mean of each class's against the rest, and a "
            "verdict covers all their scores; its size is that of the clearest."
        )
    if rows["p"].notna().any():
        both = ", or against the confounds" * bool(rows["p_confound"].notna().any())
        key.append(f"Each p is that of a permutation test against chance{both}.")
    if rows[["confounds_alone", "confound_free"]].notna().any(axis=None):
        columns["Beyond the confounds?"] = map(_beyond, records)
        key.append(
            "“Beyond the confounds” is its performance among people who are alike in all of "
            "them: yes, if it predicts and this interval is above chance, again allowing for the "
            "number of models. “Confounds alone” is what they reach without the brain."
        )
    columns |= _verdict_columns(findings, rows)
    key.append(
        f"Beside each verdict (α = {findings.alpha:g} for the whole study) stands its size: the "
        "partial correlation of score and confound, given the target. No evidence is no proof: "
        "“could detect” gives the smallest size that this many people would show with 80% power."
    )
    remedied = [k for k, model in findings.analyses.items() if model.removed or model.adjusted]
    if (rows["analysis"].isin(remedied) & (rows["verdict_cohort"] == CV)).any():
        key.append(
            "Cross-validation hides a remedy's own error from the p-value; the size, its interval "
            "and “could detect” allow for it."
        )
    models = wording.model_columns(findings, rows)
    if "Analysis" in models:  # the page turns this column into headings
        about = zip(
            rows["analysis"],
            findings.about(rows, "predicted"),
            columns.pop("Scored on"),
            strict=True,
        )
        models["Analysis"] = pd.Series(["{}: {}, scored on {}".format(*facts) for facts in about])
    elif (targets := findings.about(rows, "predicted")).nunique() > 1:
        named = rows["analysis"].map(is_member) | (rows["analysis"] == targets)
        models["Model"] = models["Model"].where(named, models["Model"] + " (" + targets + ")")
    return PageTable(" ".join(key), models, columns)


def _cohort(findings: Findings, cohort: str) -> str:
    """A cohort's name alone would leave open whether the model was trained on these people."""
    held_out = findings.study and cohort != CV and cohort not in findings.left_out
    return "test set of " * held_out + findings.cohort_name(cohort)


def _predicts(findings: Findings, row: Any, second: Any) -> Cell:
    notes, kind = [], findings.analyses[row.analysis].kind
    chance = 1 / len(kind.levels) if kind.levels else np.nan  # of balanced accuracy
    if row.cohort not in findings.analyses[row.analysis].new_sites:
        beside = [f"{SHORT[second.metric]} {number(second.value)}"] * (second.metric != row.metric)
        if beside := beside + [f"(chance {number(chance)})"] * kind.many:
            notes.append("pooled " * pd.notna(row.within) + " ".join(beside))
    if pd.notna(row.within):
        notes.insert(0, f"within {row.within}")
    if pd.notna(row.tested):
        notes.insert(
            0, f"tested as {wording.estimate(row.tested, row.tested_low, row.tested_high)}"
        )
    if state := findings.analyses[row.analysis].permutations:
        notes.append(wording.p_equals(row.p) if state == "current" else f"p {state}")
    else:
        notes.append(wording.p_equals(row.p_signal))
    if pd.notna(row.predicts) and row.predicts and row.signal_cohort != row.cohort:
        notes.append(f"clear only on {findings.cohort_name(row.signal_cohort)}")
    if row.ci_high < CHANCE.get(row.metric, chance):
        notes.append("below chance: check the labels, and any correction")
    answer = wording.NOTHING if pd.isna(row.predicts) else "yes" if row.predicts else "no"
    return Cell(
        f"{SHORT[row.metric]} {wording.estimate(row.value, row.ci_low, row.ci_high)}",
        "; ".join(notes),
        *(("leaks", "biased") if row.leaks else (answer, answer)),
    )


def _beyond(row: Any) -> Cell:
    if pd.isna(row.confound):
        return Cell()
    notes = [wording.p_equals(row.p_confound)] if pd.notna(row.p_confound) else []
    notes.append(f"confounds alone {number(row.confounds_alone)}")
    if pd.isna(row.confound_free):
        return Cell(wording.NOTHING, "\n".join(notes))
    kept = wording.estimate(row.confound_free, row.confound_free_low, row.confound_free_high)
    answer = "yes" if row.beyond else "unproven"
    return Cell(f"{SHORT[row.metric]} {kept}", "\n".join(notes), answer, answer)


def _verdict_columns(findings: Findings, rows: pd.DataFrame) -> dict[str, Any]:
    """Give each confound a column where that fits, and otherwise show the gravest verdict."""
    verdicts = leading_verdicts(findings)
    confounds = verdicts["confound"].nunique()
    audited = len(verdicts.drop_duplicates(MODEL))
    few = confounds <= MAX_CONFOUNDS_ABREAST and audited <= MAX_MODELS_ABREAST
    if audited == len(rows) and (confounds == 1 or (few and len(verdicts) > audited)):
        cells = (verdict_cell(r, elsewhere(findings, r)) for r in verdicts.itertuples())
        return spread(
            dict(verdicts[MODEL].items()), "Does it lean on " + verdicts["confound"] + "?", cells
        )[1]
    remarks = ([*_other_confounds(verdicts, r), elsewhere(findings, r)] for r in rows.itertuples())
    return {
        "Confound": rows["confound"].astype(object).fillna("none"),
        "Does it lean on it?": [
            verdict_cell(r, *more) for r, more in zip(rows.itertuples(), remarks, strict=True)
        ],
    }


def notices(findings: Findings) -> Iterator[Note]:
    """Yield what changes how the overview is read."""
    yield from map(Note, (*losses.cells_lost(findings), *losses.tests_lost(findings)))
    states = {
        "missing": "Permutations are missing for {}, so no p-value of performance and no weights "
        "are shown. Run “permute”, then “report”.",
        "stale": "The permutations of {} are stale: they belong to other settings or data, so "
        "none of their numbers is shown. Run “permute”, then “report”.",
    }
    for state, text in states.items():
        if names := [k for k, model in findings.analyses.items() if model.permutations == state]:
            yield Note(text.format(listing(names)))
    tests = findings.main_rows("pvalues")
    for (null, reason), rows in tests.groupby(["null", "reason"], sort=False):
        yield Note(f"The {null} null is n/a for {listing(rows['analysis'])}: {reason}.")
    if findings.has("leakage") and len(failed := findings.tables["leakage"].query("leaks")):
        yield Note(
            f"The leakage check failed for {listing(wording.model_names(findings, failed))}: the "
            "correction itself lets the model read the target, or its reverse, so its performance "
            "is no evidence about the brain."
        )
    if estimated := [
        f"{name} ({listing(map(findings.cohort_name, model.new_sites))})"
        for name, model in findings.analyses.items()
        if model.new_sites
    ]:
        yield Note(
            f"In {listing(estimated)}, each new site's effect was estimated from its own features. "
            "That assumes the training set's mix of people, and erases any true difference in the "
            "target between sites, so only AUC or r within sites is given."
        )
    for r in entangled(findings).itertuples():
        yield Note(
            f"{r.analysis}: {r.confound} carries {findings.analyses[r.analysis].target}, which it "
            f"predicts alone with {SHORT[r.metric]} {number(r.value)}. Taking {r.confound} out of "
            "the features takes that part of the real signal with it. This lowers performance, "
            "and can turn the score against it. adjust_for leaves the features whole."
        )
    for r in findings.table("unadjusted").itertuples():
        yield Note(
            f"{r.analysis}: on {findings.cohort_name(r.cohort)}, {r.n:,} "
            f"{'person has' if r.n == 1 else 'people have'} a level of {r.column} that training "
            f"never saw, and so no adjustment for {r.column}."
        )
    yield from map(Note, advice_lines(findings.table("advice")))
    if findings.table("flags")["duplicates"].any():
        yield Note("Some people have identical features under two ids; see “People”.")


def _own(verdicts: pd.DataFrame, row: Any) -> pd.DataFrame:
    return verdicts[(verdicts["analysis"] == row.analysis) & (verdicts["features"] == row.features)]


def _other_confounds(verdicts: pd.DataFrame, row: Any) -> Iterator[str]:
    for other in _own(verdicts, row).itertuples():
        if other.verdict in FLAGGED and other.confound != row.confound:
            yield f"also {other.verdict.replace('_', ' ')}: {other.confound} {number(other.effect)}"


def elsewhere(findings: Findings, row: Any) -> str:
    """Say where the verdict is from, if not from the main cohort, and where a flag differs."""
    verdicts, main = findings.tables["verdicts"], findings.analyses[row.analysis].main_cohort
    own = _own(verdicts[verdicts["confound"] == row.confound], row)
    others = own[own["verdict"].isin(FLAGGED) | (own["cohort"] == main)]
    others = others[(others["verdict"] != row.verdict) & (others["cohort"] != row.verdict_cohort)]
    moved = pd.notna(row.confound) and row.verdict_cohort != main
    remarks = [f"on {_cohort(findings, row.verdict_cohort)}"] if moved else []
    for verdict, rows in others.groupby("verdict"):
        where = (f"{_cohort(findings, r.cohort)} ({number(r.effect)})" for r in rows.itertuples())
        remarks.append(f"{verdict.replace('_', ' ')} on {listing(where)}")
    return "; ".join(remarks)
