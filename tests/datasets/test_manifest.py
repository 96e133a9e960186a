"""Manifests as CSV files, workbooks and data frames."""

import csv
import datetime
import pickle
import subprocess
import sys
import unicodedata
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fera_dist.datasets import (
    Item,
    escape_cell,
    find_linked_subjects,
    load_frame_labels,
    normalize_au_name,
    read_manifest,
)
from fera_dist.errors import InputError
from tests.support.label_files import write_manifest_workbook

CLEAN_MANIFEST = (
    "path,subject,AU01,AU12_r,emotion,fold\nv/a.mp4,007,1,2.5,joy,1\nv/b.mp4,Zoë,,0,fear,2\n"
)
EXPECTED_ITEMS = [
    ("a.mp4", "007", (("AU01", 1), ("AU12_r", 2.5)), "joy", "1"),
    ("b.mp4", "Zoë", (("AU12_r", 0),), "fear", "2"),
]


@pytest.fixture
def media_directory(tmp_path):
    """Return `tmp_path`, filled with the empty videos that the manifests name."""
    (tmp_path / "v").mkdir()
    for name in ("a.mp4", "b.mp4", "c.mp4", "v/a.mp4", "v/b.mp4"):
        (tmp_path / name).touch()
    return tmp_path


@pytest.fixture
def read_manifest_text(media_directory):
    """Return a function that writes its argument to m.csv and reads it as a manifest."""

    def read_manifest_text(text, **options):
        path = media_directory / "m.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_manifest(path, **options)

    return read_manifest_text


def summarize_items(manifest):
    assert all(item.path.is_absolute() and item.path.exists() for item in manifest.items)
    return [
        (item.path.name, item.subject, item.aus, item.emotion, item.fold) for item in manifest.items
    ]


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(CLEAN_MANIFEST, id="clean"),
        pytest.param("\ufeff" + CLEAN_MANIFEST.replace("\n", "\r\n"), id="windows"),
        pytest.param(CLEAN_MANIFEST.replace("\n", "\r"), id="classic-mac"),
        pytest.param(
            "sep=;\n" + CLEAN_MANIFEST.replace(",", ";").replace("2.5", "2,5"), id="semicolons"
        ),
        pytest.param(CLEAN_MANIFEST.replace(",", "\t"), id="tabs"),
        pytest.param(CLEAN_MANIFEST.replace("2.5", '"2,5"'), id="quoted-decimal-comma"),
        pytest.param(CLEAN_MANIFEST.replace(",", " ,\u00a0 "), id="spaces"),
        pytest.param(
            'Study "3, wave 2\n,,,\n' + CLEAN_MANIFEST.replace("\n", ",,\n,,\n\n"), id="title"
        ),
        pytest.param(CLEAN_MANIFEST.replace("v/", ".\\v\\"), id="backslashes"),
        pytest.param(
            CLEAN_MANIFEST.replace("path", "PATH").replace("AU01", "au 1"), id="header-case"
        ),
        pytest.param(
            CLEAN_MANIFEST.replace("joy,1", "Joy.,1.0").replace(",1,", ",1.0,"), id="spellings"
        ),
        pytest.param(CLEAN_MANIFEST.replace("joy,1", "\uff4aoy,\uff11"), id="full-width"),
    ],
)
def test_read_manifest_any_csv_dialect_gives_same_items(text, read_manifest_text):
    assert summarize_items(read_manifest_text(text)) == EXPECTED_ITEMS


def test_read_manifest_data_frame_gives_same_items_and_locates_errors(
    read_manifest_text, tmp_path, monkeypatch
):
    read_manifest_text(CLEAN_MANIFEST)
    monkeypatch.chdir(tmp_path)
    assert summarize_items(read_manifest(pd.read_csv("m.csv"))) == EXPECTED_ITEMS
    with pytest.raises(InputError, match="row 1, column AU01"):
        read_manifest(pd.read_csv("m.csv").assign(AU01=[True, 2]))


def test_read_manifest_workbook_gives_same_items(media_directory):
    manifest = read_manifest(write_manifest_workbook(media_directory / "m.xlsx"))
    assert summarize_items(manifest) == EXPECTED_ITEMS
    assert manifest.items[1].location.endswith("m.xlsx, row 5")


def test_read_manifest_merged_cells_on_other_worksheet_are_ignored(media_directory):
    def merge_other_cells(worksheet):
        worksheet.parent.worksheets[0].merge_cells("C3:C5")

    path = write_manifest_workbook(media_directory / "m.xlsx", merge_other_cells)
    assert summarize_items(read_manifest(path)) == EXPECTED_ITEMS


@pytest.mark.parametrize(
    ("edit_worksheet", "message"),
    [
        (lambda worksheet: worksheet.merge_cells("C3:C5"), "C3:C5 are merged"),
        (lambda worksheet: worksheet.cell(5, 3, "=1-1"), "formula in C5 has no stored result"),
        (lambda worksheet: worksheet.parent.copy_worksheet(worksheet), "each contain a table"),
        (lambda worksheet: worksheet.cell(5, 4, datetime.date(2020, 5, 2)), "row 5, column AU12_r"),
    ],
)
def test_read_manifest_ambiguous_workbook_raises(edit_worksheet, message, media_directory):
    with pytest.raises(InputError, match=message):
        read_manifest(write_manifest_workbook(media_directory / "m.xlsx", edit_worksheet))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,subject\na.mp4,007\nb.mp4,7", "'007' may be '7'"),
        ("path,subject\na.mp4,s1\nb.mp4,S01", "'s1' may be 'S01'"),
        ("path,subject\na.mp4,7\nb.mp4,7.0", "'7' may be '7.0'"),
        ("path,subject\na.mp4,#N/A", "missing value"),
        ("path,subject,fold\na.mp4,s,1\nb.mp4,s,2", "line 3: .* fold 2 here and in fold 1"),
        ("path,subject\na.mp4,s\nv/../a.mp4,t", "line 3: .* also listed at .*line 2"),
        ("path,subject,AU1,au01\na.mp4,s,1,1", "repeats"),
        ("path,subject,emtoion\na.mp4,s,joy", "looks like 'emotion'"),
        ("path,subject,AU12_L\na.mp4,s,1", "one side of AU12"),
        ("path,subject,AU1_r\na.mp4,s,2,5", "line 2: more cells"),
        ('path,subject,note\na.mp4,s,"oops\nb.mp4,t,', "line 2: a quote is not closed"),
        ("path,subject\nC:\\data\\a.mp4,s", "Windows drive"),
        ("path,subject,facs\na.mp4,s,1.2E+26", "converted it to a number"),
        ("path,subject,facs,AU1\na.mp4,s,1+2,0", "AU01 says 0 and facs says 1"),
        ("path,subject,facs,coded_aus\na.mp4,s,1+2,1+4", "name AU02; add to coded_aus"),
        ("path,subject,AU1,coded\na.mp4,s,1,0-3", "only to labels given as intervals"),
        ("path,AU1\na.mp4,1", "no column 'subject'"),
        ("file,subject\na.mp4,s", "names a column 'path'"),
        ("path,subject\n", "lists no items"),
        (CLEAN_MANIFEST.encode("utf-16"), "not UTF-8"),
        (CLEAN_MANIFEST.encode("cp1252"), "not UTF-8"),
    ],
)
def test_read_manifest_invalid_table_names_cause(text, message, read_manifest_text):
    with pytest.raises(InputError, match=message):
        read_manifest_text(text)


def test_read_manifest_several_errors_lists_all(read_manifest_text, tmp_path):
    (tmp_path / "l.csv").write_text("frame,AU4\n0,0\n1,9\n")
    rows = ["path,subject,AU1,face,labels,note", 'x.mp4,s,2,,,"two\nlines"', "a.mp4,t,1,top,l.csv"]
    with pytest.raises(InputError, match="has 6 problems") as error:
        read_manifest_text("\n".join([*rows, "b.mp4,u,,,y.csv", ",v"]))
    locations = ["2, column path", "2, column AU01", "4, column face", "5, column labels", "6: the"]
    assert all(f"m.csv, line {location}" in str(error.value) for location in locations)
    assert "l.csv, line 3, column AU4" in str(error.value)


def test_read_manifest_optional_cells_and_extra_columns_are_accepted(read_manifest_text):
    rows = ["path,subject,face,fold,race,coder,#AU1_old", "a.mp4,NA,Left,1", "a.mp4,,right"]
    manifest = read_manifest_text("\n".join([*rows, "b.mp4,NA"]))
    fields = [(item.subject, item.face_rule, item.fold) for item in manifest.items]
    assert fields == [("NA", "left", "1"), (None, "right", None), ("NA", "largest", "1")]
    assert manifest.notes == ("Ignored columns: 'race', 'coder', '#AU1_old'.",)
    assert pickle.loads(pickle.dumps(manifest)) == manifest


def test_read_manifest_decomposed_file_name_is_found(read_manifest_text, tmp_path):
    (tmp_path / unicodedata.normalize("NFD", "é.mp4")).touch()
    (item,) = read_manifest_text("path,subject\né.mp4,s").items
    assert item.path.exists()
    assert item.name == "é.mp4"


def test_read_manifest_without_training_ignores_labels_and_keeps_missing_files(
    read_manifest_text, tmp_path
):
    (item,) = read_manifest_text("path,AU1,facs,labels\nx.mp4,9,?,y.csv", training=False).items
    assert replace(item, location="x.mp4") == Item.from_path("x.mp4", tmp_path / "x.mp4")


def test_read_manifest_facs_strings_mark_other_coded_aus_absent(read_manifest_text):
    items = read_manifest_text(
        "path,subject,facs\na.mp4,s,1+5b+L12\nb.mp4,t,0\nc.mp4,u,\nv/a.mp4,v,5"
    ).items
    assert dict(items[0].aus) == {"AU01": 1, "AU05": 1, "AU05_r": 2, "AU12": 1}
    assert dict(items[1].aus) == {"AU01": 0, "AU05": 0, "AU05_r": 0, "AU12": 0}
    assert load_frame_labels(items[2], np.zeros(1)) == {}
    assert dict(items[3].aus) == {"AU01": 0, "AU05": 1, "AU12": 0}
    items = read_manifest_text("path,subject,facs,coded_aus\na.mp4,s,1,1+4\nb.mp4,t,12,12").items
    assert [dict(item.aus) for item in items] == [{"AU01": 1, "AU04": 0}, {"AU12": 1}]


@pytest.mark.parametrize("text", ["", "12", "AU0", "AU100", "AU12r", "smile"])
def test_normalize_au_name_invalid_name_raises(text):
    with pytest.raises(InputError, match="not an Action Unit"):
        normalize_au_name(text)


@pytest.mark.parametrize("name", ["=cmd|x.mp4", "+a", "-a.mp4", "@a", "'=a", "\t=a", "'a'.mp4"])
def test_escape_cell_formula_is_prefixed_and_round_trips(name, tmp_path):
    assert escape_cell(name).startswith("'")
    with (tmp_path / "m.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["path"], [escape_cell(name)]])
    assert read_manifest(tmp_path / "m.csv", training=False).items[0].name == name


def test_find_linked_subjects_chain_gives_one_group():
    assert find_linked_subjects("abcdbcee", "12341255") == [{"a", "b", "c"}]


@pytest.mark.parametrize(
    ("name", "item_count"), [("javanese", 192), ("genki", 3000), ("london", 204)]
)
def test_read_manifest_real_dataset_has_no_notes(name, item_count, real_data_directory):
    manifest = read_manifest(real_data_directory / name / "manifest.csv")
    assert (len(manifest.items), manifest.notes) == (item_count, ())


def test_import_datasets_loads_no_heavy_dependency():
    code = "import sys, fera_dist.datasets; print({'pandas', 'openpyxl', 'av'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
