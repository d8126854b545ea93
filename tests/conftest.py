"""Fixtures for the whole suite."""

import os
from pathlib import Path
from typing import NamedTuple

import pytest
from click.testing import CliRunner
from hypothesis import settings

from confrun.cli.main import cli as commands
from confrun.threads import ONE_THREAD

os.environ.update(ONE_THREAD)  # as the program does, before NumPy loads

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


class Outcome(NamedTuple):
    status: int
    output: str


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets that CONFRUN_TEST_DATA names."""
    folder = os.environ.get("CONFRUN_TEST_DATA")
    if not folder:
        pytest.skip("CONFRUN_TEST_DATA is not set")
    return Path(folder).resolve(strict=True)


@pytest.fixture(scope="session")
def cli():
    """`status, output = cli("run", path)` runs a command in this process; a crash is raised."""

    def invoke(*arguments):
        words = [str(argument) for argument in arguments]
        result = CliRunner().invoke(commands, words, catch_exceptions=False, prog_name="confrun")
        return Outcome(result.exit_code, result.output)

    return invoke
