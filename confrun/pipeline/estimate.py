"""Rough time, memory and disk for each stage, from counts of the operations that dominate it.

The rates are those of one recent core, and are meant to hold within a factor of two.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from math import ceil, prod
from typing import TYPE_CHECKING, NamedTuple

from confrun.config.schema import StudySettings
from confrun.extraction.matrix import Size
from confrun.settings.analyses import selected_count
from confrun.settings.targets import analysis_name

if TYPE_CHECKING:
    from confrun.validation.experiment import Experiment

PROCESS_BYTES = 2.5e8
WORKER_BYTES = 1e8
DRAW_BYTES, MAX_DRAWS_BYTES = 2e4, 7e8  # a worker's chunk of draws: for each person, and in all
PRODUCT = 5e-11  # seconds for one multiply-add inside a matrix product
CELL = 1.5e-8  # to take one value through the steps, or through a loss
EIGEN = 2e-10  # for each cubed row of a symmetric decomposition
TANGENT = 4e-9  # for each cubed region of one run, over the iterations of one fold
KERNEL = 5e-9  # for each pair of people in one SVM fit; a search stops or shares most of them
ESTIMATOR = 1e-6  # for each value in one fit of another scikit-learn estimator
SCREEN = 1e-11  # for each value in one fold of one CPM draw
CALL = 2e-3  # the fixed part of any fit
REPORT, PAGE = 4.0, 0.75  # for any report; for the tests and figures of one model on one cohort
DEFAULT_GRID = {"ridge": 15, "logistic": 11, "svm": 49}
SOLVER_PRODUCTS = {"ridge": 0.5, "logistic": 4}  # passes over the basis for each penalty
SOLVER_CALL = {"ridge": CALL / 10, "logistic": CALL / 2}  # for each penalty and chunk of draws


class Cost(NamedTuple):
    """Wall seconds, peak bytes of memory, and bytes of disk."""

    seconds: float
    memory: float
    disk: float


def table(seconds: float, stored_bytes: int) -> Cost:
    """Return the cost of work in one process that has just been timed."""
    return Cost(seconds, PROCESS_BYTES + 3.5 * stored_bytes, stored_bytes)


def files(people: int, size: Size, seconds: float, memory: float, jobs: int) -> Cost:
    """Scale one person's cost up. Each row is stored twice until the matrix is whole."""
    workers = min(jobs, people)
    peak = PROCESS_BYTES + workers * (WORKER_BYTES + memory)
    return Cost(people * (seconds + CALL) / workers, peak, 2 * people * size.row_bytes)


def analyses(
    study: StudySettings, experiments: Sequence["Experiment"], sizes: Mapping[str, Size], jobs: int
) -> dict[str, Cost]:
    """Return the costs of `fit/*`, `permute/*` and `report`, each as if nothing were shared.

    Only an analysis's targets that have the same people count their bases once. Every null is taken
    to run to its last look, as for a clear effect.
    """
    costs: dict[str, Cost] = {}
    pages, seen = 0.0, set[object]()
    targets = Counter(analysis_name(experiment.name) for experiment in experiments)

    base = PROCESS_BYTES + _mapped(experiments, sizes)

    def add(name: str, cost: Cost) -> None:
        seconds, memory, disk = costs.get(name, (0, 0, 0))
        costs[name] = Cost(seconds + cost.seconds, max(memory, cost.memory), disk + cost.disk)

    for experiment in experiments:
        kind = _SelectingModel if experiment.analysis.selects else _Model
        name, models = (
            analysis_name(experiment.name),
            [kind(experiment, sizes[f]) for f in experiment.dataset.features],
        )
        workers = min(jobs, len(models) * len(experiment.splits))
        ids = name, *experiment.dataset.people.index
        new, seen = ids not in seen, seen | {ids}
        fit = Cost(
            sum(new * (model.bases + model.fits * CALL) + model.draw for model in models) / workers,
            base + max(model.memory(workers) for model in models),
            sum(new * model.disk for model in models),
        )
        curve = experiment.analysis.learning_curve  # its subsamples add up to 1.6 training sets
        add(f"fit/{name}", Cost(fit.seconds * (1 + 1.6 * curve), fit.memory, fit.disk))
        draws_bytes = min(DRAW_BYTES * len(experiment.dataset.people), MAX_DRAWS_BYTES)
        looks = study.permute.looks(study.report.alpha, targets[name])
        permute = Cost(
            sum(model.nulls(study, looks, jobs) + model.weights(study) / jobs for model in models),
            base + max(model.memory(jobs) for model in models) + jobs * draws_bytes,
            sum(150 * model.size.features + 200 * looks[-1] for model in models),
        )
        add(f"permute/{name}", permute)
        cohorts = len(experiment.dataset.tests) + bool(experiment.outer)
        tests = 2 * (len(experiment.analysis.audited) + 1) * study.report.draws
        people = len(experiment.dataset.people) * experiment.analysis.repeats
        page = PAGE / 4 if experiment.joint else PAGE
        pages += len(experiment.model_names) * (cohorts * page + tests * people * CELL)
    return costs | {"report": Cost(REPORT + pages / jobs, base + jobs * 2 * WORKER_BYTES, 5e6)}


def _mapped(experiments: Sequence["Experiment"], sizes: Mapping[str, Size]) -> int:
    """Return the bytes of all features that are modelled, which stay mapped once they are read."""
    people = defaultdict[str, set[str]](set)
    for experiment in experiments:
        for name in experiment.dataset.features:
            people[name].update(experiment.dataset.people.index)
    return sum(len(ids) * sizes[name].row_bytes for name, ids in people.items())


class _Model:
    """One feature set in one analysis. Times are core seconds."""

    def __init__(self, experiment: "Experiment", size: Size) -> None:
        self.experiment, self.size = experiment, size
        analysis, search = experiment.analysis, experiment.recipe.search
        self.name = analysis.model_for(experiment.target.classes)
        self.people = len(experiment.dataset.train.rows)
        splits = experiment.splits
        trained = [len(fold.train) for split in splits for fold in split.folds]
        self.folds, self.rows = len(trained), sum(trained) / len(trained)  # of the average fold
        self.rank = min(self.rows, size.features)
        grid = (
            prod(map(len, search.space.values()))
            if search.space
            else DEFAULT_GRID.get(self.name, 1)
        )
        trials = {"fixed": 1, "bayes": search.trials, "grid": grid * (1 + search.refine)}
        tuned = sum(len(split.tune) for split in splits)
        self.fits = self.folds + tuned * (trials[search.method] - 1)

    @property
    def bases(self) -> float:
        """The steps and the decomposition of every fold."""
        wide = self.size.features >= 20 * self.rows  # a symmetric product, in single precision
        each = CELL / 2 + self.rank * PRODUCT / (4 if wide else 1)
        one_pass = 1.25 * self.rows * self.size.features * each  # with the held-out rows
        passes = 1 if self.experiment.recipe.preparation.only_rotates else self.folds
        return passes * one_pass + self.folds * (EIGEN * self.rank**3 + self._tangent)

    @property
    def _tangent(self) -> float:
        """One fold's reference and edges."""
        people, size, regions = self.rows, self.size, (2 * self.size.features) ** 0.5
        return people * size.row_bytes / 8 * regions * TANGENT * (size.measure == "tangent")

    @property
    def draw(self) -> float:
        """Tuning and fitting every fold to one target."""
        return self.fits * self._one_fit

    @property
    def _per_person(self) -> float:
        """One person's share of a linear solver's pass, in single precision."""
        return (self.rank * PRODUCT / 3 + CELL / 8) * self.experiment.target.n_scores

    @property
    def _one_fit(self) -> float:
        people = self.rows
        if self.name in SOLVER_PRODUCTS:
            return people * SOLVER_PRODUCTS[self.name] * self._per_person
        if self.name == "svm":
            return CALL + people**2 * KERNEL
        return 20 * CALL + people * self.rank * ESTIMATOR

    @property
    def _per_chunk(self) -> float:
        return self.fits * SOLVER_CALL.get(self.name, 0)

    def nulls(self, study: StudySettings, looks: Sequence[int], jobs: int) -> float:
        """Wall seconds, as a few chunks of draws cannot keep many workers busy."""
        from confrun.inference.permutation import chunk_size, even_size

        experiment, settings = self.experiment, study.permute
        kinds = sum(n == "chance" or bool(experiment.analysis.audited) for n in settings.nulls)
        size, draws = chunk_size(experiment, True), kinds * looks[-1]
        chunks = kinds * sum(
            ceil((stop - done) / even_size(size, done, stop))
            for done, stop in pairwise([0, *looks])
        )
        seconds = draws * 10 * len(experiment.dataset.people) * CELL
        by_default = (
            settings.refit is None and experiment.recipe.learner.linear and experiment.outer
        )
        if settings.refit or by_default:
            seconds += draws * self.draw + chunks * self._per_chunk
        return seconds / max(1, min(jobs, chunks))

    def weights(self, study: StudySettings) -> float:
        if not (self.experiment.recipe.learner.linear and study.permute.resamples):
            return 0
        draws = study.permute.resamples * 40 * self.people * self._per_person
        return draws + self.people * self.size.features * (CELL + self.rank * PRODUCT)

    def memory(self, workers: int) -> float:
        """Each worker's bases or kernels."""
        held = self.people * (self.people if self.name == "svm" else self.rank)
        return workers * (WORKER_BYTES + 8 * 6 * held + 3 * self._projection)

    @property
    def _projection(self) -> float:
        """The bytes of an SVM's model, which holds every component."""
        return 4 * self.rank * self.size.features * (self.name == "svm")

    @property
    def disk(self) -> float:
        """The stored bases and the saved model."""
        model = 40 * self.size.features + self._projection
        return min(self.folds * 8 * self.people * self.rank, 4e9) + model


class _SelectingModel(_Model):
    """With `select` or `cpm`, draws share a fold's columns, but no decomposition."""

    def __init__(self, experiment: "Experiment", size: Size) -> None:
        super().__init__(experiment, size)
        self.select, self.cells = experiment.analysis.select, self.rows * size.features
        self.kept = selected_count(self.select, size.features) if self.select else 0
        self.rank, self.classes = min(self.rows, self.kept), experiment.target.n_scores
        self.stepped = bool(experiment.analysis.ordered_steps) or size.measure == "tangent"

    @property
    def bases(self) -> float:
        return self.folds * (self.cells * CELL + self._tangent)

    @property
    def draw(self) -> float:
        if not self.select:
            return self.fits * self.classes * self.cells * SCREEN * (1 + 2 * self.stepped)
        solving = super().draw * (self.name != "cpm") + self.folds * SOLVER_CALL.get(self.name, 0)
        return self.folds * self._selection + solving

    @property
    def _selection(self) -> float:
        """Ranking the features for one draw, and decomposing those that are kept."""
        rank, ranking = self.rank, self.cells * PRODUCT + self.size.features * CELL
        gram = self.rows * self.kept * (CELL + rank * PRODUCT) / 2
        return CALL / 4 + self.classes * ranking + gram + EIGEN * rank**3

    @property
    def _per_chunk(self) -> float:
        return self.folds * (self.cells * CELL * self.stepped + self._tangent / 4 * self._too_many)

    @property
    def _too_many(self) -> bool:
        """Whether the folds' tangent edges are made again, rather than stored."""
        return 8 * self.folds * self.people * self.size.features >= 4e9

    def weights(self, study: StudySettings) -> float:
        each = 3 * self.classes * self.cells * PRODUCT + (self._selection if self.select else 0)
        return (once := super().weights(study)) and once + study.permute.resamples * each

    def memory(self, workers: int) -> float:
        products = 0 if self.select else min(2500 * 4 * self.size.features, 4e8)
        return super().memory(workers) + workers * (8 * 4 * self.cells + products)

    @property
    def disk(self) -> float:
        own = self.size.row_bytes if self._too_many else 8 * self.people * self.size.features
        return self.folds * own * (self.size.measure == "tangent") + 100 * self.size.features
