"""Connecting to the cluster of a cluster file, and starting it if it is not running."""

import re
import socket
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from urllib.parse import urlsplit

from distributed import Client

from fera_dist.cluster.backends.certificates import load_security, write_certificates
from fera_dist.cluster.backends.client import NoteCallback, connect_client
from fera_dist.cluster.backends.settings import (
    ClusterSettings,
    KubernetesSettings,
    RunningSchedulerSettings,
    SlurmSettings,
    SshSettings,
    read_cluster_settings,
)
from fera_dist.errors import InputError, SetupError

# Each module has ``start_backend(settings, show_note)``, and is imported only when it is used.
BACKEND_MODULES: dict[type[ClusterSettings], str] = {
    SshSettings: "fera_dist.cluster.backends.ssh",
    SlurmSettings: "fera_dist.cluster.backends.slurm",
    KubernetesSettings: "fera_dist.cluster.backends.kubernetes",
}


@contextmanager
def connect_cluster_file(path: Path, show_note: NoteCallback) -> Iterator[Client]:
    """Yield a client of the cluster in the file `path`, which is started and stopped if needed."""
    settings = read_cluster_settings(path)
    with ExitStack() as stack:
        if address := _find_running_scheduler(path, settings):
            show_note(f"Joining the cluster at {address}.")
        else:
            address = stack.enter_context(_start_backend(settings, show_note))
        yield stack.enter_context(_connect_with_certificate(address, settings))


@contextmanager
def open_shared_cluster(path: Path, show_note: NoteCallback) -> Iterator[Client]:
    """Start the cluster in the file `path`, write its address beside it, and yield a client."""
    settings = read_cluster_settings(path)
    if address := _find_running_scheduler(path, settings):
        raise InputError(
            f"{path} names a scheduler that is already running, at {address}; "
            "pass the file as `cluster=` to use it."
        )
    address_path = _get_address_path(path)
    _validate_address_file(address_path)
    with (
        _start_backend(settings, show_note) as address,
        _connect_with_certificate(address, settings) as client,
    ):
        try:
            address_path.write_text(address, "utf-8")
        except OSError as error:
            raise SetupError(f"Cannot write {address_path}: {error.strerror}.") from None
        try:
            yield client
        finally:
            address_path.unlink(missing_ok=True)


def _connect_with_certificate(
    address: str, settings: ClusterSettings
) -> AbstractContextManager[Client]:
    return connect_client(address, load_security(settings.certs, ("client",)))


def _get_address_path(cluster_path: Path) -> Path:
    return cluster_path.with_name(f"{cluster_path.name}.address")


def _validate_address_file(path: Path) -> None:
    """Raise InputError unless `path` is absent, empty or left by a killed `open_shared_cluster`."""
    with suppress(OSError):  # writing `path` reports the cause
        if path.is_symlink() or not re.fullmatch(rb"(tls://\S+:\d+)?", path.read_bytes()):
            raise InputError(
                f"{path} was not written by `fera cluster start`, which stores the scheduler's "
                "address there; rename it."
            )


def _find_running_scheduler(cluster_path: Path, settings: ClusterSettings) -> str | None:
    """Return the address in `settings`, a reachable one beside `cluster_path`, or None."""
    if isinstance(settings, RunningSchedulerSettings):
        return settings.address
    try:
        address = urlsplit(_get_address_path(cluster_path).read_text("utf-8").strip())
        if address.scheme != "tls" or not address.hostname:
            return None
        # The address file is stale if `fera cluster start` was killed.
        socket.create_connection((address.hostname, address.port or 0), timeout=5).close()
    except OSError, ValueError:
        return None
    return f"tls://{address.netloc}"


@contextmanager
def _start_backend(settings: ClusterSettings, show_note: NoteCallback) -> Iterator[str]:
    """Start the cluster of `settings` and yield its address, creating certificates if needed."""
    if not settings.certs.exists():
        write_certificates(settings.certs)
        show_note(f"Created certificates in {settings.certs}.")
    backend = import_module(BACKEND_MODULES[type(settings)])
    with backend.start_backend(settings, show_note) as address:
        yield address
