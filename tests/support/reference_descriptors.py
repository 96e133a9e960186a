"""Reference implementations of the descriptors, as plain loops that follow the definitions."""

import numpy as np
from scipy.signal import convolve2d

# The offsets of bits 0 to 7 along a plane's first and second axis.
NEIGHBOUR_OFFSETS = [(-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1)]
# The axes of XY, XT and YT in a (time, y, x) volume.
PLANE_AXES = [(1, 2), (0, 2), (0, 1)]


def get_bits(code):
    """Return the 8 bits of `code`, least significant first."""
    return [code >> i & 1 for i in range(8)]


def is_uniform(code):
    """Return whether the circular bit pattern of `code` has at most two transitions."""
    bits = get_bits(code)
    return sum(bits[i] != bits[i - 1] for i in range(8)) <= 2


def find_min_rotation(code):
    """Return the smallest of the 8 circular rotations of `code`."""
    rotations = (np.roll(get_bits(code), shift) for shift in range(8))
    return min(sum(bit << i for i, bit in enumerate(bits)) for bits in rotations)


def compute_bin_weights(bins):
    """Return the (256, bin count) weight that each code adds to each bin of the binning `bins`."""
    uniform_codes = [code for code in range(256) if is_uniform(code)]
    rotation_classes = sorted({find_min_rotation(code) for code in range(256)})
    even_codes = [code for code in uniform_codes if sum(get_bits(code)) % 2 == 0]
    weights = []
    for code in range(256):
        if bins == "reduced":
            distances = np.array([sum(get_bits(code ^ even_code)) for even_code in even_codes])
            is_nearest = distances == distances.min()
            weights.append(is_nearest / is_nearest.sum())
        else:
            bin_count, bin_index = {
                "full": (256, code),
                "uniform": (59, uniform_codes.index(code) if is_uniform(code) else 58),
                "rotation-invariant": (36, rotation_classes.index(find_min_rotation(code))),
                "uniform-rotation-invariant": (10, sum(get_bits(code)) if is_uniform(code) else 9),
            }[bins]
            weights.append(np.eye(bin_count)[bin_index])
    return np.array(weights)


def generate_filters(frequencies=(np.pi / 2, np.pi / 4, np.pi / 8), orientations=6, sigma=np.pi):
    """Yield the complex 2D Gabor filters of Senechal et al. 2012, equation 1."""
    for k in frequencies:
        radius = int(np.ceil(round(3 * sigma / k, 6)))
        y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1]
        envelope = (k / sigma) ** 2 * np.exp(-(k**2) * (x**2 + y**2) / (2 * sigma**2))
        for phi in np.arange(orientations) * np.pi / orientations:
            wave = np.exp(1j * k * (x * np.cos(phi) + y * np.sin(phi)))
            yield envelope * (wave - np.exp(-(sigma**2) / 2))


def compute_magnitudes(frames, bank):
    """Return the (filters, T, H, W) responses of `frames` to `bank`, by float64 2D convolution."""
    magnitudes = []
    for kernel in generate_filters(bank.frequencies, bank.orientations, bank.sigma):
        images = [np.pad(frame.astype(float), len(kernel) // 2, "reflect") for frame in frames]
        magnitudes.append([abs(convolve2d(image, kernel, "valid")) for image in images])
    return np.array(magnitudes)


def get_window(frame_index, frame_count, window, stride):
    """Return the `window` frame indices, `stride` apart, for `frame_index` of `frame_count`."""
    span = (window - 1) * stride
    if frame_count <= span:
        return [min(i * stride, frame_count - 1) for i in range(window)]
    centre = min(max(frame_index, span // 2), frame_count - 1 - span // 2)
    return [centre - span // 2 + i * stride for i in range(window)]


def compute_code(volume, voxel, axes):
    """Return the binary pattern of `volume` at the index `voxel`, in the plane of `axes`."""
    code = 0
    for bit, offsets in enumerate(NEIGHBOUR_OFFSETS):
        neighbour = list(voxel)
        neighbour[axes[0]] += offsets[0]
        neighbour[axes[1]] += offsets[1]
        code |= int(volume[tuple(neighbour)] >= volume[voxel]) << bit
    return code


def compute_histograms(volumes, window=1, grid=4, bins="uniform", stride=1):
    """Return the (T, D) block histograms of the filter responses `volumes` (filters, T, H, W)."""
    filter_count, frame_count, height, width = volumes.shape
    plane_axes = PLANE_AXES if window > 1 else PLANE_AXES[:1]
    centre_times = range(1, window - 1) if window > 1 else [0]
    counts = np.zeros((frame_count, len(plane_axes), filter_count, grid, grid, 256))
    for frame_index, filter_index in np.ndindex(frame_count, filter_count):
        volume = volumes[filter_index, get_window(frame_index, frame_count, window, stride)]
        for plane, axes in enumerate(plane_axes):
            block_counts = counts[frame_index, plane, filter_index]
            for t in centre_times:
                for y in range(1, height - 1):
                    for x in range(1, width - 1):
                        code = compute_code(volume, (t, y, x), axes)
                        block_counts[y * grid // height, x * grid // width, code] += 1
    return (counts @ compute_bin_weights(bins)).reshape(frame_count, -1)
