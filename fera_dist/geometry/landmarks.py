"""Landmark indices of MediaPipe's face mesh, and the head rotation derived from the mesh.

Left and right refer to the image. In an index array with two rows, the left side comes first.
"""

import numpy as np

MESH_POINTS = 468

_JAW = [127, 234, 93, 132, 58, 172, 150, 176, 152, 400, 379, 397, 288, 361, 323, 454, 356]
_NOSE = [168, 197, 5, 4, 98, 97, 2, 326, 327]
_EYES = [33, 160, 158, 133, 153, 144, 362, 385, 387, 263, 373, 380]

BROWS = np.array([[70, 63, 105, 66, 107], [336, 296, 334, 293, 300]])
EYE_CORNERS = np.array([[33, 133], [362, 263]])
NOSE_BASE = np.array([97, 2, 326])
#: Clockwise from the left corner.
OUTER_LIPS = np.array([61, 39, 37, 0, 267, 269, 291, 405, 314, 17, 84, 181])
INNER_LIPS = np.array([78, 82, 13, 312, 308, 317, 14, 87])

#: The mesh indices that correspond best to the 68 landmarks of iBUG 300-W and OpenFace, in order.
IBUG68 = np.concatenate([_JAW, BROWS.ravel(), _NOSE, _EYES, OUTER_LIPS, INNER_LIPS])
#: For each of those 68 landmarks, the index (0 to 67) of its mirror image.
IBUG68_MIRROR = np.r_[
    16:-1:-1, 26:16:-1, 27:31, 35:30:-1,  # jaw, brows and nose
    45:41:-1, 47, 46, 39:35:-1, 41, 40,  # eyes
    54:47:-1, 59:54:-1, 64:59:-1, 67:64:-1,  # lips
]  # fmt: skip

# (start, end) landmarks of the head's axes: left to right, and forehead to the base of the nose.
_HORIZONTAL_PAIRS = np.array([[33, 263], [133, 362], [127, 356], [234, 454]])
_VERTICAL_PAIRS = np.array([[10, 2], [109, 97], [338, 326]])
# The mean pitch of the vertical pairs in the frontal portraits of the Face Research Lab London Set.
_FRONTAL_PITCH_RADIANS = -0.144


def head_rotation(landmarks: np.ndarray) -> np.ndarray:
    """Return the (..., 3) pitch, yaw and roll, in radians, of the meshes `landmarks` (..., 468, 3).

    As in OpenFace 2, the rotation is ``Rx(pitch) Ry(yaw) Rz(roll)`` in camera coordinates. Positive
    angles look down, turn to the image's left and tilt clockwise. Zero faces the camera.
    The angles are NaN without a complete 3D mesh.

    >>> head_rotation(np.full((1, MESH_POINTS, 3), np.nan)).tolist()
    [[nan, nan, nan]]
    """
    horizontal = _sum_pair_vectors(landmarks, _HORIZONTAL_PAIRS)
    vertical = _sum_pair_vectors(landmarks, _VERTICAL_PAIRS)

    # Gram-Schmidt orthonormalization.
    x_axis = _normalize_vectors(horizontal)
    projection = x_axis * (vertical * x_axis).sum(axis=-1, keepdims=True)
    tilted_y_axis = _normalize_vectors(vertical - projection)
    tilted_z_axis = np.cross(x_axis, tilted_y_axis)

    # Rotate about the x axis so that a frontal face has zero pitch.
    cosine = np.cos(_FRONTAL_PITCH_RADIANS)
    sine = np.sin(_FRONTAL_PITCH_RADIANS)
    y_axis = cosine * tilted_y_axis - sine * tilted_z_axis
    z_axis = sine * tilted_y_axis + cosine * tilted_z_axis

    pitch = np.arctan2(-z_axis[..., 1], z_axis[..., 2])
    yaw = np.arcsin(z_axis[..., 0].clip(-1, 1))
    roll = np.arctan2(-y_axis[..., 0], x_axis[..., 0])
    return np.stack([pitch, yaw, roll], axis=-1)


def _sum_pair_vectors(landmarks: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Sum the vectors from start to end over the (start, end) indices in `pairs`, in float64."""
    vectors = landmarks[..., pairs[:, 1], :] - landmarks[..., pairs[:, 0], :]
    return vectors.sum(axis=-2, dtype=float)


def _normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    """Scale `vectors` to unit length along the last axis. A zero vector becomes NaN."""
    with np.errstate(invalid="ignore"):
        return vectors / np.sqrt((vectors * vectors).sum(axis=-1, keepdims=True))
