"""`diffusion`, against DIPY and fslpy."""

import nibabel as nib
import numpy as np
import pytest
from dipy.core.gradients import gradient_table
from dipy.data import get_fnames
from dipy.io import read_bvals_bvecs
from dipy.reconst.dti import TensorModel
from fsl.data.image import Image as FslImage
from fsl.transform import fnirt, nonlinear

SPEC = {"kind": "diffusion", "images": "{id}.nii.gz", "bvals": "bvals", "bvecs": "bvecs"}
SPEC |= {"atlas": "atlas.nii"}


def each_voxel(lab, shape, affine=None, size=2):
    """An atlas in which every voxel is a region."""
    labels = np.arange(1, np.prod(shape) + 1, dtype=np.int16).reshape(shape)
    return lab.image("atlas.nii", labels, size, affine)


def scan(lab, fa, deviation=None, affine=None):
    """Write noise-free signals of cigar-shaped tensors with the given FA."""
    bvecs = lab.rng.standard_normal((3, 20))
    bvecs /= np.linalg.norm(bvecs, axis=0)
    bvals = np.array([0, 5] + [1000] * 9 + [2000] * 9)
    np.savetxt(lab.folder / "bvals", bvals[None])
    np.savetxt(lab.folder / "bvecs", bvecs)
    actual = bvecs if deviation is None else (np.eye(3) + deviation) @ bvecs
    stretch = (fa / np.sqrt(3 - 2 * fa**2))[..., None]
    along = np.einsum("...ig,i->...g", actual, [0.6, 0, 0.8]) ** 2
    apparent = 7e-4 * ((1 - stretch) * (actual**2).sum(axis=-2) + 3 * stretch * along)
    return lab.image("a.nii.gz", 1000 * np.exp(-bvals * apparent), affine=affine)


def test_fa_equals_dipys_on_its_real_scan(lab, agree):
    image, bvals, bvecs = get_fnames(name="small_64D")
    real = nib.load(image)
    nib.save(real, lab.folder / "a.nii.gz")
    each_voxel(lab, real.shape[:3], real.affine)
    found = lab.one(**SPEC | {"bvals": str(bvals), "bvecs": str(bvecs)}).values[0]
    values, directions = read_bvals_bvecs(str(bvals), str(bvecs))
    model = TensorModel(gradient_table(values, bvecs=directions), fit_method="OLS")
    expected = model.fit(real.get_fdata()).fa.ravel()
    positive = (real.get_fdata() > 0).all(axis=3).ravel()
    assert positive.mean() > 0.95
    agree(found[positive], expected[positive])


def test_planted_fa_is_recovered_through_gradient_deviations(lab):
    fa = lab.rng.uniform(0.1, 0.9, (4, 5, 3))
    deviation = lab.rng.uniform(-0.1, 0.1, (*fa.shape, 3, 3))
    scan(lab, fa, deviation)
    lab.image("dev.nii", deviation.swapaxes(3, 4).reshape(*fa.shape, 9))
    each_voxel(lab, fa.shape)
    sets = lab.extract({"with": SPEC | {"grad_dev": "dev.nii", "max_b": 1500}, "without": SPEC})
    np.testing.assert_allclose(sets["with"].values[0], fa.ravel(), atol=1e-6)
    assert np.abs(sets["without"].values[0] - fa.ravel()).max() > 0.05


@pytest.mark.parametrize("x", [1, -1])
def test_the_warp_is_applied_as_fslpy_applies_it(lab, agree, x):
    fa = lab.rng.uniform(0.1, 0.9, (12, 12, 12))
    native = np.diag([x, 1, 1, 1]) @ lab.affine(2.5, fa.shape)
    native[:3, 3] += 40
    scan(lab, fa, affine=native)
    lab.image("fa.nii", fa, affine=native)
    each_voxel(lab, (6, 7, 5))
    lab.image("warp.nii", lab.rng.uniform(3, 8, (6, 7, 5, 3)).astype(np.float32))
    source, reference = (FslImage(lab.folder / name) for name in ("fa.nii", "atlas.nii"))
    field = fnirt.readFnirt(
        lab.folder / "warp.nii", source, reference, defType="relative", intent=2006
    )
    expected = nonlinear.applyDeformation(source, field, order=1)
    agree(lab.one(**SPEC, warp="warp.nii").values[0], expected.ravel())


@pytest.mark.parametrize(
    ("file", "values", "cause"),
    [
        ("bvals", np.full(19, 1000), "each of 20 volumes"),
        ("bvals", np.ones(20), "s/mm²"),
        ("bvecs", np.ones((3, 20)), "length 1"),
        ("bvecs", np.tile([[1], [0], [0]], 20), "six distinct"),
    ],
)
def test_bad_gradients_are_refused(lab, file, values, cause):
    scan(lab, np.full((3, 3, 3), 0.5))
    each_voxel(lab, (3, 3, 3))
    np.savetxt(lab.folder / file, values)
    assert cause in lab.refusal(**SPEC)


def test_a_wrong_warp_is_refused(lab):
    scan(lab, np.full((3, 3, 3), 0.5))
    each_voxel(lab, (3, 3, 3))
    lab.image("warp.nii", np.full((3, 3, 3, 3), 30.0))
    assert "has signal in only 0%" in lab.refusal(**SPEC, warp="warp.nii")
    assert "three volumes" in lab.refusal(**SPEC, warp="atlas.nii")
