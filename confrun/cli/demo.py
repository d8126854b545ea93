"""The demo's simulated studies: a bias with its remedies, and the papers' configs made small."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from confrun.config.templates import TEMPLATES, template
from confrun.errors import InputError
from confrun.phantom.cat12 import write_cat12
from confrun.phantom.hcp import write_hcp

MARK = "# Written by `confrun demo`. The people, the images and the atlases are all simulated.\n"
NOTICE = "SIMULATED.txt"
READY_FA = '    kind: regions\n    images: "tbss/FA/{id}_FA_to_target.nii.gz"\n'
REMEDIES_STUDY = """
title: Sex or head size?
root: brains
simulated: true

participants:
  tables: [participants.tsv]
  derive:
    tiv: {cat12: "{site}/report/cat_{id}.xml"}   # total intracranial volume

features:
  gray_matter: {kind: voxels, images: "{site}/mri/m0wp1{id}.nii", mask: atlases/brain_mask.nii.gz}

cohorts:
  sample: {test: 40%}

analyses:
  plain:     {cohort: sample, target: sex, confounds: [tiv]}     # does it lean on head size?
  corrected: {cohort: sample, target: sex, correct_for: [tiv]}   # regressed out of each voxel
  adjusted:  {cohort: sample, target: sex, adjust_for: [tiv]}    # taken out of the score
"""


@dataclass(frozen=True)
class Demo:
    """One study: the name of its data's folder, and how to simulate them."""

    name: str
    simulate: Callable[[Path], object]

    @property
    def file_name(self) -> str:
        return "remedies.yaml"

    def study_text(self) -> str:
        return MARK + REMEDIES_STUDY


@dataclass(frozen=True)
class Paper(Demo):
    """A paper's study, named after its template, with the budgets that it lowers."""

    budgets: dict[str, int]

    @property
    def file_name(self) -> str:
        return TEMPLATES[self.name]

    def study_text(self) -> str:
        """Return the shipped config, comments and all, with this folder and these budgets."""
        text = template(self.name)
        text = re.sub(r"(?m)^root: .*", f"root: {self.name}\nsimulated: true", text)
        for key, value in self.budgets.items():
            text = re.sub(rf"(?m)^( +{key}): \d+", rf"\1: {value}", text)
        if not _can_fit_tensors():
            text = re.sub(r"(?s)    kind: diffusion\n.*?(?=    atlas:)", READY_FA, text)
        return f"{MARK}# They are fewer and smaller than the comments below say.\n\n{text}"


REMEDIES = Demo("brains", partial(write_cat12, pool=600, sites=2, voxel_size=8, mask_voxel_size=8))
PAPERS = (
    Paper(
        "hcp",
        partial(write_hcp, related=200, unrelated=75, voxel_size=18, mask_voxel_size=8, parcels=30),
        {"draws": 200, "bootstraps": 200},
    ),
    Paper(
        "cat12",
        partial(write_cat12, pool=1200, sites=2, voxel_size=8, mask_voxel_size=8),
        {"trials": 25, "outer_folds": 3, "draws": 1000},
    ),
)


def prepare(folder: Path, demos: Sequence[Demo], say: Callable[[str], None]) -> list[Path]:
    """Return the study files in `folder`, first writing whatever an earlier demo has not."""
    studies = [folder / demo.file_name for demo in demos]
    marked = {folder / demo.name: folder / demo.name / NOTICE for demo in demos}
    marked |= {study: study for study in studies}
    if taken := [path for path, file in marked.items() if path.exists() and not _is_marked(file)]:
        remedy = "Name another folder: confrun demo DIR"
        raise InputError(*(f"{path} is not the demo's, and is kept. {remedy}" for path in taken))
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}. Name another folder.") from None
    for demo, study in zip(demos, studies, strict=True):
        with TemporaryDirectory(prefix=".simulating-", dir=folder) as scratch:
            aside = Path(scratch) / demo.name
            if not (folder / demo.name).exists():
                say(f"Simulating {folder / demo.name}")
                demo.simulate(aside)
                (aside / NOTICE).write_text(MARK, encoding="utf-8")
                aside.rename(folder / demo.name)
            if not study.exists():
                if READY_FA in (text := demo.study_text()):
                    say("Without the `diffusion` extra, the demo reads ready-made FA maps.")
                aside.write_text(text, encoding="utf-8")
                aside.rename(study)
    return studies


def _is_marked(file: Path) -> bool:
    return file.is_file() and file.read_bytes().startswith(MARK.strip().encode())


def _can_fit_tensors() -> bool:
    return all(find_spec(module) for module in ("dipy", "fsl"))
