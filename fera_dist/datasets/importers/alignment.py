"""Align labels with the frames of a video or an image sequence."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from fera_dist.datasets.importers.file_index import FileIndex
from fera_dist.errors import InputError


def read_timestamps(video_path: Path) -> np.ndarray:
    """Decode `video_path`, and return the time of each frame in seconds."""
    from fera_dist.media import scan

    return scan(video_path).timestamps


def align_values(frame_numbers: Iterable[int], value_by_frame: Mapping[int, float]) -> np.ndarray:
    """Return the value for each of `frame_numbers`, with NaN where `value_by_frame` has none."""
    return np.array([value_by_frame.get(number, np.nan) for number in frame_numbers])


def validate_frame_count(index: FileIndex, key: str, label_count: int, frame_count: int) -> None:
    """Raise InputError if `label_count` and `frame_count` of item `key` differ by more than 1.

    A difference of 1 only adds a note to `index`, because decoders disagree about the last frame.
    """
    if abs(label_count - frame_count) > 1:
        raise InputError(
            f"{label_count:,} frames are labelled but the video or sequence has {frame_count:,}, "
            "so they cannot be matched; use the files as they were distributed."
        )
    if label_count != frame_count:
        index.add_note("Label and frame counts differ by one, and were aligned at the start", key)
