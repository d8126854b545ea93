import gzip

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

from confrun.io.tables.cells import to_levels, to_numbers
from confrun.io.tables.reader import TableFile, find_column, read_table

CLEAN = "id,sex,age\n007,F,23.5\n010,M,61\nsub-3,F,n/a\n"
SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned": '  id  "sex" age\n 007   F  23.5\n 010   M\t61\nsub-3  F  n/a \n',
    "decimal comma": CLEAN.replace(",", ";").replace(".", ","),
    "decimal comma, tabs": CLEAN.replace(",", "\t").replace(".", ","),
    "decimal comma, quoted": CLEAN.replace("23.5", '"23,5"'),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "title": "My study; wave 2\n\n" + CLEAN,
    "padded title": '"My study,\nwave 2",,\n,,\n' + CLEAN,
    "details": "Exported,today\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "column groups": "Person,About,About\n" + CLEAN,
    "empty rows": CLEAN.replace("\n010", "\n\n  \n,,\n010") + ",,\n\n",
    "spaces": CLEAN.replace(",", " ,\xa0"),
    "letter case": CLEAN.replace("id,sex,age", "ID,Sex,AGE").replace("3,F", "3,f"),
    "separator after each row": CLEAN.replace("\n", ",\n").replace("age,", "age"),
    "exponent": CLEAN.replace("23.5", "+2.35E+01"),
    "other missing marks": CLEAN.replace("n/a", "#N/A"),
    "Stata's missing mark": CLEAN.replace("n/a", "."),
    "SPSS's missing mark": CLEAN.replace("n/a", "#NULL!"),
    "write.table": '"id" "sex" "age"\n"1" "007" "F" 23.5\n"3" "010" "M" 61\n"4" "sub-3" "F" NA\n',
    "write.table, tabs": "id\tsex\tage\n9\t007\tF\t23.5\n2\t010\tM\t61\n3\tsub-3\tF\tNA\n",
    "write.table, commas": "id,sex,age\n007,007,F,23.5\n010,010,M,61\nsub-3,sub-3,F,NA\n",
    "comments": "# Exported: today\n# By: me\n" + CLEAN.replace(",", "\t"),
    "descriptions": CLEAN.replace("age\n", 'age\nID as in the lab,Sex,"Age,\nin years"\n'),
}


def assert_clean(path):
    frame = read_table(path, key="id")
    column = {name: frame[find_column(frame, name, path)] for name in ("id", "sex", "age")}
    assert column["id"].tolist() == ["007", "010", "sub-3"]
    assert to_levels(column["sex"]).tolist() == ["F", "M", "F"]
    np.testing.assert_array_equal(to_numbers(column["age"], "age"), [23.5, 61, np.nan])


@pytest.mark.parametrize("name", SAME)
def test_a_table_as_people_save_it_reads_like_the_clean_one(name, tmp_path):
    (tmp_path / "t.txt").write_bytes(SAME[name].encode())
    assert_clean(tmp_path / "t.txt")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("word", ["Liège", "Ü", "€5"])
@pytest.mark.parametrize("others", [0, 2000])
def test_excels_encodings_give_the_same_text(tmp_path, encoding, word, others):
    text = "id\tsite\r\n" + "a\tA\r\n" * others + f"b\t{word}\r\n" * 30
    (tmp_path / "t.txt").write_bytes(text.encode(encoding))
    assert read_table(tmp_path / "t.txt")["site"].tolist() == ["A"] * others + [word] * 30


FRAME = pd.DataFrame({"id": ["007", "010", "sub-3"], "sex": [1, 2, 1], "age": [23.5, 61, None]})
LABELS = {"variable_value_labels": {"sex": {1: "F", 2: "M"}}}
SPELT = FRAME.assign(sex=pd.Categorical([*"FMF"]))
WRITERS = {
    "t.csv.gz": lambda path: path.write_bytes(gzip.compress(CLEAN.encode())),
    "t.parquet": lambda path: SPELT.astype({"age": "float32"}).to_parquet(path),
    "indexed.parquet": lambda path: SPELT.set_index("id").to_parquet(path),
    "t.dta": lambda path: SPELT.to_stata(path),
    "t.sav": lambda path: pyreadstat.write_sav(
        FRAME.fillna(-9), path, missing_ranges={"age": [-9]}, **LABELS
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_other_formats_read_like_the_clean_table(name, tmp_path, refusal):
    WRITERS[name](path := tmp_path / name)
    assert_clean(path)
    path.write_bytes(path.read_bytes()[:-30][:200])
    assert f"{name} cannot be " in refusal(read_table, path)


def test_quotes_tell_row_names_from_decimal_commas(tmp_path):
    (tmp_path / "t.csv").write_text('"id","age"\n"1","a",23\n"2","b",61\n')
    assert read_table(tmp_path / "t.csv", "id")["age"].tolist() == ["23", "61"]


def test_ids_that_were_stored_as_numbers_keep_every_digit(tmp_path):
    pyreadstat.write_sav(pd.DataFrame({"id": [1234567890123.0, 7]}), tmp_path / "t.sav")
    assert read_table(tmp_path / "t.sav")["id"].tolist() == ["1234567890123", "7"]


def test_ndas_descriptions_are_skipped_and_rows_keep_their_numbers(tmp_path):
    (tmp_path / "t.txt").write_text(
        '"collection_id"\t"subjectkey"\t"interview_age"\n'
        '"collection_id"\t"The identifier of the subject"\t"Age in months"\n'
        '"2573"\t"NDAR_A"\t"120"\n"2573"\t"NDAR_B"\t"131"\n'
    )
    assert read_table(tmp_path / "t.txt")["interview_age"].to_dict() == {3: "120", 4: "131"}


def test_a_packed_table_is_held_to_the_limit(tmp_path, refusal, monkeypatch):
    monkeypatch.setattr("confrun.io.tables.layout.MAX_BYTES", 1000)
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(CLEAN.encode() * 100))
    assert "over the limit" in refusal(read_table, tmp_path / "t.csv.gz")


def test_a_workbook_is_read_from_the_sheet_with_the_ids(tmp_path, refusal):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("data")
    rows = [["Title"], [], ["id", "sex", "age"], ["007", "F", 23.5], ["010", "M", 61]]
    for row in [*rows, ["sub-3", "F", None]]:
        sheet.append([None, *row])
    book.save(tmp_path / "t.XLSX")
    assert_clean(tmp_path / "t.XLSX")
    book.copy_worksheet(sheet)
    book.save(tmp_path / "t.XLSX")
    assert "data and data Copy" in refusal(read_table, tmp_path / "t.XLSX", key="id")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (b"id,age\n", "no rows"),
        (b"id,age", "no rows"),
        (b"id,age\n\x81,3\n", "not text in UTF-8"),
        (CLEAN.encode("utf-16-le"), "not a table of text"),
        (b"id\tage\na\t23\tx\nb\t24\ty\n", "row 2: found 3 cells"),
        (b"id,age\na,23,5\nb,24,5\n", "row 2: found 3 cells"),
        (b"id,sex,age\na,F,1\n\nb,2\nc,M,3\n", "row 4: found 2 cells"),
        (b'id,age,note\na,1,"tall\nb,2,x\nc,3,y\n', "row 2: a quotation mark"),
        (b'id,age,note\na,1,"tall\nb,2,x', "row 2: a quotation mark"),
        (b'id,note,age\na,"tall,1\nb,short",2\nc,x,3\n', "row 2: a quotation mark"),
        (b"s1 1450.25 600.5\ns2 1390.75 580.1\n", "Add a header"),
        (b"id;age;x\na;1.234;0,5\nb;987;1,5\n", "thousands"),
        (b'id,age\na,"1,234"\nb,987\n', "thousands"),
        (b"id;age\na;1,5\nb;2.5\n", "same decimal mark"),
        (b"id,age\na,23\n\nb,89+\n", "'89+' (row 4)"),
        (b"id,age\na,23\nb,25\n\nTotal:,48\n", "row 5 is a summary"),
        (b"id,age\na,23\nb,inf\n", "'inf' (row 3)"),
    ],
    ids=range(18),
)
def test_what_cannot_be_read_for_certain_is_refused(content, words, tmp_path, refusal):
    (tmp_path / "t.csv").write_bytes(content)
    read = lambda: to_numbers(read_table(tmp_path / "t.csv")["age"], "age")  # noqa: E731
    assert words in refusal(read)


def test_a_missing_file_and_a_false_workbook_are_named(tmp_path, refusal):
    assert "t.xls: No such file" in refusal(read_table, tmp_path / "t.xls")
    (tmp_path / "t.xls").write_text("<html>")
    assert "cannot be read as a workbook" in refusal(read_table, tmp_path / "t.xls")


def test_a_list_of_choices_does_not_make_thousands_decimal(tmp_path, refusal):
    (tmp_path / "t.tsv").write_text(
        "id\tdrugs\tage\tvolume\na\t1,2\t23.5\t1,234\nb\t3\t24.5\t987\n"
    )
    assert "thousands" in refusal(to_numbers, read_table(tmp_path / "t.tsv")["volume"], "volume")


def test_a_quoted_line_break_is_read_where_a_block_ends(tmp_path, monkeypatch):
    monkeypatch.setattr("confrun.io.tables.reader.BLOCK_BYTES", 64)
    monkeypatch.setattr("confrun.io.tables.reader.BLOCK_ROWS", 1)
    (tmp_path / "t.csv").write_text("id,note\n" + "".join(f's{i},"a\nb"\n' for i in range(100)))
    assert read_table(tmp_path / "t.csv", "id")["note"].tolist() == ["a\nb"] * 100


def test_numbers_are_kept_where_later_rows_are_shorter_than_the_first(tmp_path, monkeypatch):
    monkeypatch.setattr("confrun.io.tables.reader.BLOCK_BYTES", 200)
    monkeypatch.setattr("confrun.io.tables.reader.BLOCK_ROWS", 1)
    rows = (f"s{i},{i}{'.' + '0' * 40 if i < 20 else ''}\n" for i in range(300))
    (tmp_path / "t.csv").write_text("id,x\n" + "".join(rows))
    numbers = TableFile(tmp_path / "t.csv", "id").read_with_numbers([0], [1])[1]
    assert numbers.tolist() == [[*range(300)]]
