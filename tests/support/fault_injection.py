"""A directory with a small experiment, in which commands run with injected faults."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

import psutil

from fera_dist.cli.store_reports import verify_store
from fera_dist.execution.options import ExecutionOptions
from fera_dist.workflows.run import run_to_directory
from tests.support.command_runner import reset_sigint_handler

FERA_COMMAND = [sys.executable, "-m", "fera_dist"]
EXPERIMENT_TOML = """features = ["lbp-top", "shape"]
targets = ["AU12", "AU25"]
folds = 2
C = [0.1, 1]
[train]
generated = "data/manifest.csv"
"""
ARTIFACT_KIND_BY_STAGE = {
    "Reading files": "timelines",
    "Tracking faces": "volumes",
    "Describing faces": "rows",
    "Computing kernels": "kernels",
    "Fitting features": "views",
    "Training machines": "fits",
    "Scoring frames": "scores",
    "Tuning thresholds": "decisions",
}
_COMMAND_TIMEOUT_SECONDS = 300
_CHILD_EXIT_TIMEOUT_SECONDS = 60
_LIBRARY_OUTPUT_PATTERN = re.compile(r"Traceback|distributed|tornado|asyncio|Warning|Exception")


@dataclass(frozen=True)
class CommandResult:
    """The exit code of a command, its standard output and error, and how many faults fired."""

    exit_code: int
    output: str
    triggered_fault_count: int


class RunningCommand:
    """``fera`` with `arguments` in a new session, with `faults` for hooks/sitecustomize.py."""

    def __init__(self, directory, arguments, faults=()):
        self._marker_directory = Path(mkdtemp(prefix="triggered-", dir=directory))
        self._log_path = self._marker_directory.with_suffix(".log")
        python_paths = [str(Path(__file__).with_name("hooks")), os.environ.get("PYTHONPATH")]
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(filter(None, python_paths)),
            "FAULTS": json.dumps(faults),
            "TRIGGERED_FAULTS_DIRECTORY": str(self._marker_directory),
            "TMPDIR": mkdtemp(prefix="tmp-", dir=directory),
        }
        with self._log_path.open("w") as log_file:
            self._process = subprocess.Popen(
                [*FERA_COMMAND, *map(str, arguments)],
                cwd=directory,
                env=environment,
                stdout=log_file,
                stderr=log_file,
                start_new_session=True,
                preexec_fn=reset_sigint_handler,
            )

    def wait_for_exit(self):
        """Return the result. Assert that no process remains, and that no library has printed."""
        try:
            exit_code = self._process.wait(_COMMAND_TIMEOUT_SECONDS)
            deadline = time.monotonic() + _CHILD_EXIT_TIMEOUT_SECONDS
            while self._list_session_processes() and time.monotonic() < deadline:
                time.sleep(0.05)
        finally:
            leaked_processes = self._list_session_processes()
            for process in leaked_processes:
                process.kill()
        output = self._log_path.read_text()
        assert not leaked_processes, output
        assert exit_code == -signal.SIGKILL or not _LIBRARY_OUTPUT_PATTERN.search(output), output
        return CommandResult(exit_code, output, len(list(self._marker_directory.iterdir())))

    def _list_session_processes(self):
        processes = []
        for process in psutil.process_iter():
            with suppress(OSError, psutil.Error):
                is_in_session = os.getsid(process.pid) == self._process.pid
                if is_in_session and process.status() != psutil.STATUS_ZOMBIE:
                    processes.append(process)
        return processes


class Workspace:
    """A `directory` with an experiment file and its dataset, a store and an output directory."""

    def __init__(self, directory):
        self.directory = directory
        self.store_directory = directory / "store"
        self.output_directory = directory / "out"
        self.experiment_path = directory / "experiment.toml"
        self.video_paths = sorted(directory.glob("data/videos/*.mp4"))

    def start_command(self, *arguments, faults=(), workers=1):
        """Start ``fera`` with `arguments`, which default to running the experiment."""
        arguments = arguments or ("run", self.experiment_path, "--out", self.output_directory)
        options = ["--store", self.store_directory, "--workers", workers]
        return RunningCommand(self.directory, [*arguments, *options], faults)

    def run_command(self, *arguments, **options):
        """Return the `CommandResult` of `start_command` with the same parameters."""
        return self.start_command(*arguments, **options).wait_for_exit()

    def run_experiment(self, workers=1, progress=False, overwrite=False):
        """Run the experiment on threads, without faults. Return nonzero task counts by stage."""
        options = ExecutionOptions(
            self.store_directory, workers, progress=progress, overwrite=overwrite
        )
        results = run_to_directory(self.experiment_path, self.output_directory, options)
        stages = results.record["stages"]
        return {name: stage["tasks"] for name, stage in stages.items() if stage["tasks"]}

    def read_predictions(self):
        return (self.output_directory / "predictions.csv").read_bytes()

    def get_write_times(self):
        """Return the modification time of each finished artifact, by ``<kind>/<digest>``."""
        return {
            str(path.parent.relative_to(self.store_directory)): path.stat().st_mtime_ns
            for path in self.store_directory.glob("*/*/zarr.json")
        }

    def list_artifact_directories(self, kind):
        return sorted(self.store_directory.glob(f"{kind}/*/"))

    def is_store_valid(self):
        _, is_valid = verify_store(self.store_directory, progress=False)
        return is_valid
