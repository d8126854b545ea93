"""Which runs are used, and at which repetition time."""

import json

import nibabel as nib
import numpy as np
import pytest

from confrun.extraction import sources
from confrun.extraction.readers import Reader
from confrun.pipeline.context import open_run

REST = {"kind": "connectivity", "runs": "{id}_bold.nii.gz", "atlas": "atlas.nii"}
FILTERED = REST | {"band_pass": [0.01, 0.1]}
SESSIONS = REST | {"runs": [["{id}1.nii.gz"], ["{id}2.nii.gz"]]}


@pytest.fixture
def run(lab):
    lab.image("atlas.nii", np.arange(1, 5, dtype=np.uint8).reshape(2, 2, 1))
    return 100 + lab.rng.standard_normal((2, 2, 1, 90))


def test_the_sidecar_overrules_the_header_and_what_was_used_is_stored(lab, run, monkeypatch):
    lab.image("a_bold.nii.gz", run, tr=2)
    lab.image("b_bold.nii.gz", run, tr=1)
    before = np.array(lab.one("ab", **FILTERED).values)
    assert not np.allclose(before[0], before[1], rtol=0.05)
    for person in "ab":
        lab.text(f"{person}_bold.json", json.dumps({"RepetitionTime": 2}))
    seen, read = [], Reader.read
    monkeypatch.setattr(Reader, "read", lambda self, files: seen.append(1) or read(self, files))
    features = lab.one("ab", **FILTERED)
    np.testing.assert_array_equal(features.values, before[[0, 0]])
    assert len(seen) == 1
    runs = features.result.table("runs")
    assert (runs.tr.tolist(), runs.tr_from.tolist()) == ([2, 2], ["header", "sidecar"])
    assert features.result.json("summary")["tr"] == [2]
    assert "but `tr` is 1" in lab.refusal("ab", **FILTERED, tr=1)
    lab.text("b_bold.json", json.dumps({"RepetitionTime": 2000}))
    assert "not in seconds" in lab.refusal("ab", **FILTERED)


def test_a_task_takes_the_sidecars_time_too(lab, run):
    lab.image("a.nii.gz", run, tr=2)
    lab.image("b.nii.gz", run, tr=1)
    lab.text("b.json", '{"RepetitionTime": 2.0}')
    lab.text("events.tsv", "onset\tduration\ttrial_type\n10\t12\tgo\n60\t12\tgo\n")
    runs = {"bold": "{id}.nii.gz", "events": "events.tsv"}
    values = lab.one("ab", kind="task", runs=runs, contrast="go", mask="atlas.nii").values
    np.testing.assert_array_equal(values[0], values[1])


def test_frames_are_timed_as_the_slice_timing_correction_left_them(lab, run):
    lab.image("a.nii.gz", run, tr=2)
    lab.text("events.tsv", "onset\tduration\ttrial_type\n10\t2\tgo\n60\t2\tgo\n")
    runs = {"bold": "{id}.nii.gz", "events": "events.tsv"}
    spec = {"kind": "task", "runs": runs, "contrast": "go", "mask": "atlas.nii"}
    middle, start = (np.array(lab.one(**spec, slice_time_ref=s).values) for s in (0.45, 0))
    assert not np.allclose(middle, start, rtol=0.05)
    np.testing.assert_array_equal(lab.one(**spec).values, start)
    lab.text("a.json", '{"SliceTimingCorrected": true, "StartTime": 0.9}')
    np.testing.assert_array_equal(lab.one(**spec).values, middle)
    np.testing.assert_array_equal(lab.one(**spec, slice_time_ref=0).values, start)
    lab.text("a.json", '{"StartTime": 900}')
    assert "StartTime is not a time in seconds" in lab.refusal(**spec)


def test_no_one_is_excluded_for_want_of_a_repetition_time(lab, run):
    lab.image("a_bold.nii.gz", run, tr=2)
    lab.image("b_bold.nii.gz", run)
    message = lab.refusal("ab", {"missing_files": "exclude"}, **FILTERED)
    assert "Set `tr`" in message and "missing_files" not in message


@pytest.mark.parametrize(
    ("frames", "keys", "lines"),
    [
        ([(40, 90)], {}, [2]),
        ([(90, 90), (40, 90), (89, 90), (40, 30)], {}, [1, 2, 2, 1]),
        ([(40, 90)] * 3, {}, [1, 1, 1]),
        ([(40, 90)] * 3, {"min_frames": 50}, [2, 2, 2]),
    ],
)
def test_a_run_that_was_cut_short_gives_way_to_a_whole_one(lab, run, frames, keys, lines):
    people = "abcd"[: len(frames)]
    for person, counts in zip(people, frames, strict=True):
        for session, count in enumerate(counts, 1):
            lab.image(f"{person}{session}.nii.gz", run[..., :count])
    runs = lab.one(people, **SESSIONS, **keys).result.table("runs")
    assert runs.line.tolist() == lines
    assert runs.frames.tolist() == [own[line - 1] for own, line in zip(frames, lines, strict=True)]


def test_the_choice_of_runs_is_remembered_until_a_file_changes(lab, run, monkeypatch):
    lab.image("a1.nii.gz", run[..., :40])
    lab.image("a2.nii.gz", run)
    first = lab.one(**SESSIONS).digest
    with monkeypatch.context() as patch:
        patch.delattr(sources, "_frames")
        assert lab.one(**SESSIONS).digest == first
    lab.image("a1.nii.gz", run[::-1])
    assert lab.one(**SESSIONS).result.table("runs").line.tolist() == [1]


def test_motion_comes_from_the_whole_run_too(lab):
    np.savetxt(lab.folder / "a1", [0.5] * 40)
    np.savetxt(lab.folder / "a2", [0.25] * 90)
    with open_run(lab.study({}, derive={"motion": {"motion": [["{id}1"], ["{id}2"]]}}), 1) as run:
        assert run.participants.motion.tolist() == [0.25]


def test_a_region_outside_the_field_of_view_can_be_left_out(lab, run):
    run[0, 0] = 0
    lab.image("a_bold.nii.gz", run)
    assert lab.one(**REST).left_out == {"1": 1}
    features = lab.one(**REST, exclude=1)
    assert features.names == ["3 ~ 2", "4 ~ 2", "4 ~ 3"]
    atlas = nib.load(lab.folder / "atlas.nii").get_fdata()
    lab.image("atlas.nii", np.where(atlas == 1, 0, atlas))
    np.testing.assert_array_equal(np.array(features.values), lab.one(**REST).values)
