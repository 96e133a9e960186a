"""Querying SLURM's queue, and replacing worker jobs that have ended."""

import os
import re
import subprocess
import threading
from collections.abc import Sequence
from typing import Any

from distributed import SchedulerPlugin

from fera_dist.cluster.backends.scheduler import apply_worker_spec
from fera_dist.cluster.backends.settings import SlurmSettings
from fera_dist.errors import InputError, SetupError

JOB_NAME = "fera-worker"
_POLL_INTERVAL_SECONDS = 15  # long, because all of a site's users share SLURM's controller
_MAX_FAILED_ROUNDS = 3  # of jobs that end without a worker, once any job has started one
_CLUSTERS_DIRECTIVE_PATTERN = re.compile(r"""(?:^|\s)(?:--clusters?[=\s]|-M)\s*["']?([^\s"']+)""")


def get_cluster_options(directives: Sequence[str]) -> list[str]:
    """Return the options for squeue and scancel that select the cluster of sbatch's `directives`.

    >>> get_cluster_options(["--qos=normal", "-M gpu"])
    ['--clusters=gpu']
    """
    directive_values = _CLUSTERS_DIRECTIVE_PATTERN.findall(" ".join(directives))
    # For sbatch, the environment overrides the directives.
    name = os.getenv("SBATCH_CLUSTERS") or os.getenv("SLURM_CLUSTERS")
    if not name and directive_values:
        name = directive_values[-1]
    if not name:
        return []
    if "," in name or name == "all":
        raise InputError(
            f"SLURM's --clusters is {name!r}; name one cluster, because job ids are unique only "
            "within a cluster."
        )
    return [f"--clusters={name}"]


def get_active_job_ids(directives: Sequence[str]) -> set[str] | None:
    """Return the ids of this user's pending and running jobs, or None if squeue fails.

    The sbatch `directives` select the SLURM cluster.
    """
    # Hidden partitions need --all, and variables such as SQUEUE_STATES would filter the output.
    command = ["squeue", "--noheader", "--all", "--me", "--format", "%i"]
    command += get_cluster_options(directives)
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")
    }
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    return None if result.returncode else set(result.stdout.split())


class JobSupervisor(SchedulerPlugin):
    """Keeps ``settings.jobs`` jobs of the ``SLURMCluster`` `cluster` pending or running.

    It polls squeue, because Dask's adaptive scaling does not detect the end of a job that has
    several workers, or of one that never started a worker.

    Attributes:
        is_stopped: Set this event to end `monitor_jobs`.
        error: The reason why `monitor_jobs` closed the scheduler, if it did.
    """

    def __init__(self, cluster: Any, settings: SlurmSettings) -> None:
        self.is_stopped = threading.Event()
        self.error: SetupError | None = None
        self._cluster = cluster
        self._settings = settings
        self._started_job_names: set[str] = set()  # Dask's names of jobs that started a worker
        self._consecutive_failure_count = 0
        cluster.scheduler.add_plugin(self)

    def add_worker(self, scheduler: Any, worker: str) -> None:
        """Record the job of `worker`. In a job with several workers, each is named JOB-INDEX."""
        worker_name = str(scheduler.workers[worker].name)
        job_name = worker_name.rpartition("-")[0] if self._settings.workers > 1 else worker_name
        self._started_job_names.add(job_name)

    def submit_missing_jobs(self) -> None:
        """Submit jobs until there are ``settings.jobs``, or raise SetupError if sbatch fails."""

        async def submit_jobs() -> None:
            while len(self._cluster.worker_spec) < self._settings.jobs:
                self._cluster.worker_spec.update(self._cluster.new_worker_spec())
            await apply_worker_spec(self._cluster)

        try:
            self._cluster.sync(submit_jobs)
        except RuntimeError as error:
            reason = " ".join(str(error).rpartition("stderr:")[2].split())
            raise SetupError(
                f"SLURM rejected the workers' job ({reason}). Check queue, account, workers, "
                "memory and walltime in the cluster file."
            ) from None

    def monitor_jobs(self) -> None:
        """Replace ended jobs until `is_stopped`. Close the scheduler if no job can start."""
        while not self.is_stopped.wait(_POLL_INTERVAL_SECONDS):
            try:
                self._replace_ended_jobs()
            except SetupError as error:
                # While workers or jobs remain, the run continues and the next poll retries.
                if not self._cluster.scheduler.workers and not self._get_active_job_names():
                    self.error = error
                    self._cluster.sync(self._cluster.scheduler.close)
                    return

    def _get_active_job_names(self) -> set[str]:
        """Return Dask's names of the pending and running jobs; of all jobs if squeue fails."""
        jobs = list(self._cluster.workers.items())  # the event loop's thread modifies the dict
        name_by_job_id = {job.job_id: name for name, job in jobs if job.job_id}
        active_ids = get_active_job_ids(self._settings.directives)
        if active_ids is None:
            return set(name_by_job_id.values())
        return {name for job_id, name in name_by_job_id.items() if job_id in active_ids}

    def _replace_ended_jobs(self) -> None:
        """Resubmit the jobs that have ended, or raise SetupError if too many started no worker."""
        ended_names = set(self._cluster.worker_spec) - self._get_active_job_names()
        jobs = list(self._cluster.workers.items())
        ended_job_ids = [job.job_id for name, job in jobs if name in ended_names]
        if ended_names & self._started_job_names:
            self._consecutive_failure_count = 0
        else:
            self._consecutive_failure_count += len(ended_names)
        max_rounds = _MAX_FAILED_ROUNDS if self._started_job_names else 1
        if self._consecutive_failure_count >= self._settings.jobs * max_rounds:
            log_line = self._read_last_log_line(ended_job_ids)
            reason = f" ({log_line})" if log_line else ""
            raise SetupError(
                f"The SLURM jobs end without starting a worker{reason}. Check python, setup and "
                f"host in the cluster file, and the logs in {self._settings.logs}."
            )
        if ended_names:
            self._cluster.sync(self._cluster.scale_down, ended_names)
            self.submit_missing_jobs()

    def _read_last_log_line(self, job_ids: list[str]) -> str | None:
        """Return the last line of the first non-empty log of `job_ids`, or None."""
        for job_id in job_ids:
            log_path = self._settings.logs / f"{JOB_NAME}-{job_id}.log"
            if log_path.is_file() and (text := log_path.read_text(errors="replace").strip()):
                return text.splitlines()[-1]
        return None
