"""Count a video's frames by decoding it, and detect corruption in the same pass."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from fera_dist.media.container import open_video
from fera_dist.media.decoding import iter_packets
from fera_dist.media.frame_loss import FrameLossDetector
from fera_dist.media.structure import validate_container_structure
from fera_dist.media.timeline import Timeline
from fera_dist.media.timeline_builder import TimelineBuilder
from fera_dist.media.validation import validate_file, validate_frame_count

SEEK_POINT_SPACING = 16  # the minimum, in frames; in some codecs every frame is a key frame

# Key frames are fully decoded, because their pixels verify a seek. Other frames are fully parsed,
# which detects corruption, but their pixels are not reconstructed.
_FAST_DECODING_OPTIONS = {"skip_loop_filter": "nointra", "skip_idct": "nokey"}
_PROGRESSIVE_FIELD_ORDER = 1  # in AVFieldOrder, 0 is unknown and higher values are interlaced


@contextmanager
def open_video_for_scan(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    """Open `path` like `open_video`, with a faster decoder that is exact only for key frames."""
    with open_video(path) as (container, stream):
        validate_frame_count(path, len(stream.index_entries))
        # One field of an interlaced key frame can be predicted, and would skip its loop filter.
        if stream.codec_context.field_order <= _PROGRESSIVE_FIELD_ORDER:
            stream.codec_context.options.update(_FAST_DECODING_OPTIONS)
        yield container, stream


def scan_video(path: Path) -> Timeline:
    """Return the timeline of the video at `path`, decoding each frame once and converting none."""
    validate_file(path)
    validate_container_structure(path)
    with open_video_for_scan(path) as (container, stream):
        loss_detector = FrameLossDetector(path, stream)
        builder = TimelineBuilder(path, stream, SEEK_POINT_SPACING)
        packets = iter_packets(container, stream)
        try:
            for packet in packets:
                loss_detector.add_packet(packet, builder.frame_count)
                builder.add_packet(packet)
            builder.flush_decoder()
        except av.FFmpegError:
            raise loss_detector.create_decoding_error(builder.frame_count, packets) from None
        if not builder.frame_count:
            raise loss_detector.create_decoding_error(0, packets)
        timeline = builder.build_timeline()
        loss_detector.validate_timeline(timeline)
        return timeline
