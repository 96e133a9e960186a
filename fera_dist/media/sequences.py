"""List the images of a directory in frame order."""

import os
import re
from collections import Counter
from itertools import pairwise
from pathlib import Path

from fera_dist.errors import MediaError
from fera_dist.media.errors import translate_os_errors
from fera_dist.media.validation import validate_frame_count

_IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".apng", ".bmp", ".gif", ".tif", ".tiff", ".webp"}
    | {".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".avif", ".heic", ".heif"}
)
_NUMBER_PATTERN = re.compile(r"(\d+)")


def get_natural_sort_key(name: str) -> tuple[list[str | int], str]:
    """Return a case-insensitive sort key for `name` that puts `clip2` before `Clip10`."""
    tokens = _NUMBER_PATTERN.split(name.casefold())  # text and numbers alternate
    return [int(token) if index % 2 else token for index, token in enumerate(tokens)], name


def list_visible_names(directory: Path) -> list[str]:
    """Return the names in `directory` that do not start with a dot, in arbitrary order."""
    with translate_os_errors(directory):
        names = os.listdir(directory)  # noqa: PTH208 (a Path for each of 100,000 images is slow)
    return [name for name in names if not name.startswith(".")]


def is_image_name(name: str) -> bool:
    """Return whether the file `name` has the suffix of an image format."""
    return name[name.rfind(".") :].lower() in _IMAGE_SUFFIXES


def get_name_pattern(name: str) -> str:
    """Return `name` without its numbers and suffix. The images of a sequence share this pattern."""
    return _NUMBER_PATTERN.sub("/", name.rpartition(".")[0].casefold())


def list_sequence_names(directory: Path) -> list[str]:
    """Return the names of the images in `directory`, in frame order.

    Raises:
        MediaError: There are no images, or their names are not one consecutively numbered series.
    """
    names = sorted(filter(is_image_name, list_visible_names(directory)))
    if not names:
        raise MediaError(
            f"{directory} is a directory without images. Name a video file, or the directory that "
            "contains the numbered images."
        )
    validate_frame_count(directory, len(names))
    if len(names) == 1:
        return names
    _validate_name_patterns(directory, names)
    numbered_names = sorted(zip(_parse_frame_numbers(directory, names), names, strict=True))
    for (previous_number, previous_name), (number, name) in pairwise(numbered_names):
        if number == previous_number:
            raise MediaError(
                f"{directory} has the number {number} twice, in {previous_name} and {name}. "
                "Keep one image for each frame, and one sequence in each directory."
            )
        if number != previous_number + 1:
            raise MediaError(
                f"{directory} has a gap: {previous_name} is followed by {name}. Restore the "
                "missing images, or put each consecutive range in its own directory."
            )
    return [name for _, name in numbered_names]


def _validate_name_patterns(directory: Path, names: list[str]) -> None:
    """Raise `MediaError` for `directory` unless all `names` have the same pattern."""
    patterns = [get_name_pattern(name) for name in names]
    patterns_by_frequency = [pattern for pattern, _ in Counter(patterns).most_common()]
    if len(patterns_by_frequency) == 1:
        return
    typical_name = names[patterns.index(patterns_by_frequency[0])]
    outlier_name = names[patterns.index(patterns_by_frequency[-1])]
    raise MediaError(
        f"{directory} is not one sequence: {outlier_name} is not named like {typical_name}. "
        "Move the other images out, or list separate photos one by one."
    )


def _parse_frame_numbers(directory: Path, names: list[str]) -> tuple[int, ...]:
    """Return the frame number in each of `names`, such as 7 in `S005_001_0007.png`.

    The frame number is the numeric field with the most distinct values. If a timestamp field has
    as many, it is the one with the smaller range. Errors name `directory`.
    """
    numbers_by_name = [map(int, _NUMBER_PATTERN.findall(name.rpartition(".")[0])) for name in names]
    fields = list(zip(*numbers_by_name, strict=True))
    if not fields:
        raise MediaError(
            f"{directory} contains images without numbers. Number them in frame order."
        )
    return min(fields, key=lambda field: (-len(set(field)), max(field) - min(field)))
