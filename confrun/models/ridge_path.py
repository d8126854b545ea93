"""Ridge for one target and many penalties, on columns that serve no other fit.

Such columns do not repay an eigendecomposition. Its first and much cheaper half, the reduction to
a tridiagonal matrix, already makes every penalty's system trivial.
"""

import numpy as np
from scipy.linalg import lapack

MIN_PENALTY = 1e-8  # of the Gram matrix's trace, which bounds the condition of each system


def ridge_path(
    train: np.ndarray, test: np.ndarray, target: np.ndarray, alphas: np.ndarray
) -> np.ndarray | None:
    """Return held-out scores, (test, alphas), or None if a penalty is too weak for this route."""
    means, origin = train.mean(axis=0, dtype=float), target.mean()
    train, wide = train - means, train.shape[1] > len(train)
    gram = train @ train.T if wide else train.T @ train
    if len(gram) < 2 or alphas.min() <= MIN_PENALTY * gram.trace():
        return None
    if wide:
        slopes = train.T @ _shifted_solutions(gram, target - origin, alphas)
    else:
        slopes = _shifted_solutions(gram, (target - origin) @ train, alphas)
    return (test - means) @ slopes + origin


def _shifted_solutions(gram: np.ndarray, right: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Solve (gram + shift I) x = right for each shift: (rows, shifts). Overwrites `gram`."""
    work = 32 * len(gram)
    packed, diagonal, beside, scales, _ = lapack.dsytrd(gram.T, 1, work, overwrite_a=True)
    reflectors = np.asfortranarray(packed[1:, :-1])

    def rotated(columns: np.ndarray, transpose: str) -> np.ndarray:
        rest = lapack.dormqr("L", transpose, reflectors, scales, columns[1:], columns.shape[1])[0]
        return np.vstack([columns[:1], rest])

    found = lapack.dptsv(  # the systems, one after another along one diagonal
        (diagonal + shifts[:, None]).ravel(),
        np.tile(np.append(beside, 0), len(shifts))[:-1],
        np.tile(rotated(right[:, None], "T"), (len(shifts), 1)),
    )[2]
    return rotated(found.reshape(len(shifts), -1).T, "N")
