"""Detection, tracking and statuses, on images composed from one head."""

from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data

from fera_dist.errors import InputError
from fera_dist.faces import (
    STATUSES,
    WARMUP_FRAMES,
    Tracker,
    compute_face_boxes,
    find_faces,
    identify,
)
from fera_dist.faces import track as track_module
from fera_dist.faces import tracker as tracker_module
from fera_dist.faces.face import classify_face_status
from tests.support.eye_landmarks import compute_eye_centres

EYE_CENTRES = np.array([[78.5, 91.0], [121.5, 93.5]])  # in head_image


def get_statuses(faces):
    return [STATUSES[face.status] for face in faces]


@pytest.mark.parametrize(
    ("image_size", "head_box"),
    [
        ((480, 300), (100, 50, 200)),
        ((1920, 1080), (1500, 800, 135)),
        ((1920, 1080), (890, 470, 135)),
        ((3840, 2160), (700, 1500, 160)),
        ((300, 300), (-200, -250, 700)),
    ],
    ids=["typical", "small", "small-between-tiles", "small-in-4k", "close-up"],
)
def test_tracker_first_frame_finds_face_at_any_scale(draw_heads, image_size, head_box):
    (face,) = Tracker().push(draw_heads(head_box, size=image_size))
    left, top, side = head_box
    scale = side / 200
    assert STATUSES[face.status] == "ok"
    assert face.landmarks.dtype == np.float32
    expected_centres = EYE_CENTRES * scale + (left, top)
    assert_allclose(compute_eye_centres(face.landmarks), expected_centres, atol=3 * scale)


@pytest.mark.parametrize("image_name", ["coffee", "rocket", "chelsea", "colorwheel"])
def test_find_faces_other_objects_returns_no_faces(image_name):
    assert find_faces(getattr(data, image_name)()) == []


@pytest.mark.parametrize("shape", [(1, 1), (2, 3000), (40, 40)])
def test_find_faces_extreme_image_shape_returns_no_faces(shape):
    assert find_faces(np.zeros((*shape, 3), np.uint8)) == []


def test_find_faces_greyscale_array_raises(head_image):
    with pytest.raises(InputError, match="uint8 RGB"):
        find_faces(head_image[..., 0])


def test_tracker_started_at_warmup_is_bit_identical(draw_heads, monkeypatch):
    monkeypatch.setattr(tracker_module, "SEGMENT_FRAMES", 24)

    def draw_frame(index):
        head_boxes = []
        if index not in (30, 41):
            head_boxes.append((20 + index, 30 + index % 3, 200))
        if index > 19:
            head_boxes.append((300, 60, 160))
        return draw_heads(*head_boxes, size=(480, 300 if index < 55 else 320))

    def track_frames(first_frame):
        tracker = Tracker(first_frame)
        return {
            index: [
                (face.landmarks.tobytes(), face.confidence, face.status)
                for face in tracker.push(draw_frame(index))
            ]
            for index in range(first_frame, 60)
        }

    with ThreadPoolExecutor(1) as executor:  # another thread has separate networks
        expected = executor.submit(track_frames, 0).result()
    assert [len(expected[index]) for index in (0, 29, 30, 31, 59)] == [1, 2, 1, 2, 2]
    for segment_start in (24, 48):
        actual = track_frames(segment_start - WARMUP_FRAMES)
        assert all(actual[index] == expected[index] for index in range(segment_start, 60))


@pytest.mark.parametrize(
    "region",
    [np.s_[:, :], np.s_[60:175, 50:150], np.s_[118:180, 50:150], np.s_[75:108, 50:150]],
    ids=["image", "face", "mouth", "eyes"],
)
@pytest.mark.parametrize("colour", [0, (215, 175, 150)])
def test_tracker_occlusion_affects_only_occluded_frames(head_image, region, colour):
    occluded_image = head_image.copy()
    occluded_image[region] = colour
    tracker = Tracker()
    frames = [head_image, head_image, occluded_image, occluded_image, head_image]
    is_ok = ["ok" in get_statuses(tracker.push(rgb)) for rgb in frames]
    assert is_ok == [True, True, False, False, True]


def test_tracker_eye_outside_image_is_not_ok(draw_heads):
    tracker = Tracker()
    statuses_by_left = {
        left: get_statuses(tracker.push(draw_heads((left, 50, 200)))) for left in range(0, -150, -5)
    }
    assert all(statuses == ["ok"] for left, statuses in statuses_by_left.items() if left >= -55)
    assert all(statuses != ["ok"] for left, statuses in statuses_by_left.items() if left <= -80)


def test_face_status_large_yaw_is_turned_away(head_image):
    centre = (100, 100, 0)
    centred_landmarks = find_faces(head_image)[0].landmarks - centre
    for degrees, expected in ((30, "ok"), (70, "turned_away"), (-70, "turned_away")):
        cos = np.cos(np.radians(degrees))
        sin = np.sin(np.radians(degrees))
        landmarks = centred_landmarks @ [[cos, 0, -sin], [0, 1, 0], [sin, 0, cos]] + centre
        assert STATUSES[classify_face_status(landmarks, 200, 200, is_occluded=False)] == expected


def test_tracker_small_new_face_is_found(draw_heads):
    tracker = Tracker()
    primary_box = (100, 100, 400)
    tracker.push(draw_heads(primary_box, size=(1280, 720)))
    two_face_image = draw_heads(primary_box, (1100, 550, 90), size=(1280, 720))
    face_counts = [len(tracker.push(two_face_image)) for _ in range(48)]
    assert face_counts[-1] == 2


def test_tracker_face_passing_in_front_keeps_separate_id(draw_heads):
    tracker = Tracker()
    rows = []
    for tick, left in enumerate(range(-20, 440, 8)):
        for face in tracker.push(draw_heads((230, 50, 180), (left, 40, 220), size=(640, 300))):
            centre_x = compute_eye_centres(face.landmarks)[:, 0].mean()
            is_moving_face = abs(centre_x - (left + 110)) < 8
            rows.append((tick, compute_face_boxes(face.landmarks), is_moving_face))
    ticks, boxes, moving_mask = map(np.array, zip(*rows, strict=True))
    face_ids = identify(ticks, ticks / 25, boxes, "largest")
    assert moving_mask.sum() == 58
    assert_array_equal(face_ids, ~moving_mask)


def test_tracker_steady_face_runs_other_networks_every_eighth_frame(draw_heads, monkeypatch):
    tracker = Tracker()
    tracker.push(draw_heads((100, 50, 200)))
    spies = {}
    for module, name in (
        (track_module, "fit_attention_mesh"),
        (track_module, "fit_plain_mesh"),
        (tracker_module, "detect_faces"),
    ):
        spies[name] = Mock(wraps=getattr(module, name))
        monkeypatch.setattr(module, name, spies[name])
    for offset in range(32):
        tracker.push(draw_heads((100 + offset, 50, 200)))
    call_counts = {name: spy.call_count for name, spy in spies.items()}
    assert call_counts == {"fit_attention_mesh": 32, "fit_plain_mesh": 4, "detect_faces": 4}
