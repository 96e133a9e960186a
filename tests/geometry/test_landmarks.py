import numpy as np
from scipy.spatial.transform import Rotation

from fera_dist.geometry import EYE_CORNERS, IBUG68, NOSE_BASE, head_rotation

# The eye corners, the nose and the temples, which barely move with expressions.
RIGID_POINTS = [33, 133, 362, 263, 168, 197, 5, 4, 97, 2, 326, 127, 234, 454, 356]


def test_head_rotation_rotated_mesh_returns_intrinsic_xyz_angles():
    mesh = np.random.default_rng(0).normal(size=(1, 468, 3))
    frontal_mesh = mesh[0] @ Rotation.from_euler("XYZ", head_rotation(mesh)[0]).as_matrix()
    angles = np.array([[0, 0, 0], [0.4, -0.7, 0.2], [-0.3, 0.5, -1.0]])
    rotations = Rotation.from_euler("XYZ", angles).as_matrix()
    rotated_meshes = frontal_mesh @ rotations.transpose(0, 2, 1)
    np.testing.assert_allclose(head_rotation(30 * rotated_meshes + 5), angles, atol=1e-9)


def test_ibug68_indices_are_distinct_and_include_rigid_points():
    assert len(set(IBUG68)) == 68
    assert {*RIGID_POINTS, *NOSE_BASE} <= set(IBUG68)
    assert IBUG68[[36, 39, 42, 45]].tolist() == EYE_CORNERS.ravel().tolist()
