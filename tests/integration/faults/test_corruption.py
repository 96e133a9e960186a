"""Corrupt artifacts, and videos that are replaced."""

import random
import shutil

import pytest

from fera_dist.cli.store_reports import verify_store
from fera_dist.media import read_frames, scan, write_video
from tests.support.fault_injection import ARTIFACT_KIND_BY_STAGE

ARTIFACT_KINDS = [*ARTIFACT_KIND_BY_STAGE.values(), "tracks", "plans"]


def flip_random_bit(path):
    data = bytearray(path.read_bytes())
    rng = random.Random(0)
    data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
    path.write_bytes(data)


def corrupt_chunk(artifact_directory):
    flip_random_bit(next(artifact_directory.glob("c.*")))


def corrupt_document(artifact_directory):
    flip_random_bit(artifact_directory / "zarr.json")


def delete_chunk(artifact_directory):
    next(artifact_directory.glob("c.*")).unlink()


def write_mirrored_video(source_path, output_path):
    frames = read_frames(source_path, scan(source_path), 0, 40)
    write_video(output_path, (frame[:, ::-1].copy() for frame in frames), 25)
    return output_path


@pytest.mark.parametrize("corrupt_artifact", [corrupt_chunk, corrupt_document, delete_chunk])
def test_run_after_verify_rebuilds_only_corrupt_artifacts_without_restart(
    cached_workspace, expected_predictions, corrupt_artifact, capsys
):
    workspace = cached_workspace
    original_times = workspace.get_write_times()
    corrupt_keys = set()
    for kind in ARTIFACT_KINDS:
        artifact_directory = workspace.list_artifact_directories(kind)[0]
        corrupt_artifact(artifact_directory)
        corrupt_keys.add(f"{kind}/{artifact_directory.name}")
    for _ in range(2):
        report, is_valid = verify_store(workspace.store_directory, progress=False)
        assert not is_valid
        assert {key for key in original_times if key in report} == corrupt_keys

    task_counts = workspace.run_experiment(progress=True)

    assert "Rebuilding" not in capsys.readouterr().err
    assert task_counts.pop("Reading files") == 4
    assert task_counts.pop("Tracking faces") <= 2
    assert set(task_counts.values()) == {1}
    write_times = workspace.get_write_times()
    rebuilt_keys = {key for key in write_times if write_times[key] != original_times[key]}
    assert corrupt_keys <= rebuilt_keys
    # A track's volume is written along with it.
    assert [key.split("/")[0] for key in rebuilt_keys - corrupt_keys] in ([], ["volumes"])
    assert workspace.read_predictions() == expected_predictions
    assert workspace.is_store_valid()


@pytest.mark.parametrize("kind", ARTIFACT_KINDS)
def test_run_all_artifacts_of_kind_corrupt_rebuilds_them_in_few_restarts(
    cached_workspace, expected_predictions, kind
):
    workspace = cached_workspace
    # A fully cached run reads few artifacts, so delete the outputs of the last stages.
    for downstream_kind in {"fits", "scores", "decisions"} - {kind}:
        for artifact_directory in workspace.list_artifact_directories(downstream_kind):
            shutil.rmtree(artifact_directory)
    corrupt_artifact = corrupt_document if kind == "decisions" else corrupt_chunk
    for artifact_directory in workspace.list_artifact_directories(kind):
        corrupt_artifact(artifact_directory)
    # Each attempt reads 4 files. Plans are read in two stages, so they take three attempts.
    assert workspace.run_experiment()["Reading files"] <= 3 * 4
    assert workspace.read_predictions() == expected_predictions
    assert workspace.is_store_valid()


def test_predict_corrupt_scores_are_rebuilt(workspace, reference_workspace):
    arguments = ["predict", reference_workspace.output_directory, *workspace.video_paths[:2]]
    assert workspace.run_command(*arguments, "--out", "a.csv").exit_code == 0
    for artifact_directory in workspace.list_artifact_directories("scores"):
        delete_chunk(artifact_directory)
    result = workspace.run_command(*arguments, "--out", "b.csv")
    assert result.exit_code == 0, result.output
    assert result.output.count("Rebuilding") == 2, result.output
    expected_csv = (workspace.directory / "a.csv").read_bytes()
    assert (workspace.directory / "b.csv").read_bytes() == expected_csv


def test_run_video_replaced_between_runs_is_tracked_again(cached_workspace, expected_predictions):
    workspace = cached_workspace
    video_path = workspace.video_paths[0]
    write_mirrored_video(video_path, workspace.directory / "new.mp4").replace(video_path)
    assert workspace.run_experiment(overwrite=True)["Tracking faces"] == 1
    resumed_predictions = workspace.read_predictions()
    shutil.rmtree(workspace.store_directory)
    workspace.run_experiment()
    assert resumed_predictions == workspace.read_predictions()
    assert resumed_predictions != expected_predictions


def test_run_video_replaced_during_run_fails_and_caches_nothing_of_it(
    workspace, reference_workspace
):
    video_path = workspace.video_paths[2]
    mirrored_path = write_mirrored_video(video_path, workspace.directory / "new.mp4")
    fault = {
        "event": f"open .*{video_path.name}",
        "caller": "iter_face_batches",
        "action": ["mv", str(mirrored_path), str(video_path)],
    }
    result = workspace.run_command(faults=[fault])
    assert result.exit_code == 1, result.output
    assert f"{video_path.name} changed" in result.output
    # Nothing from the new video may have been stored under the original's hash.
    shutil.copy(reference_workspace.video_paths[2], video_path)
    assert workspace.run_experiment()["Tracking faces"] == 1
    assert workspace.read_predictions() == reference_workspace.read_predictions()
