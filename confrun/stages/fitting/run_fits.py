"""Fitting the analyses that are not up to date, side by side."""

import json
from collections.abc import Sequence

import pandas as pd

from confrun.errors import InputError
from confrun.stages.context import Run
from confrun.stages.fitting import tables
from confrun.stages.fitting.bases import Source, basis_tasks, store_bases
from confrun.stages.fitting.design import FINAL, Design, make_design
from confrun.stages.fitting.first_level import FitTask, first_level
from confrun.stages.fitting.leakage import LeakageTask, check_leakage, leakage_table, needs_check
from confrun.stages.fitting.plan import Plan
from confrun.stages.fitting.saving import (
    SaveTask,
    chosen_values,
    save_description,
    save_first_level,
)
from confrun.stages.fitting.scoring import Outcomes, by_cohort, with_stack
from confrun.stages.guards import check_analysis
from confrun.store.keys import fingerprint
from confrun.store.tables import write_table

LIGHT_CELLS = 1e6


def design_of(run: Run, plan: Plan) -> Design:
    """Return the analysis's design, made once in a run."""
    return run.once(f"design/{plan.name}", lambda: make_design(plan))


def sources_of(run: Run, design: Design) -> list[Source]:
    """Return the analysis's feature sets, with the bases that all analyses share."""
    return [Source(design, name, run.store.pieces("bases")) for name in design.plan.features]


def is_light(sources: Sequence[Source]) -> bool:
    """Say whether one pass over these features takes less time than starting workers."""
    cells = sum(len(s.design.plan.people) * s.features.count for s in sources)
    return cells < LIGHT_CELLS and all(s.design.learner.linear for s in sources)


def prepare_bases(run: Run, sources: Sequence[Source]) -> None:
    """Store the costly bases that are missing."""
    for tasks, label in zip(basis_tasks(sources), ("Distances", "Fold bases"), strict=True):
        run.map(store_bases, tasks, label)


def checked_designs(run: Run, plans: Sequence[Plan]) -> list[Design]:
    """Return the designs, or raise every analysis's problems at once."""
    designs: list[Design] = []
    problems: list[str] = []
    for plan in plans:
        try:
            designs.append(design_of(run, plan))
            train, ids = plan.people.index[plan.train.rows], plan.people.index
            check_analysis(run, plan.name, plan.features, list(train), list(ids.difference(train)))
        except InputError as error:
            problems += error.problems
    if problems:
        raise InputError(*problems)
    return designs


def run_fits(run: Run, stale: Sequence[Plan], plans: Sequence[Plan]) -> None:
    """Fit and publish the `stale` analyses; keep only the bases that one of `plans` uses."""
    designs = checked_designs(run, stale)
    sources = [source for design in designs for source in sources_of(run, design)]
    prepare_bases(run, sources)
    tasks = [
        FitTask(source, split, run.store.pieces(f"fit/{source.design.plan.name}"))
        for source in sources
        for split in source.design.split_names
    ]
    light = is_light(sources) and len(tasks) <= 12
    fits = run.map(first_level, tasks, "Tuning and fitting", light=light)
    for design in designs:
        own = [(t, fit) for t, fit in zip(tasks, fits, strict=True) if t.source.design is design]
        outcomes = {
            split: with_stack(
                design,
                split,
                {t.source.name: f for t, f in own if t.split == split},
                design.targets,
            )
            for split in design.split_names
        }
        _publish(run, design, outcomes)
        own[0][0].pieces.keep_only(task.key() for task, _ in own)
    run.store.pieces("bases").keep_only(
        source.key(split, fold)
        for plan in plans
        for source in sources_of(run, design_of(run, plan))
        if source.worth_storing
        for split in map(source.design.split, source.design.split_names)
        for fold in split.folds
    )


def _publish(run: Run, design: Design, outcomes: Outcomes) -> None:
    plan, sources = design.plan, sources_of(run, design)
    checks = [
        LeakageTask(source, {name: chosen_values(o[source.name]) for name, o in outcomes.items()})
        for source in (sources if needs_check(design) else [])
    ]
    leakage = run.map(check_leakage, checks, f"{plan.name}: leakage check")
    scored = by_cohort(design, outcomes, design.targets)
    written = {
        "predictions": tables.predictions(design, scored),
        "metrics": tables.metrics(scored, plan.people, plan.analysis.subgroups, plan.seed),
        "folds": tables.folds(design),
        "exclusions": pd.DataFrame(plan.dropped, columns=["cohort", "participant_id", "reason"]),
        "tuning": tables.tuning(outcomes),
        "parameters": tables.parameters(design, outcomes),
        "stack": tables.stack_weights(design, outcomes),
        "leakage": leakage_table(design, leakage),
    }
    inputs = {f"extract/{name}": features.digest for name, features in plan.features.items()}
    inputs["participants"] = fingerprint(plan.people)
    with run.store.publish(
        f"fit/{plan.name}", plan.key, settings=plan.analysis, inputs=inputs, seed=plan.seed
    ) as folder:
        for name, table in written.items():
            write_table(table, folder / f"{name}.tsv")
        (folder / "summary.json").write_text(json.dumps(tables.summary(design), indent=1), "utf-8")
        final = outcomes[FINAL]
        saves = [SaveTask(s, chosen_values(final[s.name]), folder / "model") for s in sources]
        run.map(save_first_level, saves, f"{plan.name}: saving", light=is_light(sources))
        save_description(design, final, folder / "model")
