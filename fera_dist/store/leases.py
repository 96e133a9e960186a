"""Recording which artifacts each job uses, and whether the job is still running.

A job writes a heartbeat to ``.jobs/<id>/lease.json``, and claims artifacts in files beside it
*before* it looks them up. Pruning takes its lock *before* it reads the claims, and a job that sees
the lock waits. So either pruning sees the claim, or the job sees that the artifact is gone.
"""

import math
import os
import re
import socket
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

import psutil

from fera_dist.errors import SetupError
from fera_dist.store.artifacts import Store
from fera_dist.store.files import StoreFiles
from fera_dist.store.layout import ArtifactKey, compute_digest

HEARTBEAT_INTERVAL_SECONDS = 30.0
LEASE_TIMEOUT_SECONDS = 600.0  # without a heartbeat, after which a job on another host is dead
_LOCK_POLL_INTERVAL_SECONDS = 0.2
_JOBS_DIRECTORY = ".jobs"
_LEASE_FILE = "lease.json"
_PRUNING_LOCK_PATH = f"{_JOBS_DIRECTORY}/pruning.json"
_JOB_FILE_PATTERN = re.compile(
    r"(?P<job_id>[0-9a-f]{32})/(?P<name>(lease|\d+)\.(json|[0-9a-f]{32}\.partial))"
)


class Lease:
    """One job's claims on artifacts of `store`, which are not pruned while the job runs.

    Attributes:
        artifacts: The keys claimed so far, as an ordered set.
    """

    def __init__(self, store: Store) -> None:
        self.artifacts: dict[ArtifactKey, None] = {}
        self._files = StoreFiles(store)
        self._directory = f"{_JOBS_DIRECTORY}/{uuid4().hex}"

    @contextmanager
    def hold(self) -> Iterator[None]:
        """Mark the job as running for the duration of the context."""
        with _write_heartbeats(self._files, f"{self._directory}/{_LEASE_FILE}"):
            _wait_for_pruning(self._files)
            yield

    def claim(self, keys: Iterable[ArtifactKey]) -> None:
        """Record that the job uses `keys`, and wait for any pruning that may have missed that."""
        new_keys = dict.fromkeys(key for key in keys if key not in self.artifacts)
        if not new_keys:
            return
        claim_path = f"{self._directory}/{len(self.artifacts)}.json"
        with suppress(SetupError):  # a full or read-only store can still be read
            self._files.write(claim_path, [str(key) for key in new_keys])
        self.artifacts |= new_keys
        _wait_for_pruning(self._files)


@dataclass(frozen=True)
class JobRecord:
    """The files that one job has written under ``.jobs``.

    Attributes:
        directory: Their directory, relative to the store's root.
        file_names: The names of the lease file, the claim files and any temporary files.
        last_active_time: The Unix time at which the job last ran; infinity while it runs, and 0
            if its lease is unreadable.
    """

    directory: str
    file_names: list[str]
    last_active_time: float

    @property
    def is_running(self) -> bool:
        return self.last_active_time == math.inf

    def read_claims(self, files: StoreFiles) -> Iterator[str]:
        """Yield the key, as a string, of each artifact that the job has claimed in `files`."""
        for name in self.file_names:
            content = files.read(f"{self.directory}/{name}")
            if isinstance(content, list):
                yield from map(str, content)


def list_jobs(files: StoreFiles) -> list[JobRecord]:
    """Return every job that has a record in `files`, the most recently active last."""
    names_by_directory = defaultdict(list)
    for path in files.list_files(_JOBS_DIRECTORY):
        if match := _JOB_FILE_PATTERN.fullmatch(path):
            names_by_directory[f"{_JOBS_DIRECTORY}/{match['job_id']}"].append(match["name"])
    jobs = []
    for directory, names in names_by_directory.items():
        heartbeat = files.read(f"{directory}/{_LEASE_FILE}")
        jobs.append(JobRecord(directory, names, _get_last_active_time(heartbeat)))
    return sorted(jobs, key=lambda job: job.last_active_time)


@contextmanager
def hold_pruning_lock(files: StoreFiles) -> Iterator[None]:
    """Make jobs wait before they use artifacts in `files` that they have not yet claimed."""
    _wait_for_pruning(files)
    with _write_heartbeats(files, _PRUNING_LOCK_PATH):
        yield


def _wait_for_pruning(files: StoreFiles) -> None:
    while _get_last_active_time(files.read(_PRUNING_LOCK_PATH)) == math.inf:
        time.sleep(_LOCK_POLL_INTERVAL_SECONDS)


@contextmanager
def _write_heartbeats(files: StoreFiles, path: str) -> Iterator[None]:
    """Write a heartbeat to `path` periodically, and a final one when the context exits."""
    process_identity = {"machine": _get_host_id(), "pid": os.getpid()}
    stop_event = threading.Event()

    def write_heartbeat(has_ended: bool = False) -> None:
        with suppress(SetupError):  # a full or read-only store can still be read and pruned
            files.write(path, process_identity | {"time": time.time(), "ended": has_ended})

    def write_until_stopped() -> None:
        while not stop_event.wait(HEARTBEAT_INTERVAL_SECONDS):
            write_heartbeat()

    write_heartbeat()
    thread = threading.Thread(target=write_until_stopped, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()
        write_heartbeat(has_ended=True)


def _get_last_active_time(heartbeat: Any) -> float:
    """Return when the writer of `heartbeat` last ran: infinity if it still runs, 0 if unknown."""
    try:
        if heartbeat["ended"]:
            is_running = False
        elif heartbeat["machine"] == _get_host_id():
            # A suspended process writes no heartbeat, but may resume.
            is_running = _is_process_alive(heartbeat["pid"], heartbeat["time"])
        else:
            is_running = time.time() < heartbeat["time"] + LEASE_TIMEOUT_SECONDS
        return math.inf if is_running else float(heartbeat["time"])
    except KeyError, TypeError, ValueError:
        return 0.0


def _is_process_alive(pid: int, heartbeat_time: float) -> bool:
    """Return whether the process `pid` that wrote a heartbeat at `heartbeat_time` still exists."""
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return False
        # Process IDs are reused, so the process must be older than the heartbeat.
        return process.create_time() < heartbeat_time + HEARTBEAT_INTERVAL_SECONDS
    except psutil.NoSuchProcess:
        return False


def _get_host_id() -> str:
    """Return a digest of the host name and the PID namespace, which differs between containers."""
    namespace = Path("/proc/self/ns/pid")
    return compute_digest(socket.gethostname(), namespace.exists() and namespace.stat().st_ino)
