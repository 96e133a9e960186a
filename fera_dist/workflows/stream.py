"""`Stream`: score frames one at a time, for webcams and live experiments."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, SupportsFloat

import numpy as np
import pyarrow as pa

from fera_dist.errors import InputError
from fera_dist.faces import identify
from fera_dist.features import get_halo_frames
from fera_dist.media import get_max_frame_interval
from fera_dist.model.baseline import offset_scores, select_references
from fera_dist.model.online import (
    LookaheadBuffer,
    OnlineTracker,
    StreamFrame,
    postprocess_frame,
    score_frame,
)
from fera_dist.model.postprocessing import FrameOutputs, get_smoothing_radius
from fera_dist.model.scoring import ScorerOptions
from fera_dist.model.serialization import ModelMetadata
from fera_dist.output.frame_tables import build_face_columns, build_output_columns
from fera_dist.tracks.clips import get_window_stride
from fera_dist.tracks.face_batch import NO_FACE, OK, FaceTable
from fera_dist.workflows.arguments import load_model
from fera_dist.workflows.preprocess import get_own_feature_names

MAX_FRAME_RATE = 1000

type Row = dict[str, Any]


class Stream:
    """Takes RGB frames one at a time, and gives each one's rows ``delay`` frames later.

    The scores are those that `predict` gives a video of the same frames. Memory stays constant.

    Args:
        model: The directory of a model or of a run, or the results of `run`.
        rate: The camera's frames a second.
        reference: For a model with a baseline, consecutive frames of the person to be scored: of
            their neutral face, or for a subject baseline, of their usual behaviour. It serves
            face 0; other faces get the status "no_baseline".

    Attributes:
        delay: Frames between pushing a frame and getting its rows.
        rate: As given, so the delay is ``delay / rate`` seconds.

    >>> def watch(model, camera):
    ...     stream = Stream(model, rate=30)
    ...     for rgb in camera:
    ...         yield from stream.push(rgb)
    ...     yield from stream.flush()
    """

    def __init__(
        self, model: Any, rate: float, reference: Iterable[np.ndarray] | None = None
    ) -> None:
        loaded_model = load_model(model)
        metadata = loaded_model.metadata
        _validate_arguments(metadata, rate, has_reference=reference is not None)
        self.rate = float(rate)
        stride = get_window_stride(self.rate, metadata.rate)
        max_smoothing = max(params.smoothing for params in metadata.decisions)
        self._halo_frames = get_halo_frames(metadata.features, stride)
        self._smoothing_radius = int(get_smoothing_radius(max_smoothing, np.array(self.rate)))
        self.delay = self._halo_frames + self._smoothing_radius
        self._metadata = metadata
        self._intercepts = loaded_model.intercepts
        scorer = loaded_model.build_scorer(ScorerOptions(use_tables=True))
        self._score_frame = partial(score_frame, scorer, stride)
        self._baseline_mean = None if reference is None else self._compute_baseline_mean(reference)
        self._last_timestamp: float | None = None
        self._last_seconds = 0.0
        self._start_clip()

    def push(self, rgb: np.ndarray, timestamp: float | None = None) -> list[Row]:
        """Accept the next (height, width, 3) uint8 frame, and return the rows of the one now due.

        There is a row for each face, or one for none, with the columns of `predict` but ``path``
        and ``clip_emotion``; what is missing is None. The first ``delay`` calls give no rows.

        With ``timestamp``, in seconds on any steady clock, a stall of the camera is noticed, and no
        window or smoothing bridges it.
        """
        interval = 1 / self.rate
        if timestamp is not None:
            if not (isinstance(timestamp, SupportsFloat) and math.isfinite(timestamp)):
                raise InputError(f"timestamp is {timestamp!r}; give seconds, or leave it out.")
            timestamp = float(timestamp)
            if self._last_timestamp is not None:
                interval = timestamp - self._last_timestamp
            if interval < 0:
                raise InputError(
                    f"timestamp {timestamp} is before the last, {self._last_timestamp}; use a "
                    "steady clock such as time.monotonic, or flush before starting again."
                )
        seconds = self._last_seconds + interval if self._tracker.frame_count else 0.0
        is_discontinuity = interval > get_max_frame_interval(1 / self.rate)
        frame = self._tracker.track_frame(np.asarray(rgb), seconds, is_discontinuity)
        self._last_seconds = seconds
        self._last_timestamp = timestamp
        return self._advance_buffers([frame], is_last=False)

    def flush(self) -> list[Row]:
        """End the clip, and return its remaining rows. The next frame is frame 0 of a new clip."""
        rows = self._advance_buffers([], is_last=True)
        self._start_clip()
        return rows

    def _start_clip(self) -> None:
        self._tracker = OnlineTracker(self._metadata.registration)
        self._last_timestamp = None
        self._scoring_buffer = LookaheadBuffer(self._halo_frames, self._score_frame)
        postprocess = partial(postprocess_frame, self._metadata, self.rate)
        self._smoothing_buffer = LookaheadBuffer(self._smoothing_radius, postprocess)

    def _advance_buffers(self, frames: Sequence[StreamFrame], is_last: bool) -> list[Row]:
        """Pass `frames` through scoring and smoothing, and return the rows that are now due."""
        scored_frames = map(self._offset_scores, self._scoring_buffer.push(frames, is_last))
        results = self._smoothing_buffer.push(scored_frames, is_last)
        return [row for frame, outputs in results for row in self._build_rows(frame, outputs)]

    def _offset_scores(self, frame: StreamFrame) -> StreamFrame:
        assert frame.scores is not None
        row_means = None
        if self._baseline_mean is not None:  # only the primary face has references
            row_means = np.where(frame.face_id[:, None] == 0, self._baseline_mean, np.nan)
        return replace(frame, scores=offset_scores(frame.scores, row_means, self._intercepts))

    def _build_rows(self, frame: StreamFrame, outputs: FrameOutputs) -> list[Row]:
        timestamps = np.full(len(frame.face_id), frame.seconds)
        columns = build_face_columns(frame.faces.table, frame.face_id, timestamps, outputs)
        columns |= build_output_columns(self._metadata.task, self._metadata.targets, outputs)
        return sorted(pa.table(columns).to_pylist(), key=lambda row: row["face_id"] or 0)

    def _compute_baseline_mean(self, images: Iterable[np.ndarray]) -> np.ndarray:
        """Return the mean raw score of the references that `predict` would select in `images`."""

        def score_rows(frames: Sequence[StreamFrame], index: int) -> tuple[FaceTable, Any]:
            # The registered images are dropped, so that memory does not grow with `images`.
            return frames[index].faces.table, self._score_frame(frames, index).scores

        tracker = OnlineTracker(self._metadata.registration)
        frames = (
            tracker.track_frame(np.asarray(rgb), tracker.frame_count / self.rate, False)
            for rgb in images
        )
        results = LookaheadBuffer(self._halo_frames, score_rows).push(frames, is_last=True)
        if not results:
            raise InputError("reference holds no frames; give some of the person to be scored.")
        tables, scores = zip(*results, strict=True)
        table = FaceTable.concatenate(tables)
        face_rows = np.flatnonzero(table.status != NO_FACE)
        faces = table[face_rows]
        is_primary = identify(faces.frame, faces.frame / self.rate, faces.box, "largest") == 0
        rows = face_rows[is_primary & (faces.status == OK)]
        if not len(rows):
            raise InputError(
                f"None of the {tracker.frame_count:,} reference frames has a usable face."
            )
        is_neutral = np.ones(len(rows), bool)
        references = select_references(self._metadata.baseline, "the reference", is_neutral)
        return np.concatenate(scores)[rows[references]].mean(0)


def _validate_arguments(metadata: ModelMetadata, frame_rate: Any, has_reference: bool) -> None:
    if not (isinstance(frame_rate, SupportsFloat) and 0 < float(frame_rate) <= MAX_FRAME_RATE):
        raise InputError(
            f"rate is {frame_rate!r}; give frames a second, above 0 up to {MAX_FRAME_RATE}."
        )
    if own_feature_names := get_own_feature_names(metadata.features):
        raise InputError(
            f"The model needs your own feature {own_feature_names[0]!r}, which a stream cannot "
            "compute; use predict with a manifest."
        )
    if metadata.baseline != "none" and not has_reference:
        raise InputError(
            f"The model has a {metadata.baseline} baseline, so it needs frames of the person "
            "first; pass them as reference."
        )
    if metadata.baseline == "none" and has_reference:
        raise InputError("The model has no baseline; leave reference out.")
