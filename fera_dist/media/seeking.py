"""Decode a range of frames with exactly the result of decoding from the start.

FFmpeg's seeks are approximate, and a file's timestamps can be missing or repeated, so neither is
trusted. A seek is accepted only if it finds the packet that the scan recorded, that packet decodes
to the same pixels, and every later frame comes from the same packet as in the scan. Otherwise the
next seek strategy is tried. The last resort is to decode from the start.
"""

import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from itertools import chain, dropwhile
from pathlib import Path

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from fera_dist.media.container import open_video
from fera_dist.media.decoding import compute_pixel_crc, decode_packet, iter_packets
from fera_dist.media.errors import create_file_changed_error
from fera_dist.media.timeline import SeekPoint, Timeline

# Takes a seek point and the index of its packet. Returns the packets from that one on, or no
# packets if the seek fails.
type SeekStrategy = Callable[[InputContainer, VideoStream, SeekPoint, int], Iterator[av.Packet]]
type _IndexedFrames = Generator[tuple[int, av.VideoFrame]]

_MAX_SEEK_POINTS_TRIED = 2
_RESYNC_LENGTH = 2**16  # bytes before a key frame, in which the demuxer resynchronizes


def decode_frame_range(
    path: Path, timeline: Timeline, start: int, stop: int
) -> Generator[av.VideoFrame]:
    """Yield the unconverted frames `start` to `stop - 1` of the video at `path`.

    Raises:
        MediaError: The video no longer matches `timeline`.
    """
    next_index = start
    for attempt in _iter_decoding_attempts(path, timeline, start):
        with closing(attempt) as indexed_frames, suppress(av.FFmpegError):
            for frame_index, frame in indexed_frames:
                if frame_index == next_index:
                    yield frame
                    next_index += 1
                    if next_index == stop:
                        return
    raise create_file_changed_error(path)


def get_seek_strategies() -> tuple[SeekStrategy, ...]:
    """Return the seek strategies, fastest first."""
    return _seek_by_byte_offset, _seek_by_timestamp, _seek_by_packet_index


def _iter_decoding_attempts(path: Path, timeline: Timeline, start: int) -> Iterator[_IndexedFrames]:
    """Yield lazy frame generators that begin at or before the frame `start`, fastest first."""
    for seek_point in timeline.find_seek_points(start, _MAX_SEEK_POINTS_TRIED):
        for seek_strategy in get_seek_strategies():
            yield _decode_from_seek_point(path, timeline, seek_point, seek_strategy)
    yield _decode_from_start(path, timeline)


def _decode_from_start(path: Path, timeline: Timeline) -> _IndexedFrames:
    """Yield (index, frame) from frame 0 of `path`, while the frames match `timeline`."""
    with open_video(path) as (container, stream):
        frames = _decode_packets(stream, iter_packets(container, stream), first_packet_index=0)
        yield from _take_matching_frames(frames, timeline, first_frame_index=0)


def _decode_from_seek_point(
    path: Path, timeline: Timeline, seek_point: SeekPoint, seek_strategy: SeekStrategy
) -> _IndexedFrames:
    """Yield (index, frame) from `seek_point` of `path`, while the frames match `timeline`."""
    packet_index = int(timeline.packets[seek_point.frame_index])
    with open_video(path) as (container, stream):
        packets = seek_strategy(container, stream, seek_point, packet_index)
        frames = _decode_packets(stream, packets, packet_index)
        # In an open GOP, frames that reference the previous GOP are output before the key frame.
        frames = dropwhile(lambda frame: frame.pts != packet_index, frames)
        key_frame = next(frames, None)
        if key_frame is not None and compute_pixel_crc(key_frame) == seek_point.pixel_crc:
            frames = chain([key_frame], frames)
            yield from _take_matching_frames(frames, timeline, seek_point.frame_index)


def _decode_packets(
    stream: VideoStream, packets: Iterator[av.Packet], first_packet_index: int
) -> Iterator[av.VideoFrame]:
    """Yield the frames of `packets`, whose indices in `stream` start at `first_packet_index`."""
    for packet_index, packet in enumerate(chain(packets, [None]), first_packet_index):
        # The scan accepted these errors, and `_take_matching_frames` detects any dropped frame.
        with suppress(av.InvalidDataError):
            yield from decode_packet(stream, packet, packet_index)


def _take_matching_frames(
    frames: Iterable[av.VideoFrame], timeline: Timeline, first_frame_index: int
) -> Iterator[tuple[int, av.VideoFrame]]:
    """Enumerate `frames` from `first_frame_index`, while their packets match `timeline`."""
    for frame_index, frame in zip(range(first_frame_index, len(timeline)), frames, strict=False):
        if frame.pts != timeline.packets[frame_index]:
            return
        yield frame_index, frame


def _initialize_decoder(container: InputContainer, stream: VideoStream) -> Iterator[av.Packet]:
    """Decode and discard the first packet of `stream`, and return the remaining packets.

    The first packet may be the only one with the parameter sets and the encoder's name, which
    selects the decoder's workarounds for that encoder's bugs.
    """
    packets = iter_packets(container, stream)
    with suppress(av.InvalidDataError):
        stream.codec_context.decode(next(packets, None))
    stream.codec_context.flush_buffers()
    return packets


def _seek_by_byte_offset(
    container: InputContainer, stream: VideoStream, seek_point: SeekPoint, packet_index: int
) -> Iterator[av.Packet]:
    """Seek to the byte offset of `seek_point` in an MPEG stream.

    MPEG streams have no index and their timestamps can reset, but demuxing can start anywhere.
    """
    if container.format.name not in ("mpegts", "mpeg") or seek_point.byte_offset < 0:
        return iter(())
    _initialize_decoder(container, stream)
    container.seek(max(0, seek_point.byte_offset - _RESYNC_LENGTH), unsupported_byte_offset=True)
    return _skip_to_seek_point(iter_packets(container, stream), seek_point)


def _seek_by_timestamp(
    container: InputContainer, stream: VideoStream, seek_point: SeekPoint, packet_index: int
) -> Iterator[av.Packet]:
    """Seek to the timestamp of `seek_point`, with the demuxer of `container`."""
    if seek_point.byte_offset < 0:
        return iter(())
    _initialize_decoder(container, stream)
    container.seek(seek_point.timestamp, stream=stream)
    packets = iter_packets(container, stream)
    if container.format.name.startswith("mov"):  # an edit list can repeat a packet
        packets = dropwhile(lambda packet: (packet.pts or 0) < seek_point.timestamp, packets)
    return _skip_to_seek_point(packets, seek_point)


def _seek_by_packet_index(
    container: InputContainer, stream: VideoStream, seek_point: SeekPoint, packet_index: int
) -> Iterator[av.Packet]:
    """Demux the packets before `packet_index` without decoding. This is cheap in any format."""
    packets = _initialize_decoder(container, stream)
    for _ in range(packet_index - 1):
        next(packets, None)
    return packets


def _skip_to_seek_point(packets: Iterator[av.Packet], seek_point: SeekPoint) -> Iterator[av.Packet]:
    """Return `packets` from the packet of `seek_point` on, or no packets if it is absent."""
    for packet in packets:
        if packet.pos == seek_point.byte_offset and zlib.crc32(packet) == seek_point.packet_crc:
            return chain([packet], packets)
        if packet.pos is not None and packet.pos > seek_point.byte_offset:
            break
    return iter(())
