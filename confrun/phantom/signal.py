"""How what is planted in a person shows in their features.

A *trait* is one number per person, such as how male-typical one modality is. It has noise of its
own, so the best possible accuracy is set by the trait and not by the number of features.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from confrun.phantom.people import FAMILY_SHARE
from confrun.seeds import generator

TRAIT_VARIANCE = 0.1
"""What a trait with an SD of 1 adds to the variance of a feature, whose noise has variance 1."""
SITE_SD = 0.3
TIV_MEAN, TIV_SD = 1493.7, 149.9


def sex_trait(people: pd.DataFrame, separation: float, noise: NDArray) -> NDArray[np.float64]:
    """Return (people,) values whose sexes lie `separation` SDs apart (Cohen's d)."""
    return separation * ((people["sex"].to_numpy() == "M") - 0.5) + noise


def linked_trait(z: NDArray, correlation: float, noise: NDArray) -> NDArray[np.float64]:
    """Return (people,) standard values that correlate with the standard values `z`."""
    return correlation * z + np.sqrt(1 - correlation**2) * noise


def size_trait(tiv: NDArray) -> NDArray[np.float64]:
    """Return head sizes (people,) in SDs of the simulated population."""
    return (tiv - TIV_MEAN) / TIV_SD


class Signal:
    """The features of one modality: noise, plus a fixed random pattern for each trait."""

    def __init__(
        self,
        seed: int,
        name: str,
        count: int,
        traits: dict[str, NDArray],
        families: NDArray[np.int_],
        sites: NDArray[np.int_] | None = None,
    ) -> None:
        """`traits`, `families` and `sites` hold one value per person; `count` is of features."""
        self.seed, self.name, self.count = seed, name, count
        self.families, self.sites = families, sites
        self.has_relatives = np.bincount(families)[families] > 1
        self.traits = np.column_stack(list(traits.values())).astype(np.float32)
        self.patterns = TRAIT_VARIANCE**0.5 * np.stack([self._noise(trait) for trait in traits])
        site_count = 0 if sites is None else sites.max() + 1
        self.offsets = [SITE_SD * self._noise("site", site) for site in range(site_count)]

    def features(self, person: int) -> NDArray[np.float32]:
        """Return (count,) features, which depend on no other person."""
        values = self._noise("person", person)
        if self.has_relatives[person]:
            shared = self._noise("family", self.families[person])
            values = (1 - FAMILY_SHARE) ** 0.5 * values + FAMILY_SHARE**0.5 * shared
        if self.sites is not None:
            values += self.offsets[self.sites[person]]
        return values + self.traits[person] @ self.patterns

    def matrix(self) -> NDArray[np.float32]:
        """Return everyone's features, (people, count)."""
        return np.stack([self.features(person) for person in range(len(self.traits))])

    def _noise(self, purpose: str, index: int = 0) -> NDArray[np.float32]:
        stream = generator(self.seed, f"phantom {self.name} {purpose}", index)
        return stream.standard_normal(self.count, dtype=np.float32)
