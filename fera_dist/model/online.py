"""Tracking and scoring one frame at a time, with a fixed delay.

Each step calls the batch code on a frame with its whole halo, so its results equal the batch's.
"""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fera_dist.faces import Identities, Registration, Tracker
from fera_dist.model.postprocessing import FrameOutputs, Tracklets, apply_postprocessing
from fera_dist.model.scoring import PaddedFaceBatch, Scorer
from fera_dist.model.serialization import ModelMetadata
from fera_dist.tracks.face_batch import NO_FACE, FaceBatch, FaceTable


@dataclass(frozen=True, eq=False)
class StreamFrame:
    """One frame of a stream.

    Attributes:
        faces: Its faces, or one row without a face.
        face_id: (rows,) -1 without a face.
        seconds: Its time from the first frame.
        is_discontinuity: Whether time jumped, or the frame size changed, just before it.
        scores: (rows, targets) once it has been scored.
    """

    faces: FaceBatch
    face_id: np.ndarray
    seconds: float
    is_discontinuity: bool
    scores: np.ndarray | None = None

    @property
    def frame(self) -> int:
        return int(self.faces.table.frame[0])


class OnlineTracker:
    """Tracks and registers faces. Ids follow the order of appearance, the larger face first."""

    def __init__(self, registration: Registration) -> None:
        self.frame_count = 0
        self._registration = registration
        self._tracker = Tracker()
        self._identities = Identities()
        self._tick = 0  # a frame number that skips one at each discontinuity
        self._image_shape: tuple[int, ...] | None = None

    def track_frame(self, rgb: np.ndarray, seconds: float, is_discontinuity: bool) -> StreamFrame:
        """Return the faces of the next image `rgb`, which is `seconds` after the first."""
        detections = self._tracker.push(rgb)
        faces = FaceBatch.from_frame(self.frame_count, rgb, detections, self._registration)
        is_discontinuity = is_discontinuity or self._image_shape not in (None, rgb.shape)
        self.frame_count += 1
        self._tick += 2 if is_discontinuity else 1
        self._image_shape = rgb.shape
        face_id = np.full(len(faces.table), -1)
        if faces.table.status[0] != NO_FACE:
            boxes = faces.table.box
            order = np.argsort(-boxes[:, 2] * boxes[:, 3], kind="stable")
            face_id[order] = self._identities.push(self._tick, seconds, boxes[order])
        return StreamFrame(faces, face_id, seconds, is_discontinuity)


class LookaheadBuffer[T]:
    """Calls `process(frames, index)` for each frame, with up to `radius` frames on either side."""

    def __init__(self, radius: int, process: Callable[[Sequence[StreamFrame], int], T]) -> None:
        self._radius = radius
        self._process = process
        self._pending_count = 0
        self._frames: deque[StreamFrame] = deque(maxlen=2 * radius + 1)

    def push(self, frames: Iterable[StreamFrame], is_last: bool = False) -> list[T]:
        """Add `frames`, and return the results that are now due; all of them if `is_last`."""
        results = []
        for frame in frames:
            self._frames.append(frame)
            self._pending_count += 1
            if self._pending_count > self._radius:
                results.append(self._process_next())
        while is_last and self._pending_count:
            results.append(self._process_next())
        return results

    def _process_next(self) -> T:
        self._pending_count -= 1
        return self._process([*self._frames], len(self._frames) - 1 - self._pending_count)


def score_frame(
    scorer: Scorer, stride: int, frames: Sequence[StreamFrame], index: int
) -> StreamFrame:
    """Return `frames[index]` with its raw scores. The other `frames` are its halo."""
    faces = FaceBatch.concatenate(frame.faces for frame in frames)
    number = frames[index].frame
    discontinuities = _list_discontinuities(frames)
    batch = PaddedFaceBatch.from_frames(faces, range(number, number + 1), stride, discontinuities)
    return replace(frames[index], scores=scorer([batch]).astype(float))


def postprocess_frame(
    metadata: ModelMetadata, frame_rate: float, frames: Sequence[StreamFrame], index: int
) -> tuple[StreamFrame, FrameOutputs]:
    """Return `frames[index]` and its outputs. The scores of `frames` include the intercepts."""
    table = FaceTable.concatenate([frame.faces.table for frame in frames])
    tracklet_ids = table.assign_tracklet_ids(_list_discontinuities(frames))
    tracklets = Tracklets(tracklet_ids, np.full(len(table), frame_rate))
    scores = np.concatenate([frame.scores for frame in frames])
    outputs = apply_postprocessing(metadata.task, scores, metadata.decisions, tracklets)
    return frames[index], outputs[table.frame == frames[index].frame]


def _list_discontinuities(frames: Sequence[StreamFrame]) -> list[int]:
    return [frame.frame for frame in frames if frame.is_discontinuity]
