"""Do the descriptive and rank-sum tests keep their level where relatives are alike?"""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.validity.design import FALSE_POSITIVES, SHARE, Design
from confrun.inference.describe import chi_square, pearson, t_test
from confrun.inference.rank_sum import rank_sum


def compared(
    sizes: tuple[int, ...], link: float, stream: np.random.Generator, index: int
) -> dict[str, bool]:
    """Relatives correlate 0.8 in both variables, of which the first also makes two groups."""
    families = pd.Series(np.repeat(np.arange(len(sizes)), sizes))
    shared, own = stream.normal(size=(2, 2, len(families)))
    x, y = map(pd.Series, 0.8**0.5 * shared[:, families] + 0.2**0.5 * own)
    y, first = y + link * x, x > 0
    levels = pd.Series(np.digitize(y, [-0.7, 0, 0.7]))
    found = {
        "t": t_test(y[first], y[~first], families).p,
        "chi-square": chi_square(levels[first], levels[~first], families).p,
        "r": pearson(x, y, families)["p"],
        "rank sum": rank_sum(y.to_numpy(), first.to_numpy(), families.to_numpy())["p"],
        "t as if unrelated": t_test(y[first], y[~first]).p,
    }
    return {name: p <= 0.05 for name, p in found.items()}


DESIGNS = [
    Design(
        f"Relatives: {about}",
        "200",
        partial(compared, sizes, link),
        dict.fromkeys(["t", "chi-square", "r", "rank sum"], SHARE if link else FALSE_POSITIVES)
        | {"t as if unrelated": SHARE},
        200 if link else 1000,
    )
    for about, sizes, link in [
        ("families of 1 to 4", (1, 2, 3, 4) * 20, 0),
        ("20 families of 10", (10,) * 20, 0),
        ("power, families of 1 to 4", (1, 2, 3, 4) * 20, 0.4),
    ]
]
