"""Tracklet linking and face id assignment, on generated boxes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fera_dist.errors import InputError
from fera_dist.faces import Identities, find_runs, identify

FRAME_RATE = 25


def build_clip(*tracklets):
    """Return the ticks, boxes and tracklet indices of stationary `tracklets`.

    Each is (start tick, stop tick, x, size).
    """
    rows = sorted(
        (tick, x, 100, size, size, index)
        for index, (start, stop, x, size) in enumerate(tracklets)
        for tick in range(start, stop)
    )
    table = np.array(rows)
    return table[:, 0], table[:, 1:5].astype(float), table[:, 5]


def identify_tracklets(*tracklets, rule="largest"):
    """Return the one face id of each of `tracklets`, which are as for `build_clip`."""
    ticks, boxes, tracklet_indices = build_clip(*tracklets)
    face_ids = identify(ticks, ticks / FRAME_RATE, boxes, rule)
    return [np.unique(face_ids[tracklet_indices == i]).item() for i in range(len(tracklets))]


def generate_random_walks():
    """Return the ticks and boxes of four moving faces, each missing from a fifth of 400 frames."""
    rng = np.random.default_rng(0)
    positions = rng.uniform(0, 300, (4, 2)) + rng.normal(0, 6, (400, 4, 2)).cumsum(axis=0)
    ticks, subject_indices = np.nonzero(rng.random((400, 4)) < 0.8)
    return ticks, np.c_[positions[ticks, subject_indices], np.full((len(ticks), 2), 60)]


def assert_same_partition(actual_ids, expected_ids):
    assert_array_equal(actual_ids[:, None] == actual_ids, expected_ids[:, None] == expected_ids)


def assert_unique_per_frame(ticks, ids):
    assert len(set(zip(ticks, ids, strict=True))) == len(ticks)


def test_find_runs_gap_or_displacement_ends_tracklet():
    tracklets = [(0, 5, 0, 80), (2, 9, 200, 80), (6, 8, 0, 80), (8, 10, 70, 80)]
    ticks, boxes, expected_ids = build_clip(*tracklets)
    assert_array_equal(find_runs(ticks, boxes), expected_ids)


def test_find_runs_chunk_matches_whole_clip():
    ticks, boxes = generate_random_walks()
    clip_ids = find_runs(ticks, boxes)
    in_chunk = (ticks >= 100) & (ticks < 200)
    chunk_ids = find_runs(ticks[in_chunk], boxes[in_chunk])
    assert_same_partition(chunk_ids, clip_ids[in_chunk])
    assert_unique_per_frame(ticks, clip_ids)


def test_identities_push_frame_by_frame_matches_identify():
    ticks, boxes = generate_random_walks()
    identities = Identities()
    online_ids = np.concatenate(
        [identities.push(tick, tick / FRAME_RATE, boxes[ticks == tick]) for tick in range(400)]
    )
    clip_ids = identify(ticks, ticks / FRAME_RATE, boxes, "left")
    assert_same_partition(online_ids, clip_ids)
    assert_unique_per_frame(ticks, clip_ids)


@pytest.mark.parametrize(
    ("tracklets", "expected_ids"),
    [
        ([(0, 50, 0, 80), (55, 99, 20, 80)], [0, 0]),
        ([(0, 50, 0, 80), (200, 250, 400, 100), (400, 450, 0, 80)], [0, 0, 0]),
        ([(0, 50, 0, 80), (52, 58, 300, 80), (60, 99, 0, 80)], [0, 1, 0]),
        ([(0, 50, 0, 80), (90, 95, 90, 80), (99, 150, 0, 80)], [0, 1, 0]),
        ([(0, 99, 0, 80), (200, 210, 300, 80), (212, 300, 0, 80)], [0, 1, 0]),
        ([(0, 50, 0, 90), (0, 40, 300, 80), (500, 550, 300, 80), (520, 550, 0, 90)], [0, 1, 1, 0]),
        ([(0, 50, 0, 80), (55, 60, 20, 30)], [0, 1]),
        ([(0, 50, 0, 82), (0, 50, 90, 80), (60, 70, 45, 80)], [0, 1, 2]),
    ],
    ids=[
        "short-gap",
        "single-subject-reappears-elsewhere",
        "bystander-during-gap",
        "neighbour-during-gap",
        "bystander-found-in-second-pass",
        "two-subjects-reappear-at-same-positions",
        "smaller-face-at-same-position",
        "equidistant-from-two-absent-subjects",
    ],
)
def test_identify_reappearing_face_gets_expected_id(tracklets, expected_ids):
    assert identify_tracklets(*tracklets) == expected_ids


@pytest.mark.parametrize(
    ("rule", "expected_ids"),
    [("largest", [1, 0, 2, 3, 4]), ("left", [0, 1, 2, 3, 4]), ("right", [1, 2, 0, 3, 4])],
)
def test_identify_brief_face_is_never_primary(rule, expected_ids):
    long_tracklets = [(0, 99, 300, 80), (1, 80, 500, 90), (2, 99, 700, 70)]
    brief_tracklets = [(10, 14, 0, 200), (20, 24, 900, 200)]
    assert identify_tracklets(*long_tracklets, *brief_tracklets, rule=rule) == expected_ids


def test_identify_nan_box_gets_no_id():
    ticks, boxes, _ = build_clip((0, 3, 0, 80))
    boxes[1] = np.nan
    assert find_runs(ticks, boxes).tolist() == [0, 1, 2]
    assert identify(ticks, ticks / FRAME_RATE, boxes, "left").tolist() == [0, -1, 0]


def test_identify_no_rows_returns_empty_array():
    ticks, boxes, _ = build_clip((0, 3, 0, 80))
    assert identify(ticks[:0], ticks[:0], boxes[:0], "left").size == 0


def test_find_runs_descending_ticks_raises():
    ticks, boxes, _ = build_clip((0, 3, 0, 80))
    with pytest.raises(InputError, match="ascending order"):
        find_runs(ticks[::-1], boxes)


def test_identify_unknown_rule_raises():
    ticks, boxes, _ = build_clip((0, 3, 0, 80))
    with pytest.raises(InputError, match="largest, left, right"):
        identify(ticks, ticks, boxes, "middle")
