"""Feature extraction from a batch of faces that may contain several tracklets."""

from collections.abc import Sequence

import numpy as np

from fera_dist.features.feature import Feature
from fera_dist.tracks.face_batch import FaceBatch


def get_halo_frames(features: Sequence[Feature], stride: int) -> int:
    """Return the number of frames that `features` need before and after a range of frames.

    `stride` is the step in frames between the frames of a window.
    """
    return max((feature.temporal_radius for feature in features), default=0) * stride


def extract_features(
    feature: Feature,
    faces: FaceBatch,
    rows: np.ndarray,
    stride: int,
    discontinuities: Sequence[int] = (),
) -> np.ndarray:
    """Return the (len(rows), d) samples of `feature` at the indices `rows` of `faces`.

    `rows` is non-empty and ascending, and selects only usable faces. `faces` must include their
    halo (`get_halo_frames` for `stride`) wherever the clip has those frames. `discontinuities` are
    those of the clip. A temporal window never extends beyond its tracklet.
    """
    if not feature.is_temporal:
        return feature.extract(faces, rows, stride)

    sample_blocks = []
    output_indices = []
    for tracklet_rows in faces.table.find_tracklets(discontinuities):
        _, indices_in_tracklet, indices_in_rows = np.intersect1d(
            tracklet_rows, rows, assume_unique=True, return_indices=True
        )
        if len(indices_in_tracklet):
            tracklet = _select_faces(faces, tracklet_rows)
            sample_blocks.append(feature.extract(tracklet, indices_in_tracklet, stride))
            output_indices.append(indices_in_rows)
    if len(sample_blocks) == 1:
        return sample_blocks[0]
    return np.concatenate(sample_blocks)[np.argsort(np.concatenate(output_indices))]


def _select_faces(faces: FaceBatch, rows: np.ndarray) -> FaceBatch:
    """Return the ascending `rows` of `faces`, without copying pixels if they are contiguous."""
    start = rows[0]
    stop = rows[-1] + 1
    if stop - start == len(rows):
        return faces[start:stop]
    return faces[rows]
