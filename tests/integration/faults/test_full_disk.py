"""A full file system under the store or under the output directory."""

import shutil
import subprocess
from contextlib import contextmanager

import pytest


@contextmanager
def mount_tmpfs(directory, size):
    """Mount a tmpfs of `size` at the new `directory`, and yield a function that resizes it."""

    def resize_disk(new_size):
        subprocess.run(["mount", "-o", f"remount,size={new_size}", directory], check=True)

    directory.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", directory]
    if not shutil.which("mount") or subprocess.run(command, capture_output=True).returncode:
        pytest.skip("a full disk needs permission to mount a tmpfs")
    try:
        yield resize_disk
    finally:
        subprocess.run(["umount", directory], check=True)


def read_all_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_run_store_disk_full_fails_and_resumes(workspace, expected_predictions, run_fera):
    store_directory = workspace.store_directory
    with mount_tmpfs(store_directory, "600k") as resize_disk:
        result = workspace.run_command()
        assert result.exit_code == 1, result.output
        assert "This run will store about" in result.output
        assert not workspace.list_artifact_directories("tracks")

        resize_disk("3m")
        result = workspace.run_command(workers=2)
        assert result.exit_code == 1, result.output
        assert "No space left" in result.output
        assert "--store" in result.output

        next(store_directory.glob("timelines/*/zarr.json")).unlink()
        write_times = workspace.get_write_times()
        with pytest.raises(OSError, match="No space"):
            (store_directory / "filler").write_bytes(bytes(2**22))
        process = run_fera("store", "prune", store_directory, cwd=workspace.directory)
        assert process.returncode == 0, process
        assert "Removed unfinished" in process.stdout

        resize_disk("64m")
        assert 0 < workspace.run_experiment()["Tracking faces"] < 4
        assert write_times.items() <= workspace.get_write_times().items()
    assert workspace.read_predictions() == expected_predictions


def test_run_and_predict_output_disk_full_keep_existing_files(
    cached_workspace, reference_workspace
):
    workspace = cached_workspace
    output_directory = workspace.output_directory
    model_directory = reference_workspace.output_directory
    csv_path = output_directory / "new.csv"
    predict_arguments = ("predict", model_directory, *workspace.video_paths, "--out", csv_path)
    with mount_tmpfs(output_directory, "64m") as resize_disk:
        workspace.run_experiment()
        expected_files = read_all_files(output_directory)
        resize_disk(shutil.disk_usage(output_directory).used + 8192)
        for arguments in ((), predict_arguments):
            result = workspace.run_command(*arguments)
            assert result.exit_code == 1, result.output
            assert "Cannot write in" in result.output
            assert read_all_files(output_directory) == expected_files
        resize_disk("64m")
        assert workspace.run_experiment() == {"Reading files": 4}
        assert workspace.read_predictions() == reference_workspace.read_predictions()
