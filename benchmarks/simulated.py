"""Simulated voxel matrices for the model benchmarks."""

import numpy as np
import pandas as pd

FACTORS = 300


def voxel_study(people: int, voxels: int, seed: int = 0) -> tuple[np.ndarray, pd.DataFrame]:
    """Return float32 maps (people, voxels) and a table with `strength`, `sex` and `tiv`.

    As in real maps, half of the variance lies in shared patterns whose sizes fall as 1 / rank.
    """
    rng = np.random.default_rng(seed)
    male = np.arange(people) % 2
    factors = rng.normal(size=(people, FACTORS))
    factors[:, 0] += 2 * male
    factors[:, 5:15] += 0.7 * male[:, None]
    sizes = 1 / np.arange(1, FACTORS + 1)
    mixing = (factors * np.sqrt(sizes / sizes.sum())).astype(np.float32)
    maps = np.empty((people, voxels), np.float32)
    for start in range(0, voxels, 10_000):
        block = maps[:, start : start + 10_000]
        block[:] = mixing @ rng.standard_normal((FACTORS, block.shape[1]), np.float32)
        block += rng.standard_normal(block.shape, np.float32)
    maps *= 0.05
    maps += 0.5
    table = {
        "strength": 110 + 16 * male + 2 * factors[:, 20] + rng.normal(0, 7, people),
        "sex": pd.Categorical(np.array(["F", "M"])[male]),
        "tiv": 1400 + 100 * factors[:, 0],
    }
    return maps, pd.DataFrame(table)


def shuffles(y: np.ndarray, draws: int) -> np.ndarray:
    """Return shuffled copies of a target for a peer, (people, draws)."""
    return np.random.default_rng(0).permuted(np.tile(y, (draws, 1)), axis=1).T
