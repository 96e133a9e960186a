"""The four kernel functions, each derived from pairwise sums of minima or of products."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import numpy.typing as npt

from fera_dist._jit import jit
from fera_dist.errors import InputError
from fera_dist.kernels.packing import BaseOperation
from fera_dist.kernels.panels import compute_pairwise

KernelName = Literal["intersection", "rbf", "linear", "polynomial"]


def get_base_operation(name: KernelName) -> BaseOperation:
    """Return the pairwise sum from which the kernel `name` is computed."""
    return "intersection" if name == "intersection" else "dot"


def compute_squared_norms(rows: np.ndarray) -> np.ndarray:
    """Return the (n,) float64 squared Euclidean norms of `rows` (n, d)."""
    return np.einsum("ij,ij->i", rows, rows, dtype=np.float64)


@dataclass(frozen=True)
class Kernel:
    """A kernel function, expressed in terms of the pairwise sums of its base operation.

    ``rbf`` is ``exp(-gamma * |x - y|^2)`` and ``polynomial`` is ``(gamma * x.y + 1) ** degree``;
    ``linear`` and ``intersection`` are the sums themselves.
    """

    name: KernelName
    gamma: float = 1.0
    degree: int = 1

    def evaluate(self, sums: np.ndarray, x_norms: np.ndarray, y_norms: np.ndarray) -> np.ndarray:
        """Return the (n, m) kernel values for the pairwise `sums` (n, m).

        `x_norms` (n,) and `y_norms` (m,) are the squared norms of the two sets of samples.
        """
        if self.name == "rbf":
            exponents = np.empty(sums.shape)
            _compute_rbf_exponents(sums, x_norms, y_norms, self.gamma, exponents)
            return np.exp(exponents, out=exponents)
        if self.name == "polynomial":
            return (self.gamma * sums + 1) ** self.degree
        return sums


@jit
def _compute_rbf_exponents(
    sums: np.ndarray, x_norms: np.ndarray, y_norms: np.ndarray, gamma: float, out: np.ndarray
) -> None:
    """Fill `out` with ``-gamma * |x - y|^2``, from the dot products `sums` and squared norms."""
    for i, x_norm in enumerate(x_norms):
        for j in range(len(y_norms)):
            exponent = (2 * sums[i, j] - (x_norm + y_norms[j])) * gamma
            out[i, j] = 0 if exponent > 0 else exponent  # rounding can make it positive


def intersection_kernel(X: npt.ArrayLike, Y: npt.ArrayLike | None = None) -> np.ndarray:
    """Compute the histogram intersection kernel ``sum(min(x, y))`` of `X` (n, d) and `Y` (m, d).

    This is equation 14 of Senechal et al. 2012. `Y` defaults to `X`. The result is (n, m) float64,
    and exact for integer input.

    >>> intersection_kernel([[3, 0, 2], [1, 1, 1]]).tolist()
    [[5.0, 2.0], [2.0, 3.0]]
    """
    arrays = [np.asarray(X)]
    if Y is not None:
        arrays.append(np.asarray(Y))
    if any(array.ndim != 2 or array.shape[1] != arrays[0].shape[1] for array in arrays):
        shapes = " and ".join(str(array.shape) for array in arrays)
        raise InputError(f"Cannot compare samples of shape {shapes}; pass (n, d) and (m, d).")
    dtype = _select_compute_dtype(arrays)
    x = np.ascontiguousarray(arrays[0], dtype)
    y = None if Y is None else np.ascontiguousarray(arrays[1], dtype)
    return np.ascontiguousarray(compute_pairwise(x, y, "intersection"))


def _select_compute_dtype(arrays: list[np.ndarray]) -> np.dtype:
    """Return the fastest of uint16, float32 and float64 that preserves the values of `arrays`."""
    dtype = np.result_type(*arrays)
    if dtype.kind not in "buif":
        raise InputError(f"Samples have dtype {dtype}; pass real numbers.")
    if np.can_cast(dtype, np.uint16):
        return np.dtype(np.uint16)
    min_value = np.array([array.min(initial=0) for array in arrays], float).min()
    max_value = np.array([array.max(initial=0) for array in arrays], float).max()
    if not np.isfinite([min_value, max_value]).all():
        raise InputError("Samples contain NaN or infinity; remove those samples.")
    # Counts often arrive as floats, from scikit-learn or a table, and compare faster as uint16.
    if min_value >= 0 and max_value < 2**16 and all(map(_is_integer_valued, arrays)):
        return np.dtype(np.uint16)
    if dtype.kind == "f":
        return np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    if max(-min_value, max_value) * arrays[0].shape[1] >= 2**53:
        raise InputError("Sums of these integers could exceed 2**53 and be inexact; pass floats.")
    return np.dtype(np.float64)


def _is_integer_valued(array: np.ndarray) -> bool:
    """Return whether every value of `array` is an integer, checking one chunk at a time."""
    if array.dtype.kind != "f":
        return True
    return all((np.rint(chunk) == chunk).all() for chunk in np.array_split(array, 64))
