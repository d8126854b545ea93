"""Random streams that depend only on the study's seed, a purpose and an index."""

import zlib

import numpy as np


def generator(seed: int, purpose: str, index: int = 0) -> np.random.Generator:
    """Return the stream for one draw; neither chunking nor the worker count can change it."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), index])


def integer_seed(seed: int, purpose: str, index: int = 0) -> int:
    """Return a seed for libraries that take a whole number."""
    return int(generator(seed, purpose, index).integers(2**31 - 1))
