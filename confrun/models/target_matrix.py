"""The target as a matrix, people x draws. The real fit is the case of one column."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from confrun.data.splits import Fold
from confrun.data.target import Target
from confrun.preprocessing.covariates import find_curves, find_tails, with_bends, with_tail_terms
from confrun.preprocessing.regression import fitted_values, least_squares


@dataclass(frozen=True, eq=False)
class TargetMatrix:
    """Targets of every person of an analysis, and the confounds to remove from them, if any."""

    values: np.ndarray
    kind: Target
    confounds: np.ndarray | None = None
    curved: Sequence[int] = ()
    """Which of the confounds get a spline."""
    real: bool = False
    """Whether the columns are several real targets, whose searches are exact and recorded."""

    @property
    def draws(self) -> int:
        """The number of columns."""
        return self.values.shape[1]

    @property
    def drawn(self) -> bool:
        """Whether the columns are a null's draws, which may choose among their models roughly."""
        return self.draws > 1 and not self.real

    def column(self, draw: int) -> "TargetMatrix":
        """Return one draw."""
        return replace(self, values=self.values[:, [draw]])

    def columns(self, draws: np.ndarray) -> "TargetMatrix":
        """Return some draws."""
        return replace(self, values=self.values[:, draws])

    def correction(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return everyone's terms, (people, q), and their fit, (1 + q, draws), on `rows`."""
        assert self.confounds is not None
        terms = with_tail_terms(self.confounds, find_tails(self.confounds[rows]))
        terms = with_bends(terms, find_curves(self.confounds[rows], self.curved))
        return terms, least_squares(terms[rows]) @ self.values[rows]

    def of(self, fold: Fold) -> tuple[np.ndarray, np.ndarray]:
        """Return the fold's training and held-out targets, corrected as the training rows say."""
        train, test = self.values[fold.train], self.values[fold.test]
        if self.confounds is None:
            return train, test
        terms, fit = self.correction(fold.train)
        return (
            train - fitted_values(terms[fold.train], fit),
            test - fitted_values(terms[fold.test], fit),
        )
