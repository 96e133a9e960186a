"""Write RGB frames to a video file."""

import filecmp
import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import chain, count
from pathlib import Path
from uuid import uuid4

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter
from av.video.stream import VideoStream

from fera_dist.errors import InputError, MediaError
from fera_dist.messages import format_list

_CODEC_BY_SUFFIX = {
    **dict.fromkeys((".mp4", ".m4v", ".mov", ".mkv", ".ts", ".flv"), "libx264"),
    ".webm": "libvpx-vp9",
    ".avi": "mpeg4",
    ".mpg": "mpeg2video",
    ".mpeg": "mpeg2video",
    ".wmv": "wmv2",
}
# This divides the common frame intervals, and MPEG-4 allows no finer time base.
_TIME_BASE = Fraction(1, 60_000)
_BIT_EXACT_BILINEAR = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.BITEXACT
# Without cpu-independent, x264's AVX-512 code produces different bytes from run to run.
_X264_OPTIONS = {"preset": "veryfast", "x264-params": "cpu-independent=1"}
_DEFAULT_BITS_PER_PIXEL = 0.3
_COLORSPACE_SMPTE170M = 6  # the tag for the BT.601 matrix


def write_video(
    path: str | Path,
    frames: Iterable[np.ndarray],
    rate: float,
    *,
    codec: str | None = None,
    bit_rate: int | None = None,
    timestamps: Iterable[float] | None = None,
    overwrite: bool = False,
) -> None:
    """Encode `frames` one at a time, and create the file at `path` atomically.

    Args:
        path: The output file. Its suffix selects the container.
        frames: (H, W, 3) uint8 RGB arrays of one size. H and W may be odd.
        rate: Frames per second.
        codec: An FFmpeg encoder. By default H.264, or the container's usual codec.
        bit_rate: Bits per second. By default, a quality at which the loss is hard to see.
        timestamps: Seconds for each frame, instead of even steps of 1 / `rate`.
        overwrite: Replace a file at `path` that has different content. By default that is an
            error, and the file is unchanged.

    See `scan` for an example.
    """
    path = Path(path)
    if not 0.001 <= rate < math.inf:
        raise InputError(f"Cannot write {path} at {rate} frames per second; use a rate above 0.")
    if path.suffix.lower() not in _CODEC_BY_SUFFIX:
        suffixes = format_list(_CODEC_BY_SUFFIX, "or")
        raise MediaError(f"Cannot write {path}; end its name with {suffixes}.")
    valid_frames = _iter_valid_frames(path, frames)
    first_frame = next(valid_frames, None)
    if first_frame is None:
        raise InputError(f"Cannot write {path} without frames; pass at least one.")
    codec = codec or _CODEC_BY_SUFFIX[path.suffix.lower()]
    temporary_path = path.absolute().with_name(f".{uuid4().hex}{path.suffix}")
    muxer_options = {"fflags": "+bitexact"}
    try:
        with av.open(f"file:{temporary_path}", "w", container_options=muxer_options) as container:
            stream = container.add_stream(codec, Fraction(rate).limit_denominator(1001))
            assert isinstance(stream, VideoStream)
            _configure_encoder(stream, first_frame.shape, bit_rate)
            pts_values: Iterator[int] = count()
            if timestamps is not None:
                stream.codec_context.time_base = _TIME_BASE
                pts_values = _convert_timestamps_to_pts(path, timestamps)
            for frame in _convert_frames_from_rgb(stream, chain([first_frame], valid_frames)):
                frame.pts = next(pts_values)
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
        _commit_file(temporary_path, path, overwrite)
    except InputError:
        raise
    except (av.FFmpegError, OSError, ValueError) as error:
        raise MediaError(
            f"Cannot write {path} with {codec}: {getattr(error, 'strerror', error)}. Check that "
            "its directory exists and has free space, and that the codec supports this frame size "
            "and container."
        ) from error
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def _commit_file(temporary_path: Path, path: Path, overwrite: bool) -> None:
    """Rename `temporary_path` to `path`. Without `overwrite`, an existing file must be equal."""
    if overwrite or not path.exists(follow_symlinks=False):
        temporary_path.replace(path)
    elif not (path.is_file() and filecmp.cmp(temporary_path, path, shallow=False)):
        raise InputError(
            f"{path} exists with different content; choose another path, or pass `overwrite=True`."
        )


def _iter_valid_frames(path: Path, frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Yield `frames`, raising `InputError` for `path` at any that is not uint8 RGB of one size."""
    expected_shape = None
    for index, frame in enumerate(frames):
        if expected_shape is None:
            expected_shape = (*frame.shape[:2], 3)
        if frame.shape != expected_shape or frame.dtype != np.uint8:
            raise InputError(
                f"Frame {index} for {path} is {frame.dtype} of shape {frame.shape}; "
                f"pass uint8 RGB of shape {expected_shape}."
            )
        yield frame


def _convert_timestamps_to_pts(path: Path, timestamps: Iterable[float]) -> Iterator[int]:
    """Yield `timestamps` (seconds) in `_TIME_BASE`. Requesting one too many raises `InputError`."""
    pts = -1
    for seconds in timestamps:
        if not math.isfinite(seconds):
            break
        pts = max(pts + 1, round(seconds / _TIME_BASE))  # muxers reject a repeated timestamp
        yield pts
    raise InputError(f"A frame for {path} has no timestamp; pass a finite one for each frame.")


def _configure_encoder(
    stream: VideoStream, frame_shape: tuple[int, ...], bit_rate: int | None
) -> None:
    """Set the size, pixel format and quality of `stream`, for `frame_shape` and `bit_rate`."""
    height, width = frame_shape[:2]
    encoder = stream.codec_context
    encoder.height = height
    encoder.width = width
    encoder.thread_count = 1  # the output bytes would depend on the thread count
    supported_formats = [pixel_format.name for pixel_format in encoder.codec.video_formats or ()]
    # H.264 and HEVC support chroma subsampling only for an even width and height.
    needs_full_chroma = (height % 2 or width % 2) and encoder.name in ("libx264", "libx265")
    preferred_format = "yuv444p" if needs_full_chroma else "yuv420p"
    if preferred_format in supported_formats or not supported_formats:
        encoder.pix_fmt = preferred_format
    else:
        encoder.pix_fmt = supported_formats[0]
    encoder.colorspace = _COLORSPACE_SMPTE170M
    is_limited_range = encoder.pix_fmt == preferred_format and encoder.name != "mjpeg"
    encoder.color_range = ColorRange.MPEG if is_limited_range else ColorRange.JPEG
    if encoder.name == "libx264":
        encoder.options = {**_X264_OPTIONS} if bit_rate else {**_X264_OPTIONS, "crf": "18"}
    elif not bit_rate:
        bit_rate = round(_DEFAULT_BITS_PER_PIXEL * height * width * encoder.framerate)
    if bit_rate:
        encoder.bit_rate = bit_rate


def _convert_frames_from_rgb(
    stream: VideoStream, frames: Iterable[np.ndarray]
) -> Iterator[av.VideoFrame]:
    """Yield the RGB `frames` in the pixel format and colour range of `stream`."""
    reformatter = VideoReformatter()
    for pixels in frames:
        yield reformatter.reformat(
            av.VideoFrame.from_ndarray(pixels, "rgb24"),
            format=stream.codec_context.pix_fmt,
            dst_colorspace=Colorspace.ITU601,
            dst_color_range=stream.codec_context.color_range,
            interpolation=_BIT_EXACT_BILINEAR,
            threads=1,
        )
