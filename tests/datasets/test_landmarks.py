"""Landmark tables, including OpenFace's."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fera_dist.datasets import read_landmarks
from fera_dist.errors import InputError
from fera_dist.geometry import IBUG68
from tests.support.label_files import write_landmark_table


def test_read_landmarks_mesh_points_fill_only_their_frame(tmp_path):
    points = np.random.default_rng(0).uniform(-9, 500, (468, 3)).astype(np.float32)
    path = write_landmark_table(tmp_path, ["frame"], "xyz", 468, [[2, *points.T.flat], [0]])
    landmarks = read_landmarks(path, 4)
    assert landmarks.dtype == np.float32
    assert_array_equal(landmarks[2], points)
    assert np.isnan(landmarks[[0, 1, 3]]).all()


def test_read_landmarks_openface_file_counts_from_one_and_ignores_millimetres(tmp_path):
    leading_columns = ["frame", "face_id", "timestamp", "confidence", "success"]
    rows = [[1, 0, 0, 0.9, 1, *range(340)], [2, 0, 0.04, 0.1, 0, *range(340)]]
    landmarks = read_landmarks(
        write_landmark_table(tmp_path, leading_columns, "xyXYZ", 68, rows), 2
    )
    assert_array_equal(landmarks[0, IBUG68], np.c_[0:68, 68:136, np.zeros(68)])
    assert np.isfinite(landmarks).sum() == 68 * 3
    with pytest.raises(InputError, match="found 0 coordinate columns"):
        read_landmarks(write_landmark_table(tmp_path, leading_columns, "XYZ", 68, []), 2)


@pytest.mark.parametrize(
    ("point_count", "rows", "message"),
    [
        (66, [[0]], "68 or 468 points"),
        (68, [[1, *range(136)]], "count from 1"),
        (68, [[3, *range(136)]], "past the end"),
        (68, [[0, *range(100)]], "line 2: some coordinates are missing"),
        (68, [[0, "inf", *range(135)]], "column x_0: 'inf'"),
        (68, [], "no rows"),
    ],
)
def test_read_landmarks_invalid_table_raises(point_count, rows, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_landmarks(write_landmark_table(tmp_path, ["frame"], "xy", point_count, rows), 3)
