"""A timeline from `index_packets` that passes verification equals the timeline from `scan`."""

from dataclasses import replace
from itertools import count

import av
import numpy as np
import pytest

from fera_dist.errors import MediaError
from fera_dist.media import Timeline, read_frames, scan
from fera_dist.media.packet_index import index_packets, split_frame_ranges, verify_frame_index
from tests.support.video_clips import CLIP_SPECS, ClipSpec, read_packet_spans

CLIPS_WITHOUT_TIMESTAMPS = {"h264.avi", "mpeg2.vob", "bare.h264"}


def is_valid_timeline(path, timeline):
    """Return whether `timeline` passes verification. If not, assert that reading also fails."""
    try:
        for frames in split_frame_ranges(timeline, 3):
            verify_frame_index(path, timeline, frames)
    except MediaError:
        with pytest.raises(MediaError):
            list(read_frames(path, timeline))
        return False
    return True


def build_verified_timeline(path):
    """Return `index_packets(path)` if it passes verification, and otherwise None."""
    timeline = index_packets(path)
    return timeline if timeline and is_valid_timeline(path, timeline) else None


def assert_timelines_equal(actual, expected):
    """Compare every stored array except the seek points, which are sampled differently."""
    actual_arrays = actual.to_arrays()
    expected_arrays = expected.to_arrays()
    for name in expected_arrays.keys() - {"anchors"}:
        np.testing.assert_array_equal(actual_arrays[name], expected_arrays[name], name)


@pytest.mark.parametrize("name", sorted(CLIP_SPECS.keys() - CLIPS_WITHOUT_TIMESTAMPS))
def test_index_packets_regular_video_matches_scan_timeline_and_pixels(get_clip_path, name):
    path = get_clip_path(name)
    timeline = build_verified_timeline(path)
    scanned_timeline = scan(path)
    assert len(split_frame_ranges(timeline, 3)) > 1 or name == "intra-refresh.mp4"
    assert_timelines_equal(timeline, scanned_timeline)
    all_frames = list(read_frames(path, scanned_timeline))
    for start, is_packet_indexed in ((0, True), (23, True), (50, True), (50, False)):
        restored_timeline = Timeline.from_arrays(timeline.to_arrays(), is_packet_indexed)
        frames = list(read_frames(path, restored_timeline, start))
        np.testing.assert_array_equal(frames, all_frames[start:])


@pytest.mark.parametrize("name", sorted(CLIPS_WITHOUT_TIMESTAMPS))
def test_index_packets_missing_timestamps_gives_no_verified_timeline(get_clip_path, name):
    assert build_verified_timeline(get_clip_path(name)) is None


@pytest.mark.parametrize("name", ["h264.ts", "open-gop.ts"])
def test_index_packets_start_between_key_frames_returns_none(get_clip_path, name, tmp_path):
    source_path = get_clip_path(name)
    offset, _ = read_packet_spans(source_path)[5]
    path = tmp_path / name
    path.write_bytes(source_path.read_bytes()[offset:])
    assert len(scan(path)) < 55
    assert index_packets(path) is None


def test_verify_frame_index_size_change_between_sampled_key_frames_fails(tmp_path):
    path = tmp_path / "all.ts"
    timestamps = count(step=3600)
    with av.open(path, "w") as output:
        stream = output.add_mux_stream("h264", 25, width=160, height=96)
        for frame_count, width in ((12, 160), (3, 96), (45, 160)):
            spec = ClipSpec("segment.ts", size=(width, 96), codec_options={"bf": "0"})
            with av.open(spec.write_file(tmp_path, range(frame_count))) as source:
                for packet in source.demux():
                    if packet.size:
                        packet.stream = stream
                        packet.pts = packet.dts = next(timestamps)
                        output.mux(packet)
    assert len(scan(path).segments) == 3
    assert index_packets(path) is not None
    assert build_verified_timeline(path) is None


@pytest.mark.parametrize("frame_index", [0, 23, 24, 25, 59])
def test_verify_frame_index_incorrect_timeline_fails(get_clip_path, frame_index):
    path = get_clip_path("open-gop.mp4")
    timeline = index_packets(path)
    swapped_packets = timeline.packets.copy()
    swapped_packets[frame_index] = timeline.packets[frame_index - 1]
    swapped_packets[frame_index - 1] = timeline.packets[frame_index]
    incorrect_seek_points = timeline.seek_points.copy()
    incorrect_seek_points[:, -1] += 1  # the pixel CRC
    assert not is_valid_timeline(path, replace(timeline, packets=swapped_packets))
    assert not is_valid_timeline(path, replace(timeline, seek_points=incorrect_seek_points))
    assert not is_valid_timeline(path, replace(timeline, orientation=1))


@pytest.mark.parametrize("name", ["h264.mp4", "open-gop.mkv", "mpeg2.ts", "hevc.mp4"])
def test_verify_frame_index_corruption_that_scan_detects_fails(get_clip_path, name, tmp_path):
    source_path = get_clip_path(name)
    path = tmp_path / name
    rng = np.random.default_rng(0)
    error_count = 0
    for packet_offset, packet_size in read_packet_spans(source_path)[::2]:
        data = bytearray(source_path.read_bytes())
        offset = packet_offset + rng.integers(packet_size)
        data[offset : offset + 4] = rng.bytes(4)
        path.write_bytes(data)
        timeline = build_verified_timeline(path)
        try:
            scanned_timeline = scan(path)
        except MediaError:
            error_count += 1
            assert timeline is None
        else:
            if timeline is not None:
                assert_timelines_equal(timeline, scanned_timeline)
    assert error_count > 0
