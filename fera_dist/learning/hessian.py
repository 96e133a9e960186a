"""The Hessian of the SVM optimum in the kernel weights (Chapelle and Rakotomamonjy 2008).

While the set of free coefficients is unchanged, the Hessian is ``Q.T @ inv(K) @ Q``. K is the
combined kernel, and Q has the product of each kernel with the coefficients. Both are restricted to
the free variables, and centered because the sum of the coefficients is constant.
"""

import numpy as np

from fera_dist._jit import jit
from fera_dist.learning.kernel_stack import compute_distance_matrix
from fera_dist.learning.linear_algebra import (
    center_rows,
    compute_centered_kernel,
    compute_inner,
    factorize_cholesky,
    sample_evenly,
)
from fera_dist.learning.svm import SVMSolution, SVMSolver

_RIDGE = 1e-3
_CG_ITERATIONS = 16
# Conjugate gradients (CG) is cheaper than factorization for few directions and many variables.
_MAX_CG_DIRECTIONS = 8
_CG_VARIABLE_THRESHOLD = 160
_MAX_CG_VARIABLES = 2048
_MAX_CHOLESKY_VARIABLES = 640


def compute_hessian(
    svm_solver: SVMSolver, solution: SVMSolution, products: np.ndarray
) -> np.ndarray:
    """Return the (k, k) Hessian of the optimum of `svm_solver` at `solution`, along k directions.

    `products` is (k, variables): the kernel products of each direction in weight space. A large
    set of free variables is subsampled, which preserves the shape of the Hessian but only
    approximates its scale.
    """
    coef = solution.point.coef
    direction_count = len(products)
    has_few_directions = direction_count <= _MAX_CG_DIRECTIONS
    is_free = (coef > svm_solver.lower_bounds) & (coef < svm_solver.upper_bounds)
    free_indices = np.flatnonzero(is_free)
    max_variables = _MAX_CG_VARIABLES if has_few_directions else _MAX_CHOLESKY_VARIABLES
    subset = sample_evenly(free_indices, max_variables)
    subset_size = len(subset)
    if subset_size < 2:
        return np.zeros((direction_count, direction_count))

    distances = compute_distance_matrix(svm_solver.combine_kernels(solution.weights, subset))
    # Where K is nearly singular a coefficient soon reaches its bound, which limits the curvature.
    ridge = _RIDGE * svm_solver.target_scale / svm_solver.dual.upper[subset]
    distances[np.diag_indices(subset_size)] -= ridge
    right_sides = center_rows(products[:, subset])
    if has_few_directions and subset_size > _CG_VARIABLE_THRESHOLD:
        # Project the system onto the span of the approximate solutions.
        basis, basis_products = _solve_conjugate_gradients(distances, right_sides)
        kernel = compute_inner(basis, basis_products)
        right_sides = compute_inner(right_sides, basis)
    else:
        kernel = compute_centered_kernel(distances)
    factorized = factorize_cholesky(np.hstack([kernel, right_sides.T]))
    hessian_factor = factorized[:, len(kernel) :].T
    return compute_inner(hessian_factor, hessian_factor) * len(free_indices) / subset_size


def _solve_conjugate_gradients(
    distances: np.ndarray, right_sides: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return approximate solutions X of ``X @ K = right_sides``, and ``X @ K``.

    K is the centered kernel of the (n, n) half squared `distances`, and `right_sides` is (k, n).
    """
    solutions = np.zeros_like(right_sides)
    residuals = right_sides
    directions = right_sides
    squared_norms = _compute_row_dots(residuals, residuals)
    for _ in range(_CG_ITERATIONS):
        distance_products = np.zeros(right_sides.shape, np.float32)
        _accumulate_product(directions.astype(np.float32, order="C"), distances, distance_products)
        kernel_products = center_rows(-distance_products.astype(float))
        steps = _divide_or_zero(squared_norms, _compute_row_dots(directions, kernel_products))
        solutions = solutions + steps * directions
        residuals = residuals - steps * kernel_products
        new_squared_norms = _compute_row_dots(residuals, residuals)
        directions = residuals + _divide_or_zero(new_squared_norms, squared_norms) * directions
        squared_norms = new_squared_norms
    return solutions, right_sides - residuals


def _compute_row_dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the (k, 1) dot products of the corresponding rows of `left` and `right`."""
    return (left * right).sum(axis=1, keepdims=True)


def _divide_or_zero(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Return ``numerator / denominator``, or 0 where `denominator` is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.inf)


@jit
def _accumulate_product(vectors: np.ndarray, matrix: np.ndarray, result: np.ndarray) -> None:
    """Add ``vectors @ matrix`` to `result`, reading each row of `matrix` once."""
    for i in range(len(matrix)):
        for k in range(len(vectors)):
            factor = vectors[k, i]
            matrix_row = matrix[i]
            result_row = result[k]
            for j in range(len(matrix_row)):
                result_row[j] += factor * matrix_row[j]
