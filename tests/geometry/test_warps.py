import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import map_coordinates

from fera_dist.errors import InputError
from fera_dist.geometry import warp_colour, warp_grey

RANDOM_RGB = np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8)


def make_similarity(scale, angle, x, y):
    """Return the (2, 3) matrix that scales, rotates by `angle` radians and translates by (x, y)."""
    cosine = scale * np.cos(angle)
    sine = scale * np.sin(angle)
    return np.array([[cosine, -sine, x], [sine, cosine, y]])


def compute_source_coordinates(matrix, shape):
    """Return the source (rows, columns) to which `matrix` maps an output of `shape`."""
    rows, columns = np.indices(shape)
    return np.tensordot(matrix, [columns, rows, np.ones(shape)], 1)[::-1]


@pytest.mark.parametrize("translation", [(10, 5), (-30.3, 40.7), (500, -900)])
def test_warp_grey_and_warp_colour_upscaling_match_scipy(translation):
    matrix = make_similarity(0.9, 0.4, *translation)
    coordinates = compute_source_coordinates(matrix, (50, 70))
    grey = RANDOM_RGB[..., 0]
    expected = map_coordinates(grey, coordinates, float, order=1, mode="mirror")
    np.testing.assert_allclose(warp_grey(grey, matrix, (50, 70)), expected, atol=1.5)

    out = np.empty((50, 70, 3), np.float32)
    warp_colour(RANDOM_RGB, matrix, out, (-1, 1))
    for channel in range(3):
        source = RANDOM_RGB[..., channel]
        expected = map_coordinates(source, coordinates, float, order=1, mode="grid-constant")
        np.testing.assert_allclose(out[..., channel], expected / 127.5 - 1, atol=0.01)


def test_warp_grey_identity_matches_pillow_luma():
    expected = np.asarray(Image.fromarray(RANDOM_RGB).convert("L"))
    np.testing.assert_array_equal(warp_grey(RANDOM_RGB, np.eye(2, 3), (60, 80)), expected)


def test_warp_grey_downscaling_matches_pillow_resize():
    grey = RANDOM_RGB[..., 0]
    expected = np.asarray(Image.fromarray(grey).resize((32, 15), Image.BILINEAR), float)
    actual = warp_grey(grey, np.array([[2.5, 0, 0.75], [0, 4, 1.5]]), (15, 32))
    np.testing.assert_allclose(actual[1:-1, 1:-1], expected[1:-1, 1:-1], atol=1)


@pytest.mark.parametrize("level", [0, 77, 255])
def test_warp_grey_constant_image_stays_constant(level):
    image = np.full((9, 1, 3), level, np.uint8)
    assert (warp_grey(image, make_similarity(7.3, 1, 3, 3), (20, 20)) == level).all()


def test_warp_colour_downscaling_averages_blocks():
    out = np.empty((5, 6, 3), np.float32)
    warp_colour(RANDOM_RGB, make_similarity(4, 0, 21.5, 13.5), out, (0, 255))
    expected = RANDOM_RGB[12:32, 20:44].reshape(5, 4, 6, 4, 3).mean(axis=(1, 3))
    np.testing.assert_allclose(out, expected, atol=0.51)


@pytest.mark.parametrize("scale", [2.7, 5.2])
def test_warp_colour_downscaling_with_rotation_preserves_coordinates(scale):
    rows, columns = np.indices((250, 250), np.uint8)
    matrix = make_similarity(scale, 0.5, 120, 30)
    out = np.empty((20, 20, 3), np.float32)
    warp_colour(np.dstack([rows, columns, rows]), matrix, out, (0, 255))
    expected = compute_source_coordinates(matrix, (20, 20))
    np.testing.assert_allclose(out.transpose(2, 0, 1)[:2], expected, atol=0.51)


def test_warp_colour_crop_outside_image_is_black():
    out = np.ones((5, 6, 3), np.float32)
    warp_colour(RANDOM_RGB, make_similarity(4, 0, 900, -900), out, (-1, 1))
    assert (out == -1).all()


@pytest.mark.parametrize(
    ("image", "matrix"),
    [
        (RANDOM_RGB.astype(float), np.eye(2, 3)),
        (RANDOM_RGB[:0], np.eye(2, 3)),
        (RANDOM_RGB, np.eye(3)),
        (RANDOM_RGB, np.full((2, 3), np.nan)),
        (RANDOM_RGB, 1e6 * np.eye(2, 3)),
    ],
)
def test_warp_grey_invalid_input_raises_input_error(image, matrix):
    with pytest.raises(InputError):
        warp_grey(image, matrix, (8, 8))
