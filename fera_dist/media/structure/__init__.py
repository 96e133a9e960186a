"""Check that a container holds every byte that its headers declare.

In most containers FFmpeg stops at a truncation without an error, and in some it skips corrupt
data. Either would drop frames, and so shift every later label. These checks read only the headers
of a container's boxes, elements or packets.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from fera_dist.media.errors import create_truncation_error, translate_os_errors
from fera_dist.media.structure import asf, length_prefixed, matroska, mpeg
from fera_dist.media.structure.container_file import ContainerFile

type _Validator = Callable[[ContainerFile], None]

_HEADER_LENGTH = 400  # includes the sync bytes of three TS packets
_TRAILER_LENGTH = 256


def validate_container_structure(path: Path) -> None:
    """Raise `MediaError` if the container at `path` is detectably truncated or corrupt."""
    with translate_os_errors(path), path.open("rb") as handle:
        file = ContainerFile(path, handle)
        validator = _select_validator(file.read_at(0, _HEADER_LENGTH))
        if validator is not None:
            validator(file)


def _select_validator(header: bytes) -> _Validator | None:
    """Return the validator for a file that starts with `header`, or None if there is none."""
    if header[4:8] in length_prefixed.MP4_FIRST_BOX_TYPES:
        return length_prefixed.validate_mp4
    for signature, validator in (
        (matroska.EBML_SIGNATURE, matroska.validate_matroska),
        (b"RIFF", length_prefixed.validate_avi),
        (b"FLV\1", length_prefixed.validate_flv),
        (asf.ASF_SIGNATURE, asf.validate_asf),
        (length_prefixed.MXF_KEY_PREFIX, length_prefixed.validate_mxf),
        (mpeg.PACK_START_CODE, mpeg.validate_program_stream),
        ((b"GIF8", b"\x89PNG"), _validate_animation),
    ):
        if header.startswith(signature):
            return validator
    for packet_length in (mpeg.TS_PACKET_LENGTH, mpeg.M2TS_PACKET_LENGTH):
        if mpeg.get_sync_bytes(header, packet_length) == 3 * mpeg.TS_SYNC_BYTE:
            return partial(mpeg.validate_transport_stream, packet_length=packet_length)
    return None


def _validate_animation(file: ContainerFile) -> None:
    """Raise `MediaError` if the GIF or PNG `file` lacks its end marker."""
    trailer = file.read_tail(_TRAILER_LENGTH)
    if file.read_at(0, 3) == b"GIF":
        has_end_marker = trailer.rstrip(b"\0\r\n").endswith(b"\0;")
    else:
        has_end_marker = b"IEND" in trailer
    if not has_end_marker:
        raise create_truncation_error(file.path, "its end marker is missing")
