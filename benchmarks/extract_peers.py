"""The same extraction with nilearn, DIPY, fslpy, nibabel and pandas, as a skilled user would."""

import sys
from pathlib import Path
from xml.etree import ElementTree

import nibabel as nib
import numpy as np
import pandas as pd
from nilearn import image, maskers, masking, signal
from nilearn.glm.first_level import FirstLevelModel
from scipy import ndimage, sparse
from sklearn.covariance import ledoit_wolf

from benchmarks.extract_inputs import CONDITIONS, TR

BAND = {"high_pass": 0.008, "low_pass": 0.1, "t_r": TR, "detrend": False, "standardize": None}


def rest(folder: Path) -> np.ndarray:
    masker = maskers.NiftiLabelsMasker(folder / "atlas.nii.gz", reports=False, **BAND)
    return ledoit_wolf(masker.fit_transform(folder / "0.nii.gz"))[0]


def cifti(folder: Path, people: int) -> list[np.ndarray]:
    labels = nib.load(folder / "atlas.dlabel.nii").get_fdata()[0].astype(int) - 1
    means = sparse.csr_array((1 / np.bincount(labels)[labels], (labels, np.arange(len(labels)))))
    runs = (nib.load(folder / f"{person}.dtseries.nii").dataobj for person in range(people))
    return [ledoit_wolf(signal.clean((means @ np.asarray(r).T).T, **BAND))[0] for r in runs]


def voxels(folder: Path, people: int) -> list[np.ndarray]:
    """Linear interpolation, as confrun's: the masker's own is cubic, and slower."""
    mask = image.load_img(folder / "mask.nii.gz")
    smooth = (image.smooth_img(folder / f"{person}.nii", 3) for person in range(people))
    coarse = (image.resample_to_img(one, mask, interpolation="linear") for one in smooth)
    return [masking.apply_mask(one, mask) for one in coarse]


def regions(folder: Path, people: int) -> list[np.ndarray]:
    """The atlas is resampled once."""
    atlas = image.resample_to_img(folder / "atlas.nii.gz", folder / "0.nii", "nearest")
    masker = maskers.NiftiLabelsMasker(atlas, standardize=None, reports=False).fit()
    return [masker.transform(folder / f"{person}.nii") for person in range(people)]


def task(folder: Path) -> list[nib.Nifti1Image]:
    rows = [(*row[:2], name) for name in CONDITIONS for row in np.loadtxt(folder / f"{name}.txt")]
    model = FirstLevelModel(
        t_r=TR,
        hrf_model="spm + derivative",
        high_pass=1 / 200,
        smoothing_fwhm=4,
        mask_img=folder / "mask.nii.gz",
        reports=False,
    )
    model.fit(folder / "0.nii.gz", pd.DataFrame(rows, columns=["onset", "duration", "trial_type"]))
    return [model.compute_contrast(hand, output_type="effect_size") for hand in ("lh", "rh")]


def diffusion(folder: Path) -> np.ndarray:
    """Without `grad_dev`, which DIPY's model does not take."""
    from dipy.core.gradients import gradient_table
    from dipy.reconst.dti import TensorModel
    from fsl.data.image import Image
    from fsl.transform import fnirt, nonlinear

    scan, mask = (nib.load(folder / f"{name}.nii.gz") for name in ("0", "mask"))
    table = gradient_table(np.loadtxt(folder / "bvals"), bvecs=np.loadtxt(folder / "bvecs").T)
    fit = TensorModel(table, fit_method="OLS").fit(np.asarray(scan.dataobj), mask=mask.get_fdata())
    fa, atlas = Image(fit.fa, xform=scan.affine), Image(folder / "atlas.nii.gz")
    path = folder / "warp.nii.gz"
    field = fnirt.readFnirt(path, fa, Image(path), defType="relative", intent=2006)
    return ndimage.mean(nonlinear.applyDeformation(fa, field, atlas), atlas.data, range(1, 49))


def series(folder: Path, people: int) -> list[np.ndarray]:
    runs = (np.loadtxt(folder / f"{person}.txt") for person in range(people))
    return [ledoit_wolf(signal.clean(run, **BAND))[0] for run in runs]


def freesurfer(folder: Path, people: int) -> list[pd.DataFrame]:
    options = {"sep": r"\s+", "comment": "#", "header": None, "usecols": [0, 2, 4], "index_col": 0}
    paths = (folder / f"{person}.{side}.stats" for person in range(people) for side in ("lh", "rh"))
    return [pd.read_csv(path, **options) for path in paths]


def tiv(folder: Path, people: int) -> list[float]:
    reports = (ElementTree.parse(folder / f"{person}.xml") for person in range(people))
    return [float(report.findtext("subjectmeasures/vol_TIV", "nan")) for report in reports]


if __name__ == "__main__":
    rest(Path(sys.argv[1]))
