"""Names in one manifest are independent of those in another."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.support.scenes import get_scores

MANIFESTS = ["a/manifest.csv", "b/manifest.csv"]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, manifest_frame):
    """Two manifests, each of which lists its own clip.mp4 under subject 1."""
    monkeypatch.chdir(tmp_path)
    for manifest, source_path in zip(
        map(Path, MANIFESTS), manifest_frame["path"][[0, 10]], strict=True
    ):
        manifest.parent.mkdir()
        manifest.write_text("path,subject\nclip.mp4,1\n")
        shutil.copy(source_path, manifest.parent / "clip.mp4")


def test_predict_with_equal_subject_names_keeps_baselines_separate(predict, run_with_baseline):
    model = run_with_baseline("subject")
    separate = pd.concat([predict(model, manifest).frames for manifest in MANIFESTS])
    combined = predict(model, MANIFESTS).frames
    np.testing.assert_array_equal(get_scores(combined), get_scores(separate))
    assert separate["path"].unique().tolist() == ["clip.mp4"]
    assert combined["path"].unique().tolist() == ["a/clip.mp4", "b/clip.mp4"]


def test_predict_with_equal_file_names_reports_each_failure(predict, model, video_path):
    for directory in "ab":
        Path(directory, "clip.mp4").write_text("not a video")
    with pytest.warns(UserWarning, match=r"(?s)a/clip\.mp4.*b/clip\.mp4"):
        predictions = predict(model, [*MANIFESTS, video_path])
    assert predictions.failures.keys() == {"a/clip.mp4", "b/clip.mp4"}


def test_predict_with_two_invalid_data_frames_reports_both(predict, model, video_path):
    with pytest.warns(UserWarning, match="2 inputs not scored"):
        predict(model, [pd.DataFrame({"a": [1]}), pd.DataFrame({"b": [1]}), video_path])
