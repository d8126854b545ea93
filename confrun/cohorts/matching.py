"""Optimal balance-bounded matching, of one cohort or of several that mirror one another."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from confrun.cohorts.balance import smd
from confrun.cohorts.candidates import Pairs, Pool, allowed_pairs, combinations, join
from confrun.cohorts.programme import choose_pairs
from confrun.cohorts.rules import Rules, balance_terms, first_seats, make_rules
from confrun.seeds import generator

# One programme takes this many people, or any number who allow this few pairs.
MOST_PEOPLE = 6_000
MOST_PAIRS = 60_000
# Anything larger is solved in blocks of about this many people.
BLOCK = 3_000
MOST_PAIRS_TO_BOUND = 2_500_000


@dataclass(frozen=True)
class Matching:
    """For each pool, its pairs' ids (pairs, 2) with the first group first, sorted."""

    pairs: list[np.ndarray]
    upper_bound: int
    """No matching has more pairs in each pool. Where this many were found, they are the most."""


def match_pools(pools: Sequence[Pool], seed: int) -> Matching:
    """Find the most pairs that keep each pool's calipers and balance, and then the closest.

    Every pool but the first mirrors an earlier one. The seed settles ties; row order does not.
    """
    ids = pd.concat([pool.people[[]] for pool in pools]).index.unique().sort_values()
    ids = ids[generator(seed, "matching").permutation(len(ids))]
    pools = [
        replace(pool, people=pool.people.loc[ids[ids.isin(pool.people.index)]]) for pool in pools
    ]
    person = np.concatenate([ids.get_indexer(pool.people.index) for pool in pools])
    rules = make_rules(pools, person)
    allowed = _allowed(
        pools, np.arange(len(person)), np.inf if len(ids) <= MOST_PEOPLE else MOST_PAIRS
    )
    if allowed is not None:
        chosen, most, _ = choose_pairs(allowed, rules, len(pools), prove=True)
    else:
        chosen, prices = _choose_in_blocks(pools, rules, ids)
        most = _upper_bound(pools, prices, chosen.size // len(pools))
    pool_of = np.searchsorted(first_seats(pools), chosen.first, side="right") - 1
    named = ids.to_numpy()[person[np.column_stack([chosen.first, chosen.second])]]
    order = np.argsort(named[:, 0])
    return Matching([named[order][pool_of[order] == index] for index in range(len(pools))], most)


def _allowed(pools: Sequence[Pool], seats: np.ndarray, most: float = np.inf) -> Pairs | None:
    """Return the allowed pairs among some seats, or None if there are over `most` of them."""
    parts, count = [], 0
    for pool, start in zip(pools, first_seats(pools).tolist(), strict=False):
        rows = seats[(seats >= start) & (seats < start + len(pool.people))] - start
        for first, second, distance in allowed_pairs(pool, rows):
            parts.append(Pairs(first + start, second + start, distance))
            count += len(first)
            if count > most:
                return None
    return join(parts)


def _choose_in_blocks(
    pools: Sequence[Pool], rules: Rules, ids: pd.Index
) -> tuple[Pairs, np.ndarray]:
    """Rematch one block of people at a time, the others' pairs held; also return typical prices."""
    chosen, prices = join([]), []
    for block_of in _sweeps(pools, ids):
        prices = []
        for block in range(block_of.max() + 1):
            # A pair goes where its first person does.
            inside = block_of == block
            loosened = inside[rules.person[chosen.first]]
            inside[rules.person[chosen.second]] = loosened
            held, before = chosen.take(~loosened), chosen.take(loosened)
            allowed = _allowed(pools, np.flatnonzero(inside[rules.person]))
            assert allowed is not None
            after, _, price = choose_pairs(allowed, rules.given(held), len(pools), prove=False)
            if (after.size, -after.distance.sum()) > (before.size, -before.distance.sum()):
                chosen = join([held, after])
            prices.append(price)
        if chosen.size == len(pools) * _head_count(pools) and not chosen.distance.any():
            break
    return chosen, np.median(prices, axis=0)


def _sweeps(pools: Sequence[Pool], ids: pd.Index) -> Iterator[np.ndarray]:
    """Yield each person's block, for three sweeps.

    First each block is a cross-section of everyone, which shares out the allowed imbalance
    fairly. Then blocks are neighbours, who can be each other's partners, cut in two ways.
    """
    people, strata = _everyone(pools)
    second = pd.factorize(people[pools[0].between])[0] == 1
    shared = [name for name in pools[0].within if all(name in pool.within for pool in pools)]
    columns = [people[name].to_numpy(float) for name in shared]
    # Neighbours in a column where the groups are alike hold plenty of both groups.
    along = sorted(columns, key=lambda values: abs(smd(values, second)))[:1]
    rows, count = people.index.get_indexer(ids), -(-len(ids) // BLOCK)
    yield np.argsort(np.lexsort([*along, second, strata]))[rows] % count
    place = np.argsort(np.lexsort([*along, strata]))[rows] * count / len(ids)
    yield place.astype(int)
    yield (place + 0.5).astype(int)


def _everyone(pools: Sequence[Pool]) -> tuple[pd.DataFrame, np.ndarray]:
    """Return each person once, and codes of the strata that no pair of any pool crosses."""
    people = pd.concat([pool.people for pool in pools])
    people = people[~people.index.duplicated()]
    exact = [name for name in pools[0].exact if all(name in pool.exact for pool in pools)]
    return people, combinations(people, exact)


def _head_count(pools: Sequence[Pool]) -> int:
    """Bound the pairs in each pool by the smaller group of each stratum."""
    people, strata = _everyone(pools)
    second = pd.factorize(people[pools[0].between])[0] == 1
    together = (_smaller_group(strata, second) // len(pools)).sum()
    return int(min(together, *(_smaller_group(p.strata, p.second).sum() for p in pools)))


def _smaller_group(strata: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.minimum(np.bincount(strata, second), np.bincount(strata, ~second))


def _upper_bound(pools: Sequence[Pool], prices: np.ndarray, found: int) -> int:
    """Bound the pairs in each pool, charging for imbalance instead of forbidding it.

    At any prices a balanced matching is worth at least its number of pairs, so the most
    valuable matching of all is a bound.
    """
    most = _head_count(pools)
    for pool in pools:
        terms = balance_terms(pool)
        price, prices = np.split(prices, [terms.shape[1]])
        rows = np.arange(len(pool.people))
        if most > found and (allowed := _allowed([pool], rows, MOST_PAIRS_TO_BOUND)) is not None:
            charge = terms @ np.maximum(price / len(pools), 0)
            worth = 1 - charge[allowed.first] - charge[allowed.second]
            most = min(most, _most_valuable(allowed.take(worth > 0), worth[worth > 0]))
    return most


def _most_valuable(pairs: Pairs, worth: np.ndarray, unit: int = 10_000) -> int:
    """Return the whole part of the best matching's worth, each pair's rounded up to 1 / unit."""
    if not pairs.size:
        return 0
    first, second = (np.unique(rows, return_inverse=True)[1] for rows in pairs[:2])
    # Everyone in the first group may instead take a partner of their own, who is worth nothing.
    # Whole-number costs, because the solver can cycle on rounding error.
    points = np.ceil(worth * unit)
    top = points.max() + 1
    real = sparse.csr_array((top - points, (first, second)))
    cost = sparse.csr_array(sparse.hstack([real, top * sparse.eye_array(real.shape[0])]))
    return int((top - cost[min_weight_full_bipartite_matching(cost)]).sum() // unit)
