"""Real servers, configured in a test's directory."""

import json
import os
import sys
from importlib.util import find_spec

import pytest

from tests.support.command_runner import find_free_ports, require_program, wait_until

S3_ACCESS_KEY = "test-key-id"
S3_SECRET_KEY = "test-secret-of-no-account"
_CREATE_BUCKET_SCRIPT = """
import s3fs
files = s3fs.S3FileSystem()
if not files.exists("faces"):
    files.call_s3("create_bucket", Bucket="faces")
files.pipe("faces/ready", b"1" * 10_000)
"""


def get_s3_environment(endpoint):
    """Return the variables with which an S3 client contacts only `endpoint`."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": S3_ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": S3_SECRET_KEY,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": "/dev/null",
        "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
        "no_proxy": "*",
    }


def start_s3(runner, address="127.0.0.1"):
    """Start SeaweedFS on `address` with the bucket ``faces``; return its clients' variables."""
    pytest.importorskip("s3fs")
    data_directory = runner.directory / "seaweed"
    data_directory.mkdir()
    # For an administrator, SeaweedFS would create any missing bucket automatically.
    identities = [
        {
            "name": key,
            "credentials": [{"accessKey": key, "secretKey": S3_SECRET_KEY}],
            "actions": actions,
        }
        for key, actions in (("admin", ["Admin"]), (S3_ACCESS_KEY, ["Read", "Write", "List"]))
    ]
    (data_directory / "s3.json").write_text(json.dumps({"identities": identities}))
    port_options = [
        f"{component}.port{suffix}"
        for component in ("s3", "master", "volume", "filer")
        for suffix in ("", ".grpc")
    ]
    ports = dict(zip(port_options, find_free_ports(len(port_options)), strict=True))
    runner.start_process(
        "seaweed",
        *(require_program("weed"), "server", "-s3", f"-dir={data_directory}"),
        f"-s3.config={data_directory}/s3.json",
        *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-s3.ip.bind={address}", "-s3.port.iceberg=0"),
        *("-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=32"),
        *("-volume.minFreeSpace=0", "-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
        *(f"-{option}={port}" for option, port in ports.items()),
    )
    environment = get_s3_environment(f"http://{address}:{ports['s3.port']}")
    command = [sys.executable, "-c", f"import sys; sys.tracebacklimit = 0\n{_CREATE_BUCKET_SCRIPT}"]
    admin_environment = environment | {"AWS_ACCESS_KEY_ID": "admin"}
    wait_until(
        lambda: not runner.run_command(*command, check=False, **admin_environment).returncode,
        "SeaweedFS",
        5,
    )
    return environment


def start_sshd(host):
    """Start sshd on `host`, and write an ``ssh_config`` that maps every host name to it."""
    pytest.importorskip("asyncssh")
    directory = host.directory
    sshd = require_program("sshd")
    for key in ("host_key", "user_key"):
        host.run_command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
    host_key = (directory / "host_key.pub").read_text()
    (directory / "known_hosts").write_text(f"[127.0.0.1]:2222 {host_key}")
    # These can select OpenBLAS's kernels, and a worker with other kernels would round differently.
    blas_variables = [
        f"{name}={value}" for name, value in os.environ.items() if name.startswith("OPENBLAS_")
    ]
    (directory / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:2222\nHostKey {directory}/host_key\n"
        "PidFile none\nStrictModes no\n"
        f"AuthorizedKeysFile {directory}/user_key.pub\nPasswordAuthentication no\n"
        f"SetEnv HOME={directory} {' '.join(blas_variables)}\n"
    )
    (directory / "ssh_config").write_text(
        f"Host *\nPort 2222\nHostName 127.0.0.1\nIdentityFile {directory}/user_key\n"
        f"IdentityAgent none\nUserKnownHostsFile {directory}/known_hosts\n"
    )
    host.run_command("mkdir", "/run/sshd")
    host.start_process("sshd", sshd, "-D", "-e", "-f", directory / "sshd_config")
    wait_until(lambda: "127.0.0.1:2222" in host.get_listening_addresses(), "sshd")


def start_slurm(host):
    """Start a single-node SLURM that declares eight cores, and configure `host` to use it."""
    if not find_spec("dask_jobqueue"):  # importing it would replace pytest's SIGINT handler
        pytest.skip("dask-jobqueue is missing")
    munged = require_program("munged")
    slurmctld = require_program("slurmctld")
    slurmd = require_program("slurmd")
    host.run_command("mkdir", "/run/munge", "/run/state", "/run/spool")
    # SLURM resolves no name on a host whose only address is 127.0.0.1.
    host.run_command("ip", "address", "add", "127.0.0.2/8", "dev", "lo")
    host.run_command("mungekey", "--keyfile=/run/munge/key")
    config_path = host.directory / "slurm.conf"
    config_path.write_text(
        "ClusterName=test\nSlurmctldHost=localhost(127.0.0.1)\nSlurmUser=root\n"
        "StateSaveLocation=/run/state\nSlurmdSpoolDir=/run/spool\n"
        "ProctrackType=proctrack/linuxproc\nTaskPlugin=task/none\nMpiDefault=none\n"
        "SelectType=select/cons_tres\nSelectTypeParameters=CR_Core_Memory\nMailProg=/bin/true\n"
        "SlurmdParameters=config_overrides\nSchedulerParameters=batch_sched_delay=0\n"
        "NodeName=localhost NodeAddr=127.0.0.1 CPUs=8 RealMemory=32000\n"
        "PartitionName=short Nodes=localhost Default=YES State=UP\n"
        "PartitionName=hidden Nodes=localhost Hidden=YES State=DOWN\n"  # its jobs stay pending
    )
    host.environment["SLURM_CONF"] = str(config_path)
    munge_options = [
        "--key-file=/run/munge/key",
        "--seed-file=/run/munge/seed",
        "--origin=127.0.0.1",
    ]
    host.start_process("munged", munged, "--foreground", "--force", *munge_options)
    wait_until(
        lambda: not host.run_command("munge", "--no-input", check=False).returncode, "munge", 10
    )
    host.start_process("slurmctld", slurmctld, "-D")
    host.start_process("slurmd", slurmd, "-D")
    wait_until(
        lambda: "idle\n" in host.run_command("sinfo", "-h", "-o%T", check=False).stdout, "SLURM", 20
    )
