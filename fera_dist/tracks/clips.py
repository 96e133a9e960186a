"""A probed input: its frames, and the keys of the artifacts that are computed from it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from fera_dist.errors import MediaError
from fera_dist.faces import SEGMENT_FRAMES, TRACKER_VERSION, Registration
from fera_dist.media import MEDIA_VERSION, MediaKind, Timeline, hash_content, hash_file_status, scan
from fera_dist.store import ArtifactKey, Store, compute_digest

_PHOTO_TRACKING_COST = 4  # in video frames; a photo is searched at several scales


@dataclass(frozen=True)
class InputFile:
    """A file or image sequence, with hashes of its status and content when it was probed."""

    path: Path
    status_hash: str
    content_hash: str

    @classmethod
    def from_path(cls, path: Path) -> Self:
        """Hash the file or image sequence at `path`."""
        return cls(path, hash_file_status(path), hash_content(path))

    def validate_unchanged(self) -> None:
        """Raise MediaError if the file has been replaced. Call it between reading and storing."""
        if hash_file_status(self.path) != self.status_hash:
            raise MediaError(f"{self.path} changed during the run; run again.")


@dataclass(frozen=True)
class Clip:
    """A probed video, image sequence or photo, and how its faces are to be found.

    Attributes:
        file: The media.
        fps: The frame rate that the manifest gives, if any.
        kind: Video, sequence or photo.
        frame_count: The number of frames.
        frame_rate: Frames a second, or None for a photo or a sequence without `fps`.
        discontinuities: The frames before which time jumps or the frame size changes.
        is_aligned: Whether each frame is already a registered face.
        landmarks: The file of landmarks that replaces tracking, if any.
        own_features: The file of each of the user's own features, by name.
        registration: How its faces are registered.
        is_packet_indexed: Whether frames were counted from packets, which only decoding verifies.
    """

    file: InputFile
    fps: float | None
    kind: MediaKind
    frame_count: int
    frame_rate: float | None
    discontinuities: tuple[int, ...]
    is_aligned: bool
    landmarks: InputFile | None
    own_features: tuple[tuple[str, InputFile], ...]
    registration: Registration
    is_packet_indexed: bool

    @property
    def segments(self) -> range:
        """The indices of the segments, at whose starts tracking restarts."""
        return range(-(-self.frame_count // SEGMENT_FRAMES))

    @property
    def needs_tracking(self) -> bool:
        """Whether its landmarks come from the face models."""
        return not (self.is_aligned or self.landmarks)

    @cached_property
    def key(self) -> str:
        """A digest of everything that the clip's features depend on."""
        own_feature_hashes = [(name, file.content_hash) for name, file in self.own_features]
        return compute_digest(
            self._track_digest,
            self.registration.version,
            self.registration.size,
            self.discontinuities,
            own_feature_hashes,
        )

    @cached_property
    def _track_digest(self) -> str:
        if self.is_aligned:
            landmark_source = "aligned"
        elif self.landmarks:
            landmark_source = self.landmarks.content_hash
        else:
            landmark_source = "tracked"
        return compute_digest(
            self.file.content_hash, MEDIA_VERSION, TRACKER_VERSION, landmark_source
        )

    def get_segment_frames(self, segment: int) -> range:
        """Return the frames of `segment`."""
        start = segment * SEGMENT_FRAMES
        return range(start, min(start + SEGMENT_FRAMES, self.frame_count))

    def get_track_key(self, segment: int) -> ArtifactKey:
        """Return the key of the landmarks of `segment`."""
        return ArtifactKey.from_inputs("tracks", self._track_digest, segment)

    def get_volume_key(self, segment: int) -> ArtifactKey:
        """Return the key of the registered faces of `segment`."""
        return ArtifactKey.from_inputs(
            "volumes",
            self._track_digest,
            self.registration.version,
            self.registration.size,
            segment,
        )

    def read_timeline(self, store: Store) -> Timeline:
        """Return the timeline that probing wrote to `store`. A photo's is not stored."""
        if self.kind == "photo":
            return scan(self.file.path)
        return read_stored_timeline(store, self.file, self.fps, self.is_packet_indexed)

    def read_timestamps(self, store: Store) -> np.ndarray:
        """Return each frame's seconds from the first frame."""
        return np.zeros(1) if self.kind == "photo" else self.read_timeline(store).timestamps

    def get_window_stride(self, model_frame_rate: float | None) -> int:
        """Return the frame step within a temporal window, for a model of `model_frame_rate`."""
        return get_window_stride(self.frame_rate, model_frame_rate)

    def estimate_tracking_cost(self, frames: range) -> int:
        """Return the cost of tracking `frames`, in video frames."""
        return _PHOTO_TRACKING_COST if self.kind == "photo" else len(frames)


def get_window_stride(clip_frame_rate: float | None, model_frame_rate: float | None) -> int:
    """Return the frame step that brings a window at `clip_frame_rate` to `model_frame_rate`."""
    if not (clip_frame_rate and model_frame_rate):
        return 1
    return max(1, int(clip_frame_rate / model_frame_rate + 0.5))


def get_timeline_key(file: InputFile, fps: float | None, is_packet_indexed: bool) -> ArtifactKey:
    """Return the key of the timeline of `file`."""
    suffix = ["guessed"] if is_packet_indexed else []  # the literal of store format 1
    return ArtifactKey.from_inputs("timelines", file.content_hash, MEDIA_VERSION, fps, *suffix)


def read_stored_timeline(
    store: Store, file: InputFile, fps: float | None, is_packet_indexed: bool
) -> Timeline:
    """Return the timeline of `file` from `store`."""
    arrays, _ = store.read_archive(get_timeline_key(file, fps, is_packet_indexed))
    return Timeline.from_arrays(arrays, is_packet_indexed)
