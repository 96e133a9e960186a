"""Running the tasks of a stage on a Dask cluster, skipping those whose outputs are cached."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from distributed import Client

from fera_dist.cluster.connection import ClusterOptions, connect_cluster
from fera_dist.cluster.signals import block_sigint
from fera_dist.errors import FeraError, InputError, MediaError, SetupError
from fera_dist.execution.dispatch import CONNECTION_ERRORS, dispatch_calls
from fera_dist.execution.tasks import StageResult, Task, run_tasks, split_into_batches
from fera_dist.execution.worker_state import FaceModelsPlugin, clear_worker_cache
from fera_dist.execution.worker_validation import WorkerValidator
from fera_dist.store import ArtifactKey, CorruptArtifactError, Store
from fera_dist.store.leases import Lease
from fera_dist.store.maintenance import find_missing_artifacts, verify_artifact

_BATCHES_PER_THREAD = 8  # enough for all workers to finish a stage at about the same time
_VERIFICATION_BATCH_SIZE = 64
_MEMORY_HINT = "Lower `workers=` or rows, and run again: finished work is kept."


class ProgressReporter(Protocol):
    """Receives the progress of each stage, and notes for the user."""

    def begin_stage(self, stage: str, total: int) -> None: ...
    def advance(self, amount: int) -> None: ...
    def show_note(self, text: str) -> None: ...


@dataclass
class StageStatistics:
    """The wall time of a stage, the number of tasks that ran, and their time on the workers."""

    seconds: float = 0.0
    task_count: int = 0
    worker_seconds: float = 0.0
    longest_task_seconds: float = 0.0


class Executor:
    """Runs stages on the cluster of `client`, with their artifacts in `store`.

    Attributes:
        is_local: Whether this process started the workers on its own host.
        statistics: The totals of each stage so far, by its name.
    """

    def __init__(
        self, client: Client, store: Store, progress: ProgressReporter, is_local: bool = False
    ) -> None:
        self.client = client
        self.store = store
        self.progress = progress
        self.is_local = is_local
        self.lease = Lease(store)
        self.worker_validator = WorkerValidator(client, store)
        self.statistics: dict[str, StageStatistics] = defaultdict(StageStatistics)

    @property
    def thread_count(self) -> int:
        """The number of threads of all workers, at least 1."""
        return max(sum(self.client.nthreads().values()), 1)

    def get_max_task_cost(self, total_cost: int) -> int:
        """Return the highest cost for one task of a stage of `total_cost` that balances workers."""
        return total_cost // (_BATCHES_PER_THREAD * self.thread_count)

    def find_missing(self, keys: Sequence[ArtifactKey]) -> list[ArtifactKey]:
        """Return those of `keys` that the store lacks, and protect all of them from pruning."""
        self.lease.claim(keys)
        return find_missing_artifacts(self.store, list(keys))

    def run_stage(self, stage: str, tasks: Sequence[Task], batch_cost: int = 0) -> StageResult:
        """Run those of `tasks` whose outputs are not all in the store.

        Args:
            stage: The label for progress, messages and results.json.
            tasks: The tasks. Of several with the same outputs, one runs and all get its error.
            batch_cost: Small tasks are sent to a worker together, up to this total cost.
        """
        task_by_outputs = {task.outputs or task: task for task in tasks}
        unique_tasks = task_by_outputs.values()
        output_keys = [key for task in unique_tasks for key in task.outputs]
        missing_keys = set(self.find_missing(output_keys))
        pending_tasks = [
            task for task in unique_tasks if not task.outputs or missing_keys & set(task.outputs)
        ]
        if any(task.needs_face_models for task in pending_tasks):
            self.client.register_plugin(FaceModelsPlugin())
        result = StageResult()
        with self._monitor_stage(stage, pending_tasks):
            while pending_tasks := [task for task in pending_tasks if task not in result]:
                batches = self._make_batches(pending_tasks, batch_cost)
                for task in self._run_until_crash(stage, batches, result):
                    self._isolate_crash(stage, task, pending_tasks, result)
        for task in tasks:
            if error := result.errors.get(task_by_outputs[task.outputs or task]):
                result.errors[task] = error
        return result

    def retry_on_corruption[T](self, workflow: Callable[[], T]) -> T:
        """Return the result of `workflow`, restarting it after discarding corrupt artifacts."""
        discarded_keys: set[ArtifactKey] = set()
        while True:
            try:
                return workflow()
            except CorruptArtifactError as error:
                if error.key in discarded_keys:
                    raise
                # Corruption is seldom confined to one artifact, and each would cost a restart.
                cause_by_key = self._find_corrupt_artifacts() | {error.key: error.cause}
                for key, cause in cause_by_key.items():
                    self.store.discard(key)
                    discarded_keys.add(key)
                    self.progress.show_note(f"Rebuilding {key}, which is corrupt ({cause}).")

    def _find_corrupt_artifacts(self) -> dict[ArtifactKey, str]:
        """Verify every artifact used so far, and return the cause of each corruption."""
        tasks = {key: Task(verify_artifact, (self.store, key)) for key in self.lease.artifacts}
        result = self.run_stage("Checking the store", [*tasks.values()], _VERIFICATION_BATCH_SIZE)
        return {key: result.values[task] for key, task in tasks.items() if result.values[task]}

    def _make_batches(self, tasks: Sequence[Task], batch_cost: int) -> list[list[Task]]:
        costs = [task.cost for task in tasks]
        max_cost = min(batch_cost, self.get_max_task_cost(sum(costs))) if batch_cost else -1
        return [[tasks[i] for i in batch] for batch in split_into_batches(costs, max_cost)]

    def _run_until_crash(
        self, stage: str, batches: Sequence[list[Task]], result: StageResult
    ) -> list[Task]:
        """Add the results of `batches` to `result`, until workers keep dying under one batch.

        Return that batch, or an empty list if all finished.
        """
        statistics = self.statistics[stage]
        calls = (self.worker_validator.guard_call(partial(run_tasks, batch)) for batch in batches)
        with closing(dispatch_calls(self.client, stage, enumerate(calls))) as completions:
            for batch_index, completion in completions:
                batch = batches[batch_index]
                if completion is None:
                    return batch
                for task, value in zip(batch, completion.value, strict=True):
                    if isinstance(value, InputError):
                        result.errors[task] = value
                    else:
                        result.values[task] = value
                statistics.task_count += len(batch)
                statistics.worker_seconds += completion.seconds
                longest_seconds = max(statistics.longest_task_seconds, completion.seconds)
                statistics.longest_task_seconds = longest_seconds
                self.progress.advance(sum(task.cost for task in batch))
        return []

    def _isolate_crash(
        self, stage: str, task: Task, pending_tasks: Sequence[Task], result: StageResult
    ) -> None:
        """Run a `task` of a crashed batch alone, and fail its input if it crashes again.

        Dask also blames tasks that were merely queued on a worker that died.
        """
        if task.input_path is None:
            raise SetupError(
                f"Workers kept dying while {stage.lower()}, most likely because they ran out of "
                f"memory. {_MEMORY_HINT}"
            )
        if task in result or not self._run_until_crash(stage, [[task]], result):
            return
        error = MediaError(
            f"{task.input_path} crashes the worker that reads it; convert it to H.264, or leave "
            "it out."
        )
        # Each of the file's other segments would kill more workers.
        for other_task in pending_tasks:
            if other_task.input_path == task.input_path and other_task not in result:
                result.errors[other_task] = error
                self.progress.advance(other_task.cost)

    @contextmanager
    def _monitor_stage(self, stage: str, tasks: Sequence[Task]) -> Iterator[None]:
        """Time `stage`, show its progress, and turn failures of the cluster into `SetupError`."""
        start_time = time.perf_counter()
        if tasks:
            self.progress.begin_stage(stage, sum(task.cost for task in tasks))
        try:
            yield
        except FeraError:
            raise
        except Exception as error:
            if self.client.status != "running" or isinstance(error, CONNECTION_ERRORS):
                raise SetupError(
                    f"The cluster went away while {stage.lower()}. "
                    "Run again: finished work is kept."
                ) from None
            if isinstance(error, MemoryError):
                raise SetupError(
                    f"A worker ran out of memory while {stage.lower()}. {_MEMORY_HINT}"
                ) from None
            raise
        finally:
            self.statistics[stage].seconds += time.perf_counter() - start_time


@contextmanager
def open_executor(
    store: Store, options: ClusterOptions, progress: ProgressReporter
) -> Iterator[Executor]:
    """Yield an executor for `store` on the cluster of `options`, starting it if needed."""
    store.prepare()
    is_local = options.is_local
    with ExitStack() as stack:
        with block_sigint() if is_local and options.processes else nullcontext():
            client = stack.enter_context(connect_cluster(options, progress.show_note))
        executor = Executor(client, store, progress, is_local)
        validation = nullcontext() if is_local else executor.worker_validator.enforce_requirements()
        try:
            with executor.lease.hold(), validation:
                yield executor
        finally:
            if client.status == "running":
                with suppress(OSError):
                    client.run(clear_worker_cache, on_error="ignore")
