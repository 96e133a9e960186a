"""Timestamps, frame rates and discontinuities."""

import struct
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fera_dist.media import read_frames, scan
from fera_dist.media.timestamps import normalize_timestamps
from tests.support.video_clips import (
    ClipSpec,
    concatenate_files,
    decode_frame_number,
    decode_frame_numbers,
    grow_mp4_boxes,
    read_frame_numbers,
)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.flv", "a.ts"])
def test_scan_variable_frame_rate_keeps_timestamps_without_discontinuity(tmp_path, name):
    intervals = [0.033, 0.034, 0.033] * 12 + [0.067] * 8 + [0.133] * 3 + [0.033, 0.1] * 3
    timestamps = np.cumsum([0, *intervals])
    timeline = scan(ClipSpec(name).write_file(tmp_path, range(len(timestamps)), timestamps))
    np.testing.assert_allclose(timeline.timestamps, timestamps, atol=1e-9)
    assert timeline.rate == pytest.approx(30, abs=0.1)
    assert not timeline.discontinuities.any()


@pytest.mark.parametrize("frame_rate", [Fraction(30_000, 1001), 30, 60, 240, 1])
def test_scan_millisecond_time_base_returns_exact_frame_rate(tmp_path, frame_rate):
    spec = ClipSpec("a.mkv", frame_rate=Fraction(frame_rate))
    timeline = scan(spec.write_file(tmp_path, range(20)))
    assert timeline.rate == pytest.approx(float(frame_rate), rel=1e-6)
    assert not timeline.discontinuities.any()


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_scan_start_offset_and_pause_starts_at_zero_with_discontinuity(tmp_path, name):
    timestamps = np.arange(60) / 25
    timestamps[40:] += 5
    path = ClipSpec(name).write_file(tmp_path, range(60), timestamps + 100)
    timeline = scan(path)
    np.testing.assert_allclose(timeline.timestamps, timestamps, atol=1e-9)
    assert timeline.rate == pytest.approx(25)
    assert np.flatnonzero(timeline.discontinuities).tolist() == [40]
    assert decode_frame_number(next(read_frames(path, timeline, 50))) == 50


def test_scan_timestamp_reset_continues_with_discontinuity(tmp_path):
    input_paths = [
        ClipSpec("0.ts").write_file(tmp_path, range(30)),
        ClipSpec("1.ts").write_file(tmp_path, range(30, 60)),
    ]
    path = concatenate_files(tmp_path / "all.ts", input_paths)
    timeline = scan(path)
    np.testing.assert_allclose(timeline.timestamps, np.arange(60) / 25, atol=1e-9)
    assert np.flatnonzero(timeline.discontinuities).tolist() == [30]
    assert read_frame_numbers(path) == list(range(60))


def test_scan_ts_timestamp_wraparound_is_unwrapped(tmp_path):
    timestamps = np.arange(60) / 25
    wraparound_seconds = 2**33 // 90_000
    path = ClipSpec("a.ts").write_file(tmp_path, range(60), timestamps + wraparound_seconds - 1)
    timeline = scan(path)
    np.testing.assert_allclose(timeline.timestamps, timestamps, atol=1e-6)
    assert decode_frame_number(next(read_frames(path, timeline, 50))) == 50


def test_scan_frames_hidden_by_edit_list_are_not_counted(tmp_path):
    path = ClipSpec("trimmed.mp4").write_file(tmp_path, range(60), (np.arange(60) - 7) / 25)
    timeline = scan(path)
    assert b"elst" in path.read_bytes()
    assert read_frame_numbers(path) == list(range(7, 60))
    np.testing.assert_allclose(timeline.timestamps, np.arange(53) / 25, atol=1e-9)
    assert decode_frame_number(next(read_frames(path, timeline, 45))) == 52


def test_scan_edit_list_that_ends_early_is_valid(tmp_path):
    path = ClipSpec("trimmed.mov").write_file(tmp_path)
    data = bytearray(path.read_bytes())
    struct.pack_into(">I", data, data.rindex(b"elst") + 12, 20 * 40)  # 20 frames of 40 ms
    path.write_bytes(data)
    assert read_frame_numbers(path) == list(range(20))


def test_read_frames_edit_list_with_overlap_repeats_frames(tmp_path):
    path = ClipSpec("edited.mov").write_file(tmp_path)
    data = bytearray(path.read_bytes())
    offset = data.rindex(b"elst") + 8
    _, _, media_time, media_rate = struct.unpack_from(">4I", data, offset)
    # A frame lasts 40 ms, which is 512 ticks of the track's time base.
    edits = [
        struct.pack(">3I", 40 * (stop - start), media_time + 512 * start, media_rate)
        for start, stop in [(0, 30), (26, 60)]
    ]
    data[offset : offset + 16] = struct.pack(">I", 2) + b"".join(edits)
    grow_mp4_boxes(data, [b"moov", b"trak", b"edts", b"elst"], 12)
    path.write_bytes(data)
    timeline = scan(path)
    expected = [*range(30), *range(26, 60)]
    for start in [0, *range(20, 60, 3)]:
        assert decode_frame_numbers(read_frames(path, timeline, start)) == expected[start:]


def test_scan_start_between_key_frames_begins_at_first_key_frame(get_clip_path, tmp_path):
    data = get_clip_path("h264.ts").read_bytes()
    path = tmp_path / "late.ts"
    path.write_bytes(data[len(data) // 2 // 188 * 188 :])
    numbers = read_frame_numbers(path)
    assert numbers[0] % 12 == 0
    assert numbers == list(range(numbers[0], 60))
    assert read_frame_numbers(path, start=len(numbers) - 1) == [59]


def test_scan_single_frame_video_uses_declared_frame_rate(tmp_path):
    timeline = scan(ClipSpec("a.mp4").write_file(tmp_path, [3]))
    assert timeline.kind == "video"
    assert timeline.timestamps.tolist() == [0]
    assert timeline.rate == 25


@pytest.mark.parametrize("invalid_time", [np.nan, 500.0, -500.0])
def test_normalize_timestamps_single_outlier_or_nan_is_interpolated(invalid_time):
    expected = np.arange(20) / 25
    raw_times = expected.copy()
    raw_times[9] = invalid_time
    timing = normalize_timestamps(raw_times, raw_times, 25)
    np.testing.assert_allclose(timing.timestamps, expected)
    assert not timing.discontinuities.any()


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(-(10**6), 10**6) | st.just(np.nan), min_size=1, max_size=30))
def test_normalize_timestamps_any_input_starts_at_zero_and_never_decreases(milliseconds):
    raw_times = np.array(milliseconds) / 1000
    timestamps, frame_rate, discontinuities = normalize_timestamps(raw_times, raw_times[::-1], 25)
    assert timestamps.shape == discontinuities.shape == raw_times.shape
    assert timestamps[0] == 0
    assert not discontinuities[0]
    assert (np.diff(timestamps) >= 0).all()
    assert 0 < frame_rate < np.inf
