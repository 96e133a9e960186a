"""Validate the packets of an MPEG transport stream (TS) or program stream."""

from fera_dist.media.structure.container_file import MAX_SEARCH_LENGTH, ContainerFile

TS_SYNC_BYTE = b"G"
TS_PACKET_LENGTH = 188
M2TS_PACKET_LENGTH = 192  # camcorders prefix each TS packet with a timestamp
PACK_START_CODE = b"\0\0\1\xba"

_TS_PACKETS_PER_READ = 4096
_START_CODE_PREFIX = b"\0\0\1"
_PROGRAM_END_CODE = b"\0\0\1\xb9"
_MPEG1_PACK_HEADER_LENGTH = 12
_MPEG2_PACK_HEADER_LENGTH = 14
_PES_HEADER_LENGTH = 6
_MAX_PADDING_LENGTH = 64  # bytes between packets; a Video CD has 20


def get_sync_bytes(data: bytes, packet_length: int) -> bytes:
    """Return the byte at the sync position of each packet of `packet_length` in `data`."""
    return data[packet_length - TS_PACKET_LENGTH :: packet_length]


def validate_transport_stream(file: ContainerFile, packet_length: int) -> None:
    """Raise `MediaError` if a packet of `packet_length` in `file` is partial or out of sync."""
    block_length = packet_length * _TS_PACKETS_PER_READ
    for offset in range(0, file.size, block_length):
        sync_bytes = get_sync_bytes(file.read_at(offset, block_length), packet_length)
        valid_count = len(sync_bytes) - len(sync_bytes.lstrip(TS_SYNC_BYTE))
        if valid_count < len(sync_bytes):
            raise file.create_structure_error(offset + packet_length * valid_count)
    missing_length = -file.size % packet_length
    file.require_size(file.size + missing_length)


def validate_program_stream(file: ContainerFile) -> None:
    """Raise `MediaError` if a packet of `file` is truncated, or followed by too much padding.

    The format declares no total length, but a truncation almost always falls within a packet.
    """
    offset = 0
    while header := file.read_at(offset, _MPEG2_PACK_HEADER_LENGTH):
        header = header.ljust(_MPEG2_PACK_HEADER_LENGTH, b"\0")
        if header.startswith(PACK_START_CODE):
            offset += _get_pack_header_length(header)
        elif header.startswith(_PROGRAM_END_CODE):
            offset += len(_PROGRAM_END_CODE)
        elif header.startswith(_START_CODE_PREFIX):
            offset += _PES_HEADER_LENGTH + int.from_bytes(header[4:6])
        else:
            data = file.read_at(offset, MAX_SEARCH_LENGTH)
            padding, next_start_code, _ = data.partition(PACK_START_CODE)
            if not next_start_code and offset + MAX_SEARCH_LENGTH >= file.size:
                return  # trailing data after the last packet
            if len(padding) > _MAX_PADDING_LENGTH:
                raise file.create_structure_error(offset)
            offset += len(padding)
        file.require_size(offset)


def _get_pack_header_length(header: bytes) -> int:
    """Return the length of the pack header that starts with the 14 bytes of `header`."""
    is_mpeg2 = header[4] >> 6 == 1
    if not is_mpeg2:
        return _MPEG1_PACK_HEADER_LENGTH
    stuffing_length = header[13] & 7
    return _MPEG2_PACK_HEADER_LENGTH + stuffing_length
