"""The intervals and tests: of performance, of confounding, between groups and of features."""

import pandas as pd

from confrun.data.dataset import CV
from confrun.inference.importance import CUBE_MM, SHUFFLES
from confrun.inference.sequential import HITS
from confrun.inference.weights import ASSOCIATION_DRAWS, FDR
from confrun.report.findings import Findings
from confrun.report.losses import tests_lost
from confrun.report.methods.phrases import (
    Recipe,
    Sentences,
    kept_whole,
    of_recipes,
    recipes,
    said_once,
    span,
)
from confrun.report.wording import listing
from confrun.settings.analyses import HYPERPARAMETERS
from confrun.settings.inference import LOOKS

_SHUFFLES = {
    "train": "of the training target, each followed by tuning and fitting anew",
    "test": "of the test set's target against the fixed model",
}
_COMPARISONS = {
    "cluster bootstrap": "a paired bootstrap on test sets",
    "Nadeau-Bengio": "a corrected resampled t-test over shared folds (Nadeau and Bengio 2003)",
}


def inference(findings: Findings) -> Sentences:
    whole = kept_whole(findings)
    kept = f", keeping {whole} together" if whole else ""
    yield f"We derived 95% confidence intervals from jackknife standard errors{kept}."
    metrics = findings.tables["metrics"]
    if (metrics["cohort"] == CV).any():
        yield (
            "Under cross-validation they were widened, since the folds share training data "
            "(Bates et al. 2024)."
        )
    if (metrics["metric"] == "rmse").any():
        yield "The upper limits of RMSE and MAE allowed for the skewness of the target."
    if findings.has("repeats"):
        yield (
            "Repeats share their participants, so performance over all repeats was given the "
            "standard error of a single one. Each further analysis was run on every repeat, and we "
            "report the mean of the estimates and of their confidence limits, and the test with "
            "the median p-value."
        )
    yield (
        "A model was considered predictive if its interval lay above chance, allowing for the "
        "number of cohorts and models tested."
    )
    if not all(model.kind.classes for model in findings.analyses.values()):
        yield "For that decision, r was taken after winsorizing the observed and predicted values."
    held = metrics["analysis"][metrics["cohort"] != CV].unique()
    if any(_remedied(findings.analyses[name].recipe or {}) for name in held):
        yield "On test sets, that interval allowed for the error of removing the confounds."
    yield from _permutations(findings)
    if (pairs := findings.table("comparisons"))["method"].notna().any():
        ways = listing(_COMPARISONS[method] for method in pairs["method"].dropna())
        yield (
            f"Models evaluated on the same participants were compared by {ways}, with p-values "
            "adjusted for the number of comparisons (Holm 1979)."
        )
    if pairs["chosen_among"].notna().any():
        yield (
            "Since a stack's best part was chosen on held-out scores, the stack counted as better "
            "only if it beat every part, and as worse only after Bonferroni correction."
        )


def _remedied(recipe: Recipe) -> bool:
    return any(recipe.get(key) for key in ("correct_for", "batch", "adjust_for"))


def _permutations(findings: Findings) -> Sentences:
    def tested(rows: pd.DataFrame) -> Sentences:
        ways = [
            f"{span(own['draws'])} permutations {_SHUFFLES[str(shuffled)]}"
            for shuffled, own in rows.groupby("shuffled", sort=False)
        ]
        yield f"performance was tested by {', and by '.join(ways)}"

    tests = findings.table("pvalues").dropna(subset="p")
    clauses = {str(name): tested(rows) for name, rows in tests.groupby("analysis", sort=False)}
    for name, model in findings.analyses.items():
        if model.permutations in ("missing", "stale"):
            clauses[name] = iter(["permutation tests of performance were not run"])
    yield from said_once(findings, clauses)
    if tests.empty:
        return
    nulls = {
        "chance": "was unrelated to the features",
        "confound": "was related to the features only through the audited confounds",
    }
    drawn = " or, in a second test, that it ".join(
        words for null, words in nulls.items() if (tests["null"] == null).any()
    )
    yield f"The null hypothesis was that the target {drawn}."
    held = tests[(tests["null"] == "chance") & (tests["shuffled"] == "test")]
    if any(_remedied(findings.analyses[name].recipe or {}) for name in held["analysis"]):
        yield (
            "Where confounds had been removed, the test set's target was also permuted keeping "
            "its link to them, and the larger p-value counted against chance; if they all but "
            "fixed the target, the null was instead widened by the error of their removal."
        )
    if findings.families:
        yield "Families were exchanged as blocks."
    if any(recipe["paired"] for recipe in recipes(findings)):
        yield "In cohorts matched between the classes, labels were swapped within pairs."
    if findings.scans:
        yield (
            "Permutations preserved the target's link to the number of scans, and a target that "
            "changed between visits moved as a participant's whole series, in order or reversed."
        )
    if findings.has("repeats") and (tests["shuffled"] == "train").any():
        yield "Each permutation served all repeats, with any classes weighted to each fold's mix."
    yield "We computed p as (b + 1) / (m + 1), where b of m permutations did at least as well."
    if findings.design.get("sequential"):
        most = max(tests["draws"].max(), tests["draws_family"].max(), LOOKS[2])
        looks = listing((f"{look:,}" for look in LOOKS if look < most), "or")
        yield (
            f"A test stopped early, after {looks} permutations, if b had reached {HITS} by then: a "
            "sequential rule that keeps p valid (after Besag and Clifford 1991)."
        )
    if any("targets" in (model.recipe or {}) for model in findings.analyses.values()):
        yield (
            "An analysis's targets were permuted together, and family-wise p-values came from the "
            "smallest p of each permutation (Westfall and Young 1993)."
        )


def confounding(findings: Findings) -> Sentences:
    verdicts, bias = findings.tables["verdicts"], findings.tables["bias"]
    if verdicts.empty:
        yield from tests_lost(findings)
        return
    audited = verdicts.groupby("analysis", sort=False)["confound"].agg(lambda c: listing(sorted(c)))
    yield from said_once(
        findings, {k: [f"we examined confounding by {names}"] for k, names in audited.items()}
    )
    yield from tests_lost(findings)
    if (draws := verdicts["draws"].dropna()).empty:
        yield "The conditions for a test of confounding were not met."
        return
    yield (
        "Following Spisak (2022), the partial test asked whether a model's score was independent "
        "of a confound given the target, and the full test whether it was independent of the "
        "target given the confound. Both variables were regressed on the conditioning one, and the "
        f"products of their residuals (Shah and Peters 2020) were tested by {span(draws)} random "
        "sign flips of independent units (Hemerik et al. 2020) and by an F test; we report the "
        "larger two-sided p-value. The effect size was the partial correlation, after winsorizing "
        "at Tukey's outer fences."
    )
    classifiers = (
        m.recipe or {} for m in findings.analyses.values() if m.kind.classes and m.scored
    )
    if any(recipe.get("model") not in HYPERPARAMETERS for recipe in classifiers):
        yield "Any score that was a probability was tested as its log-odds."
    if any(model.kind.many for model in findings.analyses.values()):
        yield (
            "With more than two classes, each class's score against the rest was tested given all "
            "classes, with Bonferroni correction, and a tenth of α went to the same test within "
            "each rare class. The effect was that of the clearest score, less what that choice "
            "adds by chance."
        )
    if (verdicts["cohort"] == CV).any():
        yield (
            "Cross-validated scores were standardised within each fold, and their full test was "
            "the refitted permutation test given the confounds, where that was run."
        )
        if any(model.removed or model.adjusted for model in findings.analyses.values()):
            yield (
                "Since the folds cancel one another's errors in a correction or adjustment, the "
                "effect's interval was widened by that error, and an effect of several terms was "
                "raised by it."
            )
    yield (
        f"Partial tests were judged at α = {findings.alpha:g}, adjusted over all models, targets, "
        "cohorts and confounds (Holm 1979). An effect was called negligible if its 90% interval "
        f"lay within ±{findings.negligible:g}. A predictive model with any other significant "
        "effect was called biased, or overcorrected if removing the confound had reversed its "
        "link with the target. The same test, at a tenth of α, asked whether the size of the "
        "errors depended on the confound. Where there was no evidence of an effect, we report the "
        "smallest one detectable with 80% power."
    )
    if (verdicts["verdict"] == "residual_bias").any():
        yield (
            "Without a significant effect, a model was said to keep a residual bias if the "
            "remedy's sampling error, from its degrees of freedom and the number of participants, "
            f"was expected to leave an effect above {findings.negligible:g}."
        )
    yield from _beyond(findings)
    if (bias["test"] == "rank_sum").any():
        yield (
            f"Within each class, the confound was compared between {findings.words.correct} and "
            f"{findings.words.misclassified} cases by Wilcoxon rank-sum tests with continuity and "
            "tie corrections, with η² = z² / n (Wiersch et al. 2023)."
        )
        if findings.families or findings.scans:
            yield "We report z after dividing it by the square root of its design effect."
    if findings.has("leakage"):
        yield (
            "To detect leakage through a correction or harmonisation (Hamdan et al. 2023), such "
            "models were refitted to features shuffled across participants, within any batches."
        )
    if findings.has("screened"):
        yield (
            "In an exploratory screen, every other usable variable was tested for a link to the "
            "target, and to the score given the target, with cluster-robust errors and at a false "
            f"discovery rate of {findings.alpha:g} for each model and link (Benjamini and Hochberg "
            "1995)."
        )


def _beyond(findings: Findings) -> Sentences:
    done = {
        "baseline": "predicted the target from the confounds alone",
        "adjusted": "evaluated the scores after regressing out the confounds",
        "variance": "partitioned the explained variation into confound-only, shared and brain-only "
        "parts (Dinga et al. 2020)",
    }
    if acts := listing(words for table, words in done.items() if findings.has(table)):
        yield f"To gauge the confounds' share in performance, we {acts}."
    if findings.has("adjusted"):
        yield (
            "A predictive model went beyond the confounds if its interval then stayed above "
            "chance, allowing for the number of models."
        )
    if findings.has("added"):
        yield (
            "A model's added value was the gain in performance when the part of its score that the "
            "confounds did not explain joined the confound-only prediction, with a weight learned "
            "on other folds."
        )
    if findings.has("against_link"):
        yield (
            "After Greene et al. (2022), we also evaluated the models on participants whom the "
            "confounds alone placed in another class, or on the other side of the mean."
        )


def groups(findings: Findings) -> Sentences:
    described = pd.concat([findings.table(name) for name in ("demographics", "contrasts")])
    if len(described):
        yield (
            f"Descriptive comparisons of {listing(described['column'])} between groups used "
            "Student's t-test for continuous and Pearson's chi-square test for categorical "
            "variables."
        )
    if findings.has("correlations"):
        yield (
            "Continuous targets were related to other continuous variables by Pearson's and "
            "Spearman's correlation."
        )
    yield from of_recipes(findings, _subgroups)
    if len(tests := findings.table("subgroup_tests")):
        pairs = (tests["a"].astype(str) + " versus " + tests["b"].astype(str)).unique()
        named = listing(pairs) if len(pairs) <= 6 else f"{len(pairs)} pairs"
        yield (
            f"The models' output was compared between subgroups of {listing(tests['column'])} "
            f"({named}) by Student's t-test, with Cohen's d."
        )
        for size in tests["effect_size"].dropna().unique():
            yield f"We also give the group size needed to detect d = {size:g} with 80% power."
    if findings.families and (len(described) or len(tests) or findings.has("correlations")):
        yield "These tests were corrected for relatives by their design effect."
    if findings.scans and (len(described) or len(tests)):
        yield "In t-tests, five or more participants in both groups were paired with themselves."
    yield from of_recipes(findings, _gap)
    if findings.has("gaps"):
        yield (
            "Gaps were compared between subgroups by regression, adjusting for splines of the "
            "target and the confounds and for any folds, with jackknife errors and Satterthwaite's "
            "degrees of freedom."
        )
    if findings.has("error_gaps"):
        yield (
            f"In each stratum of {listing(findings.tables['error_gaps']['column'])}, the "
            "prediction error was compared with that of the other strata, within any classes, by a "
            "cluster-robust interval that was not adjusted for multiplicity."
        )


def _subgroups(recipe: Recipe) -> str:
    columns = listing(recipe["subgroups"])
    return columns and f"results were also broken down by {columns}"


def _gap(recipe: Recipe) -> str:
    if not recipe["gap"]:
        return ""
    return (
        "each participant's gap was the prediction less a natural cubic spline of the observed "
        "value, fitted to the training set's out-of-fold predictions; performance always refers to "
        "the uncorrected prediction"
    )


def interpretation(findings: Findings) -> Sentences:
    if findings.has("importance"):
        units = findings.tables["importance"]["unit"].replace("cube", f"{CUBE_MM} mm cube")
        yield (
            f"Permutation importance was the mean fall in performance over {SHUFFLES} shuffles of "
            f"one {listing(units, 'or')} among the held-out participants, with the fitted models "
            "unchanged."
        )
    if not findings.has("weight_counts"):
        return
    yield (
        "The weights of linear models were also transformed into activation patterns (Haufe et al. "
        f"2014). A weight's stability was its z score over {findings.design['bootstraps']:,} "
        "bootstrap samples, with preprocessing and hyperparameters fixed (Weber et al. 2022). Each "
        f"feature's own association with the training target was tested by {ASSOCIATION_DRAWS:,} "
        "permutations that preserved the target's link to any removed confounds, against the "
        "pooled standardised null of all features, and by a Welch-type test for unequal variances; "
        f"the larger p was taken, at a false discovery rate of {FDR:g} (Benjamini and Hochberg "
        "1995)."
    )
    if any(model.adjusted for model in findings.analyses.values()):
        yield "The weights of an adjusted model were those before the adjustment."
    if findings.by_bootstrap:
        yield (
            "The maps show the weights whose bootstrap z, taken as normal, passed that threshold; "
            "this rule does not control false discoveries."
        )
