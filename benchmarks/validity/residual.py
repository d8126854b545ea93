"""Does a model that was freed of many sites get the effect that it has in new people?"""

from functools import partial

import numpy as np
import pandas as pd

import confrun
from benchmarks.validity.audits import REPORT
from benchmarks.validity.design import COVERAGE, FALSE_POSITIVES, SHARE, VALUE, Design, Target
from benchmarks.validity.hidden import effect

FRESH, WIDTH = 20_000, 30
CLEARLY = 1.5 * REPORT.negligible


def remedied(
    key: str,
    n: int,
    sites: int,
    shift: float,
    tested: int,
    stream: np.random.Generator,
    index: int,
) -> dict[str, float]:
    """Unequal sites shift the features by `shift` SDs. `tested` people replace the folds."""
    size = n + FRESH
    site = stream.permutation(np.arange(size) % (2 * sites))
    site = np.where(site < sites, site, site % (sites // 2))  # half are three times as large
    y = stream.normal(size=size)
    features = stream.standard_normal((size, WIDTH), np.float32)
    features += y[:, None] / np.sqrt(WIDTH) + shift * stream.normal(size=(sites, WIDTH))[site]
    people, used = pd.DataFrame({"c": np.char.add("s", site.astype(str))}), n + tested
    keys = {key: "c" if key == "batch" else ["c"], "parameters": {"alpha": n}, "seed": index}
    cv = (range(n), range(n, used)) if tested else 5
    row = confrun.cross_validate(
        features[:used], y[:used], covariates=people[:used], cv=cv, accept=["c"], **keys
    ).table("verdicts", draws=999).iloc[0]  # fmt: skip
    model = confrun.Model(**keys).fit(features[:n], y[:n], covariates=people[:n])
    true = effect(model.predict(features[n:], covariates=people[n:]), y[n:], site[n:])
    true = np.sqrt(max(true**2 - (sites - 1) / FRESH, 0))
    cleared, ends = row.verdict in ("no_evidence", "negligible"), np.abs([row.ci_low, row.ci_high])
    return {
        "true": true,
        "effect": abs(row.effect),
        "covered": ends.min() <= true <= ends.max(),
        "cleared": cleared,
        "over 0.15, but cleared": cleared and true > CLEARLY,
    }


DESIGNS = [
    Design(
        f"Residual bias of `{key}`, {sites} sites {about}{', hold-out' * bool(tested)}",
        f"{n:,}" + f" + {tested}" * bool(tested),
        partial(remedied, key, n, sites, shift, tested),
        {
            "true": VALUE,
            "effect": VALUE,
            "covered": SHARE if tested else COVERAGE,
            "cleared": SHARE if shift or key != "adjust_for" else Target(low=0.7),
            "over 0.15, but cleared": FALSE_POSITIVES,
        },
        studies,
    )
    for key, n, sites, shift, about, tested, studies in [
        ("adjust_for", 400, 20, 1, "that differ", 0, 50),
        ("adjust_for", 400, 20, 0.25, "that differ a little", 0, 50),
        ("adjust_for", 400, 20, 0, "alike", 0, 50),
        ("adjust_for", 400, 20, 1, "that differ", 100, 50),
        ("adjust_for", 400, 4, 1, "that differ", 0, 50),
        ("adjust_for", 3000, 20, 1, "of 150 people", 0, 20),
        ("correct_for", 400, 20, 1, "that differ", 0, 50),
        ("batch", 800, 20, 1, "that differ", 0, 30),
    ]
]
