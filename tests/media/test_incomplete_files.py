"""Files that lack their last bytes are read only if no pixel is missing."""

import io
import re
import shlex

import av
import numpy as np
import pytest
from PIL import Image

from fera_dist.errors import MediaError
from fera_dist.media import read_frames, scan, verify_media
from fera_dist.media.packet_index import index_packets
from tests.support.video_clips import read_frame_numbers, render_frame

CLUSTER_ID = b"\x1f\x43\xb6\x75"
SEGMENT_ID = b"\x18\x53\x80\x67"
UNKNOWN_SIZE = b"\x01" + b"\xff" * 7
CLUSTER_START = CLUSTER_ID + UNKNOWN_SIZE + b"\xe7\x82\x09\x60"


@pytest.fixture(scope="module")
def browser_webm_bytes(get_clip_path):
    """Return 60 frames in a segment and clusters of unknown size, as MediaRecorder writes."""
    data = get_clip_path("live.webm").read_bytes()
    output = b""
    while data:
        id_length = 9 - data[0].bit_length()
        size_length = 9 - data[id_length].bit_length()
        end = id_length + size_length
        if data[:id_length] in (SEGMENT_ID, CLUSTER_ID):
            output += data[:id_length] + UNKNOWN_SIZE
        else:
            end += int.from_bytes(data[id_length:end]) % 2 ** (7 * size_length)
            output += data[:end]
        data = data[end:]
    return output


@pytest.mark.parametrize(
    "suffix",
    [b"\xa3", b"\xa0", b"\xa3\x41", b"\xa3\x20\x41"]
    + [CLUSTER_START[:length] for length in range(len(CLUSTER_START) + 1)],
)
def test_scan_webm_with_partial_header_reads_every_frame(browser_webm_bytes, tmp_path, suffix):
    path = tmp_path / "a.webm"
    path.write_bytes(browser_webm_bytes + suffix)
    assert read_frame_numbers(path) == list(range(60))
    assert len(index_packets(path)) == 60


@pytest.mark.parametrize(
    ("removed_length", "suffix", "message"),
    [(1, b"", "truncated"), (0, b"\xa3\x41\x00\x81", "truncated"), (0, b"\x99\x41", "corrupt")],
)
def test_scan_webm_truncated_in_block_raises(
    browser_webm_bytes, tmp_path, removed_length, suffix, message
):
    path = tmp_path / "a.webm"
    path.write_bytes(browser_webm_bytes[: len(browser_webm_bytes) - removed_length] + suffix)
    with pytest.raises(MediaError, match=f"is {message}"):
        scan(path)


def get_truncation_message(source_path, path):
    """Write 63% of `source_path` to `path`, and return the message that `scan` raises."""
    data = source_path.read_bytes()
    path.write_bytes(data[: len(data) * 63 // 100 | 1])
    with pytest.raises(MediaError, match="is truncated") as error:
        scan(path)
    return str(error.value)


@pytest.mark.parametrize(
    "name",
    ["ffv1.mkv", "live.webm", "fragmented.mp4", "mjpeg.avi", "sorenson.flv", "mpeg2.mxf"],
)
def test_scan_interrupted_recording_gives_working_remux_command(get_clip_path, tmp_path, name):
    path = tmp_path / "-it's $(a) `b`; c"
    arguments = shlex.split(
        get_truncation_message(get_clip_path(name), path).partition("with: ")[2]
    )
    *options, input_path, codec_option, codec, output_path = arguments
    assert options == ["ffmpeg", "-n", "-fflags", "+discardcorrupt", "-i"]
    assert (input_path, codec_option, codec) == (str(path), "-c", "copy")
    with (
        av.open(input_path, container_options={"fflags": "+discardcorrupt"}) as source,
        av.open(output_path, "w") as output,
    ):
        stream = output.add_stream_from_template(source.streams.video[0], opaque=True)
        for packet in source.demux(video=0):
            if packet.size:
                packet.stream = stream
                output.mux(packet)
    frame_numbers = read_frame_numbers(output_path)
    assert len(frame_numbers) > 30
    assert frame_numbers[:30] == list(range(30))


@pytest.mark.parametrize("name", ["h264.mp4", "h264.ts", "mpeg2.vob", "wmv2.wmv"])
def test_scan_container_that_remuxing_cannot_repair_gives_no_command(get_clip_path, tmp_path, name):
    assert "ffmpeg" not in get_truncation_message(get_clip_path(name), tmp_path / name)


def encode_image(pixels, image_format, **options):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, image_format, **options)
    return buffer.getvalue()


def write_and_read_photo(path, data):
    path.write_bytes(data)
    return next(read_frames(path, scan(path)))


@pytest.mark.parametrize("restart_interval", [0, 1])
@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_read_frames_jpeg_without_end_marker_requires_every_pixel(
    tmp_path, seed, progressive, restart_interval
):
    pixels = np.random.default_rng(seed).integers(0, 256, (32, 64, 3), np.uint8)
    data = encode_image(
        pixels, "JPEG", progressive=progressive, restart_marker_blocks=restart_interval
    )
    expected = np.asarray(Image.open(io.BytesIO(data)))
    path = tmp_path / "a.jpg"
    for length in (len(data) - 1, len(data) - 2):
        np.testing.assert_array_equal(write_and_read_photo(path, data[:length]), expected)
    marker_offsets = [match.start() for match in re.finditer(rb"\xff[\xc4\xd0-\xd7\xda]", data)]
    lengths = [offset + delta for offset in marker_offsets for delta in range(3)]
    for length in [*lengths, *range(len(data) - 20, len(data) - 3)]:
        with pytest.raises(MediaError, match="truncated"):
            write_and_read_photo(path, data[:length])


def test_read_frames_progressive_jpeg_with_zero_filled_end_raises(tmp_path):
    data = encode_image(render_frame(5), "JPEG", progressive=True)
    with pytest.raises(MediaError, match="truncated"):
        write_and_read_photo(tmp_path / "a.jpg", data[:-50] + bytes(4096))


@pytest.mark.parametrize("name", ["1.jpg", "."])
def test_verify_media_truncated_image_raises(tmp_path, name):
    data = encode_image(render_frame(5), "JPEG")
    (tmp_path / "0.jpg").write_bytes(data)
    (tmp_path / "1.jpg").write_bytes(data[:-2])
    assert len(verify_media(tmp_path / name)) == len(scan(tmp_path / name))
    (tmp_path / "1.jpg").write_bytes(data[:-200])
    with pytest.raises(MediaError, match=r"1\.jpg is truncated"):
        verify_media(tmp_path / name)
