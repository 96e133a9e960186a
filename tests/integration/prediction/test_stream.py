"""A live stream against the batch scores."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from fera_dist.errors import InputError
from fera_dist.media import scan
from fera_dist.workflows.stream import Stream
from tests.support import scenes
from tests.support.scenes import read_all_frames, render_expressions, write_lossless_video


def push_frames(stream, frames, times=None):
    rows = []
    for i, rgb in enumerate(frames):
        due = stream.push(rgb, None if times is None else times[i])
        assert {row["frame"] for row in due} == ({i - stream.delay} if i >= stream.delay else set())
        rows += due
    return pd.DataFrame(rows + stream.flush())


def assert_equals_batch(live, batch):
    batch = batch.drop(columns="path")
    pd.testing.assert_frame_equal(live, batch, check_dtype=False, atol=2e-5)


def test_stream_with_two_faces_gaps_and_discontinuity_equals_predict(
    predict, model, two_face_video
):
    live = push_frames(
        Stream(model, rate=25),
        read_all_frames(two_face_video),
        1000 + scan(two_face_video).timestamps,
    )
    left_first = pd.DataFrame({"path": [two_face_video], "face": "left"})  # as it appears first
    assert_equals_batch(live, predict(model, left_first).frames)


@pytest.mark.parametrize(("rate", "delay"), [(25, 4 + 3), (50, 8 + 7)])
def test_stream_with_stride_or_short_clip_equals_predict(predict, model, tmp_path, rate, delay):
    frames = render_expressions(44, rate=rate)
    frames[[20, 27]] = 0
    stream = Stream(model, rate)
    assert (stream.delay, stream.flush()) == (delay, [])
    for count in (44, 3):
        video = write_lossless_video(tmp_path / f"{count}.mkv", frames[:count], rate)
        assert_equals_batch(
            push_frames(stream, read_all_frames(video)), predict(model, video).frames
        )


def test_stream_with_reused_buffer_and_invalid_frame_equals_predict(predict, model, video_path):
    stream = Stream(model, 25)
    buffer = np.empty((scenes.SIDE, scenes.SIDE, 3), np.uint8)
    rows = []
    for i, buffer[:] in enumerate(read_all_frames(video_path)):
        rows += stream.push(buffer, i / 25)
        if i == 9:
            for frame, time in (
                (None, 0.4),
                (buffer[..., 0], 0.4),
                (buffer, 0.1),
                (buffer, np.nan),
            ):
                with pytest.raises(InputError):
                    stream.push(frame, time)
    assert_equals_batch(pd.DataFrame(rows + stream.flush()), predict(model, video_path).frames)


def test_stream_with_reference_frames_equals_predict(
    predict, run_with_baseline, video_path, tmp_path
):
    frames = read_all_frames(video_path)
    neutral_video = write_lossless_video(
        tmp_path / "rest.mkv", render_expressions(8, is_neutral=True)
    )
    live = push_frames(Stream(run_with_baseline("subject"), 25, reference=iter(frames)), frames)
    assert_equals_batch(live, predict(run_with_baseline("subject"), video_path).frames)

    manifest = pd.DataFrame(
        {"path": [video_path, neutral_video], "subject": "one", "neutral": [0, 1]}
    )
    batch = predict(run_with_baseline("neutral"), manifest).frames[:60].drop(columns="subject")
    assert_equals_batch(
        push_frames(
            Stream(run_with_baseline("neutral"), 25, read_all_frames(neutral_video)), frames
        ),
        batch,
    )

    pair = np.concatenate([render_expressions(3), render_expressions(3, subject=2)], axis=2)
    rows = push_frames(
        Stream(run_with_baseline("neutral"), 25, read_all_frames(neutral_video)), pair
    )
    assert rows["status"].tolist() == ["ok", "no_baseline"] * 3


def test_stream_with_invalid_arguments_raises(model, run_with_baseline):
    for arguments, message in [
        ((model, 0), "frames a second"),
        ((model, "30"), "frames a second"),
        ((model, 25, render_expressions(2)), "no baseline"),
        ((run_with_baseline("subject"), 25), "pass them as reference"),
        ((run_with_baseline("subject"), 25, render_expressions(5)), "needs 32 frames"),
        ((run_with_baseline("neutral"), 25, 0 * render_expressions(2)), "usable face"),
        ((run_with_baseline("neutral"), 25, []), "no frames"),
    ]:
        with pytest.raises(InputError, match=message):
            Stream(*arguments)


def test_stream_memory_stays_constant(model):
    stream = Stream(model, 25)
    frames = render_expressions(40)
    allocated_bytes = []
    push_frames(stream, frames[:10])
    tracemalloc.start()
    try:
        for _ in range(3):
            for rgb in frames:
                stream.push(rgb)
            allocated_bytes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert allocated_bytes[2] - allocated_bytes[1] < 40 * 128 * 128 / 8
