"""FreeSurfer's `.stats` files, versions 5 to 8."""

import math
import re
from collections.abc import Sequence

from confrun.data.unmeasured import FAILED, is_size
from confrun.errors import InputError, closest, some
from confrun.io.images.files import read_report, reading

_CORTICAL = {
    "thickness": "ThickAvg",
    "area": "SurfArea",
    "volume": "GrayVol",
    "meancurv": "MeanCurv",
}
_MEASURE = re.compile(r"^# Measure \S+, ([^\s,]+).*, *(\S+), *\S+\s*$", re.MULTILINE)


def _field(text: str, key: str) -> list[str]:
    found = re.search(f"# {key} (.*)", text)
    return found[1].split() if found else []


def read_measure(path: str, key: str) -> float:
    """A `# Measure` line's value, by its key in any letter case; before 5.3, eTIV is ICV."""
    measures = {name.lower(): value for name, value in _MEASURE.findall(read_report(path))}
    if "icv" in measures:
        measures.setdefault("etiv", measures["icv"])
    if key.lower() not in measures:
        hint = closest(key, measures) or " Is it a FreeSurfer .stats file?"
        raise InputError(f"{path}: has no measure {key}.{hint}")
    with reading(path, "FreeSurfer statistics"):
        value = float(measures[key.lower()])
    if not math.isfinite(value):
        raise InputError(f"{path}: {key} is not finite. Run FreeSurfer again.")
    if value in FAILED and is_size(key):
        raise InputError(
            f"{path}: {key} is {value:g}, so it was not measured. Run FreeSurfer again."
        )
    return value


def read_regions(paths: Sequence[str], measures: Sequence[str]) -> dict[str, float]:
    """Each structure's volume, and each cortical parcel's measures, named as in stats2table.

    NaN stands where FreeSurfer failed.
    """
    values: dict[str, float] = {}
    for path in paths:
        found = _read_table(path, measures)
        if repeated := [*filter(values.__contains__, found)]:
            raise InputError(
                f"{path}: repeats {some(repeated, 3)} from another file. Make each parcellation "
                "a feature set of its own."
            )
        values |= found
    return values


def _read_table(path: str, measures: Sequence[str]) -> dict[str, float]:
    text = read_report(path)
    header, hemisphere = _field(text, "ColHeaders"), _field(text, "hemi")
    if "Volume_mm3" in header:
        prefix, wanted = "", {"": "Volume_mm3"}
    else:
        prefix = "".join(f"{side}_" for side in hemisphere)
        wanted = {f"_{measure}": _CORTICAL[measure] for measure in measures}
    if not {"StructName", *wanted.values()} <= set(header):
        raise InputError(f"{path}: has no FreeSurfer table. Use aseg.stats or ?h.aparc.stats.")
    rows = [row for line in text.splitlines() if line[:1] != "#" and (row := line.split())]
    counted = _field(text, "NRows") in ([], [str(len(rows))])
    if not (rows and counted and all(len(row) == len(header) for row in rows)):
        raise InputError(f"{path}: its table is cut short or damaged. Copy it again.")
    cells = dict(zip(header, zip(*rows, strict=True), strict=True))
    # FreeSurfer 7 renamed Left-Thalamus-Proper to Left-Thalamus.
    names = [name.rstrip("*").removesuffix("-Proper") for name in cells["StructName"]]
    with reading(path, "a FreeSurfer table"):
        values = {
            prefix + name + suffix: float(cell)
            for suffix, column in wanted.items()
            for name, cell in zip(names, cells[column], strict=True)
        }
    cortical = "" not in wanted
    failed = (k for k, value in values.items() if value in FAILED and (cortical or is_size(k)))
    return values | dict.fromkeys(failed, math.nan)
