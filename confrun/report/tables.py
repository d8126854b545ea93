"""Every table of `report/tables/`: what it holds, and its columns in order."""

import pandas as pd

_MODEL = "analysis features"
_SCORED = f"{_MODEL} cohort"
_CI = "ci_low ci_high"
_SLICES = "value count"
_LINE = f"spread count fitted {_CI}"
_GROUPS = "column level n_a mean_a sd_a count_a n_b mean_b sd_b count_b test statistic df p effect"

TABLES = {
    "summary": (
        "The opening table: a row for each model",
        f"{_SCORED} n metric value {_CI} p p_confound predicts p_signal signal_cohort "
        "confounds_alone confounds_alone_low confounds_alone_high confound_free confound_free_low "
        "confound_free_high confound verdict effect effect_low effect_high p_adjusted detectable "
        "curved error_effect reason verdict_cohort leaks carries_target remedy_effect beyond "
        "within tested tested_low tested_high p_family? p_confound_family? score_class? in_class?",
    ),
    "verdicts": (
        "The verdict on each model, cohort and confound",
        f"{_SCORED} confound verdict effect {_CI} p p_adjusted n reason signed curved detectable "
        "error_effect error_p error_p_adjusted draws remedy_effect score_class? in_class?",
    ),
    "advice": ("What to try where a model leans on a confound", "analysis advice"),
    "unadjusted": (
        "How many people have a level of an adjusted column that training never saw",
        "analysis cohort column n",
    ),
    "bias": (
        "The partial, full and rank-sum tests",
        f"{_SCORED} subgroup confound test group n statistic z p effect {_CI} signed reason",
    ),
    "outcomes": ("The violins' slices", f"{_SCORED} subgroup observed outcome variable {_SLICES}"),
    "score_confound": (
        "The picture of bias: slices of the confound (x) with the score (y), or its levels",
        f"{_SCORED} confound observed category x y {_LINE}",
    ),
    "leakage": ("The leakage check", f"{_SCORED} metric value {_CI} p leaks alpha"),
    "adjusted": (
        "Performance among people who are alike in a confound",
        f"{_SCORED} confound metric raw value {_CI} n reason",
    ),
    "variance": (
        "What confound and model explain, alone and in common",
        f"{_SCORED} confound measure confound_only shared brain_only total chance n reason",
    ),
    "baseline": ("Confound-only models", f"analysis cohort confound metric value {_CI} n p reason"),
    "strata": ("Metrics by stratum", f"{_SCORED} confound stratum metric value {_CI} n reason"),
    "added": (
        "What a model adds to the confound-only model",
        f"{_SCORED} confound metric confounds_alone combined value {_CI} n reason",
    ),
    "against_link": (
        "Performance among people who go against a confound's link to the target",
        f"{_SCORED} confound group metric value {_CI} n",
    ),
    "error_gaps": (
        "Each group's error against the other groups'",
        f"{_SCORED} column level measure n error n_others error_others gap {_CI} classes",
    ),
    "screen": (
        "The other columns' links to the target and to the score",
        f"{_SCORED} rank column kind n target_effect target_p target_q score_effect score_p "
        "score_q links",
    ),
    "screened": ("How many columns were screened or skipped", "analysis cohort reason n columns"),
    "analyses": ("Each analysis and its remedy", "analysis cohort target model train_n remedy"),
    "comparisons": (
        "Paired differences between analyses, and between the models of one",
        f"cohort a b features measure confound value_a value_b difference {_CI} p n method reason "
        "p_adjusted analysis chosen_among",
    ),
    "metrics": ("All metrics, also by subgroup", f"{_SCORED} subgroup metric value {_CI} n"),
    "repeats": ("Performance in each repeat of the folds", f"{_SCORED} repeat metric value"),
    "confusion": (
        "Each of more than two classes, by the class that was predicted",
        f"{_SCORED} observed predicted count share n",
    ),
    "learning_curve": (
        "Performance and the confounds' effects against the training set's size",
        f"{_SCORED} train_n measure confound value {_CI} n reason",
    ),
    "replication": (
        "How many new people a test of the model needs for 80% power",
        f"{_SCORED} train_n metric value ci_low n_test n_test_cautious",
    ),
    "signal": (
        "Whether each model is above chance",
        f"{_SCORED} metric value {_CI} n p p_adjusted above_chance predicts",
    ),
    "pvalues": (
        "Permutation tests of performance",
        f"{_SCORED} metric null shuffled observed p p_family draws draws_family movable reason",
    ),
    "predicted_observed": ("The scatters' slices", f"{_SCORED} group observed predicted {_LINE}"),
    "roc": ("ROC curves", f"{_SCORED} level? false_positive_rate recall"),
    "calibration": ("Calibration curves", f"{_SCORED} level? probability share_positive n"),
    "null_histograms": (
        "The main metric's nulls",
        f"{_SCORED} metric null observed low high count",
    ),
    "subgroup_tests": (
        "A model's output in one subgroup against another",
        f"{_SCORED} measure column within a b n_a mean_a sd_a n_b mean_b sd_b statistic df p "
        "effect effect_size n_needed",
    ),
    "gaps": (
        "The gap in one subgroup against another",
        f"{_SCORED} column a b n_a mean_a sd_a n_b mean_b sd_b value {_CI} p p_adjusted reason",
    ),
    "gap_distributions": ("The gap's slices in each subgroup", f"{_SCORED} subgroup {_SLICES}"),
    "flow": ("The flow of people into each cohort", "cohort step reason dropped remaining scans?"),
    "unscored": ("How many people one analysis leaves out", "analysis cohort reason n"),
    "flags": ("Each feature set", "features kind count people excluded outliers duplicates"),
    "extremes": ("How many people have an extreme value", "analysis column n"),
    "demographics": ("The training set against the test set", f"cohort within {_GROUPS}"),
    "contrasts": ("One class or group against the other", f"cohort side by a b {_GROUPS}"),
    "distributions": ("A number in each class or group", f"cohort column side by level {_SLICES}"),
    "correlations": (
        "Numeric targets against the other numbers",
        "cohort side target confound rho n r p",
    ),
    "groups": ("Means by subgroup and by level of a confound", "cohort by level n column mean sd"),
    "withheld": ("What was left out for privacy", "table analysis? cohort? subgroup? metric?"),
    "balance": (
        "The gap between the groups before and after matching",
        "cohort column matched stage a b n_a n_b mean_a mean_b gap smd",
    ),
    "matched_distributions": ("Slices before and after", f"cohort column stage by level {_SLICES}"),
    "pairs": ("The pairs in each stratum", "cohort stratum pairs upper_bound"),
    "parameters": ("The final models' hyperparameters", f"{_MODEL} parameter value at_edge"),
    "search": ("The final search's trials", f"{_MODEL} round trial loss chosen parameter value"),
    "stack": ("The stack's weight on each feature set", f"{_MODEL} weight"),
    "selection_counts": (
        "How many features were selected",
        f"{_MODEL} count final positive negative folds per_fold in_any in_half in_all",
    ),
    "stable_features": (
        "The named features that the most outer folds selected",
        f"{_MODEL} name selected positive negative folds stability final r",
    ),
    "importance": ("Permutation importance", f"{_SCORED} metric unit name count value sd"),
    "weight_counts": ("Significant features", f"{_MODEL} count significant associated? tested"),
    "top_weights": (
        "Each model's strongest named features",
        f"{_MODEL} class? name weight pattern bootstrap_z permutation_z p q significant "
        "associated?",
    ),
    "edges": (
        "Strongest connections",
        f"{_MODEL} class? name permutation_z significant z first second",
    ),
    "networks": (
        "Connections by pair of networks",
        f"{_MODEL} class? a b edges mean_z positive negative",
    ),
    "weight_correlations": (
        "How alike two analyses' weights and significant features are",
        "features a b rho only_a only_b same_sign opposite_sign",
    ),
}
"""A column with a question mark is optional: only some studies' files have it."""


def conform(name: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Give `rows` the declared columns in their order; one that no row fills is empty."""
    if name not in TABLES:
        raise ValueError(f"The table {name} is not declared in {__name__}.")
    required = {word.removesuffix("?"): not word.endswith("?") for word in TABLES[name][1].split()}
    if unknown := [column for column in rows if column not in required]:
        raise ValueError(f"The columns {unknown} of {name} are not declared in {__name__}.")
    return rows.reindex(columns=[c for c, always in required.items() if always or c in rows])


def empty(name: str) -> pd.DataFrame:
    """Return the table without rows, with the keys as text so that it can be merged."""
    rows = conform(name, pd.DataFrame())
    return rows.astype({column: str for column in _SCORED.split() if column in rows})
