"""Real files are read without a false error. The tests use a sample of them, for speed."""

import csv

import pytest

from fera_dist.media import find_media, read_frames, scan


def read_csv_rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(("dataset", "step"), [("javanese", 24), ("grid", 2)])
def test_scan_real_video_frame_count_matches_labels(real_data_directory, dataset, step):
    directory = real_data_directory / dataset
    for row in read_csv_rows(directory / "manifest.csv")[::step]:
        timeline = scan(directory / row["path"])
        assert len(timeline) == len(read_csv_rows(directory / row["labels"]))
        assert not timeline.discontinuities.any()


def test_read_frames_real_video_returns_last_frames(real_data_directory):
    paths = find_media(real_data_directory / "clips", sequences=True)
    assert len(paths) == 5
    for path in paths:
        timeline = scan(path)
        assert len(list(read_frames(path, timeline, len(timeline) - 2))) == 2


def test_read_frames_real_photo_has_scanned_size(real_data_directory):
    paths = find_media(real_data_directory / "genki", sequences=True)
    assert len(paths) == 3000
    for path in paths[::30]:
        timeline = scan(path)
        assert next(read_frames(path, timeline)).shape == (timeline.height, timeline.width, 3)
