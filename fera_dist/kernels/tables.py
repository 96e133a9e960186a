"""Scores of intersection-kernel SVMs, from one lookup table per histogram bin.

``sum_i coefficients[i] * min(x, samples[i])`` is a sum over bins of functions of one count each.
A score therefore costs one lookup per bin, regardless of the number of training samples.
"""

from math import ceil

import numpy as np

from fera_dist._jit import jit
from fera_dist._jit.vectors import (
    VECTOR_BYTES,
    allocate_aligned,
    broadcast_scalar,
    load_vector,
    store_vector,
)

_FLOAT32_LANES = VECTOR_BYTES // 4
_FLOAT64_LANES = VECTOR_BYTES // 8
_BINS_PER_BLOCK = 32  # their tables stay in cache during a pass over a batch of samples
_BINS_PER_FLUSH = 2048  # bins summed in float32 before the sum is added to the float64 result


def estimate_table_bytes(samples: np.ndarray, svm_count: int) -> int:
    """Return the size of the `BinTables` of `svm_count` SVMs with the training `samples` (m, d)."""
    entry_count = int(samples.max(0, initial=0).sum(dtype=np.int64) + samples.shape[1])
    return 4 * svm_count * entry_count


class BinTables:
    """Lookup tables for uint16 training `samples` (m, d) and dual `coefficients` (m, SVMs)."""

    def __init__(self, samples: np.ndarray, coefficients: np.ndarray) -> None:
        self.svm_count = coefficients.shape[1]
        # A bin's function is constant above the largest training count in that bin.
        self.max_counts = samples.max(0, initial=0)
        self.offsets = np.r_[0, np.cumsum(self.max_counts.astype(np.int64) + 1)]
        value_count = self.offsets[-1] * self.svm_count
        # A lookup loads a whole vector, so the last entry is followed by padding.
        self.values = np.zeros(value_count + _FLOAT32_LANES, np.float32)

        padded_width = ceil(self.svm_count / _FLOAT64_LANES) * _FLOAT64_LANES
        padded_coefficients = allocate_aligned((len(samples), padded_width), np.float64)
        padded_coefficients[:, : self.svm_count] = coefficients
        max_table_length = int(self.max_counts.max(initial=0)) + 1
        slopes = allocate_aligned((max_table_length, padded_width), np.float64)
        entries = self.values[:value_count].reshape(-1, self.svm_count)
        samples = np.ascontiguousarray(samples)
        _build_tables(samples, padded_coefficients, self.offsets, slopes, entries)

    def compute_scores(self, samples: np.ndarray) -> np.ndarray:
        """Return the (n, SVMs) float64 scores of uint16 `samples` (n, d), each independently."""
        out = np.zeros((len(samples), self.svm_count))
        if samples.shape[1:] != self.max_counts.shape or samples.dtype != np.uint16:
            raise ValueError(f"Expected uint16 samples of {len(self.max_counts)} bins.")
        samples = np.ascontiguousarray(samples)
        _sum_table_entries(samples, self.max_counts, self.offsets, self.values, out)
        return out


@jit
def _build_tables(
    samples: np.ndarray,
    coefficients: np.ndarray,
    offsets: np.ndarray,
    slopes: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill ``out[offsets[b] + count]`` with each SVM's score term for `count` in bin b.

    `coefficients` and the scratch buffer `slopes` have rows padded to whole vectors.
    """
    width = coefficients.shape[1]
    svm_count = out.shape[1]
    transposed_counts = np.empty((_BINS_PER_BLOCK, len(samples) + 32), np.uint16)
    running_sums = np.empty(svm_count)
    for first_bin in range(0, samples.shape[1], _BINS_PER_BLOCK):
        bin_count = min(_BINS_PER_BLOCK, samples.shape[1] - first_bin)
        for i in range(len(samples)):
            counts = samples[i, first_bin:]
            for k in range(bin_count):
                transposed_counts[k, i] = counts[k]
        for k in range(bin_count):
            table = out[offsets[first_bin + k] : offsets[first_bin + k + 1]]
            # Sum the coefficients of the samples that have each count.
            slopes[: len(table)] = 0
            for first_svm in range(0, width, _FLOAT64_LANES):
                for i in range(len(samples)):
                    index = transposed_counts[k, i] * width + first_svm
                    coefficient = load_vector(coefficients, i * width + first_svm)
                    store_vector(slopes, index, load_vector(slopes, index) + coefficient)
            # The slope between counts c - 1 and c is the sum over samples with a count >= c.
            for index in range((len(table) - 1) * width - _FLOAT64_LANES, 0, -_FLOAT64_LANES):
                suffix_sum = load_vector(slopes, index) + load_vector(slopes, index + width)
                store_vector(slopes, index, suffix_sum)
            running_sums[:] = 0
            for count in range(1, len(table)):
                for svm in range(svm_count):
                    running_sums[svm] += slopes[count, svm]
                    table[count, svm] = running_sums[svm]


@jit
def _sum_table_entries(
    samples: np.ndarray,
    max_counts: np.ndarray,
    offsets: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to `out` (n, SVMs) the table entry of each count in `samples`; see `BinTables`."""
    svm_count = out.shape[1]
    bin_count = samples.shape[1]
    partial_sums = np.zeros((len(samples), _FLOAT32_LANES), np.float32)
    for first_svm in range(0, svm_count, _FLOAT32_LANES):
        for start in range(0, bin_count, _BINS_PER_BLOCK):
            stop = min(start + _BINS_PER_BLOCK, bin_count)
            for i in range(len(samples)):
                block_sum = broadcast_scalar(np.float32(0))
                for k in range(np.uint64(start), np.uint64(stop)):
                    entry = offsets[k] + min(samples[i, k], max_counts[k])
                    block_sum = block_sum + load_vector(values, entry * svm_count + first_svm)
                index = _FLOAT32_LANES * i
                store_vector(partial_sums, index, load_vector(partial_sums, index) + block_sum)
            if stop % _BINS_PER_FLUSH == 0 or stop == bin_count:
                for i in range(len(samples)):
                    for lane in range(min(_FLOAT32_LANES, svm_count - first_svm)):
                        out[i, first_svm + lane] += partial_sums[i, lane]
                partial_sums[:] = 0
