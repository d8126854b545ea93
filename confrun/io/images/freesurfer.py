"""FreeSurfer's `.stats` files, versions 5 to 8."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache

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
    return text.partition(f"# {key} ")[2].partition("\n")[0].split()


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
    names = _names(prefix, cells["StructName"], tuple(wanted))
    with reading(path, "a FreeSurfer table"):
        numbers = [float(cell) for column in wanted.values() for cell in cells[column]]
    values = dict(zip(names, numbers, strict=True))
    if not set(FAILED).isdisjoint(numbers):
        for name, value in values.items():
            if value in FAILED and ("" not in wanted or is_size(name)):
                values[name] = math.nan
    return values


@lru_cache(maxsize=64)
def _names(prefix: str, structures: tuple[str, ...], suffixes: tuple[str, ...]) -> list[str]:
    """FreeSurfer 7 renamed Left-Thalamus-Proper to Left-Thalamus."""
    names = [name.rstrip("*").removesuffix("-Proper") for name in structures]
    return [prefix + name + suffix for suffix in suffixes for name in names]
