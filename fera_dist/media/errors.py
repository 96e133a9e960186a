"""Errors for media files that cannot be read. Each names the file, the cause and the fix."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fera_dist.errors import MediaError


def create_truncation_error(path: Path, reason: str) -> MediaError:
    """Return the error for the truncated file at `path`. `reason` is a clause."""
    return MediaError(f"{path} is truncated: {reason}. Copy, download or export it again.")


def create_remux_error(path: Path, reason: str, output_suffix: str) -> MediaError:
    """Return the error for a truncated video whose complete frames FFmpeg can remux.

    The message includes the command, which writes a file with `output_suffix` beside `path`.
    """
    input_path = path.absolute()  # FFmpeg never parses an absolute path as an option or protocol
    output_path = input_path.with_name(f"{input_path.stem}-remuxed{output_suffix}")
    input_arguments = ["-fflags", "+discardcorrupt", "-i", str(input_path)]
    command = shlex.join(["ffmpeg", "-n", *input_arguments, "-c", "copy", str(output_path)])
    return MediaError(
        f"{path} is truncated: {reason}. If it is an incomplete copy, copy it again. If the "
        f"recording was interrupted, recover its complete frames with: {command}"
    )


def create_corruption_error(path: Path, reason: str) -> MediaError:
    """Return the error for the corrupt file at `path`. `reason` is a clause."""
    return MediaError(
        f"{path} is corrupt: {reason}. Use an intact copy, or re-encode it and check that "
        "its labels still match its frames."
    )


def create_file_changed_error(path: Path) -> MediaError:
    """Return the error for a `path` whose frames do not match its timeline."""
    return MediaError(f"{path} changed after its frames were counted. Run the command again.")


@contextmanager
def translate_os_errors(path: Path) -> Iterator[None]:
    """Convert an `OSError` to a `MediaError` that names its file, or else `path`."""
    try:
        yield
    except (FileNotFoundError, NotADirectoryError) as error:
        raise MediaError(f"{error.filename or path} does not exist. Check the path.") from None
    except OSError as error:
        raise MediaError(
            f"{error.filename or path} cannot be read: {error.strerror}. "
            "Check the path, its permissions and its disk."
        ) from None
