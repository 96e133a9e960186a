"""Separate hosts, running the commands of the compose file, with TLS and a store on S3."""

import shlex
import sys
from pathlib import Path

import pytest
import yaml

import fera_dist
from tests.support.command_runner import DEPLOY_DIRECTORY, FERA_COMMAND, wait_until
from tests.support.network_hosts import create_network
from tests.support.servers import start_s3

SERVICES = yaml.safe_load((DEPLOY_DIRECTORY / "docker" / "compose.yaml").read_text())["services"]
CLUSTER_ARGUMENTS = ["--cluster", "cluster.toml"]
S3_ARGUMENTS = ["--store", "s3://faces/store"]


def copy_secrets(host, service, certificate_directory):
    host.run_command("mkdir", "/run/secrets")
    host.run_command(
        "cp",
        "-p",
        *(certificate_directory / name for name in SERVICES[service]["secrets"]),
        "/run/secrets",
    )


def start_service(host, service, certificate_directory, **variables):
    copy_secrets(host, service, certificate_directory)
    command = shlex.split(SERVICES[service]["command"])
    environment = SERVICES[service]["environment"]
    variables |= {name: value for name, value in environment.items() if value}
    return host.start_process(f"{service}-{host.address}", *command, **variables)


@pytest.fixture(scope="module")
def hosts(tmp_path_factory, certificate_directory):
    directory = tmp_path_factory.mktemp("network")
    with create_network(directory, ["s3", "scheduler", "driver", "node1", "node2"]) as hosts:
        s3_environment = start_s3(hosts["s3"], hosts["s3"].address)
        for name in ("driver", "node1", "node2"):
            hosts[name].environment |= s3_environment
        start_service(hosts["scheduler"], "scheduler", certificate_directory)
        copy_secrets(hosts["driver"], "driver", certificate_directory)
        (directory / "cluster.toml").write_text(
            'kind = "scheduler"\naddress = "scheduler"\ncerts = "/run/secrets"'
        )
        wait_until(
            lambda: "0.0.0.0:8786" in hosts["scheduler"].get_listening_addresses(), "the scheduler"
        )
        yield hosts


@pytest.fixture(scope="module")
def worker_processes(hosts, certificate_directory):
    """Two workers that start with four BLAS threads; node2 has no writable cache directory."""
    home = hosts["node2"].directory / "home"
    home.mkdir()
    for directory in (home, Path(fera_dist.__file__).parent):
        hosts["node2"].run_command("mount", "--bind", "--read-only", directory, directory)
    no_cache_variables = {
        "HOME": str(home),
        "XDG_CACHE_HOME": str(home),
        "NUMBA_CACHE_DIR": "",
        "FERA_WEIGHTS": "",
    }
    thread_variables = {"OMP_NUM_THREADS": "4", "OPENBLAS_NUM_THREADS": "4"}
    processes = [
        start_service(hosts["node1"], "worker", certificate_directory, **thread_variables),
        start_service(
            hosts["node2"],
            "worker",
            certificate_directory,
            **thread_variables,
            **no_cache_variables,
        ),
    ]
    wait_until(
        lambda: all("Registered to" in process.read_log() for process in processes), "the workers"
    )
    return processes


def test_run_and_predict_separate_hosts_with_s3_match_local_results(
    hosts, worker_processes, local_reference
):
    driver = hosts["driver"]
    driver.run_command(
        *FERA_COMMAND, *local_reference.run_arguments, *CLUSTER_ARGUMENTS, *S3_ARGUMENTS
    )
    local_reference.assert_same_run(driver.directory)
    tls_variables = {
        name: value for name, value in SERVICES["driver"]["environment"].items() if value
    }
    driver.run_command(
        *FERA_COMMAND,
        *local_reference.predict_arguments,
        "--scheduler",
        "tls://scheduler:8786",
        *S3_ARGUMENTS,
        **tls_variables,
    )
    local_reference.assert_same_prediction(driver.directory)


def test_compose_commands_external_ports_require_certificate(hosts, worker_processes):
    for name, expected_count in (("scheduler", 1), ("node1", 2)):  # a worker, and its nanny
        ports = hosts[name].get_external_ports()
        assert len(ports) == expected_count
        assert hosts[name].get_http_routes() == []
        assert all(
            hosts["driver"].is_certificate_required(name, port, "/run/secrets/ca.pem")
            for port in ports
        )


def test_predict_missing_or_wrong_certificate_is_rejected(hosts, local_reference):
    driver = hosts["driver"]
    arguments = [*local_reference.predict_arguments, "--overwrite", *S3_ARGUMENTS]
    assert "Cannot join" in driver.get_fera_error(*arguments, "--scheduler", "tcp://scheduler:8786")
    assert "certificate" in driver.get_fera_error(*arguments, "--scheduler", "tls://scheduler:8786")
    driver.run_command(*FERA_COMMAND, "cluster", "certs", "other")
    driver.run_command("cp", "/run/secrets/ca.pem", "other")  # so only the scheduler rejects
    (driver.directory / "other.toml").write_text(
        'kind="scheduler"\naddress="scheduler"\ncerts="other"'
    )
    assert "Cannot join" in driver.get_fera_error(*arguments, "--cluster", "other.toml")


def test_run_unshared_store_at_same_path_names_workers(hosts, worker_processes, local_reference):
    for name in ("node1", "node2"):
        script = "from fera_dist.store import Store; Store('/run/store').prepare()"
        hosts[name].run_command(sys.executable, "-c", script)
    message = hosts["driver"].get_fera_error(
        *local_reference.run_arguments, "--overwrite", *CLUSTER_ARGUMENTS, "--store", "/run/store"
    )
    assert "on node1 does not see this host's store at /run/store" in message
    assert f"Other invalid workers: tls://{hosts['node2'].address}" in message


@pytest.mark.parametrize("hidden_file", ["model", "video"])
def test_predict_file_missing_on_one_worker_names_that_worker(
    hosts, worker_processes, local_reference, hidden_file
):
    directory = (
        local_reference.model_directory
        if hidden_file == "model"
        else local_reference.video_paths[0].parent
    )
    hosts["node2"].run_command("mount", "-t", "tmpfs", "none", directory)
    try:
        message = hosts["driver"].get_fera_error(
            *local_reference.predict_arguments, "--overwrite", *CLUSTER_ARGUMENTS, *S3_ARGUMENTS
        )
    finally:
        hosts["node2"].run_command("umount", "--lazy", directory)
    assert f"on node2 cannot read {directory}" in message
    assert "Other invalid workers" not in message
