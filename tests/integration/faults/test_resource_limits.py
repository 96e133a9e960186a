"""The estimates of memory and disk use, and the rejection of runs that could not finish."""

import re

import numpy as np
import pytest

from fera_dist.cluster.memory import WorkerMemory
from fera_dist.config.loading import read_experiment
from fera_dist.errors import InputError, SetupError
from fera_dist.execution.options import ExecutionOptions
from fera_dist.workflows import resources
from fera_dist.workflows.dataset_loader import DatasetLoader
from fera_dist.workflows.planning import plan_experiment
from tests.support.fault_injection import EXPERIMENT_TOML

LARGE_FEATURE_TOML = EXPERIMENT_TOML.replace('"lbp-top"', '{kind = "lgbp-top", grid = 8}')


def build_validated_plan(workspace, workers=1):
    """Return the plan of the experiment in `workspace`, after `validate_resources` accepts it."""
    experiment = read_experiment(workspace.experiment_path)
    options = ExecutionOptions(workspace.store_directory, workers, progress=False)
    with options.open_executor() as executor:
        plan = plan_experiment(executor, DatasetLoader(), experiment)
        resources.validate_resources(executor, plan)
    return plan


@pytest.mark.parametrize("settings", ["", "rows = 50", 'baseline = "subject"'])
def test_estimate_sample_counts_and_store_bytes_match_run(workspace, settings):
    workspace.experiment_path.write_text(f"{settings}\n{EXPERIMENT_TOML}")
    workspace.run_experiment()
    plan = build_validated_plan(workspace)
    sample_count = len(np.load(workspace.output_directory / "model" / "labels.npy"))
    assert resources.estimate_sample_counts(plan).total == sample_count
    stored_bytes = sum(path.stat().st_size for path in workspace.store_directory.rglob("c.*"))
    assert 0.5 < resources.estimate_store_bytes(plan, 160, sample_count) / stored_bytes < 1.5


def test_validate_resources_large_run_shows_estimates(cached_workspace, monkeypatch, capsys):
    cached_workspace.run_experiment(progress=True)
    assert "Expecting" not in capsys.readouterr().err
    monkeypatch.setattr(resources, "LARGE_RUN_FRAMES", 160)
    cached_workspace.run_experiment(progress=True)
    assert re.search("Expecting 160 frames.* of disk .* of memory", capsys.readouterr().err)


def test_validate_resources_samples_exceed_memory_suggests_rows_that_fit(workspace, monkeypatch):
    workspace.experiment_path.write_text(LARGE_FEATURE_TOML)
    memory = WorkerMemory(9 * 10**8, 18 * 10**8, "node")
    monkeypatch.setattr(resources, "get_worker_memory", lambda _: memory)
    expected_message = r"160 training samples need .* `workers=1` or fewer"
    with pytest.raises(SetupError, match=expected_message) as error:
        workspace.run_experiment()
    assert not workspace.list_artifact_directories("tracks")
    suggested_setting = re.search(r"rows = \d+", str(error.value))[0]
    workspace.experiment_path.write_text(f"{suggested_setting}\n{LARGE_FEATURE_TOML}")
    assert build_validated_plan(workspace).experiment.rows > 50


def test_validate_resources_threads_exceed_memory_suggests_worker_count(workspace, monkeypatch):
    workspace.experiment_path.write_text(LARGE_FEATURE_TOML)
    monkeypatch.setattr("distributed.system.MEMORY_LIMIT", 18 * 10**8)
    with pytest.raises(SetupError, match=r"worker of 8 threads.* 1\.8 GB") as error:
        workspace.run_experiment(workers=8)
    assert not workspace.list_artifact_directories("tracks")
    max_workers = int(re.search(r"workers=(\d)", str(error.value))[1])
    assert build_validated_plan(workspace, max_workers).items
    with pytest.raises(SetupError, match=f"worker of {max_workers + 1} threads"):
        workspace.run_experiment(workers=max_workers + 1)


def test_validate_resources_too_many_samples_for_qcqp_raises(workspace, monkeypatch):
    monkeypatch.setattr(resources, "MAX_QCQP_SAMPLES", 159)
    workspace.experiment_path.write_text(f'solver = "qcqp"\n{EXPERIMENT_TOML}')
    with pytest.raises(InputError, match='has 160; set solver = "level", or rows = 159'):
        workspace.run_experiment()
    assert not workspace.list_artifact_directories("tracks")
