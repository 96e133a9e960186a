import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data_directory():
    """Real faces and tables that may not be redistributed, in a directory beside the checkout."""
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the real faces in ../shared/data are absent")
    return directory


@pytest.fixture(scope="session")
def run_fera():
    """A function that runs the `fera` command, and asserts that it prints no traceback."""

    def run_command(*arguments, cwd, **options):
        command = [sys.executable, "-m", "fera_dist", *map(str, arguments)]
        process = subprocess.run(command, cwd=cwd, capture_output=True, text=True, **options)
        assert "Traceback" not in process.stderr, process.stderr
        return process

    return run_command


@pytest.fixture(scope="session")
def shared_store(tmp_path_factory):
    """A store for tests that only add to it, so that each clip is tracked once."""
    return tmp_path_factory.mktemp("store")


@pytest.fixture(scope="session")
def generated_manifest(tmp_path_factory):
    """The manifest of six generated subjects with two clips each."""
    from fera_dist.datasets.synthetic import Recipe, generate

    return generate(tmp_path_factory.mktemp("generated"), Recipe(subjects=6, clips=2, frames=40))


@pytest.fixture(scope="session")
def results_directory(tmp_path_factory, generated_manifest, shared_store):
    """The output directory of an AU experiment on the generated subjects."""
    import fera_dist

    directory = tmp_path_factory.mktemp("results")
    experiment = {"folds": 3, "train": {"generated": generated_manifest}}
    fera_dist.run(experiment, directory, store=shared_store, progress=False)
    return directory
