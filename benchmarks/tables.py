"""Reading a biobank's feature table, checks included, beside pandas. CPU times, on one thread.

confrun also reads the study file, checks the ids and every column, and returns one matrix.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks.harness import Row, cpu_seconds, scratch
from confrun.config.load import load_study
from confrun.extraction.participants import load_participants
from confrun.extraction.table_features import read_table_features

STUDY = "participants: {tables: people.csv}\nfeatures: {brain: {kind: table, tables: brain.csv}}"
# People, features, decimals and the share of empty cells.
SHAPES = [
    (40_000, 1_000, 4, 0),
    (10_000, 1_000, 16, 0),
    (10_000, 1_000, 4, 0.02),
    (1_000, 7_381, 6, 0),
    (200, 35_778, 4, 0),
    (100_000, 20, 4, 0),
    (450, 150, 4, 0),
]


def run(quick: bool) -> list[Row]:
    return [_compare(*shape) for shape in ([(4_000, 200, 4, 0)] if quick else SHAPES)]


def _compare(people: int, features: int, decimals: int, empty: float) -> Row:
    with scratch() as folder:
        _simulate(folder, people, features, decimals, empty)
        repeats = 20 if people * features < 1e6 else 3
        sides = [
            [cpu_seconds(partial(side, folder)) for side in (_confrun, _pandas)]
            for _ in range(repeats)
        ]
        seconds, peer_seconds = np.min(sides, axis=0).tolist()
    work = f"Read and check a table, {people:,} x {features:,}, {decimals} decimals"
    work += f", {empty:.0%} empty" if empty else ""
    return Row(work, seconds, "pandas.read_csv, no checks", peer_seconds)


def _simulate(folder: Path, people: int, features: int, decimals: int, empty: float) -> None:
    random = np.random.default_rng(0)
    ids = {"participant_id": [f"sub-{number}" for number in random.permutation(people)]}
    columns = (random.normal(3, 0.3, people).round(decimals) for _ in range(features))
    values = {
        f"roi_{number}": pa.array(column, mask=random.random(people) < empty)
        for number, column in enumerate(columns)
    }
    pyarrow.csv.write_csv(pa.table(ids), folder / "people.csv")
    pyarrow.csv.write_csv(pa.table(ids | values), folder / "brain.csv")
    (folder / "study.yaml").write_text(STUDY)


def _confrun(folder: Path) -> pd.DataFrame:
    file = load_study(folder / "study.yaml")
    return read_table_features(file, "brain", load_participants(file).index)


def _pandas(folder: Path) -> pd.DataFrame:
    people = pd.read_csv(folder / "people.csv", dtype=str).participant_id.sort_values()
    return pd.read_csv(folder / "brain.csv", index_col=0).loc[people]
