"""The bound on submitted tasks, and clusters that change or fail during a stage."""

import time
from operator import neg

import pytest

from fera_dist.cluster.memory import get_worker_memory
from fera_dist.errors import SetupError
from fera_dist.execution import dispatch
from fera_dist.execution.options import ExecutionOptions
from fera_dist.execution.tasks import Task


def make_sleep_tasks(task_count):
    return [Task(time.sleep, (0.02,)) for _ in range(task_count)]


def test_run_stage_many_tasks_submits_bounded_window(tmp_path, monkeypatch):
    monkeypatch.setattr(dispatch, "MAX_SUBMITTED_CALLS", 40)
    monkeypatch.setattr(dispatch, "_CALLS_PER_MESSAGE", 10)
    tasks = [Task(neg, (index,)) for index in range(300)]
    future_counts = []
    with ExecutionOptions(tmp_path, 2, progress=False).open_executor() as executor:
        executor.progress.advance = lambda _: future_counts.append(len(executor.client.futures))
        result = executor.run_stage("Negating", tasks)
    assert [result.values[task] for task in tasks] == [-index for index in range(300)]
    assert 30 <= max(future_counts) <= 80


def test_run_stage_worker_replaced_by_several_finishes_and_divides_memory(tmp_path):
    with ExecutionOptions(tmp_path, 1, processes=True, progress=False).open_executor() as executor:
        client = executor.client
        single_worker_bytes = get_worker_memory(client).bytes_per_worker
        original_addresses = list(client.nthreads())

        def replace_worker(_):
            if original_addresses:
                client.retire_workers([original_addresses.pop()], close_workers=True)
                client.cluster.scale(3)

        executor.progress.advance = replace_worker
        assert len(executor.run_stage("Waiting", make_sleep_tasks(50)).values) == 50
        client.wait_for_workers(2)
        assert executor.statistics["Waiting"].task_count == 50
        assert get_worker_memory(client).bytes_per_worker <= single_worker_bytes // 2


def test_run_stage_client_closed_raises_setup_error(tmp_path):
    with ExecutionOptions(tmp_path, 1, progress=False).open_executor() as executor:
        executor.progress.advance = lambda _: executor.client.close()
        with pytest.raises(SetupError, match="cluster went away while waiting"):
            executor.run_stage("Waiting", make_sleep_tasks(50))


def test_run_stage_all_local_workers_closed_raises_setup_error(tmp_path):
    with ExecutionOptions(tmp_path, 1, progress=False).open_executor() as executor:
        (worker,) = executor.client.cluster.workers.values()
        executor.client.sync(worker.close)
        with pytest.raises(SetupError, match="could not be restarted"):
            executor.run_stage("Waiting", [Task(int)])
