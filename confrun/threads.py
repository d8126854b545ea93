"""One thread for linear algebra, so that neither `--jobs` nor the core count changes a bit."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
"""The environment for libraries that are yet to be loaded."""


@contextmanager
def one_thread() -> Iterator[None]:
    """Limit the libraries that are loaded and those that load inside the block."""
    from threadpoolctl import threadpool_limits

    before = {name: os.environ[name] for name in ONE_THREAD if name in os.environ}
    os.environ.update(ONE_THREAD)
    try:
        with threadpool_limits(1):
            yield
    finally:
        for name in ONE_THREAD:
            os.environ.pop(name, None)
        os.environ.update(before)
