"""`predict`: apply a saved model to new media, and write its outputs."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fera_dist.datasets import Item
from fera_dist.errors import InputError, ItemError, format_unknown_name
from fera_dist.execution.executor import Executor
from fera_dist.execution.options import ExecutionOptions
from fera_dist.messages import format_count
from fera_dist.model.serialization import Model
from fera_dist.output.atomic import write_files_atomically
from fera_dist.output.columns import TableWriter, decode_dictionaries
from fera_dist.output.destinations import Destinations, OutputFile, validate_output_files
from fera_dist.output.event_tables import build_event_table, build_summary_table
from fera_dist.output.openface import write_openface
from fera_dist.output.prediction_batch import PredictionBatch
from fera_dist.output.protected_inputs import iter_input_paths
from fera_dist.workflows.arguments import load_model, normalize_inputs
from fera_dist.workflows.predict_items import (
    StoredPrediction,
    list_prediction_items,
    predict_items,
)
from fera_dist.workflows.predictions import Predictions, list_failure_messages

_TABLE_BUILDERS: dict[str, Callable[[PredictionBatch], pa.Table]] = {
    "out": lambda batch: batch.frame_table,
    "events": build_event_table,
    "summary": build_summary_table,
}
_MAX_THREADED_BYTES = 2**23  # a smaller file is scored sooner than worker processes start
_NOUN_BY_MEDIA_KIND = {"video": "video", "sequence": "image sequence", "photo": "photo"}


def predict(model: Any, inputs: Any, out: str | Path | None = None, **options: Any) -> Predictions:
    """Score new media with a saved model, as ``fera predict`` does.

    Args:
        model: The directory of a model or of a run, or the results of `run`.
        inputs: A video, photo, directory or manifest; a data frame like a manifest; or a list.
        out: A .csv or .parquet file for the frames, or a directory with ``format="openface"``.
        options: `format`, and the files `events`, `summary` and `overlay`. Also `store`,
            `workers`, `scheduler`, `cluster`, `processes`, `progress` and `overwrite`.

    An input that cannot be scored gives a warning and an entry in `failures`. If none can be, that
    is an `InputError`.

    >>> predict("no/such/model", "interview.mp4")  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    fera_dist.errors.InputError: no/such/model is not a model; ...
    """
    destinations, execution_options = _split_options(out, options)
    loaded_model = load_model(model)
    input_list = normalize_inputs(inputs, "For frames in memory, use fera_dist.Stream.")
    summary = predict_to_files(
        loaded_model, input_list, destinations, execution_options, keep_tables=True
    )
    failures = {error.name: error.message for error in summary.errors}
    messages = "\n".join(list_failure_messages(failures))
    if not summary.clip_counts:
        raise InputError(messages)
    if failures:
        failure_count = format_count(len(failures), "input")
        warnings.warn(f"{failure_count} not scored:\n{messages}", stacklevel=2)
    tables = {
        role: pa.concat_tables(batches).to_pandas() for role, batches in summary.tables.items()
    }
    return Predictions(
        frames=tables["out"],
        events=tables["events"],
        summary=tables["summary"],
        failures=failures,
        account=str(summary),
        description=loaded_model.metadata,
    )


def _split_options(
    out: str | Path | None, options: Mapping[str, Any]
) -> tuple[Destinations, ExecutionOptions]:
    destination_names = {option.name for option in fields(Destinations)}
    execution_names = {option.name for option in fields(ExecutionOptions)}
    known_names = destination_names | execution_names
    if unknown_names := options.keys() - known_names:
        raise InputError(format_unknown_name("option", min(unknown_names), sorted(known_names)))
    return (
        Destinations(out, **{name: options[name] for name in options.keys() & destination_names}),
        ExecutionOptions(**{name: options[name] for name in options.keys() & execution_names}),
    )


@dataclass
class PredictionSummary:
    """What `predict_to_files` has read and written.

    Attributes:
        errors: The errors of the inputs that were not scored.
        clip_counts: The number of scored clips of each kind.
        frame_count: The number of their frames.
        unscored_frame_count: The number of those in which no face has scores.
        written_files: A description of each output.
        tables: For each output table that is kept in memory, its batches.
    """

    errors: list[ItemError]
    clip_counts: Counter[str] = field(default_factory=Counter)
    frame_count: int = 0
    unscored_frame_count: int = 0
    written_files: list[str] = field(default_factory=list)
    tables: dict[str, list[pa.Table]] = field(default_factory=dict)

    def count_batch(self, batch: PredictionBatch) -> None:
        """Add the clips and frames of `batch` to the counts."""
        table = batch.table
        clips = [tracked.clip for tracked in table.tracked_items]
        self.clip_counts.update(_NOUN_BY_MEDIA_KIND[clip.kind] for clip in clips)
        frame_count = sum(clip.frame_count for clip in clips)
        frame_ids = table.item_starts[table.item_index] + table.faces.frame
        self.frame_count += frame_count
        self.unscored_frame_count += frame_count - len(np.unique(frame_ids[batch.is_scored]))

    def __str__(self) -> str:
        clips = ", ".join(format_count(count, noun) for noun, count in self.clip_counts.items())
        frames = format_count(self.frame_count, "frame")
        text = f"Read {clips}: {frames}, {self.unscored_frame_count:,} with no usable face."
        if failed_names := {error.name for error in self.errors}:
            text += f" {format_count(len(failed_names), 'input')} could not be scored."
        if self.written_files:
            text += f"\nWrote {', '.join(self.written_files)}."
        return text


def predict_to_files(
    model: Model,
    inputs: Sequence[Any],
    destinations: Destinations,
    options: ExecutionOptions,
    keep_tables: bool = False,
) -> PredictionSummary:
    """Write the outputs of `model` for every item of `inputs` that can be scored.

    With `keep_tables`, the summary also holds the frame, event and summary tables.
    """
    input_indices, input_errors = list_prediction_items(model.metadata, inputs)
    items = [*input_indices]
    files = destinations.list_files(items)
    protected_paths = _iter_protected_paths(model, inputs, items)
    validate_output_files(files.values(), protected_paths, options.overwrite)
    if not items:
        return PredictionSummary(input_errors)
    if len(items) == 1 and options.workers is None and _is_small_file(items[0].path):
        options = replace(options, processes=False)
    needs_outlines = any(file.role not in _TABLE_BUILDERS for file in files.values())

    def run_workflow(executor: Executor) -> PredictionSummary:
        paths = [file.path for file in files.values()]
        with write_files_atomically(paths, options.overwrite) as temporary_paths:
            prediction = predict_items(executor, model, input_indices, needs_outlines)
            summary = PredictionSummary([*input_errors, *prediction.errors])
            summary.tables = {role: [] for role in _TABLE_BUILDERS if keep_tables}
            temporary_files = {
                key: replace(file, path=temporary_paths[file.path]) for key, file in files.items()
            }
            _write_outputs(executor, prediction, temporary_files, summary)
        if destinations.format == "openface" and prediction.scored_items:
            paths_by_item = {item: files[item].path for item in prediction.scored_items}
            summary.written_files.append(_describe_openface_files(destinations, paths_by_item))
        summary.written_files += [str(f.path) for f in files.values() if f.role != "openface"]
        return summary

    with options.open_executor() as executor:
        return executor.retry_on_corruption(partial(run_workflow, executor))


def _is_small_file(path: Path) -> bool:
    return path.is_file() and path.stat().st_size <= _MAX_THREADED_BYTES


def _iter_protected_paths(
    model: Model, inputs: Sequence[Any], items: Sequence[Item]
) -> Iterator[Path]:
    yield from model.directory.iterdir()
    yield from iter_input_paths(inputs)
    yield from (item.path for item in items)  # the contents of input directories


def _describe_openface_files(destinations: Destinations, paths_by_item: Mapping[Item, Path]) -> str:
    description = f"{format_count(len(paths_by_item), 'file')} in {destinations.out}"
    renamed_files = [
        path.name
        for item, path in paths_by_item.items()
        if path.stem not in (item.path.stem, item.path.name)
    ]
    if renamed_files:
        description += f" ({len(renamed_files):,} renamed to differ, as {renamed_files[0]})"
    return description


def _write_outputs(
    executor: Executor,
    prediction: StoredPrediction,
    files: Mapping[str | Item, OutputFile],
    summary: PredictionSummary,
) -> None:
    """Write each batch of `prediction` to `files`, and add it to `summary`."""
    with ExitStack() as stack:
        table_writers = {
            file.role: stack.enter_context(closing(TableWriter(file.path, file.format)))
            for file in files.values()
            if file.role in _TABLE_BUILDERS
        }
        for batch in prediction.iter_batches():
            summary.count_batch(batch)
            for role in table_writers.keys() | summary.tables.keys():
                table = _TABLE_BUILDERS[role](batch)
                if role in table_writers:
                    table_writers[role].append_table(table)
                if role in summary.tables:
                    summary.tables[role].append(decode_dictionaries(table))
            _write_outline_files(executor, prediction, batch, files)


def _write_outline_files(
    executor: Executor,
    prediction: StoredPrediction,
    batch: PredictionBatch,
    files: Mapping[str | Item, OutputFile],
) -> None:
    """Write the OpenFace files and the overlay video of `batch`, which show landmarks."""
    for item_index, tracked in enumerate(batch.table.tracked_items):
        clip = tracked.clip
        iter_outlines = partial(prediction.scored_items[tracked.item].iter_outlines, executor.store)
        if file := files.get(tracked.item):
            rows = batch.join_outlines(item_index, iter_outlines())
            write_openface(file.path, batch.metadata, clip, rows)
        if file := files.get("overlay"):
            from fera_dist.report.overlay import write_overlay  # Pillow is slow to import

            executor.progress.begin_stage("Drawing the overlay", clip.frame_count)
            rows = batch.join_outlines(item_index, iter_outlines())
            timeline = clip.read_timeline(executor.store)
            write_overlay(
                file.path, batch.metadata, clip, timeline, rows, executor.progress.advance
            )
