"""`connectivity`, against nilearn."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nibabel import cifti2
from nilearn.connectome import ConnectivityMeasure, sym_matrix_to_vec
from nilearn.maskers import NiftiLabelsMasker
from nilearn.signal import clean
from sklearn.covariance import LedoitWolf

from confrun.io.images.connectivity import Cleaning
from confrun.io.images.space import Space
from confrun.store.methods import METHODS

FRAMES, TR = 90, 0.72
IMAGES = {"kind": "connectivity", "runs": ["{id}.nii.gz"], "atlas": "atlas.nii"}
TEXT = {"kind": "connectivity", "runs": ["{id}.txt"]}


def shrunk(series):
    return LedoitWolf().fit(series).covariance_


def mixed(rng, columns, frames=FRAMES):
    return rng.standard_normal((frames, 3)) @ rng.random((3, columns)) + rng.standard_normal(
        (frames, columns)
    )


def write_run(lab, name, tr=TR):
    return lab.image(name, 1000 + mixed(lab.rng, 216).T.reshape(6, 6, 6, FRAMES), tr=tr)


@pytest.fixture
def atlas(lab):
    return lab.image("atlas.nii", lab.rng.integers(0, 6, (5, 5, 5), np.uint8), size=3)


@pytest.mark.parametrize("band", [(0.008, 0.1), (0.01, None), (None, 0.1), (None, None)])
@pytest.mark.parametrize("detrend", [False, True])
def test_cleaned_series_equal_nilearns(agree, band, detrend):
    rng = np.random.default_rng(1)
    confounds = rng.standard_normal((FRAMES, 2)) * [1e-3, 50] + [0, 9000]
    series = 1000 + mixed(rng, 4) + confounds[:, :1] * 2000
    found = Cleaning(0, 20, detrend, *band).clean(series, confounds, TR, "run")
    options = {"high_pass": band[0], "low_pass": band[1], "t_r": TR, "standardize": None}
    expected = clean(series, confounds=confounds, detrend=detrend, **options)
    agree(found - found.mean(axis=0), expected - expected.mean(axis=0), 1e-6)
    filtered = clean(confounds, detrend=detrend, **options)
    assert np.abs(np.corrcoef(found.T, filtered.T)[:4, 4:]).max() < 1e-6


def test_covariances_and_edges_equal_nilearns(lab, atlas, agree):
    runs = [write_run(lab, f"a{number}.nii.gz") for number in (1, 2)]
    spec = IMAGES | {"runs": ["{id}1.nii.gz", "{id}2.nii.gz"], "band_pass": [0.008, 0.1]}
    sets = lab.extract({"tangent": spec, "r": spec | {"measure": "correlation"}})
    masker = NiftiLabelsMasker(atlas, high_pass=0.008, low_pass=0.1, t_r=TR, standardize=None)
    series = [masker.fit_transform(run) for run in runs]
    agree(sets["tangent"].values[0], [shrunk(one) for one in series], 1e-6)
    covariance = sets["r"].values[0, 0]
    scale = np.sqrt(np.diag(covariance))
    expected = ConnectivityMeasure(kind="correlation").fit_transform(series[:1])[0]
    agree(covariance / np.outer(scale, scale), expected, 1e-6)
    codes = np.maximum.outer(range(1, 6), range(1, 6)) * 10 + np.minimum.outer(
        range(1, 6), range(1, 6)
    )
    order = sym_matrix_to_vec(codes, discard_diagonal=True)
    assert sets["r"].names == [f"{code // 10} ~ {code % 10}" for code in order]
    assert (sets["tangent"].measure, sets["r"].measure) == ("tangent", "correlation")


def test_a_connectome_stored_without_its_regions_centres_gains_them(lab, atlas, monkeypatch):
    write_run(lab, "a.nii.gz")
    with monkeypatch.context() as earlier:
        earlier.setitem(METHODS, "region_centres", 1)
        earlier.setattr(Space, "centres", lambda space: pd.DataFrame())
        assert "x" not in lab.one(**IMAGES).result.table("regions")
    regions = lab.one(**IMAGES).result.table("regions")
    voxels = [np.argwhere(atlas.get_fdata() == label).mean(axis=0) for label in range(1, 6)]
    expected = nib.affines.apply_affine(atlas.affine, voxels)
    np.testing.assert_allclose(regions[["x", "y", "z"]], expected, atol=0.1)


def test_a_repetition_time_is_never_assumed(lab, atlas):
    write_run(lab, "a.nii.gz", tr=None)
    spec = IMAGES | {"band_pass": [0.008, 0.1]}
    assert "Set `tr`" in lab.refusal(**spec)
    assert "frequencies below" in lab.refusal(**spec, tr=6)
    assert lab.one(**spec, tr=TR).values.shape == (1, 1, 5, 5)


def test_a_header_in_milliseconds_is_converted(lab, atlas):
    run = write_run(lab, "a.nii.gz")
    run.header.set_xyzt_units("mm", "msec")
    run.header["pixdim"][4] = 720
    nib.save(run, lab.folder / "b.nii.gz")
    values = lab.one("ab", **IMAGES, band_pass=[0.008, 0.1]).values
    np.testing.assert_allclose(values[0], values[1])


def test_each_person_uses_the_first_complete_line(lab, agree):
    series = {name: mixed(lab.rng, 4) for name in ("a1", "a2", "a3", "a4", "b1", "b3", "b4")}
    for name, values in series.items():
        np.savetxt(lab.folder / name, values)
    features = lab.one("ab", kind="connectivity", runs=[["{id}1", "{id}2"], ["{id}3", "{id}4"]])
    expected = [[shrunk(series[name]) for name in pair] for pair in (("a1", "a2"), ("b3", "b4"))]
    agree(features.values, expected, 1e-9)


def test_cifti_is_matched_to_its_atlas_by_vertex(lab, agree):
    def cortex(vertices):
        return cifti2.BrainModelAxis.from_surface(np.array(vertices), 40, "CortexLeft")

    def thalamus(order):
        voxels = np.array([[0, 0, 0], [0, 1, 0], [1, 1, 1]])[order]
        return cifti2.BrainModelAxis("ThalamusLeft", voxels, None, np.eye(4), (2, 2, 2))

    series = mixed(lab.rng, 33)
    series[:, 0] = np.nan
    axes = cifti2.SeriesAxis(0, TR, FRAMES), cortex(range(10, 40)) + thalamus([0, 1, 2])
    cifti2.Cifti2Image(series, axes).to_filename(lab.folder / "a.dtseries.nii")
    names = {label: (name, (0, 0, 0, 1)) for label, name in enumerate(["???", "V1", "M1", "Th"])}
    axes = cifti2.LabelAxis(["parcels"], [names]), thalamus([2, 1, 0]) + cortex(range(40))
    labels = np.array([[3, 0, 0] + [1] * 20 + [2] * 20], np.float32)
    cifti2.Cifti2Image(labels, axes).to_filename(lab.folder / "p.dlabel.nii")
    spec = {"kind": "connectivity", "runs": "{id}.dtseries.nii", "atlas": "p.dlabel.nii"}
    features = lab.one(**spec, band_pass=[None, 0.2])
    means = np.column_stack([series[:, 1:10].mean(1), series[:, 10:30].mean(1), series[:, 32]])
    filtered = clean(means, low_pass=0.2, t_r=TR, detrend=False, standardize=None)
    agree(features.values[0, 0], shrunk(filtered), 1e-6)
    assert features.names == ["M1 ~ V1", "Th ~ V1", "Th ~ M1"]


def test_named_series_are_aligned_by_name(lab):
    table = pd.DataFrame(mixed(lab.rng, 3), columns=["V1", "M1", "S1"])
    table.to_csv(lab.folder / "a.txt", index=False)
    table.to_csv(lab.folder / "b.txt", sep="\t")
    table[["S1", "V1", "M1"]].to_csv(lab.folder / "c.txt", index=False)
    features = lab.one("abc", **TEXT)
    assert features.names == ["M1 ~ V1", "S1 ~ V1", "S1 ~ M1"]
    np.testing.assert_allclose(features.values[1:], features.values[[0, 0]])


def test_series_that_run_the_other_way_are_noticed(lab, agree):
    series = [mixed(lab.rng, 24, frames) for frames in (40, 40, 45)]
    for person, values in zip("abc", series, strict=True):
        np.savetxt(lab.folder / f"{person}.txt", values.T)
    assert "`time_in: columns`" in lab.refusal("abc", **TEXT)
    message = lab.refusal("abc", **TEXT, time_in="rows")
    assert "has 45 regions, where most people have 40" in message
    assert "`time_in`" in message
    agree(lab.one("abc", **TEXT, time_in="columns").values[2, 0], shrunk(series[2]), 1e-9)


def test_the_unit_of_a_signal_changes_no_flag(lab):
    people = "abcdefghijklmnop"
    series = [mixed(lab.rng, 8) for _ in people]
    series[1] = series[-1]
    for number, person in enumerate(people):
        np.savetxt(lab.folder / f"{person}.txt", series[number] / (800 if number < 12 else 1))
    flags = lab.one(people, **TEXT).flags
    assert flags.set_index("participant_id").flag.to_dict() == dict.fromkeys("bp", "duplicate")


def test_flat_short_and_broken_runs_are_refused(lab, atlas):
    values = write_run(lab, "a.nii.gz").get_fdata()
    lab.image("b.nii.gz", values[..., :5])
    lab.image("c.nii.gz", np.ones_like(values))
    values[2, 2, :, 7] = np.nan
    lab.image("d.nii.gz", values)
    message = lab.refusal("abcd", **IMAGES)
    assert all(
        words in message for words in ("has 5 frames", "constant in most regions", "frame 8")
    )


def test_real_fmriprep_confounds_are_regressed(lab, real_data, agree):
    (path,) = (real_data / "formats").glob("*confounds*")
    columns = ["csf", "framewise_displacement", "trans_x", "trans_y", "trans_z"]
    confounds = pd.read_csv(path, sep="\t")[columns].bfill().to_numpy()
    series = mixed(lab.rng, 4, len(confounds))
    np.savetxt(lab.folder / "a.txt", series)
    spec = TEXT | {"runs": [{"series": "{id}.txt", "confounds": str(path)}], "skip_frames": 1}
    assert "`confound_columns`" in lab.refusal(**spec)
    features = lab.one(**spec, confound_columns=["csf", "framewise_displacement", "trans_?"])
    expected = clean(series[1:], confounds=confounds[1:], detrend=False, standardize=None)
    agree(features.values[0, 0], shrunk(expected), 1e-6)


def test_real_basc_atlas_has_7381_edges_and_its_networks(lab, real_data):
    atlases = real_data / "atlases"
    np.savetxt(lab.folder / "a.txt", mixed(lab.rng, 122))
    spec = TEXT | {"atlas": str(next(atlases.glob("*basc*.nii.gz")))}
    listed = lab.one(**spec, networks=str(atlases / "basc122_networks.csv"))
    assert listed.count == 7381
    listed = listed.regions.set_index("region").network
    assert listed["29"] == "visual_left"
    yeo = str(next(atlases.glob("Yeo*")))
    maps = {"visual": {"image": yeo, "values": 1}, "somatomotor": {"image": yeo, "values": [2]}}
    found = lab.one(**spec, networks=maps).regions.set_index("region").network
    for network in maps:
        assert (found[listed.str.startswith(network)] == network).all()
    assert (found == "unassigned").any()
