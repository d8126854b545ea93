"""Held-out predictions by cohort, model, row and draw, and the table that stores them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from confrun.data.metrics import evaluate, has_many
from confrun.data.target import Target


@dataclass(frozen=True, eq=False)
class Scores:
    """One model's outputs, each (rows,), or (rows, draws) under a null.

    With more than two classes, `score` and `probability` have a last axis of classes. Each score
    then ranks people for its class against the rest, and `predicted`, a class's code, is needed.
    """

    score: np.ndarray
    """The predicted number, or a decision value that is higher for the positive class."""
    probability: np.ndarray | None = None
    """For classes; 0/1 labels will do."""
    predicted: np.ndarray | None = None
    """The predicted class, 0/1. Default: `probability > 0.5`."""
    leaks: bool = False
    """Whether the model failed the leakage check."""
    confound_p: float | None = None
    """The p-value of the refitted `confound` null: the only `full` test of cross-validation."""
    complexity: float = 1.0
    """The model's terms per training person: 1 where that is larger, or unknown."""
    gap: np.ndarray | None = None
    """Predicted less observed, without its trend in the target. No metric uses it."""
    remedy_df: dict[str, float] = field(default_factory=dict)
    """The degrees of freedom that were spent on taking out each confound."""

    @property
    def outputs(self) -> dict[str, np.ndarray]:
        arrays = {k: getattr(self, k) for k in ("score", "probability", "predicted", "gap")}
        return {name: np.asarray(array) for name, array in arrays.items() if array is not None}

    @property
    def many(self) -> bool:
        """Whether there is a score for each of more than two classes."""
        return has_many(self.probability, self.predicted)

    def metrics(
        self,
        observed: np.ndarray,
        folds: np.ndarray | None,
        names: Sequence[str],
        counts: np.ndarray | None = None,
    ) -> dict[str, np.ndarray]:
        """Return each metric, by draw or by resample, as `metrics.evaluate` does."""
        shown = observed, self.score, self.probability, folds
        return evaluate(*shown, names, counts, self.predicted)

    def of_class(self, code: int) -> Self:
        """Return the outputs for one of many classes against the rest, as of two classes."""
        return replace(
            self,
            score=self.score[..., code],
            probability=np.asarray(self.probability)[..., code],
            predicted=np.asarray(self.predicted) == code,
        )

    def among(self, index: Any) -> Self:
        """Keep some rows, or with `(rows, draw)` one draw of them."""
        kept: dict[str, Any] = {name: array[index] for name, array in self.outputs.items()}
        return replace(self, **kept)

    def errors(self, observed: np.ndarray) -> np.ndarray:
        """Return each person's absolute error; for classes 1 is wrong and 0 right."""
        if self.probability is None:
            return np.abs(self.score - observed)
        called = np.asarray(self.probability) > 0.5 if self.predicted is None else self.predicted
        unscored = np.isnan(self.probability[..., 0] if self.many else self.probability)
        return np.where(unscored, np.nan, called != observed)


@dataclass(frozen=True, eq=False)
class Predictions:
    """Every model's scores for one cohort, in the order of the dataset's rows."""

    rows: np.ndarray
    """A person has one for each split that holds them out."""
    observed: np.ndarray
    models: dict[str, Scores]
    folds: np.ndarray | None = None
    """Under cross-validation, the number of each row's split, from 0."""
    repeats: np.ndarray | None = None
    """If anyone is held out more than once, the number of each row's repeat, from 0."""

    def among(self, index: np.ndarray | slice, *draw: int) -> Self:
        """Keep some of the rows, and if it is given only one draw."""
        models = {name: scores.among((index, *draw)) for name, scores in self.models.items()}
        splits = (each if each is None else each[index] for each in (self.folds, self.repeats))
        return type(self)(self.rows[index], self.observed[(index, *draw)], models, *splits)

    def metrics(self, names: Sequence[str], counts: np.ndarray | None = None) -> np.ndarray:
        """Return (models x names, draws), where the scores or `observed` have draws."""
        found = (s.metrics(self.observed, self.folds, names, counts) for s in self.models.values())
        return np.array([values for metrics in found for values in metrics.values()])


def to_table(cohorts: Mapping[str, Predictions], ids: pd.Index, target: Target) -> pd.DataFrame:
    """Return `features cohort participant_id observed predicted score probability [gap] fold`.

    `repeat` follows; the folds are numbered on through all the repeats.
    More than two classes have `score_<level>` and `probability_<level>` for each.
    """

    def named(name: str, values: np.ndarray | None) -> dict[str, Any]:
        if values is None:
            return {name: np.nan}
        return dict(zip(target.columns(name), np.atleast_2d(values.T), strict=True))

    parts = []
    for model in next(iter(cohorts.values())).models:
        for cohort, held in cohorts.items():
            scores = held.models[model]
            called = scores.score if scores.predicted is None else scores.predicted
            folds = np.full(len(held.rows), np.nan) if held.folds is None else held.folds + 1
            columns = {
                "features": model,
                "cohort": cohort,
                "participant_id": ids[held.rows],
                "observed": target.decode(held.observed),
                "predicted": target.decode(called),
                **named("score", scores.score),
                **named("probability", scores.probability),
                **({} if scores.gap is None else {"gap": scores.gap}),
                "fold": pd.array(folds, "Int64"),
                "repeat": 1 if held.repeats is None else held.repeats + 1,
            }
            parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)


def from_table(table: pd.DataFrame, ids: pd.Index, target: Target) -> dict[str, Predictions]:
    """Undo `to_table`."""

    def output(rows: pd.DataFrame, name: str) -> np.ndarray:
        return rows[target.columns(name) if target.many else name].to_numpy(float)

    cohorts = {}
    for cohort, rows in table.groupby("cohort", sort=False):
        models = {}
        for name, own in rows.groupby("features", sort=False):
            gap = own["gap"].to_numpy(float) if "gap" in own else None
            models[name] = Scores(output(own, "score"), gap=gap)
            if target.classes:
                probability, called = output(own, "probability"), own["predicted"]
                models[name] = Scores(models[name].score, probability, target.encode(called))
        folds = own["fold"].to_numpy(int) - 1 if own["fold"].notna().all() else None
        places = ids.get_indexer(own["participant_id"])
        assert (places >= 0).all(), "the predictions are of the dataset's rows"
        repeats = (
            own["repeat"].to_numpy(int) - 1 if own["participant_id"].duplicated().any() else None
        )
        observed = target.encode(own["observed"])
        cohorts[cohort] = Predictions(places, observed, models, folds, repeats)
    return cohorts
