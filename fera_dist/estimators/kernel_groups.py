"""The `kernels` parameter of the MKL estimators, which assigns a kernel to groups of columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from fera_dist.errors import InputError, format_unknown_name
from fera_dist.features import Feature
from fera_dist.kernels import KernelName

KernelSpecification = str | Sequence[tuple[str, Any]]


@dataclass(frozen=True, eq=False)
class KernelGroup:
    """One kernel, named by ``feature.kernel``, and the indices of its columns in X."""

    feature: Feature
    columns: np.ndarray

    def extract_samples(self, X: np.ndarray, origin: np.ndarray) -> np.ndarray:
        """Return this group's columns of the (n, d) matrix `X`, as uint16 or float64.

        `origin` has the (d,) training minima of the columns, or 0 where those are positive. It is
        subtracted for an intersection kernel.
        """
        samples = X.take(self.columns, axis=1)
        if self.feature.kernel == "intersection" and samples.size:
            if origin.any():
                # The shift adds a constant to the kernel, which makes it positive definite.
                samples = samples.astype(float) - origin[self.columns]
            # Counts become floats when joined to other columns, but integers are much faster.
            if samples.min() >= 0 and samples.max() < 2**16:
                counts = samples.astype(np.uint16)
                if np.array_equal(counts, samples):
                    return counts
        return samples.astype(float, copy=False)


def parse_kernel_groups(
    kernels: KernelSpecification, column_count: int, column_names: Sequence[str]
) -> list[KernelGroup]:
    """Return the groups for `kernels`: one kernel name, or pairs of a name and its columns.

    X has `column_count` columns. `column_names` is empty unless X is a data frame.
    """
    pairs = [(kernels, slice(None))] if isinstance(kernels, str) else kernels
    is_pair_sequence = isinstance(pairs, list | tuple) and all(
        isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs
    )
    if not (is_pair_sequence and pairs):
        raise InputError(
            f"kernels is {kernels!r}; pass one kernel name, or pairs of a name and its "
            'columns, such as [("intersection", slice(0, 944)), ("rbf", slice(944, None))].'
        )
    groups = []
    for kernel_name, selector in pairs:
        if kernel_name not in get_args(KernelName):
            raise InputError(format_unknown_name("kernel", kernel_name, get_args(KernelName)))
        feature = Feature(kind="columns", kernel=kernel_name)  # type: ignore[arg-type]
        columns = _resolve_columns(selector, column_count, column_names)
        if not len(columns):
            raise InputError(
                f"The {kernel_name} kernel's columns {str(selector)[:80]} are not among the "
                f"{column_count} feature(s) of X; pass a slice, indices, a mask or names."
            )
        groups.append(KernelGroup(feature, columns))
    return groups


def _resolve_columns(selector: Any, column_count: int, column_names: Sequence[str]) -> np.ndarray:
    """Return the column indices that `selector` selects, or an empty array if it is invalid.

    `selector` is a slice, indices or a mask over `column_count` columns, or from `column_names`.
    """
    index_by_name = {name: index for index, name in enumerate(column_names)}
    try:
        if not isinstance(selector, slice):
            entries = np.atleast_1d(selector).tolist()
            selector = [index_by_name.get(entry, entry) for entry in entries]
        return np.arange(column_count)[selector]
    except IndexError, TypeError:
        return np.empty(0, int)
