"""The SLURM backend: workers in jobs that exit before their walltime and are replaced."""

import math
import shlex
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from shutil import which
from types import ModuleType
from typing import Any

from distributed import Security, Status

from fera_dist.cluster.backends.client import NoteCallback
from fera_dist.cluster.backends.constants import (
    LOOPBACK_HTTP_ADDRESS,
    REMOTE_WORKER_ENVIRONMENT,
    TLS_PRELOAD_MODULE,
)
from fera_dist.cluster.backends.optional_imports import import_optional
from fera_dist.cluster.backends.scheduler import (
    SCRATCH_DIRECTORY_COMMANDS,
    WORKER_CONNECT_TIMEOUT_SECONDS,
    start_scheduler,
)
from fera_dist.cluster.backends.settings import SlurmSettings
from fera_dist.cluster.backends.slurm_jobs import JOB_NAME, JobSupervisor, get_cluster_options
from fera_dist.errors import SetupError
from fera_dist.paths import expand_home

_MAX_WALLTIME_MARGIN_SECONDS = 300  # between a worker's exit and the end of its job's walltime


@contextmanager
def start_backend(settings: SlurmSettings, show_note: NoteCallback) -> Iterator[str]:
    """Start a scheduler, submit the jobs of `settings`, and yield the scheduler's address."""
    jobqueue = _import_jobqueue()
    if not which("sbatch"):
        raise SetupError("sbatch is not on PATH; run this on a login node, or in a SLURM job.")
    try:
        settings.logs.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(f"Cannot create {settings.logs} for logs: {error.strerror}.") from None
    job_class = _create_job_class(jobqueue, settings)

    def create_cluster(scheduler_options: dict[str, Any], **cluster_options: Any) -> Any:
        return jobqueue.SLURMCluster(
            job_cls=job_class,
            scheduler_options=scheduler_options,
            **cluster_options,
            **_get_job_options(settings),
        )

    with start_scheduler(settings, create_cluster, show_note) as cluster:
        supervisor = JobSupervisor(cluster, settings)
        supervisor.submit_missing_jobs()
        show_note(
            f"Submitted {settings.jobs} x {settings.workers} workers to SLURM; see "
            f"`squeue --name {JOB_NAME}`, and the logs in {settings.logs}."
        )
        supervisor_thread = threading.Thread(target=supervisor.monitor_jobs, daemon=True)
        supervisor_thread.start()
        try:
            yield cluster.scheduler_address
        except Exception:
            if supervisor.error:
                raise supervisor.error from None
            raise
        finally:
            supervisor.is_stopped.set()
            supervisor_thread.join()


def _import_jobqueue() -> ModuleType:
    """Import dask-jobqueue, and restore the SIGINT handler that the import replaces.

    With dask-jobqueue's handler, an interrupted run would exit with status 0.
    """
    original_handler = signal.getsignal(signal.SIGINT)
    jobqueue = import_optional("dask_jobqueue", "A cluster on SLURM")
    if signal.getsignal(signal.SIGINT) is not original_handler:
        signal.signal(signal.SIGINT, original_handler)
    return jobqueue


def _create_job_class(jobqueue: Any, settings: SlurmSettings) -> type:
    """Return a subclass of the ``SLURMJob`` in `jobqueue`, for the SLURM cluster of `settings`."""

    class WorkerJob(jobqueue.slurm.SLURMJob):
        cancel_command = shlex.join(["scancel", *get_cluster_options(settings.directives)])

        def __init__(self, *args: Any, security: Security, **kwargs: Any) -> None:
            super().__init__(*args, security=_quote_worker_paths(security), **kwargs)

        async def close(self) -> None:
            await super().close()
            self.status = Status.closed  # Dask asserts this on closing, and dask-jobqueue omits it

    return WorkerJob


def _quote_worker_paths(security: Security) -> Security:
    """Return a copy of `security` for dask-jobqueue, which writes its paths to a shell script."""
    quoted_security = copy(security)
    for field in ("tls_ca_file", "tls_worker_cert", "tls_worker_key"):
        setattr(quoted_security, field, shlex.quote(getattr(security, field)))
    return quoted_security


def _get_job_options(settings: SlurmSettings) -> dict[str, Any]:
    """Return the keyword arguments of ``SLURMCluster`` that describe one job of `settings`."""
    margin_seconds = min(settings.walltime // 2, _MAX_WALLTIME_MARGIN_SECONDS)
    job_memory_bytes = settings.memory * settings.workers
    output_directive = f'--output="{settings.logs}/{JOB_NAME}-%j.log"'
    export_commands = [
        f"export {name}={shlex.quote(value)}" for name, value in REMOTE_WORKER_ENVIRONMENT.items()
    ]
    return {
        "job_name": JOB_NAME,
        "queue": settings.queue,
        "account": settings.account,
        "walltime": str(math.ceil(settings.walltime / 60)),  # minutes
        "cores": settings.workers,
        "processes": settings.workers,
        "memory": job_memory_bytes,
        "job_mem": f"{job_memory_bytes // 2**20}M",
        "interface": settings.interface,
        "python": shlex.quote(str(expand_home(settings.python or sys.executable))),
        "death_timeout": WORKER_CONNECT_TIMEOUT_SECONDS,
        "job_extra_directives": [output_directive, *settings.directives],
        "job_script_prologue": [*settings.setup, *SCRATCH_DIRECTORY_COMMANDS, *export_commands],
        "worker_extra_args": [
            *("--lifetime", f"{settings.walltime - margin_seconds}s"),
            *("--lifetime-stagger", f"{margin_seconds // 5}s"),
            *("--memory-limit", "0"),  # tasks hold nothing that Dask could spill
            *("--preload", TLS_PRELOAD_MODULE),
            *("--no-dashboard", "--dashboard-address", LOOPBACK_HTTP_ADDRESS),
        ],
    }
