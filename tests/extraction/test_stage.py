"""What `extract` does again, what it lists, and what it flags."""

import gzip
import pickle
import time

import nibabel as nib
import numpy as np
import pytest

from confrun.config.load import load_study
from confrun.extraction.matrix import flag_people
from confrun.extraction.readers import Reader
from confrun.pipeline import extract
from confrun.pipeline.context import read_run
from confrun.store import checkpoints, digests

SPEC = {"kind": "voxels", "images": "{id}.nii.gz", "mask": "mask.nii"}


@pytest.fixture
def maps(lab):
    lab.image("mask.nii", np.ones((6, 6, 6), np.uint8))
    return {p: lab.image(f"{p}.nii.gz", lab.rng.random((6, 6, 6))).get_fdata() for p in "abcdef"}


@pytest.fixture
def reads(monkeypatch):
    """The first letter of each image that is extracted."""
    seen, read = [], Reader.read

    def recording(reader, files):
        seen.append(files[("images",)].rsplit("/")[-1][0])
        return read(reader, files)

    monkeypatch.setattr(Reader, "read", recording)
    return seen


@pytest.mark.parametrize("large", [0, np.inf])
def test_only_new_and_changed_people_are_extracted(lab, maps, reads, monkeypatch, large):
    monkeypatch.setattr(checkpoints, "LARGE_BYTES", large)
    lab.one("abc", **SPEC)
    lab.image("b.nii.gz", maps["f"])
    (lab.folder / "c.nii.gz").touch()
    features = lab.one("edcba", **SPEC)
    assert "".join(reads) == "abc" + "bde"
    np.testing.assert_allclose(features.values, [maps[p].ravel() for p in "afcde"], rtol=1e-6)
    lab.one("abcde", **SPEC, max_missing=0.5)
    assert len(reads) == 6


def test_a_large_matrix_is_stored_once_and_read_again_if_damaged(lab, reads, monkeypatch):
    monkeypatch.setattr(checkpoints, "LARGE_BYTES", 0)
    lab.image("mask.nii", np.ones((20, 20, 20), np.uint8))
    maps = [lab.image(f"{p}.nii.gz", lab.rng.random((20, 20, 20))).get_fdata() for p in "abcd"]
    matrix = lab.one("abc", **SPEC).result.folder / "values.npy"
    rows = sum(path.stat().st_size for path in lab.folder.rglob("*.piece"))
    assert 0 < rows < matrix.stat().st_size / 10
    matrix.write_bytes(matrix.read_bytes()[:-4] + b"1234")
    np.testing.assert_allclose(lab.one("abcd", **SPEC).values, np.reshape(maps, (4, -1)), rtol=1e-6)
    assert "".join(reads) == "abc" + "abcd"


def test_unchanged_files_are_not_opened(lab, maps, reads, monkeypatch):
    time.sleep(0.1)  # a file written within the last tick of its clock is never trusted
    first = lab.one("abc", **SPEC)
    hashed, hash_file = [], digests.hash_file
    monkeypatch.setattr(digests, "hash_file", lambda p: hashed.append(p.name) or hash_file(p))
    assert lab.one("abc", **SPEC).digest == first.digest
    assert len(reads) == 3
    assert not [name for name in hashed if name.endswith("nii.gz") and name != "features.nii.gz"]
    run = read_run(load_study(lab.folder / "study.yaml"))
    assert extract.stored(run)["extract/x"].key == first.result.key


def test_a_changed_mask_or_header_file_is_noticed(lab, maps):
    spec = SPEC | {"images": "{id}.img"}
    image = nib.load(lab.folder / "a.nii.gz")
    nib.save(image, lab.folder / "a.img")
    before = np.array(lab.one(**spec).values).reshape(6, 6, 6)
    nib.save(
        nib.Nifti1Image(maps["a"], np.diag([-1, 1, 1, 1]) @ image.affine), lab.folder / "a.img"
    )
    np.testing.assert_array_equal(lab.one(**spec).values.reshape(6, 6, 6), before[::-1])
    lab.image("mask.nii", np.ones((2, 2, 2), np.uint8))
    assert lab.one(**spec).count == 8


def test_an_interrupted_run_resumes(lab, maps, reads, monkeypatch):
    read = Reader.read

    def interrupted(reader, files):
        if len(reads) == 3:
            raise KeyboardInterrupt
        return read(reader, files)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Reader, "read", interrupted)
        lab.one("abcdef", **SPEC)
    assert len(lab.one("abcdef", **SPEC).ids) == 6
    assert "".join(reads) == "abcdef"


def test_every_bad_file_is_listed_after_the_rest_is_done(lab, maps, reads):
    whole = (lab.folder / "a.nii.gz").read_bytes()
    (lab.folder / "a.nii.gz").write_bytes(whole[:-200])
    (lab.folder / "b.nii.gz").write_bytes(gzip.compress(gzip.decompress(whole)[:-8]))
    (lab.folder / "c.nii.gz").write_bytes(whole[:-8] + bytes(4) + whole[-4:])
    lab.text("d.nii.gz", "<html>Access denied</html>")
    message = lab.refusal("abcdefg", **SPEC)
    assert [p for p in "abcdefg" if f"x, {p}: " in message] == list("abcdg")
    run = read_run(load_study(lab.folder / "study.yaml"))
    assert list(run.source("x").located.missing) == ["g"]
    features = lab.one("abcdefg", {"missing_files": "exclude"}, **SPEC)
    assert (features.ids, list(features.excluded)) == (["e", "f"], list("abcdg"))
    assert reads.count("e") == 1
    assert "5 of 7 people" in lab.refusal("abcdefg", **SPEC)
    assert "no one has usable files" in lab.refusal("ag", {"missing_files": "exclude"}, **SPEC)


def test_a_plain_image_that_is_cut_short_is_refused(lab, maps):
    lab.image("a.nii", maps["a"])
    (lab.folder / "a.nii").write_bytes((lab.folder / "a.nii").read_bytes()[:-8])
    assert "cut short" in lab.refusal(**SPEC | {"images": "{id}.nii"})


def test_a_new_measure_reads_no_run_again(lab, monkeypatch):
    np.savetxt(lab.folder / "a.txt", lab.rng.standard_normal((30, 3)) * [1, 10, 100])
    spec = {"kind": "connectivity", "runs": "{id}.txt"}
    assert lab.one(**spec).values[0, 0, 2, 2] > 1000
    monkeypatch.delattr(Reader, "read")
    np.testing.assert_allclose(
        np.diag(lab.one(**spec, measure="correlation").values[0, 0]), 29 / 30
    )


def test_workers_change_nothing_and_get_no_matrix(lab, maps):
    one = lab.extract({"x": SPEC}, "abcdef")["x"]
    two = lab.extract({"y": SPEC}, "fedcba", jobs=2)["y"]
    assert (one.digest, one.signature) == (two.digest, two.signature)
    assert one.values.tobytes() not in pickle.dumps(one)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(one)).values, one.values)


def test_a_column_that_a_third_lack_is_left_out_until_it_is_filled(lab):
    lab.text("t.csv", "participant_id,u,v\nb,1,\nc,3,4\na,5,6\n")
    features = lab.one("abcd", kind="table", tables="t.csv")
    assert (features.ids, features.values.tolist()) == (["a", "b", "c"], [[5], [1], [3]])
    assert features.excluded == {"d": "no row in the table"}
    lab.text("t.csv", "participant_id,u,v\nb,1,2\nc,3,4\na,5,6\n")
    assert lab.one("abcd", kind="table", tables="t.csv").names == ["u", "v"]


@pytest.mark.parametrize("features", [8, 500])
def test_outliers_and_duplicates_are_flagged_and_no_one_else(features):
    values = np.random.default_rng(0).standard_normal((400, features))
    ids = [f"p{number:03}" for number in range(400)]
    assert flag_people(ids, values).empty
    values[7] *= 8
    values[[20, 300]] = values[100].round(5)
    flags = flag_people(ids, values)
    expected = {"p007": "outlier"} | dict.fromkeys(["p020", "p100", "p300"], "duplicate")
    assert flags.set_index("participant_id").flag.to_dict() == expected


def test_people_in_a_far_smaller_unit_are_not_one_person():
    values = 10 + np.random.default_rng(0).standard_normal((60, 50))
    values[:18] /= 800
    values[1] = values[0]
    flags = flag_people([f"p{number:02}" for number in range(60)], values)
    assert flags.participant_id[flags.flag == "duplicate"].tolist() == ["p00", "p01"]


def test_flags_are_stored(lab, maps):
    lab.image("b.nii.gz", maps["a"])
    flags = lab.one("abc", **SPEC).flags
    assert flags.detail.tolist() == ["the same features as b", "the same features as a"]


def test_duplicates_are_paired_by_their_values_whatever_the_flags_say(lab, maps):
    lab.image("d.nii.gz", maps["a"])
    lab.image("e.nii.gz", maps["b"] + 1e-6)
    features = lab.one("abcdef", **SPEC)
    features.flags["detail"] = "reworded"
    assert features.duplicates() == [("a", "d"), ("b", "e"), ("d", "a"), ("e", "b")]
    assert lab.one("abc", **SPEC).duplicates() == []


def test_a_masks_digest_is_the_one_that_saved_models_hold(lab, maps):
    assert lab.one(**SPEC).signature["mask"] == "a6c087ef345ab82fc0baf895cb050ad2"
