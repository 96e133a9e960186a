"""Read single images in every supported format."""

from contextlib import suppress

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image

from fera_dist.errors import MediaError
from fera_dist.media import read_frames, scan
from tests.support.video_clips import compute_mean_error, decode_frame_number, render_frame

SUFFIXES = ["jpg", "png", "bmp", "gif", "tif", "webp", "ppm", "jp2", "avif"]
# Maps upright pixels to the pixels that a camera stores with each EXIF orientation.
STORAGE_TRANSFORMS = {
    1: lambda pixels: pixels,
    2: lambda pixels: pixels[:, ::-1],
    3: lambda pixels: pixels[::-1, ::-1],
    4: lambda pixels: pixels[::-1],
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: lambda pixels: np.rot90(pixels),
    7: lambda pixels: pixels[::-1, ::-1].swapaxes(0, 1),
    8: lambda pixels: np.rot90(pixels, -1),
}


def read_photo(path):
    """Return the pixels of `path`, after asserting the properties that every photo has."""
    timeline = scan(path)
    (frame,) = read_frames(path, timeline)
    assert timeline.kind == "photo"
    assert timeline.timestamps.tolist() == [0]
    assert timeline.rate is None
    assert frame.shape == (timeline.height, timeline.width, 3)
    assert frame.dtype == np.uint8
    assert frame.flags.c_contiguous
    return frame


def write_two_page_image(path, image_format=None):
    second_page = Image.fromarray(render_frame(2))
    first_page = Image.fromarray(render_frame(1))
    first_page.save(path, image_format, save_all=True, append_images=[second_page])
    return path


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_read_frames_any_image_format_is_read_unless_truncated(tmp_path, suffix):
    path = tmp_path / f"表情 [1].{suffix}"
    Image.fromarray(render_frame(5)).save(path)
    assert compute_mean_error(read_photo(path), render_frame(5)) < 4
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(MediaError, match=r"(is|or) truncated"):
        read_photo(path)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif"])
@pytest.mark.parametrize("orientation", STORAGE_TRANSFORMS)
def test_read_frames_exif_orientation_is_applied(tmp_path, suffix, orientation):
    path = tmp_path / f"a.{suffix}"
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(STORAGE_TRANSFORMS[orientation](render_frame(5))).save(path, exif=exif)
    assert compute_mean_error(read_photo(path), render_frame(5)) < 4


def test_read_frames_corrupt_exif_is_ignored(tmp_path):
    path = tmp_path / "a.png"
    Image.fromarray(render_frame(5)).save(path, exif=b"Exif\0\0nonsense")
    np.testing.assert_array_equal(read_photo(path), render_frame(5))


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_read_frames_16_bit_greyscale_is_scaled_to_8_bits(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    grey_levels = render_frame(5)[..., 1]
    Image.fromarray(grey_levels.astype(np.uint16) * 257).save(path)
    np.testing.assert_array_equal(read_photo(path), np.dstack([grey_levels] * 3))


def test_read_frames_16_bit_colour_is_scaled_to_8_bits(tmp_path):
    encoder = av.CodecContext.create("png", "w")
    encoder.width = 160
    encoder.height = 96
    encoder.pix_fmt = "rgb48be"
    frame = av.VideoFrame.from_ndarray(render_frame(5).astype(np.uint16) * 257, "rgb48be")
    packets = encoder.encode(frame) + encoder.encode()
    path = tmp_path / "a.png"
    path.write_bytes(b"".join(map(bytes, packets)))
    np.testing.assert_array_equal(read_photo(path), render_frame(5))


@pytest.mark.parametrize(
    ("mode", "suffix"), [("CMYK", "jpg"), ("CMYK", "tif"), ("P", "png"), ("L", "jpg"), ("1", "png")]
)
def test_read_frames_any_colour_mode_is_converted_to_rgb(tmp_path, mode, suffix):
    path = tmp_path / f"a.{suffix}"
    image = Image.fromarray(render_frame(5)).convert(mode)
    image.save(path, quality=95)
    assert compute_mean_error(read_photo(path), np.array(image.convert("RGB"))) < 2


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_read_frames_transparent_pixel_is_white(tmp_path, mode):
    pixels = np.array([[(0, 0, 0, 0), (0, 0, 0, 255)]], np.uint8)
    Image.fromarray(pixels).convert(mode).save(tmp_path / "a.png")
    assert read_photo(tmp_path / "a.png").tolist() == [[[255] * 3, [0] * 3]]


@pytest.mark.parametrize("suffix", ["webp", "tif"])
def test_scan_multi_page_image_raises(tmp_path, suffix):
    path = write_two_page_image(tmp_path / f"a.{suffix}")
    with pytest.raises(MediaError, match="animation or has several pages"):
        scan(path)


def test_read_frames_jpeg_with_preview_returns_primary_image(tmp_path):
    path = write_two_page_image(tmp_path / "a.jpg", "MPO")
    assert decode_frame_number(read_photo(path)) == 1


def test_scan_floating_point_image_raises(tmp_path):
    Image.fromarray(np.ones((4, 4), np.float32)).save(tmp_path / "a.tif")
    with pytest.raises(MediaError, match="floating-point"):
        scan(tmp_path / "a.tif")


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(suffix=st.sampled_from(SUFFIXES), offset=st.integers(0, 300), patch=st.binary(max_size=4))
def test_read_frames_corrupt_image_returns_photo_or_raises_media_error(
    tmp_path_factory, suffix, offset, patch
):
    path = tmp_path_factory.getbasetemp() / f"corrupt.{suffix}"
    Image.fromarray(render_frame(5, 20, 12)).save(path)
    data = path.read_bytes()
    path.write_bytes(data[:offset] + patch + data[offset + len(patch) :])
    with suppress(MediaError):
        read_photo(path)


def test_scan_major_brand_mif1_reads_avif_and_rejects_heic(tmp_path):
    path = tmp_path / "a.avif"
    Image.fromarray(render_frame(5)).save(path)
    expected = read_photo(path)
    data = path.read_bytes().replace(b"ftypavif", b"ftypmif1")
    path.write_bytes(data)
    np.testing.assert_array_equal(read_photo(path), expected)
    path.write_bytes(data.replace(b"avif", b"heic"))
    with pytest.raises(MediaError, match="HEIC"):
        scan(path)
