"""Validating that workers run the same code as the driver, and see the same store and files.

The driver writes the expected file signatures to a probe file with a unique name in the store, so
a worker that can read it has the same store. Connected workers are validated immediately, and
any other before its first task.

``Client.get_versions`` covers neither our source hash nor workers that join later. A
``WorkerPlugin`` that rejects such a worker makes it exit, and the driver never learns why.
"""

import asyncio
import errno
import hashlib
import os
import pickle
import socket
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from stat import S_ISDIR
from typing import Any, NamedTuple
from uuid import uuid4

import cloudpickle
from distributed import Client, get_worker

from fera_dist.cluster.backends.constants import SINGLE_THREAD_ENVIRONMENT
from fera_dist.cluster.backends.process_state import set_thread_limits
from fera_dist.errors import SetupError
from fera_dist.messages import truncate_list
from fera_dist.store import Store
from fera_dist.store.files import StoreFiles
from fera_dist.store.nfs import revalidate_parents

MAX_PROBED_FILES = 1000  # for each `require_paths`; of more, an evenly spaced sample is probed
_MAX_LISTED_WORKERS = 3
_PROBE_DIRECTORY = ".checks"
# The libraries that decode, track or calculate, or whose objects pass between processes.
_LIBRARIES = ("ai-edge-litert", "av", "distributed", "numba", "numpy", "pillow", "scipy")
_INSTALL_HINT = "Install the same versions there as here, and restart it."

type FileSignature = list[int] | None  # [size, mtime_ns], or None for a directory


class WorkerRequirements(NamedTuple):
    """The `versions` that a worker must have, and the probe file that it must find in `store`."""

    versions: dict[str, str]
    store: Store
    probe_path: str


class WorkerValidator:
    """Validates the workers of `client` for one run on `store`.

    It does nothing outside `enforce_requirements`, which local workers do not need.
    """

    def __init__(self, client: Client, store: Store) -> None:
        self._client = client
        self._store = store
        self._requirements: WorkerRequirements | None = None
        self._signature_by_path: dict[str, FileSignature] = {}
        self._probe_paths: list[str] = []

    @contextmanager
    def enforce_requirements(self) -> Iterator[None]:
        """Validate the scheduler and the connected workers, and remove the probe files on exit."""
        try:
            self._validate_scheduler()
            self._validate_workers()
            yield
        finally:
            with suppress(SetupError):
                for probe_path in self._probe_paths:
                    self._store.delete_file(probe_path)

    def require_paths(self, paths: Iterable[Path]) -> None:
        """Raise SetupError unless every worker sees those of `paths` that the driver can read."""
        if self._requirements is None:
            return
        unique_paths = dict.fromkeys(map(str, paths))
        new_paths = [path for path in unique_paths if path not in self._signature_by_path]
        sampling_step = len(new_paths) // MAX_PROBED_FILES + 1
        for path in new_paths[::sampling_step]:
            with suppress(OSError):  # the task that reads `path` reports the error
                self._signature_by_path[path] = _get_file_signature(path)
        if new_paths:
            self._validate_workers()

    def guard_call(self, call: Callable[[], Any]) -> Callable[[], Any]:
        """Return a function that validates its worker, and then runs `call`.

        `call` stays pickled until then, because other library versions might fail to load it.
        """
        if self._requirements is None:
            return call
        return partial(_run_after_validation, self._requirements, cloudpickle.dumps(call))

    def _validate_scheduler(self) -> None:
        """Raise SetupError unless the scheduler, which unpickles each task, has fera_dist."""

        def has_package() -> bool:
            from importlib.util import find_spec

            return find_spec("fera_dist") is not None

        if not self._client.run_on_scheduler(has_package):
            raise SetupError(f"The scheduler does not have fera_dist. {_INSTALL_HINT}")

    def _validate_workers(self) -> None:
        """Write a new probe file, and raise SetupError if a connected worker fails validation."""
        probe_path = _make_probe_path()
        self._probe_paths.append(probe_path)
        StoreFiles(self._store).write(probe_path, self._signature_by_path)
        self._requirements = WorkerRequirements(get_versions(), self._store, probe_path)
        result_by_address = self._client.run(
            _create_worker_probe(), pickle.dumps(self._requirements), on_error="return"
        )
        failed_addresses = [
            address
            for address, result in sorted(result_by_address.items())
            if result and not isinstance(result, OSError)  # OSError: the worker has just left
        ]
        if not failed_addresses:
            return
        first_address, *other_addresses = failed_addresses
        error = result_by_address[first_address]
        message = error if isinstance(error, str) else f"Worker {first_address} failed: {error!r}."
        if other_addresses:
            listed_addresses = truncate_list(other_addresses, _MAX_LISTED_WORKERS)
            message += f" Other invalid workers: {', '.join(listed_addresses)}."
        raise SetupError(message)


def _make_probe_path() -> str:
    return f"{_PROBE_DIRECTORY}/{uuid4().hex}.json"


def _create_worker_probe() -> Callable[..., Any]:
    """Return a function for ``Client.run`` that returns its worker's error message, or None.

    A nested function is pickled by value, so it also runs on a worker that lacks fera_dist.
    """

    async def probe_worker(pickled_requirements: bytes, dask_worker: Any) -> str | None:
        def find_error() -> str | None:
            worker_label = f"Worker {dask_worker.address} on {socket.gethostname()}"
            try:
                from fera_dist.execution.worker_validation import _find_unmet_requirement
            except ImportError as error:
                return f"{worker_label} cannot import fera_dist ({error}). {_INSTALL_HINT}"
            reason = _find_unmet_requirement(pickle.loads(pickled_requirements))
            return f"{worker_label} {reason}" if reason else None

        return await asyncio.to_thread(find_error)

    return probe_worker


@cache
def get_versions() -> dict[str, str]:
    """Return the versions of Python, fera_dist and `_LIBRARIES` in this process, by name.

    That of fera_dist is a hash of its source, because two checkouts can share a version number.
    """
    package_directory = Path(__file__).parents[1]
    source_hash = hashlib.sha256()
    for path in sorted(package_directory.rglob("*.py"), key=Path.as_posix):
        source_hash.update(path.read_bytes().replace(b"\r\n", b"\n"))
    versions = {
        "Python": f"{sys.version_info.major}.{sys.version_info.minor}",
        "fera_dist": source_hash.hexdigest()[:8],
    }
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions


def _get_file_signature(path: str) -> FileSignature:
    """Return the size and modification time of `path`, by which tasks also identify a file."""
    file_stat = Path(path).stat()
    if not os.access(path, os.R_OK):
        raise PermissionError(errno.EACCES, "Permission denied")
    return None if S_ISDIR(file_stat.st_mode) else [file_stat.st_size, file_stat.st_mtime_ns]


def _find_unmet_requirement(requirements: WorkerRequirements) -> str | None:
    """Return how this worker fails `requirements`, as text that follows its name, or None."""
    for name, expected_version in requirements.versions.items():
        version = get_versions().get(name, "(none)")
        if version != expected_version:
            return f"has {name} {version}, and this host has {expected_version}. {_INSTALL_HINT}"
    store = requirements.store
    try:
        signature_by_path = StoreFiles(store).read(requirements.probe_path)
        if signature_by_path is None:
            return (
                f"does not see this host's store at {store.location}. Set `store=` to a directory "
                "that every host shares, or an s3:// URL with the same endpoint everywhere."
            )
        write_probe_path = _make_probe_path()
        StoreFiles(store).write(write_probe_path, {})
        store.delete_file(write_probe_path)
    except SetupError as error:
        return f"cannot use the store. {error}"
    return _find_file_mismatch(signature_by_path)


def _find_file_mismatch(signature_by_path: dict[str, FileSignature]) -> str | None:
    """Describe the first file that this worker sees differently from `signature_by_path`."""
    revalidate_parents(map(Path, signature_by_path))
    for path, expected_signature in signature_by_path.items():
        try:
            signature = _get_file_signature(path)
        except OSError as error:
            return (
                f"cannot read {path} ({error.strerror}). Keep inputs and models in a directory "
                "that has the same path on every host."
            )
        if signature != expected_signature:
            return (
                f"has another file at {path}: its size or modification time differs. Use a shared "
                "directory, or copy with `rsync -a`."
            )
    return None


_last_validated = threading.local()


def _run_after_validation(requirements: WorkerRequirements, pickled_call: bytes) -> Any:
    """Run `pickled_call`, after validating `requirements` if this thread has not yet done so."""
    if getattr(_last_validated, "probe_path", None) != requirements.probe_path:
        if reason := _find_unmet_requirement(requirements):
            raise SetupError(f"Worker {get_worker().address} on {socket.gethostname()} {reason}")
        # BLAS rounds differently for each number of threads. Libraries that are loaded later read
        # the environment.
        os.environ.update(SINGLE_THREAD_ENVIRONMENT)
        set_thread_limits(1)
        _last_validated.probe_path = requirements.probe_path
    return pickle.loads(pickled_call)()
