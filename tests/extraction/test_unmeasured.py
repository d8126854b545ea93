"""FreeSurfer's 0 for a region that it failed to measure."""

import numpy as np
import pandas as pd
import pytest

from confrun.config.load import load_study
from confrun.errors import InputError
from confrun.extraction.participants import load_participants
from confrun.extraction.table_features import read_table_features
from confrun.io.images import freesurfer

SIZES = np.linspace(2, 3.5, 20)
NEVER_ZERO = """lh_insula_thickness rh_G&S_frontomargin_area lh_bankssts_volume rh_V1_ROI_meancurv
Left-Hippocampus Right.Thalamus.Proper X3rd.Ventricle CC_Mid_Anterior wm-lh-cuneus lhCortexVol eTIV
BrainSegVolNotVent L_cuneus_thickavg Lhippo FS_L_Cuneus_Thck FS_R_Amygdala_Vol
smri_thick_cdk_cuneuslh"""
MAY_BE_ZERO = """5th-Ventricle Left-vessel Right-Inf-Lat-Vent non-WM-hypointensities lhSurfaceHoles
Left-WM-hypointensities lh_lesion_volume lHip_CSF_Vol lh_insula_foldind insula smoker"""


@pytest.fixture
def read(study):
    def features(columns, corner="participant_id", **participants):
        table = pd.DataFrame(columns).rename(index="s{:02}".format).rename_axis(corner)
        file = study(
            "features: {f: {kind: table, tables: brain.csv}}",
            participants,
            people_csv="\n".join(["participant_id", *table.index]),
            brain_csv=table.to_csv(),
        )
        return read_table_features(file, "f", load_participants(file).index)

    return features


@pytest.mark.parametrize("code", [0, -1])
def test_a_size_that_cannot_be_zero_is_missing(read, code):
    found = read(dict.fromkeys(NEVER_ZERO.split(), [code, *SIZES]))
    for name, column in found.items():
        np.testing.assert_array_equal(column, [np.nan, *SIZES], name)


def test_true_zeros_stay(read):
    assert read(dict.fromkeys(MAY_BE_ZERO.split(), [0, *SIZES])).iloc[0].eq(0).all()
    assert read({"CC_Central": [0, *SIZES]}, accept=["cc_central"]).iloc[0, 0] == 0


@pytest.mark.parametrize(
    "others",
    [
        *(SIZES - 2.6, SIZES / 3.5, np.geomspace(0.1, 90, 20), np.where(SIZES > 3.3, SIZES, 0)),
        *(np.repeat([0, 1, 2, 3], [4, 9, 5, 2]), np.linspace(4, 97, 20)),
    ],
    ids=["centred", "scaled", "skewed load", "rare lesions", "atrophy ratings", "centiles"],
)
def test_other_measures_under_freesurfers_names_keep_their_zeros(read, others):
    np.testing.assert_array_equal(read({"Left-Putamen": [0, *others]}).iloc[:, 0], [0, *others])


def test_the_corner_names_the_measure_of_bare_parcels(read):
    found = read(dict.fromkeys(["cuneus", "G_rectus", "drinks"], [0, *SIZES]), "lh.aparc.area")
    np.testing.assert_array_equal(found.iloc[0], [np.nan, np.nan, 0])


def test_one_new_person_is_read_like_many(read):
    found = read({"lh_a_thickness": [0], "lh_b_thickness": [2.5], "lh_c_thickness": [2.1]})
    np.testing.assert_array_equal(found, [[np.nan, 2.5, 2.1]])


def test_stats_files(lab):
    lab.text(
        "aseg.stats",
        "# Measure EstimatedTotalIntraCranialVol, eTIV, Volume, 0.000000, mm^3\n"
        "# Measure SurfaceHoles, SurfaceHoles, Holes, 0, unitless\n"
        "# ColHeaders Volume_mm3 StructName\n0.0 Left-Amygdala\n0.0 5th-Ventricle\n9.5 CSF\n",
    )
    lab.text("lh.stats", "# hemi lh\n# ColHeaders StructName ThickAvg\na 0.000\nb -1\nc 2.5\n")
    paths = [str(lab.folder / name) for name in ("aseg.stats", "lh.stats")]
    found = freesurfer.read_regions(paths, ["thickness"])
    np.testing.assert_array_equal([*found.values()], [np.nan, 0, 9.5, np.nan, np.nan, 2.5])
    assert freesurfer.read_measure(paths[0], "SurfaceHoles") == 0
    with pytest.raises(InputError, match="eTIV is 0"):
        freesurfer.read_measure(paths[0], "eTIV")


def test_abides_failed_parcels_are_missing_and_its_empty_structures_are_not(real_data, tmp_path):
    (tmp_path / "study.yaml").write_text(
        "participants: {tables: aseg_table.tsv}\nfeatures: {f: {kind: table, tables: '*.tsv'}}\n"
    )
    file, notes = load_study(tmp_path / "study.yaml", {"root": str(real_data / "abide")}), []
    found = read_table_features(file, "f", load_participants(file).index, say=notes.append)
    paths = sorted((real_data / "abide").glob("*.tsv"))
    plain = pd.concat([pd.read_csv(p, sep="\t", index_col=0) for p in paths], axis=1)
    plain = plain.mask((plain == 0) & plain.columns.str.endswith("_thickness"))
    np.testing.assert_array_equal(found, plain.loc[found.index, found.columns])
    assert found.isna().sum().sum() == 16 and "16 of the cells" in notes[0]
