"""Demux, decode and checksum the packets of a video stream."""

import zlib
from collections.abc import Iterator
from contextlib import suppress

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream


def iter_packets(container: InputContainer, stream: VideoStream) -> Iterator[av.Packet]:
    """Yield the non-empty packets of `stream` in `container`. An empty one flushes a decoder."""
    # After the last packet, PyAV can raise IndexError for a stream that starts midway in the file.
    with suppress(IndexError):
        yield from (packet for packet in container.demux(stream) if packet.size)


def decode_packet(
    stream: VideoStream, packet: av.Packet | None, packet_index: int
) -> list[av.VideoFrame]:
    """Send `packet` to the decoder of `stream`, or flush it with None, and return its output.

    The packet's `pts` is overwritten with `packet_index`, so that the `pts` of each frame is the
    index of the packet that contained it.
    """
    if packet is not None:
        packet.pts = packet_index
    return stream.codec_context.decode(packet)


def compute_pixel_crc(frame: av.VideoFrame) -> int:
    """Return the CRC-32 of the first plane of `frame`, without the padding of each row."""
    plane = frame.planes[0]
    rows = np.asarray(plane, np.uint8).reshape(plane.height, -1)
    return zlib.crc32(np.ascontiguousarray(rows[:, : plane.width]).data)
