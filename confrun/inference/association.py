"""Is a score associated with some terms, given others? Tested by flipping whole clusters' signs.

Both sides are regressed on what is given, and the products of their residuals are summed within
each independent cluster (Shah and Peters 2020). Without an association the clusters' sums are
centred on zero, so flipping their signs at random draws the null (Hemerik, Goeman and Finos 2020).

Flips take each cluster's own spread, and so fail where a few people show none: ten people of a
rare category who are all called controls. The classical F test takes everyone's spread, and fails
where it is unequal. An association must pass both.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from confrun.data.groups import group_sums
from confrun.inference.intervals import TAIL
from confrun.inference.regression import residuals, span, with_intercept
from confrun.seeds import generator

POWER = 0.8
_NEGLIGIBLE = 1e-7


class Given:
    """What a test conditions on: an intercept and `terms`, each (n, k); `clusters` is (n,)."""

    def __init__(
        self, clusters: np.ndarray, *terms: np.ndarray, persons: np.ndarray | None = None
    ) -> None:
        self.clusters = clusters
        self.basis = span(with_intercept(np.empty((len(clusters), 0)), *terms))
        self.df = len(clusters) - self.basis.shape[1]
        leverage = np.sum(self.basis**2, axis=1)
        if persons is not None:  # a person's scans share an error, and pull on the fit together
            whole = np.sum(group_sums(self.basis, persons) ** 2, axis=1) / np.bincount(persons)
            leverage = np.maximum(leverage, whole[persons])
        self.shrinkage = np.sqrt(np.maximum(1 - leverage, _NEGLIGIBLE))
        """Residuals are smaller than errors by this factor (n,), which the null undoes."""

    def residualise(self, terms: np.ndarray) -> np.ndarray:
        """Return orthonormal columns (n, q) for what is left of `terms` (n, k); q may be 0."""
        centred = terms - terms.mean(axis=0)
        return span(residuals(centred, self.basis), _NEGLIGIBLE * float(np.linalg.norm(centred)))

    def residualise_score(self, score: np.ndarray) -> np.ndarray | None:
        """Return the residual of `score` (n,) at unit length, or None if nothing is left."""
        left = residuals(score, self.basis)
        length = np.linalg.norm(left)
        return left / length if length > _NEGLIGIBLE * np.linalg.norm(score) else None


@dataclass(frozen=True, eq=False)
class Association:
    """A residual score (n,) against residual terms (n, q), all of unit length.

    With a `sign` of 1 or -1 the effect is the partial correlation with a single term times
    the sign. Several terms, or a sign of 0, give the multiple partial correlation, less what q
    terms reach by chance.
    """

    given: Given
    score: np.ndarray
    terms: np.ndarray
    sign: int = 0
    hidden: float = 0
    """How many of the terms a remedy was fitted to, in cross-validation on these same people.

    What one fold's remedy takes too much, another's takes too little. So along these terms the
    scores lack the association that chance would give, while the final model has as much on new
    people. The effect and its interval are for that model.
    """
    remedy_error: float = 0
    """What a remedy's error is expected to add to that model's squared effect."""
    among: int = 1
    """Of how many tests, one a class, this one stood out most.

    The effect is less what that choice adds by chance, and its interval allows for the choice.
    """

    @cached_property
    def _products(self) -> np.ndarray:
        return (self.score / self.given.shrinkage)[:, None] * self.terms

    @cached_property
    def _sums(self) -> np.ndarray:
        return group_sums(self._products, self.given.clusters)

    @cached_property
    def studentised(self) -> tuple[float, np.ndarray]:
        """The chi-square-like statistic, and columns (clusters, q) whose signed sums are draws."""
        vectors, lengths, rotation = np.linalg.svd(self._sums, full_matrices=False)
        kept = lengths > 1e-12
        totals = rotation[kept] @ (self.score @ self.terms) / lengths[kept]
        return float(totals @ totals), vectors[:, kept]

    @cached_property
    def _design_effect(self) -> float:
        return float(np.sum(self._sums**2)) / max(float(np.sum(self._products**2)), 1e-300)

    @property
    def effective_n(self) -> float:
        """The degrees of freedom, reduced as far as clusters make the products alike."""
        return self.given.df / max(1.0, self._design_effect)

    @property
    def classical_p(self) -> float:
        """The F test's p-value, with the gain in precision that matched pairs bring."""
        q, explained = self.terms.shape[1], min(float(np.sum((self.score @ self.terms) ** 2)), 1)
        spread = max((1 - explained) * min(1.0, self._design_effect), 1e-300)
        return float(
            special.fdtrc(q, self.given.df - q, explained / spread * (self.given.df / q - 1))
        )

    @property
    def asymptotic_p(self) -> float:
        """The p-value without draws: the flips' null is nearly chi-square, with a lighter tail."""
        statistic, columns = self.studentised
        return max(float(special.chdtrc(max(columns.shape[1], 1), statistic)), self.classical_p)

    @property
    def _is_straight(self) -> bool:
        return bool(self.sign) and self.terms.shape[1] == 1

    @cached_property
    def direction(self) -> np.ndarray:
        """The unit-length combination (n,) of the terms that the effect correlates with."""
        loadings = self.score @ self.terms
        if self._is_straight or not loadings.any():
            return self.terms[:, 0]
        return self.terms @ loadings / np.linalg.norm(loadings)

    def effects(self, counts: np.ndarray) -> np.ndarray:
        """Return the effect (d,) in resamples given as counts (n, d)."""
        a, b = self.score, self.direction
        ab, aa, bb = np.array([a * b, a * a, b * b]) @ counts
        return self._estimate(ab / np.sqrt(np.maximum(aa * bb, 1e-300)))

    def interval(self, tail: float = TAIL) -> tuple[float, float, float]:
        """Return the effect and its interval, from Fisher's z with a cluster-robust error.

        Terms that reach less than chance would have an interval of no width, so count as chance.
        """
        a, b = self.score, self.direction
        r = float(np.clip(a @ b, -1 + 1e-12, 1 - 1e-12))
        influence = (a * b - r * (a * a + b * b) / 2) / self.given.shrinkage
        sums = np.bincount(self.given.clusters, influence)
        error = np.linalg.norm(sums) * np.sqrt(len(sums) / (len(sums) - 1)) / (1 - r * r)
        error = max(float(error), self.given.df**-0.5)
        error *= np.sqrt(1 + min(self.hidden, 1))
        tails = np.array([tail / self.among, tail])
        inward, reach = special.stdtrit(min(len(sums), self.given.df) - 1, 1 - tails) * error
        steps = np.array([-inward, reach]) * (-1 if r < 0 else 1)
        outer = r if self._is_straight else max(r, self._chance**0.5)
        effect, ends = self._estimate(r), self._effect(np.tanh(np.arctanh([r, outer]) + steps))
        if self.hidden and self.remedy_error:
            df = self.remedy_error * self.effective_n
            least = special.chdtri(df, 1 - tail) / self.effective_n
            ends[0] = (self.sign or 1) * max(abs(ends[0]), np.sqrt(least / (1 + least)))
        if (others := self.hidden - 1) > 1e-6:
            lacking = others + special.chdtri(others, tail)
            far = np.tanh(np.arctanh(r) + reach) ** 2 + lacking / self.effective_n
            ends[1] = (self.sign or 1) * max(
                abs(ends[1]), abs(self._effect(np.sqrt(far.clip(0, 1))))
            )
        return float(effect), min(effect, *ends), max(effect, *ends)

    @property
    def hidden_variance(self) -> float:
        """What the remedy's error adds to the variance of a difference from another model's effect.

        The remedy takes out these people's chance association, which the other model's effect
        shows. So along a signed term the two cancel, but not in a size.
        """
        return 0.0 if self._is_straight else min(self.hidden, 1) / self.effective_n

    def _estimate(self, r: np.ndarray | float) -> np.ndarray:
        return self._effect(self._unchosen(r), self.remedy_error if self.hidden else 0)

    def _unchosen(self, r: np.ndarray | float) -> np.ndarray:
        """Take from r's square what the median of the largest of `among` has over that of one."""
        largest, one = special.chdtri(self.terms.shape[1], [1 - 0.5 ** (1 / self.among), 0.5])
        luck = (largest - one) / self.effective_n * (1 - np.square(r))
        return np.sign(r) * np.sqrt(np.maximum(np.square(r) - luck, 0))

    @property
    def _chance(self) -> float:
        return min((self.terms.shape[1] - 1) / self.effective_n, 0.99)

    def _effect(self, r: np.ndarray, unseen: float = 0) -> np.ndarray:
        """`unseen` is a part of the square that was taken from `r` instead of added to it."""
        if not self._is_straight:
            seen = (np.maximum(r, 0) ** 2 - self._chance) / (1 - self._chance)
            r = np.sqrt(np.clip(seen + 2 * unseen, unseen, 1 + unseen) / (1 + unseen))
        return (self.sign or 1) * r


def strongest(tests: Sequence[Association]) -> tuple[int, Association, float]:
    """Return the clearest of several classes' tests, with its place and Bonferroni's p for all."""
    p = [test.asymptotic_p for test in tests]
    place = min(range(len(p)), key=lambda k: (p[k], -tests[k].studentised[0]))
    return place, replace(tests[place], among=len(p)), min(len(p) * p[place], 1.0)


def detectable(
    terms: np.ndarray, effective_n: np.ndarray, alpha: np.ndarray, hidden: np.ndarray | float = 0
) -> np.ndarray:
    """Return the smallest effect that a test at `alpha` would find 80% of the time.

    Each of an `Association`'s `hidden` terms adds one to the effect's square, in units of chance,
    and takes one from the statistic.
    """
    needed = special.chndtrinc(special.chdtri(terms, alpha), terms, 1 - POWER) + 2 * hidden
    return np.sqrt(np.minimum(1.0, needed / np.maximum(effective_n - terms, 1)))


def flip_p_values(associations: Sequence[Association], draws: int, seed: int) -> list[float]:
    """Return two-sided p-values of associations on the same clusters, from shared sign flips.

    Beyond the most extreme draw the p-value is asymptotic, so that it survives any adjustment.
    """
    tested = [a for a in associations if a.studentised[1].size]
    if not tested:
        return [1.0] * len(associations)
    observed = np.array([a.studentised[0] for a in tested]) * (1 - 1e-5)  # ties in float32
    columns = np.hstack([a.studentised[1] for a in tested], dtype=np.float32)
    starts = np.cumsum([0, *(a.studentised[1].shape[1] for a in tested[:-1])])
    clusters, half = len(columns), columns.sum(axis=0)[:, None] / 2
    step = max(64, min(2048, 2**19 // clusters))
    extreme = np.zeros(len(tested))
    for index, start in enumerate(range(0, draws, step)):
        size = min(step, draws - start) * clusters
        random = np.frombuffer(generator(seed, "sign flips", index).bytes(-(-size // 8)), np.uint8)
        kept = np.unpackbits(random, count=size).reshape(-1, clusters).astype(np.float32)
        squares = np.square(2 * (columns.T @ kept.T - half))
        extreme += np.sum(np.add.reduceat(squares, starts) >= observed[:, None], axis=1)
    found = {
        association: max((1 + count) / (1 + draws), association.classical_p)
        if count
        else min(max(1 / (1 + draws), association.classical_p), association.asymptotic_p)
        for association, count in zip(tested, extreme, strict=True)
    }
    return [float(found.get(association, 1.0)) for association in associations]
