"""BORIS's export of aggregated events: one row for each event, with its start and stop."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence

from fera_dist.datasets import cells
from fera_dist.datasets.aus import parse_facs
from fera_dist.datasets.diagnostics import Diagnostics, quote_text
from fera_dist.datasets.intervals import Intervals, create_span
from fera_dist.datasets.items import RowKey, Span
from fera_dist.datasets.row_keys import LabelFile, find_column, get_cell
from fera_dist.datasets.tables import Table
from fera_dist.datasets.tiers import TierReader, get_tier_name
from fera_dist.errors import InputError

# The names of each column in the versions of BORIS, in order of precedence.
_COLUMNS = {
    "observation": ("observation_id",),
    "video": ("media_file_name", "media_file", "media_file_path"),
    "source": ("source",),
    "time_offset": ("time_offset_(s)",),
    "subject": ("subject",),
    "behavior": ("behavior",),
    "type": ("behavior_type",),
    "start": ("start_(s)",),
    "stop": ("stop_(s)",),
}
_MODIFIER_COLUMN = re.compile(r"modifiers?(_#?\d+)?")
_PLACEHOLDERS = {"video": "NA", "subject": "No focal subject"}


def matches_header(names: Sequence[str]) -> bool:
    """Return whether `names` is the header of aggregated or of tabular events."""
    return "behavior" in names and ("start_(s)" in names or "time" in names)


def read_boris(table: Table, diagnostics: Diagnostics) -> LabelFile[Intervals]:
    """Parse the aggregated events in `table`, and group them by video and subject."""
    columns = {field: find_column(table, names) for field, names in _COLUMNS.items()}
    if columns["start"] is None or columns["stop"] is None:
        raise InputError(
            f"{table.header_location}: BORIS events need the columns 'Start (s)' and 'Stop (s)'; "
            "export them as aggregated events, not as tabular events with START and STOP rows."
        )
    modifier_indices = [
        index for index, name in enumerate(table.column_names) if _MODIFIER_COLUMN.fullmatch(name)
    ]
    events = []
    for line, row in table.rows:
        fields = {field: get_cell(row, index) for field, index in columns.items()}
        for field, placeholder in _PLACEHOLDERS.items():
            if fields[field].lower() == placeholder.lower():
                fields[field] = ""
        modifiers = [
            modifier.strip()
            for index in modifier_indices
            for modifier in re.split("[|,]", get_cell(row, index))
            if modifier.strip().lower() not in ("", "none")  # BORIS writes None for no modifier.
        ]
        events.append((table.format_location(line), fields, modifiers))
    _validate_observations(table.name, [fields for _, fields, _ in events])

    behaviors = dict.fromkeys(fields["behavior"] for _, fields, _ in events)
    facs_behaviors = set(filter(_is_facs_string, behaviors))
    titles = [behavior for behavior in behaviors if behavior not in facs_behaviors]
    reader = TierReader(table.name, titles, "first_stream", diagnostics)
    for location, fields, modifiers in events:
        behavior = fields["behavior"]
        name = "facs" if behavior in facs_behaviors else reader.names.get(behavior)
        if name is None:
            continue
        key = RowKey(fields["video"], fields["subject"])
        # The export omits behaviours without events, so it cannot list the AUs that were coded.
        reader.get_intervals(key).is_open_ended = True
        values = [behavior, *modifiers] if behavior in facs_behaviors else modifiers
        with diagnostics.collect_errors(location):
            reader.add_annotation(key, name, _read_span(fields), values, location)
    return LabelFile(reader.get_groups())


def _is_facs_string(behavior: str) -> bool:
    """Return whether `behavior` is a FACS string, such as 12 or L14, and not a tier's name."""
    if get_tier_name(behavior):
        return False
    try:
        parse_facs(behavior)
    except InputError:
        return False
    return True


def _read_span(fields: dict[str, str]) -> Span:
    """Return the start and stop in `fields` in seconds, less the observation's time offset."""
    if fields["type"].upper() == "POINT":
        raise InputError(
            f"{quote_text(fields['behavior'])} is a point event, which has no duration; make it a "
            "state event in the ethogram."
        )
    time_offset = cells.parse_number(fields["time_offset"] or "0")
    if math.isnan(time_offset):
        raise InputError(f"the time offset {quote_text(fields['time_offset'])} is not a number.")
    start, stop = (cells.parse_seconds(fields[field]) - time_offset for field in ("start", "stop"))
    return create_span(start, stop)


def _validate_observations(file_name: str, events: Sequence[dict[str, str]]) -> None:
    """Raise InputError unless each observation has one video, which it alone codes."""
    videos_by_observation = defaultdict(set)
    observations_by_key: dict[tuple[str, str], set[str]] = defaultdict(set)
    for fields in events:
        observation = fields["observation"]
        videos_by_observation[observation].add(fields["video"])
        # Source reads "player #1:a.mp4;b.mp4|player #2:c.mp4".
        has_playlist = re.match(r"player #1:[^|]*;", fields["source"])
        if has_playlist or (observation and len(videos_by_observation[observation]) > 1):
            raise InputError(
                f"{file_name}: the observation {quote_text(observation)} plays several videos in "
                "sequence, so its times are cumulative; use one observation for each video."
            )
        observations = observations_by_key[fields["video"], fields["subject"]]
        observations.add(observation)
        if len(observations) > 1:
            first, second = map(quote_text, sorted(observations))
            raise InputError(
                f"{file_name}: the observations {first} and {second} code the same video and "
                "subject; export only one of them."
            )
