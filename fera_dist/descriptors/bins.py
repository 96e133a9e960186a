"""Mappings from the 256 binary pattern codes to histogram bins (Senechal et al. 2012, Table I)."""

from functools import cache
from typing import Literal, NamedTuple

import numpy as np

Bins = Literal["uniform", "full", "reduced", "rotation-invariant", "uniform-rotation-invariant"]

# The common denominator of the fractional weights of the reduced bins: 1/1 to 1/7, 1/13 and 1/26.
_REDUCED_DENOMINATOR = 5460


class Binning(NamedTuple):
    """The codes that are counted individually, and the weights that map their counts to bins.

    All other codes share one last counter. Without `weights`, each counter is a bin.
    """

    codes: np.ndarray
    weights: np.ndarray | None = None  # (counters, bins) integer numerators, in float64
    denominator: int = 1

    @property
    def counter_count(self) -> int:
        """One counter for each of `codes`, and one for all other codes if there are any."""
        return min(len(self.codes) + 1, 256)

    @property
    def bin_count(self) -> int:
        """The length of one block's histogram."""
        return self.counter_count if self.weights is None else self.weights.shape[1]

    def compute_mirrored_bins(self) -> np.ndarray:
        """Return the bin to which each bin maps when a plane's second axis is reversed."""
        counter_by_code = np.full(256, len(self.codes))
        counter_by_code[self.codes] = np.arange(len(self.codes))
        weights = np.eye(self.counter_count) if self.weights is None else self.weights
        code_weights = weights[counter_by_code]
        mirrored_codes = sum((np.arange(256) >> bit & 1) << (2 - bit) % 8 for bit in range(8))
        is_mirror_pair = (code_weights[mirrored_codes].T[:, None] == code_weights.T).all(-1)
        return is_mirror_pair.argmax(1)

    def map_to_bins(self, counts: np.ndarray) -> np.ndarray:
        """Convert `counts` (n, ..., counters) to histograms (n, ..., bins).

        The products are integers in float64, so their sum is exact in any order.
        """
        if self.weights is None:
            return counts
        dtype = counts.dtype if self.denominator == 1 else np.dtype(np.float32)
        out = np.empty((*counts.shape[:-1], self.bin_count), dtype)
        for sample_counts, histograms in zip(counts, out, strict=True):
            histograms[...] = sample_counts @ self.weights / self.denominator
        return out


@cache
def get_binning(bins: Bins) -> Binning:
    """Return the binning with the name `bins`."""
    codes = np.arange(256)
    rotations = np.array([(codes >> shift | codes << (8 - shift)) & 255 for shift in range(8)])
    transition_counts = np.bitwise_count(codes ^ rotations[1])
    uniform_codes = codes[transition_counts <= 2]
    if bins == "uniform":
        return Binning(uniform_codes)
    if bins == "full":
        return Binning(codes)
    if bins == "rotation-invariant":
        _, rotation_classes = np.unique(rotations.min(0), return_inverse=True)
        return Binning(codes, np.eye(36)[rotation_classes])
    if bins == "uniform-rotation-invariant":
        # Bins 0 to 8 are the number of ones, and bin 9 holds the non-uniform codes.
        return Binning(uniform_codes, np.eye(10)[[*np.bitwise_count(uniform_codes), 9]])

    # "reduced": divide each code equally among the nearest uniform codes with an even bit count.
    even_codes = uniform_codes[np.bitwise_count(uniform_codes) % 2 == 0]
    hamming_distances = np.bitwise_count(codes[:, None] ^ even_codes)
    is_nearest = hamming_distances == hamming_distances.min(1, keepdims=True)
    weights = is_nearest * (_REDUCED_DENOMINATOR / is_nearest.sum(1, keepdims=True))
    return Binning(codes, weights, _REDUCED_DENOMINATOR)
