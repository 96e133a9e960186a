"""Validate the data packets of an ASF (WMV) file."""

import io
import os

from fera_dist.media.structure.container_file import MAX_SEARCH_LENGTH, ContainerFile

ASF_SIGNATURE = bytes.fromhex("3026b2758e66cf11")

_FILE_PROPERTIES_GUID = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_DATA_HEADER_LENGTH = 50
# A two-bit length type selects the byte length of a field.
_FIELD_LENGTHS = (0, 1, 2, 4)
_BYTE = 1
_WORD = 2
_DWORD = 3


def validate_asf(file: ContainerFile) -> None:
    """Raise `MediaError` if the data object of `file` is truncated or has an invalid packet."""
    data_offset = int.from_bytes(file.read_at(16, 8), "little")
    first_packet_offset = data_offset + _DATA_HEADER_LENGTH
    file.require_size(first_packet_offset)
    data_end = data_offset + int.from_bytes(file.read_at(data_offset + 16, 8), "little")
    file.require_size(data_end)
    header = file.read_at(0, min(data_offset, MAX_SEARCH_LENGTH))
    _, _, file_properties = header.partition(_FILE_PROPERTIES_GUID)
    packet_length = int.from_bytes(file_properties[76:80], "little")
    if not 0 < packet_length <= MAX_SEARCH_LENGTH:
        return
    for offset in range(first_packet_offset, data_end - packet_length + 1, packet_length):
        if not _is_valid_packet(file.read_at(offset, packet_length)):
            raise file.create_structure_error(offset)


def _is_valid_packet(packet: bytes) -> bool:
    """Return whether every payload of `packet` belongs to a stream and ends within the packet."""
    reader = io.BytesIO(packet)

    def read_field(length_type: int) -> int:
        """Read an integer whose length is coded in the two lowest bits of `length_type`."""
        return int.from_bytes(reader.read(_FIELD_LENGTHS[length_type & 3]), "little")

    if packet[0] & 0x80:  # error correction data comes first
        reader.seek(1 + (packet[0] & 0x0F))
    length_flags = read_field(_BYTE)
    property_flags = read_field(_BYTE)
    read_field(length_flags >> 5)  # packet length
    read_field(length_flags >> 1)  # sequence
    read_field(length_flags >> 3)  # padding length
    read_field(_DWORD)  # send time
    read_field(_WORD)  # duration
    has_multiple_payloads = length_flags & 1
    payload_flags = read_field(_BYTE) if has_multiple_payloads else 1
    payload_count = payload_flags & 0x3F
    for _ in range(payload_count):
        stream_number = read_field(_BYTE) & 0x7F
        read_field(property_flags >> 4)  # media object number
        read_field(property_flags >> 2)  # offset into the media object
        replicated_data_length = read_field(property_flags)
        reader.seek(replicated_data_length, os.SEEK_CUR)
        payload_length = read_field(payload_flags >> 6)
        reader.seek(payload_length, os.SEEK_CUR)
        if not stream_number or reader.tell() > len(packet):
            return False
    stream_number_length_type = property_flags >> 6
    return stream_number_length_type == _BYTE
