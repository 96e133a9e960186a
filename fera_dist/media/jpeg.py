"""Decode a JPEG that lacks its end-of-image (EOI) marker, if all of its image data is present.

libjpeg substitutes zeros for missing data once it sees an EOI marker, so appending one would
also accept truncated files. Markers and scan headers are specified in ITU-T T.81, annex B.
"""

import io
import re
from itertools import product

from PIL import Image

_MARKER = re.compile(rb"\xff([^\x00\xff])")
_HUFFMAN_FRAME_MARKERS = (0xC0, 0xC1, 0xC2)
_PROGRESSIVE_FRAME_MARKER = 0xC2
_RESTART_MARKERS = range(0xD0, 0xD8)
_START_OF_IMAGE = 0xD8
_START_OF_SCAN = 0xDA
_END_OF_IMAGE = b"\xff\xd9"
_COEFFICIENT_COUNT = 64
# The first three bits of these take every value, so a Huffman code that the data leaves unfinished
# is completed in several ways.
_PADDING_BYTES = (0x00, 0x2D, 0x55, 0x6B, 0x92, 0xAA, 0xD4, 0xFE)
_PADDING_LENGTH = 64
_MIN_PREALLOCATED_LENGTH = 16


def decode_unterminated_jpeg(data: bytes) -> Image.Image | None:
    """Return the image in `data`, which has no EOI marker, or None if image data is missing.

    The data is complete if its scans cover every coefficient, and the decoded pixels do not depend
    on the bytes that follow it.
    """
    stripped_data = data.rstrip(b"\0")
    if len(data) - len(stripped_data) >= _MIN_PREALLOCATED_LENGTH:
        data = stripped_data  # the unwritten part of a preallocated file
    if data.endswith(b"\xff"):
        data += b"\0"  # byte stuffing; if 0xFF was the first byte of EOI, it is never decoded
    restart_marker = _get_next_restart_marker(data)
    if restart_marker is None:
        return None
    images = (_decode_padded(data, value, restart_marker) for value in _PADDING_BYTES)
    image = next(images)
    pixels = image.tobytes()
    return image if all(other.tobytes() == pixels for other in images) else None


def _decode_padded(data: bytes, padding_byte: int, restart_marker: int) -> Image.Image:
    """Decode `data` with padding both in its last restart interval and in the following one."""
    padding = bytes([padding_byte]) * _PADDING_LENGTH
    suffix = padding + bytes([0xFF, restart_marker]) + padding + _END_OF_IMAGE
    image = Image.open(io.BytesIO(data + suffix), formats=["JPEG"])
    image.load()
    return image


def _get_next_restart_marker(data: bytes) -> int | None:
    """Return the restart marker that would continue the last scan, or None if a scan is missing."""
    missing_coefficients: set[tuple[int, int]] | None = None
    is_progressive = False
    restart_count = 0
    offset = 0
    while match := _MARKER.search(data, offset):
        marker = match[1][0]
        offset = match.end()
        if marker in _RESTART_MARKERS:
            restart_count += 1
        elif marker != _START_OF_IMAGE:
            length = int.from_bytes(data[offset : offset + 2])
            segment = data[offset + 2 : offset + length]
            offset += length
            if length < 2 or offset > len(data):
                return None
            if marker in _HUFFMAN_FRAME_MARKERS:
                is_progressive = marker == _PROGRESSIVE_FRAME_MARKER
                missing_coefficients = set(product(segment[6::3], range(_COEFFICIENT_COUNT)))
            elif marker == _START_OF_SCAN and missing_coefficients:
                missing_coefficients -= _get_completed_coefficients(segment, is_progressive)
                restart_count = 0
    if missing_coefficients is None or missing_coefficients:
        return None
    return _RESTART_MARKERS[restart_count % len(_RESTART_MARKERS)]


def _get_completed_coefficients(scan_header: bytes, is_progressive: bool) -> set[tuple[int, int]]:
    """Return the (component ID, coefficient index) pairs whose last bit is in this scan."""
    component_ids = scan_header[1:-3:2]
    if not is_progressive:
        return set(product(component_ids, range(_COEFFICIENT_COUNT)))
    first_index, last_index, bit_positions = scan_header[-3:]
    if bit_positions & 0x0F:
        return set()
    return set(product(component_ids, range(first_index, last_index + 1)))
