"""ELAN's tab-delimited export: one row for each annotation, without a header.

The columns are the tier, optionally the participant, then begin time, end time and duration, each
in every selected format, then the annotation, and optionally the .eaf file's name and path.
"""

import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from fera_dist.datasets import cells
from fera_dist.datasets.delimited_text import Row, read_text_rows
from fera_dist.datasets.diagnostics import Diagnostics
from fera_dist.datasets.files import LABEL_LIMITS, guard_file_read
from fera_dist.datasets.intervals import ROUNDING_SECONDS, Intervals
from fera_dist.datasets.items import RowKey
from fera_dist.datasets.row_keys import LabelFile
from fera_dist.datasets.tiers import TierReader
from fera_dist.errors import InputError

EXPORT_HINT = (
    "Use the .eaf file, or export tab-delimited text with tier names, begin time, end time and "
    "duration in hh:mm:ss.ms, ss.msec or msec, and without a separate column for each tier."
)
_TIME = re.compile(r"(\d{1,3}:){0,3}\d{1,12}([.,]\d+)?", re.ASCII)
_MEDIA_LINE = re.compile(r"#.* -- offset: (-?\d+)")
_MAX_FORMAT_COUNT = 4
_MIN_DURATION_MILLISECONDS = 20


@dataclass(frozen=True)
class _Layout:
    begin_index: int
    format_count: int

    @property
    def time_indices(self) -> range:
        """The indices of the begin time, end time and duration in the first format."""
        return range(self.begin_index, self.value_index, self.format_count)

    @property
    def value_index(self) -> int:
        return self.begin_index + 3 * self.format_count


def is_time(text: str) -> bool:
    return bool(_TIME.fullmatch(text))


def matches_column_header(names: Sequence[str]) -> bool:
    """Return whether `names` is the header of an export with a column for each tier."""
    return any(name.endswith(("_hh:mm:ss.ms", "_ss.msec", "time_msec")) for name in names)


def read_rows(path: Path) -> list[Row]:
    """Return the non-empty rows below any title, or [] if `path` is not such an export."""

    def is_annotation(row: list[str]) -> bool:
        texts = [cells.normalize_cell(cell) for cell in row[:4]]
        if len(texts) < 3 or is_time(texts[0]):
            return False
        return sum(map(is_time, texts)) >= 2

    def is_data_row(row: list[str]) -> bool:
        return sum(map(bool, row)) >= 3 and not row[0].startswith("#")

    def is_media_line(row: list[str]) -> bool:
        return bool(row and _MEDIA_LINE.match(row[0]))

    with guard_file_read(path, LABEL_LIMITS.megabytes):
        for _, row in read_text_rows(path, is_media_line, LABEL_LIMITS):
            if row and (match := _MEDIA_LINE.match(row[0])) and match[1] != "0":
                raise InputError(
                    f"{path}: a media file has the offset {match[1]} ms, and the export does not "
                    "say whether its times include it; use the .eaf file."
                )
        with closing(read_text_rows(path, is_annotation, LABEL_LIMITS)) as annotation_rows:
            if next(annotation_rows, None) is None:
                return []
        # A malformed first annotation must be reported, not skipped as a title.
        rows = read_text_rows(path, is_data_row, LABEL_LIMITS)
        stripped_rows = ((line, [cells.normalize_cell(cell) for cell in row]) for line, row in rows)
        return [(line, row) for line, row in stripped_rows if any(row)]


def read_elan_text(
    path: Path, rows: Sequence[Row], diagnostics: Diagnostics
) -> LabelFile[Intervals]:
    """Parse `rows` of the export at `path`, and group them by .eaf file and participant."""
    layout, units_per_second = _detect_layout(path, rows)
    titles = list(dict.fromkeys(row[0] for _, row in rows))
    reader = TierReader(str(path), titles, "container", diagnostics)
    for line, row in rows:
        if (name := reader.names.get(row[0])) is None:
            continue
        value, *extra_cells = row[layout.value_index :] or [""]
        documents = [cell[:-4] for cell in extra_cells if cell.lower().endswith(".eaf")]
        participant = row[1] if layout.begin_index > 1 else ""
        key = RowKey(max(documents, key=len, default=""), participant)
        # The export omits empty tiers, so it cannot list the AUs that were coded.
        reader.get_intervals(key).is_open_ended = True
        begin, end, _ = (
            cells.parse_seconds(row[index]) / units_per_second for index in layout.time_indices
        )
        location = f"{path}, line {line}"
        with diagnostics.collect_errors(location):
            reader.add_annotation(key, name, (begin, end), [value], location)
    return LabelFile(reader.get_groups(), has_free_text_subjects=True)


def _detect_layout(path: Path, rows: Sequence[Row]) -> tuple[_Layout, int]:
    """Return the layout in which every duration is end minus begin, and its units per second."""
    layouts = [
        _Layout(begin_index, format_count)
        for begin_index in (1, 2)
        for format_count in range(1, _MAX_FORMAT_COUNT + 1)
    ]
    first_invalid_line = rows[0][0]
    for layout in layouts:
        invalid_line = next((line for line, row in rows if not _has_times(row, layout)), None)
        if invalid_line is not None:
            first_invalid_line = max(first_invalid_line, invalid_line)
            continue
        if not all(row[index].isdecimal() for _, row in rows for index in layout.time_indices):
            return layout, 1
        if max(int(row[layout.time_indices[2]]) for _, row in rows) < _MIN_DURATION_MILLISECONDS:
            raise InputError(f"{path}: the times could be seconds or milliseconds. {EXPORT_HINT}")
        return layout, 1000
    raise InputError(
        f"{path}, line {first_invalid_line}: the file has no header with 'frame' or 'onset', and "
        f"this is not a row of an ELAN export. Add a header to a table of your own. {EXPORT_HINT}"
    )


def _has_times(row: Sequence[str], layout: _Layout) -> bool:
    """Return whether `row` has a consistent begin time, end time and duration in `layout`."""
    texts = row[layout.begin_index : layout.value_index]
    if len(texts) < 3 * layout.format_count or not all(map(is_time, texts)):
        return False
    try:
        begin, end, duration = (cells.parse_seconds(row[index]) for index in layout.time_indices)
    except InputError:
        return False
    return end > begin and abs(end - begin - duration) <= 2 * ROUNDING_SECONDS
