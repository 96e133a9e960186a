"""A cluster can mix CPU models, so code compiled for any of them must give identical results."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from llvmlite.binding import get_host_cpu_features
from numpy.testing import assert_array_equal

pytestmark = [
    pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="needs an x86 CPU"),
]

SCRIPT = """
import sys
import numpy as np
from fera_dist import intersection_kernel, lbp_top, lgbp_top
from fera_dist.kernels import compute_pairwise
from fera_dist.kernels.tile import get_tile_shape

frames = np.random.default_rng(0).integers(0, 256, (11, 61, 83), np.uint8)
frames[:, :25] = 90  # a constant region, where differences in rounding would break ties
counts = lgbp_top(frames)
fractional_counts = lgbp_top(frames, bins="reduced")
np.savez(
    sys.argv[1],
    register_bytes=get_tile_shape(np.dtype(np.uint8))[1],
    counts=counts,
    fractional_counts=fractional_counts,
    unfiltered_counts=lbp_top(frames),
    count_kernel=intersection_kernel(counts),
    fractional_kernel=intersection_kernel(fractional_counts),
    dot_products=compute_pairwise(fractional_counts, None, "dot"),
)
"""
# Each CPU's features, and the bytes in its widest register.
CPU_TARGETS = {"haswell": ("+avx2,+fma,+popcnt,+bmi2", 32), "generic": ("", 16)}


def run_script(output_path, **environment):
    """Run `SCRIPT` with the additional variables `environment`, and return its arrays."""
    command = [sys.executable, "-c", SCRIPT, output_path]
    subprocess.run(command, env=os.environ | environment, check=True)
    with np.load(output_path) as arrays:
        return dict(arrays)


@pytest.fixture(scope="module")
def native_arrays(tmp_path_factory):
    return run_script(tmp_path_factory.mktemp("native") / "arrays.npz")


@pytest.mark.parametrize("cpu_name", CPU_TARGETS)
def test_descriptors_and_kernels_other_cpu_target_are_identical(tmp_path, native_arrays, cpu_name):
    features, register_bytes = CPU_TARGETS[cpu_name]
    if features and not get_host_cpu_features().get("avx2"):
        pytest.skip("needs AVX2")
    output_path = tmp_path / "arrays.npz"
    arrays = run_script(output_path, NUMBA_CPU_NAME=cpu_name, NUMBA_CPU_FEATURES=features)
    assert arrays.pop("register_bytes") == register_bytes
    for name, array in arrays.items():
        assert_array_equal(array, native_arrays[name], name)
