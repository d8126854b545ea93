"""`report`: the bias tests, tables, figures, Methods text and page of a study."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pandas as pd

from confrun.config.disclosed import disclosed
from confrun.data.candidates import Candidates
from confrun.data.dataset import Dataset
from confrun.errors import InputError
from confrun.extraction.candidates import read_candidates
from confrun.extraction.participants import WITHOUT_ID
from confrun.pipeline import extract, fit, match, permute
from confrun.pipeline.context import Run
from confrun.pipeline.feature_set import FeatureSet
from confrun.settings.targets import among_many, analysis_name, by_analysis
from confrun.store.methods import method_key
from confrun.store.results import StoredResult

if TYPE_CHECKING:
    from confrun.report.findings import Findings

NAME = "report"


def report(run: Run) -> StoredResult:
    """Bring the fits and then the report up to date. It uses permutations, but starts none."""
    fits, nulls = fit.fit(run), permute.current(run)
    key = _key(run, fit.datasets(run), fits, match.match(run), nulls)
    if result := run.store.current(NAME, key):
        return result
    from confrun.report.figures.canvas import render
    from confrun.report.page import write_report

    findings, settings = _findings(run, fits, nulls), run.study.report.numbers
    inputs = {f"fit/{name}": result.key for name, result in fits.items()}
    with run.store.publish(
        NAME, key, settings=settings, inputs=inputs, seed=run.study.seed
    ) as folder:
        write_report(findings, folder, lambda plots: run.map(render, plots, "figures"))
    return run.store.require(NAME)


def stored(run: Run) -> dict[str, StoredResult | None]:
    """Return the report if it is current; start no work."""
    datasets, cohorts = fit.stored_datasets(run), match.stored(run)["match"]
    fits = {name.removeprefix("fit/"): found for name, found in fit.stored(run).items() if found}
    if not (datasets and cohorts and len(fits) == len(by_analysis(datasets))):
        return {NAME: None}
    nulls = {name.removeprefix("permute/"): found for name, found in permute.stored(run).items()}
    return {NAME: run.store.current(NAME, _key(run, datasets, fits, cohorts, nulls))}


def _findings(
    run: Run, fits: Mapping[str, StoredResult], nulls: Mapping[str, StoredResult | None]
) -> "Findings":
    from confrun.io.images.meshes import read_meshes
    from confrun.report.evidence.cohorts import Population, private_columns
    from confrun.report.evidence.study import Evidence, findings_of

    study, datasets, cohorts = run.study, fit.datasets(run), match.match(run)
    extracted = extract.extract(run, study.modelled)
    sets = {name: extracted[name] for dataset in datasets.values() for name in dataset.features}
    population = Population(
        run.participants,
        [(each, run.people_of(each)[each.target]) for each in study.analyses.values()],
        study.cohorts,
        {name: cohorts.table(name) for name in ("members", "flow", "pairs", "unmatched")},
        private_columns(run.participants, study.participants.family, study.participants.id),
        among_many(study.analyses),
        study.participants.family,
    )
    analyses = {}
    for name, analysis in study.analyses.items():
        source = run.people_of(analysis).loc[population.before_matching(analysis.cohort)]
        source = source.drop(match.losses(run, name, sets).index, errors="ignore")
        found = nulls[analysis_name(name)]
        drawn = permute.read_permutations(run, found, name) if found else None
        analyses[name] = Evidence(
            fit.read_fit(run, name),
            drawn,
            _state(run, analysis_name(name), found),
            source,
            population.private,
            _candidates(run, datasets),
        )
    flags = pd.DataFrame([{"features": name} | each.counts() for name, each in sets.items()])
    design = {
        "cohorts": population.designs(),
        **disclosures(run, sets),
        **study.permute.design,
        "seed": study.seed,
        "versions": {name: result.manifest["versions"] for name, result in fits.items()},
    }
    descriptions = [*population.descriptions(study.report.describe), ("flags", flags)]
    title = study.title or run.file.stem
    return findings_of(
        title, analyses, descriptions, study.report, run, read_meshes(_surfaces(run)),
        simulated=study.simulated, design=design, study=True,
    )  # fmt: skip


def disclosures(run: Run, sets: Iterable[str]) -> dict[str, Any]:
    """Return what the Methods say of the participant table, and of how these sets were made."""
    return disclosed(run.study, sets, run.participants.attrs.get(WITHOUT_ID, 0))


def _surfaces(run: Run) -> list[Path]:
    paths = [*map(run.file.resolve, run.study.report.surfaces or ())]
    if absent := [path for path in paths if not path.is_file()]:
        raise InputError(f"{run.file.at('report', 'surfaces')}: there is no file {absent[0]}.")
    return paths


def _candidates(run: Run, datasets: Mapping[str, Dataset]) -> Candidates | None:
    def read() -> Candidates:
        own = [{n for f in each.features.values() for n in f.names} for each in datasets.values()]
        return read_candidates(run.file, run.participants, set.intersection(*own))

    return run.once("candidates", read) if run.study.report.screen else None


def _state(run: Run, name: str, current: StoredResult | None) -> str:
    return "current" if current else "stale" if run.store.open(f"permute/{name}") else "missing"


def _key(
    run: Run,
    datasets: Mapping[str, Dataset],
    fits: Mapping[str, StoredResult],
    cohorts: StoredResult,
    nulls: Mapping[str, StoredResult | None],
) -> str:
    study = run.study
    shown = {column for dataset in datasets.values() for column in dataset.people}
    shown |= {*study.report.describe}
    screened = _candidates(run, datasets)
    return method_key(
        "report",
        {name: [found.key, found.manifest["versions"]] for name, found in fits.items()},
        {
            name: cast(FeatureSet, sets).result.key
            for own in datasets.values()
            for name, sets in own.features.items()
        },
        cohorts.key,
        [found.key if found else _state(run, name, found) for name, found in nulls.items()],
        run.participants[sorted(shown & set(run.participants))],
        study.report,
        study.title or run.file.stem,
        study.simulated,
        disclosures(run, study.modelled),
        screened and vars(screened),
        [*map(run.store.digest, _surfaces(run))],
    )
