"""ComBat (Johnson, Li and Rabinovic 2007), in two passes so that columns can be streamed."""

import numpy as np

from confrun.models.regression import (
    explained,
    fitted_values,
    least_squares,
    moments,
    root_mean_square,
)

Arrays = dict[str, np.ndarray]


def batch_moments(values: np.ndarray, batches: np.ndarray, preserved: np.ndarray) -> Arrays:
    """Estimate each column's batch effects. `batches` is (people, batches) of indicators."""
    coefficients = least_squares(np.hstack([batches, preserved]))[1 + batches.shape[1] :] @ values
    adjusted = values - preserved @ coefficients
    grand_mean = adjusted.mean(axis=0)
    sizes = batches.sum(axis=0)[:, None]
    means = batches.T @ adjusted / sizes
    residuals = adjusted - batches @ means
    flat = explained(residuals, root_mean_square(values))
    return {
        "combat_mean": np.vstack([grand_mean, coefficients]),
        "shift": means - grand_mean,
        "variance": batches.T @ residuals**2 / (sizes - 1),
        "pooled": np.where(flat, 0, root_mean_square(residuals)),
    }


def shrink(estimates: Arrays, batches: np.ndarray) -> Arrays:
    """Pull the batch effects of all columns towards their batch's (parametric empirical Bayes).

    A column with no variance within batches takes no part; its batch means are just aligned.
    """
    shift, stretch = estimates["shift"].copy(), np.ones_like(estimates["shift"])
    varies = estimates["pooled"] > 0
    sd = estimates["pooled"][varies]
    location, scale = shift[:, varies] / sd, estimates["variance"][:, varies] / sd**2
    if varies.sum() > 1:
        location, scale = _posterior(location, scale, batches.sum(axis=0)[:, None])
    shift[:, varies], stretch[:, varies] = location * sd, np.sqrt(np.where(scale > 0, scale, 1))
    return {
        "combat_mean": estimates["combat_mean"],
        "combat_shift": shift,
        "combat_stretch": stretch,
    }


def _posterior(
    location: np.ndarray, scale: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    def prior(estimates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, sd = moments(estimates.T)
        count = estimates.shape[1]
        return mean[:, None], np.maximum(sd[:, None] ** 2 * count / (count - 1), 1e-30)

    centre, spread = prior(location)
    mean, variance = prior(scale)
    shape, rate = 2 + mean**2 / variance, mean + mean**3 / variance
    new_scale = scale
    for _ in range(1000):
        old = new_scale
        new_location = (spread * sizes * location + old * centre) / (spread * sizes + old)
        squares = (sizes - 1) * scale + sizes * (location - new_location) ** 2
        new_scale = (squares / 2 + rate) / (sizes / 2 + shape - 1)
        if np.allclose(new_scale, old, rtol=1e-9, atol=0):
            break
    return new_location, new_scale


def harmonize(
    values: np.ndarray, learned: Arrays, batches: np.ndarray, preserved: np.ndarray
) -> None:
    """Remove the learned batch effects in place."""
    kept = fitted_values(preserved, learned["combat_mean"])
    values -= kept + batches @ learned["combat_shift"]
    values /= batches @ learned["combat_stretch"]
    values += kept
