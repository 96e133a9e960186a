"""Build a video's timeline in one decoding pass."""

import errno
import zlib
from array import array
from math import nan
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.video.frame import PictureType
from av.video.stream import VideoStream

from fera_dist.media.decoding import compute_pixel_crc, decode_packet
from fera_dist.media.display import TRANSPOSE, get_orientation, get_square_pixel_size
from fera_dist.media.timeline import FormatSegment, SeekPoint, Timeline
from fera_dist.media.timestamps import FrameTiming, normalize_timestamps
from fera_dist.media.validation import MAX_VIDEO_PIXELS, validate_frame_count, validate_frame_size

_MAX_DECODER_DELAY = 64  # packets; more than any decoder buffers
_DEFAULT_FRAME_RATE = 25  # FFmpeg's, for an elementary stream with no timestamps or frame rate


class _KeyPacket(NamedTuple):
    """The fields of a `SeekPoint` that are known before its packet is decoded."""

    timestamp: int
    byte_offset: int
    packet_crc: int


def compute_stream_timing(stream: VideoStream, pts: np.ndarray, dts: np.ndarray) -> FrameTiming:
    """Apply `normalize_timestamps` to `pts` and `dts`, which are in the time base of `stream`."""
    seconds_per_tick = float(stream.time_base or nan)
    declared_frame_rate = float(stream.guessed_rate or _DEFAULT_FRAME_RATE)
    return normalize_timestamps(pts * seconds_per_tick, dts * seconds_per_tick, declared_frame_rate)


class TimelineBuilder:
    """Decodes packets of `stream`, and records a few numbers for each packet and frame.

    Args:
        path: The file, for error messages.
        stream: The stream whose decoder is used.
        seek_point_spacing: The minimum number of frames between seek points.

    Attributes:
        segments: The format segments of the frames decoded so far.
        orientation: The orientation flags of the first decoded frame.
    """

    def __init__(self, path: Path, stream: VideoStream, seek_point_spacing: int) -> None:
        self.segments: list[FormatSegment] = []
        self.orientation = 0
        self._path = path
        self._stream = stream
        self._seek_point_spacing = seek_point_spacing
        self._seek_points: list[SeekPoint] = []
        self._packet_pts = array("d")
        self._frame_dts = array("d")
        self._frame_packet_indices = array("q")
        self._frame_format: tuple = ()
        self._has_key_packet = False
        # These two are keyed by packet index, and cover the packets that the decoder may buffer.
        self._key_packets: dict[int, _KeyPacket] = {}
        self._pixel_aspect_ratios: dict[int, av.AVRational] = {}
        # A container's pixel aspect ratio overrides the codec's, which can change midstream.
        self._pixel_aspect_ratio = stream.sample_aspect_ratio
        self._has_container_aspect_ratio = (
            stream.sample_aspect_ratio != stream.codec_context.sample_aspect_ratio
        )

    @property
    def frame_count(self) -> int:
        """The number of frames decoded so far."""
        return len(self._frame_packet_indices)

    def add_packet(self, packet: av.Packet) -> list[av.VideoFrame]:
        """Decode `packet`, and return the frames that the decoder outputs.

        The `pts` of each frame is the index of its packet among the packets that were added.
        """
        packet_index = len(self._packet_pts)
        validate_frame_count(self._path, packet_index + 1)
        self._packet_pts.append(nan if packet.pts is None else packet.pts)
        if packet.is_keyframe:
            self._has_key_packet = True
            self._key_packets[packet_index] = _KeyPacket(
                timestamp=(packet.dts or 0) if packet.pts is None else packet.pts,
                byte_offset=-1 if packet.pos is None else packet.pos,
                packet_crc=zlib.crc32(packet),
            )
        try:
            frames = decode_packet(self._stream, packet, packet_index)
        except av.InvalidDataError:
            if self._has_key_packet:
                raise
            frames = []  # a recording can start between key frames
        if not self._has_container_aspect_ratio:
            codec_aspect_ratio = self._stream.codec_context.sample_aspect_ratio
            self._pixel_aspect_ratio = codec_aspect_ratio or self._pixel_aspect_ratio
        self._pixel_aspect_ratios[packet_index] = self._pixel_aspect_ratio
        self._add_frames(frames)
        self._key_packets.pop(packet_index - _MAX_DECODER_DELAY, None)
        self._pixel_aspect_ratios.pop(packet_index - _MAX_DECODER_DELAY, None)
        return frames

    def flush_decoder(self) -> list[av.VideoFrame]:
        """Record and return the decoder's buffered frames, and reset it for a key frame."""
        frames = decode_packet(self._stream, None, 0)
        self._add_frames(frames)
        self._stream.codec_context.flush_buffers()
        return frames

    def build_timeline(self) -> Timeline:
        """Return the timeline of the decoded frames, of which there must be at least one."""
        packet_indices = np.array(self._frame_packet_indices)
        frame_pts = np.array(self._packet_pts)[packet_indices]
        timing = compute_stream_timing(self._stream, frame_pts, np.array(self._frame_dts))
        segments = np.array(self.segments, np.int64)
        start_frames = segments[:, 0]
        sizes = segments[:, 1:3]
        discontinuities = timing.discontinuities
        discontinuities[start_frames[1:]] |= (sizes[1:] != sizes[:-1]).any(axis=1)
        width, height = sizes[sizes.prod(axis=1).argmax()].tolist()
        if self.orientation & TRANSPOSE:
            width, height = height, width
        return Timeline(
            kind="video",
            timestamps=timing.timestamps,
            rate=timing.frame_rate,
            width=width,
            height=height,
            discontinuities=discontinuities,
            orientation=self.orientation,
            packets=packet_indices,
            segments=segments,
            seek_points=np.array(self._seek_points, np.int64).reshape(-1, len(SeekPoint._fields)),
        )

    def _add_frames(self, frames: list[av.VideoFrame]) -> None:
        """Record `frames`, or raise `av.InvalidDataError` if one of them is corrupt."""
        for frame in frames:
            if frame.is_corrupt or frame.pts is None:
                raise av.InvalidDataError(errno.EINVAL, "the decoder concealed corrupt data")
            frame_index = self.frame_count
            packet_index = frame.pts
            if frame_index == 0:
                self.orientation = get_orientation(self._path, frame)
            self._update_segments(frame, frame_index, packet_index)
            self._update_seek_points(frame, frame_index, packet_index)
            self._frame_packet_indices.append(packet_index)
            self._frame_dts.append(nan if frame.dts is None else frame.dts)

    def _update_segments(self, frame: av.VideoFrame, frame_index: int, packet_index: int) -> None:
        """Start a segment at `frame_index` if the format of `frame` differs from the last."""
        aspect_ratio = self._pixel_aspect_ratios.get(packet_index, self._pixel_aspect_ratio)
        frame_format = (frame.width, frame.height, aspect_ratio or 1, frame.format.name)
        if frame_format != self._frame_format:
            self._frame_format = frame_format
            width, height = get_square_pixel_size(frame.width, frame.height, aspect_ratio)
            validate_frame_size(self._path, width, height, MAX_VIDEO_PIXELS)
            self.segments.append(FormatSegment(frame_index, width, height, is_interlaced=False))
        if frame.interlaced_frame and not self.segments[-1].is_interlaced:
            self.segments[-1] = self.segments[-1]._replace(is_interlaced=True)

    def _update_seek_points(
        self, frame: av.VideoFrame, frame_index: int, packet_index: int
    ) -> None:
        """Add a seek point at `frame_index` if `frame` is a key frame far enough from the last."""
        last_index = self._seek_points[-1].frame_index if self._seek_points else 0
        if frame_index < last_index + self._seek_point_spacing:
            return
        key_packet = self._key_packets.get(packet_index)
        if key_packet is None or not frame.key_frame:
            return
        if frame.pict_type in (PictureType.I, PictureType.NONE):
            self._seek_points.append(SeekPoint(frame_index, *key_packet, compute_pixel_crc(frame)))
