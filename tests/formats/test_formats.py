"""What every released format stored still opens, and its models still predict the same."""

import tarfile
from pathlib import Path

import pandas as pd
import pytest

import confrun
from confrun.store import keys, manifests
from confrun.store.results import Store

ANALYSES = ["ridge", "logistic", "svm", "named"]


@pytest.fixture(params=range(1, keys.FORMAT + 1))
def stored(request, tmp_path):
    with tarfile.open(Path(__file__).with_name(f"{request.param}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.mark.parametrize("later", [0, 1])
def test_every_result_opens_whole(stored, monkeypatch, later):
    today = keys.FORMAT + later
    for module in (keys, manifests):
        monkeypatch.setattr(module, "FORMAT", today)
    store = Store(stored / "trained/out", writable=False)
    models = [f"{stage}/{name}" for stage in ("fit", "permute") for name in ANALYSES]
    for name in ["extract/brain", "extract/rest", "match", *models]:
        assert store.open(name).files
    assert len(store.open("fit/ridge").table("predictions")) == 3 * 12


def test_saved_models_predict_as_they_did(stored):
    trained, new = (confrun.load(stored / name / "study.yaml") for name in ("trained", "new"))
    for name in ANALYSES:
        columns = ["features", "participant_id", "predicted", "score", "probability"]
        found = trained.predict(name, new, jobs=1, quiet=True)[columns]
        expected = pd.read_csv(stored / f"{name}.csv")[columns]
        pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-6)
