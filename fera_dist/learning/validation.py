"""Validation of the vectors that callers pass to the solvers."""

import numpy as np
from numpy.typing import ArrayLike

from fera_dist.errors import InputError


def validate_vector(values: ArrayLike, name: str) -> np.ndarray:
    """Return a float64 copy of `values`, which must be a non-empty vector of finite numbers.

    `name` is the parameter name that error messages use.
    """
    try:
        vector = np.array(values, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must contain numbers: {error}.") from None
    if vector.ndim != 1 or not vector.size:
        raise InputError(f"{name} has shape {vector.shape}; pass one number per sample.")
    if not np.isfinite(vector).all():
        raise InputError(f"{name} contains NaN or infinity; remove those samples.")
    return vector


def validate_row_indices(rows: ArrayLike) -> np.ndarray:
    """Return `rows` as an intp array. It must be a vector of non-negative integers, or empty."""
    rows = np.asarray(rows)
    if rows.ndim != 1 or (rows.size and (rows.dtype.kind not in "iu" or rows.min() < 0)):
        raise InputError(
            "rows must be a list of row indices from 0; for a mask, use numpy.flatnonzero."
        )
    return rows.astype(np.intp)
