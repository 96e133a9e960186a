"""Tables with one row for each interval, including the events that `fera predict` writes."""

import math

from fera_dist.datasets import cells
from fera_dist.datasets.aus import FLAGS, parse_facs
from fera_dist.datasets.columns import find_columns
from fera_dist.datasets.diagnostics import Diagnostics
from fera_dist.datasets.intervals import (
    ROUNDING_SECONDS,
    Event,
    Intervals,
    apply_intensity,
    create_span,
)
from fera_dist.datasets.items import RowKey
from fera_dist.datasets.row_keys import KeyColumns, LabelFile, find_column, get_cell
from fera_dist.datasets.tables import Table
from fera_dist.datasets.tiers import add_flag_event, parse_flag_value, parse_values
from fera_dist.errors import InputError

_VALUE_COLUMNS = ("value", "present", "presence")
# Only the events of `fera predict` have these columns. Their `offset` is the time of the last
# active frame.
_EVENT_MARKERS = ("target", "peak_frame", "peak_score", "onset_seen", "offset_seen")
_EVENT_FRAMES = ("onset_frame", "offset_frame")
_UNUSED_EVENT_COLUMNS = (*_EVENT_MARKERS[1:], "peak", "duration", "image")


def read_interval_table(table: Table, diagnostics: Diagnostics) -> LabelFile[Intervals]:
    """Parse the interval `table`, and group its rows by video, subject and face."""
    names = table.column_names
    has_code_column = "au" in names or "facs" in names
    # Beside an au column, `target` is the user's own, such as the addressee of an expression.
    markers = _EVENT_MARKERS[1:] if has_code_column else _EVENT_MARKERS
    is_event_table = any(name in names for name in markers)
    key_columns = KeyColumns.from_table(table)
    value_index = find_column(table, _VALUE_COLUMNS)
    skipped_indices = key_columns.indices + ([] if value_index is None else [value_index])
    known_names = ["onset", "offset", "au", "facs", "intensity"]
    if is_event_table:
        known_names += _EVENT_FRAMES if has_code_column else (*_EVENT_FRAMES, "target")
        skipped_indices += [
            index for index, name in enumerate(names) if name in _UNUSED_EVENT_COLUMNS
        ]
    columns = find_columns(table, known_names, diagnostics, skipped_indices)
    code_columns = [name for name in ("au", "facs", "target") if name in columns]
    if not {"onset", "offset"} <= columns.keys() or len(code_columns) != 1:
        raise InputError(
            f"{table.header_location}: an interval table needs the columns onset, offset and "
            "either au or facs."
        )
    if is_event_table and not set(_EVENT_FRAMES) <= columns.keys():
        raise InputError(
            f"{table.header_location}: events from fera predict need their columns onset_frame and "
            "offset_frame. In a table of your own, name the AU column au."
        )
    ignored_values: dict[int, set[str]] = {
        index: set()
        for index, name in enumerate(names)
        if index not in (*columns.values(), *skipped_indices) and not name.startswith("#")
    }
    groups: dict[RowKey, Intervals] = {}
    for line, row in table.rows:
        key = key_columns.read_key(row)
        intervals = groups.setdefault(key, Intervals(table.name))
        if is_event_table and key.face:  # The primary face has no rows if it has no events.
            groups.setdefault(key._replace(face="0"), Intervals(table.name))
        for index, values in ignored_values.items():
            values.add(get_cell(row, index))
        texts = {name: get_cell(row, index) for name, index in columns.items()}
        texts["code"] = texts[code_columns[0]].lower()
        texts["value"] = get_cell(row, value_index)
        location = table.format_location(line)
        with diagnostics.collect_errors(location):
            _add_row(intervals, texts, location)
    return LabelFile(
        groups or {RowKey(): Intervals(table.name)},
        {table.header[index]: values - {""} for index, values in ignored_values.items()},
        has_key_columns=key_columns.video is not None or key_columns.subject is not None,
    )


def _add_row(intervals: Intervals, texts: dict[str, str], location: str) -> None:
    """Add to `intervals` the row at `location`, whose cells are `texts` by column name."""
    name = texts["code"]
    intensity = texts.get("intensity", "")
    frames = None
    if "onset_frame" in texts:
        first, last = (int(cells.parse_frame_number(texts[column])) for column in _EVENT_FRAMES)
        if last < first:
            raise InputError(f"offset_frame {last} precedes onset_frame {first}.")
        frames = (first, last)
        span = (0.0, math.inf)
        if texts["onset"] or texts["offset"]:
            span = (
                cells.parse_seconds(texts["onset"]),
                cells.parse_seconds(texts["offset"]) + ROUNDING_SECONDS,
            )
    else:
        span = create_span(
            cells.parse_seconds(texts["onset"]), cells.parse_seconds(texts["offset"])
        )
    if name in ("coded", *FLAGS):
        is_set = all(parse_flag_value(name, text) for text in (intensity, texts["value"]))
        add_flag_event(intervals, name, Event(span, {}, location, frames), is_set)
        return
    code = parse_facs(name)
    intervals.tiers |= code.keys()
    if cells.parse_boolean(intensity) is None or not math.isnan(cells.parse_number(intensity)):
        code = apply_intensity(code, intensity)
    else:
        code = parse_values(code, [intensity])
    intervals.add_event(name, Event(span, parse_values(code, [texts["value"]]), location, frames))
