"""An invalid input raises an error that names the file and the cause."""

import os
import select
import socket
import struct
import subprocess
import sys
import wave
import zlib
from fractions import Fraction

import av
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fera_dist.errors import MediaError
from fera_dist.media import (
    hash_content,
    hash_file_status,
    read_frames,
    scan,
    scanning,
    validation,
    write_video,
)
from tests.support.video_clips import (
    CLIP_SPECS,
    ClipSpec,
    grow_mp4_boxes,
    read_frame_numbers,
    read_packet_spans,
    render_frame,
)

PLAYLIST_TEMPLATES = [
    "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{}\n#EXT-X-ENDLIST\n",
    "ffconcat version 1.0\nfile '{}'\n",
    '<ASX version="3.0"><ENTRY><REF HREF="{}"/></ENTRY></ASX>',
]
# Scans each argument with at most 100 MiB of additional memory and 20 CPU seconds.
RESOURCE_LIMITED_SCAN_SCRIPT = """
import resource, sys
from fera_dist.errors import MediaError
from fera_dist.media import scan
used_bytes = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used_bytes + 100 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
for path in sys.argv[1:]:
    try:
        scan(path)
    except MediaError as error:
        print(error)
"""


def get_scan_error(path, data=None):
    """Write any `data` to `path`, and return the message of `scan` after its leading path."""
    if data is not None:
        path.write_bytes(data)
    with pytest.raises(MediaError) as error:
        scan(path)
    message = str(error.value)
    assert message.startswith(str(path))
    return message.removeprefix(str(path))


@pytest.mark.parametrize("name", ["a.mp4", "a.jpg"])
def test_scan_non_media_file_reports_cause(tmp_path, name):
    path = tmp_path / name
    lfs_pointer = b"version https://git-lfs.github.com/spec/v1\noid sha"
    assert "does not exist" in get_scan_error(path)
    assert "empty" in get_scan_error(path, b"")
    assert "git lfs pull" in get_scan_error(path, lfs_pointer)
    assert "in a known format" in get_scan_error(path, b"<html>Please sign in</html>" * 50)
    assert "HEIC" in get_scan_error(path, b"\0\0\0\x18ftypheic" + bytes(100))


@pytest.mark.parametrize("hash_function", [hash_content, hash_file_status])
def test_hash_functions_missing_file_raises(tmp_path, hash_function):
    with pytest.raises(MediaError, match=r"missing\.mp4 does not exist"):
        hash_function(tmp_path / "missing.mp4")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_scan_named_pipe_raises_without_blocking(tmp_path):
    path = tmp_path / "a.mp4"
    os.mkfifo(path)
    assert "pipe" in get_scan_error(path)
    with pytest.raises(MediaError, match="is a pipe"):
        hash_content(path)


def test_scan_audio_file_reports_audio_only(tmp_path):
    with wave.open(str(tmp_path / "a.wav"), "wb") as writer:
        writer.setparams((1, 2, 8000, 0, "NONE", ""))
        writer.writeframes(bytes(16_000))
    assert "audio only" in get_scan_error(tmp_path / "a.wav")


@pytest.mark.parametrize("name", sorted(set(CLIP_SPECS) - {"bare.h264"}))
def test_scan_truncated_video_reports_truncation(get_clip_path, name, tmp_path):
    data = get_clip_path(name).read_bytes()
    for fraction in (0.2, 0.5, 0.77, 0.95):
        odd_length = int(fraction * len(data)) | 1
        assert "is truncated" in get_scan_error(tmp_path / name, data[:odd_length])


@pytest.mark.parametrize("name", ["faststart.mp4", "h264.mkv", "mjpeg.avi", "wmv2.wmv"])
def test_scan_truncation_between_frames_reports_truncation(get_clip_path, name, tmp_path):
    source_path = get_clip_path(name)
    offset, _ = read_packet_spans(source_path)[36]
    assert "is truncated" in get_scan_error(tmp_path / name, source_path.read_bytes()[:offset])


def test_scan_truncation_between_ts_packets_reports_truncation(get_clip_path, tmp_path):
    source_path = get_clip_path("h264.ts")
    offset, _ = read_packet_spans(source_path)[36]
    data = source_path.read_bytes()[: offset + 2 * 188]
    assert "is truncated" in get_scan_error(tmp_path / "a.ts", data)


# AV1 can decode zeros to a valid frame.
@pytest.mark.parametrize("name", sorted(set(CLIP_SPECS) - {"bare.h264", "av1.mp4"}))
def test_scan_zeroed_byte_range_reports_corruption(get_clip_path, name, tmp_path):
    data = bytearray(get_clip_path(name).read_bytes())
    offset = len(data) // 3
    length = len(data) // 8
    data[offset : offset + length] = bytes(length)
    assert "is corrupt" in get_scan_error(tmp_path / name, data)


def test_scan_corrupt_sample_table_reports_frame_counts(get_clip_path, tmp_path):
    data = bytearray(get_clip_path("h264.mov").read_bytes())
    struct.pack_into(">I", data, data.rindex(b"stsz") + 16 + 4 * 20, 2**32 - 1)
    assert "lists 60 frames but contains 20" in get_scan_error(tmp_path / "a.mov", data)


def test_scan_ts_with_removed_frame_reports_frame_index(get_clip_path, tmp_path):
    source_path = get_clip_path("mpeg2.ts")
    offsets = [offset for offset, _ in read_packet_spans(source_path)]
    data = bytearray(source_path.read_bytes())
    del data[offsets[26] : offsets[27]]
    assert "near frame" in get_scan_error(tmp_path / "a.ts", data)


@pytest.mark.parametrize("name", ["h264.mp4", "h264.mkv", "mpeg4.avi", "wmv2.wmv", "mpeg1.mpg"])
def test_scan_trailing_data_is_ignored(get_clip_path, name, tmp_path):
    path = tmp_path / name
    path.write_bytes(get_clip_path(name).read_bytes() + b"maker's notes" * 20)
    assert read_frame_numbers(path) == list(range(60))


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(
    name=st.sampled_from(sorted(CLIP_SPECS)),
    patches=st.lists(st.tuples(st.integers(0, 10**6), st.binary(max_size=8)), max_size=4),
    length=st.none() | st.integers(0, 3000),
)
def test_scan_corrupt_video_raises_or_every_counted_frame_is_readable(
    get_clip_path, name, patches, length
):
    source_path = get_clip_path(name)
    data = bytearray(source_path.read_bytes())
    for unbounded_offset, patch in patches:
        offset = unbounded_offset % len(data)
        data[offset : offset + len(patch)] = patch
    path = source_path.with_name(f"corrupt-{name}")
    path.write_bytes(data[:length])
    try:
        timeline = scan(path)
    except MediaError:
        return
    shapes = [frame.shape for frame in read_frames(path, timeline)]
    assert shapes == [(timeline.height, timeline.width, 3)] * len(timeline)


@pytest.fixture
def monitored_address():
    """Yield the address of a loopback socket, and fail the test if anything connects to it."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"127.0.0.1:{server.getsockname()[1]}"
        readable_sockets, _, _ = select.select([server], [], [], 0)
        assert not readable_sockets, "a connection was opened"


@pytest.mark.parametrize("template", PLAYLIST_TEMPLATES)
@pytest.mark.parametrize("name", ["list.m3u8", "list.mp4"])
def test_scan_playlist_opens_no_entry(tmp_path, monitored_address, monkeypatch, template, name):
    ClipSpec("other.ts").write_file(tmp_path, range(3))
    for entry in ("other.ts", f"http://{monitored_address}/other.ts"):
        assert "playlist" in get_scan_error(tmp_path / name, template.format(entry).encode())
        # The demuxer allowlist must also reject the file when `validate_file` does not.
        with monkeypatch.context() as patch:
            patch.setattr(scanning, "validate_file", lambda path: None)
            assert "in a known format" in get_scan_error(tmp_path / name)


def create_alias_box(file_name):
    """Return a QuickTime `alis` box that refers to `file_name` in the movie's directory."""
    file_path = b"/" + file_name
    name_field = (bytes([len(file_name)]) + file_name).ljust(64, b"\0")
    fixed_fields = bytes(50) + name_field + bytes(16) + struct.pack(">HH", 1, 1) + bytes(16)
    path_field = struct.pack(">HH", 2, len(file_path)) + file_path
    body = bytes(4) + fixed_fields + path_field + b"\xff\xff\0\0"
    return struct.pack(">I4s", 8 + len(body), b"alis") + body


def test_scan_reference_movie_does_not_open_referenced_file(tmp_path):
    data = bytearray(ClipSpec("other.mov").write_file(tmp_path, range(3)).read_bytes())
    alias_box = create_alias_box(b"other.mov")
    entry_offset = data.index(b"dref") + 12
    parent_boxes = [b"moov", b"trak", b"mdia", b"minf", b"dinf", b"dref"]
    grow_mp4_boxes(data, parent_boxes, len(alias_box) - 12)
    data[entry_offset : entry_offset + 12] = alias_box
    path = tmp_path / "reference.mov"
    assert "another file" in get_scan_error(path, data)
    # The reference is valid: FFmpeg follows it if that is enabled.
    with av.open(str(path), container_options={"enable_drefs": "1"}) as container:
        assert len(list(container.decode(video=0))) == 3


@pytest.mark.skipif(os.name == "nt", reason="Windows forbids these names")
@pytest.mark.parametrize(
    "template", ["concat:a.ts|a.ts", "tcp:{}.ts", "file:a.ts", "a%d.ts", "-.ts"]
)
def test_open_video_name_like_protocol_or_pattern_is_literal(
    tmp_path, monitored_address, monkeypatch, template
):
    monkeypatch.chdir(tmp_path)
    ClipSpec("a.ts").write_file(tmp_path, [1, 2])
    name = template.format(monitored_address)
    write_video(name, [render_frame(number) for number in (7, 8, 9)], 25)
    assert read_frame_numbers(name) == [7, 8, 9]


@pytest.mark.parametrize("name", ["take [2] (final) *.mp4", "表情 видео ü.MOV", "no suffix"])
def test_open_video_name_with_special_characters_is_read(get_clip_path, tmp_path, name):
    path = tmp_path / (name.replace("*", "") if os.name == "nt" else name)
    path.write_bytes(get_clip_path("h264.mp4").read_bytes())
    assert read_frame_numbers(path) == list(range(60))


def test_scan_too_many_frames_reports_limit(get_clip_path, monkeypatch):
    monkeypatch.setattr(validation, "MAX_FRAME_COUNT", 50)
    assert "60 frames or more, past the limit of 50" in get_scan_error(get_clip_path("h264.mp4"))
    assert "51 frames or more, past the limit of 50" in get_scan_error(get_clip_path("h264.ts"))


def write_empty_png(path, side_length):
    """Write a PNG that declares a square of `side_length` pixels but has no pixel data."""
    header_chunk = b"IHDR" + struct.pack(">IIBBBBB", side_length, side_length, 8, 2, 0, 0, 0)
    data = b"\x89PNG\r\n\x1a\n"
    for chunk in (header_chunk, b"IDAT", b"IEND"):
        data += (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4)
    path.write_bytes(data)
    return path


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's address space limit")
def test_scan_oversized_frames_raises_within_memory_and_time_limits(tmp_path, get_clip_path):
    paths = [write_empty_png(tmp_path / f"{side}.png", side) for side in (9_000, 12_000, 100_000)]
    for name, size_format in [("vp8.webm", "<HH"), ("prores.mov", ">HH"), ("raw.avi", "<II")]:
        original_size = struct.pack(size_format, 160, 96)
        excessive_size = struct.pack(size_format, 16_000, 16_000)
        path = tmp_path / name
        path.write_bytes(get_clip_path(name).read_bytes().replace(original_size, excessive_size))
        paths.append(path)
    wide_pixels = {"sample_aspect_ratio": Fraction(100)}
    wide_spec = ClipSpec("wide.mkv", size=(800, 480), encoder_attributes=wide_pixels)
    paths.append(wide_spec.write_file(tmp_path, [1]))
    command = [sys.executable, "-c", RESOURCE_LIMITED_SCAN_SCRIPT, *paths]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    messages = process.stdout.splitlines()
    assert len(messages) == len(paths), process.stdout
    assert all("past the limit" in message for message in messages), process.stdout
