"""The SSH backend: workers on hosts that this user can log in to."""

import asyncio
import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from distributed import Scheduler, SpecCluster
from distributed.deploy.ssh import Worker

from fera_dist.cluster.backends.certificates import get_tls_file_names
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
    apply_worker_spec,
    start_scheduler,
)
from fera_dist.cluster.backends.settings import SshSettings
from fera_dist.cluster.memory import get_default_worker_count
from fera_dist.errors import SetupError
from fera_dist.messages import format_list

_SSH_CONNECT_TIMEOUT_SECONDS = 30
_PRINT_WORKER_COUNT_SCRIPT = (
    f"import {get_default_worker_count.__module__} as module; "
    f"print(module.{get_default_worker_count.__name__}())"
)


@contextmanager
def start_backend(settings: SshSettings, show_note: NoteCallback) -> Iterator[str]:
    """Start a scheduler and workers on ``settings.hosts``, and yield the scheduler's address."""
    import_optional("asyncssh", "A cluster over SSH")

    def create_cluster(scheduler_options: dict[str, Any], **cluster_options: Any) -> SpecCluster:
        scheduler_spec = {"cls": Scheduler, "options": scheduler_options}
        return SpecCluster(scheduler=scheduler_spec, **cluster_options)

    with start_scheduler(settings, create_cluster, show_note) as cluster:
        show_note(f"Starting workers on {format_list(dict.fromkeys(settings.hosts))}.")
        worker_counts = cluster.sync(_probe_hosts, settings)
        for destination, worker_count in worker_counts.items():
            options = {"settings": settings, "worker_count": worker_count}
            cluster.worker_spec[destination] = {"cls": _SshWorkerGroup, "options": options}
        cluster.sync(apply_worker_spec, cluster)
        with suppress(TimeoutError):  # a late worker is validated before its first task
            cluster.wait_for_workers(sum(worker_counts.values()), WORKER_CONNECT_TIMEOUT_SECONDS)
        yield cluster.scheduler_address


async def _probe_hosts(settings: SshSettings) -> dict[str, int]:
    """Return the worker count for each of ``settings.hosts``, or raise the first host's error."""
    groups = {host: _SshWorkerGroup("", host, settings) for host in settings.hosts}
    probes = [group.probe_host() for group in groups.values()]
    results = await asyncio.gather(*probes, return_exceptions=True)
    worker_counts = {}
    for destination, result in zip(groups, results, strict=True):
        if isinstance(result, BaseException):
            raise result
        worker_counts[destination] = settings.workers or result
    return worker_counts


def _get_worker_tls_paths(settings: SshSettings) -> list[str]:
    return [str(settings.certs / name) for name in get_tls_file_names("worker")]


def _quote_python_path(path: str) -> str:
    """Quote `path` for the remote shell, except for a leading "~/", which that shell expands."""
    if path.startswith("~/"):
        return "~/" + shlex.quote(path.removeprefix("~/"))
    return shlex.quote(path)


def _build_python_command(settings: SshSettings, quoted_python: str) -> str:
    """Return arguments for ``env`` that run `quoted_python` in the environment of a worker.

    Dask puts ``remote_python`` after ``env``, and does not quote its other options for the shell,
    so the TLS paths of `settings` are passed as variables.
    """
    ca_path, certificate_path, key_path = _get_worker_tls_paths(settings)
    environment = REMOTE_WORKER_ENVIRONMENT | {
        "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True",
        "DASK_DISTRIBUTED__COMM__TLS__CA_FILE": ca_path,
        "DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT": certificate_path,
        "DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY": key_path,
    }
    assignments = [f"{name}={value}" for name, value in environment.items()]
    script = "; ".join([*SCRATCH_DIRECTORY_COMMANDS, '"$@"'])
    return f"{shlex.join([*assignments, 'sh', '-c', script, 'sh'])} {quoted_python}"


class _SshWorkerGroup(Worker):
    """The `worker_count` workers on the host `name`, which is [USER@]HOST[:PORT].

    Its errors name the host and the cause, whereas Dask's say only "Worker failed to start".
    """

    def __init__(
        self, scheduler: str, name: str, settings: SshSettings, worker_count: int = 0
    ) -> None:
        destination = urlsplit(f"//{name}")
        host, _, port = destination.netloc.rpartition("@")[2].partition(":")
        all_connect_options = {
            "username": destination.username,
            "port": int(port or 0),
            "config": settings.ssh_config,
            "connect_timeout": _SSH_CONNECT_TIMEOUT_SECONDS,
        }
        connect_options = {key: value for key, value in all_connect_options.items() if value}
        worker_options = {
            "n_workers": worker_count,
            "nthreads": 1,
            "memory_limit": 0,
            "death_timeout": WORKER_CONNECT_TIMEOUT_SECONDS,
            "dashboard_address": LOOPBACK_HTTP_ADDRESS,
            "preload": [TLS_PRELOAD_MODULE],
        }
        self._settings = settings
        self._quoted_python = _quote_python_path(settings.python or sys.executable)
        command = _build_python_command(settings, self._quoted_python)
        super().__init__(
            scheduler, host, connect_options, worker_options, remote_python=command, name=name
        )

    async def start(self) -> None:
        try:
            await super().start()
        except Exception:
            raise SetupError(
                f"The workers on {self.name} did not start. Check that it can reach the scheduler "
                f"at {self.scheduler}; host and port in the cluster file set that address."
            ) from None
        # Dask stops reading the workers' log, and they would block once SSH's window was full.
        await self.proc.redirect(stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    async def probe_host(self) -> int:
        """Check the host's login, TLS files and fera_dist, and return its default worker count."""
        import asyncssh

        tls_paths = _get_worker_tls_paths(self._settings)
        read_command = " && ".join(f"test -r {shlex.quote(path)}" for path in tls_paths)
        count_command = f"{self._quoted_python} -c {shlex.quote(_PRINT_WORKER_COUNT_SCRIPT)}"
        try:
            async with asyncssh.connect(self.address, **self.connect_options) as connection:
                read_result = await connection.run(read_command)
                count_result = await connection.run(count_command)
        except (OSError, ValueError, OverflowError, asyncssh.Error) as error:
            raise SetupError(
                f"Cannot log in to {self.name} ({str(error) or 'no response'}). Check that `ssh` "
                "connects to it with a key or an agent, and without a prompt."
            ) from None
        if read_result.exit_status:
            raise SetupError(
                f"{self.name} cannot read ca.pem, worker.pem and worker.key in "
                f"{self._settings.certs}; copy them there with `scp -p`, or share that directory."
            )
        if count_result.exit_status:
            reason = str(count_result.stderr).strip().rpartition("\n")[2]
            raise SetupError(
                f"{self.name} cannot import fera_dist with {self._quoted_python} ({reason}). "
                "Install it there, or set python in the cluster file."
            )
        return int(str(count_result.stdout).split()[-1])
