"""What the audit is given: the people of one cohort, and each model's predictions for them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from confrun.inference.groups import codes, group_means, unit_codes
from confrun.inference.regression import Columns, as_columns, linear_terms


@dataclass(frozen=True, eq=False)
class People:
    """One cohort; every array is (n,), in the order of the rows of `confounds`."""

    observed: np.ndarray
    """The target: a number, or 0/1 with 1 for the positive class."""
    confounds: pd.DataFrame
    """Numeric columns are numbers; all others are categories."""
    levels: tuple[str, str] | None = None
    """The names of the negative and the positive class; None for a number."""
    families: np.ndarray | None = None
    units: np.ndarray | None = None
    """Codes of the families and pairs that stay whole; the families if not given."""
    folds: np.ndarray | None = None
    """The fold that held each person out, if the predictions are cross-validated."""

    @property
    def n(self) -> int:
        return len(self.observed)

    @property
    def classes(self) -> bool:
        return self.levels is not None

    @cached_property
    def target(self) -> np.ndarray:
        return np.asarray(self.observed, dtype=float)

    @cached_property
    def columns(self) -> Columns:
        return as_columns(self.confounds)

    @cached_property
    def clusters(self) -> np.ndarray:
        return unit_codes(self.n, self.families if self.units is None else self.units)

    @cached_property
    def fold_terms(self) -> np.ndarray:
        return linear_terms(codes(self.n, self.folds))

    def comparable(self, score: np.ndarray) -> np.ndarray:
        """Standardise `score` within each fold, as each fold's model has a scale of its own."""
        folds = codes(self.n, self.folds)
        centred = score - group_means(score, folds)
        spread = np.sqrt(group_means(centred**2, folds))
        return centred / np.where(spread > 1e-12 * np.abs(score).max(), spread, np.inf)


@dataclass(frozen=True, eq=False)
class Predictions:
    """One model's predictions (n,) for `People`."""

    score: np.ndarray
    """The predicted number, or a decision value that is higher for the positive class."""
    probability: np.ndarray | None = None
    """For classes; the predicted class is `probability > 0.5`, so 0/1 labels will do."""
    leaks: bool = False
    """Whether the model failed the leakage check."""
    confound_p: float | None = None
    """The p-value of the refitted `confound` null: the only `full` test of cross-validation."""
