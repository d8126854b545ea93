"""Permutation importance: how far AUC or r falls when a part of the brain is shuffled.

Only held-out people are shuffled, among those whom one model scores, and the models stay as they
were fitted. The shuffle comes after the column steps, so that a correction is never applied to one
person's features with another's confounds.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np
import pandas as pd

from confrun.backend import Backend
from confrun.data.anatomy import MIDLINE, regions_of, vertices_of
from confrun.data.dataset import CV, Features
from confrun.data.predictions import Predictions, Scores
from confrun.data.splits import Fold, Split
from confrun.models.adjustment import learn_terms, terms_of
from confrun.models.combine import applied
from confrun.models.recipe import Fitted
from confrun.models.saved import part_of
from confrun.preprocessing.basis import remainder
from confrun.seeds import generator
from confrun.validation.cross_validation import Fits
from confrun.validation.experiment import Experiment
from confrun.validation.final import export_fold
from confrun.validation.modality import Modality, SplitBases, modalities_of

SHUFFLES = 10
CUBE_MM = 24
MAX_PARTS = 2_000
BATCH_CELLS = 4e6
COLUMNS = "features cohort metric unit name count value sd"


def parts_of(features: Features) -> tuple[str, dict[str, np.ndarray]]:
    """Return the kind of part that is shuffled together, and each part's columns."""
    if (regions := features.regions) is not None:
        unit = "network" if "network" in regions else "region"
        ends = [
            regions[unit].fillna("none").to_numpy()[e] for e in np.tril_indices(len(regions), -1)
        ]
        names = dict.fromkeys(regions[unit].fillna("none"))
        return unit, {k: np.flatnonzero((ends[0] == k) | (ends[1] == k)) for k in names}
    if features.kind in ("voxels", "task", "surface"):
        vertices = vertices_of(features.names)
        unit = "cube" if vertices is None else "structure"
        labels = _cubes(features) if vertices is None else vertices["structure"]
    else:
        table = regions_of(features.names)
        sides = table["hemisphere"].where(table["hemisphere"] != MIDLINE)
        unit, labels = "region", (sides + " ").fillna("") + table["region"]
    return unit, labels.groupby(labels, sort=False).indices


def _cubes(features: Features) -> pd.Series:
    """Name each voxel's cube by its centre, in mm."""
    from nibabel.affines import apply_affine

    image = features.to_image(np.arange(1, features.count + 1))
    assert image is not None
    numbers = np.asarray(image.dataobj).astype(int)
    places = apply_affine(image.affine, np.argwhere(numbers))[np.argsort(numbers[numbers > 0])]
    centres = ((places // CUBE_MM + 0.5) * CUBE_MM).astype(int)
    cubes, which = np.unique(centres, axis=0, return_inverse=True)
    return pd.Series(np.array([f"x{x}_y{y}_z{z}" for x, y, z in cubes])[which])


def importance_tables(
    experiments: Sequence[Experiment], fitted: Sequence[Fits], backend: Backend
) -> list[dict[str, pd.DataFrame]]:
    """Return each experiment's `importance`, if it asks for one."""
    asked = {e: fits for e, fits in zip(experiments, fitted, strict=True) if e.analysis.importance}
    modalities = [each for experiment in asked for each in modalities_of(experiment, backend)]
    parts = {each: parts_of(each.features) for each in modalities}
    tasks = [
        (each, split, people, asked[each.experiment][split][each.name], [*columns.values()])
        for each, (_, columns) in parts.items()
        if len(columns) <= MAX_PARTS
        for split, people in _scored(each.experiment)[1].items()
    ]
    scores: dict[Modality, list[np.ndarray]] = {each: [] for each in modalities}
    for task, found in zip(tasks, backend.map(_shuffled_scores, tasks, "Importance"), strict=True):
        scores[task[0]].append(found)
    return [
        {"importance": _table(each, asked[each], parts, scores)} if each in asked else {}
        for each in experiments
    ]


def _scored(experiment: Experiment) -> tuple[str, dict[Split, np.ndarray]]:
    """Return the main test cohort, or else the first repeat, with each split's people."""
    tests = experiment.dataset.tests
    named = (experiment.analysis.cohort, *experiment.analysis.test_cohorts)
    if cohort := next((name for name in named if name in tests), None):
        return cohort, {experiment.final: tests[cohort].rows}
    return CV, {split: split.fold.test for split in experiment.first_repeat}


def _table(
    experiment: Experiment,
    fits: Fits,
    parts: Mapping[Modality, tuple[str, dict[str, np.ndarray]]],
    scores: Mapping[Modality, list[np.ndarray]],
) -> pd.DataFrame:
    (cohort, scored), rows = _scored(experiment), []
    modalities = [each for each in parts if each.experiment is experiment]
    for modality in filter(scores.get, modalities):
        unit, columns = parts[modality]
        sizes = {part: len(each) for part, each in columns.items()}
        falls = _falls(experiment, cohort, scored, scores[modality], sizes)
        rows.append(falls.assign(features=modality.name, unit=unit))
    if experiment.analysis.stack:
        stacks = [
            _stack_scores(experiment, split, people, fits[split])
            for split, people in scored.items()
        ]
        sizes = {each.name: each.features.count for each in modalities}
        falls = _falls(experiment, cohort, scored, stacks, sizes)
        rows.append(falls.assign(features="stack", unit="feature set"))
    table = pd.concat(rows, ignore_index=True) if rows else pd.DataFrame()
    table = table.assign(cohort=cohort, metric=experiment.target.main_metric)
    return table.reindex(columns=COLUMNS.split())


def shuffles(experiment: Experiment, split: Split, people: int) -> np.ndarray:
    """Return (shuffles, people) orders, which all parts share."""
    stream = generator(experiment.seed, f"importance/{split.name}")
    return np.array([stream.permutation(people) for _ in range(SHUFFLES)])


def _shuffled_scores(
    task: tuple[Modality, Split, np.ndarray, Fitted, Sequence[np.ndarray]],
) -> np.ndarray:
    """Return the scores (people, 1 + parts x shuffles): as they are, then under each shuffle."""
    modality, split, people, fitted, parts = task
    experiment, orders = modality.experiment, shuffles(modality.experiment, split, len(people))
    folds = [*split.members.values()] or [split.fold]
    score = sum(_of_fold(modality, split, f, people, fitted, parts, orders) for f in folds) / len(
        folds
    )
    assert isinstance(score, np.ndarray)
    if fitted.slopes is not None:
        confounds, curved = experiment.adjusted, experiment.analysis.curved
        terms = terms_of(learn_terms(confounds.iloc[split.fold.train], curved), confounds)[0]
        score -= np.tensordot(terms[people], fitted.slopes, 1)
        if not experiment.target.classes:
            score = _combined(np.asarray(fitted.coefficients), score)
    return score


def _of_fold(
    modality: Modality,
    split: Split,
    fold: Fold,
    people: np.ndarray,
    fitted: Fitted,
    parts: Sequence[np.ndarray],
    orders: np.ndarray,
) -> np.ndarray:
    recipe, arrays = modality.recipe, export_fold(modality, split, fold, fitted.chosen)
    rows, projection = np.searchsorted(fold.test, people), arrays.get("projection")
    blocks = modality.fixed_columns(arrays.get("reference")).blocks(fold)
    x = np.hstack([block.values[len(fold.train) + rows] for block in blocks])
    inputs, norms = x if projection is None else x @ projection.T, np.sum(x**2, axis=1)
    model, late = part_of("model", arrays), np.zeros_like(inputs)
    if recipe.preparation.correct_after:
        late = (SplitBases(modality, split)(fold).test - modality.basis(split, fold)[0].test)[rows]
    multiplier = recipe.learner.multiplier(model, inputs.shape[1])
    product = (inputs + late) @ multiplier

    def versions() -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        yield inputs, norms, product
        for columns in parts:
            own = x[:, columns]
            size = np.sum(own**2, axis=1)
            if projection is None:
                for order in orders:
                    (changed := x.copy())[:, columns] = own[order]
                    yield changed, norms + size[order] - size, product
                continue
            share = own @ projection[:, columns].T
            whole_and_part = (inputs, share), (norms, size), (product, share @ multiplier)
            rests = [(whole - part, part) for whole, part in whole_and_part]
            for order in orders:
                changed, lengths, multiplied = (rest + part[order] for rest, part in rests)
                yield changed, lengths, multiplied

    scores, each = [], versions()
    while batch := [*islice(each, max(int(BATCH_CELLS // inputs.size), 1))]:
        test, lengths, multiplied = map(np.concatenate, zip(*batch, strict=True))
        outside = np.zeros(len(test))
        if projection is not None and not recipe.preparation.project:
            outside = remainder(lengths, test)
        test = (test.reshape(len(batch), *late.shape) + late).reshape(test.shape)
        known = model | ({"product": multiplied} if multiplied.size else {})
        found = recipe.learner.apply(known, fitted.chosen, test, outside)
        scores.append(found.reshape(len(batch), len(people), *found.shape[1:]))
    return np.concatenate(scores).swapaxes(0, 1)


def _stack_scores(
    experiment: Experiment, split: Split, people: np.ndarray, fits: Mapping[str, Fitted]
) -> np.ndarray:
    """Do the same for a stack, whose parts are the feature sets."""
    rows, orders = (
        np.searchsorted(split.fold.test, people),
        shuffles(experiment, split, len(people)),
    )
    values = {name: fits[name].value[rows] for name in experiment.dataset.features}
    inputs = (
        np.hstack(
            [own, *(own[order] if name == part else own for part in values for order in orders)]
        )
        for name, own in values.items()
    )
    return _combined(np.asarray(fits["stack"].coefficients), *inputs)


def _combined(coefficients: np.ndarray, *scores: np.ndarray) -> np.ndarray:
    return applied(np.repeat(coefficients, scores[0].shape[1], axis=0), *scores)


def _falls(
    experiment: Experiment,
    cohort: str,
    scored: Mapping[Split, np.ndarray],
    scores: Sequence[np.ndarray],
    sizes: Mapping[str, int],
) -> pd.DataFrame:
    """Return `name count value sd`: the fall's mean and SD over the shuffles, the largest first."""
    observed = [
        experiment.targets.of(split.fold)[1][np.searchsorted(split.fold.test, people)]
        for split, people in scored.items()
    ]
    folds = np.repeat(np.arange(len(scored)), [*map(len, observed)]) if cohort == CV else None
    target, score = experiment.target, np.concatenate(scores)
    uncalled = np.zeros(score.shape[:2]) if target.classes else None  # AUC needs no decision
    model = Scores(target.ranking(score), score if target.classes else None, uncalled)
    held = Predictions(np.concatenate([*scored.values()]), np.vstack(observed), {"": model}, folds)
    (values,) = experiment.by_site(cohort, held).metrics([target.main_metric])
    falls = values[0] - values[1:].reshape(len(sizes), SHUFFLES)
    table = {"name": [*sizes], "count": [*sizes.values()], "value": falls.mean(axis=1)}
    return pd.DataFrame(table | {"sd": falls.std(axis=1)}).sort_values(
        "value", ascending=False, kind="stable"
    )
