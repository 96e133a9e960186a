"""Blocking SIGINT in local workers, because a terminal sends Ctrl-C to the whole process group."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import resource_tracker


@contextmanager
def block_sigint() -> Iterator[None]:
    """Block SIGINT in processes started within the context, and defer it in this process.

    Dask's threads inherit the signal mask, and pass it to every worker that they start or
    restart. The driver stops its workers itself.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or not hasattr(signal, "SIG_BLOCK"):
        yield
        return
    _start_resource_tracker()  # starting it later would unblock SIGINT
    deferred_signals = []
    original_handler = signal.signal(
        signal.SIGINT, lambda signal_number, frame: deferred_signals.append(signal_number)
    )
    original_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, original_handler)
        signal.pthread_sigmask(signal.SIG_SETMASK, original_mask)
    if deferred_signals:
        signal.raise_signal(signal.SIGINT)


def _start_resource_tracker() -> None:
    """Start the process that frees the resources of killed workers, with its warnings disabled."""
    sys.warnoptions.append("ignore:resource_tracker")  # multiprocessing passes these on as -W
    try:
        resource_tracker.ensure_running()
    finally:
        sys.warnoptions.pop()
