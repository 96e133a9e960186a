from functools import cache, partial

import pandas as pd
import pytest

import fera_dist
from fera_dist.media import write_video
from tests.support import scenes

# Quick, and with a window, a fitted feature and smoothing whatever the defaults are.
SETTINGS = {
    "features": ["lbp-top", "shape"],
    "targets": ["AU12", "AU25"],
    "smoothing": [0.3],
    "folds": 2,
    "C": [1.0],
    "widths": [1.0],
}


@pytest.fixture(scope="session")
def predict(shared_store):
    return partial(fera_dist.predict, store=shared_store, progress=False, workers=1)


@pytest.fixture(scope="session")
def manifest_frame(generated_manifest):
    """The generated manifest as a data frame, with absolute paths."""
    table = pd.read_csv(generated_manifest)
    for column in ("path", "labels"):
        table[column] = [str(generated_manifest.parent / name) for name in table[column]]
    return table


@pytest.fixture(scope="session")
def train_model(tmp_path_factory, manifest_frame, shared_store):
    """A function that runs an experiment on the first five subjects, and returns its directory."""

    def run_experiment(**settings):
        output_directory = tmp_path_factory.mktemp("run")
        experiment = SETTINGS | {"train": {"generated": manifest_frame[:10]}} | settings
        fera_dist.run(experiment, output_directory, store=shared_store, workers=1, progress=False)
        return output_directory

    return run_experiment


@pytest.fixture(scope="session")
def two_face_video(tmp_path_factory):
    path = tmp_path_factory.mktemp("two-faces") / "crowded.mp4"
    frames, timestamps = scenes.render_two_faces()
    write_video(path, frames, scenes.FRAME_RATE, timestamps=timestamps)
    return path


@pytest.fixture(scope="session")
def video_path(tmp_path_factory):
    """Sixty frames of one face, which is absent from frame 50 to 54, during a smile."""
    frames = scenes.render_expressions(60)
    frames[50:55] = 0
    return scenes.write_lossless_video(tmp_path_factory.mktemp("clip") / "clip.mkv", frames)


@pytest.fixture(scope="session")
def test_manifest(manifest_frame, two_face_video, tmp_path_factory):
    """The sixth subject's two clips, and the video of two faces, labelled for the left one."""
    labels = tmp_path_factory.mktemp("labels") / "left.csv"
    labels.write_text("frame,neutral\n" + "".join(f"{i},{int(i % 40 == 0)}\n" for i in range(540)))
    row = {"path": str(two_face_video), "subject": "left", "labels": str(labels), "face": "left"}
    return pd.concat([manifest_frame[10:], pd.DataFrame([row])])


@pytest.fixture(scope="session")
def run_with_baseline(train_model, test_manifest):
    """A function that returns the directory of a run with a baseline, tested on `test_manifest`."""
    test = {"held": test_manifest}
    return cache(lambda baseline: train_model(baseline=baseline, folds="none", test=test))


@pytest.fixture(scope="session")
def model(run_with_baseline):
    return run_with_baseline("none") / "model"


@pytest.fixture(scope="session")
def static_model(train_model):
    """A model that suits photos and aligned faces, and smooths clips."""
    return train_model(features=["lbp"]) / "model"
