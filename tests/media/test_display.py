"""Frames are converted to what a player displays."""

from fractions import Fraction

import av
import numpy as np
import pytest
from av.stream import Disposition
from PIL import Image

from fera_dist.errors import MediaError
from fera_dist.media import get_media_kind, read_frames, scan
from tests.support.video_clips import (
    AUDIO_SAMPLE_RATE,
    BT709_COLORSPACE,
    ClipSpec,
    compute_mean_error,
    concatenate_files,
    create_silent_audio_frame,
    decode_frame_number,
    decode_frame_numbers,
    read_frame_numbers,
    render_frame,
)

FULL_RANGE = {"color_range": 2}
# Four greys, then two colours.
BAND_COLOURS = np.array(
    [(0, 0, 0), (30, 30, 30), (225, 225, 225), (255, 255, 255), (200, 60, 40), (40, 180, 90)],
    np.uint8,
)


def read_first_frame(path):
    timeline = scan(path)
    frame = next(read_frames(path, timeline))
    assert frame.shape == (timeline.height, timeline.width, 3)
    assert frame.flags.c_contiguous
    return frame


def create_rotation_setter(degrees, is_mirrored=False):
    """Return a `configure_stream` function that sets the stream's display matrix."""
    return lambda stream: stream.set_display_rotation(degrees, hflip=is_mirrored)


@pytest.mark.parametrize(
    "spec", [ClipSpec("a.mp4"), ClipSpec("a.mov", "png", pixel_format="rgb24")]
)
@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("quarter_turns", range(4))
def test_read_frames_rotation_and_mirror_flags_are_applied(
    tmp_path, spec, quarter_turns, is_mirrored
):
    set_rotation = create_rotation_setter(90 * quarter_turns, is_mirrored)
    path = spec.write_file(tmp_path, [5], configure_stream=set_rotation)
    expected = np.rot90(render_frame(5), quarter_turns)
    if is_mirrored:
        expected = expected[:, ::-1]
    assert compute_mean_error(read_first_frame(path), expected) < 3


def test_read_frames_portrait_phone_video_is_upright(tmp_path):
    matrix = [0, 1 << 16, 0, -1 << 16, 0, 0, 96 << 16, 0, 1 << 30]
    frames = [np.ascontiguousarray(np.rot90(render_frame(number, 96, 160))) for number in range(30)]
    path = ClipSpec("a.mov").write_file(
        tmp_path, frames, configure_stream=lambda stream: stream.set_display_matrix(matrix)
    )
    assert read_frame_numbers(path, start=25) == list(range(25, 30))


def test_scan_rotation_not_multiple_of_90_degrees_raises(tmp_path):
    path = ClipSpec("a.mp4").write_file(tmp_path, [5], configure_stream=create_rotation_setter(30))
    with pytest.raises(MediaError, match="rotated by 30 degrees"):
        scan(path)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi"])
@pytest.mark.parametrize(("ratio", "expected_size"), [("3/2", (240, 96)), ("3/4", (160, 128))])
def test_read_frames_non_square_pixels_become_square(tmp_path, name, ratio, expected_size):
    spec = ClipSpec(name, encoder_attributes={"sample_aspect_ratio": Fraction(ratio)})
    frame = read_first_frame(spec.write_file(tmp_path, [77] * 3))
    height, width, _ = frame.shape
    assert (width, height) == expected_size
    assert decode_frame_number(frame) == 77


def test_read_frames_non_square_pixels_are_scaled_before_rotation(tmp_path):
    spec = ClipSpec("a.mp4", encoder_attributes={"sample_aspect_ratio": Fraction(2)})
    path = spec.write_file(tmp_path, [77], configure_stream=create_rotation_setter(90))
    frame = read_first_frame(path)
    assert frame.shape == (320, 96, 3)
    assert decode_frame_number(np.rot90(frame, -1)) == 77


@pytest.mark.parametrize(
    ("spec", "band_count"),
    [
        (ClipSpec("limited.mp4"), 6),
        (ClipSpec("full.mp4", encoder_attributes=FULL_RANGE), 6),
        (ClipSpec("full.webm", "libvpx-vp9", encoder_attributes=FULL_RANGE), 6),
        (ClipSpec("bt709.mp4", encoder_attributes={"colorspace": BT709_COLORSPACE}), 6),
        (ClipSpec("ten-bit.mp4", pixel_format="yuv420p10le"), 6),
        (
            ClipSpec("ten-bit-full.mkv", pixel_format="yuv422p10le", encoder_attributes=FULL_RANGE),
            6,
        ),
        (ClipSpec("bottom-up.avi", "rawvideo", pixel_format="bgr24"), 6),
        (ClipSpec("grey.mkv", "ffv1", pixel_format="gray", encoder_attributes=FULL_RANGE), 4),
        (ClipSpec("grey.mp4", pixel_format="gray", encoder_attributes=FULL_RANGE), 4),
        (ClipSpec("grey16.mkv", "ffv1", pixel_format="gray16le", encoder_attributes=FULL_RANGE), 4),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_read_frames_any_pixel_format_preserves_colours(tmp_path, spec, band_count, is_mirrored):
    pixels = np.repeat(BAND_COLOURS, 16, axis=0)[:, None].repeat(160, axis=1)
    set_rotation = create_rotation_setter(0, is_mirrored=True) if is_mirrored else None
    frame = read_first_frame(spec.write_file(tmp_path, [pixels] * 2, configure_stream=set_rotation))
    band_centres = frame[8::16, 80]
    expected = BAND_COLOURS[:band_count].astype(int)
    np.testing.assert_allclose(band_centres[:band_count], expected, atol=4)


@pytest.mark.parametrize("size", [(161, 97), (162, 98), (170, 96), (175, 96), (33, 18)])
def test_read_frames_odd_size_converts_edge_pixels(tmp_path, size):
    width, height = size
    pixels = np.full((height, width, 3), (180, 120, 60), np.uint8)
    frame = read_first_frame(ClipSpec("a.mkv", "ffv1", size=size).write_file(tmp_path, [pixels]))
    np.testing.assert_allclose(frame, pixels.astype(int), atol=4)


def render_interlaced_frame(number):
    """Return the frame with `number`, and a bar that moves between its two fields."""
    pixels = render_frame(number)
    pixels[48:] = 0
    for field_index in (0, 1):
        left = (2 * number + field_index) * 12 % 144
        pixels[48 + field_index :: 2, left : left + 10] = 255
    return pixels


def measure_combing(frame):
    """Return the mean difference between adjacent rows of `frame`, around the moving bar."""
    return np.abs(np.diff(frame[56:88].astype(int), axis=0)).mean()


@pytest.mark.parametrize(
    "spec",
    [
        ClipSpec("a.ts", codec_options={"flags": "+ildct+ilme"}),
        ClipSpec("a.vob", "mpeg2video", {"flags": "+ildct+ilme", "bf": "2"}),
    ],
)
def test_read_frames_interlaced_video_is_deinterlaced_identically_from_any_start(tmp_path, spec):
    path = spec.write_file(tmp_path, map(render_interlaced_frame, range(60)))
    timeline = scan(path)
    all_frames = np.array(list(read_frames(path, timeline)))
    assert decode_frame_numbers(all_frames) == list(range(60))
    median_combing = np.median([measure_combing(frame) for frame in all_frames])
    assert median_combing < measure_combing(render_interlaced_frame(3)) / 10
    for start, stop in [(0, 1), (1, 4), (24, 26), (25, 49), (59, 60)]:
        frames = list(read_frames(path, timeline, start, stop))
        np.testing.assert_array_equal(frames, all_frames[start:stop])


def test_read_frames_size_change_midstream_is_letterboxed_with_discontinuity(tmp_path):
    input_paths = []
    for index, size in enumerate([(160, 96), (320, 192), (96, 96)]):
        numbers = range(30 * index, 30 * index + 30)
        timestamps = [1 + number / 25 for number in numbers]
        spec = ClipSpec(f"{index}.ts", size=size)
        input_paths.append(spec.write_file(tmp_path, numbers, timestamps))
    path = concatenate_files(tmp_path / "all.ts", input_paths)
    timeline = scan(path)
    all_frames = np.array(list(read_frames(path, timeline)))
    assert all_frames.shape == (90, 192, 320, 3)
    assert np.flatnonzero(timeline.discontinuities).tolist() == [30, 60]
    np.testing.assert_allclose(timeline.timestamps, np.arange(90) / 25)
    assert decode_frame_numbers(all_frames[:60]) == list(range(60))
    assert decode_frame_numbers(all_frames[60:, :, 64:256]) == list(range(60, 90))
    assert not all_frames[60:, :, :64].any()
    np.testing.assert_array_equal(list(read_frames(path, timeline, 55, 85)), all_frames[55:85])


def test_scan_pixel_aspect_ratio_change_midstream_is_discontinuity(tmp_path):
    wide_spec = ClipSpec("b.ts", encoder_attributes={"sample_aspect_ratio": Fraction(2)})
    timestamps = np.arange(60) / 25 + 1
    input_paths = [
        ClipSpec("a.ts").write_file(tmp_path, range(30), timestamps),
        wide_spec.write_file(tmp_path, range(30), timestamps[30:]),
    ]
    timeline = scan(concatenate_files(tmp_path / "all.ts", input_paths))
    assert timeline.width == 320
    assert np.flatnonzero(timeline.discontinuities).tolist() == [30]


def write_file_with_cover_art(path, has_video, is_flagged):
    """Write a file whose first stream is one image, and whose second is video or audio."""
    with av.open(str(path), "w") as container:
        art_stream = container.add_stream("mjpeg", 25, width=64, height=64, pix_fmt="yuvj420p")
        if is_flagged:
            art_stream.disposition = Disposition.attached_pic
        if has_video:
            primary_stream = container.add_stream("mpeg4", 25, width=160, height=96)
            frames = [av.VideoFrame.from_ndarray(render_frame(number)) for number in range(10)]
        else:
            primary_stream = container.add_stream("aac", AUDIO_SAMPLE_RATE)
            frames = [create_silent_audio_frame(index, 1024) for index in range(10)]
        container.mux(art_stream.encode(av.VideoFrame.from_ndarray(render_frame(999, 64, 64))))
        container.mux(art_stream.encode())
        for frame in frames:
            container.mux(primary_stream.encode(frame))
        container.mux(primary_stream.encode())
    return path


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
@pytest.mark.parametrize("is_flagged", [True, False])
def test_read_frames_cover_art_is_skipped(tmp_path, name, is_flagged):
    path = write_file_with_cover_art(tmp_path / name, has_video=True, is_flagged=is_flagged)
    assert read_frame_numbers(path) == list(range(10))


def test_scan_audio_with_cover_art_raises(tmp_path):
    path = write_file_with_cover_art(tmp_path / "a.mp4", has_video=False, is_flagged=True)
    with pytest.raises(MediaError, match="audio only"):
        scan(path)


@pytest.mark.parametrize("suffix", ["gif", "png"])
def test_scan_animated_image_is_video(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    images = [Image.fromarray(render_frame(number)) for number in range(40)]
    images[0].save(path, save_all=True, append_images=images[1:], duration=50, loop=0)
    timeline = scan(path)
    all_frames = list(read_frames(path, timeline))
    assert get_media_kind(path) == "video"
    assert timeline.rate == 20
    assert decode_frame_numbers(all_frames) == list(range(40))
    np.testing.assert_array_equal(list(read_frames(path, timeline, 35)), all_frames[35:])
    path.write_bytes(path.read_bytes()[:-3000])
    with pytest.raises(MediaError, match="truncated"):
        scan(path)
