"""Matching on age and TIV, beside a plain integer programme and MatchIt."""

import time
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

import confrun
from benchmarks.harness import SCRIPTS, Row, cpu_seconds, run_r, scratch
from confrun.matching.balance import pooled_sd
from confrun.matching.candidates import Pool, allowed_among
from confrun.phantom.tables import simulate_tables
from confrun.settings.cohorts import Match

ATM = {"between": "sex", "exact": ["site"], "within": {"age": 1, "tiv": "3%"}}
PEER_LIMIT_SECONDS = 40


def run(quick: bool) -> list[Row]:
    paper, _ = simulate_tables(600 if quick else 5_557, 1, sites=10)
    biobank, _ = simulate_tables(2_000 if quick else 20_000, 1, sites=3)
    return [*beside(paper, integer_programme, matchit), *beside(biobank, matchit)]


def beside(
    people: pd.DataFrame, *peers: Callable[[pd.DataFrame], tuple[str, float, str]]
) -> Iterator[Row]:
    """Each peer returns its name, its seconds and what it found."""
    matched = []
    seconds = cpu_seconds(lambda: matched.extend(confrun.match(people, **ATM).index))
    work = f"{len(people):,} people at {people['site'].nunique()} sites"
    for name, theirs, found in (peer(people) for peer in peers):
        yield Row(work, seconds, name, theirs, f"{len(matched) // 2:,} pairs against {found}")


def integer_programme(people: pd.DataFrame) -> tuple[str, float, str]:
    """One variable for each allowed pair; solve for the most pairs, and then for the closest."""
    pool = Pool(people, Match(**ATM))
    pairs = allowed_among([pool], np.arange(len(people)))
    assert pairs is not None
    start = time.process_time()
    each = sparse.eye_array(len(people), format="csc")
    gaps = np.array(
        [(v[pairs.second] - v[pairs.first]) / pooled_sd(v, pool.second) for v in pool.values]
    )
    rules = [
        LinearConstraint(each[:, pairs.first] + each[:, pairs.second], ub=1),
        LinearConstraint(np.vstack([gaps, -gaps]) - 0.05, ub=0),
    ]
    options = {"integrality": 1, "bounds": Bounds(0, 1)}
    limit = {"time_limit": PEER_LIMIT_SECONDS / 2}
    most = milp(-np.ones(pairs.size), constraints=rules, options=limit, **options)
    count = round(-most.fun)
    rules.append(LinearConstraint(np.ones(pairs.size), lb=count))
    closest = milp(pairs.distance, constraints=rules, options=limit, **options)
    stopped = "" if most.success and closest.success else ", stopped early"
    return "`scipy.optimize.milp`", time.process_time() - start, f"{count:,}{stopped}"


def matchit(people: pd.DataFrame) -> tuple[str, float, str]:
    with scratch() as folder:
        people.to_csv(folder / "people.csv")
        seconds, pairs, smd = run_r(SCRIPTS / "matchit_pairs.R", folder / "people.csv")
    return "MatchIt, greedy", seconds, f"{pairs:,}, whose SMD in TIV is {smd:.2f}"
