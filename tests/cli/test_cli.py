import re
import shlex
import subprocess
import sys
from importlib.metadata import version

import pandas as pd
import pytest
import yaml
from click.shell_completion import ShellComplete

from confrun.cli.display import PlainDisplay, TerminalDisplay
from confrun.cli.main import cli as commands
from confrun.config.templates import TEMPLATES
from confrun.phantom.tables import write_tables
from tests.processes import CHECKOUT, python

LIST_MODULES = """
import atexit, runpy, sys
atexit.register(lambda: print("loaded:", *sys.modules))
runpy.run_module("confrun", run_name="__main__")
"""


def run_and_list_modules(*arguments):
    with python("-c", LIST_MODULES, *arguments, stdout=subprocess.PIPE, text=True) as process:
        output, _, modules = process.stdout.read().rpartition("loaded:")
        assert process.wait() == 0
    return output, {name.partition(".")[0] for name in modules.split()}


def assert_documented(results):
    """Each table that the manual lists has the columns that it gives (`weights` are off here)."""
    manual = (CHECKOUT / "docs/outputs.md").read_text()
    listed = re.findall(r"\| `(?!\S*weights)(\S+\.tsv)` \| `([\w ]+)`", manual)
    assert len(listed) > 15
    for name, columns in listed:
        path = results / name.replace("<analysis>", "age").replace("<features>", "brain")
        assert set(columns.split()) <= set(path.read_text().partition("\n")[0].split("\t")), name


@pytest.fixture
def study(tmp_path):
    settings = write_tables(tmp_path, people=60, features=5)
    settings["analyses"] = {"age": {"target": "age", "confounds": ["sex"], "outer_folds": 2}}
    settings["permute"] = {"draws": 19, "bootstraps": 0}
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(settings))
    return tmp_path / "study.yaml"


def test_help_loads_no_numerical_library(cli):
    output, modules = run_and_list_modules("--help")
    assert all(f"\n  {name} " in output for name in commands.commands)
    assert not modules & {"numpy", "pandas", "pydantic", "rich", "yaml"}
    assert cli("--version") == (0, f"confrun {version('confrun')}\n")


@pytest.mark.parametrize("name", commands.commands)
def test_each_command_has_an_example_that_parses(cli, name):
    examples = cli(name, "--help").output.partition("Example:")[2].replace("\\\n", "")
    command = commands.commands[name]
    for example in examples.strip().splitlines():
        program, called, *words = shlex.split(example)
        parser = command.make_parser(command.make_context(name, [], resilient_parsing=True))
        parser.ctx.resilient_parsing = False
        assert (program, called, parser.parse_args(words)[1]) == ("confrun", name, [])
    assert examples.strip()


def test_the_shell_completes_commands_templates_and_files():
    complete = ShellComplete(commands, {}, "confrun", "_CONFRUN_COMPLETE").get_completions
    assert [item.value for item in complete([], "p")] == ["permute", "predict"]
    assert {item.value for item in complete(["init"], "")} == set(TEMPLATES)
    assert [item.type for item in complete(["fit"], "")] == ["file"]


def test_a_run_prints_its_results_and_a_rerun_does_nothing(cli, study):
    status, output = cli("run", study, "--jobs", 1)
    results = study.parent / "results/study"
    r = pd.read_csv(results / "fit/age/metrics.tsv", sep="\t").set_index("metric").loc["r"]
    verdict = pd.read_csv(results / "report/tables/verdicts.tsv", sep="\t").iloc[0]
    assert status == 0 and "\x1b" not in output
    assert f"r {r.value:.2f} [{r.ci_low:.2f}, {r.ci_high:.2f}]" in output
    assert f"{verdict.verdict} {verdict.effect:.2f} [" in " ".join(output.split())
    assert output.endswith(f"Report: {results / 'report/index.html'}\n")

    assert_documented(results)

    def stamps():
        return {path: path.stat().st_mtime_ns for path in results.glob("[!.]*/**/*")}

    before = stamps()
    again, modules = run_and_list_modules("run", study)
    assert output.endswith(again) and stamps() == before
    assert not modules & {"scipy", "sklearn", "nilearn", "matplotlib", "optuna", "distributed"}
    assert cli("run", study, "--quiet") == (0, "")
    assert "brain table 60 5 0" in " ".join(cli("extract", study).output.split())
    assert "everyone 60 0 0" in " ".join(cli("match", study).output.split())

    assert "p chance" in cli("permute", study).output
    study.write_text(study.read_text().replace("draws: 19", "draws: 29"))
    assert "p chance" not in cli("fit", study).output
    states = " ".join(cli("check", study).output.split())
    assert "fit/age current" in states and "permute/age stale" in states


def test_faults_of_the_input_have_status_2(cli, study, monkeypatch):
    assert cli("fit", study.with_name("absent.yaml")).status == 2
    assert cli("fit", study, "--jobs", 0).status == 2
    monkeypatch.delitem(sys.modules, "confrun.pipeline.cluster", raising=False)
    monkeypatch.setitem(sys.modules, "distributed", None)
    status, output = cli("fit", study, "--scheduler", "tcp://127.0.0.1:8786")
    assert status == 2 and ".[cluster]" in output
    study.write_text(study.read_text().replace("target:", "traget:"))
    for command in ("check", "run"):
        status, output = cli(command, study, "--quiet")
        assert status == 2 and "Closest: target" in output


@pytest.mark.parametrize("display", [PlainDisplay, TerminalDisplay])
def test_users_text_is_shown_as_it_is(display, capsys, monkeypatch):
    monkeypatch.setattr("confrun.progress._SECONDS_WORTH_A_LINE", -1)
    monkeypatch.setenv("FORCE_COLOR", "1")  # bars are drawn only on a terminal
    monkeypatch.setenv("TERM", "xterm")
    name, shown = "[red]:x:[/b]\x1b[2J", display()
    shown.say(name)
    with shown.bar(name, 1) as advance:
        advance(1)
    shown.table(pd.DataFrame({name: [name]}))
    printed = capsys.readouterr().out
    assert printed.count("[red]:x:[/b]\\x1b[2J") == printed.count("2J") >= 4
