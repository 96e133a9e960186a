"""Progress bars with the remaining time, for terminals, notebooks and log files."""

import time
from typing import Self

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

_LOG_INTERVAL_SECONDS = 20  # between progress lines, if the output cannot redraw a bar


class RichProgress:
    """Shows one bar on standard error for each stage that has tasks, if `is_enabled`."""

    def __init__(self, is_enabled: bool = True) -> None:
        self._console = Console(stderr=True, quiet=not is_enabled, markup=False, highlight=False)
        self._can_redraw = is_enabled and (self._console.is_terminal or self._console.is_jupyter)
        self._progress = Progress(
            TextColumn("{task.description}"),
            BarColumn(),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            TimeRemainingColumn(),
            TextColumn("left"),
            console=self._console,
            speed_estimate_period=600,
            refresh_per_second=4,
            disable=not self._can_redraw,
        )
        self._last_log_time = 0.0

    def __enter__(self) -> Self:
        self._progress.start()
        return self

    def __exit__(self, *exception_info: object) -> None:
        if self._can_redraw:
            self._progress.stop()

    def begin_stage(self, stage: str, total: int) -> None:
        """Add a bar for `stage` that is full at `total`, replacing any earlier bar of `stage`."""
        for task in self._progress.tasks:
            if task.description == stage:
                self._progress.remove_task(task.id)
        self._task_id = self._progress.add_task(stage, total=total)
        self._last_log_time = time.monotonic()

    def advance(self, amount: int) -> None:
        """Add `amount` to the current stage's bar, or log its progress if there are no bars."""
        self._progress.advance(self._task_id, amount)
        if self._can_redraw:
            return
        task = self._progress.tasks[-1]
        is_log_due = time.monotonic() - self._last_log_time > _LOG_INTERVAL_SECONDS
        if task.finished:
            self.show_note(f"{task.description}: done in {task.elapsed:.1f} s")
        elif is_log_due and task.elapsed and task.percentage:
            remaining_seconds = task.elapsed * (100 / task.percentage - 1)
            self.show_note(
                f"{task.description}: {task.percentage:.0f}%, about {remaining_seconds:.0f} s left"
            )
            self._last_log_time = time.monotonic()

    def show_note(self, text: str) -> None:
        """Print `text` above the bars."""
        self._console.print(text, soft_wrap=True)
