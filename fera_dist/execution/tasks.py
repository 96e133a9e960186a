"""The unit of work of a stage, and how a worker runs it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fera_dist.errors import InputError
from fera_dist.store import ArtifactKey


@dataclass(frozen=True, eq=False)
class Task:
    """One call to make on a worker.

    Attributes:
        function: The function to call.
        args: Its arguments: paths, ranges and keys, never pixels.
        outputs: The artifacts that it writes. It is skipped if there are some and all exist.
        cost: Its fraction of the stage's work, in any unit.
        input_path: The one input that it reads. If this is set, an `InputError` or a crash fails
            only this task, and otherwise the whole stage.
        needs_face_models: Whether it tracks faces, so that workers need the weights.
    """

    function: Callable[..., Any]
    args: tuple[Any, ...] = ()
    outputs: tuple[ArtifactKey, ...] = ()
    cost: int = 1
    input_path: Path | None = None
    needs_face_models: bool = False


@dataclass
class StageResult:
    """The return value of each task that ran, and the error of each that failed on its input."""

    values: dict[Task, Any] = field(default_factory=dict)
    errors: dict[Task, InputError] = field(default_factory=dict)

    def __contains__(self, task: Task) -> bool:
        return task in self.values or task in self.errors

    def find_error(self, tasks: Iterable[Task]) -> InputError | None:
        """Return the error of the first of `tasks` that failed, or None."""
        return next((self.errors[task] for task in tasks if task in self.errors), None)


def run_tasks(tasks: Sequence[Task]) -> list[Any]:
    """Run `tasks` on a worker. A task with an `input_path` returns its `InputError`."""
    values = []
    for task in tasks:
        try:
            values.append(task.function(*task.args))
        except InputError as error:
            if task.input_path is None:
                raise
            values.append(error)
    return values


def split_into_batches(costs: Sequence[int], max_cost: int) -> list[list[int]]:
    """Group consecutive indices whose `costs` add up to at most `max_cost`.

    An index whose own cost is higher forms a batch of one.

    >>> split_into_batches([1, 1, 5, 1], 3)
    [[0, 1], [2], [3]]
    """
    batches: list[list[int]] = []
    batch_cost = 0
    for index, cost in enumerate(costs):
        if not batches or batch_cost + cost > max_cost:
            batches.append([])
            batch_cost = 0
        batches[-1].append(index)
        batch_cost += cost
    return batches
