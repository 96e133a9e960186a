"""Detection and tracking of all faces in a photo, or in each frame of a video."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fera_dist.errors import InputError
from fera_dist.faces.crop import Crop
from fera_dist.faces.face import MAX_FACES, Face, classify_face_status
from fera_dist.faces.networks import detect_faces
from fera_dist.faces.search_regions import get_search_regions
from fera_dist.faces.track import Track, start_track, update_track

TRACKER_VERSION = 1
SEGMENT_FRAMES = 512
WARMUP_FRAMES = 8

_VERIFICATION_INTERVAL_FRAMES = 8  # between verifications of a face that looks unchanged
_SEARCH_INTERVAL_FRAMES = 8  # between searches for new faces
_REACQUISITION_FRAMES = 32  # for which the last position of an ended track is searched


def find_faces(rgb: np.ndarray) -> list[Face]:
    """Return up to `MAX_FACES` faces in the (H, W, 3) uint8 photo `rgb`, from left to right.

    If it finds none, it retries in equalised greyscale, which helps with dim or tinted photos.

    >>> from skimage.data import astronaut
    >>> [face.landmarks.shape for face in find_faces(astronaut())]
    [(468, 3)]
    """
    return Tracker().push(rgb) or Tracker().push(_equalise_greyscale(rgb))


def _equalise_greyscale(rgb: np.ndarray) -> np.ndarray:
    """Return `rgb` in histogram-equalised greyscale, with three equal channels."""
    from PIL import Image, ImageOps

    greyscale = Image.fromarray(rgb).convert("L")
    return np.asarray(ImageOps.equalize(greyscale).convert("RGB"))


class Tracker:
    """Tracks up to `MAX_FACES` faces through consecutive frames, without lookahead.

    `first_frame` is the index in its video of the first frame that is pushed.

    A new state is initialised at frame `k * SEGMENT_FRAMES - WARMUP_FRAMES`, and replaces the
    current one at `k * SEGMENT_FRAMES`. From there on, a tracker started at the first of those
    frames returns exactly what one started at frame 0 does, so a video can be tracked in segments.

    >>> from skimage.data import astronaut
    >>> tracker = Tracker()
    >>> [len(tracker.push(rgb)) for rgb in (astronaut(), 0 * astronaut(), astronaut())]
    [1, 0, 1]
    """

    def __init__(self, first_frame: int = 0) -> None:
        self._frame_index = first_frame
        self._state = _TrackerState()
        self._warmup_state: _TrackerState | None = None

    def push(self, rgb: np.ndarray) -> list[Face]:
        """Return the faces in the next (H, W, 3) uint8 frame `rgb`, from left to right."""
        if rgb.shape[2:] != (3,) or rgb.dtype != np.uint8 or not rgb.size:
            raise InputError(
                f"Cannot detect faces in a {rgb.dtype} array of shape {rgb.shape}; "
                "pass uint8 RGB of shape (height, width, 3)."
            )
        self._update_states(np.ascontiguousarray(rgb))
        height, width, _ = rgb.shape
        faces = []
        for track in sorted(self._state.tracks, key=lambda track: track.crop.x):
            landmarks = track.mesh_fit.landmarks
            status = classify_face_status(landmarks, height, width, track.is_occluded)
            faces.append(Face(landmarks, track.confidence, status))
        return faces

    def _update_states(self, rgb: np.ndarray) -> None:
        """Pass the frame `rgb` to the current state and, during a warm-up, to the next state."""
        index_in_segment = self._frame_index % SEGMENT_FRAMES
        has_started = self._state.image_shape is not None
        if index_in_segment == SEGMENT_FRAMES - WARMUP_FRAMES and has_started:
            self._warmup_state = _TrackerState()
        if self._warmup_state is not None and index_in_segment == 0:
            self._state = self._warmup_state
            self._warmup_state = None
        if self._warmup_state is not None:
            self._warmup_state.process_frame(rgb, self._frame_index)
        self._state.process_frame(rgb, self._frame_index)
        self._frame_index += 1


class _EndedTrack(NamedTuple):
    """The index of the frame in which a track ended, and its last crop."""

    frame_index: int
    crop: Crop


class _TrackerState:
    """The state of a tracker: its active tracks, and those that ended recently."""

    def __init__(self) -> None:
        self.image_shape: tuple[int, ...] | None = None
        self.tracks: list[Track] = []
        self._ended_tracks: list[_EndedTrack] = []

    def process_frame(self, rgb: np.ndarray, frame_index: int) -> None:
        """Update the tracks to the frame `rgb` at `frame_index`, and search for new faces.

        The first frame, or a change of image shape, resets the state and searches every region.
        """
        all_regions = get_search_regions(*rgb.shape[:2])
        if rgb.shape != self.image_shape:
            self.image_shape = rgb.shape
            self.tracks = []
            self._ended_tracks = []
            self._start_tracks(rgb, all_regions)
            return
        self._update_tracks(rgb, frame_index)
        self._start_tracks(rgb, self._select_regions(all_regions, frame_index))

    def _update_tracks(self, rgb: np.ndarray, frame_index: int) -> None:
        """Update each track to `rgb` at `frame_index`, ending those without a face of their own."""
        force_verification = (
            frame_index % _VERIFICATION_INTERVAL_FRAMES == _VERIFICATION_INTERVAL_FRAMES // 2
        )
        updates = [(update_track(rgb, track, force_verification), track) for track in self.tracks]
        # When one face passes in front of another, both tracks converge on it. The track with the
        # larger displacement is the one to end.
        updates.sort(key=lambda update: update[0].displacement if update[0] else 0)
        self.tracks = []
        for updated_track, previous_track in updates:
            if updated_track is not None and self._is_untracked(updated_track.crop):
                self.tracks.append(updated_track)
            else:
                self._ended_tracks.append(_EndedTrack(frame_index, previous_track.crop))
        self._ended_tracks = [
            track
            for track in self._ended_tracks[-MAX_FACES:]
            if frame_index - track.frame_index < _REACQUISITION_FRAMES
            and self._is_untracked(track.crop)
        ]

    def _select_regions(self, all_regions: tuple[Crop, ...], frame_index: int) -> list[Crop]:
        """Return the regions to search at `frame_index`: around ended tracks, and in `all_regions`.

        Most frames search only a subset of `all_regions`, in round-robin order.
        """
        whole_image, *other_regions = all_regions
        regions = [track.crop.get_search_region() for track in self._ended_tracks]
        if not self.tracks:
            if any(track.frame_index == frame_index for track in self._ended_tracks):
                return [*regions, *all_regions]  # this frame may be a scene cut
            return [*regions, whole_image, other_regions[frame_index % len(other_regions)]]
        if frame_index % _SEARCH_INTERVAL_FRAMES == 0:
            search_index = frame_index // _SEARCH_INTERVAL_FRAMES
            tiles = other_regions[1:]
            if tiles and search_index % 2 == 1:
                regions.append(tiles[search_index // 2 % len(tiles)])
            else:
                regions.append(whole_image)
        return regions

    def _start_tracks(self, rgb: np.ndarray, regions: Iterable[Crop]) -> None:
        """Start a track for each untracked face in `regions` of `rgb`, up to `MAX_FACES`."""
        if len(self.tracks) == MAX_FACES:
            return
        detections = [detection for region in regions for detection in detect_faces(rgb, region)]
        for detection in sorted(detections, key=lambda detection: -detection.logit):
            if len(self.tracks) < MAX_FACES and self._is_untracked(detection.crop):
                track = start_track(rgb, detection.crop)
                if track is not None and self._is_untracked(track.crop):
                    self.tracks.append(track)

    def _is_untracked(self, crop: Crop) -> bool:
        """Return whether no active track has the face in `crop`."""
        return not any(crop.is_same_face(track.crop) for track in self.tracks)
