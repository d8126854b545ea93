"""Text files, FreeSurfer and CAT12, and the columns that are derived from them."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from confrun.config.load import load_study
from confrun.errors import InputError
from confrun.io.images import cat12, freesurfer, labels, series, task, text
from confrun.pipeline.context import open_run, read_run

ASEG = """# Measure BrainSegVol-to-eTIV, BrainSegVol-to-eTIV, Ratio of BrainSegVol to eTIV, 0.7, unitless
# Measure {}, Intracranial Volume, 1500000.5, mm^3
# NRows 2
# ColHeaders Index SegId NVoxels Volume_mm3 StructName
  1 10 7000 6900.5 {}
  2 17 4000 3900.0 Left-Hippocampus
"""  # noqa: E501
OLD = ASEG.format("IntraCranialVol, ICV", "Left-Thalamus-Proper")
NEW = ASEG.format("EstimatedTotalIntraCranialVol, eTIV", "Left-Thalamus")
ROI = """<S><hammers><ids>[1;4;5]</ids><names><item>lHip</item><item>rHip</item><item>Ven</item>
</names><data><Vgm>[2.5;2.75;NaN]</Vgm><Vwm>[1;2;3e-1]</Vwm></data></hammers></S>"""
REPORT = "<S><subjectmeasures><vol_TIV>1400.5</vol_TIV></subjectmeasures><log>\b</log></S>"


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("readers") / "file.txt"


@settings(max_examples=60)
@given(
    values=arrays(
        float, st.tuples(st.integers(1, 5), st.integers(2, 4)), elements=st.floats(-9, 9)
    ),
    marks=st.sampled_from([" .", "\t.", ",.", ";.", ";,", "\t,", " ,"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    named=st.booleans(),
    start=st.sampled_from(["", "\ufeff", "# a note\n\n"]),
)
def test_numbers_read_back_however_they_are_saved(scratch, values, marks, newline, named, start):
    header = [f"r{column}" for column in range(values.shape[1])] if named else None
    rows = [[f"{value:.17e}".replace(".", marks[1]) for value in row] for row in values]
    lines = [marks[0].join(row) for row in [header or [], *rows]]
    scratch.write_bytes((start + newline.join(lines)).encode())
    found = text.read_numbers(str(scratch))
    np.testing.assert_array_equal(found.values, values)
    assert found.header == header


@settings(max_examples=120)
@given(
    base=st.sampled_from(
        [NEW, ROI, REPORT, "a,b,c\n1,2,3\n4,5.5,6\n7,8,9\n", "onset,duration,trial_type\n1,2,a\n"]
    ),
    start=st.integers(0, 300),
    length=st.sampled_from([0, 1, 5, 500]),
    junk=st.text('0123456789,.;\t\n "#<>/ae-\0é', max_size=5),
)
def test_a_damaged_file_is_read_or_refused_but_never_crashes(scratch, base, start, length, junk):
    start %= len(base)
    scratch.write_text(base[:start] + junk + base[start + length :], encoding="utf-8")
    for read in (
        lambda path: series.read_series(path),
        lambda path: series.read_series(path, "columns"),
        series.read_matrix,
        lambda path: text.read_confounds(path, ["a"], 3),
        text.mean_motion,
        lambda path: freesurfer.read_regions([path], ["area"]),
        lambda path: freesurfer.read_measure(path, "etiv"),
        lambda path: cat12.read_regions(path, "hammers", ["Vgm"]),
        lambda path: cat12.read_measure(path, "tiv"),
        labels.read_fsl_names,
        labels.read_labels,
        lambda path: labels.networks_from_table(path, {1: "a", 4: "b"}),
        lambda path: task.read_bids_events(path, []),
        lambda path: task.read_fsl_events(path, "a"),
    ):
        with suppress(InputError):
            assert read(str(scratch)) is not None


@pytest.mark.parametrize("columns", [None, [2001, 2002, 2101]])
@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("turned", [False, True])
def test_headers_and_counters_are_not_taken_for_signal(lab, columns, index, turned):
    table = pd.DataFrame(lab.rng.standard_normal((8, 3)), columns=columns)
    if turned:
        table.T.to_csv(lab.folder / "a.csv", header=index)
    else:
        table.to_csv(lab.folder / "a.csv", index=index)
    found = series.read_series(str(lab.folder / "a.csv"), "columns" if turned else None)
    np.testing.assert_array_equal(found.values, table)
    assert found.header == (columns and [str(column) for column in columns])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("1 2\n3\n", "row 2"),
        ("1 2\n3 n/a\n", "column 2 has no finite value in row 2"),
        ("1,2\n#DIV/0!,4\n5,6\n", "'#DIV/0!'"),
        ("a,b\n1,\n2,\n", "column b has no finite value"),
        ("1 2\n3 4mm\n", "'4mm'"),
        ("0\t1,000\n0\t2,000\n", "decimals or thousands"),
    ],
)
def test_doubtful_numbers_are_refused(lab, content, cause):
    with pytest.raises(InputError, match=cause):
        text.read_numbers(lab.text("a.txt", content)).complete()


@pytest.mark.parametrize(
    "content",
    [
        "index\tname\tcolor\n0\tBackground\t#000\n1\tPons\t#fff\n7\tFornix\t#111\n",
        "1 Pons 200 10 10\n7 Fornix 10 200 10\n",
        ",size,label,name\n0,50,1,Pons\n1,60,7,Fornix\n",
        "Pons,1\nFornix,7\n",
    ],
)
def test_label_tables(lab, content):
    names = labels.read_labels(lab.text("labels.txt", content))
    assert (names[1], names[7]) == ("Pons", "Fornix")


@pytest.mark.parametrize(("kind", "label"), [("Label", 0), ("Probabalistic", 1)])
def test_fsl_xml_labels_follow_its_type(lab, kind, label):
    xml = f'<atlas><header><type>{kind}</type></header><label index="0">Pons </label></atlas>'
    assert labels.read_fsl_names(lab.text("atlas.xml", xml)) == {label: "Pons"}


def test_spellings_of_one_name_are_never_two_conditions_or_networks(lab):
    events = "onset,duration,trial_type\n1,2,caf\u00e9\n5,2,cafe\u0301\n"
    assert {e[0] for e in task.read_bids_events(lab.text("a.csv", events), [])} == {"café"}
    with pytest.raises(InputError, match="differ only"):
        task.read_bids_events(lab.text("a.csv", events + "9,2,café.\n"), ["café"])
    path = lab.text("b.csv", "region,network\n1,Visual\n2,VISUAL\n")
    assert labels.networks_from_table(path, {1: "a", 2: "b"}) == ["Visual", "Visual"]


def test_freesurfer_versions_share_their_names(lab):
    for person, content in zip("abc", (OLD, NEW, NEW[:-40]), strict=True):
        lab.text(f"{person}.stats", content)
    features = lab.one("abc", {"missing_files": "exclude"}, kind="freesurfer", files="{id}.stats")
    assert features.names == ["Left-Thalamus", "Left-Hippocampus"]
    assert features.values.tolist() == [[6900.5, 3900]] * 2
    assert "cut short" in features.excluded["c"]
    for person in "ab":
        assert freesurfer.read_measure(str(lab.folder / f"{person}.stats"), "eTIV") == 1500000.5


def test_a_region_that_one_person_lacks_is_named(lab):
    lab.text("a.stats", NEW)
    lab.text("b.stats", NEW.replace("Left-Hippocampus", "Other"))
    spec = {"kind": "freesurfer", "files": "{id}.stats"}
    assert lab.one("ab", **spec).left_out == {"Left-Hippocampus": 0.5}
    assert lab.one("ab", **spec, exclude="*Hippo*").values.shape == (2, 1)


def test_cat12_regions(lab):
    lab.text("a.xml", ROI)
    spec = {"kind": "cat12_regions", "files": "{id}.xml", "measures": ["Vgm", "Vwm"]}
    assert "It has hammers" in lab.refusal(**spec)
    assert lab.one(**spec, atlas="hammers").left_out == {"Ven_Vgm": 1}
    features = lab.one(**spec, atlas="hammers", exclude=["Ven_Vgm"])
    assert features.names == ["lHip_Vgm", "rHip_Vgm", "lHip_Vwm", "rHip_Vwm", "Ven_Vwm"]
    assert features.values.tolist() == [[2.5, 2.75, 1, 2, 0.3]]


def test_cat12_surface_regions_share_their_ids(lab):
    names = "".join(f"<item>{n}</item>" for n in ("lunknown", "runknown", "lcuneus", "rcuneus"))
    data = "<data><thickness>[2 NaN 2.4085 2.0453]</thickness></data>"
    lab.text("a.xml", f"<S><DK><ids>[1;1;7;7]</ids><names>{names}</names>{data}</DK></S>")
    spec = {"kind": "cat12_regions", "files": "{id}.xml", "atlas": "DK", "measures": "thickness"}
    features = lab.one(**spec, exclude="?unknown*")
    assert features.names == ["lcuneus_thickness", "rcuneus_thickness"]
    assert features.values.tolist() == [[2.4085, 2.0453]]


def test_hyperintensities_are_never_an_empty_fourth_tissue(lab):
    def wmh(fourth, tag=""):
        volumes = f"<vol_abs_CGW>[270 510 380 {fourth} 0]</vol_abs_CGW>{tag}"
        report = f"<S><subjectmeasures>{volumes}</subjectmeasures></S>"
        return cat12.read_measure(lab.text("a.xml", report), "wmh")

    assert (wmh(0, "<vol_abs_WMH>1.296</vol_abs_WMH>"), wmh(2.5)) == (1.296, 2.5)
    with pytest.raises(InputError, match="no value for wmh"):
        wmh(0)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252", "shift_jis"])
def test_reports_are_read_in_any_encoding(lab, encoding):
    note = "Liège" if encoding != "shift_jis" else "　脳"
    (lab.folder / "a.xml").write_bytes(REPORT.replace("\b", note).encode(encoding))
    (lab.folder / "a.stats").write_bytes(f"# {note}\n{NEW}".encode(encoding))
    assert cat12.read_measure(str(lab.folder / "a.xml"), "tiv") == 1400.5
    assert freesurfer.read_measure(str(lab.folder / "a.stats"), "etiv") == 1500000.5


def test_derived_columns_with_and_without_a_store(lab):
    lab.text("a.xml", REPORT)
    lab.text("b.xml", "<S><subjectratings><vol_TIV>1.2</vol_TIV></subjectratings></S>")
    moves = np.zeros((3, 12))
    moves[1:, 0], moves[2, 3] = 0.2, np.degrees(0.01)
    np.savetxt(lab.folder / "a.moves", moves)
    lab.text("a.rms", "0.1\n0.2\n")
    derive = {"tiv": {"cat12": "{id}.xml"}, "motion": {"motion": ["{id}.moves", "{id}.rms"]}}
    path = lab.study({}, "ab", derive=derive, missing_files="exclude")
    looked = read_run(load_study(lab.folder / "study.yaml"), jobs=1).participants
    assert not (lab.folder / "results").exists()
    with open_run(path, jobs=1) as run:
        pd.testing.assert_frame_equal(run.participants, looked)
    np.testing.assert_allclose(looked[["tiv", "motion"]], [[1400.5, 0.25], [np.nan, np.nan]])
    both = pytest.raises(InputError, match=r"(?s)no value for tiv.*no file .*b\.moves")
    with open_run(lab.study({}, "ab", derive=derive), jobs=1) as run, both:
        _ = run.participants


def test_real_reports(real_data):
    folder = real_data / "formats"
    report = str(next(folder.glob("cat_*.xml")))
    found = [cat12.read_measure(report, name) for name in ("tiv", "gm", "wm", "csf", "iqr")]
    np.testing.assert_allclose(found, [1165.78, 510.46, 384.0, 271.31, 2.33], atol=0.005)
    assert cat12.read_measure(report, "wmh") == pytest.approx(1.296, abs=5e-4)
    confounds = next(folder.glob("*confounds*"))
    expected = pd.read_csv(confounds, sep="\t").framewise_displacement.mean()
    assert text.mean_motion(str(confounds)) == pytest.approx(expected)
    assert (
        freesurfer.read_measure(str(folder / "freesurfer-7/aseg.stats"), "etiv") == 1420434.160521
    )
    assert freesurfer.read_measure(str(folder / "freesurfer-6/rh.aparc.stats"), "CortexVol") > 3e5


def test_real_freesurfer_6_and_7_line_up(lab, real_data):
    files = [f"{real_data}/formats/freesurfer-{{id}}/{name}.stats" for name in ("aseg", "rh.aparc")]
    features = lab.one("67", kind="freesurfer", files=files)
    assert features.values.shape == (2, 45 + 2 * 34)
    table = pd.read_csv(files[1].format(id=7), sep=r"\s+", comment="#", header=None, index_col=0)
    found = dict(zip(features.names, features.values[1], strict=True))
    assert found["rh_insula_thickness"] == table.loc["insula", 4]
    assert found["rh_insula_area"] == table.loc["insula", 2]


def test_a_cat12_report_is_read_between_its_settings_and_must_be_whole(lab):
    decoy = "<parameter><subjectmeasures><vol_TIV>1</vol_TIV></subjectmeasures></parameter>"
    path = str(lab.folder / "a.xml")
    for after in ("", decoy):
        lab.text("a.xml", REPORT.replace("<S>", f"<S>{decoy}").replace("</S>", f"{after}</S>"))
        assert cat12.read_measure(path, "tiv") == 1400.5
    lab.text("a.xml", REPORT.replace("</S>", "<catlog><item>cut"))
    with pytest.raises(InputError, match="cut short"):
        cat12.read_measure(path, "tiv")
