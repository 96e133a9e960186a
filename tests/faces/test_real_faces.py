"""The tracker on real videos and photos."""

import av
import numpy as np
import pandas as pd
from PIL import Image

from fera_dist.faces import Tracker, find_faces
from fera_dist.geometry import head_rotation
from tests.support.eye_landmarks import compute_eye_aspect_ratios, compute_eye_centres


def track_video(path):
    """Return the list of faces in each frame of the video at `path`."""
    tracker = Tracker()
    with av.open(path) as video:
        return [tracker.push(frame.to_ndarray(format="rgb24")) for frame in video.decode(video=0)]


def test_tracker_video_without_face_returns_no_faces(real_data_directory):
    assert track_video(real_data_directory / "clips/no_face.mp4") == [[]] * 95


def test_tracker_scene_cut_ends_track(real_data_directory):
    face_counts = [
        len(faces) for faces in track_video(real_data_directory / "clips/face_noface.mov")
    ]
    assert face_counts == [1] * 72 + [0] * 97


def test_tracker_model_labelled_eye_closure_has_closed_eyelids(real_data_directory):
    directory = real_data_directory / "javanese"
    manifest = pd.read_csv(directory / "manifest.csv")
    labels_by_clip = [
        pd.read_csv(directory / name).set_index("frame").AU43 for name in manifest.labels[:24]
    ]
    minority_counts = [min((labels == 0).sum(), (labels == 1).sum()) for labels in labels_by_clip]
    clip_index = int(np.argmax(minority_counts))
    labels = labels_by_clip[clip_index]
    faces_by_frame = track_video(directory / manifest.path[clip_index])

    def compute_median_aspect_ratio(label):
        frames = labels.index[labels == label]
        landmarks = np.array([faces_by_frame[frame][0].landmarks for frame in frames])
        return np.median(compute_eye_aspect_ratios(landmarks))

    assert compute_median_aspect_ratio(1) < 0.12
    assert compute_median_aspect_ratio(0) > 0.22


def test_find_faces_frontal_portraits_match_annotated_pupils_and_pose(real_data_directory):
    directory = real_data_directory / "london"
    annotations = pd.read_csv(directory / "landmarks.csv").query("point < 2")[:40]
    pupils = annotations[["x", "y"]].to_numpy().reshape(-1, 2, 2)
    photos = (np.asarray(Image.open(directory / path)) for path in annotations.path[::2])
    landmarks = np.array([find_faces(photo)[0].landmarks for photo in photos])

    errors = np.linalg.norm(compute_eye_centres(landmarks) - pupils, axis=2).mean(axis=1)
    pupil_distances = np.linalg.norm(pupils[:, 1] - pupils[:, 0], axis=1)
    assert (errors / pupil_distances).mean() < 0.04
    assert np.abs(np.degrees(head_rotation(landmarks).mean(axis=0))).max() < 3
