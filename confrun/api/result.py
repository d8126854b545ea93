"""What `cross_validate` returns: tables, permutations and the report, all in memory."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import pandas as pd

from confrun.api import inputs
from confrun.backend import Backend
from confrun.data.candidates import Candidates
from confrun.data.target_tables import stacked
from confrun.data.visits import are_scans, count_people
from confrun.errors import InputError, closest, some
from confrun.inference.fits import Fit
from confrun.inference.permutation import Permutations, permute_all
from confrun.report import targets
from confrun.report.advice import advice_lines
from confrun.report.evidence.cases import verdict_tables
from confrun.report.evidence.cohorts import Population, private_columns
from confrun.report.evidence.study import Evidence, findings_of
from confrun.report.findings import Findings
from confrun.settings.base import label
from confrun.settings.cohorts import Cohort
from confrun.settings.inference import ALPHA, Permute, Report
from confrun.settings.targets import among_many
from confrun.threads import one_thread


class Result:
    """One analysis's outcome. In a notebook it shows the report's opening table.

    Attributes
    ----------
    permutations
        None until `permute` has run; then its `draws` has a row for each row of `pvalues`.
    """

    def __init__(
        self,
        fits: Sequence[Fit],
        table: pd.DataFrame,
        backend: Backend,
        candidates: Callable[[], Candidates],
        restored: Callable[[pd.DataFrame], pd.DataFrame],
    ) -> None:
        self._candidates, self._restored = candidates, restored
        self._fits = {fit.experiment.analysis.target: fit for fit in fits}
        self._table, self._backend = table, backend
        self._nulls: dict[str, Permutations] = {}
        self.permutations: Permutations | None = None
        self._permute = Permute()
        self._found: dict[str, Findings] = {}

    def permute(self, *, alpha: float = ALPHA, **keys: Any) -> Self:
        """Run the permutation tests, and for linear models the tests of the features.

        Parameters
        ----------
        alpha
            The level at which the p-values will be judged. Under 0.01, `draws="auto"` goes on
            past 999.
        **keys
            The keys of a study's `permute`: `draws`, `nulls`, `refit`, `bootstraps`, ...

        Returns
        -------
        Result
            This one, which now has the tables `pvalues` and `weights`.

        Examples
        --------
        >>> result.permute(bootstraps=0).table("pvalues")
        """
        settings = inputs.validated(Permute, keys)
        alpha = inputs.validated(Report, {"alpha": alpha}).alpha
        with one_thread():
            found = permute_all([*self._fits.values()], settings, self._backend, alpha)
        self._nulls = dict(zip(self._fits, found, strict=True))
        self.permutations = Permutations.of_targets(self._nulls)
        self._permute, self._found = settings, {}
        return self

    def table(self, name: str, **keys: Any) -> pd.DataFrame:
        """Return a table of the fit, of the permutations or of the report.

        Parameters
        ----------
        name
            Such as `predictions`, `metrics`, `pvalues`, `weights`, `summary` or `verdicts`.
        **keys
            For the report's tables, the keys of a study's `report`: `alpha`, `negligible`, ...

        Returns
        -------
        DataFrame
            With the columns of the study's file of that name.

        Examples
        --------
        >>> result.table("verdicts", alpha=0.01)
        """
        screen = {"screen": True} if name in ("screen", "screened") else {}
        settings = inputs.validated(Report, screen | keys)
        fitted = dict.fromkeys(table for fit in self._fits.values() for table in fit.tables)
        if name in fitted:
            return self._restored(self._fitted(name))
        if name in ("pvalues", "weights"):
            return self._permuted(name)
        with one_thread():
            if name in ("verdicts", "signal"):
                evidence = self._evidence()
                cases = (case for each in evidence.values() for case in each.cases(settings))
                analyses = {member: each.description for member, each in evidence.items()}
                tables = verdict_tables(cases, settings)
                findings = Findings("", analyses, tables, settings.alpha, settings.negligible)
            else:
                findings = self._findings(settings)
        tables = targets.published(findings)
        if name not in tables:
            known = [*fitted, "pvalues", "weights", *tables]
            raise InputError(f"This result has no table {name}.{closest(name, known)}")
        return tables[name].copy()

    def report(self, folder: str | Path, *, simulated: bool = False, **keys: Any) -> Path:
        """Write the report: the page, the Methods, and every table and figure.

        Parameters
        ----------
        folder
            Where to write. Files of your own there are kept.
        simulated
            Makes the report say that the data are simulated.
        **keys
            The keys of a study's `report`.

        Returns
        -------
        Path
            The page, `index.html`.

        Examples
        --------
        >>> result.report("report", describe=["age"])
        """
        from confrun.pipeline.audit import publish_report

        settings = inputs.validated(Report, keys)
        with one_thread():
            findings = replace(self._findings(settings), simulated=simulated)
            publish_report(findings, Path(folder), settings.numbers, self._fitted("predictions"))
        return Path(folder) / "index.html"

    def __repr__(self) -> str:
        model = ["target"] * (len(self._fits) > 1) + ["features", "cohort"]
        verdicts = self.table("verdicts")
        shown = self.table("summary")[[*model, "n", "predicts", "metric", "value"]]
        if len(verdicts):
            shown = shown.merge(verdicts[[*model, "confound", "verdict", "effect"]], "left")
        with one_thread():
            advice = advice_lines(targets.as_written(self._findings(Report())).table("advice"))
        return "\n".join([shown.round(2).to_string(index=False), *advice])

    def _repr_html_(self) -> str:
        from confrun.report.page import opening_html

        with one_thread():
            return opening_html(self._findings(Report()))

    def _fitted(self, name: str) -> pd.DataFrame:
        """Return a table of the fit, with predicted classes as the user spelt them."""
        tables = {k: fit.tables[name] for k, fit in self._fits.items() if name in fit.tables}
        for target, table in tables.items():
            if name == "predictions" and self._fits[target].experiment.target.classes:
                spelt = {label(value): value for value in inputs.sorted_levels(self._table[target])}
                classes = {k: table[k].map(spelt) for k in ("observed", "predicted")}
                tables[target] = table.assign(**classes)
        return stacked(name, tables)

    def _permuted(self, name: str) -> pd.DataFrame:
        if self.permutations is None:
            raise InputError(f"There is no table {name} yet. Call `permute` first.")
        if name == "pvalues":
            return self.permutations.pvalues.copy()
        if not self.permutations.weights:
            raise InputError(
                "Only ridge, logistic and cpm have weights: not with `bootstraps=0`, nor past the "
                "limit that `permute` warned of."
            )
        return (
            pd.concat(self.permutations.weights, names=["features"])
            .reset_index("features")
            .reset_index(drop=True)
        )

    def _evidence(self, screen: bool = False) -> dict[str, Evidence]:
        state, evidence = "current" if self.permutations else "missing", {}
        candidates = self._candidates() if screen else None
        for target, fit in self._fits.items():
            dataset, nulls = fit.experiment.dataset, self._nulls.get(target)
            evidence[fit.experiment.name] = Evidence(
                fit,
                nulls,
                state,
                dataset.people.iloc[dataset.train.rows],
                private_columns(dataset.people, dataset.family),
                candidates,
            )
        return evidence

    def _findings(self, settings: Report) -> Findings:
        if (key := settings.model_dump_json()) not in self._found:
            evidence, population = self._evidence(settings.screen), self._population(settings)
            libraries = {name: version(name) for name in ("confrun", "scikit-learn")}
            seed = next(iter(self._fits.values())).experiment.seed
            design = {"cohorts": population.designs(), "seed": seed}
            design |= {**self._permute.design, "versions": dict.fromkeys(evidence, libraries)}
            self._found[key] = findings_of(
                f"Prediction of {some(self._fits, 3)}", evidence,
                population.descriptions(settings.describe), settings, self._backend, design=design,
            )  # fmt: skip
        return self._found[key]

    def _population(self, settings: Report) -> Population:
        """Describe the people as a study of one cohort would."""
        experiments = [fit.experiment for fit in self._fits.values()]
        analysis, dataset = experiments[0].analysis, experiments[0].dataset
        each = [own.dataset.people for own in experiments]
        shared = pd.concat([own.drop(columns=t) for t, own in zip(self._fits, each, strict=True)])
        people = shared[~shared.index.duplicated()]
        people = people.join([own[[t]] for t, own in zip(self._fits, each, strict=True)])
        table = self._table.loc[people.index]
        more = [name for name in settings.describe if name not in people]
        numbers = dict.fromkeys(table.select_dtypes("number"), "number")
        people = people.join(inputs.Inputs({}, table, True).typed(analysis, more, numbers))
        members = pd.DataFrame(
            {
                "cohort": analysis.cohort,
                "participant_id": people.index,
                "role": "test",
                "pair": None,
            }
        )
        for own in (experiment.dataset for experiment in experiments):
            members.loc[people.index.isin(own.people.index[own.train.rows]), "role"] = "train"
        ids = self._table.index
        start = {"cohort": analysis.cohort, "step": "start", "reason": "participant table"}
        flow = pd.DataFrame([start | {"dropped": 0, "remaining": count_people(ids)}])
        flow = flow.assign(scans=len(ids)) if are_scans(ids) else flow
        cohort = Cohort.model_validate(
            {"test": {"the given split": ["test"]}} if dataset.tests else {}
        )
        return Population(
            people,
            [(own.analysis, people[own.analysis.target]) for own in experiments],
            {analysis.cohort: cohort},
            {"members": members, "flow": flow},
            private_columns(people, dataset.family),
            among_many({own.name: own.analysis for own in experiments}),
            dataset.family,
        )
