"""Does the paired interval hold what a remedy changes in the final model's effect on new people?"""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

import confrun
from benchmarks.validity.design import COVERAGE, SHARE, Design, Target
from benchmarks.validity.hidden import effect
from confrun.data.dataset import CV
from confrun.inference.compare import compare_models
from confrun.inference.fits import people_of

FRESH = 10_000
PEOPLE, WIDTH = 400, 10


def plain_and_remedied(
    key: str, sites: int, carried: float, linked: bool, stream: np.random.Generator, index: int
) -> dict[str, float]:
    """Only a `linked` confound goes with the target, and so has an effect with a sign."""
    n = PEOPLE
    value = stream.normal(size=n + FRESH)
    y = stream.normal(size=n + FRESH) + 0.5 * linked * value
    confound = value
    if sites:
        site, means = stream.integers(sites, size=n + FRESH), stream.normal(size=sites)
        value, confound = ((means - means.mean()) / means.std())[site], site.astype(str)
    features = stream.normal(size=(len(y), WIDTH)) + ((y + carried * value) / WIDTH**0.5)[:, None]
    table, models, true = pd.DataFrame({"c": confound}), {}, {}
    for name, remedy in {"plain": {}, "remedied": {key: "c" if key == "batch" else ["c"]}}.items():
        keys = remedy | {"parameters": {"alpha": n}}
        result = confrun.cross_validate(
            features[:n], y[:n], covariates=table[:n], confounds=["c"], cv=10, seed=index, **keys
        )
        (fit,) = result._fits.values()
        held = fit.predictions[CV]
        models[name] = replace(held.models["features"], remedy_df=fit.remedy_df("features"))
        final = confrun.Model(**keys).fit(features[:n], y[:n], covariates=table[:n])
        score = final.predict(features[n:], covariates=table[n:])
        slope = np.linalg.lstsq(np.c_[value[n:], y[n:], np.ones(FRESH)], score)[0][0]
        sign = np.sign(slope) if linked else 1
        true[name] = sign * effect(score, y[n:], (site if sites else value)[n:])
    rows = compare_models(people_of(fit.experiment, CV, held), models, draws=19, seed=index)
    row = rows.set_index("measure").loc["effect"]
    signs = (1, 1) if linked else np.copysign(1, [row["value_a"], row["value_b"]])  # a chance link
    truth = signs[0] * true["plain"] - signs[1] * true["remedied"]
    return {
        "covered": row["ci_low"] <= truth <= row["ci_high"],
        "error": row["difference"] - truth,
        "differs": row["p"] <= 0.05,
    }


DESIGNS = [
    Design(
        f"Effect without and with `{key}`, {f'{sites} sites' if sites else 'a number'}"
        + ("" if sites or linked else " apart from the target")
        + ("" if carried else " that the features lack"),
        str(PEOPLE),
        partial(plain_and_remedied, key, sites, carried, linked),
        {"covered": COVERAGE, "error": Target(form=".3f"), "differs": SHARE},
        500,
    )
    for key, sites, carried, linked in [
        ("correct_for", 0, 0.5, True),
        ("adjust_for", 0, 0.5, True),
        ("adjust_for", 0, 0, True),
        ("correct_for", 0, 0.5, False),
        ("adjust_for", 3, 0.5, False),
        ("adjust_for", 20, 0.5, False),
        ("batch", 5, 0, False),
    ]
]
