"""Probabilities as log-odds, the scale on which a confound's part adds to a score."""

import numpy as np

_NEARLY_SURE = 1e-6


def log_odds(probability: np.ndarray) -> np.ndarray:
    """Convert one class's probability (n,), or those of several (n, K), each against the rest.

    An exact 0 or 1, from rounding or from a unanimous vote, is taken to lie halfway to the nearest
    other value. Labels stay as they are.
    """
    if np.isin(probability, (0, 1)).all():
        return probability
    rest = 1 - probability
    if probability.ndim > 1:  # the other classes have the digits that are lost next to 1
        others = probability @ (1 - np.eye(probability.shape[1]))
        rest = np.where(np.maximum(rest, others) < _NEARLY_SURE, others, rest)
    return _log(probability) - _log(rest)


def _log(shares: np.ndarray) -> np.ndarray:
    least = shares[shares > 0].min()
    return np.log(np.maximum(shares, least)) - np.log(2) * (shares == 0)
