"""The findings of any number of fitted analyses, from a study or from arrays."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from confrun.backend import Backend
from confrun.data.candidates import Candidates
from confrun.data.dataset import CV
from confrun.data.extremes import extreme_counts
from confrun.data.predictions import Predictions, Scores
from confrun.data.visits import are_scans, count_people, family_codes
from confrun.inference import leakage, learning_curve
from confrun.inference.compare import compare_models, compare_sets
from confrun.inference.fits import Fit, people_of
from confrun.inference.people import People
from confrun.inference.permutation import Permutations
from confrun.keys import fingerprint
from confrun.report import binning
from confrun.report.advice import with_advice
from confrun.report.evidence import weights
from confrun.report.evidence.cases import (
    Case,
    Named,
    collect,
    examine,
    rankings_only,
    shown_metrics,
)
from confrun.report.evidence.curve import curve_point
from confrun.report.evidence.selection import selection_tables
from confrun.report.findings import Description, Findings, with_summary
from confrun.report.layouts import Brain, Mesh, layouts_of
from confrun.report.targets import MAX_PICTURED, strength
from confrun.report.wording import remedy
from confrun.settings.inference import Report
from confrun.settings.targets import by_analysis
from confrun.validation.experiment import Experiment
from confrun.validation.guards import extreme_values
from confrun.validation.tables import summary

NULL_BINS = 30


@dataclass(frozen=True, eq=False)
class Evidence:
    """An analysis's results."""

    fit: Fit
    permutations: Permutations | None
    state: str
    """Whether the permutations are `current`, `stale` or `missing`."""
    source: pd.DataFrame
    """The training cohort before matching."""
    private: Collection[str]
    """Columns whose values must not be shown."""
    candidates: Candidates | None = None
    """With `report.screen`, every column of the participant table."""

    @cached_property
    def description(self) -> Description:
        experiment, metrics = self.fit.experiment, self.fit.tables["metrics"]
        analysis, tests = experiment.analysis, experiment.dataset.tests
        main = metrics[
            (metrics["metric"] == experiment.target.main_metric) & metrics["subgroup"].isna()
        ]
        usable = set(main["cohort"][main["value"].notna()])
        named = [name for name in (analysis.cohort, *analysis.test_cohorts) if name in tests]
        cohort = next(iter([name for name in named if name in usable] or named), CV)
        recipe = summary(experiment) | {
            "space": analysis.tune.space,
            "k_fold": bool(experiment.outer) and experiment.outer_labels is not None,
            "calibrates": experiment.recipe.calibrates,
            "subgroups": [*self._subgroups],
        }
        return Description(analysis.target, experiment.target, cohort, recipe, self.state)

    @property
    def strength(self) -> float:
        """How well its best model does, as several targets are ranked."""
        rows, model = self.fit.tables["metrics"], self.description
        main = (rows["cohort"] == model.main_cohort) & (rows["metric"] == model.metric)
        return float(strength(rows[main & rows["subgroup"].isna()]).fillna(-1).max())

    @property
    def scans(self) -> int:
        """How many scans the main cohort's predictions are of; 0 if the rows are people."""
        rows = self.fit.predictions[self.description.main_cohort].rows
        return len(np.unique(rows)) if are_scans(self.fit.experiment.dataset.people.index) else 0

    def cases(self, settings: Report) -> Iterator[Case]:
        """Yield each scored cohort's case."""
        return self._cases(self.fit.predictions, settings)

    def curve(self, settings: Report) -> Iterator[tuple[int, Case]]:
        """Yield the learning curve's training sizes, each with its case."""
        fit, table = self.fit, self.fit.tables.get(learning_curve.TABLE)
        if table is not None:
            for cohort, size, held in learning_curve.points(fit.experiment, table, fit.predictions):
                yield size, next(self._cases({cohort: held}, settings))

    def _cases(self, cohorts: Mapping[str, Predictions], settings: Report) -> Iterator[Case]:
        experiment = self.fit.experiment
        analysis, dataset = experiment.analysis, experiment.dataset
        subset, observed = dataset.train, experiment.training_target
        confounds = dataset.people.iloc[subset.rows][analysis.audited]
        train = People(observed, confounds, experiment.target, subset.families, subset.units)
        for cohort, held in cohorts.items():
            yield Case(
                experiment.name,
                cohort,
                people_of(experiment, cohort, held),
                {name: self._checked(name, cohort, scores) for name, scores in held.models.items()},
                self._subgroups.iloc[held.rows],
                settings,
                experiment.seed,
                source=self._source,
                train=None if cohort == CV else train,
                corrected=[*analysis.removed, *analysis.adjust_for],
                private=self.private,
                candidates=self._unnamed,
                brief=experiment.joint is not None,
                target=analysis.target,
            )

    def tables(self) -> Named:
        """Yield the analysis's rows of the tables that need no test."""
        parts = [*self._fit_tables(), *self._null_tables(), *selection_tables(self.fit)]
        return ((name, rows.assign(analysis=self.fit.experiment.name)) for name, rows in parts)

    @cached_property
    def _unnamed(self) -> Candidates | None:
        analysis, dataset = self.fit.experiment.analysis, self.fit.experiment.dataset
        features = (name for each in dataset.features.values() for name in each.names)
        named = [*analysis.needed_columns, *self.private]
        return self.candidates and self.candidates.without(named, features)

    @cached_property
    def _subgroups(self) -> pd.DataFrame:
        experiment = self.fit.experiment
        shown = [name for name in experiment.analysis.subgroups if name not in self.private]
        return experiment.dataset.people[shown]

    @cached_property
    def _source(self) -> People:
        """With the raw target."""
        experiment, people = self.fit.experiment, self.source
        analysis, family, target = experiment.analysis, experiment.dataset.family, experiment.target
        if target.levels:  # matching may have left a third class behind
            people = people[people[analysis.target].isin(target.levels)]
        families = family_codes(people, family)
        observed = target.encode(people[analysis.target])
        return People(observed, people.reindex(columns=analysis.audited), target, families)

    def _checked(self, model: str, cohort: str, scores: Scores) -> Scores:
        """Return the scores to test, with the checks' findings and what the remedies spent."""
        experiment, checks, refitted = self.fit.experiment, self.fit.tables["leakage"], None
        if model != "stack" and not experiment.analysis.adjust_for:
            scores = replace(scores, score=experiment.recipe.learner.additive(scores.score))
        if self.permutations:
            tests = self.permutations.pvalues
            keys = [tests[key] for key in ("features", "cohort", "metric", "null", "shuffled")]
            p = dict(zip(zip(*keys, strict=True), tests["p"], strict=True))
            refitted = p.get((model, cohort, self.description.metric, "confound", "train"))
        leaks = any(checks["leaks"].to_numpy()[checks["features"].to_numpy() == model])
        return replace(
            scores, leaks=leaks, confound_p=refitted, remedy_df=self.fit.remedy_df(model)
        )

    def _fit_tables(self) -> Named:
        experiment, tables = self.fit.experiment, self.fit.tables
        recipe = summary(experiment)
        facts = {key: recipe[key] for key in ("cohort", "target", "model", "train_n")}
        yield "analyses", pd.DataFrame([facts | {"remedy": remedy(recipe)}])
        yield "metrics", shown_metrics(tables["metrics"], self._subgroups)
        yield "leakage", tables["leakage"].astype({"leaks": bool}).assign(alpha=leakage.ALPHA)
        if "importance" in tables:
            yield "importance", tables["importance"]
        yield "unscored", experiment.dataset.losses
        yield "unadjusted", _unadjusted(experiment)
        extremes = extreme_values(experiment.dataset.people, experiment.analysis)
        yield "extremes", extreme_counts(extremes)
        final = {
            name: tables[name][tables[name]["split"] == experiment.final.name].drop(columns="split")
            for name in ("parameters", "stack", "tuning")
        }
        yield "parameters", final["parameters"]
        yield "stack", final["stack"][final["stack"]["features"].isin(experiment.dataset.features)]
        if experiment.joint is None:
            yield "search", _trials(final["tuning"])

    def _null_tables(self) -> Named:
        if self.permutations is None:
            return
        tests, draws, model = self.permutations.pvalues, self.permutations.draws, self.description
        yield "pvalues", tests
        main = tests[(tests["cohort"] == model.main_cohort) & (tests["metric"] == model.metric)]
        if len(main := main.dropna(subset="p")) and self.fit.experiment.joint is None:
            # A few wild draws would otherwise squeeze all the others into one bin.
            values = np.array(draws[main.index])
            low = np.nanquantile(values, 0.005)
            values = np.maximum(values, low - (np.nanmax(values) - low) / 2)
            width = binning.bin_width(np.append(values, main["observed"]), 2 * NULL_BINS)
            rows = main[["features", "cohort", "metric", "null", "observed"]]
            for (_, row), null in zip(rows.iterrows(), values, strict=True):
                step = _grain(null, width)
                bins = binning.histogram(null, step)
                yield "null_histograms", pd.DataFrame(dict(row) | dict(bins.items()))


def _unadjusted(experiment: Experiment) -> pd.DataFrame:
    """Count the people who were scored by a model that had met no one of their level."""
    dataset = experiment.dataset
    sides = {CV: [(split.fold.train, split.fold.test) for split in experiment.outer]}
    sides |= {name: [(dataset.train.rows, test.rows)] for name, test in dataset.tests.items()}
    rows = []
    for name, column in experiment.adjusted.select_dtypes("category").items():
        for cohort, splits in sides.items():
            unseen = [row for a, b in splits for row in b[~column.iloc[b].isin(column.iloc[a])]]
            if unseen:
                rows.append((cohort, name, count_people(column.index[unseen])))
    return pd.DataFrame(rows, columns=["cohort", "column", "n"])


def _grain(values: np.ndarray, width: float) -> float:
    """Widen bins to a whole number of steps of a metric that moves in steps, as accuracy does."""
    steps = np.diff(np.unique(values[np.isfinite(values)].round(9)))
    step = float(np.median(steps)) if len(steps) else 0
    return step * np.ceil(width / step) if step > width / 5 else width


def _trials(tuning: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each numeric hyperparameter of each trial that used every fold."""
    whole = tuning[tuning["folds"] == tuning["folds"].max()].dropna(subset="loss")
    fixed: list[Any] = ["features", "round", "trial", "loss", "chosen"]
    tuned = whole.drop(columns=[*fixed, "folds"]).select_dtypes("number").columns
    return whole.melt(fixed, list(tuned), "parameter").dropna(subset="value")


def findings_of(
    title: str,
    analyses: Mapping[str, Evidence],
    descriptions: Iterable[tuple[str, pd.DataFrame]],
    settings: Report,
    backend: Backend,
    meshes: Mapping[str, Mesh] | None = None,
    **facts: Any,
) -> Findings:
    """Run the bias tests and gather the rest; `facts` are the other fields of `Findings`."""
    pictured = _pictured(analyses)
    cases = [
        replace(case, pictured=name in pictured)
        for name, each in analyses.items()
        for case in each.cases(settings)
    ]
    tasks: list[Case | list[Case]] = [*cases, *_comparable(cases)]
    parts = [part for found in backend.map(_test, tasks, "bias tests") for part in found]
    parts += [part for each in analyses.values() for part in each.tables()]
    if curve := [point for each in analyses.values() for point in each.curve(settings)]:
        parts += [p for found in backend.map(curve_point, curve, "learning curves") for p in found]
    parts += descriptions
    datasets = [each.fit.experiment.dataset for each in analyses.values()]
    sets = {name: features for dataset in datasets for name, features in dataset.features.items()}
    nulls = {name: each.permutations for name, each in pictured.items() if each.permutations}
    brains = {}
    for name, features in sets.items():
        tables = {k: found.weights[name] for k, found in nulls.items() if name in found.weights}
        parts += weights.weight_tables(name, features, tables)
        shuffled = {k: each.fit.tables.get("importance") for k, each in pictured.items()}
        maps = weights.maps_of(tables), weights.importance_maps(name, features, shuffled)
        if any(maps):
            brains[name] = Brain(layouts_of(features, meshes), *maps)
    findings = Findings(
        title,
        {k: replace(each.description, pictured=k in pictured) for k, each in analyses.items()},
        collect(parts, settings),
        settings.alpha,
        settings.negligible,
        words=settings.words,
        points=settings.points,
        families=any(dataset.family for dataset in datasets),
        scans={name: each.scans for name, each in analyses.items() if each.scans},
        brains=brains,
        **facts,
    )
    return with_advice(with_summary(findings))


def _pictured(analyses: Mapping[str, Evidence]) -> dict[str, Evidence]:
    """Keep each analysis's only target, or its best few."""
    return {
        name: analyses[name]
        for members in by_analysis(analyses).values()
        for name in sorted(members, key=lambda k: -analyses[k].strength)[:MAX_PICTURED]
    }


def _test(task: Case | Sequence[Case]) -> Named:
    return [*examine(task), *_compare_sets(task)] if isinstance(task, Case) else _compare(task)


def _compare_sets(case: Case) -> Named:
    if len(case.models) > 1:
        table = compare_sets(case.people, case.models, case.seed)
        table = rankings_only(table, "measure") if case.people.new_sites else table
        yield "comparisons", table.assign(analysis=case.analysis, cohort=case.cohort)


def _comparable(cases: Iterable[Case]) -> list[list[Case]]:
    """Group the cases that share their people, target values and folds."""
    groups: dict[str, list[Case]] = {}
    for case in cases:
        people = case.people
        key = fingerprint(
            case.cohort, people.confounds.index, people.target, people.kind.levels, people.folds
        )
        groups.setdefault(key, []).append(case)
    return [group for group in groups.values() if len(group) > 1]


def _compare(cases: Sequence[Case]) -> list[tuple[str, pd.DataFrame]]:
    """Compare each feature set's model with the same set's in every other analysis."""
    first = cases[0]
    confounds = {name: c for case in cases for name, c in case.people.confounds.items()}
    people = replace(first.people, confounds=pd.DataFrame(confounds, first.people.confounds.index))
    named = {f"{c.analysis}/{name}": (c, name) for c in cases for name in c.models}
    models = {key: case.models[name] for key, (case, name) in named.items()}
    pairs = [
        (f"{b.analysis}/{name}", f"{a.analysis}/{name}")
        for a, b in combinations(cases, 2)
        for name in a.models
        if name in b.models
    ]
    if not pairs:
        return []
    settings = first.settings
    table = compare_models(
        people, models, pairs, source=first.source, alpha=settings.alpha, draws=settings.draws,
        seed=first.seed,
    )  # fmt: skip
    if any(case.people.new_sites for case in cases):
        table = rankings_only(table, "measure").copy()
    table["features"] = [named[key][1] for key in table["a"]]
    table[["a", "b"]] = table[["a", "b"]].map(lambda key: named[key][0].analysis)
    return [("comparisons", table.assign(cohort=first.cohort))]
