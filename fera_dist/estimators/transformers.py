"""The descriptors as scikit-learn transformers.

Cross-validation shuffles and splits samples, so each sample contains everything that its features
depend on: one image, or one window of frames.
"""

from itertools import product
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from fera_dist.descriptors import (
    PLANES,
    Bank,
    Bins,
    Descriptor,
    compute_histograms,
    get_window_frames,
)
from fera_dist.errors import InputError

_MIN_TEMPORAL_WINDOW = 3


def windows(frames: Any, window: int = 5, stride: int = 1) -> np.ndarray:
    """Return the (T, window, H, W) temporal windows of the (T, H, W) consecutive `frames`.

    Each has `window` frames, `stride` apart. These are the samples of `LBPTOP` and `LGBPTOP`, and
    the windows that `lgbp_top` uses.

    >>> windows(np.zeros((9, 32, 32), np.uint8)).shape
    (9, 5, 32, 32)
    """
    if window < 1 or window % 2 == 0 or stride < 1:
        raise InputError(
            f"window is {window} and stride is {stride}; window must be odd, and both at least 1."
        )
    frames = np.asarray(frames)
    return frames[get_window_frames(np.arange(len(frames)), len(frames), window, stride)]


class _HistogramTransformer(TransformerMixin, BaseEstimator):
    """Block histograms, with `grid` and `bins` as in `lbp`. `transform` works without `fit`."""

    _is_temporal = False

    def __init__(self, grid: int = 4, bins: Bins = "uniform") -> None:
        self.grid = grid
        self.bins = bins

    def fit(self, X: Any, y: Any = None) -> Self:
        """Validate the parameters and the samples `X`. Nothing is learned, and `y` is ignored."""
        samples = self._validate_samples(validate_data(self, X, allow_nd=True, reset=True))
        # Computing no output rows still validates the parameters against the image size.
        self._compute_features(samples, output_count=0)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return the (n, D) histogram counts of `X`, n samples of grey levels from 0 to 255."""
        samples = self._validate_samples(validate_data(self, X, allow_nd=True, reset=False))
        return self._compute_features(samples, output_count=len(samples))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return names such as ``XT_filter3_row1_column2_bin17``. `input_features` is ignored."""
        descriptor = self._build_descriptor(_MIN_TEMPORAL_WINDOW if self._is_temporal else 1)
        names = [
            f"{PLANES[plane]}_filter{filter_index}_row{row}_column{column}_bin{bin_index}"
            for plane, filter_index, row, column, bin_index in product(*map(range, descriptor.axes))
        ]
        return np.array(names, object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = not self._is_temporal
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _build_descriptor(self, window: int) -> Descriptor:
        """Return this transformer's descriptor for samples of `window` frames."""
        return Descriptor(None, window, self.grid, self.bins)

    def _compute_features(self, samples: np.ndarray, output_count: int) -> np.ndarray:
        """Return the histograms of the first `output_count` of the (n, window, H, W) `samples`."""
        window = samples.shape[1]
        frames = samples.reshape(-1, *samples.shape[2:])
        center_indices = np.arange(output_count) * window + window // 2
        return compute_histograms(frames, self._build_descriptor(window), center_indices)

    def _validate_samples(self, X: np.ndarray) -> np.ndarray:
        """Check the shape and values of `X`, and return it as (n, window, H, W) uint8."""
        if self._is_temporal:
            has_valid_shape = X.ndim == 4 and X.shape[1] >= _MIN_TEMPORAL_WINDOW
            expected_shape = (
                f"(samples, {_MIN_TEMPORAL_WINDOW} or more frames, height, width), "
                "as fera_dist.windows returns"
            )
        else:
            has_valid_shape = X.ndim == 3
            expected_shape = "(samples, height, width)"
        if not has_valid_shape:
            raise InputError(
                f"X has shape {X.shape}; {type(self).__name__} takes {expected_shape}."
            )
        if X.dtype != np.uint8 and not np.array_equal(X, X.clip(0, 255).round()):
            raise InputError(
                f"X contains {X.dtype} values from {X.min():g} to {X.max():g}; pass integer grey "
                "levels from 0 to 255, as skimage.util.img_as_ubyte returns."
            )
        samples = X if self._is_temporal else X[:, None]
        return samples.astype(np.uint8, copy=False)


class LBP(_HistogramTransformer):
    """Transforms (n, H, W) images to (n, D) counts. `grid` and `bins` are as in `lbp`.

    >>> LBP(grid=2).fit_transform(np.zeros((3, 32, 32), np.uint8)).shape
    (3, 236)
    """


class LBPTOP(_HistogramTransformer):
    """Transforms (n, frames, H, W) windows to (n, D) counts. `grid` and `bins` are as in `lbp_top`.

    >>> LBPTOP(grid=2).fit_transform(np.zeros((3, 5, 32, 32), np.uint8)).shape
    (3, 708)
    """

    _is_temporal = True


class LGBP(_HistogramTransformer):
    """Transforms (n, H, W) images to (n, D) counts, as `lgbp` does with `grid`, `bins` and `bank`.

    `bank` defaults to ``Bank()``.

    >>> LGBP(grid=1).fit_transform(np.zeros((3, 32, 32), np.uint8)).shape
    (3, 1062)
    """

    def __init__(self, grid: int = 4, bins: Bins = "uniform", bank: Bank | None = None) -> None:
        super().__init__(grid, bins)
        self.bank = bank

    def _build_descriptor(self, window: int) -> Descriptor:
        return Descriptor(self.bank or Bank(), window, self.grid, self.bins)


class LGBPTOP(LGBP):
    """Transforms (n, frames, H, W) windows to (n, D) counts, as `lgbp_top` does.

    The parameters are those of `LGBP`.

    >>> LGBPTOP(grid=1).fit_transform(np.zeros((3, 5, 32, 32), np.uint8)).shape
    (3, 3186)
    """

    _is_temporal = True
