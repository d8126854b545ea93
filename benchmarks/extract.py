"""Feature extraction on one core, from files in the page cache.

confrun's times include hashing the inputs, saving each person and publishing the result.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from benchmarks import extract_inputs as inputs
from benchmarks import extract_peers as peers
from benchmarks.harness import CONFRUN, Row, cpu_seconds, measured, scratch
from confrun.pipeline.context import open_run
from confrun.pipeline.extract import extract
from confrun.threads import one_thread

CONNECTIVITY = {"kind": "connectivity", "band_pass": [0.008, 0.1], "tr": inputs.TR}
MAPS = {"images": "{id}.nii"}
TASK = {
    "kind": "task",
    "runs": [{"bold": "{id}.nii.gz", "events": "{condition}.txt"}],
    "conditions": list(inputs.CONDITIONS),
    "mask": "mask.nii.gz",
}
DIFFUSION = {"kind": "diffusion", "images": "{id}.nii.gz", "bvals": "bvals", "bvecs": "bvecs"}
DIFFUSION |= {name: f"{name}.nii.gz" for name in ("grad_dev", "warp", "atlas")}

# The work, its inputs, its entries, the peer, and the most people that the peer is timed on.
CASES: list[tuple[str, Callable, list[dict[str, Any]], str, Callable, int]] = [
    (
        "CAT12 maps, 1.5 to 3 mm",
        inputs.gray_matter,
        [MAPS | {"kind": "voxels", "mask": "mask.nii.gz"}],
        "nilearn",
        peers.voxels,
        40,
    ),
    (
        "Region means of 1.5 mm maps",
        inputs.gray_matter,
        [MAPS | {"kind": "regions", "atlas": "atlas.nii.gz"}],
        "nilearn",
        peers.regions,
        20,
    ),
    (
        "HCP motor run, two contrasts",
        inputs.motor,
        [TASK | {"contrast": hand} for hand in ("lh", "rh")],
        "nilearn",
        lambda folder, people: peers.task(folder),
        1,
    ),
    (
        "HCP diffusion scan, 108 volumes, to tract FA",
        inputs.diffusion,
        [DIFFUSION],
        "DIPY, fslpy",
        lambda folder, people: peers.diffusion(folder),
        1,
    ),
    (
        "HCP CIFTI runs to covariances",
        inputs.cifti,
        [CONNECTIVITY | {"runs": "{id}.dtseries.nii", "atlas": "atlas.dlabel.nii"}],
        "nibabel, SciPy, nilearn",
        peers.cifti,
        2,
    ),
    (
        "Text time series to covariances",
        inputs.series,
        [CONNECTIVITY | {"runs": "{id}.txt"}],
        "NumPy, nilearn",
        peers.series,
        20,
    ),
    (
        "FreeSurfer tables",
        inputs.reports,
        [{"kind": "freesurfer", "files": ["{id}.lh.stats", "{id}.rh.stats"]}],
        "pandas",
        peers.freesurfer,
        1000,
    ),
    (
        "TIV from CAT12 reports",
        inputs.reports,
        [{"cat12": "{id}.xml"}],
        "ElementTree",
        peers.tiv,
        1000,
    ),
]


def run(quick: bool) -> list[Row]:
    import confrun.io.images.diffusion  # noqa: F401 (imports are timed for neither side)

    with one_thread():
        return [*_rest(quick), *(_compare(*case, quick) for case in CASES)]


def _study(output: Path, folder: Path, entries: list[dict[str, Any]]) -> Path:
    for path in folder.iterdir():  # so that neither side pays for the disk
        with path.open("rb") as stream:
            while stream.read(2**24):
                pass
    study: dict[str, Any] = {"root": str(folder), "participants": {"tables": ["people.tsv"]}}
    if "kind" in entries[0]:
        study["features"] = {f"set{number}": entry for number, entry in enumerate(entries)}
    else:
        study["participants"]["derive"] = {"tiv": entries[0]}
    (output / "study.yaml").write_text(yaml.safe_dump(study))
    return output / "study.yaml"


def _rest(quick: bool) -> list[Row]:
    folder = inputs.cached(inputs.rest, quick)
    with scratch() as output:
        entry = CONNECTIVITY | {"runs": "{id}.nii.gz", "atlas": "atlas.nii.gz"}
        ours = measured([*CONFRUN, "extract", _study(output, folder, [entry]), "--jobs", 1])
    theirs = measured([sys.executable, "-m", peers.__name__, folder])
    work = "HCP resting run (91x109x91x1200, gzipped) to a covariance"
    note = f"Whole commands; {ours.megabytes:,.0f} against {theirs.megabytes:,.0f} MB"
    return [Row(work, ours.cpu, "nilearn", theirs.cpu, note)]


def _compare(
    work: str,
    write: Callable,
    entries: list[dict[str, Any]],
    peer: str,
    by_peer: Callable,
    most: int,
    quick: bool,
) -> Row:
    folder = inputs.cached(write, quick)
    people = len((folder / "people.tsv").read_text().split()) - 1
    with scratch() as output:
        seconds = cpu_seconds(partial(_extract, _study(output, folder, entries)))
    some = min(people, most)
    peer_seconds = cpu_seconds(partial(by_peer, folder, some)) * people / some
    work += f", {people:,} people" * (people > 1)
    return Row(work, seconds, peer, peer_seconds, extrapolated=some < people)


def _extract(study: Path) -> None:
    with open_run(study, jobs=1) as opened:
        _ = opened.participants
        extract(opened)
