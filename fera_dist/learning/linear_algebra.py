"""Small dense linear algebra without BLAS and LAPACK, whose threads would change the rounding."""

import numpy as np

from fera_dist._jit import jit

_PIVOT_TOLERANCE = 1e-7  # relative to the original diagonal entry


def compute_dot(array: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Return ``array @ vector`` for an (..., n) `array` and an (n,) `vector`."""
    return np.einsum("...i,i", array, vector)


def compute_inner(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return ``left @ right.T`` for an (m, k) matrix `left` and an (n, k) matrix `right`."""
    return np.einsum("ik,jk", left, right)


def round_up(value: int, multiple: int) -> int:
    """Return the smallest multiple of `multiple` that is at least `value`."""
    return value + -value % multiple


def sample_evenly(values: np.ndarray, max_count: int) -> np.ndarray:
    """Return at most `max_count` evenly spaced entries of `values`."""
    count = min(len(values), max_count)
    return values[np.arange(count) * len(values) // max(count, 1)]


def center_rows(matrix: np.ndarray) -> np.ndarray:
    """Return `matrix` with the mean of each row subtracted from that row."""
    return matrix - matrix.mean(axis=1, keepdims=True)


def compute_centered_kernel(distances: np.ndarray) -> np.ndarray:
    """Return the centered float64 kernel of points with (n, n) half squared `distances`."""
    return center_rows(center_rows(-distances.astype(float)).T)


def factorize_cholesky(system: np.ndarray) -> np.ndarray:
    """Return ``[R, inv(R.T) @ B]`` for the augmented matrix `system`, which is ``[A, B]``.

    R is the upper triangular Cholesky factor: ``R.T @ R == A``. A may be singular; the row of a
    negligible pivot is set to zero. B may have no columns.
    """
    result = np.array(system, order="C")
    _eliminate_rows(result, _PIVOT_TOLERANCE * system.diagonal())
    return np.triu(result)


@jit
def _eliminate_rows(system: np.ndarray, pivot_thresholds: np.ndarray) -> None:
    """Factorize the upper triangle of `system` in place, skipping pivots <= `pivot_thresholds`."""
    for i in range(len(system)):
        pivot_row = system[i, i:]
        scale = 1 / np.sqrt(pivot_row[0]) if pivot_row[0] > abs(pivot_thresholds[i]) else 0.0
        for k in range(len(pivot_row)):
            pivot_row[k] *= scale
        for j in range(i + 1, len(system)):
            target_row = system[j, j:]
            source_row = system[i, j:]
            factor = system[i, j]
            for k in range(len(target_row)):
                target_row[k] -= factor * source_row[k]
