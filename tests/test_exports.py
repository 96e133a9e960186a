import subprocess
import sys

import pytest

import fera_dist

HEAVY_PACKAGES = {
    *("numpy", "pandas", "scipy", "numba", "dask", "distributed", "zarr", "av", "pydantic"),
    *("sklearn", "skimage", "matplotlib", "cvxpy", "pyarrow", "ai_edge_litert"),
}
RELEASED_NAMES = {
    *("LBP", "LBPTOP", "LGBP", "LGBPTOP", "Bank", "Explanation", "Extraction", "FeraError"),
    *("MKLClassifier", "MKLRegressor", "Results", "Stream", "explain", "extract", "windows"),
    *("intersection_kernel", "lbp", "lbp_top", "lgbp", "lgbp_top", "predict", "run", "solve_mkl"),
}


def list_imported_packages(*arguments):
    command = [sys.executable, "-X", "importtime", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}


@pytest.mark.parametrize("arguments", [("-c", "import fera_dist"), ("-m", "fera_dist", "--help")])
def test_start_up_imports_no_heavy_package(arguments):
    packages = list_imported_packages(*arguments)
    assert "fera_dist" in packages
    assert not packages & HEAVY_PACKAGES


def test_array_functions_with_numpy_input_import_no_dask():
    code = "import numpy, fera_dist as f; f.intersection_kernel(f.lbp(numpy.ones((1, 8, 8), 'u1')))"
    packages = list_imported_packages("-c", code)
    assert "numba" in packages
    assert not packages & {"dask", "distributed", "pandas", "sklearn"}


def test_root_package_exports_released_names():
    assert set(fera_dist.__all__) == RELEASED_NAMES
    for name in RELEASED_NAMES:
        assert getattr(fera_dist, name).__name__ == name
    assert not hasattr(fera_dist, "nothing")
