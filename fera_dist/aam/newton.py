"""Compiled linear algebra for a damped Gauss-Newton step.

A Jacobian has a row per residual and a column per parameter, and is padded to whole vectors. Its
last column holds the residuals, so its Gram matrix contains both the Hessian and the gradient.
"""

import numpy as np

from fera_dist._jit import jit
from fera_dist._jit.vectors import (
    VECTOR_BYTES,
    allocate_aligned,
    broadcast_scalar,
    load_vector,
    store_vector,
)

LANES = VECTOR_BYTES // 4


def pad_matrix(matrix: np.ndarray) -> np.ndarray:
    """Return an aligned float32 copy of `matrix`, with at least one zero column of padding."""
    row_count, column_count = matrix.shape
    padded = allocate_aligned((row_count, (column_count // LANES + 1) * LANES), np.float32)
    padded[:, :column_count] = matrix
    return padded


@jit
def sum_weighted_rows(matrix: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return ``weights @ matrix`` for a padded `matrix`."""
    row_count, width = matrix.shape
    out = np.empty(width, np.float32)
    for j in range(0, width, LANES):
        total = broadcast_scalar(np.float32(0))
        for i in range(row_count):
            total = total + load_vector(matrix, i * width + j) * broadcast_scalar(weights[i])
        store_vector(out, j, total)
    return out


@jit
def compute_gram_matrix(jacobian: np.ndarray, out: np.ndarray) -> None:
    """Fill the lower triangle of `out` with ``jacobian.T @ jacobian``, four rows at a time."""
    row_count, width = jacobian.shape
    for i in range(0, width, 4):
        for j in range(0, i + 1, LANES):
            sum0 = sum1 = sum2 = sum3 = broadcast_scalar(np.float32(0))
            for k in range(row_count):
                values = load_vector(jacobian, k * width + j)
                sum0 = sum0 + values * broadcast_scalar(jacobian[k, i])
                sum1 = sum1 + values * broadcast_scalar(jacobian[k, i + 1])
                sum2 = sum2 + values * broadcast_scalar(jacobian[k, i + 2])
                sum3 = sum3 + values * broadcast_scalar(jacobian[k, i + 3])
            store_vector(out, i * width + j, sum0)
            store_vector(out, (i + 1) * width + j, sum1)
            store_vector(out, (i + 2) * width + j, sum2)
            store_vector(out, (i + 3) * width + j, sum3)


@jit
def solve_damped_step(gram: np.ndarray, damping: np.ndarray, damping_scale: float) -> np.ndarray:
    """Solve ``(H + damping_scale * diag(damping)) step = -g`` by Cholesky decomposition.

    `gram`, from `compute_gram_matrix`, holds the Hessian H and, in its last row, the gradient g.
    """
    size = len(damping)
    factor = np.empty((size + 1, size))
    # Factorizing the gradient as an extra row performs the forward substitution.
    for i in range(size + 1):
        row = gram[i if i < size else len(gram) - 1]
        for j in range(min(i + 1, size)):
            value = np.float64(row[j])
            for k in range(j):
                value -= factor[i, k] * factor[j, k]
            if i == j:
                factor[i, i] = np.sqrt(max(value, 0.0) + damping_scale * damping[i])
            else:
                factor[i, j] = value / factor[j, j]
    # Back substitution.
    step = np.empty(size)
    for i in range(size - 1, -1, -1):
        value = -factor[size, i]
        for k in range(i + 1, size):
            value -= factor[k, i] * step[k]
        step[i] = value / factor[i, i]
    return step


@jit
def compute_residual_jacobian(
    mesh: tuple,
    point_jacobian: np.ndarray,
    samples: np.ndarray,
    texture_jacobian: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out` with the Jacobian of the sampled minus the modelled texture, on the current face.

    `mesh`, `point_jacobian` and `samples` are those of an evaluated `Instance`. `texture_jacobian`
    holds the derivatives of the modelled texture, in the layout of `out`.
    """
    corners, weights = mesh
    sample_count, width = out.shape
    zero = broadcast_scalar(np.float32(0))
    inverse_count = broadcast_scalar(np.float32(1 / sample_count))
    for j in range(0, width, LANES):
        mean_derivative = contrast_derivative = zero
        for i in range(sample_count):
            dx = dy = zero
            for corner in range(3):
                weight = broadcast_scalar(weights[i, corner])
                x_index = 2 * np.intp(corners[i, corner]) * width + j
                dx = dx + weight * load_vector(point_jacobian, x_index)
                dy = dy + weight * load_vector(point_jacobian, x_index + width)
            derivative = dx * broadcast_scalar(samples[1, i]) + dy * broadcast_scalar(samples[2, i])
            store_vector(out, i * width + j, derivative)
            mean_derivative = mean_derivative + derivative
            contrast_derivative = contrast_derivative + derivative * broadcast_scalar(samples[0, i])
        # Standardizing the texture cancels any change in its mean or its contrast.
        mean_derivative = mean_derivative * inverse_count
        contrast_derivative = contrast_derivative * inverse_count
        for i in range(sample_count):
            index = i * width + j
            contrast_term = contrast_derivative * broadcast_scalar(samples[0, i])
            derivative = load_vector(out, index) - mean_derivative - contrast_term
            store_vector(out, index, derivative - load_vector(texture_jacobian, index))
