"""A store on S3, served by SeaweedFS."""

import json
import sys

import pytest

from tests.support.command_runner import FERA_COMMAND, CommandRunner, find_free_ports
from tests.support.servers import S3_SECRET_KEY, get_s3_environment, start_s3


@pytest.fixture(scope="module")
def s3_environment(tmp_path_factory):
    with CommandRunner(tmp_path_factory.mktemp("s3")) as server:
        yield start_s3(server)


def test_run_s3_store_matches_local_results_and_caches_them(
    s3_environment, runner, local_reference
):
    runner.environment |= s3_environment
    store_url = "s3://faces/with space/store/"
    first_run = runner.run_command(
        *FERA_COMMAND, *local_reference.run_arguments, "--store", store_url
    )
    local_reference.assert_same_run(runner.directory)
    second_run = runner.run_command(
        *FERA_COMMAND, *local_reference.run_arguments, "--store", store_url
    )
    local_reference.assert_same_run(runner.directory)
    stages = [
        {line.split(":")[0] for line in run.stderr.splitlines() if ": done" in line}
        for run in (first_run, second_run)
    ]
    assert "Tracking faces" in stages[0]
    assert stages[1] == {"Reading files"}
    prediction = runner.run_command(
        *FERA_COMMAND, *local_reference.predict_arguments, "--store", store_url
    )
    local_reference.assert_same_prediction(runner.directory)
    assert "Unclosed" not in prediction.stderr

    for command in ("info", "verify", "prune"):
        runner.run_command(*FERA_COMMAND, "store", command, store_url)
    copy_script = (
        "import s3fs; s3fs.S3FileSystem().get('faces/with space/store', 'copy', recursive=True)"
    )
    runner.run_command(sys.executable, "-c", copy_script)
    assert json.loads((runner.directory / "copy" / "zarr.json").read_text())["node_type"] == "group"
    assert not (runner.directory / "fera-store").exists()
    file_contents = [file.read_bytes() for file in runner.directory.rglob("*") if file.is_file()]
    assert not any(
        S3_SECRET_KEY.encode() in content for content in [*file_contents, first_run.stderr.encode()]
    )


@pytest.mark.parametrize(
    ("url", "variables", "hint"),
    [
        ("s3://absent/store", {}, "the bucket 'absent'"),
        ("s3://faces/store", {"AWS_SECRET_ACCESS_KEY": "hunter2"}, "Check AWS_ACCESS_KEY_ID"),
        ("s3://faces/store", {"AWS_ENDPOINT_URL": "http://me:hunter2@127.0.0.1:{}"}, "ENDPOINT"),
        ("s3://faces", {}, "holds other files"),
    ],
)
def test_run_s3_error_gives_hint_without_credentials(
    s3_environment, runner, generated_manifest, url, variables, hint
):
    variables = {name: value.format(*find_free_ports(1)) for name, value in variables.items()}
    (runner.directory / "e.toml").write_text(f"[train]\nmine = '{generated_manifest}'")
    runner.environment |= s3_environment | variables | {"AWS_MAX_ATTEMPTS": "1"}
    message = runner.get_fera_error("run", "e.toml", "--out", "out", "--store", url)
    assert url in message
    assert hint in message
    assert "hunter2" not in message


def test_store_info_missing_s3fs_names_install_command(runner):
    script = "import sys; sys.modules['s3fs'] = None; from fera_dist.cli import main; main()"
    command = [sys.executable, "-c", script, "store", "info", "s3://faces/store"]
    result = runner.run_command(*command, check=False, **get_s3_environment("http://127.0.0.1:9"))
    assert result.returncode == 1
    assert "pip install s3fs" in result.stderr
