"""Connecting a client to a running scheduler, and monitoring its workers."""

import asyncio
import re
import ssl
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from distributed import Client, Security
from distributed.utils import LoopRunner
from distributed.versions import VersionMismatchWarning

from fera_dist.cluster.backends.constants import DEFAULT_SCHEDULER_PORT
from fera_dist.cluster.backends.tls import IsolatedSecurity
from fera_dist.errors import InputError, SetupError

type NoteCallback = Callable[[str], None]  # shows one line of text to the user

_ADDRESS_PATTERN = re.compile(
    r"(?:(?P<protocol>tcp|tls)://)?(?P<host>\w[\w.-]*|\[[\da-f:]+\])(?::(?P<port>\d{1,5}))?/?"
)
_BATCH_INTERVAL_SECONDS = 0.01  # of a Dask client's messages; the other streams' are shorter
_MONITOR_INTERVAL_SECONDS = 5
_warning_filter_lock = threading.Lock()


def normalize_scheduler_address(address: str, default_protocol: str = "tcp") -> str:
    """Return `address` as PROTOCOL://HOST:PORT, with `default_protocol` if it has none.

    The error for an invalid `address` does not quote it, because it may contain a password.

    >>> normalize_scheduler_address(" head ", "tls")
    'tls://head:8786'
    """
    match = _ADDRESS_PATTERN.fullmatch(address.strip().lower())
    if not match or int(match["port"] or 0) > 65535:
        raise InputError(
            f"Write the scheduler's address as {default_protocol}://HOST:PORT, with no user or "
            "password: Dask authenticates clients by their certificates."
        )
    protocol = match["protocol"] or default_protocol
    return f"{protocol}://{match['host']}:{match['port'] or DEFAULT_SCHEDULER_PORT}"


@contextmanager
def run_event_loop() -> Iterator[Any]:
    """Yield a running event loop, for the ``loop`` argument of Dask's clients and clusters."""
    runner = LoopRunner()
    runner.start()
    try:
        yield runner.loop
    finally:
        # A closed client leaves its batching timer pending. If that expired in the loop's last
        # iteration, asyncio would print "Future exception was never retrieved".
        runner.run_sync(asyncio.sleep, _BATCH_INTERVAL_SECONDS)
        runner.stop()


@contextmanager
def connect_client(address: str, security: Security | None = None) -> Iterator[Client]:
    """Yield a client of the scheduler at `address`. `security` defaults to Dask's configuration."""
    with (
        run_event_loop() as loop,
        _create_client(address, security or IsolatedSecurity(), loop) as client,
    ):
        yield client


def _create_client(address: str, security: Security, loop: Any) -> Client:
    certificate = security.get_tls_config_for_role("client")["cert"]
    if address.startswith("tls://") and not certificate:
        raise SetupError(
            f"The scheduler at {address} accepts only clients with a certificate. Use `cluster=`, "
            'with a file that sets kind = "scheduler", address and certs.'
        )
    try:
        # `WorkerValidator` compares the versions later, and names the worker that differs.
        with _warning_filter_lock, warnings.catch_warnings():
            warnings.simplefilter("ignore", VersionMismatchWarning)
            return Client(address, loop=loop, timeout=10, security=security, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise SetupError(
            f"Cannot join a Dask scheduler at {address} ({_find_root_cause(error)}). Check the "
            "address. A scheduler with TLS needs a cluster file, and certificates that have not "
            "expired, from the same `fera cluster certs` as its own."
        ) from None


def _find_root_cause(error: BaseException) -> BaseException:
    """Return the first SSLError among the causes of `error`, or else the innermost cause."""
    while not isinstance(error, ssl.SSLError) and error.__cause__:
        error = error.__cause__
    return error


def wait_for_reconnection(client: Client) -> bool:
    """Return whether `client` is connected, after any reconnection has succeeded or timed out."""
    while client.status == "connecting":
        time.sleep(0.1)
    return client.status == "running"


def count_workers(client: Client) -> int:
    """Return the number of workers of `client`, or raise SetupError if it is disconnected."""
    for _ in range(2):  # the connection may be reset during the first request
        with suppress(Exception):  # Dask raises many exception types for a lost connection
            if wait_for_reconnection(client):
                return len(client.nthreads())
    raise SetupError(
        "The connection to the cluster's scheduler was lost. Run again: finished work is kept."
    )


@contextmanager
def monitor_workers(client: Client, show_note: NoteCallback) -> Iterator[None]:
    """Wait until `client` has a worker, then call `show_note` whenever the last one leaves."""
    is_stopped = threading.Event()
    waiting_note = f"Waiting for a worker to join {client.scheduler.address}."

    def poll_workers() -> None:
        had_workers = True
        with suppress(SetupError):  # the running stage reports a lost connection
            while not is_stopped.wait(_MONITOR_INTERVAL_SECONDS):
                has_workers = count_workers(client) > 0
                if had_workers and not has_workers:
                    show_note(f"The last worker has left. {waiting_note}")
                had_workers = has_workers

    if not count_workers(client):
        show_note(waiting_note)
        while not count_workers(client):
            time.sleep(0.5)
    threading.Thread(target=poll_workers, daemon=True).start()
    try:
        yield
    finally:
        is_stopped.set()
