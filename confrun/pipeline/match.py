"""The `match` stage: who is in each cohort, in which pair, and who is held out."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import pandas as pd

from confrun.extraction.participants import origin_of
from confrun.keys import fingerprint
from confrun.matching.cohorts import CohortBuilder
from confrun.matching.roster import Needs
from confrun.matching.tables import result_tables, summary
from confrun.pipeline import extract
from confrun.pipeline.context import Run
from confrun.pipeline.feature_set import FeatureSet
from confrun.settings.cohorts import Cohort
from confrun.settings.targets import analysis_name
from confrun.store.methods import method_key
from confrun.store.results import StoredResult
from confrun.tsv import write_table


def match(run: Run) -> StoredResult:
    """Bring the cohorts up to date, and first the feature sets that their people must have."""
    return run.once("match", lambda: match_on(run, extract.extract(run, run.study.modelled)))


def stored(run: Run) -> dict[str, StoredResult | None]:
    """Return the result if it is current, doing no work."""
    sets = extract.stored_sets(run)
    return {"match": None if sets is None else current_on(run, sets)}


def current_on(run: Run, sets: Mapping[str, FeatureSet]) -> StoredResult | None:
    """Return the result if it is current for these feature sets."""
    return run.store.current("match", _key(run, sets))


def match_on(run: Run, sets: Mapping[str, FeatureSet]) -> StoredResult:
    """Bring the cohorts up to date, given at least the feature sets that are modelled."""
    key = _key(run, sets)
    if result := run.store.current("match", key):
        return result
    study, people, needs = run.study, run.participants, _needs(run, sets)
    family, at = study.participants.family, partial(run.file.at, "cohorts")
    cohorts = CohortBuilder(
        people, origin_of(people), study.cohorts, study.seed, at, family, needs, run.progress
    ).build()
    settings = {"cohorts": study.cohorts, "family": family}
    inputs = {"participants": fingerprint(_table(run, needs))}
    with run.store.publish(
        "match", key, settings=settings, inputs=inputs, seed=study.seed
    ) as folder:
        for name, table in result_tables(cohorts).items():
            write_table(table, folder / f"{name}.tsv")
    for cohort in cohorts:
        run.say(summary(cohort))
    return run.store.require("match")


def tables_for(run: Run, cohorts: Mapping[str, Cohort], model: Needs) -> dict[str, pd.DataFrame]:
    """Make the cohorts for another study's model, and store nothing.

    Pairs and random test sets are those of the study's own analyses; without any, they are drawn
    from the people who have what the `model` needs. No other cohort asks anything of its people.
    """
    study, people = run.study, run.participants
    needs = {name: model for name, cohort in cohorts.items() if cohort.is_shared}
    if needs and study.analyses:
        own = _needs(run, extract.extract(run, study.modelled))
        needs = {name: own[name] for name in needs}
    family = study.participants.family if any(c.match or c.test for c in cohorts.values()) else None
    at = partial(run.file.at, "cohorts")
    builder = CohortBuilder(
        people, origin_of(people), cohorts, study.seed, at, family, needs, run.progress
    )
    return {name: table.infer_objects() for name, table in result_tables(builder.build()).items()}


def losses(run: Run, analysis: str, sets: Mapping[str, FeatureSet]) -> pd.Series:
    """Return, by id, the first reason of everyone who lacks what this analysis needs."""
    return _own_needs(run, analysis, sets).losses(run.participants)


def _own_needs(run: Run, analysis: str, sets: Mapping[str, FeatureSet]) -> Needs:
    features = {name: sets[name] for name in run.study.features_of(analysis)}
    return Needs(run.study.analyses[analysis].needed_columns, features)


def _needs(run: Run, sets: Mapping[str, FeatureSet]) -> dict[str, Needs]:
    each: dict[str, list[Needs]] = {cohort: [] for cohort in run.study.cohorts}
    for name, analysis in run.study.analyses.items():
        own = replace(_own_needs(run, name, sets), analysis=analysis_name(name))
        target = analysis.target
        classes = [] if run.people_of(analysis)[target].dtype == float else [target]
        each[analysis.cohort].append(replace(own, classes=classes))
        for cohort in set(analysis.test_cohorts) - {analysis.cohort}:
            each[cohort].append(own)
    cohorts = run.study.cohorts.items()
    return {name: Needs.of_cohort(c, each[name], run.participants) for name, c in cohorts}


def _table(run: Run, needs: Mapping[str, Needs]) -> pd.DataFrame:
    """Return the columns whose values the cohorts depend on."""
    used = {column for cohort in run.study.cohorts.values() for column in cohort.columns}
    used |= {column for each in needs.values() for column in each.classes}
    used |= {run.study.participants.family or ""}
    return run.participants[sorted(used & set(run.participants))]


def _key(run: Run, sets: Mapping[str, FeatureSet]) -> str:
    """Of an analysis's columns and features, only who lacks them counts."""
    people, all_needs = run.participants.index, _needs(run, sets)
    absent = {
        name: {person: features.excluded.get(person) for person in people.difference(features.ids)}
        for name, features in sets.items()
    }
    lacking = {
        cohort: [
            needs.classes,
            needs.spared,
            run.participants[needs.columns].isna().loc[:, lambda empty: empty.any()],
            {name: absent[name] for name in needs.features if absent[name]},
            *needs.minor,
        ]
        for cohort, needs in all_needs.items()
    }
    study = run.study
    table = _table(run, all_needs), origin_of(run.participants)
    return method_key("match", study.cohorts, study.participants.family, study.seed, table, lacking)
