"""The fold basis: every principal component of a fold's training rows, found once.

PCA that keeps all components is a rotation, and no step looks at the target, so one basis serves
every hyperparameter, permutation and bootstrap of its fold.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

import numpy as np
from scipy.linalg import eigh

from confrun.data.splits import Fold
from confrun.preprocessing.covariates import Covariates
from confrun.preprocessing.steps import STEPS, ColumnBlock, Step, run_steps, run_whole, side_by_side

# Eigenvalues as shares of the largest.
ZERO = 1e-13
TRUSTED = {"float32": 1e-6, "float64": 1e-9}
MIN_FLOAT32_WIDTH = 20  # features per person from which products may be float32
MAX_SVD_CELLS = 5e7
PRODUCT_CELLS = 2**21


@dataclass(frozen=True, eq=False)
class Basis:
    """A fold's people as (people, k) scores, or as plain columns where nothing was decomposed."""

    train: np.ndarray
    test: np.ndarray
    outside: np.ndarray
    """Squared distance of each held-out row from the training rows' span; 0 after `pca`."""
    components: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    """(features, k), where that is small enough to have been computed."""

    @cached_property
    def eigenvalues(self) -> np.ndarray:
        """Of the training rows' Gram matrix: each component's sum of squares."""
        return np.einsum("ij,ij->j", self.train, self.train)

    @property
    def variance(self) -> float:
        """The training rows' total variance: the scale of every default search range."""
        return float(self.eigenvalues.sum() / len(self.train)) or 1.0

    @cached_property
    def distances(self) -> tuple[np.ndarray, np.ndarray]:
        """Squared distances to the training rows, from themselves and from the held-out rows."""
        within = squared_distances(self.train, self.train)
        np.fill_diagonal(within, 0)
        return within, squared_distances(self.test, self.train) + self.outside[:, None]

    def among(self, rows: np.ndarray) -> "Basis":
        """Keep some of the held-out rows."""
        return replace(self, test=self.test[rows], outside=self.outside[rows])

    def arrays(self) -> dict[str, np.ndarray]:
        """Return what `Basis(**arrays)` needs."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


def squared_distances(
    left: np.ndarray, right: np.ndarray, product: np.ndarray | None = None
) -> np.ndarray:
    """Return (left rows, right rows), in the place of their `product` if that is known."""
    distances = left @ right.T if product is None else product
    distances *= -2
    distances += np.einsum("ij,ij->i", left, left)[:, None]
    distances += np.einsum("ij,ij->i", right, right)
    return np.maximum(distances, 0, out=distances)


@dataclass(frozen=True)
class Preparation:
    """An analysis's steps, arranged around the decomposition."""

    before: tuple[str, ...]
    """The steps that stream; `pca` among them stands for its centring."""
    decompose: bool
    project: bool
    """Whether held-out rows lose what lies outside the training rows' span."""
    correct_after: bool
    fill: str | None = None
    """The step that empty cells would need; None for a model that takes them as they are."""
    components: int | None = None
    """How many are kept, if not all."""
    orthogonal: bool = False
    """Whether the scores must be orthogonal after a late `correct`, as the linear solvers need."""

    @classmethod
    def of(
        cls,
        steps: tuple[str, ...],
        *,
        linear: bool,
        rotatable: bool,
        takes_missing: bool = False,
        components: int | None = None,
    ) -> "Preparation":
        """Arrange `steps`.

        With all components, a linear model cannot tell `[pca, correct]` from `[correct, pca]`.
        """
        pca, fill = "pca" in steps, None if takes_missing else "impute"
        if any(STEPS[step].uses_covariates for step in steps):
            fill = "impute_fitted" if linear else "impute_drawn"
        after = steps[-2:] == ("pca", "correct") and bool(components or not linear)
        before = tuple(step for step in steps[: -1 if after else None] if step != "pca")
        decompose = pca or rotatable
        if decompose and not (before and STEPS[before[-1]].centres):
            before += ("pca",)
        return cls(before, decompose, pca or linear, after, fill, components, after and linear)

    def filling(self, empty: bool) -> "Preparation":
        """Return the same for features that may have `empty` cells, or that have none."""
        others = tuple(step for step in self.before if step != self.fill)
        return replace(self, before=(self.fill, *others) if empty and self.fill else others)

    def around_selection(self) -> tuple["Preparation", "Preparation"]:
        """Return what is done to all columns, and what then to those that are selected.

        Scaling scaled columns changes nothing, and tells the decomposition that they are alike.
        """
        columns = tuple(name for name in self.before if name != "pca")
        after = replace(self, before=self.before[-1:] if self.decompose else ())
        return Preparation(columns, False, False, False, self.fill), after

    @property
    def only_rotates(self) -> bool:
        """Whether distances between people are the same in every fold."""
        return self.before == ("pca",) and not self.components

    @property
    def steps(self) -> tuple[type[Step], ...]:
        """The steps before the decomposition."""
        return tuple(STEPS[name] for name in self.before)

    @property
    def uses_covariates(self) -> bool:
        """Whether a fold's basis depends on the covariates."""
        return self.orthogonal or any(step.uses_covariates for step in self.steps)

    @property
    def key(self) -> list[object]:
        """All of it that a fold's basis depends on, as JSON values."""
        cut = [self.components, self.orthogonal] if self.components else []
        return [self.before, self.decompose, self.project, *cut]


@dataclass(frozen=True, eq=False)
class FeatureMatrix:
    """A feature matrix with the people of one analysis and what is to be done to it."""

    values: np.ndarray
    rows: np.ndarray
    """Each person's row in `values`."""
    covariates: Covariates
    preparation: Preparation

    def blocks(self, fold: Fold, precision: str = "float64") -> Iterator[ColumnBlock]:
        """Yield the fold's rows after the column steps, in blocks wide enough for fast products."""
        blocks = run_steps(*self._arguments(fold))
        for first in blocks:
            group = [first, *islice(blocks, max(PRODUCT_CELLS // first.values.size - 1, 0))]
            values = np.hstack([block.values for block in group], dtype=precision)
            yield ColumnBlock(values, side_by_side(block.learned for block in group))

    def whole(self, fold: Fold) -> ColumnBlock:
        """Return the fold's rows after the column steps."""
        return run_whole(*self._arguments(fold))

    def _arguments(
        self, fold: Fold
    ) -> tuple[tuple[str, ...], np.ndarray, np.ndarray, int, Covariates]:
        people, covariates = self.rows[fold.rows], self.covariates.of_fold(fold)
        return self.preparation.before, self.values, people, len(fold.train), covariates


def fit_basis(columns: FeatureMatrix, fold: Fold) -> Basis:
    """Decompose the fold's training rows, by the quickest route that is accurate for them."""
    preparation, count, width = columns.preparation, len(fold.train), columns.values.shape[1]
    # Unscaled columns can differ so much in size that squaring them loses the small ones.
    standardised = any(step.standardises for step in preparation.steps)
    may_need_svd = not standardised and count * width <= MAX_SVD_CELLS
    basis = None
    if preparation.decompose and width > count:
        if width >= MIN_FLOAT32_WIDTH * count and standardised:
            basis = _from_gram(columns, fold, "float32", may_refuse=True)
        basis = basis or _from_gram(columns, fold, "float64", may_refuse=may_need_svd)
    if basis is None:
        values = columns.whole(fold).values
        basis = Basis(values[:count], values[count:], np.zeros(len(fold.test)))
        if preparation.decompose:
            basis = _from_columns(basis.train, basis.test, may_need_svd)
    if preparation.components:
        basis = _leading(columns, fold, basis)
    return replace(basis, outside=np.zeros(len(basis.outside))) if preparation.project else basis


def _leading(columns: FeatureMatrix, fold: Fold, basis: Basis) -> Basis:
    """Keep the first components, turned within their span if they must stay orthogonal."""
    kept = slice(columns.preparation.components)
    train, test, components = (
        x[:, kept].copy() for x in (basis.train, basis.test, basis.components)
    )
    basis = Basis(train, test, basis.outside, components)
    if not (columns.preparation.orthogonal and train.size):
        return basis
    corrected = correct_scores(basis, fold, columns.covariates)[0].train
    eigenvalues, turn = _eigenpairs(corrected.T @ corrected)
    turn = turn[:, eigenvalues > TRUSTED["float64"] * basis.eigenvalues[0]]
    components = np.hstack([block.values for block in loadings(columns, fold, basis, turn)]).T
    return Basis(train @ turn, test @ turn, basis.outside, components)


def _from_gram(
    columns: FeatureMatrix, fold: Fold, precision: str, may_refuse: bool
) -> Basis | None:
    count = len(fold.train)
    gram, cross = np.zeros((count, count)), np.zeros((len(fold.test), count))
    norms = np.zeros(len(fold.test))
    for values in (block.values for block in columns.blocks(fold, precision)):
        gram += values[:count] @ values[:count].T
        cross += values[count:] @ values[:count].T
        norms += np.einsum("ij,ij->i", values[count:], values[count:])
    eigenvalues, vectors = _eigenpairs(gram)
    rank = count - _removed_directions(columns, fold)
    if may_refuse and rank > 0 and eigenvalues[rank - 1] < TRUSTED[precision] * eigenvalues[0]:
        return None
    rank = max(min(rank, int((eigenvalues > ZERO * eigenvalues[0]).sum())), 0)
    size, vectors = np.sqrt(eigenvalues[:rank]), vectors[:, :rank]
    vectors = vectors * _signs(vectors)
    test = cross @ (vectors / size)
    return Basis(vectors * size, test, remainder(norms, test))


def _from_columns(train: np.ndarray, test: np.ndarray, may_need_svd: bool) -> Basis:
    doubtful = train.shape[1] > len(train)
    if not doubtful:
        eigenvalues, components = _eigenpairs(train.T @ train)
        doubtful = may_need_svd and eigenvalues[-1] < TRUSTED["float64"] * eigenvalues[0]
        components = components[:, eigenvalues > ZERO * eigenvalues[0]]
    if doubtful:
        _, size, rotation = np.linalg.svd(train, full_matrices=False)
        components = rotation[size > 1e-11 * size[0]][: len(train) - 1].T
    scores = train @ components
    signs = _signs(scores)
    scores *= signs
    components = components * signs
    projected = test @ components
    outside = remainder(np.einsum("ij,ij->i", test, test), projected)
    return Basis(scores, projected, outside, components)


def _removed_directions(columns: FeatureMatrix, fold: Fold) -> int:
    """Count the directions among people that the steps take out exactly; never too many."""
    steps = [step for step in columns.preparation.steps if not step.centres]
    if not steps:
        return 1
    known = columns.covariates.of_fold(fold.train_only)
    return 1 + steps[-1](known, tuple(steps[:-1])).removed_directions()


def _eigenpairs(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    eigenvalues, vectors = eigh(matrix, driver="evd", overwrite_a=True, check_finite=False)
    return eigenvalues[::-1], vectors[:, ::-1]


def _signs(scores: np.ndarray) -> np.ndarray:
    """Fix each component's arbitrary sign: its largest score is positive."""
    return np.where(scores.max(axis=0) >= -scores.min(axis=0), 1.0, -1.0)


def remainder(norms: np.ndarray, projected: np.ndarray) -> np.ndarray:
    """Return what a projection leaves of the rows' squared `norms`."""
    return np.maximum(norms - np.einsum("ij,ij->i", projected, projected), 0)


def correct_scores(
    basis: Basis, fold: Fold, covariates: Covariates
) -> tuple[Basis, dict[str, np.ndarray]]:
    """Run `correct` after `pca`; also return what it learned."""
    scores, count = np.vstack([basis.train, basis.test]), len(fold.train)
    block = run_whole(("correct",), scores, np.arange(len(scores)), count, covariates.of_fold(fold))
    return replace(basis, train=block.values[:count], test=block.values[count:]), block.learned


def loadings(
    columns: FeatureMatrix, fold: Fold, basis: Basis, matrix: np.ndarray, *, rough: bool = False
) -> Iterator[ColumnBlock]:
    """Take `matrix`, (k, d), from components back to features: blocks of (d, features).

    `rough` allows float32 products where they are good to about four digits.
    """
    training = fold.train_only
    if basis.components.size:
        yield ColumnBlock((basis.components @ matrix).T, columns.whole(training).learned)
        return
    duals = (basis.train @ (matrix / basis.eigenvalues[:, None])).T
    if (
        rough
        and basis.eigenvalues.size
        and basis.eigenvalues[-1] > TRUSTED["float32"] * basis.eigenvalues[0]
    ):
        duals = duals.astype("float32")
    for block in columns.blocks(training, duals.dtype.name):
        yield ColumnBlock(duals @ block.values, block.learned)
