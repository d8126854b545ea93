"""Random draws that depend only on the seed, their purpose and their index."""

from collections.abc import Callable, Iterator

import numpy as np

from confrun.seeds import generator

Sampler = Callable[[np.random.Generator, int], np.ndarray]
"""Given a stream and a number of draws d, returns (d, n)."""

_PER_STREAM = 50
_CELLS = 2**20


def draw_range(sample: Sampler, seed: int, purpose: str, start: int, stop: int) -> np.ndarray:
    """Return draws `start` to `stop` as (n, stop - start), the same however they are chunked."""
    first, skipped = divmod(start, _PER_STREAM)
    streams = range(first, max(first + 1, -(-stop // _PER_STREAM)))
    drawn = np.vstack([sample(generator(seed, purpose, index), _PER_STREAM) for index in streams])
    return np.ascontiguousarray(drawn[skipped : skipped + stop - start].T, dtype=float)


def chunks(draws: int, n: int) -> Iterator[tuple[int, int]]:
    """Yield (start, stop) ranges whose n x draws arrays stay a few megabytes."""
    step = max(1, _CELLS // (max(n, 1) * _PER_STREAM)) * _PER_STREAM
    for start in range(0, draws, step):
        yield start, min(start + step, draws)
