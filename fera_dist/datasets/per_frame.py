"""Read label tables that have one row for each frame."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fera_dist.datasets.aus import (
    FLAGS,
    FACSCode,
    get_label_names,
    get_label_parser,
    get_label_value,
    parse_facs,
)
from fera_dist.datasets.cells import parse_flag
from fera_dist.datasets.columns import find_columns
from fera_dist.datasets.diagnostics import Diagnostics
from fera_dist.datasets.items import Item, RowKey
from fera_dist.datasets.row_blocks import FrameColumn, RowBlock, iter_row_blocks
from fera_dist.datasets.row_keys import KeyColumns, LabelFile
from fera_dist.datasets.tables import Table
from fera_dist.errors import InputError

_KNOWN_COLUMNS = ("frame", "facs", "success", "AU", *FLAGS)
# The columns that `fera predict` writes and that are not labels.
_PREDICTION_COLUMN = re.compile(
    r"au\d\d_(score|p)|box_(x|y|width|height)|image|dataset|fold|timestamp|status|confidence"
)


@dataclass(frozen=True)
class FrameLabels:
    """The labels in n rows of a per-frame table."""

    frame_column: FrameColumn
    values_by_label: dict[str, np.ndarray]
    """The (n,) float32 values of each label column."""
    codes: list[FACSCode]
    """The parsed FACS strings of the table."""
    code_indices: np.ndarray | None
    """Each row's index in `codes`, or -1 for an empty cell. None without a `facs` column."""

    @classmethod
    def merge_groups(cls, groups: Sequence[FrameLabels]) -> FrameLabels:
        """Concatenate `groups`, which come from one table."""
        first_group = groups[0]
        frames = np.concatenate([group.frame_column.frames for group in groups])
        lines = np.concatenate([group.frame_column.lines for group in groups])
        values_by_label = {
            name: np.concatenate([group.values_by_label[name] for group in groups])
            for name in first_group.values_by_label
        }
        code_indices = [group.code_indices for group in groups if group.code_indices is not None]
        return cls(
            FrameColumn(first_group.frame_column.table, frames, lines),
            values_by_label,
            first_group.codes,
            np.concatenate(code_indices) if code_indices else None,
        )

    def select_rows(self, rows: np.ndarray) -> FrameLabels:
        """Return the labels at the row indices `rows`."""
        frame_column = FrameColumn(
            self.frame_column.table, self.frame_column.frames[rows], self.frame_column.lines[rows]
        )
        values_by_label = {name: values[rows] for name, values in self.values_by_label.items()}
        code_indices = None if self.code_indices is None else self.code_indices[rows]
        return FrameLabels(frame_column, values_by_label, self.codes, code_indices)

    @property
    def named_labels(self) -> set[str]:
        """The labels that the FACS strings of these rows name."""
        if self.code_indices is None:
            return set()
        return get_label_names(
            self.codes[index] for index in np.unique(self.code_indices) if index >= 0
        )

    @property
    def is_open_ended(self) -> bool:
        """Whether the rows could have named any AU, as FACS strings can."""
        return self.code_indices is not None

    def iter_frame_values(
        self, item: Item, timestamps: np.ndarray
    ) -> Iterator[tuple[str, np.ndarray]]:
        """Yield each label of `item` with its value at each of `timestamps`, NaN if not coded."""
        self.frame_column.validate_range(len(timestamps))
        columns = list(self.values_by_label.items())
        if self.code_indices is not None:
            for name in sorted({*item.coded_aus, *self.named_labels}):
                # The index -1 of an empty cell selects the final NaN.
                code_values = np.array(
                    [*(get_label_value(code, name) for code in self.codes), np.nan]
                )
                columns.append((name, code_values[self.code_indices]))
        is_valid = self.frame_column.frames >= 0
        for name, row_values in columns:
            frame_values = np.full(len(timestamps), np.nan, np.float32)
            frame_values[self.frame_column.frames[is_valid]] = row_values[is_valid]
            yield name, frame_values


def read_frame_labels(table: Table, diagnostics: Diagnostics) -> LabelFile[FrameLabels]:
    """Parse the per-frame `table`, and group its rows by video, subject and face."""
    key_columns = KeyColumns.from_table(table)
    skipped_indices = key_columns.indices + [
        index for index, name in enumerate(table.column_names) if _PREDICTION_COLUMN.fullmatch(name)
    ]
    index_by_label = find_columns(table, _KNOWN_COLUMNS, diagnostics, skipped_indices)
    frame_index = index_by_label.pop("frame")
    facs_index = index_by_label.pop("facs", None)
    success_index = index_by_label.pop("success", None)
    if not index_by_label and facs_index is None:
        raise InputError(f"{table.header_location}: no label column; add one such as AU12 or facs.")
    codes: list[FACSCode] = []

    def append_code(text: str) -> float:
        """Append the FACS string `text` to `codes` and return its index, or -1 if it is empty."""
        if not text:
            return -1
        codes.append(parse_facs(text))
        return len(codes) - 1

    frame_blocks = []
    line_blocks = []
    code_index_blocks = []
    row_keys: list[RowKey] = []
    value_blocks: dict[str, list[np.ndarray]] = {name: [] for name in index_by_label}
    for block in iter_row_blocks(table):
        frame_blocks.append(block.parse_frame_column(frame_index, diagnostics))
        line_blocks.append(np.array(block.lines))
        row_keys += _read_row_keys(block, key_columns)
        if success_index is not None:
            is_failed = block.parse_column(success_index, parse_flag, diagnostics) == 0
            block = _clear_failed_rows(block, is_failed)
        for name, index in index_by_label.items():
            values = block.parse_column(index, get_label_parser(name), diagnostics)
            value_blocks[name].append(values.astype(np.float32))
        if facs_index is not None:
            code_indices = block.parse_column(facs_index, append_code, diagnostics)
            code_index_blocks.append(np.nan_to_num(code_indices, nan=-1))
    if not frame_blocks:
        raise InputError(f"{table.name} has no rows; fill it, or empty the manifest's labels cell.")
    labels = FrameLabels(
        FrameColumn(table, np.concatenate(frame_blocks), np.concatenate(line_blocks)),
        {name: np.concatenate(blocks) for name, blocks in value_blocks.items()},
        codes,
        np.concatenate(code_index_blocks).astype(np.intp) if code_index_blocks else None,
    )
    return LabelFile(_group_rows(labels, row_keys, diagnostics))


def _read_row_keys(block: RowBlock, key_columns: KeyColumns) -> list[RowKey]:
    """Return the key of each row of `block`, parsing each distinct key once."""
    if not key_columns.indices:
        return [RowKey()] * len(block.lines)
    key_cells = list(zip(*(block.columns[index] for index in key_columns.indices), strict=True))
    row_by_cells = {cells: row for row, cells in enumerate(key_cells)}
    key_by_cells = {
        cells: key_columns.read_key([column[row] for column in block.columns])
        for cells, row in row_by_cells.items()
    }
    return [key_by_cells[cells] for cells in key_cells]


def _clear_failed_rows(block: RowBlock, is_failed: np.ndarray) -> RowBlock:
    """Empty the rows in which a tracker failed: their zeros do not mean that an AU is absent."""
    columns: list[Sequence[str]] = [
        np.where(is_failed, "", np.array(column, object)).tolist() for column in block.columns
    ]
    return replace(block, columns=columns)


def _group_rows(
    labels: FrameLabels, row_keys: list[RowKey], diagnostics: Diagnostics
) -> dict[RowKey, FrameLabels]:
    """Split `labels` by `row_keys`, and check that each video's frames count from 0."""
    video_count = len({key.video for key in row_keys})
    if 1 < video_count == len(row_keys) == len(np.unique(labels.frame_column.frames)):
        # A different file name for each frame lists the images of one sequence.
        row_keys = [key._replace(video="") for key in row_keys]
    rows_by_key = defaultdict(list)
    for row, key in enumerate(row_keys):
        rows_by_key[key].append(row)
    groups = {key: labels.select_rows(np.array(rows)) for key, rows in rows_by_key.items()}
    # A face can first appear in frame 1, so the numbering is checked across a video's faces.
    groups_by_video = defaultdict(list)
    for key, group in groups.items():
        groups_by_video[key.video].append(group)
    for video_groups in groups_by_video.values():
        FrameLabels.merge_groups(video_groups).frame_column.report_one_based_numbering(diagnostics)
    return groups
