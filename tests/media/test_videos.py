"""Every container and codec yields the correct frames, from any start index."""

import gc
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from fera_dist.errors import InputError, MediaError
from fera_dist.media import Timeline, read_frames, scan, seeking
from fera_dist.media.decoding import decode_packet
from tests.support.video_clips import (
    CLIP_SPECS,
    ClipSpec,
    compute_mean_error,
    concatenate_files,
    decode_frame_number,
    decode_frame_numbers,
    read_frame_numbers,
    render_frame,
)


@pytest.fixture
def decoded_packet_indices(monkeypatch):
    """Return a list that receives the index of every packet that `read_frames` decodes."""
    packet_indices = []

    def record_and_decode(stream, packet, packet_index):
        packet_indices.append(packet_index)
        return decode_packet(stream, packet, packet_index)

    monkeypatch.setattr(seeking, "decode_packet", record_and_decode)
    return packet_indices


@pytest.mark.parametrize("name", CLIP_SPECS)
def test_read_frames_any_format_returns_timed_frames_in_order(get_clip_path, name):
    path = get_clip_path(name)
    timeline = scan(path)
    frames = list(read_frames(path, timeline))
    assert decode_frame_numbers(frames) == list(range(60))
    assert timeline.kind == "video"
    assert len(timeline) == 60
    assert timeline.rate == 25
    assert (timeline.width, timeline.height) == (160, 96)
    assert not timeline.discontinuities.any()
    assert np.median(np.abs(timeline.timestamps - np.arange(60) / 25)) < 1e-9
    assert timeline.timestamps[-1] == pytest.approx(59 / 25)
    assert compute_mean_error(frames[31], render_frame(31)) < 3
    assert all(frame.flags.c_contiguous and frame.dtype == np.uint8 for frame in frames)


@pytest.mark.parametrize("name", CLIP_SPECS)
def test_read_frames_any_range_equals_sequential_read(get_clip_path, name):
    path = get_clip_path(name)
    timeline = Timeline.from_arrays(scan(path).to_arrays())
    all_frames = np.array(list(read_frames(path, timeline)))
    for start, stop in [(1, 3), (22, 26), (24, 25), (25, 50), (47, 60), (48, 49), (59, 60)]:
        frames = list(read_frames(path, timeline, start, stop))
        np.testing.assert_array_equal(frames, all_frames[start:stop])


@pytest.mark.parametrize("name", sorted(set(CLIP_SPECS) - {"intra-refresh.mp4"}))
def test_read_frames_late_start_decodes_only_from_last_seek_point(
    get_clip_path, name, decoded_packet_indices
):
    path = get_clip_path(name)
    list(read_frames(path, scan(path), 58))
    assert 0 < len(decoded_packet_indices) <= 18


@pytest.mark.parametrize("name", ["open-gop.mp4", "open-gop.mkv", "h264.ts", "mpeg4.avi"])
def test_read_frames_late_start_does_not_demux_earlier_packets(get_clip_path, name, monkeypatch):
    monkeypatch.setattr(seeking, "_seek_by_packet_index", None)
    monkeypatch.setattr(seeking, "_decode_from_start", None)
    assert read_frame_numbers(get_clip_path(name), start=59) == [59]


def test_read_frames_pixel_crc_mismatch_decodes_from_start(get_clip_path, decoded_packet_indices):
    path = get_clip_path("h264.mp4")
    timeline = scan(path)
    incorrect_seek_points = timeline.seek_points.copy()
    incorrect_seek_points[:, -1] += 1  # the pixel CRC
    (frame,) = read_frames(path, replace(timeline, seek_points=incorrect_seek_points), 59)
    assert decode_frame_number(frame) == 59
    assert 0 in decoded_packet_indices


def test_read_frames_repeated_timestamps_seeks_to_correct_frame(tmp_path, decoded_packet_indices):
    input_paths = [
        ClipSpec(f"{start}.ts").write_file(tmp_path, range(start, start + 40))
        for start in (0, 40, 80)
    ]
    path = concatenate_files(tmp_path / "all.ts", input_paths)
    timeline = scan(path)
    for start in (30, 70, 110):
        decoded_packet_indices.clear()
        assert decode_frame_number(next(read_frames(path, timeline, start))) == start
        assert len(decoded_packet_indices) < 30


def test_read_frames_modifying_frame_does_not_affect_later_frames(tmp_path):
    path = ClipSpec("screen.mov", "qtrle", pixel_format="rgb24").write_file(tmp_path, range(6))
    for index, frame in enumerate(read_frames(path, scan(path))):
        np.testing.assert_array_equal(frame, render_frame(index))
        frame[:] = 0


def test_read_frames_empty_range_yields_nothing_and_invalid_range_raises(get_clip_path):
    path = get_clip_path("h264.mp4")
    timeline = scan(path)
    assert list(read_frames(path, timeline, 60)) == []
    assert list(read_frames(path, timeline, 5, 5)) == []
    for start, stop in [(-1, 5), (6, 5), (0, 61)]:
        with pytest.raises(InputError, match="which has 60"):
            read_frames(path, timeline, start, stop)


def test_read_frames_video_replaced_by_shorter_one_raises(tmp_path):
    timeline = scan(ClipSpec("a.mp4").write_file(tmp_path))
    path = ClipSpec("a.mp4").write_file(tmp_path, range(30))
    with pytest.raises(MediaError, match="changed"):
        list(read_frames(path, timeline, 20))


def test_read_frames_garbage_collector_disabled_frees_frames(tmp_path):
    path = ClipSpec("a.mp4", size=(162, 96)).write_file(tmp_path, range(100))
    timeline = scan(path)
    gc.disable()
    tracemalloc.start()
    try:
        frame_count = sum(1 for _ in read_frames(path, timeline))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert frame_count == 100
    assert peak_bytes < 5 * 162 * 96 * 3


def test_to_arrays_video_returns_numeric_arrays_under_stored_names(get_clip_path):
    arrays = scan(get_clip_path("h264.mp4")).to_arrays()
    assert " ".join(arrays) == "header rate timestamps breaks packets segments anchors"
    assert all(array.dtype.kind in "bif" and array.ndim for array in arrays.values())


def test_read_frames_latin1_title_is_ignored(tmp_path):
    def set_title(stream):
        stream.container.metadata.update(title="Zo?")

    path = ClipSpec("a.avi", "mpeg4").write_file(tmp_path, range(5), configure_stream=set_title)
    data = path.read_bytes()
    assert data.count(b"Zo?") == 1
    path.write_bytes(data.replace(b"Zo?", "Zoë".encode("latin-1")))
    assert len(list(read_frames(path, scan(path)))) == 5
