"""Random access to a container's bytes, and the errors for an invalid structure."""

import os
from pathlib import Path
from typing import BinaryIO

from fera_dist.errors import MediaError
from fera_dist.media.errors import (
    create_corruption_error,
    create_remux_error,
    create_truncation_error,
)

MAX_SEARCH_LENGTH = 2**17  # bytes; more than the longest MPEG or ASF packet


class ContainerFile:
    """The file at `path`, read through the open binary `handle`.

    Attributes:
        size: The file's length in bytes.
        remux_suffix: A validator sets this once FFmpeg could remux the complete frames of a
            truncated file into a container with this suffix.
    """

    def __init__(self, path: Path, handle: BinaryIO) -> None:
        self.path = path
        self.size = handle.seek(0, os.SEEK_END)
        self.remux_suffix: str | None = None
        self._handle = handle

    def read_at(self, offset: int, length: int) -> bytes:
        """Return up to `length` bytes from `offset`, which may be beyond the end of the file."""
        self._handle.seek(min(offset, self.size))
        return self._handle.read(length)

    def read_tail(self, length: int) -> bytes:
        """Return the last `length` bytes, or the whole file if it is shorter."""
        return self.read_at(max(0, self.size - length), length)

    def require_size(self, min_size: int) -> None:
        """Raise the truncation error if the file is shorter than `min_size` bytes."""
        if min_size <= self.size:
            return
        reason = f"it ends after {self.size:,} bytes, and should have at least {min_size:,}"
        if self.remux_suffix:
            raise create_remux_error(self.path, reason, self.remux_suffix)
        raise create_truncation_error(self.path, reason)

    def create_structure_error(self, offset: int) -> MediaError:
        """Return the error for an invalid header at the byte `offset`."""
        return create_corruption_error(self.path, f"its structure is invalid at byte {offset:,}")
