"""Several workers, concurrent jobs, and pruning during a run."""

import shutil

import pytest

from fera_dist.datasets.synthetic import Recipe, generate
from fera_dist.errors import InputError
from fera_dist.faces import SEGMENT_FRAMES
from fera_dist.output.atomic import open_staging_directory
from fera_dist.output.results_directory import ResultsDirectory
from tests.support.fault_injection import FERA_COMMAND


@pytest.mark.parametrize("workers", [2, 3])
def test_run_any_thread_count_gives_same_predictions(workspace, expected_predictions, workers):
    workspace.run_experiment(workers)
    assert workspace.read_predictions() == expected_predictions


def test_run_concurrent_with_same_store_and_output_both_succeed(workspace, expected_predictions):
    commands = [workspace.start_command(workers=workers) for workers in (1, 3)]
    results = [command.wait_for_exit() for command in commands]
    for result in results:
        assert result.exit_code == 0, result.output
    assert workspace.read_predictions() == expected_predictions
    assert not list(workspace.output_directory.glob(".partial-*"))
    assert workspace.is_store_valid()


def test_replace_files_with_concurrent_run_keeps_its_results(tmp_path):
    slow_run = ResultsDirectory(tmp_path, "a", False, list, False)
    fast_run = ResultsDirectory(tmp_path, "b", False, list, False)
    slow_run.validate()
    fast_run.validate()
    with (
        pytest.raises(InputError, match="overwrite"),
        slow_run.replace_files("a") as slow_directory,
    ):
        (slow_directory / "results.json").write_text("a")
        with fast_run.replace_files("b") as fast_directory:
            (fast_directory / "results.json").write_text("b")
        assert (slow_directory / "results.json").exists()
    assert (tmp_path / "results.json").read_text() == "b"


def test_open_staging_directory_removes_only_abandoned_staging_directories(tmp_path):
    (tmp_path / ".partial-notes").mkdir()
    with open_staging_directory(tmp_path) as staging_directory:
        shutil.copytree(staging_directory.parent, tmp_path / ".partial-abandoned")
    with open_staging_directory(tmp_path):
        pass
    assert [path.name for path in tmp_path.iterdir()] == [".partial-notes"]


def test_prune_during_run_removes_only_unclaimed_artifacts(workspace, reference_workspace):
    model_directory = reference_workspace.output_directory
    video_path = workspace.video_paths[0]
    result = workspace.run_command("predict", model_directory, video_path, "--out", "p.csv")
    assert result.exit_code == 0
    (unused_scores,) = workspace.list_artifact_directories("scores")
    # No timeline is pruned while a job is running.
    (timeline_key,) = (key for key in workspace.get_write_times() if key.startswith("timelines/"))

    prune = [*FERA_COMMAND, "store", "prune", str(workspace.store_directory), "--unused-for", "0"]
    fault = {"event": r"write .*/store/fits/\w+/zarr", "action": prune}
    result = workspace.run_command(faults=[fault])

    assert result.exit_code == 0, result.output
    assert "Removed unused scores: 1 part" in result.output
    assert "Rebuilding" not in result.output
    assert not unused_scores.exists()
    expected_keys = reference_workspace.get_write_times().keys() | {timeline_key}
    assert workspace.get_write_times().keys() == expected_keys
    assert workspace.read_predictions() == reference_workspace.read_predictions()


def test_run_and_predict_long_video_is_split_across_workers(cached_workspace, reference_workspace):
    workspace = cached_workspace
    recipe = Recipe(1, 1, SEGMENT_FRAMES + 60, ("AU12", "AU25"), first_subject=9)
    manifest_path = generate(workspace.directory / "long", recipe)
    with workspace.experiment_path.open("a") as file:
        file.write('[test]\nlong = "long/manifest.csv"\n')
    run_outputs = {}
    predict_outputs = {}
    for workers in (1, 2):
        assert workspace.run_experiment(workers)["Tracking faces"] == 2
        run_outputs[workers] = workspace.read_predictions()
        previous_keys = workspace.get_write_times().keys()
        csv_path = workspace.directory / f"{workers}.csv"
        result = workspace.run_command(
            "predict", workspace.output_directory, manifest_path, "--out", csv_path, workers=workers
        )
        assert result.exit_code == 0
        assert len(workspace.get_write_times().keys() - previous_keys) == 2
        predict_outputs[workers] = csv_path.read_bytes()
        shutil.rmtree(workspace.store_directory)
        shutil.copytree(reference_workspace.store_directory, workspace.store_directory)
    assert run_outputs[1] == run_outputs[2]
    assert predict_outputs[1] == predict_outputs[2]
    assert predict_outputs[1].count(b"\n") == 1 + recipe.frames
