"""Connecting to the Dask cluster that a caller names, or starting a local one."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from os import PathLike
from pathlib import Path

from distributed import Client, LocalCluster, SpecCluster, Status, default_client
from distributed.deploy import Cluster

from fera_dist.cluster.backends.certificates import create_temporary_security
from fera_dist.cluster.backends.client import (
    NoteCallback,
    connect_client,
    monitor_workers,
    normalize_scheduler_address,
)
from fera_dist.cluster.backends.constants import (
    LOOPBACK_HTTP_ADDRESS,
    MALLOC_ENVIRONMENT,
    MAX_WORKERS,
)
from fera_dist.cluster.backends.process_state import use_single_thread
from fera_dist.cluster.backends.scheduler import start_cluster
from fera_dist.cluster.memory import get_default_worker_count
from fera_dist.errors import InputError

DaskHandle = Client | Cluster  # owned by the caller, and left open

_LOCAL_DASK_CONFIG = {
    # Loopback is shared with this host's other users, so no page is served.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # These only supply the dashboard, and would use a twentieth of a core.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "5s",
}
# glibc reads these variables only when a process starts.
_PRE_SPAWN_DASK_CONFIG = {
    f"distributed.nanny.pre-spawn-environ.{name}": value
    for name, value in MALLOC_ENVIRONMENT.items()
}


@dataclass(frozen=True)
class ClusterOptions:
    """Selects the cluster that runs tasks.

    At most one of `workers`, `scheduler` and `cluster` may be set. With none, tasks run on the
    default Dask client if there is one, and otherwise on this host.

    Attributes:
        workers: The number of workers to start on this host.
        scheduler: The address of a running scheduler, or a Dask client or cluster.
        cluster: The path of a cluster file, or a Dask client or cluster.
        processes: Whether local workers are processes instead of threads. Processes need an
            ``if __name__ == "__main__"`` guard in the main module.
    """

    workers: int | None = None
    scheduler: str | DaskHandle | None = None
    cluster: str | PathLike[str] | DaskHandle | None = None
    processes: bool = False

    def __post_init__(self) -> None:
        if sum(value is not None for value in (self.workers, self.scheduler, self.cluster)) > 1:
            raise InputError("Give only one of `workers=`, `scheduler=` and `cluster=`.")
        if not isinstance(self.workers, Integral | None):
            raise InputError(
                f"workers has type {type(self.workers).__name__}; expected an integer. "
                "Pass a Dask client or cluster as `scheduler=`."
            )
        if self.workers is not None and not 1 <= self.workers <= MAX_WORKERS:
            raise InputError(f"workers is {self.workers}; use 1 to {MAX_WORKERS}.")
        if isinstance(self.scheduler, str):
            normalize_scheduler_address(self.scheduler)
        elif self.scheduler is not None:
            _validate_handle("scheduler", self.scheduler, "an address such as 'tls://HOST:8786'")
        if not isinstance(self.cluster, str | PathLike | None):
            _validate_handle("cluster", self.cluster, "the path of a cluster file")

    @property
    def is_local(self) -> bool:
        """Whether `connect_cluster` starts the workers itself, on this host."""
        if self.scheduler is not None or self.cluster is not None:
            return False
        return self.workers is not None or not _has_default_client()


def _validate_handle(parameter: str, value: object, alternative: str) -> None:
    """Raise InputError unless `value` is a running, synchronous Dask client or cluster.

    The message names `parameter`, and `alternative` as the other kind of value that it accepts.
    """
    type_name = type(value).__name__
    if not isinstance(value, DaskHandle):
        raise InputError(
            f"{parameter} has type {type_name}; expected {alternative}, a distributed.Client or "
            "a Dask cluster such as LocalCluster."
        )
    if value.status not in ("running", "connecting", Status.running) or value.asynchronous:
        raise InputError(
            f"{parameter} is a closed or asynchronous {type_name}; pass a running one that was "
            "created with asynchronous=False."
        )


@contextmanager
def connect_cluster(
    options: ClusterOptions, show_note: NoteCallback = lambda text: None
) -> Iterator[Client]:
    """Yield a client of the cluster that `options` selects, once that cluster has a worker.

    A client or cluster that this function created is closed on exit.
    """
    with ExitStack() as stack:
        stack.enter_context(use_single_thread())
        if options.is_local:
            cluster = stack.enter_context(_start_local_cluster(options))
            yield stack.enter_context(Client(cluster, set_as_default=False))
            return
        target = options.cluster if options.scheduler is None else options.scheduler
        if target is None or isinstance(target, Client):
            client = default_client(target)
        elif isinstance(target, Cluster):
            client = stack.enter_context(Client(target, set_as_default=False))
        elif isinstance(options.scheduler, str):
            address = normalize_scheduler_address(options.scheduler)
            client = stack.enter_context(connect_client(address))
        else:
            from fera_dist.cluster.backends.lifecycle import connect_cluster_file

            client = stack.enter_context(connect_cluster_file(Path(target).expanduser(), show_note))
        stack.enter_context(monitor_workers(client, show_note))
        yield client


def _has_default_client() -> bool:
    try:
        default_client()
    except ValueError:
        return False
    return True


def _start_local_cluster(options: ClusterOptions) -> AbstractContextManager[SpecCluster]:
    """Start a cluster on loopback that accepts only connections with this process's new keys."""
    worker_count = int(options.workers or get_default_worker_count())
    # A nanny restarts its worker after `start_cluster` has restored Dask's settings.
    nanny_options = {"config": _LOCAL_DASK_CONFIG} if options.processes else {}
    create_cluster = partial(
        LocalCluster,
        n_workers=worker_count if options.processes else 1,
        threads_per_worker=1 if options.processes else worker_count,
        processes=options.processes,
        host="127.0.0.1",  # by default, Dask serves HTTP on every interface
        protocol="tls://",
        security=create_temporary_security(),
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": LOOPBACK_HTTP_ADDRESS},
        memory_limit=0,  # tasks hold nothing that Dask could spill; it would only pause them
        **nanny_options,
    )
    return start_cluster(create_cluster, _LOCAL_DASK_CONFIG | _PRE_SPAWN_DASK_CONFIG)
