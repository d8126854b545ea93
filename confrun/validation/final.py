"""An experiment's final models, as the arrays and the description that make a `FittedModel`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from confrun.backend import Arrays
from confrun.data.missing import SHARE_MISSING
from confrun.data.splits import Fold, Split
from confrun.models.adjustment import learn_terms
from confrun.models.model import FittedModel, person_digests
from confrun.models.ranges import training_ranges
from confrun.models.recipe import Fitted
from confrun.models.saved import export_model, joined
from confrun.validation.experiment import Experiment
from confrun.validation.gap import trend_of
from confrun.validation.modality import Modality


def export(modality: Modality, chosen: dict[str, Any]) -> Arrays:
    """Return the arrays of one feature set's final model, or of each that is averaged."""
    final = modality.experiment.final
    if not final.averaged:
        return export_fold(modality, final, final.fold, chosen)
    return joined([export_fold(modality, final, fold, chosen) for fold in final.members.values()])


def export_fold(modality: Modality, split: Split, fold: Fold, chosen: dict[str, Any]) -> Arrays:
    """Return the arrays of the model of one fold of a split."""
    experiment = modality.experiment
    basis, reference = modality.basis(split, fold)
    arrays = export_model(
        modality.recipe.learner, modality.fixed_columns(reference), fold, basis,
        experiment.targets.of(fold)[0][:, 0], chosen,
    )  # fmt: skip
    return arrays | ({} if reference is None else {"reference": reference})


def _terms(experiment: Experiment, rows: np.ndarray) -> dict[str, Any]:
    return {
        "tails": experiment.covariates.tails(rows),
        "curves": experiment.covariates.curves(rows),
    }


def adjustment_df(experiment: Experiment, fit: Fitted) -> dict[str, float]:
    """Return the degrees of freedom spent on each column of `adjust_for`; of classes, the mean."""
    if fit.slopes_df is None:
        return {}
    return {k: float(df.mean()) for k, df in zip(experiment.adjusted, fit.slopes_df, strict=True)}


def final_model(
    experiment: Experiment, fits: Mapping[str, Fitted], arrays: dict[str, Arrays]
) -> FittedModel:
    """Gather all that scoring new people needs, from the final split's `fits`."""
    dataset, analysis, rows = experiment.dataset, experiment.analysis, experiment.dataset.train.rows
    description = {
        "seed": experiment.seed,
        "levels": experiment.target.levels,
        "coding": experiment.coding,
        **_terms(experiment, rows),
        "folds": [_terms(experiment, fold.train) for fold in experiment.final.members],
        "trends": {
            k: trend_of(experiment, experiment.final, fits[k]) for k in fits if analysis.gap
        },
        "target_correction": experiment.targets.correction(rows)[1]
        if analysis.correct_target
        else None,
        "steps": analysis.ordered_steps,
        "adjustment": learn_terms(experiment.adjusted.iloc[rows], analysis.curved),
        "cuts": {name: fit.cut[0] for name, fit in fits.items() if fit.cut is not None},
        "stack": fits["stack"].coefficients if "stack" in fits else None,
        "features": {
            name: {
                "values": fits[name].chosen,
                "calibration": fits[name].coefficients,
                "adjustment": fits[name].slopes,
                "adjustment_df": adjustment_df(experiment, fits[name]),
                "signature": features.signature,
                "offered": features.whole.names if features.left_out else None,
            }
            for name, features in dataset.features.items()
        },
    }
    people = dataset.people.iloc[rows]
    trained = {
        "participant_id": people.index,
        "family": people[dataset.family].to_numpy() if dataset.family else None,
        "digest": person_digests(next(iter(dataset.features.values())), people.index),
    }
    names = {name: features.names for name, features in dataset.features.items()}
    ranges = training_ranges(dataset, analysis)
    named = [column for column in analysis.confounds if column != SHARE_MISSING]
    analysis = analysis.model_copy(update={"confounds": named})
    return FittedModel(analysis, description, arrays, names, pd.DataFrame(trained), ranges)
