"""`select`: any model, on the features that are most related to each draw's training target."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from confrun.backend import Arrays
from confrun.data.splits import Fold
from confrun.data.target import Target
from confrun.models.learner import Learner, Selecting, Setting, Space, setting_of, values_of
from confrun.models.linear import Ridge
from confrun.models.ridge_path import ridge_path
from confrun.models.saved import apply_model, export_model, model_inputs, part_of
from confrun.preprocessing.basis import Basis, FeatureMatrix, Preparation, fit_basis, loadings
from confrun.preprocessing.correlations import relevance
from confrun.preprocessing.covariates import Covariates
from confrun.settings.analyses import selected_count

MIN_TRANSPOSED_DRAWS, MAX_TRANSPOSED_CELLS = 16, 5e7
TIE = 12  # decimals of r; copies of one column differ past them, by rounding


@dataclass(frozen=True, eq=False)
class Selected(Selecting):
    """scikit-learn's `SelectKBest` by F, and then the `inner` model on a basis of its own."""

    inner: Learner
    select: int | str
    preparation: Preparation
    """What follows the selection."""
    names: Sequence[str] | None = None

    @property
    def kind(self) -> Target:  # type: ignore[override]
        return self.inner.kind

    @property
    def linear(self) -> bool:  # type: ignore[override]
        return self.inner.linear

    @property
    def own_predict(self) -> bool:  # type: ignore[override]
        return self.inner.own_predict

    def named(self, names: Sequence[str]) -> Learner:
        return replace(self, names=names) if self.own_predict else self

    def additive(self, score: np.ndarray) -> np.ndarray:
        return self.inner.additive(score)

    def space_for(self, basis: Basis) -> Space:
        width = basis.train.shape[1]
        variance = sum(part.var(axis=0).sum() for part in np.array_split(basis.train, 16, axis=1))
        return self.inner.default_space(variance * selected_count(self.select, width) / width or 1)

    def chunk(self, width: int) -> int:
        return 100 if self.linear else super().chunk(width)

    def balanced(self, setting: Setting, draws: int) -> np.ndarray:
        return self.inner.balanced(setting, draws)

    def path(
        self,
        basis: Basis,
        targets: np.ndarray,
        settings: Sequence[Setting],
        wanted: np.ndarray,
        exact: bool,
    ) -> Iterator[tuple[int, np.ndarray]]:
        """A draw's settings take the place of the inner model's draws, to be fitted at once."""
        draws = np.flatnonzero(wanted.any(axis=0))
        values = {name: np.stack([each[name] for each in settings]) for name in settings[0]}
        found = np.empty((len(settings), len(basis.test), wanted.shape[1], *self.kind.shape))
        for draw, each in zip(draws, self._each(basis, targets[:, draws]), strict=True):
            own = wanted[:, draw]
            setting = {name: table[own, draw] for name, table in values.items()}
            scores = each.scores(targets[:, [draw] * own.sum()], setting, exact)
            found[own, :, draw] = scores.swapaxes(0, 1)
        return ((i, found[i][:, own]) for i, own in enumerate(wanted) if own.any())

    def classify(self, basis: Basis, targets: np.ndarray, setting: Setting) -> Arrays:
        draws = [
            each.learner.classify(
                each.basis(), targets[:, [draw]], setting_of(values_of(setting, draw), 1)
            )
            for draw, each in enumerate(self._each(basis, targets))
        ]
        return {name: np.concatenate([draw[name] for draw in draws], axis=1) for name in draws[0]}

    def selection(self, basis: Basis, target: np.ndarray, values: dict[str, Any]) -> np.ndarray:
        (r,) = relevance(basis.train, target[:, None], self.kind)
        return np.where(np.isin(np.arange(len(r)), self._strongest(r)), r, np.nan)

    def slopes(self, basis: Basis, target: np.ndarray, values: dict[str, Any]) -> np.ndarray:
        return self.resampled(basis, target, values, np.ones((len(target), 1)))[..., 0].T

    def resampled(
        self, basis: Basis, target: np.ndarray, values: dict[str, Any], counts: np.ndarray
    ) -> np.ndarray:
        found, targets = [], np.tile(target[:, None], counts.shape[1])
        for times, each in zip(counts.T, self._each(basis, targets, counts), strict=True):
            slopes = each.learner.resampled(own := each.basis(), target, values, times[:, None])
            if not slopes.shape[-1]:  # the sample lacks a class
                continue
            if self.preparation.decompose:
                blocks = loadings(each.columns, each.fold, own, np.atleast_2d(slopes[..., 0]).T)
                slopes = np.hstack([block.values for block in blocks])
            found.append(np.zeros((*self.kind.shape, basis.train.shape[1])))
            found[-1][..., each.chosen] = slopes.reshape(*self.kind.shape, -1)
        return (
            np.stack(found, axis=-1)
            if found
            else np.empty((*self.kind.shape, basis.train.shape[1], 0))
        )

    def export(self, basis: Basis, target: np.ndarray, values: dict[str, Any]) -> dict[str, Any]:
        (each,) = self._each(basis, target[:, None])
        arrays = export_model(each.learner, each.columns, each.fold, each.basis(), target, values)
        return arrays | {"chosen": each.chosen}

    def apply(
        self, arrays: dict[str, Any], values: dict[str, Any], test: np.ndarray, outside: np.ndarray
    ) -> np.ndarray:
        inputs = _everyone(test[:, arrays["chosen"]])
        return apply_model(self._for(arrays["chosen"]), self.preparation, arrays, values, *inputs)

    def own_outputs(self, arrays: Arrays, test: np.ndarray) -> dict[str, Any]:
        test = model_inputs(self.preparation, arrays, *_everyone(test[:, arrays["chosen"]]))[0]
        return self._for(arrays["chosen"]).own_outputs(part_of("model", arrays), test)

    def _strongest(self, r: np.ndarray) -> np.ndarray:
        """Return the selected features in their order; of equals, the last."""
        size, count = np.abs(r).round(TIE), selected_count(self.select, len(r))
        above = size > (least := np.partition(size, -count)[-count])
        above[np.flatnonzero(size == least)[above.sum() - count :]] = True
        return np.flatnonzero(above)

    def _for(self, chosen: np.ndarray) -> Learner:
        if self.names is None or self.preparation.decompose:
            return self.inner
        return self.inner.named([self.names[column] for column in chosen])

    def _each(
        self, basis: Basis, targets: np.ndarray, counts: np.ndarray | None = None
    ) -> Iterator["_Draw"]:
        sides, count = [basis.train, basis.test], len(basis.train)
        if targets.shape[1] >= MIN_TRANSPOSED_DRAWS and basis.train.size <= MAX_TRANSPOSED_CELLS:
            sides = [np.asfortranarray(side) for side in sides]  # quicker to take columns from
        fold = Fold(np.arange(count), count + np.arange(len(basis.test)))
        for chosen in map(self._strongest, relevance(basis.train, targets, self.kind, counts)):
            values = np.vstack([side[:, chosen] for side in sides])
            columns = FeatureMatrix(*_everyone(values), self.preparation)
            yield _Draw(self._for(chosen), chosen, columns, fold)


@dataclass(frozen=True, eq=False)
class _Draw:
    """One draw's features, of the training and then the held-out people."""

    learner: Learner
    chosen: np.ndarray
    columns: FeatureMatrix
    fold: Fold

    def basis(self) -> Basis:
        return fit_basis(self.columns, self.fold)

    def scores(self, copies: np.ndarray, setting: Setting, exact: bool) -> np.ndarray:
        """Return held-out scores for copies of one target, each with a setting of its own."""
        learner, values, count = self.learner, self.columns.values, len(self.fold.train)
        if isinstance(learner, Ridge) and not self.columns.preparation.components:
            alphas = learner.penalty(setting)
            found = ridge_path(values[:count], values[count:], copies[:, 0], alphas)
            if found is not None:
                return found
        every, exact = np.ones((1, copies.shape[1]), bool), exact or learner.slack > 0
        return next(learner.path(self.basis(), copies, [setting], every, exact))[1]


def _everyone(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, Covariates]:
    """Return values with all their rows, and no covariates: the steps that need any are done."""
    nothing = np.empty((len(values), 0))
    return values, np.arange(len(values)), Covariates(nothing, nothing, nothing)
