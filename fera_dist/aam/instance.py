"""Compiled loops that pose an instance of the model on a face and sample the image under it.

The parameters are one vector: the six of the pose, then the appearance in standard deviations.
Sums run in a fixed order, so a face's result depends only on that face.
"""

from typing import NamedTuple

import numpy as np

from fera_dist._jit import jit
from fera_dist.aam.model import POSE_SIZE, AppearanceModel
from fera_dist.aam.newton import pad_matrix

# Added to a patch's variance, so that a constant patch causes no division by zero.
_VARIANCE_EPSILON = 1e-4


class Instance(NamedTuple):
    """A model's arrays for the compiled loops, and the buffers that `evaluate_instance` fills."""

    shape_model: tuple  # mean shape and shape modes
    mesh: tuple  # triangle corners and barycentric weights of the N texture samples
    texture_model: tuple  # mean texture and texture modes
    points: np.ndarray  # (p, 3), from `compute_points`
    point_jacobian: np.ndarray  # (2p, padded parameters), from `compute_points`
    samples: np.ndarray  # (3, N), from `sample_texture`
    residual: np.ndarray  # (N,) sampled minus modelled texture


def create_instance(model: AppearanceModel) -> Instance:
    """Allocate an instance of `model`. It is mutable, so threads must not share it."""
    sample_count, parameter_count = model.inverse_jacobian.shape
    point_count = len(model.mean_shape)
    return Instance(
        shape_model=(model.mean_shape, model.shape_modes),
        mesh=(model.corners, model.weights),
        texture_model=(model.mean_texture, model.texture_modes),
        points=np.zeros((point_count, 3)),
        point_jacobian=pad_matrix(np.zeros((2 * point_count, parameter_count))),
        samples=np.zeros((3, sample_count), np.float32),
        residual=np.zeros(sample_count, np.float32),
    )


@jit
def evaluate_instance(instance: Instance, image: np.ndarray, parameters: np.ndarray) -> float:
    """Update `instance` for `parameters` on `image`, and return its mean squared residual."""
    mean_texture, texture_modes = instance.texture_model
    samples = instance.samples
    residual = instance.residual
    compute_points(instance.shape_model, parameters, instance.points, instance.point_jacobian)
    sample_texture(image, instance.mesh, instance.points, samples)
    for i in range(len(residual)):
        residual[i] = samples[0, i] - mean_texture[i]
    for mode in range(len(texture_modes)):
        coefficient = np.float32(parameters[POSE_SIZE + mode])
        for i in range(len(residual)):
            residual[i] -= coefficient * texture_modes[mode, i]
    sum_of_squares = 0.0
    for i in range(len(residual)):
        sum_of_squares += residual[i] * residual[i]
    return sum_of_squares / len(residual)


@jit
def compute_points(
    shape_model: tuple, parameters: np.ndarray, points: np.ndarray, point_jacobian: np.ndarray
) -> None:
    """Fill `points` (p, 3) with the shape of `shape_model` for `parameters`, in image pixels.

    Rows 2i and 2i + 1 of `point_jacobian` (2p, >= 6 + k) get the derivatives of point i's x and y.
    The shape is rotated by pitch, then yaw, then roll, about the image's x, y and z axes, and is
    projected along z.
    """
    mean, modes = shape_model
    cos_pitch = np.cos(parameters[0])
    cos_yaw = np.cos(parameters[1])
    cos_roll = np.cos(parameters[2])
    sin_pitch = np.sin(parameters[0])
    sin_yaw = np.sin(parameters[1])
    sin_roll = np.sin(parameters[2])
    rotation = (
        (
            cos_roll * cos_yaw,
            cos_roll * sin_yaw * sin_pitch - sin_roll * cos_pitch,
            cos_roll * sin_yaw * cos_pitch + sin_roll * sin_pitch,
        ),
        (
            sin_roll * cos_yaw,
            sin_roll * sin_yaw * sin_pitch + cos_roll * cos_pitch,
            sin_roll * sin_yaw * cos_pitch - cos_roll * sin_pitch,
        ),
        (-sin_yaw, cos_yaw * sin_pitch, cos_yaw * cos_pitch),
    )
    scale = parameters[5]
    for i in range(len(mean)):
        for axis in range(3):
            x_weight, y_weight, z_weight = rotation[axis]
            coordinate = x_weight * mean[i, 0] + y_weight * mean[i, 1] + z_weight * mean[i, 2]
            for mode in range(len(modes)):
                rotated_mode = (
                    x_weight * modes[mode, i, 0]
                    + y_weight * modes[mode, i, 1]
                    + z_weight * modes[mode, i, 2]
                )
                coordinate += parameters[POSE_SIZE + mode] * rotated_mode
                if axis < 2:
                    point_jacobian[2 * i + axis, POSE_SIZE + mode] = scale * rotated_mode
            points[i, axis] = scale * coordinate
        x = points[i, 0]
        y = points[i, 1]
        z = points[i, 2]
        dx_dpitch = sin_roll * cos_yaw * z + sin_yaw * y
        dy_dpitch = -sin_yaw * x - cos_roll * cos_yaw * z
        x_derivatives = (dx_dpitch, cos_roll * z, -y, 1.0, 0.0, x / scale)
        y_derivatives = (dy_dpitch, sin_roll * z, x, 0.0, 1.0, y / scale)
        for j in range(POSE_SIZE):
            point_jacobian[2 * i, j] = x_derivatives[j]
            point_jacobian[2 * i + 1, j] = y_derivatives[j]
        points[i, 0] = x + parameters[3]
        points[i, 1] = y + parameters[4]


@jit
def sample_texture(image: np.ndarray, mesh: tuple, points: np.ndarray, out: np.ndarray) -> tuple:
    """Fill `out` (3, N) with the shape-free texture of `image` and its x and y gradients.

    `mesh` holds the samples' triangle corners, which index `points`, and barycentric weights.
    Interpolation is bilinear, and the image's edge is repeated outside it. The texture is
    standardized to mean 0 and standard deviation 1. Returns its original mean and deviation.
    """
    corners, weights = mesh
    max_x = image.shape[1] - 1.001
    max_y = image.shape[0] - 1.001
    total = 0.0
    sum_of_squares = 0.0
    for i in range(len(corners)):
        x = 0.0
        y = 0.0
        for corner in range(3):
            x += weights[i, corner] * points[corners[i, corner], 0]
            y += weights[i, corner] * points[corners[i, corner], 1]
        # These comparisons also map NaN to a coordinate inside the image.
        clamped_x = min(x, max_x) if x > 0 else 0.0
        clamped_y = min(y, max_y) if y > 0 else 0.0
        top = np.uint32(clamped_y)
        left = np.uint32(clamped_x)
        bottom = np.uint32(top + 1)
        right = np.uint32(left + 1)
        top_gradient = image[top, right] - image[top, left]
        bottom_gradient = image[bottom, right] - image[bottom, left]
        top_value = image[top, left] + (clamped_x - left) * top_gradient
        bottom_value = image[bottom, left] + (clamped_x - left) * bottom_gradient
        y_gradient = bottom_value - top_value
        value = top_value + (clamped_y - top) * y_gradient
        out[0, i] = value
        if clamped_x == x:
            out[1, i] = top_gradient + (clamped_y - top) * (bottom_gradient - top_gradient)
        else:
            out[1, i] = 0.0
        out[2, i] = y_gradient if clamped_y == y else 0.0
        total += value
        sum_of_squares += value * value
    mean = total / len(corners)
    deviation = np.sqrt(sum_of_squares / len(corners) - mean * mean + _VARIANCE_EPSILON)
    gain = np.float32(1 / deviation)
    offset = np.float32(mean)
    for i in range(len(corners)):
        out[0, i] = (out[0, i] - offset) * gain
        out[1, i] *= gain
        out[2, i] *= gain
    return mean, deviation
