"""Face ids for a whole clip, in which the primary face has id 0."""

import numpy as np

from fera_dist.errors import InputError
from fera_dist.faces.identities import Identities
from fera_dist.faces.tracklets import find_runs

# To be selected by a rule, a face must appear in this fraction of the frames of the most frequent
# face. It is higher for "largest", because a passer-by near the camera has the largest face.
_MIN_FRAME_FRACTION = {"largest": 0.25, "left": 0.1, "right": 0.1}
# It must also appear in this many frames, or in half of those of the most frequent face.
_MIN_FRAME_COUNT = 15
# The ratio of side lengths from which size does not tell whose face is labelled. An infant's face
# is about 0.7 of an adult's at the same distance.
SIMILAR_SIZE_RATIO = 0.6


def identify(ticks: np.ndarray, seconds: np.ndarray, boxes: np.ndarray, rule: str) -> np.ndarray:
    """Return the `face_id` of each row of a whole clip, or -1 for a box with NaN.

    `ticks` and `boxes` are as for `find_runs`, and `seconds` holds their (n,) times. Id 0 is the
    face that `rule` selects ("largest", "left" or "right") by its median over the clip, ignoring
    faces that appear only briefly. The other ids are in order of appearance.

    >>> boxes = np.array([[0, 0, 50, 50], [200, 0, 80, 80]] * 2)
    >>> identify(np.array([0, 0, 1, 1]), np.array([0, 0, 0.04, 0.04]), boxes, "largest")
    array([1, 0, 1, 0])
    """
    if rule not in _MIN_FRAME_FRACTION:
        valid_rules = ", ".join(_MIN_FRAME_FRACTION)
        raise InputError(f"Cannot choose a face by {rule!r}; use one of {valid_rules}.")
    ticks = np.asarray(ticks)
    boxes = np.asarray(boxes, float)
    tracklet_ids = find_runs(ticks, boxes)
    face_ids = np.full(len(tracklet_ids), -1, np.int64)
    rows = np.flatnonzero(np.isfinite(boxes).all(axis=1))
    if not len(rows):
        return face_ids

    appearance_ids = _assign_ids_by_appearance(
        ticks[rows], np.asarray(seconds)[rows], boxes[rows], tracklet_ids[rows]
    )
    scores = _score_candidates(appearance_ids, boxes[rows], rule)
    primary_id = max(scores, key=scores.__getitem__)
    # Moving the primary face to id 0 shifts the ids before it up by one.
    shifted_ids = appearance_ids + (appearance_ids < primary_id)
    face_ids[rows] = np.where(appearance_ids == primary_id, 0, shifted_ids)
    return face_ids


def has_similar_face(face_ids: np.ndarray, boxes: np.ndarray) -> bool:
    """Return whether the second largest face of a clip is nearly as large as the largest.

    `face_ids` and the (n, 4) `boxes` are as for `identify`. Faces that appear briefly are ignored.

    >>> boxes = np.array([[0, 0, 80, 80], [200, 0, 70, 70], [200, 0, 30, 30]])
    >>> has_similar_face(np.arange(2), boxes[[0, 1]]), has_similar_face(np.arange(2), boxes[[0, 2]])
    (True, False)
    """
    if not (face_ids > 0).any():
        return False
    has_id = face_ids >= 0
    areas = sorted(_score_candidates(face_ids[has_id], boxes[has_id], "largest").values())
    return len(areas) > 1 and areas[-2] >= SIMILAR_SIZE_RATIO**2 * areas[-1]


def _assign_ids_by_appearance(
    ticks: np.ndarray, seconds: np.ndarray, boxes: np.ndarray, tracklet_ids: np.ndarray
) -> np.ndarray:
    """Return an id for each of the finite (n, 4) `boxes`, in order of appearance.

    `ticks`, `seconds` and `tracklet_ids` are (n,). Only the frames in which a tracklet starts or
    ends are processed.
    """
    first_rows = np.unique(tracklet_ids, return_index=True)[1]
    last_rows = len(tracklet_ids) - 1 - np.unique(tracklet_ids[::-1], return_index=True)[1]
    boundary_ticks = np.unique(ticks[np.concatenate([first_rows, last_rows])])
    starts = np.searchsorted(ticks, boundary_ticks)
    stops = np.searchsorted(ticks, boundary_ticks, side="right")
    id_by_tracklet = np.zeros(tracklet_ids.max() + 1, np.int64)
    # The first pass assumes a single subject. If it finds a second, any earlier face that was
    # matched under that assumption may be the second subject's, so the pass is repeated without it.
    for identities in (Identities(), Identities(alone=False)):
        for start, stop in zip(starts, stops, strict=True):
            frame_tracklet_ids = tracklet_ids[start:stop]
            id_by_tracklet[frame_tracklet_ids] = identities.assign_ids(
                frame_tracklet_ids, float(seconds[start]), boxes[start:stop]
            )
        if not id_by_tracklet.any():
            break
    return id_by_tracklet[tracklet_ids]


def _score_candidates(face_ids: np.ndarray, boxes: np.ndarray, rule: str) -> dict[int, float]:
    """Return a score for each of `face_ids` that appears in enough frames. Higher is preferred.

    The score is the median area or horizontal position of its `boxes`, according to `rule`.
    """
    frame_counts = np.bincount(face_ids)
    max_frame_count = frame_counts.max()
    min_frame_count = max(
        _MIN_FRAME_FRACTION[rule] * max_frame_count, min(_MIN_FRAME_COUNT, max_frame_count / 2)
    )
    centre_x = boxes[:, 0] + boxes[:, 2] / 2
    areas = boxes[:, 2] * boxes[:, 3]
    row_scores = {"largest": areas, "left": -centre_x, "right": centre_x}[rule]
    sorted_scores = row_scores[np.argsort(face_ids, kind="stable")]
    scores_by_id = np.split(sorted_scores, np.cumsum(frame_counts)[:-1])
    candidate_ids = np.flatnonzero(frame_counts >= min_frame_count).tolist()
    return {face_id: float(np.median(scores_by_id[face_id])) for face_id in candidate_ids}
