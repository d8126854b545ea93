"""What each feature set holds, and how it was made of the participants' files."""

from collections.abc import Callable
from typing import Any

from confrun.data.missing import TOO_MANY
from confrun.report.findings import Findings
from confrun.report.methods.phrases import Sentences, alike, counted, recipes
from confrun.report.wording import listing

Spec = dict[str, Any]
"""As `config.disclosed` gives it: of a file, only whether there was one."""

_MEASURES = {
    "tangent": "tangent-space connectivity values",
    "correlation": "correlations",
    "partial_correlation": "partial correlations",
    "as_given": "connectivity values",
}


def features(findings: Findings) -> Sentences:
    """Say what each set holds, and then once how those that were made alike were made."""
    counts = {k: n for recipe in recipes(findings) for k, n in recipe["features"].items()}
    counts |= dict(findings.table("flags")[["features", "count"]].to_numpy())
    specs = findings.design.get("features") or dict.fromkeys(counts, {"kind": "table"})
    made = {name: " ".join(_HOW.get(spec["kind"], _maps)(spec)) for name, spec in specs.items()}
    left_out = {k: n for own in recipes(findings) for k, n in own.get("left_out", {}).items()}
    for name, spec in specs.items():
        less = f", leaving out {listing(spec['exclude'])}" if spec.get("exclude") else ""
        subject = f"The feature set {name}" if len(specs) > 1 else "The features"
        yield f"{subject} comprised {counts[name]:,} {_what(spec)}{less}."
        if count := left_out.get(name):
            unit = "region" if spec["kind"] == "connectivity" else "feature"
            yield f"We had first dropped {counted(count, unit)} with {TOO_MANY}."
        if made[name]:
            first = alike(made)[made[name]][0]
            yield made[name] if name == first else f"It was derived in the same way as {first}."
    limits = {name: [*_limits(spec)] for name, spec in specs.items()}
    rules = []
    for limit in dict.fromkeys(limit for own in limits.values() for limit in own):
        names = [name for name, own in limits.items() if limit in own]
        rules.append(f"if {limit}" + f" ({', '.join(names)})" * (len(names) < len(specs)))
    if rules:
        yield f"Data were rejected {listing(rules, 'or')}."


def _what(spec: Spec) -> str:
    mask = "a mask" if spec.get("mask") else "the MNI152 brain mask"
    size = spec.get("voxel_size") or (None if spec.get("mask") else 2)
    voxels = f"voxels{f' of {size:g} mm' if size else ''} within {mask}"
    measures = listing(spec.get("measures", ())).replace("meancurv", "mean curvature")
    return {
        "table": "precomputed variables",
        "voxels": "CIFTI grayordinates" if spec.get("cifti") else voxels,
        "regions": "means of a map over the regions of an atlas",
        "surface": "vertices of surface maps",
        "freesurfer": f"regional FreeSurfer measures (of any cortical parcels, {measures})",
        "cat12_regions": f"regional CAT12 measures ({measures}) in the {spec.get('atlas')} atlas",
        "diffusion": "means of fractional anisotropy over the regions of an atlas",
        "task": f"{voxels}, each with the effect of {_contrast(spec.get('contrast', {}))}",
        "connectivity": f"{_MEASURES.get(spec.get('measure', ''))} between pairs of regions",
    }[spec["kind"]]


def _contrast(weights: dict[str, float]) -> str:
    if [*weights.values()] == [1]:
        return f"the condition {listing(weights)} against baseline"
    return f"a contrast that weighted {listing(f'{k} by {w:g}' for k, w in weights.items())}"


def _maps(spec: Spec) -> Sentences:
    if spec.get("volume") is not None:
        yield f"We used map {spec['volume'] + 1} of each file."
    if spec["kind"] == "surface":
        yield "Missing vertices took the median of the participant's map."
    elif spec["kind"] in ("voxels", "task") and not spec["cifti"]:
        yield (
            "Maps were resampled trilinearly to the mask's grid, after smoothing where that was "
            "coarser, and missing voxels took the value of the nearest valid one."
        )


def _connectivity(spec: Spec) -> Sentences:
    runs = spec["runs"] or spec["matrices"]
    sessions = f", from the first complete of {len(runs)} sessions" * (len(runs) > 1)
    if spec["matrices"]:
        means = f", as the mean of {runs[0]}" * (runs[0] > 1)
        yield f"Each participant's values came from precomputed matrices{means}{sessions}."
    else:
        series = "time series were averaged within the regions of an atlas in"
        series = series if spec["atlas"] else "precomputed regional time series came from"
        yield f"For each participant, {series} {counted(runs[0], 'run')}{_tr(spec)}{sessions}."
        if cleaned := listing(_cleaning(spec)):
            yield f"We {cleaned}, in that order." if " and " in cleaned else f"We {cleaned}."
        mean = ", and connectivity was averaged over the runs" * (runs[0] > 1)
        yield f"Covariances were estimated with shrinkage (Ledoit and Wolf 2004){mean}."
    if spec["measure"] == "tangent":
        yield (
            "The reference of the tangent space (Varoquaux et al. 2010) was the geometric mean of "
            "each training fold's matrices."
        )
    if spec["networks"]:
        yield "Results were summarised by the networks to which the regions were assigned."


def _cleaning(spec: Spec) -> Sentences:
    if spec["skip_frames"]:
        yield f"discarded the first {counted(spec['skip_frames'], 'frame')}"
    if spec["detrend"]:
        yield "removed linear trends"
    low, high = spec["band_pass"] or (None, None)
    if low or high:
        kind = "band" if low and high else "high" if low else "low"
        edges = "–".join(f"{hz:g}" for hz in (low, high) if hz)
        yield f"applied a zero-phase, fifth-order Butterworth {kind}-pass filter ({edges} Hz)"
    if spec["confounds"]:
        alike_too = ", which had been treated alike" * bool(low or high or spec["detrend"])
        yield f"regressed out {_nuisance(spec)}{alike_too}"


def _nuisance(spec: Spec) -> str:
    named = f" ({listing(spec['confound_columns'])})" if spec["confound_columns"] else ""
    return f"the nuisance time series{named}"


def _tr(spec: Spec) -> str:
    return f" (repetition time {spec['tr']:g} s)" if spec["tr"] else ""


def _task(spec: Spec) -> Sentences:
    smoothed = f"smoothed with a Gaussian kernel of {spec['smoothing']:g} mm FWHM"
    yield (
        f"Each participant's BOLD series, of {counted(spec['runs'][0], 'run')}{_tr(spec)}, were "
        f"{smoothed if spec['smoothing'] else 'left unsmoothed'}, scaled to percent signal change "
        "and fitted by a general linear model with AR(1) noise."
    )
    conditions = f"the conditions {listing(own)}" if (own := spec["conditions"]) else "all events"
    terms = [
        f"{conditions} (convolved with SPM's haemodynamic response and its time derivative)",
        *([_nuisance(spec)] if spec["confounds"] else []),
        f"cosine drifts with periods over {spec['high_pass']:g} s",
    ]
    yield f"Its design, built with nilearn (Abraham et al. 2014), held {listing(terms)}."
    if share := spec["slice_time_ref"]:
        yield f"Frames were timed at {share:g} of the repetition time."
    elif share is None:
        yield "Frames were timed at their start, or at the StartTime of any BIDS sidecar."
    if spec["runs"][0] > 1:
        yield "Runs were combined by fixed effects."
    yield from _maps(spec)


def _diffusion(spec: Spec) -> Sentences:
    shells = f"the shells up to b = {spec['max_b']:g} s/mm²" if spec["max_b"] else "all shells"
    corrected = ", with a correction for gradient non-linearity" * spec["grad_dev"]
    yield f"Tensors were fitted to the log signal of {shells} by least squares{corrected}."
    if spec["warp"]:
        yield "The atlas was mapped to each scan by the participant's non-linear warp."


def _limits(spec: Spec) -> Sentences:
    is_image = spec["kind"] != "connectivity" or (spec["atlas"] and spec["runs"])
    if is_image and spec.get("min_overlap"):
        yield f"an image covered under {100 * spec['min_overlap']:g}% of the area analysed"
    if "max_missing" in spec and not spec["cifti"]:
        yield f"over {100 * spec['max_missing']:g}% of an image was missing"
    if spec["kind"] == "connectivity" and spec["runs"]:
        yield f"a run had fewer than {spec['min_frames']:,} frames"


def _freesurfer(spec: Spec) -> Sentences:
    yield "A size of 0 counted as missing, except for structures that a brain may lack."


_HOW: dict[str, Callable[[Spec], Sentences]] = {
    "freesurfer": _freesurfer,
    "connectivity": _connectivity,
    "task": _task,
    "diffusion": _diffusion,
}
