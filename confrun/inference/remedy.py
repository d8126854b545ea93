"""What a remedy's own error does to the final model's dependence on a confound.

Each degree of freedom that a remedy spends on a confound adds 1 / people to the squared effect in
new people. Cross-validation instead takes as much from the square that it measures, since one fold
removes too much and another too little. So twice that is put back, as in Mallows's Cp.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from confrun.inference.association import Association
from confrun.inference.conditional import Outcome
from confrun.inference.people import People
from confrun.inference.regression import is_category, linear_terms


def for_final_model(people: People, outcome: Outcome, spent: Mapping[str, float]) -> Outcome:
    """Tell a `partial` test how much of a remedy's error lies along its terms.

    `spent` has the degrees of freedom by confound, or infinity for as many as it has terms. A
    confound that was left alone shares in the error as far as it follows those that were not.
    """
    removed = {
        name: linear_terms(people.winsorized(column))
        for name, column in people.columns.items()
        if name in spent
    }
    if outcome.sized is None or not removed or not (people.cross_validated or people.trained):
        return outcome
    given, parts = outcome.sized.given, []
    joint = given.residualise(np.hstack([*removed.values()]))
    for name, terms in removed.items():
        if rank := (own := given.residualise(terms)).shape[1]:
            # A test set may hold only some of the levels.
            whole = is_category(people.columns[name]) and np.isfinite(spent[name])
            parts.append((own, spent[name] / rank if whole else min(spent[name] / rank, 1)))

    def told(test: Association) -> Association:
        along = float(np.sum((joint.T @ test.terms) ** 2))
        each = sum(share * np.sum((own.T @ test.terms) ** 2) for own, share in parts)
        df = min(each, along * max((share for _, share in parts), default=0))
        # The first is a single slope's error, whose size is anyone's guess: the interval has it.
        others = df - 1 if df > 1 + 1e-6 else 0.0
        if people.cross_validated:
            return replace(test, hidden=along, remedy_error=others / test.effective_n)
        return replace(test, remedy_error=others / people.trained)

    sized, *every = map(told, (outcome.sized, *outcome.every))
    return replace(outcome, sized=sized, every=(*every,))
