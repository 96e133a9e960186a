"""A ``kubectl port-forward`` process, restarted on the same local port whenever it exits.

kubectl closes the whole tunnel after an error on any one connection (kubernetes/kubectl#1169).
"""

import re
import subprocess
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from fera_dist.cluster.backends.constants import DEFAULT_SCHEDULER_PORT
from fera_dist.errors import SetupError

RESTART_DELAY_SECONDS = 0.5


@contextmanager
def open_tunnel(kubectl: list[str], service: str) -> Iterator[str]:
    """Yield a loopback address that the `kubectl` command forwards to the scheduler `service`."""
    command = [*kubectl, "port-forward", "--address", "127.0.0.1", f"service/{service}"]
    process = _start_process([*command, f":{DEFAULT_SCHEDULER_PORT}"])
    is_closed = threading.Event()
    process_lock = threading.Lock()

    def restart_on_exit() -> None:
        nonlocal process
        while True:
            # kubectl prints a line for each connection, and would block on a full pipe.
            with process:
                deque(process.stdout or (), maxlen=0)
            is_closed.wait(RESTART_DELAY_SECONDS)
            with process_lock:
                if is_closed.is_set():
                    return
                process = _start_process([*command, f"{local_port}:{DEFAULT_SCHEDULER_PORT}"])

    try:
        local_port = _read_local_port(process, service)
    except BaseException:
        with process:
            process.terminate()
        raise
    threading.Thread(target=restart_on_exit, daemon=True).start()
    try:
        yield f"tls://127.0.0.1:{local_port}"
    finally:
        with process_lock:
            is_closed.set()
            process.terminate()
            process.wait()


def _start_process(command: list[str]) -> subprocess.Popen[str]:
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    )


def _read_local_port(process: subprocess.Popen[str], service: str) -> int:
    """Return the local port that `process` prints once it forwards to `service`."""
    line = ""
    for line in process.stdout or ():
        if match := re.search(r"from 127\.0\.0\.1:(\d+)", line):
            return int(match[1])
    raise SetupError(f"kubectl cannot forward a port to {service} ({line.strip()}).")
