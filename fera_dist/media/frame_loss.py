"""Detect frames that FFmpeg drops without an error. A dropped frame shifts every later label."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
from av.video.stream import VideoStream

from fera_dist.errors import MediaError
from fera_dist.media.errors import create_corruption_error, create_truncation_error
from fera_dist.media.timeline import Timeline
from fera_dist.media.validation import MAX_VIDEO_PIXELS

_INDEXED_FORMATS = ("mov", "avi")  # containers whose index lists every frame
# A capture of one of these formats can start anywhere in the stream.
_STREAMING_FORMATS = ("mpegts", "mpeg", "flv", "live_flv", "h264", "hevc", "mpegvideo")
# Other codecs have valid packets that produce no new frame.
_CODECS_WITHOUT_HIDDEN_FRAMES = ("h264", "hevc", "mpeg1video", "mpeg2video")
_MIN_GAP_INTERVALS = 1.75  # a longer step between timestamps, in frame intervals, is a gap
_MAX_MISSING_SECONDS = 0.5
_MAX_REORDER_DISTANCE = 16  # frames between a frame's display order and its decoding order


class FrameLossDetector:
    """Compares the packets of `stream`, in the file at `path`, with its decoded frames."""

    def __init__(self, path: Path, stream: VideoStream) -> None:
        self._path = path
        self._stream = stream
        self._format_name = stream.container.format.name.partition(",")[0]
        self._is_streaming_format = self._format_name in _STREAMING_FORMATS
        is_indexed = self._format_name in _INDEXED_FORMATS
        self._index_entry_count = len(stream.index_entries) if is_indexed else 0
        self._is_packet_visible = bytearray()
        self._corrupt_frame_indices: list[int] = []
        self._end_timestamp = 0  # of the last packet, in the stream's time base

    @property
    def visible_packet_mask(self) -> np.ndarray:
        """A new bool array that is False for each added packet that an edit list discards."""
        return np.array(self._is_packet_visible, bool)

    def add_packet(self, packet: av.Packet, frame_index: int) -> None:
        """Record `packet`. An error about it reports the approximate `frame_index`."""
        self._is_packet_visible.append(not packet.is_discard)
        self._end_timestamp = max(self._end_timestamp, (packet.pts or 0) + (packet.duration or 0))
        if packet.is_corrupt:
            self._corrupt_frame_indices.append(frame_index)

    def create_decoding_error(
        self, frame_index: int, remaining_packets: Iterator[av.Packet]
    ) -> MediaError:
        """Return the error for a failure to decode the frame at `frame_index`.

        In a streaming format, a failure with no `remaining_packets` indicates truncation.
        """
        decoder = self._stream.codec_context
        # A decoder that rejects a frame size resets its width and height to 0.
        if not 0 < decoder.width * decoder.height <= MAX_VIDEO_PIXELS:
            return MediaError(
                f"{self._path} has a frame size that is corrupt or past the limit of "
                f"{MAX_VIDEO_PIXELS // 10**6} megapixels. If it plays, scale it down."
            )
        if self._index_entry_count and not self._is_packet_visible:
            return MediaError(
                f"{self._path} lists frames but contains none; if they are in another file, that "
                "file is never opened. Save it as a self-contained movie."
            )
        with suppress(av.FFmpegError):
            if self._is_streaming_format and next(remaining_packets, None) is None:
                return create_truncation_error(
                    self._path, f"its data ends near frame {frame_index}"
                )
        return create_corruption_error(self._path, f"decoding fails near frame {frame_index}")

    def validate_timeline(self, timeline: Timeline) -> None:
        """Raise `MediaError` if the added packets show that `timeline` lacks a frame."""
        self._validate_packet_count()
        is_undecoded = self.visible_packet_mask
        is_undecoded[timeline.packets] = False
        leading_undecoded_count = is_undecoded[: timeline.packets.min()].sum()
        # One leading packet can contain only headers.
        if leading_undecoded_count > 1 and not self._is_streaming_format:
            raise create_corruption_error(
                self._path, f"its first {leading_undecoded_count} frames do not decode"
            )
        # Concatenating TS files invalidates their continuity counters but drops no frame, so in
        # TS the corruption flag counts only near a timestamp gap.
        if self._corrupt_frame_indices and self._format_name != "mpegts":
            raise self._create_missing_data_error(self._corrupt_frame_indices[0])
        suspect_indices = self._find_suspect_frames(timeline, is_undecoded)
        gap_indices = self._find_timestamp_gaps(timeline)
        window_starts = np.searchsorted(suspect_indices, gap_indices - _MAX_REORDER_DISTANCE)
        window_stops = np.searchsorted(suspect_indices, gap_indices + _MAX_REORDER_DISTANCE)
        is_near_suspect = window_stops > window_starts
        if is_near_suspect.any():
            raise self._create_missing_data_error(gap_indices[is_near_suspect][0])

    def _find_suspect_frames(self, timeline: Timeline, is_undecoded: np.ndarray) -> np.ndarray:
        """Return the sorted frame indices of packets that are corrupt or in `is_undecoded`.

        An undecoded packet is no proof of loss, because it can be the second field of a frame.
        """
        corrupt_indices = np.array(self._corrupt_frame_indices, np.int64)
        if self._stream.codec_context.name not in _CODECS_WITHOUT_HIDDEN_FRAMES:
            return corrupt_indices
        decoded_packet_indices = np.sort(timeline.packets)
        frame_indices = np.searchsorted(decoded_packet_indices, np.flatnonzero(is_undecoded))
        return np.sort(np.concatenate([corrupt_indices, frame_indices[frame_indices > 1]]))

    def _find_timestamp_gaps(self, timeline: Timeline) -> np.ndarray:
        """Return the indices of the frames of `timeline` that follow a timestamp gap."""
        interval_counts = np.diff(timeline.timestamps, prepend=0.0) * (timeline.rate or 0)
        is_gap = interval_counts > _MIN_GAP_INTERVALS
        if self._is_streaming_format:
            is_gap &= ~timeline.discontinuities
        return np.flatnonzero(is_gap)

    def _validate_packet_count(self) -> None:
        """Raise `MediaError` if the container lists more frames than it has packets."""
        stream = self._stream
        packet_count = len(self._is_packet_visible)
        expected_count = self._index_entry_count
        if packet_count < expected_count:
            expected_count = sum(entry.size > 0 for entry in stream.index_entries[:expected_count])
        # A corrupt sample table shortens the index, as an edit list does, but it leaves the
        # declared duration unchanged.
        missing_seconds = ((stream.duration or 0) - self._end_timestamp) * (stream.time_base or 0)
        if self._format_name == "mov" and missing_seconds > _MAX_MISSING_SECONDS:
            expected_count = stream.frames
        if packet_count < expected_count:
            raise create_corruption_error(
                self._path, f"it lists {expected_count} frames but contains {packet_count}"
            )

    def _create_missing_data_error(self, frame_index: int) -> MediaError:
        return create_corruption_error(self._path, f"data is missing near frame {frame_index}")
