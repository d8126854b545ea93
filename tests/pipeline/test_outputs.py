"""Whose an output is, and which libraries its Methods name."""

import shutil
from urllib.parse import unquote

import pytest
import yaml

import confrun
from confrun.phantom.tables import write_tables
from confrun.store import checkpoints, manifests
from confrun.validation import modality


@pytest.fixture
def project(tmp_path, cli):
    """A folder in which first.yaml has run, and how to write a study file there."""
    folder = tmp_path / "project"
    settings = write_tables(folder, 60, 3) | {"output": "out"}

    def write(name, **changes):
        (folder / name).write_text(yaml.safe_dump(settings | changes))
        return folder / name

    assert cli("match", write("first.yaml"))[0] == 0
    return folder, write


@pytest.mark.parametrize("command", ["check", "match"])
def test_a_second_study_file_may_not_use_the_output(project, cli, command):
    folder, write = project
    before = (folder / "out/match/manifest.json").read_bytes()
    status, output = cli(command, write("second.yaml", seed=1, output="./out/"))
    assert status == 2 and "first.yaml" in "".join(output.split())
    assert (folder / "out/match/manifest.json").read_bytes() == before


def test_an_output_that_an_override_chose_is_taken_too(project):
    folder, write = project
    confrun.load(folder / "first.yaml", {"output": "other"}).run("match", quiet=True)
    with pytest.raises(confrun.InputError, match="another study file"):
        confrun.load(write("second.yaml", output="other")).run("match", quiet=True)


def test_a_renamed_file_or_a_moved_or_copied_project_goes_on(project, cli):
    folder, write = project
    (folder / "first.yaml").rename(folder / "renamed.yaml")
    assert cli("match", folder / "renamed.yaml")[0] == 0
    assert cli("match", write("first.yaml"))[0] == 2
    copy = shutil.copytree(folder, folder.with_name("copy"))
    moved = folder.rename(folder.with_name("moved"))
    for place in (copy, moved):
        assert cli("match", place / "first.yaml")[0] == 2
        assert cli("match", place / "renamed.yaml")[0] == 0


def test_a_file_that_writes_elsewhere_now_gives_the_output_up(project, cli):
    _, write = project
    write("first.yaml", output="elsewhere")
    assert cli("match", write("second.yaml"))[0] == 0
    assert cli("match", write("first.yaml"))[0] == 2


def test_the_methods_name_the_libraries_of_each_fit(project, monkeypatch):
    folder, write = project
    age = {"target": "age", "outer_folds": 2, "parameters": {"alpha": 1}}
    today = manifests._versions()
    with monkeypatch.context() as patch:
        patch.setattr(manifests, "_versions", lambda: today | {"scikit-learn": "0.99"})
        confrun.load(write("first.yaml", analyses={"old": age})).run("fit", jobs=1, quiet=True)
    both = write("first.yaml", analyses={"old": age, "new": age})
    confrun.load(both).run("report", jobs=1, quiet=True)
    methods = (folder / "out/report/methods.md").read_text()
    assert f"scikit-learn {today['scikit-learn']} (for new) and 0.99 (for old)" in methods


def test_large_and_ownerless_checkpoints_go_and_no_number_changes(
    images, cli, tmp_path, monkeypatch
):
    output = tmp_path / "out"
    study = images.study(output)

    def kinds():
        return {unquote(path.parent.name) for path in output.rglob("*.piece")}

    monkeypatch.setattr(modality, "CHEAP_CELLS", 0)
    assert cli("permute", study, "--jobs", 1).status == 0
    assert {"bases", "fit/sex", "fit/age", "permute/sex"} <= kinds()
    monkeypatch.setattr(checkpoints, "LARGE_BYTES", 1e5)
    settings = yaml.safe_load(study.read_text())
    del settings["analyses"]["age"]
    study.write_text(yaml.safe_dump(settings))
    assert cli("permute", study, "--jobs", 1).status == 0
    assert kinds() == {"extract/gray", "derive/tiv", "fit/sex", "permute/sex"}
    for stage in ("fit", "permute"):
        shutil.rmtree(output / stage)
    assert cli("permute", images.study(output), "--jobs", 1).status == 0
    assert images.numbers(output) == images.expected
