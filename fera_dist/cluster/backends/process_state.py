"""Process-wide settings that a run changes. Runs in several threads may end in any order."""

import logging
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import dask
from distributed.utils import silence_logging_cmgr
from threadpoolctl import threadpool_info, threadpool_limits

from fera_dist.cluster.backends.constants import MALLOC_ENVIRONMENT, SINGLE_THREAD_ENVIRONMENT

# Dask's Nanny sets these, which include its pre-spawn-environ, in this process.
_NANNY_VARIABLES = (
    *MALLOC_ENVIRONMENT,
    "MALLOC_TRIM_THRESHOLD_",
    "PYTHONHASHSEED",
    "__DASK_PARENT_PID",
)


class SharedContext[T]:
    """A context that its first user enters and its last user exits."""

    def __init__(self, create_context: Callable[[], AbstractContextManager[T]]) -> None:
        self._create_context = create_context
        self._lock = threading.Lock()
        self._stack = ExitStack()
        self._user_count = 0

    def __enter__(self) -> T:
        with self._lock:
            if not self._user_count:
                self._value = self._stack.enter_context(self._create_context())
            self._user_count += 1
            return self._value

    def __exit__(self, *exception_info: object) -> None:
        with self._lock:
            self._user_count -= 1
            if not self._user_count:
                self._stack.close()


def set_thread_limits(limits: int | Mapping[str, int]) -> None:
    """Set native thread pools to `limits`, which is one count or a count for each library path."""
    threadpool_limits(limits)
    # threadpoolctl ignores other threads' limits for OpenBLAS until this thread exits a context.
    with threadpool_limits(limits):
        pass


def _get_thread_counts(is_thread_local: bool) -> dict[str, int]:
    """Return the thread count, by path, of each library whose scope matches `is_thread_local`."""
    return {
        library["filepath"]: library["num_threads"]
        for library in threadpool_info()
        if _has_thread_local_limit(library) == is_thread_local
    }


def _has_thread_local_limit(library: Mapping[str, Any]) -> bool:
    is_openmp_backed = library.get("threading_layer") == "openmp"
    return is_openmp_backed or library["internal_api"] in ("openmp", "mkl")


@contextmanager
def _limit_thread_pools(is_thread_local: bool, default_count: int) -> Iterator[None]:
    """Limit the libraries whose scope matches `is_thread_local` to one thread.

    On exit, libraries that were loaded within the context get `default_count` threads.
    """
    original_counts = _get_thread_counts(is_thread_local)
    set_thread_limits(dict.fromkeys(original_counts, 1))
    try:
        yield
    finally:
        default_counts = dict.fromkeys(_get_thread_counts(is_thread_local), default_count)
        set_thread_limits(default_counts | original_counts)


@contextmanager
def _set_process_environment() -> Iterator[int]:
    """Set the process-wide limits to one thread, and yield the caller's original thread count.

    threadpoolctl limits only the libraries that are already loaded. Those that local worker
    threads load later, such as SciPy's BLAS, read `os.environ`.
    """
    thread_counts = [library["num_threads"] for library in threadpool_info()]
    default_count = max(thread_counts, default=os.process_cpu_count() or 1)
    variable_names = (*SINGLE_THREAD_ENVIRONMENT, *_NANNY_VARIABLES)
    original_values = {name: os.getenv(name) for name in variable_names}
    os.environ.update(SINGLE_THREAD_ENVIRONMENT)
    try:
        with _limit_thread_pools(is_thread_local=False, default_count=default_count):
            yield default_count
    finally:
        for name, value in original_values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


_process_environment = SharedContext(_set_process_environment)


@contextmanager
def use_single_thread() -> Iterator[None]:
    """Limit BLAS and OpenMP to one thread, and restore the limits and `os.environ` on exit."""
    with (
        _process_environment as default_count,
        _limit_thread_pools(is_thread_local=True, default_count=default_count),
    ):
        yield


@contextmanager
def _configure_dask() -> Iterator[None]:
    # By default, Dask permanently removes a worker that is absent 15 s after it died, even if it
    # restarted in between and is absent because it died again.
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "365d"}),
        silence_logging_cmgr(logging.CRITICAL),
    ):
        yield


# Held while a scheduler runs in this process.
in_process_scheduler_config = SharedContext(_configure_dask)
