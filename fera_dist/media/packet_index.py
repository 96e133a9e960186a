"""Index a video's frames without first decoding all of it in one process.

A provisional timeline is built from the packet timestamps and a sample of key frames. Any frame
range can then be decoded as strictly as in a scan, and compared with that timeline. Once
overlapping ranges cover the video, the timeline is verified to equal a scan's. If a range fails,
because of corruption or anything else, only a scan can report the cause.
"""

from array import array
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from itertools import chain, dropwhile, pairwise
from pathlib import Path

import av
import numpy as np

from fera_dist.errors import MediaError
from fera_dist.media.container import open_video
from fera_dist.media.decoding import compute_pixel_crc, iter_packets
from fera_dist.media.errors import create_file_changed_error
from fera_dist.media.frame_loss import FrameLossDetector
from fera_dist.media.scanning import SEEK_POINT_SPACING, open_video_for_scan
from fera_dist.media.seeking import get_seek_strategies
from fera_dist.media.structure import validate_container_structure
from fera_dist.media.timeline import FormatSegment, SeekPoint, Timeline
from fera_dist.media.timeline_builder import TimelineBuilder, compute_stream_timing
from fera_dist.media.validation import validate_file, validate_frame_count


def index_packets(path: Path) -> Timeline | None:
    """Return a provisional timeline of the video at `path`, or None if it needs a scan.

    Every packet must have a distinct timestamp, and the sampled key frames must be intact,
    progressive and of one format.
    """
    with suppress(MediaError, av.FFmpegError):
        validate_file(path)
        validate_container_structure(path)
        return _build_provisional_timeline(path)
    return None


def _build_provisional_timeline(path: Path) -> Timeline | None:
    """Demux every packet of `path`, decode only sampled key frames, and order the rest by PTS."""
    with open_video_for_scan(path) as (container, stream):
        loss_detector = FrameLossDetector(path, stream)
        key_frame_builder = TimelineBuilder(path, stream, seek_point_spacing=0)
        packet_pts = array("d")
        key_packet_indices = array("q")
        next_key_packet_index = 0
        for packet_index, packet in enumerate(iter_packets(container, stream)):
            validate_frame_count(path, packet_index + 1)
            if packet.pts is None or packet.is_corrupt:
                return None
            loss_detector.add_packet(packet, packet_index)
            packet_pts.append(packet.pts)
            if packet.is_keyframe and packet_index >= next_key_packet_index:
                key_packet_indices.append(packet_index)
                next_key_packet_index = packet_index + SEEK_POINT_SPACING
                key_frame_builder.add_packet(packet)
                key_frame_builder.flush_decoder()

        display_order = np.argsort(packet_pts, kind="stable")
        frame_packet_indices = display_order[loss_detector.visible_packet_mask[display_order]]
        frame_pts = np.array(packet_pts)[frame_packet_indices]
        segments = key_frame_builder.segments
        if len(segments) != 1 or segments[0].is_interlaced or not len(frame_pts):
            return None
        if frame_pts[0] < packet_pts[key_packet_indices[0]]:
            return None  # the video starts between key frames, so its first frames do not decode

        frame_index_by_packet = np.zeros(len(packet_pts), np.int64)
        frame_index_by_packet[frame_packet_indices] = np.arange(len(frame_pts))
        key_frame_timeline = key_frame_builder.build_timeline()
        key_frame_indices = frame_index_by_packet[np.array(key_packet_indices)]
        seek_points = _map_seek_points(key_frame_timeline, key_frame_indices)
        if (np.diff(frame_pts) <= 0).any() or (np.diff(seek_points[:, 0]) <= 0).any():
            return None

        timing = compute_stream_timing(stream, frame_pts, frame_pts)
        timeline = Timeline(
            kind="video",
            timestamps=timing.timestamps,
            rate=timing.frame_rate,
            width=key_frame_timeline.width,
            height=key_frame_timeline.height,
            discontinuities=timing.discontinuities,
            orientation=key_frame_timeline.orientation,
            packets=frame_packet_indices,
            segments=key_frame_timeline.segments,
            seek_points=seek_points,
            is_packet_indexed=True,
        )
        loss_detector.validate_timeline(timeline)
        return timeline


def _map_seek_points(key_frame_timeline: Timeline, key_frame_indices: np.ndarray) -> np.ndarray:
    """Return the seek points after frame 0, with their frame indices in the whole video.

    Args:
        key_frame_timeline: The timeline of the sampled key packets alone.
        key_frame_indices: The frame index in the whole video of each sampled key packet.
    """
    seek_points = key_frame_timeline.seek_points.copy()
    sample_indices = key_frame_timeline.packets[seek_points[:, 0]]
    seek_points[:, 0] = key_frame_indices[sample_indices]
    return seek_points[seek_points[:, 0] > 0]


def split_frame_ranges(timeline: Timeline, count: int) -> list[range]:
    """Split `timeline` into up to `count` frame ranges, as even as its seek points allow.

    Consecutive ranges overlap by one key frame.
    """
    seek_frame_indices = timeline.seek_points[:, 0]
    frame_count = len(timeline)
    even_boundaries = np.arange(1, count) * frame_count / count
    row_indices = np.unique(np.searchsorted(seek_frame_indices, even_boundaries))
    row_indices = row_indices[row_indices < len(seek_frame_indices)]
    boundaries = [0, *seek_frame_indices[row_indices].tolist(), frame_count - 1]
    return [range(first_index, last_index + 1) for first_index, last_index in pairwise(boundaries)]


def verify_frame_index(path: Path, timeline: Timeline, frames: range) -> None:
    """Raise `MediaError` unless the `frames` of `path` match the provisional `timeline`."""
    verified_frames = decode_verified_range(
        path, timeline, frames.start, frames.stop, exact_pixels=False
    )
    deque(verified_frames, maxlen=0)


def decode_verified_range(
    path: Path, timeline: Timeline, start: int, stop: int, *, exact_pixels: bool = True
) -> Generator[av.VideoFrame]:
    """Yield the unconverted frames `start` to `stop - 1` of the video at `path`.

    Without `exact_pixels`, the scan's faster decoder is used, which is exact only for key frames.

    Raises:
        MediaError: A frame does not decode, or does not match the provisional `timeline`.
    """
    seek_point = next(iter(timeline.find_seek_points(start, max_count=1)), None)
    indexed_frames = _decode_while_matching(path, timeline, seek_point, exact_pixels)
    with suppress(av.FFmpegError), closing(indexed_frames):
        for frame_index, frame in indexed_frames:
            if frame_index >= start:
                yield frame
            if frame_index + 1 == stop:
                return
    raise create_file_changed_error(path)


def _decode_while_matching(
    path: Path, timeline: Timeline, seek_point: SeekPoint | None, exact_pixels: bool
) -> Generator[tuple[int, av.VideoFrame]]:
    """Yield (index, frame) from `seek_point`, or from the start, while they match `timeline`."""
    first_frame_index = seek_point.frame_index if seek_point else 0
    first_packet_index = int(timeline.packets[first_frame_index]) if seek_point else 0
    pixel_crc_by_frame = dict(timeline.seek_points[:, [0, -1]].tolist())
    expected_segments = [FormatSegment(*row) for row in timeline.segments.tolist()]
    open_stream = open_video if exact_pixels else open_video_for_scan
    for seek_strategy in get_seek_strategies():
        with open_stream(path) as (container, stream):
            # The builder applies the scan's checks. With this spacing it records no seek points.
            builder = TimelineBuilder(path, stream, seek_point_spacing=len(timeline))
            if seek_point:
                packets = seek_strategy(container, stream, seek_point, first_packet_index)
            else:
                packets = iter_packets(container, stream)
            first_packet = next(packets, None)
            if first_packet is None:
                continue
            frames = _decode_with_builder(builder, chain([first_packet], packets))
            if seek_point:  # in an open GOP, earlier frames are output before the key frame
                frames = dropwhile(lambda frame: frame.pts != 0, frames)
            for frame_index, frame in enumerate(frames, first_frame_index):
                if frame.pts != timeline.packets[frame_index] - first_packet_index:
                    return
                expected_crc = pixel_crc_by_frame.get(frame_index)
                if expected_crc is not None and compute_pixel_crc(frame) != expected_crc:
                    return
                if frame_index == 0 and builder.orientation != timeline.orientation:
                    return
                if frame_index + 1 == len(timeline) and next(frames, None) is not None:
                    return  # the video has more frames than the timeline
                if builder.segments != expected_segments:
                    return
                yield frame_index, frame
            return


def _decode_with_builder(
    builder: TimelineBuilder, packets: Iterator[av.Packet]
) -> Iterator[av.VideoFrame]:
    """Add `packets` to `builder`, and yield every frame that it decodes."""
    for packet in packets:
        yield from builder.add_packet(packet)
    yield from builder.flush_decoder()
