"""A scheduler in this process, for local workers or those of other hosts."""

import logging
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import dask
from distributed import SpecCluster

from fera_dist.cluster.backends.certificates import load_security
from fera_dist.cluster.backends.client import NoteCallback, run_event_loop
from fera_dist.cluster.backends.constants import LOOPBACK_HTTP_ADDRESS
from fera_dist.cluster.backends.optional_imports import import_optional
from fera_dist.cluster.backends.process_state import in_process_scheduler_config
from fera_dist.errors import SetupError

if TYPE_CHECKING:
    from fera_dist.cluster.backends.settings import InProcessSchedulerSettings

WORKER_CONNECT_TIMEOUT_SECONDS = 60  # for a new worker to connect to the scheduler
# Shell commands that give a remote worker the private scratch directory of `start_cluster`.
SCRATCH_DIRECTORY_COMMANDS = (
    'FERA_SCRATCH="$(mktemp -d)" || exit',
    """trap 'rm -rf "$FERA_SCRATCH"' EXIT""",
    'export DASK_TEMPORARY_DIRECTORY="$FERA_SCRATCH"',
)
_config_lock = threading.Lock()


@contextmanager
def start_cluster(
    create_cluster: Callable[..., SpecCluster], config: Mapping[str, Any]
) -> Iterator[SpecCluster]:
    """Yield the result of `create_cluster`, which is called with `config` as Dask's settings."""
    with in_process_scheduler_config, run_event_loop() as loop, ExitStack() as stack:
        with _config_lock:
            # Dask imports modules from its scratch directory. The default one is shared by all
            # users, and whoever created it can replace its contents.
            scratch_directory = stack.enter_context(_create_scratch_directory())
            stack.callback(_remove_import_paths, scratch_directory)
            with dask.config.set({**config, "temporary-directory": scratch_directory}):
                cluster = create_cluster(loop=loop, silence_logs=logging.CRITICAL)
            _remove_import_paths(scratch_directory)  # another run's workers would inherit them
        with cluster:
            yield cluster


def _remove_import_paths(directory: str) -> None:
    """Remove Dask's entries under `directory` from ``sys.path``.

    Dask leaves them there, and any user can recreate a deleted temporary directory.
    """
    for entry in [entry for entry in sys.path if Path(entry).is_relative_to(directory)]:
        sys.path.remove(entry)


def _create_scratch_directory() -> TemporaryDirectory[str]:
    if parent_directory := dask.config.get("temporary-directory", None):
        Path(parent_directory).mkdir(parents=True, exist_ok=True)
    return TemporaryDirectory(prefix="fera-", dir=parent_directory, ignore_cleanup_errors=True)


async def apply_worker_spec(cluster: SpecCluster) -> None:
    """Start the new workers in ``cluster.worker_spec``, and raise the error of any that fails.

    ``cluster.scale`` would start them in the background, and only log the error.
    """
    await cluster


@contextmanager
def start_scheduler(
    settings: InProcessSchedulerSettings,
    create_cluster: Callable[..., SpecCluster],
    show_note: NoteCallback,
) -> Iterator[SpecCluster]:
    """Yield a cluster that has a scheduler with the TLS and address of `settings`, and no workers.

    `create_cluster` is called with the scheduler's options, and the cluster's as keywords.
    """
    if settings.dashboard:
        import_optional("bokeh", "The dashboard")
    security = load_security(settings.certs)
    scheduler_options = {
        "protocol": "tls://",
        "security": security,
        "port": settings.port,
        "dashboard": bool(settings.dashboard),
        "dashboard_address": settings.dashboard or LOOPBACK_HTTP_ADDRESS,
    }
    if settings.host:
        scheduler_options["host"] = settings.host
    # Loopback is not private on a login node, so without a dashboard no page is served at all.
    config: dict[str, Any] = {} if settings.dashboard else {"distributed.scheduler.http.routes": []}
    create_tls_cluster = partial(create_cluster, scheduler_options, security=security)
    with ExitStack() as stack:
        try:
            cluster = stack.enter_context(start_cluster(create_tls_cluster, config))
        except (OSError, RuntimeError, ValueError) as error:
            raise SetupError(
                f"Cannot start a scheduler on this host ({error.__cause__ or error}). In the "
                "cluster file, host and interface must belong to this host, and port must be free."
            ) from None
        if settings.dashboard:
            show_note(f"The dashboard is at {cluster.dashboard_link}, and has no password.")
        yield cluster
