"""The limits on media, and the checks that run before a file is decoded."""

import re
import stat
from pathlib import Path

from fera_dist.errors import MediaError
from fera_dist.media.errors import translate_os_errors

MAX_VIDEO_PIXELS = 36_000_000  # 8K cinema video has 35.4 million
MAX_IMAGE_PIXELS = 80_000_000
MAX_FRAME_COUNT = 10_000_000  # 46 hours at 60 frames per second

_HEADER_LENGTH = 512
_PLAYLIST_PATTERN = re.compile(
    rb"\A\W*(extm3u|ffconcat|playlist\]|reference\]|v=0\s|file\s+\S)|<(mpd|asx|smil|playlist)\b",
    re.IGNORECASE,
)
_HEIC_BRANDS = (b"ftypheic", b"ftypheix", b"ftypmif1", b"ftypmsf1", b"ftyphevc")


def validate_file(path: Path) -> None:
    """Raise `MediaError` if `path` is missing, empty, HEIC, or a reference to other media."""
    with translate_os_errors(path):
        if not stat.S_ISREG(path.stat().st_mode):
            raise MediaError(f"{path} is a pipe or a device. Record it to a file first.")
        with path.open("rb") as file:
            header = file.read(_HEADER_LENGTH)
    if not header:
        raise MediaError(f"{path} is empty (0 bytes). Copy, download or export it again.")
    if header.startswith(b"version https://git-lfs"):
        raise MediaError(
            f"{path} is a Git LFS pointer, not the file itself. "
            "Run `git lfs pull` in its directory."
        )
    if b"\0" not in header and _PLAYLIST_PATTERN.search(header):
        raise MediaError(
            f"{path} is a playlist, and the entries of a playlist are never opened. "
            "Use the video files themselves."
        )
    if header[4:12] in _HEIC_BRANDS and not _has_avif_brand(header):
        raise MediaError(f"{path} is a HEIC photo, which is not supported. Export it as JPEG.")


def _has_avif_brand(header: bytes) -> bool:
    """Return whether the `ftyp` box at the start of `header` lists AVIF as a compatible brand."""
    box = header[: int.from_bytes(header[:4])]
    return any(box[offset : offset + 4] in (b"avif", b"avis") for offset in range(16, len(box), 4))


def validate_frame_size(path: Path, width: int, height: int, max_pixels: int) -> None:
    """Raise `MediaError` for `path` if `width` times `height` exceeds `max_pixels`."""
    if width * height > max_pixels:
        raise MediaError(
            f"{path} is {width}x{height} pixels, past the limit of {max_pixels // 10**6} "
            "megapixels. Scale it down."
        )


def validate_frame_count(path: Path, frame_count: int) -> None:
    """Raise `MediaError` for `path` if `frame_count`, a lower bound, exceeds `MAX_FRAME_COUNT`."""
    if frame_count > MAX_FRAME_COUNT:
        raise MediaError(
            f"{path} has {frame_count:,} frames or more, past the limit of {MAX_FRAME_COUNT:,}. "
            "Split it into parts."
        )
