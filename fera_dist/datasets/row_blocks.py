"""Parse a large per-frame table in blocks of rows, and validate its frame numbers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from fera_dist.datasets.cells import normalize_cell, parse_frame_number
from fera_dist.datasets.diagnostics import Diagnostics
from fera_dist.datasets.tables import Table
from fera_dist.errors import InputError

MAX_LISTED_ROWS = 3
_BLOCK_CELLS = 200_000


@dataclass(frozen=True)
class RowBlock:
    """Consecutive rows of `table`, stored by column. `lines` has each row's line number."""

    table: Table
    lines: Sequence[int]
    columns: list[Sequence[str]]

    def parse_column(
        self, column_index: int, parse_cell: Callable[[str], float], diagnostics: Diagnostics
    ) -> np.ndarray:
        """Return the column at `column_index` as float64, with NaN for invalid cells.

        `parse_cell` is called once for each distinct text. Its errors go to `diagnostics`.
        """
        cells = self.columns[column_index]
        value_by_cell = {}
        error_by_cell = {}
        for cell in set(cells):
            try:
                value_by_cell[cell] = parse_cell(normalize_cell(cell))
            except InputError as error:
                value_by_cell[cell] = np.nan
                error_by_cell[cell] = str(error)
        if error_by_cell:
            self._report_invalid_cells(column_index, error_by_cell, diagnostics)
        return np.fromiter(map(value_by_cell.__getitem__, cells), float, len(cells))

    def parse_frame_column(self, column_index: int, diagnostics: Diagnostics) -> np.ndarray:
        """Return the frame numbers at `column_index` as int64, with -1 for invalid cells."""
        cells = self.columns[column_index]
        if all(map(str.isdecimal, cells)) and max(map(len, cells)) <= 8:  # The fast path.
            return np.fromiter(map(int, cells), np.int64, len(cells))
        frames = self.parse_column(column_index, parse_frame_number, diagnostics)
        return np.nan_to_num(frames, nan=-1).astype(np.int64)

    def _report_invalid_cells(
        self, column_index: int, error_by_cell: dict[str, str], diagnostics: Diagnostics
    ) -> None:
        """Add the errors of the first invalid cells at `column_index`, and count the others."""
        cells = self.columns[column_index]
        invalid_rows = [row for row, cell in enumerate(cells) if cell in error_by_cell]
        for rank, row in enumerate(invalid_rows[: MAX_LISTED_ROWS + 1]):
            if rank < MAX_LISTED_ROWS:
                message = error_by_cell[cells[row]]
            else:
                message = f"{len(invalid_rows) - rank:,} more such cells from here on."
            location = self.table.format_location(self.lines[row])
            diagnostics.add_error(
                f"{location}, column {self.table.header[column_index]}: {message}"
            )


def iter_row_blocks(table: Table) -> Iterator[RowBlock]:
    """Yield the rows of `table` in blocks of at most `_BLOCK_CELLS` cells."""
    while rows := list(islice(table.rows, _BLOCK_CELLS // len(table.header))):
        lines, cells = zip(*rows, strict=True)
        yield RowBlock(table, lines, list(zip(*cells, strict=True)))


@dataclass(frozen=True)
class FrameColumn:
    """The (n,) frame numbers of `table`, -1 where invalid, and their (n,) line numbers."""

    table: Table
    frames: np.ndarray
    lines: np.ndarray

    def report_duplicates(self, diagnostics: Diagnostics) -> None:
        """Add errors for the first frames that have several rows."""
        order = np.argsort(self.frames, kind="stable")
        frames = self.frames[order]
        lines = self.lines[order]
        is_duplicate = (frames[1:] == frames[:-1]) & (frames[1:] >= 0)
        for index in np.flatnonzero(is_duplicate)[:MAX_LISTED_ROWS]:
            diagnostics.add_error(
                f"{self.table.format_location(lines[index + 1])}: frame {frames[index]} is also on "
                f"{self.table.line_noun} {lines[index]}; give each frame one row."
            )

    def report_one_based_numbering(self, diagnostics: Diagnostics) -> None:
        """Add an error if the first frame is 1.

        A table that starts at 1 and ends early fits the video with either numbering.
        """
        first_row = self.frames.argmin()
        if self.frames[first_row] == 1:
            diagnostics.add_error(
                f"{self.table.format_location(self.lines[first_row])}: the frames seem to count "
                "from 1, but a video's first frame is 0; subtract 1, or if they do count from 0, "
                "add a row for frame 0 with empty cells."
            )

    def validate_range(self, frame_count: int) -> None:
        """Raise InputError if a frame is past the end of a video of `frame_count` frames."""
        last_row = self.frames.argmax()
        if self.frames[last_row] >= frame_count:
            raise InputError(
                f"{self.table.format_location(self.lines[last_row])}: frame "
                f"{self.frames[last_row]} is past the end of the video, whose {frame_count:,} "
                f"frames are 0 to {frame_count - 1}; check that the table counts from 0 and "
                "belongs to this video, at this frame rate."
            )
