"""Scan and read videos, image sequences and photos through one interface."""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

import av
import numpy as np

from fera_dist.errors import InputError, MediaError
from fera_dist.media.display import convert_frames_to_rgb, resize_with_letterbox
from fera_dist.media.errors import create_file_changed_error
from fera_dist.media.files import get_media_kind
from fera_dist.media.images import read_image, read_image_size
from fera_dist.media.packet_index import decode_verified_range
from fera_dist.media.scanning import scan_video
from fera_dist.media.seeking import decode_frame_range
from fera_dist.media.sequences import list_sequence_names
from fera_dist.media.timeline import FormatSegment, Timeline
from fera_dist.media.validation import validate_file


def scan(path: str | Path, fps: float | None = None) -> Timeline:
    """Return the timeline of a video, a directory of numbered images, or a photo.

    A video is decoded once, so any detectable corruption is reported here. For images, only the
    headers are read.

    Args:
        path: The file or directory.
        fps: The frame rate of an image sequence. A video keeps its own timestamps.

    Raises:
        MediaError: The input is missing, corrupt, not media, or exceeds a limit.

    >>> from tempfile import TemporaryDirectory
    >>> from fera_dist.media import write_video
    >>> with TemporaryDirectory() as directory:
    ...     path = f"{directory}/grey.mp4"
    ...     write_video(path, np.full((5, 48, 64, 3), 128, np.uint8), 25)
    ...     timeline = scan(path)
    ...     shapes = [frame.shape for frame in read_frames(path, timeline, 3)]
    >>> len(timeline), timeline.rate, shapes
    (5, 25.0, [(48, 64, 3), (48, 64, 3)])
    """
    path = Path(path)
    kind = get_media_kind(path)
    if kind == "video":
        return scan_video(path)
    if kind == "photo":
        return _scan_photo(path)
    return _scan_sequence(path, fps)


def _scan_photo(path: Path) -> Timeline:
    """Return the one-frame timeline of the image at `path`."""
    width, height = read_image_size(path)
    return Timeline(
        kind="photo",
        timestamps=np.zeros(1),
        rate=None,
        width=width,
        height=height,
        discontinuities=np.zeros(1, bool),
    )


def _scan_sequence(directory: Path, fps: float | None) -> Timeline:
    """Return the timeline of the images in `directory`. Without `fps`, timestamps are NaN."""
    if fps is not None and not 0 < fps < math.inf:
        raise MediaError(f"{directory} has a frame rate of {fps}. Set fps to a number above 0.")
    sizes = np.array([read_image_size(directory / name) for name in list_sequence_names(directory)])
    width, height = sizes[sizes.prod(axis=1).argmax()].tolist()
    is_size_change = np.diff(sizes, axis=0).any(axis=1)
    frame_rate = None if fps is None else float(fps)
    return Timeline(
        kind="sequence",
        timestamps=np.arange(len(sizes)) / (frame_rate or np.nan),
        rate=frame_rate,
        width=width,
        height=height,
        discontinuities=np.append(False, is_size_change),
    )


def verify_media(path: str | Path, fps: float | None = None) -> Timeline:
    """Return `scan(path, fps)`, after also decoding every image of a photo or sequence.

    Raises:
        MediaError: `scan` or `read_frames` would raise it for this input.
    """
    timeline = scan(path, fps)
    if timeline.kind != "video":
        deque(_read_image_frames(Path(path), timeline, 0, len(timeline)), maxlen=0)
    return timeline


def read_frames(
    path: str | Path, timeline: Timeline, start: int = 0, stop: int | None = None
) -> Iterator[np.ndarray]:
    """Return an iterator over the frames `start` to `stop - 1` of the input at `path`.

    Each frame is a new C-contiguous (height, width, 3) uint8 RGB array: upright, deinterlaced and
    full range, with square pixels. Its values do not depend on `start` or `stop`.

    Args:
        path: The file or directory.
        timeline: The result of `scan` for `path`; see its example.
        start: The index of the first frame.
        stop: The index after the last frame. By default, the frame count.
    """
    stop = len(timeline) if stop is None else stop
    if not 0 <= start <= stop <= len(timeline):
        raise InputError(
            f"Cannot read frames {start} to {stop} of {path}, which has {len(timeline)}; "
            f"keep 0 <= start <= stop <= {len(timeline)}."
        )
    read_range = _read_video_frames if timeline.kind == "video" else _read_image_frames
    frames = read_range(Path(path), timeline, start, stop)
    return (resize_with_letterbox(frame, timeline.width, timeline.height) for frame in frames)


def _read_image_frames(
    path: Path, timeline: Timeline, start: int, stop: int
) -> Iterator[np.ndarray]:
    """Yield the images `start` to `stop - 1` of the photo or sequence at `path`, unscaled."""
    if timeline.kind == "photo":
        image_paths = [path][start:stop]
    else:
        names = list_sequence_names(path)
        if len(names) != len(timeline):
            raise create_file_changed_error(path)
        image_paths = [path / name for name in names[start:stop]]
    yield from map(read_image, image_paths)


def _read_video_frames(
    path: Path, timeline: Timeline, start: int, stop: int
) -> Iterator[np.ndarray]:
    """Yield the RGB frames `start` to `stop - 1` of the video at `path`, without letterboxing."""
    validate_file(path)
    segments = [FormatSegment(*row) for row in timeline.segments.tolist()]
    segment_stops = [segment.start_frame for segment in segments[1:]] + [len(timeline)]
    # Deinterlacing needs one more frame on each side.
    margin = 1 if any(segment.is_interlaced for segment in segments) else 0
    decode_start = max(0, start - margin)
    decode_stop = min(len(timeline), stop + margin)
    decode_range = decode_verified_range if timeline.is_packet_indexed else decode_frame_range
    with closing(decode_range(path, timeline, decode_start, decode_stop)) as frames:
        for segment, segment_stop in zip(segments, segment_stops, strict=True):
            indices = range(max(decode_start, segment.start_frame), min(decode_stop, segment_stop))
            if not indices:
                continue
            segment_frames = islice(frames, len(indices))
            rgb_frames = convert_frames_to_rgb(segment_frames, segment, timeline.orientation)
            try:
                for frame_index, pixels in zip(indices, rgb_frames, strict=True):
                    if start <= frame_index < stop:
                        yield pixels
            except av.FFmpegError as error:
                raise MediaError(
                    f"{path} has pixels that cannot be converted to RGB ({error.strerror}). "
                    "Convert it to H.264."
                ) from None
