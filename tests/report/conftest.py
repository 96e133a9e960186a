import pandas as pd
import pytest

from fera_dist.output.results_reader import ResultsReader
from fera_dist.workflows.run import run
from tests.support.unsafe_names import run_unsafe_experiment


@pytest.fixture
def experiment_record(results_directory):
    """A new copy of the results.json of the AU experiment, which a test may change."""
    return ResultsReader(results_directory).experiment


@pytest.fixture(scope="session")
def unsafe_results(tmp_path_factory, generated_manifest, shared_store):
    """The results of an emotion experiment whose names all need escaping."""
    return run_unsafe_experiment(tmp_path_factory, generated_manifest, shared_store)


@pytest.fixture(scope="session")
def manifest_halves(generated_manifest):
    """The generated manifest as two data frames, which share one subject but no clip."""
    manifest = pd.read_csv(generated_manifest)
    for column in ("path", "labels"):
        manifest[column] = [str(generated_manifest.parent / name) for name in manifest[column]]
    return manifest[:7], manifest[7:]


@pytest.fixture(scope="session")
def matrix_results(tmp_path_factory, manifest_halves, shared_store):
    """The results of a cross-database study of `manifest_halves`."""
    study = {
        "features": ["lbp"],
        "targets": ["AU12", "AU25"],
        "folds": "subject",
        "train": {"first": manifest_halves[0], "=second": manifest_halves[1]},
        "study": {"matrix": True},
    }
    return run(study, tmp_path_factory.mktemp("matrix"), store=shared_store, progress=False)
