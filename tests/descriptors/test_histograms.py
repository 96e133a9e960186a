from typing import get_args

import numpy as np
import pytest

from fera_dist.descriptors import Bank, Bins, Descriptor, compute_histograms
from fera_dist.errors import InputError
from tests.support import reference_descriptors as reference


def generate_frames(*shape, level_count=256):
    """Return random uint8 frames of `shape`. A small `level_count` gives many ties."""
    return np.random.default_rng(shape).integers(0, level_count, shape, np.uint8)


@pytest.mark.parametrize("bins", get_args(Bins))
def test_compute_histograms_lbp_every_binning_matches_reference(bins):
    frames = generate_frames(2, 21, 37, level_count=4)
    expected = reference.compute_histograms(frames[None], bins=bins)
    actual = compute_histograms(frames, Descriptor(bins=bins))
    np.testing.assert_allclose(actual, expected, rtol=1e-7)


@pytest.mark.parametrize(
    ("shape", "grid"), [((3, 3), 1), ((4, 4), 4), ((9, 70), 2), ((40, 33), 3), ((23, 19), 6)]
)
def test_compute_histograms_lbp_irregular_sizes_matches_reference(shape, grid):
    frames = generate_frames(1, *shape, level_count=5)
    expected = reference.compute_histograms(frames[None], grid=grid)
    np.testing.assert_array_equal(compute_histograms(frames, Descriptor(grid=grid)), expected)


@pytest.mark.parametrize(
    ("frame_count", "window", "stride"),
    [(8, 5, 1), (5, 5, 1), (3, 5, 1), (1, 5, 1), (12, 5, 2), (6, 5, 2), (6, 3, 1), (9, 7, 1)],
)
def test_compute_histograms_lbp_top_matches_reference(frame_count, window, stride):
    frames = generate_frames(frame_count, 9, 18, level_count=4)
    expected = reference.compute_histograms(frames[None], window, stride=stride)
    actual = compute_histograms(frames, Descriptor(window=window), stride=stride)
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    ("bank", "window", "frame_count"),
    [
        (Bank(), 1, 2),
        (Bank(), 5, 6),
        (Bank((1.1,), 8, 2.5), 1, 1),
        (Bank((1.1, 0.7), 5), 1, 1),
        (Bank((2.0,), 1), 3, 3),
    ],
)
def test_compute_histograms_gabor_bank_matches_direct_convolution(bank, window, frame_count):
    frames = generate_frames(frame_count, 12, 19)
    expected = reference.compute_histograms(reference.compute_magnitudes(frames, bank), window)
    actual = compute_histograms(frames, Descriptor(bank, window))
    # float32 can reverse the order of two nearly equal magnitudes.
    assert abs(actual - expected).sum() < 1e-3 * expected.sum()


def test_compute_histograms_without_bins_counts_levels():
    frames = generate_frames(2, 20, 24)
    magnitudes = reference.compute_magnitudes(frames, Bank())
    for bank, images in ((None, frames[None]), (Bank(), magnitudes)):
        # (filter, frame, block row, y, block column, x) to (frame, filter, block, pixel).
        blocks = images.reshape(-1, 2, 2, 10, 2, 12).transpose(1, 0, 2, 4, 3, 5).reshape(-1, 120)
        expected = [np.bincount(block.clip(0, 255).astype(int), minlength=256) for block in blocks]
        actual = compute_histograms(frames, Descriptor(bank, grid=2, bins=None)).reshape(-1, 256)
        assert abs(actual - np.array(expected)).sum() <= 4


@pytest.mark.parametrize("level", [0, 77, 255])
def test_compute_histograms_constant_image_has_one_code(level):
    counts = compute_histograms(np.full((5, 128, 128), level, np.uint8), Descriptor(Bank(), 5))
    assert counts.shape == (5, 50976)
    assert counts.dtype == np.uint16
    counts = counts.reshape(-1, 59)
    assert counts[:, 57].sum() == counts.sum() == 5 * 3 * 18 * 3 * 126 * 126


@pytest.mark.parametrize("stride", [1, 3])
def test_compute_histograms_subset_of_frames_matches_full_sequence(stride):
    frames = generate_frames(600, 8, 8)
    descriptor = Descriptor(Bank((2.0,), 2), 5, grid=2)
    expected = compute_histograms(frames, descriptor, stride=stride)

    frame_indices = np.array([599, 0, 511, 512, 7, 7])
    subset = compute_histograms(frames, descriptor, frame_indices, stride)
    np.testing.assert_array_equal(subset, expected[frame_indices])

    margin = 2 * stride
    chunk = compute_histograms(frames[100 - margin : 200 + margin], descriptor, stride=stride)
    np.testing.assert_array_equal(chunk[margin:-margin], expected[100:200])


def test_compute_histograms_counts_above_uint16_returns_uint32():
    counts = compute_histograms(np.zeros((5, 160, 160), np.uint8), Descriptor(window=5, grid=1))
    assert counts.dtype == np.uint32
    assert counts.max() == 3 * 158 * 158


def test_compute_histograms_no_frames_returns_empty_array():
    counts = compute_histograms(np.zeros((0, 16, 16), np.uint8), Descriptor(window=5))
    assert counts.shape == (0, 2832)


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: compute_histograms(np.zeros((8, 8), np.uint8), Descriptor()), "shape"),
        (lambda: compute_histograms(np.zeros((1, 8, 8)), Descriptor()), "float64"),
        (lambda: compute_histograms(generate_frames(1, 2, 8), Descriptor()), "too small"),
        (lambda: Descriptor(window=4), "odd"),
        (lambda: Descriptor(bins="even"), "uniform"),
        (lambda: Bank((1e-9,)), "out of range"),
    ],
)
def test_compute_histograms_invalid_input_raises_input_error(invalid_call, message):
    with pytest.raises(InputError, match=message):
        invalid_call()


@pytest.mark.parametrize("bins", [*get_args(Bins), None])
@pytest.mark.parametrize(("bank", "grid"), [(None, 3), (Bank((1.5, 0.9)), 4)])
def test_compute_histograms_mirror_adds_histograms_of_reflected_image(bins, bank, grid):
    frames = generate_frames(6, 14, 24)
    window = 5 if bins else 1
    unmirrored = Descriptor(bank, window, grid, bins)
    original = compute_histograms(frames, unmirrored)
    reflected = compute_histograms(frames[:, :, ::-1], unmirrored)
    expected = (original + reflected).reshape(6, *unmirrored.axes)[:, :, :, :, :2].reshape(6, -1)
    actual = compute_histograms(frames, Descriptor(bank, window, grid, bins, mirror=True))
    assert abs(actual - expected.astype(float)).sum() <= 1e-4 * expected.sum()
