"""`cross_validate`: one analysis on arrays or frames, by the code that a study's stages call."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from confrun.api import inputs
from confrun.api.candidates import candidates_of
from confrun.api.inputs import GROUPS, PAIRS
from confrun.api.result import Result
from confrun.api.scans import Scans
from confrun.backend import Backend
from confrun.data.dataset import Dataset, Subset, not_independent, subset_of
from confrun.data.missing import MAX_MISSING, TOO_MANY
from confrun.data.repeats import repeat_numbers
from confrun.data.splits import Fold
from confrun.data.visits import are_scans, changes, one_scan_each, person_ids
from confrun.errors import InputError, closest, located, some
from confrun.inference.fits import fit
from confrun.settings.analyses import MAX_REPEATS, Analysis, EstimatorAnalysis
from confrun.threads import one_thread
from confrun.validation import guards
from confrun.validation.experiment import MAX_OUTER_FOLDS, Experiment, apart, make_experiment
from confrun.validation.joint_sample import joint_sample

TEST = "test"
MIN_SITE = 10


def cross_validate(
    X: Any,
    y: Any,
    *,
    covariates: pd.DataFrame | None = None,
    groups: Any = None,
    pairs: Any = None,
    visit: Any = None,
    cv: Any = None,
    model: Any = None,
    types: Mapping[str, str] | None = None,
    accept: Sequence[str] = (),
    seed: int = 0,
    **keys: Any,
) -> Result:
    """Tune, train and test a model, with every step learned inside the folds.

    Frames and series are joined by their index, the participant id. Whoever lacks something that
    the analysis needs is left out with a warning, and listed in the table `exclusions`. NaN in
    the features is imputed; first a feature, then a person, with over a fifth missing is left out.

    Parameters
    ----------
    X
        Features, people x features: an array, a memory map or a frame. A dict of them gives each
        modality a model of its own, and `stack=True` combines these.
    y
        The target: a number, or classes. Whole numbers are classes if `model` is a classifier.
        A frame or a 2-D array holds several, each with its own people and tuning.
    covariates
        The columns that the other keys name: confounds, sites, subgroups.
    groups
        Each person's family. Relatives never straddle a split or a fold. With
        `LeaveOneGroupOut` the groups may be sites instead.
    pairs
        Each person's matched pair, as `confrun.match` gives it. Pairs stay whole too.
    visit
        Where the index repeats, what tells a person's scans apart: a column's name, or its
        values. An index of person and visit needs none. A person stays whole, and a frame with a
        row for each person is joined onto all of their scans.
    cv
        A number of outer folds (default 10), a column whose levels are left out in turn, a
        scikit-learn splitter, or (train, test) pairs of row numbers. One pair is a hold-out.
        Splits that hold people out again count as `repeats`.
    model
        `"ridge"`, `"logistic"`, `"svm"`, `"cpm"`, or an estimator in scikit-learn's style. An
        object gets no default steps, and keeps its own `predict` and `predict_proba`.
    types
        `"number"` or `"category"`, for columns of whole numbers that could be either.
    accept
        Columns that a guard should let pass.
    seed
        Fixes every fold and shuffle.
    **keys
        Any other key of an analysis: `confounds`, `correct_for`, `batch`, `tune`, `stack`, ...

    Returns
    -------
    Result
        Its tables, permutations and report. Nothing is written.

    Examples
    --------
    >>> result = cross_validate(X, people.age, covariates=people, confounds=["tiv", "site"])
    >>> result.table("verdicts")
    """
    if named := keys.keys() & {"cohort", "test_on", "score_unmatched"}:
        raise InputError(
            f"{some(sorted(named))}: cohorts belong to a study. Select the rows, and give `cv`."
        )
    scans = Scans([X, y, covariates, groups, pairs], visit)
    X, (y, covariates, groups, pairs) = (
        scans.features(X),
        map(scans.indexed, (y, covariates, groups, pairs)),
    )
    splits = None
    if isinstance(cv, int | np.integer | str):
        keys = keys | {"outer_folds": cv}
    targets, backend = inputs.targets_of(y), Backend()
    members = inputs.analyses_of(targets, model, keys)
    given = inputs.joined(X, covariates, {**targets, GROUPS: groups, PAIRS: pairs})
    if unknown := (types or {}).keys() - set(given.table):
        raise InputError(f"types: there is no column {some(unknown)}.")
    if not isinstance(cv, int | np.integer | str | None):
        indexes = [
            v.index for v in (y, covariates, groups) if isinstance(v, pd.Series | pd.DataFrame)
        ]
        by_row = not hasattr(cv, "split") or hasattr(cv, "test_fold")
        if by_row and not all(map(given.table.index.equals, indexes)):
            raise InputError(
                "cv: the arguments' indexes differ, so it is unclear whose the row numbers are. "
                "Give all of them the same people, in one order."
            )
        splits = _splits(cv, given, [*members.values()], scans.persons)
        if _are_sites(given.table.get(GROUPS), splits):
            del given.table[GROUPS]
    with one_thread():
        experiments = experiments_of(given, members, splits, types or {}, seed, backend)
        guard(experiments, given.features, accept, backend.note)
        fits = [found for found, _ in fit(experiments, backend)]
    for found in fits:
        metrics, main = found.tables["metrics"], found.experiment.target.main_metric
        if metrics["value"][metrics["metric"] == main].isna().all():
            backend.note(
                f"cv: `{main}` is taken within each test fold, and none has people enough."
            )
    others = partial(candidates_of, given.table, experiments[0].dataset, types or {}, accept)
    return Result(fits, given.table, backend, others, scans.restored)


def experiments_of(
    given: inputs.Inputs,
    members: Mapping[str, Analysis],
    splits: list[tuple[pd.Index, pd.Index]] | None,
    types: Mapping[str, str],
    seed: int,
    backend: Backend,
) -> list[Experiment]:
    """Make each target's experiment; `splits` holds ids, and replaces the analysis's own folds."""
    given = _modelled(given, [*members.values()], backend)
    made, experiments, lost = {}, [], list[str]()
    for name, analysis in members.items():
        with located(analysis.target) if len(members) > 1 else nullcontext():
            made[name] = _dataset(given, analysis, splits, types, lost.append)
    if lost:
        more = f" So it is for {len(lost) - 3:,} more targets." if len(lost) > 3 else ""
        backend.note(" ".join(lost[:3]) + more)
    datasets = [dataset for _, dataset in made.values()]
    joint = joint_sample(datasets, [each.target for each in members.values()])
    for name, (analysis, dataset) in made.items():
        outer = None if splits is None or dataset.tests else _folds(splits, dataset, backend)
        experiments.append(
            make_experiment(name, name, analysis, inputs.checked_seed(seed), dataset, outer, joint)
        )
        _require_usable(experiments[-1], dataset, backend)
    return experiments


def guard(
    experiments: Sequence[Experiment],
    searched: Iterable[str],
    accept: Sequence[str],
    note: Callable[[str], None],
) -> None:
    """Run a study's guards; the `searched` feature sets must hold no copy of a column or a row."""
    origin = guards.Origin(_at, accept, dict.fromkeys(searched, accept))
    for experiment in experiments:
        inputs.require_plausible(experiment.dataset.people, accept)
        guards.check(experiment.dataset, experiment.analysis, origin, note)


def _modelled(given: inputs.Inputs, members: Sequence[Analysis], backend: Backend) -> inputs.Inputs:
    """Keep the feature sets that are asked for, without the features that too many people lack."""
    analysis = members[0]
    if unknown := set(analysis.features or ()) - given.features.keys():
        raise InputError(
            f"features: X has no {some(unknown)}.{closest(min(unknown), given.features)}"
        )
    chosen = {name: given.features[name] for name in analysis.features or given.features}
    if analysis.stack and len(chosen) < 2:
        raise InputError("stack: a stack needs two feature sets or more. Give X as a dict.")
    if not analysis.takes_missing:
        targets = [each.target for each in members]
        needed = given.table.filter([*analysis.needed_columns[1:], GROUPS])
        usable = needed[given.table[targets].notna().any(axis=1)].dropna().index
        chosen = {name: inputs.without_sparse(name, each, usable) for name, each in chosen.items()}
    for name in (name for name, each in chosen.items() if each.left_out):
        backend.note(f"{name}: left out {some(chosen[name].left_out)}, with {TOO_MANY}.")
    return replace(given, features=chosen)


def _dataset(
    given: inputs.Inputs,
    analysis: Analysis,
    splits: list[tuple[pd.Index, pd.Index]] | None,
    types: Mapping[str, str],
    note: Callable[[str], None],
) -> tuple[Analysis, Dataset]:
    """Gather one target's people. An only split gives the analysis a test set."""
    family = GROUPS if GROUPS in given.table else None
    people = given.typed(analysis, analysis.columns(family), types)
    if given.has_ids and not isinstance(analysis, EstimatorAnalysis):
        # As in a study, so that the order of the rows changes nothing.
        people = people.iloc[np.argsort(people.index.astype(str), kind="stable")]
    needed = [*analysis.needed_columns, *([family] if family else [])]
    most = 1 if analysis.takes_missing else MAX_MISSING
    lacking = given.lacking(people, needed, most)
    dropped = [(analysis.cohort, person, reason) for person, reason in lacking.items()]
    train = people.index[~people.index.isin(lacking.index)]
    tested = train[:0]
    if splits and len(splits) == 1:
        train, tested = (train[train.isin(side)] for side in splits[0])
        related = not_independent(people, train, tested, family)
        dropped += [(TEST, person, reason) for person, reason in related.items()]
        tested = tested.drop(related.index)
        analysis = analysis.model_copy(update={"test_on": [TEST]})
    rows = "scans" if are_scans(people.index) else "people"
    if family and (torn := changes(people[family])).any():
        raise InputError(
            f"groups: {some(person_ids(people.index)[torn].unique())} has another group at another "
            "visit. Give each person one family."
        )
    if dropped:
        reasons = some(dict.fromkeys(reason for *_, reason in dropped))
        note(f"{len(dropped):,} of {len(people):,} {rows} are left out: {reasons}.")
    if train.empty or (analysis.test_on and tested.empty):
        raise InputError(f"no one is left to {'train' if train.empty else 'test'} on.")
    people = people[people.index.isin(train.append(tested))]
    inputs.require_suitable(analysis, people[analysis.target])

    def subset(ids: pd.Index) -> Subset:
        pairs = given.table.get(PAIRS, pd.Series(np.nan, ids)).loc[ids]
        target = people[analysis.target].loc[ids]
        classes = one_scan_each(target).groupby(pairs, observed=True)
        paired = (
            people[analysis.target].dtype != float and (classes.nunique() == classes.size()).all()
        )
        return subset_of(people, family, pairs, bool(paired) and not changes(target).any())

    tests = {TEST: subset(tested)} if len(tested) else {}
    return analysis, Dataset(
        given.features, people, subset(train), tests, family, dropped=tuple(dropped)
    )


def _require_usable(experiment: Experiment, asked: Dataset, backend: Backend) -> None:
    """Note who cannot be scored, and refuse class weights that would miss their classes."""
    analysis, rows = experiment.analysis, "scans" if are_scans(asked.people.index) else "people"
    if few := experiment.dataset.dropped[len(asked.dropped) :]:
        reasons = some(dict.fromkeys(reason for *_, reason in few))
        backend.note(f"{len(few):,} of the {rows} cannot be scored: {reasons}.")
    levels = experiment.target.levels or ()
    own = isinstance(analysis, EstimatorAnalysis)
    if own and levels not in (tuple(map(str, range(len(levels)))), ("false", "true")):
        for key, value in analysis.estimator().get_params().items():
            if key.endswith("class_weight") and isinstance(value, Mapping):
                raise InputError(
                    f"model: `{key}` names classes, but the estimator gets {levels} as 0, 1 and so "
                    "on. Code the target so; of two classes, 1 is the positive one."
                )


def _at(section: str, *keys: str) -> str:
    return ", ".join([{"features": "X", "participants": "ids"}.get(section, "the analysis"), *keys])


def _splits(
    cv: Any, given: inputs.Inputs, members: Sequence[Analysis], persons: pd.Series | None
) -> list[tuple[pd.Index, pd.Index]]:
    """Return the ids of each split's training and test people. Strata are the first target's."""
    ids, table, analysis = given.table.index, given.table, members[0]
    if len(members) > 1:
        strata = pd.Series(pd.factorize(table[analysis.target])[0], ids)
        wanted = table[[each.target for each in members]].notna().any(axis=1)
        table = table.assign(**{analysis.target: strata.where(wanted)})
    try:
        if hasattr(cv, "split"):
            if GROUPS not in table and persons is not None:
                table = table.assign(**{GROUPS: persons})
            known = table.filter([analysis.target, GROUPS][: 1 + _takes_groups(cv)])
            known = known if hasattr(cv, "test_fold") else known.dropna()
            ids, columns = known.index, [np.array(known[name].tolist()) for name in known]
            cv = cv.split(np.empty((len(ids), 0)), *columns)
        cv = list(cv)
        if len(cv) == 2 and all(np.isscalar(next(iter(side), 0)) for side in cv):
            cv = [cv]
        splits = [(ids[np.asarray(train)], ids[np.asarray(test)]) for train, test in cv]
    except (ValueError, TypeError, IndexError) as error:
        raise InputError(
            f"cv: {error} Give a number, a splitter, or (train, test) pairs of row numbers."
        ) from None
    sizes = np.bincount(repeat_numbers(test for _, test in splits))
    if not 0 < len(sizes) <= MAX_REPEATS or sizes.max() > MAX_OUTER_FOLDS:
        raise InputError(
            f"cv: there are {len(splits):,} splits, and the limit is {MAX_OUTER_FOLDS} in each of "
            f"{MAX_REPEATS} repeats."
        )
    if any(test.isin(train).any() for train, test in splits):
        raise InputError("cv: a split has people in both its training and its test set.")
    if len(splits) > 1 and analysis.outer_folds:
        raise InputError("cv: `outer_folds` is given too. Keep one.")
    if len(splits) > 1 and analysis.repeats > 1:
        raise InputError(
            "cv: given splits cannot be dealt anew for `repeats`. Give a number of folds, or a "
            "splitter that repeats, such as RepeatedKFold."
        )
    return splits


def _are_sites(groups: pd.Series | None, splits: list[tuple[pd.Index, pd.Index]]) -> bool:
    """Say whether each split leaves out one large group, which is then a site and no family."""
    if groups is None or len(splits) < 2 or len(groups) < MIN_SITE * groups.nunique():
        return False
    return all(
        groups[test].nunique() == 1 and not groups[train].isin(groups[test]).any()
        for train, test in splits
    )


def _takes_groups(splitter: Any) -> bool:
    """scikit-learn's other splitters would warn that they ignore them."""
    routing = getattr(splitter, "get_metadata_routing", None)
    return routing is None or bool(routing().consumes("split", ["groups"]))


def _folds(
    splits: list[tuple[pd.Index, pd.Index]], dataset: Dataset, backend: Backend
) -> list[Fold]:
    ids = dataset.people.index
    asked = [Fold(*(np.flatnonzero(ids.isin(side)) for side in split)) for split in splits]
    folds = [apart(dataset, fold) for fold in asked]
    if not all(len(fold.train) and len(fold.test) for fold in folds):
        raise InputError("cv: a split leaves no one to train on, or to test on.")
    if parted := sum(len(a.train) - len(b.train) for a, b in zip(asked, folds, strict=True)):
        whole, rows = ("people", "scans") if are_scans(ids) else ("relatives or pairs", "people")
        backend.note(
            f"cv parts {whole}, so {parted / len(folds):.0f} {rows} a fold are left "
            "out of training. A number of folds, or GroupKFold, keeps them whole."
        )
    return folds
