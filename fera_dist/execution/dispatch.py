"""Submitting a bounded number of calls to the scheduler at a time, and collecting their results."""

import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import closing
from itertools import chain, islice
from typing import Any, NamedTuple
from uuid import uuid4

from distributed import Client, Future, KilledWorker, LocalCluster, Status, as_completed
from distributed.comm import CommClosedError

from fera_dist.cluster.backends.client import wait_for_reconnection
from fera_dist.errors import SetupError

MAX_SUBMITTED_CALLS = (
    4096  # calls on the scheduler at once: several for each of `MAX_WORKERS` workers
)
_CALLS_PER_MESSAGE = 128  # calls in one message to the scheduler
MAX_RESUBMISSIONS = 3  # consecutive, without a result in between
CONNECTION_ERRORS = (CancelledError, CommClosedError)
_LIVENESS_INTERVAL_SECONDS = 1

type Call = Callable[[], Any]


class CallResult(NamedTuple):
    """The return value of a call, and its duration on the worker."""

    value: Any
    seconds: float


def _time_call(call: Call) -> CallResult:
    start_time = time.perf_counter()
    value = call()
    return CallResult(value, time.perf_counter() - start_time)


def dispatch_calls(
    client: Client, stage: str, calls: Iterable[tuple[int, Call]]
) -> Generator[tuple[int, CallResult | None]]:
    """Run `calls` on the workers of `client`, and yield (index, result) as each completes.

    The result is None if workers repeatedly died while they had the call. Closing the generator
    cancels the calls that have not started. Dask cancels a client's tasks when its connection is
    reset, so those are submitted again.

    Args:
        client: The client that submits the calls.
        stage: The stage's label, which is the prefix of each Dask key.
        calls: (index, call) pairs in order of increasing index. Calls start in about this order,
            so that consecutive ones can reuse a worker's cached object.
    """
    unsubmitted_calls = iter(calls)
    pending_calls: dict[int, Call] = {}

    def record_calls() -> Iterator[tuple[int, Call]]:
        for index, call in unsubmitted_calls:
            pending_calls[index] = call
            yield index, call

    resubmission_count = 0
    while True:
        remaining_calls = chain(list(pending_calls.items()), record_calls())
        try:
            with closing(_submit_calls(client, stage, remaining_calls)) as results:
                for index, result in results:
                    del pending_calls[index]
                    resubmission_count = 0
                    yield index, result
            return
        except CONNECTION_ERRORS as error:
            is_cancelled_by_user = isinstance(error, CancelledError) and (
                getattr(error, "reason", None) != "scheduler-connection-lost"
            )
            resubmission_count += 1
            if is_cancelled_by_user or resubmission_count > MAX_RESUBMISSIONS:
                raise
            if not wait_for_reconnection(client):
                raise


def _submit_calls(
    client: Client, stage: str, calls: Iterator[tuple[int, Call]]
) -> Generator[tuple[int, CallResult | None]]:
    """Yield (index, result) for each of `calls`, with at most `MAX_SUBMITTED_CALLS` submitted."""
    key_prefix = f"{stage.lower().replace(' ', '_')}-{uuid4().hex}"
    index_by_future: dict[Future, int] = {}
    completions = as_completed(loop=client.loop)
    try:
        while True:
            while len(index_by_future) + _CALLS_PER_MESSAGE <= MAX_SUBMITTED_CALLS:
                call_by_index = dict(islice(calls, _CALLS_PER_MESSAGE))
                if not call_by_index:
                    break
                futures = client.map(
                    _time_call,
                    list(call_by_index.values()),
                    key=[(key_prefix, index) for index in call_by_index],
                    priority=-min(call_by_index),
                )
                index_by_future.update(zip(futures, call_by_index, strict=True))
                completions.update(futures)
            if not index_by_future:
                return
            completed_futures = _wait_for_futures(client, completions)
            results = _gather_results(client, completed_futures)
            for future, result in zip(completed_futures, results, strict=True):
                index = index_by_future.pop(future)
                future.release()
                yield index, result
    finally:
        for future in index_by_future:
            future.release()


def _wait_for_futures(client: Client, completions: as_completed) -> list[Future]:
    """Return the next completed futures of `completions`, unless `client`'s local workers die.

    ``next_batch`` has no timeout of its own, so this waits on the condition that it would use.
    """
    condition = completions.thread_condition
    while True:
        with condition:
            is_ready = condition.wait_for(completions.has_ready, _LIVENESS_INTERVAL_SECONDS)
        if is_ready:
            return completions.next_batch()
        if _has_only_dead_local_workers(client):
            raise SetupError(
                "The local workers died and could not be restarted, most likely because memory "
                "or temporary disk space ran out. Run again: finished work is kept."
            )


def _has_only_dead_local_workers(client: Client) -> bool:
    """Return whether all workers of a local cluster have ended. Other clusters can gain workers."""
    if type(client.cluster) is not LocalCluster:
        return False
    statuses = {worker.status for worker in list(client.cluster.workers.values())}
    return bool(statuses) and statuses <= {Status.closed, Status.failed}


def _gather_results(client: Client, futures: list[Future]) -> list[CallResult | None]:
    """Return the result of each of the completed `futures`, or None if it raises KilledWorker."""
    # A completed call can still fail here, if its worker dies before its result is fetched.
    try:
        return client.gather(futures)
    except KilledWorker:
        if len(futures) == 1:
            return [None]
        return [_gather_results(client, [future])[0] for future in futures]
