"""CAT12's XML: the report of global measures, and the regional volumes."""

import math
import re
from collections.abc import Sequence
from xml.etree import ElementTree

from confrun.errors import InputError, some
from confrun.imaging.images import reading
from confrun.imaging.space import name_regions
from confrun.imaging.text import read_bytes

# The same tags also hold ratings and help text, so each is read by its whole path.
_VOLUMES = ("subjectmeasures/vol_abs_CGW", "QAS/SM/vol_abs_CGW")
_MEASURES = {
    "tiv": (("subjectmeasures/vol_TIV", "QAS/SM/vol_TIV"), 0),
    "csf": (_VOLUMES, 0),
    "gm": (_VOLUMES, 1),
    "wm": (_VOLUMES, 2),
    "wmh": (_VOLUMES, 3),
    "iqr": (("qualityratings/IQR", "QAM/QM/rms"), 0),
    "siqr": (("qualityratings/SIQR",), 0),
}
_CONTROL_BYTES = bytes(set(range(32)) - set(b"\t\n\r"))


def _parse(path: str) -> ElementTree.Element:
    """CAT12 copies its log into the report, with backspaces and bytes that are not UTF-8."""
    text = read_bytes(path).translate(None, _CONTROL_BYTES).decode("utf-8-sig", errors="replace")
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
    raise InputError(
        f"{path}: has no value for {measure} ({tags[0]}). Use the cat_*.xml of a run of CAT12 "
        "that finished."
    )


def read_regions(path: str, atlas: str, measures: Sequence[str]) -> dict[str, float]:
    """Each region's measures from a `catROI_*.xml`, named `<region>_<measure>`; NaN occurs."""
    atlases = {node.tag: node for node in _parse(path) if node.find("names") is not None}
    if atlas not in atlases:
        known = f"It has {some(atlases, 20)}." if atlases else "Is it a catROI_*.xml?"
        raise InputError(f"{path}: has no atlas {atlas}. {known}")
    node = atlases[atlas]
    names = [(item.text or "").strip() for item in node.iterfind("names/item")]
    data = {column.tag: column.text for column in node.iterfind("data/*")}
    if absent := [measure for measure in measures if measure not in data]:
        raise InputError(f"{path}: atlas {atlas} has no {some(absent)}, only {some(data, 10)}.")
    labels = _numbers(node.findtext("ids"), path, "ids")
    columns = {measure: _numbers(data[measure], path, measure) for measure in measures}
    if {len(set(labels)), *map(len, columns.values())} != {len(names)} or not names:
        raise InputError(f"{path}: atlas {atlas} lacks one id and value per name. Copy it again.")
    with reading(path, "CAT12 regions"):
        ids = [int(label) for label in labels]
    names = list(name_regions(ids, dict(zip(ids, names, strict=True)), path).values())
    return {
        f"{name}_{measure}": value
        for measure, values in columns.items()
        for name, value in zip(names, values, strict=True)
    }
