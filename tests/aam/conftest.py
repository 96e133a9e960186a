from types import SimpleNamespace

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from fera_dist.aam import build_model, part_points
from fera_dist.datasets.synthetic import SyntheticSubject, render_frames
from tests.support.aam_trials import register_largest_faces


@pytest.fixture(autouse=True)
def single_blas_thread():
    """One BLAS thread: in small LAPACK calls, more threads spin against other pytest workers."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def face_dataset():
    """Four expressions of each of 40 synthetic subjects. The first 30 are the training set."""
    rng = np.random.default_rng(0)
    intensities = {au: rng.uniform(0, 5, (40, 4)) for au in ("AU01", "AU12", "AU25", "AU43")}
    frames = []
    for subject in range(40):
        subject_intensities = {au: values[subject] for au, values in intensities.items()}
        frames.extend(render_frames(SyntheticSubject(subject), subject_intensities))
    faces, landmarks = register_largest_faces(frames)
    return SimpleNamespace(
        faces=faces,
        landmarks=landmarks,
        intensities={au: values.ravel() for au, values in intensities.items()},
        train=np.s_[:120],
        test=np.s_[120:],
    )


@pytest.fixture(scope="session", params=["mouth", "eyes"])
def model(request, face_dataset):
    """The appearance model of the training set."""
    points = part_points(request.param, face_dataset.landmarks[face_dataset.train])
    with threadpool_limits(1):  # as in the tests, because the thread count changes the rounding
        return build_model(request.param, face_dataset.faces[face_dataset.train], points)


@pytest.fixture(scope="session")
def held_out_faces(face_dataset):
    """The face images of the test set."""
    return face_dataset.faces[face_dataset.test]


@pytest.fixture(scope="session")
def held_out_points(model, face_dataset):
    """The points of `model` on the faces of the test set."""
    return part_points(model.part, face_dataset.landmarks[face_dataset.test])
