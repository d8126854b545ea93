import numpy as np
import pandas as pd
import pytest

from confrun.config.load import load_study
from confrun.extraction.participants import load_participants
from confrun.extraction.table_features import read_table_features
from confrun.pipeline.context import open_run
from confrun.pipeline.extract import extract

LEFT = "lh.aparc\tlh_b_area\tlh_a_area\tvol [mL]\teTIV\nc\t3\t30\t7\t1.5\na\t1\t\t8\t1.25\n"
RIGHT = "rh.aparc\trh_a_area\teTIV\tnote\na\t-999\t1.25\tx\nc\t300\t1.5\ty\nz\t5\t1\tz\n"


@pytest.fixture
def read(study):
    def features(keys, right=RIGHT):
        file = study(
            f"features: {{f: {{kind: table, tables: [lh.tsv, rh.tsv], {keys}}}}}",
            {"missing": [-999]},
            people_csv="participant_id\nc\nb\na\n",
            lh_tsv=LEFT,
            rh_tsv=right,
        )
        return read_table_features(file, "f", load_participants(file).index)

    return features


def test_columns_come_in_the_order_asked_for_and_rows_by_id(read):
    features = read("columns: [RH_*, 'vol [mL]', '*_area', etiv], exclude: [lh_b_*]")
    assert features.columns.tolist() == ["rh_a_area", "vol [mL]", "lh_a_area", "eTIV"]
    assert features.index.tolist() == ["a", "c"]
    np.testing.assert_array_equal(features, [[np.nan, 8, np.nan, 1.25], [300, 7, 30, 1.5]])


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("columns: ['*_aera']", "no column matches *_aera"),
        ("exclude: [note, TIV]", "no column matches TIV. Closest: eTIV."),
        ("columns: eTIV, exclude: eTIV", "leaves no column"),
        ("columns: 'n*'", "rh.tsv, column note: not a number"),
    ],
)
def test_a_bad_choice_of_columns_is_refused(read, refusal, keys, words):
    assert words in refusal(read, keys)


def test_remarks_are_no_feature_but_numbers_with_units_are_refused(read, refusal):
    assert "note" not in read("columns: '*'")
    assert "column note: not a number" in refusal(read, "columns: '*'", RIGHT.replace("x", "3 mm"))


def test_saved_row_numbers_are_no_feature(read):
    right = "\tUnnamed: 0\tparticipant_id\tx\n0\t0\ta\t5\n1\t1\tc\t6\n"
    assert read("exclude: [lh_*, vol*, eTIV]", right).to_dict() == {"x": {"a": 5, "c": 6}}


def test_ids_must_be_spelt_as_in_the_participant_table(read, refusal):
    assert "'a' and 'sub-a'" in refusal(read, "columns: x", right="id\tx\nsub-a\t1\nc\t2\n")


def test_raw_freesurfer_tables_equal_a_plain_join(real_data, tmp_path):
    (tmp_path / "study.yaml").write_text(
        "participants: {tables: participants.tsv}\n"
        "features: {f: {kind: table, tables: 'data-cortical*.tsv', exclude: 'BrainSeg*'}}\n"
    )
    file = load_study(tmp_path / "study.yaml", {"root": str(real_data / "aomic")})
    features = read_table_features(file, "f", load_participants(file).index)
    paths = sorted((real_data / "aomic").glob("data-cortical*.tsv"))
    plain = [pd.read_csv(p, sep="\t", index_col=0) for p in paths]
    plain = pd.concat(plain, axis=1).drop(columns="BrainSegVolNotVent")
    plain = plain.loc[features.index, ~plain.columns.duplicated()]
    assert features.columns.tolist() == plain.columns.tolist()
    assert features.shape == (226, 141)
    np.testing.assert_array_equal(features, plain)


@pytest.mark.parametrize("fault", ["failed", "-9999"])
def test_a_fault_that_where_excused_is_refused_once_the_where_is_gone(study, refusal, fault):
    table = "participant_id,qc,x\n" + "".join(f"s{i},ok,{2 + i / 7}\n" for i in range(12))

    def extracted(where):
        sections = f"features: {{f: {{kind: table, columns: x}}}}\ncohorts: {{c: {where}}}"
        with open_run(study(sections, people_csv=f"{table}bad,no,{fault}\n"), jobs=1) as run:
            return extract(run)["f"]

    assert list(extracted("{where: {qc: ok}}").excluded) == ["bad"]
    assert fault in refusal(extracted, "{}")


@pytest.mark.parametrize("last", ["2.5", "NULL"], ids=["as numbers", "as text"])
def test_numbers_are_rounded_as_python_rounds_them(study, monkeypatch, last):
    monkeypatch.setattr("confrun.io.tables.layout.MAPPED_BYTES", 1)
    monkeypatch.setattr("confrun.io.tables.reader.BLOCK_BYTES", 1)
    monkeypatch.setattr("confrun.io.tables.reader.BLOCK_ROWS", 7)
    monkeypatch.setattr("confrun.extraction.table_features.BLOCK_CELLS", 200)
    rng = np.random.default_rng(0)
    cells = pd.DataFrame(rng.normal(size=(90, 5))).map("{:.22f}".format).add_prefix("x")
    cells = cells.mask(rng.random(cells.shape) < 0.1, "NA")
    cells.iloc[-1, -1] = last
    cells.index = pd.Index([f"s{n:02}" for n in rng.permutation(90)], name="participant_id")
    file = study("features: {f: {kind: table}}", people_csv=cells.to_csv())
    found = read_table_features(file, "f", cells.index[3:])
    plain = cells[3:].sort_index().map(lambda cell: np.nan if cell[0] == "N" else float(cell))
    pd.testing.assert_frame_equal(found, plain, check_exact=True)


def test_a_message_quotes_numbers_as_they_are_written(read, refusal):
    assert "('1.25' and '1.750')" in refusal(read, "columns: eTIV", RIGHT.replace("1.25", "1.750"))
    assert "'1E+99' (c)" in refusal(read, "columns: rh*", RIGHT.replace("300", "1E+99"))


def test_codes_and_recodes_apply_to_the_text_of_features(study):
    file = study(
        "features: {f: {kind: table}}",
        {"missing": {"x": ["007"], "y": [-9]}, "recode": {"z": {"NA": 0}}},
        people_csv="participant_id,x,y,z\na,007,-9.0,NA\nb,7,9,\n",
    )
    found = read_table_features(file, "f", load_participants(file).index)
    np.testing.assert_array_equal(found, [[np.nan, np.nan, 0], [7, 9, np.nan]])


def test_joined_files_may_each_have_their_remarks(study):
    file = study(
        "features: {f: {kind: table, tables: '?h.csv'}}",
        people_csv="participant_id\na\nb\n",
        lh_csv="participant_id,x,note\na,1,\nb,2,moved\n",
        rh_csv="participant_id,y,note\na,3,slept\nb,4,\n",
    )
    assert read_table_features(file, "f", load_participants(file).index).sum().tolist() == [3, 7]
