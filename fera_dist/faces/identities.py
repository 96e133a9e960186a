"""Online assignment of face ids to tracklets, from the position and size of their boxes alone.

An ambiguous face gets a new id. That leaves labels unused, whereas a wrong id would attach them to
another subject.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fera_dist.faces.tracklets import find_runs

# Distances are in face sizes, between a face's last observation and its reappearance.
_MAX_MATCH_DISTANCE = 0.6
_DISTANCE_PER_SECOND = 0.2  # added to that limit for each second of a short gap
_MIN_MATCH_MARGIN = 0.25  # by which a match must be closer than any competing match
_MAX_SHORT_GAP_SECONDS = 2.0
_MAX_SIZE_RATIO = 1.5
_MAX_SINGLE_SUBJECT_SIZE_RATIO = 2.0
_MAX_RETAINED_IDS = 64


@dataclass(frozen=True)
class _Observation:
    """A face in one frame: its tracklet, the time, and its box's centre and longer side."""

    tracklet_id: int
    seconds: float
    x: float
    y: float
    size: float

    def compute_distance(self, other: _Observation) -> float:
        """Return the distance to the centre of `other`, divided by the larger size."""
        return math.hypot(self.x - other.x, self.y - other.y) / max(self.size, other.size)

    def compute_size_ratio(self, other: _Observation) -> float:
        """Return the larger of this size and that of `other`, divided by the smaller."""
        return max(self.size / other.size, other.size / self.size)


class _Candidate(NamedTuple):
    """A possible match between the new face in `row` and the absent `face_id`."""

    distance: float
    row: int
    face_id: int


class Identities:
    """Assigns face ids from 0 in order of appearance, one frame at a time.

    A face that appears where another disappeared gets that face's id. While only one id exists, a
    face that appears elsewhere after more than two seconds gets it too, unless `alone` is False.

    >>> identities = Identities()
    >>> left_box = [0, 0, 50, 50]
    >>> right_box = [200, 0, 50, 50]
    >>> identities.push(0, 0.0, np.array([left_box]))
    array([0])
    >>> identities.push(5, 0.2, np.array([right_box, left_box]))
    array([1, 0])
    """

    def __init__(self, alone: bool = True) -> None:
        self._assume_single_subject = alone
        # By face id, with the least recently observed first.
        self._last_observations: dict[int, _Observation] = {}
        self._id_count = 0
        self._next_tracklet_id = 0
        self._previous_tick = 0
        self._previous_boxes = np.empty((0, 4))
        self._previous_tracklet_ids = np.empty(0, np.int64)

    def push(self, tick: int, seconds: float, boxes: np.ndarray) -> np.ndarray:
        """Return the face ids of the (n, 4) `boxes` in frame number `tick`, at time `seconds`.

        `tick` increases from call to call. Frames without a face may be skipped.
        """
        boxes = np.reshape(boxes, (-1, 4))
        previous_count = len(self._previous_tracklet_ids)
        ticks = np.repeat([self._previous_tick, tick], [previous_count, len(boxes)])
        # Over these two frames, a local id below previous_count is a row of the previous frame.
        local_ids = find_runs(ticks, np.concatenate([self._previous_boxes, boxes]))[previous_count:]
        unused_ids = self._next_tracklet_id + np.arange(len(boxes))
        tracklet_ids = np.concatenate([self._previous_tracklet_ids, unused_ids])[local_ids]

        self._next_tracklet_id += len(boxes)
        self._previous_tick = tick
        self._previous_boxes = boxes.copy()
        self._previous_tracklet_ids = tracklet_ids
        return self.assign_ids(tracklet_ids, seconds, boxes)

    def assign_ids(self, tracklet_ids: np.ndarray, seconds: float, boxes: np.ndarray) -> np.ndarray:
        """Return the face ids of one frame's (n, 4) `boxes`, whose `tracklet_ids` are known.

        `seconds` is the frame's time. A box with NaN gets -1. Only the frames in which a tracklet
        starts or ends need to be passed.
        """
        observations = _build_observations(tracklet_ids, seconds, boxes)
        id_by_tracklet = {
            observation.tracklet_id: face_id
            for face_id, observation in self._last_observations.items()
        }
        id_by_row = {}
        new_observations = {}
        for row, observation in observations.items():
            if observation.tracklet_id in id_by_tracklet:
                id_by_row[row] = id_by_tracklet[observation.tracklet_id]
            else:
                new_observations[row] = observation
        id_by_row |= self._match_absent_ids(new_observations, set(id_by_row.values()))

        for row, observation in observations.items():
            if row not in id_by_row:
                id_by_row[row] = self._id_count
                self._id_count += 1
            # Reinsertion moves the id to the end of the eviction order.
            self._last_observations.pop(id_by_row[row], None)
            self._last_observations[id_by_row[row]] = observation
        while len(self._last_observations) > max(_MAX_RETAINED_IDS, len(observations)):
            del self._last_observations[next(iter(self._last_observations))]
        return np.array([id_by_row.get(row, -1) for row in range(len(tracklet_ids))], np.int64)

    def _match_absent_ids(
        self, new_observations: dict[int, _Observation], present_ids: set[int]
    ) -> dict[int, int]:
        """Return the face id of each row of `new_observations` that has an unambiguous match.

        Matching is greedy, closest first, and excludes `present_ids`.
        """
        is_single_subject = (
            self._assume_single_subject and self._id_count == 1 and len(new_observations) == 1
        )
        candidates = [
            _Candidate(observation.compute_distance(previous), row, face_id)
            for row, observation in new_observations.items()
            for face_id, previous in self._last_observations.items()
            if face_id not in present_ids and _can_match(previous, observation, is_single_subject)
        ]
        id_by_row: dict[int, int] = {}

        def is_available(candidate: _Candidate) -> bool:
            return candidate.row not in id_by_row and candidate.face_id not in id_by_row.values()

        for candidate in sorted(candidates):
            if not is_available(candidate):
                continue
            is_ambiguous = any(
                self._is_competing(candidate, other) and is_available(other) for other in candidates
            )
            if not is_ambiguous:
                id_by_row[candidate.row] = candidate.face_id
        return id_by_row

    def _is_competing(self, candidate: _Candidate, other: _Candidate) -> bool:
        """Return whether `other` is nearly as close as `candidate`, and conflicts with it.

        They conflict if they give one id to two rows, or give one row two ids that disappeared at
        about the same time.
        """
        if other.distance >= candidate.distance + _MIN_MATCH_MARGIN:
            return False
        if other.face_id == candidate.face_id:
            return other.row != candidate.row
        if other.row != candidate.row:
            return False
        candidate_seconds = self._last_observations[candidate.face_id].seconds
        other_seconds = self._last_observations[other.face_id].seconds
        return abs(candidate_seconds - other_seconds) <= _MAX_SHORT_GAP_SECONDS


def _build_observations(
    tracklet_ids: np.ndarray, seconds: float, boxes: np.ndarray
) -> dict[int, _Observation]:
    """Return an observation at `seconds` for each finite row of `boxes` and `tracklet_ids`."""
    observations = {}
    for row, (tracklet_id, box) in enumerate(
        zip(tracklet_ids.tolist(), boxes.tolist(), strict=True)
    ):
        x, y, width, height = box
        if math.isfinite(x + y + width + height):
            size = max(width, height, 1)
            observations[row] = _Observation(
                tracklet_id, seconds, x + width / 2, y + height / 2, size
            )
    return observations


def _can_match(previous: _Observation, current: _Observation, is_single_subject: bool) -> bool:
    """Return whether `current` may be the face that was last observed as `previous`.

    If `is_single_subject` is true, position is ignored after a long gap.
    """
    gap_seconds = current.seconds - previous.seconds
    size_ratio = current.compute_size_ratio(previous)
    if is_single_subject and gap_seconds > _MAX_SHORT_GAP_SECONDS:
        return size_ratio <= _MAX_SINGLE_SUBJECT_SIZE_RATIO
    max_distance = _MAX_MATCH_DISTANCE
    if gap_seconds <= _MAX_SHORT_GAP_SECONDS:
        max_distance += _DISTANCE_PER_SECOND * max(gap_seconds, 0)
    return size_ratio <= _MAX_SIZE_RATIO and current.compute_distance(previous) <= max_distance
