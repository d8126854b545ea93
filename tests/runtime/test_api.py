import re

import numpy as np
import pandas as pd
import pytest
import yaml

import confrun
from confrun.phantom.tables import write_tables
from tests.runtime.processes import CHECKOUT


def test_the_manuals_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (CHECKOUT / "docs/python.md").read_text(), re.S)
    assert len(examples) > 4
    exec("\n".join(examples), {})
    assert "fit/sex is missing, damaged or out of date" in capsys.readouterr().out


def test_only_the_files_present_analyses_are_read_and_labels_stay_text(tmp_path):
    settings = write_tables(tmp_path, people=60, features=5)
    settings["participants"]["recode"] = {"sex": {"F": "0", "M": "1"}}
    settings["analyses"] = {
        "2020": {"target": "sex", "outer_folds": 2, "parameters": {"C": 1}},
        "age": {"target": "age", "outer_folds": 2, "parameters": {"alpha": 1}},
    }
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(settings))
    study = confrun.load(tmp_path / "study.yaml").run("fit", jobs=1, quiet=True)
    assert set(study.table("fit", "metrics")["analysis"]) == {"2020", "age"}
    del settings["analyses"]["age"]
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(settings))
    predictions = study.table("fit", "predictions")
    assert set(predictions["analysis"]) == {"2020"}
    assert set(predictions["observed"]) == set(predictions["predicted"]) == {"0", "1"}
    for call, message in [
        (lambda: study.table("fit", "metric"), "Closest: metrics"),
        (lambda: study.table("permute", "pvalues"), "Run `permute`"),
        (lambda: study.features("brian"), "Closest: brain"),
        (lambda: study.run("train"), "no stage train"),
    ]:
        with pytest.raises(confrun.InputError, match=message):
            call()


AGES = pd.Series(np.linspace(20, 60, 30))


@pytest.mark.parametrize(
    ("predicted", "confounds", "message"),
    [
        (AGES[::-1], {"tiv": AGES}, "index of predicted differs"),
        (AGES.to_numpy()[1:], {"tiv": AGES}, r"predicted \(29,\)"),
        (AGES, AGES.to_numpy(), "by name"),
        (AGES, {"observed": AGES}, "Rename the column observed"),
    ],
)
def test_arrays_that_may_not_line_up_are_refused(predicted, confounds, message):
    with pytest.raises(confrun.InputError, match=message):
        confrun.audit(AGES, predicted, confounds)
