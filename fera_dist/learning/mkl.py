"""`solve_mkl`: multiple-kernel classification on the caller's matrices, with input validation."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from fera_dist.errors import InputError
from fera_dist.learning.dual import Dual, Solution
from fera_dist.learning.kernel_stack import KernelStack
from fera_dist.learning.solvers import solve


def solve_mkl(
    kernels: ArrayLike,
    y: ArrayLike,
    C: float = 1.0,
    solver: str = "level",
    tol: float = 1e-3,
    class_weight: str | Mapping[int, float] | None = None,
) -> Solution:
    """Learn an SVM together with the convex combination of `kernels` that maximizes its margin.

    `kernels` is (M, n, n), each symmetric and positive semi-definite. They are not normalized, so
    give them comparable scales. `y` has the (n,) labels in {-1, 1}, and `C` is the cost of a margin
    error. `solver` is "level", "qcqp" or "simplemkl", and stops at a relative duality gap of `tol`.
    `class_weight` multiplies C: "balanced", or a factor for each label. This is equation 12 of
    Senechal et al. (2012).

    >>> signal, noise = np.array([[-2.0, -1, 1, 2], [1, -1, -1, 1]])
    >>> kernels = [np.outer(signal, signal), np.outer(noise, noise)]
    >>> solve_mkl(kernels, [-1, -1, 1, 1]).weights.round(2).tolist()
    [1.0, 0.0]
    """
    is_balanced = isinstance(class_weight, str) and class_weight == "balanced"
    dual = Dual.classification(y, C, balanced=is_balanced)
    if class_weight is not None and not is_balanced:
        dual = replace(dual, upper=dual.upper * _compute_sample_weights(class_weight, dual.sign))
    stack = KernelStack(_convert_kernels(kernels))
    sample_count = len(dual.rows)
    if stack.row_count != sample_count:
        raise InputError(
            f"The kernels have {stack.row_count} rows and y has {sample_count}; "
            "pass one label per row."
        )
    probe_vector = 1 + np.random.default_rng(0).random(sample_count)
    for index, matrix in enumerate(stack.matrices):
        _validate_kernel_values(index, matrix, probe_vector.astype(matrix.dtype))
    return solve(stack.matrices, dual, solver=solver, tol=tol)


def _compute_sample_weights(class_weight: object, labels: np.ndarray) -> np.ndarray:
    """Return the factor in `class_weight` for each of `labels`. An omitted class has factor 1."""
    if not (
        isinstance(class_weight, Mapping)
        and set(class_weight) <= {-1, 1}
        and all(0 < factor < np.inf for factor in class_weight.values())
    ):
        raise InputError(
            f"class_weight is {class_weight!r}; pass None, 'balanced', or factors above 0 "
            "such as {-1: 1, 1: 5}."
        )
    factors = np.array([class_weight.get(-1, 1), class_weight.get(1, 1)])
    return factors[(labels > 0).astype(int)]


def _convert_kernels(kernels: ArrayLike) -> list[np.ndarray]:
    """Return `kernels` as C-contiguous arrays: float32 if they are, and otherwise float64."""
    matrices = []
    try:
        for kernel in kernels:  # type: ignore[union-attr]
            matrix = np.asarray(kernel)
            dtype = np.float32 if matrix.dtype == np.float32 else np.float64
            matrices.append(np.asarray(matrix, dtype, order="C"))
    except (TypeError, ValueError) as error:
        raise InputError(f"The kernels must be numbers of shape (M, n, n): {error}.") from None
    return matrices


def _validate_kernel_values(index: int, matrix: np.ndarray, probe_vector: np.ndarray) -> None:
    """Raise InputError if kernel `index`, `matrix`, is non-finite, asymmetric or found indefinite.

    Multiplying by the positive `probe_vector` from both sides tests every entry without a copy.
    """
    right_product = np.einsum("ij,j", matrix, probe_vector)
    left_product = np.einsum("ij,i", matrix, probe_vector)
    if not np.isfinite(right_product).all():
        raise InputError(f"Kernel {index} contains NaN or infinity; check its features.")
    diagonal = matrix.diagonal()
    max_diagonal = abs(diagonal).max()
    has_negative_diagonal = diagonal.min() < -1e-6 * max_diagonal
    # No entry of a positive semi-definite matrix exceeds its largest diagonal entry.
    exceeds_diagonal = abs(right_product).max() > 1.001 * max_diagonal * probe_vector.sum()
    if has_negative_diagonal or exceeds_diagonal:
        raise InputError(
            f"Kernel {index} is not positive semi-definite; pass similarities, not distances."
        )
    if abs(right_product - left_product).max() > 1e-5 * max_diagonal * len(matrix):
        raise InputError(
            f"Kernel {index} is not symmetric; pass the kernel between the training samples and "
            "themselves."
        )
