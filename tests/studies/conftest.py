"""Helpers for running whole studies through the command line."""

import pandas as pd
import pytest
import yaml


class Study:
    """A study file on disk, the commands that run it and the tables that they write."""

    def __init__(self, cli, path):
        self.cli, self.path = cli, path
        self.results = path.parent / "results" / path.stem

    def save(self, settings):
        self.path.write_text(yaml.safe_dump(settings, sort_keys=False), encoding="utf-8")
        return self

    def run(self, stage="run", jobs=1):
        status, output = self.cli(stage, self.path, "--jobs", jobs)
        assert status == 0, output
        return self

    def table(self, name, **equal):
        """Read a result with pandas alone, keeping the rows whose columns equal these values."""
        frame = pd.read_csv(self.results / f"{name}.tsv", sep="\t", dtype={"participant_id": str})
        for column, value in equal.items():
            frame = frame[frame[column] == value]
        return frame

    def metric(self, analysis, metric, cohort="cv", **equal):
        rows = self.table(f"fit/{analysis}/metrics", metric=metric, cohort=cohort, **equal)
        return rows.loc[rows["subgroup"].isna(), "value"].item()

    def verdict(self, analysis, confound, cohort="cv", **equal):
        where = {"analysis": analysis, "confound": confound, "cohort": cohort, **equal}
        (row,) = self.table("report/tables/verdicts", **where).itertuples()
        return row


@pytest.fixture(scope="session")
def study_at(cli):
    """`study_at(path).save(settings).run()` writes a study file and runs it."""
    return lambda path: Study(cli, path)
