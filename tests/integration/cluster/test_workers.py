"""The local cluster, and a scheduler on loopback that was started separately."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from threadpoolctl import threadpool_info

import fera_dist
from fera_dist.errors import SetupError
from fera_dist.execution.options import ExecutionOptions
from fera_dist.execution.tasks import Task
from tests.support.command_runner import (
    FERA_COMMAND,
    find_free_ports,
    get_process_listeners,
    wait_until,
)

NO_DASHBOARD_ARGUMENTS = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.mark.parametrize("processes", [False, True])
def test_connect_cluster_local_listens_only_on_loopback(runner, processes):
    script = f"""if True:
        import time
        from fera_dist.cluster.connection import ClusterOptions, connect_cluster
        with connect_cluster(ClusterOptions(workers=1, processes={processes})):
            print("ready", flush=True)
            time.sleep(300)
    """
    cluster = runner.start_process("cluster", sys.executable, "-c", script)
    cluster.wait_for_log("ready")
    addresses = get_process_listeners(cluster.pid)
    assert len(addresses) >= 4
    assert {address.ip for address in addresses} == {"127.0.0.1"}


@pytest.fixture
def scheduler_address(runner):
    (port,) = find_free_ports(1)
    command = ["dask", "scheduler", "--host", "127.0.0.1", "--port", port, *NO_DASHBOARD_ARGUMENTS]
    process = runner.start_process("scheduler", *command)
    process.wait_for_log("Scheduler at")
    return f"tcp://127.0.0.1:{port}"


def start_worker(runner, scheduler_address, **variables):
    command = ["dask", "worker", scheduler_address, "--host", "127.0.0.1", "--nthreads", 1]
    worker = runner.start_process(
        f"worker{len(variables)}", *command, "--no-nanny", *NO_DASHBOARD_ARGUMENTS, **variables
    )
    worker.wait_for_log("Registered to")
    return worker


def test_run_stage_late_worker_with_other_source_raises_setup_error(runner, scheduler_address):
    def get_thread_counts():
        import scipy.linalg  # noqa: F401  # loads a second BLAS

        return {pool["num_threads"] for pool in threadpool_info()}

    modified_source = runner.directory / "other"
    shutil.copytree(Path(fera_dist.__file__).parent, modified_source / "fera_dist")
    with (modified_source / "fera_dist" / "errors.py").open("a") as file:
        file.write("CHANGED = True\n")
    first_worker = start_worker(
        runner, scheduler_address, OMP_NUM_THREADS="2", OPENBLAS_NUM_THREADS="2"
    )
    options = ExecutionOptions(
        runner.directory / "store", scheduler=scheduler_address, progress=False
    )
    with options.open_executor() as executor:
        task = Task(get_thread_counts)
        assert executor.run_stage("Counting", [task]).values[task] == {1}
        first_worker.terminate()
        start_worker(runner, scheduler_address, PYTHONPATH=str(modified_source))
        wait_until(lambda: first_worker.poll() is not None, "the first worker to leave")
        with pytest.raises(SetupError, match=r"Worker tcp://127.0.0.1:\d+ on .* has fera_dist"):
            executor.run_stage("Testing", [Task(os.getpid)])
    with pytest.raises(SetupError, match="has fera_dist"), options.open_executor():
        pass
    assert not list((runner.directory / "store" / ".checks").iterdir())


def test_predict_worker_without_fera_dist_is_awaited_and_named(
    runner, scheduler_address, local_reference
):
    process = runner.start_process(
        "predict",
        *FERA_COMMAND,
        *local_reference.predict_arguments,
        "--scheduler",
        scheduler_address,
    )
    process.wait_for_log(f"Waiting for a worker to join {scheduler_address}")
    (runner.directory / "sitecustomize.py").write_text(
        "import sys; sys.modules['fera_dist'] = None"
    )
    start_worker(runner, scheduler_address, PYTHONPATH=str(runner.directory))
    process.wait_for_log(r"Error: Worker tcp://\S+ on \S+ cannot import fera_dist")


def test_jit_concurrent_cache_writes_keep_correct_code(runner):
    (runner.directory / "loops.py").write_text(
        "from fera_dist._jit import jit\n@jit\ndef half(x):\n    return x / 2\n"
    )
    # Simulates a race: both processes read an empty index, and the first one's is written last.
    script = "import loops; print(loops.half({}), sum(loops.half.stats.cache_hits.values()))"
    runner.environment["NUMBA_CACHE_DIR"] = "cache"
    runner.run_command(sys.executable, "-c", script.format(3))
    (index_path,) = runner.directory.rglob("*.nbi")
    first_index = index_path.read_bytes()
    index_path.unlink()
    runner.run_command(sys.executable, "-c", script.format(3j))
    index_path.write_bytes(first_index)
    assert runner.run_command(sys.executable, "-c", script.format(3)).stdout == "1.5 1\n"
