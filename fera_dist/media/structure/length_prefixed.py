"""Validate containers that are a flat list of length-prefixed records: MP4, AVI, FLV and MXF."""

from fera_dist.media.errors import create_truncation_error
from fera_dist.media.structure.container_file import MAX_SEARCH_LENGTH, ContainerFile

MP4_FIRST_BOX_TYPES = (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"skip", b"pnot")
MXF_KEY_PREFIX = b"\x06\x0e\x2b\x34"

# Only these must be complete, because phones append proprietary data after the last box.
_MP4_REQUIRED_BOX_TYPES = (b"moov", b"mdat", b"moof")
_AVI_UNKNOWN_LENGTHS = (0, 0xFFFFFFFF)  # in a file that was written to a pipe
_FLV_TAG_TYPES = (8, 9, 15, 18)  # audio, video, and two kinds of script data
_FLV_TAG_HEADER_LENGTH = 11
_FLV_TAG_FOOTER_LENGTH = 4  # the PreviousTagSize field, which also follows the file header
_MXF_KEY_LENGTH = 16


def validate_mp4(file: ContainerFile) -> None:
    """Raise `MediaError` if the MP4 or MOV `file` has a truncated box or no `moov` box."""
    offset = 0
    has_index = False
    while len(header := file.read_at(offset, 16)) >= 8:
        box_length = int.from_bytes(header[:4])
        box_type = header[4:8]
        if box_length == 1:  # a 64-bit length follows the type
            box_length = int.from_bytes(header[8:].ljust(8, b"\xff"))
        if box_type in _MP4_REQUIRED_BOX_TYPES:
            file.require_size(offset + box_length)
        if box_type == b"moov":
            has_index = True
            is_mp4 = file.read_at(4, 4) == b"ftyp" and file.read_at(8, 2) != b"qt"
            file.remux_suffix = ".mp4" if is_mp4 else ".mov"
        if box_length < 8 or not box_type.isalnum():
            break
        offset += box_length
    if not has_index and b"moov" not in file.read_tail(MAX_SEARCH_LENGTH):
        raise create_truncation_error(
            file.path, "its index is missing, as after a failed recording"
        )


def validate_avi(file: ContainerFile) -> None:
    """Raise `MediaError` if a RIFF chunk of the AVI `file` is truncated."""
    file.remux_suffix = ".avi"
    offset = 0
    while (header := file.read_at(offset, 12))[:4] == b"RIFF" and header[8:11] == b"AVI":
        chunk_length = int.from_bytes(header[4:8], "little")
        if chunk_length in _AVI_UNKNOWN_LENGTHS:
            return
        # The 8-byte chunk header is not added, because some muxers include it in the length.
        file.require_size(offset + chunk_length)
        padding_length = chunk_length % 2
        offset += 8 + chunk_length + padding_length


def validate_flv(file: ContainerFile) -> None:
    """Raise `MediaError` if a tag of the FLV `file` is truncated or has an unknown type."""
    file.remux_suffix = ".flv"
    file_header_length = int.from_bytes(file.read_at(5, 4))
    offset = file_header_length + _FLV_TAG_FOOTER_LENGTH
    while header := file.read_at(offset, 4):
        tag_type = header[0] & 0x1F
        if tag_type not in _FLV_TAG_TYPES:
            raise file.create_structure_error(offset)
        offset += _FLV_TAG_HEADER_LENGTH + int.from_bytes(header[1:])
        file.require_size(offset)
        offset += _FLV_TAG_FOOTER_LENGTH


def validate_mxf(file: ContainerFile) -> None:
    """Raise `MediaError` if a key-length-value record of the MXF `file` is truncated or invalid."""
    file.remux_suffix = ".mxf"
    min_header_length = _MXF_KEY_LENGTH + 1
    offset = 0
    while offset < file.size:
        file.require_size(offset + min_header_length)
        header = file.read_at(offset, min_header_length + 8)
        if not header.startswith(MXF_KEY_PREFIX):
            raise file.create_structure_error(offset)
        # The length is BER-encoded: a first byte of 0x80 + n is followed by an n-byte length.
        first_length_byte = header[_MXF_KEY_LENGTH]
        header_length = min_header_length + max(0, first_length_byte - 0x80)
        long_form_bytes = header[min_header_length:header_length]
        value_length = int.from_bytes(long_form_bytes) if long_form_bytes else first_length_byte
        offset += header_length + value_length
        file.require_size(offset)
