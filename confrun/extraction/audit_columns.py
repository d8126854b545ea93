"""What `audit` is told of a table's columns."""

from collections.abc import Sequence
from dataclasses import dataclass

from confrun.io.tables.cells import Kind
from confrun.settings.base import folded


@dataclass(frozen=True)
class AuditColumns:
    """The table's columns, by what they are for."""

    target: str
    predicted: str
    """May be empty if there is a `score`."""
    confounds: Sequence[str]
    score: str | None = None
    family: str | None = None
    fold: str | None = None
    repeat: str | None = None
    subgroups: Sequence[str] = ()
    categories: Sequence[str] = ()
    numbers: Sequence[str] = ()
    id: str | None = None
    visit: str | None = None
    missing: Sequence[str] = ()
    """The user's own codes for a missing value."""
    where: Sequence[str] = ()
    """`COLUMN=VALUE`, for the rows to keep."""
    class_scores: Sequence[str] = ()
    """Of more than two classes, the columns `<score>_<level>`."""

    @property
    def conditions(self) -> dict[str, list[str]]:
        values: dict[str, list[str]] = {}
        for name, _, value in (condition.partition("=") for condition in self.where):
            values.setdefault(name, []).append(value)
        return values

    @property
    def model(self) -> str:
        """The model's name: its score's, if that gave the predicted class."""
        derived = self.score and self.predicted == f"{self.score}_class"
        return self.predicted.removesuffix("_class") if derived else self.predicted

    @property
    def scores(self) -> list[str]:
        return [*self.class_scores] or ([self.score] if self.score else [])

    @property
    def used(self) -> list[str]:
        names = [self.target, self.predicted, *self.scores, *self.confounds, *self.subgroups]
        return [
            name for name in dict.fromkeys([*names, self.fold, self.repeat, self.family]) if name
        ]

    @property
    def named(self) -> list[str]:
        names = [*self.used, *self.categories, *self.numbers, self.id, self.visit, *self.conditions]
        return [name for name in dict.fromkeys(names) if name]

    def kind(self, name: str) -> Kind | None:
        """Return what the user has said that a column is."""
        if folded(name) in map(folded, self.numbers):
            return "number"
        grouping = [*self.categories, *self.subgroups, self.family or "", self.fold or ""]
        grouping += [self.repeat or ""]
        grouping += [self.target] if self.class_scores else []
        return "category" if folded(name) in map(folded, grouping) else None
