"""Find, classify and hash media files without decoding them."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from fera_dist.errors import MediaError
from fera_dist.media.errors import translate_os_errors
from fera_dist.media.images import is_animation, read_image_size
from fera_dist.media.sequences import (
    get_name_pattern,
    get_natural_sort_key,
    is_image_name,
    list_sequence_names,
    list_visible_names,
)
from fera_dist.media.timeline import MediaKind
from fera_dist.media.validation import validate_file

_VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".mkv", ".webm", ".avi", ".divx", ".wmv"}
    | {".asf", ".mpg", ".mpeg", ".mpe", ".vob", ".mod", ".m1v", ".m2v", ".ts", ".mts", ".m2ts"}
    | {".m2t", ".flv", ".f4v", ".ogv", ".mxf", ".dv", ".y4m", ".h264", ".h265", ".hevc", ".mjpeg"}
    | {".mjpg"}
)


def get_media_kind(path: str | Path) -> MediaKind:
    """Return whether `path` is a video, a sequence (any directory) or a photo.

    The suffix determines the kind of a file, except that an animated GIF or PNG is a video. A
    missing or corrupt file raises no error here; `scan` reports it.

    >>> get_media_kind("interview.MOV"), get_media_kind("portrait.jpg"), get_media_kind(".")
    ('video', 'photo', 'sequence')
    """
    path = Path(path)
    with suppress(OSError):
        if path.is_dir():
            return "sequence"
    if not is_image_name(path.name):
        return "video"
    with suppress(MediaError):
        if is_animation(path):
            return "video"
    return "photo"


def hash_content(path: str | Path) -> str:
    """Return the SHA-256 of the file at `path`, or of a sequence's images in frame order.

    File names are not hashed.
    """
    path = Path(path)
    with translate_os_errors(path):
        if not path.is_dir():
            return _hash_file(path)
        image_hashes = "".join(_hash_file(path / name) for name in list_sequence_names(path))
    return hashlib.sha256(f"sequence {image_hashes}".encode()).hexdigest()


def _hash_file(path: Path) -> str:
    if not path.is_file():  # reading a pipe would block indefinitely
        validate_file(path)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_file_status(path: str | Path) -> str:
    """Return a hash of the size and modification time of `path`, or of a sequence's images.

    It changes when the input is replaced.
    """
    path = Path(path)
    digest = hashlib.sha256()
    with translate_os_errors(path):
        file_paths = [path]
        if path.is_dir():
            file_paths = [path / name for name in list_sequence_names(path)]
        for file_path in file_paths:
            status = file_path.stat()
            digest.update(f"{status.st_size} {status.st_mtime_ns};".encode())
    return digest.hexdigest()[:32]


def find_media(directory: str | Path, sequences: bool) -> list[Path]:
    """Return the videos and images under `directory`, at any depth, in natural sort order.

    With `sequences`, a directory whose images share one name pattern and one size is a single
    entry. Hidden files and directories are skipped. Corrupt files are included, so that reading
    them reports the error.
    """
    return list(_walk_directory(Path(directory), sequences, visited_directories=set()))


def _walk_directory(
    directory: Path, group_sequences: bool, visited_directories: set[Path]
) -> Iterator[Path]:
    """Yield the media under `directory`, unless a link leads back to `visited_directories`."""
    resolved_directory = directory.resolve()
    if resolved_directory in visited_directories:
        return
    visited_directories.add(resolved_directory)
    names = sorted(list_visible_names(directory), key=get_natural_sort_key)
    paths = [directory / name for name in names]
    with translate_os_errors(directory):
        subdirectories = {path for path in paths if path.is_dir()}
    image_paths = {path for path in paths if is_image_name(path.name)} - subdirectories
    if group_sequences and _is_sequence(image_paths):
        yield directory
        image_paths.clear()
    for path in paths:
        if path in subdirectories:
            yield from _walk_directory(path, group_sequences, visited_directories)
        elif path in image_paths or path.suffix.lower() in _VIDEO_SUFFIXES:
            yield path


def _is_sequence(image_paths: set[Path]) -> bool:
    """Return whether `image_paths` are two or more images with one name pattern and one size."""
    if len(image_paths) < 2 or len({get_name_pattern(path.name) for path in image_paths}) > 1:
        return False
    sizes = set()
    for path in image_paths:
        # One corrupt frame must not turn a sequence into thousands of photos.
        with suppress(MediaError):
            sizes.add(read_image_size(path))
        if len(sizes) > 1:
            return False
    return len(sizes) == 1
