"""False discoveries and power of the features' test, and the cut between unequal classes."""

from dataclasses import dataclass

import numpy as np

from benchmarks.bias_studies import family_codes, heritable
from benchmarks.validity.design import SHARE, VALUE, Design, Target
from benchmarks.validity.fitted import analyse, metric, table

FDR = Target(high=0.06)


@dataclass(frozen=True)
class Study:
    """The first `carriers` features go with the target; every feature may go with a confound."""

    carriers: int = 80
    kind: str = "plain"
    """Or with `families`, `pairs`, `sparse` features, a `corrected` confound, `sites`, or a
    fifth of the people as patients whose features are more `variable`, or a tenth as `erratic`
    ones, whose features vary three times as much."""
    classes: bool = True
    size: tuple[int, int] = (400, 200)

    def __call__(self, stream: np.random.Generator, index: int) -> dict[str, float]:
        (n, width), keys, columns = self.size, {}, {}
        groups = {"families": family_codes(stream, n), "pairs": np.arange(n) // 2}
        together = groups.get(self.kind, np.arange(n))
        x, (y, c) = heritable(stream, together, width), heritable(stream, together, 2).T
        if self.kind == "families":
            columns = {"family": together}
        elif self.kind == "pairs":
            y, columns = np.arange(n) % 2 - 0.5, {"pair": together}
        elif self.kind == "corrected":
            y, keys, columns = y + c, {"correct_for": ["c"]}, {"c": c}
            x += c[:, None]
        elif self.kind == "sites":  # target and features are both most variable at one small site
            site = stream.permutation(np.arange(n) % 7 // 3)
            y, keys, columns = y * 3.0 ** (site == 2) + site, {"batch": "site"}, {"site": site}
            x = x * 3.0 ** (site[:, None] == 2) + site[:, None]
        if self.classes:
            y = y > np.quantile(
                y, {"sparse": 0.9, "erratic": 0.9, "variable": 0.8}.get(self.kind, 0.5)
            )
        x *= 1 + {"variable": 0.5, "erratic": 2}.get(self.kind, 0) * y[:, None]
        x[:, : self.carriers] += 0.25 * ((y - y.mean()) / y.std())[:, None]
        if self.kind == "sparse":
            x = 1.0 * (x > 2.05)
        keys |= {"outer_folds": 2, "parameters": {"C" if self.classes else "alpha": 1}}
        result = analyse(x, table(y=y, **columns), seed=index, **keys)
        found = result.permute(nulls=[], bootstraps=2).table("weights")["significant"].to_numpy()
        return {
            "power": found[: self.carriers].sum() / max(self.carriers, 1),
            "FDR": found[self.carriers :].sum() / max(found.sum(), 1),
        }


def few_patients(stream: np.random.Generator, index: int) -> dict[str, float]:
    """One person in ten is a patient, and each of two feature sets tells them apart by d = 1."""
    y = np.arange(800) % 10 == 0
    x = stream.normal(size=(800, 10))
    x[:, [0, 5]] += y[:, None]
    arguments = table(y=y), (range(400), range(400, 800))
    logistic = analyse(x[:, :5], *arguments, seed=index)
    svm = {"model": "svm", "parameters": {"C": 1, "gamma": 0.02}, "stack": True}
    stack = analyse({"a": x[:, :5], "b": x[:, 5:]}, *arguments, seed=index, **svm)
    return {
        "AUC": metric(logistic),
        "balanced accuracy": metric(logistic, "balanced_accuracy"),
        "recall of a stack of SVMs": metric(stack, "recall"),
    }


def _row(name: str, study: Study, targets: dict[str, Target], studies: int) -> Design:
    people = f"{study.size[0]:,} people x {study.size[1]:,} features"
    return Design(f"Features' test: {name}", people, study, targets, studies)


POWERFUL = {"power": Target(low=0.9), "FDR": FDR}
DESCRIBED = {"power": SHARE, "FDR": FDR}
ANY_FOUND = {"FDR": Target(high=0.08)}
SMALL = (120, 100)
CLASSES = _row("80 carry two classes", Study(), POWERFUL, 100)
SPARSE = _row("sparse noise, 10% patients", Study(0, "sparse", size=SMALL), ANY_FOUND, 500)
FAMILIES = _row("noise in families", Study(0, "families", False, SMALL), ANY_FOUND, 500)
VARIABLE = _row("noise, patients more variable", Study(0, "variable"), ANY_FOUND, 500)
FEW_PATIENTS = Design(
    "The cut, 10% patients",
    "400 + 400 people",
    few_patients,
    {
        "AUC": VALUE,
        "balanced accuracy": Target(low=0.62, form=".2f"),
        "recall of a stack of SVMs": Target(low=0.6, form=".2f"),
    },
    50,
)
DESIGNS = [
    CLASSES,
    _row("80 carry a number", Study(classes=False), POWERFUL, 100),
    _row("80 carry a number, in families", Study(80, "families", False), DESCRIBED, 100),
    _row("80 carry the classes of pairs", Study(kind="pairs"), DESCRIBED, 100),
    _row("80 carry a number, corrected", Study(80, "corrected", False), DESCRIBED, 100),
    _row("80 carry two classes, corrected", Study(kind="corrected"), DESCRIBED, 100),
    _row("80 carry a number, ComBat", Study(80, "sites", False), DESCRIBED, 100),
    SPARSE,
    FAMILIES,
    VARIABLE,
    _row("noise, 12 erratic patients", Study(0, "erratic", size=SMALL), ANY_FOUND, 1000),
    _row("80 carry the classes, sparse", Study(kind="sparse"), DESCRIBED, 100),
    _row("80 carry the classes, patients more variable", Study(kind="variable"), DESCRIBED, 100),
    _row("noise, corrected", Study(0, "corrected", size=SMALL), ANY_FOUND, 500),
    _row("noise, ComBat", Study(0, "sites", False, SMALL), ANY_FOUND, 500),
    FEW_PATIENTS,
]
