"""Numeric label files, in which an invalid line leaves only its own labels missing."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from fera_dist.datasets.cells import MAX_FRAME_NUMBER
from fera_dist.datasets.diagnostics import quote_text
from fera_dist.datasets.importers.alignment import read_timestamps, validate_frame_count
from fera_dist.datasets.importers.file_index import FileIndex
from fera_dist.datasets.importers.parsing import parse_rows, read_lines, split_fields
from fera_dist.errors import InputError
from fera_dist.messages import format_count

# A file that exceeds both limits has another format or scale, so its other lines are suspect too.
_MAX_INVALID_LINE_COUNT = 2
_MAX_INVALID_LINE_FRACTION = 0.05


class LabelTable:
    """The numbers in a label file. Each invalid line is reported in the notes of `index`.

    Attributes:
        values: (lines, column_count) float64. NaN marks a cell that is not a number, and every
            cell of a line that has another number of columns.
    """

    def __init__(
        self,
        index: FileIndex,
        key: str,
        path: Path,
        column_count: int | None = None,
        lines: Sequence[tuple[int, str]] | None = None,
    ) -> None:
        """Parse `lines`, by default those of `path`. `column_count` defaults to the mode."""
        self._index = index
        self._key = key
        self._path = path
        self._lines = read_lines(path) if lines is None else lines
        self._is_invalid = np.zeros(len(self._lines), bool)
        rows = parse_rows(self._lines)
        if column_count is None:
            length_counts = Counter(len(row) for row in rows)
            column_count = max(length_counts, key=length_counts.__getitem__, default=0)
        is_complete = np.array([len(row) == column_count for row in rows], bool)
        self.report_invalid(~is_complete, f"{column_count} numbers")
        self.values = np.full((len(rows), column_count), np.nan)
        for row_index in np.flatnonzero(is_complete):
            self.values[row_index] = rows[row_index]
        self.report_invalid(np.isnan(self.values), f"{column_count} numbers")

    @classmethod
    def read_with_header(cls, index: FileIndex, key: str, path: Path) -> tuple[list[str], Self]:
        """Return the column names in the first line of `path`, and the table below them."""
        lines = read_lines(path)
        if len(lines) < 2:
            raise InputError(f"{path} has no rows below its header.")
        header = [cell.strip(' "') for cell in split_fields(lines[0][1])]
        return header, cls(index, key, path, len(header), lines[1:])

    def get_integers(
        self, columns: Any, allowed: range, unknown_code: float = np.nan
    ) -> np.ndarray:
        """Return `values[:, columns]`, with NaN for `unknown_code` and values not in `allowed`."""
        values = self.values[:, columns]
        is_valid = (values >= allowed[0]) & (values <= allowed[-1]) & (values == values.round())
        expected = f"an integer from {allowed[0]} to {allowed[-1]:,}"
        self.report_invalid(~is_valid & (values != unknown_code), expected)
        return np.where(is_valid & (values != unknown_code), values, np.nan)

    def get_row_indices(self, allowed: range) -> dict[int, int]:
        """Return the row index of each frame number in column 0, unless its lines conflict."""
        frames = self.get_integers(0, allowed)
        index_by_frame: dict[int, int] = {}
        conflicting_frames = set()
        for row_index in np.flatnonzero(~np.isnan(frames)).tolist():
            first_index = index_by_frame.setdefault(int(frames[row_index]), row_index)
            if first_index != row_index and not np.array_equal(
                self.values[first_index], self.values[row_index], equal_nan=True
            ):
                conflicting_frames.add(int(frames[row_index]))
        self.report_invalid(np.isin(frames, list(conflicting_frames)), "one line for each frame")
        return {
            frame: row_index
            for frame, row_index in index_by_frame.items()
            if frame not in conflicting_frames
        }

    def count_frames(self, video_path: Path) -> int:
        """Return the frame count of `video_path`, validating that each frame has a line."""
        frame_count = len(read_timestamps(video_path))
        # A line with no number may be an insertion, which would shift every later label.
        if len(self.values) != frame_count and np.isnan(self.values).all(axis=1).any():
            raise InputError(
                f"{self._path} has an invalid line, and {len(self.values):,} lines for "
                f"{frame_count:,} frames, so they cannot be matched; restore the file."
            )
        validate_frame_count(self._index, self._key, len(self.values), frame_count)
        return frame_count

    def report_invalid(self, mask: np.ndarray, expected: str) -> None:
        """Note the lines in which `mask` is true, or raise InputError if too many are invalid."""
        is_invalid = mask if mask.ndim == 1 else mask.any(axis=1)
        new_indices = np.flatnonzero(is_invalid & ~self._is_invalid)
        if not len(new_indices):
            return
        self._is_invalid |= is_invalid
        line_number, line = self._lines[new_indices[0]]
        message = f"{self._path}, line {line_number}: expected {expected}, found {quote_text(line)}"
        if len(new_indices) > 1:
            message += f" (and {format_count(len(new_indices) - 1, 'more line')})"
        max_invalid_count = max(
            _MAX_INVALID_LINE_COUNT, _MAX_INVALID_LINE_FRACTION * len(self._lines)
        )
        if self._is_invalid.sum() > max_invalid_count:
            raise InputError(f"{message}; restore the file.")
        self._index.add_note(f"{message}. The affected labels are not coded in", self._key)


def get_values_by_frame(row_indices: dict[int, int], values: np.ndarray) -> dict[int, float]:
    """Return the element of `values` for each frame in `row_indices`."""
    return dict(zip(row_indices, values[list(row_indices.values())].tolist(), strict=True))


def get_intensities_by_frame(
    table: LabelTable, first_frame: int, unknown_code: float = np.nan
) -> dict[int, float]:
    """Return the intensities (0 to 5) in column 1 of `table` by the frame numbers in column 0."""
    row_indices = table.get_row_indices(range(first_frame, MAX_FRAME_NUMBER))
    return get_values_by_frame(row_indices, table.get_integers(1, range(6), unknown_code))
