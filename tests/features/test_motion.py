"""The `motion` feature, on meshes whose motion is known."""

import numpy as np
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from fera_dist.features import extract_features, make_feature
from fera_dist.geometry import IBUG68
from fera_dist.tracks.face_batch import OK, FaceBatch, FaceTable

FRAME_COUNT = 9
NOISE_FLOOR = 1e-3
MESH = np.random.default_rng(0).normal(size=(468, 3)) * 40


def compute_speeds(meshes):
    """Return the (FRAME_COUNT, 22) speeds of `meshes`, with the feature's logarithm undone."""
    frames = np.arange(FRAME_COUNT)
    boxes = np.ones((FRAME_COUNT, 4))
    table = FaceTable(frames, np.full(FRAME_COUNT, OK), np.ones(FRAME_COUNT), boxes)
    pixels = np.zeros((FRAME_COUNT, 8, 8), np.uint8)
    faces = FaceBatch(table, np.array(meshes), pixels, np.zeros((FRAME_COUNT, 2, 3)))
    return np.exp(extract_features(make_feature("motion"), faces, frames, 1)) - NOISE_FLOOR


def test_motion_translating_head_has_only_translation_speed():
    eye_distance = np.linalg.norm(MESH[IBUG68[45]] - MESH[IBUG68[36]])
    expected = np.zeros((FRAME_COUNT, 22))
    expected[:, 3:5] = np.array([3, 2]) / eye_distance
    meshes = [MESH + frame * np.array([3, -2, 0]) for frame in range(FRAME_COUNT)]
    assert_allclose(compute_speeds(meshes), expected, atol=1e-6)


def test_motion_rotating_head_has_no_region_speed():
    rotations = [Rotation.from_rotvec([0, 0, 0.02 * frame]) for frame in range(FRAME_COUNT)]
    speeds = compute_speeds([rotation.apply(MESH) for rotation in rotations])
    assert_allclose(np.sort(speeds[:, :3]), [[0, 0, 0.02]] * FRAME_COUNT, atol=1e-5)
    assert_allclose(speeds[:, 5:], 0, atol=1e-6)


def test_motion_dropping_lower_lip_is_fastest_at_any_scale():
    meshes = np.tile(MESH, (FRAME_COUNT, 1, 1))
    meshes[:, np.array(IBUG68)[56:59], 1] += np.arange(FRAME_COUNT)[:, None]
    lower_lip_vertical_column = 6 + 2 * 5 + 1
    speeds = compute_speeds(meshes)
    assert set(speeds.argmax(axis=1)) == {lower_lip_vertical_column}
    assert_allclose(compute_speeds(3 * meshes), speeds, atol=1e-6)
