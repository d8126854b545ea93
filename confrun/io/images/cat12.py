"""CAT12's XML: the report of global measures, and the regional volumes."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from xml.etree import ElementTree

from confrun.errors import InputError, some
from confrun.io.images.files import MisfitError, read_report, reading

# The same tags also hold ratings and help text, so each is read by its whole path.
_VOLUMES = ("subjectmeasures/vol_abs_CGW", "QAS/SM/vol_abs_CGW")
_MEASURES = {
    "tiv": (("subjectmeasures/vol_TIV", "QAS/SM/vol_TIV"), 0),
    "csf": (_VOLUMES, 0),
    "gm": (_VOLUMES, 1),
    "wm": (_VOLUMES, 2),
    "wmh": (("subjectmeasures/vol_abs_WMH", "QAS/SM/vol_abs_WMH"), 0),
    "iqr": (("qualityratings/IQR", "QAM/QM/rms"), 0),
    "siqr": (("qualityratings/SIQR",), 0),
}
_CONTROL = bytes(code for code in range(32) if code not in b"\t\n\r")


def _parse(path: str) -> ElementTree.Element:
    """Skip the settings and the log, which are most of a report. Text may hold backspaces."""
    text = read_report(path)
    for tag in ("parameter", "catlog"):
        start, end = text.find(f"<{tag}>"), text.rfind(f"</{tag}>")
        if 0 < start < end and text.find(f"</{tag}>", start) == end:
            text = text[: start + len(tag) + 2] + text[end:]
    text = text.encode().translate(None, _CONTROL).decode().lstrip()
    with reading(path, "XML"):
        return ElementTree.fromstring(text)


def _numbers(text: str | None, path: str, tag: str) -> list[float]:
    """A MATLAB row or column, such as `[1 2 3]` or `[1;2;NaN]`."""
    try:
        return [float(cell) for cell in re.findall(r"[^\s;\[\]]+", text or "")]
    except ValueError:
        raise InputError(f"{path}: {tag} does not hold numbers. Run CAT12 again.") from None


def read_measure(path: str, measure: str) -> float:
    """A volume in mL, or a quality mark (lower is better), from a `cat_*.xml`."""
    root, (tags, position) = _parse(path), _MEASURES[measure.lower()]
    for tag in tags:
        values = _numbers(root.findtext(tag), path, tag)
        if position < len(values) and math.isfinite(values[position]):
            return values[position]
    if measure.lower() == "wmh":  # the fourth tissue is 0 unless hyperintensities were a class
        for tag in _VOLUMES:
            if (volume := sum(_numbers(root.findtext(tag), path, tag)[3:4])) > 0:
                return volume
    raise MisfitError(
        f"{path}: has no value for {measure} ({tags[0]}). Use the cat_*.xml of a run of CAT12 "
        "that finished."
    )


def read_regions(path: str, atlas: str, measures: Sequence[str]) -> dict[str, float]:
    """Each region's measures from a `catROI_*.xml`, named `<region>_<measure>`; NaN occurs.

    In a `catROIs_*.xml`, of the surface, left and right share an id.
    """
    atlases = {node.tag: node for node in _parse(path) if node.find("names") is not None}
    if atlas not in atlases:
        known = f"It has {some(atlases, 20)}." if atlases else "Is it a catROI_*.xml?"
        raise MisfitError(f"{path}: has no atlas {atlas}. {known}")
    node = atlases[atlas]
    names = [(item.text or "").strip() for item in node.iterfind("names/item")]
    data = {column.tag: column.text for column in node.iterfind("data/*")}
    if absent := [measure for measure in measures if measure not in data]:
        raise MisfitError(f"{path}: atlas {atlas} has no {some(absent)}, only {some(data, 10)}.")
    labels = _numbers(node.findtext("ids"), path, "ids")
    columns = {measure: _numbers(data[measure], path, measure) for measure in measures}
    distinct = len(set(zip(labels, names, strict=False)))
    if {len(labels), distinct, *map(len, columns.values())} != {len(names)} or not names:
        raise InputError(f"{path}: atlas {atlas} lacks one id and value per name. Copy it again.")
    uses = Counter(names)
    names = [
        name if uses[name] == 1 else f"{name} ({label:.0f})"
        for name, label in zip(names, labels, strict=True)
    ]
    return {
        f"{name}_{measure}": value
        for measure, values in columns.items()
        for name, value in zip(names, values, strict=True)
    }
