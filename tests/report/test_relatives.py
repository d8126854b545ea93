"""Relatives who are copies of each other add no evidence to any descriptive test."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import confrun

RNG = np.random.default_rng(0)
ONE = pd.DataFrame(RNG.normal(size=(100, 3)), columns=["y", "size", "noise"]).assign(
    sex=RNG.choice(["F", "M"], 100), site=RNG.choice(["a", "b", "c"], 100), family=range(100)
)
ONE["y"] += 0.3 * (ONE["sex"] == "M")
FOUR = pd.concat([ONE] * 4, ignore_index=True)
MALE = ONE["sex"] == "M"


def test_an_audit_gives_the_p_values_of_one_from_each_family():
    tables = confrun.audit(
        FOUR["y"],
        FOUR["y"] + FOUR["noise"],
        FOUR[["size", "sex", "site"]],
        family=FOUR["family"],
        subgroups=FOUR[["sex"]],
        draws=19,
    )
    contrasts = tables["contrasts"].groupby("column")["p"].first()
    expected = {
        "observed": stats.ttest_ind(ONE["y"][MALE], ONE["y"][~MALE]).pvalue,
        "site": stats.chi2_contingency(pd.crosstab(MALE, ONE["site"])).pvalue,
    }
    assert contrasts[[*expected]].to_dict() == pytest.approx(expected, rel=0.1)
    pearson = stats.pearsonr(ONE["y"], ONE["size"]).pvalue
    assert tables["correlations"]["p"].item() == pytest.approx(pearson, rel=0.1)
    assert tables["variance"].query("confound == 'site'")["chance"].item() == pytest.approx(8 / 399)


def test_a_fits_descriptions_and_subgroups_count_families():
    X = FOUR[["y"]].to_numpy() + RNG.normal(size=(400, 2))
    result = confrun.cross_validate(
        X, FOUR["y"] > 0, covariates=FOUR, groups=FOUR["family"], confounds=["size"],
        subgroups=["sex"], cv=3, parameters={"C": 1},
    )  # fmt: skip
    size = result.table("contrasts", draws=19).query("column == 'size'").iloc[0]
    expected = stats.ttest_ind(ONE["size"][ONE["y"] <= 0], ONE["size"][ONE["y"] > 0])
    assert size.statistic == pytest.approx(expected.statistic, rel=0.03)
    assert result.table("subgroup_tests", draws=19)["df"].sum() == 100 - 2
