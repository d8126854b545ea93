import nibabel
import numpy as np
import pytest
import yaml

from confrun.phantom.tables import write_tables
from confrun.stages.check import check
from confrun.stages.context import open_run
from confrun.stages.fit import fit

AGE = {"target": "age", "confounds": ["tiv"], "outer_folds": 2, "parameters": {"alpha": 1}}


@pytest.fixture
def write(tmp_path):
    settings = write_tables(tmp_path, people=40, features=6)

    def path(**sections):
        data = settings | {"analyses": {"age": AGE}} | sections
        (tmp_path / "study.yaml").write_text(yaml.safe_dump(data, sort_keys=False))
        return tmp_path / "study.yaml"

    return path


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def states(findings):
    assert findings.problems == []
    return {step.name: step.state for step in findings.steps}


def test_check_says_what_is_done_and_changes_nothing(write, tmp_path):
    path = write()
    before = contents(tmp_path)
    findings = check(path)
    assert contents(tmp_path) == before
    names = ["extract/brain", "match", "fit/age", "permute/age", "report"]
    assert states(findings) == dict.fromkeys(names, "to do")
    assert (findings.people, findings.steps[0].detail) == (40, "40 people, 6 features")

    with open_run(path, jobs=1) as run:
        fit(run)
    assert list(states(check(path)).values()) == ["current"] * 3 + ["to do"] * 2
    write(analyses={"age": AGE | {"parameters": {"alpha": 2}}})
    before = contents(tmp_path)
    assert list(states(check(path)).values()) == ["current"] * 2 + ["stale"] + ["to do"] * 2
    assert contents(tmp_path) == before


def test_more_draws_take_longer(write):
    few, many = (check(write(permute={"draws": n, "bootstraps": 0})).steps[3] for n in (100, 1000))
    assert many.seconds == pytest.approx(10 * few.seconds)


def test_faults_in_the_file_and_in_its_inputs_come_together(write):
    features = {
        "brain": {"kind": "table", "tables": "features.tsv", "columns": "rio_*"},
        "more": {"kind": "table", "tables": "absent.tsv"},
        "maps": {"kind": "voxels", "images": "{id}.nii", "mask": "mask.nii"},
    }
    analyses = {"age": AGE | {"confounds": ["tvi"], "stak": True}}
    problems = check(write(features=features, analyses=analyses, output="features.tsv")).problems
    words = ["Closest: stack", "not a folder", "Closest: tiv", "rio_*", "absent.tsv", "mask.nii"]
    assert len(problems) == 7
    for problem, word in zip(problems, [*words, "40 of 40 people"], strict=True):
        assert word in problem


@pytest.mark.parametrize(
    ("sections", "words"),
    [
        ({"cohorts": {"everyone": {"match": {"between": "sex", "within": {"tiv": 0}}}}}, "pair"),
        ({"analyses": {"sex": {"target": "sex", "outer_folds": 30}}}, "outer_folds"),
        ({"features": {"all": {"kind": "table", "columns": ["age"]}}}, "the target age"),
    ],
    ids=["no pairs", "small class", "leak"],
)
def test_faults_that_later_stages_would_meet(write, sections, words):
    [problem] = check(write(**sections)).problems
    assert words in problem


def test_images_are_sampled_and_counted(write, tmp_path):
    path = write(features={"maps": {"kind": "voxels", "images": "{id}.nii", "mask": "mask.nii"}})
    ids = [line.split()[0] for line in (tmp_path / "participants.tsv").read_text().splitlines()[1:]]
    for name in ["mask", *ids[1:]]:
        image = nibabel.Nifti1Image(np.ones((4, 5, 6), np.float32), np.diag([3.0, 3, 3, 1]))
        image.to_filename(tmp_path / f"{name}.nii")
    findings = check(path)
    assert f"1 of 40 people have no usable files ({ids[0]})" in findings.problems[0]
    assert findings.steps[0].detail == "39 people (1 excluded), 120 features"
    assert findings.steps[0].disk >= 39 * 120 * 4
