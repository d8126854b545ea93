"""What to try next, for each analysis whose scores lean on a confound."""

import json
from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from confrun.report.findings import Description, Findings, leading_verdicts
from confrun.report.tables import conform
from confrun.report.wording import listing

_FOUND = ("biased", "overcorrected")
_LEANING = (*_FOUND, "residual_bias")


def with_advice(findings: Findings) -> Findings:
    """Add the table `advice`, if any analysis needs some."""
    verdicts = leading_verdicts(findings)
    flagged = verdicts[verdicts["verdict"].isin(_LEANING)].groupby("analysis", sort=False)
    rows = [
        {"analysis": name, "advice": " ".join(_sentences(findings, str(name), own))}
        for name, own in flagged
    ]
    more = {"advice": conform("advice", pd.DataFrame(rows))} if rows else {}
    return replace(findings, tables=findings.tables | more)


def advice_lines(advice: pd.DataFrame) -> Iterator[str]:
    """Yield each piece of advice once, after the analyses that it is for."""
    for text, rows in advice.groupby("advice", sort=False):
        yield f"{listing(rows['analysis'])}: {text}"


def _sentences(findings: Findings, name: str, flagged: pd.DataFrame) -> Iterator[str]:
    residual = flagged["verdict"] == "residual_bias"
    if not residual.all():
        yield from _remedies(findings, name, flagged[~residual])
    if residual.any():
        yield (
            f"The remedy's estimates for {listing(flagged['confound'][residual])} rest on so few "
            "people that their errors will bias new people's scores. Train on more people, or "
            "merge levels that are alike: with 100 people to a level, the effect is about 0.1."
        )


def _remedies(findings: Findings, name: str, flagged: pd.DataFrame) -> Iterator[str]:
    model, leaning = findings.analyses[name], [*dict.fromkeys(flagged["confound"])]
    curved = model.recipe["curved"] if model.recipe else []
    bent = [
        c
        for c in dict.fromkeys(flagged["confound"][flagged["curved"].astype(bool)])
        if c not in curved
    ]
    spline = [_key(findings, "curved", [*curved, *bent])] if bent else []
    if model.recipe is None:
        yield (
            f"To take {listing(leaning)} out of the score, fit the model again in Python: "
            "confrun.cross_validate takes any scikit-learn estimator as its model, and "
            f"{listing([_key(findings, 'adjust_for', leaning), *spline])}."
        )
        return
    new = [confound for confound in leaning if confound not in model.adjusted]
    if new or bent:
        wider = [_key(findings, "adjust_for", [*model.adjusted, *new])] if new else []
        key = listing([*wider, *spline])
        how = f"set {key} under the analysis in the study file" if findings.study else f"pass {key}"
        instead = listing(_failed_keys(model, new))
        yield (
            f"To take {listing([*new, *bent])} out of the score, {how}"
            f"{f', beside or in place of {instead}' if instead else ''}."
        )
        if done := _adjusted_in(findings, model, new):
            yield f"For the same target, that is done in {listing(done)}."
    if unseen := _mostly_unseen(findings, flagged):
        yield (
            f"No adjustment can free the score of levels of {listing(unseen)} that training never "
            "saw. Train on them too, or make the column the batch, with "
            f"{_key(findings, 'new_sites', 'estimate')}."
        )
    if still := [confound for confound in leaning if confound not in (*new, *bent, *unseen)]:
        yield (
            f"The adjustment has not freed the score of {listing(still)}. It needs enough training "
            "people, who are like those scored: try more of them, or matching."
        )


def _mostly_unseen(findings: Findings, flagged: pd.DataFrame) -> list[str]:
    """Name the flagged confounds of which half the scored people have a level that is new."""
    scored = findings.table("verdicts").set_index(["analysis", "cohort", "confound"])["n"].to_dict()
    places = {
        *zip(flagged["analysis"], flagged["verdict_cohort"], flagged["confound"], strict=True)
    }
    counts = findings.table("unadjusted").set_index(["analysis", "cohort", "column"])["n"].to_dict()
    return sorted({at[2] for at in places if 2 * counts.get(at, 0) >= scored[at]})


def _adjusted_in(findings: Findings, model: Description, confounds: list[str]) -> list[str]:
    """Name the analyses of the same target whose adjustment for these was tested, and held."""
    verdicts = leading_verdicts(findings)
    own = verdicts[verdicts["confound"].isin(confounds)]
    failed = {*own["analysis"][own["verdict"].isna() | own["verdict"].isin(_FOUND)]}
    return [
        name
        for name, other in findings.analyses.items()
        if confounds and other.target == model.target and {*confounds} <= {*other.adjusted}
        if name not in failed
    ]


def _failed_keys(model: Description, confounds: list[str]) -> Iterator[str]:
    """Yield the keys that treat some of the confounds already, and that nothing else needs."""
    recipe = model.recipe or {}
    if set(confounds) & set(recipe["correct_for"]) and not recipe["correct_target"]:
        yield "correct_for"
    if recipe["batch"] in confounds:
        yield "batch"


def _key(findings: Findings, key: str, value: str | list[str]) -> str:
    """Spell a key as it is typed. JSON's quotes keep any name text, in YAML and in Python."""
    return key + (": " if findings.study else "=") + json.dumps(value, ensure_ascii=False)
