"""What every search shares: its settings, its inner folds and its record."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from confrun.errors import InputError
from confrun.models.basis import Basis
from confrun.models.folds import Fold
from confrun.models.learner import Learner, Setting, Space
from confrun.models.targets import Targets

Bases = Callable[[Fold], Basis]
Loss = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""(targets, scores), both (people, draws), to each draw's loss; lower is better."""


@dataclass(frozen=True)
class Search:
    """How hyperparameters are chosen."""

    method: str
    """`grid`, `bayes` or `fixed`."""
    loss: Loss
    space: Space = field(default_factory=dict)
    fixed: dict[str, Any] = field(default_factory=dict)
    refine: bool = False
    trials: int = 0
    smooth: bool = False
    """Whether the loss is the squared error or the log loss, which rough fits estimate well."""
    seed: int = 0

    def space_for(self, learner: Learner, basis: Basis) -> Space:
        """Complete the space with the learner's defaults, scaled to the training rows."""
        defaults = learner.default_space(basis.variance)
        if self.method == "bayes":
            defaults = {name: [min(values), max(values)] for name, values in defaults.items()}
        return {k: v for k, v in (defaults | self.space).items() if k not in self.fixed}


@dataclass(frozen=True, eq=False)
class Inner:
    """The inner folds of one training set."""

    learner: Learner
    bases: Bases
    folds: Sequence[Fold]
    targets: Targets


@dataclass(frozen=True)
class Trial:
    """One tried setting, for the first draw."""

    round: str
    values: dict[str, Any]
    loss: float
    folds: int
    """How many inner folds the loss is the mean of; a hopeless trial stops early."""


@dataclass(frozen=True, eq=False)
class Choice:
    """A search's outcome."""

    setting: Setting
    trials: list[Trial] = field(default_factory=list)
    space: Space = field(default_factory=dict)


def is_numeric(values: Sequence[Any]) -> bool:
    """Say whether a hyperparameter's values are all numbers."""
    return all(isinstance(v, int | float) and not isinstance(v, bool) for v in values)


def nothing_converged() -> InputError:
    """Return the error for a search in which every fit stalled."""
    return InputError("no setting in `tune.space` gave a model that converges. Use a smaller C.")
