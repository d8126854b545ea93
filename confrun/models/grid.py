"""Grid search, for every draw at once."""

from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from confrun.models.learner import Setting, Space, setting_of, values_of
from confrun.models.linear import Logistic, Ridge
from confrun.models.reach import still_open, within_reach
from confrun.models.ridge_losses import ridge_losses
from confrun.models.tuning import Choice, Inner, Search, Tally, Trial, is_numeric, nothing_converged


def search_grid(inner: Inner, search: Search, space: Space) -> Choice:
    """Choose each draw's setting by its mean loss over the inner folds; the first wins a tie."""
    draws, table = inner.targets.draws, _Losses(inner, search, space)
    points = [dict(zip(space, values, strict=True)) for values in product(*space.values())]
    coarse = [setting_of(point | search.fixed, draws) for point in points]
    table.add("grid", coarse, np.ones((len(coarse), draws), bool))
    if search.refine:
        table.add("refine", *_finer(table.best(), space))
    return Choice(table.best(), table.trials(), space)


class _Losses:
    """The losses, (settings, draws), of everything tried, each with its possible error."""

    def __init__(self, inner: Inner, search: Search, space: Space) -> None:
        self.inner, self.search, self.space = inner, search, space
        self.settings: list[Setting] = []
        self.rounds: list[str] = []
        self.losses = self.errors = np.empty((0, inner.targets.draws))

    def add(self, name: str, settings: list[Setting], wanted: np.ndarray) -> None:
        if not wanted.any():
            return
        rough = self.search.smooth and self.inner.targets.drawn
        if rough and isinstance(self.inner.learner, Ridge) and "alpha" in self.space:
            losses, errors = self._look_up(settings, wanted)
        elif rough and isinstance(self.inner.learner, Logistic) and self._is_path(name):
            losses, errors = self._follow(settings)
        else:
            losses, errors = self._evaluate(self.inner, settings, wanted, rough)
        self.settings += settings
        self.rounds += [name] * len(settings)
        self.losses = np.vstack([self.losses, losses])
        self.errors = np.vstack([self.errors, errors])
        self._settle()

    @cached_property
    def _ridge(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Every penalty that the search can reach, with its losses and their errors."""
        alphas = self.space["alpha"]
        if self.search.refine:
            finer = _finer({"alpha": np.array(alphas, object)}, self.space)[0]
            alphas = [alpha for setting in finer for alpha in setting["alpha"]]
        every = np.unique(np.array(alphas, float))
        return every, *ridge_losses(self.inner, every)

    def _look_up(
        self, settings: list[Setting], wanted: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        alphas, losses, errors = self._ridge
        rows = np.searchsorted(alphas, np.array([each["alpha"] for each in settings], float))
        at = rows, np.arange(wanted.shape[1])
        return np.where(wanted, losses[at], np.inf), np.where(wanted, errors[at], 0)

    def _is_path(self, name: str) -> bool:
        return name == "grid" and [*self.space] == ["C"] and len(self.space["C"]) > 3

    def _follow(self, settings: list[Setting]) -> np.ndarray:
        """Evaluate the part of each draw's path of C that may hold its best loss."""
        order = np.argsort(self.space["C"])[::-1]
        path = [settings[index] for index in order]
        wanted = within_reach(self.inner, 1 / np.array(self.space["C"], float)[order])
        found = np.array(self._evaluate(self.inner, path, wanted, rough=True))
        if (wanted := still_open(found[0])).any():
            found[:, wanted] = self._evaluate_few(path, wanted, rough=True)
        if (wanted := np.isinf(found[0]) & still_open(found[0]).any(axis=0)).any():
            found[:, wanted] = self._evaluate_few(path, wanted, rough=True)
        return found[:, np.argsort(order)]

    def _settle(self) -> None:
        """Refit exactly wherever rough losses are too close to tell the best."""
        bar = (self.losses + self.errors).min(axis=0) * (1 - self.inner.learner.near_tie)
        close = (self.losses - self.errors <= bar) | (self.losses == self.losses.min(axis=0))
        if (again := close & (close.sum(axis=0) > 1) & (self.errors > 0)).any():
            self.losses[again] = self._evaluate_few(self.settings, again, rough=False)[0]
            self.errors[again] = 0

    def _evaluate_few(self, settings: list[Setting], wanted: np.ndarray, rough: bool) -> np.ndarray:
        """Return the losses and errors, (2, wanted), at no cost for the other draws."""
        draws = np.flatnonzero(wanted.any(axis=0))
        inner = replace(self.inner, targets=self.inner.targets.columns(draws))
        settings = [{name: each[draws] for name, each in s.items()} for s in settings]
        own = wanted[:, draws]
        return np.array(self._evaluate(inner, settings, own, rough))[:, own]

    def _evaluate(
        self, inner: Inner, settings: list[Setting], wanted: np.ndarray, rough: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        learner, folds, count = inner.learner, inner.folds, inner.targets.draws
        tallies = {
            index: Tally(self.search, learner.balanced(settings[index], count)[wanted[index]])
            for index in np.flatnonzero(wanted.any(axis=1)).tolist()
        }
        losses, spreads = np.full(wanted.shape, np.inf), np.zeros(wanted.shape)
        exact = learner.slack > 0 and not rough
        for fold in folds:
            train, test = inner.targets.of(fold)
            prior = inner.targets.kind.prior(train)
            for index, scores in learner.path(inner.bases(fold), train, settings, wanted, exact):
                draws = slice(None) if wanted[index].all() else wanted[index]
                tallies[index].add(test[:, draws], scores, prior[draws])
                if rough and learner.slack:
                    spreads[index, draws] += _variance(scores) / len(folds)
        for index, tally in tallies.items():
            losses[index, wanted[index]] = tally.mean()
        return losses, learner.slack * np.sqrt(np.where(losses < np.inf, losses, 0) * spreads)

    def best(self) -> Setting:
        if not np.isfinite(self.losses.min(axis=0)).all():
            raise nothing_converged()
        winners = self.losses.argmin(axis=0)
        return {
            name: np.stack([s[name] for s in self.settings])[winners, np.arange(len(winners))]
            for name in self.settings[0]
        }

    def trials(self) -> list[Trial]:
        targets, folds = self.inner.targets, len(self.inner.folds)
        tried = zip(self.rounds, self.settings, self.losses, strict=True)
        return [
            Trial(name, values_of(setting, column), loss, folds, column)
            for name, setting, losses in tried
            for column, loss in enumerate(losses[: targets.draws if targets.real else 1].tolist())
            if loss < np.inf
        ]


def _variance(scores: np.ndarray) -> np.ndarray:
    """Return each draw's variance over people, summed over any classes."""
    return scores.var(axis=0).reshape(scores.shape[1], -1).sum(axis=1)


def _finer(best: Setting, space: Space) -> tuple[list[Setting], np.ndarray]:
    """Return settings between each draw's best and its neighbours, and where they are new."""
    axes = {name: sorted(set(values)) for name, values in space.items() if is_numeric(values)}
    parts = 4 if len(axes) == 1 else 2
    shares = [step / parts for step in range(1 - parts, parts)]
    settings, wanted = [], []
    for move in product(shares, repeat=len(axes)):
        setting, new = dict(best), np.full(len(next(iter(best.values()))), any(move))
        for (name, axis), share in zip(axes.items(), move, strict=True):
            moved = {value: _towards(axis, value, share) for value in axis}
            setting[name] = np.array([moved[value] for value in best[name]], object)
            new &= (setting[name] != best[name]) | (share == 0)
        settings.append(setting)
        wanted.append(new)
    return settings, np.array(wanted)


def _towards(axis: list[Any], value: Any, share: float) -> Any:
    """Go a share of the way to the next larger (share > 0) or smaller value, if there is one."""
    position = axis.index(value) + int(np.sign(share))
    if not 0 <= position < len(axis) or not share:
        return value
    if axis[0] > 0:
        between = value * (axis[position] / value) ** abs(share)
    else:
        between = value + (axis[position] - value) * abs(share)
    return round(between) if all(isinstance(v, int) for v in axis) else between
