"""`fit`: tune, train and test each feature set and the stack."""

import json
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from confrun.data.dataset import Dataset, modelled_parts
from confrun.data.target_tables import stacked_tables, unstacked
from confrun.errors import InputError
from confrun.keys import fingerprint
from confrun.models.folders import model_folders, new_model_folders
from confrun.pipeline import extract, match
from confrun.pipeline.context import Run
from confrun.pipeline.datasets import make_dataset, origin_of
from confrun.pipeline.feature_set import FeatureSet
from confrun.settings.targets import analysis_name, by_analysis, for_each
from confrun.store.methods import method_key
from confrun.store.results import StoredResult
from confrun.tsv import write_table

if TYPE_CHECKING:  # the library is imported only once there is work for it
    from confrun.inference.fits import Fit
    from confrun.models.recipe import Fitted
    from confrun.validation.experiment import Experiment
    from confrun.validation.modality import Modality


def fit(run: Run) -> dict[str, StoredResult]:
    """Bring every analysis up to date, and return the results by analysis."""
    return run.once("fit", lambda: _fit(run))


def datasets(run: Run) -> dict[str, Dataset]:
    """Bring features and cohorts up to date, and gather the people of every target."""
    if not run.study.analyses:
        raise InputError(f"{run.file.name}: there are no `analyses` to fit. Add that section.")
    return run.once(
        "datasets",
        lambda: _datasets(run, extract.extract(run, run.study.modelled), match.match(run)),
    )


def stored_datasets(run: Run) -> dict[str, Dataset]:
    """Do as `datasets` if features and cohorts are up to date, else give none; start no work."""
    sets = extract.stored_sets(run) if run.study.analyses else None
    cohorts = sets and match.current_on(run, sets)
    return _datasets(run, sets, cohorts) if sets and cohorts else {}


def stored(run: Run) -> dict[str, StoredResult | None]:
    """Return each analysis's current result, or None; start no work."""
    known = by_analysis(stored_datasets(run))
    return {
        f"fit/{name}": _current(run, name, known[name]) if known else None
        for name in run.written.settings.analyses
    }


def key(run: Run, members: dict[str, Dataset]) -> str:
    """Hash all that an analysis's fit depends on, or reports."""
    keys = [_key(run, name, dataset) for name, dataset in members.items()]
    return keys[0] if len(keys) == 1 else method_key("fit", keys)


def _key(run: Run, name: str, dataset: Dataset) -> str:
    analysis = run.study.analyses[name]
    signatures = [features.signature for features in dataset.features.values()]
    reported = (analysis, signatures, dataset.people, dataset.dropped, dataset.matched_on)
    return method_key("fit", run.study.seed, modelled_parts(dataset, analysis), *reported)


def experiment_of(run: Run, name: str, everyone: dict[str, Dataset]) -> "Experiment":
    """Return one target's analysis ready to run, made once in a run."""
    from confrun.validation.experiment import make_experiment
    from confrun.validation.joint_sample import joint_sample

    study, place = run.study, run.file.at("analyses", name)
    members = by_analysis(everyone)[analysis_name(name)]
    joint = run.once(
        ("joint", analysis_name(name)),
        lambda: joint_sample([*members.values()], [study.analyses[k].target for k in members]),
    )
    return run.once(
        ("experiment", name),
        lambda: make_experiment(
            name, place, study.analyses[name], study.seed, everyone[name], joint=joint
        ),
    )


def checked_experiments(run: Run, datasets: dict[str, Dataset]) -> list["Experiment"]:
    """Return the experiments, or raise every analysis's problems at once."""
    from confrun.inference.learning_curve import checked_sizes
    from confrun.validation.guards import check

    def checked(name: str) -> "Experiment":
        experiment = experiment_of(run, name, datasets)
        check(datasets[name], run.study.analyses[name], origin_of(run, name), run.note)
        if experiment.analysis.learning_curve:
            checked_sizes(experiment)
        return experiment

    return [*for_each(datasets, checked).values()]


def read_fit(run: Run, name: str) -> "Fit":
    """Return one target's stored fit, as the library takes it."""
    from confrun.inference.fits import Fit
    from confrun.inference.learning_curve import TABLE as CURVE

    result, experiment = fit(run)[analysis_name(name)], experiment_of(run, name, datasets(run))
    target, names = experiment.analysis.target, ("metrics", "leakage", "stack", "tuning")
    named = [table for table in ("selection", "importance") if f"{table}.tsv" in result.files]

    def read() -> tuple[dict[str, Path], dict[str, dict[str, Any]]]:
        folders = model_folders(result.folder / "model")
        whole = {
            "predictions": result.labelled("predictions"),
            "parameters": result.table("parameters", ["value"]),
            **{table: result.table(table) for table in names},
            **({CURVE: result.labelled(CURVE)} if experiment.analysis.learning_curve else {}),
            **{table: result.table(table, ["name"]) for table in named},
        }
        return folders, {k: unstacked(table, folders) for k, table in whole.items()}

    folders, tables = run.once(("fit tables", result.key), read)
    saved = json.loads((folders[target] / "model.json").read_bytes())
    chosen = {features: own["values"] for features, own in saved["features"].items()}
    spent = {features: own.get("adjustment_df", {}) for features, own in saved["features"].items()}
    return Fit(experiment, {k: each[target] for k, each in tables.items()}, chosen, spent)


def _datasets(
    run: Run, features: dict[str, FeatureSet], cohorts: StoredResult
) -> dict[str, Dataset]:
    return for_each(run.study.analyses, lambda name: make_dataset(run, name, features, cohorts))


def _current(run: Run, name: str, members: dict[str, Dataset]) -> StoredResult | None:
    return run.store.current(f"fit/{name}", key(run, members))


def _fit(run: Run) -> dict[str, StoredResult]:
    everyone = datasets(run)
    for name, dataset in everyone.items():
        for cohort, reason, count in dataset.losses.to_numpy():
            run.say(f"{name} leaves out {count:,} of {cohort}: {reason}.")
    analyses = by_analysis(everyone)
    if stale := [own for name, own in analyses.items() if not _current(run, name, own)]:
        _publish(run, checked_experiments(run, {k: v for own in stale for k, v in own.items()}))
        run.checkpoints("bases").keep_only(_basis_keys(run, everyone))
    return {name: run.store.require(f"fit/{name}") for name in analyses}


def _publish(run: Run, experiments: list["Experiment"]) -> None:
    from confrun.inference import fits
    from confrun.validation.modality import is_light

    fitted = {found.experiment.name: (found, final) for found, final in fits.fit(experiments, run)}
    saves: list[tuple[Modality, dict[str, Any], Path]] = []
    with ExitStack() as publishing:
        for name, members in by_analysis(fitted).items():
            own = {member: datasets(run)[member] for member in members}
            inputs: dict[str, str] = {}
            for member, (found, _) in members.items():
                dataset, used = own[member], sorted(found.experiment.final.fold.rows)
                if few := found.experiment.dataset.dropped[len(dataset.dropped) :]:
                    run.say(f"{member} cannot score {len(few):,} of the people: {few[0][2]}.")
                inputs |= {f"extract/{k}": each.digest for k, each in dataset.features.items()}
                people = fingerprint(dataset.people.iloc[used])
                inputs["participants" + member.removeprefix(name)] = people
            settings, seed = run.written.settings.analyses[name], run.study.seed
            draft = run.store.publish(
                f"fit/{name}", key(run, own), settings=settings, inputs=inputs, seed=seed
            )
            saves += _write(run, [*members.values()], publishing.enter_context(draft))
        run.map(_save, saves, "Saving models", light=is_light([task[0] for task in saves]))


def _write(
    run: Run, fitted: list[tuple["Fit", dict[str, "Fitted"]]], folder: Path
) -> list[tuple["Modality", dict[str, Any], Path]]:
    """Write an analysis's tables and its models' descriptions; return the arrays still to save."""
    from confrun.validation.final import final_model
    from confrun.validation.modality import modalities_of
    from confrun.validation.tables import summary

    fits = {found.experiment.analysis.target: found for found, _ in fitted}
    for name, table in stacked_tables({k: found.tables for k, found in fits.items()}).items():
        write_table(table, folder / f"{name}.tsv")
    each = [summary(found.experiment) for found in fits.values()]
    text = json.dumps(each[0] if len(each) == 1 else {"targets": each}, indent=1)
    (folder / "summary.json").write_text(text, "utf-8")
    saves, places = [], new_model_folders(folder / "model", [*fits]).values()
    for (found, final), place in zip(fitted, places, strict=True):
        final_model(found.experiment, final, {}).save(place)
        modalities = modalities_of(found.experiment, run)
        saves += [(each, found.chosen[each.name], place / each.name) for each in modalities]
    return saves


def _save(task: tuple["Modality", dict[str, Any], Path]) -> None:
    from confrun.models.model import save_arrays
    from confrun.validation.final import export

    modality, chosen, folder = task
    save_arrays(export(modality, chosen), folder)


def _basis_keys(run: Run, everyone: dict[str, Dataset]) -> Iterable[str]:
    from confrun.validation.modality import modalities_of

    for name in everyone:
        experiment = experiment_of(run, name, everyone)
        for modality in modalities_of(experiment, run):
            for split in experiment.splits if modality.worth_storing else ():
                yield from (modality.key(split, fold) for fold in split.folds)
