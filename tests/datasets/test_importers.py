"""Importing each standard database from a small tree in its layout."""

import shutil

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fera_dist.datasets import FORMATS, check_manifest, import_database
from fera_dist.errors import InputError
from tests.support import database_trees as trees
from tests.support.database_imports import (
    assert_au12_matches_pixels,
    import_tree,
    load_labels,
    render_marker_frames,
)
from tests.support.database_trees import AU12_PRESENCE, FRAME_COUNT

NAN = np.nan


@pytest.fixture(scope="module")
def trees_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("trees")
    for name, write_tree in trees.TREES.items():
        write_tree(directory / name, render_marker_frames)
    return directory


@pytest.fixture
def copy_tree(trees_directory, tmp_path):
    """A function that copies the tree of a format, and returns the copy's root."""
    return lambda name: shutil.copytree(trees_directory / name, tmp_path / "data (2)" / name)


def get_modification_times(root):
    return {path: path.stat().st_mtime_ns for path in root.rglob("*")}


@pytest.mark.parametrize("name", FORMATS)
def test_import_database_each_format_writes_valid_manifest(name, copy_tree):
    root = copy_tree(name)
    original_times = get_modification_times(root)
    report, items = import_tree(root)
    assert get_modification_times(root) == original_times
    assert not report.errors
    assert f"{len(items)} items" in report.format_text()
    check_report = check_manifest(report.manifest)
    assert check_report.errors == ()
    assert len(check_report.subjects) == (0 if name in trees.ANONYMOUS else 4)
    assert ("no subject IDs" in report.format_text()) == (name in trees.ANONYMOUS)
    for subject in {item.subject or item.name for item in items}:
        subject_items = [item for item in items if (item.subject or item.name) == subject]
        if name in trees.EMOTION_ONLY:
            assert sorted(item.emotion for item in subject_items) == [
                "happiness",
                "neutral",
                "sadness",
            ]
            assert [item.emotion for item in subject_items if item.neutral] == ["neutral"]
        else:
            assert {0, 1} <= set(
                np.concatenate([load_labels(item)["AU12"] for item in subject_items])
            )
    if name not in (*trees.EMOTION_ONLY, "ck+", "mmi"):
        assert_au12_matches_pixels(items)


def build_peak_labels(value):
    """Return labels that are `value` in the last frame, and not coded in the others."""
    return [NAN] * (FRAME_COUNT - 1) + [value]


@pytest.mark.parametrize(
    ("name", "subject", "fold", "expected"),
    [
        (
            "ck+",
            "ck-S000",
            None,
            {
                "AU04": build_peak_labels(0),
                "AU04_r": build_peak_labels(0),
                "AU06": build_peak_labels(1),
                "AU12_r": build_peak_labels(4),
            }
            | {"apex": [0] * 11 + [1], "neutral": [1] + [0] * 11},
        ),
        ("disfa", "disfa-SN001", "1", {"AU04": [0, 0, 1] * 4, "AU04_r": [0, 1, 2] * 4}),
        ("disfa+", "disfa-SN001", "1", {"AU12_r": AU12_PRESENCE * 3}),
        (
            "bp4d",
            "bp4d-F001",
            "1",
            {
                "AU04": [NAN, NAN, NAN] + [0, 1, NAN] * 3,
                "AU12_r": [NAN, NAN, NAN, 0, 0, 0] + [3] * 6,
            },
        ),
        ("gemep-fera", None, None, {"speech": [1, 1] + [0] * 10, "AU26": [0] * 12}),
        (
            "mmi",
            "mmi-S000",
            None,
            {
                "AU12": AU12_PRESENCE,
                "AU15": [0] * 12,
                "neutral": 1 - AU12_PRESENCE,
                "apex": [0] * 8 + [1, 1, 0, 0],
            },
        ),
        ("bosphorus", "bosphorus-bs000", None, {"AU04": [0], "AU12_r": [3], "AU25": [1]}),
        (
            "unbc-mcmaster",
            "unbc-040-ll040",
            None,
            {"AU43": AU12_PRESENCE, "AU12_r": AU12_PRESENCE * 3},
        ),
        ("aff-wild2", None, "train", {"AU04": [NAN, 0, 1] * 4}),
        ("semaine", None, None, {"AU02": [NAN] + [0] * 11, "AU12": [NAN, *AU12_PRESENCE[1:]]}),
        ("am-fed", None, None, {"AU17": [0, 0, 1, 1, 1, 1] + [0] * 6, "AU57": AU12_PRESENCE}),
        ("ravdess", "ravdess-01", None, {"neutral": [1] * 12}),
    ],
)
def test_import_database_each_format_applies_conventions(name, subject, fold, expected, copy_tree):
    item = import_tree(copy_tree(name))[1][0]
    assert (item.subject, item.fold) == (subject, fold)
    labels = load_labels(item)
    for key, values in expected.items():
        assert_array_equal(labels[key], values, key)


def test_import_database_ck_missing_intensity_and_emotion_stay_missing(copy_tree):
    items = import_tree(copy_tree("ck+"))[1]
    assert [item.emotion for item in items[:3]] == ["happiness", "sadness", None]
    labels = load_labels(items[2])
    assert labels["AU12"][-1] == 1
    assert np.isnan(labels.get("AU12_r", NAN)).all()


@pytest.mark.parametrize(
    ("extra_line_count", "expected_item_count", "expected_text"),
    [(1, 4, "differ by one"), (2, 3, "14 frames are labelled")],
)
def test_import_database_disfa_extra_labels_allow_one_frame(
    extra_line_count, expected_item_count, expected_text, copy_tree
):
    root = copy_tree("disfa")
    with (root / "ActionUnit_Labels/SN001/SN001_au12.txt").open("a") as file:
        file.writelines(f"{FRAME_COUNT + 1 + i},0\n" for i in range(extra_line_count))
    report, items = import_tree(root)
    assert len(items) == expected_item_count
    assert expected_text in report.format_text()
    assert_au12_matches_pixels(items)


@pytest.mark.parametrize("first_number", [0, 1])
def test_import_database_disfa_extracted_images_match_labels(first_number, copy_tree):
    root = copy_tree("disfa")
    shutil.rmtree(root / "Videos_LeftCamera")
    trees.write_images(
        root / "img/SN001", "{}.png", render_marker_frames(0, FRAME_COUNT), first_number
    )
    report, items = import_tree(root)
    assert [item.fps for item in items] == [20]
    assert len(report.errors) == 3
    assert_au12_matches_pixels(items)


def test_import_database_sequence_with_gap_is_split(copy_tree):
    root = copy_tree("disfa+")
    (root / "Images/SN001/A1_AU12_TrailNo_1/004.jpg").unlink()
    report, items = import_tree(root)
    assert [len(load_labels(item)["AU12"]) for item in items[:3]] == [4, 7, 12]
    assert "Images are missing" in report.format_text()
    assert_au12_matches_pixels(items)


def test_import_database_bp4d_images_from_one_use_no_offset(copy_tree):
    root = copy_tree("bp4d")
    for name in trees.BP4D_SUBJECTS:
        shutil.rmtree(root / f"BP4D-training/{name}")
        trees.write_images(
            root / f"BP4D-training/{name}/T1", "{:03d}.jpg", render_marker_frames(0, FRAME_COUNT), 1
        )
    report, items = import_tree(root)
    assert "joined to image f (" in report.format_text()
    assert "cannot decide" in report.format_text()
    assert_au12_matches_pixels(items)


def test_import_database_bp4d_short_header_and_unlisted_subject_omit_folds(copy_tree):
    root = copy_tree("bp4d")
    trees.write_images(root / "BP4D-training/F077/T1", "{:03d}.jpg", render_marker_frames(0, 3), 0)
    trees.write_lines(root / "AUCoding/F077_T1.csv", ["1,1,12,99", "1,1,0,0", "2,1,1,1", "3,0,1,0"])
    report, items = import_tree(root)
    assert_array_equal(load_labels(items[2])["AU01"], [1, NAN, 0])
    assert {item.fold for item in items} == {None}
    assert "No folds were written" in report.format_text()


def test_import_database_aff_wild2_two_faces_share_video(copy_tree):
    root = copy_tree("aff-wild2")
    label_directory = root / "annotations/AU_Detection_Challenge/Train_Set"
    shutil.copy(label_directory / "video1.txt", label_directory / "video1_left.txt")
    (label_directory / "video1.txt").rename(label_directory / "video1_right.txt")
    left, right, *_ = import_tree(root)[1]
    assert (left.face, right.face, left.path) == ("left", "right", right.path)


def test_import_database_am_fed_unilateral_au_is_not_coded(copy_tree):
    root = copy_tree("am-fed")
    rows = ["Time,AU14,Unilateral_RAU14", "0.07,0,0", "0.2,0,100", "0.28,100,100"]
    trees.write_lines(root / "AU Labels/ab-0-label.csv", rows)
    assert_array_equal(load_labels(import_tree(root)[1][0])["AU14"][:5], [NAN, 0, 0, NAN, 1])


def test_import_database_lfs_pointers_raise(copy_tree):
    root = copy_tree("crema-d")
    for path in root.rglob("*.flv"):
        trees.write_lines(
            path, ["version https://git-lfs.github.com/spec/v1", "oid sha256:00", "size 9"]
        )
    with pytest.raises(InputError, match="LFS"):
        import_tree(root)


def test_import_database_invalid_arguments_write_nothing(copy_tree, tmp_path):
    root = copy_tree("bosphorus")
    report, _ = import_tree(root)
    report.manifest.write_text("edited")
    original_times = get_modification_times(tmp_path)
    for arguments, message in [
        (("bosphorus", root, report.manifest.parent), "exists already"),
        (("bosphorus", root, root / "out"), "inside the database"),
        (("bosphorus", root / "absent", tmp_path / "new"), "Cannot list"),
        (("disfa", root, tmp_path / "new"), "no file like ActionUnit_Labels"),
        (("fer2013", root, tmp_path / "new"), "choose from ck"),
    ]:
        with pytest.raises(InputError, match=message):
            import_database(*arguments)
    assert get_modification_times(tmp_path) == original_times
