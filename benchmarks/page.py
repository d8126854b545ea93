"""How long `report` takes for 12 models with permutations and brains, and the page's size."""

from pathlib import Path
from typing import Any

import numpy as np
import yaml
from nibabel import Nifti1Image
from nilearn.datasets import load_mni152_brain_mask

from benchmarks.harness import CONFRUN, Figure, measured, scratch
from benchmarks.simulated import voxel_study

VOXEL_MM = 8


def run(quick: bool) -> list[Figure]:
    """Fit two targets, with and without regression, from each set of maps and from their stack."""
    people, sets = (60 if quick else 200), 2
    shared = {"confounds": ["tiv"], "stack": True, "outer_folds": 3}
    with scratch() as folder:
        study = {
            "participants": {"tables": ["people.csv"]},
            "features": write_maps(folder, people, sets),
            "analyses": {
                target + suffix: shared | {"target": target} | remedy
                for target in ("sex", "strength")
                for suffix, remedy in {"": {}, "_corrected": {"correct_for": ["tiv"]}}.items()
            },
            "permute": {"draws": 19, "bootstraps": 20},
        }
        (path := folder / "study.yaml").write_text(yaml.safe_dump(study))
        measured([*CONFRUN, "permute", path, "--jobs", 1, "--quiet"])
        seconds = measured([*CONFRUN, "report", path, "--jobs", 1, "--quiet"]).cpu
        report = folder / "results" / "study" / "report"
        size = (report / "index.html").stat().st_size / 1e6
        note = f"{len([*report.glob('figures/*.pdf')])} figures; the page has {size:.1f} MB"
    work = f"`report` for {4 * (sets + 1)} models of {people:,} people, with brain maps"
    return [Figure(work, f"{seconds:.0f} s", note)]


def write_maps(folder: Path, people: int, sets: int) -> dict[str, Any]:
    """Write simulated people and their maps in MNI space, and return the feature sets' keys."""
    mask = load_mni152_brain_mask(VOXEL_MM)
    mask.to_filename(folder / "mask.nii")
    inside = mask.get_fdata() > 0
    maps, table = voxel_study(people, sets * int(inside.sum()))
    table.index = table.index.map("sub-{:04d}".format).rename("participant_id")
    table.to_csv(folder / "people.csv")
    volume = np.zeros(inside.shape, np.float32)
    for person, own in zip(table.index, maps, strict=True):
        for number, values in enumerate(own.reshape(sets, -1)):
            volume[inside] = values
            Nifti1Image(volume, mask.affine).to_filename(folder / f"{person}_{number}.nii")
    return {
        f"set{k}": {"kind": "voxels", "images": f"{{id}}_{k}.nii", "mask": "mask.nii"}
        for k in range(sets)
    }
