"""Histogram extraction: independence of chunk and segment boundaries, and misalignment."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.svm import SVC

from fera_dist.descriptors import compute_histograms
from fera_dist.faces import SEGMENT_FRAMES, register_aligned
from fera_dist.features import extract_features, get_halo_frames, make_feature
from fera_dist.features.histogram import Misalignment
from fera_dist.kernels import compute_pairwise
from fera_dist.media import read_frames, scan
from fera_dist.tracks.face_batch import NO_FACE, OK, FaceBatch, FaceTable
from tests.support import array_datasets

FRAME_COUNT = 50
NO_FACE_FRAMES = [20, 21, 25]
DISCONTINUITY = 37
TRACKLETS = [range(20), range(22, 25), range(26, DISCONTINUITY), range(DISCONTINUITY, FRAME_COUNT)]


@pytest.fixture(scope="module")
def faces():
    """A batch of random 32 x 32 faces, one per frame except at NO_FACE_FRAMES."""
    frames = np.arange(FRAME_COUNT)
    status = np.where(np.isin(frames, NO_FACE_FRAMES), NO_FACE, OK)
    boxes = np.tile([0.0, 0, 32, 32], (FRAME_COUNT, 1))
    table = FaceTable(frames, status, np.ones(FRAME_COUNT), boxes)
    pixels = np.random.default_rng(0).integers(0, 256, (FRAME_COUNT, 32, 32), np.uint8)
    return FaceBatch(table, np.zeros((FRAME_COUNT, 468, 3)), pixels, np.zeros((FRAME_COUNT, 2, 3)))


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("misalign", [{}, {"rotation": 7, "shift": 1}])
@pytest.mark.parametrize("kind", ["lbp", "lbp-top", "lgbp-top"])
def test_extract_features_in_chunks_matches_whole_clip(faces, kind, misalign, stride):
    feature = make_feature({"kind": kind, "misalign": misalign})
    usable_rows = np.setdiff1d(range(FRAME_COUNT), NO_FACE_FRAMES)
    halo_frames = get_halo_frames([feature], stride)
    expected = extract_features(feature, faces, usable_rows, stride, [DISCONTINUITY])
    if not misalign:
        tracklet_histograms = [
            compute_histograms(faces.pixels[tracklet], feature.descriptor, None, stride)
            for tracklet in TRACKLETS
        ]
        assert_array_equal(expected, np.concatenate(tracklet_histograms))
    for chunk_size in (1, 7):
        for start in range(0, len(usable_rows), chunk_size):
            rows = usable_rows[start : start + chunk_size]
            first_row = max(rows[0] - halo_frames, 0)
            chunk = faces[first_row : rows[-1] + halo_frames + 1]
            actual = extract_features(feature, chunk, rows - first_row, stride, [DISCONTINUITY])
            assert_array_equal(actual, expected[start : start + chunk_size])


def compute_perturbed_centroids(**deviations):
    """Return the centroids of 400 perturbed images of a blob 16 pixels right of the centre.

    Each is a complex number x + iy, relative to the centre. `deviations` go to `Misalignment`.
    """
    y, x = np.mgrid[:65, :65]
    blob = 255 * np.exp(-((x - 48) ** 2 + (y - 32) ** 2) / 8)
    frames = np.tile(blob, (400, 1, 1)).astype(np.uint8)
    perturbed = Misalignment(**deviations).perturb_frames(frames, np.random.default_rng(0))
    positions = x - 32 + 1j * (y - 32)
    return (perturbed * positions).sum(axis=(1, 2)) / perturbed.sum(axis=(1, 2))


def test_perturb_frames_each_setting_gives_its_standard_deviation():
    rotated = compute_perturbed_centroids(rotation=7)
    assert np.degrees(np.angle(rotated)).std() == pytest.approx(7, rel=0.1)
    assert_allclose(abs(rotated), 16, atol=0.1)
    scaled = compute_perturbed_centroids(zoom=0.05)
    assert np.log(abs(scaled)).std() == pytest.approx(0.05, rel=0.1)
    shifted = compute_perturbed_centroids(shift=2)
    assert [shifted.real.std(), shifted.imag.std()] == pytest.approx([2, 2], rel=0.1)


def test_extract_features_misaligned_window_leaves_first_frame_unchanged(faces, monkeypatch):
    monkeypatch.setattr(Misalignment, "perturb_frames", lambda self, frames, rng: 255 - frames)
    feature = make_feature({"kind": "lbp-top", "window": 5, "misalign": {"rotation": 3}})
    window = np.concatenate([faces.pixels[8:9], 255 - faces.pixels[9:13]])
    expected = compute_histograms(window, feature.descriptor)[2:3]
    assert_array_equal(extract_features(feature, faces, np.array([10]), 1), expected)


def test_run_clips_longer_than_a_segment_match_unsegmented_reference(tmp_path):
    clips = array_datasets.make_clips("ab", 1, SEGMENT_FRAMES + 9)
    clips += array_datasets.make_clips("c", 1, SEGMENT_FRAMES + 1)
    manifest = array_datasets.write_dataset(tmp_path / "dataset", clips)
    feature = {"kind": "lbp-top", "kernel": "intersection"}
    overrides = {"features": [feature], "targets": ["AU12"], "tol": 1e-8, "train": manifest}
    config = array_datasets.PINNED_SETTINGS | overrides
    table = array_datasets.run_experiment(tmp_path / "out", config, tmp_path / "store").join_clips(
        clips
    )

    histograms = []
    for clip in clips:
        path = manifest.parent / clip.name
        pixels = np.stack([register_aligned(rgb, 32)[0] for rgb in read_frames(path, scan(path))])
        histograms.append(compute_histograms(pixels, make_feature(feature).descriptor))
    kernel = compute_pairwise(np.concatenate(histograms), None, "intersection")
    train_mask = (table.subject != "c").to_numpy()
    train_kernel = kernel[train_mask][:, train_mask]
    scale = train_kernel.diagonal().mean() - train_kernel.mean()
    svm = SVC(kernel="precomputed", class_weight="balanced", tol=1e-6)
    svm.fit(train_kernel / scale, table.AU12[train_mask])
    expected = svm.decision_function(kernel[~train_mask][:, train_mask] / scale)
    assert_allclose(table.AU12_score[~train_mask], expected, atol=2e-3)
