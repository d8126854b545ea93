"""`permute`: permutation nulls and the weights of linear models."""

from typing import TYPE_CHECKING

import numpy as np

from confrun.data.dataset import Dataset
from confrun.data.target_tables import rows_of_target
from confrun.pipeline import fit
from confrun.pipeline.context import Run
from confrun.settings.targets import among_many, by_analysis, folders_of, is_member
from confrun.store.methods import method_key
from confrun.store.results import StoredResult
from confrun.tsv import write_table

if TYPE_CHECKING:
    from confrun.inference.permutation import Permutations


def permute(run: Run) -> dict[str, StoredResult]:
    """Bring every analysis's nulls and weights up to date, and return them by analysis."""
    fits = fit.fit(run)
    for name, result in current(run).items():
        if result is None:
            _publish(run, name, fits[name])
    run.store.prune_checkpoints(fits)
    return {name: run.store.require(f"permute/{name}") for name in fits}


def current(run: Run) -> dict[str, StoredResult | None]:
    """Return each analysis's permutations if they are up to date; start none."""
    return {name: _current(run, name, own) for name, own in by_analysis(fit.datasets(run)).items()}


def stored(run: Run) -> dict[str, StoredResult | None]:
    """Do as `current`, by store name and without bringing any earlier stage up to date."""
    known = by_analysis(fit.stored_datasets(run))
    return {
        f"permute/{name}": _current(run, name, known[name]) if known else None
        for name in run.written.settings.analyses
    }


def read_permutations(run: Run, result: StoredResult, name: str) -> "Permutations":
    """Return one target's stored permutations; for one of many, without its weights."""
    from confrun.inference.permutation import Permutations

    table = run.once(("pvalues", result.key), lambda: result.table("pvalues"))
    target = run.study.analyses[name].target
    own = (table["target"] == target).to_numpy()
    having = [k for k in run.study.features_of(name) if f"weights/{k}.tsv" in result.files]
    few = target not in among_many(run.study.analyses) or not is_member(name)
    weights = {k: rows_of_target(result.table(f"weights/{k}"), target) for k in having if few}
    pvalues = table[own].drop(columns="target").reset_index(drop=True)
    return Permutations(pvalues, result.array("draws")[own], weights)


def _current(run: Run, name: str, members: dict[str, Dataset]) -> StoredResult | None:
    return run.store.current(f"permute/{name}", _key(run, name, fit.key(run, members)))


def _key(run: Run, name: str, fit_key: str) -> str:
    """Alpha counts only through the number of draws that it calls for."""
    study, targets = run.study, len(by_analysis(run.study.analyses)[name])
    return method_key(
        "permute", fit_key, study.permute, study.permute.looks(study.report.alpha, targets)
    )


def _publish(run: Run, name: str, fitted: StoredResult) -> None:
    from confrun.inference import permutation
    from confrun.inference.weights import weight_maps

    settings, members = run.study.permute, by_analysis(fit.datasets(run))[name]
    fits = {run.study.analyses[member].target: fit.read_fit(run, member) for member in members}
    tested = permutation.permute_all([*fits.values()], settings, run, run.study.report.alpha)
    found = dict(zip(fits, tested, strict=True))
    sets, places = next(iter(members.values())).features, folders_of(fits)
    record = {"settings": settings, "inputs": {f"fit/{name}": fitted.key}, "seed": run.study.seed}
    with run.store.publish(f"permute/{name}", _key(run, name, fitted.key), **record) as folder:  # type: ignore[arg-type]
        whole = permutation.Permutations.of_targets(found)
        write_table(whole.pvalues, folder / "pvalues.tsv")
        np.save(folder / "draws.npy", whole.draws)
        for features, table in whole.weights.items():
            write_table(table, folder / "weights" / f"{features}.tsv")
        for target, own in found.items():
            for features, table in own.weights.items():
                for column, image in weight_maps(sets[features], table):
                    (place := folder / "weights" / places[target]).mkdir(exist_ok=True)
                    image.to_filename(place / f"{features}_{column}.nii.gz")
