"""The SLURM backend, on a single-node SLURM."""

import sys

import pytest

from tests.support.command_runner import DEPLOY_DIRECTORY, FERA_COMMAND, wait_until
from tests.support.network_hosts import IsolatedHost
from tests.support.servers import start_slurm


@pytest.fixture
def host(tmp_path):
    with IsolatedHost(tmp_path) as host:
        start_slurm(host)
        yield host


def write_cluster_file(host, *lines):
    common_lines = ['kind = "slurm"', 'host = "127.0.0.1"', 'certs = "my keys"', 'logs = "my logs"']
    (host.directory / "cluster.toml").write_text("\n".join([*common_lines, *lines]))


def get_job_states(host):
    """Return the state of each worker job on `host`, oldest first."""
    command = ["squeue", "-h", "--states=all", "--name=fera-worker", "--sort=i", "-o%T"]
    return host.run_command(*command).stdout.split()


def test_slurm_backend_batch_file_matches_local_run(host, local_reference):
    write_cluster_file(host, "jobs = 2", "workers = 1", 'queue = "short"')
    sbatch_command = ["sbatch", "--wait", DEPLOY_DIRECTORY / "slurm" / "driver.sbatch"]
    result = host.run_command(
        *sbatch_command, *local_reference.run_arguments, "--cluster", "cluster.toml", check=False
    )
    log = (host.directory / "fera-1.log").read_text()
    assert result.returncode == 0, log
    assert "Waiting for a worker" in log, log
    assert "Traceback" not in log, log
    local_reference.assert_same_run(host.directory)
    wait_until(lambda: not host.run_command("squeue", "-h").stdout, "the jobs to end", 60)


def test_slurm_backend_short_walltime_replaces_workers_before_timeout(host, local_reference):
    write_cluster_file(host, "workers = 2", 'walltime = "00:01:00"')
    server = host.start_process("cluster", *FERA_COMMAND, "cluster", "start", "cluster.toml")
    server.wait_for_log("Workers: 2")
    assert host.get_http_routes() == []
    server.wait_for_log("Workers: 2.*Workers: 0")
    host.run_command(*FERA_COMMAND, *local_reference.predict_arguments, "--cluster", "cluster.toml")
    local_reference.assert_same_prediction(host.directory)
    assert get_job_states(host)[0] == "COMPLETED"  # not TIMEOUT
    assert len(get_job_states(host)) > 1

    host.send_sigint(server)
    server.wait_for_log("has stopped")
    wait_until(lambda: not host.run_command("squeue", "-h").stdout, "the jobs to end", 60)
    assert "Traceback" not in server.read_log()


@pytest.mark.parametrize(
    ("line", "message"),
    [('queue = "long"', "invalid partition"), ('python = "/absent"', "/absent: No such file")],
)
def test_slurm_backend_failing_jobs_exit_with_cause(host, local_reference, line, message):
    write_cluster_file(host, "workers = 1", line)
    assert message in host.get_fera_error(
        *local_reference.predict_arguments, "--cluster", "cluster.toml"
    )
    assert len(get_job_states(host)) <= 1


def test_get_active_job_ids_hidden_partition_lists_pending_job(host):
    script = """if True:
        import os, subprocess
        from fera_dist.cluster.backends.slurm_jobs import get_active_job_ids
        os.setuid(65534)  # root sees hidden partitions
        os.chdir("/")
        command = ["sbatch", "--parsable", "--partition=hidden", "--job-name=other", "--wrap=true"]
        job_id = subprocess.check_output(command, text=True).strip()
        assert not subprocess.check_output(["squeue", "--noheader", "--me"])
        os.environ["SQUEUE_STATES"] = "RUNNING"
        assert get_active_job_ids([]) == {job_id}
        subprocess.check_call(["scancel", job_id])
        assert get_active_job_ids([]) == set()
    """
    host.run_command("cp", "slurm.conf", "/run/slurm.conf")
    host.run_command(sys.executable, "-c", script, SLURM_CONF="/run/slurm.conf")
