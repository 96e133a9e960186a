"""The Kubernetes tunnel, with a mock of ``kubectl port-forward`` that forwards on loopback."""

import os
import signal
import sys
import time

import psutil
import pytest

from fera_dist.cluster.backends.client import connect_client, count_workers
from fera_dist.cluster.backends.tunnel import open_tunnel
from fera_dist.cluster.connection import ClusterOptions, connect_cluster
from fera_dist.errors import SetupError
from fera_dist.execution.options import ExecutionOptions
from fera_dist.execution.tasks import Task

PORT_FORWARD_SCRIPT = """
import asyncio, os, pathlib, sys

async def copy_stream(reader, writer):
    while data := await reader.read(65536):
        writer.write(data)
    writer.close()

async def forward_connection(reader, writer):
    remote_reader, remote_writer = await asyncio.open_connection("127.0.0.1", int(sys.argv[1]))
    await asyncio.gather(copy_stream(reader, remote_writer), copy_stream(remote_reader, writer))

async def main():
    local_port = int(sys.argv[-1].split(":")[0] or 0)
    server = await asyncio.start_server(forward_connection, "127.0.0.1", local_port)
    pathlib.Path(sys.argv[2]).write_text(str(os.getpid()))
    print(f"Forwarding from 127.0.0.1:{server.sockets[0].getsockname()[1]} -> 8786", flush=True)
    await server.serve_forever()

asyncio.run(main())
"""


def return_after_delay(value):
    time.sleep(0.02)
    return value


def test_open_tunnel_process_exits_during_stage_run_completes(tmp_path):
    pid_path = tmp_path / "pid"
    killed_pids = []
    completed_sizes = []

    def kill_tunnel():
        killed_pids.append(int(pid_path.read_text()))
        os.kill(killed_pids[-1], signal.SIGKILL)

    def record_progress(size):
        completed_sizes.append(size)
        if len(completed_sizes) in (5, 50):
            kill_tunnel()

    with connect_cluster(ClusterOptions(workers=1)) as local_client:
        port = local_client.scheduler.address.rpartition(":")[2]
        kubectl = [sys.executable, "-c", PORT_FORWARD_SCRIPT, port, str(pid_path)]
        with (
            open_tunnel(kubectl, "scheduler") as address,
            connect_client(address, local_client.security) as client,
        ):
            with ExecutionOptions(
                tmp_path / "store", scheduler=client, progress=False
            ).open_executor() as executor:
                executor.progress.advance = record_progress
                tasks = [Task(return_after_delay, (index,)) for index in range(100)]
                result = executor.run_stage("Testing", tasks)
                assert [result.values[task] for task in tasks] == list(range(100))
            kill_tunnel()
            assert count_workers(client) == 1  # what `fera cluster start` polls
    assert len(completed_sizes) == 100
    assert len(set(killed_pids)) == 3
    assert not psutil.pid_exists(int(pid_path.read_text()))


def test_open_tunnel_kubectl_fails_raises_its_message():
    kubectl = [sys.executable, "-c", "raise SystemExit('service not found')"]
    with pytest.raises(SetupError, match="service not found"), open_tunnel(kubectl, "scheduler"):
        pass
