"""Dask objects as arguments, and the process-wide state that a run changes."""

import asyncio
import gc
import os
import sys
import time
from pathlib import Path

import pytest
from distributed import Client, LocalCluster

from fera_dist.cluster.backends.certificates import create_temporary_security
from fera_dist.cluster.backends.client import connect_client
from fera_dist.errors import InputError
from fera_dist.execution.options import ExecutionOptions
from fera_dist.execution.tasks import Task


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=1,
        processes=False,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        security=create_temporary_security(),
    ) as cluster:
        yield cluster


@pytest.mark.parametrize("parameter", ["scheduler", "cluster"])
@pytest.mark.parametrize("is_client", [True, False])
def test_open_executor_dask_object_runs_tasks_and_stays_open(
    tmp_path, cluster, parameter, is_client
):
    (worker,) = cluster.workers.values()
    executed_count = worker.state.executed_count
    with Client(cluster, set_as_default=False) as client:
        handle = client if is_client else cluster
        options = ExecutionOptions(tmp_path, progress=False, **{parameter: handle})
        task = Task(os.getpid)
        with options.open_executor() as executor:
            assert executor.run_stage("Testing", [task]).values[task] == os.getpid()
        assert worker.state.executed_count == executed_count + 1
        assert client.submit(abs, -1).result() == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scheduler": 8786}, "scheduler has type int; expected an address"),
        ({"scheduler": Path("scheduler.json")}, "scheduler has type .*Path; expected an address"),
        ({"cluster": {"kind": "ssh"}}, "cluster has type dict; expected the path"),
        ({"workers": "2"}, "workers has type str; expected an integer"),
    ],
)
def test_open_executor_wrong_type_raises_input_error(tmp_path, options, message):
    with (
        pytest.raises(InputError, match=message),
        ExecutionOptions(tmp_path, **options).open_executor(),
    ):
        pass


def test_open_executor_closed_client_raises_input_error(tmp_path, cluster):
    client = Client(cluster, set_as_default=False)
    client.close()
    with (
        pytest.raises(InputError, match="closed"),
        ExecutionOptions(tmp_path, scheduler=client).open_executor(),
    ):
        pass


def test_connect_client_slow_loop_shutdown_leaves_no_unretrieved_timeout(
    cluster, monkeypatch, caplog
):
    shutdown_executor = asyncio.BaseEventLoop.shutdown_default_executor

    async def delay_last_iteration(loop, *arguments):
        await shutdown_executor(loop, *arguments)
        time.sleep(0.05)  # every pending batching timer expires in the loop's last iteration

    monkeypatch.setattr(asyncio.BaseEventLoop, "shutdown_default_executor", delay_last_iteration)
    for _ in range(10):
        with connect_client(cluster.scheduler_address, cluster.security) as client:
            assert client.nthreads()
    del client
    gc.collect()
    assert "never retrieved" not in caplog.text


OVERLAPPING_RUNS_SCRIPT = """
import copy, logging, os, signal, sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import dask, distributed, numpy
from threadpoolctl import threadpool_info
from fera_dist.cluster.connection import ClusterOptions, connect_cluster
from fera_dist.cluster.backends.process_state import set_thread_limits

def get_thread_counts(user_api=None):
    pools = [pool for pool in threadpool_info() if user_api in (None, pool["user_api"])]
    return {pool["num_threads"] for pool in pools}

def get_state():
    return {
        "environment": dict(os.environ),
        "dask": copy.deepcopy(dask.config.config),
        "log levels": [handler.level for handler in logging.getLogger("distributed").handlers],
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "path": list(sys.path),
    }

set_thread_limits(3)
expected_state = get_state()
with ThreadPoolExecutor(1) as first_thread, ThreadPoolExecutor(1) as second_thread:
    first_run = ExitStack()
    second_run = ExitStack()
    first_connection = connect_cluster(ClusterOptions(1, processes=True))
    first_client = first_thread.submit(first_run.enter_context, first_connection).result()
    assert first_client.submit(os.getenv, "MALLOC_TOP_PAD_").result() == str(2**25)
    second_connection = connect_cluster(ClusterOptions(1))
    client = second_thread.submit(second_run.enter_context, second_connection).result()
    import scipy.linalg  # loads a second BLAS
    first_thread.submit(first_run.close).result()
    assert get_thread_counts("blas") == {1}
    assert os.environ["OPENBLAS_NUM_THREADS"] == "1"
    assert client.submit(abs, -1).result() == 1
    second_thread.submit(second_run.close).result()
    assert get_thread_counts("blas") == {3}, threadpool_info()
for name, value in get_state().items():
    assert value == expected_state[name], (name, value, expected_state[name])
with connect_cluster(ClusterOptions(1)):
    import sklearn.cluster  # loads OpenMP
    assert get_thread_counts() == {1}
assert get_thread_counts() == {3}, threadpool_info()
try:
    sys.exit(f"unexpected default client {distributed.default_client()}")
except ValueError:
    pass
"""


def test_connect_cluster_overlapping_runs_restore_process_state(runner):
    assert not runner.run_command(sys.executable, "-c", OVERLAPPING_RUNS_SCRIPT).stderr
