import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from fera_dist.errors import InputError
from fera_dist.faces import compute_face_boxes, find_faces, register, register_aligned
from fera_dist.geometry import BROWS, IBUG68, OUTER_LIPS, transform_points, warp_grey
from tests.support.eye_landmarks import compute_eye_centres


@pytest.fixture(scope="module")
def landmarks(head_image):
    return find_faces(head_image)[0].landmarks


def test_register_transform_maps_source_to_registered_pixels(head_image, landmarks):
    x, y = landmarks[4, :2].round().astype(int)
    impulse_image = np.zeros_like(head_image)
    impulse_image[y, x] = 255
    pixels, transform = register(impulse_image, landmarks)
    centroid = [(pixels * index).sum() / pixels.sum() for index in np.indices(pixels.shape)[::-1]]
    assert_allclose(centroid, transform @ (x, y, 1), atol=0.1)
    registered_eyes = transform_points(compute_eye_centres(landmarks), transform)
    assert_allclose(registered_eyes, [[32, 32], [95, 32]], atol=4)


def test_register_rotated_and_enlarged_image_gives_same_face(head_image, landmarks):
    similarity = np.array([[1.6, -1.2, 250], [1.2, 1.6, 0]])
    inverse = np.linalg.inv(np.vstack([similarity, [0, 0, 1]]))[:2]
    warped_image = np.dstack([warp_grey(head_image, inverse, (600, 600))] * 3)
    actual, _ = register(warped_image, transform_points(landmarks[:, :2], similarity))
    expected, _ = register(head_image, landmarks)
    assert np.abs(actual - expected.astype(float)).mean() < 2


def test_register_narrow_face_keeps_brows_and_lips_inside(head_image, landmarks):
    narrow_landmarks = landmarks * (0.7, 1, 1)
    _, transform = register(head_image, narrow_landmarks)
    brows_and_lips = narrow_landmarks[[*BROWS.ravel(), *OUTER_LIPS], :2]
    registered_points = transform_points(brows_and_lips, transform)
    assert registered_points.min() > 0
    assert registered_points.max() < 127


def test_register_68_points_match_full_mesh(head_image, landmarks):
    sparse_landmarks = np.full_like(landmarks, np.nan)
    sparse_landmarks[IBUG68] = landmarks[IBUG68] * (1, 1, 0)
    actual, _ = register(head_image, sparse_landmarks)
    expected, _ = register(head_image, landmarks)
    assert_array_equal(actual, expected)

    top_left = sparse_landmarks[IBUG68, :2].min(axis=0)
    bottom_right = sparse_landmarks[IBUG68, :2].max(axis=0)
    expected_box = [*top_left, *(bottom_right - top_left)]
    assert_array_equal(compute_face_boxes(sparse_landmarks[None]), [expected_box])


@pytest.mark.parametrize("value", [0, np.nan])
def test_register_degenerate_landmarks_raises(head_image, value):
    with pytest.raises(InputError, match="check its landmarks"):
        register(head_image, np.full((468, 3), value))


def test_register_aligned_image_of_target_size_is_only_converted_to_greyscale(head_image):
    image = head_image[:128, :128]
    assert_array_equal(register_aligned(image)[0], Image.fromarray(image).convert("L"))


def test_register_other_size_covers_same_region(head_image, landmarks):
    large_face, _ = register(head_image, landmarks, size=256)
    downsampled_face = large_face.reshape(128, 2, 128, 2).mean(axis=(1, 3))
    assert np.abs(downsampled_face - register(head_image, landmarks)[0]).mean() < 0.6
    assert register_aligned(head_image, size=64)[0].shape == (64, 64)
