"""The options that select a workflow's store, cluster and progress output."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from fera_dist.cluster.connection import ClusterOptions, DaskHandle
from fera_dist.execution.executor import Executor, open_executor
from fera_dist.execution.progress import RichProgress
from fera_dist.store import Store


@dataclass(frozen=True)
class ExecutionOptions:
    """The keyword arguments of every workflow.

    `ClusterOptions` describes `workers`, `scheduler`, `cluster` and `processes`.

    Attributes:
        store: The directory or s3:// URL of the cache of artifacts.
        progress: Whether to show progress on standard error.
        overwrite: Whether existing output files may be replaced.
    """

    store: str | Path = "fera-store"
    workers: int | None = None
    scheduler: str | DaskHandle | None = None
    cluster: str | Path | DaskHandle | None = None
    processes: bool = False
    progress: bool = True
    overwrite: bool = False

    @contextmanager
    def open_executor(self) -> Iterator[Executor]:
        """Yield an executor with these options, starting a cluster if needed."""
        cluster = None if self.cluster == "" else self.cluster
        cluster_options = ClusterOptions(self.workers, self.scheduler, cluster, self.processes)
        with (
            RichProgress(self.progress) as progress,
            open_executor(Store(self.store), cluster_options, progress) as executor,
        ):
            yield executor
