"""Write videos, and read them back."""

from fractions import Fraction

import av
import numpy as np
import pytest

from fera_dist.errors import InputError, MediaError
from fera_dist.media import read_frames, scan, write_video
from tests.support.video_clips import compute_mean_error, read_frame_numbers, render_frame


@pytest.mark.parametrize("suffix", ["mp4", "mov", "mkv", "webm", "avi", "mpg", "ts", "flv", "wmv"])
def test_write_video_any_container_round_trips(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    write_video(path, map(render_frame, range(12)), 25)
    assert read_frame_numbers(path) == list(range(12))
    assert scan(path).rate == 25


@pytest.mark.parametrize("size", [(160, 96), (161, 97)])
def test_write_video_mp4_is_h264_with_same_size_and_colours(tmp_path, size):
    path = tmp_path / "a.mp4"
    pixels = render_frame(3, *size)[:, ::-1]  # not contiguous
    write_video(path, [pixels] * 3, 30_000 / 1001)
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        assert stream.codec_context.name == "h264"
        assert stream.average_rate == Fraction(30_000, 1001)
        frame = next(container.decode(stream)).to_ndarray(format="rgb24")
    assert compute_mean_error(frame, pixels) < 3


@pytest.mark.parametrize("codec", ["mpeg4", "mjpeg", "ffv1", "png"])
def test_write_video_explicit_codec_round_trips(tmp_path, codec):
    path = tmp_path / "a.avi"
    write_video(path, map(render_frame, range(3)), 25, codec=codec, bit_rate=10**6)
    assert compute_mean_error(next(read_frames(path, scan(path))), render_frame(0)) < 4


def test_write_video_bit_rate_sets_size_and_output_is_deterministic(tmp_path):
    def encode_video(name, bit_rate):
        write_video(tmp_path / name, map(render_frame, range(50)), 25, bit_rate=bit_rate)
        return (tmp_path / name).read_bytes()

    low_bit_rate_data = encode_video("a.mp4", 30_000)
    assert encode_video("b.mp4", 30_000) == low_bit_rate_data
    assert len(encode_video("c.mp4", 300_000)) > 2 * len(low_bit_rate_data)


def test_write_video_explicit_timestamps_are_preserved(tmp_path):
    path = tmp_path / "a.mp4"
    timestamps = np.array([0, 0.04, 0.04, 0.1, 0.2, 1.5, 1.54])
    write_video(path, map(render_frame, range(7)), 25, timestamps=timestamps)
    np.testing.assert_allclose(scan(path).timestamps, timestamps, atol=1e-4)


@pytest.mark.parametrize(
    ("frames", "options", "message"),
    [
        ([], {}, "without frames"),
        ([render_frame(1), render_frame(2, 80, 48)], {}, r"Frame 1 .* \(48, 80, 3\)"),
        ([render_frame(1) / 255], {}, "float64"),
        ([render_frame(1)] * 2, {"timestamps": [0]}, "no timestamp"),
        ([render_frame(1)], {"codec": "nonsense"}, "with nonsense"),
    ],
)
def test_write_video_invalid_input_leaves_directory_unchanged(tmp_path, frames, options, message):
    path = tmp_path / "a.mp4"
    path.write_text("old")
    with pytest.raises(InputError, match=message):
        write_video(path, frames, 25, **options)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


@pytest.mark.parametrize("name", ["missing/a.mp4", "a.nonsense", "a.m3u8"])
def test_write_video_invalid_path_raises_and_writes_nothing(tmp_path, name):
    with pytest.raises(MediaError, match="Cannot write"):
        write_video(tmp_path / name, [render_frame(1)], 25)
    assert not list(tmp_path.iterdir())


def test_write_video_existing_file_is_replaced_only_with_overwrite(tmp_path):
    path = tmp_path / "a.mp4"
    for _ in range(2):  # writing identical bytes again is not an error
        write_video(path, map(render_frame, range(3)), 25)
    with pytest.raises(InputError, match="overwrite=True"):
        write_video(path, read_frames(path, scan(path), 1), 25)
    assert list(tmp_path.iterdir()) == [path]
    assert read_frame_numbers(path) == [0, 1, 2]
    write_video(path, [render_frame(7)], 25, overwrite=True)
    assert read_frame_numbers(path) == [7]
