"""Single-thread CPU time of descriptors and kernels, against the fastest library implementations.

From the checkout: python -m benchmarks.arrays
"""

from functools import partial

import faiss
import numpy as np
from scipy import fft
from threadpoolctl import threadpool_limits

from benchmarks.timing import measure_cpu_time, print_table
from fera_dist import intersection_kernel, lgbp_top
from fera_dist.datasets.synthetic import SyntheticSubject, render_frames
from fera_dist.geometry import warp_grey
from tests.support import reference_descriptors as reference

FILTER_RADIUS = 24  # of the default bank's largest filter, in pixels

# (frames, height, width, grid, bins)
DESCRIPTOR_CASES = [
    (48, 128, 128, 4, "uniform"),
    (6, 128, 128, 4, "uniform"),
    (48, 128, 128, 6, "uniform"),
    (48, 128, 128, 1, "uniform"),
    (48, 128, 128, 4, "full"),
    (48, 128, 128, 4, "reduced"),
    (48, 48, 48, 4, "uniform"),
    (48, 96, 96, 4, "uniform"),
    (48, 101, 141, 4, "uniform"),
    (48, 256, 256, 4, "uniform"),
]
# (samples in x, samples in y, bins, a dtype or "fractions" for non-integer float32)
KERNEL_CASES = [
    (1024, 1024, 50976, "u2"),
    (101, 1999, 50976, "u2"),
    (333, 777, 16992, "u2"),
    (30, 2048, 50976, "u2"),
    (1, 2048, 50976, "u2"),
    (2047, 2047, 944, "u2"),
    (512, 512, 22464, "f4"),
    (512, 512, 22464, "fractions"),
]


def render_faces(frame_count, height=128, width=128, seed=0):
    """Return `frame_count` greyscale crops of the synthetic subject `seed`, who is smiling."""
    intensities = {"AU12": 2.5 + 2.5 * np.sin(np.arange(frame_count) / 7)}
    crop = np.array([[130 / width, 0, 95], [0, 130 / height, 60]])
    frames = render_frames(SyntheticSubject(seed), intensities)
    return np.stack([warp_grey(frame, crop, (height, width)) for frame in frames])


def compute_fft_magnitudes(frames):
    """Return the (filters, T, H, W) float32 Gabor magnitudes of `frames`, by SciPy's FFT."""
    _, height, width = frames.shape
    margin = 2 * FILTER_RADIUS
    fft_shape = [fft.next_fast_len(size + margin) for size in (height, width)]
    kernels = [
        np.pad(kernel, FILTER_RADIUS - len(kernel) // 2) for kernel in reference.generate_filters()
    ]
    spectra = fft.fft2(np.array(kernels, np.complex64), fft_shape)
    padding = (FILTER_RADIUS, FILTER_RADIUS)
    images = np.pad(frames, ((0, 0), padding, padding), "reflect").astype(np.float32)
    valid = np.s_[:, margin : margin + height, margin : margin + width]
    magnitudes = [abs(fft.ifft2(fft.fft2(image, fft_shape) * spectra)[valid]) for image in images]
    return np.stack(magnitudes, 1)


def compute_codes(volume, axes):
    """Return the binary patterns of the interior of `volume` (T, H, W) in the plane of `axes`."""
    interior = (slice(1, -1),) * 3
    codes = np.zeros(volume[interior].shape, np.uint8)
    for bit, offsets in enumerate(reference.NEIGHBOUR_OFFSETS):
        neighbours = list(interior)
        for axis, offset in zip(axes, offsets, strict=True):
            neighbours[axis] = slice(1 + offset, volume.shape[axis] - 1 + offset)
        codes |= (volume[tuple(neighbours)] >= volume[interior]).view(np.uint8) << bit
    return codes


def compute_library_lgbp_top(frames, grid, bins):
    """Compute the LGBP-TOP of `frames` with SciPy and NumPy in float32, filtering each once."""
    frame_count, height, width = frames.shape
    volumes = compute_fft_magnitudes(frames)
    y, x = np.ogrid[1 : height - 1, 1 : width - 1]
    block_offsets = (y * grid // height * grid + x * grid // width) * 256
    bin_weights = reference.compute_bin_weights(bins).astype(np.float32)
    histograms = []
    for axes in reference.PLANE_AXES:
        for volume in volumes:
            code_counts = [
                np.bincount((block_offsets + codes).ravel(), minlength=grid**2 * 256)
                for codes in compute_codes(volume, axes)
            ]
            bin_counts = np.array(code_counts, np.float32).reshape(-1, 256) @ bin_weights
            histograms.append(bin_counts.reshape(frame_count - 2, -1))
    frame_histograms = np.hstack(histograms)
    window_histograms = frame_histograms[:-2] + frame_histograms[1:-1] + frame_histograms[2:]
    return np.pad(window_histograms, ((2, 2), (0, 0)), "edge")


def report_descriptor_times():
    """Print a table of the time per frame of each of `DESCRIPTOR_CASES`."""
    rows = []
    for frame_count, height, width, grid, bins in DESCRIPTOR_CASES:
        frames = render_faces(frame_count, height, width)
        seconds, actual = measure_cpu_time(partial(lgbp_top, frames, grid=grid, bins=bins), 7)
        library_seconds, expected = measure_cpu_time(
            partial(compute_library_lgbp_top, frames, grid, bins), 2
        )
        rows.append(
            [
                f"{frame_count} frames of {width}x{height}, grid {grid}, {bins}",
                f"{1000 * seconds / frame_count:.2f} ms",
                f"{1000 * library_seconds / frame_count:.2f} ms",
                f"{library_seconds / seconds:.1f}x",
                f"{abs(actual - expected).sum() / expected.sum():.4%}",
            ]
        )
    header = ["Input", "Per frame", "SciPy FFT + NumPy", "Speed-up", "Counts that differ"]
    print_table("LGBP-TOP", header, rows)


def convert_counts(counts, value_type):
    """Return a contiguous copy of `counts` in the `value_type` of one of `KERNEL_CASES`."""
    if value_type == "fractions":
        return counts / np.float32(7)
    return np.ascontiguousarray(counts, value_type)


def report_kernel_times():
    """Print a table of the throughput of each of `KERNEL_CASES`."""
    histograms = np.concatenate([lgbp_top(render_faces(64, seed=seed)) for seed in range(32)])
    rows = []
    for x_count, y_count, bin_count, value_type in KERNEL_CASES:
        x = convert_counts(histograms[:x_count, :bin_count], value_type)
        y = convert_counts(histograms[-y_count:, :bin_count], value_type)
        seconds, actual = measure_cpu_time(partial(intersection_kernel, x, y), 4)
        compute_distances = partial(
            faiss.pairwise_distances, x.astype(np.float32), y.astype(np.float32), faiss.METRIC_L1
        )
        faiss_seconds, distances = measure_cpu_time(compute_distances)
        expected = (x.sum(1, dtype=float)[:, None] + y.sum(1, dtype=float) - distances) / 2
        billion_pairs = x_count * y_count * bin_count / 1e9
        rows.append(
            [
                f"{x_count} x {y_count} x {bin_count}, {value_type}",
                f"{billion_pairs / seconds:.1f}",
                f"{billion_pairs / faiss_seconds:.1f}",
                f"{faiss_seconds / seconds:.1f}x",
                f"{abs(actual - expected).max():g}",
            ]
        )
    header = ["Samples x samples x bins", "Billion pairs/s", "faiss", "Speed-up", "Difference"]
    print_table("The intersection kernel, on LGBP-TOP histograms", header, rows)


if __name__ == "__main__":
    with threadpool_limits(1):
        report_descriptor_times()
        report_kernel_times()
