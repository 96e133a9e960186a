"""Workers and drivers that are killed, interrupted, or crashed by an input file."""

import random
import shutil
import signal

import pandas as pd

from fera_dist.cli.store_reports import prune_store
from tests.support.fault_injection import ARTIFACT_KIND_BY_STAGE, EXPERIMENT_TOML

ARTIFACT_WRITE_EVENT = r"(write|rename) .*/store/\w+/[0-9a-f]{32}/"


def make_crash_faults(video_path, caller):
    """Return faults that kill every process that opens `video_path` in the function `caller`."""
    event = f"open .*{video_path.name}"
    return [{"event": event, "caller": caller, "action": "kill process", "repeat": True}]


def test_run_worker_killed_in_each_stage_gives_same_predictions(workspace, expected_predictions):
    faults = [
        {"event": rf"rename .*/store/{kind}/\w+/c", "action": "kill process"}
        for kind in ARTIFACT_KIND_BY_STAGE.values()
    ]
    result = workspace.run_command(faults=faults, workers=2)
    assert result.exit_code == 0, result.output
    assert result.triggered_fault_count == len(faults), result.output
    assert workspace.read_predictions() == expected_predictions
    assert "temporary files" in prune_store(workspace.store_directory)
    assert not list(workspace.store_directory.rglob("*.partial"))
    assert workspace.is_store_valid()


def test_run_workers_killed_repeatedly_fails_and_resumes(cached_workspace, expected_predictions):
    workspace = cached_workspace
    shutil.rmtree(workspace.list_artifact_directories("fits")[0])
    fault = {"event": "write .*/store/fits/", "action": "kill process", "repeat": True}
    result = workspace.run_command(faults=[fault])
    assert result.exit_code == 1, result.output
    assert "Workers kept dying while training machines" in result.output
    assert workspace.run_experiment() == {"Reading files": 4, "Training machines": 1}
    assert workspace.read_predictions() == expected_predictions


def test_run_driver_killed_twenty_times_repeats_no_finished_work(workspace, expected_predictions):
    """Each run resumes the previous one. 15 are killed in the store, then 5 in the output."""
    rng = random.Random(0)
    kill_points = [(ARTIFACT_WRITE_EVENT, rng.randrange(4, 16)) for _ in range(15)]
    kill_points.append(("write .*/out/.*/model/", rng.randrange(4)))
    kill_points.append(("write .*/predictions.csv", 0))
    kill_points += [("rename .*/out/", skip_count) for skip_count in rng.sample(range(1, 4), 3)]
    output_paths = [
        workspace.output_directory / name for name in ("predictions.csv", "results.json")
    ]
    write_times = {}
    for event, skip_count in kill_points:
        faults = [{"event": event, "skip": skip_count, "action": "kill driver"}]
        result = workspace.run_command(faults=faults)
        if not result.triggered_fault_count:  # the run finished before the kill point
            assert workspace.read_predictions() == expected_predictions
            shutil.rmtree(workspace.store_directory)
            write_times = {}
            result = workspace.run_command(faults=faults)
        assert result.exit_code == -signal.SIGKILL, result.output
        assert write_times.items() <= workspace.get_write_times().items(), "work was repeated"
        write_times = workspace.get_write_times()
        if any(path.exists() for path in output_paths):
            assert workspace.read_predictions() == expected_predictions
    assert workspace.run_experiment() == {"Reading files": 4}
    assert workspace.read_predictions() == expected_predictions
    assert not list(workspace.output_directory.glob(".partial-*"))
    assert workspace.is_store_valid()


def test_run_sigint_or_sigterm_exits_cleanly_and_resumes(workspace, expected_predictions):
    for event, action, expected_exit_code in [
        ("start worker", "ctrl-c", 130),
        ("write .*/store/tracks/", "ctrl-c", 130),
        ("write .*/store/fits/", "terminate driver", 143),
        ("write .*/predictions.csv", "ctrl-c", 130),
    ]:
        result = workspace.run_command(faults=[{"event": event, "action": action}], workers=2)
        assert result.exit_code == expected_exit_code, result.output
        assert "Finished work is kept" in result.output
        assert list(workspace.output_directory.iterdir()) == []
    assert workspace.run_experiment() == {"Reading files": 4}
    assert workspace.read_predictions() == expected_predictions


def test_predict_video_crashes_worker_other_videos_are_written(
    workspace, reference_workspace, monkeypatch
):
    # With this timeout, every restart of a worker counts as slow.
    monkeypatch.setenv("DASK_DISTRIBUTED__DEPLOY__LOST_WORKER_TIMEOUT", "10ms")
    arguments = ["predict", reference_workspace.output_directory / "model"]
    crashing_path = workspace.video_paths[1]
    faults = make_crash_faults(crashing_path, "iter_face_batches")
    result = workspace.run_command(
        *arguments, *workspace.video_paths, "--out", "p.csv", faults=faults
    )
    assert result.exit_code == 1, result.output
    assert result.output.count("crashes the worker") == 1, result.output
    assert f"{crashing_path} crashes" in result.output

    workspace.store_directory = workspace.directory / "empty-store"
    other_paths = [path for path in workspace.video_paths if path != crashing_path]
    assert workspace.run_command(*arguments, *other_paths, "--out", "q.csv").exit_code == 0
    expected_csv = (workspace.directory / "q.csv").read_bytes()
    assert (workspace.directory / "p.csv").read_bytes() == expected_csv


def test_run_video_crashes_worker_fails_unless_left_out(workspace):
    crashing_path, *other_paths = workspace.video_paths
    faults = make_crash_faults(crashing_path, "scan")
    experiment_toml = EXPERIMENT_TOML.replace("folds = 2", "folds = 3")
    workspace.experiment_path.write_text(experiment_toml)
    result = workspace.run_command(faults=faults, workers=2)
    assert result.exit_code == 1, result.output
    assert result.output.count("crashes the worker") == 1, result.output
    assert f"{crashing_path.name} crashes" in result.output
    assert "leave_out" in result.output
    assert list(workspace.output_directory.iterdir()) == []

    leave_out = f'leave_out = ["videos/{crashing_path.name}"]'
    workspace.experiment_path.write_text(f"{leave_out}\n{experiment_toml}")
    assert workspace.run_command(faults=faults).exit_code == 0
    predictions = pd.read_csv(workspace.output_directory / "predictions.csv")
    assert set(predictions["path"]) == {f"videos/{path.name}" for path in other_paths}
