"""Running commands and background processes in tests, and waiting for them."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest

DEPLOY_DIRECTORY = Path(__file__).parents[2] / "deploy"
FERA_COMMAND = [sys.executable, "-m", "fera_dist"]
SEARCH_PATH = os.pathsep.join(
    [
        str(Path(sys.executable).parent),
        os.environ["PATH"],
        "/usr/sbin",
        "/opt/fera-test-servers/bin",
    ]
)
_POLLS_PER_SECOND = 5


def require_program(name):
    """Return the path of the program `name`, or skip the test if it is missing."""
    path = shutil.which(name, path=SEARCH_PATH)
    if path is None:
        pytest.skip(f"{name} is missing; see .ci/servers")
    return path


def wait_until(condition, description, timeout_seconds=180):
    """Poll `condition` until it is true, or fail the test with `description`.

    `timeout_seconds` counts only the time between polls, not the time spent in `condition`.
    """
    for _ in range(timeout_seconds * _POLLS_PER_SECOND):
        if condition():
            return
        time.sleep(1 / _POLLS_PER_SECOND)
    pytest.fail(f"timed out waiting for {description}")


def find_free_ports(count):
    """Return `count` distinct ports that are free on loopback."""
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


def get_process_listeners(pid):
    """Return the addresses at which the process `pid` and its descendants listen."""
    parent = psutil.Process(pid)
    return [
        connection.laddr
        for process in (parent, *parent.children(recursive=True))
        for connection in process.net_connections()
        if connection.status == "LISTEN"
    ]


class LoggedProcess(subprocess.Popen):
    """A process in its own session, whose output goes to the file `log_path`."""

    def __init__(self, log_path, **options):
        self.log_path = log_path
        with log_path.open("w") as log_file:
            super().__init__(
                **options,
                stdout=log_file,
                stderr=log_file,
                start_new_session=True,
                preexec_fn=reset_sigint_handler,
            )

    def read_log(self):
        return self.log_path.read_text()

    def wait_for_log(self, pattern):
        """Wait until the log matches the regex `pattern`, and fail if the process exits first."""

        def has_match():
            return re.search(pattern, self.read_log(), re.DOTALL)

        wait_until(lambda: self.poll() is not None or has_match(), pattern)
        assert has_match(), self.read_log()

    def kill_group(self):
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.wait()


def reset_sigint_handler():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell's background jobs inherit SIG_IGN


class CommandRunner:
    """Runs commands in `directory`, and on exit kills those that are still running.

    The `variables` of each method are added to the command's environment.
    """

    def __init__(self, directory):
        self.directory = directory
        self.command_prefix = []
        self.environment = {"PATH": SEARCH_PATH}
        self.exit_stack = ExitStack()

    def __enter__(self):
        return self

    def __exit__(self, *exception_info):
        self.exit_stack.close()

    def run_command(self, *command, check=True, **variables):
        """Run `command`, and assert that it prints no traceback and, if `check`, succeeds."""
        options = self._get_popen_options(command, variables)
        result = subprocess.run(**options, capture_output=True, text=True, timeout=600)
        assert "Traceback" not in result.stderr, result.stderr
        if check:
            assert result.returncode == 0, result.stdout + result.stderr
        return result

    def get_fera_error(self, *arguments, **variables):
        """Run `fera` with `arguments`, assert exit status 1, and return its standard error."""
        result = self.run_command(*FERA_COMMAND, *arguments, check=False, **variables)
        assert result.returncode == 1, result.stdout + result.stderr
        return result.stderr

    def start_process(self, log_name, *command, **variables):
        """Start `command` in the background, with its output in the file `log_name`.log."""
        options = self._get_popen_options(command, variables)
        process = LoggedProcess(self.directory / f"{log_name}.log", **options)
        self.exit_stack.callback(process.kill_group)
        return process

    def _get_popen_options(self, command, variables):
        return {
            "args": [*self.command_prefix, *map(str, command)],
            "cwd": self.directory,
            "env": os.environ | self.environment | variables,
            "stdin": subprocess.DEVNULL,
        }
