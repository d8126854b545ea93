"""The findings on another tool's predictions."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from confrun.data.dataset import CV
from confrun.data.groups import codes
from confrun.data.metrics import POOLED
from confrun.data.odds import log_odds
from confrun.data.predictions import Scores
from confrun.data.target import target_with
from confrun.data.visits import are_scans, family_by_person, person_codes
from confrun.inference.people import People
from confrun.inference.performance import metrics_table
from confrun.report.advice import with_advice
from confrun.report.evidence.cases import Case, collect, examine, shown_metrics
from confrun.report.evidence.describing import (
    descriptions,
)
from confrun.report.evidence.privacy import withhold
from confrun.report.findings import Description, Findings, with_summary
from confrun.settings.inference import Report


def audit_findings(
    frame: pd.DataFrame,
    levels: Sequence[str] | None,
    extremes: pd.DataFrame,
    settings: Report,
    seed: int,
    *,
    target: str,
    model: str,
    predicted: str,
    scores: Sequence[str],
    confounds: Sequence[str],
    family: str | None,
    fold: str | None,
    repeat: str | None,
    subgroups: Sequence[str],
    private: Collection[str],
) -> Findings:
    """Return the findings on another tool's predictions, which are a single case.

    But for the `model`'s name, the keywords name columns of `frame`. There is one score, or one for
    each of more than two classes; without any, the predicted class stands in.
    """
    kind, cohort = target_with(levels), CV if fold else "all"
    observed, called = (
        np.where(frame[c].isna(), np.nan, kind.encode(frame[c])) for c in (target, predicted)
    )
    families, folds = (frame[c].cat.codes.to_numpy(int) if c else None for c in (family, fold))
    families = families if family else person_codes(frame.index)
    labels = 1.0 * (called[:, None] == np.arange(len(levels or ()))) if kind.many else called
    values = frame[[*scores]].to_numpy(float).reshape(labels.shape) if scores else labels
    calibrated = bool(scores) and bool(np.all((values >= 0) & (values <= 1)))
    if kind.many:  # or a gap would pass for "not this class"
        gaps = 0 * (observed + called + values.sum(axis=1))[:, None]
        values, labels = values + gaps, labels + gaps
    score, probability = (log_odds(values), values) if calibrated else (values, labels)
    outputs = Scores(score, probability, called) if levels else Scores(values)
    people = People(observed, frame[[*confounds]], kind, families, None, folds, sites=bool(fold))
    if repeat:
        repeats = frame[repeat].cat.codes.to_numpy(int)
        people = replace(people, folds=codes(len(frame), repeats, folds))
        if frame.index.has_duplicates:
            units = None if people.families is not None else pd.factorize(frame.index)[0]
            people = replace(people, repeats=repeats, units=units)
    shown = frame[[k for k in dict.fromkeys([target, *confounds, *subgroups]) if k not in private]]
    groups, models = shown.filter(dict.fromkeys(subgroups)), {model: outputs}
    case = Case(
        model,
        cohort,
        people,
        models,
        groups,
        settings,
        seed,
        private,
        calibrated,
        target=target,
    )
    metrics = shown_metrics(metrics_table({cohort: (people, models, groups)}, seed), groups)
    absent = [name for name, known in {"brier": calibrated, "auc": scores}.items() if not known]
    metrics = metrics[~metrics["metric"].replace(POOLED).isin(absent)]
    parts = [("metrics", metrics.assign(analysis=model)), *examine(case)]
    once = shown[~shown.index.duplicated()]
    related = family_by_person(people.families, frame.index)
    described = withhold(descriptions({"all": once}, {target: confounds}, groups, None, related))
    parts += [(name, rows.assign(cohort=cohort)) for name, rows in described]
    parts.append(("extremes", extremes.assign(analysis=model)))
    findings = Findings(
        f"Audit of predictions of {target}",
        {model: Description(target, kind, cohort, scored=bool(scores or not levels))},
        collect(parts, settings),
        settings.alpha,
        settings.negligible,
        words=settings.words,
        points=settings.points,
        families=family is not None,
        scans={model: len(frame)} if are_scans(frame.index) else {},
        design={"seed": seed},
    )
    return with_advice(with_summary(findings))
