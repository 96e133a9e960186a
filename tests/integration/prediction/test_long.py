"""However a long video is divided among tasks, its predictions are the same."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fera_dist import extract
from fera_dist.errors import InputError
from fera_dist.execution.executor import Executor
from fera_dist.media import packet_index
from fera_dist.stages import inference, probing
from tests.support.video_clips import read_packet_spans


def record_calls(monkeypatch, module, name):
    """Return a list that receives the arguments and result of each call to a module's function."""
    calls = []
    function = getattr(module, name)

    def record_call(*arguments):
        calls.append((arguments, function(*arguments)))
        return calls[-1][1]

    monkeypatch.setattr(module, name, record_call)
    return calls


def test_predict_with_chunks_in_one_task_equals_separate_tasks(
    predict, model, two_face_video, monkeypatch, tmp_path
):
    expected = predict(model, two_face_video).frames
    monkeypatch.setattr(Executor, "get_max_task_cost", lambda self, total: 2 * total)
    calls = record_calls(monkeypatch, inference, "_iter_chunk_faces")
    frames = predict(model, two_face_video, store=tmp_path).frames
    assert [len(arguments[-1]) for arguments, _ in calls] == [2]
    pd.testing.assert_frame_equal(frames, expected, check_exact=True)


@pytest.fixture(params=["right", "one short", "one too many"])
def index_state(request, monkeypatch):
    index_packets = packet_index.index_packets

    def index_with_error(path):
        timeline = index_packets(path)
        frames = np.arange(len(timeline))
        frames = {"right": frames, "one short": frames[:-1], "one too many": np.r_[frames, -1]}
        arrays = ("timestamps", "discontinuities", "packets")
        return replace(timeline, **{a: getattr(timeline, a)[frames[request.param]] for a in arrays})

    monkeypatch.setattr(packet_index, "index_packets", index_with_error)
    return request.param


def test_predict_scans_video_only_if_packet_index_fails(
    predict, model, two_face_video, index_state, monkeypatch, tmp_path
):
    expected = predict(model, two_face_video).frames  # the run of that model has scanned it
    scans = record_calls(monkeypatch, probing, "scan")
    scoring_calls = record_calls(monkeypatch, inference, "_iter_chunk_faces")
    for _ in range(2):
        scoring_calls.clear()
        frames = predict(model, two_face_video, store=tmp_path).frames
        pd.testing.assert_frame_equal(frames, expected, check_exact=True)
    assert len(scans) == (index_state != "right")
    assert scoring_calls == []


def test_extract_verifies_packet_index_on_all_workers(
    video_path, index_state, monkeypatch, tmp_path
):
    monkeypatch.setattr(probing, "MIN_SPLIT_BYTES", 0)
    scans = record_calls(monkeypatch, probing, "scan")
    verifications = record_calls(monkeypatch, probing, "_verify_packet_indices")
    for _ in range(2):
        table = extract(video_path, [], store=tmp_path, workers=2, progress=False).table
        assert table["frame"].tolist() == [*range(50), *range(55, 60)]
    assert (len(scans), [len(clips) for _, clips in verifications]) == (
        index_state != "right",
        [index_state == "right"],
    )


def test_predict_with_corrupt_packet_names_frame(predict, model, two_face_video, tmp_path):
    data = bytearray(two_face_video.read_bytes())
    (start, size) = read_packet_spans(two_face_video)[530]
    data[start : start + size] = b"\xff" * size
    (path := tmp_path / "damaged.mp4").write_bytes(data)
    assert packet_index.index_packets(path) is not None
    for _ in range(2):  # the second time, the first chunk's scores are in the store
        with pytest.raises(InputError, match=r"damaged\.mp4.*near frame 5"):
            predict(model, path)
