"""The four descriptors of Almaev and Valstar (2013) and their kernel, as functions of arrays.

For a Dask array they return a lazy Dask array with the same values. Dask is imported only then.
"""

from typing import Any

import fera_dist.kernels as kernels
from fera_dist.descriptors import Bank, Bins, Descriptor, compute_histograms

_DEFAULT_BANK = Bank()


def lbp(frames: Any, *, grid: int = 4, bins: Bins = "uniform") -> Any:
    """Compute histograms of local binary patterns (LBP) for the (T, H, W) uint8 `frames`.

    Each frame is divided into `grid` x `grid` blocks, and `bins` selects the mapping from patterns
    to histogram bins. Returns (T, grid x grid x bins) counts.

    >>> import numpy as np
    >>> lbp(np.zeros((2, 128, 128), np.uint8)).shape
    (2, 944)
    """
    return _compute_descriptor(frames, Descriptor(None, 1, grid, bins))


def lbp_top(
    frames: Any, *, grid: int = 4, bins: Bins = "uniform", window: int = 5, stride: int = 1
) -> Any:
    """Compute LBP histograms in the planes XY, XT and YT of the (T, H, W) uint8 `frames`.

    Returns (T, 3 x grid x grid x bins) counts; `grid` and `bins` are as in `lbp`. Row t covers
    `window` frames, `stride` apart, centered on frame t. Near either end of `frames` it covers the
    nearest complete window.

    >>> import numpy as np
    >>> lbp_top(np.zeros((6, 128, 128), np.uint8)).shape
    (6, 2832)
    """
    return _compute_descriptor(frames, Descriptor(None, window, grid, bins), stride=stride)


def lgbp(frames: Any, *, grid: int = 4, bins: Bins = "uniform", bank: Bank = _DEFAULT_BANK) -> Any:
    """Compute LBP histograms of the Gabor magnitudes of the (T, H, W) uint8 `frames`.

    `bank` defines the Gabor filters; `grid` and `bins` are as in `lbp`. Returns
    (T, filters x grid x grid x bins) counts.

    >>> import numpy as np
    >>> lgbp(np.zeros((1, 128, 128), np.uint8)).shape
    (1, 16992)
    """
    return _compute_descriptor(frames, Descriptor(bank, 1, grid, bins))


def lgbp_top(
    frames: Any,
    *,
    grid: int = 4,
    bins: Bins = "uniform",
    window: int = 5,
    stride: int = 1,
    bank: Bank = _DEFAULT_BANK,
) -> Any:
    """Compute LBP-TOP histograms of the Gabor magnitudes of the (T, H, W) uint8 `frames`.

    `bank` defines the Gabor filters; `grid`, `bins`, `window` and `stride` are as in `lbp_top`.
    Returns (T, D) counts, ordered by plane, filter, block row, block column and bin.

    >>> import numpy as np
    >>> lgbp_top(np.zeros((6, 128, 128), np.uint8)).shape
    (6, 50976)
    """
    return _compute_descriptor(frames, Descriptor(bank, window, grid, bins), stride=stride)


def intersection_kernel(X: Any, Y: Any = None) -> Any:
    """Compute the histogram intersection kernel, ``sum(min(x, y))``, between rows of `X` and `Y`.

    `X` is (n, d), and `Y` is (m, d) and defaults to `X`. Returns (n, m) float64, which is exact for
    integer input. This is equation 14 of Senechal et al. (2012).

    >>> intersection_kernel([[3, 0, 2]], [[1, 1, 1], [3, 3, 3]]).tolist()
    [[2.0, 5.0]]
    """
    if not (_is_dask_collection(X) or _is_dask_collection(Y)):
        return kernels.intersection_kernel(X, Y)
    from fera_dist.execution.lazy_arrays import compute_intersection_lazily

    return compute_intersection_lazily(X, Y)


def _compute_descriptor(frames: Any, descriptor: Descriptor, stride: int = 1) -> Any:
    """Return the histograms of `descriptor` at `stride`, lazily if `frames` is a Dask array."""
    if not _is_dask_collection(frames):
        return compute_histograms(frames, descriptor, stride=stride)
    from fera_dist.execution.lazy_arrays import compute_histograms_lazily

    return compute_histograms_lazily(frames, descriptor, stride)


def _is_dask_collection(array: Any) -> bool:
    """Return whether `array` implements Dask's collection protocol, without importing Dask."""
    return hasattr(array, "__dask_graph__") and array.__dask_graph__() is not None
