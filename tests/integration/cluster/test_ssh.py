"""The SSH backend, against OpenSSH's sshd."""

import pytest

from tests.support.command_runner import FERA_COMMAND, wait_until
from tests.support.network_hosts import IsolatedHost
from tests.support.servers import start_sshd

CLUSTER_ARGUMENTS = ["--cluster", "cluster.toml"]


@pytest.fixture
def host(tmp_path):
    with IsolatedHost(tmp_path) as host:
        start_sshd(host)
        yield host


def write_cluster_file(host, **changes):
    settings = {"kind": "ssh", "hosts": ["node1", "root@node2:2222"], "workers": 1}
    settings |= {"host": "127.0.0.1", "ssh_config": "ssh_config", "certs": "the lab's keys"}
    lines = [f"{name} = {value!r}\n" for name, value in (settings | changes).items()]
    (host.directory / "cluster.toml").write_text("".join(lines))


def get_worker_commands(host):
    return [command for command in host.get_command_lines() if "dask_spec" in command]


def test_ssh_backend_run_starts_and_stops_workers(host, local_reference):
    write_cluster_file(host)
    host.run_command(*FERA_COMMAND, *local_reference.run_arguments, *CLUSTER_ARGUMENTS)
    local_reference.assert_same_run(host.directory)
    assert (host.directory / "sshd.log").read_text().count("Accepted publickey") >= 2
    wait_until(lambda: not get_worker_commands(host), "the workers to end", 30)


def test_cluster_start_ssh_serves_other_commands_until_interrupted(host, local_reference):
    write_cluster_file(host)
    address_path = host.directory / "cluster.toml.address"
    address_path.write_text("tls://127.0.0.1:9")  # stale
    server = host.start_process("cluster", *FERA_COMMAND, "cluster", "start", "cluster.toml")
    server.wait_for_log("Workers: 2")
    ca_path = host.directory / "the lab's keys" / "ca.pem"
    ports = {*host.get_external_ports(), address_path.read_text().rpartition(":")[2]}
    assert all(host.is_certificate_required("127.0.0.1", port, ca_path) for port in ports)
    assert host.get_http_routes() == []
    assert "already running" in host.get_fera_error("cluster", "start", "cluster.toml")
    result = host.run_command(*FERA_COMMAND, *local_reference.predict_arguments, *CLUSTER_ARGUMENTS)
    assert "Joining the cluster" in result.stderr
    local_reference.assert_same_prediction(host.directory)
    assert len(get_worker_commands(host)) >= 2

    host.send_sigint(server)
    server.wait_for_log("has stopped")
    wait_until(lambda: not get_worker_commands(host), "the workers to end", 60)
    assert not address_path.exists()
    assert "Traceback" not in server.read_log()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"hosts": ["node1", "node2:2223"]}, "Cannot log in to node2:2223"),
        ({"hosts": "node1", "python": "/absent/python"}, "node1 cannot import fera_dist"),
        ({"port": 2222}, "Cannot start a scheduler"),
    ],
)
def test_cluster_start_ssh_failure_names_host(host, changes, message):
    write_cluster_file(host, **changes)
    assert message in host.get_fera_error("cluster", "start", "cluster.toml")
    assert not get_worker_commands(host)
