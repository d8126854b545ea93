"""Simulated people: sex, head size, age, family and grip strength.

Each column has a random stream of its own, so adding people leaves the earlier ones as they were.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from confrun.seeds import generator

# Mean and SD by sex. TIV (mL) pools the two samples in Table 1 of Wiersch et al. (2022); strength
# is the training set's in Table 3 of Weber et al. (2022).
TIV = {"F": (1412.8, 123.9), "M": (1574.5, 128.5)}
STRENGTH = {"F": (109.1, 6.0), "M": (125.5, 9.1)}
FAMILY_SHARE = 0.4
"""The share of a person's own variance that their relatives have too."""


def normal(seed: int, purpose: str, count: int) -> NDArray[np.float64]:
    """Return (count,) independent standard normal values."""
    return generator(seed, f"phantom {purpose}").standard_normal(count)


def heritable(seed: int, purpose: str, families: NDArray[np.int_]) -> NDArray[np.float64]:
    """Return (people,) standard normal values that correlate among relatives."""
    shared = normal(seed, f"{purpose} of family", families.max() + 1)[families]
    own = normal(seed, purpose, len(families))
    return np.sqrt(FAMILY_SHARE) * shared + np.sqrt(1 - FAMILY_SHARE) * own


def draw_people(seed: int, families: NDArray[np.int_], female_share: float = 0.5) -> pd.DataFrame:
    """Return one row for each entry of `families` (people,), a whole-number code per family.

    `strength_z` is a person's strength in SDs of their own sex: all that the brain is told of it.
    """
    female = generator(seed, "phantom sex").random(len(families)) < female_share
    strength_z = heritable(seed, "strength", families)

    def by_sex(moments: dict[str, tuple[float, float]], z: NDArray[np.float64]) -> NDArray:
        (f_mean, f_sd), (m_mean, m_sd) = moments["F"], moments["M"]
        return np.where(female, f_mean + f_sd * z, m_mean + m_sd * z).round(2)

    return pd.DataFrame(
        {
            "sex": np.where(female, "F", "M"),
            "tiv": by_sex(TIV, heritable(seed, "tiv", families)),
            "family": families,
            "strength": by_sex(STRENGTH, strength_z),
            "strength_z": strength_z,
        }
    )


def draw_ages(seed: int, count: int) -> NDArray[np.float64]:
    """Return (count,) ages from 18 to 65, with mean 38 and SD 15.3 as in Wiersch et al."""
    return (18 + 47 * generator(seed, "phantom age").beta(0.56, 0.75, count)).round(1)
