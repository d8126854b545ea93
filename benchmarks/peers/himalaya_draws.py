"""Print the CPU seconds that himalaya takes to tune and score every column of shuffled targets.

It gets the kernel for free and works in float32, with five inner folds. One of those is timed.
"""

import sys
import time

import numpy as np
from himalaya.kernel_ridge import KernelRidgeCV
from sklearn.model_selection import KFold


class FirstFold(KFold):
    """Gives only the first fold, and notes how long the caller worked on it."""

    seconds = 0.0

    def split(self, X, y=None, groups=None):
        fold, start = next(super().split(X)), time.process_time()
        yield fold
        FirstFold.seconds = max(FirstFold.seconds, time.process_time() - start)


data, draws = np.load(sys.argv[1]), int(sys.argv[2])
kernel, y = data["kernel"].astype(np.float32), data["y"].astype(np.float32)
targets = np.random.default_rng(0).permuted(np.tile(y - y.mean(), (draws, 1)), axis=1).T.copy()
model = KernelRidgeCV(
    data["alphas"].astype(np.float32),
    kernel="precomputed",
    solver="eigenvalues",
    solver_params={"local_alpha": True, "n_targets_batch": 1000, "n_alphas_batch": 1},
    cv=FirstFold(5),
)
start = time.process_time()
model.fit(kernel[: len(y)], targets).predict(kernel[len(y) :])
print(time.process_time() - start + 4 * FirstFold.seconds)
