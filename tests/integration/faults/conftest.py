import shutil

import pytest

from fera_dist.datasets.synthetic import Recipe, generate
from tests.support.fault_injection import EXPERIMENT_TOML, Workspace


@pytest.fixture(scope="session")
def reference_workspace(tmp_path_factory):
    """A workspace whose experiment has run without faults. Tests must not modify it."""
    directory = tmp_path_factory.mktemp("reference")
    generate(directory / "data", Recipe(subjects=4, clips=1, frames=40, aus=("AU12", "AU25")))
    workspace = Workspace(directory)
    workspace.experiment_path.write_text(EXPERIMENT_TOML)
    workspace.run_experiment()
    return workspace


@pytest.fixture(scope="session")
def expected_predictions(reference_workspace):
    """The bytes of predictions.csv from a run without faults."""
    return reference_workspace.read_predictions()


@pytest.fixture
def workspace(reference_workspace, tmp_path):
    """A workspace with the same experiment, which has not run."""
    shutil.copytree(reference_workspace.directory / "data", tmp_path / "data")
    shutil.copy(reference_workspace.experiment_path, tmp_path)
    return Workspace(tmp_path)


@pytest.fixture
def cached_workspace(workspace, reference_workspace):
    """A workspace with the same experiment, and all of its artifacts in the store."""
    shutil.copytree(reference_workspace.store_directory, workspace.store_directory)
    return workspace
