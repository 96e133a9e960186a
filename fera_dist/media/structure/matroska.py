"""Validate the EBML elements of a Matroska or WebM file (RFC 9559)."""

from typing import NamedTuple

from fera_dist.media.structure.container_file import ContainerFile

EBML_SIGNATURE = b"\x1a\x45\xdf\xa3"

_SEGMENT_ID = 0x18538067
_CLUSTER_ID = 0x1F43B675
_TIMESTAMP_ID = 0xE7
_MAX_ID_LENGTH = 4
_MAX_SIZE_LENGTH = 8
# The elements that are valid at the top level, in a segment or in a cluster, grouped by ID length.
_ELEMENT_IDS = frozenset(
    {0x1A45DFA3, _SEGMENT_ID, _CLUSTER_ID, 0x114D9B74, 0x1549A966, 0x1654AE6B}
    | {0x1C53BB6B, 0x1941A469, 0x1043A770, 0x1254C367}
    | {0x5854}
    | {0xEC, 0xBF, 0xE7, 0xA7, 0xAB, 0xA3, 0xA0, 0xAF}
)


class _ElementHeader(NamedTuple):
    element_id: int
    header_length: int
    data_size: int
    is_size_known: bool  # browsers and live recorders write unknown sizes


def validate_matroska(file: ContainerFile) -> None:
    """Raise `MediaError` if an element of `file` is truncated or has an invalid header.

    A live recording, whose segment has an unknown size, may end within an element's header or a
    cluster's timestamp, because no frame data is missing there.
    """
    file.remux_suffix = ".mkv"
    offset = 0
    end_offset = file.size
    is_live = False
    has_cluster = False
    while offset < end_offset:
        header = file.read_at(offset, _MAX_ID_LENGTH + _MAX_SIZE_LENGTH)
        if is_live and has_cluster and _is_partial_header(header):
            return
        element_id, header_length, data_size, is_size_known = _parse_header(file, offset, header)
        offset += header_length
        if element_id == _CLUSTER_ID:
            has_cluster = True
        if element_id == _SEGMENT_ID:
            is_live = not is_size_known
        if is_size_known:
            data_end = offset + data_size
            if is_live and element_id == _TIMESTAMP_ID and data_end > file.size:
                return  # the last cluster has no block yet
            file.require_size(data_end)
            if element_id == _SEGMENT_ID and file.read_at(data_end, 4) != EBML_SIGNATURE:
                end_offset = data_end  # ignore trailing data that is not another EBML document
        # The children of segments and clusters are validated next. Other data is skipped.
        if element_id not in (_SEGMENT_ID, _CLUSTER_ID):
            offset += data_size


def _parse_header(file: ContainerFile, offset: int, header: bytes) -> _ElementHeader:
    """Validate and parse the element `header` that was read from `file` at `offset`."""
    id_length = _get_varint_length(header[0])
    element_id = int.from_bytes(header[:id_length])
    if id_length <= _MAX_ID_LENGTH:
        file.require_size(offset + id_length + 1)
    if element_id not in _ELEMENT_IDS or not header[id_length]:
        raise file.create_structure_error(offset)
    size_length = _get_varint_length(header[id_length])
    header_length = id_length + size_length
    file.require_size(offset + header_length)
    unknown_size = 2 ** (7 * size_length) - 1  # all data bits set, so also their mask
    data_size = int.from_bytes(header[id_length:header_length]) & unknown_size
    return _ElementHeader(element_id, header_length, data_size, data_size != unknown_size)


def _is_partial_header(data: bytes) -> bool:
    """Return whether `data` is the start of an element header that ends within its ID or size.

    MediaRecorder ends a chunk after any write of its muxer, which writes headers byte by byte.
    """
    id_length = _get_varint_length(data[0])
    if len(data) <= id_length:
        return any(
            element_id.to_bytes(_MAX_ID_LENGTH).lstrip(b"\0").startswith(data)
            for element_id in _ELEMENT_IDS
        )
    size_length = _get_varint_length(data[id_length])
    is_valid_id = int.from_bytes(data[:id_length]) in _ELEMENT_IDS
    return is_valid_id and size_length <= _MAX_SIZE_LENGTH and len(data) < id_length + size_length


def _get_varint_length(first_byte: int) -> int:
    """Return the byte length of the variable-size integer that starts with `first_byte`."""
    return 9 - first_byte.bit_length()
