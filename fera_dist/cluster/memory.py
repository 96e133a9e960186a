"""The memory of workers, and the number of workers that a host's memory allows."""

import socket
from collections import Counter
from typing import NamedTuple

from dask.system import CPU_COUNT
from distributed import Client, Worker, system

from fera_dist.cluster.backends.constants import WORKER_MEMORY_BYTES


class WorkerMemory(NamedTuple):
    """The memory that is available to one worker process.

    Attributes:
        bytes_per_worker: The worker's memory limit, or else its fraction of `shared_bytes`.
        shared_bytes: The memory that the workers of `host` share; 0 if the worker has a limit.
        host: The name of the worker's host.
        thread_count: The number of concurrent tasks that share `bytes_per_worker`.
    """

    bytes_per_worker: int
    shared_bytes: int
    host: str
    thread_count: int = 1


def get_default_worker_count() -> int:
    """Return the number of this host's cores, limited to the workers that its memory holds."""
    return max(1, min(CPU_COUNT, system.MEMORY_LIMIT // WORKER_MEMORY_BYTES))


def get_worker_memory(client: Client) -> WorkerMemory | None:
    """Return the memory of `client`'s worker with the least per thread, or None without workers."""
    limits = client.run(_get_limits, on_error="ignore").values()
    worker_count_by_host = Counter(host for host, *_ in limits)
    memories = []
    for host, worker_limit, host_limit, thread_count in limits:
        if worker_limit:
            memories.append(WorkerMemory(worker_limit, 0, host, thread_count))
        else:
            bytes_per_worker = host_limit // worker_count_by_host[host]
            memories.append(WorkerMemory(bytes_per_worker, host_limit, host, thread_count))
    return min(
        memories, key=lambda memory: memory.bytes_per_worker / memory.thread_count, default=None
    )


def _get_limits(dask_worker: Worker) -> tuple[str, int | None, int, int]:
    """Return the host name, worker limit, host limit (bytes) and thread count of `dask_worker`."""
    worker_limit = dask_worker.memory_manager.memory_limit
    return socket.gethostname(), worker_limit, system.MEMORY_LIMIT, dask_worker.state.nthreads
