"""Convert decoded frames to what a player displays: deinterlaced, upright RGB, square pixels."""

from collections.abc import Iterable, Iterator
from itertools import chain
from math import atan2, degrees
from pathlib import Path

import av
import numpy as np
from av.filter import Graph
from av.video.reformatter import ColorRange, VideoReformatter
from PIL import Image

from fera_dist.errors import MediaError
from fera_dist.media.timeline import FormatSegment

# The name of an FFmpeg filter, optionally followed by its arguments.
type _FilterSpec = tuple[str, ...]

# An orientation is a combination of these bit flags, which apply in this order.
TRANSPOSE = 1
FLIP_COLUMNS = 2
FLIP_ROWS = 4
_FILTERS_BY_ORIENTATION: dict[int, list[_FilterSpec]] = {
    0: [],
    FLIP_COLUMNS: [("hflip",)],
    FLIP_ROWS: [("vflip",)],
    FLIP_COLUMNS | FLIP_ROWS: [("hflip",), ("vflip",)],
    TRANSPOSE: [("transpose", "cclock_flip")],
    TRANSPOSE | FLIP_COLUMNS: [("transpose", "clock")],
    TRANSPOSE | FLIP_ROWS: [("transpose", "cclock")],
    TRANSPOSE | FLIP_COLUMNS | FLIP_ROWS: [("transpose", "clock_flip")],
}
# yadif uses only the two neighbouring frames, so a read can start anywhere. bwdif has more state.
_DEINTERLACE_FILTER = ("yadif", "mode=send_frame:deint=interlaced")
# In a rotation by a multiple of 90 degrees, one diagonal of the matrix dominates by this factor.
_MIN_DIAGONAL_RATIO = 50


def get_orientation(path: Path, frame: av.VideoFrame) -> int:
    """Return the orientation flags for the display matrix of `frame`. Errors name `path`."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return 0
    # FFmpeg's display matrix maps the stored point (x, y) to (a x + c y, b x + d y).
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    diagonal = abs(a) + abs(d)
    antidiagonal = abs(b) + abs(c)
    if _MIN_DIAGONAL_RATIO * min(diagonal, antidiagonal) > max(diagonal, antidiagonal):
        raise MediaError(
            f"{path} is flagged as rotated by {-degrees(atan2(b, a)):.0f} degrees, and only "
            "multiples of 90 are supported. Re-encode it, which applies the rotation."
        )
    is_transposed = antidiagonal > diagonal
    orientation = TRANSPOSE if is_transposed else 0
    x_scale = c if is_transposed else a
    y_scale = b if is_transposed else d
    if x_scale < 0:
        orientation |= FLIP_COLUMNS
    if y_scale < 0:
        orientation |= FLIP_ROWS
    return orientation


def get_square_pixel_size(
    width: int, height: int, pixel_aspect_ratio: av.AVRational
) -> tuple[int, int]:
    """Return `width` and `height` rescaled from `pixel_aspect_ratio` to square pixels.

    One side is enlarged and neither is reduced, so that no detail is lost.
    """
    if not pixel_aspect_ratio or pixel_aspect_ratio < 0:
        return width, height
    if pixel_aspect_ratio > 1:
        return round(width * pixel_aspect_ratio), height
    return width, round(height / pixel_aspect_ratio)


def convert_frames_to_rgb(
    frames: Iterable[av.VideoFrame], segment: FormatSegment, orientation: int
) -> Iterator[np.ndarray]:
    """Yield an (H, W, 3) uint8 array for each of the `frames` of `segment`, with `orientation`.

    A deinterlaced frame depends on the previous frame and the next frame.
    """
    filters = _FILTERS_BY_ORIENTATION[orientation]
    if segment.is_interlaced:
        filters = [_DEINTERLACE_FILTER, *filters]
    if filters:
        frames = _apply_filters(iter(frames), filters)
    width = segment.width
    height = segment.height
    if orientation & TRANSPOSE:
        width, height = height, width
    reformatter = VideoReformatter()
    for frame in frames:
        # swscale's bit-exact mode is not used, because it executes six times the instructions.
        rgb_frame = reformatter.reformat(
            frame, width, height, "rgb24", dst_color_range=ColorRange.JPEG, threads=1
        )
        pixels = rgb_frame.to_ndarray()
        # An unconverted frame shares its buffer with the decoder's reference frame.
        yield pixels.copy() if rgb_frame is frame else np.ascontiguousarray(pixels)


def _apply_filters(
    frames: Iterator[av.VideoFrame], filters: Iterable[_FilterSpec]
) -> Iterator[av.VideoFrame]:
    """Yield the output of a chain of `filters` for `frames`, which must not be empty."""
    first_frame = next(frames)
    graph = Graph()
    graph.threads = 1
    source = graph.add(
        "buffer",
        video_size=f"{first_frame.width}x{first_frame.height}",
        pix_fmt=first_frame.format.name,
        time_base="1/1",
        colorspace=str(first_frame.colorspace),
        range=str(first_frame.color_range),
    )
    filter_nodes = [graph.add(*filter_spec) for filter_spec in filters]
    graph.link_nodes(source, *filter_nodes, graph.add("buffersink"))
    graph.configure()
    for frame in chain([first_frame], frames, [None]):  # None flushes the graph
        graph.vpush(frame)
        while True:
            try:
                yield graph.vpull()
            except av.BlockingIOError, av.EOFError:
                break


def resize_with_letterbox(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """Return `pixels` scaled to fit `width` and `height` without distortion, centred on black."""
    if pixels.shape[:2] == (height, width):
        return pixels
    input_height, input_width = pixels.shape[:2]
    scale = min(width / input_width, height / input_height)
    scaled_width = max(1, round(input_width * scale))
    scaled_height = max(1, round(input_height * scale))
    image = Image.fromarray(pixels).resize((scaled_width, scaled_height), Image.Resampling.BILINEAR)
    canvas = Image.new("RGB", (width, height))
    canvas.paste(image, ((width - scaled_width) // 2, (height - scaled_height) // 2))
    return np.array(canvas)
