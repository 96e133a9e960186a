"""Databases with misnamed files, nested directories and invalid label lines."""

import shutil

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fera_dist.datasets import import_database
from fera_dist.datasets.importers import importing
from fera_dist.errors import InputError
from tests.support import database_trees as trees
from tests.support.database_imports import (
    assert_au12_matches_pixels,
    import_tree,
    load_labels,
    render_marker_frames,
)
from tests.support.database_trees import AU12_PRESENCE

CK_FACS = "FACS_labels/FACS/S000/001/S000_001_00000012_facs.txt"
DISFA_PLUS_TRIAL = "SN001/A1_AU12_TrailNo_1"
DISFA_LABELS = "ActionUnit_Labels/SN001/SN001_au12.txt"
AFF_WILD_LABELS = "annotations/AU_Detection_Challenge/Train_Set/video1.txt"
UNBC_FACS = "Frame_Labels/FACS/040-ll040/ll040t1aaaff/ll040t1aaaff008_facs.txt"


def create_database(directory, name):
    """Write the tree of the format `name` in `directory`, and return its root."""
    trees.TREES[name](directory / name, render_marker_frames)
    return directory / name


def replace_line(path, index, *new_lines):
    """Replace the line at `index` in the file `path` with `new_lines`."""
    lines = path.read_text().splitlines()
    lines[index : index + 1] = new_lines
    trees.write_lines(path, lines)


@pytest.mark.parametrize("stem", ["S000_001_00000013", "S000_002_00000012", "S000_009_00000012"])
def test_import_database_misnamed_ck_file_codes_last_image(tmp_path, stem):
    root = create_database(tmp_path, "ck+")
    (root / CK_FACS).rename((root / CK_FACS).with_name(f"{stem}_facs.txt"))
    report, items = import_tree(root)
    assert len(items) == 12
    assert_array_equal(load_labels(items[0])["AU12_r"], [np.nan] * 11 + [4])
    assert load_labels(items[1])["AU12"][-1] == 0
    assert stem in report.format_text()


def test_import_database_ck_file_that_fits_two_sequences_is_ignored(tmp_path):
    root = create_database(tmp_path, "ck+")
    shutil.rmtree(root / "FACS_labels/FACS/S000/002")
    (root / CK_FACS).rename((root / CK_FACS).with_name("S000_002_00000012_facs.txt"))
    report, items = import_tree(root)
    for item in items[:2]:
        assert np.isnan(load_labels(item).get("AU12", np.nan)).all()
    assert "Ignored S000_002_00000012_facs.txt" in report.format_text()


def test_import_database_ck_peak_far_past_last_image_is_skipped(tmp_path):
    root = create_database(tmp_path, "ck+")
    (root / CK_FACS).rename((root / CK_FACS).with_name("S000_001_00000014_facs.txt"))
    (error,) = import_tree(root)[0].errors
    assert "codes image 14" in error


def test_import_database_invalid_ck_au_leaves_unlisted_aus_missing(tmp_path):
    root = create_database(tmp_path, "ck+")
    replace_line(root / CK_FACS, 0, trees.format_scientific(1.7, 0))
    report, items = import_tree(root)
    peak_labels = {name: values[-1] for name, values in load_labels(items[0]).items()}
    coded_aus = {
        name: value
        for name, value in peak_labels.items()
        if name.startswith("AU") and not np.isnan(value)
    }
    assert coded_aus == {"AU12": 1, "AU12_r": 4}
    assert items[0].emotion == "happiness"
    assert "_facs.txt, line 1" in report.format_text()


@pytest.mark.parametrize(
    ("name", "path", "emotion", "has_aus"),
    [
        ("ck+", "Emotion/S000/001/S000_001_00000012_emotion.txt", None, True),
        ("mmi", "Sessions/1/S000-100.xml", None, True),
        ("mmi", "Sessions/1/S000-100-oao_aucs.xml", "happiness", False),
    ],
)
def test_import_database_invalid_file_keeps_other_labels(tmp_path, name, path, emotion, has_aus):
    root = create_database(tmp_path, name)
    trees.write_lines(root / path, ["?"])
    report, items = import_tree(root)
    assert items[0].emotion == emotion
    assert np.any(load_labels(items[0]).get("AU12", 0) == 1) == has_aus
    assert path in report.format_text()


@pytest.mark.parametrize(
    ("name", "path", "line_index", "line", "missing_frames"),
    [
        ("disfa", DISFA_LABELS, 7, "8,7", [7]),
        ("disfa", DISFA_LABELS, 7, "?", [7]),
        ("disfa", DISFA_LABELS, 7, "1,3", [0, 7]),
        ("disfa+", f"Labels/{DISFA_PLUS_TRIAL}/AU12.txt", 9, "007.jpg", [7]),
        ("bp4d", "AUCoding/F001_T1.csv", 6, "8,1", [0, 1, 7]),
        ("gemep-fera", "train/train_000/train_000-au.dat", 7, "0 1", [7]),
        ("aff-wild2", AFF_WILD_LABELS, 8, "0,2", [7]),
        ("unbc-mcmaster", UNBC_FACS, 0, "1.2 3 0 0", [7]),
        ("am-fed", "AU Labels/ab-0-label.csv", 2, "0.1,200,0,0,0", [2, 3, 4, 5]),
        ("am-fed", "AU Labels/ab-0-label.csv", 2, "?,0,0,0,0", [0, 1, 2, 3, 4, 5]),
    ],
)
def test_import_database_invalid_line_leaves_only_its_frames_missing(
    tmp_path, name, path, line_index, line, missing_frames
):
    root = create_database(tmp_path, name)
    replace_line(root / path, line_index, line)
    report, items = import_tree(root)
    expected = AU12_PRESENCE.astype(float)
    expected[missing_frames] = np.nan
    assert len(items) == 4
    assert_array_equal(load_labels(items[0])["AU12"], expected)
    assert f"{path}, line " in report.format_text()


@pytest.mark.parametrize(
    ("name", "path", "lines"),
    [
        ("aff-wild2", AFF_WILD_LABELS, ["?", "0,0"]),
        ("disfa", DISFA_LABELS, ["3,20", "4,40", "5,60"]),
    ],
)
def test_import_database_inserted_line_or_other_scale_is_skipped(tmp_path, name, path, lines):
    root = create_database(tmp_path, name)
    replace_line(root / path, 2, *lines)
    (error,) = import_tree(root)[0].errors
    assert path in error


@pytest.mark.parametrize(
    ("name", "directory", "extra_directory"),
    [
        ("disfa+", "Images/SN001", "SN001"),
        ("disfa+", f"Images/{DISFA_PLUS_TRIAL}", "A1_AU12_TrailNo_1"),
        ("disfa+", f"Labels/{DISFA_PLUS_TRIAL}", "A1_AU12_TrailNo_1"),
        ("disfa+", "Images", "part1"),
        ("bp4d", "BP4D-training/F001/T1", "T1"),
        ("unbc-mcmaster", "Images/040-ll040", "040-ll040"),
        ("unbc-mcmaster", "Frame_Labels/FACS", "part1"),
        ("aff-wild2", "annotations/AU_Detection_Challenge/Train_Set", "Train_Set"),
    ],
)
def test_import_database_nested_directory_is_read(tmp_path, name, directory, extra_directory):
    root = create_database(tmp_path, name)
    moved_directory = (root / directory).rename(tmp_path / "moved")
    (root / directory).mkdir()
    moved_directory.rename(root / directory / extra_directory)
    report, items = import_tree(root)
    assert len(items) == 4
    assert "Used files below a repeated or extra directory" in report.format_text()
    assert_au12_matches_pixels(items)


@pytest.mark.parametrize("is_identical", [True, False])
def test_import_database_second_image_directory_must_be_identical(tmp_path, is_identical):
    root = create_database(tmp_path, "bp4d")
    copy = shutil.copytree(root / "BP4D-training/F001", root / "copy/F001")
    if not is_identical:
        shutil.copy(copy / "T1/0000.jpg", copy / "T1/0001.jpg")
    assert len(import_tree(root)[1]) == (4 if is_identical else 3)


@pytest.mark.parametrize("name", ["manifest.csv", "labels/user.csv"])
def test_import_database_file_saved_during_import_is_preserved(tmp_path, monkeypatch, name):
    root = create_database(tmp_path, "disfa+")
    path = tmp_path / "out" / name
    monkeypatch.setattr(importing, "_assign_folds", lambda *_: trees.write_lines(path, ["user"]))
    with pytest.raises(InputError, match="exists already"):
        import_database("disfa+", root, tmp_path / "out")
    assert [file for file in (tmp_path / "out").rglob("*") if file.is_file()] == [path]
    assert path.read_text() == "user\n"
