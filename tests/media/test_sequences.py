"""Read, hash and find image sequences."""

import os
import shutil
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageFile

from fera_dist.errors import MediaError
from fera_dist.media import (
    Timeline,
    find_media,
    get_media_kind,
    hash_content,
    hash_file_status,
    read_frames,
    scan,
)
from tests.support.video_clips import decode_frame_numbers, read_frame_numbers, render_frame


def write_sequence(directory, names, size=(160, 96)):
    """Write images that encode their index in `names`, and return `directory`."""
    directory.mkdir(parents=True, exist_ok=True)
    for index, name in enumerate(names):
        Image.fromarray(render_frame(index, *size)).save(directory / name)
    return directory


@pytest.mark.parametrize(
    "pattern", ["{}.png", "S005_001_{:08}.png", "кадр ({}).JPG", "f{}_cam2.bmp", "{0}_{0}00ms.png"]
)
def test_scan_sequence_sorts_numerically_and_ignores_other_files(tmp_path, pattern):
    names = [pattern.format(number) for number in range(1, 13)]
    directory = write_sequence(tmp_path / "a.mp4", names)
    for name in (".DS_Store", f"._{names[0]}", "Thumbs.db", "notes.txt"):
        (directory / name).write_text("x")
    timeline = scan(directory, fps=20)
    assert get_media_kind(directory) == "sequence"
    assert timeline.rate == 20
    assert read_frame_numbers(directory) == list(range(12))
    np.testing.assert_allclose(timeline.timestamps, np.arange(12) / 20)
    assert decode_frame_numbers(read_frames(directory, timeline, 8, 11)) == [8, 9, 10]


def test_scan_sequence_without_fps_has_nan_timestamps(tmp_path):
    write_sequence(tmp_path, ["1.png", "2.png"])
    timeline = Timeline.from_arrays(scan(tmp_path).to_arrays())
    assert timeline.rate is None
    assert np.isnan(timeline.timestamps).tolist() == [True, True]
    with pytest.raises(MediaError, match="above 0"):
        scan(tmp_path, fps=0)


def test_scan_sequence_decodes_no_image(tmp_path, monkeypatch):
    write_sequence(tmp_path, ["1.png", "2.jpg"])
    monkeypatch.setattr(ImageFile.ImageFile, "load", None)
    assert len(scan(tmp_path)) == 2


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("f1.png f2.png f4.png", r"gap: f2\.png is followed by f4\.png"),
        ("f1.png f01.png f2.png", "number 1 twice"),
        ("f1.png f1.jpg f2.png", "number 1 twice"),
        ("s1_1.png s1_2.png s1_3.png s2_1.png", "number 1 twice"),
        ("s1_1.png s1_2.png s2_3.png s2_4.png x.png", r"x\.png is not named like"),
        ("a.png a.jpg", "without numbers"),
        ("", "without images"),
    ],
)
def test_scan_directory_with_invalid_names_raises(tmp_path, names, message):
    write_sequence(tmp_path, names.split())
    with pytest.raises(MediaError, match=message):
        scan(tmp_path)


@settings(derandomize=True, deadline=None, database=None, max_examples=30)
@given(
    first_number=st.integers(0, 1000),
    offsets=st.sets(st.integers(0, 4), min_size=1),
    digit_count=st.integers(1, 4),
)
def test_scan_any_numbering_is_sorted_or_reports_gap(
    tmp_path_factory, first_number, offsets, digit_count
):
    names = [f"v2_{first_number + offset:0{digit_count}}.png" for offset in sorted(offsets)]
    directory = write_sequence(tmp_path_factory.mktemp("sequence"), names, (20, 12))
    is_consecutive = max(offsets) - min(offsets) < len(offsets)
    if is_consecutive:
        assert read_frame_numbers(directory) == list(range(len(names)))
    else:
        with pytest.raises(MediaError, match="gap"):
            scan(directory)


def test_scan_sequence_with_size_change_has_discontinuity(tmp_path):
    write_sequence(tmp_path, ["1.png", "2.png"], (80, 48))
    write_sequence(tmp_path, ["3.png", "4.png"])
    timeline = scan(tmp_path)
    assert timeline.discontinuities.tolist() == [False, False, True, False]
    assert {frame.shape for frame in read_frames(tmp_path, timeline)} == {(96, 160, 3)}


def test_hash_content_sequence_depends_on_content_and_order_but_not_names(tmp_path):
    original = write_sequence(tmp_path / "original", ["9.png", "10.png"])
    renamed = write_sequence(tmp_path / "renamed", ["a1.png", "a2.png"])
    swapped = write_sequence(tmp_path / "swapped", ["10.png", "9.png"])
    assert hash_content(original) == hash_content(renamed) != hash_content(swapped)
    assert hash_content(original / "9.png") == hash_content(swapped / "10.png")
    assert hash_content(original / "9.png") != hash_content(original / "10.png")


def test_hash_file_status_modified_image_changes_hash(tmp_path):
    write_sequence(tmp_path, ["1.png", "2.png"])
    image_path = tmp_path / "2.png"
    sequence_hash = hash_file_status(tmp_path)
    image_hash = hash_file_status(image_path)
    assert hash_file_status(tmp_path) == sequence_hash
    assert hash_file_status(image_path) == image_hash
    os.utime(image_path, (1, 1))
    assert hash_file_status(tmp_path) != sequence_hash
    assert hash_file_status(image_path) != image_hash


def test_find_media_nested_directories_lists_visible_media_in_natural_order(tmp_path):
    write_sequence(tmp_path / "take10", ["f1.png", "f2.png"])
    write_sequence(tmp_path / "take2", ["p1.jpg"], (80, 48))
    write_sequence(tmp_path / "take2", ["p2.jpg"])
    write_sequence(tmp_path / "photos", ["ann.jpg", "Bo.jpg"])
    shutil.copytree(tmp_path / "photos", tmp_path / ".cache")
    for name in ("clip10.mp4", "Clip9.MOV", "._clip10.mp4", "notes.txt", "take10/whole.avi"):
        (tmp_path / name).touch()
    with suppress(OSError):
        (tmp_path / "photos" / "loop").symlink_to(tmp_path)

    def list_relative_paths(sequences):
        paths = find_media(tmp_path, sequences)
        return " ".join(path.relative_to(tmp_path).as_posix() for path in paths)

    prefix = "Clip9.MOV clip10.mp4 photos/ann.jpg photos/Bo.jpg take2/p1.jpg take2/p2.jpg"
    assert list_relative_paths(True) == f"{prefix} take10 take10/whole.avi"
    assert list_relative_paths(False) == f"{prefix} take10/f1.png take10/f2.png take10/whole.avi"
