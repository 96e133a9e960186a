"""The invariances of the `expression` feature, on the landmarks of a real face."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation
from skimage.data import astronaut

from fera_dist.faces import find_faces
from fera_dist.features import make_feature
from fera_dist.geometry import BROWS, IBUG68, IBUG68_MIRROR

FEATURE = make_feature("expression")


@pytest.fixture(scope="module")
def mesh():
    return find_faces(astronaut())[0].landmarks


def extract_samples(meshes):
    faces = SimpleNamespace(landmarks=np.array(meshes, np.float32))
    return FEATURE.extract(faces, np.arange(len(meshes)), 1)


def test_ibug68_mirror_flipped_photo_matches_nearest_points(mesh):
    flipped_mesh = find_faces(astronaut()[:, ::-1])[0].landmarks
    unflipped_points = flipped_mesh[IBUG68, :2] * (-1, 1) + (511, 0)
    distances = cdist(mesh[IBUG68, :2], unflipped_points, "sqeuclidean")
    _, mirror_indices = linear_sum_assignment(distances)
    assert mirror_indices.tolist() == IBUG68_MIRROR.tolist()


def test_expression_raised_brow_is_detected_regardless_of_side_pose_and_jaw(mesh):
    noise = np.random.default_rng(0).normal(size=(200, 468, 3))
    transform = FEATURE.fit(extract_samples(mesh + noise))
    wide_jaw = mesh.copy()
    wide_jaw[IBUG68[:17], 0] *= 1.2
    raised_brow = mesh.copy()
    raised_brow[BROWS[0], 1] -= 5
    mirrored = raised_brow.copy()
    mirrored[IBUG68] = raised_brow[IBUG68[IBUG68_MIRROR]] * (-1, 1, 1)
    rotated = 2 * Rotation.from_rotvec([0.2, -0.4, 0.1]).apply(raised_brow) + 30

    meshes = [mesh, wide_jaw, raised_brow, mirrored, rotated]
    samples = FEATURE.apply_transform(transform, extract_samples(meshes))

    brow_effect = np.linalg.norm(samples[2] - samples[0])
    assert brow_effect > np.linalg.norm(samples[0]) > 0
    assert_allclose(samples[[1, 3, 4]], samples[[0, 2, 2]], atol=1e-3 * brow_effect)
