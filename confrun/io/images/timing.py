"""A run's repetition time, from the study file, a BIDS sidecar or the image's header."""

import json
import math
from typing import NamedTuple

import nibabel as nib

from confrun.io.images.files import SetupError, is_image, is_parcellated, read_report, reading
from confrun.io.images.images import Cifti, Image, Parcellated

MAX_SECONDS = 30
_ROUNDING = 0.01
_SECONDS_PER_UNIT = {"sec": 1.0, "msec": 1e-3, "usec": 1e-6}


class Timing(NamedTuple):
    tr: float
    source: str
    """`study`, `header`, or `sidecar` where the header gives another time or none."""
    start: float = 0.0
    """For a task without `slice_time_ref`, the sidecar's."""


def repetition_time(path: str, sidecar: str | None, given: float | None) -> Timing:
    """The sidecar overrules the header, in which some programs write 1 s whatever the run's."""
    stated = _of_sidecar(sidecar) if sidecar else None
    if given and stated and not math.isclose(given, stated, rel_tol=_ROUNDING):
        raise SetupError(
            f"{sidecar}: gives a repetition time of {stated:g} s, but `tr` is {given:g}. Remove "
            "`tr` to use each run's own, or correct whichever is wrong."
        )
    if given:
        return Timing(given, "study")
    header = _of_header(path)
    if stated and not (header and math.isclose(header, stated, rel_tol=1e-6)):
        return Timing(stated, "sidecar")
    if header is None:
        raise SetupError(
            f"{path}: the repetition time is needed, and neither a JSON sidecar nor a header gives "
            "one with a unit. Set `tr`, in seconds."
        )
    return Timing(header, "header")


def start_time(sidecar: str | None, tr: float) -> float:
    """Return the share of `tr` to which slices were shifted, which fMRIPrep gives as StartTime."""
    seconds = json.loads(read_report(sidecar)).get("StartTime", 0) if sidecar else 0
    if not (isinstance(seconds, int | float) and 0 <= seconds <= tr):
        raise SetupError(
            f"{sidecar}: its StartTime is not a time in seconds within one repetition. Correct it, "
            "or set `slice_time_ref`."
        )
    return seconds / tr


def _of_sidecar(path: str) -> float | None:
    text = read_report(path)
    try:
        stated = json.loads(text).get("RepetitionTime")
        seconds = None if stated is None else float(stated)
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise SetupError(
            f"{path}: is not JSON with a RepetitionTime in seconds ({error}). Correct it."
        ) from None
    if seconds is not None and not 0 < seconds <= MAX_SECONDS:
        raise SetupError(f"{path}: a RepetitionTime of {seconds:g} is not in seconds. Correct it.")
    return seconds


def _of_header(path: str) -> float | None:
    """In seconds; None unless the header gives both a step and its unit."""
    source, step = Image(path).source if is_image(path) else None, 0.0
    if is_parcellated(path) or isinstance(source, Cifti):
        with reading(path, "CIFTI" if source else "parcellated CIFTI"):
            step = (source or Parcellated(path)).seconds_per_row()
    elif source and isinstance(header := source.header, nib.Nifti1Header):
        unit = _SECONDS_PER_UNIT.get(header.get_xyzt_units()[1], 0)
        step = float(str(header["pixdim"][4])) * unit
    return step if 0 < step <= MAX_SECONDS else None
